"""The stack of running code, and the three ways to run some: for certain, in a branch, and on demand."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from enum import IntEnum
from typing import NamedTuple, Protocol

from envcheck._python.causes import Site
from envcheck._python.failure import Failure, Step
from envcheck._python.folder import WorkingFolder
from envcheck._python.frames import with_room
from envcheck._python.heap import Heap, Writes
from envcheck._python.imports import Imports
from envcheck._python.installed import Installed
from envcheck._python.lattice import join
from envcheck._python.outline.effects import NEXT, RETURN
from envcheck._python.values import UNKNOWN, Arguments, Clue, Function, Instance, Lazy, Module, Scope, Store, Value
from envcheck._record import Entity
from envcheck._snapshot import Demand

# Budgets, in statements.
_STEPS_OF_BRANCH = 300
_STEPS_ON_DEMAND = 3000
_DEEPEST_ON_DEMAND = 60
_MOST_CHANGES = 20  # Statements that fill one object, each of which has a budget of its own.


class Runner(Protocol):
    """What the parts below the interpreter may ask of it, since to look a name up can run code."""

    def value(self, node: ast.expr) -> Value: ...

    def assign(self, target: ast.expr, value: Value) -> None: ...

    def block(self, statements: Sequence[ast.stmt]) -> int:
        """Returns the ways in which control may leave it."""

    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    def evaluate(self, module: Module) -> None:
        """Give a module its namespace."""

    def standard(self, name: str) -> Value:
        """What a dotted name of the standard library stands for."""

    def builtin_attribute(self, owner: Value, name: str) -> Value:
        """Of a constant or a container."""


class Doubt(IntEnum):
    """Why the code that is being evaluated may not run."""

    NONE = 0
    LOOP = 1  # The program loops over unknown data.
    BRANCH = 2  # The program's own test was not decided.
    UNCALLED = 3  # Nothing was seen to call the program's function.
    LIBRARY = 4  # A library's test was not decided. Such code is only read for the values that it leaves.


class Activation(Entity):
    """A running function, or the body of a module or class."""

    scope: Scope
    function: Function | None = None
    line: int = 0
    first_clue: int = 0
    results: list[Value] = field(default_factory=list)
    handling: list[Failure | None] = field(default_factory=list)  # None for an exception that only may have happened.
    has_yielded: bool = False
    led_by: str = ""  # The framework whose answer about the hardware has decided the program's latest test.
    passed_on: frozenset[Value] = frozenset()  # The keywords that it took as **kwargs.
    latest_call: tuple[Value, Arguments | None] = (None, None)


class TryBlock(NamedTuple):
    """A running `try` or `with`."""

    catches: tuple[Value, ...]
    risks: int | None  # `Context.risks` when the block was entered. None if all its handlers raise.


class Context(Entity):
    """The part of the state that depends on who asks, and that code run on demand must not see."""

    limit: int  # The step at which the budget ends.
    doubt: Doubt = Doubt.NONE
    calls: list[Activation] = field(default_factory=list)
    try_blocks: list[TryBlock] = field(default_factory=list)
    clues: list[Clue] = field(default_factory=list)
    settings: set[tuple[Module, str]] = field(default_factory=set)  # Libraries' own, as the program's line read them.
    risks: int = 0  # Operations so far that may have raised.
    unfollowed: int = 0  # Calls and statements so far whose effects are not known.
    sibling: Failure | None = None  # How an earlier branch of the same undecided test has failed.
    met: dict[object, Failure] = field(default_factory=dict)  # By symptom, the faults that this branch always meets.
    depth: int = 0  # How many runs on demand it lies within.
    left_out: list[tuple[Module, ast.AST]] | None = None  # The code that was not followed, if a proof asks for it.


class Coverage(Entity):
    """How much of a program was followed."""

    functions: set[ast.AST] = field(default_factory=set)  # Those that were entered.
    defined: dict[ast.AST, Function] = field(default_factory=dict)  # The program's own.
    handed_over: dict[Function, bool] = field(default_factory=dict)  # Those that may be called back, and if likely.
    routes: dict[Function, None] = field(default_factory=dict)  # Those that a web framework will.
    imported: dict[str, None] = field(default_factory=dict)  # By the program's own code, for certain.
    extended: set[str] = field(default_factory=set)  # The packages that it has given functions or classes of its own.
    uses: set[str] = field(default_factory=set)  # As the snapshot's `Coverage` has them.
    demands: dict[Demand, bool] = field(default_factory=dict)  # And whether a handler was around each.
    choices: set[str | None] = field(default_factory=set)  # Of cards, at each demand or question.


class Machine:
    def __init__(self, installed: Installed, imports: Imports, run: Runner) -> None:
        self.installed, self.imports, self.heap, self.run = installed, imports, Heap(), run
        self.folder = WorkingFolder(installed.system, imports, self.heap)
        self.environ = Store()  # The environment variables that checked code has set.
        self.early_choice: str | None = None  # CUDA_VISIBLE_DEVICES, if it was set before any framework could read it.
        self.patched: set[Value] = set()  # The attributes that the program has set on classes and modules.
        self.history = 0  # A checksum of the program's statements that may have changed what a later import does.
        self.may_hold_secrets = False  # The program has been given arguments, or has read a file.
        self.may_lack_data = False  # It has listed a folder in which nothing fits, so its loops may not run.
        self.context = Context(0)
        self.steps = 0
        self.coverage = Coverage()
        self.questions: dict[str, set[str]] = defaultdict(set)  # What each module's code has asked.
        self.is_named = False  # The caller named the program, so its files are read and a loop over data counts as run.
        self.record: Callable[[Failure], None] = lambda _: None  # The judge's, once there is one.
        self.exit_doubt = Doubt.NONE  # The program may have ended by now, or changed its environment.

    @property
    def here(self) -> Activation:
        return self.context.calls[-1]

    @property
    def scope(self) -> Scope:
        return self.context.calls[-1].scope

    @property
    def site(self) -> Site:
        here = self.here  # A summary has no lines, so the head of its function stands for them.
        return Site(here.scope.module.spec, here.line or (here.function.node.lineno if here.function else 0))

    @property
    def moment(self) -> tuple[Context, int]:
        """Stays the same for as long as all code is followed. Between two runs on demand, statements are left out."""
        return self.context, self.context.unfollowed

    @property
    def is_own(self) -> bool:
        return self.context.calls[-1].scope.module.is_own

    @property
    def is_for_program(self) -> bool:
        """Whether the running code is the program's, or was called by it."""
        return any(call.scope.module.is_own for call in self.context.calls)

    @property
    def is_near_program(self) -> bool:
        """Whether the running code is the program's, or a function that it has called directly."""
        return any(call.scope.module.is_own for call in self.context.calls[-2:])

    @property
    def in_library_branch(self) -> bool:
        return self.context.doubt == Doubt.LIBRARY

    @property
    def is_certain(self) -> bool:
        """Whether every run gets here, with no handler around."""
        return not (self.context.doubt or self.context.try_blocks or self.exit_doubt)

    @property
    def is_tried(self) -> bool:
        return any(block.risks is not None for block in self.context.try_blocks)

    def may_raise(self) -> Value:
        """The result of an operation that may raise."""
        self.context.risks += 1
        return UNKNOWN

    def doubt_the_rest(self) -> None:
        """The program may have left here, or changed its environment in any way."""
        if self.is_own and self.context.doubt < Doubt.UNCALLED:
            self.exit_doubt = Doubt.BRANCH

    @contextlib.contextmanager
    def running(self, scope: Scope, function: Function | None = None, line: int = 0) -> Iterator[Activation]:
        calls, system = self.context.calls, self.installed.system
        calls.append(activation := Activation(scope, function, line, len(self.context.clues)))
        asker = calls[0].scope.module if calls[0].scope.module.is_own else scope.module
        asked, system.asked = system.asked, self.questions[asker.spec.name]
        try:
            yield activation
        except Failure as failure:
            failure.steps.append(_step(activation))
            raise
        finally:
            calls.pop()
            system.asked = asked

    def symptom(self, failure: Failure, cause: str = "") -> str:
        """Where its text may quote a secret, only the words of the cause and of the code on the way are kept."""
        texts = (step.module.outline.text for step in self.traceback(failure))
        return failure.symptom_within(" ".join([cause, *texts])) if self.may_hold_secrets else failure.symptom

    def traceback(self, failure: Failure) -> list[Step]:
        """Outermost first."""
        return [*map(_step, self.context.calls), *reversed(failure.steps)]

    @contextlib.contextmanager
    def doubting(self, doubt: Doubt) -> Iterator[None]:
        context = self.context
        before = context.doubt, context.limit, context.met
        context.met = context.met if doubt <= Doubt.LOOP and self.is_named else {}
        if doubt == Doubt.LIBRARY:
            context.limit = min(context.limit, self.steps + _STEPS_OF_BRANCH)
        context.doubt = max(context.doubt, doubt)
        try:
            yield
        finally:
            context.doubt, context.limit, context.met = before

    def fork(self, *branches: Callable[[], int], doubt: Doubt = Doubt.BRANCH, is_unlikely: bool = False) -> int:
        """Run each branch from the same state, and go on with what any of them may have left.

        With `is_unlikely`, all but the first are handlers of exceptions that were not seen to happen.
        """
        outcomes: list[tuple[Writes, Store | None]] = []
        failures: list[Failure] = []
        flows, met = 0, []
        for branch in branches:
            is_read = self.is_own and not (is_unlikely and branch is not branches[0])
            with self.heap.undone() as writes, self.doubting(doubt if is_read else Doubt.LIBRARY):
                met.append(self.context.met)
                flow = with_room(functools.partial(self._branch, branch, failures))
            if flow:
                outcomes.append((writes, self.scope.names if flow == RETURN else None))
            flows |= flow
        for symptom in list(met[0]) if doubt > Doubt.LOOP else ():
            if all(symptom in each for each in met):
                self.record(met[0][symptom])
        if not flows:
            is_agreed = all(are_alike(other, failures[0]) for other in failures)
            raise failures[0] if is_agreed else Failure(UNKNOWN)
        self.heap.merge(outcomes)
        return flows

    def _branch(self, branch: Callable[[], int], failures: list[Failure]) -> int:
        context, frame = self.context, self.imports.frames.current
        needs, sibling = frame.needs, context.sibling
        context.sibling = failures[0] if failures and failures[0].fault else None
        try:
            return branch()
        except Failure as failure:
            self.may_raise()
            if failure.is_clean_exit:
                self.doubt_the_rest()
            failures.append(failure)
            return 0
        finally:
            frame.needs, context.sibling = frame.needs if self.is_own else needs, sibling

    def either(self, *choices: Callable[[], Value], doubt: Doubt = Doubt.BRANCH) -> Value:
        values: list[Value] = []

        def keep(choice: Callable[[], Value]) -> int:
            values.append(choice())
            return NEXT

        self.fork(*(functools.partial(keep, each) for each in choices), doubt=doubt)
        return join(values)

    @contextlib.contextmanager
    def isolated(self, steps: int = _STEPS_ON_DEMAND, depth: int | None = None) -> Iterator[Context]:
        """Run code whose effects do not depend on who asked, and at no cost to the asker's budget."""
        outer, spent = self.context, self.steps
        self.context = Context(spent + steps, depth=outer.depth + 1 if depth is None else depth)
        self.heap.begin(is_permanent=True)
        try:
            yield self.context
        finally:
            self.heap.commit()
            self.context, self.steps = outer, spent

    @contextlib.contextmanager
    def aside(self, scope: Scope, steps: int = _STEPS_ON_DEMAND) -> Iterator[Context]:
        """Run code to answer a question of our own. What it imports or raises is no part of the program's run."""
        untracked = self.imports.untracked()
        with self.isolated(steps) as context, untracked, contextlib.suppress(Failure), self.running(scope):
            yield context

    def force(self, value: Value) -> Value:
        if not isinstance(value, Lazy):
            return value
        if value.compute and not value.is_running and self.context.depth < _DEEPEST_ON_DEMAND:
            with self.isolated() as context, self.imports.untracked():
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
        if isinstance(lazy.value, Instance) and len(lazy.changes) > _MOST_CHANGES:
            lazy.value, lazy.changes = UNKNOWN, ()
        for change in lazy.changes:
            self.force(change)


def are_alike(one: Failure, other: Failure) -> bool:
    """Whether they differ at most in the line at which they happen."""
    if one.fault and other.fault:
        return one.fault.cause.symptom == other.fault.cause.symptom
    return one.fault == other.fault


def _step(activation: Activation) -> Step:
    return Step(activation.scope.module, activation.function.name if activation.function else "", activation.line)
