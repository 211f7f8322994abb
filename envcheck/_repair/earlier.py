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
    snapshot, fixed, place = resolver.snapshot, resolver.unlisted, Location("", 0)
    present = {name: (each.version or "").partition("+")[0] for name, each in resolver.installed.packages.items()}
    roots, failed = _roots(snapshot).union(named, rows("locks", "preinstalled", str)), {date.max: now}
    # No package moves forward, so one that the user keeps at an older release stays there.
    caps = [Entry(name, f"<={version}", place) for name, version in present.items()]
    platform, fixes = Platform(snapshot.os, snapshot.cpu, snapshot.python.version or "", None), dict[date, Fix]()

    def works(day: date) -> Optional[bool]:
        tell(f"trying the packages as of {day}")
        uv, failed[day] = resolver.uv.on(day=str(day)), {NoSolution}
        staying = fixed | {name for name in roots - named if not uv.pick(name)}  # They had no wheel on that day.
        entries = [Entry(name, "", place, is_direct=name in staying) for name in sorted(roots | fixed)]
        with contextlib.suppress(NoSolution):
            pins = solve(uv, Install(entries, caps), platform).pins
            # What is new in that set is left to the resolver, since it may serve another build than the installed one.
            moved = tuple(f"{n}=={v}" for n, v in pins.items() if n in roots | present.keys() and v != present.get(n))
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
