"""Cheap signs that the machine has changed. This runs at every start, so it imports only `os`."""

import os

_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_BIND_NOW", "GLIBC_TUNABLES")


def stamp(path: str) -> str:
    """Empty if nothing is there."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_mode}"


def content(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(1 << 16).decode(errors="replace").replace("\0", " ")
    except OSError:
        return ""


def importable(folder: str, names: "set[str]") -> str:
    """The entries of a folder that could change a load, or an import of these names; programs write others there."""
    try:
        entries = os.listdir(folder)
    except OSError:
        return ""
    return "/".join(sorted(e for e in entries if e.partition(".")[0] in names or e.endswith("-info") or ".so" in e))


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
