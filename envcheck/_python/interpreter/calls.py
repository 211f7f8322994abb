"""Follows a call into a function or a constructor."""

import ast
import functools
from collections import Counter
from typing import Union

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.frames import with_room
from envcheck._python.judge import Judge
from envcheck._python.lattice import is_constant, join, may_be_unbound
from envcheck._python.lookup import Lookup
from envcheck._python.machine import Doubt
from envcheck._python.models import Models
from envcheck._python.outline import NEXT, RETURN, code_of, effects_of, last_name
from envcheck._python.signatures import Match, Mismatch, match
from envcheck._python.unseen import Unseen, parts_of
from envcheck._python.values import MORE, UNBOUND, UNKNOWN, Value

_DEEPEST = 60
_LONG_CALL = 100  # Steps.
_MOST_DOUBTFUL_CALLS = 8  # Of one function of the program, on ways that only some runs take.
_SHARE_OF_CALLEE = 0.9  # Of the steps that are left, so that one long call does not hide those after it.


class Calls:
    def __init__(self, judge: Judge, unseen: Unseen, lookup: Lookup, models: Models) -> None:
        self._machine, self._heap, self._judge, self._unseen = judge.machine, judge.machine.heap, judge, unseen
        self._classes, self._declarations, self._proofs = lookup.classes, lookup.declarations, lookup.proofs
        self._attributes, self._standard, self._loads = lookup.attributes, models.standard, models.loads
        self._doubtful_calls: Counter[ast.AST] = Counter()
        # A model's layers are made and run many times over. Those that differ only in numbers are followed once.
        self._long_calls: set[object] = set()

    def call(self, callee: Value, arguments: v.Arguments) -> Value:
        if isinstance(callee, v.Function):
            return self._enter(callee, arguments)
        if isinstance(callee, v.Class):
            return (self._standard.model_of(callee) or functools.partial(self._construct, callee))(arguments)
        if isinstance(callee, v.Partial):
            first = callee.arguments
            positional = first.positional + (() if v.is_open_ended(first.positional) else arguments.positional)
            return self.call(callee.callee, v.Arguments(positional, {**first.keywords, **arguments.keywords}))
        if isinstance(callee, v.Builtin):
            return callee.run(arguments)
        if isinstance(callee, v.Opaque):
            return self._standard.call(callee.name, arguments)
        if isinstance(callee, v.Instance) and isinstance(callee.cls, v.Class):
            return self._attributes.call_special(callee, "__call__", arguments)
        if isinstance(callee, v.Instance) and isinstance(stand_in := callee.attributes.get("__call__"), v.Builtin):
            return stand_in.run(arguments)
        if isinstance(callee, v.Raised) and isinstance(callee.failure, Failure):
            raise callee.failure.again("ImportError")
        if isinstance(callee, v.OneOf) and not self._machine.in_library_branch:
            return self._machine.either(*(functools.partial(self.call, option, arguments) for option in callee.options))
        return self._unseen.call(arguments)

    def _enter(self, function: v.Function, arguments: v.Arguments) -> Value:
        matched = match(function.signature, arguments)
        if isinstance(matched, Mismatch):
            return self._wrong_call(function, matched, arguments)
        if model := self._standard.model_of(function):
            return model(arguments)
        if function.is_generator or isinstance(function.node, ast.AsyncFunctionDef):
            return v.Suspended(function, arguments, functools.partial(self._run, function, matched, arguments))
        if function.results is None or arguments.keywords or not is_constant(arguments.positional):
            return self._run(function, matched, arguments)
        # What is worked out on demand loads nothing for its caller, and its failures are not the program's.
        if arguments.positional not in function.results and (function.module.is_own or code_of(function.node).imported):
            first = self._run(function, matched, arguments)
            if isinstance(first, (v.Instance, v.Dict, v.Collection)):
                function.results[arguments.positional] = v.Lazy(lambda: first)
            return first
        compute = functools.partial(self._outcome, function, matched)
        result = self._machine.force(function.results.setdefault(arguments.positional, v.Lazy(compute)))
        if isinstance(result, v.Raised) and isinstance(result.failure, Failure):
            raise result.failure.again()
        return result

    def _outcome(self, function: v.Function, matched: Match) -> Value:
        """Its result, or the failure that each of its callers will meet."""
        try:
            return self._body(function, matched)
        except Failure as failure:
            return v.Raised(failure) if failure.fault or failure.is_deliberate else UNKNOWN

    def _run(self, function: v.Function, matched: Match, arguments: v.Arguments) -> Value:
        machine, module = self._machine, function.module
        context, is_aside = machine.context, machine.in_library_branch or machine.context.depth
        # A summary stands between each part of a model and the next, and that is no recursion.
        running = 0 if function.is_summary else sum(call.function is function for call in context.calls)
        # Without a limit, each way through a large project would go through all its helpers again.
        is_doubtful = context.doubt >= Doubt.BRANCH
        self._doubtful_calls[function.node] += bool(module.is_own and machine.here.function and is_doubtful)
        is_repeated = is_doubtful and self._doubtful_calls[function.node] > _MOST_DOUBTFUL_CALLS
        key = (function, _shape(arguments.values, 4)) if not machine.is_near_program else None
        is_spent = is_repeated if module.is_own else machine.steps >= context.limit or key in self._long_calls
        is_recursive = running > (0 if module.is_own else 2)
        if is_recursive and module.is_own and context.doubt < Doubt.UNCALLED:
            self._loads.note_inference(UNKNOWN, "")
        if is_spent or is_recursive or len(context.calls) > _DEEPEST or (module.is_own and machine.in_library_branch):
            return self._as_annotated(function, arguments, self._leave_out(function, matched, arguments))
        if not is_aside:
            machine.coverage.functions.add(function.node)
        limit, start, is_entry = context.limit, machine.steps, machine.is_own and not module.is_own
        context.limit = limit if module.is_own else machine.steps + int((limit - machine.steps) * _SHARE_OF_CALLEE)
        if is_entry:
            self._judge.note_given(function, arguments)
        try:
            result = with_room(lambda: self._body(function, matched))
        except Failure as failure:
            if is_entry and failure.is_deliberate and not (failure.fault or failure.is_clean_exit):
                failure.fault = self._judge.refused(function, failure)
            if failure.fault or failure.is_clean_exit or not is_entry:
                raise
            result = self._leave_out(function, matched, arguments)
        finally:
            context.limit = limit
        if key and machine.is_certain and not is_aside and start + _LONG_CALL < machine.steps < limit:
            self._long_calls.add(key)
        if is_entry:
            self._judge.latest_result = (None if function.name.endswith("__init__") else function, result)
        return self._as_annotated(function, arguments, result)

    def _leave_out(self, function: v.Function, matched: Match, arguments: v.Arguments) -> Value:
        self._unseen.hand_over(function)
        if (left_out := self._machine.context.left_out) is not None:
            left_out.append((function.module, function.node))
        for name, value in matched.named.items():
            if isinstance(value, (v.Instance, v.Class, v.Module)):
                self._unseen.apply_writes(function.node, name, value)
        if function.name.endswith(".__init__") and isinstance(instance := arguments.get(0), v.Instance):
            self._heap.write(instance.attributes, MORE, UNKNOWN)
        return self._unseen.call(arguments)

    def _body(self, function: v.Function, matched: Match) -> Value:
        machine, signature, node = self._machine, function.signature, function.node
        names = self._heap.store(matched.named.items())
        scope = v.Scope(function.module, names, function.scope, "function", function.owner)
        if signature.vararg:
            scope.names[signature.vararg] = matched.extra_positional
        if signature.kwarg:
            scope.names[signature.kwarg] = self._heap.new_dict(matched.extra_keywords.items())
        with machine.running(scope, function, node.lineno) as activation:
            activation.passed_on = frozenset(matched.extra_keywords)
            if isinstance(node, ast.Lambda):
                return machine.run.value(node.body)
            flow = machine.run.block(node.body)
            if function.is_generator:
                self._unseen.finish(function, scope)  # It was followed only to its first `yield`.
        results = [*activation.results, *([None] if flow & NEXT else [])]
        # A method that does nothing is often a placeholder, which other code replaces.
        is_empty = function.owner and not (activation.results or any(effects_of(each).words for each in node.body))
        return join(results) if flow & (NEXT | RETURN) and not is_empty else UNKNOWN

    def _as_annotated(self, function: v.Function, arguments: v.Arguments, result: Value) -> Value:
        """Where following does not tell a result's class, the function's annotation may."""
        annotation = None if isinstance(function.node, ast.Lambda) else function.node.returns
        is_vague = result is UNKNOWN or (type(result) is tuple and result and all(each is UNKNOWN for each in result))
        if not is_vague or annotation is None or self._machine.in_library_branch or function.is_generator:
            return result
        if last_name(annotation) == "Self" and function.signature.positional[:1] in (("self",), ("cls",)):
            return self._declarations.instance_of((getattr(arguments.get(0), "cls", arguments.get(0)),))
        function.annotated = function.annotated or self._declarations.classes_in(function.scope, annotation)
        return result if (typed := self._declarations.instance_of(function.annotated)) is UNKNOWN else typed

    def _wrong_call(self, callee: Union[v.Function, v.Class], wrong: Mismatch, given: v.Arguments) -> Value:
        """A class stands for the `__init__` that it was given as a dataclass."""
        owner = callee if isinstance(callee, v.Class) else callee.owner
        name = f"{callee.name}.__init__" if owner is callee else callee.name
        known = _fields(callee) if isinstance(callee, v.Class) else callee.signature.names
        failure = self._judge.wrong_call(callee.module, name, wrong.text, wrong.keyword, known)
        if failure and not (failure.fault and self._proofs.is_patched(owner or callee.module, name.split(".")[-1])):
            raise failure
        return self._unseen.call(given)

    def _construct(self, cls: v.Class, arguments: v.Arguments) -> Value:
        inherited = self._classes.inherited
        metaclass = cls.metaclass.lineage if isinstance(cls.metaclass, v.Class) else []
        if isinstance(hook := inherited(metaclass, "__call__"), v.Function):
            return self.call(hook, arguments.after(cls))
        make = inherited(cls.mro, "__new__")
        make = make.function if isinstance(make, v.Descriptor) else make
        is_made = isinstance(make, v.Function)
        instance = self.call(make, arguments.after(cls)) if is_made else self._heap.new_instance(cls)
        if isinstance(instance, v.Instance) and isinstance(instance.cls, v.Class) and cls in instance.cls.mro:
            self._initialise(instance, instance.cls, arguments, is_made)
        return instance

    def _initialise(self, instance: v.Instance, cls: v.Class, arguments: v.Arguments, is_made: bool) -> None:
        passed = [base for base in cls.lineage if base.fields is None and "__init__" not in base.names]
        makers = (base for base in cls.mro if base not in passed)
        first, initialiser = next(makers, None), self._classes.inherited(cls.mro, "__init__")
        is_rewritten = self._classes.is_rewritten(cls, "__init__")
        if isinstance(first, v.Class) and "__init__" not in first.names:
            self._initialise_dataclass(instance, first, arguments)
        elif isinstance(initialiser, v.Function) and not is_rewritten:
            self.call(initialiser, arguments.after(instance))
        elif initialiser is not UNBOUND or is_rewritten or (arguments.values and not is_made):
            instance.attributes[MORE] = self._unseen.call(arguments)

    def _initialise_dataclass(self, instance: v.Instance, cls: v.Class, arguments: v.Arguments) -> None:
        fields = _fields(cls)
        sure = [key for key, value in arguments.keywords.items() if isinstance(key, str) and not may_be_unbound(value)]
        is_whole = UNKNOWN not in cls.mro and (instance.cls is cls or not self._classes.hooks(instance.cls))
        if is_whole and (unexpected := next((key for key in sure if key not in fields), None)):
            mismatch = Mismatch(f"got an unexpected keyword argument '{unexpected}'", unexpected)
            self._wrong_call(cls, mismatch, arguments)
        is_plain = not arguments.positional and len(sure) == len(arguments.keywords)
        for name, default in fields.items():
            given = arguments.keywords[name] if name in sure else self._machine.force(default) if is_plain else UNKNOWN
            instance.attributes[name], instance.written[name] = given, self._machine.moment
        if isinstance(self._classes.inherited(cls.mro, "__post_init__"), v.Function):
            self._attributes.call_special(instance, "__post_init__", v.Arguments((MORE,)))


def _shape(value: Value, depth: int) -> object:
    """Its classes, functions and texts, down to that depth. Calls of one shape mostly take one way."""
    if isinstance(value, (tuple, v.Collection, v.Dict, v.Instance)):
        parts = tuple(value.attributes.values()) if isinstance(value, v.Instance) else parts_of(value)
        return getattr(value, "cls", None), depth and tuple(_shape(each, depth - 1) for each in parts)
    return value.node if isinstance(value, v.Function) else None if type(value) in (int, float, slice) else value


def _fields(cls: v.Class) -> dict[str, Value]:
    return {name: value for base in cls.lineage[::-1] for name, value in (base.fields or {}).items()}
