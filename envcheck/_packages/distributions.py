"""The distributions on a path, and which of them owns a file.

importlib.metadata would take longer to import and to parse 200 distributions than a whole check may.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from envcheck._formats.binary import BinaryFile, FormatError
from envcheck._formats.text import decode
from envcheck._snapshot.packages import normalise
from envcheck._system import System

_HEADER = re.compile(r"^(Name|Version|Requires-Dist): *(.*)$", re.M | re.I)
_COMMAND = re.compile(r"^([\w.-]+) *= *([\w.]+):", re.M)
_LONGEST_HEADER = 1 << 18
_LIBRARY = re.compile(r"\.(?:so(?:\.[\w.]*)?|pyd|dll|dylib)$")


class Distribution:
    def __init__(self, system: System, folder: str, entry: str) -> None:
        self._system = system
        self.folder = folder
        self.info = os.path.join(folder, entry)
        # The folder's name stands in for metadata that cannot be read: a broken package is not an absent one.
        name, _, version = entry.rpartition(".")[0].partition("-")
        file = os.path.join(self.info, "METADATA" if entry.endswith(".dist-info") else "PKG-INFO")
        file = file if entry.endswith(".dist-info") or os.path.isdir(self.info) else self.info
        self._metadata = file
        system.watch(file)
        header: dict[str, list[str]] = system.memo("metadata", file, lambda: _read_header(file))
        self.name = normalise(header.get("name", [name])[0])
        self.version = header.get("version", [version.partition("-py")[0]])[0] or None
        self.requires = header.get("requires-dist", [])
        self.problem = None if "name" in header and "version" in header else f"{file} has no readable name and version"

    def text(self, name: str) -> str:
        return decode(self._system.read(os.path.join(self.info, name)) or b"")

    def is_about(self, module: str) -> bool:
        """Whether its name, summary, extras or entry points speak of a module, as an add-on's do of its host."""
        header = (self.text("METADATA") or self.text("PKG-INFO")).partition("\n\n")[0]
        lines = re.findall(r"^(?:Name|Summary|Keywords|Classifier: Framework|Requires-Dist(?=.*extra)).*", header, re.M)
        groups = re.findall(r"^\[.*", self.text("entry_points.txt"), re.M)
        return normalise(module) in normalise("\n".join([*lines, *groups]))

    def record(self) -> dict[str, tuple[str, str]]:
        """Each installed file, relative to the folder, with its hash and size."""
        rows = (line.rsplit(",", 2) for line in self.text("RECORD").splitlines())
        return {row[0].strip('"'): (row[1], row[2]) for row in rows if len(row) == 3}

    @cached_property
    def contents(self) -> dict[str, Any]:
        """What is needed of RECORD on every run, which is much less than all of it."""
        record = os.path.join(self.info, "RECORD")
        return self._system.memo(
            "contents", record if self._system.note(record) else self._metadata, self._read_contents
        )

    def _read_contents(self) -> dict[str, Any]:
        listed = [line.partition(",")[0].strip('"') for line in self.text("RECORD").split("\n")]
        paths = [path for path in listed if path[-2:] not in (".h", "yc", "yi", "") and path[0] not in "./"]
        sources = [path for path in paths if path[-3:] == ".py"]
        libraries = [path for path in paths if (".so" in path or path[-1] in "dlb") and _LIBRARY.search(path)]
        sizes = Counter([path.partition("/")[0].partition(".")[0] for path in (*sources, *libraries)])
        packages = [path[:-12] for path in sources if path[-12:] == "/__init__.py"]
        known, tops = set(packages), {path.partition("/")[0] for path in paths}
        editable = _is_editable(self.text("direct_url.json"))
        modules = [
            top
            for top in sizes
            if top.isidentifier()
            and not editable
            and (top in tops or any(t.startswith(top + ".") and t != f"{top}.libs" for t in tops))
        ] or self.text("top_level.txt").split()
        own = self.name.replace("-", "_")
        return {
            "modules": sorted(
                modules or ([] if paths and not editable else [own]),
                key=lambda top: (top.lower() != own, -sizes.get(top, 0)),
            ),
            "tops": sorted(tops),
            "size": len(listed),
            "roots": [path for path in packages if path.count("/") < 3 and path.rpartition("/")[0] not in known][:20],
            "libraries": libraries,
            "generated": [path for path in sources if path[-7:] == "_pb2.py"][:100],
            "installer": self.text("INSTALLER").strip().lower()[:20],
            "tags": re.findall(r"^Tag: *(\S+)", self.text("WHEEL"), re.M),
            "editable": editable,
            "commands": [
                module for name, module in _COMMAND.findall(self.text("entry_points.txt")) if name == self.name
            ],
        }

    @property
    def modules(self) -> list[str]:
        modules: list[str] = self.contents["modules"]
        return modules

    @cached_property
    def libraries(self) -> list[str]:
        return [os.path.join(self.folder, path) for path in self.contents["libraries"]]


