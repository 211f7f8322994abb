"""Expressions. Each method that starts with `_of_` evaluates the kind of node that it is named for."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Optional, Union

from envcheck._python import lattice
from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.frames import with_room
from envcheck._python.interpreter.definitions import Definitions
from envcheck._python.judge import Judge
from envcheck._python.lattice import arithmetic, bounded, compare, join, known, negate, options_of, spelling, truth
from envcheck._python.lookup import Lookup
from envcheck._python.machine import Doubt
from envcheck._python.models import Models
from envcheck._python.models.search import MODULES
from envcheck._python.outline.effects import last_name
from envcheck._python.unseen import Unseen, peek
from envcheck._python.values import HOLE, MORE, UNBOUND, UNKNOWN, Value
from envcheck._rules import rows

_MOST_ITEMS = 60  # Of a comprehension that is worked out.
_ON_SETS: dict[type[ast.operator], str] = {ast.Sub: "difference", ast.BitAnd: "intersection"}


class Expressions:
    def __init__(self, judge: Judge, unseen: Unseen, lookup: Lookup, models: Models, definitions: Definitions) -> None:
        self._machine, self._heap, self._unseen, self._models = unseen.machine, unseen.machine.heap, unseen, models
        self._variables, self._attributes = lookup.variables, lookup.attributes
        self._judge, self._containers, self._definitions = judge, models.containers, definitions

    def value(self, node: ast.expr) -> Value:
        method: Optional[Callable[[ast.expr], Value]] = getattr(self, f"_of_{type(node).__name__}", None)
        return method(node) if method else UNKNOWN

    def _of_Constant(self, node: ast.Constant) -> Value:
        return node.value if node.value is None or isinstance(node.value, (str, bytes, int, float)) else UNKNOWN

    def _of_Name(self, node: ast.Name) -> Value:
        return self._variables.read(node.id)

    def _of_Lambda(self, node: ast.Lambda) -> Value:
        return self._definitions.function("<lambda>", node)

    def _of_Attribute(self, node: ast.Attribute) -> Value:
        return self._attribute_of(self.value(node.value), node)

    def _attribute_of(self, owner: Value, node: ast.Attribute, *, is_called: bool = False) -> Value:
        self._machine.here.line = node.end_lineno or node.lineno
        if isinstance(owner, v.Class) and not node.attr.startswith("_"):
            self._note_use(owner)
        return self._attributes.get(owner, self._variables.mangled(node.attr), is_called=is_called)

    def _of_Subscript(self, node: ast.Subscript) -> Value:
        first_clue = len(self._machine.context.clues)
        container, key = self.value(node.value), self.value(node.slice)
        is_empty = isinstance(container, v.Collection) and not container.items and isinstance(key, int)
        if is_empty and (framework := self._judge.asked_in(node.value, first_clue)):
            failure = Failure("IndexError")
            failure.message = "list index out of range"
            failure.fault = self._judge.refusal_by(framework, failure)
            raise failure
        return self._models.standard.item(container, key)

    def _of_Slice(self, node: ast.Slice) -> Value:
        parts = [self.value(part) if part else None for part in (node.lower, node.upper, node.step)]
        return slice(*parts) if all(part is None or type(part) is int for part in parts) else UNKNOWN

    def _of_Call(self, node: ast.Call) -> Value:
        if isinstance(node.func, ast.Attribute):
            receiver = self.value(node.func.value)
            callee = self._attribute_of(receiver, node.func, is_called=True)
        else:
            receiver, callee = None, self.value(node.func)
        arguments, here = self._arguments(node), self._machine.here
        here.line, here.latest_call = node.lineno, (callee, arguments)
        self._note_use(callee, last_name(node))
        if not node.lineno and last_name(node) == "backbone":  # By this name, a summary runs a model.
            self._models.loads.note_inference(callee, "")
        if not self._machine.is_own:
            return self._models.devices.call(callee, receiver, last_name(node), arguments)
        # A library may keep a function and call it later. The standard library's models say for themselves if they do.
        is_seen = type(callee) is v.Opaque or (isinstance(callee, v.Function) and callee.module.is_own)
        kept = [each for each in arguments.values if isinstance(each, v.Function) and not is_seen]
        for function in kept:
            self._unseen.hand_over(function)
        result = self._models.loads.call(callee, receiver, last_name(node), arguments)
        if kept and lattice.wraps(result, kept[0]):
            self._machine.coverage.handed_over.pop(kept[0], None)
        return result

    def _note_use(self, used: Value, spelled: str = "") -> None:
        machine = self._machine
        if machine.context.doubt <= Doubt.LOOP and machine.is_for_program and not machine.is_tried:
            known = [each for each in getattr(used, "mro", [used]) if isinstance(each, (v.Class, v.Function))]
            names = {f"{each.module.spec.top}.{each.name}" for each in known if not each.module.is_own}
            self._machine.coverage.uses |= names if known and known[0].module.is_own else {*names, spelled}

    def _arguments(self, node: ast.Call) -> v.Arguments:
        positional = self._sequence(node.args)
        keywords: dict[Value, Value] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if keyword.arg:
                keywords[keyword.arg] = value
                is_route = self._machine.is_own and keyword.arg in rows("calls", "route_keywords", str)
                if is_route and isinstance(value, v.Function):
                    self._machine.coverage.routes[value] = None
            elif isinstance(value, v.Dict) and not value.owner:
                keywords = {**value.entries, **keywords}
            else:
                keywords[MORE] = UNKNOWN
        return v.Arguments(positional, keywords)

    def _sequence(self, nodes: Sequence[ast.expr]) -> tuple[Value, ...]:
        items: list[Value] = []
        for node in nodes:
            value = self.value(node.value if isinstance(node, ast.Starred) else node)
            more = self._containers.items_of(value) if isinstance(node, ast.Starred) else (value,)
            if items and items[-1] is MORE:
                self._unseen.escape(more)
            else:
                items += more
        return tuple(items)

    def _of_Tuple(self, node: ast.Tuple) -> Value:
        return self._sequence(node.elts)

    def _of_List(self, node: Union[ast.List, ast.Set]) -> Value:
        return self._heap.new_list(self._sequence(node.elts), list if isinstance(node, ast.List) else set)

    _of_Set = _of_List

    def _of_Dict(self, node: ast.Dict) -> Value:
        made = self._heap.new_dict()
        for key, value in zip(node.keys, node.values):
            if key is None:
                self._containers.update(made, v.Arguments((self.value(value),)))
            else:
                self._containers.set_item(made, self.value(key), self.value(value))
        return made

    def _of_JoinedStr(self, node: ast.JoinedStr) -> Value:
        parts = [self.value(part) for part in node.values]
        text = "".join(map(spelling, parts))
        return bounded(text if all(isinstance(part, str) for part in parts) else v.Text(text))

    def _of_FormattedValue(self, node: ast.FormattedValue) -> Value:
        value = self.value(node.value)
        if node.format_spec or HOLE in spelling(value):
            return value if isinstance(value, v.Text) else UNKNOWN
        return repr(value) if node.conversion == ord("r") and type(value) is str else spelling(value)

    def _of_UnaryOp(self, node: ast.UnaryOp) -> Value:
        value = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            return known(negate(truth(value)))
        return -value if isinstance(node.op, ast.USub) and isinstance(value, (int, float)) else UNKNOWN

    def _of_BinOp(self, node: ast.BinOp) -> Value:
        return self.combine(type(node.op), with_room(lambda: self.value(node.left)), self.value(node.right))

    def combine(self, kind: type[ast.operator], left: Value, right: Value) -> Value:
        containers = self._containers
        self._models.devices.compute(*(each for each in (left, right) if isinstance(each, v.Instance)))
        if isinstance(left, v.Collection) and kind in ((ast.Add, ast.Mult) if left.kind is list else (ast.BitOr,)):
            other = right if kind is ast.Mult else containers.items_of(right)
            items = arithmetic(kind if kind is ast.Mult else ast.Add, left.items, other)
            self._unseen.escape(() if isinstance(items, tuple) else left.items)
            return self._heap.new_list(items, left.kind) if isinstance(items, tuple) else UNKNOWN
        if isinstance(left, v.Collection) and left.kind is set and kind in _ON_SETS:
            return containers.set_operation(left.items, _ON_SETS[kind], containers.items_of(right))
        if isinstance(left, v.Dict) and kind is ast.BitOr:
            containers.update(table := containers.as_dict(v.Arguments((left,))), v.Arguments((right,)))
            return table
        if (result := arithmetic(kind, left, right)) is UNKNOWN or isinstance(result, v.Text):
            self._machine.may_raise()
        return result

    def _of_Compare(self, node: ast.Compare) -> Value:
        left, answers = self.value(node.left), set()
        for operator, right in zip(node.ops, map(self.value, node.comparators)):
            answer = compare(type(operator), left, right)
            if answer is None and isinstance(operator, (ast.In, ast.NotIn)):
                answer = self._is_in_namespace(right, left)
                answer = answer if isinstance(operator, ast.In) else negate(answer)
            if answer is False:
                return False
            answers.add(answer)
            left = right
        return UNKNOWN if None in answers else True

    def _is_in_namespace(self, namespace: Value, name: Value) -> Optional[bool]:
        """Of sys.modules, or of a module's `__dict__` once its import has finished."""
        if namespace == MODULES:
            return self._models.search.is_imported(name)
        machine, module = self._machine, namespace.owner if isinstance(namespace, v.Dict) else None
        if not (isinstance(module, v.Module) and isinstance(name, str) and machine.here.function):
            return None
        spec = module.spec
        may_come = machine.imports.frames.is_running(spec.name) or machine.installed.finder.submodule(spec, name)
        is_unbound = not may_come and self._variables.member(module, name) is UNBOUND
        return False if is_unbound and not self._variables.is_open(module) else None

    def _of_BoolOp(self, node: ast.BoolOp) -> Value:
        return self._short_circuit(node.values, isinstance(node.op, ast.Or))

    def _short_circuit(self, nodes: Sequence[ast.expr], stops_at: bool) -> Value:
        for index, node in enumerate(nodes[:-1]):
            value = self.value(node)
            if (answer := truth(value)) is stops_at:
                return value
            if answer is None:
                return self._undecided(value, nodes[index + 1 :], stops_at)
        return self.value(nodes[-1])

    def _undecided(self, first: Value, rest: Sequence[ast.expr], stops_at: bool) -> Value:
        later: list[Value] = []
        self._machine.either(lambda: later.append(self._short_circuit(rest, stops_at)), lambda: None)
        value = join([*(each for each in options_of(first) if truth(each) in (stops_at, None)), *later])
        if value is UNKNOWN and later and truth(later[0]) is stops_at:
            return self._heap.new_instance(lattice.TRUTHY if stops_at else lattice.FALSY, is_exact=False)
        return value

    def _of_IfExp(self, node: ast.IfExp) -> Value:
        if (answer := truth(self.value(node.test))) is None:
            return self._machine.either(*(functools.partial(self.value, each) for each in (node.body, node.orelse)))
        return self.value(node.body if answer else node.orelse)

    def _of_NamedExpr(self, node: ast.NamedExpr) -> Value:
        self._machine.run.assign(node.target, value := self.value(node.value))
        return value

    def _of_Await(self, node: ast.Await) -> Value:
        return value.resume() if isinstance(value := self.value(node.value), v.Suspended) else self._machine.may_raise()

    def _of_Yield(self, node: Union[ast.Yield, ast.YieldFrom]) -> Value:
        value, here = self.value(node.value) if node.value else None, self._machine.here
        here.results.append(value if isinstance(node, ast.Yield) else UNKNOWN)
        here.has_yielded = True
        return UNKNOWN

    _of_YieldFrom = _of_Yield

    def _of_GeneratorExp(self, node: Union[ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp]) -> Value:
        element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt
        first = self._containers.items_of(self.value(node.generators[0].iter))
        here, outer = self._machine.here, self._machine.scope
        here.scope = v.Scope(outer.module, self._heap.store(), outer, "function", outer.owner)
        items: list[Value] = []
        try:
            is_whole = self._generate(node.generators, first, element, items)
        except Failure:
            if not (items and isinstance(node, ast.GeneratorExp)):
                raise
            is_whole = False  # Its reader, such as `next` or `any`, may stop before the item that fails.
            self._machine.may_raise()
        finally:
            here.scope = outer
        if not is_whole:
            items.append(MORE)
            self._unseen.run(element, outer.module, functools.partial(peek, outer), escapes=False)
        if isinstance(node, ast.DictComp):
            return self._containers.as_dict(v.Arguments((tuple(items),)))
        kind = set if isinstance(node, ast.SetComp) else list
        return tuple(items) if isinstance(node, ast.GeneratorExp) else self._heap.new_list(items, kind)

    _of_ListComp = _of_SetComp = _of_DictComp = _of_GeneratorExp

    def _generate(
        self, loops: Sequence[ast.comprehension], source: tuple[Value, ...], element: ast.expr, items: list[Value]
    ) -> bool:
        """False if there may be more items than it has added."""
        machine, loop, is_whole = self._machine, loops[0], True

        def step(item: Value, items: list[Value]) -> bool:
            machine.steps += 1
            machine.run.assign(loop.target, item)
            answer = truth(self._short_circuit(loop.ifs, False)) if loop.ifs else True
            if answer and loops[1:]:
                return self._generate(loops[1:], self._containers.items_of(self.value(loops[1].iter)), element, items)
            items += [self.value(element)] if answer else []
            return answer is not None

        for item in source[:_MOST_ITEMS]:
            if item is MORE or machine.steps >= machine.context.limit:
                if machine.is_own:
                    machine.either(lambda: step(UNKNOWN, []), lambda: None, doubt=Doubt.LOOP)
                return False
            is_whole &= step(item, items if is_whole else [])
        return is_whole and len(source) <= _MOST_ITEMS and not v.is_open_ended(source)
