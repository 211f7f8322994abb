"""The ways in which a library can supply a module that is no file on the path."""

import ast
import os
import re
from typing import Optional

from envcheck._python.finder import Spec
from envcheck._python.frames import Frames
from envcheck._python.installed import Installed
from envcheck._python.outline import Outline, code_of, last_name


class Supply:
    def __init__(self, installed: Installed, frames: Frames, own_tops: set[str]) -> None:
        self._installed, self._finder, self._frames, self._own_tops = installed, installed.finder, frames, own_tops

    def makes_submodules(self, package: Spec) -> bool:
        if package.kind != "source":
            return package.kind == "extension"
        outline = self._installed.outline(package)
        # A package that copies another's namespace into its own takes that one's __path__ too.
        writers = (write.function for write in outline.computed_writes if write.via == "namespace")
        pieces = outline.parsed(outline.statements, lambda text: "__dict__" in text or "vars" in text)
        copiers = (code_of(each) for each in pieces if not (isinstance(each, ast.ClassDef) or each.col_offset))
        is_rebuilt = any(not name.startswith("__") for name in writers)
        is_rebuilt = is_rebuilt and any(code.words & {"__dict__", "vars"} for code in copiers)
        return is_rebuilt or _adds_submodules(outline) or _hands_itself_over(outline)

    def may_rebuild(self, module: Spec) -> bool:
        """Whether a finder of its own, or a function that is given its name, may give it any name."""
        outline = self._installed.outline(module)
        return bool(module.folders and _adds_hook(outline)) or _hands_itself_over(outline)

    def sibling(self, name: str, importer: Spec) -> Optional[Spec]:
        """The module beside the importer, where a package has put its own folder on sys.path."""
        folder = os.path.dirname(importer.path)
        package = Spec("", "source", os.path.join(folder, "__init__.py"))
        if f"{name}.py" in self._finder.listing(folder) and _changes(self._installed.outline(package), "path"):
            return Spec(name, "source", os.path.join(folder, f"{name}.py"))
        return None

    def prefers_own_copy(self, top: str, importer: Spec) -> bool:
        """Whether a library may put a folder of its own first on sys.path, and that has a module of this name."""
        tops = {importer.top, *self._frames.needed(self._frames.current.needs)} - {top, *self._own_tops}
        for spec in self._installed.sources_with(tops, "sys.path"):
            it, beside = self._installed.outline(spec), spec.name.split(".") if spec.top == importer.top else []
            is_first = it.uses("insert") or any(write.key or not write.in_place for write in it.writes_to("path"))
            files = self._files_of(spec.top) if is_first and it.uses("__file__", "__path__") else ""
            for home in re.findall(rf"([^/\n]+)/{top}(?:/__init__)?\.py", files) if _changes(it, "path") else ():
                # A subpackage that is named after another package, as ray.train.xgboost is, is no copy of it.
                is_named = any(home in text for code in it.code_with("__file__", "sys.path") for text in code.strings)
                if is_named or home in beside or f"{home}/__init__.py" not in files:
                    return True
        return False

    def may_supply(self, name: str, importer: Spec) -> bool:
        parent, _, last = name.rpartition(".")
        if parent:
            # A compiled module may put submodules of any part of its package into sys.modules, as OpenCV's does.
            package = self._finder.find(parent)
            if package and self._installed.binaries_name(package, f"{name}\0", f"{name}."):
                return True
            suppliers = self._installed.outlines([name.partition(".")[0], importer.top], last, "meta_path")
            is_made = any(_adds_hook(each) or (_adds_submodules(each) and _names(each, last)) for each in suppliers)
            # A namespace package gains parts from each folder that is added to the path, as from setuptools' _vendor.
            if is_made or not (package and package.kind == "namespace"):
                return is_made
        # A program that names the module's file, or the .proto that it is made from, may write it before the import.
        files = (f"{name}.py", f"{name.removesuffix('_grpc').removesuffix('_pb2')}.proto")
        own = self._installed.outlines(self._own_tops, *files)
        if any(any(each.strings_with(file)) for each in own for file in files):
            return True
        # The interpreter follows the program's own changes to sys.path.
        tops = {top for top in self._frames.needed(self._frames.current.needs) if top.isidentifier()} - self._own_tops
        # An import hook, such as that of Cython or of notebooks, loads a file with another ending.
        entries = (entry for folder in self._finder.path for entry in self._finder.listing(folder))
        has_file = any(entry.startswith(f"{name}.") for entry in entries)
        if has_file and any(map(_adds_hook, self._installed.outlines(tops, "meta_path"))):
            return True
        path = name.replace(".", "/")
        holders = (top for top in tops if not (its := self._files_of(top)) or f"/{path}/" in its or f"/{path}." in its)
        vendoring = self._installed.outlines(holders, "sys.path", "addsitedir")
        # A folder that a module adds on import, and does not find from its own file, may hold anything.
        for each in self._installed.outlines(tops, "sys.path"):
            is_changed = any(not w.function and last_name(w.target) == "sys" for w in each.writes_to("path"))
            if is_changed and self._own_tops and not each.uses("__file__", "__name__"):
                return True
        suppliers = self._installed.outlines([importer.top, *(tops if self._own_tops else ())], "modules", "meta_path")
        is_added = (name in each.text and _adds_modules(each) and _names(each, name) for each in suppliers)
        return any(_changes(each, "path") or each.uses("addsitedir") for each in vendoring) or any(is_added)

    def is_named(self, module: Spec) -> bool:
        """Whether a text in its package has its name."""
        last = module.name.rpartition(".")[2]
        return any(_names(each, last) for each in self._installed.outlines([module.top], last))

    def _files_of(self, top: str) -> str:
        distributions, spec = self._installed.distributions, self._finder.find(top)
        return "\n".join(distributions.record(owner) if spec and (owner := distributions.owner(spec.path)) else ())


def _changes(outline: Outline, attribute: str) -> bool:
    """Whether it changes that attribute of `sys`."""
    return any(last_name(write.target).endswith("sys") for write in outline.writes_to(attribute))


def _adds_hook(outline: Outline) -> bool:
    return _changes(outline, "meta_path")


def _adds_modules(outline: Outline) -> bool:
    """To put another object in its own place adds none."""
    is_added = any(last_name(write.key) != "__name__" for write in outline.writes_to("modules") if write.in_place)
    return is_added or _adds_hook(outline) or outline.is_mutated("modules")


def _adds_submodules(outline: Outline) -> bool:
    moves_path = any("__path__" in (*code.mutated, *code.stores) for code in outline.code_with("__path__"))
    moves_path = moves_path or bool(outline.writes_to("__path__"))
    return moves_path or _adds_modules(outline) or outline.uses("declare_namespace")


def _names(outline: Outline, module: str) -> bool:
    return any(module in text.split(".") for text in outline.strings_with(module))


def _hands_itself_over(outline: Outline) -> bool:
    """Whether it gives its name, and more, to a function that is run for its effect, as to apipkg.initpkg."""
    statements = outline.run_on_import(lambda text: "__name__" in text)
    calls = (each.value for each in statements if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call))
    return any(call.args[1:] and last_name(call.args[0]) == "__name__" for call in calls)
