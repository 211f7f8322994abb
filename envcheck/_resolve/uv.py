"""Runs uv so that no package's code runs: it gets only requirements that were parsed and written out here."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from envcheck._errors import InputError
from envcheck._formats.text import read_text
from envcheck._system.child import run_child

_SECONDS_TO_RESOLVE, _SECONDS_TO_DOWNLOAD = 120, 1800
_IMPATIENT = {"UV_HTTP_TIMEOUT": "20", "UV_HTTP_RETRIES": "1"}
# These would have uv build a package, or read requirements that were not parsed here.
_UNSAFE = ("PYTHONPATH", "UV_NO_BINARY", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_COMPILE_BYTECODE")
_PLATFORMS = {"linux": "unknown-linux-gnu", "windows": "pc-windows-msvc", "macos": "apple-darwin"}


class Unresolved(Exception):
    """No versions meet the requirements. The text says why."""


class Unreachable(Unresolved):
    """An index gave no answer, or uv could not do its work."""


def find_uv() -> str:
    with contextlib.suppress(ImportError, FileNotFoundError):
        from uv import find_uv_bin

        return os.fspath(find_uv_bin())
    if found := shutil.which("uv"):
        return found
    raise InputError("working out versions needs uv: pip install 'envcheck-ml[fix]' or [resolve], or put it on PATH")


def platform_option(system: str | None, arch: str | None, glibc: Sequence[int] = ()) -> list[str]:
    if system not in _PLATFORMS or arch not in ("x86_64", "aarch64"):
        return []
    # uv knows manylinux_2_17, 2_28, and each from 2_31 to 2_40.
    known = [minor for minor in (17, 28, *range(31, 41)) if glibc[1:] and minor <= glibc[1]]
    return [f"--python-platform={arch}-{f'manylinux_2_{known[-1]}' if known else _PLATFORMS[system]}"]


class Uv:
    def __init__(self, options: Sequence[str], variables: Mapping[str, str], project: str | None = None) -> None:
        """`options` choose the Python and the platform. Indexes go in `variables`, since they may hold a password."""
        self._project = (
            project  # The folder whose settings name the indexes, where the requirements are envcheck's own.
        )
        self._options = [
            "--color=never",
            "--only-binary=:all:",
            "--no-python-downloads",
            *_settings_option(project),
            *options,
        ]
        safe = {name: value for name, value in os.environ.items() if not name.startswith(_UNSAFE)}
        self._environ = {**_IMPATIENT, **safe, **variables}

    def pins(self, requirements: Sequence[str], *options: str, **files: Sequence[str]) -> dict[str, str]:
        """The version of each package. `files` are such as `overrides` and `constraints`."""
        output = self.run("compile", requirements, "--no-header", "--no-annotate", *options, **files)
        return dict(re.findall(r"^([a-z0-9][a-z0-9-]*)==([\w.+!-]+)", output, re.MULTILINE))

    def unpack(self, pins: Sequence[str], folder: str, *options: str) -> None:
        self.run("install", pins, "--no-deps", f"--target={folder}", *options)

    def run(self, verb: str, requirements: Sequence[str], *options: str, **files: Sequence[str]) -> str:
        with tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
            # Away from the project, uv reads none of its settings, which may ask for builds.
            command = [find_uv(), "pip", verb, f"--directory={self._project or folder}", *self._options, *options]
            for name, lines in {"requirements": requirements, **files}.items():
                (path := Path(folder, f"{name}.txt")).write_text("\n".join(lines), encoding="utf-8")
                command.append(str(path) if (verb, name) == ("compile", "requirements") else f"--{name}={path}")
            seconds = _SECONDS_TO_RESOLVE if verb == "compile" or "--dry-run" in options else _SECONDS_TO_DOWNLOAD
            status, result, output = run_child(command, seconds, self._environ)
        if status == 0:
            return result + output
        if status is None:
            raise Unreachable(f"uv gave no answer in {seconds} s")
        output = re.sub(r"(?<=://)[^/@\s]+@", "", output)
        if re.search("Failed to (fetch|download)|error sending request", output):
            address = re.search(r"https?://[^\s`)/]+", output)
            cause = output.strip().rpartition("\n")[2].strip()[:200]
            raise Unreachable(f"{address[0] if address else 'the package index'} cannot be reached ({cause})")
        if "No solution found" not in output and "not found in the" not in output:
            raise Unreachable(f"uv failed: {' '.join(output.split())[-300:]}")
        parts = (line.strip(" \u00d7\u2570\u251c\u2502\u2500\u25b6") for line in output.splitlines())
        reason = " ".join(line for line in parts if line and not line.startswith(("Using ", "warning:")))
        raise Unresolved(
            re.sub(r"^(error: )?(No solution found when resolving dependencies:? (cause: )?)?", "", reason)
        )


def _settings_option(project: str | None) -> list[str]:
    """uv's settings name the user's indexes. `no-binary` there beats every option against builds, so it is refused."""
    own = os.getenv("APPDATA") or os.getenv("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    paths = [os.getenv("UV_CONFIG_FILE", "")]
    paths += [] if os.getenv("UV_NO_CONFIG") else [os.path.join(own, "uv", "uv.toml"), "/etc/uv/uv.toml"]
    paths = list(filter(os.path.isfile, paths))
    folders = (Path(project), *Path(project).parents) if project and not os.getenv("UV_NO_CONFIG") else ()
    nearby = [str(each / name) for each in folders for name in ("uv.toml", "pyproject.toml") if (each / name).is_file()]
    for path in [*paths, *nearby] if project else paths[:1]:
        if re.search(r"^[^#\n]*no-binary[\w-]* *=", read_text(path), re.M):
            raise InputError(
                f"{path} sets no-binary, so uv would run packages' code; remove that, or set UV_NO_CONFIG=1"
            )
    return [] if project else [f"--config-file={os.path.abspath(paths[0])}"] if paths else ["--no-config"]
