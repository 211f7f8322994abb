"""Lets one fix at a time work on an environment."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from envcheck._repair.backup import Backup, set_owner


class Lock(NamedTuple):
    # A child that inherits these keeps the lock if this process is killed.
    descriptors: tuple[int, ...] = ()
    refusal: str | None = None  # Why the lock is not held, so that nothing may be changed.


NO_LOCK = Lock(refusal="it is no virtual environment")
_MOST_TRIES = 100


@contextlib.contextmanager
def locked(prefix: Path, say: Callable[[str], None]) -> Iterator[Lock]:
    """The lock's file lies in the environment, where every path to it and every user finds the same one."""
    path = prefix / ".envcheck-lock"
    with contextlib.ExitStack() as stack:
        try:
            lock = Lock(_acquire(path, stack, say))
        except OSError as error:
            lock = Lock(refusal=f"cannot lock {path} ({error.strerror})")
        try:
            yield lock
        finally:
            # With a backup left to restore, the next run must get the lock even on a full disk.
            if not (lock.refusal or Backup(prefix).steps):
                if os.name == "nt":  # Windows deletes a file only once nobody has it open.
                    stack.close()
                with contextlib.suppress(OSError):
                    path.unlink()


def _acquire(path: Path, stack: contextlib.ExitStack, say: Callable[[str], None]) -> tuple[int, ...]:
    from filelock import FileLock, Timeout

    lock, folder = FileLock(str(path)), path.parent.stat()
    stack.callback(lock.release)
    for _ in range(_MOST_TRIES):
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say(f"Waiting for another fix of {path.parent}, or an installer that it started, to end.")
            lock.acquire()
        if os.name == "nt":
            return ()
        # The last holder deletes the file, and a lock on a deleted file keeps nobody out. So it must be open here.
        with contextlib.suppress(FileNotFoundError):
            files, wanted = psutil.Process().open_files(), path.stat()
            if descriptors := tuple(each.fd for each in files if os.path.samestat(os.fstat(each.fd), wanted)):
                with contextlib.suppress(OSError):  # Whoever may change the environment may take its lock.
                    set_owner(path, folder.st_uid, folder.st_gid, folder.st_mode & 0o666)
                return descriptors
        lock.release()
    raise OSError(0, "the file is replaced each time that it is locked")
