"""Finds the interpreter that is checked, and works out its sys.path without running any .pth line."""

import ast
import os
import site
import sys
from dataclasses import dataclass, replace
from typing import Optional

from envcheck._errors import InputError
from envcheck._snapshot.codec import decode
from envcheck._snapshot.machine import Python
from envcheck._system import CommandError, System, layout, probe

_SECONDS = 10
_IN_PREFIX = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


@dataclass(frozen=True)
class Interpreter:
    """What the import system of one interpreter starts from."""

    version: tuple[int, ...]
    implementation: str
    platform: str
    bits: int
    executable: str
    prefix: str
    base_prefix: str
    standard_library: str
    suffixes: tuple[str, ...]  # Of extension modules, in the order tried.
    built_in: tuple[str, ...]
    path: tuple[str, ...]
    sites: tuple[str, ...] = ()
    user_site: Optional[str] = None
    python_path: tuple[str, ...] = ()
    start_up_lines: tuple[str, ...] = ()  # The lines of .pth files that Python would run.

    def via(self, folder: str) -> Optional[str]:
        """How a folder that is not the environment's own got on the path."""
        if folder in self.python_path:
            return "PYTHONPATH"
        return "the user's site-packages" if folder == self.user_site else None


def find_interpreter(system: System, name: Optional[str]) -> Interpreter:
    """`name` is an executable, a prefix or a command on PATH; None is this very process, or else python3."""
    python_path = tuple(map(system.abspath, filter(None, (system.getenv("PYTHONPATH") or "").split(os.pathsep))))
    if name is None and system.is_live:
        interpreter = decode(Interpreter, {**probe.describe(), "user_site": site.USER_SITE}, "this interpreter")
        path = [system.abspath(entry) for entry in interpreter.path]
        sites = [folder for folder in path if folder.endswith("-packages")]
    else:
        executable = _executable(system, name or "python3")
        if system.is_live:
            interpreter = _ask(system, executable)
        else:
            interpreter = decode(Interpreter, layout.describe(system, executable), executable)
        path, sites = [*python_path, *interpreter.path], list(interpreter.sites)
    lines: list[str] = []
    for folder in dict.fromkeys(map(system.abspath, sites)):
        path.append(folder)
        for line in _pth_lines(system, folder):
            if line.startswith(("import ", "import\t")):
                lines.append(line)
            elif system.exists(entry := system.abspath(os.path.join(folder, line))):
                path.append(entry)
    return replace(interpreter, path=tuple(dict.fromkeys(path)), python_path=python_path, start_up_lines=tuple(lines))


def python_facts(system: System, interpreter: Interpreter, arch: Optional[str]) -> Python:
    is_conda = system.exists(os.path.join(interpreter.prefix, "conda-meta"))
    return Python(
        version=".".join(map(str, interpreter.version)),
        executable=interpreter.executable,
        prefix=interpreter.prefix,
        kind="venv" if interpreter.prefix != interpreter.base_prefix else "conda" if is_conda else "system",
        abi=next((suffix[1:].rpartition(".")[0] for suffix in interpreter.suffixes), None) or None,
        arch=arch,
        bits=interpreter.bits,
        path=interpreter.path,
    )


def _executable(system: System, name: str) -> str:
    path = system.abspath(system.expanduser(name))
    if system.is_dir(path):
        inside = [os.path.join(path, relative) for relative in _IN_PREFIX]
        path = next((candidate for candidate in inside if system.is_link(candidate) or system.exists(candidate)), "")
        if not path:
            raise InputError(f"{name} is not a virtual environment or conda prefix: it has no bin/python")
    elif os.sep not in name and not (system.is_link(path) or system.exists(path)):
        path = system.which(name) or path
    if system.is_link(path) and not system.exists(path):
        raise InputError(f"{path} links to {system.realpath(path)}, which is gone; make the environment again")
    if not system.exists(path):
        raise InputError(f"there is no interpreter or environment at {name}")
    return path


def _ask(system: System, executable: str) -> Interpreter:
    for variable in ("PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "HOME"):
        system.getenv(variable)
    # Left on PYTHONPATH, a module named like a standard one would be run.
    dropped = ("PYTHONPATH", "PYTHONSAFEPATH", "PYTHONINSPECT", "PYTHONWARNINGS")
    environ = {name: value for name, value in system.environ.items() if name not in dropped}
    try:
        output = system.run([executable, "-S", "-B", "-c", system.text(probe.__file__) or ""], _SECONDS, environ)
        interpreter = decode(Interpreter, ast.literal_eval(output.strip().rpartition("\n")[2]), executable)
    except CommandError as error:
        raise InputError(f"{executable} is not a working Python 3.6 or newer: {error}") from None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InputError(f"{executable} does not answer as Python 3.6 or newer does") from None
    system.watch(os.path.join(interpreter.prefix, "pyvenv.cfg"))
    system.watch(interpreter.user_site or sys.prefix)
    # A shim, such as pyenv's, may choose another interpreter next time.
    system.cacheable &= system.watch(interpreter.executable) == system.watch(executable)
    return interpreter


def _pth_lines(system: System, folder: str) -> list[str]:
    names = (name for name in system.list(folder) if name.endswith(".pth") and not name.startswith("."))
    lines = (line.rstrip() for name in names for line in (system.text(os.path.join(folder, name)) or "").splitlines())
    return [line for line in lines if line and not line.startswith("#") and "\0" not in line]
