"""Packages that are compiled against one release, and one build, of a framework."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Optional

from envcheck._checks.faults import declared, pinned
from envcheck._report import Claim, Finding, Fix, Severity
from envcheck._rules.families import family_of, importable
from envcheck._rules.requirements import is_met
from envcheck._rules.tables import rows, sources
from envcheck._rules.versions import dotted, is_release, package_satisfies, release, same_release
from envcheck._snapshot import Snapshot
from envcheck._snapshot.packages import Package


@dataclass(frozen=True)
class Companion:
    """A row of constraints/tables/pairings.toml."""

    name: str
    host: str
    symptom: str
    releases: dict[str, str]  # For each range of its versions, the host's that it works with.
    index: Optional[str] = None  # Where the builds for each variant are.
    cuda_parts: dict[str, int] = field(default_factory=dict)  # How many parts of the CUDA version it compares.
    often_rebuilt: bool = False  # Many compile it for their own host, so where its files were read they alone decide.


def _companion(package: Optional[Package]) -> Optional[Companion]:
    return next((row for row in rows("pairings", "companion", Companion) if package and row.name == package.name), None)


def _host_range(package: Package, row: Companion) -> Optional[str]:
    """For a package known by a range, the span of the hosts of all its releases."""
    whole = next((host for own, host in row.releases.items() if package_satisfies(package, own)), None)
    if whole or package.version or not package.allowed:
        return whole
    owns, hosts = list(row.releases), list(row.releases.values())
    touched = [index for index, own in enumerate(owns) if package_satisfies(package, own) is not False]
    if not touched or not package_satisfies(package, _span(owns[touched[0]], owns[touched[-1]])):
        return None
    return _span(hosts[touched[0]], hosts[touched[-1]])


def _span(first: str, last: str) -> str:
    """From the start of one range to the end of another: >=2.1,<2.4 from ==2.1.* and ==2.3.*."""
    start, (*_, end) = dotted(release(first.lstrip("=>"))), last.split(",")
    if end.startswith("=="):
        *kept, moving = release(end[2:])
        end = f"<{dotted((*kept, moving + 1))}"
    return f">={start},{end}" if end.startswith("<") else f">={start}"


def built_for(package: Optional[Package], host: Optional[Package]) -> Optional[str]:
    """Such as "torch 2.9", if that is known and is not what is installed."""
    if not (package and host):
        return None
    row, asked = _companion(package), declared(package).get(host.name, "")
    wanted = _host_range(package, row) if row and row.host == family_of(host.name) else None
    if not (wanted and package_satisfies(host, wanted) is False):
        wanted = asked if not is_met(host.version, asked) else None
    return wanted and f"{host.name} {wanted.removeprefix('==').removesuffix('.*')}"


def pairing_fixes(package: Optional[Package], host: Optional[Package]) -> list[Fix]:
    """The release that goes with the host, or else the host that goes with this release."""
    row = _companion(package)
    if not (package and host and row and row.host == family_of(host.name) and built_for(package, host)):
        return []
    fitting = [own for own, wanted in row.releases.items() if package_satisfies(host, wanted)]
    index = _index(row, host) if "+" in (host.version or "") else None
    fixes = [Fix(install=(f"{package.name}{fitting[-1]}", *_kept(host)), index=index)] if fitting else []
    if wanted := _host_range(package, row):
        fixes.append(Fix(install=(f"{host.name}{wanted}", *_kept(package)), index=index))
    return fixes


def _kept(package: Package) -> list[str]:
    return [pinned(package)] if package.version else []


def variant_mismatch(snapshot: Snapshot, package: Optional[Package]) -> Optional[tuple[str, list[Fix], str]]:
    """The message, the fixes and the host's name, if a GPU build does not go with its host's build."""
    row = _companion(package)
    host = next(iter(importable(snapshot, row.host)), None) if row else None
    if not (package and row and host and package.variant not in (None, "cpu") and host.variant):
        return None
    parts = next((count for own, count in row.cuda_parts.items() if package_satisfies(package, own)), 1)
    same_cuda = not (package.cuda and host.cuda) or release(package.cuda)[:parts] == release(host.cuda)[:parts]
    if package.variant == host.variant and same_cuda:
        return None
    fitting = [own for own, wanted in row.releases.items() if package_satisfies(host, wanted)]
    wanted = f"{package.name}{fitting[-1]}" if fitting else package.name
    fixes = [
        Fix(uninstall=(package.name,), install=(wanted,), index=_index(row, host)),
        Fix(uninstall=(host.name,), install=(host.name + same_release(host),), index=_index(row, package)),
    ]
    return f"{package} was built for {_build(package)}, but {host} for {_build(host)}", fixes, host.name


def _build(package: Package) -> str:
    return (
        f"CUDA {package.cuda or ''}".strip()
        if package.variant == "cuda"
        else {"cpu": "the CPU only", "rocm": "ROCm"}.get(package.variant or "", "XPU")
    )


def _index(row: Companion, package: Package) -> Optional[str]:
    tags = {
        "cuda": package.cuda and "cu" + package.cuda.replace(".", ""),
        "rocm": package.rocm and f"rocm{package.rocm}",
    }
    tag = tags.get(package.variant or "", package.variant)
    return f"{row.index}/{tag}" if row.index and tag else None


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    linked = {library.file.package for library in snapshot.libraries}
    for row in rows("pairings", "companion", Companion):
        package, host = snapshot.by_name.get(row.name), next(iter(importable(snapshot, row.host)), None)
        if not (package and host) or (row.often_rebuilt and snapshot.origin == "machine"):
            continue
        # conda-forge builds one release for several hosts.
        released = is_release(package.version) and is_release(host.version) and package.installer != "conda"
        wanted = _host_range(package, row)
        if wanted and package_satisfies(host, wanted) is False:
            # Where the binaries were read, they have the last word.
            severity: Severity = "error" if released and not {package.name, host.name} & linked else "warning"
            message = f"{package} was built for {built_for(package, host)}, not for {host}"
            finding = Finding(
                "version-pairing", severity, message, symptom=row.symptom, fixes=tuple(pairing_fixes(package, host))
            )
        elif mismatch := variant_mismatch(snapshot, package):
            severity = "error" if released and (row.cuda_parts or host.variant != package.variant) else "warning"
            symptom = (
                f"RuntimeError: Detected that PyTorch and {package.name} were compiled with different CUDA versions"
            )
            finding = Finding(
                "build-mismatch",
                severity,
                mismatch[0],
                symptom=symptom if host.variant == package.variant else row.symptom,
                fixes=tuple(mismatch[1]),
            )
        else:
            continue
        breaks = package.modules[:1] if finding.severity == "error" else ()
        yield Claim(
            replace(finding, subjects=(package.name, host.name), breaks=breaks, sources=sources("pairings")),
            package.name,
            from_table=True,
        )
