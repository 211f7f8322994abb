"""Runs a block of statements. Most of a library's module or class is put off until one of its names is read."""

import ast
import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Optional

from envcheck._python.failure import Failure
from envcheck._python.interpreter.definitions import Definitions
from envcheck._python.interpreter.handlers import Handlers
from envcheck._python.interpreter.importing import Importing
from envcheck._python.interpreter.statements import Statements
from envcheck._python.judge import Judge
from envcheck._python.lookup import Lookup
from envcheck._python.machine import Doubt
from envcheck._python.models import Models
from envcheck._python.outline import Definition, code_of, writes_namespace
from envcheck._python.outline.effects import DEFINITIONS, NEXT, RETURN, effects_of, last_name
from envcheck._python.unseen import Unseen
from envcheck._python.values import UNBOUND, UNKNOWN, Collection, Dict, Lazy, Module, Scope, Value
from envcheck._snapshot import Skipped

_STEPS_OF_STATEMENT = 40_000
STEPS_OF_PROGRAM = 150_000
_BIND_ALWAYS = (ast.Assign, ast.AnnAssign, *DEFINITIONS)
# A statement with one of these words may decide what is imported, or whether the import fails.
_DECIDING = frozenset(["import", "raise", "import_module", "__import__", "exit", "modules", "environ", "TYPE_CHECKING"])


