"""The frames of a traceback, as Python, IPython, rich and pytest print them."""

import re
from ntpath import basename
from typing import Optional

from envcheck._record import Record
from envcheck._rules.suppliers import distribution_of, is_published
from envcheck._snapshot import File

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
_PRIVATE_FOLDERS = "ffi|C|src|core|libs?|internal|dynamo|inductor|vendor"
_LAZY_IMPORT = re.compile(r"Failed to import (\w[\w.]{0,200}) because")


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
    cuts = re.finditer(rf"_(?=[^.]*$|(?:{_PRIVATE_FOLDERS})\.)", module) if "\\" in path else ()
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
    if not frames and (lazy := _LAZY_IMPORT.search(text)):  # The one line that transformers and diffusers end with.
        return [Frame(lazy[1], distribution_of(lazy[1]))]
    return frames
