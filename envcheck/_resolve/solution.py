"""The releases that an installer would choose for requirements, and the nearest series in which a fault is gone."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Optional, TypeVar

from envcheck._errors import InputError
from envcheck._packages.origins import is_public, is_pypi, plain_address
from envcheck._resolve.settings import BEST_MATCH, FIRST_MATCH, Settings, combined, located, pip_settings, uv_settings
from envcheck._resolve.uv import NoSolution, Unresolved, Uv, platform_option
from envcheck._rules import dotted, release
from envcheck._snapshot import Package
from envcheck._sources.locks import Entry, Install, Listed, Platform, platform_for, unreadable

_SOURCE_ONLY = re.compile(r"Wheels are required for `([\w.-]+)`|([\w.-]+)[<>=!~][^ ]* has no usable wheels")
_PLAIN = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?([<>=!~][\w.*+!<>=~,-]+)?")
_MOST_SOURCE_ONLY = 30
_MOST_HELD_BACK = 15
_FARTHEST = 32
T = TypeVar("T")


class Solution(NamedTuple):
    pins: dict[str, str]
    source_only: tuple[str, ...]  # Left out with all that they need, since only a build would tell that.


def uv_for(listed: Listed, as_of: Optional[str]) -> Uv:
    platform = listed.platform
    options = [f"--python={getattr(sys, '_base_executable', sys.executable)}", f"--python-version={platform.python}"]
    options += (chosen := platform_option(platform.os, platform.cpu.arch))
    if not chosen and platform.cpu != platform_for(None, listed.path).cpu:
        raise InputError(f"uv cannot choose wheels for {platform.cpu.arch}; leave out --resolve to judge the file")
    return Uv(options, _settings_for(listed), as_of)


def _settings_for(listed: Listed) -> Settings:
    """The settings of both pip and uv hold, but the indexes are the file's own, and then those of its tool."""
    install = listed.install
    folder = os.path.dirname(os.path.abspath(listed.path)) if os.path.isfile(listed.path) else os.getcwd()
    prefix = os.getenv("VIRTUAL_ENV") or os.getenv("CONDA_PREFIX") or sys.prefix
    by_uv, by_pip = uv_settings(folder), pip_settings(prefix)
    owner, other = (by_uv, by_pip) if install.tool == "uv" else (by_pip, by_uv)
    if install.tool in ("uv", "pip") and (owner.default or owner.indexes):
        other.default, other.indexes = "", []
    as_set = combined(by_uv, by_pip).as_set  # A lock file has an index's address without its password.

    def places(addresses: Iterable[str]) -> list[str]:
        return list(map(as_set, located(map(os.path.expandvars, filter(None, addresses)), folder)))

    is_ordered = bool(install.index) and install.tool not in ("", "pip")
    *first, last = [install.index, *install.extra_indexes] if is_ordered else [*install.extra_indexes, install.index]
    default = "".join(places([last]))
    tools = combined(*(replace(each, default=default or each.default) for each in (by_uv, by_pip)))
    tied = {e.name: places([e.origin])[0] for e in install.entries if "://" in e.origin and is_fetched(e)}
    # A lock file names PyPI also where the installer is set to ask a mirror of it.
    origins = [url for url in tied.values() if install.index or not is_pypi(url)]
    own = Settings(links=places(install.find_links), trusted_hosts=install.trusted_hosts, strategy=BEST_MATCH)
    own.indexes = [url for url in (*origins, *places(first)) if url not in tools.indexes]
    if is_ordered and install.tool == "uv" and not origins:
        own.strategy = by_uv.strategy
    elif is_ordered and not any(is_public(url) and not is_pypi(url) for url in own.indexes):
        own.strategy = FIRST_MATCH  # With a framework's index, its old copies of other packages would win.
    whole = combined(tools, own)
    whole.default, whole.no_index = default or whole.default, install.is_offline or (whole.no_index and not default)
    whole.homes = {name: url for name, url in tied.items() if not (is_public(url) or whole.no_index)}
    rivals = {plain_address(each.default).rstrip("/"): each.default for each in (by_pip, by_uv) if each.default}
    if len(rivals) > 1 and not (default or whole.no_index or by_pip.no_index or by_uv.no_index):
        whole.rivals, whole.strategy = (*rivals.values(),), whole.strategy if whole.indexes[1:] else FIRST_MATCH
    return whole


def is_fetched(entry: Entry) -> bool:
    return not (entry.conda or entry.is_direct) and bool(_PLAIN.fullmatch(entry.name))


