"""Settles a prediction by experiment: each suspect is really imported, in a child process."""

from __future__ import annotations

import functools
import os
import re
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from envcheck._report import Claim, Finding, Report, Skipped
from envcheck._report.findings import SEVERITIES
from envcheck._report.wording import some
from envcheck._secrets import excerpt
from envcheck._snapshot import Snapshot
from envcheck._system.child import run_child

_SECONDS = 120
_MOST_SUBMODULES = 3
_DONE = "envcheck: imported"
# This must run on Python 3.6 too. It ends with os._exit, because a library's thread could block a normal exit.
_PROGRAM = f"""
import os, sys
code, sys.path[:] = sys.argv[1], sys.argv[2:]
del sys.argv[1:]
exec(code, {{}})
os.write(1, b"{_DONE}")
os._exit(0)
"""


@dataclass(frozen=True)
class Outcome:
    worked: bool | None  # None: it gave no answer.
    text: str
    errors: str = ""  # All that it wrote to standard error.


def confirm(report: Report, snapshot: Snapshot) -> Report:
    if snapshot.target:
        return replace(report, skipped=(*report.skipped, Skipped("confirmation", "the target is another machine")))
    attempt = functools.cache(functools.partial(_attempt, snapshot))
    claims = [replace(claim, finding=_confirmed(claim, snapshot, attempt)) for claim in report._claims]
    claims.sort(key=lambda claim: SEVERITIES.index(claim.finding.severity))
    return replace(report, findings=tuple(claim.finding for claim in claims), _claims=tuple(claims))


def failing_imports(modules: Sequence[str], snapshot: Snapshot) -> dict[str, Outcome]:
    """The imports that fail or hang. One process does for all where none fails."""
    if not modules or (len(modules) > 1 and _attempt(snapshot, ", ".join(modules)).worked):
        return {}
    outcomes = {name: _attempt(snapshot, name) for name in modules}
    return {name: outcome for name, outcome in outcomes.items() if not outcome.worked}


def _confirmed(claim: Claim, snapshot: Snapshot, attempt: Callable[[str], Outcome]) -> Finding:
    finding, faults = claim.finding, claim.faults
    outcomes = {modules: attempt(modules) for modules in suspects(claim)}
    if not outcomes:
        return finding
    worked = [modules for modules, outcome in outcomes.items() if outcome.worked]
    lines = [f"{'confirmed: ' * (o.worked is False)}import {m} {o.text}" for m, o in outcomes.items() if not o.worked]
    if worked:
        lines.append(f"the prediction was wrong for {some(worked, 8)}: the import works")
    breaks = tuple(module for module in finding.breaks if module not in worked)
    finding = replace(finding, breaks=breaks, evidence=(*lines, *finding.evidence))
    if len(worked) < len(outcomes):
        return finding
    # An import does not show whether a program loads, or whether a later use fails.
    untested = any(fault.deferred or set(fault.arguments) - {snapshot.script} for fault in faults)
    severity = finding.severity if untested else "note" if faults or finding.severity != "error" else "warning"
    return replace(finding, severity=severity, message=f"not confirmed, since the import works: {finding.message}")


def suspects(claim: Claim) -> list[str]:
    """The imports that should fail, each as the text after `import`: one module, or two whose order matters."""
    certain = (fault for fault in claim.faults if not (fault.deferred or fault.breaks))
    deeper = [f"{fault.after}, {name}" if fault.after else name for fault in certain for name in fault.submodules]
    names = [*claim.finding.breaks, *list(dict.fromkeys(deeper))[:_MOST_SUBMODULES]]
    # Importing a __main__ module would run a program.
    return [modules for modules in names if "__main__" not in modules]


def _attempt(snapshot: Snapshot, modules: str) -> Outcome:
    return run_code(snapshot, "\n".join(f"__import__({name!a})" for name in modules.split(", ")))


def run_code(snapshot: Snapshot, code: str) -> Outcome:
    command = [snapshot.python.executable or "python", "-B", "-c", _PROGRAM, code, *snapshot.python.path]
    try:
        status, output, errors = run_child(command, _SECONDS, os.environ)
    except OSError as error:
        return Outcome(None, f"could not be tried: {error.strerror}")
    if status is None:
        return Outcome(None, f"did not finish in {_SECONDS} s")
    if status == 0 and output.endswith(_DONE):
        return Outcome(True, "works")
    names = {-number: number.name for number in signal.Signals}
    how = f"is killed by {names[status]}" if status in names else "fails" if status == 1 else f"exits with {status}"
    return Outcome(False, ": ".join(filter(None, [how, _last_error(errors)])), errors)


def _last_error(errors: str) -> str:
    """The exception of the last traceback, which may take several lines; else the last line."""
    _, found, trace = errors.rpartition("Traceback (most recent call last):\n")
    exception = re.search(r"^\S", trace, re.MULTILINE) if found else None
    text = trace[exception.start() :] if exception else errors.strip().rpartition("\n")[2]
    if ":" not in text:  # An extension may print the cause, and then raise a bare ImportError.
        text = " after ".join([text, *re.findall(r"^\w+Error: .*", errors, re.MULTILINE)[-1:]])
    return excerpt(" ".join(text.split()), 400)
