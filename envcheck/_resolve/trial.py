"""Checks the wheels that one set of requirements would install, and tries the fixes for what they show."""

import functools
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Optional

from envcheck._errors import InputError
from envcheck._packages.origins import plain_address
from envcheck._pipeline import judge
from envcheck._pipeline.own_sources import from_own_sources
from envcheck._pipeline.progress import tell
from envcheck._pipeline.summary import report_on
from envcheck._report import Claim, Finding, Fix, Report, count, some
from envcheck._request import Request
from envcheck._resolve.archives import Archive
from envcheck._resolve.search import for_pythons, nearest
from envcheck._resolve.solution import Resolved, Solution, is_fetched, solve
from envcheck._resolve.uv import NoSolution, Unresolved, Uv
from envcheck._resolve.wheels import wheel_snapshot
from envcheck._rules import is_met, phrased, split_requirement
from envcheck._snapshot import Skipped, Snapshot
from envcheck._sources.locks import Listed, snapshot_of
from envcheck._sources.locks.entries import parse_requirement

PROVEN = "resolved and checked:"
_UNBUILT = ("compiled", "placeholder")
_MOST_PROVEN = 3  # Findings whose fixes are tried, for one set of packages.


class Trial:
    def __init__(self, listed: Listed, request: Request, uv: Uv) -> None:
        self.listed, self._uv = listed, uv
        # A script that lists its own dependencies is also the program.
        is_script = listed.path.endswith(".py") and not listed.path.endswith("setup.py") and not request.program
        self._request = replace(request, script=listed.path) if is_script else request
        self._declared, self._refusal = snapshot_of(listed), ""
        # The releases in use: first as the file asks for them, and then as they were resolved.
        self._in_use = {entry.name: entry.specifier for entry in listed.install.entries}

    def changed(self, fix: Fix) -> "Trial":
        return Trial(self._with(fix), self._request, self._uv)

    @functools.cached_property
    def resolved(self) -> Optional[Resolved]:
        try:
            return Resolved(self.listed, self._uv, solve(self._uv, self.listed.install, self.listed.platform))
        except NoSolution as error:
            self._refusal = str(error)
            return None

    @functools.cached_property
    def result(self) -> tuple[Snapshot, Report]:
        tell(f"resolving {self.listed.path} for Python {self.listed.platform.python}")
        rivals = " and then ".join(plain_address(url) for url in self._uv.settings.order() if self._uv.settings.rivals)
        skipped = [Skipped("whether pip or uv installs it", f"their indexes differ; asked {rivals}")] if rivals else []
        self._uv.check_access([each.name for each in self.listed.install.entries if is_fetched(each)])
        if not self.resolved:
            snapshot = replace(self._declared, skipped=())
            return snapshot, report_on([snapshot], [self._no_solution(self._refusal)], tuple(skipped), False)
        snapshot, report = self.check(self.resolved)
        self._in_use = {each.name: f"=={(each.version or '').partition('+')[0]}" for each in snapshot.packages}
        undated = sorted(self._uv.undated & self._in_use.keys())
        skipped += [Skipped(f"--as-of for {name}", "its index gives no dates", asked=True) for name in undated]
        claims = from_own_sources(report._claims, self._declared.packages)
        errors = [claim for claim in claims if claim.finding.severity == "error"][:_MOST_PROVEN]
        claims = [self._with_proven_fix(each, snapshot, report) if each in errors else each for each in claims]
        solution, blamed = self.resolved.solution, {claim.victim for claim in errors}
        unbuilt = (each for each in solution.archives if each.state in _UNBUILT)
        claims += (self._unbuilt(each, snapshot, solution) for each in unbuilt if each.name not in blamed)
        claims = from_own_sources(claims, self._declared.packages)
        return snapshot, replace(report, _claims=tuple(claims), skipped=(*report.skipped, *skipped))

    def check(self, resolved: Resolved) -> tuple[Snapshot, Report]:
        tell(f"fetching and checking {count(len(resolved.solution.pins), 'wheel')}")
        snapshot = wheel_snapshot(resolved, self._request)
        return snapshot, judge([snapshot], self._request)

    def _other_pythons(self, unbuilt: set[str]) -> str:
        """Those that the project allows, and for which all but the `unbuilt` packages have wheels."""
        others = for_pythons(self._uv, self.listed, self.listed.platform.others, unbuilt)
        return some((each.listed.platform.python for each in others), 9)

    def _unbuilt(self, archive: Archive, snapshot: Snapshot, solution: Solution) -> Claim:
        name, version, state = archive
        pythons = self._other_pythons({*solution.source_only} - {name})
        near = self._uv.pick(f"{name}>{version}", "--resolution=lowest") or self._uv.pick(f"{name}<{version}")
        fixes = [Fix(install=(f"{name}=={near}",))] if near and state == "compiled" else []
        finding = phrased(f"{state}-archive", *fixes, name=name, version=version, python=self.listed.platform.python)
        remarks = [f"the nearest release with a wheel is {near}"] * len(fixes)
        remarks += [f"it has wheels for Python {pythons}"] if pythons else []
        place = snapshot.by_name[name].declared_at
        return Claim(finding, name).changed(message="; ".join([finding.message, *remarks]), location=place)

    def _solve(self, listed: Listed) -> Solution:
        """For a changed file. Raises `Unresolved` also if a package would give way to another of its name."""
        solution = solve(self._uv, listed.install, listed.platform)
        for name, version in solution.pins.items():
            if not is_met(version, before := self._in_use.get(name, "")):
                self._uv.check_is_same_project(name, before, version)
        return solution

    def _no_solution(self, reason: str) -> Claim:
        listed = self.listed
        named = [each for each in listed.install.entries if re.search(rf"(?<![\w-]){each.name}(?![\w-])", reason)]
        others = re.findall(r"depends on ([\w.-]+)", reason)
        lacking = re.search(r"([\w.-]+)\S* has no wheels with a matching", reason)
        python = f"Python {listed.platform.python} on {listed.platform}"
        what = lacking and f"{lacking[0].split()[0]} has no wheel for {python}"
        candidates = (each for each in reversed(named) if each.specifier)
        loosened = next((each for each in candidates if self._works(Fix(install=(each.name,)))), None)
        version = loosened and self._solve(self._with(Fix(install=(loosened.name,)))).pins.get(loosened.name)
        fix = Fix(PROVEN, (f"{loosened.name}=={version}",)) if loosened and version else None
        fixes = [fix] if fix else []
        if pythons := self._other_pythons(set()):
            what = f"{what or f'it has no solution for {python}'}; it can be installed for Python {pythons}"
            fixes.insert(0, Fix("use one of those Pythons, and name it in .python-version"))
        finding = phrased("no-solution", path=listed.path, what=what, reason=reason[:600])
        subjects = tuple(dict.fromkeys([*(each.name for each in named), *others]))
        place = (loosened or named[0]).place if named else None
        return Claim(finding).changed(subjects=subjects, location=place, fixes=tuple(fixes) or finding.fixes)

    def _with(self, fix: Fix) -> Listed:
        install = self.listed.install
        added = [parse_requirement(text, install.entries[0].place) for text in fix.install]
        replaced = {entry.name for entry in added} | {split_requirement(text)[0] for text in fix.uninstall}
        # A package keeps its extras, and the place that it comes from.
        for number, new in enumerate(added):
            old = next((each for each in install.entries if each.name == new.name and not each.conda), new)
            added[number] = replace(new, extras=new.extras | old.extras, origin=old.origin, is_direct=old.is_direct)
        kept = [entry for entry in install.entries if entry.name not in replaced]
        return self.listed._replace(install=replace(install, entries=[*kept, *added]))

    def _works(self, fix: Fix, others: Collection[Finding] = ()) -> Optional[bool]:
        """Whether the file has no error but these others with the fix. None if it cannot be installed with it."""
        tell(f"trying {' '.join(fix.install)}")
        try:
            changed = self._with(fix)
            report = self.check(Resolved(changed, self._uv, self._solve(changed)))[1]
        except (Unresolved, InputError):
            return None
        if any(each.what == split_requirement(word)[0] for each in report.skipped for word in fix.install):
            return None  # That release has no wheel, so nothing of it was read.
        return {(each.rule, each.symptom) for each in report.errors} <= {(each.rule, each.symptom) for each in others}

    def _with_proven_fix(self, claim: Claim, snapshot: Snapshot, report: Report) -> Claim:
        if proven := next(self._candidates(claim, snapshot, report), None):
            return claim.changed(fixes=(replace(proven, summary=PROVEN),))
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
