"""Checks the wheels that one set of requirements would install, and tries the fixes for what they show."""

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
from envcheck._report import Claim, Finding, Fix, Report, count, shell, some
from envcheck._request import Request
from envcheck._resolve.search import nearest
from envcheck._resolve.solution import Resolved, Solution, is_fetched, solve
from envcheck._resolve.uv import NoSolution, Unresolved, Uv
from envcheck._resolve.wheels import wheel_snapshot
from envcheck._rules import is_met, phrased, split_requirement
from envcheck._snapshot import Skipped, Snapshot
from envcheck._sources.locks import Listed, parse_requirement, snapshot_of

_PROVEN = "resolved and checked:"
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
        claims += self._compiled(self.resolved.solution.source_only, snapshot)
        claims = from_own_sources(claims, self._declared.packages)
        return snapshot, replace(report, _claims=tuple(claims), skipped=(*report.skipped, *skipped))

    def check(self, resolved: Resolved) -> tuple[Snapshot, Report]:
        tell(f"fetching and checking {count(len(resolved.solution.pins), 'wheel')}")
        snapshot = wheel_snapshot(resolved, self._request)
        return snapshot, judge([snapshot], self._request)

    def is_proven(self, finding: Finding) -> bool:
        return any(fix.summary == _PROVEN for fix in finding.fixes)

    @functools.cached_property
    def _unbuilt_by_python(self) -> dict[str, set[str]]:
        """For each other Python that the project allows and that has a solution, the packages without a wheel."""
        found = {}
        for python in self.listed.platform.others:
            with contextlib.suppress(NoSolution):
                solution = solve(self._uv.on(python), self.listed.install, replace(self.listed.platform, python=python))
                found[python] = set(solution.source_only)
        return found

    def _with_other_pythons(self, claim: Claim) -> Claim:
        """Names those that have the most wheels, and says how to make an environment with the newest of them."""
        fewest = min(map(len, self._unbuilt_by_python.values()), default=0)
        if not (pythons := [python for python, names in self._unbuilt_by_python.items() if len(names) == fewest]):
            return claim
        make = shell(["uv", "venv", "--python", pythons[-1], f".venv-{pythons[-1]}"])
        fix = Fix(f"write {pythons[-1]} into .python-version, and install into a new environment: {make}")
        message = f"{claim.finding.message}; there are wheels for Python {some(pythons, 9)}"
        return claim.changed(message=message, fixes=(fix, *claim.finding.fixes))

    def _compiled(self, unbuilt: Sequence[str], snapshot: Snapshot) -> Iterator[Claim]:
        """A release that has wheels for some Pythons alone is compiled where it has none."""
        for package in (each for each in snapshot.packages if each.name in unbuilt and each.version):
            if any(package.name not in names for names in self._unbuilt_by_python.values()):
                name, version = package.name, package.version
                near = self._uv.pick(f"{name}>{version}", "--resolution=lowest") or self._uv.pick(f"{name}<{version}")
                fixes = [Fix("the nearest release with a wheel:", (f"{name}=={near}",))] if near else []
                finding = phrased(
                    "compiled-archive", *fixes, who=package, name=name, python=self.listed.platform.python
                )
                yield self._with_other_pythons(Claim(finding, name).changed(location=package.declared_at))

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
        fix = Fix(_PROVEN, (f"{loosened.name}=={version}",)) if loosened and version else None
        finding = phrased("no-solution", path=listed.path, what=what, reason=reason[:600])
        subjects = tuple(dict.fromkeys([*(each.name for each in named), *others]))
        place = (loosened or named[0]).place if named else None
        claim = Claim(finding).changed(subjects=subjects, location=place, fixes=(fix,) if fix else finding.fixes)
        return self._with_other_pythons(claim)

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
            return claim.changed(fixes=(replace(proven, summary=_PROVEN),))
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
