"""Bounded reads from a file that may be corrupt, or shrink while it is read."""

import errno
import os
import re
import stat
import struct
import sys
from collections.abc import Iterator
from typing import Any, Optional

LARGEST_READ = 256 << 20
_CHUNK = 1 << 20
# Without O_NONBLOCK, opening a FIFO waits for a writer.
_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
MOST_READS = 4_000_000
_WINDOW = 4096


class FormatError(Exception):
    """The file is not what its reader expects."""


class TruncatedError(FormatError):
    """The file ends before the data that it describes."""


class UnreadError(FormatError):
    """The file may be sound, but it is past a limit of its reader."""


class PassingError(Exception):
    """A read failed for a reason that says nothing of the file. As an OSError, it would pass for a verdict on it."""


def _check_lasting(error: OSError, path: str) -> None:
    if error.errno in (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE, errno.ENOMEM):
        raise PassingError(f"{path}: {error.strerror}") from None


class BinaryFile:
    """Reads instead of mapping, because touching a mapped file that has shrunk kills the process."""

    def __init__(self, path: str) -> None:
        try:
            descriptor = os.open(path, _FLAGS)
        except OSError as error:
            _check_lasting(error, path)
            raise
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            raise OSError(0, "not a regular file", path)
        self._descriptor = descriptor
        self.path = path
        self.size = status.st_size

    def __enter__(self) -> "BinaryFile":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def peek(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes; fewer at the end of the file."""
        if offset < 0 or size < 0:
            raise FormatError("it has a negative offset or size")
        size = min(size, self.size - offset)
        if size <= 0:
            return b""
        if size > LARGEST_READ:
            raise FormatError(f"it has a part of {size:,} bytes; the limit is {LARGEST_READ:,}")
        if sys.platform == "win32":
            os.lseek(self._descriptor, offset, os.SEEK_SET)
            return os.read(self._descriptor, size)
        try:
            return os.pread(self._descriptor, size, offset)
        except OSError as error:
            _check_lasting(error, self.path)
            raise

    def require(self, end: int) -> None:
        if end > self.size:
            raise TruncatedError(f"it has {self.size:,} bytes of at least {end:,}")

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self.size or len(data := self.peek(offset, size)) < size:
            raise TruncatedError(f"it has {self.size:,} bytes of at least {offset + size:,}")
        return data

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def table(self, layout: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        return struct.iter_unpack(layout, self.read(offset, struct.calcsize(layout) * count))

    def string(self, offset: int, limit: int = 4096) -> bytes:
        """The NUL-terminated string at `offset`."""
        return self.peek(offset, limit).partition(b"\0")[0]

    def chunks(self, offset: int, size: int, overlap: int = 256) -> Iterator[bytes]:
        """A range in pieces that overlap, so that a search for a short text misses nothing."""
        end = min(offset + size, self.size)
        for start in range(offset, end, _CHUNK):
            yield self.peek(start, min(_CHUNK + overlap, end - start))

    def search(self, pattern: bytes) -> Optional[re.Match[bytes]]:
        """The first match of a pattern for a short text."""
        return next(filter(None, map(re.compile(pattern).search, self.chunks(0, self.size))), None)


class FilePart(BinaryFile):
    """A range as a file of its own, which can be used while the whole is open."""

    def __init__(self, whole: BinaryFile, offset: int, size: int, path: str) -> None:
        self._whole, self._offset, self.size, self.path = whole, offset, size, path

    def __exit__(self, *_: object) -> None:
        pass

    def peek(self, offset: int, size: int) -> bytes:
        if offset < 0 or size < 0:
            raise FormatError("it has a negative offset or size")
        return self._whole.peek(self._offset + offset, max(min(size, self.size - offset), 0))


class Window(FilePart):
    """Many small reads from a large file, in constant memory and bounded time."""

    def __init__(self, file: BinaryFile) -> None:
        super().__init__(file, 0, file.size, file.path)
        self._start, self._data = 0, b""
        # Offsets can point at the same records again and again, so a small file gets few reads.
        self._reads_left = min(MOST_READS, 1000 + 4 * file.size)

    def peek(self, offset: int, size: int) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise UnreadError("it has too many parts to read")
        if offset < self._start or offset + size > self._start + len(self._data):
            self._start = offset if offset < 0 else offset - offset % _WINDOW
            self._data = self._whole.peek(self._start, max(_WINDOW, offset - self._start + size))
        return self._data[offset - self._start : offset - self._start + size]

    def number(self, kind: str, offset: int) -> int:
        """A little-endian integer; `kind` is its letter in `struct`."""
        value: int = self.unpack("<" + kind, offset)[0]
        return value

    def text(self, offset: int, size: int) -> str:
        """A name; what lies past its first 4 KB is left out."""
        self.require(offset + size)
        return self.peek(offset, min(size, _WINDOW)).decode(errors="replace")
