"""Calls that choose their work by data or a registry, and of which constraints/tables/calls.toml says what they do."""

from envcheck._python import values as v
from envcheck._python.machine import Machine
from envcheck._python.values import MORE, UNKNOWN, Arguments, Module, Value
from envcheck._rules import ListedCall, listed_calls, rows, satisfies


def listed_call(machine: Machine, callee: Value, receiver: Value, name: str, arguments: Arguments) -> Value:
    """Make a call that is written as `name(...)` or `receiver.name(...)`."""
    version_of = machine.installed.version_of_module
    for row in () if machine.in_library_branch else listed_calls().get(name, ()):
        named = names_of(callee, receiver, name)
        module = next((each for each, full in named if each.spec.name == row.module and full in row.names), None)
        if module and row.defaults:
            return _settings(machine, row, module)
        if module and all(satisfies(version_of(top), wanted) for top, wanted in row.versions.items()):
            raise machine.imports.causes.failing_call(row, name, module.spec)
    result = machine.run.call(callee, arguments)
    if not (isinstance(receiver, Module) and _makes_array(maker := f"{receiver.spec.name}.{name}", arguments)):
        return result
    has_no_type = not arguments.keywords and all(type(each) is int for each in arguments.positional[1:])
    return v.Array.DOUBLES if has_no_type and maker in rows("calls", "double_makers", str) else v.Array.ANY


def _settings(machine: Machine, row: ListedCall, module: Module) -> Value:
    """The library changes them for its own nested calls, and so may any other code that names one."""
    is_direct = any(call.scope.module.is_own for call in machine.context.calls[-2:-1])
    others = set(machine.imports.causes.loaded_tops()) - {module.spec.top}
    is_known = is_direct and not machine.installed.mentions(others, *row.defaults)
    return machine.heap.new_dict([*row.defaults.items(), (MORE, UNKNOWN)]) if is_known else UNKNOWN


def names_of(callee: Value, receiver: Value, name: str) -> list[tuple[Module, str]]:
    if isinstance(callee, (v.Function, v.Class)):
        return [(callee.module, callee.name)]
    cls = receiver.cls if isinstance(receiver, v.Instance) else receiver
    bases = cls.lineage if isinstance(cls, v.Class) else []
    is_overridden = any(base.module.is_own and name in base.names for base in bases)
    return [] if is_overridden else [(base.module, f"{base.name}.{name}") for base in bases]


def _makes_array(name: str, arguments: Arguments) -> bool:
    keywords = arguments.keywords
    if name in rows("calls", "sized_array_makers", str):
        return isinstance(keywords.get("size"), (int, tuple))
    is_plain = bool(arguments.positional) and not keywords.keys() & rows("calls", "array_subclass_keywords", str)
    return is_plain and name in rows("calls", "array_makers", str)
