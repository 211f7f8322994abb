"""Reads a source archive without running its build, and packs a pure-Python one as a wheel that uv can resolve."""

import contextlib
import functools
import hashlib
import io
import os
import posixpath
import re
import tarfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from http.client import HTTPException
from importlib import metadata
from pathlib import Path
from typing import IO, Literal, NamedTuple, Optional, Union

from envcheck._formats.text import decode
from envcheck._resolve.uv import Unresolved, Uv

_LARGEST, _LARGEST_UNPACKED, _MOST_FILES = 50 << 20, 200 << 20, 50_000
_SECONDS = 60
_COMPILED = re.compile(r"^(?!(tests?|docs?|examples?)/).*\.(c|cc|cpp|cxx|cu|pyx|rs|f|f90)$", re.IGNORECASE)
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, HTTPException, tarfile.TarError, zipfile.BadZipFile)


class Archive(NamedTuple):
    name: str
    version: str
    state: Literal["read", "compiled", "placeholder", "unread"]


def read_archives(uv: Uv, names: Sequence[str], pins: Mapping[str, str], limits: list[str]) -> dict[str, Archive]:
    """Of the packages whose newest release within `limits` has no wheel. `pins` are the releases that have one."""
    found = {}
    for group in ([name for name in names if name in pins], *([name] for name in names if name not in pins)):
        with contextlib.suppress(Unresolved):
            for entry in uv.newest([name for name in group if name not in uv.settings.homes], limits):
                name, version, source = entry["name"], entry.get("version", ""), entry.get("sdist")
                if source and (name not in pins or not entry.get("wheels")):
                    found[name] = Archive(name, version, "unread")
                    with contextlib.suppress(*_UNREADABLE, zlib.error):
                        files = _files(source["url"], source.get("hashes", {}).get("sha256"))
                        found[name] = _packed(found[name], files, uv.folder)
    return found


@functools.lru_cache(maxsize=8)
def _files(url: str, sha256: Optional[str]) -> dict[str, bytes]:
    """By their paths below the archive's one folder. Nothing is written to a path that the archive chooses."""
    with urllib.request.urlopen(url, timeout=_SECONDS) as response:
        data = response.read(_LARGEST + 1)
    if len(data) > _LARGEST or sha256 not in (None, hashlib.sha256(data).hexdigest()):
        raise ValueError("it is too large, or not what the index lists")
    files, total = {}, 0
    for number, (path, size, stream) in enumerate(_members(io.BytesIO(data))):
        if (total := total + size) > _LARGEST_UNPACKED or number > _MOST_FILES:
            raise ValueError("it is too large")
        if stream and not re.search(r"\.\.|[\\:]|//", path):
            files[path.removeprefix("./").partition("/")[2]] = stream.read(size)
    return files


def _members(data: io.BytesIO) -> Iterator[tuple[str, int, Optional[IO[bytes]]]]:
    if data.getvalue().startswith(b"PK"):
        with zipfile.ZipFile(data) as zipped:
            yield from (
                (it.filename, it.file_size, None if it.is_dir() else zipped.open(it)) for it in zipped.infolist()
            )
    else:
        with tarfile.open(fileobj=data) as packed:
            yield from ((it.name, it.size, packed.extractfile(it) if it.isfile() else None) for it in packed)


class _EggInfo(metadata.Distribution):
    """What setuptools recorded of a project as it packed the archive."""

    def __init__(self, files: Mapping[str, bytes], folder: str) -> None:
        self._files, self._folder = files, folder

    def read_text(self, filename: str) -> str:
        return decode(self._files.get(f"{self._folder}/{filename}", b""))

    def locate_file(self, path: Union[str, os.PathLike[str]]) -> Path:
        return Path(path)


def _packed(archive: Archive, files: Mapping[str, bytes], folder: str) -> Archive:
    if any(map(_COMPILED.match, files)):
        return archive._replace(state="compiled")
    # Without setuptools' record, only the build would tell what is installed and what that needs.
    records = sorted((path for path in files if path.endswith(".egg-info/top_level.txt")), key=len)
    if not records:
        return archive
    info = _EggInfo(files, posixpath.dirname(records[0]))
    base, tops, requires = (
        re.sub(r"[^/]+/[^/]+$", "", records[0]),
        info.read_text("top_level.txt").split(),
        info.requires,
    )
    inside = {path.removeprefix(base): data for path, data in files.items() if path.startswith(base)}
    own = {path: data for path, data in inside.items() if path.partition("/")[0].removesuffix(".py") in tops}
    if not (tops or requires) and re.search(rb"\braise ", files.get("setup.py", b"")):
        return archive._replace(state="placeholder")
    if {path.partition("/")[0].removesuffix(".py") for path in own} != set(tops) or "@" in "".join(requires or ()):
        return archive
    stem = f"{archive.name.replace('-', '_')}-{archive.version}"
    header = ["Metadata-Version: 2.1", f"Name: {archive.name}", f"Version: {archive.version}"]
    header += (f"Provides-Extra: {extra}" for extra in info.metadata.get_all("Provides-Extra", []))
    own[f"{stem}.dist-info/METADATA"] = "\n".join(
        [*header, *(f"Requires-Dist: {it}" for it in requires or ())]
    ).encode()
    own[f"{stem}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    # An empty RECORD would give every such wheel the same stored record.
    listed = (f'"{path}",sha256={hashlib.sha256(data).hexdigest()},{len(data)}\n' for path, data in own.items())
    own[f"{stem}.dist-info/RECORD"] = "".join(listed).encode()
    with zipfile.ZipFile(os.path.join(folder, f"{stem}-py3-none-any.whl"), "w") as wheel:
        for path, data in own.items():
            wheel.writestr(path, data)
    return archive._replace(state="read")
