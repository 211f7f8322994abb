"""The working folder of the program that is being followed."""

import os
from pathlib import PurePath
from typing import Optional, Union

from envcheck._python.heap import Heap
from envcheck._python.imports import Imports
from envcheck._python.values import UNKNOWN, Store, Value
from envcheck._system import System


class WorkingFolder:
    def __init__(self, system: System, imports: Imports, heap: Heap) -> None:
        self._system, self._imports, self._heap = system, imports, heap
        self._cell = Store(0, [("folder", "")])
        self.moves = 0
        self.has_relative_search_path = False

    @property
    def current(self) -> Value:
        """Where the program has gone; empty while it is where it started."""
        return self._cell["folder"]

    def move_to(self, folder: Value) -> None:
        self._heap.write(self._cell, "folder", folder)
        self.moves += 1
        # Python resolves a relative entry of sys.path at each import.
        self._imports.is_path_known &= not self.has_relative_search_path

    def located(self, path: Value) -> Optional[str]:
        """A path that the program uses now, as it is reached from the folder where the program started."""
        if not isinstance(path, (str, PurePath)) or "\0" in str(path):
            return None
        if isinstance(self.current, str):
            return os.path.join(self.current, path)
        return str(path) if PurePath(path).is_absolute() else None

    def absolute(self, path: Value, kind: type[Union[str, PurePath]] = str, *, follows_links: bool = False) -> Value:
        system = self._system
        if (found := self.located(path)) is None:
            return UNKNOWN
        resolve = system.realpath if follows_links else system.abspath
        return kind(resolve(os.path.join(system.working_folder(), found)))
