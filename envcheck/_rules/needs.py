"""One form for "these releases of A need B in this range", read from metadata and bounds.

pairings.py makes the same records of its table, and puts questions to both tables.
"""

import functools
from collections.abc import Iterator
from dataclasses import field
from typing import Any, Literal, Optional

from envcheck._record import Record
from envcheck._report import Severity
from envcheck._rules.families import family_of
from envcheck._rules.tables import rows
from envcheck._rules.versions import is_met, package_satisfies, release, split_requirement
from envcheck._snapshot import Package, Snapshot, decode

DECLARED, PAIRED = "unmet-requirement", "version-pairing"


class Need(Record):
    package: str  # A distribution or a family.
    releases: str  # The range of its releases that has this need; empty for all.
    other: str
    needs: str  # The range of `other` that those releases work with.
    id: str  # The check or rule that reports it.
    because: str
    symptom: Optional[str] = None
    severity: Severity = "error"
    sources: tuple[str, ...] = ()
    files_decide: bool = False  # Installed files show whether it is met, so it is reported only for locks and logs.
    compiled: bool = False  # It holds only for PyPI's wheels, since conda builds its own.
    cuda: Optional[str] = None  # It holds only for the builds for this CUDA major.
    os: Optional[str] = None  # It holds only on this system.
    unless_env: dict[str, str] = field(default_factory=dict)
    # The part of the package's own version that names the release of `other`, if a part does.
    lockstep: Optional[Literal["release", "minor", "label"]] = None
    # For tools/reproduce_rules.py: code that shows the fault, and the environment to run it in.
    run: Optional[str] = None
    python: str = "3.11"
    before: str = "2025-12-15"
    beside: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.package}{self.releases} needs {self.other}{self.needs}" + (f" on {self.os}" if self.os else "")

    def holds_for(self, package: Package, snapshot: Snapshot) -> bool:
        if self.package not in (package.name, family_of(package.name)) or self.os not in (None, snapshot.os.name):
            return False
        if any(snapshot.env.get(name) == value for name, value in self.unless_env.items()):
            return False
        same_cuda = release(package.cuda or self.cuda)[:1] == release(self.cuda)
        if self.cuda and not (same_cuda and package.variant in (None, "cuda")):
            return False
        if self.compiled and package.installer == "conda":
            return False
        return not self.releases or bool(package_satisfies(package, self.releases))

    def refuses(self, other: Package) -> bool:
        if self.id == DECLARED:  # Metadata names one distribution, and may name a pre-release or a build of it.
            return self.other == other.name and not is_met(other.version, self.needs)
        return self.other in (other.name, family_of(other.name)) and package_satisfies(other, self.needs) is False


def declared_needs(package: Package) -> Iterator[Need]:
    for name, specifier in map(split_requirement, package.requires):
        yield Need(package.name, "", name, specifier, DECLARED, "its metadata says so", severity="warning")


@functools.cache
def bounds() -> list[Need]:
    """Each entry in the `packages` of a row of bounds.toml takes the row's keys, unless it sets its own."""
    needs = []
    for row in rows("bounds", "bound", dict[str, Any]):
        for entry in row["packages"]:
            keys = {**row, **entry, "files_decide": True}
            del keys["packages"]
            keys["package"], keys["releases"] = split_requirement(keys.pop("of"))
            needs.append(decode(Need, keys, f"bounds.toml, {entry['of']}"))
    return needs
