"""Which generation of NumPy an extension was built for, and which protoc made a module."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Optional

from envcheck._formats.binary import FormatError
from envcheck._formats.elf import MAGIC, read_sections
from envcheck._python.failure import Failure
from envcheck._python.frames import Frames
from envcheck._python.installed import Installed
from envcheck._rules import AbiMarker, rows, satisfies
from envcheck._snapshot import File
from envcheck._snapshot.faults import Fault, OtherGeneration
from envcheck._system import System

_LONGEST_STAMP = 200


class AbiMarkers:
    def __init__(self, installed: Installed, frames: Frames) -> None:
        self._installed, self._frames = installed, frames
        # Distributions with a stamped file that fits, and whether that file was a source.
        self.fitting: set[tuple[Optional[str], bool]] = set()

    def check(self, path: str) -> None:
        """Raises `Failure` if the file was made for another generation of a package than the one it would get."""
        if path.endswith(".py") and not path.endswith(_endings()):
            return
        installed = self._installed
        for cause, raises in self.faults(path):
            top = installed.finder.find(self._frames.current.top)
            swallowing = [row for row in (installed.rows_for(top) if top else ()) if cause.rule in row.swallows]
            if raises and not swallowing:
                raise Failure(raises, Fault(cause))
            installed.defer(Fault(cause), next(iter(swallowing), None))

    def faults(self, path: str) -> Iterator[tuple[OtherGeneration, Optional[str]]]:
        """Each with the name of the exception, or None if the import goes on."""
        installed = self._installed
        for found in read_markers(installed.system, path):
            marker, made_for, works_with = self._settled(path, found)
            needer = File(path, installed.distributions.owner_name(path))
            spec = installed.finder.find(marker.module)
            if spec is None or satisfies(installed.version_of_module(marker.module), works_with) is not False:
                self.fitting.add((needer.package, path.endswith(".py")))
                continue
            provider = installed.file(spec)
            applies = provider.package != needer.package and installed.finder.find(marker.only_with or marker.module)
            if applies and not self._is_switched_off(marker):
                cause = OtherGeneration(needer, marker.symptom, marker.kind, provider, made_for, works_with)
                yield cause, marker.raises

    def _is_switched_off(self, marker: AbiMarker) -> bool:
        installed, tops = self._installed, [frame.top for frame in self._frames.stack]

        def is_set(name: str, value: str) -> bool:
            pieces = (code for each in installed.outlines(tops, name) for code in each.code_with(name))
            return installed.system.getenv(name) == value or any({name, value} <= code.strings for code in pieces)

        return any(is_set(name, value) for name, value in marker.unless_env.items())

    def _settled(self, path: str, found: tuple[AbiMarker, str, str]) -> tuple[AbiMarker, str, str]:
        """A distribution's extensions are built together, so one with a telling marker speaks for an ambiguous one."""
        marker, system = found[0], self._installed.system
        if not marker.ambiguous:
            return found
        owner = self._installed.distributions.owner(path)
        markers = (each for library in (owner.libraries if owner else ()) for each in read_markers(system, library))
        telling = next((each for each in markers if each[0].module == marker.module and not each[0].ambiguous), None)
        return (marker, *telling[1:]) if telling else (marker, found[1], "")


def read_markers(system: System, path: str) -> list[tuple[AbiMarker, str, str]]:
    """The first marker of each package that a file bears, with what it was made for and the range it works with."""
    ending = path if path.endswith(".py") else ".so"
    markers = [marker for marker in rows("abi_markers", "marker", AbiMarker) if ending.endswith(marker.files)]
    found = system.memo("markers", path, lambda: _search(system, path, markers))
    hits = ((markers[index], minimum) for index, minimum in found)
    return [(row, row.made_for.format(minimum=low), f">={low}" if low else row.works_with) for row, low in hits]


@functools.cache
def _endings() -> tuple[str, ...]:
    return tuple({marker.files for marker in rows("abi_markers", "marker", AbiMarker)})


def _search(system: System, path: str, markers: list[AbiMarker]) -> list[list[Any]]:
    if path.endswith(".py"):
        source = system.read(path) or b""
        return list(_borne(markers, lambda: [source]))
    try:
        with system.open(path) as file:
            is_elf = file.peek(0, len(MAGIC)) == MAGIC
            section = read_sections(file).get(".rodata", (0, 0)) if is_elf else (0, file.size)
            return list(_borne(markers, lambda: file.chunks(*section)))
    except (OSError, FormatError):
        return []


def _borne(markers: list[AbiMarker], chunks: Callable[[], Iterable[bytes]]) -> Iterator[list[Any]]:
    @functools.cache
    def around(text: str) -> bytes:
        """The text and what follows it; empty if the file does not have it."""
        places = ((chunk, chunk.find(text.encode())) for chunk in chunks())
        return next((chunk[start : start + _LONGEST_STAMP] for chunk, start in places if start >= 0), b"")

    seen = set()
    for index, marker in enumerate(markers):
        # One pass over a large library shows that it has nothing to do with the package.
        if marker.module in seen or (marker.files == ".so" and not around(marker.module)):
            continue
        if all(map(around, marker.contains)) and not any(map(around, marker.lacks)):
            seen.add(marker.module)
            texts = b"\0".join(map(around, marker.contains))
            minimum = re.search(marker.minimum.encode(), texts) if marker.minimum else None
            yield [index, b".".join(minimum.groups()).decode() if minimum else None]
