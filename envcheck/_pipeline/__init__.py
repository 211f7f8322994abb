"""The one way through: a request becomes snapshots, and snapshots become a report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Optional

from envcheck._checks import run_checks
from envcheck._pipeline.live import collect_from, watched_system
from envcheck._pipeline.merge import complete, merge
from envcheck._pipeline.own_sources import with_indexes
from envcheck._pipeline.scope import absent_from_scope, apply_ignores, apply_scope
from envcheck._pipeline.summary import report_on
from envcheck._pipeline.whole_fixes import WholeFixes
from envcheck._report import Claim, Report, Skipped
from envcheck._request import Request
from envcheck._rules.files import load_rules
from envcheck._snapshot import Snapshot, load_snapshot
from envcheck._sources.target import load_target, on_target
from envcheck._system import System


def check(request: Request, system: Optional[System] = None) -> Report:
    return judge(snapshots(request, system), request)


def collect(request: Request, system: Optional[System] = None) -> Snapshot:
    if request.image:
        from envcheck._pipeline.images import collect_image

        return collect_image(replace(request, portable=True))
    system = system or watched_system(request)
    return with_indexes(collect_from(system, request), system)


def snapshots(request: Request, system: Optional[System] = None) -> list[Snapshot]:
    """One for each target, or just one."""
    targets = [load_target(name) for name in request.target]
    if request.locks:
        from envcheck._sources.locks import lock_snapshots

        return lock_snapshots(request.locks, targets, request.extras)
    if targets[1:] and not request.snapshot and (request.program or request.caller or request.models):
        # A program's way depends on what it is told of the hardware.
        return [each for name in request.target for each in snapshots(replace(request, target=(name,)), system)]
    source = request.snapshot or collect(replace(request, portable=bool(request.target)), system)
    snapshot = load_snapshot(source) if isinstance(source, str) else source
    return [on_target(snapshot, target) for target in targets] or [snapshot]


def judge(facts: Sequence[Snapshot], request: Request) -> Report:
    rules = load_rules(request.rules)
    claims: list[Claim] = []
    skipped = list(absent_from_scope(facts, request.only))
    several_targets = len({snapshot.target for snapshot in facts}) > 1
    for snapshot in facts:
        results = list(run_checks(snapshot, request.require, rules.values()))
        found = [complete(result, snapshot) for result in results if isinstance(result, Claim)]
        if snapshot.image:
            from envcheck._pipeline.images import in_image

            found = [in_image(claim, snapshot.image) for claim in found]
        found = apply_scope(apply_ignores(found, request.ignore, rules), snapshot, request)
        claims += [claim.with_evidence(f"on {snapshot.target}") for claim in found] if several_targets else found
        skipped += [*snapshot.skipped, *(result for result in results if isinstance(result, Skipped))]
    whole = list(map(WholeFixes(facts[0], rules.values()).of, merge(claims)))
    return report_on(facts, whole, tuple(dict.fromkeys(skipped)), request.strict)
