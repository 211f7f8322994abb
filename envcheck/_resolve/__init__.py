"""`--resolve`: checks the wheels that a dependency file would install, and then the fixes for what they show."""

import contextlib
import functools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Optional

from envcheck._errors import InputError
from envcheck._packages.origins import plain_address
from envcheck._pipeline import judge
from envcheck._pipeline.own_sources import from_own_sources
from envcheck._pipeline.progress import tell
from envcheck._pipeline.summary import report_on
from envcheck._report import SEVERITIES, Claim, Finding, Fix, Report, count, shell, some
from envcheck._request import Request
from envcheck._resolve.solution import Solution, is_fetched, nearest, solve, uv_for
from envcheck._resolve.uv import NoSolution, Unreachable, Unresolved
from envcheck._resolve.wheels import wheel_snapshot
from envcheck._rules import is_met, phrased, split_requirement
from envcheck._snapshot import Skipped, Snapshot
from envcheck._sources.locks import Listed, read_locks, snapshot_of
from envcheck._sources.locks.entries import parse_requirement
from envcheck._sources.target import load_target

_MOST_PROVEN = 3  # Findings whose fixes are tried, for one set of packages.


def resolved_check(request: Request) -> Report:
    facts: list[Snapshot] = []
    claims: list[Claim] = []
    skipped: list[Skipped] = []
    for listed in read_locks(request.locks, list(map(load_target, request.target)), request.extras):
        try:
            snapshot, report = _Trial(listed, request).run()
        except Unreachable as error:
            raise InputError(f"cannot resolve {listed.path}: {error}") from None
        facts.append(snapshot)
        claims += report._claims
        skipped += report.skipped
    unique = {(claim.finding.message, claim.finding.location): claim for claim in claims}.values()
    ordered = sorted(unique, key=lambda claim: SEVERITIES.index(claim.finding.severity))
    return report_on(facts, ordered, tuple(dict.fromkeys(skipped)), request.strict)


