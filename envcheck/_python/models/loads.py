"""Notes where the program's own code loads a model from a literal path, and which paths it writes."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from envcheck._python.judge import Judge
from envcheck._python.machine import Doubt, Machine
from envcheck._python.models.listed import Listed, names_of
from envcheck._python.models.process import Process
from envcheck._python.values import MORE, UNKNOWN, Arguments, Class, Function, Instance, Module, Opaque, Partial, Value
from envcheck._rules.calls import Loader, loader_for
from envcheck._rules.tables import mapping, rows
from envcheck._snapshot import Skipped
from envcheck._snapshot.packages import Location

FILE = Opaque("io.BufferedReader")
_WRITES = re.compile(r"save|dump|^to_|export|write|download|retrieve|copy|move|rename|convert|Arguments$")
_COPIES = ("shutil.copy", "shutil.move", "os.rename", "os.replace", "os.symlink", "urllib.request.urlretrieve")
_UNPACKS = ("extractall", "unpack_archive")


class _Located(str):
    """The path of a file as it was when the program opened it."""


class Load(NamedTuple):
    path: str  # Absolute, or from the folder where the program started.
    loader: Loader
    owner: str  # The class whose from_pretrained it is; empty for any other call.
    keywords: dict[Value, Value]
    variables: dict[Value, Value]  # The environment variables that the program has set by then.
    place: Location
    is_certain: bool
    is_tried: bool  # The program goes on if it fails.
    follows_command: bool  # An outside command or an unpacked archive may have mended the file by then.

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
    def __init__(self, machine: Machine, judge: Judge, process: Process, listed: Listed) -> None:
        self._machine, self._judge, self._process, self._listed = machine, judge, process, listed
        self._folder = machine.folder
        self._loads: list[Load] = []
        self._written: set[str] = set()
        self._written_anywhere: set[str] = set()  # Relative paths, written while the working folder was not known.
        self._has_run_command = False

    def call(self, callee: Value, receiver: Value, name: str, arguments: Arguments) -> Value:
        """Make a call of the program's own that is written as `name(...)` or `receiver.name(...)`."""
        machine, given = self._machine, (*arguments.values, receiver)
        is_move = isinstance(receiver, PurePath) and name in ("rename", "replace")
        if name in ("open", "read_bytes") or callee == Opaque("builtins.open"):
            is_method = isinstance(receiver, PurePath)
            path = receiver if is_method else arguments.get(0, "file")
            if arguments.get(0 if is_method else 1, "mode", "r") not in ("r", "rb", "rt"):
                self._note_write(path)
            elif (is_method or callee == Opaque("builtins.open")) and isinstance(path, (str, PurePath)):
                machine.may_raise()
                located = _Located(self._folder.located(path) or "")
                return machine.heap.new_instance(FILE, is_exact=False, path=located or path)
        elif _WRITES.search(name) or callee == Opaque("os.replace") or is_move:
            for value in given:
                self._note_write(None if name == "write" and value in (".", "/") else value)
        elif machine.context.doubt < Doubt.UNCALLED and (loader := _loader(callee, receiver, name)):
            owner = receiver.name if isinstance(receiver, Class) and name == "from_pretrained" else ""
            self._note_load(loader, owner, arguments)
        elif callee is UNKNOWN and name == "exit":  # As of a parser or of click's context.
            machine.doubt_the_rest()
        standard = callee.name if isinstance(callee, Opaque) else ""
        target = arguments.get(0, "target") if is_move else arguments.get(1, "dst")
        is_blind_copy = (is_move or standard.startswith(_COPIES)) and not isinstance(target, (str, PurePath))
        is_command = is_blind_copy or standard.startswith(("subprocess.", "os.system"))
        self._has_run_command |= is_command or name in _UNPACKS
        self._judge.may_be_supplied |= name in _UNPACKS or standard == "shutil.copytree"
        result = self._listed.call(callee, receiver, name, arguments)
        for file in (each for each in given if isinstance(each, Instance) and each.cls == FILE):
            machine.heap.write(file.attributes, "path", UNKNOWN)  # It may no longer be at its start.
        return result

    def _note_write(self, path: Value) -> None:
        if not (isinstance(path, (str, PurePath)) and path):
            return
        if str(path).endswith(".py"):
            parts = PurePath(str(path)[:-3]).parts  # It is a module, and changes its package, from any folder above it.
            names = (parts[start:end] for start in range(len(parts)) for end in (None, -1))
            self._machine.imports.supplied.update(map(".".join, filter(None, names)))
        if (located := self._folder.located(path)) is not None:
            self._written.add(located)
        else:
            self._written_anywhere.add(os.sep.join(part for part in PurePath(path).parts if part != os.pardir))

    def _located(self, path: str | PurePath) -> str | None:
        return str(path) if isinstance(path, _Located) else self._folder.located(path)

    def _note_load(self, loader: Loader, owner: str, arguments: Arguments) -> None:
        machine, pairs = self._machine, zip(loader.parameters, arguments.positional)
        keywords: dict[Value, Value] = {MORE if value is MORE else name: value for name, value in pairs}
        keywords |= arguments.keywords
        given = [keywords[key] for key in rows("calls", "path_keywords", str) if keywords.get(key)]
        given = [each.attributes["path"] if isinstance(each, Instance) and each.cls == FILE else each for each in given]
        known = next((each for each in given if isinstance(each, (str, PurePath))), None)
        place = Location(machine.scope.module.spec.path, machine.here.line)
        doubts = (machine.is_certain, machine.is_tried, self._has_run_command)
        path = self._located(known) if known else None
        load = Load(path or "", loader, owner, keywords, dict(self._process.variables), place, *doubts)
        self._loads += [load] if path else []
        if known and not path and machine.counts_loops:
            why = "the folder that the program is in by then is not known"
            machine.imports.unread[Skipped(f"the model {known}", why, asked=True)] = None
        elif loader.needs_weights and load.part == "model":
            what = f"running the model of {os.path.basename(place.file)}:{place.line}"
            machine.imports.unread[Skipped(what, "the class that its files name is not followed", asked=True)] = None

    def add_possible(self, other: Loads) -> None:
        """What another run of the program loads, this one may."""
        self._loads[:0] = [load._replace(is_certain=False) for load in other.unwritten()]

    def unwritten(self) -> list[Load]:
        """Those of files that the program does not make itself."""
        system = self._machine.installed.system

        def real(path: str) -> str:
            return os.path.join(system.realpath(os.path.join(system.working_folder(), path)), "")

        surest_last = sorted(self._loads, key=lambda load: load.is_certain)
        loads = {(real(load.path), load.owner, load.loader): load for load in surest_last}
        written = [*map(real, self._written)] if loads else []
        parts = [os.path.join(os.sep, each, "") for each in self._written_anywhere]
        # To write a file in a folder also changes the model that the folder is.
        made = {path for path, _, _ in loads for each in written if path.startswith(each) or each.startswith(path)}
        return [load for (path, _, _), load in loads.items() if path not in made and not any(map(path.count, parts))]


def _loader(callee: Value, receiver: Value, name: str) -> Loader | None:
    found = [(module.spec.name, full) for module, full in names_of(callee, receiver, name)[:1]]
    found += [callee.name.rpartition(".")[::2]] if isinstance(callee, Opaque) else []
    calls = [(module, each) for module, full in found for each in (name, full.rpartition(".")[2])]
    if isinstance(receiver, Module) and not isinstance(callee, Partial):
        # A function from elsewhere has been put in the loader's place, and may give it other arguments.
        is_replaced = isinstance(callee, Function) and callee.module.spec.top != receiver.spec.top
        calls += [] if is_replaced else [(receiver.spec.name, name)]
    return next(filter(None, (loader_for(*call) for call in calls)), None)
