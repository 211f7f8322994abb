"""One cause, one finding."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Optional, TypeVar

from envcheck._grouping import grouped
from envcheck._report import SEVERITIES, Claim, Fix, some
from envcheck._snapshot import Snapshot

T = TypeVar("T")


def complete(claim: Claim, snapshot: Snapshot) -> Claim:
    """Add what a check need not work out: the imports that fail through another, and the line of a lock file."""
    finding = claim.finding
    if finding.breaks and claim.from_table:
        broken = set(finding.breaks)
        through = [name for name, needs in snapshot.imports.items() if name != snapshot.script and broken & set(needs)]
        claim = claim.changed(breaks=_unique([*finding.breaks, *through]))
    if finding.location is None:
        packages = (snapshot.by_name.get(name or "") for name in (claim.victim, *finding.subjects))
        claim = claim.changed(location=next((p.declared_at for p in packages if p and p.declared_at), None))
    return claim


def merge(claims: Sequence[Claim]) -> list[Claim]:
    """One claim for each cause, the gravest first."""
    ordered = sorted(claims, key=_weight)
    proven = grouped((claim.victim, claim) for claim in ordered if claim.victim and not claim.from_table)
    groups: dict[tuple[str, Optional[str]], list[Claim]] = {}
    for claim in ordered:
        same_fault = next((proof for proof in proven.get(claim.victim or "", ()) if _explains(proof, claim)), claim)
        # Each lock file needs its own fix.
        place = None if same_fault.faults or same_fault.asked else same_fault.finding.location
        key = (same_fault.cause or same_fault.finding.message, place.file if place else None)
        groups.setdefault(key, []).append(claim)
    return [combine(group) for group in groups.values()]


def _weight(claim: Claim) -> tuple[int, bool, int]:
    return SEVERITIES.index(claim.finding.severity), claim.from_table, -len(claim.finding.breaks)


def _explains(proof: Claim, claim: Claim) -> bool:
    parties = set(claim.finding.subjects)
    is_alike = len(parties) > 1 or claim.finding.symptom == proof.finding.symptom
    return claim.from_table and is_alike and _weight(proof) < _weight(claim) and parties <= set(proof.finding.subjects)


def combine(group: Sequence[Claim]) -> Claim:
    """Joins claims that have one cause. The first gives the id, the severity and the message."""
    lead, findings = group[0], [claim.finding for claim in group]
    equals = [claim for claim in group if claim.finding.severity == lead.finding.severity]
    named = [lead.victim] if lead.victim else lead.finding.subjects
    others = [claim.victim for claim in equals if claim.victim and claim.victim not in named]
    joined = lead.changed(
        message=lead.finding.message + (f"; the same goes for {some(others)}" if others else ""),
        subjects=_unique(name for claim in equals for name in claim.finding.subjects),
        breaks=_unique(name for finding in findings for name in finding.breaks),
        evidence=_unique(line for finding in findings for line in finding.evidence),
        sources=_unique(source for finding in findings for source in finding.sources),
        fixes=_fixes(equals),
    )
    return replace(joined, faults=_unique(fault for claim in group for fault in claim.faults))


def _fixes(claims: list[Claim]) -> tuple[Fix, ...]:
    """The n-th fixes of all victims make the n-th fix of the whole, so that any one of them clears the finding."""
    own = (claim.finding for claim in claims if claim.from_table == claims[0].from_table)
    choices = [finding.fixes for finding in own if finding.fixes]
    combined = []
    for rank in range(max(map(len, choices), default=0)):
        fixes = [choice[min(rank, len(choice) - 1)] for choice in choices]
        summary = some((fix.summary for fix in fixes if fix.summary), 2)
        install = _unique(name for fix in fixes for name in fix.install)
        uninstall = _unique(name for fix in fixes for name in fix.uninstall)
        index = next((fix.index for fix in fixes if fix.index), None)
        env = {name: value for fix in fixes for name, value in fix.env.items()}
        combined.append(Fix(summary, install, uninstall, index, env))
    return tuple(combined)


def _unique(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
