"""What a class has: the order of its bases, its members, and what its source may add to them."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterable, Sequence

from envcheck._python.evaluator.importing import Importing
from envcheck._python.values import (
    MORE,
    PLAIN_BASES,
    SCALARS,
    UNBOUND,
    UNKNOWN,
    Class,
    Collection,
    Dict,
    Function,
    Instance,
    Module,
    OneOf,
    Opaque,
    Value,
    VersionText,
    agreed,
)

OBJECT = Opaque("builtins.object")
_PLAIN_METACLASSES = (None, Opaque("builtins.type"), Opaque("abc.ABCMeta"))
_STANDARD_BASES = {"importlib.metadata.PackageNotFoundError": ModuleNotFoundError}
_REWRITES_CLASS = re.compile(r"""setattr\(|__init__ = |\[['"]__init__['"]\]|\[\w+\] = |\.update\(""")
_MAY_REACH_INITIALISER = re.compile(r"__init__|__dict__\.items|for .* in .*(?:__dict__|vars\(|dir\(|getmembers)")
_SETS_ANY_ATTRIBUTE = re.compile(r"""setattr(?:__)?\(\s*(?:self|cls), *[^'"\s]|__dict__|vars\(self\)|__class__ = """)


class Classes(Importing):
    def inherited(self, bases: Sequence[Value], name: str) -> Value:
        """The first member of that name among the classes. UNKNOWN as soon as one that cannot be read may have it."""
        for base in bases:
            if isinstance(base, Class):
                if (value := self.force(base.names.get(name, UNBOUND))) is not UNBOUND:
                    return self.present(value)
            elif base not in PLAIN_BASES:
                real = real_class(base)
                if real is None or (name in dir(real) and getattr(real, name) is not getattr(object, name, None)):
                    return UNKNOWN
        return UNBOUND

    def text_of(self, cls: Class) -> str:
        return self.summary(cls.module).lines(cls.node.lineno, cls.node.end_lineno or 0)

    def assigned(self, cls: Class, name: str) -> int:
        """How many statements in the class and its bases assign to or mutate an attribute of that name."""
        for base in source_classes(cls):
            if base.assignments is None:
                last = base.node.end_lineno or base.node.lineno
                base.assignments = self.summary(base.module).assigned_attributes(base.node.lineno, last)
        return sum((base.assignments or []).count(name) for base in source_classes(cls))

    def is_rewritten(self, cls: Class) -> bool:
        """Whether a metaclass or `__init_subclass__` may have changed what the class statement says."""
        if cls.is_rewritten is None:
            is_read = isinstance(cls.metaclass, Class) or cls.metaclass in _PLAIN_METACLASSES
            cls.is_rewritten = not is_read or bool(_REWRITES_CLASS.search(self._text_of_hooks(cls)))
        return cls.is_rewritten

    def keeps_initialiser(self, cls: Class) -> bool:
        """Whether `__init__` is as written, though an `__init_subclass__` may add other methods."""
        return cls.metaclass in _PLAIN_METACLASSES and not _MAY_REACH_INITIALISER.search(self._text_of_hooks(cls))

    def _text_of_hooks(self, cls: Class) -> str:
        """The source of the functions that run as the class is made."""
        hooks = [self.inherited([base], "__init_subclass__") for base in source_classes(cls)[1:]]
        if isinstance(cls.metaclass, Class):
            bases = source_classes(cls.metaclass)
            hooks += [self.inherited([base], name) for base in bases for name in ("__new__", "__init__")]
        functions = [getattr(hook, "function", hook) for hook in hooks]
        return "\n".join(self._source_of(each) for each in functions if isinstance(each, Function))

    def _source_of(self, function: Function) -> str:
        node = function.node
        return self.summary(function.scope.module).lines(node.lineno, node.end_lineno or 0)

    def may_gain(self, cls: Class, name: str, *, by_any_name: bool = True) -> bool:
        """Whether the class or its instances may get the attribute in a way that was not followed."""
        if hasattr(object, name) or name.startswith("__") or self.assigned(cls, name):
            return True
        if any(MORE in base.names for base in source_classes(cls)) or self.is_rewritten(cls):
            return True
        if cls.metaclass and name in self._text_of_hooks(cls):
            return True
        if not by_any_name:
            return False
        texts = [self.text_of(base) for base in source_classes(cls)]
        return any(_SETS_ANY_ATTRIBUTE.search(text) or f'"{name}"' in text or f"'{name}'" in text for text in texts)

    def is_subclass(self, cls: Value, parent: Value) -> bool | None:
        if type(parent) is tuple:
            answers = [self.is_subclass(cls, each) for each in parent]
            return True if True in answers else None if None in answers else False
        if parent == OBJECT or (cls == parent and cls is not UNKNOWN):
            return True
        if isinstance(cls, Class):
            answers = [
                base is parent if isinstance(base, Class) else self.is_subclass(base, parent) for base in cls.mro
            ]
            return True if True in answers else None if None in answers or not _is_nominal(parent) else False
        real, real_parent = real_class(cls), real_class(parent)
        if real and real_parent and parent.name.startswith("builtins."):
            return issubclass(real, real_parent)
        return False if (real or cls in PLAIN_BASES) and (_is_nominal(parent) or real_parent) else None

    def class_of(self, value: Value) -> Value:
        if isinstance(value, Instance):
            return value.cls if value.is_exact else UNKNOWN
        if isinstance(value, Collection):
            return Opaque(f"builtins.{value.kind.__name__}")
        if type(value).__module__ == "builtins" and isinstance(value, (*SCALARS, tuple)):
            return Opaque(f"builtins.{type(value).__name__}")
        if isinstance(value, Class):
            return value.metaclass or Opaque("builtins.type")
        return Opaque("builtins.dict") if isinstance(value, Dict) else UNKNOWN

    def is_instance(self, value: Value, cls: Value) -> bool | None:
        if isinstance(value, OneOf):
            return agreed(self.is_instance(option, cls) for option in value.options)
        if isinstance(value, Instance) and not value.is_exact:
            return self.is_subclass(value.cls, cls) or None
        if isinstance(value, (Function, Module)):
            parents = cls if type(cls) is tuple else (cls,)
            return False if all(real_class(each) and each != OBJECT for each in parents) else None
        answer = self.is_subclass(self.class_of("" if isinstance(value, VersionText) else value), cls)
        # A Dict also stands for the standard subclasses of dict.
        return None if answer is False and isinstance(value, (Dict, VersionText)) and not real_class(cls) else answer


def _is_nominal(cls: Value) -> bool:
    """Whether only inheritance makes a subclass of it. An abstract base class also takes those that register."""
    if isinstance(cls, Class):
        is_plain = all(
            isinstance(base, Class) or real_class(base) or base.name == "typing.Generic"
            for base in cls.mro
            if base is not UNKNOWN
        )
        return cls.metaclass is None and is_plain and UNKNOWN not in cls.mro
    return real_class(cls) is not None


def real_class(value: Value) -> type | None:
    """The built-in class that the value names."""
    if not isinstance(value, Opaque):
        return None
    if value.name == "builtins.NoneType":
        return type(None)
    module, _, name = value.name.partition(".")
    real = getattr(builtins, name, None) if module == "builtins" else _STANDARD_BASES.get(value.name)
    return real if isinstance(real, type) else None


def source_classes(cls: Class) -> list[Class]:
    return [base for base in cls.mro if isinstance(base, Class)]


def linearise(cls: Class, bases: Iterable[Value]) -> tuple[Value, ...]:
    """Python's C3 order, with the standard classes that add nothing left out."""
    bases = [base if isinstance(base, (Class, Opaque)) else UNKNOWN for base in bases if base != OBJECT]
    lines = [list(base.mro) if isinstance(base, Class) else [base] for base in bases] + [bases]
    order = [cls]
    while lines := [line for line in lines if line]:
        heads = (line[0] for line in lines if not any(line[0] in other[1:] for other in lines))
        head = next(heads, lines[0][0])
        order.append(head)
        lines = [[base for base in line if base != head] for line in lines]
    return tuple(order)
