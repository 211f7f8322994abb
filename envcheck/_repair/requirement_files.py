"""Makes a fix last where a requirements file lists the packages: the lines that the user is to change."""

import os
from collections.abc import Iterator

from envcheck._errors import InputError
from envcheck._formats.text import read_text
from envcheck._repair.changes import Change
from envcheck._repair.plan import Plan
from envcheck._snapshot.machine import Python
from envcheck._sources.locks import read_locks
from envcheck._sources.locks.entries import Entry


def requirement_edits(python: Python, plan: Plan) -> Iterator[str]:
    """For the file that lists the packages, beside the environment or in the current folder."""
    names = ("environment.yml", "environment.yaml") * (python.kind == "conda") + ("requirements.txt",)
    folders = (os.path.dirname(python.prefix or ""), os.getcwd())
    paths = (os.path.join(folder, name) for folder in folders for name in names)
    if not (path := next(filter(os.path.isfile, paths), None)):
        return
    try:
        install = next(read_locks([path], ())).install
    except InputError as error:
        yield f"{path}: pin the versions above; envcheck cannot say where ({error})"
        return
    for change in (each for each in plan.changes if not each.reinstalls):
        entries = [entry for entry in (*install.entries, *install.constraints) if entry.name == change.name]
        yield from (f"{entry.place.file}:{entry.place.line}: {_edit(entry, change)}" for entry in entries)
        if change.version and not entries and (change.name in plan.named or install.complete):
            yield f"{path}: add {change.pin}"
    if "--hash" in read_text(path):
        yield f"{path}: renew the hashes of those lines"


def _edit(entry: Entry, change: Change) -> str:
    if not change.version:
        return "delete the line"
    if entry.conda:  # conda may know the package by another name.
        return f"set the version to {change.version}"
    extras = f"[{','.join(sorted(entry.extras))}]" if entry.extras else ""
    return f"write {change.name}{extras}{change.specifier}" + (entry.marker and f"; {entry.marker}")
