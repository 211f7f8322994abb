"""The GPU code in installed binaries, and the CUDA libraries that they open late."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Optional

from envcheck._collectors.installation import Installation
from envcheck._formats import FormatError, elf, pe
from envcheck._formats.fatbin import read_containers
from envcheck._native import Loaded, Process
from envcheck._rules import User, in_stack, mapping, parts_of, release, rows, toolkit_of, users
from envcheck._snapshot import File, GpuCode, Kernels, LateLibrary, Library, Package, Skipped, Snapshot
from envcheck._system import System

_RUNTIME = re.compile(r"libcudart[\w-]*\.so\.(\d+(?:\.\d+)?)")
_WINDOWS_RUNTIME = re.compile(r"cudart64_(1\d|\d)(\d?)\.dll")
_TENSILE = re.compile(r"TensileLibrary_lazy_(gfx[0-9a-f]+|gfx[\d-]+generic)\.dat")
_GPU_LIBRARIES = ("libcuda", "libamdhip")
_STATIC_RUNTIME_SIZE = 400_000  # A smaller file cannot hold a CUDA runtime of its own.
_TOOLKIT = re.compile(r"lib(?!cuda\.so|nvidia-)(cu|nv|nccl)")  # The driver's own libraries are judged with the driver.


def collect_gpu_code(snapshot: Snapshot, installation: Installation) -> tuple[GpuCode, ...]:
    system, skipped = installation.system, installation.skipped
    found: dict[str, GpuCode] = {}
    for library in snapshot.libraries:
        if any(name.startswith(_GPU_LIBRARIES) for name in library.needed) or _is_large(system, library.file.path):
            code = _code_in(system, library.file.path, skipped, library.needed)
            if code.kernels or code.cuda:
                owner = library.file.package or _importer(snapshot, library)
                found[code.path] = replace(code, package=owner, late=tuple(_late_parts(installation, library)))
    for package in snapshot.packages:
        for user in users(package):
            folder, pattern = os.path.split(os.path.join(package.folder or "", user.file))
            for name in fnmatch.filter(system.list(folder), pattern)[:1]:
                path = os.path.join(folder, name)
                # An optional part says nothing of whether the framework runs.
                code = GpuCode(path) if user.only else _code_in(system, path, skipped)
                late = tuple(_late_libraries(installation, package, path, user))
                found[path] = replace(code, package=package.name, cuda=code.cuda or user.cuda, late=late)
    # What is found by now is a package's main code. Its other libraries are at times built for other cards.
    settled = {code.package for code in found.values() if code.kernels}
    for name, path in _loaded_later(snapshot, installation, settled):
        if path not in found and (code := _code_in(system, path, skipped)).kernels:
            found[path] = replace(code, package=name)
    with_kernels = {code.package for code in found.values() if code.kernels}
    unread = (each for each in snapshot.packages if each.variant == "rocm" and each.name not in with_kernels)
    return (*found.values(), *(code for package in unread for code in _rocblas(installation, package)))


def _rocblas(installation: Installation, package: Package) -> Iterator[GpuCode]:
    """Where a build's own code is compressed, its copy of rocBLAS still has a file for each target."""
    for module in package.modules[:1]:
        folder = os.path.join(package.folder or "", module, "lib", "rocblas", "library")
        if targets := tuple(match[1] for match in map(_TENSILE.fullmatch, installation.system.list(folder)) if match):
            yield GpuCode(folder, package.name, (Kernels(targets),))


def _importer(snapshot: Snapshot, library: Library) -> str | None:
    """The package behind a library that none lists, as in conda's lib folder: the others load it through that one."""
    tops = sorted(library.loaded_by, key=lambda top: len(snapshot.imports.get(top, ())))
    return next((package.name for top in tops for package in snapshot.packages if top in package.modules), None)


def _loaded_later(snapshot: Snapshot, installation: Installation, done: set[str | None]) -> Iterator[tuple[str, str]]:
    """The libraries of frameworks and their extensions, which often load them on first use or inside a try."""
    frameworks = set(mapping("loading", "host", tuple[str, ...]))
    for package in snapshot.packages:
        distribution = installation.distributions.by_name.get(package.name)  # A libtorch folder has none.
        if not distribution or not distribution.libraries or package.name in done or package.variant == "cpu":
            continue
        uses = {name for module in package.modules for name in (module, *snapshot.imports.get(module, ()))}
        extends = frameworks & {*uses, *installation.installed.requirements.declared(distribution)}
        if extends or in_stack(package.name):
            paths = (path for path in distribution.libraries if extends or _is_large(installation.system, path))
            yield from ((package.name, path) for path in paths)


def _is_large(system: System, path: str) -> bool:
    return system.size(path) >= _STATIC_RUNTIME_SIZE


