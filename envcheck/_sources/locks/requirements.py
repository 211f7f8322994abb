"""pip's requirements and constraints files: https://pip.pypa.io/en/stable/reference/requirements-file-format/"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Optional

from envcheck._errors import InputError
from envcheck._formats.text import read_text
from envcheck._rules import rows
from envcheck._snapshot import Location, normalise
from envcheck._sources.locks.document import Document, texts_in
from envcheck._sources.locks.entries import Entry, Install, parse_requirement, unreadable, wheel_pin
from envcheck._sources.locks.markers import Platform

_OPTION = re.compile(r"(--[a-z][a-z-]+|-[rciefC])[ \t=]*(.*)")
_PATH_OR_URL = re.compile(r"[./~$]|[\w.-]*[/\\]|[\w+]+:[/\\]|git\+|[\w.+-]*\.(whl|zip|gz)(\s|;|$)")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_FEWEST_TRANSITIVE = 2


def read(document: Document, platform: Platform) -> Install:
    install = Reader(platform).add_lines(_logical_lines(document.path, document.text))
    is_pinned = all(entry.specifier.startswith("==") or entry.origin for entry in install.entries)
    is_hashed = "--hash" in document.text  # pip then refuses any package that is not listed.
    transitive = {entry.name for entry in install.entries} & {*rows("locks", "transitive", str)}
    install.complete = is_pinned and (is_hashed or len(transitive) >= _FEWEST_TRANSITIVE) and not install.has_unnamed
    return install


def _logical_lines(path: str, text: str) -> Iterator[tuple[Location, str]]:
    """Without comments, and joined where they end in a backslash."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield Location(path, number - len(parts) + 1), "".join(parts)
            parts = []


@dataclass
class Reader:
    platform: Platform
    install: Install = field(default_factory=Install)
    _seen: set[tuple[str, bool]] = field(default_factory=set)

    def add_lines(self, lines: Iterable[tuple[Location, str]], constraining: bool = False) -> Install:
        for place, line in lines:
            line = " ".join(line.split())
            # A variable in an address is often a token, which must not reach a message.
            if "://" not in line and _VARIABLE.search(
                line := _VARIABLE.sub(lambda it: os.getenv(it[1]) or it[0], line)
            ):
                self.install.leave_unread(f"{place.file}:{place.line}", "it has a variable that is not set")
            elif line.startswith("-"):
                self._option(line, place, constraining)
            elif line:
                self._requirement(re.split(" --| -C", line)[0], place, constraining)
        return self.install

    def add_file(self, name: str, place: Location, constraining: bool = False) -> None:
        if "://" in name:
            self.install.leave_unread(f"the file that {place.file}:{place.line} includes", "a check uses no network")
            return
        path = os.path.normpath(os.path.join(os.path.dirname(place.file), name))
        if not os.path.isfile(path):
            raise InputError(f"{place.file}:{place.line}: there is no file {path}")
        if (key := (os.path.realpath(path), constraining)) not in self._seen:
            self._seen.add(key)
            self.add_lines(_logical_lines(path, read_text(path)), constraining)

    def _option(self, line: str, place: Location, constraining: bool) -> None:
        for part in re.split(r" (?=--[a-z]|-[rcif] |-C)", line):
            option = _OPTION.fullmatch(part)
            if not option:
                raise unreadable(place, line, "is neither a requirement nor an option of pip")
            name, value = option[1], option[2].strip("'\"")
            if name in ("-r", "--requirement", "-c", "--constraint"):
                self.add_file(value, place, constraining or name in ("-c", "--constraint"))
            elif name in ("-i", "--index-url"):
                self.install.index = value
            elif name == "--extra-index-url":
                self.install.extra_indexes.append(value)
            elif name in ("-f", "--find-links"):
                self.install.find_links.append(value)
            elif name == "--trusted-host":
                self.install.trusted_hosts.append(value)
            elif name == "--no-index":
                self.install.is_offline = True
            elif name in ("-e", "--editable"):
                self._unnamed(value, place)
            elif name not in " ".join(rows("locks", "idle_options", str)):  # pip takes abbreviations.
                raise unreadable(place, name, "is not an option of pip or uv")

    def _requirement(self, text: str, place: Location, constraining: bool) -> None:
        entry = _located(text, place) if _PATH_OR_URL.match(text) else parse_requirement(text, place)
        if entry is None:
            self._unnamed(text, place)
        elif self.platform.applies(entry.marker, place):
            (self.install.constraints if constraining else self.install.entries).append(entry)

    def _unnamed(self, text: str, place: Location) -> None:
        self.install.has_unnamed = True
        if named := re.search(r"(?:^(?=[\w.-]+ ?@ ?[\w+]+://)|[#&]egg=)([\w.-]+)", text):
            self.install.own_names.add(normalise(named[1]))
        folder = re.split(r"[\[;]", text)[0].strip().removeprefix("file://")
        path = os.path.join(os.path.dirname(place.file), folder, "pyproject.toml")
        # Only a build would tell the name of any other project.
        self.install.own_names.update(map(normalise, texts_in(path, "project.name", "tool.poetry.name")))


def _located(text: str, place: Location) -> Optional[Entry]:
    url, _, marker = (part.strip() for part in text.partition(";"))
    egg = re.search(r"[#&]egg=([\w.-]+)", url)
    name, specifier = (normalise(egg[1]), "") if egg else wheel_pin(url)
    return Entry(name, specifier, place, marker, origin=url, is_direct=True) if name else None
