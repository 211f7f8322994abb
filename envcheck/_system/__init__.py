"""The one door to the machine. It notes what was looked at, so that the cache knows when its answer is stale."""

from __future__ import annotations

import builtins
import fnmatch
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from envcheck._cache.fingerprint import content, stamp
from envcheck._formats.binary import BinaryFile, FormatError
from envcheck._formats.text import LARGEST_TEXT, decode
from envcheck._system.child import run_child

T = TypeVar("T")


class CommandError(Exception):
    """A program gave no usable answer. The text reads well after "not checked:"."""


class System:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.stamps: dict[str, str] = {}  # Files and folders, watched through stat.
        self.noted: dict[str, str] = {}  # Those too many to look at on every start, such as modules.
        self.contents: dict[str, str] = {}  # Kernel files, whose stat says nothing.
        # Folders on sys.path in which programs also write; only entries with an imported name count there.
        self.busy_folders: list[str] = []
        self.imported_names: set[str] = set()
        self.variables: dict[str, str | None] = {}
        self.memos: dict[str, Any] = {}
        self.settled = True  # False once a passing fault, such as a time-out, makes the result unfit to cache.
        # Given the key and path of a memo that is wanted, those that another process has worked out since last asked.
        self.news: Callable[[str, str], dict[str, Any]] = lambda key, path: {}
        self.tick: Callable[[str], None] = lambda path: None  # Told of each file, to show progress.
        self.last_walk: dict[str, Any] | None = None  # Kept between runs, like the memos.
        self.remembers = False
        self._remembered: dict[str, Any] = {}

    def remember(self, memos: Mapping[str, Any]) -> None:
        self.remembers = bool(memos)
        self._remembered.update(memos)

    def getenv(self, name: str) -> str | None:
        value = self.variables[name] = self.environ.get(name)
        return value

    def watch(self, path: str) -> str:
        """The path's stamp, which is empty if nothing is there."""
        if path not in self.stamps:
            self.stamps[path] = stamp(path)
        return self.stamps[path]

    def note(self, path: str) -> str:
        """As `watch`, for a path that the fingerprint of assert_ok() leaves out."""
        if path in self.stamps:
            return self.stamps[path]
        if path not in self.noted:
            self.noted[path] = stamp(path)
        return self.noted[path]

    def exists(self, path: str) -> bool:
        return bool(self.watch(path))

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(path)

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def is_executable(self, path: str) -> bool:
        return os.access(path, os.X_OK)

    def is_readable(self, path: str) -> bool:
        return os.access(path, os.R_OK)

    def realpath(self, path: str) -> str:
        return os.path.realpath(path)

    def glob(self, folder: str, pattern: str) -> builtins.list[str]:
        """The sorted paths below a folder that match a pattern such as `*/lib/*.so`. The folders are watched."""
        paths = [folder]
        for part in pattern.split("/"):
            paths = [os.path.join(path, name) for path in paths for name in fnmatch.filter(self.list(path), part)]
        return paths

    def list(self, folder: str, watch: bool = True) -> Sequence[str]:
        """The sorted names in a folder; none if it cannot be read."""
        (self.watch if watch else self.note)(folder)
        try:
            return sorted(os.listdir(folder))
        except (OSError, ValueError):
            return []

    def open(self, path: str) -> BinaryFile:
        self.watch(path)
        return BinaryFile(path)

    def read(self, path: str) -> bytes | None:
        """A whole file, or None if it cannot be read. It is not watched: its folder or distribution stands for it."""
        try:
            with BinaryFile(path) as file:
                return file.peek(0, file.size) if file.size <= LARGEST_TEXT else None
        except (OSError, ValueError, FormatError):
            return None

    def text(self, path: str) -> str | None:
        """A text file, or None if it cannot be read."""
        self.watch(path)
        data = self.read(path)
        return None if data is None else decode(data)

    def kernel_text(self, path: str) -> str:
        """A small file under /proc or /sys whose content changes only when the machine does; empty if absent."""
        text = self.contents[path] = content(path)
        return text

    def memo(self, topic: str, path: str, compute: Callable[[], T]) -> T:
        """A fact that follows from one file alone, kept between runs while that file is unchanged.

        It is stored as JSON, so `compute` must return lists, not tuples.
        """
        key = f"{topic} {path}"
        entry = self.memos.get(key)
        if entry is None:
            self.tick(path)
            if key not in self._remembered:
                self._remembered.update(self.news(key, path))
            entry = self._remembered.get(key)
            if entry and not self.remembers:  # The other process has only just looked.
                self.noted.setdefault(path, entry[0])
            if entry is None or entry[0] != self.note(path):
                entry = [self.note(path), compute()]
            self.memos[key] = entry
        value: T = entry[1]
        return value

    def which(self, program: str, path: str | None = None) -> str | None:
        """The program's file on `path`, which is by default the system's PATH."""
        suffix = ".exe" if os.name == "nt" else ""
        folders = (self.getenv("PATH") or "") if path is None else path
        for folder in filter(None, folders.split(os.pathsep)):
            file = os.path.join(folder, program + suffix)
            if self.exists(file) and self.is_file(file) and self.is_executable(file):
                return file
        return None

    def run(self, command: Sequence[str], seconds: float, environ: Mapping[str, str] | None = None) -> str:
        """What a program prints on standard output. Raises `CommandError` if it fails or hangs."""
        self.watch(command[0])
        name = os.path.basename(command[0])
        try:
            status, output, errors = run_child(command, seconds, self.environ if environ is None else environ)
        except OSError as error:
            raise CommandError(f"{name} could not be started: {error.strerror}") from None
        if status is None:
            self.settled = False
            raise CommandError(f"{name} gave no answer in {seconds:g} s")
        if status:
            last_line = errors.strip().rpartition("\n")[2][:200]
            raise CommandError(f"{name} exited with status {status}" + (f": {last_line}" if last_line else ""))
        return output
