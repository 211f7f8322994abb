"""What a run of the evaluator keeps, and the three ways to run code: for certain, in a branch, and on demand."""

from __future__ import annotations

import ast
import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import PurePath
from typing import NamedTuple

from envcheck._python.causes import Site
from envcheck._python.evaluator.effects import NEXT, RETURN, last_name
from envcheck._python.failure import Failure, Step
from envcheck._python.finder import Spec
from envcheck._python.frames import with_room
from envcheck._python.imports import Imports
from envcheck._python.installed import Installed
from envcheck._python.journal import Journal, Writes
from envcheck._python.values import (
    MORE,
    UNBOUND,
    UNKNOWN,
    Arguments,
    Class,
    Clue,
    Collection,
    Dict,
    Function,
    Instance,
    Lazy,
    Module,
    OneOf,
    Partial,
    Scope,
    Store,
    Suspended,
    Value,
    join,
)

# Budgets, in statements.
_STEPS_OF_BRANCH = 300
_STEPS_ON_DEMAND = 3000
_DEEPEST_ON_DEMAND = 60


class Doubt(IntEnum):
    """Why the code that is being evaluated may not run."""

    NONE = 0
    LOOP = 1  # The program loops over unknown data.
    BRANCH = 2  # The program's own test was not decided.
    UNCALLED = 3  # Nothing was seen to call the program's function.
    LIBRARY = 4  # A library's test was not decided. Such code is only read for the values that it leaves.


@dataclass
class Activation:
    """A running function, or the body of a module or class."""

    scope: Scope
    function: Function | None = None
    line: int = 0
    first_clue: int = 0
    results: list[Value] = field(default_factory=list)
    handling: list[Failure | None] = field(default_factory=list)  # None for an exception that only may have happened.
    has_yielded: bool = False
    passed_on: frozenset[str] = frozenset()  # The keywords that it took as **kwargs.


class TryBlock(NamedTuple):
    """A running `try` or `with`."""

    catches: tuple[Value, ...]
    risks: int | None  # `Context.risks` when the block was entered. None if all its handlers raise.


@dataclass
class Context:
    """The part of the state that depends on who asks, and that code run on demand must not see."""

    limit: int  # The step at which the budget ends.
    doubt: Doubt = Doubt.NONE
    calls: list[Activation] = field(default_factory=list)
    try_blocks: list[TryBlock] = field(default_factory=list)
    clues: list[Clue] = field(default_factory=list)
    risks: int = 0  # Operations so far that may have raised.
    unfollowed: int = 0  # Calls and statements so far whose effects are not known.
    sibling: Failure | None = None  # How an earlier branch of the same undecided test has failed.
    depth: int = 0  # How many runs on demand it lies within.


@dataclass
class Coverage:
    """How much of a program was followed."""

    functions: dict[ast.AST, Module] = field(default_factory=dict)  # Those that were entered.
    defined: dict[ast.AST, Function] = field(default_factory=dict)  # The program's own.
    imported: dict[str, None] = field(default_factory=dict)  # By the program's own code, for certain.
    cut_short: int = 0  # Calls that were past the budget.


