"""`raise`, `try` and `with`: where an exception starts, and what ends it."""

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Optional, Union

from envcheck._python import values as v
from envcheck._python.causes import with_advice
from envcheck._python.failure import SIGNAL, Failure
from envcheck._python.judge import Judge
from envcheck._python.lattice import spelling
from envcheck._python.lookup import EXIT, Lookup, is_exit
from envcheck._python.machine import Doubt, Machine, TryBlock
from envcheck._python.models.files import FILE
from envcheck._python.models.process import CHDIR, WORKER
from envcheck._python.models.standard import EXIT_STACK, SUPPRESS
from envcheck._python.outline import NEXT, code_of, effects_of, only_raises
from envcheck._python.values import UNKNOWN, Value
from envcheck._snapshot.faults import WrongCall

_ANY, _INTERRUPT = v.Opaque("builtins.BaseException"), v.Opaque("builtins.KeyboardInterrupt")
_IMPORT_ERROR = v.Opaque("builtins.ImportError")


class _Handler(NamedTuple):
    classes: Value
    body: Sequence[ast.stmt] = ()
    name: Optional[str] = None


class Handlers:
    def __init__(self, machine: Machine, judge: Judge, lookup: Lookup) -> None:
        self._machine, self._heap, self._run, self._judge = machine, machine.heap, machine.run, judge
        self._variables, self._classes, self._attributes = lookup.variables, lookup.classes, lookup.attributes

    def catches(self, classes: Value, failure: Failure) -> Optional[bool]:
        if failure.raises == SIGNAL:
            return False
        return True if classes == _ANY else self._classes.is_subclass(failure.raises, classes)

    def run_Raise(self, node: ast.Raise) -> int:
        machine, here = self._machine, self._machine.here
        handled = here.handling[-1] if here.handling else None
        if node.exc is None:
            raise handled or Failure(UNKNOWN)
        raises: Value
        if isinstance(node.exc, ast.Call) and not isinstance(callee := self._run.value(node.exc.func), v.Function):
            raises, given = callee, self._run.value(ast.Tuple(node.exc.args[:1]))
        else:
            raises, given = self._run.value(node.exc), None
        if isinstance(raises, v.Instance):
            if isinstance(caught := raises.attributes.get("raised"), v.Raised):
                raise caught.failure
            given = raises.attributes.get("args")
            raises = raises.cls
        raises = raises if isinstance(raises, (v.Class, v.Opaque)) else UNKNOWN
        if is_exit(raises):
            raise self._judge.exit(given[0] if given and isinstance(given, tuple) and raises == EXIT else UNKNOWN)
        here.line = node.lineno
        failure = handled.again(raises) if handled and handled.fault else Failure(raises)
        failure.message, failure.is_deliberate = spelling(given[0]) if given and isinstance(given, tuple) else "", True
        is_about_imports = bool(self._classes.is_subclass(raises, _IMPORT_ERROR))
        fault = failure.fault or self._judge.blame(failure, is_about_imports=is_about_imports)
        failure.fault = fault and with_advice(fault, failure.message, machine.installed.file(machine.site.spec))
        raise failure

    @contextlib.contextmanager
    def _trying(self, block: TryBlock) -> Iterator[None]:
        self._machine.context.try_blocks.append(block)
        try:
            yield
        finally:
            self._machine.context.try_blocks.pop()

    def run_Try(self, node: ast.Try) -> int:
        handlers = [_Handler(self._caught_by(each), each.body, each.name) for each in node.handlers]
        may_end_failure = any(effects_of(statement).flow != NEXT for statement in node.finalbody)
        try:
            with self._trying(TryBlock((_ANY,), None)) if may_end_failure else contextlib.nullcontext():
                flow = self._try(node.body, handlers, node.orelse) if handlers else self._run.block(node.body)
        except Failure:
            # A failure in `finally` would hide the first. A `return` or `break` there ends it.
            with contextlib.suppress(Failure):
                if leaving := self._run.block(node.finalbody) & ~NEXT:
                    return leaving
            raise
        after = self._run.block(node.finalbody)
        return after & ~NEXT | (flow if after & NEXT else 0)

    run_TryStar = run_Try

    def _try(self, body: Sequence[ast.stmt], handlers: list[_Handler], orelse: Sequence[ast.stmt] = ()) -> int:
        machine, heap = self._machine, self._heap
        context, frame = machine.context, machine.imports.frames.current
        forgiving = [each for each in handlers if each.classes != _INTERRUPT and not only_raises(each.body)]
        risks, needs = context.risks, frame.needs
        heap.begin()
        try:
            with self._trying(TryBlock(tuple(each.classes for each in handlers), risks if forgiving else None)):
                flow = self._run.block(body)
        except Failure as failure:
            heap.commit()
            if forgiving and any(self.catches(each.classes, failure) for each in handlers):
                frame.needs = needs
            earlier = [each for each in forgiving if context.risks > risks and self._may_come_first(each, failure)]
            return self._handle(failure, handlers, earlier)
        except BaseException:
            heap.commit()
            raise
        if forgiving and not machine.is_own:
            frame.needs = needs
        if not forgiving or context.risks == risks:
            heap.commit()
            return self.after(flow, orelse)
        # The body may have raised anywhere, so a handler starts from before it or after it.
        written = heap.roll_back()

        def passed() -> int:
            heap.merge([(written, None)])
            return self.after(flow, orelse)

        def caught(handler: _Handler) -> int:
            heap.merge([(written, None), ({}, None)])
            return self._enter_handler(handler, None)

        return machine.fork(passed, *(functools.partial(caught, handler) for handler in forgiving), is_unlikely=True)

    def _may_come_first(self, handler: _Handler, failure: Failure) -> bool:
        """A library that handles another package's own error, as of a singular matrix, does not expect it each time."""
        classes, module = handler.classes, self._machine.scope.module
        is_foreign = isinstance(classes, v.Class) and classes.module.spec.top != module.spec.top
        return module.is_own or not (is_foreign and failure.fault and isinstance(failure.fault.cause, WrongCall))

    def _caught_by(self, handler: ast.ExceptHandler) -> Value:
        """Python looks at the classes only once something is raised."""
        with contextlib.suppress(Failure), self._machine.doubting(Doubt.LIBRARY):
            return self._run.value(handler.type) if handler.type else _ANY
        return UNKNOWN

    def after(self, flow: int, rest: Sequence[ast.stmt]) -> int:
        if not (flow & NEXT and rest):
            return flow
        go_on = functools.partial(self._run.block, rest)
        return go_on() if flow == NEXT else self._machine.fork(go_on, lambda: flow & ~NEXT)

    def _handle(self, failure: Failure, handlers: list[_Handler], earlier: list[_Handler]) -> int:
        """`earlier` are the handlers that may have caught something before the failure was reached."""

        def uncaught() -> int:
            raise failure

        taking = []
        for handler in handlers:
            taking += [handler] if (is_caught := self.catches(handler.classes, failure)) is not False else []
            if is_caught:
                break
        ways: list[Callable[[], int]] = [functools.partial(self._enter_handler, each, failure) for each in taking]
        ways += [] if is_caught else [uncaught]
        if len(ways) > 1 and not earlier and all(only_raises(each.body) for each in taking):
            return uncaught()
        ways += (functools.partial(self._enter_handler, each, None) for each in earlier if each not in taking)
        return self._machine.fork(*ways) if len(ways) > 1 else ways[0]()

    def _enter_handler(self, handler: _Handler, failure: Optional[Failure]) -> int:
        if handler.name:
            caught: Value = UNKNOWN
            if failure and isinstance(failure.raises, (v.Class, v.Opaque)):
                caught = self._heap.new_instance(failure.raises, is_exact=False, raised=v.Raised(failure))
            self._variables.bind(handler.name, caught)
        if failure and failure.fault and not only_raises(handler.body):
            self._machine.imports.extensions.note_swallowed(failure.fault)
        self._machine.here.handling.append(failure)
        try:
            return self._run.block(handler.body)
        finally:
            self._machine.here.handling.pop()
            if handler.name and self._machine.is_own:
                self._variables.bind(handler.name, v.UNBOUND)

    def run_With(self, node: Union[ast.With, ast.AsyncWith]) -> int:
        handlers: list[_Handler] = []
        with contextlib.ExitStack() as exits:
            for item in node.items:
                handlers += map(_Handler, self._enter_context(item, exits, is_async=isinstance(node, ast.AsyncWith)))
            return self._try(node.body, handlers) if handlers else self._run.block(node.body)

    run_AsyncWith = run_With

    def _enter_context(self, item: ast.withitem, exits: contextlib.ExitStack, *, is_async: bool) -> list[Value]:
        """Returns the classes of the exceptions that the manager may swallow."""
        folder = self._machine.folder
        before, moves = folder.current, folder.moves
        manager = entered = self._run.value(item.context_expr)
        callee, given = self._machine.here.latest_call if isinstance(item.context_expr, ast.Call) else (None, None)
        swallowed, cls = self._swallowed_by(manager, given), manager.cls if isinstance(manager, v.Instance) else None
        if isinstance(manager, v.Instance) and cls == EXIT_STACK:
            stacked = self._heap.new_list(())
            manager.attributes["enter_context"] = v.Builtin(lambda more: self._stack(stacked, more.get(0)))
            swallowed.append(stacked)
        elif not isinstance(manager, v.Suspended) and cls not in (FILE, WORKER):
            entered = self._attributes.call_special(manager, "__aenter__" if is_async else "__enter__", v.Arguments())
            exits.callback(self._leave_context, manager, "__aexit__" if is_async else "__exit__")
        entered = entered.resume() if isinstance(entered, v.Suspended) and (is_async or entered is manager) else entered
        if cls == CHDIR or folder.moves > moves:
            # How any other manager leaves its block is not followed.
            is_known = cls == CHDIR and folder.moves == moves + 1
            folder.move_to(self._attributes.get(manager, "folder") if is_known else UNKNOWN)
            exits.callback(folder.move_to, before if is_known else UNKNOWN)
        if manager is UNKNOWN and self._machine.is_own and not isinstance(callee, v.Opaque):
            exits.enter_context(self._trying(TryBlock((), -1)))  # It may swallow anything, so nothing is certain.
        if item.optional_vars:
            self._run.assign(item.optional_vars, entered)
        return swallowed

    def _stack(self, stacked: Value, manager: Value) -> Value:
        swallowed = tuple(self._swallowed_by(manager, None))
        self._run.call(self._attributes.get(stacked, "extend"), v.Arguments((swallowed,)))
        return self._machine.may_raise()

    def _leave_context(self, manager: Value, method: str) -> None:
        """What `__exit__` changes holds from here on. Whether an exception is passing is not told to it."""
        if isinstance(manager, v.Instance) and isinstance(manager.cls, v.Class):
            doubt = Doubt.NONE if manager.cls.module.is_own else Doubt.LIBRARY
            with contextlib.suppress(Failure), self._machine.doubting(doubt):
                left = self._attributes.call_special(manager, method, v.Arguments((UNKNOWN,) * 3))
                _ = isinstance(left, v.Suspended) and left.resume()

    def _swallowed_by(self, manager: Value, given: Optional[v.Arguments]) -> list[Value]:
        """`given` are the arguments of the call that made the manager."""
        cls = manager.cls if isinstance(manager, v.Instance) else None
        if isinstance(manager, v.Instance) and cls == SUPPRESS:
            return [manager.attributes["catches"]]
        if isinstance(manager, v.Suspended):
            tries = [each for each in ast.walk(manager.function.node) if isinstance(each, ast.Try)]
            forgives = any(not only_raises(each.body) for block in tries for each in block.handlers)
            return [UNKNOWN] if forgives or "suppress" in code_of(manager.function.node).words else []
        if isinstance(cls, v.Class) and SUPPRESS in cls.mro:
            return [UNKNOWN]
        leave = self._classes.inherited(cls.mro, "__exit__") if isinstance(cls, v.Class) else None
        if isinstance(leave, v.Function) and not isinstance(leave.node, ast.Lambda):
            results = [result for statement in leave.node.body for result in effects_of(statement).results if result]
            return [UNKNOWN] if any(not isinstance(each, ast.Constant) or each.value for each in results) else []
        # One that cannot be read is taken to swallow the exceptions that it was told of, as pytest.raises does.
        values = given.values if given else ()
        told = (each for value in values for each in (value if isinstance(value, tuple) else [value]))
        return [each for each in told if self._classes.is_subclass(each, _ANY)]
