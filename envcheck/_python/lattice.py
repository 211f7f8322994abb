"""What can be said of abstract values: their truth, their comparisons and arithmetic, and the join of several."""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Optional, Union

from packaging.version import InvalidVersion, Version

from envcheck._python import values as v
from envcheck._python.values import HOLE, MORE, UNBOUND, UNKNOWN, Value

_MOST_OPTIONS = 4
# The classes of values of which only the truth is known, such as `unknown or 1`.
TRUTHY, FALSY = v.Opaque("truthy"), v.Opaque("falsy")
HARDWARE = v.Opaque("hardware")  # The class of what a framework finds on the machine.
OBJECT, MODULE_SPEC = v.Opaque("builtins.object"), v.Opaque("importlib.machinery.ModuleSpec")
# Standard base classes that add no attribute to those of `object`, and leave construction alone.
PLAIN_BASES = (OBJECT, *map(v.Opaque, ("abc.ABC", "typing.Generic", "typing.Protocol", "types.ModuleType")))
LONGEST = 20_000  # Of a text or a sequence that is worked out.
_TESTS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
COMPARISONS: dict[type[ast.cmpop], Callable[..., bool]]
COMPARISONS = dict(zip((ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE), _TESTS))
_ON_NUMBERS: dict[type[ast.operator], Callable[..., Value]]
_OPERATIONS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod)
_ON_NUMBERS = dict(zip((ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod), _OPERATIONS))
_ON_NUMBERS |= {ast.BitOr: operator.or_, ast.BitAnd: operator.and_}
_OBJECTS = (v.Module, v.Function, v.Class, v.Instance, v.Collection, v.Dict, v.Partial, v.Builtin, v.Descriptor)
WIDE_FORMAT = re.compile(r"\d{4}|%[^a-z]*\*|:[^}]*\{")


def is_constant(value: Value) -> bool:
    return isinstance(value, v.SCALARS) or (type(value) is tuple and all(map(is_constant, value)))


def is_key(value: Value) -> bool:
    """Whether two such values are equal exactly if the real ones are."""
    return is_constant(value) or isinstance(value, (v.Class, v.Function, v.Module))


def may_be_unbound(value: Value) -> bool:
    return value is UNBOUND or (isinstance(value, v.OneOf) and any(option is UNBOUND for option in value.options))


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if isinstance(value, v.OneOf) else (value,)


def spelling(value: Value) -> str:
    """What is known of a value as text."""
    if isinstance(value, (str, int, float, type(None), Version, PurePath)):
        return str(value)
    return value.spelling if isinstance(value, v.Text) else HOLE


def join(values: Iterable[Value]) -> Value:
    """The value that is any one of these."""
    options: list[Value] = []
    for value in values:
        for option in options_of(value.value if isinstance(value, v.Lazy) else value):
            if not any(_is_same(option, other) for other in options):
                options.append(option)
    unbound = [option for option in options if option is UNBOUND]
    options = [option for option in options if option is not UNBOUND]
    if len(tuples := [option for option in options if isinstance(option, tuple)]) == len(options) > 1:
        options = [_join_tuples(tuples)]
    is_vague = options[1:] and any(option is UNKNOWN or isinstance(option, v.Compiled) for option in options)
    if len(options) > _MOST_OPTIONS or is_vague:
        options = [UNKNOWN]
    options += unbound
    return v.OneOf(tuple(options)) if len(options) > 1 else options[0] if options else UNKNOWN


def wraps(wrapper: Value, function: Value) -> bool:
    return isinstance(wrapper, v.Function) and isinstance(function, v.Function) and wrapper.wrapped is function


def _is_same(one: Value, other: Value) -> bool:
    if isinstance(one, v.Function) and isinstance(other, v.Function) and wraps(one, other.wrapped):
        return one is other or (one.node is other.node and not one.module.is_own)
    return one is other or (type(one) is type(other) and isinstance(one, (*v.SCALARS, v.Opaque)) and one == other)


