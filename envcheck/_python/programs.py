"""Follows a program from its start, and then the functions of its own that no followed call has reached."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterable
from math import inf

from envcheck._python.engine import Engine
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec
from envcheck._python.frames import Frame
from envcheck._python.interpreter.bodies import STEPS_OF_PROGRAM
from envcheck._python.machine import Doubt
from envcheck._python.models.command_line import Word
from envcheck._python.outline import Outline, last_name, only_raises, parse
from envcheck._python.starts import Start
from envcheck._python.values import HOLE, MORE, UNKNOWN, Arguments, Function, Module, Scope, Suspended
from envcheck._snapshot import Coverage, Fault, Skipped

_LARGEST_APPLICATION = 800_000  # Bytes of source.
_STEPS_OF_UNCALLED = 10_000  # They give only notes, and in a large project they would take most of the time.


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
        self.engine, self._machine, self._start = engine, engine.machine, start
        spec = Spec(start.name, "source", start.path)
        outline = engine.installed.outlines_by_path[start.path] = Outline(lambda: start.text)
        self._main = Module(spec, outline, is_own=True, started_in=start.package)
        self.frame = Frame(spec, spec.top)
        self.has_ended = True  # It came to its last line, or to the end of the command that a library has started.
        if start.args is not None:
            words = (Word(word) if HOLE in word else word for word in start.args)
            argv = self._machine.heap.new_list((start.typed or start.path, *words))
            engine.models.standard.constants["sys.argv"] = argv
            engine.machine.may_hold_secrets = bool(start.args)

    def follow(self) -> list[Fault]:
        """All that may stop it, for a program that the caller has named."""
        coverage, entry_points = self._machine.coverage, self._start.entry_points
        self._machine.is_named = True
        self._adopt(self._start.application)
        self._run()
        for module, attribute in entry_points:
            self._attempt(functools.partial(self._enter, module, attribute))
        self._call_each(coverage.routes.keys, Doubt.NONE if entry_points else Doubt.BRANCH)
        self._call_each(lambda: filter(coverage.handed_over.get, coverage.handed_over), Doubt.BRANCH)
        if not self.engine.models.standard.command_line.takes_defaults:
            main_first = functools.partial(sorted, coverage.defined.values(), key=lambda it: it.module != self._main)
            self._call_each(main_first, Doubt.UNCALLED, _STEPS_OF_UNCALLED)
        self.engine.imports.frames.stack.pop()
        return self.engine.judge.faults()

    def _adopt(self, package: str) -> None:
        """A module of the program is read whole, which would take too long for a framework."""
        imports, spec = self.engine.imports, self.engine.finder.find(package) if package else None
        if spec and (owner := self.engine.installed.owner(spec)) and self.engine.installed.is_library(spec):
            sizes = (size for path, (_, size) in owner.record().items() if path.endswith(".py"))
            if sum(map(int, filter(str.isdecimal, sizes))) <= _LARGEST_APPLICATION:
                imports.causes.own_tops.add(package)
            else:
                why = "so large a package is followed only as far as the arguments and its files decide"
                imports.unread[Skipped(f"the whole main path of {package}", why, asked=True)] = None

    def follow_from(self, line: int) -> None:
        """For a program that is running at that line of its file, so that only what comes after it counts."""
        engine = self.engine
        engine.bodies.start_at, engine.bodies.was_path_known = (self._start.path, line), engine.imports.is_path_known
        engine.machine.folder.move_to(UNKNOWN)  # The verdict is cached for a start from any folder.
        self._run()
        engine.imports.frames.stack.pop()

    def covers(self, other: Program) -> bool:
        """Whether this run, which knows less of the arguments, has gone wherever the other has and found no more."""
        return self._visited() >= other._visited() and self.doubts() <= other.doubts()

    def doubts(self) -> set[object]:
        return {*(fault.cause for fault in self.engine.judge.faults()), *self._machine.coverage.demands}

    def _visited(self) -> set[object]:
        coverage, imports = self._machine.coverage, self.engine.imports
        own = (function for node, function in coverage.defined.items() if node in coverage.functions)
        return {imports.is_path_known, *imports.frames.by_name, *((each.module.name, each.name) for each in own)}

    def options_on_way(self, fault: Fault) -> tuple[str, ...]:
        """The options that the program's tests read on its way to the fault, or else those that it passes along."""
        flags = self.engine.models.standard.command_line.flags
        tested: list[ast.AST] = []
        passed: list[ast.AST] = []
        for call in (call for call in fault.calls if call.is_own and fault.certainty in ("default", "optional")):
            outline = self.engine.installed.outlines_by_path[call.file.path]
            for node in (node for statement in parse(outline.text) or () for node in ast.walk(statement)):
                if isinstance(node, ast.stmt) and node.lineno <= call.line <= (node.end_lineno or 0):
                    test = getattr(node, "test", None) or getattr(node, "subject", None)
                    tested += ast.walk(test) if test else ()
                    passed += () if hasattr(node, "body") else ast.walk(node)
        names = ([last_name(each) for each in nodes if isinstance(each, ast.expr)] for nodes in (tested, passed))
        named = ([flags[name] for name in each if name in flags] for each in names)
        return tuple(dict.fromkeys(next(filter(None, named), [])))

    def _run(self) -> None:
        """The program's frame stays on the stack of imports, for the calls that come after its last line."""
        engine, main, imports = self.engine, self._main, self.engine.imports
        imports.causes.own_tops.add(main.spec.top)
        engine.installed.sources_run.setdefault(main.spec.top, {})[main.spec.path] = main.spec
        engine.lookup.variables.modules[main.spec.name] = main
        imports.frames.by_name[main.spec.name] = self.frame
        engine.finder.keep(main.spec)
        imports.doubt_rivals(self._start.last_folders)
        self._machine.steps, self._machine.context.limit = 0, STEPS_OF_PROGRAM
        imports.frames.stack.append(self.frame)
        if main.package:
            self._attempt(lambda: engine.lookup.modules.load(main.package))
        if main.spec.path.endswith(".py"):
            self._attempt(lambda: imports.check_syntax(main.spec))
        try:
            engine.walk.run_module(main)
        except Failure as failure:
            self.has_ended = failure.is_clean_exit and not failure.steps[0].module.is_own
        self.frame.is_running = False

    def _attempt(self, work: Callable[[], object]) -> None:
        with self._machine.running(self._main.scope or Scope(self._main, self._main.names)):
            try:
                work()
            except Failure as failure:
                self.engine.judge.record(failure)

    def _enter(self, module: str, attribute: str) -> None:
        value = self.engine.lookup.modules.load(module)
        for name in attribute.split("."):
            value = self.engine.lookup.attributes.get(value, name)
        if isinstance(value, Function):
            self._call(value, Arguments() if not value.signature.names else None)

    def _call_each(self, functions: Callable[[], Iterable[Function]], doubt: Doubt, steps: float = inf) -> None:
        """To call one may add others."""
        machine, heap, untracked, seen = self._machine, self._machine.heap, self.engine.imports.untracked, set()
        end = machine.steps + steps
        while pending := [each for each in functions() if each.node not in seen]:
            for function in pending:
                is_new = function.node not in seen and function.node not in machine.coverage.functions
                seen.add(function.node)
                # What an installed application leaves uncalled is no concern of its user's.
                is_left_out = doubt and self.engine.installed.is_library(function.module.spec)
                if is_new and machine.steps < end and not is_left_out:
                    with heap.undone() as writes, machine.doubting(doubt), untracked(self.frame.spec) as frame:
                        self._attempt(functools.partial(self._call, function, None))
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
        if isinstance(result := self.engine.call(function, arguments), Suspended):
            result.resume()

    def coverage(self) -> Coverage:
        coverage, installed = self._machine.coverage, self.engine.installed
        specs = filter(None, map(installed.finder.find, coverage.imported))
        modules = tuple(spec.name for spec in specs if installed.is_library(spec))
        uses = tuple(sorted({*coverage.uses, *modules, *self.engine.imports.hooked} - {""}))
        demands = tuple(each for each in coverage.demands if each.need)
        choice = HOLE if len(coverage.choices) > 1 else next(iter(coverage.choices), None)
        return Coverage(modules=modules, uses=uses, demands=demands, choice_of_cards=choice)