class Bodies:
    def __init__(self, judge: Judge, unseen: Unseen, lookup: Lookup, models: Models) -> None:
        machine, self._judge, self._unseen, self._variables = judge.machine, judge, unseen, lookup.variables
        self._machine, self._handlers = machine, Handlers(machine, judge, lookup)
        definitions = Definitions(machine, unseen, lookup)
        self.statements = Statements(judge, unseen, lookup, models, definitions)
        parts = (Importing(machine, lookup), definitions, self._handlers, self.statements)
        methods = ((name, part) for part in parts for name in dir(part) if name.startswith("run_"))
        self._runners: dict[str, Callable[[ast.stmt], int]] = {name[4:]: getattr(part, name) for name, part in methods}
        self.start_at: Optional[tuple[str, int]] = None  # A file and line before which nothing counts.
        self.was_path_known = True  # At that line, where sys.path could be read and need not be worked out.

    def block(self, statements: Sequence[ast.stmt]) -> int:
        machine = self._machine
        scope = machine.scope
        for index, statement in enumerate(statements):
            if scope.module.is_own:
                flow = self._own(statement)
            elif scope.kind != "function":
                flow = self._of_library_body(statement)
            elif machine.steps >= machine.context.limit:
                return self.statements.skip(statements[index:])
            else:
                flow = self._execute(statement)
            if flow != NEXT:
                return self._handlers.after(flow, statements[index + 1 :])
        return NEXT

    def _execute(self, statement: ast.stmt) -> int:
        here = self._machine.here
        self._machine.steps, here.line = self._machine.steps + 1, statement.lineno
        runner = self._runners.get(type(statement).__name__)
        flow = runner(statement) if runner else self.statements.skip([statement])
        if here.has_yielded:
            here.has_yielded = False
            return RETURN
        return flow

    def _own(self, statement: ast.stmt) -> int:
        """A failure is noted where it reaches the program, which is then read on, so that one run finds them all."""
        machine = self._machine
        context, limit = machine.context, machine.context.limit
        if machine.steps > 2 * STEPS_OF_PROGRAM:
            machine.imports.unread[Skipped("the end of the program", "it lies past the budget", asked=True)] = None
            return self.statements.skip([statement])
        context.limit = min(machine.steps + _STEPS_OF_STATEMENT, STEPS_OF_PROGRAM)
        context.settings.clear()
        if _may_change_imports(statement):
            text = machine.scope.module.outline.text_at(statement)
            machine.history = zlib.crc32(ascii(text).encode(), machine.history)
        del context.clues[machine.here.first_clue : -20]
        try:
            flow = self._execute(statement)
        except Failure as failure:
            failure.way = failure.way or machine.traceback(failure)
            classes = (each for block in context.try_blocks for each in block.catches)
            may_be_caught = any(self._handlers.catches(each, failure) is not False for each in classes)
            if may_be_caught and context.doubt and not machine.is_tried:
                # All its handlers raise, but a branch that fails is left before they are tried.
                with machine.doubting(Doubt.BRANCH):
                    self._judge.record(failure)
            if failure.is_clean_exit or (failure.is_deliberate and not failure.fault) or may_be_caught:
                raise
            self._judge.record(failure)
            # A run that takes this branch ends at the import, so only the others go on to what follows.
            is_lacking = failure.fault and failure.fault.cause.kind == "missing-module" and not machine.exit_doubt
            if is_lacking and context.doubt == Doubt.BRANCH and failure in context.met.values():
                raise
            flow = self.statements.skip([statement])
        finally:
            context.limit = limit
        if self.start_at and self._holds(statement, *self.start_at):
            self.start_at, machine.imports.is_path_known = None, self.was_path_known
            machine.imports.supplied = set(filter(machine.imports.is_loaded, machine.imports.supplied))
            self._judge.start_over()
        return flow

    def _holds(self, statement: ast.stmt, path: str, line: int) -> bool:
        is_simple = not hasattr(statement, "body") and not isinstance(statement, Definition)
        is_around = statement.lineno <= line <= (statement.end_lineno or 0)
        return is_simple and is_around and path == self._machine.scope.module.spec.path

    def _of_library_body(self, statement: ast.stmt) -> int:
        if not self._is_urgent(statement):
            self._put_off(statement)
            return NEXT
        try:
            return self._execute(statement)
        except Failure as failure:
            # What a function raises for no known reason may come of a state that was never worked out.
            if failure.fault or self._machine.context.try_blocks or (failure.is_deliberate and not failure.steps):
                raise
            return self.statements.skip([statement])

    def _is_urgent(self, statement: ast.stmt) -> bool:
        scope = self._machine.scope
        module, is_definition = scope.module, isinstance(statement, DEFINITIONS)
        if isinstance(statement, (ast.Import, ast.ImportFrom, ast.Raise, ast.Break, ast.Continue, ast.Global)):
            return True
        if scope.is_on_demand:
            return not is_definition
        if is_definition:
            # To run a definition early changes nothing but when its errors are met, so its text is enough to tell.
            is_read = module.suspects or (scope.kind == "module" and not module.is_scanned)
            text = module.outline.text_at(statement) if is_read else ""
            tries_import = text.startswith("class ") and "try:" in text and "import " in text
            return tries_import or any(name in text for name in module.suspects)
        effects = effects_of(statement)
        if self._machine.context.try_blocks or scope.kind == "stub" or effects.flow != NEXT:
            return True
        is_annotated = isinstance(statement, ast.AnnAssign)
        is_suspect = module.suspects and (is_annotated or not effects.words.isdisjoint(module.suspects))
        keeps_error = any(self._machine.here.handling) and isinstance(statement, ast.Expr) and effects.passed
        changes_process = "sys" in effects.words and not effects.words.isdisjoint(("path", "argv"))
        if is_suspect or keeps_error or effects.words & _DECIDING or changes_process:
            return True
        if isinstance(statement, ast.Assign) and last_name(statement.value) in ("globals", "vars", "locals"):
            return True
        if module.checks_versions and not isinstance(statement, _BIND_ALWAYS):
            return any("version" in word.lower() for word in (*effects.words, *_words_of_callee(module, statement)))
        call = statement.value if isinstance(statement, ast.Expr) else None
        is_bare_call = isinstance(call, ast.Call) and not call.args
        return is_bare_call and not module.is_scanned and "import" in _words_of_callee(module, statement)

    def _put_off(self, statement: ast.stmt) -> None:
        scope, variables = self._machine.scope, self._variables
        if isinstance(statement, DEFINITIONS):
            # Most statements are definitions, so these take as little time and memory as can be.
            define = functools.partial(Bodies._define, self, statement, statement.name, scope, variables.clock)
            variables.bind(statement.name, Lazy(define))
            return
        effects = effects_of(statement)
        held = [scope.names.get(name) for name in effects.changed]
        is_aliased = any(each is scope.module or (isinstance(each, Dict) and each.owner) for each in held)
        is_writer = scope.kind == "module" and (is_aliased or writes_namespace(statement))
        if not (effects.bound or effects.changed or is_writer):
            return
        earlier = scope if scope.time is not None else scope.at(variables.clock)
        run = Lazy(functools.partial(self._catch_up, statement, earlier))
        scope.module.writers += [run] if is_writer else []
        for name, value in () if is_writer else zip(effects.changed, held):
            if isinstance(value, Lazy) and value.compute and not value.is_import:
                value.changes += (run,)
            elif name not in effects.bound:
                value = value.value if isinstance(value, Lazy) and not value.is_import else value
                self._unseen.escape(value if isinstance(value, (Collection, Dict, tuple)) else None, 1)
        for name in effects.bound:
            variables.bind(name, Lazy(functools.partial(self._result, run, earlier, name)))

    def _define(self, statement: ast.stmt, name: str, scope: Scope, time: int) -> Value:
        earlier = scope if scope.time is not None else scope.at(time)
        return self._result(self._catch_up(statement, earlier), earlier, name)

    def _catch_up(self, statement: ast.stmt, earlier: Scope) -> Value:
        """Run a statement that was put off. Returns what it has bound or deleted."""
        heap = self._machine.heap
        scope = Scope(earlier.module, heap.store(), earlier, earlier.kind, earlier.owner, is_on_demand=True)
        # A branch that does not bind a name leaves it as it was.
        for name in () if isinstance(statement, _BIND_ALWAYS) else effects_of(statement).bound:
            heap.write(scope.names, name, self._variables.bound_in(earlier, name))
        with self._machine.running(scope):
            self._execute(statement)
        return heap.new_dict((name, scope.names.get(name, UNBOUND)) for name in scope.history)

    def _result(self, run: Value, earlier: Scope, name: str) -> Value:
        if not isinstance(bound := self._machine.force(run), Dict):
            return UNKNOWN
        if earlier.kind == "class" and earlier.owner and name.startswith("__") and not name.endswith("__"):
            name = f"_{earlier.owner.name.lstrip('_')}{name}"
        return bound.entries[name] if name in bound.entries else self._variables.bound_in(earlier, name)


def _may_change_imports(statement: ast.stmt) -> bool:
    effects = effects_of(statement)
    is_changing = "import" in effects.words or bool({*effects.changed} - {*effects.passed})
    return is_changing and not hasattr(statement, "body")


def _words_of_callee(module: Module, statement: ast.stmt) -> set[str]:
    """Of the module's own function that the statement calls. `import` stands for any way to import."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    name = call.func.id if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) else None
    nodes = (each.node for each in module.outline.statements if isinstance(each, Definition) and each.name == name)
    if (node := next(nodes, None)) is None:
        return set()
    code = code_of(node)
    return code.words | ({"import"} if code.imported or code.words & {"import_module", "__import__"} else set())
