"""From the matches in a log to the faults that the error text alone shows."""

import pkgutil
import re
from collections.abc import Iterator
from dataclasses import replace

from envcheck._explain.matches import LogMatch
from envcheck._explain.reading import Reading
from envcheck._explain.scan import Scan
from envcheck._explain.symptoms import worded
from envcheck._record import Record
from envcheck._report import Finding, Fix
from envcheck._rules import rows
from envcheck._snapshot import Snapshot
from envcheck._sources.logs.search import any_of

_KINDS = ("cause", "general", "consequence", "fallback")


class Diagnosis(Record):
    finding: Finding
    match: LogMatch
    kind: str
    advisory: bool  # The program may have gone on after printing it.

    @property
    def on_gpu(self) -> bool:
        return is_about_gpu(self.finding)


def is_about_gpu(finding: Finding) -> bool:
    return bool({"gpu", "driver", "cuda", "cudnn"} & set(finding.subjects))


def ends_on_gpu(scan: Scan) -> bool:
    """Whether the last exception comes from the GPU's libraries, which word one fault in many ways."""
    return bool(scan.last_exception and re.search(any_of("gpu_failures"), scan.last_exception.text))


def diagnose(scan: Scan, snapshot: Snapshot) -> list[Diagnosis]:
    """One for each fault, the most telling first."""
    found = sorted(_read(scan, snapshot), key=lambda each: (each.finding.severity != "error", _KINDS.index(each.kind)))
    kept: list[Diagnosis] = []
    for each in found:
        index = next((index for index, lead in enumerate(kept) if _accounts_for(lead, each)), None)
        if index is None:
            kept.append(each)
            continue
        lead = kept[index]
        is_fatal = not each.advisory and not lead.match.meets(each.match)
        is_same = (each.finding.rule, each.kind) == (lead.finding.rule, lead.kind)  # And not a consequence of it.
        finding = with_parties(lead.finding, each.finding) if is_same else lead.finding
        kept[index] = replace(lead, finding=finding, advisory=lead.advisory and not is_fatal)
    survived = [each for each in kept if _was_survived(each, kept, scan)]
    return [replace(it, finding=replace(it.finding, severity="warning")) if it in survived else it for it in kept]


def with_parties(finding: Finding, other: Finding) -> Finding:
    """Another reading of the same fault may know more of its parties."""
    return replace(finding, subjects=tuple(dict.fromkeys(finding.subjects + other.subjects)))


def _read(scan: Scan, snapshot: Snapshot) -> Iterator[Diagnosis]:
    harmless = [match for symptom, match in scan.symptoms if symptom.kind == "harmless"]
    for symptom, match in scan.symptoms:
        if symptom.kind not in _KINDS or any(map(match.meets, harmless)):
            continue
        read = symptom.reader and pkgutil.resolve_name(f"envcheck._explain.{symptom.reader}")
        answer = read(match) if read else worded(symptom, match, snapshot)
        # A package that cannot import its compiled part may go on to build it.
        fell_back = "import" in match.line.lower() and "During handling" in match.after[:400] and "ninja" in match.after
        advisory = symptom.advisory or match.in_warning or fell_back
        if isinstance(answer, Reading):
            advisory, answer = advisory or answer.advisory, answer.finding(snapshot)
        if answer:
            finding = replace(suited(answer, scan), symptom=match.quote, sources=symptom.sources)
            yield Diagnosis(finding, match, symptom.kind, advisory)


def _accounts_for(lead: Diagnosis, other: Diagnosis) -> bool:
    if lead.match.meets(other.match):
        return True
    shared = bool(set(lead.finding.subjects) & set(other.finding.subjects)) or (lead.on_gpu and other.on_gpu)
    if lead.finding.rule == other.finding.rule and (shared or lead.advisory == other.advisory):
        return True
    follows = other.kind in ("consequence", "fallback") or other.finding.severity != "error"
    return follows and (shared or not lead.advisory)


def _was_survived(diagnosis: Diagnosis, others: list[Diagnosis], scan: Scan) -> bool:
    """Whether the program went on after it, and failed of something else."""
    own, last = diagnosis.match, scan.last_exception
    later = last if last and last.position >= own.position + len(own.text) else None
    mistakes = [match for symptom, match in scan.symptoms if symptom.kind == "program" and not match.meets(own)]
    if not diagnosis.advisory:
        return bool(later and any(map(later.meets, mistakes)))
    if mistakes:
        return True
    if fatal := [each for each in others if not each.advisory and each.finding.severity == "error"]:
        return not any(each.on_gpu and diagnosis.on_gpu for each in fatal)
    if not later or (diagnosis.on_gpu and ends_on_gpu(scan)):
        return False
    subjects = map(re.escape, diagnosis.finding.subjects)
    return not any(re.search(rf"\b{name}\b(?!\.\w)", later.text, re.IGNORECASE) for name in subjects)


class Platform(Record):
    """A row of constraints/tables/platforms.toml."""

    marks: str
    unfit: str
    instead: str


def suited(finding: Finding, scan: Scan) -> Finding:
    """With only the fixes that suit the system which the log comes from."""
    for row in rows("platforms", "platform", Platform):
        kept = [fix for fix in finding.fixes if not any(re.search(row.unfit, text) for text in _texts(fix))]
        if len(kept) < len(finding.fixes) and re.search(row.marks, scan.tail, re.IGNORECASE):
            finding = replace(finding, fixes=tuple(kept) or (Fix(row.instead),))
    return finding


def _texts(fix: Fix) -> tuple[str, ...]:
    return (fix.summary, *fix.install, *fix.uninstall, fix.index or "", *fix.env, *fix.env.values())
