"""A walk that leans on the wheels' records is done again without them, unless it ends as one without them has."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from envcheck._cache.fingerprint import checksum
from envcheck._collectors.installation import Installation

T = TypeVar("T")
_MOST_OUTCOMES = 5000


def with_records(installation: Installation, walk: Callable[[], tuple[T, Mapping[str, str]]], program: str = "") -> T:
    """`walk` gives its result, and what it found by subject. A `program` is its subject, and starts without records."""
    if not (records := installation.records):
        return walk()[0]
    records.walks += 1  # A check may follow a program again, for other hardware.
    known, prefix = records.outcomes.imports, installation.interpreter.prefix

    def short(text: str) -> str:
        return checksum(ascii(text).replace(prefix, "").encode())

    def key(subject: str) -> str:
        return short(f"{records.walks * bool(program)} {subject}")

    for may_replay in (not program or key(program) in known, False):
        installation.restart(may_replay=may_replay)
        result, found = walk()
        outcome = {key(subject): short(text) for subject, text in found.items()}
        is_known = outcome.items() <= known.items()
        if all(each.holds(is_known) for each in installation.traces):
            break
    if installation.system.cacheable:
        for traces in installation.traces:
            traces.save()
        records.outcomes.imports = dict([*(known | outcome).items()][-_MOST_OUTCOMES:])
        records.outcomes.is_changed |= not is_known
    return result
