"""Cheap signs that the machine has changed. This runs at every start, so it imports only `os` and `sys`."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

_PRIME = (1 << 30) - 35
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_BIND_NOW", "GLIBC_TUNABLES")


def checksum(data: bytes) -> str:
    """Eight hexadecimal digits. It is worked out here because importing zlib or hashlib would slow every start."""
    return f"{int.from_bytes(data, 'little') % _PRIME:08x}"


def variable(environ: "Mapping[str, str]", name: str) -> str:
    """A checksum, so that no token reaches the disk; empty if the variable is not set."""
    return checksum(f"{name}={environ[name]}".encode(errors="backslashreplace")) if name in environ else ""


def stamp(path: str, stat: "Callable[[str], os.stat_result]" = os.stat) -> str:
    """A text that changes when the file does; empty if nothing is there."""
    try:
        status = stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_mode}"


def content(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(1 << 16).decode(errors="replace").replace("\0", " ")
    except OSError:
        return ""


def own_arguments() -> "dict[str, str]":
    """As variables, under names that no real one has: the options without their values, and each word by its place."""
    words = list(map(str, sys.argv[1:]))
    shape = [word.partition("=")[0] if word[:1] == "-" else "" for word in words]
    return {"=options": repr(shape), **{f"={place}": word for place, word in enumerate(words)}}


def own_environ() -> "dict[str, str]":
    """This process's variables, with the loader's as they were at its start: it never reads them again."""
    environ = dict(os.environ)
    try:
        with open("/proc/self/environ", "rb") as file:
            block = b"\0" + file.read()
    except OSError:
        return environ
    if b"=" in block:  # Setting the process title can wipe it.
        for name in _LOADER_VARIABLES:
            _, found, rest = block.partition(b"\0%b=" % name.encode())
            environ.pop(name, None)
            if found:
                environ[name] = os.fsdecode(rest.partition(b"\0")[0])
    return environ


class Watched:
    """The state in which the check found each thing. A cached result holds while all of them are still so."""

    def __init__(self) -> None:
        self.stamps: dict[str, str] = {}  # By path.
        self.contents: dict[str, str] = {}  # Of kernel files, whose stamps never change.
        self.variables: dict[str, str] = {}  # Checksums, as a value may be a secret.
        # Programs write to some folders on sys.path. In those, only entries with an imported name are compared.
        self.busy_folders: list[str] = []
        self.loaded_modules: set[str] = set()  # The program has them, though no file supplies them.
        self.imported_names: set[str] = set()
