"""The built-in functions. Each method that starts with `_do_` stands for the function of that name."""

import ast
from collections.abc import Callable
from typing import Optional

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.judge import Judge
from envcheck._python.lattice import LONGEST, OBJECT, any_true, join, known, options_of, spelling, truth
from envcheck._python.lookup import Lookup, class_of, real_class
from envcheck._python.machine import Doubt
from envcheck._python.models.containers import Containers
from envcheck._python.outline.parsing import parse
from envcheck._python.unseen import Unseen
from envcheck._python.values import HOLE, MORE, UNKNOWN, Value
from envcheck._rules import rows


class Builtins:
    def __init__(self, judge: Judge, unseen: Unseen, lookup: Lookup, containers: Containers) -> None:
        self._machine, self._heap, self._unseen = unseen.machine, unseen.machine.heap, unseen
        self._variables, self._classes, self._attributes = lookup.variables, lookup.classes, lookup.attributes
        self._judge, self._containers = judge, containers

    def call(self, name: str, arguments: v.Arguments) -> Value:
        model: Optional[Callable[[v.Arguments], Value]] = getattr(self, f"_do_{name.replace('.', '_')}", None)
        if model:
            return model(arguments)
        if name in ("classmethod", "staticmethod", "property"):
            return v.Descriptor(name, arguments.get(0, "fget"), arguments.get(1, "fset", None))
        if name in ("int", "float"):
            return self._number(name, arguments)
        real = real_class(cls := v.Opaque(f"builtins.{name}"))
        if real and issubclass(real, BaseException):
            return self._heap.new_instance(cls, args=arguments.positional)
        return UNKNOWN if name in rows("calls", "harmless", str) else self._unseen.call(arguments)

    def _number(self, name: str, arguments: v.Arguments) -> Value:
        given = arguments.get(0)
        if len(arguments.positional) != 1 or not isinstance(given, (str, int, float)):
            return self._machine.may_raise()
        try:
            return int(given) if name == "int" else float(given)
        except (ValueError, OverflowError):
            raise Failure("ValueError") from None

    def _do_str(self, arguments: v.Arguments) -> Value:
        return UNKNOWN if HOLE in (text := spelling(arguments.get(0, default=""))) else text

    def _do_bool(self, arguments: v.Arguments) -> Value:
        return known(truth(arguments.get(0, default=False)))

    def _do_len(self, arguments: v.Arguments) -> Value:
        items = given if isinstance(given := arguments.get(0), str) else self._do_tuple(arguments)
        return UNKNOWN if isinstance(items, tuple) and v.is_open_ended(items) else len(items)

    def _do_tuple(self, arguments: v.Arguments) -> tuple[Value, ...]:
        return self._containers.items_of(arguments.get(0, default=()))

    def _do_list(self, arguments: v.Arguments) -> Value:
        return self._heap.new_list(self._do_tuple(arguments))

    def _do_set(self, arguments: v.Arguments) -> Value:
        return self._heap.new_list(self._do_tuple(arguments), set)

    _do_frozenset = _do_set

    def _do_sorted(self, arguments: v.Arguments) -> Value:
        items = self._do_tuple(arguments)
        is_plain = not arguments.keywords and all(isinstance(item, str) for item in items)
        return self._heap.new_list(sorted(items, key=str) if is_plain else (MORE,))

    def _do_dict(self, arguments: v.Arguments) -> Value:
        return self._containers.as_dict(arguments)

    def _do_dict_fromkeys(self, arguments: v.Arguments) -> Value:
        value = arguments.get(1, default=None)
        pairs = tuple(key if key is MORE else (key, value) for key in self._do_tuple(arguments))
        return self._do_dict(v.Arguments((pairs,)))

    def _do_reversed(self, arguments: v.Arguments) -> Value:
        return (MORE,) if v.is_open_ended(items := self._do_tuple(arguments)) else items[::-1]

    def _do_range(self, arguments: v.Arguments) -> Value:
        given = [each for each in arguments.positional if type(each) is int and abs(each) < LONGEST]
        is_known = 0 < len(given) == len(arguments.positional) < 4 and 0 not in given[2:]
        return tuple(range(*given)) if is_known else (MORE,)

    def _do_enumerate(self, arguments: v.Arguments) -> Value:
        start = arguments.get(1, "start", 0)
        numbered = enumerate(self._do_tuple(arguments), start if type(start) is int else 0)
        return tuple(item if item is MORE else (at if type(start) is int else UNKNOWN, item) for at, item in numbered)

    def _do_zip(self, arguments: v.Arguments) -> Value:
        rows = zip(*map(self._containers.items_of, arguments.positional))
        return tuple(MORE if any(item is MORE for item in row) else row for row in rows)

    def _do_map(self, arguments: v.Arguments) -> Value:
        callee, items = arguments.get(0), self._containers.items_of(arguments.get(1))
        if not isinstance(callee, v.Opaque) or len(arguments.positional) != 2:
            return self._unseen.call(arguments)
        return tuple(item if item is MORE else self._machine.run.call(callee, v.Arguments((item,))) for item in items)

    def _do_any(self, arguments: v.Arguments) -> Value:
        return known(any_true(map(truth, self._do_tuple(arguments))))

    def _do_all(self, arguments: v.Arguments) -> Value:
        answers = {truth(item) for item in self._do_tuple(arguments)}
        return False if False in answers else UNKNOWN if None in answers else True

    def _do_isinstance(self, arguments: v.Arguments) -> Value:
        return known(self._classes.is_instance(arguments.get(0), arguments.get(1)))

    def _do_issubclass(self, arguments: v.Arguments) -> Value:
        return known(self._classes.is_subclass(arguments.get(0), arguments.get(1)))

    def _do_callable(self, arguments: v.Arguments) -> Value:
        if isinstance(given := arguments.get(0), (v.Function, v.Class, v.Partial, v.Builtin)):
            return True
        return False if all(isinstance(each, (*v.SCALARS, tuple, v.Dict)) for each in options_of(given)) else UNKNOWN

    def _do_type(self, arguments: v.Arguments) -> Value:
        return class_of(arguments.get(0)) if len(arguments.positional) == 1 else self._unseen.call(arguments)

    def _do_hasattr(self, arguments: v.Arguments) -> Value:
        owner, name = arguments.get(0), arguments.get(1)
        return known(self._attributes.has(owner, name)[0]) if isinstance(name, str) else UNKNOWN

    def _do_getattr(self, arguments: v.Arguments) -> Value:
        owner, name = arguments.get(0), arguments.get(1)
        if not isinstance(name, str):
            return self._machine.may_raise()
        if len(arguments.positional) == 2:
            return self._attributes.get(owner, name)
        is_there, value = self._attributes.has(owner, name)
        return value if is_there else arguments.get(2) if is_there is False else join([value, arguments.get(2)])

    def _do_setattr(self, arguments: v.Arguments) -> None:
        self._attributes.set(arguments.get(0), arguments.get(1), arguments.get(2))

    _do_object___setattr__ = _do_setattr

    def _do_object(self, _: v.Arguments) -> Value:
        return self._heap.new_instance(OBJECT)

    def _do_object___new__(self, arguments: v.Arguments) -> Value:
        return self._heap.new_instance(cls) if isinstance(cls := arguments.get(0), v.Class) else UNKNOWN

    def _do_super(self, arguments: v.Arguments) -> Value:
        function, after, receiver = self._machine.here.function, arguments.get(0), arguments.get(1)
        if not arguments.positional and function and function.signature.positional:
            after, receiver = self._machine.scope.owner, self._variables.read(function.signature.positional[0])
        return v.Super(after, receiver) if isinstance(after, v.Class) else UNKNOWN

    def _do_globals(self, _: v.Arguments) -> Value:
        return v.Dict(self._machine.scope.module.names, self._machine.scope.module)

    def _do_vars(self, arguments: v.Arguments) -> Value:
        given, scope = arguments.get(0, default=None), self._machine.scope
        if given is None and scope.kind == "module":
            return self._do_globals(arguments)
        if given is None and scope.kind == "function" and scope.module.is_own:
            # A variable that is unknown may also be unbound, and those of outer functions may be among them.
            variables = ((name, v.MAYBE if value is UNKNOWN else value) for name, value in scope.names.items())
            return self._heap.new_dict([(MORE, UNKNOWN), *variables])
        if given is None and scope.kind == "class":
            self._unseen.forget(scope.owner, "*")
        return self._attributes.get(given, "__dict__") if isinstance(given, (v.Instance, v.Module)) else UNKNOWN

    _do_locals = _do_vars

    def _do_exec(self, arguments: v.Arguments) -> Value:
        self._machine.doubt_the_rest()  # The code may patch or install anything.
        self._unseen.forget(self._machine.scope.module, "*")
        return self._unseen.call(arguments)

    def _do_eval(self, arguments: v.Arguments) -> Value:
        text = arguments.get(0) if len(arguments.values) == 1 else None
        statement = next(iter(parse(text) or ()), None) if isinstance(text, str) else None
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Lambda):
            return self._machine.run.value(statement.value)
        return self._unseen.call(arguments)

    def _do_exit(self, arguments: v.Arguments) -> Value:
        machine = self._machine
        if machine.is_for_program and not machine.is_own and truth(arguments.get(0, default=None)) is False:
            machine.exit_doubt = Doubt.BRANCH  # A launcher may hand the work to another process, and leave.
        raise self._judge.exit(arguments.get(0, default=None))

    _do_quit = _do_exit

    def _do_next(self, arguments: v.Arguments) -> Value:
        self._do_tuple(arguments)
        return self._machine.may_raise()
