"""Releases that a declared requirement, or the tables of pairings and bounds, rule out."""

from collections.abc import Iterator

from envcheck._report import Claim, Finding, Fix, Severity
from envcheck._rules import family_of, fixes_for, importable, is_release, paired_needs, phrased
from envcheck._rules.pairings import PAIRED, Need, bounds, declared_needs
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
    yield from (*by_pair.values(), *_unmet(snapshot))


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
