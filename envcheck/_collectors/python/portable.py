"""Signs of a file's content that are the same in another environment with the same wheels, or on another host."""

import json
import os
import re
import stat
import zlib

from envcheck._collectors.installation import Installation
from envcheck._formats.binary import FormatError
from envcheck._formats.ld_cache import read_ld_cache
from envcheck._native.search import LD_CACHE
from envcheck._rules.binaries import is_from_driver
from envcheck._system import System

# The lines of RECORD that an installer adds, which differ between two installs of one wheel.
_ADDED_LINES = re.compile(rb"\n(?:\.\./|[^\n/]*\.dist-info/).*")
_COUNTS = re.compile(r".*\.(pth|start)|lib.*\.so.*")  # Whatever is imported.
_OF_THIS_VENV = re.compile(rb"(?m)^(command|prompt) =.*")  # In pyvenv.cfg.
_LARGEST_READ = 4 << 20


def wheel_identity(system: System, info: str) -> tuple[str, int]:
    def compute() -> int:
        lines = _ADDED_LINES.sub(b"", b"\n" + (system.read(record) or b"")).splitlines()
        return zlib.crc32(b"".join(sorted(line for line in lines if b".pyc," not in line)))

    record = os.path.join(info, "RECORD")
    return os.path.basename(info), system.memo("wheel", record, compute)


class PortableStamps:
    def __init__(self, installation: Installation, imported: set[str]) -> None:
        """In a folder on sys.path, only the `imported` modules count."""
        self._installation = installation
        self._system = installation.system
        self._imported = imported

    def of(self, path: str, stamp: str) -> str:
        """`stamp` is the file's present one."""
        if not stamp:
            return ""
        _, size, time, mode = stamp.split()
        if stat.S_ISDIR(int(mode)):
            return self._of_folder(path)
        folder, _, name = path.rpartition(os.sep)
        if name == "RECORD":
            return str(wheel_identity(self._system, folder)[1])
        if path == LD_CACHE:
            listed = read_ld_cache(self._system.read(path) or b"").items()
            return _checksum(sorted(each for each in listed if not is_from_driver(each[0])))
        # A size and a time do not show a patch, since reproducible builds give every file the same time.
        if ".so" not in name and int(size) < _LARGEST_READ:
            data = self._system.read(path) or b""
            if not name.endswith(".py"):
                data = _OF_THIS_VENV.sub(b"", data).replace(os.fsencode(self._installation.interpreter.prefix), b"")
            return f"{mode} {zlib.crc32(data)}"
        try:
            links = json.dumps(self._installation.loader.search.read(path))
        except (OSError, FormatError):
            links = time
        # To read a library whole would take too long. What tools such as patchelf change is in its header.
        return f"{size} {mode} {_checksum(links)} {'' if self._installation.distributions.owner(path) else time}"

    def _of_folder(self, path: str) -> str:
        names = sorted(self._installation.installed.finder.listing(path) - {"__pycache__"})
        if path in self._installation.interpreter.path:
            names = [name for name in names if name.partition(".")[0] in self._imported or _COUNTS.fullmatch(name)]
        names = [name for name in names if ".so" not in name or not is_from_driver(name)]
        return _checksum("/".join(names)) if names else ""


def _checksum(value: object) -> str:
    return str(zlib.crc32(ascii(value).encode()))
