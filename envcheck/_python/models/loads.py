"""Notes where the program's own code loads a model from a known path, and where it may write one."""

import os
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Optional

from envcheck._python import values as v
from envcheck._python.judge import Judge
from envcheck._python.machine import Doubt
from envcheck._python.models.devices import Devices
from envcheck._python.models.files import FILE, READING, Files
from envcheck._python.models.listed import names_of
from envcheck._python.unseen import objects_in
from envcheck._python.values import MORE, UNKNOWN, Arguments, Class, Function, Instance, Module, Opaque, Partial, Value
from envcheck._rules import Loader, loader_for, mapping, rows
from envcheck._snapshot import Location, Skipped


@dataclass
class Load:
    path: str  # Absolute, or from the folder where the program started.
    loader: Loader
    owner: str  # The class whose from_pretrained it is; empty for any other call.
    keywords: dict[Value, Value]
    variables: dict[Value, Value]  # The environment variables that the program has set by then.
    place: Location
    is_certain: bool
    is_tried: bool  # The program goes on if it fails.
    follows_command: bool  # An outside command or an unpacked archive may have mended the file by then.
    card: Optional[int] = None  # The one that every run moves the whole model to.
    tokens: Optional[int] = None  # The length of text that the program asks of it.

    @property
    def has_unknown_keywords(self) -> bool:
        return MORE in self.keywords

    @property
    def chooses_class(self) -> bool:
        """Whether the folder's files say which class is built, as they do for AutoModel and pipeline."""
        return not self.owner or any(fnmatchcase(self.owner, each) for each in rows("calls", "choosing_classes", str))

    @property
    def part(self) -> str:
        """A class's from_pretrained reads only its own part of the folder."""
        parts = mapping("calls", "part_by_class", str)
        return next((part for part, names in parts.items() if re.search(names, self.owner)), "model")


