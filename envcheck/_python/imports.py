"""Walks what an import would run, across packages, and finds the first thing that would stop it."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Optional

from envcheck._native.loader import Process
from envcheck._python.abi_markers import AbiMarkers
from envcheck._python.causes import Causes, Site
from envcheck._python.extensions import Extensions
from envcheck._python.failure import Failure, TooDeepError
from envcheck._python.finder import Spec
from envcheck._python.frames import ASIDE, FAILED, NEEDED, Frame, Frames, with_room
from envcheck._python.installed import Installed
from envcheck._python.syntax import unparsed
from envcheck._rules.loading import known_names, loading_rows
from envcheck._snapshot import Skipped
from envcheck._snapshot.faults import Fault, InvalidSyntax

_NOBODY = Spec("", "opaque")
_DEEPEST = 500  # With its default recursion limit, Python itself stops at a third of this.


class Imports:
    def __init__(self, installed: Installed, process: Optional[Process], run_source: Callable[[Spec], None]) -> None:
        """`run_source` runs the body of a module, and raises `Failure` if that would."""
        self._installed, self._finder, self._run_source = installed, installed.finder, run_source
        self.frames = Frames()
        self.causes = Causes(installed, self.frames)
        self.markers = AbiMarkers(installed, self.frames)
        self.extensions = Extensions(installed, self.frames, self.markers, process, self.require)
        self.supplied: set[str] = set()  # Modules that are in sys.modules by other means than an import seen here.
        self.hooked: set[str] = set()  # Modules that are no files, and that their package is taken to make.
        self.loaded: frozenset[str] = frozenset()  # Those that a running program has already imported.
        self.unread: dict[Skipped, None] = {}  # The user's own modules that could not be parsed.
        # False once the program or start-up code has put an unknown folder on sys.path.
        self.is_path_known = not installed.interpreter.is_partial

    def start(self, name: str, needer: str = "") -> Frame:
        """Import a module into a fresh process."""
        with self.untracked(Spec("", "opaque", needer)) as frame:
            try:
                self.require(name, Site(frame.spec))
            except Failure as failure:
                frame.failure = failure
        return frame

    @contextlib.contextmanager
    def untracked(self, spec: Spec = _NOBODY) -> Iterator[Frame]:
        """What is imported meanwhile does not count among the needs of the running import."""
        stack = self.frames.stack
        stack.append(frame := Frame(spec, spec.top, steps=stack[-1].steps if stack else []))
        try:
            yield frame
        finally:
            stack.pop()

    def require(self, name: str, site: Optional[Site] = None) -> bool:
        """`import name`. False if it may or may not succeed. Without a site, a failure is only a suspicion."""
        importer, step = self.frames.stack[-1], FAILED
        self._installed.system.asked.add(name)
        try:
            is_sure, step = self._require(name, importer, site), NEEDED if importer.top else ASIDE
            return is_sure
        finally:
            importer.steps.append((step, name, importer.needs))

    def _require(self, name: str, importer: Frame, site: Optional[Site]) -> bool:
        if name in self.supplied:
            return False
        if (frame := self.frames.by_name.get(name)) and self._reenter(frame, importer):
            return True
        parent = name.rpartition(".")[0]
        if parent and not self.require(parent, site):
            return False
        if (frame := self.frames.by_name.get(name)) is None:
            spec = self._finder.find(name) or (None if parent else self.causes.supply.sibling(name, importer.spec))
            if spec is None:
                return self._missing(name, site)
            frame = self.execute(spec)
        importer.needs |= frame.needs
        if frame.spec.kind in ("opaque", "standard") and not frame.failure:
            frame.is_imported = frame.spec.kind == "standard" or not parent
            return frame.is_imported
        if frame.top != importer.top and not parent:
            self.extensions.note_import(importer.top, frame.top)
        if frame.failure and not (self.is_loaded(name) or self.extensions.rescues(importer.top, frame.failure.fault)):
            raise frame.failure.again()
        return frame.failure is None

    def is_loaded(self, name: str) -> bool:
        """The guard's verdict then holds only for starts that have the module too."""
        self._installed.system.watched.loaded_modules.update(self.loaded.intersection([name]))
        return name in self.loaded

    def set_path(self, path: Sequence[str]) -> None:
        self._finder.set_path(path)
        for frame in self.frames.by_name.values():
            self._finder.keep(frame.spec)

    def doubt_rivals(self, folders: Iterable[str]) -> None:
        """These folders may or may not come first on the path, so a module that another has too is unknown."""
        finder = self._finder
        for folder in folders:
            others = [each for each in finder.path if each != folder]
            names = {entry.partition(".")[0] for entry in finder.listing(folder)}
            for name in filter(str.isidentifier, names - self.frames.by_name.keys()):
                specs = (finder.search(name, places) for places in (others, [folder]))
                if all(spec and spec.kind != "namespace" for spec in specs):
                    self.supplied.update([name] if (first := finder.find(name)) and first.kind != "standard" else ())

    def _missing(self, name: str, site: Optional[Site]) -> bool:
        if self.is_loaded(name):
            return False
        if "." in name:
            package = self._finder.find(name.rpartition(".")[0])
            if package is None or self.causes.supply.makes_submodules(package):
                self.hooked.add(name)
                return False
        elif not self.is_path_known:
            row = known_names().get(("", name))
            if not (row and row.package in self._installed.distributions.by_name):
                return False
        if failure := self.causes.missing_module(name, site) if site else Failure("ModuleNotFoundError"):
            raise failure
        return False

    def _reenter(self, frame: Frame, importer: Frame) -> bool:
        """The quick way through `require`, for the many imports of a module that has not failed so far."""
        if frame.spec.kind in ("opaque", "standard"):
            return frame.is_imported
        if frame.failure or (frame.parent and not frame.is_imported and not self._reenter(frame.parent, importer)):
            return False
        if frame.is_running:
            frame.is_reentered |= not f"{importer.spec.name}.".startswith(f"{frame.spec.name}.")
        elif not frame.is_imported and (frame.parent is None or frame.parent.is_imported):
            frame.is_imported = True
            frame.needs |= frame.parent.needs if frame.parent else 0
        if frame.top != importer.top:
            self.extensions.note_import(importer.top, frame.top)
        importer.needs |= frame.needs
        return True

    def execute(self, spec: Spec) -> Frame:
        frames = self.frames
        if len(frames.stack) > _DEEPEST:
            raise TooDeepError(f"its imports nest more than {_DEEPEST} deep, at {spec.name}")
        needs = 0 if spec.kind in ("opaque", "standard") else frames.bit(spec.top)
        frame = Frame(spec, spec.top, needs, frames.by_name.get(spec.name.rpartition(".")[0]))
        frames.by_name[spec.name] = frame
        earlier = len(frames.by_name)
        frames.stack.append(frame)
        try:
            with_room(lambda: self._run(spec))
        except Failure as failure:
            frame.failure = failure.with_traceback(None)
            frames.effects.add(spec.name)
        finally:
            frames.stack.pop()
            frame.is_running, frame.steps = False, []
        if frame.failure and frame.is_reentered:
            # Whatever imported this module in a circle took its success for granted.
            later = list(frames.by_name.items())[earlier:]
            for name in [name for name, other in later if not other.failure]:
                del frames.by_name[name]
        return frame

    def _run(self, spec: Spec) -> None:
        installed = self._installed
        for row in installed.rows_for(spec) if spec.name in loading_rows() else ():
            for name in row.imports:
                self.require(name, Site(spec))
            self.extensions.open_listed(row)
            self.causes.enforce(row, spec)
            for name in filter(self._finder.find, row.then_imports):
                self.require(name, Site(spec))
        if spec.kind == "extension":
            self.extensions.open(spec.path, "ImportError")
        elif spec.kind == "source":
            # The guard looks only at the modules that its program loads. To replace another changes its folder.
            installed.system.watch(spec.path.rpartition(os.sep)[0])
            if self.causes.own_tops or not installed.is_library(spec):
                installed.system.watch(spec.path)
            if not installed.is_library(spec):
                self.check_syntax(spec)
            installed.sources_run.setdefault(spec.top, {})[spec.path] = spec
            self.markers.check(spec.path)
            self._run_source(spec)

    def check_syntax(self, spec: Spec) -> None:
        installed = self._installed
        judge = functools.cache(lambda: unparsed(installed.system, spec.path, installed.interpreter.version))
        if installed.system.memo("valid", spec.path, lambda: not judge()) or not (problem := judge()):
            return None
        if not (error := problem.error):
            self.unread[Skipped(spec.path, problem.why, asked=True)] = None
            return self.frames.note_effect(spec.name)
        name = type(error).__name__
        cause = InvalidSyntax(installed.file(spec), f"{name}: {error.msg}", problem.why, error.lineno)
        raise Failure(name, Fault(cause))
