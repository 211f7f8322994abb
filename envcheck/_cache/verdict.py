"""What assert_ok() last decided, and the fingerprint under which that holds. This runs at every start."""

import os
import sys

from envcheck._cache import Entry, prune
from envcheck._cache.fingerprint import Watched, content, stamp, variable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_PART, _ITEM = "\0\1", "\0\2"  # Neither can be in a path or in a variable's name.


class Verdicts:
    """The verdicts of one call of the guard: one for each setting of the variables that its checks have read.

    The ranks of a job differ in variables such as CUDA_VISIBLE_DEVICES, and would otherwise overwrite one entry.
    """

    def __init__(self, key: str, environ: "dict[str, str]") -> None:
        self._key, self._environ = key, environ
        self.lock = self._names = Entry("verdict", key)  # It holds the names of those variables.

    def read(self) -> "list[str] | None":
        return _unpack(self._entry(self._names.read() or b"").read(), self._environ)

    def write(self, watched: "Watched", verdict: "tuple[str, ...]") -> None:
        known = filter(None, os.fsdecode(self._names.read() or b"").split(_ITEM))
        # A failure rests on all the arguments, most of which will not matter once it is mended.
        _, failure, *_ = verdict
        new = (name for name in watched.variables if not (failure and name.startswith("=")))
        names = os.fsencode(_ITEM.join(sorted({*known, *new})))
        self._entry(names).write(_pack(watched, verdict))
        self._names.write(names)
        prune()

    def _entry(self, names: bytes) -> Entry:
        values = (variable(self._environ, name) for name in os.fsdecode(names).split(_ITEM))
        return Entry("verdict", f"{self._key} {''.join(values)}")


def _pack(watched: "Watched", verdict: "tuple[str, ...]") -> bytes:
    """The verdict, the imported names, the files and one hash of their stamps, and five tables' keys and values."""
    busy = {folder: _importable_in(folder, watched.imported_names) for folder in watched.busy_folders}
    stamps = {path: value for path, value in watched.stamps.items() if path not in busy}
    present = {path: tuple(map(int, value.split())) for path, value in stamps.items() if value}
    absent = {path: value for path, value in stamps.items() if not value}
    loaded = dict.fromkeys(watched.loaded_modules, "True")
    parts = [verdict, [" ".join(watched.imported_names)], list(present), [str(hash(tuple(present.values())))]]
    for table in (watched.variables, watched.contents, busy, absent, loaded):
        parts += [list(table), list(table.values())]
    return os.fsencode(_PART.join(_ITEM.join(part) for part in parts))


def _unpack(data: "bytes | None", environ: "dict[str, str]") -> "list[str] | None":
    """The verdict, unless anything that it rested on has changed."""
    parts = os.fsdecode(data or b"").split(_PART)
    if len(parts) != 14 or _hash_of_stamps(parts[2].split(_ITEM)) != parts[3]:
        return None
    names = set(parts[1].split())
    probes: "list[Callable[[str], str]]" = [  # noqa: UP037
        lambda name: variable(environ, name),
        content,
        lambda folder: _importable_in(folder, names),
        stamp,
        lambda name: str(name in sys.modules),
    ]
    for probe, subjects, expected in zip(probes, parts[4::2], parts[5::2]):
        if subjects and _ITEM.join(map(probe, subjects.split(_ITEM))) != expected:
            return None
    return parts[0].split(_ITEM)


def _hash_of_stamps(paths: "list[str]") -> str:
    """This takes most of the guard's time, so the fields of `stamp` are hashed as numbers, and not made into text."""
    try:
        return str(hash(tuple([(s.st_ino, s.st_size, s.st_mtime_ns, s.st_mode) for s in map(os.stat, paths)])))
    except OSError:
        return ""


def _importable_in(folder: str, names: "set[str]") -> str:
    """The entries of a folder that could change a load, or an import of these names; programs write others there."""
    try:
        entries = os.listdir(folder)
    except OSError:
        return ""
    return "/".join(sorted(e for e in entries if e.partition(".")[0] in names or e.endswith("-info") or ".so" in e))
