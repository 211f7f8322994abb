"""A Cargo project or a CMake build folder, and the libtorch that it builds against."""

import os
from dataclasses import replace

from envcheck._collectors.installation import Installation
from envcheck._collectors.native.libtorch import libtorch_package
from envcheck._collectors.projects.cargo import read_cargo
from envcheck._collectors.projects.cmake import read_cmake
from envcheck._errors import InputError
from envcheck._snapshot import Snapshot

_CARGO_FILES = ("Cargo.toml", "Cargo.lock")


def add_project(snapshot: Snapshot, installation: Installation, path: str) -> Snapshot:
    system = installation.system
    if not system.exists(system.abspath(path)):
        raise InputError(f"the project {path} does not exist")
    folder, name = os.path.split(system.abspath(path))
    if name not in (*_CARGO_FILES, "CMakeCache.txt"):
        folder, name = system.realpath(path), ""
    caches = (os.path.join(folder, inner, "CMakeCache.txt") for inner in ("", "build"))
    if name != "CMakeCache.txt" and any(system.exists(os.path.join(folder, each)) for each in _CARGO_FILES):
        project = read_cargo(installation, path, folder, snapshot)
    elif cache := next(filter(system.exists, caches), None):
        project = read_cmake(installation, path, cache)
    else:
        raise InputError(f"{path} has no Cargo.toml or CMakeCache.txt; name a Cargo project or a CMake build folder")
    packages = snapshot.packages
    # Listed as a package, so that rules about torch apply to it.
    if (libtorch := project.libtorch) and "libtorch" not in snapshot.by_name:
        is_installed = any(each.folder == os.path.dirname(libtorch.folder) for each in packages)
        if not is_installed and (package := libtorch_package(installation, libtorch.folder)):
            packages = (*packages, package)
    return replace(snapshot, project=project, packages=packages)
