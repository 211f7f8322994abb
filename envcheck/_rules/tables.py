"""The dated tables in constraints/tables/."""

import datetime
import functools
import os
from typing import Any, TypeVar

from envcheck._errors import InputError
from envcheck._formats.text import read_toml
from envcheck._snapshot.codec import decode

T = TypeVar("T")
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Beside the package in a checkout or an editable install, and inside it in a wheel.
_INSIDE = os.path.join(_PACKAGE, "constraints")
CONSTRAINTS = _INSIDE if os.path.isdir(_INSIDE) else os.path.join(os.path.dirname(_PACKAGE), "constraints")


@functools.cache
def _table(name: str) -> dict[str, Any]:
    path = os.path.join(CONSTRAINTS, "tables", f"{name}.toml")
    data = read_toml(path) if os.path.exists(path) else {}
    if data and not (data.get("format") == 1 and isinstance(data.get("dated"), datetime.date) and data.get("sources")):
        raise InputError(f"{path}: a table needs format = 1, a date in `dated`, and `sources`")
    return data


@functools.cache
def _rows(name: str, key: str, kind: Any) -> tuple[Any, ...]:
    return tuple(decode(kind, row, f"{CONSTRAINTS}/tables/{name}.toml, {key}") for row in _table(name).get(key, ()))


def rows(name: str, key: str, kind: type[T]) -> tuple[T, ...]:
    """The array `key` of a table, each row validated as a `kind`. An absent table has no rows."""
    record: Any = kind
    return _rows(name, key, record)


def sources(name: str) -> tuple[str, ...]:
    return tuple(_table(name).get("sources", ()))
