"""From the matches in a log to the faults that the error text alone shows."""

import pkgutil
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Optional

from envcheck._explain.matches import LogMatch
from envcheck._explain.scan import Scan
from envcheck._explain.symptoms import worded
from envcheck._record import Record
from envcheck._report import Finding, Fix, Severity
from envcheck._rules.conditions import Facts, bindings
from envcheck._rules.files import PLACEHOLDER, Rule
from envcheck._rules.tables import rows
from envcheck._snapshot import Snapshot
from envcheck._snapshot.packages import normalise
from envcheck._sources.logs.search import any_of

_KINDS = ("cause", "rule", "general", "consequence", "fallback")
_DISTINCTIVE = 24  # A rule's symptom that is shorter, such as "Segmentation fault", proves nothing by itself.


class Diagnosis(Record):
    finding: Finding
    match: LogMatch
    kind: str
    advisory: bool  # The program may have gone on after printing it.
    also: tuple[Finding, ...] = ()  # Other readings of the same fault, which know more of its parties.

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
    found = [*_from_symptoms(scan, snapshot), *_from_rules(scan, snapshot)]
    found.sort(key=lambda each: (each.finding.severity != "error", _KINDS.index(each.kind)))
    kept: list[Diagnosis] = []
    for each in found:
        index = next((index for index, lead in enumerate(kept) if _accounts_for(lead, each)), None)
        if index is None:
            kept.append(each)
            continue
        lead = kept[index]
        is_fatal = not each.advisory and not lead.match.meets(each.match)
        also = (*lead.also, each.finding) if _confirms(each, lead) else lead.also
        kept[index] = replace(lead, also=also, advisory=lead.advisory and not is_fatal)
    return [_as_warning(each) if _was_survived(each, kept, scan) else each for each in kept]


def _from_symptoms(scan: Scan, snapshot: Snapshot) -> Iterator[Diagnosis]:
    harmless = [match for symptom, match in scan.symptoms if symptom.kind == "harmless"]
    for symptom, match in scan.symptoms:
        if symptom.kind not in _KINDS or any(map(match.meets, harmless)):
            continue
        read = symptom.reader and pkgutil.resolve_name(f"envcheck._explain.{symptom.reader}")
        if finding := read(match) if read else worded(symptom, match, snapshot):
            finding = replace(finding, symptom=match.quote, sources=symptom.sources)
            was_tried = _was_tried(match) if symptom.reader == "names.missing_module" else _fell_back(finding, match)
            advisory = symptom.advisory or match.in_warning or was_tried
            yield Diagnosis(finding, match, symptom.kind, advisory)


def _was_tried(match: LogMatch) -> bool:
    """Programs try optional imports inside functions, print the failure and go on."""
    return "Error: " not in match.lead or bool(match.frames and not match.frames[-1].at_top_level)


def _fell_back(finding: Finding, match: LogMatch) -> bool:
    """A package that lacks its compiled part may go on to build it."""
    return finding.rule == "missing-files" and "During handling" in match.after[:400] and "ninja" in match.after


def _from_rules(scan: Scan, snapshot: Snapshot) -> Iterator[Diagnosis]:
    """The rules whose symptom is shown, and which the facts do not rule out."""
    ordinary = [match for symptom, match in scan.symptoms if symptom.kind not in _KINDS]
    for rule, match in scan.rules:
        if len(match.text) < _DISTINCTIVE or rule.file.withdrawn or any(map(match.meets, ordinary)):
            continue
        if sum(match.meets(other) for _, other in scan.rules) > 1:  # Only facts can choose between them.
            continue
        if finding := _rule_finding(rule, match, snapshot):
            yield Diagnosis(replace(finding, symptom=match.quote), match, "rule", match.in_warning)


def _rule_finding(rule: Rule, match: LogMatch, snapshot: Snapshot) -> Optional[Finding]:
    """By the alternative that agrees best with the text, of those whose first package the log names."""
    named = normalise(" ".join([match.surroundings, *snapshot.by_name]))
    choices = [
        (facts, packages, words)
        for facts in (Facts(snapshot, ("cuda", "rocm"), binding) for binding in bindings(snapshot, rule.paths))
        for when, words in zip(rule.when, rule.words)
        for packages in [[path[1] for path in when if path[0] == "packages"]]
        if facts.hold(when) is not False and not any(map(facts.hold, rule.unless))
        if not packages or packages[0] in named
    ]
    if not choices:
        return None
    facts, packages, words = max(choices, key=lambda each: sum(word in match.text for word in each[2].values()))

    def value(blank: re.Match[str]) -> str:
        if blank[1] == "package":
            return next(iter(packages), "a package")
        path = tuple(blank[1].split("."))
        fact = words.get(blank[1]) or facts.value(path)
        return str(fact) if isinstance(fact, (str, int)) else "" if path[0] == "packages" else f"the {path[0]}"

    def fill(text: str) -> str:
        return re.sub(r" +(?=[ ,:;']|$)", "", PLACEHOLDER.sub(value, text)).strip()

    file = rule.file
    fixes = (
        replace(fix, summary=fill(fix.summary), install=tuple(fill(text).rstrip("<>=!~") for text in fix.install))
        for fix in file.fixes
    )
    severity: Severity = "warning" if file.severity == "note" else "error"
    subjects = tuple(dict.fromkeys([*packages, *file.subjects]))
    return Finding(rule.id, severity, fill(file.summary), subjects, fixes=tuple(fixes), sources=file.sources)


def _accounts_for(lead: Diagnosis, other: Diagnosis) -> bool:
    if lead.match.meets(other.match):
        return True
    shared = bool(set(lead.finding.subjects) & set(other.finding.subjects)) or (lead.on_gpu and other.on_gpu)
    if lead.finding.rule == other.finding.rule and (shared or lead.advisory == other.advisory):
        return True
    follows = other.kind in ("consequence", "fallback") or other.finding.severity != "error"
    return follows and (shared or not lead.advisory)


def _confirms(other: Diagnosis, lead: Diagnosis) -> bool:
    """Whether it is the same fault again, and not a consequence."""
    if lead.match.meets(other.match) and "rule" in (lead.kind, other.kind):
        return True
    return other.finding.rule == lead.finding.rule and other.kind == lead.kind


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


def _as_warning(diagnosis: Diagnosis) -> Diagnosis:
    return replace(diagnosis, finding=replace(diagnosis.finding, severity="warning"))


class Platform(Record):
    """A row of constraints/tables/platforms.toml."""

    marks: str
    unfit: str
    instead: str


def suited(finding: Finding, scan: Scan) -> Finding:
    """With only the fixes that suit the system which the log comes from."""
    for row in rows("platforms", "platform", Platform):
        kept = [fix for fix in finding.fixes if not any(re.search(row.unfit, text) for text in _texts(fix))]
        if len(kept) < len(finding.fixes) and scan.mentions(re.compile(row.marks, re.IGNORECASE)):
            finding = replace(finding, fixes=tuple(kept) or (Fix(row.instead),))
    return finding


def _texts(fix: Fix) -> tuple[str, ...]:
    return (fix.summary, *fix.install, *fix.uninstall, fix.index or "", *fix.env, *fix.env.values())
