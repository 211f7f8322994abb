"""What assert_ok() last decided, and the fingerprint under which that holds. This runs at every start."""

import os

from envcheck._cache.fingerprint import content, importable, stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from envcheck._system import System

_PART, _ITEM = "\0\1", "\0\2"  # Neither can be in a path or a variable.
_UNSET = "\0"


def pack(system: "System", verdict: "tuple[str, ...]") -> bytes:
    names = system.imported_names
    busy = {folder: importable(folder, names) for folder in system.busy_folders}
    variables = {name: _UNSET if value is None else value for name, value in system.variables.items()}
    stamps = {path: value for path, value in system.stamps.items() if path not in busy}
    parts = [verdict, [" ".join(names)]]
    parts += [list(side) for table in (variables, system.contents, busy, stamps) for side in (table, table.values())]
    return os.fsencode(_PART.join(_ITEM.join(part) for part in parts))


def unpack(data: "bytes | None", environ: "dict[str, str]") -> "list[str] | None":
    """The verdict, unless anything that it rested on has changed."""
    parts = os.fsdecode(data or b"").split(_PART)
    if len(parts) != 10:
        return None
    names = set(parts[1].split(" "))
    probes = (lambda name: environ.get(name, _UNSET), content, lambda folder: importable(folder, names), stamp)
    for probe, subjects, expected in zip(probes, parts[2::2], parts[3::2]):
        if subjects and _ITEM.join(map(probe, subjects.split(_ITEM))) != expected:
            return None
    return parts[0].split(_ITEM)
