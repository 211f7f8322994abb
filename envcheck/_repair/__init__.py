"""`envcheck fix`: plan, apply, check again, and take back what did not help."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Optional

from envcheck._checks.faults import SEARCH
from envcheck._errors import InputError
from envcheck._repair.alternatives import lost_gpu_builds
from envcheck._repair.backup import Backup, refuse_old_backup
from envcheck._repair.changes import commands, differences, find_links, owner
from envcheck._repair.conda import find_conda
from envcheck._repair.installed import Installed
from envcheck._repair.lock import NO_LOCK, Lock, locked, run_installer
from envcheck._repair.plan import Plan, Planner
from envcheck._repair.projects import Project, project_of, requirement_edits
from envcheck._repair.proof import Prover, stops
from envcheck._repair.resolver import Resolver, installer_environ
from envcheck._repair.state import State, examine, is_live
from envcheck._report import Fix, Report, Skipped, count, installer_command, shell
from envcheck._report.text import finding_lines, tally
from envcheck._request import Request
from envcheck._resolve import resolved_check
from envcheck._resolve.uv import Unresolved
from envcheck._snapshot import Snapshot
from envcheck._system import System
from envcheck._system.interpreter import find_interpreter

Say = Callable[..., None]  # It takes any number of lines.
Agree = Callable[[], bool]
_MOST_ROUNDS = 8
_LASTING = "that the fix lasts"


def repair(request: Request, say: Say, agree: Agree) -> Report:
    """Tells of each step through `say`, and returns the last report."""
    if request.resolve:
        report = resolved_check(request)
        say(*str(report).splitlines(), *["Nothing was changed: the edits are yours to make."] * bool(report.findings))
        return report
    if not is_live(request):
        return _Repair(request, say, agree, None, NO_LOCK).run()
    if request.python:  # That backup may hold the environment's only `bin`.
        for folder in (Path(request.python), Path(request.python).parent.parent):
            refuse_old_backup(folder)
    interpreter = find_interpreter(System(os.environ), request.python)
    if interpreter.prefix == interpreter.base_prefix:
        return _Repair(request, say, agree, None, NO_LOCK).run()
    refuse_old_backup(prefix := Path(interpreter.prefix))
    site = next((Path(each) for each in interpreter.sites if each.endswith("site-packages")), prefix)
    with locked(prefix, say) as lock:
        backup = Backup(prefix)
        if backup.steps:
            request = replace(request, cache=False)
            if lock.refusal:
                raise InputError(f"another fix of {prefix} is running or was cut short, and this one {lock.refusal}")
            say(f"An earlier fix of {prefix} was cut short. Plan: take back what it changed.")
            say(*_indented(backup.differences()))
            if not agree():
                say("Nothing was changed. To take it back, add --yes.")
                return examine(request).report
            say(*backup.restore(after_kill=True))
        return _Repair(request, say, agree, site, lock).run()


class _Repair:
    def __init__(self, request: Request, say: Say, agree: Agree, site: Optional[Path], lock: Lock) -> None:
        """`site` is the site-packages of a virtual environment on this machine, the only kind that is changed."""
        self._request, self._say, self._agree, self._site, self._lock = request, say, agree, site, lock
        self._live = is_live(request)
        self._start = self._now = examine(request)
        self._prefix = self._start.snapshot.python.prefix or ""
        self._project = project_of(self._start.snapshot.python) if self._live else None
        self._folder = self._project.folder if self._project else None  # uv reads the project's index settings there.
        self._backup = Backup(Path(self._prefix))
        self._steps: list[State] = []  # What each plan that was applied started from.
        self._shown_edits: list[list[str]] = []
        self._tried: list[Fix] = []
        self._unreachable: dict[Optional[str], str] = {}

    def run(self) -> Report:
        if self._live and self._start.findings:
            self._say(f"Environment: {self._prefix} (Python {self._start.snapshot.python.version})", "")
        try:
            self._mend()
            if not self._steps:
                return self._now.report
            report, way_back = self._conclude(Installed(self._start.snapshot, None).save(self._prefix))
            self._backup.commit()
        except BaseException:
            if not self._lock.refusal and self._backup.steps:
                self._say(*self._backup.restore())
                self._say("The fix was cut short, so the environment is put back as it was.")
            raise
        self._say(self._outcome(report))
        self._say("To go back:", *_indented(map(shell, way_back)))
        return report

    def _outcome(self, report: Report) -> str:
        if report.errors:
            return "The environment still has errors."
        if any(map(stops, report._claims)):
            return "No error is left, but the program's main path is still predicted to fail."
        if any(skipped.what == _LASTING for skipped in report.skipped):
            return "No error is left in the environment, but the project could not be changed to match."
        if program := self._request.program:
            return f"No error is left. {program} was checked again, but only a run of it can prove that it works."
        return "That worked: no error is left."

    def _mend(self) -> None:
        for _ in range(_MOST_ROUNDS):
            resolver = Resolver(self._now.snapshot, self._live, self._unreachable, self._folder)
            plan = self._plan(resolver)
            if not (plan.changes and self._may_apply() and self._attempt(plan, resolver)):
                break

    def _take_back(self) -> None:
        self._now = self._steps.pop()
        self._say(*self._backup.restore(len(self._steps)))

    def _plan(self, resolver: Resolver) -> Plan:
        now = self._now
        prover = Prover(self._request, resolver, now.report._claims) if self._live else None
        conda = find_conda(resolver) if self._live else None
        planner = Planner(now.facts, self._request, resolver, self._tried, prover, conda)
        plan = planner.plan(now.findings, self._say)
        self._say(*_described(plan, now.snapshot, now.report, self._lasting(plan) if self._live else []))
        for reason in self._unreachable.values() if plan.changes else ():
            self._say(f"A better plan may exist: {reason}")
        return plan

    def _lasting(self, plan: Plan) -> list[str]:
        if self._project and (edits := self._project.commands(plan)):
            self._shown_edits = edits
            return [f"So that it lasts, in {self._project.folder}:", *_indented(map(shell, edits))]
        lines = list(requirement_edits(self._start.snapshot.python, plan))
        return ["So that it lasts, make these edits yourself:", *_indented(lines)] if lines else []

    def _conclude(self, saved: str) -> tuple[Report, list[list[str]]]:
        """Change the project to match, and return the last report and the commands that undo everything."""
        before, after, project = self._start.snapshot, self._now.snapshot, self._project
        report, way_back = self._now.verdict(self._start), _way_back(before, after, saved)
        whole = Plan(tuple(differences(before, after)), self._now.fixes)
        if not (project and project.not_in_lock(whole)):
            return report, way_back
        copies = [shutil.copy(file, f"{saved.removesuffix('.txt')}-{os.path.basename(file)}") for file in project.files]
        if not (obstacle := self._edit(project, whole, copies)):
            way_back += (["copy" if os.name == "nt" else "cp", copy, file] for copy, file in zip(copies, project.files))
            return report, way_back
        self._say(*self._backup.restore(len(self._steps)))
        self._say(f"The project is left as it was, since {obstacle}.")
        changes = ", ".join(each.pin if each.version else f"no {each.name}" for each in project.not_in_lock(whole))
        why = f"pyproject.toml and {project.lock} are unchanged, so the next sync undoes it; they need {changes}"
        return replace(report, skipped=(*report.skipped, Skipped(_LASTING, why, required=True))), way_back

    def _edit(self, project: Project, whole: Plan, copies: list[str]) -> Optional[str]:
        """Returns why the edits must not stay, if so."""
        # After several rounds, the edits that they add up to may be none that a plan showed.
        if (edits := project.commands(whole)) and edits != self._shown_edits:
            self._say(*self._lasting(whole))
            if not self._agree():
                return "the edits were declined"
        self._backup.take_project([change.name for change in whole.changes], project.files)
        python = self._start.snapshot.python.executable or ""
        if not all(self._run(command, project.environ(command, installer_environ(), python)) for command in edits):
            return f"{project.tool} failed"
        if project.not_in_lock(whole):
            return f"{project.tool} cannot make all the edits"
        installed = {(package.name, package.version) for package in self._now.snapshot.packages}
        extra = project.unplanned(whole, copies, installed)
        return extra and f"{project.tool} would {extra}, which the plan did not show"

    def _may_apply(self) -> bool:
        if not self._site:
            self._say("Nothing was changed: envcheck applies a plan only in a pip or uv virtual environment.")
            return False
        if not self._agree():
            self._say("The plan was not applied. To apply it, add --yes.")
            return False
        if self._lock.refusal:
            raise InputError(f"{self._lock.refusal}; nothing was changed")
        return True

    def _attempt(self, plan: Plan, resolver: Resolver) -> bool:
        """All of it, or nothing. Returns whether another round may help."""
        assert self._site
        before, names = self._now, {change.name for change in plan.changes}
        working = before.working_imports(names)
        with tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
            try:
                resolver.download(plan.changes, folder)
            except Unresolved as error:
                self._say(f"That plan was not applied, since a download failed: {error}")
                return False
            self._backup.take(self._site, names, Path(folder))
        self._steps.append(before)
        if not all(self._run(command, installer_environ()) for command in commands(plan.changes, before.snapshot)):
            self._take_back()
            self._say("The environment is as it was before that plan.")
            return False
        self._now = replace(examine(self._request, self._start, working), fixes=(*before.fixes, *plan.fixes))
        surprises = (f"  but import {module} {how}" for module, how in self._now.surprises.items())
        self._say(f"Checked again: {tally(self._now.report)}.", *surprises, "")
        failed = [fix for finding, fix in plan.cleared if self._now.still_has(finding, before)]
        harmed = working & {*self._now.surprises, *self._now.broken}
        harmed |= set() if before.report.errors else {error.rule for error in self._now.report.errors}
        for package in lost_gpu_builds(before.snapshot, self._now.snapshot, before.findings):
            self._say(f"That replaced the GPU build of {package.name} with one for the CPU.")
            harmed.add(package.name)
        # A reinstall may be one step of several, where packages share files.
        if harmed or (failed and all(change.version and not change.reinstalls for change in plan.changes)):
            self._take_back()
            self._say("That did not do all that it was meant to, so it is taken back.")
            self._tried += failed or plan.fixes
            return True
        self._tried += plan.fixes
        return True

    def _run(self, command: Sequence[str], environ: dict[str, str]) -> bool:
        self._say(f"$ {shell(command)}")
        try:
            status = run_installer(command, environ, self._folder, self._lock)
        except OSError as error:
            self._say(f"That could not be started: {error.strerror}.")
            return False
        if status:
            self._say(f"That failed with status {status}.")
        return not status


def _described(plan: Plan, snapshot: Snapshot, report: Report, lasting: list[str]) -> Iterator[str]:
    if plan.changes:
        yield f"Plan: {count(len(plan.changes), 'change')}, to clear"
        yield from (f"  {finding.severity}[{finding.rule}]: {finding.message}" for finding, _ in plan.cleared)
        yield from ("", *_indented(plan.changes), "")
        if snapshot.origin == "lock":
            yield "Make these changes where the versions are declared, and lock again."
        else:
            yield from _indented(map(shell, [*plan.conda_commands, *commands(plan.changes, snapshot)]))
        yield from ("", *lasting, "") if lasting else ("",)
    if plan.left:
        yield "What envcheck cannot do itself:"
    for finding, reasons in plan.left:
        yield from _indented(
            finding_lines(replace(finding, fixes=tuple(f for f in finding.fixes if f != SEARCH)), report)
        )
        yield from (*(f"    no plan  {reason}" for reason in reasons), "")


def _indented(lines: Iterable[object]) -> list[str]:
    return [f"  {line}" for line in lines]


def _way_back(before: Snapshot, after: Snapshot, saved: str) -> list[list[str]]:
    # The saved file can neither remove a package nor name its index.
    others = [change for change in differences(after, before) if change.index or not change.version]
    tool = owner(before)
    install = installer_command("install", tool, before.python.executable or "python")
    return [*commands(others, before), [*install, "--no-deps", *(find_links() if tool == "uv" else ()), "-r", saved]]
