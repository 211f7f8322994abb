"""Notes where the program's own code loads a model from a literal path, and which paths it writes."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from envcheck._python.evaluator.listed import Listed, names_of
from envcheck._python.evaluator.state import Doubt
from envcheck._python.values import MORE, UNKNOWN, Arguments, Class, Function, Instance, Module, Opaque, Partial, Value
from envcheck._rules.loaders import Loader, loader_for
from envcheck._rules.tables import rows
from envcheck._snapshot.packages import Location

FILE = Opaque("io.BufferedReader")
_WRITES = re.compile(r"save|dump|^to_|export|write|download|retrieve|copy|move|rename|convert|Arguments$")
_UNPACKS = ("extractall", "unpack_archive")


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


class Loads(Listed):
    loads: list[Load]
    written: set[str]
    written_anywhere: set[str]  # Relative paths that were written while the working folder was not known.
    _has_run_command = False

    def call_by_name(self, callee: Value, receiver: Value, name: str, arguments: Arguments) -> Value:
        if not self.is_own:
            return super().call_by_name(callee, receiver, name, arguments)
        given = (*arguments.positional, *arguments.keywords.values(), receiver)
        if name == "open" or callee == Opaque("builtins.open"):
            is_method = isinstance(receiver, PurePath)
            path = receiver if is_method else arguments.get(0, "file")
            if arguments.get(0 if is_method else 1, "mode", "r") not in ("r", "rb", "rt"):
                self._note_write(path)
                if isinstance(path, (str, PurePath)) and str(path).endswith(".py"):
                    self.imports.supplied.add(PurePath(path).stem)
            elif (is_method or callee == Opaque("builtins.open")) and isinstance(path, (str, PurePath)):
                self.may_raise()
                return Instance(FILE, self.journal.store({"path": self.located(path)}), is_exact=False)
        elif _WRITES.search(name) or callee == Opaque("os.replace"):
            for value in given:
                self._note_write(None if name == "write" and value in (".", "/") else value)
        elif self.context.doubt < Doubt.UNCALLED and (loader := _loader(callee, receiver, name)):
            owner = receiver.name if isinstance(receiver, Class) and name == "from_pretrained" else ""
            self._note_load(loader, owner, arguments)
        is_command = isinstance(callee, Opaque) and callee.name.startswith(("subprocess.", "os.system"))
        self._has_run_command |= is_command or name in _UNPACKS
        result = super().call_by_name(callee, receiver, name, arguments)
        for file in filter(_is_file, given):
            self.journal.write(file.attributes, "path", UNKNOWN)  # It may no longer be at its start.
        return result

    def _note_write(self, path: Value) -> None:
        if not (isinstance(path, (str, PurePath)) and path):
            return
        if (located := self.located(path)) is not UNKNOWN:
            self.written.add(located)
        else:
            self.written_anywhere.add(os.sep.join(part for part in PurePath(path).parts if part != os.pardir))

    def _note_load(self, loader: Loader, owner: str, arguments: Arguments) -> None:
        pairs = zip(loader.parameters, arguments.positional)
        keywords = {MORE if value is MORE else name: value for name, value in pairs} | arguments.keywords
        given = (keywords[key] for key in rows("calls", "path_keywords", str) if keywords.get(key))
        paths = (each.attributes["path"] if _is_file(each) else self.located(each) for each in given)
        if path := next((each for each in paths if isinstance(each, str)), None):
            context, place = self.context, Location(self.scope.module.spec.path, self.here.line)
            is_certain = not (context.doubt or self.exit_doubt or context.try_blocks)
            is_tried = any(block.risks is not None for block in context.try_blocks)
            doubts = (is_certain, is_tried, self._has_run_command)
            self.loads.append(Load(path, loader, owner, keywords, dict(self.variables), place, *doubts))

    def unwritten_loads(self) -> list[Load]:
        """Those of files that the program does not make itself."""
        system = self.installed.system

        def real(path: str) -> str:
            return os.path.join(system.realpath(os.path.join(system.working_folder(), path)), "")

        surest_last = sorted(self.loads, key=lambda load: load.is_certain)
        loads = {(real(load.path), load.owner, load.loader): load for load in surest_last}
        written = [*map(real, self.written)] if loads else []
        parts = [os.path.join(os.sep, each, "") for each in self.written_anywhere]
        return [
            load
            for (path, _, _), load in loads.items()
            # To write a file in a folder also changes the model that the folder is.
            if not any(path.startswith(each) or each.startswith(path) for each in written)
            and not any(part in path for part in parts)
        ]


def _loader(callee: Value, receiver: Value, name: str) -> Loader | None:
    found = [(module.spec.name, full) for module, full in names_of(callee, receiver, name)[:1]]
    found += [callee.name.rpartition(".")[::2]] if isinstance(callee, Opaque) else []
    calls = [(module, each) for module, full in found for each in (name, full.rpartition(".")[2])]
    if isinstance(receiver, Module) and not isinstance(callee, Partial):
        # A function from elsewhere has been put in the loader's place, and may give it other arguments.
        is_replaced = isinstance(callee, Function) and callee.scope.module.spec.top != receiver.spec.top
        calls += [] if is_replaced else [(receiver.spec.name, name)]
    return next(filter(None, (loader_for(*call) for call in calls)), None)


def _is_file(value: Value) -> bool:
    return isinstance(value, Instance) and value.cls == FILE
