"""The `import` and `from` statements."""

import ast
from collections.abc import Iterable
from typing import Optional

from envcheck._python.causes import Site
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec, absolute
from envcheck._python.lookup import Lookup
from envcheck._python.machine import Machine
from envcheck._python.outline.effects import NEXT
from envcheck._python.values import UNBOUND, UNKNOWN, Declared, Lazy, Module, Value


class Importing:
    def __init__(self, machine: Machine, lookup: Lookup) -> None:
        self._machine, self._variables, self._modules = machine, lookup.variables, lookup.modules
        self._installed, self._imports, self._finder = machine.installed, machine.imports, machine.installed.finder

    def take(self, target: str, names: Iterable[str], site: Optional[Site]) -> None:
        """All that `from target import names` loads and checks, after the target itself."""
        machine, spec = self._machine, self._finder.find(target)
        if spec is None or target in self._imports.supplied or machine.in_library_branch:
            return
        is_foreign = spec.top != self._imports.frames.current.top or machine.is_own or machine.here.function
        is_asking_itself = spec.name == machine.scope.module.spec.name
        for name in names if is_foreign or spec.folders else ():
            may_be_lost = is_asking_itself or name in self._installed.distributions.extension_names
            if spec.folders and self._finder.submodule(spec, name):
                self._import_submodule(spec, name, site)
            elif is_foreign and name != "*":
                modules = self._modules
                if not (modules.plainly_has(spec, name) or modules.has_imported(self._variables.module(spec), name)):
                    self._modules.attribute(self._variables.module(spec), name, "ImportError")
            elif may_be_lost and (lost := self._imports.causes.lost_part(spec, name, is_asking_itself)):
                raise lost

    def _import_submodule(self, package: Spec, name: str, site: Optional[Site]) -> None:
        if self._machine.is_own and self._machine.is_certain:
            self._machine.coverage.imported[f"{package.name}.{name}"] = None
        try:
            if not self._imports.require(f"{package.name}.{name}", site):
                self._machine.may_raise()
        except Failure:
            is_bound = package.kind == "source" and name in self._installed.scans.plain_names(package)
            if not is_bound or self._imports.frames.is_running(package.name):
                raise

    def run_Import(self, node: ast.Import) -> int:
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            value: Value = Declared(name, "")
            if self._machine.scope.kind != "stub":
                is_known = self._is_replay or self._modules.load(alias.name) is not UNKNOWN
                value = self._variables.module_named(name) if is_known else UNKNOWN
            self._variables.bind(alias.asname or name, value)
        return NEXT

    def run_ImportFrom(self, node: ast.ImportFrom) -> int:
        scope, names = self._machine.scope, [alias.name for alias in node.names]
        target = absolute("." * node.level + (node.module or ""), scope.module.package)
        scope.module.lazy_annotations |= target == "__future__" and "annotations" in names
        is_known = True
        if target and scope.kind != "stub" and not self._is_replay:
            is_known = self._modules.load(target) is not UNKNOWN
            self.take(target, names, self._machine.site)
        for alias in node.names:
            if alias.name == "*":
                self._variables.clock += 1
                scope.stars.append((self._variables.clock, target or ""))
            else:
                value = self._imported(target, alias.name) if target and is_known else UNKNOWN
                self._variables.bind(alias.asname or alias.name, value)
        return NEXT

    def _imported(self, target: str, name: str) -> Value:
        machine, variables, scope = self._machine, self._variables, self._machine.scope
        if scope.kind == "stub":
            return Declared(target, name)
        timed = scope.at(variables.clock) if target == scope.module.spec.name else scope

        def read() -> Value:
            if not isinstance(source := variables.module_named(target), Module):
                return UNKNOWN
            submodule = self._finder.submodule(source.spec, name)
            # A package may bind the name of its submodule to something else, as `from .tqdm import tqdm` does.
            if submodule and (source is scope.module or variables.member(source, name) in (UNBOUND, UNKNOWN)):
                return variables.module(submodule)
            with machine.running(timed):
                return self._modules.attribute(source, name, "ImportError")

        return machine.force(Lazy(read)) if machine.is_own else Lazy(read, is_import=True)

    @property
    def _is_replay(self) -> bool:
        """The walk has passed this module, so its imports are done or will be."""
        scope = self._machine.scope
        return scope.module.is_scanned and scope.kind == "module" and not self._machine.context.try_blocks
