"""Runs a module for its import. Most need only their quick outline, and are interpreted only if a name is asked for."""

import contextlib

from envcheck._python.failure import Failure
from envcheck._python.finder import Spec, absolute
from envcheck._python.interpreter.definitions import summary_of
from envcheck._python.interpreter.importing import Importing
from envcheck._python.lattice import MODULE_SPEC
from envcheck._python.lookup import Lookup
from envcheck._python.machine import Machine
from envcheck._python.outline.quick import BRANCH, OPTIONAL
from envcheck._python.values import UNKNOWN, Module, Opaque, Scope
from envcheck._rules.loading import backports

_STEPS_OF_MODULE = 5000
_LARGEST_VERSION_CHECK = 40_000  # Bytes. A package checks the versions of others in a small module.


class Walk:
    def __init__(self, machine: Machine, lookup: Lookup) -> None:
        self._machine, self._variables, self._modules = machine, lookup.variables, lookup.modules
        self._installed, self._imports, self._finder = machine.installed, machine.imports, machine.installed.finder
        self._importing = Importing(machine, lookup)
        self._standard_lines: set[str] = set()  # Imports of the standard library that have passed once.

    def run_source(self, spec: Spec) -> None:
        """Interpret a module, unless it has only plain imports and they all succeed."""
        module, frame = self._variables.module(spec), self._imports.frames.current
        if self._installed.is_library(spec) and self._installed.scans.of(spec).has_new_syntax:
            self._imports.check_syntax(spec)
        if module.is_own:
            self.run_module(module)
            return
        needs = frame.needs
        with self._machine.isolated(_STEPS_OF_MODULE, depth=0):
            if not self._imports_resolve(module):
                frame.needs = needs
                self.run_module(module)

    def _imports_resolve(self, module: Module) -> bool:
        spec, known, installed = module.spec, self._standard_lines, self._installed
        scan, package = installed.scans.of(spec), spec.package
        installed.system.asked.add(f"unmet {spec.top}")
        is_unmet = spec.top in installed.requirements.unmet_in
        is_small = is_unmet and installed.system.size(spec.path) < _LARGEST_VERSION_CHECK
        module.checks_versions = is_small and all(installed.holds(spec.path, word) for word in ("version", "raise "))
        module.is_scanned = scan.is_plain and not module.checks_versions
        with self._machine.running(Scope(module, module.names)):
            lines = scan.imports.split("\n") if module.is_scanned and scan.imports else ()
            module.is_scanned &= all(line in known or self._resolves(package, line) for line in lines)
            if scan.uses:
                module.suspects = tuple({*filter(None, map(self._doubtful_part, scan.uses.split()))})
        module.is_scanned &= not module.suspects
        return module.is_scanned

    def _resolves(self, package: str, line: str) -> bool:
        target, _, names = line.lstrip(BRANCH + OPTIONAL).partition(" ")
        if not (name := absolute(target, package)):
            return True
        if line[0] == BRANCH:
            return self._is_harmless(name, names.split())
        frames, top = self._imports.frames, name.partition(".")[0]
        importer = frames.stack[-1]
        is_absent = line[0] == OPTIONAL and not self._finder.find(top)
        if is_absent and not self._imports.causes.supply.sibling(top, importer.spec):
            return True
        needs = importer.needs
        try:
            self._imports.require(name)
            frame = frames.by_name.get(name)
            # Within one package, the names that are taken from a plain module are there.
            if names and (frame is None or frame.spec.folders or frame.top != importer.top):
                self._importing.take(name, names.split(), None)
        except Failure as failure:
            return line[0] == OPTIONAL and failure.raises == Opaque("builtins.ModuleNotFoundError")
        finally:
            if line[0] == OPTIONAL:
                importer.needs = needs
        if frame and frame.spec.kind == "standard":
            self._standard_lines.add(line)
        return True

    def _is_harmless(self, name: str, names: list[str]) -> bool:
        """Whether an import would neither fail nor load anything, so that it does not matter if it is reached."""
        spec, found, running = self._finder.find(name), self._imports.frames.found, self._imports.frames.current
        if spec is None or spec.kind == "opaque":
            return False
        if spec.kind != "standard":
            if not (frame := found(name)) or frame.failure:
                return False
            # What the running import would need of another package, only its evaluation can tell.
            if spec.top not in (running.top, *backports()) and frame.needs & ~running.needs:
                return False
        parts = {each: self._finder.submodule(spec, each) if spec.kind != "standard" else None for each in names}
        is_loaded = all((each := found(part.name)) and not each.failure for part in parts.values() if part)
        return is_loaded and all(parts[each] or each == "*" or self._modules.plainly_has(spec, each) for each in names)

    def _doubtful_part(self, use: str) -> str:
        """The attribute of a dotted name, such as numpy.linalg.gone, that its module may lack."""
        if "." not in use:  # It is a sign of code that only some Pythons take.
            return use
        owner, _, name = use.rpartition(".")
        part, frame = self._doubtful_part(owner) if "." in owner else "", self._imports.frames.found(owner)
        if not (spec := None if part else self._finder.find(owner)):
            return part
        if (frame is None or frame.is_running) and spec.kind == "source":
            # To look inside would import it, or see only a part of it.
            return "" if frame or self._modules.plainly_has(spec, name) or self._finder.submodule(spec, name) else name
        has_failed = frame and frame.failure
        return name if not has_failed and self._modules.may_lack(self._variables.module(spec), name) else ""

    def evaluate(self, module: Module) -> None:
        frame = self._imports.frames.by_name.get(module.spec.name)
        if frame is None and self._machine.in_library_branch:
            return
        with self._machine.isolated(_STEPS_OF_MODULE), self._imports.untracked(), contextlib.suppress(Failure):
            if frame is None:
                self._imports.require(module.spec.name)
            if module.scope is None and module.is_scanned:
                self.run_module(module)

    def run_module(self, module: Module) -> None:
        spec = module.spec
        module.names.clear()
        module.names.born = 0
        module.starred, module.typing_blocks, module.writers = {}, [], []
        module.names.update({"__name__": spec.name, "__file__": spec.path, "__package__": module.package})
        module.names.update(dict.fromkeys(("__doc__", "__spec__", "__loader__", "__builtins__", "__path__"), UNKNOWN))
        if not module.is_own:  # A script has no spec.
            module.names["__spec__"] = self._machine.heap.new_instance(MODULE_SPEC, name=spec.name, parent=spec.package)
        module.scope = Scope(module, module.names)
        with self._machine.running(module.scope):
            try:
                self._machine.run.block([*module.outline.statements, *summary_of(spec)])
            except Failure as failure:
                if failure.is_deliberate and not (failure.fault or failure.is_clean_exit or module.is_own):
                    failure.fault = self._imports.causes.refusal(self._machine.symptom(failure), (), self._machine.site)
                raise
            finally:
                if not module.is_own:
                    module.outline.release()
