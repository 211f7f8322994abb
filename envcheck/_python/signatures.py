"""A function's parameters: how a call's arguments fill them, and what `inspect.signature` tells a library of them."""

import ast
import functools
from inspect import Parameter
from typing import NamedTuple, Optional, Union

from envcheck._python import values as v
from envcheck._python.heap import Heap
from envcheck._python.lattice import may_be_unbound
from envcheck._python.values import MORE, UNBOUND, UNKNOWN, Arguments, Signature, Value, is_open_ended
from envcheck._report import count

_KINDS = {name: v.Opaque(f"inspect.Parameter.{name}") for name in vars(Parameter) if name.isupper()}
_EMPTY = v.Opaque("inspect.Parameter.empty")
_REDIRECTS = {"__signature__", "__wrapped__"}


class Mismatch(NamedTuple):
    """Why Python would raise TypeError, in its words."""

    text: str
    keyword: str = ""  # One that the function does not take.


class Match(NamedTuple):
    named: dict[str, Value]
    extra_positional: tuple[Value, ...]
    extra_keywords: dict[Value, Value]


def match(signature: Signature, arguments: Arguments) -> Union[Match, Mismatch]:
    is_open = is_open_ended(arguments.positional)
    given = arguments.positional[:-1] if is_open else arguments.positional
    named = dict(zip(signature.positional, given))
    extra: dict[Value, Value] = {}
    by_keyword = (*signature.positional[signature.positional_only :], *signature.keyword_only)
    for key, value in arguments.keywords.items():
        is_sure = key is not MORE and not may_be_unbound(value)
        if isinstance(key, str) and key in by_keyword and key not in named:
            named[key] = value if is_sure else UNKNOWN
        elif key in by_keyword and is_sure:
            return Mismatch(f"got multiple values for argument '{key!s}'")
        elif is_sure and not signature.kwarg:
            return Mismatch(f"got an unexpected keyword argument '{key!s}'", str(key))
        elif key not in by_keyword:
            extra[key] = value
    if len(given) > len(signature.positional) and not signature.vararg:
        return Mismatch(_too_many(signature, len(given)))
    for kind, names in (("positional", signature.positional), ("keyword-only", signature.keyword_only)):
        may_be_given = MORE in arguments.keywords or (is_open and kind == "positional")
        absent = [name for name in names if name not in named]
        named.update({name: UNKNOWN if may_be_given else signature.defaults.get(name, UNBOUND) for name in absent})
        if missing := [name for name in absent if named[name] is UNBOUND]:
            return Mismatch(_too_few(kind, missing))
    return Match(named, (*given[len(signature.positional) :], *([MORE] if is_open else [])), extra)


def _too_many(signature: Signature, given: int) -> str:
    most = len(signature.positional)
    least = sum(name not in signature.defaults for name in signature.positional)
    takes = f"from {least} to {most} positional arguments" if least < most else count(most, "positional argument")
    return f"takes {takes} but {given} {'was' if given == 1 else 'were'} given"


def _too_few(kind: str, names: list[str]) -> str:
    *first, last = map(repr, names)
    listed = f"{', '.join(first)}{',' if len(first) > 1 else ''} and {last}" if first else last
    return f"missing {count(len(names), f'required {kind} argument')}: {listed}"


def wrap(heap: Heap, wrapped: Value, wrapper: Value) -> Value:
    """As `functools.update_wrapper` does."""
    if isinstance(wrapper, v.Function):
        wrapper.wrapped = getattr(wrapped, "wrapped", None) or wrapped
        for name, value in list(wrapped.attributes.items()) if isinstance(wrapped, v.Function) else ():
            heap.write(wrapper.attributes, name, value)
    return wrapper


def signature_of(heap: Heap, arguments: v.Arguments) -> Optional[v.Instance]:
    given = arguments.get(0)
    if not isinstance(given, v.Function) or arguments.keywords or _REDIRECTS & given.attributes.keys():
        return None
    # Code that was not followed may have given an inner function another's signature.
    function = given.wrapped or given
    if not isinstance(function, v.Function) or (function.scope.kind == "function" and not function.module.is_own):
        return None
    own = function.signature
    names = (own.positional[: own.positional_only], own.positional[own.positional_only :], [own.vararg])
    kinds = zip(_KINDS.values(), (*names, own.keyword_only, [own.kwarg]))
    new = functools.partial(heap.new_instance, v.Opaque("inspect.Parameter"), is_exact=True, **_KINDS)
    nodes = (each for each in ast.walk(function.node.args) if isinstance(each, ast.arg))
    spelled = {each.arg: ast.unparse(each.annotation or ast.Name("")) for each in nodes}  # For summaries.
    named = ((name, kind, own.defaults.get(name, _EMPTY)) for kind, group in kinds for name in group if name)
    parameters = heap.new_dict((n, new(name=n, kind=kind, default=d, _spelled=spelled[n])) for n, kind, d in named)
    parameters.cls = "types.MappingProxyType"
    bind = v.Builtin(functools.partial(_bind, heap, own))
    return heap.new_instance(v.Opaque("inspect.Signature"), parameters=parameters, bind=bind)


def _bind(heap: Heap, signature: v.Signature, arguments: v.Arguments) -> Value:
    is_open = MORE in arguments.keywords or v.is_open_ended(arguments.positional)
    if is_open or isinstance(matched := match(signature, arguments), Mismatch):
        return UNKNOWN
    everything = matched.named | {name: UNKNOWN for name in (signature.vararg, signature.kwarg) if name}
    names = (*signature.positional[: len(arguments.positional)], *arguments.keywords)
    given = heap.new_dict((name, each if name in names else v.MAYBE) for name, each in everything.items())

    def apply_defaults(_: v.Arguments) -> None:
        for name, value in everything.items():
            now = given.entries.get(name, UNKNOWN)  # The caller may have changed or deleted it since.
            heap.write(given.entries, name, value if now is v.MAYBE else UNKNOWN if may_be_unbound(now) else now)

    bound = v.Opaque("inspect.BoundArguments")
    return heap.new_instance(bound, arguments=given, apply_defaults=v.Builtin(apply_defaults))
