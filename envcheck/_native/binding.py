"""Which of a binary's symbols no library in its scope defines, and which library should have."""

import os
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from envcheck._formats.binary import FormatError
from envcheck._formats.cxx_names import qualified_name, uses_new_string
from envcheck._formats.elf_symbols import Symbol, SymbolTable
from envcheck._native.search import Loaded
from envcheck._system import System

_MOST_TWINS_TRIED = 8


class Unbound(NamedTuple):
    name: str
    version: Optional[str]
    lazy: bool  # It is only called, so lazy binding can put the failure off.


class Binder:
    def __init__(self, system: System) -> None:
        self._system = system
        self._tables: dict[str, SymbolTable] = {}
        self._definers: dict[Symbol, str] = {}  # The last library that was seen to define each.

    def unbound(self, binary: Loaded, scope: Sequence[Loaded]) -> list[Unbound]:
        """Raises `OSError` or `FormatError` if the binary's own symbols cannot be read."""
        # Its own tree and the program's nearly always suffice, and that answer holds whatever else is loaded.
        own = list(dict.fromkeys([binary, *scope[:1]]))
        for library in own:
            own += [each for each in dict.fromkeys(library.dependencies.values()) if each not in own]
        return self._remembered(binary, own) and self._remembered(binary, scope)

    def _remembered(self, binary: Loaded, scope: Sequence[Loaded]) -> list[Unbound]:
        signature = zlib.crc32(" ".join(self._system.watch(library.path) for library in scope).encode())
        rows = self._system.memo(f"unbound {signature}", binary.path, lambda: self._unbound(binary, scope))
        return [Unbound._make(row) for row in rows]

    def _unbound(self, binary: Loaded, scope: Sequence[Loaded]) -> list[list[object]]:
        table = self._table(binary)
        with self._system.open(binary.path) as file:
            undefined = table.undefined(file)
            paths = {library.path for library in scope}
            wanted = {symbol for symbol in undefined if self._definers.get(symbol) not in paths}
            # Any definition will do, so the likeliest libraries go first.
            for library in dict.fromkeys([*binary.dependencies.values(), *scope]):
                if wanted and library is not binary:
                    wanted -= self.defined(library, wanted)
            if not wanted:
                return []
            # A symbol that no relocation uses is never looked up.
            indices = [undefined[symbol] for symbol in wanted]
            at_once, lazily = table.used(file, indices, lazily=False), table.used(file, indices, lazily=True)
        return [
            [name.decode(errors="replace"), version, index not in at_once]
            for (name, version), index in undefined.items()
            if index in at_once or index in lazily
        ]

    def defined(self, library: Loaded, wanted: Iterable[Symbol]) -> set[Symbol]:
        """A library that cannot be read might define anything."""
        try:
            table = self._table(library)
            if not (candidates := table.candidates(wanted)):
                return set()
            with self._system.open(library.path) as file:
                found = table.defined(file, candidates)
        except (OSError, FormatError):
            return set(wanted)
        self._definers.update(dict.fromkeys(found, library.path))
        return found

    def provider(self, binary: Loaded, missing: Unbound, scope: Sequence[Loaded]) -> Optional[Loaded]:
        """The library that a symbol's version names, or else the one that supplies its closest relative."""
        for name, versions in binary.elf.version_needs.items():
            if missing.version in versions:
                return binary.dependencies.get(name)
        with self._system.open(binary.path) as file:
            undefined = set(self._table(binary).undefined(file))
        stem = _stem(missing.name)
        best: tuple[int, Optional[Loaded]] = (2, None)
        for library in scope:
            names = (_stem(name.decode(errors="replace")) for name, _ in self.defined(library, undefined))
            shared = max((len(os.path.commonprefix([stem, name])) for name in names), default=0)
            if stem.split("::")[0] in os.path.basename(library.path) and library is not binary:
                shared = max(shared, 3)
            if shared > best[0] and (not _is_runtime(library) or stem.startswith(("std::", "Py"))):
                best = shared, library
        if best[1] or stem.startswith("Py"):
            return best[1]
        # Where it takes nothing else from a library, that library's being there at all is the clue.
        linked = (library for library in binary.dependencies.values() if not _is_runtime(library))
        idle = [library for library in linked if not self.defined(library, undefined)]
        return idle[0] if len(idle) == 1 else None

    def twin(self, missing: Sequence[Unbound], scope: Sequence[Loaded]) -> Optional[tuple[Unbound, str, Loaded]]:
        """A missing symbol that exists in the spelling of the other _GLIBCXX_USE_CXX11_ABI, and where."""
        mangled = [symbol for symbol in missing if symbol.name.startswith("_Z") and not symbol.version]
        mangled.sort(key=lambda symbol: not (uses_new_string(symbol.name) or "Ss" in symbol.name))
        wanted = {qualified_name(symbol.name): symbol for symbol in mangled[:_MOST_TWINS_TRIED]}
        ends = re.compile("|".join(re.escape(name.rpartition("::")[2].lstrip("~")) for name in wanted).encode())
        for library in (library for library in scope if wanted and not _is_runtime(library)):
            with self._system.open(library.path) as file:
                exports = self._table(library).exports(file)
            for name in (name.decode(errors="replace") for name, _ in exports if ends.search(name)):
                symbol = wanted.get(qualified_name(name))
                if symbol and _are_twins(symbol.name, name):
                    return symbol, name, library
        return None

    def _table(self, binary: Loaded) -> SymbolTable:
        if binary.path not in self._tables:
            with self._system.open(binary.path) as file:
                self._tables[binary.path] = SymbolTable(file, binary.elf)
        return self._tables[binary.path]


def _are_twins(one: str, other: str) -> bool:
    old, new = sorted((one, other), key=uses_new_string)
    if uses_new_string(old) or not uses_new_string(new):
        return False
    takes_string = "7__cxx11" in new and re.search(r"S[sb]|St\d+(basic_|list)", old)
    return new.replace("B5cxx11", "") == old or bool(takes_string)


def _stem(symbol: str) -> str:
    return qualified_name(symbol).rpartition(" for ")[2].lstrip("_")


def _is_runtime(library: Loaded) -> bool:
    return bool(re.match(r"(lib(c|m|dl|rt|pthread|util|gcc_s|stdc\+\+)\.so|ld-|libpython)", library.elf.soname or ""))
