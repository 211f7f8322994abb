"""Follows a program from its start, and then the functions of its own that no followed call has reached."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator

from envcheck._python.engine import Engine
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec
from envcheck._python.frames import Frame
from envcheck._python.interpreter.bodies import STEPS_OF_PROGRAM
from envcheck._python.machine import Doubt
from envcheck._python.outline import Outline
from envcheck._python.outline.effects import last_name, only_raises
from envcheck._python.outline.parsing import parse
from envcheck._python.starts import Start
from envcheck._python.values import MORE, UNKNOWN, Arguments, Function, Module, Scope, Suspended
from envcheck._snapshot.faults import Fault
from envcheck._snapshot.programs import Coverage


def may_forgive(source: str, line: int) -> bool:
    """Whether the code around that line may go on after an exception from it."""
    for node in (node for statement in parse(source) or () for node in ast.walk(statement)):
        if isinstance(node, (ast.Try, ast.With)) and node.lineno <= line <= (node.body[-1].end_lineno or 0):
            if isinstance(node, ast.Try) and not all(only_raises(handler.body) for handler in node.handlers):
                return True
            if isinstance(node, ast.With) and "suppress" in (last_name(item.context_expr) for item in node.items):
                return True
    return False


class Program:
    def __init__(self, engine: Engine, start: Start) -> None:
        self._engine, self._machine, self._start = engine, engine.machine, start
        spec = Spec(start.name, "source", start.path)
        outline = engine.installed.outlines_by_path[start.path] = Outline(lambda: start.text)
        self._main = Module(spec, outline, is_own=True, started_in=start.package)
        self.frame = Frame(spec, spec.top)
        self.has_ended = True  # It came to its last line, or to the end of the command that a library has started.

    def follow(self) -> list[Fault]:
        """All that may stop it, for a program that the caller has named."""
        coverage, entry_points = self._machine.coverage, self._start.entry_points
        self._machine.is_named = True
        if (args := self._start.args) is not None:
            self._engine.models.standard.constants["sys.argv"] = self._machine.heap.new_list((self._start.path, *args))
            self._machine.may_hold_secrets = bool(args)
        with self._running():
            for module, attribute in entry_points:
                self._attempt(functools.partial(self._enter, module, attribute))
            self._call_each(coverage.routes.keys, Doubt.NONE if entry_points else Doubt.BRANCH)
            self._call_each(coverage.handed_over.keys, Doubt.BRANCH)
            self._call_each(coverage.defined.values, Doubt.UNCALLED)
        return self._engine.judge.faults()

    def follow_from(self, line: int) -> list[Fault]:
        """What will certainly stop a program that is running at that line of its file."""
        engine = self._engine
        engine.bodies.start_at, engine.bodies.was_path_known = (self._start.path, line), engine.imports.is_path_known
        engine.machine.folder.move_to(UNKNOWN)  # The verdict is cached for a start from any folder.
        with self._running():
            return [] if engine.bodies.start_at else engine.judge.faults(only_certain=True)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        engine, main, imports = self._engine, self._main, self._engine.imports
        imports.causes.own_tops.add(main.spec.top)
        engine.installed.sources_run.setdefault(main.spec.top, {})[main.spec.path] = main.spec
        engine.lookup.variables.modules[main.spec.name] = main
        imports.frames.by_name[main.spec.name] = self.frame
        engine.finder.keep(main.spec)
        imports.doubt_rivals(self._start.last_folders)
        self._machine.steps, self._machine.context.limit = 0, STEPS_OF_PROGRAM
        imports.frames.stack.append(self.frame)
        try:
            if main.package:
                self._attempt(lambda: engine.lookup.modules.load(main.package))
            if main.spec.path.endswith(".py"):
                self._attempt(lambda: imports.check_syntax(main.spec))
            try:
                engine.walk.run_module(main)
            except Failure as failure:
                self.has_ended = failure.is_clean_exit and not failure.steps[0].module.is_own
            self.frame.is_running = False
            yield
        finally:
            imports.frames.stack.pop()

    def _attempt(self, work: Callable[[], object]) -> None:
        with self._machine.running(self._main.scope or Scope(self._main, self._main.names)):
            try:
                work()
            except Failure as failure:
                self._engine.judge.record(failure)

    def _enter(self, module: str, attribute: str) -> None:
        value = self._engine.lookup.modules.load(module)
        for name in attribute.split("."):
            value = self._engine.lookup.attributes.get(value, name)
        if isinstance(value, Function):
            self._call(value, Arguments() if not value.signature.names else None)

    def _call_each(self, functions: Callable[[], Iterable[Function]], doubt: Doubt) -> None:
        """To call one may add others."""
        machine, heap, seen = self._machine, self._machine.heap, set()
        while pending := [each for each in functions() if each.node not in seen]:
            for function in pending:
                is_new = function.node not in seen and function.node not in machine.coverage.functions
                seen.add(function.node)
                if is_new:
                    heap.begin()
                    with machine.doubting(doubt), machine.imports.untracked(self.frame.spec) as frame:
                        self._attempt(functools.partial(self._call, function, None))
                    writes = heap.roll_back()
                    if doubt != Doubt.UNCALLED:
                        # A route may run after another has set a variable, as a lifespan does with its model.
                        heap.merge([(writes, None), ({}, None)])
                    self.frame.needs |= frame.needs if doubt == Doubt.NONE else 0

    def _call(self, function: Function, arguments: Arguments | None) -> None:
        arguments = arguments or Arguments((MORE,), {MORE: UNKNOWN})
        if function.owner and function.signature.positional[:1] == ("self",):
            instance = self._machine.heap.new_instance(function.owner, is_exact=False)
            instance.attributes[MORE] = UNKNOWN
            arguments = arguments.after(instance)
        if isinstance(result := self._engine.call(function, arguments), Suspended):
            result.resume()

    def coverage(self) -> Coverage:
        coverage, installed = self._machine.coverage, self._engine.installed
        specs = filter(None, map(installed.finder.find, coverage.imported))
        modules = tuple(spec.name for spec in specs if installed.is_library(spec))
        uses = tuple(sorted({*coverage.uses, *modules, *self._engine.imports.hooked} - {""}))
        return Coverage(modules=modules, uses=uses)
