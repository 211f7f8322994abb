"""Runs Python statements over abstract values, and keeps the namespace of each module that it has run.

`Evaluator` is built in layers, a file for each. A layer uses those before it, and reaches later ones only through the
abstract methods that it declares:

    state, names, modules, importing, classes, annotations, attributes, calls, containers, builtin_calls,
    environment, standard, listed, loads, expressions, definitions, handlers, statements, bodies

`effects`, `operators` and `signatures` hold plain functions.
"""

from __future__ import annotations

import contextlib

from envcheck._native.loader import Process
from envcheck._python.evaluator.bodies import Bodies
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec, absolute
from envcheck._python.imports import Imports
from envcheck._python.installed import Installed
from envcheck._python.scanner import BRANCH, OPTIONAL
from envcheck._python.values import UNKNOWN, Module, Opaque, Scope
from envcheck._rules.loading import backports

_STEPS_OF_MODULE = 5000
_LARGEST_VERSION_CHECK = 40_000  # Bytes. A package checks the versions of others in a small module.


class Evaluator(Bodies):
    def __init__(self, installed: Installed, process: Process | None) -> None:
        super().__init__(installed, Imports(installed, process, self._run_source))
        self.found, self.loads, self.written, self.written_anywhere = [], [], set(), set()
        self._doubted: dict[str, str] = {}
        self._standard_lines: set[str] = set()  # Imports of the standard library that have passed once.

    def _run_source(self, spec: Spec) -> None:
        """Evaluate a module, unless the scanner finds only plain imports in it and they all succeed."""
        module, frame = self.module(spec), self.imports.frames.current
        if module.is_own:
            self.run_module(module)
            return
        needs = frame.needs
        with self.isolated(_STEPS_OF_MODULE, depth=0):
            if not self._passes(module):
                frame.needs = needs
                self.run_module(module)

    def _passes(self, module: Module) -> bool:
        spec, known = module.spec, self._standard_lines
        scan, package = self.installed.scans.of(spec), spec.package
        module.checks_versions = spec.top in self.installed.requirements.unmet_in and self._may_check_versions(spec)
        module.is_scanned = scan.is_plain and not module.checks_versions
        with self.running(Scope(module, module.names)):
            for line in scan.imports.split("\n") if module.is_scanned and scan.imports else ():
                if line not in known and not self._passes_line(package, line):
                    module.is_scanned = False
                    break
            if scan.uses:
                module.suspects = tuple({*filter(None, map(self._doubtful_part, scan.uses.split()))})
        module.is_scanned &= not module.suspects
        return module.is_scanned

    def _passes_line(self, package: str, line: str) -> bool:
        target, _, names = line.lstrip(BRANCH + OPTIONAL).partition(" ")
        if not (name := absolute(target, package)):
            return True
        if line[0] == BRANCH:
            return self._is_harmless(name, names.split())
        frames, top = self.imports.frames, name.partition(".")[0]
        importer = frames.stack[-1]
        if line[0] == OPTIONAL and self.finder.lacks(top) and not self.imports.causes.sibling(top, importer.spec):
            self.installed.system.watched.optional_names.setdefault(top, []).append(importer.spec.name)
            return True
        needs = importer.needs
        try:
            self.imports.require(name)
            frame = frames.by_name.get(name)
            # Within one package, the names that are taken from a plain module are there.
            if names and (frame is None or frame.spec.folders or frame.top != importer.top):
                self.import_names(name, names.split(), None)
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
        spec, frames = self.finder.find(name), self.imports.frames.by_name
        if spec is None or spec.kind == "opaque":
            return False
        if spec.kind != "standard" and (name not in frames or frames[name].failure):
            return False
        # What the running import would need of another package, only its evaluation can tell.
        running = self.imports.frames.current
        if (
            spec.kind != "standard"
            and spec.top not in (running.top, *backports())
            and frames[name].needs & ~running.needs
        ):
            return False
        parts = (self.finder.submodule(spec, each) if spec.kind != "standard" else None for each in names)
        return all(
            part.name in frames and not frames[part.name].failure
            if part
            else each == "*" or self.plainly_has(spec, each)
            for each, part in zip(names, parts)
        )

    def _may_check_versions(self, spec: Spec) -> bool:
        source = self.installed.system.read(spec.path) or b""
        return len(source) < _LARGEST_VERSION_CHECK and b"version" in source and b"raise " in source

    def _doubtful_part(self, use: str) -> str:
        """The attribute of a dotted name, such as numpy.linalg.gone, that its module may lack."""
        if use not in self._doubted:
            owner, _, name = use.rpartition(".")
            self._doubted[use] = part = self._doubtful_part(owner) if "." in owner else ""
            frame = self.imports.frames.by_name.get(owner)
            spec = None if part else self.finder.find(owner)
            if spec and (frame is None or frame.is_running) and spec.kind == "source":
                # To look inside would import it, or see only a part of it.
                del self._doubted[use]
                is_there = self.plainly_has(spec, name) or self.finder.submodule(spec, name)
                return "" if is_there or frame else name
            if spec and not (frame and frame.failure) and self.may_lack(self.module(spec), name):
                self._doubted[use] = name
        return self._doubted[use]

    def evaluate(self, module: Module) -> None:
        frame = self.imports.frames.by_name.get(module.spec.name)
        if frame is None and self.in_library_branch:
            return
        with self.isolated(_STEPS_OF_MODULE), self.imports.untracked(Spec("", "opaque")), contextlib.suppress(Failure):
            if frame is None:
                self.imports.require(module.spec.name)
            if module.scope is None and module.is_scanned:
                self.run_module(module)

    def run_module(self, module: Module) -> None:
        spec = module.spec
        module.names.clear()
        module.names.born = 0
        module.starred, module.typing_blocks, module.writers = {}, [], []
        module.names.update(__name__=spec.name, __file__=spec.path, __package__=module.package, __doc__=UNKNOWN)
        module.names.update(dict.fromkeys(("__spec__", "__loader__", "__builtins__", "__path__"), UNKNOWN))
        module.scope = Scope(module, module.names)
        with self.running(module.scope):
            try:
                self.block(self.summary(module).statements)
            except Failure as failure:
                if failure.is_deliberate and not (failure.fault or failure.is_clean_exit or module.is_own):
                    failure.fault = self.imports.causes.refusal(failure.symptom, (), self.site)
                raise
            finally:
                self.summary(module).release()
