"""The dated tables in constraints/tables/."""

import datetime
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from envcheck._errors import InputError
from envcheck._formats.text import read_toml
from envcheck._snapshot.codec import decode

T = TypeVar("T")
_cache = cast("Callable[[T], T]", functools.cache)  # Without the cast, mypy loses the type of the rows.
PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Beside the package in a checkout or an editable install, and inside it in a wheel.
_INSIDE = os.path.join(PACKAGE, "constraints")
CONSTRAINTS = _INSIDE if os.path.isdir(_INSIDE) else os.path.join(os.path.dirname(PACKAGE), "constraints")


@functools.cache
def _table(name: str) -> dict[str, Any]:
    path = os.path.join(CONSTRAINTS, "tables", f"{name}.toml")
    data = read_toml(path) if os.path.exists(path) else {}
    if data and not (data.get("format") == 1 and isinstance(data.get("dated"), datetime.date) and data.get("sources")):
        raise InputError(f"{path}: a table needs format = 1, a date in `dated`, and `sources`")
    return data


@_cache
def rows(name: str, key: str, kind: type[T]) -> tuple[T, ...]:
    """The array `key` of a table, each row validated as a `kind`. An absent table has no rows."""
    return tuple(decode(kind, row, f"{CONSTRAINTS}/tables/{name}.toml, {key}") for row in _table(name).get(key, ()))


@_cache
def mapping(name: str, key: str, kind: type[T]) -> Mapping[str, T]:
    """The section `key` of a table, in the file's order, each value validated as a `kind`."""
    section = _table(name).get(key, {})
    return {word: decode(kind, value, f"{CONSTRAINTS}/tables/{name}.toml, {word}") for word, value in section.items()}


def sources(name: str) -> tuple[str, ...]:
    return tuple(_table(name).get("sources", ()))
