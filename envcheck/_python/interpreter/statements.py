"""Assignments, branches and loops. Each method that starts with `run_` runs the kind of node that it is named for."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.frames import with_room
from envcheck._python.interpreter.definitions import Definitions
from envcheck._python.interpreter.expressions import Expressions
from envcheck._python.judge import Judge
from envcheck._python.lattice import any_true, compare, concatenate, join, spelling, truth
from envcheck._python.lookup import Lookup, is_exit
from envcheck._python.machine import Doubt, are_alike
from envcheck._python.models import Models
from envcheck._python.models.search import PATH
from envcheck._python.outline import effects_of, last_name, writes_namespace
from envcheck._python.outline.effects import BREAK, CONTINUE, NEXT, RETURN, goes_through_data, only_raises
from envcheck._python.unseen import Unseen, peek
from envcheck._python.values import MORE, UNBOUND, UNKNOWN, Value

_MOST_ROUNDS = 40


class Statements:
    def __init__(self, judge: Judge, unseen: Unseen, lookup: Lookup, models: Models, definitions: Definitions) -> None:
        self._machine, self._heap, self._run = judge.machine, judge.machine.heap, judge.machine.run
        self._judge, self._unseen, self._models, self._definitions = judge, unseen, models, definitions
        self._variables, self._attributes, self._containers = lookup.variables, lookup.attributes, models.containers
        self._expressions = Expressions(judge, unseen, lookup, models, definitions)
        self.value, self._bind, self._load = self._expressions.value, lookup.variables.bind, lookup.modules.load

    def skip(self, statements: Sequence[ast.stmt]) -> int:
        """Allow for whatever the statements may do."""
        scope, flows = self._machine.scope, 0
        read = self._variables.read
        variable = read if scope.is_on_demand else functools.partial(peek, scope, is_local=not scope.module.is_own)
        for statement in statements:
            if scope.kind == "module" and writes_namespace(statement):
                self._unseen.forget(scope.module, "*")
            self._unseen.run(statement, scope.module, variable)
            effects = effects_of(statement)
            for name in effects.bound:
                self._bind(name, UNKNOWN)
            # To return a variable as it is, as most decorators do, needs no evaluation.
            results = (read(each.id) if isinstance(each, ast.Name) else UNKNOWN for each in effects.results)
            self._machine.here.results += results
            flows |= effects.flow & ~NEXT
            if not effects.flow & NEXT:
                break
        else:
            flows |= NEXT
        self._unseen.call(v.Arguments())
        return flows

    def run_Pass(self, node: ast.Pass | ast.Break | ast.Continue) -> int:
        return BREAK if isinstance(node, ast.Break) else CONTINUE if isinstance(node, ast.Continue) else NEXT

    run_Break = run_Continue = run_Pass

    def run_Expr(self, node: ast.Expr) -> int:
        self.value(node.value)
        self._judge.latest_result = (None, None)
        return NEXT

    def run_Return(self, node: ast.Return) -> int:
        self._machine.here.results.append(self.value(node.value) if node.value else None)
        return RETURN

    def run_Global(self, node: ast.Global | ast.Nonlocal) -> int:
        scope = self._machine.scope
        for name in node.names:
            outer = scope.parent
            while outer and outer.parent and (isinstance(node, ast.Global) or name not in outer.names):
                outer = outer.parent
            scope.outer_names[name] = outer or scope
        return NEXT

    run_Nonlocal = run_Global

    def run_Assert(self, node: ast.Assert) -> int:
        clues = self._machine.context.clues
        first_clue = len(clues)
        if (answer := truth(self.value(node.test))) is False:
            failure = Failure("AssertionError")
            failure.message = spelling(self.value(node.msg)) if node.msg else ""
            framework = self._judge.asked_in(node, first_clue)
            lack = self._judge.blame_on(clues[first_clue:][::-1], failure)
            failure.fault = self._judge.refusal_by(framework, failure) or lack
            raise failure
        if answer is None:
            self._machine.may_raise()
            self._narrow(node.test, True)
        return NEXT

    def run_Assign(self, node: ast.Assign | ast.Delete) -> int:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.GeneratorExp) and self._machine.is_own:
            return self.skip([node])  # It runs only as far as it is read, and only once.
        first_clue = len(self._machine.context.clues)
        value = self.value(node.value) if isinstance(node, ast.Assign) else UNBOUND
        if isinstance(node, ast.Assign) and self._machine.is_own:
            self._judge.note_answer(node, value, first_clue)
        for target in node.targets:
            self.assign(target, value)
        return NEXT

    run_Delete = run_Assign

    def run_AnnAssign(self, node: ast.AnnAssign) -> int:
        kind = self._machine.scope.kind
        if node.value or kind == "class":
            value = self.value(node.value) if node.value else UNKNOWN
            # A function with an annotation is the default of a field, which an instance does not bind as a method.
            self.assign(node.target, UNKNOWN if kind == "class" and isinstance(value, v.Function) else value)
        if kind != "function":
            self._definitions.read_annotation(node.annotation)
        return NEXT

    def run_AugAssign(self, node: ast.AugAssign) -> int:
        left, right = self.value(node.target), self.value(node.value)
        if isinstance(left, v.Collection) and isinstance(node.op, (ast.Add, ast.BitOr)):
            self._heap.set_items(left, concatenate(left.items, self._containers.items_of(right)))
        elif left == PATH:
            self._models.search.rearrange_path(right, appends=True)
        elif not isinstance(left, v.Array):
            self.assign(node.target, self._expressions.combine(type(node.op), left, right))
            self._unseen.escape(left, 0)
        return NEXT

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value)
        elif isinstance(target, ast.Attribute):
            owner = self.value(target.value)
            if target.attr == "path" and owner is self._variables.module_named("sys"):
                self._models.search.rearrange_path(value)
            else:
                self._attributes.set(owner, self._variables.mangled(target.attr), value)
        elif isinstance(target, ast.Subscript):
            self._models.standard.set_item(self.value(target.value), self.value(target.slice), value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            self._unpack(target.elts, value)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, value)

    def _unpack(self, targets: Sequence[ast.expr], value: Value) -> None:
        items = (UNBOUND,) * len(targets) if value is UNBOUND else self._containers.items_of(value)
        known = items[:-1] if v.is_open_ended(items) else items
        star = next((index for index, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
        if known is items and star is not None and len(items) >= len(targets) - 1:
            end = star + len(items) + 1 - len(targets)
            known = (*items[:star], self._heap.new_list(items[star:end]), *items[end:])
        elif star is not None or (known is items and len(items) != len(targets)):
            known = known[: star or 0]
            self._machine.may_raise()
        for index, target in enumerate(targets):
            self.assign(target, known[index] if index < len(known) else UNKNOWN)

    def run_If(self, node: ast.If) -> int:
        test, scope = node.test, self._machine.scope
        first, *others = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or) else [test]
        if last_name(first) == "TYPE_CHECKING":
            scope.module.typing_blocks += node.body if scope.kind == "module" else []
            if not others:
                return self._run.block(node.orelse)
        here, first_clue = self._machine.here, len(self._machine.context.clues)
        answer = truth(self.value(test))
        framework = "" if answer is None else self._judge.asked_in(test, first_clue)
        here.led_by = here.led_by if here.led_by and framework == "mps" else framework
        if answer is None and (self._fails(node.body) or self._fails(node.orelse)):
            # A run that raises there has failed earlier, so the other branch is certain.
            self._machine.may_raise()
            self._narrow(test, answer := not self._fails(node.body))
        if answer is None:
            self._start_both_arms(node)
            return self._machine.fork(*(functools.partial(self._arm, node, answer) for answer in (True, False)))
        flow = self._run.block(node.body) if answer else with_room(lambda: self._run.block(node.orelse))
        # What follows is still the test's doing if the other arm would have left.
        if here.led_by and all(effects_of(each).flow & NEXT for each in (node.orelse if answer else node.body)):
            here.led_by = ""
        return flow

    def _start_both_arms(self, node: ast.If) -> None:
        """A package that both arms start by importing, or a layer that both start by calling, is met on any run."""
        for name in _first_import(node.body) & _first_import(node.orelse):
            self._load(name)
        calls = (getattr(arm[0], "value", None) for arm in (node.body, node.orelse) if arm)
        names = [each.func.id for each in calls if isinstance(each, ast.Call) and isinstance(each.func, ast.Name)]
        layer = peek(self._machine.scope, names[0]) if names[1:] and names[0] == names[1] else None
        if isinstance(layer, v.Instance) and not (self._machine.is_own or self._machine.in_library_branch):
            with self._heap.undone():
                self._run.call(layer, v.Arguments((MORE,), {MORE: UNKNOWN}))

    def _fails(self, body: Sequence[ast.stmt]) -> bool:
        """The program may have its own kind of SystemExit, and that is no failure."""
        raised = (each.exc for statement in body for each in ast.walk(statement) if isinstance(each, ast.Raise))
        classes = (peek(self._machine.scope, last_name(each)) for each in raised)
        return only_raises(body) and not (self._machine.is_own and any(map(is_exit, classes)))

    def _arm(self, node: ast.If, answer: bool) -> int:
        self._narrow(node.test, answer)
        return self._run.block(node.body if answer else node.orelse)

    def run_Match(self, node: ast.Match) -> int:
        """Only constants are matched; otherwise any case may run, or none."""
        self._unseen.escape(subject := self.value(node.subject))
        for name in (name for case in node.cases for name in effects_of(case.pattern).bound):
            self._bind(name, UNKNOWN)
        branches: list[Callable[[], int]] = []
        for case in node.cases:
            if (fits := _fits(subject, case.pattern)) is not False:
                branches.append(functools.partial(self._run.block, case.body))
            if fits and not case.guard:
                break
        else:
            branches.append(lambda: NEXT)
        return self._machine.fork(*branches) if branches[1:] else branches[0]()

    def _narrow(self, test: ast.expr, answer: bool) -> None:
        """Keep of a variable's values those for which the test gives that answer."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self._narrow(test.operand, not answer)
        scope = self._machine.scope
        is_class_test = isinstance(test, ast.Call) and last_name(test) == "isinstance" and len(test.args) == 2
        subject = test.args[0] if isinstance(test, ast.Call) and is_class_test else getattr(test, "left", test)
        if not isinstance(subject, ast.Name) or not (scope.kind == "function" or scope.module.is_own):
            return None
        value = scope.names.get(subject.id)
        if value is UNKNOWN and isinstance(test, ast.Call) and answer and scope.module.is_own:
            if isinstance(cls := self.value(test.args[1]), v.Class):
                self._bind(subject.id, self._heap.new_instance(cls, is_exact=False))
        elif isinstance(value, v.OneOf) and not any(isinstance(each, ast.Call) for each in ast.iter_child_nodes(test)):
            kept = []
            for option in value.options:
                self._bind(subject.id, UNKNOWN if option is UNBOUND else option)
                kept += [option] if truth(self.value(test)) in (answer, None) else []
            self._bind(subject.id, join(kept))
        return None

    def run_For(self, node: ast.For | ast.AsyncFor) -> int:
        items = self._containers.items_of(source := self.value(node.iter))
        most = 3 if self._machine.is_own and items[_MOST_ROUNDS:] else _MOST_ROUNDS
        known, flows = [item for item in items[:most] if item is not MORE], 0
        for item in known:
            self.assign(node.target, item)
            flows |= (flow := self._run.block(node.body))
            if not flow & (NEXT | CONTINUE):
                return flows & RETURN | (NEXT if flows & BREAK else 0)
            if flow & (RETURN | BREAK):
                return self._rounds(node, flows)
        if len(known) == len(items):
            return self._run.block(node.orelse)
        self._unseen.escape(tuple(each for each in items[most:] if isinstance(each, v.Instance)))
        return self._rounds(node, flows, may_be_empty=isinstance(source, v.Collection) and source.is_selection)

    run_AsyncFor = run_For

    def run_While(self, node: ast.While) -> int:
        if (answer := truth(self.value(node.test))) is False:
            return self._run.block(node.orelse)
        flow = self._run.block(node.body) if answer else NEXT
        if not flow & (NEXT | CONTINUE):
            return flow & RETURN | (NEXT if flow & BREAK else 0)
        flow = self._rounds(node, flow)
        may_break = any(effects_of(each).flow & BREAK for each in node.body)
        is_endless = isinstance(node.test, ast.Constant) and not may_break
        if is_endless and not flow & RETURN:
            raise Failure("KeyboardInterrupt", is_clean_exit=True)
        return flow & ~NEXT if is_endless else flow

    def _rounds(self, node: ast.For | ast.AsyncFor | ast.While, flows: int, *, may_be_empty: bool = False) -> int:
        """Any number of further rounds, in which what the body assigns may have any value."""
        machine = self._machine
        if machine.is_own:
            is_run = goes_through_data(node) and not (may_be_empty or machine.may_lack_data)
            doubt = Doubt.LOOP if is_run else Doubt.BRANCH
            machine.fork(functools.partial(self._round, node), lambda: NEXT, doubt=doubt)
        elif (sibling := machine.context.sibling) and machine.is_named:
            # A library often makes a call once in one branch, and for each item of its data in the other.
            try:
                with self._heap.undone():
                    self._round(node)
            except Failure as failure:
                if are_alike(failure, sibling):
                    raise
        return self.skip([node]) | flows & RETURN

    def _round(self, node: ast.For | ast.AsyncFor | ast.While) -> int:
        # A variable that the body only replaces by a value of its own class keeps that class in the first round.
        names = self._machine.scope.names
        for name in effects_of(node).bound:
            if not isinstance(names.get(name), v.Instance):
                self._bind(name, UNKNOWN)
        for name in effects_of(node).changed:
            if not isinstance(value := names.get(name), v.Instance):
                self._unseen.escape(value if not isinstance(value, v.Class) else None, 1)
        self._run.block(node.body)
        return NEXT


def _first_import(arm: Sequence[ast.stmt]) -> set[str]:
    """The packages that it starts by importing."""
    if arm and isinstance(arm[0], ast.ImportFrom) and not arm[0].level:
        return {(arm[0].module or "").partition(".")[0]}
    return {each.name.partition(".")[0] for each in arm[0].names} if arm and isinstance(arm[0], ast.Import) else set()


def _fits(subject: Value, pattern: ast.pattern) -> bool | None:
    if isinstance(pattern, ast.MatchOr):
        return any_true(_fits(subject, each) for each in pattern.patterns)
    if isinstance(pattern, ast.MatchValue) and isinstance(pattern.value, ast.Constant):
        return compare(ast.Eq, subject, pattern.value.value) if isinstance(pattern.value.value, (str, int)) else None
    return True if isinstance(pattern, ast.MatchAs) and not pattern.pattern else None
