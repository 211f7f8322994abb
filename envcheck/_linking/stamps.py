"""Which generation of NumPy an extension was built for, and which protoc made a module."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from envcheck._formats.binary import FormatError
from envcheck._formats.elf import read_sections
from envcheck._rules.loading import Stamp
from envcheck._rules.tables import rows
from envcheck._system import System

_LONGEST_STAMP = 200


def may_bear_stamp(path: str) -> bool:
    return not path.endswith(".py") or path.endswith(_endings())


def read_stamps(system: System, path: str) -> list[tuple[Stamp, str, str]]:
    """The first stamp of each package that a file bears, with what it was made for and the range it works with."""
    if not may_bear_stamp(path):
        return []
    ending = path if path.endswith(".py") else ".so"
    stamps = [stamp for stamp in rows("stamps", "stamp", Stamp) if ending.endswith(stamp.files)]
    found = system.memo("stamps", path, lambda: _search(system, path, stamps))
    return [
        (
            stamps[index],
            stamps[index].made_for.format(minimum=minimum),
            f">={minimum}" if minimum else stamps[index].works_with,
        )
        for index, minimum in found
    ]


@functools.cache
def _endings() -> tuple[str, ...]:
    return tuple({stamp.files for stamp in rows("stamps", "stamp", Stamp)})


def _search(system: System, path: str, stamps: list[Stamp]) -> list[list[Any]]:
    if path.endswith(".py"):
        source = system.read(path) or b""
        return list(_borne(stamps, lambda: [source]))
    try:
        with system.open(path) as file:
            section = read_sections(file).get(".rodata", (0, 0))
            return list(_borne(stamps, lambda: file.chunks(*section)))
    except (OSError, FormatError):
        return []


def _borne(stamps: list[Stamp], chunks: Callable[[], Iterable[bytes]]) -> Iterator[list[Any]]:
    @functools.cache
    def around(text: str) -> bytes:
        """The text and what follows it; empty if the file does not have it."""
        places = ((chunk, chunk.find(text.encode())) for chunk in chunks())
        return next((chunk[start : start + _LONGEST_STAMP] for chunk, start in places if start >= 0), b"")

    seen = set()
    for index, stamp in enumerate(stamps):
        # One pass over a large library shows that it has nothing to do with the package.
        if stamp.module in seen or (stamp.files == ".so" and not around(stamp.module)):
            continue
        if all(map(around, stamp.contains)) and not any(map(around, stamp.lacks)):
            seen.add(stamp.module)
            texts = b"\0".join(map(around, stamp.contains))
            minimum = re.search(stamp.minimum.encode(), texts) if stamp.minimum else None
            yield [index, b".".join(minimum.groups()).decode() if minimum else None]
