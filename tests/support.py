"""Real virtual environments, distributions and libraries, small enough to make in each test."""

import base64
import contextlib
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import venv
import zipfile
import zlib
from pathlib import Path

import pytest

import envcheck

ROOT = Path(__file__).parent.parent
EXTENSION_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
WINDOWS = sys.platform == "win32"
REAL_WHEELS = os.getenv("ENVCHECK_TEST_WHEELS")  # tools/platforms.py sets it in the systems that it emulates.


def not_on_windows(needed):
    return pytest.mark.skipif(WINDOWS, reason=f"needs {needed}, which Windows lacks")


def make_fifo(path):
    if WINDOWS:
        pytest.skip("needs a FIFO, which Windows lacks")
    os.mkfifo(path)


def make_symlink(path, target):
    """Windows keeps symbolic links for privileged users, and Wine only pretends to make them."""
    with contextlib.suppress(*[OSError] if WINDOWS else []):
        os.symlink(target, path)
    if WINDOWS and not os.path.islink(path):
        pytest.skip("needs a symbolic link, which this Windows cannot make")


def open_terminal():
    """The two ends of a pseudo-terminal: the user's, and the program's."""
    if WINDOWS:
        pytest.skip("needs a pseudo-terminal, which Windows lacks")
    return os.openpty()


def run(*command, env=None, **options):
    environ = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    return subprocess.run([*map(str, command)], capture_output=True, text=True, env=environ, timeout=300, **options)


def as_user(*command):
    """The command, such that file permissions bind it even if the tests run as root."""
    if WINDOWS:
        pytest.skip("needs file modes, which Windows lacks")
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    if drop and (not shutil.which("setpriv") or run(*drop, "true").returncode):
        pytest.skip("root reads every file")
    return [*drop, *command]


def cli(*arguments, **options):
    return run(sys.executable, "-m", "envcheck", *arguments, **options)


def compile_library(path, source, *flags, compiler="gcc"):
    """Compile C (or C++, with compiler="g++") into a shared library whose soname is its file name."""
    if WINDOWS or (REAL_WHEELS and not shutil.which(compiler)):
        pytest.skip(f"needs {compiler} for Linux")
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    language = "c++" if compiler == "g++" else "c"
    command = [compiler, "-w", "-shared", "-fPIC", f"-Wl,-soname,{path.name},--no-as-needed", "-o", path]
    done = run(*command, "-x", language, "-", "-x", "none", *flags, input=source)
    assert done.returncode == 0, done.stderr
    return path


def compile_extension(folder, name, source="", *flags, **options):
    """A real extension module `name`, with `source` compiled in."""
    module = f"""
        #include <Python.h>
        {source}
        static struct PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}"}};
        PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModule_Create(&definition); }}
    """
    include = f"-I{sysconfig.get_path('include')}"
    return compile_library(Path(folder) / f"{name}{EXTENSION_SUFFIX}", module, include, *flags, **options)


class Environment:
    def __init__(self, prefix, python=None):
        if python:
            run(python, "-m", "venv", "--without-pip", prefix, check=True)
        else:
            venv.create(prefix, symlinks=not WINDOWS)
        self.prefix = Path(prefix)
        self.python = self.prefix / ("Scripts/python.exe" if WINDOWS else "bin/python")
        self.site = next(self.prefix.glob("Lib/site-packages" if WINDOWS else "lib/python*/site-packages"))

    def install(self, name, version="1.0", files=None, requires=(), site=None):
        """Write a distribution. `files` maps paths to text, bytes, or None for a file that is already there."""
        site = site or self.site
        info = f"{name.replace('-', '_')}-{version}.dist-info"
        if WINDOWS:  # Its file names hold no control characters.
            info = "".join(filter(str.isprintable, info))
        metadata = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
        files = {f"{name.replace('-', '_')}/__init__.py": ""} if files is None else files
        record = []
        for relative, content in {**files, f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *metadata])}.items():
            path = site / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is not None:
                path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode().rstrip("=")
            record.append(f"{path.relative_to(site).as_posix()},sha256={digest},{path.stat().st_size}\n")
        (site / info / "RECORD").write_text("".join(record) + f"{info}/RECORD,,\n", encoding="utf-8")
        return site / info

    def install_script(self, name, source):
        """As pip does. On Windows, that is a launcher, followed by a #! line and a zip file with the source."""
        script = self.python.with_name(f"{name}.exe" if WINDOWS else name)
        if WINDOWS:
            script.write_bytes(self.python.read_bytes() + f"#!{self.python}\n".encode())
            with zipfile.ZipFile(script, "a") as archive:
                archive.writestr("__main__.py", source)
        else:
            script.write_text(source)
            script.chmod(0o755)
        return script

    def check(self, **arguments):
        return envcheck.check(python=self.python, **{"cache": False, **arguments})

    def import_error(self, modules, env=None):
        """The truth: the last line that a real import prints, or None if it works."""
        done = run(self.python, "-B", "-c", f"import {modules}", env=env, cwd=self.prefix)
        return (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1] if done.returncode else None


def cached_texts():
    """All that the cache holds, with the records unpacked."""
    for entry in Path(os.environ["ENVCHECK_CACHE"]).iterdir():
        key, _, data = entry.read_bytes().partition(b"\n")
        yield os.fsdecode(key + (zlib.decompress(data) if entry.name.startswith(("record", "facts")) else data))
