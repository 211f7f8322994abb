"""The engine reads the checked machine only through `_system`, or it would be wrong about every other root."""

import ast

import pytest
from support import ROOT

FOLDERS = ("_python", "_native", "_packages", "_collectors", "_checks")
# These are about envcheck's own processes, and not about the machine that is checked.
OWN_PROCESSES = {"_collectors/gpu/nvml_probe.py"}
MODULES = {"ctypes", "fileinput", "glob", "mmap", "platform", "psutil", "shutil", "site", "subprocess"}
MODULES |= {"linecache", "pkgutil", "sysconfig"}
CALLS = {"open", "io.open", "tokenize.open", "BinaryFile", "read_text", "read_toml"}
PATH_METHODS = {"iterdir", "read_bytes", "readlink", "rglob"}
# All that `os` offers which only works on text.
PURE = {"os.curdir", "os.pardir", "os.pathsep", "os.sep", "os.fsdecode", "os.fsencode", "os.PathLike", "os.path"}
PURE |= {f"os.path.{name}" for name in ("basename", "commonpath", "commonprefix", "dirname", "isabs", "join")}
PURE |= {f"os.path.{name}" for name in ("normcase", "normpath", "relpath", "split", "splitext")}


def ways_around(source):
    for node in ast.walk(ast.parse(source.replace('os.getenv("ENVCHECK_DEBUG")', "True"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names if alias.name in MODULES]
        elif isinstance(node, ast.ImportFrom):
            names = [
                f"{node.module}.{alias.name}" for alias in node.names if node.module in (*MODULES, "os", "os.path")
            ]
        elif isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in CALLS:
            names = [name]
        elif isinstance(node, ast.Attribute) and node.attr in PATH_METHODS:
            names = [node.attr]
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("os", "os.path", "sys"):
            names = [name for name in [ast.unparse(node)] if name.startswith("os.") or name == "sys.platform"]
        yield from (f"{node.lineno}: {name}" for name in names if name not in PURE)


@pytest.mark.parametrize(
    "source",
    ["import glob", "from os.path import isdir", "open(a)", "os.stat(a)", "map(os.path.abspath, a)", "sys.platform"],
)
def test_a_way_around_is_noticed(source):
    assert len(list(ways_around(source))) == 1


def test_nothing_goes_around_the_door():
    package = ROOT / "envcheck"
    files = {path.relative_to(package).as_posix(): path for name in FOLDERS for path in package.glob(f"{name}/**/*.py")}
    assert files.keys() >= OWN_PROCESSES
    checked = sorted(files.keys() - OWN_PROCESSES)
    assert [f"{name}:{way}" for name in checked for way in ways_around(files[name].read_text())] == []
