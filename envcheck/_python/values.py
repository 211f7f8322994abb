"""The abstract values that the interpreter computes with.

A constant stands for itself: None, a number, a text, a version, a path, or a tuple of values. Everything else is one of
the classes here.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import field
from enum import Enum
from pathlib import PurePath
from typing import Final, Literal, NamedTuple, Union

from packaging.version import Version

from envcheck._python.finder import Spec
from envcheck._python.outline import Outline
from envcheck._record import Entity, Record


class Marker(Enum):
    UNKNOWN = "any value"
    UNBOUND = "no value: the name or key is not there"
    MORE = "last in a tuple, or as a key: there may be other items, of which nothing is known"


class Array(Enum):
    ANY = "an array of the compiled class that constraints/tables/calls.toml describes"
    DOUBLES = "one that is known to hold float64"


UNKNOWN: Final = Marker.UNKNOWN
UNBOUND: Final = Marker.UNBOUND
MORE: Final = Marker.MORE
PARTS = "_parts"  # Where a summary of a container keeps its first items.
HOLE = "…"  # In a text, a part that is not known.


class VersionText(str):
    """A `__version__` taken from the metadata. The real one may be an object that compares as versions do."""


SCALARS = (str, int, float, bytes, type(None), Version, PurePath)


class Text(Entity):
    """A text that is known in part, with a HOLE for each part that is not."""

    spelling: str


class Store(dict["Value", "Value"]):
    """Anything that checked code can change. `born` is the branch that made it, which need not undo writes to it."""

    __slots__ = ("born",)

    def __init__(self, born: int = 0, entries: Iterable[tuple[Value, Value]] = ()) -> None:
        super().__init__(entries)
        self.born = born


class Clue(NamedTuple):
    """Something that checked code learned of its environment, and that may explain why it then raises."""

    kind: Literal["absent module", "absent distribution", "absent program", "version", "hardware"]
    name: str


class Lazy:
    """A value that is worked out when it is first read. Each read repeats the clues that it rests on."""

    __slots__ = ("changes", "clues", "compute", "is_import", "is_running", "value")  # A check makes tens of thousands.

    def __init__(self, compute: Callable[[], Value], *, is_import: bool = False) -> None:
        self.compute: Callable[[], Value] | None = compute
        self.value: Value = UNKNOWN
        self.clues: tuple[Clue, ...] = ()
        self.is_running = False
        self.is_import = is_import  # Another module made the value.
        self.changes: tuple[Lazy, ...] = ()  # Later statements that change the value, such as `table["key"] = 1`.


class OneOf(Entity):
    """The value after branches that were not decided. With UNBOUND among its options, it may not be there at all."""

    options: tuple[Value, ...]


MAYBE = OneOf((UNKNOWN, UNBOUND))


class Opaque(Record):
    """Something that has a name and no source to read: it is built in, standard or compiled."""

    name: str


NAMESPACE = Opaque("argparse.Namespace")


class Compiled(Opaque):
    """What a package's compiled code makes. It may be any value, but the package's files tell of its members."""

    home: Spec


class Collection(Entity):
    """A list or a set. Its items are one tuple, so that a branch can replace them and be undone."""

    kind: type
    cell: Store
    is_selection: bool = False  # The program has added to it behind a test that was not decided.

    @property
    def items(self) -> tuple[Value, ...]:
        items = self.cell["items"]
        return items if isinstance(items, tuple) else (MORE,)


class Dict(Entity):
    entries: Store
    owner: Module | Instance | None = None  # Whose namespace it is, as from globals() or vars().
    is_registry: bool = False  # A module made it empty, and its functions only add to it.
    cls: str = "builtins.dict"


class Declared(Record):
    """Where an import that only type checkers run says that a name comes from."""

    module: str
    name: str  # Empty for the module itself.


class Raised(Entity):
    """A failure that is kept: by a handler, by a cache, or as the stand-in that a lazy package gives for a name."""

    failure: Exception


class Module(Entity):
    spec: Spec
    outline: Outline
    is_own: bool = False  # It is part of the program that is being followed, and not of a library.
    names: Store = field(default_factory=Store)
    scope: Scope | None = None  # None until the module is evaluated.
    typing_blocks: list[ast.stmt] = field(default_factory=list)
    replacement: Class | Marker | None = None  # The class of the object that it puts into sys.modules in its place.
    lazy_annotations: bool = False
    is_scanned: bool = False  # Its imports were seen to work, so it is evaluated only for its names.
    checks_versions: bool = False  # It may compare the version of a package that is outside its declared range.
    suspects: tuple[str, ...] = ()  # Attributes that it reads from other packages' modules, which may lack them.
    starred: dict[str, Value] = field(default_factory=dict)  # What a star import of it gives, by name.
    writers: list[Lazy] = field(default_factory=list)  # Statements, put off, that may bind any name.
    started_in: str | None = None  # The package of a program that runs as `__main__`.

    @property
    def name(self) -> str:
        return self.spec.name.rpartition(".")[2]

    @property
    def package(self) -> str:
        return self.spec.package if self.started_in is None else self.started_in


class Scope(Entity):
    module: Module
    names: Store
    parent: Scope | None = None
    kind: Literal["module", "class", "function", "stub"] = "module"
    owner: Class | None = None  # The class whose body this is, or in whose body this function was defined.
    outer_names: dict[str, Scope] = field(default_factory=dict)  # Those declared global or nonlocal.
    # A module or class body is evaluated lazily, so a statement must see the names as they were at its own `time`.
    # `history` has the value that each assignment replaced, and when.
    history: dict[str, list[tuple[int, Value]]] = field(default_factory=dict)
    time: int | None = None
    stars: list[tuple[int, str]] = field(default_factory=list)  # Each `from module import *`, and when it ran.
    is_on_demand: bool = False  # It holds the results of one statement that was put off.

    def at(self, time: int | None) -> Scope:
        """The same scope, as a statement that ran at that time saw it."""
        then = object.__new__(Scope)
        vars(then).update(vars(self), time=time)
        return then


class Signature(NamedTuple):
    positional: tuple[str, ...]
    positional_only: int
    keyword_only: tuple[str, ...]
    vararg: str | None
    kwarg: str | None
    defaults: dict[str, Value]

    @property
    def names(self) -> tuple[str, ...]:
        return self.positional + self.keyword_only


class Function(Entity):
    name: str  # With its class: Client.__init__
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    signature: Signature
    attributes: Store
    is_generator: bool = False
    owner: Class | None = None  # The class in whose body it was defined.
    annotated: Lazy | None = None  # The classes that its return annotation names.
    results: dict[Value, Lazy] | None = None  # By arguments, for a function under functools.cache.
    wrapped: Value = None  # What it stands for, by functools.wraps, under any number of wrappers.

    @property
    def module(self) -> Module:
        return self.scope.module

    @property
    def is_summary(self) -> bool:
        body = (self.wrapped if isinstance(self.wrapped, Function) else self).node.body
        return isinstance(body, list) and not body[0].lineno


class Class(Entity):
    name: str
    node: ast.ClassDef
    module: Module
    names: Store
    mro: tuple[Class | Opaque | Marker, ...] = ()
    metaclass: Value = None
    fields: dict[str, Value] | None = None  # Of a dataclass, with their defaults.
    is_unhashable: bool = False
    members: tuple[Value, ...] | None = None  # Of an enum.

    @property
    def lineage(self) -> list[Class]:
        """It and those of its bases whose source was read."""
        return [base for base in self.mro if isinstance(base, Class)]


class Instance(Entity):
    cls: Class | Opaque
    attributes: Store
    is_exact: bool = True  # False where an annotation or `isinstance` told the class, so it may be a subclass.
    # For each attribute, the `Machine.moment` at which it was set. At any other, unseen code may have changed it.
    written: dict[Value, tuple[object, int]] = field(default_factory=dict)
    has_escaped: bool = False  # Code that was not followed has been given it.
    is_altered: bool = False  # The program has reached into it or passed it on, and may have made it smaller.


class Arguments(Entity):
    positional: tuple[Value, ...] = ()
    keywords: dict[Value, Value] = field(default_factory=dict)

    def get(self, index: int, keyword: str = "", default: Value = UNKNOWN) -> Value:
        if index < len(self.positional) and self.positional[index] is not MORE:
            return self.positional[index]
        is_open = MORE in self.keywords or is_open_ended(self.positional)
        return self.keywords.get(keyword, UNKNOWN if is_open else default)

    def after(self, *first: Value) -> Arguments:
        return Arguments((*first, *self.positional), self.keywords)

    @property
    def values(self) -> tuple[Value, ...]:
        return (*self.positional, *self.keywords.values())


class Partial(Entity):
    """A bound method, or what functools.partial makes."""

    callee: Value
    arguments: Arguments


class Descriptor(Entity):
    kind: str  # property, cached_property, classmethod or staticmethod
    function: Value
    setter: Value = None


class Builtin(Entity):
    """A callable whose work a model does."""

    run: Callable[[Arguments], Value]
    receiver: Value = None  # The container that a call of it may change.


class Super(Entity):
    after: Class
    receiver: Value


class Suspended(Entity):
    """A generator or coroutine whose body has not started. A generator's `resume` gives what it yields."""

    function: Function
    arguments: Arguments
    resume: Callable[[], Value]


Constant = Union[None, bool, int, float, str, bytes, Version, PurePath, slice]
Data = Union[Constant, tuple["Value", ...], Text, Collection, Dict, Instance]
Callee = Union[Function, Class, Partial, Builtin, Opaque, Descriptor]
Value = Union[Data, Callee, Module, Super, Suspended, Marker, Array, OneOf, Lazy, Declared, Raised]


def is_open_ended(items: tuple[Value, ...]) -> bool:
    return bool(items) and items[-1] is MORE
