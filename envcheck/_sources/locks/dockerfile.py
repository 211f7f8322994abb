"""A Dockerfile's Python and its `pip install` lines: https://docs.docker.com/reference/dockerfile/"""

import itertools
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Optional

from envcheck._errors import InputError
from envcheck._formats.shell import UNKNOWN, commands, expanded
from envcheck._grouping import grouped
from envcheck._rules import is_met, mapping, rows
from envcheck._snapshot import Location, Os, normalise
from envcheck._sources.locks.document import Document
from envcheck._sources.locks.entries import Entry, Install
from envcheck._sources.locks.markers import Platform
from envcheck._sources.locks.packages import backend_index, with_backend
from envcheck._sources.locks.requirements import Reader

_PIP = re.compile(r"(?:^|[ /])pip[\d.]* (?:-\S+ )*(?:un)?install$")
_PIP_CONFIG = re.compile(r"\bpip[\d.]* config (?:-\S+ )*set (?:-\S+ )*(?:global|install)\.([\w-]+) (.+)")
_NEW_VENV = re.compile(r"(?:-m ?venv|\buv venv|(?:^|/|-m )virtualenv)( .*|$)")
_OTHER_INSTALLERS = re.compile(r"(?:conda|mamba|poetry|pipenv|pdm) +(?:install|env|sync)|uv sync|python3-\w")
_FILE_OPTIONS = ("-r", "--requirement", "-c", "--constraint")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_LONGEST_INSTRUCTION, _LONGEST_VALUE = 100_000, 2000


@dataclass
class _Stage:
    image: str
    variables: dict[str, str]  # PWD is its WORKDIR.
    copied: list[str] = field(default_factory=list)
    # Each RUN line, with the variables that bear on pip as they are at that line.
    commands: list[tuple[Location, str, dict[str, str]]] = field(default_factory=list)


class _PipRun(NamedTuple):
    place: Location
    verb: str
    words: list[str]  # The options that its variables and settings stand for come first.
    always_runs: bool
    venv: str  # Empty for the image's own Python.


def read(document: Document, platform: Platform) -> Iterator[Install]:
    """One for each environment of the last stage that installs anything, since later stages usually copy those."""
    stages = _stages(document)
    stage = next((each for each in reversed(stages) if any(_pip_runs(each))), stages[-1])
    python = platform.settle(stage.image.rpartition("/")[2].removeprefix("python:"))
    if not re.search("windows|nanoserver", stage.image):
        platform.os = Os("linux", libc="musl" if "alpine" in stage.image else platform.os.libc, glibc=platform.os.glibc)
    has_others = not python or any(_OTHER_INSTALLERS.search(text) for _, text, _ in stage.commands)
    for runs in list(grouped((run.venv, run) for run in _pip_runs(stage)).values()) or [[]]:
        install = Install(python=python)
        if has_others:
            install.leave_unread(f"the packages that {document.path} gets without pip", "only its pip lines are read")
        for run in runs:
            if not run.always_runs:
                install.leave_unread(f"{run.place.file}:{run.place.line}", "it runs pip only under a condition")
            elif run.verb == "uninstall":
                install.entries = [each for each in install.entries if each.name not in map(normalise, run.words)]
            else:
                install = _installed(install, run, stage, platform)
        yield install


