"""Where a system's files come from: this machine's disk, or a folder that stands for another machine's root."""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from typing import Protocol

from envcheck._formats.binary import BinaryFile

_MOST_LINKS = 40  # Linux follows no more than this in one path.


class Files(Protocol):
    """Paths are those of the checked machine. `stat`, `list` and `open` follow links, and raise `OSError`."""

    root: str  # It tells one source of files from another, and is empty for this machine's disk.

    def stat(self, path: str) -> os.stat_result: ...

    def lstat(self, path: str) -> os.stat_result: ...

    def list(self, folder: str) -> Sequence[str]: ...

    def open(self, path: str) -> BinaryFile: ...

    def realpath(self, path: str) -> str: ...


class LocalDisk:
    root = ""
    stat = staticmethod(os.stat)
    lstat = staticmethod(os.lstat)
    list = staticmethod(os.listdir)
    open = staticmethod(BinaryFile)

    def realpath(self, path: str) -> str:
        return os.path.realpath(path)


class RootFolder:
    """A Linux machine's files, as a process that is confined to the folder by chroot would see them."""

    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)

    def stat(self, path: str) -> os.stat_result:
        return os.lstat(self._on_disk(path))

    def lstat(self, path: str) -> os.stat_result:
        folder, name = os.path.split(path)
        return self.stat(path) if name in ("", ".", "..") else os.lstat(f"{self._on_disk(folder or '/')}/{name}")

    def list(self, folder: str) -> Sequence[str]:
        return os.listdir(self._on_disk(folder))

    def open(self, path: str) -> BinaryFile:
        file = BinaryFile(self._on_disk(path))
        file.path = path
        return file

    def realpath(self, path: str) -> str:
        try:
            return resolve(path, self._mode_and_target)
        except OSError as error:
            return os.path.normpath(str(error.filename))

    def _on_disk(self, path: str) -> str:
        """The result holds no link and no `..`, so this machine's kernel cannot leave the root in opening it."""
        return self.root + resolve(path, self._mode_and_target)

    def _mode_and_target(self, path: str) -> tuple[int, str]:
        mode = os.lstat(self.root + path).st_mode
        return mode, os.readlink(self.root + path) if stat.S_ISLNK(mode) else ""


def resolve(path: str, mode_and_target: Callable[[str], tuple[int, str]]) -> str:
    """Follow a path from the root as Linux does (path_resolution(7)), asking about one entry at a time.

    Raises `OSError` where Linux would. The error's `filename` is the path, resolved as far as it could be.
    """
    resolved, pending, links = "", path.split("/")[::-1], 0
    if not path:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    while pending:
        name = pending.pop()
        if name == "..":
            resolved = resolved.rpartition("/")[0]
        if name in ("", ".", ".."):
            continue
        entry = f"{resolved}/{name}"
        try:
            mode, target = mode_and_target(entry)
            links += bool(target)
            if links > _MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            if pending and not (target or stat.S_ISDIR(mode)):
                raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        except OSError as error:
            raise OSError(error.errno, error.strerror, "/".join([entry, *reversed(pending)])) from None
        if target:
            resolved = "" if target.startswith("/") else resolved
            pending += reversed(target.split("/"))
        else:
            resolved = entry
    return resolved or "/"
