"""What no import shows: the C libraries, copies of OpenMP, the executable stack, and other processors' binaries."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Optional

from envcheck._collectors.installation import Installation
from envcheck._collectors.native.elf_binaries import findable
from envcheck._formats.binary import BinaryFile
from envcheck._native import Loaded, LoadError, Process, highest_versions, library_needs
from envcheck._rules.binaries import openmp_vendor
from envcheck._snapshot import Library, Os, Snapshot
from envcheck._snapshot.faults import WrongArchitecture

_SYSTEMS = {".dll": "windows", ".dylib": "macos"}


def add_runtimes(snapshot: Snapshot, installation: Installation) -> Snapshot:
    system, process = installation.system, installation.process
    loaded = {system.watch(library.file.path) for library in snapshot.libraries}
    copies = []
    for path in _openmp_files(installation):
        if system.exists(path) and system.watch(path) not in loaded and not system.is_link(path):
            file, os_name = installation.loader.file(path), _SYSTEMS.get(os.path.splitext(path)[1].lower(), "linux")
            copies.append(Library(file, snapshot.python.arch or "", os_name, soname=os.path.basename(path)))
    copies += _foreign_needs(snapshot, installation)
    has_executable_stack = bool(process and any(library.elf.executable_stack for library in process.global_scope))
    arch = (linking.arch if (linking := installation.imports.extensions.linking) else None) or snapshot.python.arch
    python = replace(snapshot.python, arch=arch, executable_stack=has_executable_stack)
    return replace(snapshot, python=python, libraries=(*snapshot.libraries, *copies))


def _foreign_needs(snapshot: Snapshot, installation: Installation) -> Iterator[Library]:
    """An environment may have been made here for another machine, and a target is then compared with these."""
    loader = installation.loader
    users: dict[str, Library] = {}
    for fault in (fault for fault in snapshot.faults if isinstance(fault.cause, WrongArchitecture)):
        root = loader.try_map(fault.needer.path)
        for library in findable(installation, root) if root else ():
            earlier = users[library.path].loaded_by if library.path in users else ()
            users[library.path] = library_needs(loader, library, dict.fromkeys([*earlier, *fault.breaks]))
    known = {library.file.path for library in snapshot.libraries}
    return (library for library in users.values() if library.file.path not in known)


def with_c_libraries(facts: Os, installation: Installation) -> Os:
    """Add the releases of the C and C++ libraries that the interpreter gets."""
    if installation.process is None or installation.process.program.elf.is_musl:
        return replace(facts, libc="musl") if installation.process else facts
    libc, libstdcxx = (_find(installation.process, soname) for soname in ("libc.so.6", "libstdc++.so.6"))
    # A release of glibc that adds no symbol adds no symbol version, so the release that it states comes first.
    stated = installation.system.parse(libc.path, _read_glibc_release) if libc else None
    return replace(facts, libc="glibc", glibc=stated or _highest(libc, "GLIBC"), glibcxx=_highest(libstdcxx, "GLIBCXX"))


def _find(process: Process, soname: str) -> Optional[Loaded]:
    try:
        return process.fork().dlopen(soname, bind=False)[0]
    except LoadError:
        return None


def _highest(library: Optional[Loaded], family: str) -> Optional[str]:
    return highest_versions(library.elf.version_definitions).get(family) if library else None


def _read_glibc_release(file: BinaryFile) -> Optional[str]:
    """From the banner that libc.so.6 prints when it is run as a program."""
    found = file.search(rb" release version (\d+\.\d+)\D")
    return found[1].decode() if found else None


def _openmp_files(installation: Installation) -> Iterator[str]:
    # conda and Intel's wheels put theirs outside site-packages.
    for parts in (("lib",), ("Library", "bin")):
        folder = os.path.join(installation.interpreter.prefix, *parts)
        yield from (os.path.join(folder, name) for name in installation.system.list(folder) if openmp_vendor(name))
    for name, paths in installation.distributions.libraries.items():
        yield from paths if openmp_vendor(name) else ()
