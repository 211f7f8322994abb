"""Searches the findings' alternatives for the smallest change that clears them together."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from envcheck._pipeline import judge
from envcheck._repair.alternatives import alternatives, doubt
from envcheck._repair.changes import Change, index_of
from envcheck._repair.proof import NEAREST, Prover
from envcheck._repair.resolver import Resolver
from envcheck._report import Finding, Fix
from envcheck._request import Request
from envcheck._resolve.uv import Unresolved
from envcheck._rules.families import in_stack
from envcheck._snapshot import Snapshot
from envcheck._snapshot.packages import Package

_PLANS_KEPT = 3
_MOST_FOLLOW_UPS = 3
_SECONDS = 300  # After that, a finding gets the first alternative that resolves.
_COST_OF_LEAVING = {"error": 10_000, "warning": 200}


@dataclass(frozen=True)
class Plan:
    changes: tuple[Change, ...] = ()
    fixes: tuple[Fix, ...] = ()
    cleared: tuple[tuple[Finding, Fix], ...] = ()
    left: tuple[tuple[Finding, tuple[str, ...]], ...] = ()  # Each with why its alternatives failed.
    new_errors: int = 0  # Those that its wheels were seen to leave for another round.

    @property
    def cost(self) -> int:
        unmended = sum(_COST_OF_LEAVING[finding.severity] for finding, _ in self.left)
        return (
            sum(map(_cost, self.changes))
            + sum(doubt(fix) for _, fix in self.cleared)
            + unmended
            + 100 * self.new_errors
        )


def _cost(change: Change) -> int:
    # Of two variants that share files, the one with more parts or with GPU code is the one that the user chose.
    if (
        change.old
        and not change.version
        and (change.old.variant == "cuda" or any(o.unshared for o in change.old.overlaps))
    ):
        return 500
    if change.old is None or change.reinstalls:
        return 1
    return 60 if change.loses_build else 12 if change.old.variant else 3 if in_stack(change.name) else 2


def worth_fixing(findings: Sequence[Finding]) -> list[Finding]:
    """A violated pin alone is no reason to move an environment that works."""
    return [finding for finding in findings if finding.severity != "note" and finding.rule != "unmet-requirement"]


class Planner:
    def __init__(
        self,
        facts: Sequence[Snapshot],
        request: Request,
        resolver: Resolver,
        tried: Collection[Fix],
        prover: Prover | None,
    ) -> None:
        self._prover = prover
        self._facts, self._request, self._resolver, self._tried = facts, request, resolver, tried
        self._known = {finding.message for finding in self._predict(())}
        self._answers: dict[str, list[Change] | Unresolved] = {}
        self._deadline = time.monotonic() + _SECONDS

    def plan(self, findings: Sequence[Finding], helped: Sequence[Fix]) -> Plan:
        """Holding to what helped in earlier rounds keeps two faults from taking turns; it is let go if need be."""
        bounds = (word for fix in helped for word in fix.install if "==" not in word)
        held = self._search(findings, Plan(fixes=(Fix(install=tuple(bounds)),)))
        free = self._search(findings, Plan()) if helped and held.left else held
        return free if len(free.left) < len(held.left) else held

    def _search(self, findings: Sequence[Finding], start: Plan) -> Plan:
        """A beam search. Sorting is stable, so of two equal plans the one with the earlier alternatives wins."""
        plans = [start]
        for finding in worth_fixing(findings):
            longer = [each for plan in plans for each in self._extensions(plan, finding)]
            plans = sorted(longer, key=lambda plan: plan.cost)[: _PLANS_KEPT if self._has_time() else 1]
        return plans[0]

    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def _extensions(self, plan: Plan, finding: Finding) -> Iterator[Plan]:
        reasons = []
        nearest = self._prover and finding.severity == "error" and self._prover.nearest_fix(finding)
        for fix in (*([nearest] if nearest and nearest not in self._tried else []), *self._alternatives(finding)):
            try:
                longer = self._with(plan, finding, fix, _MOST_FOLLOW_UPS)
                longer = replace(longer, cleared=(*plan.cleared, (finding, fix)))
                if self._prover and finding.severity == "error" and self._has_time():
                    errors = self._prover.new_errors(longer.changes, [each for each, _ in longer.cleared])
                    longer = replace(longer, new_errors=len(errors))
                yield longer
                if fix.summary == NEAREST or not self._has_time():
                    break
            except Unresolved as error:
                if fix in finding.fixes:
                    reasons.append(f"{' '.join(fix.install or fix.uninstall)}: {error}")
        yield replace(plan, left=(*plan.left, (finding, tuple(dict.fromkeys(reasons)))))

    def _alternatives(self, finding: Finding) -> list[Fix]:
        return [fix for fix in alternatives(finding, self._resolver) if fix not in self._tried]

    def _with(self, plan: Plan, finding: Finding, fix: Fix, follow_ups: int) -> Plan:
        """The plan with one more fix, and with the fixes for any known fault that this would bring in."""
        fixes = (*plan.fixes, fix)
        changes = self._changes(_together(fixes))
        if not changes:
            raise Unresolved("that is what is installed")
        plan = replace(plan, changes=tuple(changes), fixes=fixes)
        excused = self._known - {finding.message, *(each.message for each, _ in plan.cleared)}
        fault = next((each for each in self._predict(changes) if each.message not in excused), None)
        if fault is None:
            return plan
        for further in self._alternatives(fault) if follow_ups else ():
            try:
                if further not in fixes:
                    return self._with(plan, finding, further, follow_ups - 1)
            except Unresolved:
                continue
        if fault.severity == "warning" and finding.severity == "error" and fault.message != finding.message:
            return replace(plan, left=(*plan.left, (fault, ())))
        raise Unresolved(f"then {fault.message}")

    def _changes(self, fix: Fix) -> list[Change]:
        """From the index of the build that the fix names or the user chose; failing that, from the usual one."""
        if fix.index:
            try:
                return self._resolve(fix)
            except Unresolved:
                changes = self._resolve(replace(fix, index=None))
                if all(change.reinstalls for change in changes):
                    raise
                return changes
        changes = self._resolve(fix)
        index = next((index_of(change.old) for change in changes if change.old and change.loses_build), None)
        try:
            return self._resolve(replace(fix, index=index)) if index and not fix.uninstall else changes
        except Unresolved:
            return changes

    def _resolve(self, fix: Fix) -> list[Change]:
        if repr(fix) not in self._answers:
            try:
                self._answers[repr(fix)] = self._resolver.resolve(fix)
            except Unresolved as error:
                self._answers[repr(fix)] = error
        answer = self._answers[repr(fix)]
        if isinstance(answer, Unresolved):
            raise answer
        return answer

    def _predict(self, changes: Sequence[Change]) -> list[Finding]:
        """What the rules and tables say of the versions alone."""
        return worth_fixing(judge([_changed(snapshot, changes) for snapshot in self._facts], self._request).findings)


def _changed(snapshot: Snapshot, changes: Sequence[Change]) -> Snapshot:
    names = {change.name for change in changes}
    packages = [replace(p, overlaps=(), missing_files=()) for p in snapshot.packages if p.name not in names]
    packages += [Package(change.name, change.version) for change in changes if change.version]
    code = tuple(each for each in snapshot.gpu_code if each.package not in names)
    return replace(snapshot, origin="lock", packages=tuple(packages), libraries=(), faults=(), gpu_code=code)


def _together(fixes: Sequence[Fix]) -> Fix:
    indexes = {fix.index for fix in fixes if fix.index}
    if len(indexes) > 1:
        raise Unresolved("the plan already takes its builds from another index")
    return Fix(
        install=tuple(dict.fromkeys(word for fix in fixes for word in fix.install)),
        uninstall=tuple(dict.fromkeys(word for fix in fixes for word in fix.uninstall)),
        index=next(iter(indexes), None),
    )
