"""An installed package does not say which index it came from, but its project's lock file does."""

import contextlib
import os
import re
from dataclasses import replace

from envcheck._errors import InputError
from envcheck._packages.origins import is_public, is_well_known, mirror_of
from envcheck._snapshot import Snapshot
from envcheck._system import System

# Most locks name no private index, and parsing one takes longer than a whole check from the cache.
_INDEX = re.compile(r'(?:registry|type = "legacy"\nurl) = "(http[^"]+)"')


def with_indexes(snapshot: Snapshot, system: System) -> Snapshot:
    """From the lock file beside a virtual environment."""
    if snapshot.python.kind != "venv" or not snapshot.python.prefix:
        return snapshot
    indexes: dict[str, str] = {}
    for name in ("uv.lock", "poetry.lock"):
        path = os.path.join(os.path.dirname(snapshot.python.prefix), name)
        indexes |= _private_indexes(system, path)
    packages = (replace(each, index=indexes[each.name]) if each.name in indexes else each for each in snapshot.packages)
    return replace(snapshot, packages=tuple(packages)) if indexes else snapshot


def _private_indexes(system: System, path: str) -> dict[str, str]:
    if all(map(is_public, set(_INDEX.findall(system.text(path) or "")))):
        return {}
    from envcheck._sources.locks import lock_snapshots

    with contextlib.suppress(InputError):
        packages = [package for snapshot in lock_snapshots([path], []) for package in snapshot.packages]
        mirror = mirror_of(packages)
        return {p.name: p.index for p in packages if p.index and (p.index == mirror or not is_well_known(p.name))}
    return {}