class State(ABC):
    def __init__(self, installed: Installed, imports: Imports) -> None:
        self.installed = installed
        self.finder = installed.finder
        self.imports = imports
        self.journal = Journal()
        self.context = Context(0)
        self.steps = 0
        self.modules: dict[str, Module] = {}
        self.handed_over: dict[Function, None] = {}  # The program's functions that a library may call back.
        self.routes: dict[Function, None] = {}  # Those that a web framework will.
        self.variables = Store()  # The environment variables that checked code has set.
        self.coverage = Coverage()
        self.counts_loops = False  # The caller named the program, so a loop over data counts as run.
        self.is_working_folder_known = True
        self.process = Store(0, {"folder": ""})  # Where the program has gone; empty while it is where it started.
        self.moves = 0  # How often it has changed its folder.
        self.has_relative_search_path = False
        self.exit_doubt = Doubt.NONE  # The program may have ended by now, or changed its environment.

    @abstractmethod
    def value(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def block(self, statements: Sequence[ast.stmt]) -> int:
        """Returns the ways in which control may leave it."""

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str) -> Value: ...

    @abstractmethod
    def evaluate(self, module: Module) -> None:
        """Give a module its namespace."""

    @abstractmethod
    def standard(self, name: str) -> Value:
        """What a dotted name of the standard library stands for."""

    @abstractmethod
    def note_branch_failure(self, failure: Failure) -> None:
        """Take note of a failure in a branch that may not run."""

    @property
    def here(self) -> Activation:
        return self.context.calls[-1]

    @property
    def scope(self) -> Scope:
        return self.context.calls[-1].scope

    @property
    def site(self) -> Site:
        return Site(self.scope.module.spec, self.here.line)

    @property
    def is_own(self) -> bool:
        return self.context.calls[-1].scope.module.is_own

    @property
    def in_library_branch(self) -> bool:
        return self.context.doubt == Doubt.LIBRARY

    def may_raise(self) -> Value:
        """The result of an operation that may raise."""
        self.context.risks += 1
        return UNKNOWN

    def located(self, path: Value) -> Value:
        """A path that the program uses now, as it is reached from the folder where the program started."""
        if not isinstance(path, (str, PurePath)) or "\0" in str(path):
            return UNKNOWN
        folder = self.process["folder"] if self.is_working_folder_known else UNKNOWN
        if isinstance(folder, str):
            return os.path.join(folder, path)
        return str(path) if PurePath(path).is_absolute() else UNKNOWN

    def absolute_path(self, path: Value, *, follows_links: bool = False) -> Value:
        system = self.installed.system
        if (path := self.located(path)) is UNKNOWN:
            return UNKNOWN
        return system.realpath(os.path.join(system.working_folder(), path)) if follows_links else system.abspath(path)

    def move_to(self, folder: Value) -> None:
        self.journal.write(self.process, "folder", folder)
        self.moves += 1
        # Python resolves a relative entry of sys.path at each import.
        self.imports.is_path_known &= not self.has_relative_search_path

    def new_list(self, items: Iterable[Value], kind: type = list) -> Collection:
        return Collection(kind, self.journal.store({"items": tuple(items)}))

    def new_dict(self, entries: Iterable[tuple[Value, Value]] = ()) -> Dict:
        return Dict(self.journal.store(entries))

    @contextlib.contextmanager
    def running(self, scope: Scope, function: Function | None = None, line: int = 0) -> Iterator[Activation]:
        calls = self.context.calls
        calls.append(activation := Activation(scope, function, line, len(self.context.clues)))
        try:
            yield activation
        except Failure as failure:
            failure.steps.append(_step(activation))
            raise
        finally:
            calls.pop()

    def traceback(self, failure: Failure) -> list[Step]:
        """Outermost first."""
        return [*map(_step, self.context.calls), *reversed(failure.steps)]

    @contextlib.contextmanager
    def doubting(self, doubt: Doubt) -> Iterator[None]:
        context = self.context
        before = context.doubt, context.limit
        if doubt == Doubt.LIBRARY:
            context.limit = min(context.limit, self.steps + _STEPS_OF_BRANCH)
        context.doubt = max(context.doubt, doubt)
        try:
            yield
        finally:
            context.doubt, context.limit = before

    def fork(self, *branches: Callable[[], int], doubt: Doubt = Doubt.BRANCH, is_unlikely: bool = False) -> int:
        """Run each branch from the same state, and go on with what any of them may have left.

        With `is_unlikely`, all but the first are handlers of exceptions that were not seen to happen.
        """
        outcomes: list[tuple[Writes, Store | None]] = []
        failures: list[Failure] = []
        flows = 0
        for branch in branches:
            self.journal.begin()
            try:
                is_read = self.is_own and not (is_unlikely and branch is not branches[0])
                with self.doubting(doubt if is_read else Doubt.LIBRARY):
                    flow = self._branch(branch, failures)
            finally:
                writes = self.journal.roll_back()
            if flow:
                outcomes.append((writes, self.scope.names if flow == RETURN else None))
            flows |= flow
        if not flows:
            is_agreed = all(are_alike(other, failures[0]) for other in failures)
            raise failures[0] if is_agreed else Failure(UNKNOWN)
        self.journal.merge(outcomes)
        return flows

    def _branch(self, branch: Callable[[], int], failures: list[Failure]) -> int:
        context, frame = self.context, self.imports.frames.current
        needs, sibling = frame.needs, context.sibling
        context.sibling = failures[0] if failures and failures[0].fault else None
        try:
            return branch()
        except Failure as failure:
            self.may_raise()
            self.note_branch_failure(failure)
            failures.append(failure)
            return 0
        finally:
            frame.needs, context.sibling = frame.needs if self.is_own else needs, sibling

    def either(self, *choices: Callable[[], Value]) -> Value:
        values: list[Value] = []

        def keeping(choice: Callable[[], Value]) -> Callable[[], int]:
            def branch() -> int:
                values.append(choice())
                return NEXT

            return branch

        self.fork(*map(keeping, choices))
        return join(values)

    @contextlib.contextmanager
    def isolated(self, steps: int = _STEPS_ON_DEMAND, depth: int | None = None) -> Iterator[Context]:
        """Run code whose effects do not depend on who asked, and at no cost to the asker's budget."""
        outer, spent = self.context, self.steps
        self.context = Context(spent + steps, depth=outer.depth + 1 if depth is None else depth)
        self.journal.begin(is_permanent=True)
        try:
            yield self.context
        finally:
            self.journal.commit()
            self.context, self.steps = outer, spent

    def force(self, value: Value) -> Value:
        if type(value) is not Lazy:
            return value
        if value.compute and not value.is_running and self.context.depth < _DEEPEST_ON_DEMAND:
            with self.isolated() as context, self.imports.untracked(Spec("", "opaque")):
                with_room(lambda: self._compute(value))
            value.clues = tuple(dict.fromkeys(context.clues))
        self.context.clues += value.clues
        return value.value

    def _compute(self, lazy: Lazy) -> None:
        assert lazy.compute
        lazy.is_running = True
        with contextlib.suppress(Failure):
            lazy.value = self.force(lazy.compute())
        lazy.compute, lazy.is_running = None, False
        for change in lazy.changes or ():
            self.force(change)

    def escape(self, value: Value, depth: int = 2) -> None:
        """Forget what is known of a value that unseen code may change."""
        write = self.journal.write
        if isinstance(value, Collection):
            for item in value.items if depth else ():
                self.escape(item, depth - 1)
            write(value.cell, "items", (MORE,))
        elif isinstance(value, Dict):
            for key, item in () if value.is_namespace else list(value.entries.items()):
                self.escape(item if depth else None, depth - 1)
                write(value.entries, key, OneOf((UNKNOWN, UNBOUND)))
            write(value.entries, MORE, UNKNOWN)
        elif isinstance(value, Instance) and isinstance(value.cls, Class) and value.cls.module.is_own:
            write(value.attributes, MORE, UNKNOWN)
        elif value is self.scope.module:
            write(value.names, MORE, UNKNOWN)
        elif isinstance(value, Function) and value.scope.module.is_own:
            self.handed_over[value] = None
            if any(isinstance(node, ast.Call) and last_name(node) == "chdir" for node in ast.walk(value.node)):
                self.move_to(UNKNOWN)
        elif isinstance(value, (Partial, Suspended)):
            self.escape(value.callee if isinstance(value, Partial) else value.function)
        elif isinstance(value, (tuple, OneOf)) and depth:
            for item in value.options if isinstance(value, OneOf) else value:
                self.escape(item, depth - 1)

    def unfollowed(self, arguments: Arguments) -> Value:
        """The result of a call that is not followed."""
        for value in (*arguments.positional, *arguments.keywords.values()):
            self.escape(value)
        self.context.unfollowed += 1
        return self.may_raise()


def are_alike(one: Failure, other: Failure) -> bool:
    """Whether they differ at most in the line at which they happen."""
    if one.fault and other.fault:
        return one.fault.cause.symptom == other.fault.cause.symptom
    return one.fault == other.fault


def _step(activation: Activation) -> Step:
    return Step(activation.scope.module, activation.function.name if activation.function else "", activation.line)
