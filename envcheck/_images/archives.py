"""Tar archives, listed in place. A compressed one is first unpacked, once, into a temporary file."""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from typing import Any

from envcheck._formats.binary import BinaryFile, FormatError
from envcheck._formats.streams import FileStream
from envcheck._formats.window import UnreadError

_MODULES = {b"\x1f\x8b": "gzip", b"\x28\xb5": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"}
_PIECE = 1 << 20
_LARGEST_RATIO, _ALWAYS_ALLOWED = 200, 256 << 20


def plain(file: BinaryFile, scratch: str, stack: contextlib.ExitStack) -> BinaryFile:
    """The file itself, unless it is compressed."""
    if not (name := _MODULES.get(file.peek(0, 2))):
        return file
    try:
        module = importlib.import_module(name)
    except ImportError:
        raise FormatError(
            "its layers are compressed with zstd, which needs: pip install 'envcheck-ml[image]'"
        ) from None
    limit = min(max(file.size * _LARGEST_RATIO, _ALWAYS_ALLOWED), shutil.disk_usage(scratch).free * 9 // 10)
    descriptor, path = tempfile.mkstemp(dir=scratch)
    with os.fdopen(descriptor, "wb") as output, module.open(io.BufferedReader(FileStream(file), _PIECE)) as source:
        while piece := _read(source):
            if output.tell() > limit:
                raise FormatError(
                    f"a layer unpacks to more than {limit >> 20:,} MB, the limit for its size and this disk"
                )
            output.write(piece)
    return stack.enter_context(BinaryFile(path))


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
                if member.offset_data + (0 if member.issparse() else member.size) > file.size:
                    raise FormatError("it is cut short")
                yield parts_of(member.name), member
    except (tarfile.TarError, UnreadError, ValueError, RecursionError) as error:
        raise FormatError(f"it is not a whole tar archive: {error}") from None


def parts_of(name: str) -> tuple[str, ...]:
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if ".." in parts:
        raise FormatError(f"the path {name!r:.100} climbs out of it")
    return parts
