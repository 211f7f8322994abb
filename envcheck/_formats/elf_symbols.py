"""An ELF file's dynamic symbols. Definitions are looked up through its own hash table, as the loader does."""

import array
import functools
import itertools
import operator
import struct
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import Optional

from envcheck._formats.binary import BinaryFile, FormatError
from envcheck._formats.elf import Elf
from envcheck._grouping import grouped

Symbol = tuple[bytes, Optional[str]]  # The name, and the version asked for.
_ENTRY = {32: "I8xBxH", 64: "IBxH16x"}  # Name, binding and type, section.
_GLOBAL, _HIDDEN = 1, 0x8000
_LONGEST_NAME = 1 << 13
_POWERS = list(itertools.accumulate(range(_LONGEST_NAME), lambda power, _: power * 33 & 0xFFFFFFFF, initial=1))


@functools.lru_cache(maxsize=1 << 15)
def gnu_hash(name: bytes) -> int:
    """h = h * 33 + byte, from 5381, as one sum: a loop over the bytes would take twice as long."""
    return (5381 * _POWERS[len(name)] + sum(map(operator.mul, name[::-1], _POWERS))) & 0xFFFFFFFF  # type: ignore[no-any-return]


class SymbolTable:
    """Holds the hash table alone; each method takes the open file and reads what else it needs."""

    def __init__(self, file: BinaryFile, elf: Elf) -> None:
        self._elf = elf
        self._entry = struct.Struct(elf.order + _ENTRY[elf.bits])
        self._buckets = self._chains = array.array("I")
        self._first = self._count = 0
        if "symbols" not in elf.tables or "strings" not in elf.tables:
            return
        if "gnu_hash" in elf.tables:
            self._read_gnu_hash(file)
        elif "hash" in elf.tables:
            self._count = file.unpack(elf.order + "II", elf.tables["hash"])[1]

    def _read_gnu_hash(self, file: BinaryFile) -> None:
        start = self._elf.tables["gnu_hash"]
        buckets, self._first, bloom_words, _ = file.unpack(self._elf.order + "IIII", start)
        start += 16 + bloom_words * self._elf.bits // 8
        self._buckets = self._words(file.read(start, 4 * buckets))
        start += 4 * buckets
        if (last := max(self._buckets, default=0) - self._first) < 0:
            # With nothing exported, the table does not tell the number of symbols; the relocations do.
            self._first = self._count = max(self._relocated(file, ("rela", "rel", "plt")), default=-1) + 1
            return
        data = file.peek(start, 4 * (last + 4096))
        chains = self._words(data[: len(data) // 4 * 4])
        end = next((index for index in range(last, len(chains)) if chains[index] & 1), None)
        if end is None:
            raise FormatError("its hash table has no end")
        self._chains = chains[: end + 1]
        self._count = self._first + end + 1

    def _words(self, data: bytes) -> "array.array[int]":
        words = array.array("I", data)
        if (self._elf.order == "<") != (sys.byteorder == "little"):
            words.byteswap()
        return words

    def undefined(self, file: BinaryFile) -> dict[Symbol, int]:
        """The symbols that must be found elsewhere (weak ones need not be), each with its index."""
        # Undefined symbols come before the hashed ones.
        count = self._first if "gnu_hash" in self._elf.tables else self._count
        rows = [row for row in self._rows(file, count) if not row[1][2] and row[1][1] >> 4 == _GLOBAL]
        versions = {int(index): name for index, name in self._elf.version_names.items() if int(index) > 1}
        named = zip(self._names(file, rows), rows)
        return {(name, versions.get(version & ~_HIDDEN)): index for name, (index, _, version) in named if name}

    def exports(self, file: BinaryFile) -> Iterator[tuple[bytes, int]]:
        """Every definition, with its version index. Slow, so only for the old hash table and to word a fault."""
        rows = [row for row in self._rows(file, self._count) if row[1][2] and row[1][1] >> 4]
        return zip(self._names(file, rows), (row[2] for row in rows))

    def _rows(self, file: BinaryFile, count: int) -> list[tuple[int, tuple[int, ...], int]]:
        tables, order = self._elf.tables, self._elf.order
        if not count:
            return []
        entries = file.table(self._entry.format, tables["symbols"], count)
        versions = file.unpack(f"{order}{count}H", tables["versions"]) if "versions" in tables else (1,) * count
        return list(zip(range(count), entries, versions))

    def _names(self, file: BinaryFile, rows: list[tuple[int, tuple[int, ...], int]]) -> list[bytes]:
        if not rows:
            return []
        starts = [row[1][0] for row in rows]
        size = min(self._elf.tables.get("strings_size", 0), max(starts) + _LONGEST_NAME)
        strings = file.read(self._elf.tables["strings"], size)
        ends = [max(strings.find(0, start, start + _LONGEST_NAME), start) for start in starts]
        if sum(ends) - sum(starts) > 64 * size:  # Names may share their ends, but not without bound.
            raise FormatError("its symbol names overlap")
        return [strings[start:end] for start, end in zip(starts, ends)]

    def candidates(self, wanted: Iterable[Symbol]) -> list[tuple[Symbol, int]]:
        """The symbols whose hash is in the table, each with the index to confirm. No file is needed for this."""
        buckets, chains, first = self._buckets, self._chains, self._first
        if not chains:
            return [(symbol, -1) for symbol in wanted] if "gnu_hash" not in self._elf.tables else []
        found = []
        size = len(buckets)
        for symbol in wanted:
            value = gnu_hash(symbol[0])
            position = buckets[value % size] - first
            while position >= 0:
                entry = chains[position]
                if entry | 1 == value | 1:
                    found.append((symbol, position + first))
                position = -1 if entry & 1 else position + 1
        return found

    def defined(self, file: BinaryFile, candidates: list[tuple[Symbol, int]]) -> set[Symbol]:
        if not self._chains:
            versions = grouped(self.exports(file))
            return {s for s, _ in candidates if any(self._binds(s[1], version) for version in versions.get(s[0], ()))}
        tables, size = self._elf.tables, self._entry.size
        indices = file.read(tables["versions"], 2 * self._count) if "versions" in tables else b""
        found = set()
        for symbol, index in candidates:
            start, _, section = self._entry.unpack(file.read(tables["symbols"] + index * size, size))
            version = struct.unpack_from(self._elf.order + "H", indices, 2 * index)[0] if indices else 1
            name = symbol[0] + b"\0"
            if section and self._binds(symbol[1], version) and file.peek(tables["strings"] + start, len(name)) == name:
                found.add(symbol)
        return found

    def _binds(self, wanted: Optional[str], version: int) -> bool:
        """As check_match in glibc's elf/dl-lookup.c."""
        index = version & ~_HIDDEN
        if wanted is None:
            return index <= 2 or not version & _HIDDEN
        return version <= 1 or self._elf.version_names.get(str(index)) == wanted

    def used(self, file: BinaryFile, symbols: Collection[int], *, lazily: bool) -> set[int]:
        """Those of the indices that a relocation uses: the calls through the PLT if `lazily`, else the others."""
        return set(symbols) & self._relocated(file, ("plt",) if lazily else ("rela", "rel"))

    def _relocated(self, file: BinaryFile, kinds: Iterable[str]) -> set[int]:
        tables, wide = self._elf.tables, self._elf.bits == 64
        indices: set[int] = set()
        for kind in (kind for kind in kinds if kind in tables):
            has_addend = kind == "rela" or (kind == "plt" and tables.get("plt_kind") == 7)
            layout = self._elf.order + ("8xQ" + "8x" * has_addend if wide else "4xI" + "4x" * has_addend)
            rows = file.table(layout, tables[kind], tables.get(f"{kind}_size", 0) // struct.calcsize(layout))
            indices.update(info >> (32 if wide else 8) for (info,) in rows)
        return indices