def _join_tuples(tuples: list[tuple[Value, ...]]) -> tuple[Value, ...]:
    closed = [items[:-1] if v.is_open_ended(items) else items for items in tuples]
    columns = [column[0] if len(set(map(id, column))) == 1 else join(column) for column in zip(*closed)]
    return tuple(columns) if all(len(items) == len(columns) for items in tuples) else (*columns, MORE)


def agreed(answers: Iterable[Optional[bool]]) -> Optional[bool]:
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else None


def any_true(answers: Iterable[Optional[bool]]) -> Optional[bool]:
    distinct = set(answers)
    return True if True in distinct else None if None in distinct else False


def known(answer: Optional[bool]) -> Value:
    return UNKNOWN if answer is None else answer


def truth(value: Value) -> Optional[bool]:
    if isinstance(value, v.SCALARS):
        return bool(value)
    if isinstance(value, (tuple, v.Collection)):
        items = value if isinstance(value, tuple) else value.items
        return None if items and items[0] is MORE else bool(items)
    if isinstance(value, v.Dict):
        held = [item for item in value.entries.items() if item[1] is not UNBOUND]
        return any(key is not MORE and not may_be_unbound(item) for key, item in held) or (None if held else False)
    if isinstance(value, v.OneOf):
        return agreed(map(truth, value.options))
    if isinstance(value, v.Instance):
        if value.cls in (TRUTHY, FALSY):
            return value.cls == TRUTHY
        return True if value.is_exact and _is_always_true(value.cls) else None
    return True if isinstance(value, (v.Module, v.Function, v.Class, v.Partial, v.Builtin)) else None


def _is_always_true(cls: Union[v.Class, v.Opaque]) -> bool:
    if isinstance(cls, v.Opaque):
        return cls in (OBJECT, MODULE_SPEC)
    is_plain = all(isinstance(base, v.Class) or base in PLAIN_BASES for base in cls.mro)
    return is_plain and not any("__bool__" in base.names or "__len__" in base.names for base in cls.lineage)


def negate(answer: Optional[bool]) -> Optional[bool]:
    return None if answer is None else not answer


def compare(kind: type[ast.cmpop], left: Value, right: Value) -> Optional[bool]:
    if isinstance(left, v.OneOf) or isinstance(right, v.OneOf):
        return agreed(compare(kind, one, other) for one in options_of(left) for other in options_of(right))
    if kind in (ast.Is, ast.IsNot):
        return _is(left, right) if kind is ast.Is else negate(_is(left, right))
    if kind in (ast.In, ast.NotIn):
        return contains(right, left) if kind is ast.In else negate(contains(right, left))
    if kind in (ast.Eq, ast.NotEq) and isinstance(left, (v.Collection, v.Dict)) and isinstance(right, v.SCALARS):
        return kind is ast.NotEq
    left, right = _as_constant(left), _as_constant(right)
    if is_constant(left) and is_constant(right):
        return _compare_constants(COMPARISONS[kind], left, right)
    if kind in (ast.Eq, ast.NotEq) and is_key(left) and is_key(right):
        return (left is right) == (kind is ast.Eq)
    if kind in (ast.Eq, ast.NotEq) and all(isinstance(each, (v.Class, v.Opaque)) for each in (left, right)):
        return compare(ast.Is if kind is ast.Eq else ast.IsNot, left, right)
    return None


def _as_constant(value: Value) -> Value:
    return value.items if isinstance(value, v.Collection) and value.kind is list and value.items else value


def _compare_constants(test: Callable[..., object], left: Value, right: Value) -> Optional[bool]:
    try:
        answer = bool(test(left, right))
        if isinstance(left, v.VersionText) or isinstance(right, v.VersionText):
            return answer if answer == test(Version(str(left)), Version(str(right))) else None
    except (TypeError, InvalidVersion):
        return None
    return None if isinstance(left, Version) != isinstance(right, Version) else answer


