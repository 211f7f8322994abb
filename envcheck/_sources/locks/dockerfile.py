"""A Dockerfile's Python and its `pip install` lines: https://docs.docker.com/reference/dockerfile/"""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from envcheck._errors import InputError
from envcheck._rules.tables import mapping, rows
from envcheck._snapshot.packages import Location, normalise
from envcheck._sources.locks.document import Document
from envcheck._sources.locks.entries import Install
from envcheck._sources.locks.markers import Platform
from envcheck._sources.locks.requirements import Reader

_PIP = re.compile(r"(?:^|[ /])pip[\d.]* (?:-\S+ )*(?:un)?install$")
_OTHER_INSTALLERS = re.compile(r"(?:conda|mamba|poetry|pipenv|pdm) +(?:install|env|sync)|uv sync|python3-\w")
_FILE_OPTIONS = ("-r", "--requirement", "-c", "--constraint")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]*))?\})")
_LONGEST_INSTRUCTION, _LONGEST_VALUE = 100_000, 2000


@dataclass
class _Stage:
    image: str
    variables: dict[str, str]
    copied: list[str] = field(default_factory=list)
    commands: list[tuple[Location, str]] = field(default_factory=list)


def read(document: Document, platform: Platform) -> Install:
    """The last stage that installs anything stands for the image, since later stages usually copy its packages."""
    stages = _stages(document)
    stage = next((each for each in reversed(stages) if any(_pip_runs(text) for _, text in each.commands)), stages[-1])
    image = stage.image.rpartition("/")[2]
    install = Install(python=platform.settle(image.removeprefix("python:")))
    if not install.python or any(_OTHER_INSTALLERS.search(text) for _, text in stage.commands):
        install.leave_unread(f"the packages that {document.path} gets without pip", "only its pip lines are read")
    variables = ((flag, stage.variables.get(name, "")) for name, flag in mapping("locks", "variable", str).items())
    settings = [f"{flag}={url}" for flag, urls in variables for url in urls.split()]
    for place, command in stage.commands:
        for verb, words, is_certain in _pip_runs(command):
            if not is_certain:
                install.leave_unread(f"{place.file}:{place.line}", "it runs pip only under a condition")
            elif verb == "uninstall":
                install.entries = [each for each in install.entries if each.name not in map(normalise, words)]
            else:
                install = _installed(install, [*settings, *words], stage, place, platform)
    return install


def _installed(before: Install, words: list[str], stage: _Stage, place: Location, platform: Platform) -> Install:
    """After one more run of pip, which replaces what it is asked for, whatever the earlier runs wanted."""
    run = replace(before, entries=[], constraints=[], index="")
    Reader(platform, run).add_lines((place, line) for line in _as_lines(words, stage, place, run))
    is_forced = {"-U", "--upgrade", "--force-reinstall"}.intersection(words)
    replaced = {entry.name for entry in run.entries if entry.specifier or is_forced}
    kept = [entry for entry in before.entries if entry.name not in replaced]
    # An index holds for this run alone, and one without dependencies brings none to resolve.
    overrides, is_bare = bool(before.entries), "--no-deps" in words
    later = [replace(e, origin=e.origin or run.index, overrides=overrides, is_bare=is_bare) for e in run.entries]
    held = [entry for entry in before.constraints if entry.name not in replaced]
    return replace(run, entries=[*kept, *later], constraints=[*held, *run.constraints], index="")


def _stages(document: Document) -> list[_Stage]:
    stages: list[_Stage] = []
    named: dict[str, _Stage] = {}
    arguments: dict[str, str] = {}
    for place, keyword, text in _instructions(document):
        variables = stages[-1].variables if stages else arguments
        text = _expanded(text, {**arguments, **variables})
        words = [word for word in text.split() if not word.startswith("--")]
        if keyword == "FROM" and words:
            base = named.get(words[0].lower(), _Stage(words[0], {}))
            stages.append(_Stage(base.image, dict(base.variables), list(base.copied), list(base.commands)))
            named[words[-1].lower()] = stages[-1]
        elif keyword in ("ARG", "ENV"):
            pairs = re.findall(r"""\b(\w+)=("[^"]*"|'[^']*'|\S*)""", text)
            pairs = (keyword == "ENV" and re.findall(r"^(\w+) (.*)", text)) or pairs
            variables.update((name, value.strip("'\"")) for name, value in pairs)
        elif keyword in ("COPY", "ADD") and stages:
            stages[-1].copied += words[:-1]
        elif keyword == "RUN" and stages:
            stages[-1].commands.append((place, text))
    if not stages:
        raise InputError(f"{document.path} is not a Dockerfile: it has no FROM line")
    return stages


