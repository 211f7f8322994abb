"""Where no single move mends an environment: the packages of an earlier day, for this Python or an older one."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Optional

from envcheck._checks.faults import declared
from envcheck._repair.changes import Change
from envcheck._repair.proof import Prover, kind_of, stoppers
from envcheck._repair.resolver import Resolver
from envcheck._report import Finding, Fix, installer_command, shell
from envcheck._request import Request
from envcheck._resolve.search import Failures, latest_day
from envcheck._resolve.solution import Resolved, Solution, solve
from envcheck._resolve.trial import Trial
from envcheck._resolve.uv import NoSolution, Unreachable, Unresolved
from envcheck._rules import dotted, release, rows
from envcheck._snapshot import Location, Package, Snapshot
from envcheck._sources.locks import Listed
from envcheck._sources.locks.entries import Entry, Install
from envcheck._sources.locks.markers import Platform


class EarlierDay:
    def __init__(self, request: Request, resolver: Resolver, prover: Prover, changes: Callable[[Fix], list[Change]]):
        self._request, self._resolver, self._prover, self._changes = request, resolver, prover, changes
        self._snapshot = resolver.snapshot
        self._python = dotted(release(self._snapshot.python.version)[:2])

    def search(self, stopping: Sequence[Finding], added: set[str]) -> Optional[Resolved]:
        """`added` are packages that the environment lacks, and that the plan so far would install."""
        snapshot, place, fixed, uv = self._snapshot, Location("", 0), self._resolver.unlisted, self._resolver.uv
        parties = {name for finding in stopping for name in finding.subjects} & snapshot.by_name.keys()
        roots = (_roots(snapshot) | parties | added | {*filter(uv.pick, rows("locks", "preinstalled", str))}) - fixed
        entries = [Entry(name, "", place, is_direct=name in fixed) for name in sorted(roots | fixed)]
        # No package moves forward, so what the user has pinned to an older release stays.
        caps = [Entry(p.name, f"<={_public(p)}", place) for p in self._resolver.installed.packages.values()]
        platform = Platform(snapshot.os, snapshot.cpu, self._python, self._python)
        listed = Listed("the environment", Install(entries, caps), platform, None)
        try:
            today = Resolved(listed, uv, solve(uv, listed.install, platform))
        except NoSolution:
            today = Resolved(listed, uv, Solution({}, ()))
        return latest_day(today, self._failures, {*map(kind_of, stopping)})

    def is_for_this_python(self, resolved: Resolved) -> bool:
        return resolved.listed.platform.python == self._python

    def fix_for(self, resolved: Resolved) -> Fix:
        """Of that day's set, what is installed in another release, and what those releases then need."""
        pins, present = resolved.solution.pins, self._snapshot.by_name
        wanted = {entry.name for entry in resolved.listed.install.entries}

        def pinning(names: set[str]) -> Fix:
            moved = (name for name in pins if name in names and pins[name] != _public(present.get(name)))
            return Fix(f"the packages as of {resolved.uv.as_of}", tuple(f"{name}=={pins[name]}" for name in moved))

        needed = {change.name for change in self._changes(pinning(wanted | present.keys()))}
        return pinning(wanted | present.keys() | needed)

    def _failures(self, resolved: Resolved) -> Failures:
        try:
            if self.is_for_this_python(resolved):
                claims = self._prover.claims_after(self._changes(self.fix_for(resolved)))
            else:
                claims = [*Trial(resolved.listed, self._request, resolved.uv).check(resolved)[1]._claims]
        except Unreachable:
            raise
        except Unresolved:
            return {NoSolution}
        return {*map(kind_of, stoppers(claims))}

    def new_environment(self, resolved: Resolved) -> Iterator[str]:
        """The lines that tell how to make it."""
        python, pins, day = resolved.listed.platform.python, resolved.solution.pins, resolved.uv.as_of
        folder = f"{self._snapshot.python.prefix}-py{python}"
        executable = os.path.join(folder, *(("Scripts", "python.exe") if os.name == "nt" else ("bin", "python")))
        for name, version in pins.items():
            if (old := self._snapshot.by_name.get(name)) and version != _public(old):
                resolved.uv.check_is_same_project(name, f"=={_public(old)}", version)
        words = [*(f"{name}=={version}" for name, version in pins.items()), *resolved.solution.source_only]
        yield f"The packages as of {day} pass the check. They have wheels for Python {python}, not for {self._python}."
        yield "These commands make a new environment with them, and leave this one as it is:"
        yield "  " + shell(["uv", "venv", "--python", python, folder])
        yield "  " + shell([*installer_command("install", "uv", executable), *words])
        yield ""


def _public(package: Optional[Package]) -> str:
    return ((package and package.version) or "").partition("+")[0]


def _roots(snapshot: Snapshot) -> set[str]:
    """The packages that the program loads, without those that it gets only as another one's requirement."""
    loaded = set(snapshot.imports.get(snapshot.script or "", ()))
    named = {module.partition(".")[0] for module in (snapshot.coverage.modules if snapshot.coverage else ())}
    used = [package for package in snapshot.packages if (loaded | named) & set(package.modules)]
    required = {name for package in used for name in declared(package)}
    return {package.name for package in used if package.name not in required or named & set(package.modules)}
