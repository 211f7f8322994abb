"""What assert_ok() last decided, and the fingerprint under which that holds. This runs at every start."""

import os
import stat
import sys

from envcheck._cache.fingerprint import content, importable, stamp, variable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from envcheck._cache.records import Watched

_PART, _ITEM = "\0\1", "\0\2"  # Neither can be in a path or in a variable's name.


def pack(watched: "Watched", verdict: "tuple[str, ...]") -> bytes:
    """The verdict, the imported names, and then the keys and the values of each of five tables."""
    busy = {folder: _importable_in(folder, watched.imported_names) for folder in watched.busy_folders}
    # Modules are too many to look at, but to delete or replace one changes its folder.
    folders = {path: value for path, value in watched.noted.items() if value and stat.S_ISDIR(int(value.split()[-1]))}
    stamps = {path: value for path, value in {**folders, **watched.stamps}.items() if path not in busy}
    loaded = dict.fromkeys(watched.loaded_modules, "True")
    parts = [verdict, [" ".join(watched.imported_names)]]
    for table in (watched.variables, watched.contents, busy, stamps, loaded):
        parts += [list(table), list(table.values())]
    return os.fsencode(_PART.join(_ITEM.join(part) for part in parts))


def unpack(data: "bytes | None", environ: "dict[str, str]") -> "list[str] | None":
    """The verdict, unless anything that it rested on has changed."""
    parts = os.fsdecode(data or b"").split(_PART)
    if len(parts) != 12:
        return None
    names = set(parts[1].split(" "))
    probes: "list[Callable[[str], str]]" = [  # noqa: UP037
        lambda name: variable(environ, name),
        content,
        lambda folder: _importable_in(folder, names),
        stamp,
        lambda name: str(name in sys.modules),
    ]
    for probe, subjects, expected in zip(probes, parts[2::2], parts[3::2]):
        if subjects and _ITEM.join(map(probe, subjects.split(_ITEM))) != expected:
            return None
    return parts[0].split(_ITEM)


def _importable_in(folder: str, names: "set[str]") -> str:
    try:
        return importable(os.listdir(folder), names)
    except OSError:
        return ""
