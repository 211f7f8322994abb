"""One record for each wheel, under the hash of its RECORD. It serves every environment that has the same files."""

import json
import os
import re
import zlib
from typing import NamedTuple

from envcheck._cache import Entry
from envcheck._packages.distributions import Distribution
from envcheck._system import System

# The lines of RECORD that an installer adds, which differ between two installs of one wheel.
_ADDED_LINES = re.compile(rb"\n(?:\.\./|[^\n/]*\.dist-info/).*")
_MOST_WALKS = 4


class Walked(NamedTuple):
    """What a wheel's modules did in one kind of environment."""

    answers: dict[str, str]
    leftovers: str
    traces: dict[str, str]


class WheelRecord:
    def __init__(self, system: System, distribution: Distribution, key: str) -> None:
        """`key` stands for envcheck's own code and for the checked Python."""
        self._system, self._folder = system, os.path.join(distribution.folder, "")
        listing = os.path.join(distribution.info, "RECORD")
        digest = system.memo("wheel", listing, lambda: _digest(system.read(listing) or b""))
        self._name = f"{os.path.basename(distribution.info)} {digest}"
        self._entry = Entry("wheel", key + self._name)
        checksums, walks = json.loads(zlib.decompress(stored)) if (stored := self._entry.read()) else ({}, [])
        is_same = all(self._checksum(path) == was for path, was in checksums.items())
        self._checksums: dict[str, int] = checksums if is_same else {}  # Of the modules that were read, and of folders.
        self.walks, self._is_changed = [Walked(*each) for each in walks if is_same], False

    def _checksum(self, relative: str) -> int:
        system, path = self._system, self._folder + relative
        if not relative.endswith(".py"):
            names = [name for name in system.list(path, watch=False) if name != "__pycache__"]
            return zlib.crc32(ascii(names).encode())
        return system.memo("checksum", path, lambda: zlib.crc32(system.read(path) or b""))

    @property
    def edition(self) -> str:
        """Other records name it by this, so that they lapse with any file that they may have rested on."""
        return f"{self._name} {sum(self._checksums.values())}"

    def add_module(self, path: str) -> None:
        relative = path.removeprefix(self._folder)
        for each in (each for each in (relative, os.path.dirname(relative)) if each and each not in self._checksums):
            self._checksums[each], self._is_changed = self._checksum(each), True

    def keep(self, walk: Walked, replaced: Walked) -> None:
        others = (each for each in self.walks if each is not replaced and each.answers != walk.answers)
        self.walks, self._is_changed = [walk, *others][:_MOST_WALKS], self._is_changed or walk != replaced

    def save(self) -> None:
        if self._is_changed:
            self._entry.write(zlib.compress(json.dumps([self._checksums, self.walks]).encode(), 1))


def _digest(listing: bytes) -> int:
    lines = _ADDED_LINES.sub(b"", b"\n" + listing).splitlines()
    return zlib.crc32(b"".join(sorted(line for line in lines if b".pyc," not in line)))
