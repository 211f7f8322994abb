"""Which file an import would find, as importlib's path finder does it."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from envcheck._system import System
from envcheck._system.interpreter import Interpreter

_ALWAYS_THERE = ("__main__", "_frozen_importlib", "_frozen_importlib_external", "zipimport")


class Module(NamedTuple):
    name: str
    # An opaque module exists, and nothing more is known: the standard library, bytecode, or an import hook's.
    kind: Literal["source", "extension", "namespace", "opaque"]
    path: str = ""
    folders: tuple[str, ...] = ()  # A package's __path__.


class Finder:
    def __init__(self, system: System, interpreter: Interpreter) -> None:
        self._system = system
        self.interpreter = interpreter
        self._found: dict[str, Module | None] = {}
        self._stems: dict[str, set[str]] = {}
        self._listings: dict[str, frozenset[str]] = {}
        library = interpreter.standard_library
        parents = (library, os.path.dirname(library))
        self._standard = {library} | {
            folder
            for folder in interpreter.path
            if os.path.basename(folder) in ("lib-dynload", "DLLs") and os.path.dirname(folder) in parents
        }
        self._endings = (*interpreter.suffixes, ".py", ".pyc")

    def find(self, name: str) -> Module | None:
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def stand_in(self, name: str) -> None:
        self._found[name] = Module(name, "opaque")

    def may_hold(self, package: Module, name: str) -> bool:
        """Quicker than `find` for the many imported names that are no submodule."""
        if package.name not in self._stems:
            entries = (entry for folder in package.folders for entry in self.listing(folder, "." not in package.name))
            self._stems[package.name] = {entry.partition(".")[0] for entry in entries}
        return name in self._stems[package.name]

    def _find(self, name: str) -> Module | None:
        parent_name, _, last = name.rpartition(".")
        if not parent_name:
            self._system.watched.imported_names.add(name)
            if name in self.interpreter.built_in or name in _ALWAYS_THERE:
                return Module(name, "opaque")
            return self._search(name, last, self.interpreter.path) or self._through_hook(name)
        parent = self.find(parent_name)
        if parent is None or parent.kind == "opaque":
            return parent and Module(name, "opaque")
        return self._search(name, last, parent.folders)

    def _search(self, name: str, last: str, folders: Sequence[str]) -> Module | None:
        # Deeper folders are too many to look at on every start; their distribution stands for them.
        watched = "." not in name
        portions = []
        for folder in folders:
            entries, base = self.listing(folder, watched), f"{folder}{os.sep}{last}"
            if last in entries and folder in self._standard:
                return Module(name, "opaque", base)
            if last in entries and self._system.is_dir(base):
                inside = self.listing(base, watched)
                if ending := next((ending for ending in self._endings if f"__init__{ending}" in inside), None):
                    return self._module(name, folder, f"{base}{os.sep}__init__{ending}", (base,))
                if not inside and not self._system.is_readable(base):
                    return Module(name, "opaque")
                portions.append(base)
            for ending in self._endings:
                if last + ending in entries:
                    return self._module(name, folder, base + ending, ())
            if not entries and last in self._archive_tops(folder):
                return Module(name, "opaque")
        return Module(name, "namespace", portions[0], tuple(portions)) if portions else None

    def _module(self, name: str, folder: str, path: str, folders: tuple[str, ...]) -> Module:
        if folder in self._standard or path.endswith(".pyc"):
            return Module(name, "opaque", path)
        return Module(name, "source" if path.endswith(".py") else "extension", path, folders)

    def listing(self, folder: str, watched: bool = False) -> frozenset[str]:
        if folder not in self._listings:
            self._listings[folder] = frozenset(self._system.list(folder, watched))
        return self._listings[folder]

    def _archive_tops(self, path: str) -> frozenset[str]:
        """The top-level names in a zip file or egg on sys.path."""
        key = f"{path}{os.sep}"
        if key not in self._listings:
            self._listings[key] = frozenset()
            if self._system.is_file(path):
                import zipfile

                try:
                    with zipfile.ZipFile(io.BytesIO(self._system.read(path) or b"")) as archive:
                        self._listings[key] = frozenset(re.split(r"[/.]", name)[0] for name in archive.namelist())
                except (OSError, ValueError, zipfile.BadZipFile):
                    pass
        return self._listings[key]

    def foreign_build(self, name: str) -> str | None:
        """An extension module of that name whose file name is for another Python or platform."""
        parent_name, _, last = name.rpartition(".")
        parent = self.find(parent_name) if parent_name else None
        for folder in parent.folders if parent else () if parent_name else self.interpreter.path:
            for entry in self.listing(folder):
                if entry.startswith(last + ".") and re.fullmatch(r"(\.[\w-]+)?\.(so|pyd)", entry[len(last) :]):
                    return os.path.join(folder, entry)
        return None

    def _through_hook(self, name: str) -> Module | None:
        """A .pth line can install a finder. It is never run, but what it can find is spelled out in its source."""
        for places, quoted in self._hooks:
            if name in places:
                folder, last = os.path.split(re.sub(r"([/\\]__init__)?\.py$", "", places[name]))
                return self._search(name, last, [folder])
            if name in quoted:
                return Module(name, "opaque")
        return None

    @cached_property
    def _hooks(self) -> list[tuple[dict[str, str], set[str]]]:
        """Of each module that runs at start-up: where an editable install's modules are, and the names in quotes."""
        lines = self.interpreter.start_up_lines
        names = {name for line in lines for name in re.findall(r"""(?:import |__import__\(['"])(\w+)""", line)}
        modules = (self._search(name, name, self.interpreter.path) for name in sorted({*names, "sitecustomize"}))
        sources = (self._system.text(module.path) or "" for module in modules if module and module.kind == "source")
        return [(_editable_places(source), set(re.findall(r"""['"](\w+)(?=['".])""", source))) for source in sources]


def _editable_places(source: str) -> dict[str, str]:
    """setuptools writes a table, and Hatch a call for each module."""
    lines = re.findall(r"(?:MAPPING\b[^=\n]*= *\{|\.map_module\()(.*)", source)
    return {name: path for line in lines for name, path in re.findall(r"'(\w+)'[:,] '([^']+)'", line)}


def absolute(target: str, importer: Module) -> str | None:
    """The module that `from target import ...` means."""
    rest = target.lstrip(".")
    if rest == target:
        return target
    parts = importer.name.split(".")
    kept = len(parts) - (len(target) - len(rest)) + bool(importer.folders)
    return ".".join([*parts[:kept], rest] if rest else parts[:kept]) if kept > 0 else None
