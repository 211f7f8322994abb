"""Searches outward for what works: through a package's releases, or back through the days."""

import contextlib
import datetime
import functools
from collections.abc import Callable, Hashable, Iterator, Set
from typing import Optional, TypeVar

from envcheck._pipeline.progress import tell
from envcheck._resolve.solution import Resolved, solve
from envcheck._resolve.uv import NoSolution, Uv
from envcheck._rules import dotted, release
from envcheck._snapshot import Package

T = TypeVar("T")
Failures = Set[Hashable]
_FARTHEST = 32
_STEP = datetime.timedelta(days=91)


def _first(source: Iterator[T], works: Callable[[T], Optional[bool]]) -> Optional[T]:
    """A candidate that `works` accepts. Steps double until it refuses one no more, and the gap is then halved.

    It answers None for a candidate that cannot be used, and so says nothing of the fault. One that works may lie on
    either side of such a candidate, so the nearer ones are searched first, and then those beyond it.
    """
    seen: list[T] = []
    answer = functools.cache(lambda index: works(seen[index]))
    failed, step = -1, 1
    while True:
        while len(seen) <= failed + step and (more := next(source, None)):
            seen.append(more)
        passed = min(failed + step, len(seen) - 1)
        if passed <= failed:
            return None
        if answer(passed) is False:
            failed, step = passed, step * 2
            continue
        while passed - failed > 1:
            middle = (passed + failed) // 2
            passed, failed = (passed, middle) if answer(middle) is False else (middle, failed)
        if answer(passed):
            return seen[passed]
        failed, step = passed, 1


def nearest(uv: Uv, package: Optional[Package], upward: bool, works: Callable[[str], Optional[bool]]) -> Optional[str]:
    """The pin of the nearest release that `works` accepts."""
    return _first(_releases(uv, package.name, package.version, upward), works) if package and package.version else None


def _releases(uv: Uv, name: str, version: str, upward: bool) -> Iterator[str]:
    """A pin for the last release of each series, from the package's own outward."""
    current = version.partition("+")[0]
    for _ in range(_FARTHEST):
        if upward:
            first = uv.pick(f"{name}>{current}", "--resolution=lowest")
            found = first and uv.pick(f"{name}=={dotted(release(first)[:2])}.*")
        else:
            found = uv.pick(f"{name}<{dotted(release(current)[:2])}")
        if not found or found.partition("+")[0] == current:
            return
        current = found.partition("+")[0]
        yield f"{name}=={current}"


def latest_day(today: Resolved, failures: Callable[[Resolved], Failures], now: Failures) -> Optional[Resolved]:
    """The packages of the latest quarter in which nothing fails."""
    listed, found, failed = today.listed, dict[datetime.date, Resolved](), {datetime.date.max: now}

    def works(day: datetime.date) -> Optional[bool]:
        tell(f"trying the packages as of {day}")
        uv, failed[day] = today.uv.on(day=str(day)), {NoSolution}
        with contextlib.suppress(NoSolution):
            found[day] = Resolved(listed, uv, solve(uv, listed.install, listed.platform))
            if {*found[day].solution.source_only} <= {*today.solution.source_only}:
                failed[day] = failures(found[day])
        # A failure that no later day had may come of going back too far.
        lasts = any(failed[day] & others for later, others in failed.items() if later > day)
        return False if lasts else None if failed[day] else True

    start = datetime.date.fromisoformat(today.uv.as_of) if today.uv.as_of else datetime.date.today()
    day = _first((start - _STEP * (number + 1) for number in range(_FARTHEST)), works)
    return found[day] if day else None
