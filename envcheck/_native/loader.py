"""A process as the loader of glibc or musl builds it: which files it maps, and why a load would fail."""

import copy
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Optional, Union

from envcheck._formats.binary import FormatError, TruncatedError
from envcheck._native.binding import Binder, Unbound
from envcheck._native.search import LibrarySearch, Loaded
from envcheck._rules.binaries import DRIVER_SYMBOL, LINKED_FROM_THE_DRIVER
from envcheck._snapshot import Fault, File, faults
from envcheck._system import System

_MOST_SYMBOLS_KEPT = 50
_HEADER_SIZE = 64


class LoadError(Exception):
    def __init__(self, fault: Fault, mapped: Iterable[Loaded] = ()) -> None:
        self.fault = fault
        self.mapped = list(mapped)  # What had been read by then: its needs are facts too.


class Loader:
    """What all the processes of one machine share."""

    def __init__(self, system: System, x86_level: int, owner: Callable[[str], Optional[str]]) -> None:
        self.system = system
        self.search = LibrarySearch(system, x86_level)
        self.binder = Binder(system)
        self._owner = owner
        self._real_folders: dict[str, str] = {}

    def file(self, path: str, via: Optional[str] = None) -> File:
        folder, name = os.path.split(path)
        if ".." in folder or not os.path.isabs(folder):
            if folder not in self._real_folders:
                plain = self.system.abspath(folder)
                same = self.system.watch(plain) == self.system.watch(folder)
                self._real_folders[folder] = plain if same else self.system.realpath(folder)
            path = os.path.join(self._real_folders[folder], name)
        return File(path, self._owner(path), via)

    def map(self, path: str, via: Optional[str] = None, parent: Optional[Loaded] = None) -> Loaded:
        """Raises `LoadError` for a file that the loader would refuse."""
        try:
            return Loaded(self.file(path).path, self.search.read(path), via, parent)
        except (OSError, FormatError) as error:
            raise LoadError(self.unreadable(path, via, error)) from None

    def try_map(self, path: str, via: Optional[str] = None, parent: Optional[Loaded] = None) -> Optional[Loaded]:
        """None for a file that the loader would refuse."""
        try:
            return self.map(path, via, parent)
        except LoadError:
            return None

    def defines(self, path: str, symbol: str) -> bool:
        library = self.try_map(path) if self.system.exists(path) else None
        return bool(library and self.binder.defined(library, [(symbol.encode(), None)]))

    def unreadable(self, path: str, via: Optional[str], error: Union[OSError, FormatError]) -> Fault:
        name, truncated = os.path.basename(path), False
        if isinstance(error, OSError):
            detail, symptom = f"it cannot be read: {error.strerror}", f"{name}: cannot open shared object file"
        elif (size := self.system.size(path)) < _HEADER_SIZE:
            detail, symptom = f"it has only {size} bytes", f"{name}: file too short"
        elif isinstance(error, TruncatedError):
            detail, symptom, truncated = f"it is truncated: {error}", "Bus error", True
        else:
            detail, symptom = str(error), f"{name}: invalid ELF header"
        return Fault(faults.CorruptLibrary(self.file(path, via), symptom, detail, is_truncated=truncated))


