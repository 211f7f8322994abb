"""What a class has: the order of its bases, its members, and the attributes that its own source writes."""

import ast
import builtins
import functools
import importlib
from abc import ABCMeta
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Optional, Union

from envcheck._python import values as v
from envcheck._python.lattice import OBJECT, PLAIN_BASES, agreed, any_true
from envcheck._python.lookup.variables import Variables
from envcheck._python.machine import Machine
from envcheck._python.outline import FUNCTIONS, SETTER, Write, code_of, last_name
from envcheck._python.values import UNBOUND, UNKNOWN, Marker, Value
from envcheck._rules import rows

EXIT = v.Opaque("builtins.SystemExit")
UNLOADED = "sys.modules."  # It starts the name of what is read from a module that no followed import has loaded.
_MODULES_OF_TESTED_CLASSES = ("builtins", "collections.abc", "numbers", "pathlib", "datetime", "enum", "os")
PLAIN_METACLASSES = (None, v.Opaque("builtins.type"), v.Opaque("abc.ABCMeta"))
_STANDARD_BASES = {"importlib.metadata.PackageNotFoundError": ModuleNotFoundError}


class Classes:
    def __init__(self, machine: Machine, variables: Variables) -> None:
        self._machine, self._variables = machine, variables
        self.writes = functools.cache(self._writes)
        self.hooks, self.may_call = functools.cache(self._hooks), functools.cache(self._may_call)
        self.is_rewritten = functools.cache(self._is_rewritten)
        self._is_nominal_class = functools.cache(self._inherits_only)

    def inherited(self, bases: Sequence[Value], name: str) -> Value:
        """The first member of that name among the classes. UNKNOWN as soon as one that cannot be read may have it."""
        for base in bases:
            if isinstance(base, v.Class):
                if (value := self._machine.force(base.names.get(name, UNBOUND))) is not UNBOUND:
                    return self._variables.assume_bound(value)
            elif base not in PLAIN_BASES:
                is_abstract = isinstance(base, v.Opaque) and base.name.startswith(("collections.abc.", "enum."))
                real = _tested_class(base) if is_abstract else real_class(base)
                own = (vars(each) for each in real.__mro__[:-1]) if real else ()
                if real is None or any(name in each for each in own):
                    return UNKNOWN
        return UNBOUND

    def _writes(self, cls: v.Class, name: str) -> list[Write]:
        """Where the source of the class and its bases assigns to or changes an attribute of that name."""
        bases = (base for base in cls.lineage if f"{base.module.spec.top}.{name}" not in rows("calls", "settled", str))
        return [write for base in bases for write in within(base, base.module.outline.writes_to(name))]

    def _may_call(self, cls: v.Class, method: str) -> bool:
        """Whether another function in the modules of the class, or of the program, names the method."""
        own = self._machine.installed.outlines(self._machine.imports.causes.own_tops, method)
        outlines = {*own, *(base.module.outline for base in cls.lineage)}
        pieces = (piece for each in outlines for piece in each.parsed(each.statements, lambda text: method in text))
        functions = (each for piece in pieces for each in ast.walk(piece) if isinstance(each, FUNCTIONS))
        others = (code_of(each) for each in functions if getattr(each, "name", "") != method)
        return method.startswith(("__", SETTER)) or any(method in code.words | code.strings for code in others)

    def is_state(self, cls: v.Class, name: str) -> bool:
        """Whether code that was not followed may have replaced the value that the class statement gives."""
        return any(write.function != SETTER for base in cls.lineage for write in base.module.outline.writes_to(name))

    def _hooks(self, cls: v.Class) -> list[v.Function]:
        """The functions that run as the class is made."""
        hooks = [self.inherited([base], "__init_subclass__") for base in cls.lineage[1:]]
        for maker in cls.metaclass.lineage if isinstance(cls.metaclass, v.Class) else ():
            hooks += (self.inherited([maker], name) for name in ("__prepare__", "__new__", "__init__"))
        functions = (hook.function if isinstance(hook, v.Descriptor) else hook for hook in hooks)
        return [each for each in functions if isinstance(each, v.Function)]

    def _is_rewritten(self, cls: v.Class, name: str) -> bool:
        """Whether a metaclass or `__init_subclass__` may have set or changed that member."""
        if not (isinstance(cls.metaclass, v.Class) or cls.metaclass in PLAIN_METACLASSES):
            return True
        is_private = name == "__init__" or (name.startswith("_") and any(name in each.names for each in cls.lineage))
        for hook in self.hooks(cls):
            code = code_of(hook.node)
            # A hook comes to a private member only by spelling its name, or by going through the members.
            nodes = [each for each in ast.walk(hook.node) if isinstance(each, ast.expr)]
            asked = [each for node in nodes for each in getattr(node, "comparators", ())]
            listed = {last_name(n) for n in nodes if n not in asked} & {"dir", "vars", "__dict__", "getmembers"}
            is_met = not is_private or name in code.strings or listed
            patterns = [write.name for write in code.writes if not write.in_place and (is_met or write.name == name)]
            is_written = any(fnmatchcase(name, each) for each in patterns)
            # A metaclass is handed the members as a dict.
            if is_written or (hook.name.endswith(("__new__", "__prepare__")) and code.mutated):
                return True
        return False

    def is_subclass(self, cls: Value, parent: Value) -> Optional[bool]:
        if isinstance(parent, (tuple, v.Collection)):
            parents = parent if isinstance(parent, tuple) else parent.items
            return any_true(self.is_subclass(cls, each) for each in parents)
        if isinstance(parent, v.OneOf):
            return agreed(self.is_subclass(cls, each) for each in parent.options if each is not None)
        if parent == OBJECT or (cls == parent and cls is not UNKNOWN):
            return True
        real_parent = _tested_class(parent)
        if isinstance(cls, v.Class):
            answer = any_true(b is parent if isinstance(b, v.Class) else self.is_subclass(b, parent) for b in cls.mro)
            if answer is not False:
                return answer
            if isinstance(real_parent, ABCMeta):
                needed = real_parent.__abstractmethods__ - {"__hash__"}
                return False if any(self.inherited(cls.mro, name) is UNBOUND for name in needed) else None
            # A module that was not loaded may hand out one of these classes under its name.
            may_be_base = _unloaded_name(parent) in (base.name for base in cls.lineage)
            return False if self._is_nominal(parent) and not may_be_base else None
        real = real_class(cls) or _tested_class(cls)
        if real and real_parent:
            return issubclass(real, real_parent)
        bases = parent.mro if isinstance(parent, v.Class) and not parent.metaclass else ()
        is_other_kind = real and any(not issubclass(real, each) for each in filter(None, map(_tested_class, bases)))
        if is_other_kind or (cls in PLAIN_BASES and real_parent):
            return False
        return False if (real or cls in PLAIN_BASES or cls == array_class()) and self._is_nominal(parent) else None

    def _is_nominal(self, cls: Value) -> bool:
        """Whether only inheritance makes a subclass of it. An abstract base class also takes those that register."""
        if isinstance(cls, v.Class):
            return self._is_nominal_class(cls)
        real = real_class(cls) or _tested_class(cls)
        return not isinstance(real, ABCMeta) if real else bool(_unloaded_name(cls)) or cls == array_class()

    def _inherits_only(self, cls: v.Class) -> bool:
        makers = cls.metaclass.lineage if isinstance(cls.metaclass, v.Class) else []
        hooks = ("__instancecheck__", "__subclasscheck__", "__subclasshook__")
        bases = (base.value if isinstance(base, ast.Subscript) else base for base in cls.node.bases)
        has_hook = any(hook in each.names for each in (*cls.lineage, *makers) for hook in hooks)
        if has_hook or "Protocol" in map(last_name, bases):
            return False
        if not cls.metaclass and len(cls.lineage) == len(cls.mro):
            return True
        tops, call = [cls.module.spec.top, *self._machine.imports.causes.own_tops], f"{cls.name}.register"
        outlines = self._machine.installed.outlines(tops, call)
        callees = (callee for each in outlines for code in each.code_with(call) for callee in code.callees)
        return bool(makers or cls.metaclass in PLAIN_METACLASSES) and "register" not in map(last_name, callees)

    def is_instance(self, value: Value, cls: Value) -> Optional[bool]:
        if isinstance(value, v.OneOf):
            return agreed(self.is_instance(option, cls) for option in value.options)
        if type(cls) is tuple:
            return any_true([self.is_instance(value, each) for each in cls])
        if isinstance(value, v.Instance) and not value.is_exact:
            return self.is_subclass(value.cls, cls) or None
        if isinstance(cls, v.Compiled) and (value is None or type(value) in (str, v.Dict)):
            return False
        if (tested := _tested_class(value)) and (real := real_class(cls)):
            return isinstance(tested, real)
        if isinstance(value, (v.Function, v.Module)):
            return False if real_class(cls) and cls != OBJECT else None
        if type(value) is tuple and (real_class(cls) in (range, zip, map) or isinstance(_tested_class(cls), ABCMeta)):
            return None  # A tuple also stands for ranges, generators and views.
        answer = self.is_subclass(class_of("" if isinstance(value, v.VersionText) else value), cls)
        return None if answer is False and isinstance(value, v.VersionText) and not real_class(cls) else answer