class Loads:
    def __init__(self, judge: Judge, files: Files, devices: Devices) -> None:
        self._machine, self._judge, self._files, self._devices = judge.machine, judge, files, devices
        self._loads: list[Load] = []
        self._built: dict[Instance, Load] = {}
        self.lost_at = ""

    def call(self, callee: Value, receiver: Value, name: str, arguments: Arguments) -> Value:
        """Make a call of the program's own that is written as `name(...)` or `receiver.name(...)`."""
        machine, given = self._machine, (*arguments.values, receiver)
        load = self._built.get(receiver) if isinstance(receiver, Instance) else None
        is_move = isinstance(receiver, PurePath) and name in ("rename", "replace")
        if name == "open" and not isinstance(receiver, PurePath) and arguments.get(1, "mode", "r") not in READING:
            self._files.note_write(arguments.get(0, "file"))  # As of gzip, or of any other library.
        elif re.search("|".join(rows("calls", "writers", str)), name) or callee == Opaque("os.replace") or is_move:
            is_computed = any(isinstance(each, v.Text) for each in given) and name != "write"
            self._files.has_written_unknown |= is_computed or (receiver is UNKNOWN and name.startswith("write_"))
            for value in given:
                self._files.note_write(None if name == "write" and value in (".", "/") else value)
        elif machine.context.doubt < Doubt.UNCALLED and (loader := _loader(callee, receiver, name)):
            owner = receiver.name if isinstance(receiver, Class) and name == "from_pretrained" else ""
            load = self._note_load(loader, owner, arguments)
        elif callee is UNKNOWN and name == "exit":  # As of a parser or of click's context.
            machine.doubt_the_rest()
        is_variable = receiver is None or (isinstance(receiver, Instance) and name in receiver.attributes)
        if machine.context.doubt < Doubt.UNCALLED and (is_variable or name in rows("calls", "inference_methods", str)):
            self.note_inference(callee, name)
        standard = callee.name if isinstance(callee, Opaque) else ""
        target = arguments.get(0, "target") if is_move else arguments.get(1, "dst")
        is_copy, unpacks = is_move or standard.startswith(rows("calls", "copies", str)), rows("calls", "unpacks", str)
        self._files.has_run_command |= is_copy and not isinstance(target, (str, PurePath))
        self._files.has_run_command |= name in unpacks or standard.startswith(rows("calls", "commands", str))
        self._judge.may_be_supplied |= name in unpacks or standard == "shutil.copytree"
        result = self._devices.call(callee, receiver, name, arguments)
        is_followed = isinstance(callee, Partial) and getattr(callee.callee, "module", None) is machine.scope.module
        handed = arguments.values if is_followed else given
        for model in self._built.keys() & objects_in(handed if self._built else ()):
            model.is_altered |= name not in rows("demands", "keepers", str) or model is not receiver
        for file in (each for each in given if isinstance(each, Instance) and each.cls == FILE):
            machine.heap.write(file.attributes, "path", UNKNOWN)  # It may no longer be at its start.
        return self._follow_model(load, receiver, name, arguments, result) if load else result

    def _follow_model(self, load: Load, receiver: Value, name: str, arguments: Arguments, result: Value) -> Value:
        """Notes the type, the card and the length of text that a loading call or a later method gives a model."""
        lengths = map(arguments.keywords.get, rows("demands", "length_keywords", str))
        load.tokens = max((each for each in (*lengths, load.tokens) if type(each) is int), default=None)
        model = receiver if isinstance(receiver, Instance) and receiver in self._built else None
        if not load.loader.needs_weights or load.card is not None or (model and model.is_altered):
            return result
        # What `to` is given beside a device may be a type.
        types = [each for each in arguments.values if name == "to" and not isinstance(each, (str, int, Instance))]
        if model and (types or name in mapping("model_formats", "widths", int)):
            load.keywords["dtype"] = types[0] if types else name
        result = self._machine.heap.new_instance(Opaque("model"), is_exact=False) if result is UNKNOWN else result
        if isinstance(result, Instance):
            self._built[result] = load
            card = self._devices.placed.get(result, "cuda" if load.loader.is_server else "")
            load.card = int(card.partition(":")[2] or 0) if card and load.keywords.get("device_map") != "auto" else None
        return result

    def _note_load(self, loader: Loader, owner: str, arguments: Arguments) -> Optional[Load]:
        machine, pairs = self._machine, zip(loader.parameters, arguments.positional)
        keywords: dict[Value, Value] = {MORE if value is MORE else name: value for name, value in pairs}
        keywords |= arguments.keywords
        given = [keywords[key] for key in rows("calls", "path_keywords", str) if keywords.get(key)]
        given = [each.attributes["path"] if isinstance(each, Instance) and each.cls == FILE else each for each in given]
        known = next((each for each in given if isinstance(each, (str, PurePath))), None)
        place = Location(machine.scope.module.spec.path, machine.here.line)
        doubts = (machine.is_certain, machine.is_tried, self._files.has_run_command)
        path = self._files.located(known) if known else None
        load = Load(path or "", loader, owner, keywords, dict(machine.environ), place, *doubts)
        self._loads += [load] if path else []
        if known and not path and machine.is_named:
            why = "the folder that the program is in by then is not known"
            what = f"the model of line {place.line}" if machine.may_hold_secrets else f"the model {known}"
            machine.imports.unread[Skipped(what, why, asked=True)] = None
        return load if path else None

    def note_inference(self, callee: Value, name: str) -> None:
        """The last call that may run a model says whether the program was followed to its inference."""
        if callee is UNKNOWN or (isinstance(callee, Instance) and not callee.is_exact):
            own = next((call for call in self._machine.context.calls[::-1] if call.scope.module.is_own), None)
            self.lost_at = f"{os.path.basename(own.scope.module.spec.path)}:{own.line}" if own else ""
        elif isinstance(callee, Instance) or name in rows("calls", "inference_methods", str):
            self.lost_at = ""

    def add_possible(self, other: "Loads") -> None:
        """What the run with the defaults loads, this one may. That run also has the main path."""
        self.lost_at, demands = other.lost_at, self._machine.coverage.demands
        self._machine.coverage.choices |= other._machine.coverage.choices
        led_to = (each for each in other._machine.coverage.demands if each.certainty == "certain")
        demands |= {replace(each, certainty="default"): False for each in led_to}
        self._loads[:0] = [replace(load, is_certain=False) for load in other.unwritten()]

    def unwritten(self) -> list[Load]:
        """Those of files that the program does not make itself."""
        surest_last = sorted(self._loads, key=lambda load: load.is_certain)
        loads = {(self._files.real(load.path), load.owner, load.loader): load for load in surest_last}
        return [load for load in loads.values() if not self._files.is_written(load.path)]


def _loader(callee: Value, receiver: Value, name: str) -> Optional[Loader]:
    found = [(module.spec.name, full) for module, full in names_of(callee, receiver, name)[:1]]
    found += [callee.name.rpartition(".")[::2]] if isinstance(callee, Opaque) else []
    calls = [(module, each) for module, full in found for each in (name, full.rpartition(".")[2])]
    if isinstance(receiver, Module) and not isinstance(callee, Partial):
        # A function from elsewhere has been put in the loader's place, and may give it other arguments.
        is_replaced = isinstance(callee, Function) and callee.module.spec.top != receiver.spec.top
        calls += [] if is_replaced else [(receiver.spec.name, name)]
    return next(filter(None, (loader_for(*call) for call in calls)), None)
