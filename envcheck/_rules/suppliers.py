"""Which distribution to install for a module. A guess from the module's name could install a stranger's package."""

from dataclasses import dataclass
from typing import Optional

from envcheck._rules.tables import rows
from envcheck._snapshot.packages import normalise


@dataclass(frozen=True)
class Supplier:
    """A row of constraints/tables/modules.toml."""

    module: str
    package: str


def distributions_for(module: str) -> list[str]:
    listed = (row.package for row in rows("modules", "supplier", Supplier) if row.module == module)
    return list(dict.fromkeys([*listed, *{normalise(module)}.intersection(rows("owners", "published", str))]))


def supplied_names() -> set[str]:
    return {row.package for row in rows("modules", "supplier", Supplier)}


def distribution_for(module: str) -> Optional[str]:
    return next(iter(distributions_for(module) or distributions_for(module.partition(".")[0])), None)


@dataclass(frozen=True)
class SystemPackage:
    """A row of constraints/tables/system_packages.toml."""

    files: tuple[str, ...]
    packages: dict[str, str]  # By installer.


def system_package(file: str, installer: str) -> Optional[str]:
    """What to install for a library or a program."""
    listed = rows("system_packages", "system_package", SystemPackage)
    return next((row.packages.get(installer) for row in listed if file in row.files), None)