def within(cls: v.Class, writes: Iterable[Write]) -> Iterator[Write]:
    return (write for write in writes if cls.node.lineno <= write.line <= (cls.node.end_lineno or 0))


def class_of(value: Value) -> Value:
    if isinstance(value, v.Instance):
        return value.cls if value.is_exact else UNKNOWN
    if isinstance(value, v.Array):
        return array_class()
    if isinstance(value, v.Collection):
        return v.Opaque(f"builtins.{value.kind.__name__}")
    if type(value).__module__ == "builtins" and isinstance(value, (*v.SCALARS, tuple)):
        return v.Opaque(f"builtins.{type(value).__name__}")
    if isinstance(value, v.Class):
        return value.metaclass or v.Opaque("builtins.type")
    return v.Opaque(value.cls) if isinstance(value, v.Dict) else UNKNOWN


def is_exit(cls: Value) -> bool:
    """Whether to raise it ends the program, perhaps with status 0."""
    names = (f"{c.module.spec.name}.{c.name}" if isinstance(c, v.Class) else c for c in getattr(cls, "mro", [cls]))
    return any(name == EXIT or name in rows("calls", "exits", str) for name in names)


def _unloaded_name(value: Value) -> str:
    return value.name.rpartition(".")[2] if isinstance(value, v.Opaque) and value.name.startswith(UNLOADED) else ""


