"""What the caller asked for, whether through the command or the library."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from envcheck._errors import InputError
from envcheck._record import Record
from envcheck._snapshot import Snapshot, suggestion

REQUIREMENTS = ("cuda", "rocm")
_WITH_WHEELS = {"script", "module", "models"}
_OF_THIS_MACHINE = {*_WITH_WHEELS, "python", "binaries", "project", "confirm", "image"}
_EXCLUDES = {"snapshot": {*_OF_THIS_MACHINE, "locks"}, "locks": _OF_THIS_MACHINE, "image": {"confirm", "project"}}


class Caller(NamedTuple):
    """The line that called the guard."""

    path: str
    line: int
    name: str
    package: str
    outer_lines: tuple[tuple[str, int], ...]  # The files and lines of other modules that led to it.


class Request(Record):
    """The arguments of `envcheck.check`, each in one form."""

    script: str | None = None
    module: str | None = None
    args: tuple[str, ...] | None = None  # Of the program. None: they are not known.
    python: str | None = None  # None: this very process, with its present sys.path.
    require: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    binaries: tuple[str, ...] = ()
    project: str | None = None
    locks: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    resolve: bool = False
    as_of: str | None = None
    image: str | None = None
    snapshot: Snapshot | str | None = None
    only: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    strict: bool = False
    confirm: bool = False
    cache: bool = True
    stack_only: bool = False  # As in a bare assert_ok(): faults outside the ML stack are no errors.
    caller: Caller | None = None
    portable: bool = True  # The facts may be judged for another machine, so GPU code is read even without a GPU.

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Request:
        """Take one value or several, and paths or text; keys that are no arguments are left out."""
        values: dict[str, Any] = {}
        for field in fields(cls):
            value = arguments.get(field.name)
            if value is None:
                continue
            if field.name == "args":
                if isinstance(value, (str, bytes)) or not isinstance(value, Iterable):
                    raise InputError('args takes a list, such as ["--weights", "best.pt"]')
                value = tuple(item if item == "" else _text("args", item) for item in value)
            elif isinstance(field.default, tuple):
                several = isinstance(value, Iterable) and not isinstance(value, (str, bytes))
                value = tuple(dict.fromkeys(_text(field.name, item) for item in (value if several else [value])))
            elif field.default is None and not isinstance(value, (Snapshot, Caller)):
                value = _text(field.name, value)
            values[field.name] = value
        values["require"] = tuple(name.lower() for name in values.get("require", ()))
        values["rules"] = (*values.get("rules", ()), *filter(None, os.getenv("ENVCHECK_RULES", "").split(os.pathsep)))
        request = cls(**values)
        request._validate()
        return request

    @property
    def program(self) -> str | None:
        return self.script or self.module

    def _validate(self) -> None:
        if self.script and self.module:
            raise InputError("a program starts from a script or from a module, so give only one of them")
        if self.args is not None and not self.program:
            raise InputError("arguments go only with a program")
        for name in self.require:
            if name not in REQUIREMENTS:
                raise InputError(f"cannot require {name!r}{suggestion(name, REQUIREMENTS)}")
        for source, others in _EXCLUDES.items():
            for other in sorted(others - _WITH_WHEELS if self.resolve else others) if getattr(self, source) else ():
                if getattr(self, other):
                    raise InputError(f"{source} takes the place of this machine, so it cannot go with {other}")
        for name, needed in (("resolve", "locks"), ("extras", "locks"), ("as_of", "resolve")):
            if getattr(self, name) and not getattr(self, needed):
                raise InputError(f"{name.replace('_', '-')} goes only with {needed}")
        if self.as_of and not re.fullmatch(r"\d{4}-\d\d-\d\d", self.as_of):
            raise InputError(f"{self.as_of!r} is not a date such as 2025-03-01")


def _text(argument: str, value: object) -> str:
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise InputError(f"{argument} takes text or a path, not {value!r}")
    text = os.fsdecode(value)
    if not text or "\0" in text:
        raise InputError(f"{argument} cannot be {text!r}")
    return text
