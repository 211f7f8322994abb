"""Distributions that are variants of one package, and those that make up the ML stack."""

from __future__ import annotations

import fnmatch
import functools
import re
from dataclasses import dataclass

from envcheck._rules.tables import rows
from envcheck._snapshot import Snapshot
from envcheck._snapshot.packages import Package


@dataclass(frozen=True)
class Family:
    name: str
    members: tuple[str, ...]  # Shell patterns.


@dataclass(frozen=True)
class Feature:
    name: str
    variants: tuple[str, ...]  # Shell patterns.


@functools.cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


@functools.cache
def _families() -> dict[str, re.Pattern[str]]:
    return {family.name: _any_of(family.members) for family in rows("families", "family", Family)}


@functools.cache
def family_of(name: str) -> str:
    return next((family for family, pattern in _families().items() if pattern.match(name)), name)


def feature_of(name: str) -> str | None:
    """What this variant has that the plain one lacks, such as CUDA."""
    features = rows("families", "feature", Feature)
    return next((feature.name for feature in features if _any_of(feature.variants).match(name)), None)


def members(snapshot: Snapshot, name: str) -> list[Package]:
    """The packages of that name or family."""
    if name not in _families():
        return [snapshot.by_name[name]] if name in snapshot.by_name else []
    return [package for package in snapshot.packages if name in (package.name, family_of(package.name))]


def importable(snapshot: Snapshot, name: str) -> list[Package]:
    """Its members that Python would import: an unpacked libtorch is no host for torchvision."""
    return [package for package in members(snapshot, name) if package.installer != "archive"]


def in_stack(name: str) -> bool:
    return bool(_any_of(rows("families", "stack", str)).match(family_of(name)))
