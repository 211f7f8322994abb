"""Tar archives, listed in place. A compressed one is first unpacked, once, into a temporary file."""

import contextlib
import functools
import importlib
import io
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from typing import Any

from envcheck._formats.binary import BinaryFile, FormatError, UnreadError
from envcheck._formats.streams import FileStream

_MODULES = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ": "lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
_PIECE = 1 << 20
_LARGEST_RATIO, _ALWAYS_ALLOWED = 50, 512 << 20


class Unpacker:
    """It has one limit for a whole image, since a bomb may be nested or spread over many layers."""

    def __init__(self, scratch: str, stack: contextlib.ExitStack) -> None:
        self._scratch, self._stack = scratch, stack
        self._free = shutil.disk_usage(scratch).free * 9 // 10
        self._stored = self._written = 0
        self.plain = functools.cache(self._plain)

    def stored(self, file: BinaryFile) -> BinaryFile:
        """Take a file of the image as it lies on disk. Its size raises the limit."""
        self._stored += file.size
        return self._stack.enter_context(file)

    def _plain(self, file: BinaryFile) -> BinaryFile:
        """The file itself, unless it is compressed."""
        name = next((name for magic, name in _MODULES.items() if file.peek(0, len(magic)) == magic), None)
        if name is None:
            return file
        try:
            module = importlib.import_module(name)
        except ImportError:
            needed = "pip install 'envcheck-ml[image]'" if "zstd" in name else f"a Python that has {name}"
            raise FormatError(f"it is compressed with {name.rpartition('.')[2]}, which needs: {needed}") from None
        limit = max(self._stored * _LARGEST_RATIO, _ALWAYS_ALLOWED)
        descriptor, path = tempfile.mkstemp(dir=self._scratch)
        with os.fdopen(descriptor, "wb") as output, module.open(io.BufferedReader(FileStream(file), _PIECE)) as source:
            while piece := _read(source):
                self._written += len(piece)
                if self._written > limit:
                    raise FormatError(f"it unpacks to more than {limit >> 20:,} MB, the limit for its size")
                if self._written > self._free:
                    raise FormatError("the temporary folder has no room for its layers; name another in TMPDIR")
                output.write(piece)
        return self._stack.enter_context(BinaryFile(path))


def _read(source: Any) -> bytes:
    try:
        return bytes(source.read(_PIECE))
    except Exception as error:  # Each library has its own kinds.
        raise FormatError(f"a layer is damaged or cut short: {error}") from None


def members(file: BinaryFile) -> Iterator[tuple[tuple[str, ...], tarfile.TarInfo]]:
    """Each with the parts of its path."""
    if not file.peek(0, 512).strip(b"\0"):
        return
    try:
        with tarfile.TarFile(fileobj=FileStream(file)) as archive:
            while member := archive.next():
                vars(archive)["members"].clear()  # It would keep them all.
                if member.size < 0 or member.offset_data + (0 if member.issparse() else member.size) > file.size:
                    raise FormatError("it is cut short")
                yield parts_of(member.name), member
            # tarfile takes a damaged header for the end.
            if file.peek(archive.offset, 512).strip(b"\0"):
                raise FormatError("it is damaged or cut short")
    except (tarfile.TarError, UnreadError, ValueError, RecursionError) as error:
        raise FormatError(f"it is not a whole tar archive: {error}") from None


def parts_of(name: str) -> tuple[str, ...]:
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if ".." in parts:
        raise FormatError(f"the path {name!r:.100} climbs out of it")
    return parts
