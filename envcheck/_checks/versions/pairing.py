"""Packages that must be built for the same hardware as their framework: the same CUDA, ROCm, or the CPU."""

from collections.abc import Iterator
from typing import Optional

from envcheck._report import Claim, Finding, Fix
from envcheck._rules import PAIRED, declared_needs, importable, is_release, release, sources
from envcheck._rules.pairings import build_index, companion, fixes_for, known_needs, paired_needs
from envcheck._rules.versions import package_satisfies, same_release
from envcheck._snapshot import Package, Snapshot


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    for package in snapshot.packages:
        row, mismatch = companion(package.name), variant_mismatch(snapshot, package)
        if not (row and mismatch) or (row.often_rebuilt and snapshot.origin == "machine"):
            continue
        message, fixes, host_name = mismatch
        host = snapshot.by_name[host_name]
        if any(need.refuses(host) for need in paired_needs(package)):  # The wrong release is the fault to report.
            continue
        released = is_release(package.version) and is_release(host.version) and package.installer != "conda"
        fails = released and (row.cuda_parts or host.variant != package.variant)
        refusal = f"RuntimeError: Detected that PyTorch and {package.name} were compiled with different CUDA versions"
        finding = Finding(
            "build-mismatch",
            "error" if fails else "warning",
            message,
            (package.name, host.name),
            breaks=package.modules[:1] if fails else (),
            symptom=refusal if host.variant == package.variant else row.symptom,
            fixes=tuple(fixes),
            sources=sources("pairings"),
        )
        yield Claim(finding, package.name, from_table=True)


def variant_mismatch(snapshot: Snapshot, package: Optional[Package]) -> Optional[tuple[str, list[Fix], str]]:
    """The message, the fixes and the host's name, if a GPU build does not go with its host's build."""
    row = companion(package.name) if package else None
    host = next(iter(importable(snapshot, row.host)), None) if row else None
    if not (package and row and host and package.variant not in (None, "cpu") and host.variant):
        return None
    parts = next((count for own, count in row.cuda_parts.items() if package_satisfies(package, own)), 1)
    same_cuda = not (package.cuda and host.cuda) or release(package.cuda)[:parts] == release(host.cuda)[:parts]
    if package.variant == host.variant and same_cuda:
        return None
    paired = (need for need in known_needs(package.name, host.name) if need.id == PAIRED)
    fitting = ["", *(need.releases for need in paired if package_satisfies(host, need.needs))][-1]
    fixes = [
        Fix(uninstall=(package.name,), install=(package.name + fitting,), index=build_index(row.name, host)),
        Fix(uninstall=(host.name,), install=(host.name + same_release(host),), index=build_index(row.name, package)),
    ]
    return f"{package} was built for {_hardware(package)}, but {host} for {_hardware(host)}", fixes, host.name


def _hardware(package: Package) -> str:
    names = {"cuda": f"CUDA {package.cuda or ''}".strip(), "cpu": "the CPU only", "rocm": "ROCm"}
    return names.get(package.variant or "", "XPU")


def built_for(package: Optional[Package], host: Optional[Package]) -> Optional[str]:
    """Such as "torch 2.9", if that is known and is not what is installed."""
    if not (package and host):
        return None
    need = next((need for need in (*paired_needs(package), *declared_needs(package)) if need.refuses(host)), None)
    return f"{host.name} {need.needs.removeprefix('==').removesuffix('.*')}" if need else None


def pairing_fixes(package: Optional[Package], host: Optional[Package]) -> list[Fix]:
    """The release that goes with the host, or else the host that goes with this release."""
    if not (package and host):
        return []
    return [fix for need in paired_needs(package) if need.refuses(host) for fix in fixes_for(need, package, host)]
