"""Settles a prediction by experiment: each suspect is really imported or looked up, in a child process."""

import functools
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Optional

from envcheck._checks.faults import DOUBTS
from envcheck._record import Record
from envcheck._report import SEVERITIES, Claim, Report, Skipped, some
from envcheck._secrets import excerpt
from envcheck._snapshot import Fault, File, MissingAttribute, MissingName, Snapshot, WrongCall
from envcheck._system.child import own_python, run_child

_SECONDS = 120
_MOST_SUBMODULES = 3
_STANDARD_LIBRARY = (os.path.dirname(os.__file__), os.path.join(sys.base_prefix, "DLLs"))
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


class Outcome(Record):
    worked: Optional[bool]  # None: it gave no answer.
    text: str
    errors: str = ""  # All that it wrote to standard error.


def confirm(report: Report, snapshot: Snapshot) -> Report:
    if snapshot.target:
        return replace(report, skipped=(*report.skipped, Skipped("confirmation", "the target is another machine")))
    attempt = functools.cache(functools.partial(run_code, snapshot))
    return _with(report, [_confirmed(claim, snapshot, attempt) for claim in report._claims])


def last_look(report: Report, snapshot: Snapshot) -> Report:
    """For the guard, before it stops a program. The first error that stands makes further trials pointless."""
    # Without the program's folders on its path, no package can import the program's own modules in the child.
    folders = {package.folder for package in snapshot.packages if not package.editable}
    path = tuple(each for each in snapshot.python.path if each in folders or each.startswith(_STANDARD_LIBRARY))
    child = replace(snapshot, python=replace(snapshot.python, path=path))
    attempt, claims = functools.cache(functools.partial(run_code, child)), []
    for claim in report._claims:
        is_tried = claim.finding.severity == "error" and claim.trial and own_python() and not snapshot.target
        if is_tried and attempt(claim.trial).worked:
            claim = claim.changed(severity="note", message=f"not confirmed, since it works: {claim.finding.message}")
        elif claim.finding.severity == "error":
            trials = [*map(_imports, suspects(claim))] or [_look_up(fault, snapshot) for fault in claim.faults]
            may_try = own_python() and trials and all(trials) and _is_installed(claim, snapshot)
            if snapshot.target or not (may_try and all(attempt(code).worked for code in trials)):
                return report
            claim = _confirmed(claim, snapshot, attempt)
        claims.append(claim)
    return _with(report, claims)


def _is_installed(claim: Claim, snapshot: Snapshot) -> bool:
    """Whether its trial would import none of the program's own modules."""
    installed = {module for package in snapshot.packages if not package.editable for module in package.modules}
    tops = (module.partition(".")[0] for modules in suspects(claim) for module in modules.split(", "))
    files = (file for fault in claim.faults for file in (fault.provider, None if fault.calls else fault.needer))
    return installed.issuperset(tops) and all(file.package for file in files if file)


def _with(report: Report, claims: list[Claim]) -> Report:
    claims.sort(key=lambda claim: SEVERITIES.index(claim.finding.severity))
    return replace(report, findings=tuple(claim.finding for claim in claims), _claims=tuple(claims))


def failing_imports(modules: Sequence[str], snapshot: Snapshot) -> dict[str, Outcome]:
    """The imports that fail or hang. One process does for all where none fails."""
    if not modules or (len(modules) > 1 and run_code(snapshot, _imports(", ".join(modules))).worked):
        return {}
    outcomes = {name: run_code(snapshot, _imports(name)) for name in modules}
    return {name: outcome for name, outcome in outcomes.items() if not outcome.worked}


