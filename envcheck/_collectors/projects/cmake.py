"""What a configured CMake build folder has chosen and found."""

import os
import re
from typing import Optional

from envcheck._collectors.installation import Installation
from envcheck._collectors.native.libtorch import protobuf_release, read_libtorch
from envcheck._errors import InputError
from envcheck._rules import mapping
from envcheck._snapshot import Project, Protobuf, Skipped
from envcheck._system import System

# Entries that find_package(Torch) makes.
_LIBTORCH_ENTRIES = ("Torch_DIR", "TORCH_LIBRARY", "C10_LIBRARY", "Caffe2_DIR")
_ROOT = re.compile(r"(.+)[/\\](?:lib|lib64|share)[/\\]")  # The folder above lib/ or share/.


def read_cmake(installation: Installation, path: str, cache_file: str) -> Project:
    system, skipped = installation.system, installation.skipped
    cache = _entries(system, cache_file)
    build_type = cache.get("CMAKE_BUILD_TYPE")
    flags = " ".join(cache.get(name, "") for name in ("CMAKE_CXX_FLAGS", f"CMAKE_CXX_FLAGS_{build_type}".upper()))
    abi = re.findall(r"-D ?_GLIBCXX_USE_CXX11_ABI=([01])", flags)
    compiler, compiler_version = _compiler(system, os.path.dirname(cache_file), cache)
    roots = {name: match[1] for name in _LIBTORCH_ENTRIES if (match := _ROOT.match(cache.get(name, "")))}
    via = next(iter(roots), None)
    libtorch = read_libtorch(installation, roots[via], via) if via else None
    if libtorch is None:
        skipped.append(Skipped(f"libtorch for {path}", "CMakeCache.txt names none"))
    elif libtorch.debug_runtime is not None and not build_type:
        skipped.append(Skipped(f"the build type of {path}", "it is chosen at build time; check the program instead"))
    main = system.realpath(libtorch.folder) if libtorch else None
    return Project(
        path,
        libtorch=libtorch,
        cxx11_abi=abi[-1] == "1" if abi else None,
        build_type=build_type,
        compiler=compiler,
        compiler_version=compiler_version,
        debug_runtime=_debug_runtime(cache, flags) if compiler == "MSVC" and build_type else None,
        protobuf=_protobuf(installation, cache),
        other_libtorch={name: root for name, root in roots.items() if system.realpath(root) != main},
    )


def _entries(system: System, cache_file: str) -> dict[str, str]:
    """Those that have a value."""
    entries = re.findall(r"^[ \t]*([\w.+-]+):[A-Z]+=([^\0\n]*)", system.text(cache_file) or "", re.M)
    if not entries:
        raise InputError(f"{cache_file} is not a readable CMake cache: it has no NAME:TYPE=VALUE line")
    return {name: value.strip() for name, value in entries if value.strip() and not value.strip().endswith("NOTFOUND")}


def _compiler(system: System, folder: str, cache: dict[str, str]) -> tuple[Optional[str], Optional[str]]:
    release = ".".join(cache.get(f"CMAKE_CACHE_{part}_VERSION", "") for part in ("MAJOR", "MINOR", "PATCH"))
    files = os.path.join(folder, "CMakeFiles")
    # A vendor's CMake adds a suffix to the name of its folder.
    name = next((name for name in system.list(files) if name.partition("-")[0] == release), release)
    text = system.text(os.path.join(files, name, "CMakeCXXCompiler.cmake")) or ""
    found = dict(re.findall(r'^set\(CMAKE_CXX_COMPILER_(ID|VERSION) "([\w.]+)"', text, re.M))
    return found.get("ID"), found.get("VERSION")


def _debug_runtime(cache: dict[str, str], flags: str) -> bool:
    if explicit := re.findall(r"[/-]M[DT](d?)\b", flags):
        return bool(explicit[-1])
    library = cache.get("CMAKE_MSVC_RUNTIME_LIBRARY", "$<")  # The default, too, depends on the build type.
    return cache["CMAKE_BUILD_TYPE"].lower() == "debug" if "$<" in library else "Debug" in library


def _protobuf(installation: Installation, cache: dict[str, str]) -> Optional[Protobuf]:
    """From the entries of CMake's FindProtobuf, or else of protobuf's own package file."""
    system = installation.system
    include = cache.get("Protobuf_INCLUDE_DIR")
    library = cache.get("Protobuf_LIBRARY_RELEASE") or cache.get("Protobuf_LIBRARY")
    if not include and (config := cache.get("Protobuf_DIR") or cache.get("protobuf_DIR")):
        libraries = os.path.dirname(os.path.dirname(config))
        library = os.path.join(libraries, "libprotobuf.so")
        candidates = (os.path.normpath(os.path.join(libraries, up, "include")) for up in ("..", "../.."))
        include = next(filter(system.exists, candidates), config)
    if not include:
        return None
    header = system.text(os.path.join(include, "google", "protobuf", "stubs", "common.h")) or ""
    number = re.search(r"define GOOGLE_PROTOBUF_VERSION (\d{7})", header)
    version = protobuf_release(int(number[1])) if number else None
    symbols = mapping("binaries", "protobuf_symbol", bool)
    abis = [abi for name, abi in symbols.items() if library and installation.loader.defines(library, name)]
    return Protobuf(library or include, version, abis[0] if len(abis) == 1 else None)