def _code_in(system: System, path: str, skipped: list[Skipped], needed: Sequence[str] = ()) -> GpuCode:
    if any(re.match(pattern, os.path.basename(path)) for pattern in rows("gpu_libraries", "vendor", str)):
        return GpuCode(path)
    if facts := system.memo("gpu code", path, lambda: _read(system, path)):
        system.watch(path)
    if "error" in facts:
        skipped.append(Skipped(f"the GPU code in {os.path.basename(path)}", facts["error"]))
    kernels = tuple(Kernels(tuple(targets), *rest) for targets, *rest in facts.get("kernels", ()))
    return GpuCode(path, None, kernels, _runtime(facts.get("needed", needed), kernels))


def _read(system: System, path: str) -> dict[str, Any]:
    try:
        with system.open(path, watch=False) as file:
            is_pe = file.peek(0, 2) == pe.MAGIC
            sections = pe.read_sections(file) if is_pe else elf.read_sections(file)
            try:
                containers = read_containers(file, sections)
            except FormatError as error:
                return {"error": str(error)}
            kernels = [[list(each.targets), count, each.ptx, each.is_zstd] for each, count in containers.most_common()]
            if not kernels:
                return {}
            needed = list(pe.read_pe(file).imports) if is_pe else elf.read_elf(file).needed
            return {"kernels": kernels, "needed": needed}
    except (OSError, FormatError):
        return {}  # The loader's model reports a library that cannot be read.


def _runtime(needed: Sequence[str], kernels: Sequence[Kernels]) -> str | None:
    """From the soname; for a runtime that is linked in, from the toolkit that wrote the PTX."""
    matches = (_RUNTIME.match(name) or _WINDOWS_RUNTIME.match(name) for name in needed)
    linked = next((".".join(filter(None, match.groups())) for match in matches if match), None)
    toolkits = (toolkit_of(group.ptx) for group in kernels if group.ptx)
    version = linked or min((toolkit.cuda for toolkit in toolkits if toolkit), key=release, default=None)
    # From CUDA 11 on, neither tells the minor version.
    return version and (version.partition(".")[0] if release(version) >= (11,) else version)


def _late_libraries(installation: Installation, package: Package, path: str, user: User) -> Iterator[LateLibrary]:
    if installation.process is None or not package.modules:
        return
    installation.imports.start(package.modules[0])
    process = installation.imports.extensions.process_of(package.modules[0])
    if not (opener := process.loader.try_map(path)):
        return
    for name in (*opener.elf.needed, *user.opens):
        if name.startswith(user.only) if user.only else _TOOLKIT.match(name):
            library = _resolve(installation, process, name, opener)
            if library.state == "off-path" and not user.preload:
                library = replace(library, state="found")
            yield from (library, *_parts(process, library))


def _late_parts(installation: Installation, library: Library) -> Iterator[LateLibrary]:
    """The parts that a loaded library's dependencies go on to open, each after that dependency."""
    loaded = installation.imports.extensions.mapped.get(library.file.path)
    if installation.process is None or loaded is None:
        return
    for name, dependency in loaded.dependencies.items():
        if parts_of(name):
            whole = LateLibrary(name, "found", installation.loader.file(dependency.path, dependency.via))
            yield from (whole, *_parts(installation.process, whole))


def _find(process: Process, name: str, opener: Loaded) -> Optional[File]:
    loader = process.loader
    if held := process.loaded.get(name):
        return loader.file(held.path, held.via)
    candidates = loader.search.candidates(name, opener, process.program)
    return next((loader.file(path, via) for path, via in candidates if loader.system.exists(path)), None)


def _resolve(installation: Installation, process: Process, name: str, opener: Loaded) -> LateLibrary:
    if file := _find(process, name, opener):
        return LateLibrary(name, "found", file)
    loader, installed = process.loader, installation.distributions.libraries
    for path in filter(loader.system.exists, installed.get(name, ())):
        return LateLibrary(name, "off-path", loader.file(path))
    stem = name.partition(".so")[0] + ".so."
    others = [(paths[0], None) for other, paths in installed.items() if other != name and other.startswith(stem)]
    nearest = [*others, *loader.search.other_versions(name, opener, process.program)][:1]
    return LateLibrary(name, "missing", loader.file(*nearest[0]) if nearest else None)


def _parts(process: Process, whole: LateLibrary) -> Iterator[LateLibrary]:
    """Only those that are missing, or come from another copy."""
    has_parts = whole.state != "missing" and parts_of(whole.name)
    if not (has_parts and whole.file and (opener := process.loader.try_map(whole.file.path))):
        return
    system = process.loader.system
    for name in parts_of(whole.name):
        own, file = os.path.join(os.path.dirname(whole.file.path), name), _find(process, name, opener)
        if file is None and not system.exists(own):
            yield LateLibrary(name, "missing")
        elif file and system.exists(own) and system.size(own) != system.size(file.path):
            yield LateLibrary(name, "mixed", file)
