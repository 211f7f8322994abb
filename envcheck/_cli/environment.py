"""Which environment the command checks when it is given none."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Optional

from envcheck._errors import InputError
from envcheck._report import Report, Skipped

# Files that pipx, `uv tool` and pre-commit leave in the environments that they make for a tool.
_TOOL_MARKERS = ("pipx_metadata.json", "uv-receipt.toml", ".install_state_v1", ".install_state_v2")
_PROJECT_ENVIRONMENTS = (".venv", "venv", "env", ".pixi/envs/default")
_PROJECT_FILES = ("pyproject.toml", "requirements.txt", "Pipfile", "environment.yml", "pixi.toml")


def users_python(environ: Mapping[str, str]) -> str:
    """This interpreter, unless a tool runner made it just for envcheck."""
    if not _is_tool_environment(Path(sys.prefix)):
        return sys.executable
    for candidate in _candidates(environ):
        if not _is_tool_environment(candidate if candidate.is_dir() else candidate.parent.parent):
            return str(candidate)
    raise InputError("found no environment but envcheck's own; activate yours, or name it with --python")


def with_unseen_project(report: Report, python: Optional[str]) -> Report:
    """Says so if `users_python` found no environment for the project, and took a machine-wide Python in its place."""
    if not (python and _is_tool_environment(Path(sys.prefix))) or _is_venv_python(Path(python)):
        return report
    files = (folder / name for folder in _project_folders() for name in _PROJECT_FILES)
    file = next(filter(os.path.exists, files), None)
    if file is None or Path(python) not in _on_path(os.environ):
        return report
    why = f"none is active or lies beside {file}, so {python} was checked; name yours with --python"
    return replace(report, skipped=(*report.skipped, Skipped("this project's environment", why, asked=True)))


def _is_venv_python(python: Path) -> bool:
    return os.path.exists(python.parent.parent / "pyvenv.cfg")


def _is_tool_environment(prefix: Path) -> bool:
    prefix = prefix.resolve()
    in_uv_cache = prefix.parent.name.startswith("archive-v") and os.path.exists(prefix.parent.parent / "CACHEDIR.TAG")
    return in_uv_cache or any(os.path.exists(prefix / marker) for marker in _TOOL_MARKERS)


def _candidates(environ: Mapping[str, str]) -> Iterator[Path]:
    """Active environments, then the project's, then any Python."""
    if environ.get("VIRTUAL_ENV"):
        yield Path(environ["VIRTUAL_ENV"])
    # pre-commit overwrites VIRTUAL_ENV, but the environment that was active is still on PATH.
    on_path = _on_path(environ)
    yield from filter(_is_venv_python, on_path)
    if environ.get("CONDA_PREFIX") and environ.get("CONDA_DEFAULT_ENV") != "base":
        yield Path(environ["CONDA_PREFIX"])
    for folder in _project_folders():
        places = (folder / name for name in (environ.get("UV_PROJECT_ENVIRONMENT"), *_PROJECT_ENVIRONMENTS) if name)
        yield from (at for at in places if os.path.exists(at / "pyvenv.cfg") or os.path.exists(at / "conda-meta"))
    yield from on_path


def _on_path(environ: Mapping[str, str]) -> list[Path]:
    folders = filter(None, environ.get("PATH", "").split(os.pathsep))
    found = (shutil.which("python", path=folder) or shutil.which("python3", path=folder) for folder in folders)
    return [Path(path) for path in found if path]


def _project_folders() -> Iterator[Path]:
    """The working folder and its parents, up to the top of the repository."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        yield folder
        if os.path.exists(folder / ".git"):
            break