def array_class() -> v.Opaque:
    return v.Opaque("".join(rows("calls", "array_class", str)))


def _tested_class(value: Value) -> Optional[type]:
    """Our own copy of a standard class that `isinstance` is often asked about. Their bases never change."""
    module, _, name = value.name.rpartition(".") if isinstance(value, v.Opaque) else ("", "", "")
    if module not in _MODULES_OF_TESTED_CLASSES:
        return None
    real = real_class(value) or getattr(importlib.import_module(module), name, None)
    return real if isinstance(real, type) else None


def real_class(value: Value) -> Optional[type]:
    """The built-in class that the value names."""
    if not isinstance(value, v.Opaque):
        return None
    if value.name == "builtins.NoneType":
        return type(None)
    module, _, name = value.name.partition(".")
    real = getattr(builtins, name, None) if module == "builtins" else _STANDARD_BASES.get(value.name)
    return real if isinstance(real, type) else None


def linearise(cls: v.Class, given: Iterable[Value]) -> tuple[Union[v.Class, v.Opaque, Marker], ...]:
    """Python's C3 order, with the standard classes that add nothing left out."""
    bases = [b if isinstance(b, v.Class) or type(b) is v.Opaque else UNKNOWN for b in given if b != OBJECT]
    lines = [list(base.mro) if isinstance(base, v.Class) else [base] for base in bases] + [bases]
    order: list[Union[v.Class, v.Opaque, Marker]] = [cls]
    while lines := [line for line in lines if line]:
        heads = (line[0] for line in lines if not any(line[0] in other[1:] for other in lines))
        order.append(next(heads, lines[0][0]))
        lines = [[base for base in line if base != order[-1]] for line in lines]
    return tuple(order)