def _confirmed(claim: Claim, snapshot: Snapshot, attempt: Callable[[str], Outcome]) -> Claim:
    finding, faults = claim.finding, claim.faults
    outcomes = {modules: attempt(_imports(modules)) for modules in suspects(claim)}
    if not outcomes:
        look_ups = [_look_up(fault, snapshot) for fault in faults]
        return _settled(claim, [attempt(code) for code in look_ups]) if look_ups and all(look_ups) else claim
    worked = [modules for modules, outcome in outcomes.items() if outcome.worked]
    lines = [f"{'confirmed: ' * (o.worked is False)}import {m} {o.text}" for m, o in outcomes.items() if not o.worked]
    if worked:
        lines.append(f"the prediction was wrong for {some(worked, 8)}: the import works")
    breaks = tuple(module for module in finding.breaks if module not in worked)
    claim = claim.changed(breaks=breaks, evidence=(*lines, *finding.evidence))
    if len(worked) < len(outcomes):
        return claim
    # An import does not show whether a program loads, or whether a later use fails.
    others = (set(fault.arguments) - {snapshot.script} for fault in faults if not fault.calls)
    untested = any(others) or any(fault.deferred for fault in faults)
    severity = finding.severity if untested else "note" if faults or finding.severity != "error" else "warning"
    return claim.changed(severity=severity, message=f"not confirmed, since the import works: {finding.message}")


def _look_up(fault: Fault, snapshot: Snapshot) -> str:
    """Code that asks for the name that a program was predicted to miss, after the packages on the way are imported."""
    cause, provider = fault.cause, _module_of(fault.provider, snapshot)
    if not (isinstance(cause, MissingName) and fault.calls and provider) or isinstance(cause, WrongCall):
        return ""
    owner, _, name = cause.name.rpartition(".")
    on_the_way = (_module_of(call.file, snapshot) for call in fault.calls if not call.is_own)
    modules = ", ".join(each for each in dict.fromkeys([*on_the_way, provider]) if each and "__main__" not in each)
    is_member = isinstance(cause, MissingAttribute)
    code = f"from {provider} import {owner}\n{owner}.{name}" if is_member else f"from {owner} import {name}"
    return f"{_imports(modules)}\n{code}" if all(map(str.isidentifier, cause.name.split("."))) else ""


def _module_of(file: Optional[File], snapshot: Snapshot) -> str:
    package = snapshot.by_name.get(file.package or "") if file else None
    if not (file and package and package.folder) or package.editable:
        return ""
    parts = os.path.relpath(file.path, package.folder).partition(".")[0].split(os.sep)
    return ".".join(parts).removesuffix(".__init__") if all(map(str.isidentifier, parts)) else ""


def _settled(claim: Claim, outcomes: list[Outcome]) -> Claim:
    finding, failed = claim.finding, [each for each in outcomes if each.worked is False]
    if all(each.worked for each in outcomes):
        return claim.changed(severity="note", message=f"not confirmed, since the name is there: {finding.message}")
    # That a class lacks an attribute says nothing of its instances.
    if not failed or any(isinstance(fault.cause, MissingAttribute) for fault in claim.faults):
        return claim
    severity = "error" if any(fault.certainty == "unproven" for fault in claim.faults) else finding.severity
    evidence = (each for each in finding.evidence if each != DOUBTS["unproven"])
    return claim.changed(severity=severity, evidence=(f"confirmed: the look-up {failed[0].text}", *evidence))


def suspects(claim: Claim) -> list[str]:
    """The imports that should fail, each as the text after `import`: one module, or two whose order matters."""
    certain = (fault for fault in claim.faults if not (fault.deferred or fault.breaks))
    deeper = [f"{fault.after}, {name}" if fault.after else name for fault in certain for name in fault.submodules]
    names = [*claim.finding.breaks, *list(dict.fromkeys(deeper))[:_MOST_SUBMODULES]]
    # Importing a __main__ module would run a program.
    return [modules for modules in names if "__main__" not in modules]


def _imports(modules: str) -> str:
    return "\n".join(f"__import__({name!a})" for name in modules.split(", "))


def run_code(snapshot: Snapshot, code: str) -> Outcome:
    command = [snapshot.python.executable or "python", "-B", "-c", _PROGRAM, code, *snapshot.python.path]
    try:
        status, output, errors = run_child(command, _SECONDS, {**os.environ, "ENVCHECK": "off"})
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
