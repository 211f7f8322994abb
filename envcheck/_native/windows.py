"""The DLLs that Windows would load for a program or a library, worked out on any host."""

import os
from collections.abc import Iterator
from functools import cache
from typing import Literal, Optional

from envcheck._formats.binary import FormatError
from envcheck._formats.pe import Pe, read_exports, read_pe
from envcheck._native.linked import Copies, Linked
from envcheck._native.loader import Loader
from envcheck._rules.binaries import is_listed, ship_together
from envcheck._snapshot import Fault, Library, faults

_MOST_SYMBOLS_KEPT = 50
_PACKAGE_DEPTH = 5
_INVALID = "[WinError 193] %1 is not a valid Win32 application"


class WindowsLoader:
    def __init__(self, loader: Loader, copies: Copies, is_live: bool, searches_path: bool = True) -> None:
        """`is_live`: this is Windows, so its system folders and PATH are those that the binary gets."""
        self._system, self._file, self._copies = loader.system, loader.file, copies
        self._is_live, self._searches_path = is_live, searches_path
        self._listing = cache(lambda at: {name.lower(): os.path.join(at, name) for name in self._system.list(at)})
        self._exports: dict[str, set[str]] = {}

    def read(self, path: str) -> Pe:
        """Raises `OSError` or `FormatError`."""
        return Pe._make(self._system.parse(path, read_pe))

    def link(self, root: str) -> Linked:
        first = self.read(root)
        linked = Linked()
        folders = list(self._folders(root, first))
        # Of each name, a process holds one DLL.
        found: dict[str, Optional[str]] = {os.path.basename(root).lower(): root}
        queue = [root]
        for path in queue:
            pe = self.read(path)
            needs = Library(self._file(path), pe.arch, "windows", needed=tuple(pe.imports), in_program=first.is_program)
            linked.libraries.append(needs)
            for name in (name for name in pe.imports if not self._is_part_of_windows(name, folders)):
                if name.lower() not in found:
                    dll = found[name.lower()] = self._find(name, path, first, folders, linked)
                    queue += [dll] if dll and not self._is_of_system(dll) else []
                if (dll := found[name.lower()]) and not self._is_guess(dll, folders):
                    linked.faults += self._disagreements(path, name, dll)
        return linked

    def _is_part_of_windows(self, name: str, folders: list[str]) -> bool:
        """Server Core and old releases lack some. An API set is no file."""
        is_seen = self._is_live and self._system.getenv("SYSTEMROOT") and not is_listed(name, "never_looked_for")
        is_there = (name.lower() in self._listing(folder) for folder in folders)
        return is_listed(name, "always_there") and (not is_seen or any(is_there))

    def _is_of_system(self, dll: str) -> bool:
        windows = self._is_live and self._system.getenv("SYSTEMROOT")
        return is_listed(dll, "installed_apart") or bool(windows and dll.startswith(os.path.join(windows, "")))

    def _is_guess(self, dll: str, folders: list[str]) -> bool:
        """Off the search path, a copy stands for the one that is loaded only if there can be no other."""
        if os.path.dirname(dll) in folders:
            return False
        return is_listed(dll, "installed_apart") or len(set(self._copies(os.path.basename(dll)))) > 1

    def _folders(self, root: str, pe: Pe) -> Iterator[str]:
        folder = os.path.dirname(root)
        yield folder
        # A wheel keeps its DLLs in NAME.libs or .libs, and adds that folder as it is imported.
        for _ in range(0 if pe.is_program else _PACKAGE_DEPTH):
            yield from (path for name, path in self._listing(folder).items() if name.endswith(".libs"))
            folder = os.path.dirname(folder)
        if self._is_live and (windows := self._system.getenv("SYSTEMROOT")):
            names = ("SysWOW64", "System32") if pe.arch == "i686" else ("Sysnative", "System32")
            yield from (*(os.path.join(windows, name) for name in names), windows)
        if self._searches_path:
            yield from [self._system.working_folder()] if self._is_live else []
            yield from filter(None, (self._system.getenv("PATH") or "").replace('"', "").split(self._system.pathsep))

    def _find(self, name: str, needer: str, root: Pe, folders: list[str], linked: Linked) -> Optional[str]:
        paths = [path for folder in folders if (path := self._listing(folder).get(name.lower()))]
        unusable = []
        for path in (*paths, *(() if root.is_program else self._copies(name))):
            try:
                pe = self.read(path)
            except (OSError, FormatError) as error:
                unusable.append(Fault(faults.CorruptLibrary(self._file(path), _INVALID, str(error))))
                continue
            if pe.arch == root.arch or pe.is_hybrid or root.is_hybrid:
                return path
            symptom, user = f"{_INVALID}, or status 0xc000007b", self._file(needer)
            unusable.append(Fault(faults.MixedArchitectures(user, symptom, self._file(path), root.arch, pe.arch)))
        if unusable and paths:
            linked.faults.append(unusable[0])
        elif not self._is_live and is_listed(name, "installed_apart"):
            linked.unseen.append(name)
        else:
            searched = ["the system's folders", *["PATH"] * self._searches_path] if self._is_live else []
            symptom = "[WinError 126] The specified module could not be found"
            unproven = not (self._is_live or ship_together(needer, name))
            places = (folders[0], *searched)
            cause = faults.AbsentLibrary(self._file(needer), symptom, (name,), "windows", places, unproven)
            linked.faults.append(Fault(cause))
        return None

    def _disagreements(self, path: str, name: str, dll: str) -> Iterator[Fault]:
        pe, needer, provider = self.read(path), self._file(path), self._file(dll)
        ours, theirs = _runtime(pe), _runtime(self.read(dll))
        cxx = [symbol for symbol in pe.imports[name] if symbol.startswith("?")]
        if cxx and ours and theirs and ours != theirs and not is_listed(name, "installed_apart"):
            # The two runtimes lay out std::string and the containers differently.
            standard = [symbol for symbol in cxx if "@std@@" in symbol]
            symptom, shared = "vector<T> too long, or an access violation", tuple(standard or cxx)[:_MOST_SYMBOLS_KEPT]
            yield Fault(faults.DebugRelease(needer, symptom, shared, provider, ours, unproven=not standard))
        elif missing := self._lacking(path, name, dll):
            symptom = "[WinError 127] The specified procedure could not be found"
            yield Fault(faults.AbsentExport(needer, symptom, tuple(missing), provider))

    def _lacking(self, path: str, name: str, dll: str) -> list[str]:
        def compute() -> list[str]:
            if dll not in self._exports:
                with self._system.open(dll) as file:
                    self._exports[dll] = read_exports(file)
            lacking = [each for each in self.read(path).imports[name] if each not in self._exports[dll]]
            return lacking[:_MOST_SYMBOLS_KEPT]

        try:
            return self._system.memo(f"lacking {name} {self._system.watch(dll)}", path, compute)
        except (OSError, FormatError):
            return []  # It might export anything.


def _runtime(pe: Pe) -> Optional[Literal["debug", "release"]]:
    """None for a runtime that is linked statically, and for a file that uses both."""
    debug, release = (any(is_listed(name, key) for name in pe.imports) for key in ("debug_runtime", "release_runtime"))
    if debug == release:
        return None
    return "debug" if debug else "release"
