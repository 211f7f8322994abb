"""Finds the nearest series of a package in which a fault is gone, with few trials."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from envcheck._resolve.uv import Unresolved, Uv
from envcheck._rules.versions import dotted, release

_FARTHEST = 32


def nearest(uv: Uv, name: str, version: str, upward: bool, is_gone: Callable[[str], bool]) -> str | None:
    """A release for which `is_gone` holds. Steps double until one does, and the gap is then halved."""
    source, versions = _releases(uv, name, version, upward), list[str]()
    failed, step = -1, 1
    while True:
        while len(versions) <= failed + step and (more := next(source, None)):
            versions.append(more)
        passed = min(failed + step, len(versions) - 1)
        if passed <= failed:
            return None
        if is_gone(versions[passed]):
            break
        failed, step = passed, step * 2
    while passed - failed > 1:
        middle = (passed + failed) // 2
        passed, failed = (middle, failed) if is_gone(versions[middle]) else (passed, middle)
    return versions[passed]


def _releases(uv: Uv, name: str, version: str, upward: bool) -> Iterator[str]:
    """The last release of each series, from the package's own outward."""

    def pick(specifier: str, *options: str) -> str | None:
        try:
            return uv.pins([name + specifier], "--no-deps", "--prerelease=disallow", *options).get(name)
        except Unresolved:
            return None

    current = version.partition("+")[0]
    for _ in range(_FARTHEST):
        if not upward:
            found = pick(f"<{dotted(release(current)[:2])}")
        elif first := pick(f">{current}", "--resolution=lowest"):
            found = pick(f"=={dotted(release(first)[:2])}.*")
        else:
            return
        if not found or found.partition("+")[0] == current:
            return
        current = found.partition("+")[0]
        yield current
