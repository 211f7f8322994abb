"""The outlines of modules, each read once and remembered between runs."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from envcheck._linking.modules import Finder, Module
from envcheck._linking.outline import may_check_version, other_bindings, outline, plain_bindings
from envcheck._system import System


class Sources:
    def __init__(self, system: System, finder: Finder, dropped: Collection[str]) -> None:
        """`dropped` are the names, such as collections.Mapping, that this Python's standard library lacks."""
        self._system = system
        interpreter = finder.interpreter
        self._standard = {name.partition(".")[0] for name in finder.listing(interpreter.standard_library)}
        self._standard.update(interpreter.built_in)
        self._dropped = {*dropped, *(name.partition(".")[0] for name in dropped)}

    def outline(self, module: Module) -> dict[str, Any]:
        top = module.name.partition(".")[0]
        return self._system.memo(
            "outline", module.path, lambda: outline(self._read(module), top, self._standard, self._dropped)
        )

    def may_check_version(self, module: Module) -> bool:
        return self._system.memo("guards", module.path, lambda: may_check_version(self._read(module)))

    def plain_bindings(self, module: Module) -> dict[str, Any]:
        return self._system.memo("plain names", module.path, lambda: plain_bindings(self._read(module), module.name))

    def other_bindings(self, module: Module) -> dict[str, Any]:
        return self._system.memo("other names", module.path, lambda: other_bindings(self._read(module), module.name))

    def _read(self, module: Module) -> bytes:
        source = self._system.read(module.path)
        return b"exec()" if source is None else source  # An unreadable module might define anything.
