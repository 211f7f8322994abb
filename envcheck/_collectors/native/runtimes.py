"""What the walk of imports does not show: copies of OpenMP, the interpreter's stack, and binaries it cannot follow."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from envcheck._collectors.installation import Installation
from envcheck._rules.openmp import openmp_vendor
from envcheck._snapshot import Snapshot
from envcheck._snapshot.faults import WrongArchitecture
from envcheck._snapshot.linking import Library

_VARIABLES = ("KMP_DUPLICATE_LIB_OK", "GLIBC_TUNABLES")
_SYSTEMS = {".dll": "windows", ".dylib": "macos"}


def add_runtimes(snapshot: Snapshot, installation: Installation) -> Snapshot:
    system, process = installation.system, installation.process
    loaded = {system.watch(library.file.path) for library in snapshot.libraries}
    copies = [
        Library(
            installation.loader.file(path),
            snapshot.python.arch or "",
            _SYSTEMS.get(os.path.splitext(path)[1].lower(), "linux"),
            soname=os.path.basename(path),
        )
        for path in _openmp_files(installation)
        if system.exists(path) and system.watch(path) not in loaded and not os.path.islink(path)
    ]
    if installation.interpreter.platform in ("win32", "darwin"):
        from envcheck._collectors.native.other_platforms import add_extension_links

        snapshot = add_extension_links(snapshot, installation)
    elif any(isinstance(fault.cause, WrongArchitecture) for fault in snapshot.faults):
        from envcheck._collectors.native.other_platforms import foreign_needs

        copies += foreign_needs(snapshot, installation)
    has_executable_stack = bool(process and any(library.elf.executable_stack for library in process.global_scope))
    return replace(
        snapshot,
        python=replace(snapshot.python, executable_stack=has_executable_stack),
        libraries=(*snapshot.libraries, *copies),
        env={**snapshot.env, **{name: value for name in _VARIABLES if (value := system.getenv(name))}},
    )


def _openmp_files(installation: Installation) -> Iterator[str]:
    # conda and Intel's wheels put theirs outside site-packages.
    for parts in (("lib",), ("Library", "bin")):
        folder = os.path.join(installation.interpreter.prefix, *parts)
        yield from (os.path.join(folder, name) for name in installation.system.list(folder) if openmp_vendor(name))
    for name, paths in installation.distributions.libraries.items():
        yield from paths if openmp_vendor(name) else ()
