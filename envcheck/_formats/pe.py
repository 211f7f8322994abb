"""What the Windows loader reads of a program or DLL (https://learn.microsoft.com/windows/win32/debug/pe-format)."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from envcheck._formats.binary import BinaryFile, FormatError

MAGIC = b"MZ"
_MACHINES = {0x14C: "i686", 0x8664: "x86_64", 0xAA64: "aarch64", 0x1C4: "armv7l"}
# By the optional header's magic: where its count of directories lies, and the layout of an import.
_WIDTHS = {0x10B: (92, "<I"), 0x20B: (108, "<Q")}
_EXPORTS, _IMPORTS, _DOT_NET = 0, 1, 14
_IS_DLL = 0x2000
_MOST_SECTIONS, _MOST_DLLS, _MOST_NAMES, _MOST_NAME_BYTES = 1024, 4096, 1 << 18, 64 << 20


class Pe(NamedTuple):
    """Made of lists and dicts alone, so that it can be kept as JSON."""

    arch: str
    is_program: bool
    is_hybrid: bool  # .NET and ARM64X files load into processes of more than one architecture.
    imports: dict[str, list[str]]  # Names by DLL; ordinals and delay-loaded DLLs are left out.


class _Image:
    """The headers, and the file addressed as it is in memory."""

    def __init__(self, file: BinaryFile) -> None:
        self.file = file
        if file.peek(0, 2) != MAGIC:
            raise FormatError("it is not a PE file")
        (start,) = file.unpack("<I", 0x3C)
        signature, self.machine, count, optional_size, self.flags, magic = file.unpack("<4sHH12xHHH", start)
        if signature != b"PE\0\0" or magic not in _WIDTHS or count > _MOST_SECTIONS:
            raise FormatError("its PE header is invalid")
        optional = start + 24
        at, self.thunk = _WIDTHS[magic]
        (directories,) = file.unpack("<I", optional + at)
        addresses = file.table("<I4x", optional + at + 4, min(directories, 16))
        self.directories = {index: address for index, (address,) in enumerate(addresses)}
        self.sections = list(file.table("<8s4xIII16x", optional + optional_size, count))
        file.require(max((offset + size for _, _, size, offset in self.sections if size), default=0))
        self._name_bytes = 0

    def offset(self, address: int) -> int:
        for _, start, size, offset in self.sections:
            if start <= address < start + size:
                return int(address - start + offset)
        raise FormatError("its tables point outside the file")

    def name(self, address: int) -> str:
        name = self.file.string(self.offset(address))
        self._name_bytes += len(name) + 256  # The second term bounds their number.
        if self._name_bytes > _MOST_NAME_BYTES:
            raise FormatError("it has too many names")
        return name.decode(errors="replace")

    def until_zero(self, layout: str, address: int, most: int) -> Iterator[tuple[Any, ...]]:
        start, size = self.offset(address), struct.calcsize(layout)
        for index in range(most):
            record = self.file.unpack(layout, start + index * size)
            if not record[-1]:
                return
            yield record
        raise FormatError("its import table has no end")


def read_pe(file: BinaryFile) -> Pe:
    image = _Image(file)
    imports: dict[str, list[str]] = {}
    by_ordinal = 1 << (8 * struct.calcsize(image.thunk) - 1)
    table, left = image.directories.get(_IMPORTS), _MOST_NAMES
    for lookup, dll, addresses in image.until_zero("<I8xII", table, _MOST_DLLS) if table else ():
        thunks = [thunk for (thunk,) in image.until_zero(image.thunk, lookup or addresses, left)]
        left -= len(thunks)
        # A name follows a hint of two bytes.
        imports.setdefault(image.name(dll), []).extend(image.name(at + 2) for at in thunks if at < by_ordinal)
    arch = _MACHINES.get(image.machine, f"machine {image.machine:#x}")
    is_hybrid = bool(image.directories.get(_DOT_NET)) or any(row[0].startswith(b".a64xrm") for row in image.sections)
    return Pe(arch, is_program=not image.flags & _IS_DLL, is_hybrid=is_hybrid, imports=imports)


def read_exports(file: BinaryFile) -> set[str]:
    image = _Image(file)
    if not (table := image.directories.get(_EXPORTS)):
        return set()
    count, names = file.unpack("<24xI4xI", image.offset(table))
    return {image.name(address) for (address,) in file.table("<I", image.offset(names), count)} if count else set()


def read_sections(file: BinaryFile) -> dict[str, tuple[int, int]]:
    """The offset and size of each section; names are cut to eight bytes."""
    sections = _Image(file).sections
    return {name.rstrip(b"\0").decode(errors="replace"): (offset, size) for name, _, size, offset in sections}
