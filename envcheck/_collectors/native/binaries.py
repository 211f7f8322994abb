"""The programs, libraries and folders that `--binary` names."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Optional

from envcheck._collectors.installation import Installation
from envcheck._collectors.native.elf_binaries import link_elf
from envcheck._collectors.native.libtorch import libtorch_of, protobuf_faults
from envcheck._errors import InputError
from envcheck._formats import FormatError, TruncatedError, elf, pe
from envcheck._formats.macho import is_macho
from envcheck._grouping import grouped
from envcheck._native import Linked, MacLoader, WindowsLoader, names_wanted, without_symptom
from envcheck._packages.distributions import Distributions
from envcheck._report import some
from envcheck._rules.binaries import matches, products, ship_together
from envcheck._snapshot import Fault, Skipped, Snapshot, faults
from envcheck._system import System

_MOST_ENTRIES = 100_000
_MOST_BINARIES = 2_000
_PACKAGE_DEPTH = 4
_BINARY_NAME = re.compile(r"\.(so(\.[\d.]+)?|dll|pyd|exe|dylib)$", re.I)
# Sources, headers and build products that are never loaded need not be opened.
_OTHER_NAME = re.compile(r"\.([cho]|[ch]pp|cc|cuh?|py[ci]?|cmake|a|lib|obj|txt|json|debug|cubin|hsaco|co)$")
_NOT_RUN = re.compile(r"\..*|CMakeFiles|__pycache__|.*\.dSYM")


def add_binaries(snapshot: Snapshot, installation: Installation, paths: Sequence[str]) -> Snapshot:
    for argument in paths:
        linked = _Argument(snapshot, installation, argument).link()
        packages = {package.name: package for package in snapshot.packages}
        if libtorch := libtorch_of(installation, linked.libraries):
            packages.setdefault(libtorch.name, libtorch)
        if linked.unseen:
            why = f"whether the machine that runs it has {some(linked.unseen)} cannot be seen from here"
            installation.skipped.append(Skipped(f"the system libraries of {argument}", why, asked=True))
        snapshot = replace(
            snapshot,
            binaries=(*snapshot.binaries, argument),
            packages=tuple(packages.values()),
            libraries=(*snapshot.libraries, *linked.libraries),
            faults=(*snapshot.faults, *linked.faults, *protobuf_faults(installation, linked.libraries)),
        )
    return snapshot


class _Argument:
    def __init__(self, snapshot: Snapshot, installation: Installation, argument: str) -> None:
        self._installation = installation
        self._argument = argument
        self._path = installation.system.abspath(installation.system.expanduser(argument))
        self._is_folder = installation.system.is_dir(self._path)
        self._os_names = self._contents()
        installed = (path for paths in self._neighbours().libraries.values() for path in paths)
        self._by_name = grouped((os.path.basename(p).lower(), p) for p in dict.fromkeys([*self._os_names, *installed]))
        os_name = snapshot.os.name
        self._windows = WindowsLoader(installation.loader, self._copies, os_name == "windows")
        self._macos = MacLoader(installation.loader, self._copies, snapshot.python.arch if os_name == "macos" else None)

    def _contents(self) -> dict[str, str]:
        """Each binary, with the name of the operating system that it is for."""
        system = self._installation.system
        if self._is_folder:
            found = _binaries_in(system, self._path)
            if not found:
                raise InputError(f"the folder {self._argument} holds no program or shared library")
            return found
        try:
            os_name = _os_of(system, self._path)
        except OSError as error:
            raise InputError(f"cannot read {self._argument}: {error.strerror}") from None
        if os_name is None and not _BINARY_NAME.search(self._path):
            raise InputError(f"{self._argument} is not a program or a shared library (ELF, PE or Mach-O)")
        # What is named like a library, and is none, is a corrupt one.
        by_name = {".dll": "windows", ".pyd": "windows", ".exe": "windows", ".dylib": "macos"}
        return {self._path: os_name or by_name.get(os.path.splitext(self._path)[1].lower(), "linux")}

    def _neighbours(self) -> Distributions:
        """Wheels for another system lie in a folder of their own, as `pip install --target` leaves them."""
        system, folder = self._installation.system, self._path
        for _ in range(0 if self._installation.distributions.owner(folder) else _PACKAGE_DEPTH):
            if any(name.endswith(".dist-info") for name in system.list(folder)):
                return Distributions(system, [folder])
            folder = os.path.dirname(folder)
        return self._installation.distributions

    def _copies(self, name: str) -> list[str]:
        return [path for path in self._by_name.get(name.lower(), ()) if self._installation.system.exists(path)]

    def link(self) -> Linked:
        trees = {path: self._link(path, os_name) for path, os_name in self._os_names.items()}
        entries = self._entries(trees) if self._is_folder else list(trees)
        whole = Linked()
        seen_files, seen_faults = set(), set()
        for path in dict.fromkeys([*entries, *trees]):
            linked, asked = trees[path], (self._argument,) if path in entries else ()
            for library in (library for library in linked.libraries if library.file.path not in seen_files):
                seen_files.add(library.file.path)
                whole.libraries.append(replace(library, loaded_by=asked))
            for fault in linked.faults if asked else linked.faults[:1]:
                if (key := (fault.cause.kind, fault.needer.path, names_wanted(fault))) not in seen_faults:
                    seen_faults.add(key)
                    fault = replace(self._with_copy(fault), arguments=asked) if asked else _of_plugin(fault)
                    whole.faults.append(fault)
            whole.unseen += linked.unseen if asked else []
        return whole

    def _with_copy(self, fault: Fault) -> Fault:
        """Name a copy of the missing library that lies off the search path."""
        cause = fault.cause
        if isinstance(cause, faults.MissingLibrary) and (copies := self._copies(cause.wanted[0])):
            return replace(fault, cause=replace(cause, provider=self._installation.loader.file(copies[0])))
        return fault

    def _link(self, path: str, os_name: str) -> Linked:
        try:
            if os_name == "windows":
                return self._windows.link(path)
            if os_name == "macos":
                return self._macos.link(path)
            # $ORIGIN follows a link to a program, but not one to a library.
            is_program = self._installation.loader.search.read(path).is_program
            return link_elf(self._installation, self._installation.system.realpath(path) if is_program else path)
        except (OSError, FormatError) as error:
            fault = self._installation.loader.unreadable(path, None, error)
            if self._is_folder and not (isinstance(error, TruncatedError) or _BINARY_NAME.search(path)):
                return Linked()  # An object file or a core dump.
            return Linked(faults=[fault if os_name == "linux" else without_symptom(fault)])

    def _entries(self, trees: dict[str, Linked]) -> list[str]:
        """What a folder is there for: its programs and a known product's main library, or else its top libraries."""
        tops = (os.path.join(self._path, "lib"), self._path)
        main = [p for p in trees if os.path.dirname(p) in tops and any(matches(p, each.entries) for each in products())]
        programs = [path for path, linked in trees.items() if linked.libraries and linked.libraries[0].in_program]
        if main and self._installation.system.exists(os.path.join(self._path, "include")):
            # In a product's own archive, the programs further down are its tests and tools.
            return [*(path for path in programs if os.path.dirname(path) == self._path), *main]
        # Of the builds for several architectures, a machine runs only its own.
        foreign = {p for p in programs if any(isinstance(f.cause, faults.WrongArchitecture) for f in trees[p].faults)}
        native = [path for path in programs if path not in foreign]
        top_libraries = (p for p in trees if os.path.dirname(p) in tops and not self._needs_a_neighbour(trees[p]))
        return [*(native or programs), *main] or list(top_libraries)

    def _needs_a_neighbour(self, linked: Linked) -> bool:
        """Whoever uses the folder may load its libraries in the right order, or put it on the search path."""
        causes = (fault.cause for fault in linked.faults)
        return any(isinstance(cause, faults.MissingLibrary) and self._copies(cause.wanted[0]) for cause in causes)


