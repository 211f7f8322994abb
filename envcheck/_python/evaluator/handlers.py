"""`raise`, `try` and `with`: where an exception starts, what ties it to the environment, and what ends it."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence

from envcheck._python.evaluator.definitions import Definitions
from envcheck._python.evaluator.effects import NEXT, RETURN, effects_of, last_name, only_raises
from envcheck._python.evaluator.environment import CHDIR
from envcheck._python.evaluator.loads import FILE
from envcheck._python.evaluator.state import Doubt, TryBlock
from envcheck._python.failure import SIGNAL, Failure
from envcheck._python.values import (
    UNBOUND,
    UNKNOWN,
    Arguments,
    Class,
    Clue,
    Function,
    Instance,
    Opaque,
    Suspended,
    Value,
    truth,
)
from envcheck._snapshot.faults import Fault, WrongCall

_ANY, _EXCEPTION = Opaque("builtins.BaseException"), Opaque("builtins.Exception")
_IMPORT_ERROR, _EXIT = Opaque("builtins.ImportError"), Opaque("builtins.SystemExit")
_INTERRUPT = Opaque("builtins.KeyboardInterrupt")
_SWALLOWS = re.compile(r"(?i)raises|suppress|ignore|catch|attempt|optional|try_|skip")
_RAISED = "raised by"  # The attribute of a caught exception that holds its failure.


class Handlers(Definitions):
    def catches(self, classes: Value, failure: Failure) -> bool | None:
        if failure.raises == SIGNAL:
            return False
        return True if classes == _ANY else self.is_subclass(failure.raises, classes)

    def _run_Raise(self, node: ast.Raise) -> int:
        handled = self.here.handling[-1] if self.here.handling else None
        if node.exc is None:
            raise handled or Failure(UNKNOWN)
        if isinstance(node.exc, ast.Call) and not isinstance(callee := self.value(node.exc.func), Function):
            raises, message = callee, "".join(map(self.wording, node.exc.args[:1]))
        else:
            raises, message = self.value(node.exc), ""
        if isinstance(raises, Instance):
            if isinstance(caught := raises.attributes.get(_RAISED), Failure):
                raise caught
            given = raises.attributes.get("args") or ("",)
            raises, message = raises.cls, given[0] if isinstance(given, tuple) and isinstance(given[0], str) else ""
        raises = raises if isinstance(raises, (Class, Opaque)) else UNKNOWN
        if self.is_subclass(raises, _EXIT):
            raise Failure(raises, is_clean_exit=True)
        self.here.line = node.lineno
        failure = handled.again(raises) if handled and handled.fault else Failure(raises)
        failure.message, failure.is_deliberate = message, True
        failure.fault = failure.fault or self._blame(failure)
        raise failure

    def _blame(self, failure: Failure) -> Fault | None:
        """What the code learned of its environment before it raised, if that is why it did."""
        if self.in_library_branch or self.scope.kind == "stub":
            return None
        clues, message = self.context.clues, failure.message.lower().replace("_", "-")
        recent = clues[self.here.first_clue :]
        words = set(re.findall(r"[\w-]+", message))
        # A version that an earlier call looked at, or that an error only mentions, proves nothing.
        named = [
            clue
            for clue in clues
            if _spelled(clue) in words and (clue.kind != "version" or (clue in recent and "version" in message))
        ]
        latest_first = recent[::-1]
        is_about_imports = self.is_subclass(failure.raises, _IMPORT_ERROR) or self.here.function is None
        unnamed = sorted(latest_first, key=lambda clue: _spelled(clue) not in message) if is_about_imports else []
        reasons = sorted(named, key=lambda clue: message.find(_spelled(clue))) + unnamed
        return self.imports.causes.from_clues(reasons, failure.symptom, self.site) if reasons else None

    @contextlib.contextmanager
    def _trying(self, block: TryBlock) -> Iterator[None]:
        self.context.try_blocks.append(block)
        try:
            yield
        finally:
            self.context.try_blocks.pop()

    def _run_Try(self, node: ast.Try) -> int:
        # Nearly every `finally` only tidies up, and a failure there would hide the first. A `return` ends it.
        returns = any(effects_of(statement).flow & RETURN for statement in node.finalbody)
        try:
            with self._trying(TryBlock((_ANY,), None)) if returns else contextlib.nullcontext():
                flow = self._try(node) if node.handlers else self.block(node.body)
        except Failure:
            if returns:
                return self.block(node.finalbody)
            raise
        after = self.block(node.finalbody)
        return after & ~NEXT | (flow if after & NEXT else 0)

    _run_TryStar = _run_Try

    def _try(self, node: ast.Try) -> int:
        context, frame = self.context, self.imports.frames.current
        handlers = [(handler, self._classes(handler)) for handler in node.handlers]
        forgiving = [
            handler for handler, classes in handlers if classes != _INTERRUPT and not only_raises(handler.body)
        ]
        risks, needs = context.risks, frame.needs
        self.journal.begin()
        try:
            with self._trying(TryBlock(tuple(classes for _, classes in handlers), risks if forgiving else None)):
                flow = self.block(node.body)
        except Failure as failure:
            self.journal.commit()
            is_risky = context.risks > risks
            frame.needs = (
                needs if forgiving and any(self.catches(each, failure) for _, each in handlers) else frame.needs
            )
            earlier = [handler for handler, classes in handlers if self._may_come_first(classes, failure)]
            return self._handle(failure, handlers, [each for each in earlier if each in forgiving and is_risky])
        except BaseException:
            self.journal.commit()
            raise
        if forgiving and not self.is_own:
            frame.needs = needs
        if not forgiving or context.risks == risks:
            self.journal.commit()
            return self._after(flow, node.orelse)
        # The body may have raised anywhere, so a handler starts from before it or after it.
        written = self.journal.roll_back()

        def passed() -> int:
            self.journal.merge([(written, None)])
            return self._after(flow, node.orelse)

        def caught(handler: ast.ExceptHandler) -> int:
            self.journal.merge([(written, None), ({}, None)])
            return self._handler(handler, None)

        return self.fork(passed, *(functools.partial(caught, handler) for handler in forgiving), is_unlikely=True)

    def _may_come_first(self, classes: Value, failure: Failure) -> bool:
        """A library that handles another package's own error, as of a singular matrix, does not expect it each time."""
        is_foreign = isinstance(classes, Class) and classes.module.spec.top != self.scope.module.spec.top
        return self.is_own or not (is_foreign and failure.fault and isinstance(failure.fault.cause, WrongCall))

    def _classes(self, handler: ast.ExceptHandler) -> Value:
        """Python looks at them only once something is raised."""
        try:
            with self.doubting(Doubt.LIBRARY):
                return self.value(handler.type) if handler.type else _ANY
        except Failure:
            return UNKNOWN

    def _after(self, flow: int, rest: Sequence[ast.stmt]) -> int:
        if not (flow & NEXT and rest):
            return flow
        return self.block(rest) if flow == NEXT else self.fork(lambda: self.block(rest), lambda: flow & ~NEXT)

    def _handle(
        self, failure: Failure, handlers: list[tuple[ast.ExceptHandler, Value]], earlier: list[ast.ExceptHandler]
    ) -> int:
        """`earlier` are the handlers that may have caught something before the failure was reached."""

        def uncaught() -> int:
            raise failure

        ways: dict[ast.ExceptHandler | None, Callable[[], int]] = {}
        for handler, classes in handlers:
            if (answer := self.catches(classes, failure)) is not False:
                ways[handler] = functools.partial(self._handler, handler, failure)
            if answer:
                break
        else:
            ways[None] = uncaught
        if not any(handler and not only_raises(handler.body) for handler in ways) and not earlier:
            return next(iter(ways.values()))() if len(ways) == 1 else uncaught()
        for handler in earlier:
            ways.setdefault(handler, functools.partial(self._handler, handler, None))
        return self.fork(*ways.values()) if len(ways) > 1 else next(iter(ways.values()))()

    def _handler(self, handler: ast.ExceptHandler, failure: Failure | None) -> int:
        if handler.name:
            is_known = failure and isinstance(failure.raises, (Class, Opaque))
            store = self.journal.store({_RAISED: failure})
            self.bind(
                handler.name, Instance(failure.raises, store, is_exact=False) if failure and is_known else UNKNOWN
            )
        if failure and failure.fault and not only_raises(handler.body):
            self.imports.extensions.note_swallowed(failure.fault)
        self.here.handling.append(failure)
        try:
            return self.block(handler.body)
        finally:
            self.here.handling.pop()

    def _run_With(self, node: ast.With | ast.AsyncWith) -> int:
        with contextlib.ExitStack() as exits:
            return self._with(node, exits)

    def _with(self, node: ast.With | ast.AsyncWith, exits: contextlib.ExitStack) -> int:
        swallowed: list[Value] = []
        for item in node.items:
            folder, moves = self.process["folder"], self.moves
            manager = self.value(item.context_expr)
            swallowed += self._swallowed_by(manager, item.context_expr)
            if self.is_own and last_name(item.context_expr).endswith("ExitStack") and _stacks_a_handler(node):
                swallowed.append(UNKNOWN)
            entered = self._enter_context(manager, is_async=isinstance(node, ast.AsyncWith))
            is_chdir = isinstance(manager, Instance) and manager.cls == CHDIR
            if is_chdir or self.moves > moves:
                # How any other manager leaves its block is not followed.
                is_known = is_chdir and self.moves == moves + 1
                self.move_to(manager.attributes["folder"] if is_known else UNKNOWN)
                exits.callback(self.move_to, folder if is_known else UNKNOWN)
            if item.optional_vars:
                self.assign(item.optional_vars, entered)
        if not swallowed:
            return self.block(node.body)
        handlers = [ast.ExceptHandler(_Known(classes), None, [ast.Pass(lineno=node.lineno)]) for classes in swallowed]
        return self._try(ast.Try(node.body, handlers, [], []))

    _run_AsyncWith = _run_With

    def _of__Known(self, node: _Known) -> Value:
        return node.known

    def _enter_context(self, manager: Value, *, is_async: bool) -> Value:
        if isinstance(manager, Suspended):
            return self.resume(manager)
        if isinstance(manager, Instance) and manager.cls == FILE:
            return manager
        entered = self.call_method(manager, "__aenter__" if is_async else "__enter__", Arguments())
        return self.resume(entered) if is_async else entered

    def _swallowed_by(self, manager: Value, node: ast.expr) -> list[Value]:
        if isinstance(manager, Instance) and manager.cls == Opaque("contextlib.suppress"):
            return [manager.attributes["catches"]]
        if isinstance(manager, Suspended) and not isinstance(manager.function.node, ast.Lambda):
            tries = [each for each in ast.walk(manager.function.node) if isinstance(each, ast.Try)]
            return [UNKNOWN] if any(not only_raises(each.body) for block in tries for each in block.handlers) else []
        leave = (
            self.inherited(manager.cls.mro, "__exit__")
            if isinstance(manager, Instance) and isinstance(manager.cls, Class)
            else UNBOUND
        )
        if isinstance(leave, Function) and not isinstance(leave.node, ast.Lambda):
            results = [result for statement in leave.node.body for result in effects_of(statement).results if result]
            return [UNKNOWN] if any(not isinstance(each, ast.Constant) or truth(each.value) for each in results) else []
        return [UNKNOWN] if _SWALLOWS.search(last_name(node)) and "warning" not in last_name(node) else []


def _stacks_a_handler(node: ast.With | ast.AsyncWith) -> bool:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call) and last_name(each) == "enter_context")
    return any(_SWALLOWS.search(last_name(manager)) for call in calls for manager in call.args)


def _spelled(clue: Clue) -> str:
    return clue.name.lower().replace("_", "-")


class _Known(ast.expr):
    """A value in the place of an expression."""

    def __init__(self, known: Value) -> None:
        self.known = known
