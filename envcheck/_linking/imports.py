"""Walks what an import would run, across packages, and finds the first thing that would stop it."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from envcheck._linking.causes import Causes
from envcheck._linking.extensions import Extensions
from envcheck._linking.failure import ImportFailure
from envcheck._linking.modules import Finder, Module
from envcheck._linking.names import Names
from envcheck._linking.reading import Reading
from envcheck._linking.sources import Sources
from envcheck._native.loader import Process
from envcheck._packages.distributions import Distribution, Distributions
from envcheck._packages.requirements import Requirements
from envcheck._rules.loading import Loading, dropped_from_python, known_names, loading_rows
from envcheck._rules.versions import dotted, satisfies
from envcheck._snapshot.faults import Fault
from envcheck._snapshot.linking import File
from envcheck._snapshot.packages import normalise
from envcheck._system import System

_DEEPEST = 150  # Python's own recursion limit stops a chain of imports at about this depth.
_FRAMES_PER_IMPORT = 25
_SYSTEMS = {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}


@dataclass
class Frame:
    """One module's import, running or done."""

    module: Module
    top: str
    needs: int  # A bit for each top-level module and library without which it would fail.
    failure: ImportFailure | None = None
    exact: bool = False  # Whether it is being read from its syntax tree.
    running: bool = True
    reentered: bool = False
    parent: Frame | None = None
    settled: bool = False  # It and its parents have succeeded, and `needs` includes theirs.


