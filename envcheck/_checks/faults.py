"""What the checks that word a `Fault` share: its parties, how grave it is, and the usual ways out."""

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Optional

from envcheck._report import Claim, Finding, Fix, Severity, some
from envcheck._rules import (
    bound_for,
    family_of,
    is_met,
    is_published,
    mapping,
    owner_named,
    satisfies,
    split_requirement,
)
from envcheck._rules.history import Span, new_home, releases_with
from envcheck._snapshot import Call, Cause, Fault, File, Location, Package, Snapshot, meets

DOUBTS = mapping("wordings", "doubt", str)
SEARCH = Fix("run `envcheck fix` with the same arguments, which searches for the nearest release that fits")
_MOST_CALLS = 8
_LAST_DATED_YEAR = "2022"  # A release of that age seldom installs or runs with today's Python and NumPy.


class Parties:
    def __init__(self, snapshot: Snapshot, fault: Fault) -> None:
        self.snapshot = snapshot
        self.fault = fault
        self.needer = self.package(fault.needer)
        self.provider = self.package(fault.provider)
        self.victim = self.package(fault.entry) or self.needer

    def package(self, file: Optional[File]) -> Optional[Package]:
        return self.snapshot.by_name.get(file.package or "") if file else None

    def name(self, file: File) -> str:
        """The file's distribution, or else the file."""
        return str(self.package(file) or os.path.basename(self.path(file)))

    def path(self, file: File) -> str:
        """From the folder on sys.path, where that leaves no doubt."""
        if not file.path:  # A start at `module:attribute` has no file, and a log need not show one.
            return "the program" if self.snapshot.origin == "log" else "the entry point"
        package = self.package(file)
        return file.path.removeprefix(f"{package.folder}{os.sep}") if package and not package.via else file.path

    @property
    def span(self) -> Optional[Span]:
        """The provider's releases that have what this one lacks, by constraints/history/."""
        return releases_with(self.fault.cause, self.provider.name, self.provider.version) if self.provider else None

    @property
    def provider_name(self) -> str:
        """With its version, or else with what the history tells of that version."""
        file = self.fault.provider
        assert file
        if self.provider and not self.provider.version:
            age = "" if not (span := self.span) else " (too old)" if span.is_addition else " (probably too new)"
            return f"the installed version of {self.provider.name}{age}"
        return self.name(file) + (f" (from {file.via})" if file.via else "")

    @property
    def severity(self) -> Severity:
        fault = self.fault
        if fault.certainty != "certain":
            return "note" if fault.certainty in ("uncalled", "optional") else "warning"
        if fault.deferred:
            return "error" if fault.main_use and meets(self.snapshot.coverage, fault.met_by) else "warning"
        mains = {module for package in self.snapshot.packages for module in package.modules[:1]}
        return "error" if fault.arguments or mains.intersection(fault.breaks) else "warning"

    def claim(
        self,
        message: str,
        evidence: Iterable[str],
        fixes: Iterable[Fix],
        *,
        rule: Optional[str] = None,
        group: Optional[str] = None,
        severity: Optional[Severity] = None,
        subjects: Iterable[str] = (),
        blames_provider: bool = True,
    ) -> Claim:
        """Claims of the same `group`, by default the message, become one finding."""
        fault = self.fault
        files = (fault.entry, fault.needer, fault.provider if blames_provider else None)
        names = (file.package or os.path.basename(file.path) for file in files if file)
        reach = [f"import {name} fails" for name in fault.submodules[:3] if not fault.breaks and not fault.after]
        finding = Finding(
            rule or fault.cause.kind,
            severity or self.severity,
            message,
            subjects=tuple(dict.fromkeys(filter(None, [*names, *subjects]))),
            breaks=fault.breaks,
            symptom=fault.cause.symptom,
            evidence=(*evidence, *(() if fault.deferred else reach), *self._way_there()),
            location=next((Location(call.file.path, call.line) for call in fault.calls[::-1] if call.is_own), None),
            fixes=tuple(fixes),
        )
        victim = self.victim.name if self.victim else None
        return Claim(finding, victim, group or message, asked=bool(fault.arguments), faults=(fault,))

    def _way_there(self) -> Iterator[str]:
        calls = self.fault.calls
        places = [f"{self.place(call)}:{call.line}{f' in {call.function}' if call.function else ''}" for call in calls]
        if len(places) > _MOST_CALLS:
            places[_MOST_CALLS // 2 : -_MOST_CALLS // 2] = ["…"]
        if len(places) > 1:
            yield "reached by " + " → ".join(places)
        if self.fault.certainty != "certain":
            yield DOUBTS[self.fault.certainty]
        if self.fault.needs_item:
            yield "that line is in a loop, so it takes one item of data to get there"
        if self.fault.options:
            yield f"that depends on {some(self.fault.options)}"

    def place(self, call: Call) -> str:
        return os.path.basename(call.file.path) if call.is_own else self.path(call.file)

    def declared_fix(self, other: Optional[Package]) -> list[Fix]:
        """Give `other` the version that the victim or the needer asks for, if it has another."""
        for package in filter(None, (self.needer, self.victim)):
            specifier = declared(package).get(other.name, "") if other else ""
            if other and not is_met(other.version, specifier):
                return [Fix(install=(f"{other.name}{specifier}",))]
        return []

    def agreeing_versions(self) -> list[Fix]:
        """The ways to give the needer what the provider lacks. A range is named only where it is known."""
        needer, provider = self.needer, self.provider
        if not (provider and _is_installable(provider)):
            return upgrade(needer)
        if fixes := self.declared_fix(provider):
            return [*fixes, *upgrade(needer)]
        lacked, span = getattr(self.fault.cause, "name", ""), self.span
        if span:
            home = None if needer else new_home(span, lacked)
            moved = [Fix(f"import from {home}: the newest {provider.name} has it there, or most of it")] if home else []
            return [*moved, pin_of(span), *(() if span.is_addition else upgrade(needer))]
        if needer and (wanted := bound_for(needer.name, provider.name, lacked.rpartition(".")[2])):
            return [pin(provider.name, wanted), *(upgrade(needer) if "<" in wanted else ())]
        # The name was perhaps read from a path, and a stranger may have it on the index.
        other = provider.name if is_published(provider.name) else f"the package that provides {provider.name}"
        if needer and not (needer.version and provider.version):  # Nothing tells which is the older.
            both = Fix(f"upgrade both {needer.name} and {other} to their newest releases, in one command")
            return [both, Fix(f"to keep this {needer.name}, install {other} as of the day it came out")]
        if needer:
            return upgrade(needer) if self.snapshot.origin == "log" else [*upgrade(needer), SEARCH]
        if self.snapshot.origin == "log" or not provider.version:
            newer = upgrade(provider) if is_published(provider.name) else []
            return [Fix(f"install {other} in the release that the code asks for, or that of its time"), *newer]
        is_positional = "positional argument" in (self.fault.cause.symptom or "")
        before = owner_named(provider.name).positional_in if is_positional else None
        return [pin(provider.name, before) if before and not is_met(provider.version, before) else SEARCH]

    def unshadow(self, hidden: tuple[File, ...] = ()) -> list[Fix]:
        """Take the provider off the path, where it came from outside the environment."""
        provider = self.fault.provider
        if provider is None:
            return []
        if provider.via == "the user's site-packages":
            return [Fix("keep the user's site-packages off the path", env={"PYTHONNOUSERSITE": "1"})]
        if provider.via == "LD_PRELOAD":
            return [Fix(f"stop preloading {provider.path}", env={"LD_PRELOAD": ""})]
        package = self.provider
        if provider.via not in ("PYTHONPATH", "LD_LIBRARY_PATH") or not (hidden or (package and package.shadows)):
            return []
        folder = package.folder if package and provider.via == "PYTHONPATH" else os.path.dirname(provider.path)
        entries = self.snapshot.env.get(provider.via, "").split(os.pathsep)
        kept = [entry for entry in entries if entry and not f"{folder}".endswith(os.path.normpath(entry))]
        return [Fix(f"take {folder} off {provider.via}", env={provider.via: os.pathsep.join(kept)})]


@functools.singledispatch
def word(cause: Cause, parties: Parties) -> Claim:
    """The modules of `_checks/` register a function for each kind of cause."""
    raise NotImplementedError(cause.kind)


def claim_for(snapshot: Snapshot, fault: Fault) -> Claim:
    claim = word(fault.cause, parties := Parties(snapshot, fault))
    return _in_this_order(parties, claim) if fault.after else claim


def _in_this_order(parties: Parties, claim: Claim) -> Claim:
    fault = parties.fault
    assert fault.after and fault.provider
    first, second, library = fault.after, fault.submodules[0], os.path.basename(fault.provider.path)
    message = f"import {second} fails after import {first}, whose copy of {library} it then gets"
    fix, victim = Fix(f"import {second} before {first}"), claim.victim
    if reverse := next((f for f in parties.snapshot.faults if (f.after, f.submodules) == (second, (first,))), None):
        # Both orders make the same claim, so that they merge.
        both = some(sorted((first, second)))
        message = f"{both} cannot be imported together: each needs its own copy of {library}"
        fix = Fix(f"use {both} in separate processes, or install releases that share one {library}")
        victim = min(filter(None, (fault.needer.package, reverse.needer.package)), default=None)
    fixes = (fix,) if reverse else (fix, *upgrade(parties.provider))
    claim = claim.changed(rule="import-order", message=message, evidence=claim.finding.evidence[:1], fixes=fixes)
    return replace(claim, victim=victim, cause=message)


def declared(package: Package) -> dict[str, str]:
    return dict(map(split_requirement, package.requires))


def _is_installable(package: Package) -> bool:
    return not package.editable and package.installer != "archive"


def pin(package: str, wanted: str, year: str = "") -> Fix:
    if package == "python":
        return Fix(f"use Python {wanted}")
    partner = owner_named(package).moves_with
    conditions = [f"along with the {partner} of the same time"] if partner else []
    conditions += [f"in an environment with the Python and the packages of {year}"] if year else []
    return Fix(", ".join(conditions), (package + wanted,))


def pin_of(span: Span) -> Fix:
    is_dated = not span.is_addition and "" < span.last_year <= _LAST_DATED_YEAR
    return pin(span.package, span.wanted, span.last_year if is_dated else "")


def reinstall(package: Optional[Package], *overwriters: str) -> list[Fix]:
    if package is None or not _is_installable(package):
        return [Fix("build or copy it again")]
    if package.installer == "conda":
        return [Fix(f"run: conda install --force-reinstall {package.name}")]
    pinned = f"{package.name}=={package.version}" if package.version else package.name
    return [Fix(uninstall=(*overwriters, package.name), install=(pinned,))]


def upgrade(package: Optional[Package]) -> list[Fix]:
    if package is None or not _is_installable(package):
        return []
    if not package.version:
        return [Fix(f"upgrade {package.name}")]
    if satisfies(package.version, ">=" + mapping("releases", "releases", str).get(family_of(package.name), "9999")):
        return [Fix(f"upgrade {package.name}, if there is a release after {package.version} by now")]
    return [Fix(install=(f"{package.name}>{package.version.partition('+')[0]}",))]
