"""Who is behind a module, a symbol or a turn of phrase: constraints/tables/owners.toml."""

import re
from typing import Optional

from envcheck._record import Record
from envcheck._rules.suppliers import distribution_for, supplied_names
from envcheck._rules.tables import rows
from envcheck._snapshot.packages import normalise


class Owner(Record):
    name: str
    modules: tuple[str, ...] = ()  # Where they are not named after it.
    marks: Optional[str] = None  # Text that only its messages and file names hold.
    symbols: Optional[str] = None  # The start of the qualified names that it defines.
    defines: Optional[str] = None  # Its classes and functions that other packages call, as Python's errors name them.
    heirs: Optional[str] = None  # The usual names of the classes that derive from its base classes.
    runtime: bool = False  # It only ever adds symbols, so a copy that lacks one is too old.
    bundled: bool = False  # Frameworks carry their own copy, and export its symbols.
    fix: Optional[str] = None
    repository: Optional[str] = None  # Where it comes from, if the index lacks it or has a stranger's of that name.
    starts: Optional[str] = None  # The outside program that it runs.
    moves_with: Optional[str] = None  # What must be of the same time as it.
    is_pickled: bool = False  # Models are pickles of its objects.


class Namesake(Record):
    wrong: str
    right: str
    signs: tuple[str, ...]  # A file of the wrong one, a module that it imports, or a name that only the right one has.
    fix: Optional[str] = None  # For a right one that is not on the index.


def _owners() -> tuple[Owner, ...]:
    return rows("owners", "owner", Owner)


def distribution_of(module: str) -> str:
    for owner in _owners():
        if any(f"{module}.".startswith(f"{name}.") for name in owner.modules):
            return owner.name
    return distribution_for(module) or normalise(module.partition(".")[0].strip("_"))


def is_published(name: str) -> bool:
    """Whether it is surely a distribution's name, and not that of a module of the user's."""
    is_listed = name in rows("owners", "published", str) or name in supplied_names()
    return is_listed or any(row.name == name and row.modules and not row.repository for row in _owners())


def owner_named(name: str) -> Owner:
    return next((row for row in _owners() if row.name == name), Owner(name))


def namesake(sign: str) -> Optional[Namesake]:
    return next((row for row in rows("owners", "namesake", Namesake) if sign in row.signs), None)


def owner_of_callee(name: str) -> Optional[str]:
    return next((row.name for row in _owners() if row.defines and re.fullmatch(row.defines, name)), None)


def owner_of_text(text: str) -> Optional[str]:
    return next((row.name for row in _owners() if row.marks and re.search(row.marks, text, re.IGNORECASE)), None)


def owner_of_symbol(name: str) -> Optional[Owner]:
    return next((row for row in _owners() if row.symbols and re.match(row.symbols, name)), None)
