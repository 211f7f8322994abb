"""Where no single move mends an environment: the packages of an earlier day."""

from collections.abc import Callable, Sequence
from typing import Optional

from envcheck._checks.faults import declared
from envcheck._repair.changes import Change
from envcheck._repair.proof import Prover, kind_of, stoppers
from envcheck._repair.resolver import Resolver
from envcheck._report import Finding, Fix
from envcheck._resolve.search import Failures, latest_day
from envcheck._resolve.solution import Resolved, solve
from envcheck._rules import rows
from envcheck._snapshot import Coverage, Location, Snapshot
from envcheck._sources.locks import Entry, Install, Listed, Platform


def earlier_set(
    resolver: Resolver,
    prover: Prover,
    changes: Callable[[Fix], list[Change]],
    stopping: Sequence[Finding],
    added: set[str],
) -> Optional[Fix]:
    """`added` are the packages that the environment lacks. Raises `Unresolved` if not even today's set exists."""
    snapshot, uv, fixed, place = resolver.snapshot, resolver.uv, resolver.unlisted, Location("", 0)
    present = {name: (each.version or "").partition("+")[0] for name, each in resolver.installed.packages.items()}
    parties = {name for finding in stopping for name in finding.subjects} & present.keys()
    roots = _roots(snapshot) | parties | added | {*filter(uv.pick, rows("locks", "preinstalled", str))}
    entries = [Entry(name, "", place, is_direct=name in fixed) for name in sorted(roots | fixed)]
    # No package moves forward, so one that the user keeps at an older release stays there.
    install = Install(entries, [Entry(name, f"<={version}", place) for name, version in present.items()])
    platform = Platform(snapshot.os, snapshot.cpu, snapshot.python.version or "", None)

    def fix_for(day: Resolved) -> Fix:
        """The day's releases of what is installed, and of what those releases then need."""

        def pinning(names: set[str]) -> Fix:
            moved = (pin for pin in day.solution.pins.items() if pin[0] in names and pin not in present.items())
            return Fix(f"the packages as of {day.uv.as_of}", tuple(map("==".join, moved)))

        names = roots | present.keys()
        return pinning(names | {change.name for change in changes(pinning(names))})

    def failures(day: Resolved) -> Failures:
        return {*map(kind_of, stoppers(prover.claims_after(changes(fix_for(day)))))}

    today = Resolved(Listed("the environment", install, platform, None), uv, solve(uv, install, platform))
    day = latest_day(today, failures, {*map(kind_of, stopping)})
    return day and fix_for(day)


def _roots(snapshot: Snapshot) -> set[str]:
    """The packages that the program loads, without those that it gets only as another one's requirement."""
    named = {module.partition(".")[0] for module in (snapshot.coverage or Coverage()).modules}
    loaded = named.union(snapshot.imports.get(snapshot.script or "", ()))
    used = [package for package in snapshot.packages if loaded & set(package.modules)]
    required = {name for package in used for name in declared(package)}
    return {package.name for package in used if package.name not in required or named & set(package.modules)}
