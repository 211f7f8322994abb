"""`fix --resolve`: mends a dependency file before anything is installed."""

import itertools
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Optional

from envcheck._errors import InputError
from envcheck._repair.changes import Change
from envcheck._repair.projects import edits_of, requirement_line
from envcheck._repair.proof import kind_of, stoppers
from envcheck._report import Report
from envcheck._report.text import finding_lines, tally
from envcheck._request import Request
from envcheck._resolve import report_of, resolved_check, trials
from envcheck._resolve.search import Failures, latest_day
from envcheck._resolve.trial import PROVEN, Trial
from envcheck._rules import split_requirement
from envcheck._sources.locks.entries import Install

_MOST_ROUNDS = 5
_REQUIREMENT = re.compile(rb"\w([^#\r\n]*[^#\s])?")  # Up to the comment.


def repair_files(request: Request, say: Callable[..., None], agree: Callable[[], bool]) -> Report:
    with trials(request) as sets:
        report = report_of(sets, request.strict)
        plans = [(trial.listed, pins) for trial in sets if (pins := _pins(trial, say))]
    for (path, install, *_), pins in plans:
        changes = [Change(name, None, version) for name, version in sorted(pins.items())]
        say("Plan:", *(f"  {line}" for line in edits_of(path, install, changes, pins)), "")
        if sets[1:] or not (text := _edited(path, install, changes)):
            say("Make those edits yourself: envcheck edits only one plain requirements file, without hashes.")
        elif agree():
            say(f"{path} is changed. What it held is in {_write(path, text)}.")
            say(f"Checked again: {tally(report := resolved_check(request))}. Nothing was installed or run.")
        else:
            say("The plan was not applied. To apply it, add --yes.")
    say(*(line for finding in report.errors for line in ("", *finding_lines(finding, report))))
    return report


def _pins(trial: Trial, say: Callable[..., None]) -> dict[str, str]:
    """Single moves for as long as one is seen to work, and failing that the releases of an earlier day."""

    def failures(report: Report) -> Failures:
        return {*map(kind_of, stoppers(report._claims))}

    pins, current = dict[str, str](), trial
    for _ in range(_MOST_ROUNDS):
        fixes = (fix for each in current.result[1]._claims for fix in each.finding.fixes if fix.summary == PROVEN)
        # A plan only pins, so a package that has to go is left to the finding's own words.
        if not ((fix := next(fixes, None)) and not fix.uninstall and (after := current.changed(fix)).resolved):
            break
        pins |= {name: after.resolved.solution.pins[name] for name, _ in map(split_requirement, fix.install)}
        current = after
    if not (trial.resolved and failures(current.result[1])):
        return pins
    if not (day := latest_day(trial.resolved, lambda each: failures(trial.check(each)[1]), failures(trial.result[1]))):
        return pins
    say(f"No single move mends it, but the packages as of {day.uv.as_of} pass the check.")
    if (python := day.listed.platform.python) != trial.listed.platform.python:
        say(f"They have wheels only for an older Python. Write {python} into .python-version, and run this again.")
        return {}
    return dict(day.solution.pins.items() - trial.resolved.solution.pins.items())


def _edited(path: str, install: Install, changes: list[Change]) -> Optional[bytes]:
    """With every other byte kept. None unless each requirement that changes has a line of that file to itself."""
    data = Path(path).read_bytes() if path.endswith((".txt", ".in")) and os.path.isfile(path) else b""
    if not data or re.search(rb"\0|--hash|\\\r?\n", data):
        return None
    ending = b"\r\n" if b"\r\n" in data else b"\n"
    lines = (data if data.endswith(b"\n") else data + ending).splitlines(keepends=True)
    for change in changes:
        entries = [entry for entry in (*install.entries, *install.constraints) if entry.name == change.name]
        lines += [] if entries else [change.pin.encode() + ending]
        for entry in entries:
            if entry.place.file != path or entry.is_direct:
                return None
            line = lines[entry.place.line - 1]
            lines[entry.place.line - 1] = _REQUIREMENT.sub(requirement_line(entry, change).encode(), line, count=1)
    return b"".join(lines)


def _write(path: str, text: bytes) -> str:
    """Returns the path of a copy of the file as it was."""
    copies = (f"{path}.before-{number}" for number in itertools.count(1))
    copy = next(each for each in copies if not os.path.lexists(each))
    try:
        shutil.copy2(path, copy)
        Path(path).write_bytes(text)
    except OSError as error:
        raise InputError(f"cannot change {path} ({error.strerror}); if it is damaged, {copy} is whole") from None
    return copy
