"""The ways to start a program, each as the file that runs, its name, and the folders that it puts on sys.path."""

import ast
import contextlib
import io
import os
import re
from typing import NamedTuple, Optional

from envcheck._errors import InputError
from envcheck._formats.text import LARGEST_TEXT, decode, parse_toml
from envcheck._python.finder import Finder
from envcheck._python.notebooks import notebook_source
from envcheck._python.outline.parsing import LARGEST_PARSED, parse
from envcheck._python.syntax import unparsed
from envcheck._snapshot import Skipped
from envcheck._system import System
from envcheck._system.interpreter import Interpreter

_MODULE = r"[^\W\d][\w-]*(?:\.\w+)*"
_ENTRY_POINT = re.compile(rf"({_MODULE}) *: *([^\W\d]\w*(?:\.\w+)*)(\(.*\))?(?: *\[.*\])?")
_SIGNS_OF_A_PROGRAM = (ast.Import, ast.ImportFrom, ast.Call)
_OTHER_FILES = "; a list of dependencies goes after --lock, a model after --model, and an executable after --binary"


class Start(NamedTuple):
    path: str = ""  # The file that runs.
    text: str = ""
    first_folders: tuple[str, ...] = ()
    last_folders: tuple[str, ...] = ()
    package: str = ""
    name: str = "__main__"
    module: str = ""  # With `python -m`, which finds the file itself.
    entry_points: tuple[tuple[str, str], ...] = ()  # Each a module and its attribute.
    unread: tuple[Skipped, ...] = ()  # The parts of a notebook that are not in the text.
    args: Optional[tuple[str, ...]] = None
    typed: str = ""  # The first item of sys.argv, where that is known to differ from the path.
    application: str = ""  # The installed package that it starts, which is followed like the user's own code.


def find_start(system: System, program: Optional[str], module: Optional[str], interpreter: Interpreter) -> Start:
    """`program` is a file, a folder, `module:attribute`, or a script that is installed beside the interpreter."""
    here, version = (system.working_folder(),), interpreter.version
    if module or not program:
        if not re.fullmatch(_MODULE, module or ""):
            raise InputError(f"{module!r} is not the name of a module, such as package.module")
        return Start(first_folders=here, module=module or "")
    if system.is_dir(system.abspath(program)):
        return _folder(system, program, version)
    if not system.exists(system.abspath(program)) and (entry := _ENTRY_POINT.fullmatch(program)):
        return Start(first_folders=here, entry_points=((entry[1], entry[2]),))
    is_name = os.path.basename(program) == program and not system.exists(system.abspath(program))
    installed = is_name and system.which(program, os.path.dirname(interpreter.executable))
    start = _file(system, installed or program, version)
    if os.path.dirname(start.path) != os.path.dirname(interpreter.executable):
        return start
    # An installer writes a script that takes one function from its package, and calls it.
    sources = [node.module or "" for node in parse(start.text) or () if isinstance(node, ast.ImportFrom)]
    return start._replace(application=sources[0].partition(".")[0]) if len(sources) == 1 else start


def _file(system: System, name: str, version: tuple[int, ...]) -> Start:
    path = system.abspath(name)
    if not (system.exists(path) and system.is_file(path) and system.is_readable(path)):
        problem = "is not a file that can be read" if system.exists(path) else "does not exist"
        raise InputError(f"the script {name} {problem}")
    is_notebook = name.lower().endswith(".ipynb")
    text, unread = _notebook(system, name) if is_notebook else (_script(system, name, version), ())
    folder = root = os.path.dirname(system.realpath(path))
    parts: list[str] = []
    while not is_notebook and os.path.basename(root).isidentifier() and system.is_file(f"{root}{os.sep}__init__.py"):
        root, last = os.path.split(root)
        parts.insert(0, last)
    if parts:
        # A file inside a package is run with -m, but some are run by their path, so its own folder stays as a fallback.
        return Start(path, text, (root,), (folder,), ".".join(parts))
    return Start(path, text, (folder,), unread=unread)


def _script(system: System, name: str, version: tuple[int, ...]) -> str:
    path = system.abspath(name)
    if name.lower().endswith(".exe"):  # On Windows, an installer packs a script's source behind a launcher.
        import zipfile

        with contextlib.suppress(zipfile.BadZipFile, KeyError):
            return decode(zipfile.ZipFile(io.BytesIO(system.read(path) or b"")).read("__main__.py"))
    is_named_python = name.lower().endswith((".py", ".pyw"))
    if (problem := unparsed(system, path, version)) and not problem.is_readable:
        raise InputError(f"cannot follow the script {name}: {problem.why}{'' if is_named_python else _OTHER_FILES}")
    text = system.source(path)
    # Lists of requirements, and much JSON, YAML and TOML, are also valid Python that does nothing.
    nodes = (node for statement in parse(text) or () for node in ast.walk(statement))
    if not is_named_python and not any(isinstance(node, _SIGNS_OF_A_PROGRAM) for node in nodes):
        raise InputError(f"{name} is not a Python program, since it imports and calls nothing{_OTHER_FILES}")
    return text


def _notebook(system: System, name: str) -> tuple[str, tuple[Skipped, ...]]:
    if (saved := system.text(system.abspath(name))) is None:
        raise InputError(f"{name} is larger than the limit of {LARGEST_TEXT >> 20} MB; clear its outputs")
    text, unread = notebook_source(saved, name)
    if len(text) > LARGEST_PARSED:
        raise InputError(f"{name} has more than {LARGEST_PARSED >> 20} MB of code")
    return text, unread


def _folder(system: System, name: str, version: tuple[int, ...]) -> Start:
    if system.is_file(system.abspath(main := os.path.join(name, "__main__.py"))):
        return _file(system, main, version)
    text = system.text(system.abspath(settings := os.path.join(name, "pyproject.toml")))
    data = parse_toml(text, settings) if text is not None else {}
    targets: list[object] = []
    for keys in (("project", "scripts"), ("project", "gui-scripts"), ("tool", "poetry", "scripts")):
        table: object = data
        for key in keys:
            table = table.get(key) if isinstance(table, dict) else None
        targets += table.values() if isinstance(table, dict) else ()
    entries = filter(None, (_ENTRY_POINT.fullmatch(target.strip()) for target in targets if isinstance(target, str)))
    if not (entry_points := tuple(dict.fromkeys((entry[1], entry[2]) for entry in entries))):
        raise InputError(f"{name} has no __main__.py and no scripts in a pyproject.toml; name the file that starts it")
    folders = (system.abspath(os.path.join(name, "src")), system.abspath(name))
    return Start(first_folders=tuple(filter(system.is_dir, folders)), entry_points=entry_points)


def with_module_file(start: Start, finder: Finder, system: System, version: tuple[int, ...]) -> Start:
    """Fill in the file that `python -m` would run. Raises `InputError` if a module that is named is not there."""
    for name in filter(None, (start.module, *(module for module, _ in start.entry_points))):
        if finder.find(name) is None:
            raise InputError(f"there is no module {name} in {start.first_folders[-1]} or in the environment")
    spec = finder.find(start.module) if start.module else None
    if spec is None:
        return start
    if spec.folders and (spec := finder.find(f"{start.module}.__main__")) is None:
        raise InputError(f"{start.module} is a package with no __main__.py, so python -m cannot run it")
    if spec.kind != "source":
        unread = Skipped(start.module, "its source is not among the packages or the program's files", asked=True)
        return start._replace(path=spec.path, package=spec.package, unread=(unread,))
    text = _script(system, spec.path, version)
    return start._replace(path=spec.path, text=text, package=spec.package, application=spec.package.partition(".")[0])