class _Trial:
    def __init__(self, listed: Listed, request: Request) -> None:
        self._listed = listed
        # A script that lists its own dependencies is also the program.
        is_script = listed.path.endswith(".py") and not listed.path.endswith("setup.py") and not request.program
        self._request = replace(request, script=listed.path) if is_script else request
        self._uv = uv_for(listed, request.as_of)
        self._declared = snapshot_of(listed)
        # The releases in use: first as the file asks for them, and then as they were resolved.
        self._in_use = {entry.name: entry.specifier for entry in listed.install.entries}

    def run(self) -> tuple[Snapshot, Report]:
        tell(f"resolving {self._listed.path} for Python {self._listed.platform.python}")
        rivals = " and then ".join(plain_address(url) for url in self._uv.settings.order() if self._uv.settings.rivals)
        skipped = [Skipped("whether pip or uv installs it", f"their indexes differ; asked {rivals}")] if rivals else []
        self._uv.check_access([each.name for each in self._listed.install.entries if is_fetched(each)])
        try:
            solution = solve(self._uv, self._listed.install, self._listed.platform)
            snapshot, report = self._check(self._listed, solution)
        except NoSolution as error:
            snapshot = replace(self._declared, skipped=())
            return snapshot, report_on([snapshot], [self._no_solution(str(error))], tuple(skipped), False)
        self._in_use = {each.name: f"=={(each.version or '').partition('+')[0]}" for each in snapshot.packages}
        undated = sorted(self._uv.undated & self._in_use.keys())
        skipped += [Skipped(f"--as-of for {name}", "its index gives no dates", asked=True) for name in undated]
        claims = from_own_sources(report._claims, self._declared.packages)
        errors = [claim for claim in claims if claim.finding.severity == "error"][:_MOST_PROVEN]
        claims = [self._with_proven_fix(each, snapshot, report) if each in errors else each for each in claims]
        claims = from_own_sources([*claims, *self._compiled(solution.source_only, snapshot)], self._declared.packages)
        return snapshot, replace(report, _claims=tuple(claims), skipped=(*report.skipped, *skipped))

    def _check(self, listed: Listed, solution: Solution) -> tuple[Snapshot, Report]:
        tell(f"fetching and checking {count(len(solution.pins), 'wheel')}")
        snapshot = wheel_snapshot(self._uv, listed, solution, self._request)
        return snapshot, judge([snapshot], self._request)

    @functools.cached_property
    def _unbuilt_by_python(self) -> dict[str, set[str]]:
        """For each other Python that the project allows and that has a solution, the packages without a wheel."""
        found, (_, install, platform, _) = {}, self._listed
        for python in platform.others:
            with contextlib.suppress(Unresolved, InputError):
                found[python] = set(solve(self._uv.on(python), install, replace(platform, python=python)).source_only)
        return found

    def _with_other_pythons(self, claim: Claim) -> Claim:
        """Names those that have the most wheels, and says how to make an environment with the newest of them."""
        unbuilt = {python: len(names) for python, names in self._unbuilt_by_python.items() if claim.victim not in names}
        if not (pythons := [python for python, number in unbuilt.items() if number == min(unbuilt.values())]):
            return claim
        make = shell(["uv", "venv", "--python", pythons[-1], f".venv-{pythons[-1]}"])
        fix = Fix(f"write {pythons[-1]} into .python-version, and install into a new environment: {make}")
        message = f"{claim.finding.message}; there are wheels for Python {some(pythons, 9)}"
        return claim.changed(message=message, fixes=(fix, *claim.finding.fixes))

    def _compiled(self, unbuilt: Sequence[str], snapshot: Snapshot) -> Iterator[Claim]:
        """A release that has wheels for some Pythons alone is compiled where it has none."""
        for package in (each for each in snapshot.packages if each.name in unbuilt and each.version):
            if any(package.name not in names for names in self._unbuilt_by_python.values()):
                name, version, python = package.name, package.version, self._listed.platform.python
                near = self._uv.pick(f"{name}>{version}", "--resolution=lowest") or self._uv.pick(f"{name}<{version}")
                fixes = [Fix("the nearest release with a wheel:", (f"{name}=={near}",))] if near else []
                finding = phrased("compiled-archive", *fixes, who=package, name=name, python=python)
                yield self._with_other_pythons(Claim(finding, name).changed(location=package.declared_at))

    def _solve(self, listed: Listed) -> Solution:
        """For a changed file. Raises `Unresolved` also if a package would give way to another of its name."""
        solution = solve(self._uv, listed.install, listed.platform)
        for name, version in solution.pins.items():
            if not is_met(version, before := self._in_use.get(name, "")):
                self._uv.check_is_same_project(name, before, version)
        return solution

    def _no_solution(self, reason: str) -> Claim:
        listed = self._listed
        named = [each for each in listed.install.entries if re.search(rf"(?<![\w-]){each.name}(?![\w-])", reason)]
        others = re.findall(r"depends on ([\w.-]+)", reason)
        lacking = re.search(r"([\w.-]+)\S* has no wheels with a matching", reason)
        python = f"Python {listed.platform.python} on {listed.platform}"
        what = lacking and f"{lacking[0].split()[0]} has no wheel for {python}"
        candidates = (each for each in reversed(named) if each.specifier)
        loosened = next((each for each in candidates if self._works(Fix(install=(each.name,)))), None)
        version = loosened and self._solve(self._with(Fix(install=(loosened.name,)))).pins.get(loosened.name)
        fix = Fix("resolved and checked:", (f"{loosened.name}=={version}",)) if loosened and version else None
        finding = phrased("no-solution", path=listed.path, what=what, reason=reason[:600])
        subjects = tuple(dict.fromkeys([*(each.name for each in named), *others]))
        place = (loosened or named[0]).place if named else None
        claim = Claim(finding).changed(subjects=subjects, location=place, fixes=(fix,) if fix else finding.fixes)
        return self._with_other_pythons(claim)

    def _with(self, fix: Fix) -> Listed:
        install = self._listed.install
        added = [parse_requirement(text, install.entries[0].place) for text in fix.install]
        replaced = {entry.name for entry in added} | {split_requirement(text)[0] for text in fix.uninstall}
        # A package keeps its extras, and the place that it comes from.
        for number, new in enumerate(added):
            old = next((each for each in install.entries if each.name == new.name and not each.conda), new)
            added[number] = replace(new, extras=new.extras | old.extras, origin=old.origin, is_direct=old.is_direct)
        kept = [entry for entry in install.entries if entry.name not in replaced]
        return self._listed._replace(install=replace(install, entries=[*kept, *added]))

    def _works(self, fix: Fix, others: Collection[Finding] = ()) -> Optional[bool]:
        """Whether the file has no error but these others with the fix. None if it cannot be installed with it."""
        tell(f"trying {' '.join(fix.install)}")
        try:
            changed = self._with(fix)
            report = self._check(changed, self._solve(changed))[1]
        except (Unresolved, InputError):
            return None
        if any(each.what == split_requirement(word)[0] for each in report.skipped for word in fix.install):
            return None  # That release has no wheel, so nothing of it was read.
        return {(each.rule, each.symptom) for each in report.errors} <= {(each.rule, each.symptom) for each in others}

    def _with_proven_fix(self, claim: Claim, snapshot: Snapshot, report: Report) -> Claim:
        if proven := next(self._candidates(claim, snapshot, report), None):
            return claim.changed(fixes=(replace(proven, summary="resolved and checked:"),))
        return claim.with_evidence("no fix below was seen to work")

    def _candidates(self, claim: Claim, snapshot: Snapshot, report: Report) -> Iterator[Fix]:
        """Those that work: the finding's own, and then the nearest release of either party."""
        others = [each for each in report.errors if each.message != claim.finding.message]
        works = functools.partial(self._works, others=others)
        in_file = {None, *(package.index for package in self._declared.packages)}
        yield from (fix for fix in claim.finding.fixes if fix.install and fix.index in in_file and works(fix))
        for fault in claim.faults[:1]:
            for file, upward in ((fault.provider, False), (fault.needer, True)):
                package = snapshot.by_name.get((file and file.package) or "")
                if pin := nearest(self._uv, package, upward, lambda pin: works(Fix(install=(pin,)))):
                    yield Fix(install=(pin,))
