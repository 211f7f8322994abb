"""`envcheck fix`: plan, apply, check again, and take back what did not help."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from envcheck._errors import InputError
from envcheck._repair.backup import Backup
from envcheck._repair.changes import commands, differences, find_links, owner
from envcheck._repair.installed import Installed
from envcheck._repair.plan import Plan, Planner, worth_fixing
from envcheck._repair.projects import Project, project_of, requirement_edits
from envcheck._repair.proof import Prover
from envcheck._repair.resolver import Resolver, installer_environ
from envcheck._repair.state import State, examine
from envcheck._report import Fix, Report, Skipped
from envcheck._report.commands import installer_command, shell, shell_lines
from envcheck._report.wording import count
from envcheck._request import Request
from envcheck._resolve.uv import Unresolved, find_uv
from envcheck._snapshot import Snapshot

_MOST_ROUNDS = 8


def repair(request: Request, say: Callable[[str], None], agree: Callable[[], bool]) -> Report:
    """Tells of each step through `say`, a line at a time, and returns the last report."""
    if request.resolve:
        raise InputError("fix does not take --resolve; `envcheck check --resolve` prints the line to write")
    return _Repair(request, say, agree).run()


class _Repair:
    def __init__(self, request: Request, say: Callable[[str], None], agree: Callable[[], bool]) -> None:
        self._request, self._say, self._agree = request, say, agree
        self._live = not (request.snapshot or request.locks or request.image)
        self._start = self._best = self._now = examine(request)
        self._prefix = self._start.snapshot.python.prefix or ""
        self._project = project_of(self._prefix) if self._live else None
        self._saved: str | None = None
        self._tried: list[Fix] = []
        self._helped: list[Fix] = []
        self._applied: list[Fix] = []
        self._unreachable: dict[str | None, str] = {}

    def run(self) -> Report:
        if self._live and self._prefix and (backup := Backup(self._prefix)).is_left_over():
            self._say(f"An earlier fix of {self._prefix} was cut short. Plan: put its packages back as they were then.")
            if not self._agree():
                self._say("Nothing was changed. To put them back, add --yes.")
                return self._now.report
            backup.restore()
            self._start = self._best = self._now = examine(self._request)
        if self._live and worth_fixing(self._start.report.findings):
            self._say(f"Environment: {self._prefix} (Python {self._start.snapshot.python.version})")
            self._say("")
        for _ in range(_MOST_ROUNDS):
            resolver = Resolver(self._now.snapshot, self._live, self._unreachable)
            plan = self._plan(resolver)
            if not (plan.changes and self._may_apply() and self._attempt(plan, resolver)):
                break
        if self._saved is None or not self._applied:
            return self._now.report
        if self._best.badness < self._now.badness and (changes := differences(self._now.snapshot, self._best.snapshot)):
            self._say("An earlier state was better, so it is restored.")
            self._attempt(Plan(tuple(changes)), Resolver(self._now.snapshot, self._live, self._unreachable))
        report = self._now.verdict(self._start)
        way_back = _way_back(self._start.snapshot, self._now.snapshot, self._saved)
        if self._project and (failure := self._change_project(self._project, self._saved, way_back)):
            report = replace(report, skipped=(*report.skipped, Skipped("that the fix lasts", failure, required=True)))
        self._say("The environment still has errors." if report.errors else "That worked: no error is left.")
        self._say("To go back:")
        for command in way_back:
            self._say(f"  {shell(command)}")
        return report

    def _plan(self, resolver: Resolver) -> Plan:
        now = self._now
        prover = Prover(self._request, resolver, now.report._claims) if self._live else None
        plan = Planner(now.facts, self._request, resolver, self._tried, prover).plan(now.report.findings, self._helped)
        for line in _described(plan, now.snapshot, now.report, self._lasting(plan) if self._live else []):
            self._say(line)
        for reason in self._unreachable.values() if plan.changes else ():
            self._say(f"A better plan may exist: {reason}")
        return plan

    def _lasting(self, plan: Plan) -> list[str]:
        if self._project and (edits := self._project.commands(plan.changes, plan.fixes)):
            return [f"So that it lasts, in {self._project.folder}:", *(f"  {shell(command)}" for command in edits)]
        lines = list(requirement_edits(self._prefix, plan.changes, plan.fixes))
        return ["So that it lasts, make these edits yourself:", *(f"  {line}" for line in lines)] if lines else []

    def _change_project(self, project: Project, saved: str, way_back: list[list[str]]) -> str | None:
        """Why it could not be done, if so."""
        edits = project.commands(differences(self._start.snapshot, self._now.snapshot), self._applied)
        copies = project.save(saved.removesuffix(".txt")) if edits else []
        with contextlib.ExitStack() as undo:
            for copy, file in copies:
                undo.callback(shutil.copy2, copy, file)
            if all(self._run(command, project.folder) for command in edits):
                undo.pop_all()
                way_back += (["cp", copy, file] for copy, file in copies)
                return None
        return f"pyproject.toml and {project.lock} are unchanged, so the next sync undoes it; make the change there"

    def _may_apply(self) -> bool:
        snapshot = self._start.snapshot
        if not (self._live and snapshot.python.kind == "venv"):
            self._say("Nothing was changed: envcheck applies a plan only in a pip or uv virtual environment.")
            return False
        if not self._agree():
            self._say("The plan was not applied. To apply it, add --yes.")
            return False
        if self._saved is None:
            self._saved = Installed(snapshot).save(snapshot.python.prefix or "")
            self._say(f"The present versions are saved in {self._saved}")
        return True

    def _attempt(self, plan: Plan, resolver: Resolver) -> bool:
        """All of it, or nothing. Returns whether another round may help."""
        before, backup = self._now, Backup(self._prefix)
        working = before.working_imports({change.name for change in plan.changes})
        with tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
            try:
                resolver.download(plan.changes, folder)
            except Unresolved as error:
                self._say(f"Nothing was changed, since a download failed: {error}")
                return False
        with backup.kept():
            if not all(self._run(command) for command in commands(plan.changes, before.snapshot)):
                backup.restore()
                self._say("The environment is as it was before that plan.")
                return False
            after = self._examine(working)
            failed = [fix for finding, fix in plan.cleared if after.still_has(finding, before)]
            harmed = working & after.surprises.keys()
            # A reinstall may be one step of several, where packages share files.
            if harmed or (failed and all(change.version and not change.reinstalls for change in plan.changes)):
                backup.restore()
                self._say("That did not do all that it was meant to, so it is taken back.")
                self._tried += failed or plan.fixes
                return True
        self._now, self._best = after, min(self._best, after, key=lambda state: state.badness)
        self._tried += plan.fixes
        self._applied += plan.fixes
        self._helped += [fix for fix in plan.fixes if fix not in failed and not (fix.uninstall or fix.index)]
        return True

    def _examine(self, working: set[str]) -> State:
        now = examine(self._request, self._start, working)
        errors, warnings = count(len(now.report.errors), "error"), count(len(now.report.warnings), "warning")
        self._say(f"Checked again: {errors}, {warnings}.")
        for module, how in now.surprises.items():
            self._say(f"  but import {module} {how}")
        self._say("")
        return now

    def _run(self, command: Sequence[str], folder: str | None = None) -> bool:
        self._say(f"$ {shell(command)}")
        words = [find_uv() if command[0] == "uv" else command[0], *command[1:]]
        try:
            environ = installer_environ()
            status = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, env=environ, cwd=folder)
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
        yield ""
        yield from (f"  {change}" for change in plan.changes)
        yield ""
        if snapshot.origin == "lock":
            yield "Make these changes where the versions are declared, and lock again."
        else:
            yield from (f"  {shell(command)}" for command in commands(plan.changes, snapshot))
        yield from ("", *lasting, "") if lasting else ("",)
    if plan.left:
        yield "What envcheck cannot do itself:"
    for finding, reasons in plan.left:
        yield f"  {finding.severity}[{finding.rule}]: {finding.message}"
        for fix in finding.fixes:
            lines = filter(None, [fix.summary, *shell_lines(fix, report._installer, report._python)])
            yield from (f"    {'' if index else 'try':<7} {line}" for index, line in enumerate(lines))
        yield from (f"    no plan {reason}" for reason in reasons)
        yield ""


def _way_back(before: Snapshot, after: Snapshot, saved: str) -> list[list[str]]:
    added = [change for change in differences(after, before) if change.version is None]
    tool = owner(before)
    install = installer_command("install", tool, before.python.executable or "python")
    return [*commands(added, before), [*install, "--no-deps", *(find_links() if tool == "uv" else ()), "-r", saved]]
