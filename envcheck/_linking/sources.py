"""The outlines of modules, each read once and remembered between runs."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from envcheck._linking.modules import Finder, Module
from envcheck._linking.outline import may_check_version, other_bindings, outline, plain_bindings
from envcheck._system import Host, read_unwatched


class Sources:
    def __init__(self, host: Host, finder: Finder, dropped: Collection[str]) -> None:
        """`dropped` are the names, such as collections.Mapping, that this Python's standard library lacks."""
        self._host = host
        interpreter = finder.interpreter
        self._standard = {name.partition(".")[0] for name in finder.listing(interpreter.standard_library)}
        self._standard.update(interpreter.built_in)
        self._dropped = {*dropped, *(name.partition(".")[0] for name in dropped)}

    def outline(self, module: Module) -> dict[str, Any]:
        top = module.name.partition(".")[0]
        return self._host.memo(
            "outline", module.path, lambda: outline(_read(module), top, self._standard, self._dropped)
        )

    def may_check_version(self, module: Module) -> bool:
        return self._host.memo("guards", module.path, lambda: may_check_version(_read(module)))

    def plain_bindings(self, module: Module) -> dict[str, Any]:
        return self._host.memo("plain names", module.path, lambda: plain_bindings(_read(module), module.name))

    def other_bindings(self, module: Module) -> dict[str, Any]:
        return self._host.memo("other names", module.path, lambda: other_bindings(_read(module), module.name))


def _read(module: Module) -> bytes:
    source = read_unwatched(module.path)
    return b"exec()" if source is None else source  # An unreadable module might define anything.
