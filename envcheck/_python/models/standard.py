"""The standard library, as far as its results decide what a program does next. Its source is never read."""

import ast
import functools
import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Optional, Union

from packaging.version import InvalidVersion, Version

from envcheck._python import values as v
from envcheck._python.causes import Site
from envcheck._python.judge import Judge
from envcheck._python.lattice import COMPARISONS, arithmetic, compare, is_constant, known
from envcheck._python.lookup import Lookup, class_of
from envcheck._python.models.builtins import Builtins
from envcheck._python.models.command_line import CommandLine
from envcheck._python.models.containers import Containers
from envcheck._python.models.process import ENVIRON, Process, Workers
from envcheck._python.models.search import MODULES, PATH, Search
from envcheck._python.outline.effects import last_name
from envcheck._python.signatures import signature_of, wrap
from envcheck._python.unseen import Unseen
from envcheck._python.values import MORE, UNBOUND, UNKNOWN, Value
from envcheck._rules import dotted, marker_values, rows

SUPPRESS, EXIT_STACK = v.Opaque("contextlib.suppress"), v.Opaque("contextlib.ExitStack")
_PATH_FUNCTIONS = ("join", "dirname", "basename", "normpath", "split", "splitext")


class Standard:
    def __init__(
        self, judge: Judge, unseen: Unseen, lookup: Lookup, containers: Containers, search: Search, process: Process
    ) -> None:
        self._unseen, self._containers, self._search, self._process = unseen, containers, search, process
        machine, builtins = self._machine, self._builtins = unseen.machine, Builtins(judge, unseen, lookup, containers)
        interpreter, heap, folder = machine.installed.interpreter, machine.heap, machine.folder
        self.command_line = CommandLine(machine, lookup, containers)
        self.has_read_arguments = False
        is_windows = interpreter.platform == "win32"
        leave = functools.partial(builtins.call, "exit")
        self.constants: dict[str, Value] = {
            "sys.version_info": (*interpreter.version, "final", 0),
            "sys.platform": interpreter.platform,
            "sys.implementation.name": interpreter.implementation,
            "sys.executable": interpreter.executable,
            "sys.maxsize": (1 << interpreter.bits - 1) - 1,
            "os.name": "nt" if is_windows else "posix",
            "os.sep": "\\" if is_windows else "/",
            "os.pardir": "..",
            "os.sys": v.Opaque("sys"),
            "typing.TYPE_CHECKING": False,
            "builtins.__debug__": True,
            "builtins.NotImplemented": UNKNOWN,
            **dict.fromkeys(("builtins.IOError", "builtins.EnvironmentError"), v.Opaque("builtins.OSError")),
            "typing.OrderedDict": v.Opaque("collections.OrderedDict"),
        }
        self.calls: dict[str, Callable[[v.Arguments], Value]] = {
            **search.calls,
            **process.calls,
            **Workers(unseen).calls,
            **dict.fromkeys(("sys.exit", "os._exit", "os.abort"), leave),
            **dict.fromkeys(rows("calls", "execs", str), lambda _: leave(v.Arguments())),
            **dict.fromkeys(("runpy.run_path", "runpy.run_module"), functools.partial(builtins.call, "exec")),
            **dict.fromkeys(rows("calls", "identities", str), lambda given: given.get(0)),
            **dict.fromkeys(rows("calls", "identity_makers", str), lambda _: v.Builtin(lambda given: given.get(0))),
            **{f"os.path.{name}": functools.partial(_on_paths, getattr(os.path, name)) for name in _PATH_FUNCTIONS},
            **{f"operator.{test.__name__}": functools.partial(_compared, kind) for kind, test in COMPARISONS.items()},
            "os.path.abspath": lambda given: folder.absolute(given.get(0)),
            "os.path.realpath": lambda given: folder.absolute(given.get(0), follows_links=True),
            "pathlib.Path.absolute": lambda given: folder.absolute(given.get(0), PurePath),
            "pathlib.Path.resolve": lambda given: folder.absolute(given.get(0), PurePath, follows_links=True),
            "pathlib.Path": functools.partial(_on_paths, PurePath),
            "platform.system": lambda _: marker_values((), interpreter.platform)["platform_system"] or UNKNOWN,
            "platform.python_version": lambda _: dotted(interpreter.version),
            "platform.python_implementation": lambda _: {"cpython": "CPython"}.get(interpreter.implementation, UNKNOWN),
            "argparse.ArgumentParser": self.command_line.parser,
            "logging.getLogger": lambda _: v.Opaque("logging.Logger"),
            "typing.cast": lambda given: given.get(1),
            "inspect.signature": lambda given: signature_of(heap, given) or machine.may_raise(),
            "inspect.isgeneratorfunction": lambda given: getattr(given.get(0), "is_generator", True) and UNKNOWN,
            "inspect.isclass": lambda given: {v.Class: True, v.Function: False}.get(type(given.get(0)), UNKNOWN),
            "functools.wraps": lambda first: v.Builtin(lambda given: wrap(heap, first.get(0), given.get(0))),
            "functools.update_wrapper": lambda given: wrap(heap, given.get(1, "wrapped"), given.get(0)),
            "functools.partial": _partial,
            "itertools.repeat": lambda given: (
                arithmetic(ast.Mult, (item,), given.get(1, "times"))
                if is_constant(item := given.get(0))
                else unseen.call(given)
            ),
            "types.MethodType": _partial,
            "functools.cache": self._cached,
            "functools.lru_cache": self._cached,
            "functools.cached_property": lambda given: v.Descriptor("cached_property", given.get(0)),
            "collections.OrderedDict": containers.as_dict,
            "copy.copy": lambda given: containers.copy(given.get(0)),
            "copy.deepcopy": lambda given: containers.copy(given.get(0), is_deep=True),
            "contextlib.suppress": lambda given: heap.new_instance(SUPPRESS, catches=given.positional),
            "contextlib.ExitStack": lambda _: heap.new_instance(EXIT_STACK),
            "dataclasses.dataclass": self._dataclass,
            "dataclasses.field": lambda given: given.keywords.get("default", UNKNOWN),
            "asyncio.run": lambda it: main.resume() if isinstance(main := it.get(0), v.Suspended) else unseen.call(it),
            "unittest.mock.patch.dict": self._patch_dict,
            # What constraints/tables/calls.toml says that some functions of other packages do.
            "a version": self._version,
            "any variables": lambda _: process.put_variable(MORE, UNKNOWN),
            "an installer": process.install,
            **dict.fromkeys(("nothing", "builtins.object.__init__"), lambda _: None),
        }
        self._model_of = functools.cache(self._find_model)

    def named(self, name: str) -> Value:
        self.has_read_arguments |= name == "sys.argv"
        return self.constants[name] if name in self.constants else v.Opaque(name)

    def call(self, name: str, arguments: v.Arguments) -> Value:
        if name in self.calls:
            return self.calls[name](arguments)
        if name.startswith("builtins."):
            return self._builtins.call(name.partition(".")[2], arguments)
        if name in rows("calls", "plain_managers", str):
            self._unseen.call(arguments)
            return self._machine.heap.new_instance(v.Opaque(name), is_exact=False)
        is_logger = name.startswith(rows("calls", "loggers", str))
        if not (is_logger or name.startswith(rows("calls", "readers", str))):
            return self._unseen.call(arguments)
        callbacks = (each for each in arguments.values if isinstance(each, (v.Function, v.Partial, v.Builtin)))
        self._unseen.escape(() if name.startswith("inspect.") else tuple(callbacks))
        return UNKNOWN if is_logger else self._machine.may_raise()

    def model_of(self, callee: Union[v.Function, v.Class]) -> Optional[Callable[[v.Arguments], Value]]:
        """For a function of a package that is not followed, because what it does is known."""
        return self._model_of(f"{callee.module.spec.name}.{callee.name}")

    def _find_model(self, name: str) -> Optional[Callable[[v.Arguments], Value]]:
        listed = (row["does"] for row in rows("calls", "models", dict[str, str]) if fnmatchcase(name, row["call"]))
        return self.calls.get(next(listed, name))

    def item(self, container: Value, key: Value) -> Value:
        if container == MODULES:
            return self._search.module_item(key)
        if container == ENVIRON:
            value = self._process.getenv(v.Arguments((key, UNKNOWN)))
            return self._machine.may_raise() if value is UNKNOWN else value
        return self._containers.item(container, key)

    def set_item(self, container: Value, key: Value, value: Value) -> None:
        if container == MODULES:
            self._search.put_module(key, value)
        elif container == ENVIRON:
            self._process.put_variable(key, None if value is UNBOUND else value)
        elif container == PATH:
            self._search.rearrange_path(value)
        else:
            self._containers.set_item(container, key, value)

    def _version(self, arguments: v.Arguments) -> Value:
        try:
            return Version(text) if isinstance(text := arguments.get(0), str) else self._machine.may_raise()
        except InvalidVersion:
            return self._machine.may_raise()

    def _patch_dict(self, arguments: v.Arguments) -> Value:
        if arguments.get(0) in (MODULES, MODULES.name):
            return self._search.put_modules(arguments.get(1, "values"))
        is_environ = arguments.get(0) in (ENVIRON, ENVIRON.name)
        return self._process.put_variable(UNKNOWN, UNKNOWN) if is_environ else self._unseen.call(arguments)

    def _cached(self, arguments: v.Arguments) -> Value:
        function = arguments.get(0, default=None)
        if isinstance(function, v.Function):
            function.results = {}
        return v.Builtin(self._cached) if function is None or isinstance(function, int) else function

    def _dataclass(self, arguments: v.Arguments, *, has_options: bool = False) -> Value:
        if (cls := arguments.get(0, default=None)) is None:
            makes_init = arguments.keywords.get("init", True) is True and MORE not in arguments.keywords
            decorate = functools.partial(self._dataclass, has_options=bool(arguments.keywords))
            return v.Builtin(decorate if makes_init else lambda given: given.get(0))
        if isinstance(cls, v.Class):
            statements = (s for top in cls.node.body for s in (ast.walk(top) if isinstance(top, ast.If) else [top]))
            fields = {last_name(each.target): each for each in statements if isinstance(each, ast.AnnAssign)}
            cls.fields = {name: v.Lazy(functools.partial(self._default, cls, name)) for name in fields}
            cls.is_unhashable = not has_options and "__hash__" not in cls.names
            for name, node in fields.items() if self._machine.installed.interpreter.version >= (3, 11) else ():
                is_made = last_name(node.value) == last_name(node.annotation) and isinstance(node.value, ast.Call)
                made = class_of(self._default(cls, name)) if is_made else None
                if isinstance(made, v.Class) and made.is_unhashable:
                    raise self._machine.imports.causes.mutable_default(name, Site(cls.module.spec, node.lineno))
        return cls

    def _default(self, cls: v.Class, name: str) -> Value:
        """It is unknown where `field` gives a factory."""
        return UNKNOWN if (value := self._machine.force(cls.names.get(name, UNKNOWN))) is UNBOUND else value


def _on_paths(function: Callable[..., Value], arguments: v.Arguments) -> Value:
    if not all(isinstance(each, (str, PurePath)) for each in arguments.positional) or arguments.keywords:
        return UNKNOWN
    try:
        return function(*map(str, arguments.positional))
    except (TypeError, ValueError):
        return UNKNOWN


def _compared(kind: type[ast.cmpop], arguments: v.Arguments) -> Value:
    return known(compare(kind, arguments.get(0), arguments.get(1)))


def _partial(arguments: v.Arguments) -> Value:
    return v.Partial(arguments.get(0), v.Arguments(arguments.positional[1:], arguments.keywords))