def solve(uv: Uv, install: Install, platform: Platform) -> Solution:
    """Raises `Unresolved`."""
    install = replace(install, entries=_plain(install.entries), constraints=_plain(install.constraints))
    entries = [entry for entry in install.entries if not (entry.conda or entry.is_direct or entry.is_bare)]
    roots = list(map(_line, entries))
    # What conda has installed stays as it is, if pip needs it at all.
    held = [*install.constraints, *(entry for entry in install.entries if entry.conda)]
    constraints = [entry.name + entry.specifier for entry in held if entry.specifier]
    if not install.is_locked:
        # Among all the indexes, uv would prefer a later release of that name to the one on a package's own.
        tied = uv.pins([_line(entry) for entry in entries if entry.name in uv.settings.homes], "--no-deps")
        constraints += [*uv.settings.limits(platform)[0], *(f"{n}<={v.partition('+')[0]}" for n, v in tied.items())]
    direct = {entry.name for entry in install.entries if entry.is_direct}
    direct |= install.own_names - {entry.name for entry in entries}
    overrides = [f"{name}; sys_platform == 'none'" for name in sorted(direct) if _PLAIN.fullmatch(name)]
    options = ["--no-deps"] if install.is_locked else []

    def attempt(more: Sequence[str] = (), source_only: tuple[str, ...] = ()) -> Solution:
        left_out = [f"{name}; sys_platform == 'none'" for name in source_only]
        wanted = [line for entry, line in zip(entries, roots) if entry.name not in source_only]
        try:
            pins = uv.pins([*wanted, *more], *options, constraints=constraints, overrides=[*overrides, *left_out])
            return Solution(pins, source_only)
        except NoSolution as error:
            names = [first or second for first, second in _SOURCE_ONLY.findall(str(error))]
            if not set(names) - set(source_only) or len(source_only) > _MOST_SOURCE_ONLY:
                raise
            return attempt(more, tuple(dict.fromkeys([*source_only, *names])))

    try:
        solution = attempt()
    except Unresolved:
        # pip installs these even against what other packages ask for, and only warns.
        forced = [_line(entry) for entry in (*install.entries, *held) if entry.overrides or entry.conda]
        overrides += [line for line in forced if re.search(r"[<>=~]", line)]
        if not forced:
            raise
        solution = attempt()
    if uv.exempt_undated(solution.pins):
        solution = attempt()
    # Without a word, uv falls back to an old release where a newer one needs a package that has no wheel.
    for pin in _newer(uv, solution, [*constraints, *roots])[:_MOST_HELD_BACK]:
        with contextlib.suppress(Unresolved):
            if (more := attempt([pin], solution.source_only).source_only) != solution.source_only:
                solution = attempt(source_only=more)
    if bare := [_line(entry) for entry in install.entries if entry.is_bare and not entry.is_direct]:
        with contextlib.suppress(Unresolved):  # It may have only a source archive.
            solution.pins.update(uv.pins(bare, "--no-deps"))
    for name in solution.pins.keys() - uv.settings.homes.keys():
        uv.check_rivals(name, solution.pins[name])
    return solution


def _plain(entries: list[Entry]) -> list[Entry]:
    """uv would take any other text for an option or a folder. Some of conda's names are no Python package's."""
    odd = {entry for entry in entries if not _PLAIN.fullmatch(entry.name + entry.specifier)}
    if wrong := next((entry for entry in entries if entry in odd and not entry.conda), None):
        raise unreadable(wrong.place, wrong.name + wrong.specifier, "is not a package's name and version")
    return [entry for entry in entries if entry not in odd]


def _newer(uv: Uv, solution: Solution, limits: list[str]) -> list[str]:
    """Pins of the newest releases that the file allows, for the packages that got older ones."""
    try:
        newest = uv.pins(list(solution.pins), "--no-deps", constraints=[re.sub(r"\[.*\]", "", each) for each in limits])
    except Unresolved:
        return []
    return [f"{name}=={version}" for name, version in newest.items() if version != solution.pins.get(name)]


def _line(entry: Entry) -> str:
    extras = ",".join(sorted(extra for extra in entry.extras if re.fullmatch(r"[\w.-]+", extra)))
    return f"{entry.name}{f'[{extras}]' if extras else ''}{entry.specifier}"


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
    if not (package and package.version):
        return None
    return first_working(_releases(uv, package.name, package.version, upward), works)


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
