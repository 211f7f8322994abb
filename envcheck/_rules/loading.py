"""The vocabulary of constraints/tables/loading.toml and abi_markers.toml: what is special about how a package loads."""

import functools
from dataclasses import field
from typing import Optional

from envcheck._grouping import grouped
from envcheck._record import Record
from envcheck._rules.tables import mapping, rows
from envcheck._rules.versions import dotted, satisfies


class Loading(Record):
    """What importing a module does that its import statements do not show. Patterns start at a folder of sys.path."""

    module: str
    versions: str = ""
    imports: tuple[str, ...] = ()  # Modules that it imports first.
    loads: tuple[str, ...] = ()  # Libraries that it opens through ctypes, where they exist.
    loads_one_of: Optional[str] = None  # It tries each match, the last first.
    loads_system: Optional[str] = None  # What it asks ctypes.util.find_library for, if `loads` matches nothing.
    is_global: bool = False
    retries_after: tuple[str, ...] = ()  # What it preloads, from any folder of sys.path, if a load fails.
    then_imports: tuple[str, ...] = ()  # Its own submodules, where they exist.
    swallows: tuple[str, ...] = ()  # Kinds of fault that let the import go on, and break the main use instead.
    met_by: tuple[str, ...] = ()  # The calls by which a program gets to that use.
    symptom: Optional[str] = None
    enforces: tuple[str, ...] = ()  # Declared requirements that it checks.
    enforces_minimum: tuple[str, ...] = ()  # Those of which it checks only the lower bound.
    refuses_newer: tuple[str, ...] = ()  # Distributions whose version must not exceed its own.
    is_entry: bool = False  # Users import it, though its top-level package does not.


class AbiMarker(Record):
    """Text in a file that tells which generation of another package it was made for."""

    kind: str
    files: str  # The end of the file's name; ".so" stands for any binary's read-only data.
    module: str  # The other package.
    contains: tuple[str, ...]
    made_for: str
    lacks: tuple[str, ...] = ()
    works_with: str = ""
    minimum: Optional[str] = None  # A pattern whose groups spell the oldest version that it works with.
    raises: Optional[str] = None  # None if the import succeeds all the same.
    symptom: Optional[str] = None
    unless_env: dict[str, str] = field(default_factory=dict)
    ambiguous: bool = False  # The distribution's other files must tell the generation.
    only_with: Optional[str] = None  # A module without which it does no harm.


class Names(Record):
    """Names or modules that exist in some versions only, where the files cannot show it."""

    module: str  # Empty if the names are given in full.
    package: str  # A distribution, or "python".
    exist_in: str
    names: tuple[str, ...]


@functools.cache
def loading_rows() -> dict[str, list[Loading]]:
    return grouped((row.module, row) for row in rows("loading", "module", Loading))


@functools.cache
def _standard_rows() -> list[Names]:
    table = rows("standard_library", "names", dict[str, str])
    return [Names("", "python", row["exist_in"], tuple(row["names"].split())) for row in table]


@functools.cache
def known_names() -> dict[tuple[str, str], Names]:
    standard = {name.rpartition(".")[::2]: row for row in _standard_rows() for name in row.names}
    return standard | {(row.module, name): row for row in rows("names", "names", Names) for name in row.names}


@functools.cache
def backports() -> dict[str, str]:
    return {row["module"]: row["of"] for row in rows("names", "backports", dict[str, str])}


@functools.cache
def lacking_on(system: str) -> frozenset[str]:
    """The standard modules and names of other systems. `system` may be spelled as in a snapshot or in sys.platform."""
    keys = ("lacking_on_windows", "compiled_for_unix") if system.startswith("win") else ("compiled_for_windows",)
    return frozenset(name for key in keys for name in mapping("platform_names", "names", str)[key].split())


def dropped_from_python(version: tuple[int, ...], platform: str) -> list[str]:
    """The names, such as collections.Mapping, that the standard library has elsewhere and lacks here."""
    lacking = (row for row in _standard_rows() if not satisfies(dotted(version), row.exist_in))
    return [name for names in (lacking_on(platform), *(row.names for row in lacking)) for name in names if "." in name]
