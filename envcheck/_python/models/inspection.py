"""`inspect.signature`, by which libraries find the names of the arguments that they validate."""

from __future__ import annotations

import functools
from inspect import Parameter

from envcheck._python import values as v
from envcheck._python.heap import Heap
from envcheck._python.signatures import Mismatch, match
from envcheck._python.values import MORE, UNKNOWN, Value

_KINDS = {name: int(kind) for name, kind in vars(Parameter).items() if name.isupper()}


def wrap(wrapped: Value, wrapper: Value) -> Value:
    """As `functools.update_wrapper` does."""
    if isinstance(wrapper, v.Function):
        wrapper.wrapped = getattr(wrapped, "wrapped", None) or wrapped
    return wrapper


def signature_of(heap: Heap, arguments: v.Arguments) -> v.Instance | None:
    given = arguments.get(0)
    if not isinstance(given, v.Function) or arguments.keywords or "__signature__" in given.attributes:
        return None
    # Code that was not followed may have given an inner function another's signature.
    if not isinstance(function := given.wrapped or given, v.Function) or function.scope.kind == "function":
        return None
    own = function.signature
    kinds = {name: int(index >= own.positional_only) for index, name in enumerate(own.positional)}
    kinds |= {own.vararg or "": _KINDS["VAR_POSITIONAL"], **dict.fromkeys(own.keyword_only, _KINDS["KEYWORD_ONLY"])}
    kinds[own.kwarg or ""] = _KINDS["VAR_KEYWORD"]
    new = functools.partial(heap.new_instance, v.Opaque("inspect.Parameter"), is_exact=True, **_KINDS)
    parameters = heap.new_dict((name, new(name=name, kind=kind)) for name, kind in kinds.items() if name)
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
            heap.write(given.entries, name, value)

    bound = v.Opaque("inspect.BoundArguments")
    return heap.new_instance(bound, arguments=given, apply_defaults=v.Builtin(apply_defaults))
