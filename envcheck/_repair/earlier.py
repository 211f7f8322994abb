"""Where no single move mends an environment: the packages of an earlier day."""

import contextlib
from collections.abc import Callable, Hashable, Set
from datetime import date, timedelta
from typing import Optional

from envcheck._checks.faults import declared
from envcheck._pipeline.progress import tell
from envcheck._repair.resolver import Resolver
from envcheck._report import Fix
from envcheck._resolve.solution import first_working, solve
from envcheck._resolve.uv import NoSolution
from envcheck._rules import rows
from envcheck._snapshot import Coverage, Location, Snapshot
from envcheck._sources.locks import Entry, Install, Platform

Failures = Set[Hashable]
_STEP, _MOST_STEPS = timedelta(days=91), 32


def earlier_set(resolver: Resolver, named: set[str], judge: Callable[[Fix], Failures], now: Failures) -> Optional[Fix]:
    """The packages of the latest quarter with which nothing fails. The `named` ones count beside the program's."""
    snapshot, uv, fixed, place = resolver.snapshot, resolver.uv, resolver.unlisted, Location("", 0)
    present = {name: (each.version or "").partition("+")[0] for name, each in resolver.installed.packages.items()}
    roots = _roots(snapshot) | named | {*filter(uv.pick, rows("locks", "preinstalled", str))}
    entries = [Entry(name, "", place, is_direct=name in fixed) for name in sorted(roots | fixed)]
    # No package moves forward, so one that the user keeps at an older release stays there.
    install = Install(entries, [Entry(name, f"<={version}", place) for name, version in present.items()])
    platform = Platform(snapshot.os, snapshot.cpu, snapshot.python.version or "", None)
    unbuilt, failed, fixes = solve(uv, install, platform).source_only, {date.max: now}, dict[date, Fix]()

    def works(day: date) -> Optional[bool]:
        tell(f"trying the packages as of {day}")
        failed[day] = {NoSolution}
        with contextlib.suppress(NoSolution):
            pins, source_only = solve(uv.on(day=str(day)), install, platform)
            # What is new in that set is left to the resolver, since it may serve another build than the installed one.
            moved = tuple(f"{n}=={v}" for n, v in pins.items() if n in roots | present.keys() and v != present.get(n))
            if set(source_only) <= set(unbuilt):
                failed[day] = judge(fixes.setdefault(day, Fix(f"the packages as of {day}", moved)))
        # A failure that no later day had may come of going back too far.
        lasts = any(failed[day] & others for later, others in failed.items() if later > day)
        return False if lasts else None if failed[day] else True

    day = first_working((date.today() - _STEP * (number + 1) for number in range(_MOST_STEPS)), works)
    return fixes[day] if day else None


def _roots(snapshot: Snapshot) -> set[str]:
    """The packages that the program loads, without those that it gets only as another one's requirement."""
    named = {module.partition(".")[0] for module in (snapshot.coverage or Coverage()).modules}
    loaded = named.union(snapshot.imports.get(snapshot.script or "", ()))
    used = [package for package in snapshot.packages if loaded & set(package.modules)]
    required = {name for package in used for name in declared(package)}
    return {package.name for package in used if package.name not in required or named & set(package.modules)}
