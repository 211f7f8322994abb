"""`inspect.signature`, by which libraries find the names of the arguments that they validate."""

import ast
import functools
from inspect import Parameter
from typing import Optional

from envcheck._python import values as v
from envcheck._python.heap import Heap
from envcheck._python.lattice import may_be_unbound
from envcheck._python.signatures import Mismatch, match
from envcheck._python.values import MORE, UNKNOWN, Value

_KINDS = {name: v.Opaque(f"inspect.Parameter.{name}") for name in vars(Parameter) if name.isupper()}
_EMPTY = v.Opaque("inspect.Parameter.empty")
_REDIRECTS = {"__signature__", "__wrapped__"}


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
    if not isinstance(function := given.wrapped or given, v.Function) or (
        function.scope.kind == "function" and not function.module.is_own
    ):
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
