"""conda's environment.yml."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from envcheck._errors import InputError
from envcheck._rules.tables import rows
from envcheck._snapshot.packages import Location, normalise
from envcheck._sources.locks.document import Document
from envcheck._sources.locks.entries import Entry, Install, unreadable
from envcheck._sources.locks.markers import Platform
from envcheck._sources.locks.requirements import Reader

_SELECTORS = {"linux": ("linux", "unix"), "macos": ("osx", "unix"), "windows": ("win",)}
_SELECTOR_COMMENT = re.compile(r"\s# *\[(not )?(linux|osx|win|unix)(64)?\]\s*$")
_LONGEST_SPEC = 300
_LARGEST_FILE = 1 << 20


@dataclass(frozen=True)
class Alias:
    """A package that conda and PyPI name differently."""

    conda: str
    pypi: str


def read(document: Document, platform: Platform) -> Install:
    selectors = _SELECTORS.get(platform.os.name or "", ())
    for_conda: list[yaml.Node] = []
    for_pip: list[yaml.Node] = []
    for item in dict.fromkeys(_dependencies(document, selectors)):
        if pip := _value(item, "pip"):
            for_pip += _items(pip, document.path)
        elif any(_value(item, f"sel({name})") for name in ("linux", "osx", "win", "unix")):
            for_conda += filter(None, (_value(item, f"sel({name})") for name in selectors))
        else:
            for_conda.append(item)
    entries = {entry.name: entry for entry in (_entry(*line) for line in _lines(for_conda, document.path))}
    python = re.match(r"==(3\.\d+(\.\d+)?)", entries.pop("python").specifier) if "python" in entries else None
    if python:
        platform.python = python[1]
    reader = Reader(platform, Install(python=python[1] if python else None))
    reader.add_lines(_lines(for_pip, document.path))
    # pip runs after conda, so it replaces each package of which it asks for a version.
    by_pip = {entry.name for entry in reader.install.entries if entry.specifier}
    reader.install.entries += [entry for entry in entries.values() if entry.name not in by_pip]
    return reader.install


def _dependencies(document: Document, selectors: tuple[str, ...]) -> list[yaml.Node]:
    """As PyYAML's nodes, which know their lines and keep `1.10` as text."""

    def is_selected(line: str) -> bool:
        comment = _SELECTOR_COMMENT.search(line)
        return not comment or (comment[2] in selectors) != bool(comment[1])

    if len(document.text) > _LARGEST_FILE:
        raise InputError(f"{document.path} is larger than the limit of {_LARGEST_FILE >> 20} MB for a conda file")
    text = "\n".join(line if is_selected(line) else "" for line in document.text.expandtabs().split("\n"))
    try:
        root = next(yaml.compose_all(text, yaml.SafeLoader), None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{document.path}:{line}: this is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{document.path} is not valid YAML: {str(error).splitlines()[0]}") from None
    if dependencies := _value(root, "dependencies"):
        return _items(dependencies, document.path)
    if _value(root, "name") or _value(root, "channels"):
        return []
    raise InputError(f"{document.path} is not a conda environment file: it has no `dependencies:` list")


def _value(mapping: yaml.Node | None, key: str) -> yaml.Node | None:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
    return next((value for name, value in pairs if isinstance(name.value, str) and name.value.lower() == key), None)


def _items(node: yaml.Node, path: str) -> list[yaml.Node]:
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    if line := next(_lines([node], path), None):
        raise unreadable(*line, "is not a list item such as `- numpy=2.1`")
    return []


def _lines(nodes: list[yaml.Node], path: str) -> Iterator[tuple[Location, str]]:
    """The place and text of each node that is not empty."""
    for node in nodes:
        place = Location(path, node.start_mark.line + 1)
        if not isinstance(node, yaml.ScalarNode):
            raise InputError(
                f"{path}:{place.line}: expected a package such as `- numpy=2.1`, not a nested list or table"
            )
        if node.value:
            yield place, node.value


def _entry(place: Location, text: str) -> Entry:
    """From name=1.2=build, name 1.2 build, channel::name>=1.2 and the like."""
    spec = re.fullmatch(r"([\w.-]+)([ =<>!~\[].*)?", " ".join(text.split()).rpartition("::")[2])
    if not spec or len(text) > _LONGEST_SPEC:
        raise unreadable(place, text, "is not a conda package such as numpy=2.1")
    rest = re.sub(r"(?<=[<>=,|]) | (?=[,|])", "", spec[2] or "").strip()
    version, *build = re.split(r"(?<=[\w*])[= ]", rest, maxsplit=1)
    name = normalise(spec[1])
    name = next((alias.pypi for alias in rows("locks", "alias", Alias) if alias.conda == name), name)
    return Entry(name, _specifier(version), place, origin="".join(build), conda=True)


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
