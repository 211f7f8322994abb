"""A copy of an environment's packages and commands, made of hard links, so that a change can be undone exactly."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil

from envcheck._errors import InputError

_NAME = ".envcheck-backup"
_WHOLE = "whole"  # It names the process, and is written last, so a backup without it was itself cut short.


class Backup:
    """Installers replace files and never write into them, so the links keep the old contents."""

    def __init__(self, prefix: str) -> None:
        self._prefix = Path(prefix)
        self._folder = self._prefix / _NAME

    def _parts(self, root: Path) -> list[Path]:
        patterns = ("lib/python*/site-packages", "Lib/site-packages", "bin", "Scripts")
        return [path.relative_to(root) for pattern in patterns for path in root.glob(pattern) if not path.is_symlink()]

    def is_left_over(self) -> bool:
        """Whether a fix was killed before it could finish or undo its change."""
        try:
            process = int((self._folder / _WHOLE).read_text(encoding="ascii"))
        except (OSError, ValueError):
            return False
        if process != os.getpid() and psutil.pid_exists(process):
            raise InputError(f"another fix (process {process}) is changing {self._prefix}; wait for it to end")
        return True

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """An exception restores it. After a kill it stays, for the next run to restore."""
        if self.is_left_over():
            raise InputError(f"{self._folder} holds the backup of an earlier fix; run fix again to restore it")
        self._discard()
        try:
            for part in self._parts(self._prefix):
                shutil.copytree(self._prefix / part, self._folder / part, symlinks=True, copy_function=_link)
            (self._folder / _WHOLE).write_text(str(os.getpid()), encoding="ascii")
        except OSError as error:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise InputError(f"cannot back up {self._prefix} ({error}); nothing was changed") from None
        try:
            yield
        except BaseException:
            self.restore()
            raise
        self._discard()

    def restore(self) -> None:
        is_whole = (self._folder / _WHOLE).exists()
        for number, part in enumerate(self._parts(self._folder) if is_whole else ()):
            with contextlib.suppress(FileNotFoundError):
                (self._prefix / part).rename(self._folder / f"undone-{number}-{os.urandom(4).hex()}")
            (self._folder / part).rename(self._prefix / part)
        self._discard()

    def _discard(self) -> None:
        (self._folder / _WHOLE).unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copy2(source, target)
