"""What is read from a text: a typed fault, which the checks word as their own, or a finding of a pasted report."""

import re
from dataclasses import replace
from typing import Optional, Union

from envcheck._checks.faults import claim_for
from envcheck._checks.native import binaries, links  # noqa: F401  To import these registers their wordings of faults.
from envcheck._checks.python import calls, files, imports  # noqa: F401
from envcheck._explain.matches import LogMatch
from envcheck._record import Record
from envcheck._report import SEVERITIES, Finding, Fix, Severity
from envcheck._rules import is_published, split_requirement
from envcheck._snapshot import File, Package, Snapshot
from envcheck._snapshot.faults import Cause, Fault, MissingSymbol, OtherStringAbi
from envcheck._sources.logs.search import Pattern

_HEADING = r"(?:#{1,4}[ ])?(?P<severity>error|warning|note)\[`?(?P<rule>[\w.-]{1,80})`?\]:[ ](?P<message>[^\n]{1,1000})"
_END = r"(?:#{1,4}[ ])?(?:error|warning|note)\[|(?:-[ ])?(?:not checked|could not verify):|\d{1,9} errors?,|No problems"
FINDING = Pattern(rf"^{_HEADING}(?:\n(?!{_END})[^\n]{{1,1000}}){{0,60}}")
_ROW = re.compile(r"^(at|breaks|because|symptom|fix|or|sources)  ", re.MULTILINE)


class Reading(Record):
    cause: Cause
    severity: Severity = "error"
    doubt: Optional[str] = None  # What the text leaves open.
    others: tuple[Optional[str], ...] = ()  # Parties that the cause has no place for.
    advisory: bool = False  # The program may have gone on after printing it.

    def finding(self, snapshot: Snapshot) -> Finding:
        """A party that the snapshot does not list is a package of unknown version."""
        fault = Fault(self.cause)
        named = {file.package for file in (fault.needer, fault.provider) if file and file.package}
        packages = (*snapshot.packages, *map(Package, named - snapshot.by_name.keys()))
        claim = claim_for(replace(snapshot, origin="log", packages=packages, faults=(fault,)), fault)
        subjects = tuple(dict.fromkeys(filter(None, [*claim.finding.subjects, *self.others])))
        # A check's evidence is the place in the files, which the traceback shows anyway. That of a symbol demangles it.
        proof = claim.finding.evidence if isinstance(self.cause, (MissingSymbol, OtherStringAbi)) else ()
        evidence, fixes = (*proof, *filter(None, [self.doubt])), tuple(map(_safe, claim.finding.fixes))
        return replace(claim.finding, severity=self.severity, subjects=subjects, evidence=evidence, fixes=fixes)


# A reader gives a finding itself only for a fault that no check can see in files, and None if the text shows no fault.
Answer = Union[Reading, Finding, None]


def package(name: Optional[str]) -> File:
    """A party of which the text shows no file. Without a name, it is the program."""
    return File(name or "", name)


def _safe(fix: Fix) -> Fix:
    """A name that was read from a path may be a stranger's package on the index, so it goes into no command."""
    if all(is_published(split_requirement(text)[0]) for text in fix.install):
        return fix
    return Fix(f"install {' '.join(fix.install)}{' again' * bool(fix.uninstall)}, from where the project gets it")


def pasted_finding(match: LogMatch, snapshot: Snapshot) -> Finding:
    message, parts = match.groups["message"].replace("`", ""), _ROW.split(match.text)[1:]
    rows = [(label, lines.strip().split("\n")) for label, lines in zip(parts[::2], parts[1::2])]
    single, fixes = dict(rows), ("; ".join(lines) for label, lines in rows if label in ("fix", "or"))
    words = re.findall(r"[\w.-]*\w", message)
    return Finding(
        match.groups["rule"],
        next(each for each in SEVERITIES if each == match.groups["severity"].lower()),
        message,
        tuple(dict.fromkeys(word for word in words if word in snapshot.by_name or word == "driver")),
        breaks=tuple(re.findall(r"(?:^import|,) ([\w.]+)", single.get("breaks", [""])[0])),
        symptom=single.get("symptom", [""])[0] or None,
        evidence=(*single.get("because", ()), "the pasted report says so"),
        # A stranger may have written the commands, so they stay words and never become a fix's `install`.
        fixes=tuple(Fix(f"unverified, from the report: {fix}") for fix in fixes),
    )
