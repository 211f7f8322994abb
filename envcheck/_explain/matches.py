"""A place where a log matches a pattern, and what the text around it says of who failed."""

import re
from collections.abc import Collection
from functools import cached_property
from ntpath import basename
from typing import Optional

from envcheck._record import Record
from envcheck._rules import distribution_of, is_published, owner_by, rows
from envcheck._snapshot import File, normalise
from envcheck._sources.logs.search import CONTEXT, Block, any_of

_HEAD = re.compile(
    r"""(?:File\ "|^)(?P<quoted>[^"\n]{1,400})",\ line\ (?P<line>\d{1,9})(?:,\ in\ (?P<function>[\w<.>]+))?,?(?:\ in$)?
    | ^(?: (?:File\ )?(?P<bare>\S[^\n"]{0,400}?\.pyx?)(?::\d+[:,]?(?=\ in\ |$)|(?=\ in\b))
         | Cell\ In | Input\ In | <ipython-input-[^>\n]{1,40}>
       )(?:\ in\ (?P<called>[\w<.>]+))?[^\n]*""",
    re.MULTILINE | re.VERBOSE,
)
_MARKED = re.compile(r"^(?:-{0,6}>|❱) ?\d+[ |]+([^\n]*)", re.MULTILINE)
_INSTALLED = re.compile(r"(?:site|dist)-packages[/\\]+(?:[^/\\\s]+\.egg[/\\]+)?(\w+(?:[/\\]+\w+)?)")
_STANDARD = re.compile(r"^<frozen|^ctypes|\.pyx$|[/\\]lib(?:64)?[/\\](?:python\d|importlib|ctypes)", re.IGNORECASE)


class Frame(Record):
    path: str = ""
    package: Optional[str] = None  # None for the user's own code.
    function: str = ""
    code: str = ""
    line: int = 0

    @property
    def file(self) -> File:
        """From the package's folder on, since the rest of the path is that of another machine."""
        return File(re.sub(r".*-packages/", "", self.path.replace("\\", "/")), self.package)

    @property
    def module(self) -> str:
        return re.sub(r"\.pyw?$", "", basename(self.path))

    @property
    def uses_itself(self) -> bool:
        """Whether it is the user's own, and its line uses a module of the file's own name."""
        name = re.escape(self.module)
        return not self.package and bool(re.search(rf"^from {name} import|(?<![\w.]){name}\.\w", self.code))

    @property
    def at_top_level(self) -> bool:
        """IPython prints no function there, and Markdown takes `<module>` for a tag."""
        return not self.function or self.function.startswith("<")

    @property
    def imports(self) -> bool:
        return bool(re.search(r"\bimport [^;]*$|\bimport_module\(", self.code))


def installed_in(path: str) -> Optional[str]:
    """The distribution that a path in site-packages belongs to."""
    match = _INSTALLED.search(path)
    if not match:
        return None
    module = re.sub(r"[/\\]+|(?=__init__)", ".", match[1])
    # Markdown takes the backslash out of openai\_base_client.py.
    cuts = re.finditer(rf"_(?=[^.]*$|{any_of('private_folders')}\.)", module) if "\\" in path else ()
    names = [distribution_of(module), *(distribution_of(module[: cut.start()]) for cut in cuts)]
    return next(filter(is_published, names), names[0])


def frames_in(text: str) -> list[Frame]:
    """Outermost first, without the standard library's and Cython's, whose paths name no package."""
    heads = list(_HEAD.finditer(text))
    frames = []
    for head, end in zip(heads, [*(each.start() for each in heads[1:]), len(text)]):
        path, body = head["quoted"] or head["bare"] or "", text[head.end() : end].lstrip()
        marked = _MARKED.search(body)
        package = installed_in(path)
        if package or not _STANDARD.search(path):
            code = marked[1] if marked else body.partition("\n")[0]
            frames.append(Frame(path, package, head["function"] or head["called"] or "", code, int(head["line"] or 0)))
    if not frames and (lazy := re.search(any_of("lazy_import"), text)):
        return [Frame(lazy[1], distribution_of(lazy[1]))]
    return frames


_LONGEST_QUOTE = 300
_BINARY = re.compile(r"[\w+.-]\.(?:so(?:\.\d+)*|dll|pyd|dylib)\b(?![-/\\])", re.IGNORECASE)
_INSTALLED_BINARY = re.compile(r"site-packages/\S{1,200}\.so\b")
_ERROR = re.compile(r"\w(?:Error|Exception): ")


