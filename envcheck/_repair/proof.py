"""Checks a change before it is made: the new wheels are unpacked into a folder that comes first on the path."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Optional

from envcheck._checks.faults import SEARCH
from envcheck._pipeline import judge
from envcheck._pipeline.live import collect_from
from envcheck._repair.changes import Change
from envcheck._repair.resolver import Resolver
from envcheck._report import Claim, Finding
from envcheck._request import Request
from envcheck._resolve.uv import Unresolved
from envcheck._rules import split_requirement
from envcheck._snapshot.faults import Fault, MissingAttribute
from envcheck._system import System
from envcheck._system.interpreter import find_interpreter

# Of these faults, only the files of other releases tell where they begin.
_SEARCHED = ("missing-name", "missing-attribute", "wrong-call", "missing-module", "refused-import", "unsupported-model")


class Prover:
    def __init__(self, request: Request, resolver: Resolver, claims: Sequence[Claim]) -> None:
        self._request, self._resolver = replace(request, cache=False), resolver
        self._known = [claim.finding for claim in claims]
        self._claims = [claim for claim in claims if claim.finding.severity != "note"]
        self._after: dict[tuple[str, ...], list[Claim]] = {}

    def new_errors(self, changes: Sequence[Change], mended: Sequence[Finding]) -> list[Finding]:
        """Those that the change brings in or uncovers. Raises `Unresolved` if a fault that it should clear stays."""
        # A folder in front can neither hide a package nor mend the files of one.
        if any(change.version is None or change.reinstalls for change in changes):
            return []
        claims, kinds = self.claims_after(changes), {*map(kind_of, mended)}
        failing = (claim.finding for claim in claims if stops(claim) or claim.faults)
        if stays := next((each for each in failing if kind_of(each) in kinds), None):
            raise Unresolved(f"then still {stays.message}")
        return [each.finding for each in claims if stops(each) and not self._is_known(each.finding)]

    def claims_after(self, changes: Sequence[Change]) -> list[Claim]:
        if (key := tuple(change.pin for change in changes)) not in self._after:
            self._after[key] = self._claims_with(changes)
        return self._after[key]

    def stoppers(self, findings: Sequence[Finding]) -> list[Finding]:
        """Those of them that stop the program, and that other releases might mend."""
        claims = [claim for claim in self._claims_of(findings) if stops(claim)]
        in_releases = [claim.finding for claim in claims if claim.victim and claim.finding.rule in _SEARCHED]
        movable = [claim.finding for claim in claims if any(f.install or f == SEARCH for f in claim.finding.fixes)]
        return [finding for finding in findings if finding in in_releases + movable]

    def _claims_of(self, findings: Sequence[Finding]) -> list[Claim]:
        return [claim for each in (self._claims, *self._after.values()) for claim in each if claim.finding in findings]

    def _is_known(self, error: Finding) -> bool:
        """A known fault that now reaches one more package counts as new."""
        return any(kind_of(each) == kind_of(error) and {*error.subjects} <= {*each.subjects} for each in self._known)

    def moves(self, finding: Finding) -> list[tuple[str, bool]]:
        """The packages in whose releases the fault may be gone, each with whether to look upward."""
        wanted = (split_requirement(word) for fix in finding.fixes if not fix.uninstall for word in fix.install[:1])
        moves = [(name, "<" not in range_) for name, range_ in wanted if "==" not in range_]
        # Without release dates, a finding cannot tell whether the provider is too old or too new.
        faults = (fault for claim in self._claims_of([finding]) for fault in claim.faults)
        moves += ((each.provider.package or "", way) for each in faults if each.provider for way in (False, True))
        return list(dict.fromkeys(moves)) if finding.rule in _SEARCHED else []

    def _claims_with(self, changes: Sequence[Change]) -> list[Claim]:
        with tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
            site = os.path.join(os.path.realpath(folder), "site-packages")
            self._resolver.download(changes, site)
            claims = self._check(site, self._request)
            # In another release the check may lose track of an object's class, and its silence then proves nothing.
            seen = {kind_of(claim.finding) for claim in claims}
            silent = (claim for claim in self._claims if kind_of(claim.finding) not in seen)
            claims += (each for each in silent if any(self._still_lacks(site, fault, changes) for fault in each.faults))
        return claims

    def _still_lacks(self, site: str, fault: Fault, changes: Sequence[Change]) -> bool:
        """Whether the class of a missing attribute still lacks it, while the code that uses it stays the same."""
        moved, cause = {change.name: change.old for change in changes}, fault.cause
        if not (isinstance(cause, MissingAttribute) and cause.provider) or cause.needer.package in moved:
            return False
        if not ((package := moved.get(cause.provider.package or "")) and package.folder):
            return False
        parts = Path(os.path.relpath(cause.provider.path, package.folder)).with_suffix("").parts
        module, (owner, _, attribute) = ".".join(parts).removesuffix(".__init__"), cause.name.rpartition(".")
        script = Path(site).with_name("use.py")
        # The object is only said to be of that class, since the attribute may be a subclass's.
        lines = [f"from {module} import {owner}", f"def make() -> {owner}: return eval(input())", f"make().{attribute}"]
        script.write_text("\n".join(lines), "utf-8")
        claims = self._check(site, Request(script=str(script), cache=False))
        return any(each.cause.symptom == cause.symptom for claim in claims for each in claim.faults)

    def _check(self, site: str, request: Request) -> list[Claim]:
        system = System(os.environ)
        interpreter = find_interpreter(system, self._resolver.snapshot.python.executable)
        place = min(map(interpreter.path.index, set(interpreter.sites) & set(interpreter.path)), default=0)
        path = (*interpreter.path[:place], site, *interpreter.path[place:])
        snapshot = collect_from(system, request, replace(interpreter, path=path, sites=(site, *interpreter.sites)))
        return [claim for claim in judge([snapshot], request)._claims if claim.finding.severity != "note"]


def stops(claim: Claim) -> bool:
    """Whether it is an error, or a failure that the program's main path is predicted to reach."""
    is_reached = any(fault.certainty in ("default", "unproven") for fault in claim.faults)
    return claim.finding.severity == "error" or (claim.finding.severity == "warning" and is_reached)


def kind_of(finding: Finding) -> tuple[str, Optional[str]]:
    """The message changes with the versions that it names."""
    return finding.rule, finding.symptom