class Distributions:
    """The first of each name, as importlib.metadata would find them."""

    def __init__(self, system: System, path: Sequence[str]) -> None:
        self._system = system
        self.by_name: dict[str, Distribution] = {}
        self.shadowed: dict[str, Distribution] = {}
        self._by_top: dict[str, list[Distribution]] = {}
        for folder in path:
            for entry in system.list(folder):
                # pip renames what it is removing to ~name, and an interrupted run leaves that behind.
                if entry.endswith((".dist-info", ".egg-info")) and entry[0].isalnum():
                    self._add(Distribution(system, folder, entry))
        folders = {os.path.dirname(top) + os.sep for top in self._by_top}
        self.folders = tuple(sorted(folders, key=len, reverse=True))
        self._records: dict[Distribution, dict[str, tuple[str, str]]] = {}

    def _add(self, distribution: Distribution) -> None:
        if self.by_name.setdefault(distribution.name, distribution) is not distribution:
            self.shadowed.setdefault(distribution.name, distribution)
        tops = distribution.contents["tops"] or [name + end for name in distribution.modules for end in ("", ".py")]
        for top in tops:
            self._by_top.setdefault(os.path.join(distribution.folder, top), []).append(distribution)

    def sharing_folders(self) -> Iterable[list[Distribution]]:
        return (group for group in self._by_top.values() if len(group) > 1)

    def record(self, distribution: Distribution) -> dict[str, tuple[str, str]]:
        if distribution not in self._records:
            self._records[distribution] = distribution.record()
        return self._records[distribution]

    def owner(self, path: str) -> Distribution | None:
        """Of several that list a file, the one whose content is there now."""
        folder = next((folder for folder in self.folders if path.startswith(folder)), None)
        if folder is None:
            return None
        relative = path[len(folder) :].replace(os.sep, "/")
        candidates = self._by_top.get(folder + relative.partition("/")[0], [])
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        listing = [each for each in candidates if relative in self.record(each)]
        if len(listing) > 1:
            size = self._system.watch(path).split(" ")[1:2]
            listing.sort(key=lambda each: [self.record(each)[relative][1]] != size)
        return listing[0] if listing else None

    def lister(self, path: str) -> Distribution | None:
        """The distribution whose RECORD has the path, whether or not the file is there."""
        owner = self.owner(path)
        return (
            owner if owner and os.path.relpath(path, owner.folder).replace(os.sep, "/") in self.record(owner) else None
        )

    def editable(self, top: str) -> Distribution | None:
        return self._editables.get(top)

    @cached_property
    def _editables(self) -> dict[str, Distribution]:
        return {top: each for each in self.by_name.values() if each.contents["editable"] for top in each.modules}

    @cached_property
    def extension_names(self) -> frozenset[str]:
        return frozenset(name.partition(".")[0] for name in self.libraries)

    def owner_name(self, path: str) -> str | None:
        owner = self.owner(path)
        return owner.name if owner else None

    @cached_property
    def libraries(self) -> dict[str, list[str]]:
        """Every listed library, by file name."""
        paths: dict[str, list[str]] = {}
        for distribution in self.by_name.values():
            for path in distribution.libraries:
                paths.setdefault(os.path.basename(path), []).append(path)
        return paths


def _read_header(path: str) -> dict[str, list[str]]:
    try:
        with BinaryFile(path) as file:
            text = decode(file.peek(0, _LONGEST_HEADER).lstrip().partition(b"\n\n")[0]).lstrip().partition("\n\n")[0]
    except (OSError, FormatError):
        return {}
    header: dict[str, list[str]] = {}
    for key, value in _HEADER.findall(text):
        if value.strip() and not re.search(r";.*\bextra *==", value):
            header.setdefault(key.lower(), []).append(value.strip())
    return header


def _is_editable(direct_url: str) -> bool:
    try:
        return json.loads(direct_url)["dir_info"]["editable"] is True
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