class LogMatch:
    def __init__(self, match: re.Match[str], block: Block) -> None:
        self.text = match[0]
        self.groups = {name: " ".join(value.split()) for name, value in match.groupdict().items() if value}
        self.position = block.offset + match.start()
        self.before = block.text[max(0, match.start() - CONTEXT) : match.start()]
        self.after = block.text[match.end() : match.end() + CONTEXT // 4]
        self.surroundings = self.before + self.text + self.after
        self.lead = self.before.rpartition("\n")[2][-2 * _LONGEST_QUOTE :]  # Its line, up to the match.
        self.line = self.lead + self.text + self.after.partition("\n")[0]
        self.line_above = self.before.rpartition("\n")[0].rpartition("\n")[2]

    @property
    def quote(self) -> str:
        lead = self.lead if len(self.lead) < _LONGEST_QUOTE // 2 else f"...{self.lead[-_LONGEST_QUOTE // 3 :]}"
        text = lead + self.line[len(self.lead) :]
        # Of a match that begins among the frames, the exception is what the user would search for.
        text = " ".join((text.rpartition("\n")[2] if text.startswith('File "') else text).split())
        return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."

    def meets(self, other: "LogMatch") -> bool:
        """Whether the two share a line."""
        start, other_start = self.position - len(self.lead), other.position - len(other.lead)
        return start < other_start + len(other.line) and other_start < start + len(self.line)

    @property
    def in_warning(self) -> bool:
        is_marked = re.search(any_of("warnings"), self.lead + self.text) or self.line_above.endswith("Warning:")
        return bool(is_marked) or self.in_chatter

    @property
    def in_chatter(self) -> bool:
        """Whether it was logged as information, as when a program tries its optional parts."""
        return bool(re.search(any_of("chatter"), self.lead)) and not _ERROR.search(self.lead + self.text)

    @cached_property
    def frames(self) -> list[Frame]:
        """Of the traceback that it ends, or else of one that follows at once."""
        frames = frames_in(self.before.rpartition("Traceback (most recent call")[2])
        gap, _, following = self.after.partition("Traceback (most recent call last):")
        if not frames and len(gap) < 2 * _LONGEST_QUOTE:
            return frames_in(_ERROR.split(following.lstrip())[0])
        return frames

    @cached_property
    def binary(self) -> Optional[str]:
        """The path of the library that the message is about."""
        if "binary" in self.groups:
            return self.groups["binary"]
        words = re.split(r"""[\s'"`(),]+""", self.lead or self.before[-2 * _LONGEST_QUOTE :])
        last = next((word.rstrip(":") for word in reversed(words[-12:]) if _BINARY.search(word)), None)
        return last if last != self.groups.get("library") else None

    @cached_property
    def built(self) -> Optional[str]:
        """The package that an installer failed to build, or "" if the text does not name it. None outside a build."""
        if not re.search(any_of("failed_builds"), self.surroundings):
            return None
        names = re.findall(any_of("built"), self.before + self.text)[-1:] or re.findall(any_of("built"), self.after)
        return normalise(names[0]) if names else ""

    def needer(self, providers: Collection[str] = ()) -> Optional[str]:
        """The package that failed, as far as the text shows. The providers of what it needs are passed over."""
        if self.built is not None:  # The frames are those of the installer.
            return self.built or None
        path = self.binary or ""
        openers = rows("logs", "openers", str)
        callers = [frame for frame in self.frames if frame.function not in openers and frame.package not in providers]
        candidates = (
            installed_in(path),
            owner_by("marks", path),
            callers[-1].package if callers else None,
            installed_in(self.line),
            owner_by("marks", self.line),
            owner_by("marks", self.before[-400:] + self.after[:400]),
            installed_in("".join(_INSTALLED_BINARY.findall(self.before[-2000:])[-1:])),
        )
        return next((name for name in candidates if name and name not in providers), None)

    @property
    def launcher(self) -> Optional[str]:
        """The package whose compiled code ran: that of the last frame may be plain Python on top of a framework."""
        if self.frames and re.search(any_of("native_calls"), self.frames[-1].code):
            return self.frames[-1].package or "a compiled extension"
        return owner_by("marks", self.line) or self.needer()
