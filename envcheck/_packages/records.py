"""One record for each wheel, under the hash of its RECORD. It serves every environment that has the same files."""

import json
import os
import re
import zlib

from envcheck._cache import Entry
from envcheck._packages.distributions import Distribution
from envcheck._system import System

# The lines of RECORD that an installer adds, which differ between two installs of one wheel.
_ADDED_LINES = re.compile(rb"\n(?:\.\./|[^\n/]*\.dist-info/).*")
_MOST_WALKS = 4
Table = dict[str, str]


class WheelRecord:
    def __init__(self, system: System, distribution: Distribution, key: str) -> None:
        """`key` stands for envcheck's own code and for the checked Python."""
        self._system, self._folder = system, os.path.join(distribution.folder, "")
        listing = os.path.join(distribution.info, "RECORD")
        digest = system.memo("wheel", listing, lambda: _digest(system.read(listing) or b""))
        self._entry = Entry("wheel", f"{key} {os.path.basename(distribution.info)} {digest}")
        self.edition = ""  # Other records name this one by it, so they lapse when one of its files is found changed.
        self._checksums: dict[str, int] = {}  # Of the modules that were read, by their paths in site-packages.
        # For each of a few environments, the answers that its modules got there and what each then imported.
        self.walks: list[tuple[Table, Table]] = []
        if stored := self._entry.read():
            self.edition, self._checksums, self.walks = json.loads(zlib.decompress(stored))
        self.is_changed = not stored or any(self._checksum(path) != was for path, was in self._checksums.items())
        if self.is_changed:
            self.edition, self._checksums, self.walks = os.urandom(6).hex(), {}, []

    def _checksum(self, relative: str) -> int:
        path = self._folder + relative
        return self._system.memo("checksum", path, lambda: zlib.crc32(self._system.read(path) or b""))

    def add_module(self, path: str) -> None:
        if (relative := path.removeprefix(self._folder)) not in self._checksums:
            self._checksums[relative], self.is_changed = self._checksum(relative), True

    def add_walk(self, answers: Table, imports: Table) -> None:
        others = (walk for walk in self.walks if not walk[0].items() <= answers.items())
        self.walks, self.is_changed = [(answers, imports), *others][:_MOST_WALKS], True

    def save(self) -> None:
        if self.is_changed:
            self._entry.write(zlib.compress(json.dumps([self.edition, self._checksums, self.walks]).encode(), 1))


def _digest(listing: bytes) -> int:
    lines = _ADDED_LINES.sub(b"", b"\n" + listing).splitlines()
    return zlib.crc32(b"".join(sorted(line for line in lines if b".pyc," not in line)))
