"""Searches the findings' alternatives for the smallest change that clears them together."""

import contextlib
import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Optional, Union

from envcheck._pipeline import judge
from envcheck._record import Record
from envcheck._repair.alternatives import alternatives, loss
from envcheck._repair.changes import Change, index_of
from envcheck._repair.conda import Conda
from envcheck._repair.earlier import Failures, earlier_set
from envcheck._repair.proof import Prover, kind_of
from envcheck._repair.resolver import Resolver, private_index
from envcheck._report import Finding, Fix, Report
from envcheck._request import Request
from envcheck._resolve.solution import nearest
from envcheck._resolve.uv import Unreachable, Unresolved
from envcheck._rules import in_stack, split_requirement
from envcheck._snapshot import Package, Snapshot

_PLANS_KEPT = 3
_MOST_FOLLOW_UPS = 3
_SECONDS = 300  # After that, a finding gets the first alternative that resolves.
_COST_OF_LEAVING = {"error": 10_000, "warning": 200}


class Plan(Record):
    changes: tuple[Change, ...] = ()
    fixes: tuple[Fix, ...] = ()
    cleared: tuple[tuple[Finding, Fix], ...] = ()
    left: tuple[tuple[Finding, tuple[str, ...]], ...] = ()  # Each with why its alternatives failed.
    new_errors: tuple[Finding, ...] = ()  # Those that its wheels were seen to bring in or uncover.
    conda_commands: tuple[list[str], ...] = ()

    @property
    def named(self) -> set[str]:
        """The packages that its fixes ask for. The others move only to make room for these."""
        return {split_requirement(word)[0] for fix in self.fixes for word in fix.install}

    @property
    def side_effect(self) -> Optional[Finding]:
        """A new error to which a changed package is a party. It may hide the fault that was to be cleared."""
        changed = {change.name for change in self.changes}
        return next((error for error in self.new_errors if changed & set(error.subjects)), None)

    @property
    def cost(self) -> int:
        unmended = sum(_COST_OF_LEAVING[finding.severity] for finding, _ in self.left)
        guesses = sum(any(re.search(r">\d", word) for word in fix.install) for _, fix in self.cleared)
        return sum(map(_cost, self.changes)) + 5 * guesses + unmended + 300 * len(self.new_errors)


def _cost(change: Change) -> int:
    """Only the order matters: adding a package, moving one, moving a framework, losing a build, losing a variant."""
    # Of two packages that share files, the one with more parts or with GPU code is the one that the user chose.
    is_chosen = change.old and (change.old.variant == "cuda" or any(each.unshared for each in change.old.overlaps))
    if is_chosen and not change.version:
        return 500
    if change.old is None or change.reinstalls:
        return 1
    return 60 if change.loses_build else 12 if change.old.variant else 3 if in_stack(change.name) else 2


def worth_fixing(report: Report) -> list[Finding]:
    """A violated pin is no reason to move what works, nor a back end that may stay unused one to install it."""
    claims = [claim for claim in report._claims if claim.finding.severity != "note"]  # Only the claims are not masked.
    absent = (c for c in claims if c.finding.rule == "missing-module" and not any(f.provider for f in c.faults))
    unused = [claim for claim in absent if {fault.certainty for fault in claim.faults} == {"possible"}]
    return [claim.finding for claim in claims if claim not in unused and claim.finding.rule != "unmet-requirement"]


