"""What a libtorch folder asks of the code that is built against it."""

from __future__ import annotations

import os
import re

from envcheck._collectors.installation import Installation
from envcheck._collectors.native.libtorch import libtorch_package
from envcheck._formats.binary import FormatError
from envcheck._formats.pe import read_pe
from envcheck._rules.binaries import is_listed
from envcheck._snapshot.projects import Libtorch
from envcheck._system import System


def read_libtorch(installation: Installation, folder: str, via: str) -> Libtorch:
    system = installation.system

    def number(header: str, pattern: str) -> int | None:
        found = re.search(pattern, system.text(os.path.join(folder, "include", header)) or "")
        return int(found[1]) if found else None

    package = libtorch_package(installation, folder)
    return Libtorch(
        folder,
        via,
        present=package is not None or system.exists(os.path.join(folder, "include")),
        version=package.version if package else None,
        declares_version=system.exists(os.path.join(folder, "build-version")),
        cxx11_abi=package.cxx11_abi if package else None,
        debug_runtime=_uses_debug_runtime(system, os.path.join(folder, "lib", "c10.dll")),
        protobuf=protobuf_release(number("caffe2/proto/caffe2.pb.h", r"PROTOBUF_VERSION (?:<|!=) (\d{7})")),
        oldest_gcc=number("c10/util/C++17.h", r"__GNUC__ < (\d{1,3})\n#error"),
    )


def protobuf_release(number: int | None) -> str | None:
    """3.11 for 3011004. Generated code works with any patch release."""
    return f"{number // 1_000_000}.{number // 1000 % 1000}" if number else None


def _uses_debug_runtime(system: System, path: str) -> bool | None:
    try:
        with system.open(path) as file:
            imports = read_pe(file).imports
    except (OSError, ValueError, FormatError):
        return None
    runtimes = [name for name in imports if name.lower().startswith(("msvcp", "vcruntime"))]
    return any(is_listed(name, "debug_runtime") for name in runtimes) if runtimes else None
