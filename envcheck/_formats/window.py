"""Many small reads from a large file, in constant memory and bounded time."""

import struct
from typing import Any

from envcheck._formats.binary import BinaryFile, UnreadError

MOST_READS = 4_000_000
_SIZE = 4096


class Window:
    def __init__(self, file: BinaryFile) -> None:
        self.require = file.require
        self._file = file
        self._start, self._data = 0, b""
        # Offsets can point at the same records again and again, so a small file gets few reads.
        self._reads_left = min(MOST_READS, 1000 + 4 * file.size)

    def peek(self, offset: int, size: int) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise UnreadError("it has too many parts to read")
        if offset < self._start or offset + size > self._start + len(self._data):
            self._start = offset if offset < 0 else offset - offset % _SIZE
            self._data = self._file.peek(self._start, max(_SIZE, offset - self._start + size))
        return self._data[offset - self._start : offset - self._start + size]

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        size = struct.calcsize(layout)
        data = self.peek(offset, size)
        return struct.unpack(layout, data) if len(data) == size else self._file.unpack(layout, offset)

    def number(self, kind: str, offset: int) -> int:
        """A little-endian integer; `kind` is its letter in `struct`."""
        value: int = self.unpack("<" + kind, offset)[0]
        return value

    def text(self, offset: int, size: int) -> str:
        """A name; what lies past its first 4 KB is left out."""
        self.require(offset + size)
        return self.peek(offset, min(size, _SIZE)).decode(errors="replace")
