"""A `BinaryFile` as the stream that zipfile and the pickle reader expect, with limits on what can be unpacked."""

import contextlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, Optional

from envcheck._formats.binary import BinaryFile, FormatError, TruncatedError, UnreadError

_PIECE = 1 << 16
_LARGEST_DIRECTORY = 8 << 20  # Of a zip archive: about 100,000 members.
_LARGEST_MEMBER = 64 << 20
_ZIP_END_REACH = 22 + 0xFFFF  # The end record, and the longest comment.
_LZMA_MEMORY = 80 << 20  # The highest preset needs 65 MB.
# How joblib's compressed files start.
_COMPRESSIONS = {
    "zlib": rb"\x78[\x01\x5e\x9c\xda]",
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh",
    "lzma": rb"\xfd7zXZ|\x5d\0\0",
    "lz4": rb"\x04\x22\x4d\x18",
}
# Each is about a second's work.
_MOST_UNPACKED = {"zlib": 256 << 20, "gzip": 256 << 20, "bz2": 32 << 20, "lzma": 64 << 20}


class FileStream(io.RawIOBase):
    def __init__(self, file: BinaryFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("negative position")  # zipfile expects this of a file that is too short.
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        # zipfile reads its directory at once, at whatever size the archive claims.
        if size > _LARGEST_DIRECTORY:
            raise UnreadError(f"its directory is larger than {_LARGEST_DIRECTORY >> 20} MB")
        data = self._file.peek(self._position, _LARGEST_DIRECTORY if size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(min(len(buffer), _PIECE))
        buffer[: len(data)] = data
        return len(data)


class UnpackedStream(io.RawIOBase):
    """The content of a compressed file. lzma.open and its like put no limit on memory or on the output."""

    def __init__(self, file: BinaryFile, compression: str) -> None:
        self._source = FileStream(file)
        self._compression = compression
        self._decompressor = _decompressor(compression)
        self._unpacked = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        limit, decompressor, data = _MOST_UNPACKED[self._compression], self._decompressor, b""
        while not data and not decompressor.eof:
            if max(self._unpacked, self._source.tell()) > limit:
                raise UnreadError(f"it unpacks to more than {limit >> 20} MB")
            # zlib hands back the input that it has not used, where bz2 and lzma keep it.
            packed = getattr(decompressor, "unconsumed_tail", b"")
            needs_input = not packed and getattr(decompressor, "needs_input", True)
            packed = self._source.read(_PIECE) if needs_input else packed
            try:
                data = decompressor.decompress(packed, len(buffer))
            except Exception as error:  # Each of the three libraries has its own kinds.
                raise UnreadError(f"its {self._compression} stream cannot be unpacked: {error}") from None
            if needs_input and not packed and not data:
                raise TruncatedError(f"its {self._compression} stream has no end")
        self._unpacked += len(data)
        buffer[: len(data)] = data
        return len(data)


def compression_of(head: bytes) -> Optional[str]:
    return next((name for name, start in _COMPRESSIONS.items() if re.match(start, head)), None)


def _decompressor(compression: str) -> Any:
    try:
        if compression == "bz2":
            import bz2

            return bz2.BZ2Decompressor()
        if compression == "lzma":
            import lzma

            return lzma.LZMADecompressor(memlimit=_LZMA_MEMORY)
    except ImportError:
        raise UnreadError(f"the Python that runs envcheck was built without {compression}") from None
    if compression == "lz4":
        raise UnreadError("envcheck does not unpack lz4")
    return zlib.decompressobj(32 + zlib.MAX_WBITS)  # It takes the header of either zlib or gzip.


@contextlib.contextmanager
def open_zip(file: BinaryFile) -> Iterator[zipfile.ZipFile]:
    # The end record has 18 more bytes after its signature.
    if b"PK\5\6" not in file.peek(max(file.size - _ZIP_END_REACH, 0), _ZIP_END_REACH)[:-18]:
        raise TruncatedError("it is a zip archive without the directory that ends one")
    try:
        with zipfile.ZipFile(FileStream(file)) as archive:
            yield archive
    except FormatError:
        raise
    except Exception as error:  # zipfile raises many kinds, also for large archives that torch can read.
        raise UnreadError(f"its archive could not be read: {error}") from None


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.file_size > _LARGEST_MEMBER or member.compress_type > zipfile.ZIP_DEFLATED:
        raise UnreadError(f"a member is larger than {_LARGEST_MEMBER >> 20} MB, or has an unusual compression")
    stream: Any = archive.open(member)
    return io.BufferedReader(stream, _PIECE)


def skip(stream: IO[bytes], size: int) -> None:
    """Move past `size` bytes. Only the next read shows whether the stream had so many."""
    if stream.seekable():
        stream.seek(min(size, 1 << 60), io.SEEK_CUR)
        return
    while size > 0 and (data := stream.read(min(size, _PIECE))):
        size -= len(data)