def _of_plugin(fault: Fault) -> Fault:
    """Nothing in the folder loads the file. What it lacks, its host may bring; a proven mismatch stays a warning."""
    cause = fault.cause
    if _is_proven(fault):
        return replace(fault, deferred=True)
    lacks = cause.needed if isinstance(cause, faults.WrongPlatform) else names_wanted(fault)[0]
    return Fault(faults.IdlePlugin(fault.entry or fault.needer, None, lacks))


def _is_proven(fault: Fault) -> bool:
    cause = fault.cause
    if isinstance(cause, faults.AbsentLibrary):
        return ship_together(cause.needer.path, cause.wanted[0])
    if isinstance(cause, faults.MissingLibrary):
        return bool(cause.provider or cause.other_versions)
    if isinstance(cause, faults.MissingSymbol) and not cause.wanted[0].startswith("_Z"):
        # The library that should define a C symbol is a guess from its prefix, which the host's symbols may share.
        return bool(cause.hidden)
    return bool(fault.provider) or isinstance(cause, faults.CorruptLibrary)


def _os_of(system: System, path: str) -> Optional[str]:
    with system.open(path) as file:
        start = file.peek(0, 8)
    if start.startswith(elf.MAGIC):
        return "linux"
    return "windows" if start.startswith(pe.MAGIC) else "macos" if is_macho(start) else None


def _binaries_in(system: System, root: str) -> dict[str, str]:
    found: dict[str, str] = {}
    real_paths = set()
    folders, entries = [root], 0
    for folder in folders:
        names = system.list(folder)
        entries += len(names)
        for name in (name for name in names if not _OTHER_NAME.search(name)):
            if entries > _MOST_ENTRIES or len(found) > _MOST_BINARIES:
                limits = f"{_MOST_ENTRIES:,} files or {_MOST_BINARIES:,} binaries"
                raise InputError(f"{root} holds more than {limits}; name a smaller folder, or the program itself")
            path = os.path.join(folder, name)
            if system.is_dir(path):
                is_wanted = name in (".libs", ".dylibs") or not _NOT_RUN.fullmatch(name)
                folders += [path] if is_wanted and not system.is_link(path) else []
                continue
            try:
                os_name = _os_of(system, path)
            except OSError:
                continue
            if os_name and (real := system.realpath(path)) not in real_paths:
                real_paths.add(real)
                found[path] = os_name
    return found