def _installed(before: Install, run: _PipRun, stage: _Stage, platform: Platform) -> Install:
    """After one more run of pip. Its indexes hold for that run alone."""
    new = replace(before, entries=[], constraints=[], index="", extra_indexes=[], find_links=[])
    arguments = list(_arguments(run.words))
    Reader(platform, new).add_lines((run.place, line) for line in _as_lines(arguments, stage, run.place, new))
    backend = dict(arguments).get("--torch-backend", "")
    new.extra_indexes += filter(None, [backend_index(backend)])  # Another package may bring torch.
    asked = with_backend(new.entries, backend)
    # The last part of an index's address names the build. A variable before it is often a token.
    ends = (posixpath.basename(url.rstrip("/")) for option, url in arguments if option in _INDEX_OPTIONS)
    if any("$" in end or UNKNOWN in end for end in ends):
        asked = with_backend(asked, UNKNOWN, "its index depends on a variable or a condition")
    searched, is_bare = (*new.extra_indexes, *new.find_links), "--no-deps" in run.words
    there = {entry.name: entry for entry in reversed(before.entries)}
    has_index = bool(new.index or searched)
    replaced = {entry.name for entry in asked if not _stays(there.get(entry.name), entry, run.words, has_index)}
    new.entries = [entry for entry in before.entries if entry.name not in replaced]
    for entry in asked:
        origin = (entry.origin or ("" if entry.doubt else new.index)) if entry.name in replaced else ""
        overrides = bool(there)
        new.entries.append(replace(entry, origin=origin, extra_indexes=searched, overrides=overrides, is_bare=is_bare))
    moved = {entry.name for entry in asked if entry.specifier or entry.name in replaced & there.keys()}
    new.constraints[:0] = (entry for entry in before.constraints if entry.name not in moved)
    new.extra_indexes[:0], new.find_links[:0], new.index = before.extra_indexes, before.find_links, ""
    return new


def _stays(there: Optional[Entry], asked: Entry, words: list[str], has_index: bool) -> bool:
    """Whether pip keeps the build that is installed. To it, 2.6.0+cpu meets ==2.6.0, and is later than PyPI's 2.6.0."""
    if there is None or asked.is_direct or {"--force-reinstall", "--reinstall"}.intersection(words):
        return False
    pin = re.fullmatch(r"==([\w.+]+)", there.specifier)
    if {"-U", "--upgrade"}.intersection(words):
        return bool(pin) and asked.specifier == there.specifier and not has_index
    return not asked.specifier or bool(pin and is_met(pin[1], asked.specifier))


def _stages(document: Document) -> list[_Stage]:
    stages: list[_Stage] = []
    named: dict[str, _Stage] = {}
    arguments: dict[str, str] = {}
    for place, keyword, text in _instructions(document):
        variables = stages[-1].variables if stages else arguments
        text = expanded(text, {**arguments, **variables}, keep_unset=True)
        words = [word for word in text.split() if not word.startswith("--")]
        if keyword == "FROM" and words:
            base = named.get(words[0].lower(), _Stage(words[0], {}))
            stages.append(_Stage(base.image, dict(base.variables), list(base.copied), list(base.commands)))
            named[words[-1].lower()] = stages[-1]
        elif keyword in ("ARG", "ENV"):
            pairs = re.findall(r"""\b(\w+)=("[^"]*"|'[^']*'|\S*)""", text)
            pairs = (keyword == "ENV" and re.findall(r"^(\w+) (.*)", text)) or pairs
            variables.update((name, value.strip("'\"")[:_LONGEST_VALUE]) for name, value in pairs)
        elif keyword == "WORKDIR":
            variables["PWD"] = _absolute(text, variables)
        elif keyword in ("COPY", "ADD") and stages:
            stages[-1].copied += words[:-1]
        elif keyword == "RUN" and stages:
            names = (*mapping("locks", "variable", str), "PATH", "PWD", "VIRTUAL_ENV")
            stages[-1].commands.append((place, text, {name: variables[name] for name in names if name in variables}))
    if not stages:
        raise InputError(f"{document.path} is not a Dockerfile: it has no FROM line")
    return stages


def _absolute(path: str, variables: dict[str, str]) -> str:
    return posixpath.normpath(posixpath.join(variables.get("PWD", "/"), path))[:_LONGEST_VALUE]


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


def _simple_commands(line: str) -> Iterator[tuple[list[str], bool]]:
    """The words of each command of a RUN line, and whether it always runs."""
    line = re.sub(r"^(?:--\S+ )*", "", line)
    if listed := re.fullmatch(r'\[ ?(".*") ?\]', line):
        line = re.sub(r'" ?, ?"', '" "', listed[1])
    for words, always_runs, _ in commands(line, "."):
        # The brackets of a subshell cling to its first and last words.
        last = words[-1] if "(" in words[-1][1:] else words[-1].rstrip(")")
        if words := [word.lstrip("(") for word in (*words[:-1], last) if word.strip("()")]:
            yield words, always_runs


