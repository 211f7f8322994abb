"""What a program reads from a known path and did not write: JSON, YAML, TOML, and a listing of modules."""

import ast
import json
import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import PurePath
from typing import Optional

from envcheck._formats.text import parse_toml
from envcheck._python.machine import Machine
from envcheck._python.outline.parsing import parse as parse_python
from envcheck._python.values import SCALARS, UNKNOWN, Arguments, Builtin, Instance, Opaque, Value
from envcheck._system.hub_cache import find_model

# An open file also stands for its text. Only the parsers below look inside.
FILE = Opaque("io.BufferedReader")
READING = ("r", "rb", "rt")
_LARGEST_FILE = 64_000
_MOST_ENTRIES = 500
_NOT_SETTINGS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Return, ast.Yield, ast.YieldFrom)
_USUAL_LOADER = re.compile(r"C?(Safe|Full|Unsafe)?Loader")
# Readers differ on other text: in its encoding, and in what they take for a number.
_PLAIN_TEXT = re.compile(r"(?![-+.]?\d)[ -~]*")


class Located(str):
    """The path of a file as it was when the program opened it."""


class Files:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._heap, self._folder = machine, machine.heap, machine.folder
        system = self._system = machine.installed.system
        self._written: set[str] = set()
        self._written_anywhere: set[str] = set()  # Relative paths, written while the working folder was not known.
        self.has_run_command = False  # An outside command or an unpacked archive may have changed any file.
        self.has_written_unknown = False  # The program has written to a path that is not known.
        self._real_folders = cache(lambda path: tuple(map(self.real, (".", *path))))
        tests = {"exists": system.exists, "isfile": system.is_file, "isdir": system.is_dir}
        toml = partial(self._parse, partial(parse_toml, where=""))
        self.calls: dict[str, Callable[[Arguments], Value]] = {
            **dict.fromkeys(("builtins.open", "io.open", "pathlib.Path.open"), self._open),
            **dict.fromkeys(("pathlib.Path.read_text", "pathlib.Path.read_bytes"), self._read),
            **dict.fromkeys(("json.load", "json.loads"), partial(self._parse, json.loads)),
            **dict.fromkeys(("tomllib.load", "tomllib.loads", "a TOML reader"), toml),
            "a YAML reader": partial(self._parse, cache(_parse_yaml)),
            **{f"os.path.{name}": partial(self._test, test) for name, test in tests.items()},
            **{f"pathlib.Path.{test.__name__}": partial(self._test, test) for test in tests.values()},
            "os.listdir": lambda given: self._list(given.get(0, "path", "."), "*", str),
            "pathlib.Path.iterdir": lambda given: self._below(given.get(0), "*"),
            "pathlib.Path.glob": lambda given: self._below(given.get(0), given.get(1, "pattern")),
            "glob.glob": self._glob,
            "builtins.__model_folder__": self._model_folder,
            "builtins.__holds__": lambda it: str(it.get(1)) in text if (text := self._text(it.get(0))) else UNKNOWN,
        }

    def note_write(self, path: Value) -> None:
        if not (isinstance(path, (str, PurePath)) and path):
            return
        if str(path).endswith(".py"):
            parts = PurePath(str(path)[:-3]).parts  # It is a module, and changes its package, from any folder above it.
            names = (parts[start:end] for start in range(len(parts)) for end in (None, -1))
            self._machine.imports.supplied.update(map(".".join, filter(None, names)))
        if (located := self._folder.located(path)) is not None:
            self._written.add(self.real(located))
        else:
            self._written_anywhere.add(os.sep.join(part for part in PurePath(path).parts if part != os.pardir))

    def real(self, path: str) -> str:
        return os.path.join(self._system.realpath(os.path.join(self._system.working_folder(), path)), "")

    def is_written(self, path: str) -> bool:
        """To write a file also changes the folders that it is in."""
        real = self.real(path)
        is_known = any(real.startswith(each) or each.startswith(real) for each in self._written)
        return is_known or any(os.path.join(os.sep, each, "") in real for each in self._written_anywhere)

    def located(self, path: Value) -> Optional[str]:
        path = path.attributes.get("path") if isinstance(path, Instance) and path.cls == FILE else path
        return str(path) if isinstance(path, Located) else self._folder.located(path)

    def _readable(self, path: Value) -> Optional[str]:
        """None if the path may hold something else by the time that the program gets there."""
        self._machine.may_raise()
        # The guard reads no file, since one that changes in each run would cost it a new check at each start.
        located = self.located(path) if self._machine.is_named else None
        if not located or self.has_run_command or self.has_written_unknown or self.is_written(located):
            return None
        self._system.asked.add("outside facts")
        real, installed = self.real(located), self._machine.installed
        if installed.interpreter.stands_in and not real.startswith(self._real_folders(installed.finder.path)):
            return None  # Only the program and its packages go to the other machine.
        return real if self._system.exists(real := os.path.normpath(real)) else None

    def _open(self, arguments: Arguments) -> Value:
        path = arguments.get(0, "file")
        if arguments.get(1, "mode", "r") not in READING:
            self.note_write(path if self._machine.is_for_program else None)
            self.has_written_unknown |= self._machine.is_own and not isinstance(path, (str, PurePath))
            return self._machine.may_raise()
        return self._read(arguments)

    def _read(self, arguments: Arguments) -> Value:
        self._machine.may_raise()
        path = arguments.get(0, "file")
        located = Located(self._folder.located(path) or "")
        file = partial(self._heap.new_instance, FILE, is_exact=False, path=located or path)
        return file(read=Builtin(lambda given: UNKNOWN if given.values else file()))

    def _parse(self, parse: Callable[[str], object], arguments: Arguments) -> Value:
        file = arguments.get(0, "stream")
        loader = getattr(arguments.get(1, "Loader", None), "name", "Loader")
        if not (arguments.keywords.keys() <= {"Loader", "stream"} and _USUAL_LOADER.fullmatch(loader)):
            return self._machine.run.call(UNKNOWN, arguments)
        try:
            return UNKNOWN if (text := self._text(file)) is None else self._value_of(parse(text), set())
        except Exception:  # Each parser has errors of its own, and PyYAML may be absent or broken.
            return UNKNOWN

    def execute(self, arguments: Arguments) -> bool:
        """Follow `exec(open(path).read())` of a file of settings, as if its statements stood on that line."""
        machine, file = self._machine, arguments.get(0) if len(arguments.values) == 1 else None
        is_plain = machine.is_own and len(machine.context.calls) == 1 and machine.scope.kind == "module"
        statements = parse_python(self._text(file if is_plain else None) or "") or []
        nodes = [node for statement in statements for node in ast.walk(statement)]
        if not nodes or any(isinstance(node, _NOT_SETTINGS) or getattr(node, "level", 0) for node in nodes):
            return False
        for node in nodes:
            vars(node).update(lineno=machine.here.line, end_lineno=machine.here.line)
        with machine.running(machine.scope):
            return bool(machine.run.block(statements))

    def _text(self, file: Value) -> Optional[str]:
        path = self._readable(file if isinstance(file, Instance) else None)
        if not (path and self._system.is_file(path) and self._system.size(path) <= _LARGEST_FILE):
            return None
        self._machine.may_hold_secrets = True
        return self._system.text(path) or ""

    def _value_of(self, data: object, seen: set[int]) -> Value:
        if not isinstance(data, (dict, list)):
            is_plain = type(data) is not str or _PLAIN_TEXT.fullmatch(data)
            return data if isinstance(data, SCALARS) and is_plain else UNKNOWN
        if id(data) in seen:
            raise ValueError("by an alias, a change in one place would show in another")
        seen.add(id(data))
        if isinstance(data, dict):
            return self._heap.new_dict((key, self._value_of(item, seen)) for key, item in data.items())
        return self._heap.new_list([self._value_of(item, seen) for item in data])

    def _test(self, test: Callable[[str], bool], arguments: Arguments) -> Value:
        """A path that is not there is unknown, since code that was not followed may make it."""
        return test(path) if (path := self._readable(arguments.get(0))) else UNKNOWN

    def _list(self, folder: Value, pattern: Value, make: Callable[[str], Value]) -> Value:
        """Only for a package's folder. A program fills and empties its other folders in too many ways."""
        path = self._readable(folder)
        if not (path and isinstance(pattern, str) and "**" not in pattern):
            return UNKNOWN
        found = self._system.glob(path, pattern)
        self._machine.may_lack_data |= self._machine.is_own and not found
        is_known = 0 < len(found) <= _MOST_ENTRIES and self._system.glob(path, "__init__.py")
        return self._heap.new_list(make(os.path.relpath(each, path)) for each in found) if is_known else UNKNOWN

    def _below(self, folder: Value, pattern: Value) -> Value:
        return self._list(folder, pattern, partial(PurePath, str(folder)))

    def _glob(self, arguments: Arguments) -> Value:
        given = arguments.get(0) if len(arguments.values) == 1 else None
        parts = re.fullmatch(r"([^*?\[]*/)?(.+)", given) if isinstance(given, str) else None
        return self._list(parts[1] or ".", parts[2], lambda name: (parts[1] or "") + name) if parts else UNKNOWN

    def _model_folder(self, arguments: Arguments) -> Value:
        """Only summaries call it. The program may have chosen another cache."""
        name, variables = arguments.get(0), self._machine.environ
        is_moved = any(not isinstance(each, str) or re.search("HOME|CACHE", each) for each in variables)
        is_name = isinstance(name, str) and "\0" not in name and self._folder.current == "" and not is_moved
        return self._readable(name) or (is_name and self._readable(find_model(self._system, str(name)))) or UNKNOWN


def _parse_yaml(text: str) -> object:
    import yaml

    return yaml.safe_load(text)
