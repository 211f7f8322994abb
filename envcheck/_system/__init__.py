"""The one door to the machine that is checked: its files, variables and programs.

It records what was looked at, so that the cache knows when its answer is stale. `is_dir`, `size` and the other
questions about one path record nothing: the caller has found that path through a folder or a file that is watched.
"""

import builtins
import fnmatch
import os
import re
import stat
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Optional, TypeVar

from envcheck._cache.fingerprint import Watched, content, stamp, variable
from envcheck._formats import LARGEST_TEXT, BinaryFile, FormatError, decode, decode_source
from envcheck._secrets import excerpt
from envcheck._system.child import own_python, run_child
from envcheck._system.files import LocalDisk, RootFolder, Tree

T = TypeVar("T")
_ABSENT = os.stat_result([0] * 10)


class CommandError(Exception):
    """A program gave no usable answer. The text reads well after "not checked:"."""


class System:
    def __init__(self, environ: Mapping[str, str], files: Optional[Tree] = None, folder: str = "/") -> None:
        """With `files`, it is another machine: a Linux known only by these files, variables and working folder."""
        self.environ = environ
        self.files = files or LocalDisk()
        self.is_live = files is None
        self.platform = sys.platform if self.is_live else "linux"
        self.pathsep = ";" if self.platform == "win32" else ":"
        self._folder = folder
        # Whether a library that is not among the files is taken to be there when the program runs.
        self.supplies: Callable[[str], bool] = lambda library: False
        self.watched = Watched()
        self._memos: dict[tuple[str, str], Any] = {}
        self.recall: Callable[[str, str, Callable[[], Any]], Any] = lambda topic, path, compute: compute()
        self.asked: set[str] = set()  # The questions of the module whose code the engine is running; see Traces.
        self.cacheable = True  # False after a fault that may not recur, such as a time-out.
        self.tick: Callable[[str], None] = lambda path: None  # It is told of each file, to show progress.

    def getenv(self, name: str) -> Optional[str]:
        name = name.upper() if self.platform == "win32" else name  # As os.environ keeps the names there.
        self.watched.variables[name] = variable(self.environ, name)
        return self.environ.get(name)

    def watch(self, path: str) -> str:
        """The path's stamp, which is empty if nothing is there, and alike for two paths of one file."""
        return self.watched.stamps.setdefault(path, self.stamp(path))

    def stamp(self, path: str) -> str:
        """As `watch`, for a path that the fingerprint of assert_ok() leaves out."""
        return self.watched.stamps[path] if path in self.watched.stamps else stamp(path, self.files.stat)

    def exists(self, path: str) -> bool:
        return bool(self.watch(path))

    def is_dir(self, path: str) -> bool:
        return stat.S_ISDIR(_status(self.files.stat, path).st_mode)

    def is_file(self, path: str) -> bool:
        return stat.S_ISREG(_status(self.files.stat, path).st_mode)

    def is_link(self, path: str) -> bool:
        return stat.S_ISLNK(_status(self.files.lstat, path).st_mode)

    def is_executable(self, path: str) -> bool:
        """Which user runs a program on another machine is unknown, so there anyone's permission counts."""
        return os.access(path, os.X_OK) if self.is_live else bool(_status(self.files.stat, path).st_mode & 0o111)

    def is_readable(self, path: str) -> bool:
        return os.access(path, os.R_OK) if self.is_live else bool(_status(self.files.stat, path).st_mode & 0o444)

    def size(self, path: str) -> int:
        """0 if nothing is there."""
        return _status(self.files.stat, path).st_size

    def realpath(self, path: str) -> str:
        return self.files.realpath(path)

    def working_folder(self) -> str:
        return os.getcwd() if self.is_live else self._folder

    def change_folder(self, path: str) -> None:
        """Of another machine."""
        self._folder = self.abspath(path)

    def abspath(self, path: str) -> str:
        return os.path.abspath(path) if self.is_live else os.path.normpath(os.path.join(self._folder, path))

    def expanduser(self, path: str) -> str:
        if self.is_live:
            return os.path.expanduser(path)
        return (self.getenv("HOME") or "/root") + path[1:] if path.partition("/")[0] == "~" else path

    def list(self, folder: str, watch: bool = True) -> Sequence[str]:
        """The sorted names in a folder; none if it cannot be read."""
        if watch:
            self.watch(folder)
        try:
            return sorted(self.files.list(folder))
        except (OSError, ValueError):
            return []

    def glob(self, folder: str, pattern: str) -> builtins.list[str]:
        """The sorted paths below a folder that match a pattern such as `*/lib/*.so`. The folders are watched."""
        paths = [folder]
        for part in pattern.split("/"):
            if part in (os.curdir, os.pardir):
                paths = [os.path.join(path, part) for path in paths]
                continue
            matches = ((path, name) for path in paths for name in fnmatch.filter(self.list(path), part))
            # As in a shell, a hidden file matches only a pattern that starts with a dot.
            paths = [os.path.join(path, name) for path, name in matches if part[:1] == "." or name[0] != "."]
        return paths

    def open(self, path: str, watch: bool = True) -> BinaryFile:
        if watch:
            self.watch(path)
        return self.files.open(path)

    def read(self, path: str) -> Optional[bytes]:
        """A whole file, or None if it cannot be read. It is not watched: its folder or distribution stands for it."""
        try:
            with self.files.open(path) as file:
                return file.peek(0, file.size) if file.size <= LARGEST_TEXT else None
        except (OSError, ValueError, FormatError):
            return None

    def text(self, path: str) -> Optional[str]:
        """A text file, or None if it cannot be read."""
        self.watch(path)
        data = self.read(path)
        return None if data is None else decode(data)

    def source(self, path: str, watch: bool = True) -> str:
        """A Python file; empty if it cannot be read. Raises `SyntaxError` for an encoding that Python would refuse."""
        if watch:
            self.watch(path)
        return decode_source(self.read(path) or b"")

    def kernel_text(self, path: str) -> str:
        """A small file under /proc or /sys whose content changes only when the machine does; empty if absent."""
        text = self.watched.contents[path] = content(path) if self.is_live else ""
        return text

    def memo(self, topic: str, path: str, compute: Callable[[], T]) -> T:
        """A fact that follows from one file alone, which `recall` keeps between runs while that file is unchanged.

        It is stored as JSON, so a tuple comes back as a list.
        """
        if (topic, path) not in self._memos:
            self.tick(path)
            self._memos[topic, path] = self.recall(topic, path, compute)
        value: T = self._memos[topic, path]
        return value

    def parse(self, path: str, reader: Callable[[BinaryFile], T]) -> T:
        """What a reader makes of a binary file, as a memo. Raises `OSError` or `FormatError`."""

        def compute() -> T:
            with self.files.open(path) as file:
                return reader(file)

        self.watch(path)
        return self.memo(reader.__name__, path, compute)

    def which(self, program: str, path: Optional[str] = None) -> Optional[str]:
        """The program's file on `path`, which is by default the system's PATH."""
        endings = re.findall(r"\.\w+", (self.getenv("PATHEXT") or ".exe").lower()) if self.platform == "win32" else [""]
        names = [program] if program.lower().endswith(tuple(endings)) else [program + each for each in endings]
        folders = ((self.getenv("PATH") or "") if path is None else path).split(self.pathsep)
        files = (os.path.join(folder.strip('"'), name) for folder in folders if folder for name in names)
        return next((it for it in files if self.exists(it) and self.is_file(it) and self.is_executable(it)), None)

    def run(self, command: Sequence[str], seconds: float, environ: Optional[Mapping[str, str]] = None) -> str:
        """What a program prints on standard output. Raises `CommandError` if it fails or hangs."""
        name = os.path.basename(command[0])
        if not self.is_live:
            raise CommandError(f"{name} belongs to another machine, so it is not run")
        self.watch(command[0])
        try:
            status, output, errors = run_child(command, seconds, self.environ if environ is None else environ)
        except OSError as error:
            raise CommandError(f"{name} could not be started: {error.strerror}") from None
        if status is None:
            self.cacheable = False
            raise CommandError(f"{name} gave no answer in {seconds:g} s")
        if status:
            last_line = excerpt(errors.strip().rpartition("\n")[2], 200)
            raise CommandError(f"{name} exited with status {status}" + (f": {last_line}" if last_line else ""))
        return output


def _status(status_of: Callable[[str], os.stat_result], path: str) -> os.stat_result:
    try:
        return status_of(path)
    except (OSError, ValueError):
        return _ABSENT