@dataclass
class Planner:
    _facts: Sequence[Snapshot]
    _request: Request
    _resolver: Resolver
    _tried: Collection[Fix]
    _prover: Optional[Prover]
    _conda: Optional[Conda]

    def __post_init__(self) -> None:
        self._known = {finding.message for finding in self._predict(())}
        self._answers: dict[str, Union[list[Change], Unresolved]] = {}
        self._deadline = time.monotonic() + _SECONDS

    def plan(self, findings: Sequence[Finding], say: Callable[[str], None]) -> Plan:
        plan, prover, snapshot = self._search(findings, Plan()), self._prover, self._resolver.snapshot
        if not (prover and (stopping := prover.stoppers(findings)) and prover.stoppers([f for f, _ in plan.left])):
            return plan
        parties = plan.named | ({name for finding in stopping for name in finding.subjects} & snapshot.by_name.keys())

        def failures(fix: Fix) -> Failures:
            if time.monotonic() > self._deadline + _SECONDS:
                raise Unresolved
            return {*map(kind_of, prover.stoppers([it.finding for it in prover.claims_after(self._changes(fix))]))}

        with contextlib.suppress(Unresolved):
            fix = earlier_set(self._resolver, parties, failures, {*map(kind_of, stopping)})
            if fix and fix not in self._tried and not loss(self._changes(fix), snapshot, stopping):
                cleared = tuple((finding, fix) for finding in stopping)
                left = tuple((finding, ()) for finding in findings if finding not in stopping)
                plan = self._by_conda(Plan(tuple(self._changes(fix)), (fix,), cleared, left))
                say(f"No single move mends it, but {fix.summary} pass the check.")
        return plan

    def _search(self, findings: Sequence[Finding], start: Plan) -> Plan:
        """A beam search. Sorting is stable, so of two equal plans the one with the earlier alternatives wins."""
        plans = [start]
        for finding in findings:
            closest = self._nearest(start, finding)
            longer = [each for plan in plans for each in self._extensions(plan, finding, closest)]
            plans = sorted(longer, key=lambda plan: plan.cost)[: _PLANS_KEPT if self._has_time() else 1]
        best = plans[0]
        # The errors that were hidden behind these join the same plan.
        handled = {finding.message for finding, _ in (*best.cleared, *best.left)}
        hidden = [each for each in best.new_errors if each.message not in handled and each.rule != "unmet-requirement"]
        return self._search(hidden, best) if hidden and self._has_time() else best

    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def _nearest(self, plan: Plan, finding: Finding) -> Optional[Fix]:
        def works(pin: str) -> Optional[bool]:
            fix, changes = Fix(install=(pin,)), None
            try:
                if not self._has_time():
                    return False
                changes = self._changes(_together((*plan.fixes, fix)))
                # `_extended` would mend a release that is known to keep the fault by moving the other party too.
                foreseen = self._predict(changes)
                if any(each.rule == finding.rule and {*each.subjects} == {*finding.subjects} for each in foreseen):
                    return False
                return None if self._extended(plan, [finding], fix).side_effect else True
            except Unreachable:
                raise  # A release that cannot be fetched is no reason to take one that lies further away.
            except Unresolved:
                return None if changes is None else False

        with contextlib.suppress(Unreachable):
            for name, upward in self._prover.moves(finding) if self._prover else ():
                package = self._resolver.snapshot.by_name.get(name)
                # A framework's wheels are too large to try one after another.
                if not package or package.variant or name in self._resolver.installed.fixed:
                    continue
                if pin := nearest(self._resolver.uv.only_on(package.index), package, upward, works):
                    return Fix(install=(pin,))
        return None

    def _extensions(self, plan: Plan, finding: Finding, closest: Optional[Fix]) -> Iterator[Plan]:
        reasons = []
        for fix in self._untried(finding, closest):
            try:
                longer = self._by_conda(self._extended(plan, [finding], fix))
                yield replace(longer, cleared=(*plan.cleared, (finding, fix)))
                if fix is closest or not self._has_time():
                    break
            except Unresolved as error:
                if fix is closest or fix in finding.fixes:
                    reasons.append(f"{' '.join(fix.install or fix.uninstall)}: {error}")
        yield replace(plan, left=(*plan.left, (finding, tuple(dict.fromkeys(reasons)))))

    def _untried(self, finding: Finding, closest: Optional[Fix] = None) -> list[Fix]:
        fixes = (closest, *alternatives(finding, self._resolver.snapshot))
        return [fix for fix in fixes if fix and fix not in self._tried]

    def _extended(self, plan: Plan, findings: Sequence[Finding], fix: Fix) -> Plan:
        """The plan with one more fix, and with the fixes for any fault that this would bring in.

        The first of `findings` is the one to clear, and the others are the faults that were brought in on the way.
        """
        finding, fixes = findings[0], (*plan.fixes, fix)
        changes = self._changes(_together(fixes))
        if not changes:
            raise Unresolved("that is what is installed")
        plan = replace(plan, changes=tuple(changes), fixes=fixes)
        mended = [*(each for each, _ in plan.cleared), *findings]
        if lost := loss(changes, self._resolver.snapshot, mended):
            raise Unresolved(lost)
        excused = self._known - {each.message for each in mended}
        known = next((each for each in self._predict(changes) if each.message not in excused), None)
        if not known and self._prover and self._has_time():
            plan = replace(plan, new_errors=tuple(self._prover.new_errors(changes, mended)))
        if (fault := known or plan.side_effect) is None:
            return plan
        for further in self._untried(fault) if len(findings) <= _MOST_FOLLOW_UPS else ():
            with contextlib.suppress(Unresolved):
                longer = None if further in fixes else self._extended(plan, [*findings, fault], further)
                if longer and (known or not longer.side_effect):
                    return longer
        # A release that cannot itself be imported has only hidden the fault.
        if not (known or (fault.breaks and self._prover and self._prover.stoppers([fault]))):
            return plan
        if fault.severity == "warning" and finding.severity == "error" and fault.message != finding.message:
            return replace(plan, left=(*plan.left, (fault, ())))
        raise Unresolved(f"then {fault.message}")

    def _by_conda(self, plan: Plan) -> Plan:
        """The plan as conda's solver would carry it out, which may differ from what was resolved and proven."""
        if not self._conda:
            return plan
        changes, commands = self._conda.solve(plan.changes, plan.named)
        foreseen = {each.message for each in self._predict(plan.changes)}
        errors = (each for each in self._predict(changes) if each.severity == "error")
        if fault := next((each for each in errors if each.message not in foreseen), None):
            raise Unresolved(f"with conda's versions, {fault.message}")
        return replace(plan, changes=changes, conda_commands=commands)

    def _changes(self, fix: Fix) -> list[Change]:
        """From the index of the build that the fix names or the user chose; failing that, from the usual one."""
        if fix.index and not private_index(fix):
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
            return self._resolve(replace(fix, index=index)) if index and not (fix.uninstall or fix.index) else changes
        except Unresolved:
            return changes

    def _resolve(self, fix: Fix) -> list[Change]:
        if (key := repr(fix)) not in self._answers:
            try:
                self._answers[key] = self._resolver.resolve(fix)
            except Unresolved as error:
                self._answers[key] = error
        if isinstance(answer := self._answers[key], Unresolved):
            raise answer
        return answer

    def _predict(self, changes: Sequence[Change]) -> list[Finding]:
        """What the rules and tables say of the versions alone."""
        return worth_fixing(judge([_changed(snapshot, changes) for snapshot in self._facts], self._request))


def _changed(snapshot: Snapshot, changes: Sequence[Change]) -> Snapshot:
    names = {change.name for change in changes}
    packages = [replace(p, overlaps=(), missing_files=()) for p in snapshot.packages if p.name not in names]
    packages += [Package(change.name, change.version) for change in changes if change.version]
    code = tuple(each for each in snapshot.gpu_code if each.package not in names)
    # Faults and a model's obstacles were read from the files of the present versions, so they say nothing of others.
    models = tuple(replace(model, obstacles=()) for model in snapshot.models)
    unread = replace(snapshot, origin="lock", libraries=(), faults=())
    return replace(unread, packages=tuple(packages), gpu_code=code, models=models)


def _together(fixes: Sequence[Fix]) -> Fix:
    indexes = {fix.index for fix in fixes if fix.index}
    if len(indexes) > 1:
        raise Unresolved("the plan already takes its builds from another index")
    install = tuple(dict.fromkeys(word for fix in fixes for word in fix.install))
    uninstall = tuple(dict.fromkeys(word for fix in fixes for word in fix.uninstall))
    return Fix(install=install, uninstall=uninstall, index=next(iter(indexes), None))
