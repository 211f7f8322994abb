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
        return [[tool, verb, option, *words] for verb, words in (("remove", removed), ("add", pins)) if words]

    def save(self, stem: str) -> list[tuple[str, str]]:
        """Each copy with its original."""
        return [(shutil.copy2(file, f"{stem}-{os.path.basename(file)}"), file) for file in self.files]


def project_of(prefix: str) -> Project | None:
    """The project whose folder holds the environment, or whose tool keeps it elsewhere under the project's name."""
    here = os.getcwd()
    is_named = normalise(os.path.basename(prefix)).startswith(normalise(os.path.basename(here)) + "-")
    for folder in (os.path.dirname(prefix), *[here] * is_named):
        for lock in _TOOLS:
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
