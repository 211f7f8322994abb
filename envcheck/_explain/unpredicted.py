"""The other half of `--confirm`: really imports what was predicted to work, and explains whatever fails."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Union

from envcheck import _pipeline
from envcheck._explain import claims_for
from envcheck._pipeline.confirm import Outcome, confirm, failing_imports, run_code
from envcheck._pipeline.merge import merge
from envcheck._pipeline.scope import apply_ignores
from envcheck._pipeline.summary import report_on
from envcheck._report import Claim, Finding, Fix, Report, Skipped
from envcheck._request import Request
from envcheck._rules import family_of, in_stack, load_rules, mapping, members
from envcheck._snapshot import Package, Snapshot, normalise


def confirmed_check(request: Request) -> Report:
    facts = _pipeline.snapshots(request)
    snapshot = facts[0]
    report = confirm(_pipeline.judge(facts, request), snapshot)
    if snapshot.target:
        return report
    results = list(_trials(snapshot, request, report))
    found = [result for result in results if isinstance(result, Claim)]
    claims = merge([*report._claims, *apply_ignores(found, request.ignore, load_rules(request.rules))])
    skipped = (*report.skipped, *(result for result in results if isinstance(result, Skipped)))
    return report_on(facts, claims, skipped, request.strict)


def _trials(snapshot: Snapshot, request: Request, report: Report) -> Iterator[Union[Claim, Skipped]]:
    broken = {module for finding in report.findings for module in finding.breaks}
    if snapshot.script:
        blamed = (snapshot.by_name.get(name) for finding in report.errors for name in finding.subjects)
        broken |= {module for package in blamed if package for module in package.modules}
    in_use = _in_use(snapshot, request)
    owners = {module: package for module, package in in_use.items() if module.partition(".")[0] not in broken}
    failures = failing_imports(list(owners), snapshot)
    for module, outcome in failures.items():
        yield _failure(outcome, f"import {module}", owners[module], snapshot, module)
    # Without a usable card every kernel fails, for the reason that is already reported.
    if "cuda" not in request.require or any("gpu" in finding.subjects for finding in report.errors):
        return
    working = [package for module, package in owners.items() if module not in failures and package.variant != "cpu"]
    for family, code in mapping("kernels", "kernel", str).items():
        package = next((each for each in members(snapshot, family) if each in working), None)
        if package and not (outcome := run_code(snapshot, code)).worked:
            yield _failure(outcome, f"a small kernel of {package}", package, snapshot)


def _in_use(snapshot: Snapshot, request: Request) -> dict[str, Package]:
    """The installed modules that the program imports, or else the main modules of what is judged."""
    if snapshot.script:
        wanted = set(snapshot.imports.get(snapshot.script, ()))
        owners = {module: package for package in snapshot.packages for module in package.modules if module in wanted}
        parts = (name for name in (snapshot.coverage.modules if snapshot.coverage else ()) if "__main__" not in name)
        return owners | {name: owners[top] for name in parts if (top := name.partition(".")[0]) in owners}
    names = {*request.only, *map(normalise, request.only)}
    named = (each for each in snapshot.packages if names & {each.name, family_of(each.name), *each.modules})
    packages = named if names else (each for each in snapshot.packages if in_stack(each.name))
    return {module: package for package in packages for module in package.modules[:1] if module in snapshot.imports}


def _failure(outcome: Outcome, what: str, package: Package, snapshot: Snapshot, *breaks: str) -> Union[Claim, Skipped]:
    if outcome.worked is None:
        return Skipped(what, f"it {outcome.text}", asked=True)
    seen = f"{what} {outcome.text}"
    explained = (each.finding for each in claims_for(io.BytesIO(outcome.errors.encode()), snapshot))
    fix = Fix(f"run it yourself with {snapshot.python.executable} to see the whole error")
    unexplained = Finding("failed-import" if breaks else "gpu-unusable", "error", seen, (package.name,), fixes=(fix,))
    finding = next((each for each in explained if each.severity == "error"), unexplained)
    evidence = (f"found by running: {seen}", *finding.evidence) if finding is not unexplained else ()
    return Claim(replace(finding, breaks=breaks, evidence=evidence), package.name, finding.message, asked=True)
