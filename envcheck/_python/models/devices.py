"""A program's dealings with the hardware: what it is told, and what it asks for by constraints/tables/demands.toml."""

import functools
import re
from dataclasses import field, replace
from fnmatch import filter as matching
from fnmatch import fnmatchcase
from typing import Optional

from envcheck._python import values as v
from envcheck._python.lattice import HARDWARE, join, options_of, spelling
from envcheck._python.machine import Doubt, Machine
from envcheck._python.models.listed import listed_call, names_of
from envcheck._python.outline.code import code_of
from envcheck._python.unseen import objects_in, parts_of
from envcheck._python.values import HOLE, MORE, UNKNOWN, Value
from envcheck._record import Record
from envcheck._rules import VISIBLE, mapping, rows
from envcheck._snapshot import Demand, Location

_DEVICE = "named device"  # Where the stand-in for a device keeps what it was made from.
_DOUBLES = v.Opaque("a tensor of float64")
_LEAST_USABLE = 0.95  # Of the memory that NVML gives. A framework is told a little less than the whole.


class _Row(Record):
    framework: str
    calls: tuple[str, ...]
    keywords: tuple[str, ...] = ("device",)
    position: Optional[int] = None
    pattern: str = rf"(cuda(:\d{{1,4}})?|mps)(:{HOLE})?"
    need: str = r"\1"
    may_do_without: bool = False
    runs_no_kernel: bool = False
    only_copies: bool = False
    awaits: str = ""
    takes_doubles: bool = False
    also: dict[str, str] = field(default_factory=dict)


@functools.cache
def _rows_for(name: str) -> list[_Row]:
    table = rows("demands", "call", _Row)
    return [row for row in table if any(fnmatchcase(name, call.rpartition(".")[2]) for call in row.calls)]


@functools.cache
def _is_in_table(name: str) -> bool:
    others = (*rows("demands", "namers", str), *rows("demands", "converters", str))
    return bool(_rows_for(name)) or any(call.endswith(f".{name}") for call in others)


