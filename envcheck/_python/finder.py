"""Which file an import would find, as importlib's path finder does it."""

import itertools
import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple, Optional

from envcheck._system import System
from envcheck._system.interpreter import Interpreter

_ALWAYS_THERE = ("__main__", "_frozen_importlib", "_frozen_importlib_external", "zipimport")


class Spec(NamedTuple):
    """Where a module is, like importlib's ModuleSpec."""

    name: str
    # A standard module is never read. An opaque one may exist, and nothing more is known: it is bytecode, lies in a zip
    # file, or comes from an import hook.
    kind: Literal["source", "extension", "namespace", "standard", "opaque"]
    path: str = ""
    folders: tuple[str, ...] = ()  # A package's __path__.

    @property
    def top(self) -> str:
        return self.name.partition(".")[0]

    @property
    def package(self) -> str:
        return self.name if self.folders else self.name.rpartition(".")[0]


class Finder:
    def __init__(self, system: System, interpreter: Interpreter) -> None:
        self._system, self._interpreter, self.path = system, interpreter, interpreter.path
        self._found: dict[str, Optional[Spec]] = {}
        self._stems: dict[str, set[str]] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._archive_tops = cache(self._read_archive_tops)
        library = interpreter.standard_library
        parents = (library, os.path.dirname(library))
        compiled = (folder for folder in interpreter.path if os.path.basename(folder) in ("lib-dynload", "DLLs"))
        self._standard = {library, *(folder for folder in compiled if os.path.dirname(folder) in parents)}
        self._endings = (*interpreter.suffixes, ".py", ".pyc")

    def find(self, name: str) -> Optional[Spec]:
        self._system.asked.add(name)
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def set_path(self, path: Sequence[str]) -> None:
        """Follow a change to sys.path. The modules that were imported already keep their place in sys.modules."""
        self.path = tuple(dict.fromkeys(path))
        self._found = {}

    def keep(self, spec: Spec) -> None:
        """Find this module from now on, wherever the path leads."""
        self._found[spec.name] = spec

    def submodule(self, package: Spec, name: str) -> Optional[Spec]:
        """Quicker than `find` for the many imported names that are no submodule."""
        if package.name not in self._stems:
            entries = (entry for folder in package.folders for entry in self.listing(folder, "." not in package.name))
            self._stems[package.name] = {entry.partition(".")[0] for entry in entries}
        return self.find(f"{package.name}.{name}") if name in self._stems[package.name] else None

    def listing(self, folder: str, watch: bool = False) -> frozenset[str]:
        if folder not in self._listings:
            self._listings[folder] = frozenset(self._system.list(folder, watch))
        return self._listings[folder]

    @cached_property
    def standard_names(self) -> frozenset[str]:
        entries = (entry for folder in self._standard for entry in self.listing(folder))
        return frozenset([*(entry.partition(".")[0] for entry in entries), *self._interpreter.built_in])

    def hidden_standard_names(self) -> list[str]:
        earlier = itertools.takewhile(lambda folder: folder not in self._standard, self.path)
        names = {entry.partition(".")[0] for each in earlier for entry in self.listing(each)}
        return sorted(self.standard_names & names - {"__pycache__"})

    def foreign_build(self, name: str) -> Optional[str]:
        """An extension module of that name whose file name is for another Python or platform."""
        last = name.rpartition(".")[2]
        for folder in self.folders_for(name):
            for entry in self.listing(folder):
                if entry.startswith(last + ".") and re.fullmatch(r"(\.[\w-]+)?\.(so|pyd)", entry[len(last) :]):
                    return os.path.join(folder, entry)
        return None

    def folders_for(self, name: str) -> Sequence[str]:
        """The folders in which a module of that name is looked for."""
        if "." not in name:
            return self.path
        parent = self.find(name.rpartition(".")[0])
        return parent.folders if parent else ()

    def _find(self, name: str) -> Optional[Spec]:
        parent_name = name.rpartition(".")[0]
        if not parent_name:
            self._system.watched.imported_names.add(name)
            return self._top_level(name)
        parent = self.find(parent_name)
        if parent is None or parent.kind == "opaque":
            return parent and Spec(name, "opaque")
        found = self.search(name, parent.folders)
        if parent.kind == "standard":
            # The standard library makes some submodules as it runs, such as os.path.
            return found._replace(kind="standard") if found else Spec(name, "opaque")
        return found

    def _top_level(self, name: str) -> Optional[Spec]:
        if name in self._interpreter.built_in or name in _ALWAYS_THERE:
            return Spec(name, "standard")
        return self.search(name, self.path) or self._through_hook(name)

    def search(self, name: str, folders: Sequence[str]) -> Optional[Spec]:
        last = name.rpartition(".")[2]
        # Deeper folders are too many to look at on every start, so their distribution stands for them.
        watch = last == name
        portions = []
        for folder in folders:
            entries, base = self.listing(folder, watch), f"{folder}{os.sep}{last}"
            if last in entries and self._system.is_dir(base):
                inside = self.listing(base, watch and folder not in self._standard)
                if ending := next((ending for ending in self._endings if f"__init__{ending}" in inside), None):
                    return self._spec(name, folder, f"{base}{os.sep}__init__{ending}", (base,))
                if not inside and not self._system.is_readable(base):
                    return Spec(name, "opaque")
                portions.append(base)
            for ending in self._endings:
                if last + ending in entries:
                    return self._spec(name, folder, base + ending, ())
            if not entries and last in self._archive_tops(folder):
                return Spec(name, "opaque", folder)
        if portions and last != name and "__init__.pyi" in self.listing(portions[0]):
            return Spec(name, "opaque", portions[0])  # The folder only describes what an extension supplies.
        return Spec(name, "namespace", portions[0], tuple(portions)) if portions else None

    def _spec(self, name: str, folder: str, path: str, folders: tuple[str, ...]) -> Spec:
        if folder in self._standard:
            return Spec(name, "standard", path, folders)
        if path.endswith(".pyc"):
            return Spec(name, "opaque", path)
        return Spec(name, "source" if path.endswith(".py") else "extension", path, folders)

    def _read_archive_tops(self, path: str) -> frozenset[str]:
        """The top-level names in a zip file or egg on sys.path."""
        if not self._system.is_file(path):
            return frozenset()
        import io
        import zipfile

        try:
            with zipfile.ZipFile(io.BytesIO(self._system.read(path) or b"")) as archive:
                return frozenset(re.split(r"[/.]", name)[0] for name in archive.namelist())
        except (OSError, ValueError, zipfile.BadZipFile):
            return frozenset()

    def _through_hook(self, name: str) -> Optional[Spec]:
        """A .pth line can install a finder. It is never run, but what it can find is spelled out in its source."""
        for places, quoted in self._hooks:
            if name in places:
                folder, last = os.path.split(re.sub(r"([/\\]__init__)?\.py$", "", places[name]))
                found = self.search(last, [folder])
                return found and found._replace(name=name)
            if name in quoted:
                return Spec(name, "opaque")
        return None

    @cached_property
    def _hooks(self) -> list[tuple[dict[str, str], set[str]]]:
        """Of each module that runs at start-up: where an editable install's modules are, and the names in quotes."""
        lines = self._interpreter.start_up_lines
        names = {name for line in lines for name in re.findall(r"""(?:import |__import__\(['"])(\w+)""", line)}
        specs = (self.search(name, self.path) for name in sorted({*names, "sitecustomize"}))
        sources = (self._system.text(spec.path) or "" for spec in specs if spec and spec.kind == "source")
        return [(_editable_places(source), set(re.findall(r"""['"](\w+)(?=['".])""", source))) for source in sources]


def _editable_places(source: str) -> dict[str, str]:
    """setuptools writes a table, and Hatch a call for each module."""
    lines = re.findall(r"(?:MAPPING\b[^=\n]*= *\{|\.map_module\()(.*)", source)
    return {name: path for line in lines for name, path in re.findall(r"'(\w+)'[:,] '([^']+)'", line)}


def absolute(target: str, package: str) -> Optional[str]:
    """The module that `from target import ...` means in a package; None if it climbs out of it."""
    rest = target.lstrip(".")
    if rest == target:
        return target
    parts = package.split(".") if package else []
    kept = len(parts) + 1 - (len(target) - len(rest))
    return ".".join([*parts[:kept], rest] if rest else parts[:kept]) if kept > 0 else None


def stub_of(path: str) -> str:
    """Where the stub of a module's source or binary would be."""
    return re.sub(r"\.[^/\\]*$", ".pyi", path)
