"""A Linux program or library that an argument names, in the process that it would run in."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from envcheck._collectors.installation import Installation
from envcheck._native import Linked, Loaded, LoadError, Process, library_needs
from envcheck._rules import mapping, matches, runs_programs_of
from envcheck._snapshot.faults import Fault, MissingLibrary, MissingSymbol, WrongArchitecture, WrongLibc, WrongPython

_EXTENSION = re.compile(r"\.(cpython-\d+\w*-[\w-]+|abi3)\.so$")


def link_elf(installation: Installation, path: str) -> Linked:
    """Raises `OSError` or `FormatError` if the file itself cannot be read."""
    loader = installation.loader
    root = Loaded(path, loader.search.read(path))
    linked, tree = Linked(), None
    try:
        if installation.process is None:
            linked.unseen += root.elf.needed
        elif root.elf.is_program:
            tree = _start(installation, installation.process, root)
        else:
            tree = _open(installation, installation.process, root)
    except LoadError as error:
        linked.faults.append(error.fault)
    for library in tree or findable(installation, root):
        linked.libraries.append(replace(library_needs(loader, library, ()), in_program=root.elf.is_program))
    return linked


def _start(installation: Installation, python: Process, program: Loaded) -> list[Loaded]:
    loader, elf, arch = installation.loader, program.elf, python.program.elf.arch
    file = loader.file(program.path)
    if not (loader.system.exists(elf.interpreter) if elf.interpreter else runs_programs_of(arch, elf.arch, "linux")):
        # The kernel does not say which file it cannot find.
        symptom = f"{os.path.basename(program.path)}: cannot execute: required file not found"
        if not runs_programs_of(arch, elf.arch, "linux"):
            raise LoadError(Fault(WrongArchitecture(file, "Exec format error", elf.arch, arch)))
        if elf.is_musl:
            raise LoadError(Fault(WrongLibc(file, symptom, "musl", "glibc")))
        raise LoadError(Fault(MissingLibrary(file, symptom, (str(elf.interpreter),), searched=("that path",))))
    process = Process(loader, program)
    process.start()
    return process.global_scope


def _open(installation: Installation, python: Process, library: Loaded) -> list[Loaded]:
    imports, suffixes = installation.imports, installation.interpreter.suffixes
    suffix = _EXTENSION.search(library.path)
    if suffix and suffix[0] not in suffixes and library.elf.arch == python.program.elf.arch:
        file = installation.loader.file(library.path)
        raise LoadError(Fault(WrongPython(file, "ModuleNotFoundError", suffix[0], suffixes[0])))
    process = python.fork()
    hosts = [top for top in _imported_first(installation, library) if installation.installed.finder.find(top)]
    for top in hosts:
        imports.start(top)
        process.absorb(imports.extensions.process_of(top))
    try:
        tree = process.dlopen(library.path)
    except LoadError as error:
        if isinstance(error.fault.cause, MissingSymbol) and not (error.fault.provider or suffix or hosts):
            # A plug-in takes such symbols from the program that opens it.
            error.fault = replace(error.fault, deferred=True)
        raise
    for cause, raises in imports.markers.faults(library.path) if suffix else ():
        raise LoadError(Fault(cause, deferred=raises is None))
    return tree


def _imported_first(installation: Installation, library: Loaded) -> Iterator[str]:
    """The packages whose libraries it links to, unless it finds them in an archive outside any Python; and its own."""
    loader = installation.loader
    for host, libraries in mapping("loading", "host", tuple[str, ...]).items():
        names = [name for name in library.elf.needed if matches(name, libraries)]
        own = [path for name in names for path, _ in loader.search.candidates(name, library, library)][:1]
        others = {os.path.dirname(path) for path in own} - {os.path.dirname(library.path)}
        markers = [os.path.join(folder, up, "__init__.py") for folder in others for up in (".", "..")]
        if names and (not own or any(map(loader.system.exists, markers))):
            yield host
    if owner := installation.distributions.owner(library.path):
        yield from owner.modules[:1]


def findable(installation: Installation, root: Loaded) -> list[Loaded]:
    """As much of a tree as can be found, where the load fails: the needs of those files hold on any machine."""
    loader = installation.loader
    tree, seen = [root], set()
    for library in tree:
        for name in (name for name in library.elf.needed if name not in seen):
            seen.add(name)
            for path, via in loader.search.candidates(name, library, root):
                if not (found := loader.try_map(path, via, library)):
                    break
                if found.elf.arch == root.elf.arch:
                    tree.append(found)
                    break
    return tree