class Devices:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.placed: dict[v.Instance, str] = {}  # The tensors and modules that are surely on a card, and which.
        # Each is certain once a call of that name has an operand on a card. It lapses with the next call at its depth.
        self._awaited: list[tuple[Demand, str, int]] = []
        self._is_blind = False  # Only one value was moved, and that may be a module without tensors, such as a loss.
        self._copies: list[Demand] = []  # They are sure to need code for the card once something there is used.
        self.calls = {"builtins.__hardware__": self._answer, "builtins.__when_called__": self._when_called}

    def _facts(self, framework: str) -> dict[str, Value]:
        self._machine.installed.system.asked.add("outside facts")
        is_known = (choice := self._note_choice()) != HOLE and not self._is_redirected("is_available")
        return {**self._machine.installed.hardware.ask(framework, choice)} if is_known else {}

    def _answer(self, arguments: v.Arguments) -> Value:
        machine, facts = self._machine, self._facts(framework := str(arguments.get(0)))
        if isinstance(total := facts.get("total_memory"), int):
            facts["total_memory"] = join([int(total * _LEAST_USABLE), total])
        machine.context.clues += [v.Clue("hardware", framework)] if facts else []
        return machine.heap.new_instance(HARDWARE, is_exact=False, **facts)

    def _when_called(self, arguments: v.Arguments) -> Value:
        """A stand-in for a function or a module that is compiled on its first call, for the device of its data."""
        machine, (framework, feature, target) = self._machine, arguments.positional

        def run(given: v.Arguments) -> Value:
            machine.may_raise()
            self.compute(target, *given.values)
            # A program that sets its own compiler or path has not been judged with them.
            is_set = not machine.environ.keys().isdisjoint((MORE, *rows("demands", "compiler_variables", str)))
            may_be_placed = any(each.framework == framework and each.runs_kernels for each in machine.coverage.demands)
            need = f"{feature} for {'cuda' if may_be_placed else 'cpu'}"
            is_sure = not may_be_placed or self._any_placed(target, *given.values)
            self._record(Demand(str(framework), need, self._place), is_sure=is_sure and not is_set)
            return machine.run.call(target, given)

        return machine.heap.new_instance(v.Opaque("compiled"), is_exact=False, __call__=v.Builtin(run))

    def call(self, callee: Value, receiver: Value, name: str, arguments: v.Arguments) -> Value:
        """Make a call that is written as `name(...)` or `receiver.name(...)`."""
        machine, function = self._machine, callee.callee if isinstance(callee, v.Partial) else callee
        is_own = isinstance(function, v.Function) and function.module.is_own
        is_noted = machine.context.doubt < Doubt.UNCALLED and not is_own and machine.is_for_program
        names = _full_names(callee, receiver, name) if is_noted and _is_in_table(name) else []
        if not set(names).isdisjoint(rows("demands", "namers", str)):
            return machine.heap.new_instance(v.Opaque(name), is_exact=False, **{_DEVICE: arguments.get(0)})
        fitting = (row for row in _rows_for(name) if any(matching(names, each) for each in row.calls))
        if arguments.values == (v.Array.DOUBLES,) and not set(names).isdisjoint(rows("demands", "converters", str)):
            listed_call(machine, callee, receiver, name, arguments)
            return machine.heap.new_instance(_DOUBLES, is_exact=False)
        lapsing = [each for each in self._awaited if each[2] >= len(machine.context.calls) and machine.is_own]
        needs = [self._note(row, name, receiver, arguments) for row in fitting] if names else []
        is_layer = isinstance(callee, v.Instance) and callee.cls.name not in rows("demands", "inert", str)
        computes = not self._is_blind if is_layer or name == "forward" else name in rows("demands", "computing", str)
        if self._copies and computes and not (is_own or "cpu" in arguments.values):
            tensors = (each for each in arguments.values if isinstance(getattr(each, "cls", None), v.Opaque))
            self.compute(callee, *((receiver, *tensors, *self._running_modules) if machine.is_own else ()))
        for demand, awaited, _ in self._awaited:
            if name == awaited and self._any_placed(*arguments.values, *self._running_modules):
                self._record(demand, is_sure=True)
        result = listed_call(machine, callee, receiver, name, arguments)
        self._awaited = [each for each in self._awaited if each not in lapsing] if lapsing else self._awaited
        if isinstance(receiver, v.Instance) and name in rows("demands", "movers", str):
            self.placed.pop(receiver, None)
        if card := max((need for need in needs if need.startswith("cuda")), default=""):
            if not isinstance(result, v.Instance):
                result = machine.heap.new_instance(v.Opaque("placed"), is_exact=False)
            self.placed |= {each: card for each in (receiver, result) if isinstance(each, v.Instance)}
        return result

    def compute(self, *operands: Value) -> None:
        machine = self._machine
        if self._copies and machine.context.doubt <= Doubt.LOOP and self._any_placed(*objects_in(operands)):
            is_sure = not (machine.is_tried or machine.exit_doubt or (machine.context.doubt and not machine.is_named))
            machine.coverage.demands |= dict.fromkeys(self._copies if is_sure else (), False)
            self._copies = []

    def _note(self, row: _Row, name: str, receiver: Value, arguments: v.Arguments) -> str:
        """Returns what the call needs, if every run is sure to."""
        machine, top = self._machine, self._machine.scope.module.spec.top
        machine.may_raise()
        # A framework's own code asks only for what its caller has chosen, and a library's trial is no request.
        if not machine.is_own and (top in rows("demands", "frameworks", str) or machine.is_tried):
            return ""
        is_guessed = any(each.startswith("?") for each in row.calls)
        if is_guessed and row.framework not in machine.imports.causes.loaded_tops():
            return ""
        if not all(re.fullmatch(pattern, _text(arguments.keywords.get(key, ""))) for key, pattern in row.also.items()):
            return ""
        # Beside the data and the device, any other argument may be a type.
        operands = arguments.values[:-1] or (getattr(receiver, "cls", None),)
        if row.takes_doubles and operands not in ((v.Array.DOUBLES,), (_DOUBLES,)):
            return ""
        positional = "" if row.position is None else arguments.get(row.position, default="")
        absent = UNKNOWN if MORE in arguments.keywords and positional == "" else positional
        given = next((arguments.keywords[key] for key in row.keywords if key in arguments.keywords), absent)
        named = (getattr(each, "attributes", {}).get(_DEVICE, each) for each in options_of(given))
        texts = [_text(each) for option in named for each in options_of(option)]
        # An argument that is not known needs nothing, but the guard learns from it that the run's arguments matter.
        needs = [found.expand(row.need) if (found := re.fullmatch(row.pattern, text)) else "" for text in texts]
        noted = [need for need, text in zip(needs, texts) if need or (HOLE in text and machine.is_own)]
        is_read = isinstance(receiver, v.Instance) and isinstance(receiver.cls, v.Class)
        takes_card = row.may_do_without and row.only_copies and any(needs)
        is_optional = row.may_do_without and not (takes_card and self._facts(row.framework).get("available"))
        is_idle = is_optional or (is_read and not any(map(self._is_tensor, objects_in((receiver,)))))
        if any(needs):
            own, words = machine.imports.causes.own_tops, rows("demands", "module_sources", str)
            is_first = is_guessed and not (is_read or any(each.need for each in machine.coverage.demands))
            self._is_blind = is_first and row.only_copies and machine.installed.uses(own, *words)
        is_sure = any(noted) and len(set(needs)) == 1 and not (is_idle or self._is_redirected(name))
        demands = [Demand(row.framework, need, self._place, runs_kernels=not row.runs_no_kernel) for need in noted]
        if row.awaits:
            self._awaited = [(each, row.awaits, len(machine.context.calls)) for each in demands if is_sure]
            is_sure = False
        if row.only_copies and is_sure:
            copies = (replace(each, runs_kernels=False) for each in demands)
            certain = [each for each, copy in zip(demands, copies) if self._record(copy, is_sure=not self._is_blind)]
            certain = demands if self._is_blind and machine.is_certain else certain
            self._copies += certain
            for each in demands:
                self._record(each, is_sure=False)
        else:
            certain = [each for each in demands if self._record(each, is_sure=is_sure) and each.runs_kernels]
        return certain[0].need if certain else ""

    def _any_placed(self, *values: Value) -> bool:
        return any(each in self.placed for each in values if isinstance(each, v.Instance))

    @property
    def _running_modules(self) -> list[Value]:
        """A module on a card has its operands there, unless the running code takes them back."""
        calls, function = self._machine.context.calls, self._machine.here.function
        owners = (call.scope.names.get("self") for call in calls if call.function)
        running = [each for each in owners if self._any_placed(each)]
        return running if running and function and "cpu" not in code_of(function.node).words else []

    def _record(self, demand: Demand, *, is_sure: bool) -> bool:
        """Returns whether it is certain."""
        machine, demands = self._machine, self._machine.coverage.demands
        table = mapping("demands", "switches", tuple[str, ...])
        switches = table.get(demand.need.partition(" ")[0]) or (() if is_sure else table.get(demand.framework, ()))
        is_named = machine.installed.mentions(machine.imports.causes.own_tops, *switches)
        is_hidden = not is_sure and machine.environ.get(VISIBLE) in ("", "-1")
        if is_named or is_hidden or any(map(machine.installed.system.getenv, switches)):
            return False
        # A program that has tried the device under a handler may have left since.
        is_certain = is_sure and machine.is_certain and not any(demands.values())
        demand = demand if is_certain else replace(demand, certainty="possible")
        demands[demand] = machine.is_tried and bool(demand.need)
        self._note_choice()
        return is_certain

    @property
    def _place(self) -> Location:
        calls = self._machine.context.calls
        own = next((call for call in calls[::-1] if call.scope.module.is_own), calls[-1])
        return Location(own.scope.module.spec.path, own.line)

    def _note_choice(self) -> Optional[str]:
        """What the program has made of CUDA_VISIBLE_DEVICES, if anything."""
        machine = self._machine
        chosen = {key: each for key, each in machine.environ.items() if key is MORE or "_VISIBLE_DEVICES" in str(key)}
        is_known = machine.early_choice is not None and chosen == {VISIBLE: machine.early_choice}
        choice = machine.early_choice if is_known else HOLE if chosen else None
        machine.coverage.choices.add(choice)
        return choice

    def _is_redirected(self, name: str) -> bool:
        """Whether the program or a package may have put something else in the call's place."""
        installed, causes = self._machine.installed, self._machine.imports.causes
        hooks = rows("demands", "redirectors", str)
        own = list(installed.outlines(causes.own_tops, name))
        is_set = name in self._machine.patched or any(it.via != "self" for each in own for it in each.writes_to(name))
        is_patched = is_set or any(text.endswith(f".{name}") for each in own for text in each.strings_with(name))
        return is_patched or installed.uses(causes.own_tops, *hooks) or bool({*hooks} & {*causes.loaded_tops()})

    def _is_tensor(self, value: v.Instance) -> bool:
        """To move a module that holds none, such as a loss, asks nothing of a card."""
        classes = [f"{each.module.spec.name}.{each.name}" for each in getattr(value.cls, "lineage", ())]
        return value in self.placed or any(matching(classes, each) for each in rows("demands", "with_tensors", str))


def _full_names(callee: Value, receiver: Value, name: str) -> list[str]:
    names = [f"{module.spec.name}.{full}" for module, full in names_of(callee, receiver, name)]
    names += [callee.name] if isinstance(callee, v.Opaque) else []
    owner = receiver.spec.name if isinstance(receiver, v.Module) else "?" if receiver and callee is UNKNOWN else ""
    return [*names, f"{owner}.{name}"]


def _text(value: Value) -> str:
    items = parts_of(value) if isinstance(value, (tuple, v.Collection, v.Dict)) else (value,)
    firsts = (each[0] if each and type(each) is tuple else each for each in items)
    return " ".join(each.name if isinstance(each, v.Opaque) else spelling(each) for each in firsts)
