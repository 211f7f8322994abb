"""Makes a fix last: the project that an environment belongs to would undo it at its next sync."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envcheck._formats.text import read_text
from envcheck._repair.changes import Change
from envcheck._report import Fix
from envcheck._rules.requirements import split_requirement
from envcheck._snapshot.packages import normalise

# By lock file: the tool, and its option to change the project and leave the environment alone.
_TOOLS = {"uv.lock": ("uv", "--no-sync"), "poetry.lock": ("poetry", "--lock"), "pdm.lock": ("pdm", "--no-sync")}


class Project(NamedTuple):
    folder: str
    lock: str

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(os.path.join(self.folder, name) for name in ("pyproject.toml", self.lock))

    def commands(self, changes: Sequence[Change], fixes: Sequence[Fix]) -> list[list[str]]:
        """To be run in its folder. Only what the fixes name is pinned, and the tool moves the rest."""
        tool, option = _TOOLS[self.lock]
        named = {split_requirement(word)[0] for fix in fixes for word in fix.install}
        pins = [each.pin for each in changes if each.name in named and each.version and not each.reinstalls]
        removed = [each.name for each in changes if each.version is None]
        locked = set(map(normalise, re.findall(r'^name = "(.+)"', read_text(self.files[1]), re.M)))
        # What was installed beside the project is not its to pin, and the next sync removes it anyway.
        if not any(each.name in locked or each.old is None for each in changes):
            return []
        return [[tool, verb, option, *words] for verb, words in (("remove", removed), ("add", pins)) if words]

    def save(self, stem: str) -> list[tuple[str, str]]:
        """Each copy with its original."""
        return [(shutil.copy2(file, f"{stem}-{os.path.basename(file)}"), file) for file in self.files]


def project_of(prefix: str) -> Project | None:
    """The project that syncs this environment: as its .venv, by uv's variable, or under the name that Poetry gives."""
    here, (parent, name) = os.getcwd(), os.path.split(prefix)
    is_chosen = os.path.abspath(os.getenv("UV_PROJECT_ENVIRONMENT") or ".venv") == prefix
    is_named = re.fullmatch(rf"{re.escape(normalise(os.path.basename(here)))}-[\w-]{{8}}-py3\.\d+", name)
    places = [(parent, lock) for lock in _TOOLS if name == ".venv"]
    for folder, lock in (*places, *[(here, "uv.lock")] * is_chosen, *[(here, "poetry.lock")] * bool(is_named)):
        if all(map(os.path.isfile, Project(folder, lock).files)):
            return Project(folder, lock)
    return None


def requirement_edits(prefix: str, changes: Sequence[Change], fixes: Sequence[Fix]) -> Iterator[str]:
    """For a requirements.txt beside the environment, which is the user's to change."""
    path = os.path.join(os.path.dirname(prefix), "requirements.txt")
    if not os.path.isfile(path):
        return
    names = (re.match(r"\s*([\w.-]*)", line) for line in read_text(path).split("\n"))
    lines = {normalise(name[1]): number for number, name in enumerate(names, 1) if name}
    named = {split_requirement(word)[0] for fix in fixes for word in fix.install}
    for change in (each for each in changes if not each.reinstalls):
        if change.name in lines:
            yield f"{path}:{lines[change.name]}: " + (f"write {change.pin}" if change.version else "delete the line")
        elif change.name in named:
            yield f"{path}: add {change.pin}"
