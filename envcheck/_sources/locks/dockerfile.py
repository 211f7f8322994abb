"""A Dockerfile's Python and its `pip install` lines: https://docs.docker.com/reference/dockerfile/"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from string import Template

from envcheck._errors import InputError
from envcheck._snapshot.packages import Location
from envcheck._sources.locks.document import Document
from envcheck._sources.locks.entries import Install
from envcheck._sources.locks.markers import Platform
from envcheck._sources.locks.requirements import Reader

_PIP_INSTALL = re.compile(r"(?:^|[ /])pip[\d.]* (?:-\S+ )*install$")
_OTHER_INSTALLERS = re.compile(r"(?:conda|mamba|poetry|pipenv|pdm) +(?:install|env|sync)|uv sync|python3-\w")
_READ_OPTIONS = ("-r", "--requirement", "-c", "--constraint", "-i", "--index-url", "--extra-index-url", "-f", "-e")
_OPTIONS_WITH_VALUE = re.compile(
    r"-[rcifetCp]|--(?:requirement|constraint|(?:extra-)?index(?:-url|-strategy)?|find-links|editable|target|prefix|root"
    r"|(?:default-)?timeout|retries|trusted-host|(?:no|only)-binary|config-settings|cache-dir|python(?:-version)?"
    r"|platform|proxy|cert|src|upgrade-strategy|progress-bar|root-user-action|use-\w+|link-mode|torch-backend)"
)
_LONGEST_INSTRUCTION = 100_000


@dataclass
class _Stage:
    image: str
    variables: dict[str, str]
    copied: list[str] = field(default_factory=list)
    commands: list[tuple[Location, str]] = field(default_factory=list)


def read(document: Document, platform: Platform) -> Install:
    """The last stage that installs anything stands for the image, since later stages usually copy its packages."""
    stages = _stages(document)
    stage = next((each for each in reversed(stages) if any("pip" in text for _, text in each.commands)), stages[-1])
    install = Install(python=platform.settle(stage.image.rpartition("/")[2].removeprefix("python:")))
    if not install.python or any(_OTHER_INSTALLERS.search(text) for _, text in stage.commands):
        install.leave_unread(f"the packages that {document.path} gets without pip", "only its pip lines are read")
    for place, command in stage.commands:
        for words in _pip_installs(command):
            reader = Reader(platform, replace(install, entries=[]))
            reader.add_lines((place, line) for line in _as_lines(words, stage, place, install))
            # Each run of pip replaces what it is asked for, whatever the earlier runs wanted.
            replaced = {entry.name for entry in reader.install.entries if entry.specifier}
            later = [replace(entry, overrides=bool(install.entries)) for entry in reader.install.entries]
            install = replace(reader.install, entries=[each for each in install.entries if each.name not in replaced])
            install.entries += later
    return install


def _stages(document: Document) -> list[_Stage]:
    stages: list[_Stage] = []
    named: dict[str, _Stage] = {}
    arguments: dict[str, str] = {}
    for place, keyword, text in _instructions(document):
        variables = stages[-1].variables if stages else arguments
        text = Template(text).safe_substitute({**arguments, **variables})
        words = [word for word in text.split() if not word.startswith("--")]
        if keyword == "FROM" and words:
            base = named.get(words[0].lower(), _Stage(words[0], {}))
            stages.append(_Stage(base.image, dict(base.variables), list(base.copied), list(base.commands)))
            named[words[-1].lower()] = stages[-1]
        elif keyword in ("ARG", "ENV"):
            variables.update((name, value.strip("'\"")) for name, value in re.findall(r"\b(\w+)=(\S*)", text))
        elif keyword in ("COPY", "ADD") and stages:
            stages[-1].copied += words[:-1]
        elif keyword == "RUN" and stages:
            stages[-1].commands.append((place, text))
    if not stages:
        raise InputError(f"{document.path} is not a Dockerfile: it has no FROM line")
    return stages


def _instructions(document: Document) -> Iterator[tuple[Location, str, str]]:
    parts: list[str] = []
    first = 1
    for number, line in enumerate(map(str.strip, [*document.text.split("\n"), "END"]), 1):
        if not line or line.startswith("#"):
            continue
        first = first if parts else number
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            keyword, _, text = " ".join(" ".join(parts).split()).partition(" ")
            yield Location(document.path, first), keyword.upper(), text[:_LONGEST_INSTRUCTION]
            parts = []


def _pip_installs(command: str) -> Iterator[list[str]]:
    """The words after each `pip install` in a line of shell."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars="&|;()")
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:  # An open quote, as in a here-document.
        return
    ends = [index for index, word in enumerate([*words, ";"]) if not word.strip("&|;()")]
    for start, end in zip([-1, *ends], ends):
        simple = words[start + 1 : end]
        if "install" in simple and _PIP_INSTALL.search(" ".join(simple[: simple.index("install") + 1])):
            yield simple[simple.index("install") + 1 :]


def _as_lines(words: list[str], stage: _Stage, place: Location, install: Install) -> Iterator[str]:
    """pip's arguments as the lines of a requirements file."""
    pending = iter(words)
    for word in pending:
        option, is_joined, value = word.partition("=")
        if not word.startswith("-"):
            is_redirection = re.match(r"\d?[<>]", word)
            yield "" if is_redirection else "-e ." if "$" in word else word
        elif _OPTIONS_WITH_VALUE.fullmatch(option):
            value = value if is_joined else next(pending, "")
            if option in _READ_OPTIONS[:4] and not (value := _source_of(value, stage, place)):
                install.leave_unread(f"the file that {place.file}:{place.line} installs", "it is not beside it")
            elif option in _READ_OPTIONS:
                yield f"{option} {value}"


def _source_of(path: str, stage: _Stage, place: Location) -> str:
    """The file beside the Dockerfile that a path in the image was copied from; empty if there is none."""
    name = os.path.basename(path)
    copied = [source for source in stage.copied if os.path.basename(source) == name]
    candidates = (*reversed(copied), path.lstrip("/"), name)
    return next((each for each in candidates if os.path.isfile(os.path.join(os.path.dirname(place.file), each))), "")
