"""Signs of a file's content that are the same in another environment with the same wheels, or on another host."""

from __future__ import annotations

import os
import re
import stat
import zlib

from envcheck._collectors.installation import Installation
from envcheck._formats.ld_cache import read_ld_cache
from envcheck._native.search import LD_CACHE
from envcheck._rules.binaries import FROM_THE_DRIVER
from envcheck._system import System

# The lines of RECORD that an installer adds, which differ between two installs of one wheel.
_ADDED_LINES = re.compile(rb"\n(?:\.\./|[^\n/]*\.dist-info/).*")
_ALWAYS_COUNTS = re.compile(r".*\.(pth|start)|lib.*\.so.*")
_SMALL = 4096


def wheel_identity(system: System, info: str) -> tuple[str, int]:
    def compute() -> int:
        lines = _ADDED_LINES.sub(b"", b"\n" + (system.read(record) or b"")).splitlines()
        return zlib.crc32(b"".join(sorted(line for line in lines if b".pyc," not in line)))

    record = os.path.join(info, "RECORD")
    return os.path.basename(info), system.memo("wheel", record, compute)


def portable_stamp(installation: Installation, path: str, stamp: str, imported: set[str]) -> str:
    """`stamp` is the file's present one. In a folder on sys.path, only the `imported` modules count."""
    system = installation.system
    if not stamp:
        return ""
    _, size, time, mode = stamp.split()
    if stat.S_ISDIR(int(mode)):
        names = [
            name for name in system.list(path, watch=False) if name != "__pycache__" and not FROM_THE_DRIVER.match(name)
        ]
        if path in installation.interpreter.path:
            names = [name for name in names if name.partition(".")[0] in imported or _ALWAYS_COUNTS.fullmatch(name)]
        return _checksum(names) if names else ""
    if path == LD_CACHE:
        listed = read_ld_cache(system.read(path) or b"").items()
        return _checksum(sorted(each for each in listed if not FROM_THE_DRIVER.match(each[0])))
    info = os.path.dirname(path)
    owner = None if info.endswith(".dist-info") else installation.distributions.owner(path)
    record = system.note(os.path.join(owner.info if owner else info, "RECORD"))
    # An installer writes RECORD last, so a file that is no newer is as its wheel has it.
    if record and int(time) <= int(record.split()[2]):
        return str(wheel_identity(system, info)[1]) if path.endswith("RECORD") else f"{size} {mode}"
    if int(size) < _SMALL and not owner:
        prefix = os.fsencode(installation.interpreter.prefix)
        return _checksum(re.sub(rb"(?m)^(command|prompt) =.*", b"", system.read(path) or b"").replace(prefix, b""))
    return f"{size} {time} {mode}"


def _checksum(value: object) -> str:
    return str(zlib.crc32(ascii(value).encode()))
