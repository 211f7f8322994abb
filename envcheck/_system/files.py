"""Where a system's files come from: this machine's disk, or a tree that stands for another machine's root.

Paths are those of the checked machine, with this one's separator or its own.
`stat`, `list` and `open` follow links, and raise `OSError`.
"""

import errno
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Sequence

from envcheck._formats.binary import BinaryFile

_MOST_LINKS = 40  # Linux follows no more than this in one path.


class LocalDisk:
    root = ""
    stat = staticmethod(os.stat)
    lstat = staticmethod(os.lstat)
    list = staticmethod(os.listdir)
    open = staticmethod(BinaryFile)

    def realpath(self, path: str) -> str:
        return os.path.realpath(path)


class Tree(ABC):
    """A Linux machine's files, as a process that is confined to them by chroot would see them."""

    root: str  # It tells one source of files from another.

    @abstractmethod
    def _entry(self, path: str) -> tuple[os.stat_result, str]:
        """For a path that leads through no link: its own status, and its target if it is a link."""

    @abstractmethod
    def list(self, folder: str) -> Sequence[str]: ...

    @abstractmethod
    def open(self, path: str) -> BinaryFile: ...

    def stat(self, path: str) -> os.stat_result:
        return self._entry(self._resolve(path))[0]

    def lstat(self, path: str) -> os.stat_result:
        folder, name = os.path.split(path)
        if name in ("", ".", ".."):
            return self.stat(path)
        return self._entry(f"{self._resolve(folder or '/').rstrip('/')}/{name}")[0]

    def realpath(self, path: str) -> str:
        try:
            return os.path.normpath(self._resolve(path))
        except OSError as error:
            return os.path.normpath(str(error.filename))

    def _resolve(self, path: str) -> str:
        """Follow a path from the root as Linux does (path_resolution(7)), asking about one entry at a time.

        Raises `OSError` where Linux would. The error's `filename` is the path, resolved as far as it could be.
        """
        resolved, pending, links = "", path.replace(os.sep, "/").split("/")[::-1], 0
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
                status, target = self._entry(entry)
                links += bool(target)
                if links > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                if pending and not (target or stat.S_ISDIR(status.st_mode)):
                    raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
            except OSError as error:
                raise OSError(error.errno, error.strerror, "/".join([entry, *reversed(pending)])) from None
            if target:
                resolved = "" if target.startswith("/") else resolved
                pending += reversed(target.split("/"))
            else:
                resolved = entry
        return resolved or "/"


class RootFolder(Tree):
    """A resolved path holds no link and no `..`, so this machine's kernel cannot leave the folder in opening it."""

    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)

    def _entry(self, path: str) -> tuple[os.stat_result, str]:
        status = os.lstat(self.root + path)
        return status, os.readlink(self.root + path) if stat.S_ISLNK(status.st_mode) else ""

    def list(self, folder: str) -> Sequence[str]:
        return os.listdir(self.root + self._resolve(folder))

    def open(self, path: str) -> BinaryFile:
        file = BinaryFile(self.root + self._resolve(path))
        file.path = path
        return file