def _expanded(text: str, variables: dict[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        known = variables.get(match[1] or match[2])
        return (known or match[3] or (match[0] if known is None else ""))[:_LONGEST_VALUE]

    return _VARIABLE.sub(value, text)[:_LONGEST_INSTRUCTION]


def _instructions(document: Document) -> Iterator[tuple[Location, str, str]]:
    parts: list[str] = []
    first, end, is_run = 1, "", False  # The last two are those of an open here-document.
    for number, line in enumerate(map(str.strip, [*document.text.split("\n"), "END"]), 1):
        if not line or line.startswith("#"):
            continue
        first = first if parts else number
        parts.append(line.removesuffix("\\"))
        if line.endswith("\\"):
            continue
        place, whole, parts = Location(document.path, first), " ".join(" ".join(parts).split()), []
        keyword, _, text = whole[:_LONGEST_INSTRUCTION].partition(" ")
        if whole == end:
            end = ""
        elif not end:
            yield place, keyword.upper(), text
            if opened := re.search(r"""(?:^| )<<-?['"]?(\w+)""", text):
                end, is_run = opened[1], bool(re.fullmatch(r"RUN (--\S+ )*(\S*sh )?<<\S+( \S*sh)?", whole, re.I))
        elif is_run:
            yield place, "RUN", f"{keyword} {text}"


def _pip_runs(command: str) -> list[tuple[str, list[str], bool]]:
    """Each `pip install` and `pip uninstall` in a line of shell: the verb, its words, and whether it always runs."""
    if listed := re.fullmatch(r'(?:--\S+ )*\[ ?(".*") ?\]', command):
        command = re.sub(r'" ?, ?"', '" "', listed[1])
    lexer = shlex.shlex(re.sub(r"\$\([^()]*\)|`[^`]*`", "$", command), posix=True, punctuation_chars="&|;()")
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:  # An open quote.
        return []
    ends = [index for index, word in enumerate([*words, ";"]) if word and not word.strip("&|;()")]
    runs, depth = [], 0
    for start, end in zip([-1, *ends], ends):
        simple = words[start + 1 : end]
        depth += (simple[:1] in (["if"], ["case"])) - (simple[:1] in (["fi"], ["esac"]))
        verb = next((index for index, word in enumerate(simple) if word in ("install", "uninstall")), 0)
        if verb and "echo" not in simple[:verb] and _PIP.search(" ".join(simple[: verb + 1])):
            runs.append((simple[verb], simple[verb + 1 :], depth <= 0 and (start < 0 or words[start] != "||")))
    return runs


def _as_lines(words: list[str], stage: _Stage, place: Location, install: Install) -> Iterator[str]:
    """pip's arguments as the lines of a requirements file. What cannot be told stands as `-e .`."""
    pending = iter(words)
    for word in pending:
        short = re.fullmatch(r"-[qUvI]*([rcife])(.*)", word)
        option, value = (f"-{short[1]}", short[2]) if short else word.partition("=")[::2]
        if re.match(r"\d?[<>]", word):
            break
        if not word.startswith("-"):
            yield "-e ." if re.search(r"\$|(?<!\.)\*|\*.", word) else word
        elif re.fullmatch("|".join(rows("locks", "options_with_value", str)), option):
            value = value or next(pending, "")
            if usual := mapping("locks", "uv_option", str).get(option):
                option, value = usual.format(value).split("=", 1)
            if option in _FILE_OPTIONS and (source := _source_of(value, stage, place)):
                yield f"{option} {source}" if not source.endswith(".toml") else "-e ."
            elif option in _FILE_OPTIONS:
                install.leave_unread(f"the file that {place.file}:{place.line} installs", "it is not beside it")
            elif (option in _INDEX_OPTIONS and "://" in value) or option == "--trusted-host":
                yield f"{option} {value}"  # A folder is left out, since it would be one of the image.
            elif option in ("-e", "--editable", "--group"):
                yield "-e ."


def _source_of(path: str, stage: _Stage, place: Location) -> str:
    """The file beside the Dockerfile that a path in the image was copied from; empty if there is none."""
    name = os.path.basename(path)
    copied = [source for source in stage.copied if os.path.basename(source) == name]
    candidates = (*reversed(copied), path.lstrip("/"), name)
    return next((each for each in candidates if os.path.isfile(os.path.join(os.path.dirname(place.file), each))), "")
