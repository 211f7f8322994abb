"""Finds the interpreter that is checked, and works out its sys.path without running any .pth line."""

import ast
import os
import re
import site
import sys
from dataclasses import replace
from typing import Optional

from envcheck._errors import InputError
from envcheck._record import Record
from envcheck._snapshot import Python, Skipped, decode
from envcheck._system import CommandError, System, layout, probe
from envcheck._system.child import is_frozen
from envcheck._system.start_up import StartUp

_SECONDS = 10
_IN_PREFIX = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


class Interpreter(Record):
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
    start_up_lines: tuple[str, ...] = ()  # The statements that .pth and .start files make Python run.
    unseen: tuple[Skipped, ...] = ()  # The packages that it can import from somewhere other than `path`.
    is_partial: bool = False  # It will have more packages than those on `path`.
    stands_in: bool = False  # Its executable is for another version or platform than it claims.

    def via(self, folder: str) -> Optional[str]:
        """How a folder that is not the environment's own got on the path."""
        if folder in self.python_path:
            return "PYTHONPATH"
        return "the user's site-packages" if folder == self.user_site else None


def find_interpreter(system: System, name: Optional[str]) -> Interpreter:
    """`name` is an executable, a prefix or a command on PATH; None is this very process, or else python3."""
    python_path = tuple(map(system.abspath, filter(None, (system.getenv("PYTHONPATH") or "").split(system.pathsep))))
    if name is None and system.is_live:
        interpreter = _this_process(system)
    else:
        executable = _executable(system, name or "python3")
        if system.is_live:
            interpreter = _ask(system, executable)
        else:
            interpreter = decode(Interpreter, layout.describe(system, executable), executable)
        interpreter = _started(system, interpreter, python_path)
    return replace(interpreter, path=tuple(dict.fromkeys(interpreter.path)), python_path=python_path)


def _this_process(system: System) -> Interpreter:
    """Its start-up code has run already, so sys.path is whole."""
    user_site = getattr(site, "USER_SITE", None)
    interpreter = decode(Interpreter, {**probe.describe(), "user_site": user_site}, "this interpreter")
    if is_frozen():
        why = "it is frozen, so its modules are not files; check the environment that it was built from"
        return replace(interpreter, path=(), unseen=(Skipped("this program's packages", why, asked=True),))
    path = tuple(map(system.abspath, interpreter.path))
    sites = tuple(folder for folder in path if folder.endswith("-packages"))
    start_up = StartUp(system, path, sys.prefix, sites)
    return replace(interpreter, path=path, sites=sites, start_up_lines=tuple(start_up.lines))


def _started(system: System, interpreter: Interpreter, python_path: tuple[str, ...]) -> Interpreter:
    """The interpreter as it would be after its start-up code."""
    start_up = StartUp(system, [*python_path, *interpreter.path], interpreter.prefix, interpreter.sites)
    start_up.customize("sitecustomize")
    if interpreter.user_site in interpreter.sites:
        start_up.customize("usercustomize")
    why = "only running {} would tell where they are; call envcheck.check() in that Python"
    unread = {file: f"the packages that {os.path.basename(file)} adds" for file in start_up.unread}
    unseen = tuple(Skipped(what, why.format(file), asked=True) for file, what in unread.items())
    path, lines = tuple(start_up.path), tuple(start_up.lines)
    return replace(interpreter, path=path, start_up_lines=lines, unseen=unseen, is_partial=bool(unread))


def with_only_site(system: System, interpreter: Interpreter, folder: str) -> Interpreter:
    """As in a new virtual environment that has its packages in the folder."""
    library = interpreter.standard_library
    own = (each for each in interpreter.path if each == library or os.path.basename(each) in ("lib-dynload", "DLLs"))
    return _started(system, replace(interpreter, path=tuple(own), sites=(folder,), user_site=None), ())


def python_facts(system: System, interpreter: Interpreter, arch: Optional[str]) -> Python:
    prefix, executable = _lasting_environment(system, interpreter)
    is_conda = system.exists(os.path.join(prefix, "conda-meta"))
    return Python(
        version=".".join(map(str, interpreter.version)),
        executable=executable,
        prefix=prefix,
        kind="venv" if prefix != interpreter.base_prefix else "conda" if is_conda else "system",
        abi=next((suffix[1:].rpartition(".")[0] for suffix in interpreter.suffixes), None) or None,
        arch=arch,
        bits=interpreter.bits,
        path=interpreter.path,
    )


def _lasting_environment(system: System, interpreter: Interpreter) -> tuple[str, str]:
    """The prefix and executable that a fix must change. `uv run --with` lays a temporary environment over them."""
    settings = system.text(os.path.join(interpreter.prefix, "pyvenv.cfg")) or ""
    below = re.search(r"^extends-environment *= *(.*\S)", settings, re.MULTILINE)
    if below and (executable := _python_in(system, below[1])):
        return below[1], executable
    return interpreter.prefix, interpreter.executable


def _python_in(system: System, prefix: str) -> str:
    inside = (os.path.join(prefix, relative) for relative in _IN_PREFIX)
    return next((path for path in inside if system.is_link(path) or system.exists(path)), "")


def _executable(system: System, name: str) -> str:
    path = system.abspath(system.expanduser(name))
    if system.is_dir(path):
        path = _python_in(system, path)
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
