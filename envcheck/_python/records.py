"""One record for each wheel, under the hash of its RECORD. It serves every environment that has the same files."""

import functools
import json
import os
import re
import time
import zlib
from collections.abc import Callable
from typing import Any, Optional, TypeVar

from envcheck._cache import Entry, prune
from envcheck._cache.fingerprint import checksum
from envcheck._packages.distributions import Distribution
from envcheck._python.finder import Finder
from envcheck._secrets import without_secrets
from envcheck._system import System
from envcheck._system.interpreter import Interpreter

T = TypeVar("T")
# The lines of RECORD that an installer adds, which differ between two installs of one wheel.
_ADDED_LINES = re.compile(rb"\n(?:\.\./|[^\n/]*\.dist-info/).*")


class Record:
    def __init__(self, entry: Optional[Entry], most_facts: int = 60_000) -> None:
        self._entry, self._most_facts = entry, most_facts
        self._facts, self.imports = self._read()
        self._new: dict[str, Any] = {}
        self.is_changed = False

    def _read(self) -> Any:
        stored = self._entry and self._entry.read()
        return json.loads(zlib.decompress(stored)) if stored else ({}, {})

    def fact(self, key: str, state: object, compute: Callable[[], T]) -> T:
        """It is worked out again if the state of its file is another."""
        if (known := self._facts.get(key)) is None or known[0] != state:
            known = self._facts[key] = self._new[key] = [state, compute()]
        value: T = known[1]
        return value

    def save(self) -> bool:
        """False if too little is new: to write everything again costs more than to read a few files next time."""
        if not (self._entry and (self.is_changed or len(self._new) > len(self._facts) // 100)):
            return False
        # A fact quotes no text of a file but a requirement or a crate's source, whose address may hold a secret.
        safe = {key: without_secrets(fact) for key, fact in self._new.items() if "://" in str(fact)}
        facts = dict([*(self._facts | safe).items()][-self._most_facts :])
        theirs, ours = self._read()[1], self.imports
        if theirs.get("edition", 0) == ours.get("edition") and theirs["checksums"].keys() - ours["checksums"].keys():
            del ours["edition"]  # Another check has added files, which this write drops.
        self._entry.write(zlib.compress(json.dumps([facts, self.imports], check_circular=False).encode(), 1))
        return True


class WheelRecord(Record):
    """Its `imports` hold while the files under "checksums" are the same; `Traces` fills in the rest."""

    def __init__(self, system: System, distribution: Distribution, key: str, rest: Record) -> None:
        self._system, self._folder, self._rest = system, os.path.join(distribution.folder, ""), rest
        listing = os.path.join(distribution.info, "RECORD")
        digest = rest.fact(f"digest {listing}", system.stamp(listing), lambda: _digest(system.read(listing) or b""))
        entry = Entry("record", f"{key} {os.path.basename(distribution.info)} {digest}")
        super().__init__(entry, 4 * distribution.contents["size"] + 200)
        self._checksum = functools.cache(self._checksum_of)
        checksums = self.imports.get("checksums", {})
        if "edition" not in self.imports or any(self._checksum(path) != was for path, was in checksums.items()):
            # Other records name this one by its edition, so that they lapse with any file that they may rest on.
            self.imports = {"edition": f"{time.time_ns():x}", "checksums": {}, "answers": [], "traces": {}}
            self.is_changed = True

    def _checksum_of(self, relative: str) -> int:
        system, path = self._system, self._folder + relative
        if not relative.endswith(".py"):
            names = [name for name in system.list(path, watch=False) if name != "__pycache__"]
            return zlib.crc32(ascii(names).encode())
        return self._rest.fact(path, system.stamp(path), lambda: zlib.crc32(system.read(path) or b""))

    def about(self, topic: str, path: str, compute: Callable[[], T]) -> T:
        """A library is too large to read for a checksum, so its facts hold only for that very file."""
        relative = path.removeprefix(self._folder)
        if relative.endswith(".py"):
            return self.fact(f"{topic} {relative}", self._checksum(relative), compute)
        return self.fact(f"{topic} {relative} {self._system.stamp(path)}", 0, compute)

    def add_module(self, path: str) -> None:
        relative, checksums = path.removeprefix(self._folder), self.imports["checksums"]
        for each in (each for each in (relative, os.path.dirname(relative)) if each and each not in checksums):
            checksums[each], self.is_changed = self._checksum(each), True


class Records:
    """Those that one check uses. One more, the `rest`, is for the files of that environment which no wheel holds."""

    def __init__(self, system: System, python: Interpreter, code: str, place: Optional[str]) -> None:
        """`code` stands for envcheck's own, and `place` for an environment that lasts."""
        standard = sorted(Finder(system, python).standard_names)
        facts = (python.version, python.implementation, python.platform, python.suffixes, python.is_partial, standard)
        key = self._key = code + checksum(ascii(facts).encode())
        self._system, self._places, system.recall = system, (*python.sites, python.prefix), self.fact
        self.rest = Record(Entry("facts", key + place) if place else None)  # It has names from the user's own files.
        self.outcomes = Record(Entry("record", key))  # What walks without records have found.
        self.owner: Callable[[str], Optional[Distribution]] = lambda _: None
        self.wheels: dict[Distribution, WheelRecord] = {}
        self.walks = 0

    def of(self, owner: Distribution) -> WheelRecord:
        if owner not in self.wheels:
            self.wheels[owner] = WheelRecord(self._system, owner, self._key, self.rest)
        return self.wheels[owner]

    def fact(self, topic: str, path: str, compute: Callable[[], T]) -> T:
        if owner := self.owner(path):
            return self.of(owner).about(topic, path, compute)
        return self.rest.fact(f"{topic} {path}", self._system.stamp(path), compute)

    def save(self) -> None:
        if sum(record.save() for record in (*self.wheels.values(), self.outcomes, self.rest)):
            prune()

    def short(self, text: str) -> str:
        """A checksum that is the same in another environment."""
        for place in self._places:
            text = text.replace(ascii(place)[1:-1], "")
        return checksum(ascii(text).encode())


def _digest(listing: bytes) -> int:
    lines = _ADDED_LINES.sub(b"", b"\n" + listing).splitlines()
    return zlib.crc32(b"".join(sorted(line for line in lines if b".pyc," not in line)))
