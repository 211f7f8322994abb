"""Who is behind a module, a symbol or a turn of phrase: constraints/tables/owners.toml."""

import re
from dataclasses import dataclass
from typing import Optional

from envcheck._rules.suppliers import supplied_names
from envcheck._rules.tables import rows
from envcheck._snapshot.packages import normalise


@dataclass(frozen=True)
class Owner:
    name: str
    modules: tuple[str, ...] = ()  # Where they are not named after it.
    marks: Optional[str] = None  # Text that only its messages and file names hold.
    symbols: Optional[str] = None  # The start of the qualified names that it defines.
    defines: Optional[str] = None  # Its classes and functions that other packages call, as Python's errors name them.
    runtime: bool = False  # It only ever adds symbols, so a copy that lacks one is too old.
    bundled: bool = False  # Frameworks carry their own copy, and export its symbols.
    fix: Optional[str] = None
    starts: Optional[str] = None  # The outside program that it runs.


@dataclass(frozen=True)
class Namesake:
    wrong: str
    right: str
    signs: tuple[str, ...]  # A file of the wrong one, a module that it imports, or a name that only the right one has.


def _owners() -> tuple[Owner, ...]:
    return rows("owners", "owner", Owner)


def distribution_of(module: str) -> str:
    for owner in _owners():
        if any(f"{module}.".startswith(f"{name}.") for name in owner.modules):
            return owner.name
    return normalise(module.partition(".")[0].strip("_"))


def is_published(name: str) -> bool:
    """Whether it is surely a distribution's name, and not that of a module of the user's."""
    is_listed = name in rows("owners", "published", str) or name in supplied_names()
    return is_listed or any(row.name == name and row.modules for row in _owners())


def program_of(package: Optional[str]) -> Optional[str]:
    return next((row.starts for row in _owners() if row.name == package and row.starts), None)


def namesake(sign: str) -> Optional[Namesake]:
    return next((row for row in rows("owners", "namesake", Namesake) if sign in row.signs), None)


def removed_from(attribute: str) -> Optional[str]:
    """The releases that have `Class.attribute`, as a requirement."""
    return next((text for row in rows("owners", "removed", dict[str, str]) if (text := row.get(attribute))), None)


def owner_of_callee(name: str) -> Optional[str]:
    return next((row.name for row in _owners() if row.defines and re.fullmatch(row.defines, name)), None)


def owner_of_text(text: str) -> Optional[str]:
    return next((row.name for row in _owners() if row.marks and re.search(row.marks, text, re.IGNORECASE)), None)


def owner_of_symbol(name: str) -> Optional[Owner]:
    return next((row for row in _owners() if row.symbols and re.match(row.symbols, name)), None)
