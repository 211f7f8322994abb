"""The environment at one moment of a repair, and whether a change did it any good."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Optional

from envcheck._checks.faults import declared
from envcheck._pipeline import judge, snapshots
from envcheck._pipeline.confirm import confirm, failing_imports, suspects
from envcheck._record import Record
from envcheck._repair.plan import worth_fixing
from envcheck._repair.projects import project_of
from envcheck._repair.proof import stops
from envcheck._repair.resolver import with_own_indexes
from envcheck._report import Finding, Fix, Report
from envcheck._request import Request
from envcheck._snapshot import Snapshot

_MOST_WATCHED = 20


class State(Record):
    facts: list[Snapshot]
    report: Report
    surprises: Mapping[str, str]  # Imports that no finding says will fail, and how they really do.
    fixes: tuple[Fix, ...] = ()  # Those that were applied on the way to it.

    @property
    def snapshot(self) -> Snapshot:
        return self.facts[0]

    @property
    def findings(self) -> list[Finding]:
        return worth_fixing(self.report)

    @property
    def broken(self) -> dict[str, Finding]:
        return {module: finding for finding in reversed(self.findings) for module in self._suspects(finding)}

    def working_imports(self, changed: set[str]) -> set[str]:
        """Of the changed packages and those that use them, the main modules that really import now."""
        packages = self.snapshot.packages
        touched = {module for package in packages if package.name in changed for module in package.modules}
        imports = self.snapshot.imports
        mains = {module: package for package in packages for module in package.modules[:1] if module not in self.broken}
        # A check of one program records the imports of only what it reaches, so declared requirements count too.
        reached = {module for module in mains if touched & {module, *imports.get(module, ())}}
        bound = {module for module, package in mains.items() if changed & declared(package).keys()}
        affected = [module for module in mains if module in reached | bound][:_MOST_WATCHED]
        return set(affected) - failing_imports(affected, self.snapshot).keys()

    def still_has(self, finding: Finding, before: "State") -> bool:
        """Compares id, symptom and parties, because the message changes with the versions that it names."""
        alike = (each for each in self.findings if each.rule == finding.rule)
        same = any(each.symptom == finding.symptom and {*each.subjects} == {*finding.subjects} for each in alike)
        return same or any(module in self.surprises for module in before._suspects(finding))

    def _suspects(self, finding: Finding) -> list[str]:
        return [module for claim in self.report._claims if claim.finding == finding for module in suspects(claim)]

    def verdict(self, start: "State") -> Report:
        """The report, with a finding for each import that a change should have mended and did not."""
        causes = start.broken
        known = [(causes[name], f"import {name} still {how}") for name, how in self.surprises.items() if name in causes]
        failures = (Finding("failed-import", cause.severity, message, cause.subjects) for cause, message in known)
        return replace(self.report, findings=(*failures, *self.report.findings))


def is_live(request: Request) -> bool:
    return not (request.snapshot or request.locks or request.image)


def examine(request: Request, start: Optional[State] = None, working: Collection[str] = ()) -> State:
    """Check, and then really import what was broken at the start and now seems whole, and what was `working`."""
    facts = snapshots(replace(request, cache=False) if start else request)
    if is_live(request):
        project = project_of(facts[0].python)
        facts = [with_own_indexes(each, project.folder if project else None) for each in facts]
    report = judge(facts, request)
    report = replace(report, strict=report.strict or any(map(stops, report._claims)))  # A warning may be a failure.
    state = State(facts, confirm(report, facts[0]) if request.confirm else report, {})
    if start is None or state.snapshot.target:
        return state
    tops = {module for package in state.snapshot.packages for module in package.modules}
    removed = {module for package in start.snapshot.packages for module in package.modules} - tops
    mended = [module for module in start.broken.keys() - state.broken.keys() if module.partition(".")[0] not in removed]
    failing = failing_imports(sorted({*mended, *(set(working) - removed)}), state.snapshot)
    return replace(state, surprises={name: each.text for name, each in failing.items() if each.worked is False})
