"""Assignments, branches and loops. Each method that starts with `_run_` runs the kind of node that it is named for."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from envcheck._python.evaluator.effects import (
    BREAK,
    CONTINUE,
    NEXT,
    RETURN,
    captured_names,
    effects_of,
    last_name,
    only_raises,
)
from envcheck._python.evaluator.handlers import Handlers
from envcheck._python.evaluator.operators import compare, concatenate
from envcheck._python.evaluator.state import Doubt, are_alike
from envcheck._python.failure import Failure
from envcheck._python.frames import with_room
from envcheck._python.summary import Definition, Summary, writes_namespace
from envcheck._python.values import (
    ARRAY,
    MORE,
    UNBOUND,
    UNKNOWN,
    Arguments,
    Class,
    Collection,
    Instance,
    OneOf,
    Opaque,
    Value,
    is_open_ended,
    join,
    truth,
)

_MOST_ROUNDS = 40


class Statements(Handlers):
    def execute(self, statement: ast.stmt) -> int:
        self.steps += 1
        self.here.line = statement.lineno
        method = getattr(self, f"_run_{type(statement).__name__}", None)
        flow: int = method(statement) if method else self.skip([statement])
        if self.here.has_yielded:
            self.here.has_yielded = False
            return RETURN
        return flow

    def skip(self, statements: Sequence[ast.stmt]) -> int:
        """Allow for whatever the statements may do."""
        flows = 0
        for statement in statements:
            if self.scope.kind == "module" and writes_namespace(self.text_at(statement)):
                self.escape(self.scope.module)
            effects = effects_of(statement)
            for name in effects.changed:
                value = self.variable(name) if self.scope.is_on_demand else self.scope.names.get(name)
                if isinstance(value, Collection) and name in effects.grown:
                    self.set_items(value, concatenate(value.items, (MORE,)))
                elif isinstance(value, Instance):
                    self._forget_attributes(value, name, statement)
                else:
                    self.escape(value, 1)
            for name in effects.bound:
                self.bind(name, UNKNOWN)
            # To return a variable as it is, as most decorators do, needs no evaluation.
            self.here.results += (
                self.variable(result.id) if isinstance(result, ast.Name) else UNKNOWN for result in effects.results
            )
            flows |= effects.flow & ~NEXT
            if not effects.flow & NEXT:
                break
        else:
            flows |= NEXT
        self.unfollowed(Arguments())
        return flows

    def _forget_attributes(self, instance: Instance, variable: str, statement: ast.stmt) -> None:
        """Those that a statement which is left out may set."""
        self.escape(instance)
        text = self.text_at(statement)
        is_any = re.search(rf"setattr\({variable}, [^'\"]|\b{variable}\.__dict__\.update", text)
        for name in list(instance.attributes) if is_any else Summary(text).assigned_attributes(1, len(text)):
            if name in instance.attributes:
                self.journal.write(instance.attributes, name, UNKNOWN)

    def text_at(self, statement: ast.stmt) -> str:
        if isinstance(statement, Definition):
            return statement.text
        first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
        return self.summary(self.scope.module).lines(first, statement.end_lineno or first)

    def _run_Pass(self, _: ast.stmt) -> int:
        return NEXT

    def _run_Break(self, _: ast.Break) -> int:
        return BREAK

    def _run_Continue(self, _: ast.Continue) -> int:
        return CONTINUE

    def _run_Expr(self, node: ast.Expr) -> int:
        self.value(node.value)
        return NEXT

    def _run_Return(self, node: ast.Return) -> int:
        self.here.results.append(self.value(node.value) if node.value else None)
        return RETURN

    def _run_Import(self, node: ast.Import) -> int:
        self.run_import(node)
        return NEXT

    def _run_ImportFrom(self, node: ast.ImportFrom) -> int:
        self.run_import_from(node)
        return NEXT

    def _run_Global(self, node: ast.Global | ast.Nonlocal) -> int:
        for name in node.names:
            outer = self.scope.parent
            while outer and outer.parent and (isinstance(node, ast.Global) or name not in outer.names):
                outer = outer.parent
            self.scope.outer_names[name] = outer or self.scope
        return NEXT

    _run_Nonlocal = _run_Global

    def _run_Assert(self, node: ast.Assert) -> int:
        first_clue = len(self.context.clues)
        answer = self.test(node.test)
        if answer is False:
            failure = Failure("AssertionError")
            failure.message = self.wording(node.msg) if node.msg else ""
            reasons = [] if self.in_library_branch else self.context.clues[first_clue:][::-1]
            failure.fault = self.imports.causes.from_clues(reasons, failure.symptom, self.site) if reasons else None
            raise failure
        if answer is None:
            self.may_raise()
            self._narrow(node.test, True)
        return NEXT

    def _run_Delete(self, node: ast.Delete) -> int:
        for target in node.targets:
            self.assign(target, UNBOUND)
        return NEXT

    def _run_Assign(self, node: ast.Assign) -> int:
        value = self.value(node.value)
        for target in node.targets:
            self.assign(target, value)
        return NEXT

    def _run_AnnAssign(self, node: ast.AnnAssign) -> int:
        scope = self.scope
        if node.value:
            self.assign(node.target, self.value(node.value))
        elif scope.kind == "class":
            self.assign(node.target, UNKNOWN)
        if (
            scope.kind != "function"
            and not scope.module.lazy_annotations
            and self.installed.interpreter.version < (3, 14)
        ):
            self.read_annotation(node.annotation)
        return NEXT

    def _run_AugAssign(self, node: ast.AugAssign) -> int:
        left, right = self.value(node.target), self.value(node.value)
        if isinstance(left, Collection) and isinstance(node.op, (ast.Add, ast.BitOr)):
            self.set_items(left, concatenate(left.items, self.items_of(right)))
        elif left == Opaque("sys.path"):
            self.extend_path()
        elif left is not ARRAY:
            self.assign(node.target, self.combine(type(node.op), left, right))
            self.escape(left, 0)
        return NEXT

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.bind(self.mangled(target.id) if self.scope.kind == "class" else target.id, value)
        elif isinstance(target, ast.Attribute):
            owner = self.value(target.value)
            if target.attr == "path" and owner is self.module_named("sys"):
                self.extend_path()
            else:
                self.set_attribute(owner, self.mangled(target.attr), value)
        elif isinstance(target, ast.Subscript):
            self.write_item(self.value(target.value), self.value(target.slice), value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            self._unpack(target.elts, value)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, value)

    def _unpack(self, targets: Sequence[ast.expr], value: Value) -> None:
        items = (UNBOUND,) * len(targets) if value is UNBOUND else self.items_of(value)
        known = items[:-1] if is_open_ended(items) else items
        star = next((index for index, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
        if star is None and known is items and len(items) != len(targets):
            known = ()
            self.may_raise()
        for index, target in enumerate(targets):
            self.assign(target, known[index] if index < len(known) and (star is None or index < star) else UNKNOWN)

    def _run_If(self, node: ast.If) -> int:
        test = node.test
        first, *others = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or) else [test]
        if last_name(first) == "TYPE_CHECKING":
            self.scope.module.typing_blocks += node.body if self.scope.kind == "module" else []
            if not others:
                return self.block(node.orelse)
        answer = self.test(test)
        if answer is None and (only_raises(node.body) or only_raises(node.orelse)):
            # A run that raises there has failed earlier, so the other branch is certain.
            self.may_raise()
            answer = not only_raises(node.body)
            self._narrow(node.test, answer)
        if answer is None:
            return self.fork(*(functools.partial(self._arm, node, answer) for answer in (True, False)))
        return with_room(lambda: self.block(node.body if answer else node.orelse))

    def _arm(self, node: ast.If, answer: bool) -> int:
        self._narrow(node.test, answer)
        return with_room(lambda: self.block(node.body if answer else node.orelse))  # Each elif nests one deeper.

    def _run_Match(self, node: Any) -> int:
        """Only constants are matched; otherwise any case may run, or none. Python 3.9 has no class for this node."""
        self.escape(subject := self.value(node.subject))
        for name in captured_names(node):
            self.bind(name, UNKNOWN)
        branches: list[Callable[[], int]] = []
        for case in node.cases:
            if (fits := self._fits(subject, case.pattern)) is not False:
                branches.append(functools.partial(self.block, case.body))
            if fits and not case.guard:
                break
        else:
            branches.append(lambda: NEXT)
        return self.fork(*branches) if branches[1:] else branches[0]()

    def _fits(self, subject: Value, pattern: Any) -> bool | None:
        kind = type(pattern).__name__
        if kind == "MatchOr":
            answers = {self._fits(subject, each) for each in pattern.patterns}
            return True in answers or (None if None in answers else False)
        if kind == "MatchValue" and isinstance(pattern.value, ast.Constant):
            return compare(ast.Eq, subject, pattern.value.value)
        return True if kind == "MatchAs" and not pattern.pattern else None

    def _narrow(self, test: ast.expr, answer: bool) -> None:
        """Keep of a variable's values those for which the test gives that answer."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self._narrow(test.operand, not answer)
        is_class_test = isinstance(test, ast.Call) and last_name(test) == "isinstance" and len(test.args) == 2
        subject = test.args[0] if isinstance(test, ast.Call) and is_class_test else getattr(test, "left", test)
        if not isinstance(subject, ast.Name) or not (self.scope.kind == "function" or self.is_own):
            return None
        value = self.scope.names.get(subject.id)
        if value is UNKNOWN and isinstance(test, ast.Call) and answer and self.is_own:
            if isinstance(cls := self.value(test.args[1]), Class):
                self.bind(subject.id, Instance(cls, self.journal.store(), is_exact=False))
        elif isinstance(value, OneOf) and not any(isinstance(each, ast.Call) for each in ast.iter_child_nodes(test)):
            kept = []
            for option in value.options:
                self.bind(subject.id, UNKNOWN if option is UNBOUND else option)
                kept += [option] if truth(self.value(test)) in (answer, None) else []
            self.bind(subject.id, join(kept))
        return None

    def _run_For(self, node: ast.For | ast.AsyncFor) -> int:
        items = self.items_of(self.value(node.iter))
        known = [item for item in items[:_MOST_ROUNDS] if item is not MORE][
            : 3 if self.is_own and items[_MOST_ROUNDS:] else None
        ]
        flows = 0
        for item in known:
            self.assign(node.target, item)
            flow = self.block(node.body)
            flows |= flow
            if not flow & (NEXT | CONTINUE):
                return flows & RETURN | (NEXT if flows & BREAK else 0)
            if flow & (RETURN | BREAK):
                return self._rounds(node, flows)
        return self._rounds(node, flows) if len(known) < len(items) else self.block(node.orelse)

    _run_AsyncFor = _run_For

    def _run_While(self, node: ast.While) -> int:
        answer = self.test(node.test)
        if answer is False:
            return self.block(node.orelse)
        flow = self.block(node.body) if answer else NEXT
        if not flow & (NEXT | CONTINUE):
            return flow & RETURN | (NEXT if flow & BREAK else 0)
        flow = self._rounds(node, flow)
        is_endless = isinstance(node.test, ast.Constant) and not any(
            effects_of(each).flow & BREAK for each in node.body
        )
        if is_endless and not flow & RETURN:
            raise Failure("KeyboardInterrupt", is_clean_exit=True)
        return flow & ~NEXT if is_endless else flow

    def _rounds(self, node: ast.For | ast.AsyncFor | ast.While, flows: int) -> int:
        """Any number of further rounds, in which what the body assigns may have any value."""
        if self.is_own:
            # `while not ready()` waits or retries, and most runs never enter it.
            is_wait = isinstance(node, ast.While) and isinstance(node.test, ast.UnaryOp)
            self.fork(functools.partial(self._round, node), lambda: NEXT, doubt=Doubt.BRANCH if is_wait else Doubt.LOOP)
        elif (sibling := self.context.sibling) and self.counts_loops:
            # A library often makes a call once in one branch, and for each item of its data in the other.
            self.journal.begin()
            try:
                self._round(node)
            except Failure as failure:
                if are_alike(failure, sibling):
                    raise
            finally:
                self.journal.roll_back()
        return self.skip([node]) | flows & RETURN

    def _round(self, node: ast.For | ast.AsyncFor | ast.While) -> int:
        # A variable that the body only replaces by a value of its own class keeps that class in the first round.
        for name in effects_of(node).bound:
            if not isinstance(self.scope.names.get(name), Instance):
                self.bind(name, UNKNOWN)
        for name in effects_of(node).changed:
            if not isinstance(value := self.scope.names.get(name), Instance):
                self.escape(value, 1)
        self.block(node.body)
        return NEXT
