"""Who supplies a module, a symbol, a library or a program. A guess from its name could install a stranger's package."""

import re
from typing import Literal, Optional

from envcheck._record import Record
from envcheck._report import Fix
from envcheck._rules.tables import mapping, rows
from envcheck._snapshot import normalise


class Owner(Record):
    """A row of constraints/tables/owners.toml."""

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
    positional_in: Optional[str] = None  # The releases from before its arguments became keyword-only.
    is_pickled: bool = False  # Models are pickles of its objects.


def owner_named(name: str) -> Owner:
    return next((row for row in rows("owners", "owner", Owner) if row.name == name), Owner(name))


def owner_by(column: Literal["marks", "symbols", "defines"], text: str) -> Optional[str]:
    """The first owner whose pattern in that column fits the text."""
    form = {"marks": "(?i){}", "symbols": "^(?:{})", "defines": "^(?:{})$"}[column]
    owners = (row for row in rows("owners", "owner", Owner) if getattr(row, column))
    return next((row.name for row in owners if re.search(form.format(getattr(row, column)), text)), None)


def distribution_of(module: str) -> str:
    """A name to call the module's package by. It may be installed only if `is_published` says so."""
    for owner in rows("owners", "owner", Owner):
        if any(f"{module}.".startswith(f"{name}.") for name in owner.modules):
            return owner.name
    return distribution_for(module) or normalise(module.partition(".")[0].strip("_"))


def is_published(name: str) -> bool:
    """Whether it is surely a distribution's name, and not that of a module of the user's."""
    owner, listed = owner_named(name), {*rows("owners", "published", str), *mapping("releases", "releases", str)}
    return name in listed or name in supplied_names() or bool(owner.modules and not owner.repository)


def distributions_for(module: str) -> list[str]:
    """By constraints/tables/modules.toml, and by its own name where that is known to be published."""
    listed = mapping("modules", "supplier", str).get(module)
    same_name = normalise(module) if normalise(module) in rows("owners", "published", str) else None
    return list(dict.fromkeys(filter(None, [listed, same_name])))


def supplied_names() -> set[str]:
    return set(mapping("modules", "supplier", str).values())


def distribution_for(module: str) -> Optional[str]:
    return next(iter(distributions_for(module) or distributions_for(module.partition(".")[0])), None)


class SystemPart(Record):
    """A row of constraints/tables/system_parts.toml."""

    files: str
    name: str
    apt: Optional[str] = None
    fix: Optional[str] = None


def system_part(file: str) -> Optional[SystemPart]:
    """What supplies a program, a header or a library."""
    parts = rows("system_parts", "part", SystemPart)
    return next((row for row in parts if re.fullmatch(row.files, file, re.IGNORECASE)), None)


def system_package(file: str, installer: str) -> Optional[str]:
    """What to install for a library or a program."""
    if package := mapping("system_packages", "system_package", dict[str, str]).get(installer, {}).get(file):
        return package
    return part.apt if installer == "apt-get" and (part := system_part(file)) else None


def system_fixes(file: str, system: Optional[str] = None) -> list[Fix]:
    """The ways to get a program, a header or a library on that operating system, where a table knows any."""
    part, apt = system_part(file), system in (None, "linux") and system_package(file, "apt-get")
    fixes = [Fix(f"on Debian or Ubuntu, apt install {apt}")] if apt else []
    if part:
        anywhere = f"install {part.name} with its own installer, Homebrew or conda, where this program finds it"
        fixes.append(Fix(part.fix or anywhere))
    return fixes
