"""The targets of the GPU code in a binary, from headers alone.

NVIDIA does not document its fat binaries; the layout is that of nvcc 13.0's output, and holds for torch's wheels back
to CUDA 10. AMD's bundles: https://clang.llvm.org/docs/ClangOffloadBundler.html
"""

import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Optional

from envcheck._formats.binary import BinaryFile, FormatError

_FATBIN = struct.pack("<I", 0xBA55ED50)
_CONTAINER = "<6xHQ"  # The sizes of its header and of its entries.
_ENTRY = "<H2xIQ8xHHI8xQ"  # Kind, header size, payload size, minor and major version, architecture, flags.
_PTX, _CUBIN = 1, 2
_ZSTD, _EXACT, _FAMILY = 0x8000, 0x100000, 0x200000
_BUNDLE, _COMPRESSED_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_BUNDLE_HEAD = 1 << 14
_LONGEST_PADDING = 1 << 16
_MOST_ENTRIES = 200_000


class Container(NamedTuple):
    """The code of one source file."""

    targets: tuple[str, ...]
    ptx: Optional[str] = None  # The PTX ISA version.
    is_zstd: bool = False  # All its entries are compressed that way.


def read_containers(file: BinaryFile, sections: dict[str, tuple[int, int]]) -> Counter[Container]:
    found: Counter[Container] = Counter()
    # A PE file cuts the name of a section to eight bytes.
    for name, read in ((".nv_fatbin", _fatbins), (".nv_fatb", _fatbins), (".hip_fatbin", _bundles)):
        if name in sections:
            start, size = sections[name]
            found.update(container for container in read(file, start, start + size) if container.targets)
    return found


def _fatbins(file: BinaryFile, offset: int, end: int) -> Iterator[Container]:
    budget = _MOST_ENTRIES
    while (offset := _next(file, offset, end, _FATBIN)) < end:
        header_size, size = file.unpack(_CONTAINER, offset)
        entry, offset = offset + header_size, offset + header_size + size
        if header_size < struct.calcsize(_CONTAINER) or offset > end:
            raise FormatError("a container of GPU code overruns its section")
        targets, ptx, is_zstd = set(), None, True
        budget -= 1
        while entry < offset and (budget := budget - 1) > 0:
            kind, header_size, size, minor, major, number, flags = file.unpack(_ENTRY, entry)
            entry += header_size + size
            if header_size < struct.calcsize(_ENTRY) or entry > offset:
                raise FormatError("an entry of GPU code overruns its container")
            if kind in (_PTX, _CUBIN):
                suffix = "a" if flags & _EXACT else "f" if flags & _FAMILY else ""
                targets.add((kind == _PTX, number, suffix))
                ptx = f"{major}.{minor}" if kind == _PTX else ptx
                is_zstd &= bool(flags & _ZSTD)
        if budget <= 0:
            raise FormatError(f"it has more than {_MOST_ENTRIES:,} entries of GPU code")
        names = (f"{'compute' if is_ptx else 'sm'}_{number}{suffix}" for is_ptx, number, suffix in sorted(targets))
        yield Container(tuple(names), ptx, is_zstd)


def _next(file: BinaryFile, offset: int, end: int, *magics: bytes) -> int:
    """Where the next container starts, past the zeros that align it; `end` if there is none."""
    for size in (64, _LONGEST_PADDING):
        data = file.peek(offset, max(min(size, end - offset), 0))
        rest = data.lstrip(b"\0")
        if rest.startswith(magics):
            return offset + len(data) - len(rest)
    if rest:
        raise FormatError("its GPU code is in an unknown format")
    return end


def _bundles(file: BinaryFile, offset: int, end: int) -> Iterator[Container]:
    for _ in range(_MOST_ENTRIES):
        if (offset := _next(file, offset, end, _BUNDLE, _COMPRESSED_BUNDLE)) >= end:
            return
        head = file.peek(offset, _BUNDLE_HEAD)
        targets, size = _bundle_entries(head) if head.startswith(_BUNDLE) else _compressed_entries(file, offset)
        offset += size
        yield Container(targets)
    raise FormatError(f"it has more than {_MOST_ENTRIES:,} bundles of GPU code")


def _bundle_entries(head: bytes) -> tuple[tuple[str, ...], int]:
    """A bundle's targets and its size."""
    targets, size, position = set(), 0, len(_BUNDLE) + 8
    for _ in range(int.from_bytes(head[len(_BUNDLE) : position], "little")):
        if position + 24 > len(head):
            raise FormatError("a bundle of GPU code is cut short")
        start, length, name_size = struct.unpack_from("<QQQ", head, position)
        position += 24 + name_size
        if target := re.search(rb"gfx[\w:+-]+", head[position - name_size : position]):
            targets.add(target[0].decode())
        size = max(size, start + length)
    return tuple(sorted(targets)), max(size, position)


def _compressed_entries(file: BinaryFile, offset: int) -> tuple[tuple[str, ...], int]:
    version, method = file.unpack("<4xHH", offset)
    if version not in (2, 3) or method != 0:
        raise FormatError("its AMD GPU code is compressed with zstd, or in an unknown way")
    layout = "<8xI12x" if version == 2 else "<8xQ16x"
    (size,), header_size = file.unpack(layout, offset), struct.calcsize(layout)
    try:
        head = zlib.decompressobj().decompress(file.peek(offset + header_size, _BUNDLE_HEAD), _BUNDLE_HEAD)
    except zlib.error:
        head = b""
    if size < header_size or not head.startswith(_BUNDLE):
        raise FormatError("a compressed bundle of GPU code is corrupt")
    return _bundle_entries(head)[0], size
