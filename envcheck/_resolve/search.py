"""Searches outward for what works, as through the releases of a package."""

import functools
from collections.abc import Callable, Iterator
from typing import Optional, TypeVar

from envcheck._resolve.uv import Uv
from envcheck._rules import dotted, release
from envcheck._snapshot import Package

T = TypeVar("T")
_FARTHEST = 32


def first_working(source: Iterator[T], works: Callable[[T], Optional[bool]]) -> Optional[T]:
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
    return (
        first_working(_releases(uv, package.name, package.version, upward), works)
        if package and package.version
        else None
    )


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
