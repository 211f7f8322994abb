"""Packages whose own version says which release of their host they need."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from envcheck._report import Claim, Finding, Fix, Severity
from envcheck._rules.families import importable
from envcheck._rules.tables import rows, sources
from envcheck._rules.versions import dotted, is_release, package_satisfies, release, same_release
from envcheck._snapshot import Snapshot
from envcheck._snapshot.packages import Package


@dataclass(frozen=True)
class Lockstep:
    name: str
    host: str
    symptom: str
    severity: Severity = "error"
    host_may_be_older: bool = False
    by_minor: bool = False  # It is compiled for its host's minor release, which its files show where they are read.


@dataclass(frozen=True)
class Labelled:
    host: str
    pattern: str  # Its groups are the host's major and minor version.
    symptom: str


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    for row in rows("pairings", "lockstep", Lockstep):
        package, host = snapshot.by_name.get(row.name), next(iter(importable(snapshot, row.host)), None)
        if not (package and host and release(package.version)) or (row.by_minor and snapshot.origin == "machine"):
            continue
        own = _minor(package) if row.by_minor else dotted(release(package.version))
        if package_satisfies(host, f"<={own}" if row.host_may_be_older else f"=={own}") is False:
            theirs = f"=={_minor(host)}" if row.by_minor and host.version else same_release(host)
            fixes = (Fix(install=(package.name + theirs,)), Fix(install=(f"{host.name}=={own}",)))
            yield _claim(package, host, own, "error" if "cuda" in require else row.severity, row.symptom, fixes)
    if snapshot.origin != "machine":  # Where the binaries were read, they have the last word.
        yield from _labelled(snapshot)


def _minor(package: Package) -> str:
    return dotted(release(package.version)[:2]) + ".*"


def _labelled(snapshot: Snapshot) -> Iterator[Claim]:
    for row in rows("pairings", "labelled", Labelled):
        for host in importable(snapshot, row.host):
            for package in snapshot.packages:
                label = re.search(row.pattern, (package.version or "")[:200])
                wanted = label and ".".join(label.groups())
                if wanted and package_satisfies(host, f"=={wanted}.*") is False:
                    fixes = (
                        Fix(f"install the build of {package.name} for {host}"),
                        Fix(install=(f"{host.name}=={wanted}.*",)),
                    )
                    yield _claim(package, host, wanted, "error", row.symptom, fixes)


def _claim(
    package: Package, host: Package, wanted: str, severity: Severity, symptom: str, fixes: tuple[Fix, ...]
) -> Claim:
    finding = Finding(
        "version-pairing",
        severity if is_release(package.version) and is_release(host.version) else "warning",
        f"{package} goes with {host.name} {wanted.removesuffix('.*')}, not with {host}",
        (package.name, host.name),
        symptom=symptom,
        fixes=fixes,
        sources=sources("pairings"),
    )
    return Claim(finding, package.name, from_table=True)