class Walk:
    def __init__(self, system: System, finder: Finder, distributions: Distributions, process: Process | None) -> None:
        self.system = system
        self.finder = finder
        self.distributions = distributions
        self.sources = Sources(system, finder, dropped_from_python(finder.interpreter.version))
        self.names = Names(system, finder, self.sources, self._version_for_table)
        self.requirements = Requirements(finder.interpreter, distributions)
        self.causes = Causes(self)
        self.extensions = Extensions(self, process)
        self.frames: dict[str, Frame] = {}
        self.sources_run: dict[str, dict[str, None]] = {}  # The paths of each top-level package's modules.
        self.patched: set[str] = set()  # Attributes that some module assigns to.
        self.deferred: dict[Fault, None] = {}  # Faults that let the import go on.
        self.asked_versions: set[str] = set()  # Distributions whose version some module reads.
        self._bits: dict[str, int] = {}
        self._stack: list[Frame] = []
        self._reading = Reading(self)
        self._modules_in_table = {module for module, _ in known_names()}
        interpreter = finder.interpreter
        self.constants: dict[str, Any] = {
            "sys.version_info": (*interpreter.version, "final", 0),
            "sys.platform": interpreter.platform,
            "sys.implementation.name": interpreter.implementation,
            "os.name": "nt" if interpreter.platform == "win32" else "posix",
            "typing.TYPE_CHECKING": False,
            "typing_extensions.TYPE_CHECKING": False,
            **({"platform.system()": _SYSTEMS[interpreter.platform]} if interpreter.platform in _SYSTEMS else {}),
        }

    @property
    def frame(self) -> Frame:
        return self._stack[-1]

    def running(self) -> list[str]:
        return [frame.module.name for frame in self._stack]

    def defer(self, fault: Fault, symptom: str | None) -> None:
        """`symptom` is what the main use of a package that swallows the fault raises; None if nothing does."""
        cause = replace(fault.cause, symptom=symptom or fault.cause.symptom)
        self.deferred[replace(fault, cause=cause, deferred=True, main_use=symptom is not None)] = None

    def bit(self, name: str) -> int:
        return 1 << self._bits.setdefault(name, len(self._bits))

    def needed(self, needs: int) -> list[str]:
        return [name for name, bit in zip(self._bits, reversed(f"{needs:b}")) if bit == "1"]

    def start(self, name: str, needer: str = "") -> Frame:
        """Import a module into a fresh process."""
        frame = Frame(Module("", "opaque", needer), "", 0, exact=True)
        self._stack.append(frame)
        try:
            with _deep_recursion():
                self.require(name, None)
        except ImportFailure as failure:
            frame.failure = failure
        finally:
            self._stack.pop()
        return frame

    def run_script(self, path: str) -> Frame:
        with _deep_recursion():
            return self._execute(Module("__main__", "source", path), exact=True)

    def require(self, name: str, line: int | None) -> bool:
        """`import name` in the running module. False if it may or may not succeed."""
        importer = self._stack[-1]
        if (frame := self.frames.get(name)) and self._reenter(frame, importer):
            return True
        parent = name.rpartition(".")[0]
        if parent and not self.require(parent, line):
            return False
        if (frame := self.frames.get(name)) is None:
            module = self.finder.find(name) or (None if parent else self.causes.sibling(name))
            if module is None:
                return self._fail(self.causes.missing_module(name, line))
            if len(self._stack) > _DEEPEST:
                return False
            frame = self._execute(module)
        importer.needs |= frame.needs
        if frame.module.kind == "opaque" and not frame.failure:
            frame.settled = not (parent or frame.running)
            return bool(frame.module.path) or not parent
        if frame.top != importer.top and not parent:
            self.extensions.note_import(importer.top, frame.top)
        if frame.failure and not self.extensions.rescues(importer.top, frame.failure.fault):
            raise frame.failure.with_traceback(None)
        return frame.failure is None

    def _reenter(self, frame: Frame, importer: Frame) -> bool:
        """The quick way through `require`, for the many imports of a module that has not failed so far."""
        if frame.module.kind == "opaque":
            return frame.settled
        if frame.failure or (frame.parent and not frame.settled and not self._reenter(frame.parent, importer)):
            return False
        if frame.running:
            frame.reentered = frame.reentered or not f"{importer.module.name}.".startswith(f"{frame.module.name}.")
        elif not frame.settled and (frame.parent is None or frame.parent.settled):
            frame.settled = True
            frame.needs |= frame.parent.needs if frame.parent else 0
        if frame.top != importer.top:
            self.extensions.note_import(importer.top, frame.top)
        importer.needs |= frame.needs
        return True

    def require_names(self, target: str, names: Iterable[str], line: int | None) -> bool:
        """`from target import names`."""
        sure = self.require(target, line)
        module = self.finder.find(target)
        if module is None:
            return False
        if module.kind == "opaque" and target not in self._modules_in_table:
            return sure and bool(module.path or target in self.finder.interpreter.built_in)
        foreign = target.partition(".")[0] != self._stack[-1].top
        for name in names if foreign or module.folders else ():
            if module.folders and self.finder.may_hold(module, name) and self.finder.find(f"{target}.{name}"):
                sure &= self._require_submodule(module, name, line)
            elif foreign and name != "*":
                found = self.names.has(module, name)
                if found is False:
                    self._fail(self.causes.missing_name(module, name, line, "ImportError"))
                sure &= bool(found)
            elif name in self.distributions.extension_names and (lost := self.causes.lost_extension(module, name)):
                raise lost
        return sure

    def _require_submodule(self, package: Module, name: str, line: int | None) -> bool:
        try:
            return self.require(f"{package.name}.{name}", line)
        except ImportFailure:
            if package.name in self.running() or self.names.is_submodule(package, name):
                raise
            return True

    def read_attribute(self, owner: str, name: str, line: int | None) -> bool:
        """`owner.name`, where the owner is a module. True if the result is a module too."""
        module = self.finder.find(owner)
        if module is None or owner.partition(".")[0] == self.frame.top:
            return False
        if self.names.has(module, name) is False:
            self._fail(self.causes.missing_name(module, name, line, "AttributeError"))
        return self.names.is_submodule(module, name)

    def refusal(self, raises: str, text: str, consulted: Sequence[str], line: int) -> ImportFailure:
        return self.causes.refusal(raises, text, consulted, line)

    @staticmethod
    def _fail(failure: ImportFailure | None) -> bool:
        if failure:
            raise failure
        return False

    def _execute(self, module: Module, exact: bool = False) -> Frame:
        top = module.name.partition(".")[0]
        needs, parent = self.bit(top) if module.kind != "opaque" else 0, module.name.rpartition(".")[0]
        frame = self.frames[module.name] = Frame(module, top, needs, exact=exact, parent=self.frames.get(parent))
        earlier = len(self.frames)
        self._stack.append(frame)
        try:
            self._run(frame)
        except ImportFailure as failure:
            frame.failure = failure
        except RecursionError:
            pass  # An expression nested too deeply to follow.
        finally:
            self._stack.pop()
            frame.running = False
        if frame.failure and frame.reentered:
            # Whatever imported this module in a circle took its success for granted.
            for name in [name for name in list(self.frames)[earlier:] if not self.frames[name].failure]:
                del self.frames[name]
        return frame

    def _run(self, frame: Frame) -> None:
        module = frame.module
        for row in self.rows_for(module) if module.name in loading_rows() else ():
            for name in row.imports:
                self.require(name, None)
            self.extensions.open_listed(row)
            self.causes.enforce(row)
            for name in filter(self.finder.find, row.then_imports):
                self.require(name, None)
        if module.kind == "extension":
            self.extensions.open_module(module)
        elif module.kind == "source":
            if not module.path.startswith(self.distributions.folders):
                self.system.watch(module.path)  # The user's own code changes without any install.
            self.sources_run.setdefault(frame.top, {})[module.path] = None
            self.causes.check_stamps(module.path)
            self._reading.run(frame)

    def rows_for(self, module: Module) -> list[Loading]:
        candidates = loading_rows().get(module.name, ())
        owner = self.owner(module) if candidates else None
        return [
            row for row in candidates if not row.versions or satisfies(owner.version if owner else None, row.versions)
        ]

    def owner(self, module: Module) -> Distribution | None:
        return self.distributions.owner(module.path) or self.distributions.editable(module.name.partition(".")[0])

    def file(self, module: Module) -> File:
        owner = self.owner(module)
        folder = next((f for f in self.finder.interpreter.path if module.path.startswith(f + os.sep)), "")
        return File(module.path, owner.name if owner else None, self.finder.interpreter.via(folder))

    def version_of_module(self, name: str) -> str | None:
        module = self.finder.find(name)
        owner = self.owner(module) if module and module.kind != "opaque" else None
        is_main = owner and name.replace(".", "/") in (*owner.modules[:1], *owner.contents["roots"][:1])
        return owner.version if owner and is_main else None

    def version_of_distribution(self, name: str) -> str | None:
        self.asked_versions.add(normalise(name))
        distribution = self.distributions.by_name.get(normalise(name))
        return distribution.version if distribution else None

    def _version_for_table(self, module: Module, package: str) -> str | None:
        if package == "python":
            return dotted(self.finder.interpreter.version)
        owner = self.owner(module)
        return owner.version if owner and owner.name == package else None


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _DEEPEST * _FRAMES_PER_IMPORT)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
