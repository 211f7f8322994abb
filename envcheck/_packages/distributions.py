"""The distributions on a path, which of them owns a file, and what they require of one another."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Optional

from packaging.requirements import Requirement

from envcheck._grouping import grouped
from envcheck._rules import is_met, marker_values, release, split_requirement
from envcheck._snapshot import normalise
from envcheck._system import System
from envcheck._system.interpreter import Interpreter

if TYPE_CHECKING:
    from envcheck._packages.metadata import Contents, Header, InfoFolder, Record

_NO_HEADER: Header = {"name": "", "version": "", "requires": []}


class Distribution:
    """What every check needs of one distribution. It is kept in memos, so that a warm run parses no metadata."""

    def __init__(self, system: System, folder: str, entry: str) -> None:
        self._system = system
        self.folder = folder
        self.info = os.path.join(folder, entry)
        in_egg = not entry.endswith(".dist-info")
        file = os.path.join(self.info, "PKG-INFO" if in_egg else "METADATA")
        self._metadata_file = file = self.info if in_egg and not system.is_dir(self.info) else file
        system.watch(file)
        is_zipped = entry.endswith(".egg")
        header = _NO_HEADER if is_zipped else system.memo("header", file, lambda: self._files.header())
        # The folder's name stands in for metadata that cannot be read: a broken package is not an absent one.
        name, _, version = entry.rpartition(".")[0].partition("-")
        self.name = normalise(header["name"] or name)
        self.version = header["version"] or version.partition("-py")[0] or None
        self.requires = header["requires"]
        is_sound = is_zipped or (header["name"] and header["version"])
        self.problem = None if is_sound else f"{file} has no readable name and version"

    @cached_property
    def _files(self) -> InfoFolder:
        from envcheck._packages.metadata import InfoFolder

        return InfoFolder(self._system, self.info)

    def is_about(self, module: str) -> bool:
        """Whether its name, summary, extras or entry points mention a module, as those of a plug-in for it do."""
        return normalise(module) in normalise("\n".join(self._files.topics()))

    def extra_for(self, module: str) -> Optional[str]:
        """The requirement of one of its extras that is named after the module."""
        lines = (re.sub(r";.*|[\s()]", "", text) for text in self._files.topics() if re.search(r"^[^@]*; *extra", text))
        pattern = rf"(py(thon)?-?)?{re.escape(normalise(module))}(-py(thon)?)?"
        return next((line for line in lines if re.fullmatch(pattern, split_requirement(line)[0])), None)

    def record(self) -> Record:
        return self._files.record()

    @cached_property
    def contents(self) -> Contents:
        record = os.path.join(self.info, "RECORD")
        source = record if self._system.stamp(record) else self._metadata_file
        return self._system.memo("contents", source, lambda: self._files.contents(self.name))

    @property
    def modules(self) -> list[str]:
        return self.contents["modules"]

    @cached_property
    def libraries(self) -> list[str]:
        return [os.path.join(self.folder, path) for path in self.contents["libraries"]]


class Distributions:
    """The distributions on a path. Of several with one name the first counts, as it does for importlib.metadata."""

    def __init__(self, system: System, path: Sequence[str]) -> None:
        self._system = system
        self.by_name: dict[str, Distribution] = {}
        self.shadowed: dict[str, Distribution] = {}
        self.by_top: dict[str, list[Distribution]] = {}
        for folder in path:
            # A zipped egg is not read, but its file name says which requirement it meets.
            if folder.endswith(".egg") and system.is_file(folder):
                self._add(Distribution(system, *os.path.split(folder)))
            for entry in system.list(folder):
                # pip renames what it is removing to ~name, and an interrupted run leaves that behind.
                if entry.endswith((".dist-info", ".egg-info", "EGG-INFO")) and entry[0].isalnum():
                    self._add(Distribution(system, folder, entry))
        folders = {os.path.dirname(top) + os.sep for top in self.by_top}
        self.folders = tuple(sorted(folders, key=len, reverse=True))
        self.by_module = grouped((top, each) for each in self.by_name.values() for top in each.modules)
        self.record = cache(Distribution.record)

    def _add(self, distribution: Distribution) -> None:
        if self.by_name.setdefault(distribution.name, distribution) is not distribution:
            self.shadowed.setdefault(distribution.name, distribution)
        tops = distribution.contents["tops"] or [name + end for name in distribution.modules for end in ("", ".py")]
        for top in tops:
            self.by_top.setdefault(os.path.join(distribution.folder, top), []).append(distribution)

    def owner(self, path: str) -> Distribution | None:
        """The distribution that installed a file. If several list it, the one whose size for it is the real size."""
        folder = next((folder for folder in self.folders if path.startswith(folder)), None)
        if folder is None:
            return None
        relative = path[len(folder) :].replace(os.sep, "/")
        candidates = self.by_top.get(folder + relative.partition("/")[0], [])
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
        is_listed = owner and os.path.relpath(path, owner.folder).replace(os.sep, "/") in self.record(owner)
        return owner if is_listed else None

    def editable(self, top: str) -> Distribution | None:
        return next((each for each in reversed(self.by_module.get(top, ())) if each.contents["editable"]), None)

    @cached_property
    def extension_names(self) -> frozenset[str]:
        return frozenset(name.partition(".")[0] for name in self.libraries)

    def owner_name(self, path: str) -> str | None:
        return owner.name if (owner := self.owner(path)) else None

    @cached_property
    def libraries(self) -> dict[str, list[str]]:
        """Every listed library, by file name."""
        return grouped((os.path.basename(path), path) for each in self.by_name.values() for path in each.libraries)


class CondaRecords:
    def __init__(self, system: System, prefix: str) -> None:
        self._system, self._folder = system, os.path.join(prefix, "conda-meta")
        self._by_series: dict[tuple[int, ...], list[tuple[str, str]]] = {}
        for file in system.list(self._folder):
            if file.endswith(".json") and file.count("-") >= 2:
                name, version, _ = file.rsplit("-", 2)
                self._by_series.setdefault(release(version)[:2], []).append((name, file))

    def name_of(self, distribution: Distribution) -> Optional[str]:
        """A record lists every file of its package, so only those of the same series are read, and only if need be."""
        records = self._by_series.get(release(distribution.version)[:2], [])
        same = (name for name, _ in records if normalise(name) == distribution.name)
        holding = (name for name, file in records if self._lists(file, os.path.basename(distribution.info)))
        return next(same, None) or next(holding, None)

    def _lists(self, file: str, info: str) -> bool:
        path = os.path.join(self._folder, file)
        return self._system.memo(f"lists {info}", path, lambda: f"/{info}".encode() in (self._system.read(path) or b""))


class Requirements:
    def __init__(self, interpreter: Interpreter, distributions: Distributions) -> None:
        self._distributions = distributions
        self.of, self._applies = cache(self._applying), cache(self._evaluate)
        self._environment = marker_values(interpreter.version, interpreter.platform, interpreter.implementation)
        # An image may be for another processor than the host's, and the names of extension modules tell which.
        if machine := re.search(r"-(x86_64|aarch64|ppc64le|s390x)-linux|-win_(amd64|arm64)", interpreter.suffixes[0]):
            self._environment["platform_machine"] = machine[1] or machine[2].upper()

    def _applying(self, distribution: Distribution) -> list[str]:
        parts = (line.partition(";") for line in distribution.requires)
        return [text.strip() for text, _, marker in parts if not marker or self._applies(marker)]

    def declared(self, distribution: Distribution) -> dict[str, str]:
        """The range that it asks of each distribution."""
        return dict(map(split_requirement, self.of(distribution)))

    @cached_property
    def unmet_in(self) -> set[str]:
        """The top-level modules whose version checks are worth reading exactly: some requirement is not met."""
        installed = self._distributions.by_name
        ranges = ((each, *pair) for each in installed.values() for pair in self.declared(each).items())
        unmet = (each for each, name, span in ranges if name in installed and not is_met(installed[name].version, span))
        return {top for each in unmet for top in each.modules}

    def _evaluate(self, marker: str) -> bool:
        try:
            parsed = Requirement(f"name;{marker}").marker
            return parsed is None or parsed.evaluate({**self._environment, "extra": ""})
        except (ValueError, RecursionError):
            return False
