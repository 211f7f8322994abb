"""Checks a change before it is made: the new wheels are unpacked into a folder that comes first on the path."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envcheck._pipeline import judge
from envcheck._pipeline.live import collect_from
from envcheck._repair.changes import Change
from envcheck._repair.resolver import Resolver
from envcheck._report import Claim, Finding, Fix
from envcheck._request import Request
from envcheck._resolve.nearest import nearest
from envcheck._resolve.uv import Unresolved
from envcheck._rules.requirements import split_requirement
from envcheck._system import System
from envcheck._system.interpreter import find_interpreter

NEAREST = "the nearest release that was seen to work"
# Of these faults, only the files of other releases tell where they begin.
_SEARCHED = ("missing-name", "missing-attribute", "wrong-call", "missing-module", "refused-import", "unsupported-model")


class Prover:
    def __init__(self, request: Request, resolver: Resolver, claims: Sequence[Claim]) -> None:
        self._request, self._resolver, self._claims = replace(request, cache=False), resolver, claims
        self._errors: dict[tuple[str, ...], list[Finding]] = {}
        self._nearest: dict[str, Fix | None] = {}

    def _errors_after(self, changes: Sequence[Change]) -> list[Finding] | None:
        """None where a folder in front cannot stand for the change. Raises `Unresolved` if a download fails."""
        if any(change.version is None or change.reinstalls for change in changes):
            return None
        key = tuple(change.pin for change in changes)
        if key not in self._errors:
            with tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
                site = os.path.join(os.path.realpath(folder), "site-packages")
                self._resolver.download(changes, site)
                system = System(os.environ)
                interpreter = find_interpreter(system, self._resolver.snapshot.python.executable)
                place = min(map(interpreter.path.index, set(interpreter.sites) & set(interpreter.path)), default=0)
                path = (*interpreter.path[:place], site, *interpreter.path[place:])
                snapshot = collect_from(
                    system, self._request, replace(interpreter, path=path, sites=(site, *interpreter.sites))
                )
            self._errors[key] = list(judge([snapshot], self._request).errors)
        return self._errors[key]

    def new_errors(self, changes: Sequence[Change], mended: Sequence[Finding]) -> list[Finding]:
        """Those that the change brings in or uncovers. Raises `Unresolved` if one that it should clear stays."""
        errors, known = self._errors_after(changes) or (), {_kind(claim.finding) for claim in self._claims}
        if stays := next((each for each in errors if _kind(each) in map(_kind, mended)), None):
            raise Unresolved(f"then still {stays.message}")
        return [each for each in errors if _kind(each) not in known]

    def nearest_fix(self, finding: Finding) -> Fix | None:
        if finding.message not in self._nearest:
            self._nearest[finding.message] = next(self._searches(finding), None) if finding.rule in _SEARCHED else None
        return self._nearest[finding.message]

    def _searches(self, finding: Finding) -> Iterator[Fix]:
        """The finding's own fixes say which packages may move, and in which direction."""
        installed = self._resolver.snapshot.by_name
        wanted = (split_requirement(word) for fix in finding.fixes if not fix.uninstall for word in fix.install[:1])
        moves = [(name, "<" not in range_) for name, range_ in wanted if "==" not in range_]
        # Without release dates, a finding cannot tell whether the provider is too old or too new.
        faults = (fault for claim in self._claims if claim.finding == finding for fault in claim.faults)
        moves += ((each.provider.package or "", way) for each in faults if each.provider for way in (False, True))
        for name, is_upward in dict.fromkeys(moves):

            def is_gone(version: str, name: str = name) -> bool:
                try:
                    return not self.new_errors(self._resolver.resolve(Fix(install=(f"{name}=={version}",))), [finding])
                except Unresolved:
                    return False

            package = installed.get(name)
            # A framework's wheels are too large to try one after another.
            if package and package.version and not package.variant:
                version = nearest(self._resolver.uv, name, package.version, is_upward, is_gone)
                yield from [Fix(NEAREST, (f"{name}=={version}",))] if version else []


def _kind(finding: Finding) -> tuple[str, str | None]:
    """The message changes with the versions that it names."""
    return finding.rule, finding.symptom
