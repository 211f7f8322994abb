"""Describes a CPython for Linux from its files, as `probe` would if the interpreter could be started.

It follows Modules/getpath.py and Lib/site.py of CPython, and the changes that Debian and Fedora make to the latter.
"""

import ast
import contextlib
import os
import re
from typing import Any, Optional

from envcheck._errors import InputError
from envcheck._formats.binary import FormatError
from envcheck._formats.elf import read_elf
from envcheck._system import System

# The modules of Modules/config.c.in, which the build's settings do not list, with the release that added each.
_ALWAYS_BUILT_IN = {
    **dict.fromkeys(("_ast", "_imp", "_string", "_warnings", "builtins", "gc", "marshal", "sys"), (3, 0)),
    "_tokenize": (3, 11),
    "_contextvars": (3, 14),
}


def describe(system: System, executable: str) -> dict[str, Any]:
    program = system.realpath(executable)
    try:
        with system.open(program) as file:
            bits = read_elf(file).bits
    except (OSError, FormatError):
        raise InputError(f"{executable} is not a Linux program; name the interpreter that it starts") from None
    venv, venv_settings = _venv(system, executable)
    base_prefix, library = _standard_library(system, program, venv, venv_settings.get("home"))
    build = _build_settings(system, library)
    version = _version(system, program, library, build)
    is_isolated = venv_settings.get("include-system-site-packages", "true").lower() != "true"
    sites, user_site = _sites(system, library, venv, None if is_isolated else base_prefix)
    libraries, name = os.path.split(library)
    return {
        "version": list(version),
        "implementation": "cpython",
        "platform": "linux",
        "bits": bits,
        "executable": executable,
        "prefix": venv or base_prefix,
        "base_prefix": base_prefix,
        "standard_library": library,
        "suffixes": [f".{build['SOABI']}.so", ".abi3.so", ".so"],
        "built_in": _built_in(build, version),
        "path": [f"{libraries}/{name.replace('.', '')}.zip", library, os.path.join(library, "lib-dynload")],
        "sites": sites,
        "user_site": user_site,
    }


def _venv(system: System, executable: str) -> tuple[Optional[str], dict[str, str]]:
    """The virtual environment's prefix, if it is one, and the settings in its pyvenv.cfg."""
    folder = os.path.dirname(executable)
    prefix = os.path.dirname(folder)
    for place in (folder, prefix):
        if (text := system.text(f"{place}/pyvenv.cfg")) is not None:
            pairs = (line.partition("=") for line in text.splitlines())
            return prefix, {key.strip().lower(): value.strip() for key, _, value in pairs}
    return None, {}


def _standard_library(system: System, program: str, venv: Optional[str], home: Optional[str]) -> tuple[str, str]:
    """The installation's prefix, and the folder below it that holds os.py."""
    # A copied program may be named just `python`. The folder that holds its packages then tells the release.
    own_prefix = venv or os.path.dirname(os.path.dirname(program))
    names = (os.path.basename(program), *reversed(system.list(f"{own_prefix}/lib")))
    release = next((found[0] for name in names if (found := re.match(r"python3\.\d+t?", name))), None)
    prefixes = [chosen.partition(":")[0]] if (chosen := system.getenv("PYTHONHOME")) else []
    for folder in (home or "", os.path.dirname(program)):
        while folder.strip("/" + os.sep):
            prefixes.append(folder)
            folder = os.path.dirname(folder)
    for prefix in prefixes if release else ():
        # A build without the global interpreter lock adds a "t" to the folder's name, but not always to the program's.
        for library in (f"{prefix}/{lib}/{release}{end}" for lib in ("lib", "lib64") for end in ("", "t")):
            if system.exists(f"{library}/os.py") or system.exists(f"{library}/os.pyc"):
                return os.path.normpath(prefix), os.path.normpath(library)
    raise InputError(f"cannot find the standard library of {program}; is it CPython 3?")


def _build_settings(system: System, library: str) -> dict[str, str]:
    """The text values of sysconfig. The file of a debug build, which may lie beside the plain one, sorts after it."""
    for path in system.glob(library, "_sysconfigdata_*.py"):
        try:
            table = next(node for node in ast.walk(ast.parse(system.read(path) or b"")) if isinstance(node, ast.Dict))
            settings = {key: value for key, value in ast.literal_eval(table).items() if isinstance(value, str)}
        except (StopIteration, SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            continue
        if "SOABI" in settings and re.fullmatch(r"3\.\d{1,3}", settings.get("VERSION", "")):
            return settings
    raise InputError(f"{library} has no readable _sysconfigdata file, which tells how that Python was built")


def _version(system: System, program: str, library: str, build: dict[str, str]) -> tuple[int, ...]:
    """Only the binary is sure to hold the third number: pyvenv.cfg keeps the old one after an upgrade."""
    pattern = rb"(?<![\d.])%b\.\d{1,3}(?=(?:[abrc]+\d+)?\+?\0)" % re.escape(build["VERSION"].encode())
    libraries, libpython = os.path.dirname(library), build.get("INSTSONAME", "")
    for path in (program, f"{libraries}/{libpython}", f"{libraries}/{build.get('MULTIARCH')}/{libpython}"):
        with contextlib.suppress(OSError), system.open(path) as file:
            if found := file.search(pattern):
                return tuple(map(int, found[0].split(b".")))
    return tuple(map(int, build["VERSION"].split(".")))


def _built_in(build: dict[str, str], version: tuple[int, ...]) -> list[str]:
    compiled = build.get("MODBUILT_NAMES") or build.get("MODNAMES", "")  # The second is Python 3.6's name for it.
    linked_in = set(compiled.split()) - set(build.get("MODSHARED_NAMES", "").split())
    return sorted(linked_in | {name for name, since in _ALWAYS_BUILT_IN.items() if version >= since})


def _sites(system: System, library: str, venv: Optional[str], base_prefix: Optional[str]) -> tuple[list[str], str]:
    """The site-packages folders that exist, in Python's order; and the user's, whether or not it is among them."""
    libraries, name = os.path.split(library)
    site_module = system.read(f"{library}/site.py") or b""
    if b"dist-packages" in site_module:  # Debian
        below = [f"lib/{name}/site-packages"] if venv else []
        below += [f"local/lib/{name}/dist-packages", "lib/python3/dist-packages", f"lib/{name}/dist-packages"]
    else:
        below = [f"{lib}/{name}/site-packages" for lib in (os.path.basename(libraries), "lib")]
    user_base = system.getenv("PYTHONUSERBASE") or system.expanduser("~/.local")
    user_site = f"{user_base}/lib/{name}/site-packages"
    folders = [f"{venv}/{folder}" for folder in below] if venv else []
    if base_prefix is not None:  # An isolated virtual environment has none.
        prefixes = [base_prefix]
        if not system.getenv("PYTHONNOUSERSITE"):
            folders.append(user_site)
            if b"RPM_BUILD_ROOT" in site_module:  # Fedora
                prefixes.insert(0, "/usr/local")
        folders += [f"{prefix}/{folder}" for prefix in prefixes for folder in below]
    return [os.path.normpath(folder) for folder in folders if system.exists(folder)], os.path.normpath(user_site)