def _pip_runs(stage: _Stage) -> Iterator[_PipRun]:
    """Each `pip install` and `pip uninstall`, as the commands before it have set it up."""
    venvs: set[str] = set()
    configured: dict[str, str] = {}  # What `pip config set` has stored, by the variable that overrides it.
    for place, line, inherited in stage.commands:
        variables = dict(inherited)
        for words, always_runs in _simple_commands(line):
            leading = list(itertools.takewhile(re.compile(r"(export|env)$|\w+=").match, words))
            given = dict(word.split("=", 1) for word in leading if "=" in word)
            words = words[len(leading) :]
            text, verb = " ".join(words), next((i for i, word in enumerate(words) if word.endswith("install")), 0)
            if not words:
                variables |= given if always_runs else dict.fromkeys(given, UNKNOWN)
            elif words[0] == "cd":
                variables["PWD"] = _absolute(words[-1], variables)
            elif words[0] in (".", "source") and text.endswith("bin/activate"):
                folder = posixpath.dirname(_absolute(words[-1], variables))
                variables |= {"PATH": folder, "VIRTUAL_ENV": folder}
            elif "echo" in words[: verb or 1]:
                continue
            elif setting := _PIP_CONFIG.search(text):
                configured[f"PIP_{setting[1].upper().replace('-', '_')}"] = setting[2] if always_runs else UNKNOWN
            elif _PIP.search(" ".join(words[: verb + 1])):
                own, is_uv = {**configured, **variables, **given}, "uv" in map(posixpath.basename, words[:verb])
                flags = mapping("locks", "variable", str).items()
                settings = ((flag, own.get(name, "")) for name, flag in flags if name.startswith("UV_") == is_uv)
                options = [f"{flag}={value}" for flag, values in settings for value in values.split()]
                venv = next((each for each in _prefixes(words, own, is_uv) if each in venvs), "")
                yield _PipRun(place, words[verb], [*options, *words[verb + 1 :]], always_runs, venv)
            elif (made := _NEW_VENV.search(text)) and "--system-site-packages" not in words:
                folders = [value for option, value in _arguments(made[1].split()) if not option]
                venvs.update(_absolute(folder, variables) for folder in folders or [".venv"])


def _prefixes(words: list[str], variables: dict[str, str], is_uv: bool) -> list[str]:
    """The folders in which a run of pip looks for its environment, in order."""
    arguments = dict(_arguments(words))
    paths = variables.get("PATH", "").split(":")
    if python := arguments.get("--python") or arguments.get("-p"):
        paths = [python]
    elif is_uv:
        paths = [] if "--system" in words else [variables.get("VIRTUAL_ENV", ""), ".venv", *paths]
    elif "/" in words[0]:
        paths = words[:1]
    return [re.sub(r"/bin(/[^/]*)?$", "", _absolute(path, variables)) for path in paths if path]


def _arguments(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each of pip's options that takes a value, with that value. A requirement comes with an empty option."""
    pending = iter(words)
    for word in pending:
        short = re.fullmatch(r"-[qUvI]*([rcife])(.*)", word)
        option, value = (f"-{short[1]}", short[2]) if short else word.partition("=")[::2]
        if re.match(r"\d?[<>]", word):
            break
        if not word.startswith("-"):
            yield "", word
        elif re.fullmatch("|".join(rows("locks", "options_with_value", str)), option):
            yield mapping("locks", "uv_option", str).get(option, option), value or next(pending, "")


def _as_lines(arguments: list[tuple[str, str]], stage: _Stage, place: Location, install: Install) -> Iterator[str]:
    """pip's arguments as the lines of a requirements file. What cannot be told stands as `-e .`."""
    for option, value in arguments:
        if not option:
            yield "-e ." if re.search(rf"[${UNKNOWN}]|(?<!\.)\*|\*.", value) else value
        elif option in _FILE_OPTIONS and (source := _source_of(value, stage, place)):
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
