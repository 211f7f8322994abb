"""Notes where the program's own code loads a model from a literal path, and which paths it writes."""

from __future__ import annotations

import os
import re
from pathlib import PurePath
from typing import NamedTuple

from envcheck._python.evaluator.listed import Listed, names_of
from envcheck._python.evaluator.state import Doubt
from envcheck._python.values import MORE, UNKNOWN, Arguments, Class, Instance, Module, Opaque, Value
from envcheck._rules.tables import rows
from envcheck._snapshot.packages import Location

FILE = Opaque("io.BufferedReader")
_PATH_KEYWORDS = ("model", "model_path", "filepath", "filename", "f", "file", "pretrained_model_name_or_path")
_WRITES = re.compile(r"save|dump|^to_|export|write|download|retrieve|copy|move|convert|Arguments$")


class Load(NamedTuple):
    path: str
    owner: str  # The class whose from_pretrained it is; empty for any other call.
    keywords: dict[Value, Value]
    place: Location
    is_certain: bool

    @property
    def has_unknown_keywords(self) -> bool:
        return MORE in self.keywords

    @property
    def chooses_class(self) -> bool:
        """Whether the folder's files say which class is built, as they do for AutoModel and pipeline."""
        return not self.owner or self.owner.startswith("Auto") or self.owner.endswith("Pipeline")


class Loads(Listed):
    loads: list[Load]
    written: set[str]

    def call_by_name(self, callee: Value, receiver: Value, name: str, arguments: Arguments) -> Value:
        if not self.is_own:
            return super().call_by_name(callee, receiver, name, arguments)
        given = (*arguments.positional, *arguments.keywords.values())
        if callee == Opaque("builtins.open") and (path := _path(arguments.get(0, "file"))):
            if arguments.get(1, "mode", "r") in ("r", "rb"):
                self.risk()
                return Instance(FILE, self.journal.store({"name": path}), is_exact=False)
            self.written.add(path)
        elif _WRITES.search(name):
            self.written.update(filter(None, map(_path, (*given, receiver))))
        elif self.context.doubt < Doubt.UNCALLED and self._is_loader(callee, receiver, name):
            first = next((arguments.keywords[key] for key in _PATH_KEYWORDS if key in arguments.keywords), None)
            if path := _path(first or arguments.get(1 if name == "pipeline" else 0)):
                is_certain = not (self.context.doubt or self.exit_doubt or self.context.guards)
                owner = receiver.name if isinstance(receiver, Class) and name == "from_pretrained" else ""
                place = Location(self.scope.module.spec.path, self.here.line)
                keywords = dict(arguments.keywords)
                if name == "load" and len(arguments.positional) > 1:
                    keywords["map_location"] = arguments.positional[1]
                elif name == "load_model" and len(arguments.positional) > 1:
                    keywords[MORE] = UNKNOWN  # Keras takes custom_objects and compile by position too.
                self.loads.append(Load(path, owner, keywords, place, is_certain))
        return super().call_by_name(callee, receiver, name, arguments)

    def _is_loader(self, callee: Value, receiver: Value, name: str) -> bool:
        tops = {module.spec.top for module, _ in names_of(callee, receiver, name)[:1]}
        tops |= {receiver.spec.top} if isinstance(receiver, Module) else set()
        return callee == Opaque("pickle.load") or any(f"{top}:{name}" in rows("calls", "loaders", str) for top in tops)

    def unwritten_loads(self) -> list[Load]:
        """Those of files that the program does not make itself."""
        written = [os.path.normpath(path) + os.sep for path in self.written]
        loads = {(load.path, load.owner): load for load in sorted(self.loads, key=lambda load: load.is_certain)}
        return [
            load for load in loads.values() if not (os.path.normpath(load.path) + os.sep).startswith(tuple(written))
        ]


def _path(value: Value) -> str:
    value = value.attributes.get("name") if isinstance(value, Instance) and value.cls == FILE else value
    return str(value) if isinstance(value, (str, PurePath)) and "\0" not in str(value) else ""
