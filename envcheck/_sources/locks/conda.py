"""conda's environment.yml, and its lists of what is installed."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import yaml

from envcheck._rules import mapping
from envcheck._snapshot import Location, normalise
from envcheck._sources.locks.document import Document
from envcheck._sources.locks.entries import Entry, Install, unreadable
from envcheck._sources.locks.markers import Platform
from envcheck._sources.locks.requirements import Reader
from envcheck._sources.locks.yaml_nodes import items, lines, parse, value

SELECTORS = {"linux": ("linux", "unix"), "macos": ("osx", "unix"), "windows": ("win",)}
_SELECTOR_COMMENT = re.compile(r"\s# *\[(not )?(linux|osx|win|unix)(64)?\]\s*$")
_LONGEST_SPEC = 300


def read(document: Document, platform: Platform) -> Install:
    selectors = SELECTORS.get(platform.os.name or "", ())

    def is_selected(line: str) -> bool:
        comment = _SELECTOR_COMMENT.search(line)
        return not comment or (comment[2] in selectors) != bool(comment[1])

    root = parse("\n".join(line if is_selected(line) else "" for line in document.text.split("\n")), document.path)
    dependencies = value(root, "dependencies")
    if not (dependencies or value(root, "channels")):
        return Install().leave_unread(document.path, "it has no `dependencies:` list, so it is no conda environment")
    for_conda: list[yaml.Node] = []
    for_pip: list[yaml.Node] = []
    for item in dict.fromkeys(items(dependencies, document.path) if dependencies else ()):
        if pip := value(item, "pip"):
            for_pip += items(pip, document.path)
        elif any(value(item, f"sel({name})") for name in ("linux", "osx", "win", "unix")):
            for_conda += filter(None, (value(item, f"sel({name})") for name in selectors))
        else:
            for_conda.append(item)
    by_conda = install_of(lines(for_conda, document.path), platform)
    install = Reader(platform, Install(python=by_conda.python, tool="pip")).add_lines(lines(for_pip, document.path))
    # pip runs after conda, so it replaces each package of which it asks for a version.
    by_pip = {entry.name for entry in install.entries if entry.specifier}
    install.entries += [entry for entry in by_conda.entries if entry.name not in by_pip]
    return install


def read_list(document: Document, platform: Platform) -> Install:
    """The output of `conda list`: plain, with --export, or with --explicit."""
    specs = []
    for number, line in enumerate(map(str.strip, document.text.split("\n")), 1):
        file = re.fullmatch(r"\w+://.*/([^/]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#\S*)?", line[:_LONGEST_SPEC])
        if line and line[0] not in "#@":
            specs.append((Location(document.path, number), "=".join(file.groups() if file else line.split()[:3])))
    install = install_of(specs, platform)
    by_pip: dict[str, Any] = {"conda": False, "conda_name": "", "origin": ""}
    return replace(install, entries=[replace(e, **by_pip) if e.origin == "pypi_0" else e for e in install.entries])


def install_of(specs: Iterable[tuple[Location, str]], platform: Platform) -> Install:
    entries = {entry.name: entry for entry in (_entry(*line) for line in specs)}
    python = entries.pop("python").specifier if "python" in entries else ""
    return Install(list(entries.values()), python=platform.settle(python.removeprefix("==")))


def _entry(place: Location, text: str) -> Entry:
    """From name=1.2=build, name 1.2 build, channel::name>=1.2 and the like."""
    spec = re.fullmatch(r"([\w.-]+)([ =<>!~\[].*)?", " ".join(text.split()).rpartition("::")[2])
    if not spec or len(text) > _LONGEST_SPEC:
        raise unreadable(place, text, "is not a conda package such as numpy=2.1")
    rest = re.sub(r"(?<=[<>=,|]) | (?=[,|])", "", spec[2] or "").strip()
    version, *build = re.split(r"(?<=[\w*])[= ]", rest, maxsplit=1)
    name = normalise(spec[1])
    name = next((pypi for pypi, conda in mapping("locks", "conda_name", str).items() if normalise(conda) == name), name)
    return Entry(name, _specifier(version), place, origin="".join(build), conda=True, conda_name=spec[1].lower())


def _specifier(version: str) -> str:
    """As PEP 440. What has no such form, such as 1.1.1w or a union, gives no range."""
    clauses = []
    for clause in version.split(","):
        match = re.fullmatch(r"([<>]=?|[=!~]=|=|)(\d+(?:\.\d+)*)(\.?\*|)", clause)
        if not match or (match[1] == "~=" and "." not in match[2]):
            return ""
        operator = "==" if match[1] in ("", "=") else match[1]
        fuzzy = match[3] or (match[1] in ("", "=") and match[2].count(".") < 2)
        clauses.append(operator + match[2] + (".*" if fuzzy and operator in ("==", "!=") else ""))
    return ",".join(clauses)
