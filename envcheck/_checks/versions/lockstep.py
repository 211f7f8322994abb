"""bounds.py judges these packages now. This file goes with its line in _checks/__init__.py."""

from envcheck._report import Claim
from envcheck._snapshot import Snapshot


def check(snapshot: Snapshot, require: tuple[str, ...]) -> list[Claim]:
    return []
