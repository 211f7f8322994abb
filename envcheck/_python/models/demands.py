"""Notes what the program's own calls ask of the hardware, by constraints/tables/demands.toml."""

import re
from fnmatch import filter as matching
from typing import Optional

from envcheck._python import values as v
from envcheck._python.lattice import options_of, spelling
from envcheck._python.machine import Doubt, Machine
from envcheck._python.models.listed import names_of
from envcheck._python.outline.effects import last_name
from envcheck._python.unseen import parts_of
from envcheck._python.values import HOLE, MORE, UNKNOWN, Value
from envcheck._record import Record
from envcheck._rules.tables import rows
from envcheck._snapshot.packages import Location
from envcheck._snapshot.programs import Demand

_DEVICE = v.Opaque("a device")


class _Row(Record):
    framework: str
    calls: tuple[str, ...]
    keywords: tuple[str, ...] = ("device",)
    position: Optional[int] = None
    pattern: str = rf"(cuda(:\d+)?|mps)(:{HOLE})?"
    need: str = r"\1"
    falls_back: bool = False


def note_demands(machine: Machine, callee: Value, receiver: Value, name: str, arguments: v.Arguments) -> Value:
    """Returns the device that the call only names, and otherwise None."""
    function = callee.callee if isinstance(callee, v.Partial) else callee
    if machine.context.doubt >= Doubt.UNCALLED or (isinstance(function, v.Function) and function.module.is_own):
        return None
    names = [f"{module.spec.name}.{full}" for module, full in names_of(callee, receiver, name)]
    names += [callee.name] if isinstance(callee, v.Opaque) else []
    owner = receiver.spec.name if isinstance(receiver, v.Module) else "?" if receiver and callee is UNKNOWN else ""
    names.append(f"{owner}.{name}")
    if not set(names).isdisjoint(rows("demands", "namers", str)):
        return machine.heap.new_instance(_DEVICE, is_exact=False, named=arguments.get(0))
    for row in (row for row in rows("demands", "call", _Row) if any(matching(names, each) for each in row.calls)):
        has_tensors = not any(matching(names, each) for each in rows("demands", "without_tensors", str))
        if has_tensors and row.framework in machine.imports.causes.loaded_tops():
            _note(machine, row, name, arguments)
    return None


def _note(machine: Machine, row: _Row, name: str, arguments: v.Arguments) -> None:
    positional = "" if row.position is None else arguments.get(row.position, default="")
    given = next((arguments.keywords[key] for key in row.keywords if key in arguments.keywords), positional)
    texts = [_text(each) for option in options_of(given) for each in options_of(_named(option))]
    # An argument that is not known needs nothing, but the guard learns from it that the run's arguments matter.
    needs = [found.expand(row.need) if (found := re.fullmatch(row.pattern, text)) else "" for text in texts]
    is_certain = machine.is_certain and len(set(needs)) == 1 and not (row.falls_back or _is_redirected(machine, name))
    chooses_cards = any(key is MORE or str(key).endswith("_VISIBLE_DEVICES") for key in machine.environ)
    place = Location(machine.scope.module.spec.path, machine.here.line)
    for need in (need for need, text in zip(needs, texts) if need or HOLE in text):
        demand = Demand(row.framework, need, place, "certain" if is_certain else "possible", chooses_cards)
        machine.coverage.demands[demand] = None


def _named(value: Value) -> Value:
    return value.attributes.get("named") if isinstance(value, v.Instance) and value.cls == _DEVICE else value


def _text(value: Value) -> str:
    if isinstance(value, (tuple, v.Collection, v.Dict)):
        return " ".join(spelling(each[0] if each and type(each) is tuple else each) for each in parts_of(value))
    return value.name if isinstance(value, v.Opaque) else spelling(value)


def _is_redirected(machine: Machine, name: str) -> bool:
    causes, movers = machine.imports.causes, rows("demands", "movers", str)
    writes = (each for _, code in machine.installed.outlines(causes.own_tops, name) for each in code.writes_to(name))
    is_patched = any(last_name(each.target) in movers for each in writes)
    return is_patched or not set(causes.loaded_tops()).isdisjoint(rows("demands", "redirectors", str))
