"""`nox` lints, checks types and runs the tests. `nox --list` shows the slower tasks."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import nox

OLDEST, NEWEST = "3.9", "3.13"
# The tests whose result depends on the version of Python that runs envcheck.
VERSION_SENSITIVE = [f"tests/{name}" for name in ("api", "packages", "python", "released", "sources")]
# Many tests start envcheck anew, which is slow without bytecode.
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}

nox.options.default_venv_backend = "uv"
nox.options.sessions = ["lint", "types", "tests", "other_python"]


@nox.session
def lint(session):
    """Ruff on all code, and the direction of imports between layers."""
    session.install("--group", "lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports", "--no-cache")


@nox.session
def types(session):
    """mypy --strict on the source."""
    session.install("--group", "types", "--editable", ".")
    session.run("mypy", "--strict", "envcheck")


@nox.session
def tests(session):
    """All the tests, on the Python that runs nox."""
    session.install("--group", "test", "--editable", ".")
    session.run("pytest", "--numprocesses=auto", "-rs", *session.posargs, env=WITH_BYTECODE)


@nox.session(python=False)
@nox.parametrize("version", [OLDEST, NEWEST], ids=[OLDEST, NEWEST])
def other_python(session, version):
    """The quick, version-sensitive tests on the oldest and the newest Python, where they are installed."""
    if sys.version.startswith(f"{version}."):
        session.skip("the tests session runs on this Python")
    uv = os.getenv("UV", "uv")
    # pyenv's shims start only the version that PYENV_VERSION names.
    environ = {**os.environ, "PYENV_VERSION": version}
    found = subprocess.run([uv, "python", "find", "--system", version], capture_output=True, text=True, env=environ)
    if found.returncode:
        session.skip(f"left out, since Python {version} is not installed; `uv python install {version}` adds it")
    folder = session.cache_dir / f"python{version}"
    session.run(uv, "venv", "--quiet", "--allow-existing", "--python", found.stdout.strip(), folder)
    session.run(uv, "pip", "install", "--quiet", "--python", folder, "--group", "test", "--editable", ".")
    tests = session.posargs or ["-m", "not slow", *VERSION_SENSITIVE]
    session.run(folder / "bin/pytest", "--numprocesses=auto", "-rs", *tests, env=WITH_BYTECODE)


def run_emulated(session, system):
    tool = str(Path(__file__).parent / "tools/platforms.py")
    if reason := runpy.run_path(tool)["obstacle"](system):
        session.skip(reason)
    session.run(sys.executable, tool, system, session.cache_dir / system, *session.posargs)


@nox.session(python=False)
def windows(session):
    """Some tests on a Windows CPython. Needs Wine and micromamba. Takes --quick, or pytest's arguments."""
    run_emulated(session, "windows")


@nox.session(python=False)
def aarch64(session):
    """Some tests on Debian's aarch64 Python. Needs qemu-user and proot. Takes --quick, or pytest's arguments."""
    run_emulated(session, "aarch64")


@nox.session(python="3.11")
def benchmark(session):
    """Time envcheck beside pip check and the real imports. Takes a folder in which to keep the large environment."""
    session.install("uv")
    session.run("python", "benchmarks/speed.py", *session.posargs)


@nox.session
def emulated(session):
    """Run the collectors on emulated ARM boards and an x86 without AVX. Needs Debian's qemu-user."""
    session.install(".", "ziglang")
    session.run("python", "tools/emulated.py", *session.posargs)


@nox.session
def reproduce(session):
    """Confirm rules by installing both sides of each bound. Takes rule ids."""
    session.install("--editable", ".")
    session.run("python", "tools/reproduce_rules.py", *session.posargs)


@nox.session
def schemas(session):
    """Write docs/schemas/ anew."""
    session.install("--editable", ".")
    session.run("python", "tools/schemas.py")
