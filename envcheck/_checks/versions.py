"""Packages that do not go together: by a declared requirement, by a table, or by the hardware that each is for."""

from collections.abc import Iterator
from typing import Optional

from envcheck._report import Claim, Finding, Fix, Severity
from envcheck._rules import PAIRED, declared_needs, family_of, importable, is_release, phrased, release, sources
from envcheck._rules.pairings import Need, bounds, build_index, companion, fixes_for, known_needs, paired_needs
from envcheck._rules.versions import package_satisfies, same_release
from envcheck._snapshot import Package, Snapshot


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    claims = [
        _claim(need, package, other, _severity(need, package, other, snapshot, require))
        for need, package in _needs(snapshot)
        for other in importable(snapshot, need.other)
        if need.holds_for(package, snapshot) and need.refuses(other)
    ]
    # Two ways in which one pair fails are one fault, so keep the first error, or else the first warning.
    by_pair: dict[tuple[str, ...], Claim] = {}
    for claim in sorted(claims, key=lambda claim: claim.finding.severity != "error"):
        by_pair.setdefault(claim.finding.subjects, claim)
    yield from (*by_pair.values(), *_unmet(snapshot), *_for_other_hardware(snapshot))


def _needs(snapshot: Snapshot) -> list[tuple[Need, Package]]:
    paired = [(need, package) for package in snapshot.packages for need in paired_needs(package)]
    if snapshot.origin == "machine":
        return [(need, package) for need, package in paired if not need.files_decide]
    return paired + [(need, package) for need in bounds() for package in importable(snapshot, need.package)]


def _severity(need: Need, package: Package, other: Package, snapshot: Snapshot, require: tuple[str, ...]) -> Severity:
    if not (is_release(package.version) and is_release(other.version)):
        return "warning"
    if need.lockstep:  # A GPU plug-in that does not fit is only skipped, unless the GPU is required.
        return "error" if "cuda" in require else need.severity
    if need.id == PAIRED:
        # If we linked the two packages, that result decides. conda-forge builds one release for several hosts.
        linked = any(library.file.package in (package.name, other.name) for library in snapshot.libraries)
        return "warning" if linked or package.installer == "conda" else need.severity
    # A lock file cannot say which variables the program will run with.
    return "warning" if need.unless_env and snapshot.origin == "lock" else need.severity


def _claim(need: Need, package: Package, other: Package, severity: Severity) -> Claim:
    mismatch = f"{other.name}{need.needs}, not {other}"
    finding = Finding(
        need.id,
        severity,
        f"{package} needs {mismatch}: {need.because}",
        (package.name, other.name),
        breaks=package.modules[:1] if severity == "error" and not need.lockstep else (),
        symptom=need.symptom,
        fixes=(*fixes_for(need, package, other), *([Fix(env=need.unless_env)] if need.unless_env else [])),
        sources=("reproduced by tools/reproduce_rules.py",) if need.run else need.sources,
    )
    return Claim(finding, package.name, None if need.id == PAIRED else mismatch, from_table=True)


def _unmet(snapshot: Snapshot) -> Iterator[Claim]:
    """Most environments with an unmet requirement run, so only a file that cannot be installed is an error."""
    families = {family_of(package.name) for package in snapshot.packages}
    for package in snapshot.packages:
        if package.ruled_out_by:
            yield Claim(phrased("pinned-out", who=package, name=package.name, other=package.ruled_out_by), package.name)
        for need in declared_needs(package):
            other, wanted = snapshot.by_name.get(need.other), need.other + need.needs
            # Another variant, such as onnxruntime-gpu for onnxruntime, supplies the same modules.
            if not need.refuses(other) if other else family_of(need.other) in families:
                continue
            # conda resolves by its own metadata, under its own names.
            severity = "note" if package.installer == "conda" else need.severity
            message, fix = f"{package} declares a requirement that is not met", Fix(install=(wanted,))
            evidence = (f"{package.name} asks for {wanted}; {other or 'it'} is {'' if other else 'not '}installed",)
            finding = Finding(need.id, severity, message, (package.name, need.other), evidence=evidence, fixes=(fix,))
            yield Claim(finding, package.name, "unmet requirements", from_table=True)


def _for_other_hardware(snapshot: Snapshot) -> Iterator[Claim]:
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
