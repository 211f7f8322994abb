"""What the loaders of Windows and macOS make of a library that an import opens."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Optional

from envcheck._formats.binary import FormatError
from envcheck._grouping import grouped
from envcheck._native import Loader, MacLoader, WindowsLoader, without_symptom
from envcheck._python.installed import Installed
from envcheck._rules import is_listed, mapping, rows, ship_together
from envcheck._snapshot import Fault, faults


class Linking:
    def __init__(self, installed: Installed) -> None:
        self._installed, self._system, python = installed, installed.system, installed.interpreter
        self._loader = Loader(self._system, 1, installed.distributions.owner_name)
        # Python 3.8 took PATH out of the search for an extension's DLLs: see os.add_dll_directory.
        self._linker = (
            WindowsLoader(self._loader, self._copies, not python.stands_in, searches_path=python.version < (3, 8))
            if python.platform == "win32"
            else MacLoader(self._loader, self._copies, None if python.stands_in else self.arch)
        )

    @cached_property
    def arch(self) -> Optional[str]:
        """The interpreter's, as both systems run others too. None for a universal one, which takes its parent's."""
        python = self._installed.interpreter
        if python.platform == "win32":
            tags = mapping("binaries", "windows_tag", str)
            return next((arch for tag, arch in tags.items() if tag in "".join(python.suffixes)), None)
        try:
            first, *others = MacLoader(self._loader, self._copies, None).read(python.executable)
        except (OSError, FormatError):
            return None
        return None if others or python.stands_in else first

    def open(self, path: str, tops: set[str], choosers: set[str]) -> tuple[list[str], list[Fault]]:
        """The libraries that it loads, and its faults. One that the files do not prove is `deferred`.

        `tops` are the packages that are loaded, and `choosers` those that may know a folder which no file shows.
        """
        try:
            linked = self._linker.link(path)
        except (OSError, FormatError) as error:
            return [], [without_symptom(self._loader.unreadable(path, None, error))]
        root, found = linked.libraries[0], []
        if self.arch not in (None, root.arch):
            return [], [Fault(faults.WrongArchitecture(root.file, None, root.arch, str(self.arch)))]
        for fault in linked.faults:
            if not isinstance(cause := fault.cause, faults.AbsentLibrary):
                # Unless a loaded package brings the library, the process may get another copy.
                is_guess = isinstance(cause, faults.AbsentExport) and not self._is_of(cause.provider.path, tops)
                found.append(replace(fault, deferred=is_guess or isinstance(cause, faults.DebugRelease)))
            elif not self.may_find(name := cause.wanted[0], tops):
                is_fixed = is_listed(name, "installed_apart", "always_there") or ship_together(cause.needer.path, name)
                is_proven = not cause.unproven and (is_fixed or not self.extends_search(choosers))
                found.append(replace(fault, deferred=not is_proven))
        return [library.file.path for library in linked.libraries], found

    def extends_search(self, tops: Collection[str]) -> bool:
        openers, lines = rows("binaries", "openers", str), " ".join(self._installed.interpreter.start_up_lines)
        others = set(tops).difference(rows("binaries", "add_own_folders", str))
        return self._installed.uses(others, *openers) or any(each in lines for each in openers)

    def _is_of(self, path: str, tops: Collection[str]) -> bool:
        return not set(getattr(self._installed.distributions.owner(path), "modules", ())).isdisjoint(tops)

    def may_find(self, name: str, tops: Collection[str]) -> bool:
        """Whether one of these packages has a copy of its own, or may add a folder that has one."""
        if any(self._is_of(path, tops) for path in self._by_name.get(name.lower(), ())):
            return True
        folders = (self._system.getenv("PATH") or "").replace('"', "").split(self._system.pathsep)
        folders += (os.path.join(self._system.getenv("CUDA_PATH") or "", "bin", below) for below in ("", "x64"))
        return any(self._system.exists(os.path.join(each, name)) for each in folders) and self.extends_search(tops)

    def _copies(self, name: str) -> list[str]:
        """Those that an earlier import or the interpreter may have made findable. A C++ runtime serves one package."""
        owner, is_runtime = self._installed.distributions.owner, is_listed(name, "installed_apart")
        return [path for path in self._by_name.get(name.lower(), ()) if not (is_runtime and owner(path))]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        python, listed = self._installed.interpreter, self._installed.distributions.libraries.values()
        paths = [path for paths in listed for path in paths if self._system.exists(path)]
        user_base = os.path.dirname(os.path.dirname(python.user_site or python.standard_library))
        for prefix in dict.fromkeys((python.prefix, python.base_prefix, user_base)):
            for below in rows("binaries", "prefix_folders", str):
                paths += self._system.glob(prefix, f"{below}/*.d*")
        return grouped((os.path.basename(path).lower(), path) for path in paths)
