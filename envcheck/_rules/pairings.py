"""One form for "these releases of A need B in this range", from metadata and two tables, and how to make a pair fit."""

import functools
import re
from collections.abc import Iterator
from dataclasses import field, replace
from typing import Any, Literal, Optional

from envcheck._record import Record
from envcheck._report import Fix, Severity
from envcheck._rules import versions
from envcheck._rules.families import family_of
from envcheck._rules.tables import rows, sources
from envcheck._rules.versions import dotted, is_met, opposite, package_satisfies, release, same_minor, same_release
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
    for name, specifier in map(versions.split_requirement, package.requires):
        yield Need(package.name, "", name, specifier, DECLARED, "its metadata says so", severity="warning")


@functools.cache
def bounds() -> list[Need]:
    """Each entry in the `packages` of a row of bounds.toml takes the row's keys, unless it sets its own."""
    needs = []
    for row in rows("bounds", "bound", dict[str, Any]):
        for entry in row["packages"]:
            keys = {**row, **entry, "files_decide": True}
            del keys["packages"]
            keys["package"], keys["releases"] = versions.split_requirement(keys.pop("of"))
            needs.append(decode(Need, keys, f"bounds.toml, {entry['of']}"))
    return needs


class Companion(Record):
    name: str
    host: str
    symptom: str
    releases: dict[str, str]  # Each range of its releases, oldest first, with the range of the host that it needs.
    index: Optional[str] = None  # Where the builds for each variant are.
    cuda_parts: dict[str, int] = field(default_factory=dict)  # How many parts of the CUDA version it compares.
    often_rebuilt: bool = False  # Many people compile it for their own host, so installed files alone decide.


class Lockstep(Record):
    name: str
    host: str
    symptom: str
    severity: Severity = "error"
    host_may_be_older: bool = False
    by_minor: bool = False  # It is compiled for the host's minor release, which its files show.


class Label(Record):
    host: str
    pattern: str  # It matches a local version such as +pt21cu118; its groups are the host's major and minor version.
    symptom: str


def companion(name: str) -> Optional[Companion]:
    return next((row for row in rows("pairings", "companion", Companion) if row.name == name), None)


def build_index(name: str, like: Package) -> Optional[str]:
    """The index that has builds of the companion `name`, and of its host, for the same hardware as `like`."""
    row = companion(name)
    tags = {"cuda": like.cuda and "cu" + like.cuda.replace(".", ""), "rocm": like.rocm and f"rocm{like.rocm}"}
    tag = tags.get(like.variant or "", like.variant)
    return f"{row.index}/{tag}" if row and row.index and tag else None


@functools.cache
def companion_needs() -> list[Need]:
    return [
        replace(_need(row.name, row, needs), releases=releases, files_decide=row.often_rebuilt)
        for row in rows("pairings", "companion", Companion)
        for releases, needs in row.releases.items()
    ]


def paired_needs(package: Package) -> Iterator[Need]:
    """The release of its host that this release of the package goes with."""
    listed = (need for need in companion_needs() if need.package == package.name)
    possible = [need for need in listed if package_satisfies(package, need.releases) is not False]
    if len(possible) > 1:  # A requirements file gives only a range, so any of these may get installed.
        first, last = possible[0], possible[-1]
        releases, needs = versions.span(first.releases, last.releases), versions.span(first.needs, last.needs)
        possible = [replace(first, releases=releases, needs=needs)]
    yield from (need for need in possible if package_satisfies(package, need.releases))
    for row in rows("pairings", "lockstep", Lockstep):
        if row.name != package.name or not release(package.version):
            continue
        if row.by_minor:
            yield replace(_need(row.name, row, same_minor(package)), lockstep="minor", files_decide=True)
        else:
            need = _need(row.name, row, ("<=" if row.host_may_be_older else "==") + dotted(release(package.version)))
            yield replace(need, because="the two are released together", lockstep="release", severity=row.severity)
    for label in rows("pairings", "labelled", Label):
        if match := re.search(label.pattern, (package.version or "")[:200]):
            yield replace(_need(package.name, label, f"=={match[1]}.{match[2]}.*"), lockstep="label", files_decide=True)


def _need(name: str, row: "Companion | Lockstep | Label", needs: str) -> Need:
    return Need(name, "", row.host, needs, PAIRED, "it was built for that", row.symptom, sources=sources("pairings"))


def known_needs(name: str, other: str) -> list[Need]:
    """What is listed for any release of `name`, oldest first. This serves where the versions are unknown."""
    needs = (*companion_needs(), *bounds())
    names, others = (name, family_of(name)), (other, family_of(other))
    return [need for need in needs if need.package in names and need.other in others]


def bound_for(name: str, other: str, lacked: str) -> Optional[str]:
    """The range of `other` that a table gives for the very name that a release of `name` fails to find in it."""
    needs = reversed(known_needs(name, other))
    return next((need.needs for need in needs if lacked in re.findall(r"(\w+)'", need.symptom or "")), None)


def fixes_for(need: Need, package: Package, other: Package) -> list[Fix]:
    """Move `other` into the range, or `package` to a release that takes it. A framework is the last to move."""
    fitting = fitting_releases(need, other)
    move_other = Fix(install=(other.name + need.needs,))
    move_package = [Fix(install=(package.name + fitting,))] if fitting else []
    if need.id != PAIRED:
        return [move_other, *move_package]
    if need.lockstep == "label":
        return [Fix(f"install the build of {package.name} for {other}"), move_other]
    if need.lockstep:
        return [*move_package, move_other]
    index = build_index(package.name, other) if "+" in (other.version or "") else None
    return [*(_keeping(other, fix, index) for fix in move_package), _keeping(package, move_other, index)]


def _keeping(kept: Package, fix: Fix, index: Optional[str]) -> Fix:
    """Without a pin on the package that stays, an installer could move it too."""
    pin = [f"{kept.name}=={kept.version}"] if kept.version else []
    return replace(fix, install=(*fix.install, *pin), index=index)


def fitting_releases(need: Need, other: Package) -> Optional[str]:
    """The newest range of the need's package that is known to take `other`."""
    if need.lockstep:
        return same_minor(other) if need.lockstep == "minor" and other.version else same_release(other)
    listed = [each for each in known_needs(need.package, need.other) if each.because == need.because]
    if fitting := [each.releases for each in listed if package_satisfies(other, each.needs)]:
        return fitting[-1]
    if not listed or need.id == PAIRED:
        return None
    # The releases before and after those that a bound lists are free of its fault. A list that ends in <= or == has
    # no release after it.
    too_old = any(clause[0] == ">" and package_satisfies(other, clause) is False for clause in need.needs.split(","))
    edge = re.search(r">=[\d.]+", listed[0].releases) if too_old else re.search(r"<[\d.]+", listed[-1].releases)
    return opposite(edge[0]) if edge else None
