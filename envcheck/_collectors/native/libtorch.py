"""An unpacked libtorch archive, or a wheel's torch folder, as a package: rules about torch hold for both."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envcheck._collectors.installation import Installation
from envcheck._collectors.python.packages import build_facts
from envcheck._formats.elf_symbols import SymbolTable
from envcheck._rules.binaries import matches, products
from envcheck._snapshot.faults import Fault, OtherProtobuf
from envcheck._snapshot.linking import File, Library
from envcheck._snapshot.packages import Package

_GENERATED_HEADER = "include/caffe2/proto/caffe2.pb.h"
_CAFFE2_MESSAGE = re.compile(rb"6caffe2(6NetDef|11OperatorDef|11TensorProto)")
_SONAME_OFFSET = 11  # libprotobuf.so.17 is 3.6, and libprotobuf.so.32 is 3.21.


def libtorch_package(installation: Installation, folder: str) -> Package | None:
    """`folder` holds lib/, include/ and share/. None if nothing there tells of libtorch."""
    folder = installation.system.abspath(folder)
    facts = build_facts(installation, "libtorch", folder)
    return replace(Package("libtorch", folder=folder, installer="archive"), **facts) if facts else None


def libtorch_of(installation: Installation, libraries: Sequence[Library]) -> Package | None:
    """The libtorch among these libraries, unless an installed distribution already stands for it."""
    core = _core(libraries)
    return libtorch_package(installation, _root(installation, core)) if core and not core.package else None


def _core(libraries: Sequence[Library]) -> File | None:
    names = [name for product in products() if product.name == "libtorch" for name in product.core]
    return next((library.file for library in libraries if matches(library.file.path, names)), None)


def _root(installation: Installation, core: File) -> str:
    return os.path.dirname(os.path.dirname(installation.system.realpath(core.path)))


def protobuf_faults(installation: Installation, libraries: Sequence[Library]) -> Iterator[Fault]:
    """libtorch hides its own protobuf, so only code that handles Caffe2's messages must link the same release."""
    system, core = installation.system, _core(libraries)
    for library in (library for library in libraries if core and library.loaded_by):
        linked = re.search(r"libprotobuf(?:-lite)?\.so\.(\d\d)(?: |$)", " ".join(library.needed))
        header = system.text(os.path.join(_root(installation, core), _GENERATED_HEADER)) if core and linked else None
        made_by = re.search(r"PROTOBUF_VERSION < 3(\d{3})\d{3}", header or "")
        if core and linked and made_by and (minor := int(linked[1]) - _SONAME_OFFSET) != int(made_by[1]):
            with system.open(library.file.path) as file:
                wanted = SymbolTable(file, installation.loader.search.read(file.path)).undefined(file)
            if any(_CAFFE2_MESSAGE.search(name) for name, _ in wanted):
                cause = OtherProtobuf(library.file, None, core, linked=f"3.{minor}", needed=f"3.{int(made_by[1])}")
                yield Fault(cause, deferred=True)