class Process:
    def __init__(self, loader: Loader, program: Loaded) -> None:
        """Holds the program alone; `start` adds its libraries."""
        self.loader = loader
        self.program = program
        # By path, soname, each name it was asked under, and its file's stamp, which holds the inode.
        self.loaded: dict[str, Loaded] = {program.path: program}
        self.global_scope: list[Loaded] = [program]
        self.opened: dict[str, bool] = {}  # Each dlopen that worked, and whether it was RTLD_GLOBAL.

    def fork(self) -> "Process":
        child = copy.copy(self)
        child.loaded, child.global_scope, child.opened = dict(self.loaded), list(self.global_scope), dict(self.opened)
        return child

    def start(self, *, bind: bool = True) -> None:
        """Load what the program links to. Raises `LoadError`; its fault is `deferred` for a function bound lazily."""
        system, program = self.loader.system, self.program
        if program.elf.interpreter and system.exists(program.elf.interpreter):
            _register(self.loaded, self.loader.map(program.elf.interpreter, "the system"))
        preloads = f"{system.getenv('LD_PRELOAD') or ''} {system.text('/etc/ld.so.preload') or ''}"
        roots = [program]
        for name in filter(None, re.split(r"[:\s]+", preloads)):
            try:
                roots.append(self._find(name, program, self.loaded))
                roots[-1].via = "LD_PRELOAD"
            except LoadError:
                continue  # The loader only warns of a preload that it cannot open.
        self.global_scope = self._map_tree(roots, self.loaded)
        if bind:
            self._link(self.global_scope, self.global_scope, lazily=not system.getenv("LD_BIND_NOW"))

    def dlopen(self, name: str, *, is_global: bool = False, bind: bool = True) -> list[Loaded]:
        """Open a path or a soname with RTLD_NOW, and return its tree. Raises `LoadError`, and then changes nothing."""
        loaded = dict(self.loaded)
        root = self._find(name, self.program, loaded, opening=True)
        try:
            tree = self._map_tree([root], loaded)
            if bind:
                new = [library for library in tree if library.path not in self.loaded]
                self._link(new, list(dict.fromkeys([*self.global_scope, *tree])), lazily=False)
        except LoadError as error:
            if error.fault.needer.path != root.path:
                error.fault = replace(error.fault, entry=self._file(root))
            by_path = (library for key, library in loaded.items() if key == library.path)
            error.mapped = [library for library in by_path if library.path not in self.loaded]
            raise
        self.loaded = loaded
        self.opened[root.path] = is_global or self.opened.get(root.path, False)
        if is_global:
            self.global_scope = list(dict.fromkeys([*self.global_scope, *tree]))
        return tree

    def absorb(self, other: "Process") -> None:
        """Take on what another process holds, as if its imports had run here. The first of a soname stays."""
        self.loaded = {**other.loaded, **self.loaded}
        self.opened = {**self.opened, **other.opened}
        self.global_scope = list(dict.fromkeys([*self.global_scope, *other.global_scope]))

    def _map_tree(self, roots: list[Loaded], loaded: dict[str, Loaded]) -> list[Loaded]:
        tree = list(roots)
        seen = set(tree)
        for library in tree:  # Breadth first: the list grows as it is walked.
            for name in library.elf.needed:
                if name not in library.dependencies and not self._comes_with_driver(name):
                    library.dependencies[name] = self._find(self.loader.search.expand(name, library), library, loaded)
                if (dependency := library.dependencies.get(name)) and dependency not in seen:
                    seen.add(dependency)
                    tree.append(dependency)
        return tree

    def _comes_with_driver(self, name: str) -> bool:
        """Whether the library will be there only when the program runs. All other symbols can be bound without it."""
        return bool(LINKED_FROM_THE_DRIVER.match(name)) and self.loader.system.supplies(name)

    def _find(self, name: str, requester: Loaded, loaded: dict[str, Loaded], opening: bool = False) -> Loaded:
        if name in loaded:
            return loaded[name]
        foreign = forbidden = None
        parent, opens_path = None if opening else requester, opening and os.path.dirname(name)
        for path, via in self.loader.search.candidates(name, requester, self.program):
            if not (stamp := self.loader.system.watch(path)):
                continue  # A dangling link.
            try:
                library = self.loader.map(path, None if opens_path else via, parent)
            except LoadError as error:
                error.fault = error.fault if opening else replace(error.fault, entry=self._file(requester))
                if self.loader.system.is_readable(path):
                    raise
                forbidden = forbidden or error
                continue
            if (library.elf.arch, library.elf.bits) == (self.program.elf.arch, self.program.elf.bits):
                loaded[name] = library = loaded.setdefault(stamp, library)
                _register(loaded, library)
                return library
            foreign = foreign or library
        raise forbidden or LoadError(self._not_found(name, requester, foreign), [foreign] if foreign else [])

    def _not_found(self, name: str, requester: Loaded, foreign: Optional[Loaded]) -> Fault:
        symptom = f"{os.path.basename(name)}: cannot open shared object file: No such file or directory"
        if foreign and foreign.via != "the system":
            if foreign.elf.bits != self.program.elf.bits:
                symptom = f"{os.path.basename(name)}: wrong ELF class: ELFCLASS{foreign.elf.bits}"
            cause = faults.WrongArchitecture(self._file(foreign), symptom, foreign.elf.arch, self.program.elf.arch)
            return Fault(cause)
        if re.match(r"ld-linux|ld64" if self.program.elf.is_musl else r"libc\.musl-|ld-musl-", name):
            has, needs = ("glibc", "musl") if self.program.elf.is_musl else ("musl", "glibc")
            return Fault(faults.WrongLibc(self._file(requester), symptom, has, needs))
        search = self.loader.search
        folders = search.folders(requester, self.program)
        own = (f"{os.path.normpath(folder)} ({via})" for folder, via in folders if via != "the system")
        searched = (*dict.fromkeys(own), "the system's libraries")
        others = tuple(self.loader.file(*other) for other in search.other_versions(name, requester, self.program))
        return Fault(faults.MissingLibrary(self._file(requester), symptom, (name,), searched, other_versions=others))

    def _link(self, new: list[Loaded], scope: list[Loaded], *, lazily: bool) -> None:
        for library in () if self.program.elf.is_musl else new:  # musl ignores versions.
            self._check_versions(library)
        deferred = None
        for library in reversed(new):  # Dependencies are relocated first.
            try:
                missing = self.loader.binder.unbound(library, scope)
                if missing and any(self._comes_with_driver(name) for each in scope for name in each.elf.needed):
                    missing = [symbol for symbol in missing if not DRIVER_SYMBOL.match(symbol.name)]
                fault = self._unbound(library, missing, scope) if missing else None
            except (OSError, FormatError) as error:
                raise LoadError(self.loader.unreadable(library.path, library.via, error)) from None
            if fault and lazily and not library.elf.binds_now and all(symbol.lazy for symbol in missing):
                deferred = deferred or replace(fault, deferred=True)
            elif fault:
                raise LoadError(fault)
        if deferred:
            raise LoadError(deferred)

    def _check_versions(self, library: Loaded) -> None:
        for name, versions in library.elf.version_needs.items():
            provider = library.dependencies.get(name)
            # A library that defines no versions at all only draws a warning.
            if provider is None or not (offered := provider.elf.version_definitions):
                continue
            if missing := [version for version in versions if version not in offered]:
                family = missing[0].rstrip("0123456789._")
                newest = next((each for each in reversed(offered) if each.rstrip("0123456789._") == family), None)
                needer, symptom = self._file(library), f"{name}: version `{missing[0]}' not found"
                hidden = self._shadowed(provider, library)
                cause = faults.MissingVersion(needer, symptom, tuple(missing), self._file(provider), newest, hidden)
                raise LoadError(Fault(cause))

    def _unbound(self, library: Loaded, missing: list[Unbound], scope: list[Loaded]) -> Fault:
        binder = self.loader.binder
        twin = binder.twin(missing, scope)
        first = twin[0] if twin else missing[0]
        provider = twin[2] if twin else binder.provider(library, first, scope)
        needer, symptom = self._file(library), f"{os.path.basename(library.path)}: undefined symbol: {first.name}"
        symbols = tuple(dict.fromkeys(symbol.name for symbol in (first, *missing)))[:_MOST_SYMBOLS_KEPT]
        file, hidden = (self._file(provider), self._shadowed(provider, library)) if provider else (None, ())
        if twin and file:
            return Fault(faults.OtherStringAbi(needer, symptom, symbols, file, twin[1], hidden))
        return Fault(faults.MissingSymbol(needer, symptom, symbols, file, hidden))

    def _shadowed(self, provider: Loaded, library: Loaded) -> tuple[File, ...]:
        """The next copy on the search path, which would be loaded if the provider were not in the way."""
        name = provider.elf.soname or os.path.basename(provider.path)
        watch = self.loader.system.watch
        later = self.loader.search.candidates(name, provider.parent or library, self.program)
        return tuple(self.loader.file(path, via) for path, via in later if watch(path) != watch(provider.path))[:1]

    def _file(self, library: Loaded) -> File:
        return self.loader.file(library.path, library.via)


def _register(loaded: dict[str, Loaded], library: Loaded) -> None:
    loaded.setdefault(library.path, library)
    if library.elf.soname:
        loaded.setdefault(library.elf.soname, library)