def _is(left: Value, right: Value) -> Optional[bool]:
    if left is UNKNOWN or right is UNKNOWN or type(left) is type(right) is v.Array:
        return None
    if left is right or (isinstance(left, v.Opaque) and left == right):
        return True
    if isinstance(left, v.Opaque) or isinstance(right, v.Opaque):
        names = [each.name for each in (left, right) if isinstance(each, v.Opaque)]
        return False if all(name.startswith(("builtins.", "inspect.Parameter.")) for name in names) else None
    if any(isinstance(each, v.Instance) and not each.is_exact for each in (left, right)):
        return None
    is_singleton = any(each is None or isinstance(each, bool) for each in (left, right))
    return False if is_singleton or isinstance(left, _OBJECTS) or isinstance(right, _OBJECTS) else None


def contains(container: Value, item: Value) -> Optional[bool]:
    if isinstance(container, str):
        return item in container if isinstance(item, str) else None
    if isinstance(container, v.Dict):
        entries = container.entries
        if container.owner:
            return None  # A statement that was put off would see the names that later ones bind.
        if not is_key(item):
            return None if entries else False
        if item in entries:
            return None if may_be_unbound(entries[item]) else True
        return None if MORE in entries else False
    if not isinstance(container, (tuple, v.Collection)):
        return None
    items = container if isinstance(container, tuple) else container.items
    return any_true(_is(each, item) or compare(ast.Eq, each, item) if each is not MORE else None for each in items)


def concatenate(first: tuple[Value, ...], second: tuple[Value, ...]) -> tuple[Value, ...]:
    if v.is_open_ended(first):
        return first
    return first + second if len(first) + len(second) <= LONGEST else (*first, MORE)


def arithmetic(kind: type[ast.operator], left: Value, right: Value) -> Value:
    if isinstance(left, v.OneOf) and all(type(each) in (int, float) for each in (*left.options, right)):
        return join(arithmetic(kind, each, right) for each in left.options)
    if kind is ast.Add and type(left) is tuple and type(right) is tuple:
        return concatenate(left, right)
    if kind is ast.Mult and type(left) is tuple and type(right) is int and len(left) * right <= LONGEST:
        return left if v.is_open_ended(left) and right > 0 else left * min(max(right, 0), LONGEST)
    if not (is_constant(left) and is_constant(right)):
        if kind is ast.Add and (isinstance(left, (str, v.Text)) or isinstance(right, (str, v.Text))):
            return UNKNOWN if v.Array in map(type, (left, right)) else bounded(v.Text(spelling(left) + spelling(right)))
        if kind is ast.Mod and isinstance(left, str):
            return formatted(left, r"%[^a-z%]*[a-z]", right if isinstance(right, tuple) else (right,))
        is_elementwise = all(isinstance(each, (v.Array, int, float)) for each in (left, right))
        array = v.Array.ANY if v.Array.ANY in (left, right) else v.Array.DOUBLES
        return array if is_elementwise and kind is not ast.MatMult else UNKNOWN
    try:
        if isinstance(left, (int, float)) and isinstance(right, (int, float)) and kind in _ON_NUMBERS:
            return _ON_NUMBERS[kind](left, right) if max(abs(left), abs(right)) < 1 << 64 else UNKNOWN
        if isinstance(left, str) and (kind is ast.Add or (kind is ast.Mod and not WIDE_FORMAT.search(left))):
            return bounded(_ON_NUMBERS[kind](left, right))
        is_path = isinstance(right, (str, PurePath))
        return left / str(right) if kind is ast.Div and isinstance(left, PurePath) and is_path else UNKNOWN
    except (TypeError, ValueError, ArithmeticError):
        return UNKNOWN


def formatted(template: str, field: str, values: tuple[Value, ...]) -> Value:
    """What is known of a template once its fields, which fit that pattern, are filled in turn."""
    spellings = map(spelling, values)
    return bounded(v.Text(re.sub(field, lambda _: next(spellings, HOLE), template)))


def bounded(value: Value) -> Value:
    sized = value.spelling if isinstance(value, v.Text) else value
    return UNKNOWN if isinstance(sized, (str, tuple)) and len(sized) > LONGEST else value
