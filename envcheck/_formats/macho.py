"""What dyld reads of a Mach-O file. Layouts: mach-o/loader.h and mach-o/fat.h in Apple's cctools."""

import struct
from typing import NamedTuple, Optional

from envcheck._formats.binary import BinaryFile, FormatError

_HEADER_SIZES = {b"\xce\xfa\xed\xfe": 28, b"\xcf\xfa\xed\xfe": 32}
_FAT_ENTRIES = {b"\xca\xfe\xba\xbe": ">I4xII4x", b"\xca\xfe\xba\xbf": ">I4xQQ8x"}
_CPUS = {7: "i686", 0x1000007: "x86_64", 12: "armv7l", 0x100000C: "aarch64"}
_PROGRAM, _DYLIB, _BUNDLE = 2, 6, 8
_SEGMENTS = {0x1: "<32xII", 0x19: "<40xQQ"}  # Each one's offset and size in the file.
_NEEDS = (0xC, 0x8000001F, 0x80000023)  # Plain, re-exported and upward; a weak library may be absent.
_ID, _RPATH, _VERSION_MIN_MACOS, _BUILD_VERSION = 0xD, 0x8000001C, 0x24, 0x32
_MACOS = 1
_USE_MARKER, _USE_WEAK = 0x1A741800, 1  # From macOS 15, a plain command may carry flags.
_MOST_SLICES = 30  # Java classes share the fat magic; where the count would be, they have 45 or more.
_LONGEST_COMMANDS = 1 << 20


class MachO(NamedTuple):
    """One architecture's slice. Made of lists alone, so that it can be kept as JSON."""

    arch: str
    is_program: bool
    install_name: Optional[str]
    needed: list[str]
    rpaths: list[str]
    minimum_os: Optional[str]


def is_macho(start: bytes) -> bool:
    """From a file's first eight bytes."""
    is_fat = start[:4] in _FAT_ENTRIES and 0 < int.from_bytes(start[4:8], "big") <= _MOST_SLICES
    return is_fat or start[:4] in _HEADER_SIZES


def read_macho(file: BinaryFile) -> list[MachO]:
    start = file.peek(0, 8)
    if not is_macho(start):
        raise FormatError("it is not a Mach-O file")
    try:
        if start[:4] in _HEADER_SIZES:
            return [_read_slice(file, 0)]
        entries = file.table(_FAT_ENTRIES[start[:4]], 8, int.from_bytes(start[4:], "big"))
        slices = [_read_slice(file, offset) for cpu, offset, _ in entries if cpu in _CPUS]
    except struct.error:
        raise FormatError("its load commands are invalid") from None
    if not slices:
        raise FormatError("it has no code for Intel or ARM")
    return slices


def _read_slice(file: BinaryFile, start: int) -> MachO:
    magic, cpu, kind, count, size = file.unpack("<4sI4xIII", start)
    if magic not in _HEADER_SIZES or kind not in (_PROGRAM, _DYLIB, _BUNDLE) or size > _LONGEST_COMMANDS:
        raise FormatError("it is neither a program nor a shared library")
    data = file.read(start + _HEADER_SIZES[magic], size)
    needed, rpaths, install_name, minimum, position = [], [], None, None, 0
    for _ in range(count):
        code, length = struct.unpack_from("<II", data, position)
        if length < 8 or position + length > size:
            raise FormatError("its load commands are invalid")
        command = data[position : position + length]
        position += length
        if code in _SEGMENTS:
            file.require(start + sum(struct.unpack_from(_SEGMENTS[code], command)))
        elif code in _NEEDS and not _is_weak(command):
            needed.append(_path(command))
        elif code == _RPATH:
            rpaths.append(_path(command))
        elif code == _ID:
            install_name = _path(command)
        elif code == _VERSION_MIN_MACOS:
            (minimum,) = struct.unpack_from("<8xI", command)
        elif code == _BUILD_VERSION and struct.unpack_from("<8xI", command) == (_MACOS,):
            (minimum,) = struct.unpack_from("<12xI", command)
    version = f"{minimum >> 16}.{minimum >> 8 & 255}" if minimum else None
    return MachO(_CPUS.get(cpu, f"CPU type {cpu:#x}"), kind == _PROGRAM, install_name, needed, rpaths, version)


def _path(command: bytes) -> str:
    (start,) = struct.unpack_from("<8xI", command)
    return command[start:].partition(b"\0")[0].decode(errors="replace")


def _is_weak(command: bytes) -> bool:
    has_flags = struct.unpack_from("<8xII", command) == (28, _USE_MARKER)
    return has_flags and bool(struct.unpack_from("<24xI", command)[0] & _USE_WEAK)
