"""What to install for a module, a library or a program. A guess from its name could install a stranger's package."""

import re
from typing import Optional

from envcheck._record import Record
from envcheck._report import Fix
from envcheck._rules.tables import mapping, rows
from envcheck._snapshot.packages import normalise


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

    @property
    def fixes(self) -> tuple[Fix, ...]:
        anywhere = f"install {self.name} with its own installer, Homebrew or conda, where this program finds it"
        return (*[Fix(f"on Debian or Ubuntu, apt install {self.apt}")] * bool(self.apt), Fix(self.fix or anywhere))


def system_part(file: str) -> Optional[SystemPart]:
    """What supplies a program, a header or a library."""
    parts = rows("system_parts", "part", SystemPart)
    return next((row for row in parts if re.fullmatch(row.files, file, re.IGNORECASE)), None)


def system_package(file: str, installer: str) -> Optional[str]:
    """What to install for a library or a program."""
    if package := mapping("system_packages", "system_package", dict[str, str]).get(installer, {}).get(file):
        return package
    return part.apt if installer == "apt-get" and (part := system_part(file)) else None
