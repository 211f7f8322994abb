"""Notes what the program's own calls ask of the hardware, by constraints/tables/demands.toml."""

import re
from fnmatch import filter as matching
from typing import Optional

from envcheck._python import values as v
from envcheck._python.lattice import options_of, spelling
from envcheck._python.machine import Doubt, Machine
from envcheck._python.models.listed import names_of
from envcheck._python.unseen import parts_of
from envcheck._python.values import HOLE, MORE, UNKNOWN, Value
from envcheck._record import Record
from envcheck._rules.tables import rows
from envcheck._snapshot.packages import Location
from envcheck._snapshot.programs import Demand

_DEVICE = "named device"  # Where the stand-in for a device keeps what it was made from.


class _Row(Record):
    framework: str
    calls: tuple[str, ...]
    keywords: tuple[str, ...] = ("device",)
    position: Optional[int] = None
    pattern: str = rf"(cuda(:\d+)?|mps)(:{HOLE})?"
    need: str = r"\1"
    may_do_without: bool = False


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
        return machine.heap.new_instance(v.Opaque(name), is_exact=False, **{_DEVICE: arguments.get(0)})
    for row in (row for row in rows("demands", "call", _Row) if any(matching(names, each) for each in row.calls)):
        if row.framework in machine.imports.causes.loaded_tops():
            is_idle = row.may_do_without or (isinstance(receiver, v.Instance) and not _holds_tensors(receiver, set()))
            _note(machine, row, arguments, is_sure=not (is_idle or _is_redirected(machine, name)))
    return None


def _note(machine: Machine, row: _Row, arguments: v.Arguments, *, is_sure: bool) -> None:
    positional = "" if row.position is None else arguments.get(row.position, default="")
    given = next((arguments.keywords[key] for key in row.keywords if key in arguments.keywords), positional)
    named = (getattr(each, "attributes", {}).get(_DEVICE, each) for each in options_of(given))
    texts = [_text(each) for option in named for each in options_of(option)]
    # An argument that is not known needs nothing, but the guard learns from it that the run's arguments matter.
    needs = [found.expand(row.need) if (found := re.fullmatch(row.pattern, text)) else "" for text in texts]
    # A program that has tried the device under a handler may have left since.
    is_certain = is_sure and machine.is_certain and len(set(needs)) == 1 and not any(machine.coverage.demands.values())
    chooses_cards = any(key is MORE or str(key).endswith("_VISIBLE_DEVICES") for key in machine.environ)
    place = Location(machine.scope.module.spec.path, machine.here.line)
    for need in (need for need, text in zip(needs, texts) if need or HOLE in text):
        demand = Demand(row.framework, need, place, "certain" if is_certain else "possible", chooses_cards)
        machine.coverage.demands[demand] = machine.is_tried and bool(need)


def _holds_tensors(value: Value, seen: set[int]) -> bool:
    """To move a module that has none, such as a loss, asks nothing of a card."""
    if not isinstance(value, (v.Instance, tuple)) or id(value) in seen:
        return False
    seen.add(id(value))
    classes = [f"{each.module.spec.name}.{each.name}" for each in getattr(getattr(value, "cls", 0), "lineage", ())]
    is_listed = any(matching(classes, each) for each in rows("demands", "with_tensors", str))
    parts = value if isinstance(value, tuple) else value.attributes.values()
    return is_listed or any(_holds_tensors(each, seen) for each in parts)


def _text(value: Value) -> str:
    items = parts_of(value) if isinstance(value, (tuple, v.Collection, v.Dict)) else (value,)
    firsts = (each[0] if each and type(each) is tuple else each for each in items)
    return " ".join(each.name if isinstance(each, v.Opaque) else spelling(each) for each in firsts)


def _is_redirected(machine: Machine, name: str) -> bool:
    """Whether the program or a package may have put something else in the call's place."""
    causes, hooks = machine.imports.causes, rows("demands", "redirectors", str)
    own = [outline for _, outline in machine.installed.outlines(causes.own_tops, name)]
    is_set = any(write.via != "self" for each in own for write in each.writes_to(name))
    is_patched = is_set or any(text.endswith(f".{name}") for each in own for text in each.strings_with(name))
    return is_patched or machine.installed.uses(causes.own_tops, *hooks) or bool({*hooks} & {*causes.loaded_tops()})
