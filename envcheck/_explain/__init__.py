"""`envcheck explain`: joins what an error says to the facts of a pasted dump, or of a live environment."""

import re
from dataclasses import replace
from typing import BinaryIO, Optional

from envcheck._checks import run_checks
from envcheck._checks.faults import DOUBTS
from envcheck._checks.models.obstacles import AVOIDABLE
from envcheck._errors import InputError
from envcheck._explain.diagnosis import Diagnosis, diagnose, ends_on_gpu, is_about_gpu, suited, with_parties
from envcheck._explain.live import is_about_model, lies_in, proofs, snapshots_to_try
from envcheck._explain.reading import pasted_finding
from envcheck._explain.scan import Scan
from envcheck._explain.symptoms import symptom_of
from envcheck._pipeline.merge import complete, merge
from envcheck._pipeline.scope import apply_ignores
from envcheck._pipeline.summary import report_on
from envcheck._report import Claim, Finding, Report
from envcheck._request import Request
from envcheck._rules import check_ids, family_of, load_rules, mapping
from envcheck._snapshot import Snapshot

_CRASH = re.compile("Segmentation fault|Bus error")
_UNRELATED = "this does not explain the error shown"


def explain(stream: BinaryIO, request: Request, active: Optional[str] = None) -> Report:
    """`active` is the prefix of the environment in use, which counts if the traceback runs through it."""
    rules = load_rules(request.rules)
    own = (rule for name, rule in rules.items() if not (request.python or name in load_rules()))
    scan = Scan(stream, [*map(symptom_of, own)])
    if scan.empty:
        raise InputError("there is no text to explain: give a traceback, a log or a list of packages")
    if active and not request.python and (lies_in(active, scan.frames) or request.script or request.models):
        request = replace(request, python=active)
    for snapshot in snapshots_to_try(request, scan) if request.python else [scan.snapshot]:
        diagnoses = diagnose(scan, snapshot)
        results = run_checks(snapshot, ("cuda",) if _wants_gpu(snapshot, diagnoses) else (), rules.values())
        claims = [complete(result, snapshot) for result in results if isinstance(result, Claim)]
        facts = merge(apply_ignores(claims, request.ignore, rules))
        if proven := proofs(facts, snapshot, scan):
            break
    if not request.python:
        facts = [replace(claim, finding=suited(claim.finding, scan)) for claim in facts]
        # A pasted report was made from more facts than it holds. Compilers print such headings too, with other ids.
        ids = {*rules, *check_ids()}
        facts = [Claim(pasted_finding(each, snapshot)) for each in scan.pasted if each.groups["rule"] in ids] or facts
    facts = [claim for claim in facts if request.models or not is_about_model(claim, snapshot)]
    if proven:
        claims = [each.changed(severity="error", evidence=_without_doubt(each.finding)) for each in proven]
    else:
        claims = _with_error(facts, diagnoses, scan, snapshot) if scan.failed or diagnoses else facts
    found = merge(claims)
    kept = apply_ignores(found, request.ignore, rules)
    report = report_on([snapshot], kept, snapshot.skipped if not snapshot.models else (), request.strict)
    if report.errors or len(kept) < len(found):
        return report
    wanted = mapping("wordings", "wanted", str)["with-environment" if request.python else "text-alone"]
    return replace(report, _answer=(_answer(scan, report), wanted))


def _without_doubt(finding: Finding) -> tuple[str, ...]:
    """The log shows that the failure was reached."""
    return tuple(line for line in finding.evidence if line not in (*DOUBTS.values(), AVOIDABLE))


def claims_for(stream: BinaryIO, snapshot: Snapshot) -> list[Claim]:
    """What the text of an error shows, without the faults that the snapshot holds anyway."""
    scan = Scan(stream)
    return _with_error([], diagnose(scan, snapshot), scan, snapshot)


def _wants_gpu(snapshot: Snapshot, diagnoses: list[Diagnosis]) -> bool:
    """Whoever pastes a card and a CUDA build means to use them together."""
    variants = {each.variant for each in snapshot.packages}
    if variants & {"rocm", "xpu"}:  # Its GPU is no CUDA card, and a CUDA build would only break it further.
        return False
    pasted = snapshot.origin == "log" and snapshot.gpu and "cuda" in variants
    return bool(pasted) or any(each.on_gpu and each.finding.severity == "error" for each in diagnoses)


def _with_error(facts: list[Claim], diagnoses: list[Diagnosis], scan: Scan, snapshot: Snapshot) -> list[Claim]:
    """What the facts prove takes the place of what the text suggests. Their other faults are at most warnings."""
    claims, unused = [], list(facts)
    for diagnosis in diagnoses:
        guess = diagnosis.finding
        if proof := next((each for each in unused if _proves(each.finding, diagnosis, scan)), None):
            unused.remove(proof)
            claim = replace(proof, finding=with_parties(proof.finding, guess))
            severity = guess.severity if diagnosis.advisory else "error"
            claims.append(claim.changed(severity=severity, symptom=guess.symptom))
        elif snapshot.origin == "machine" and (absent := _absent(diagnosis, snapshot)):
            elsewhere = f"{absent} is not installed here, so the log comes from another environment"
            claims.append(Claim(guess).changed(severity="warning").with_evidence(elsewhere))
        else:
            parties = (each for each in snapshot.packages if each.version and family_of(each.name) in _parties(guess))
            claims.append(Claim(guess).with_evidence(*(f"{each} is installed" for each in parties)))
    explained = any(claim.finding.severity == "error" for claim in claims)
    for fact in unused:
        if not explained and fact.finding.severity != "note" and _caused(fact.finding, scan):
            claims.append(fact.changed(severity="error"))
        elif fact.finding.severity == "error":
            claims.append(fact.changed(severity="warning").with_evidence(_UNRELATED))
        else:
            claims.append(fact)
    return claims


def _absent(diagnosis: Diagnosis, snapshot: Snapshot) -> Optional[str]:
    """A module that the traceback runs through, and that the live environment does not have."""
    tops = (re.search(r"-packages[/\\]+(\w+)[/\\]", frame.path) for frame in diagnosis.match.frames)
    present = {module for package in snapshot.packages for module in package.modules}
    return next((top[1] for top in tops if top and top[1] not in present), None)


def _parties(finding: Finding) -> set[str]:
    return set(map(family_of, finding.subjects))


def _proves(fact: Finding, diagnosis: Diagnosis, scan: Scan) -> bool:
    guess = diagnosis.finding
    shared = _parties(fact) & _parties(guess)
    if fact.severity == "note" or fact.rule == "unmet-requirement":
        return False
    if shared and (fact.rule == guess.rule or (fact.symptom and scan.shows(fact.symptom))):
        return True
    needer = family_of(diagnosis.match.needer() or "")
    return fact.severity == "error" and (len(shared) > 1 or (needer in shared and bool(fact.breaks)))


def _caused(fact: Finding, scan: Scan) -> bool:
    """Whether the log shows the fault's symptom, or ends in an import or a use of the GPU that it breaks."""
    if any(symptom.kind == "program" for symptom, _ in scan.symptoms):
        return False
    frames = scan.last_exception.frames if scan.last_exception else []
    importing = {frame.package for frame in frames if frame.at_top_level}
    in_its_way = bool(importing & set(fact.subjects[:1])) or (is_about_gpu(fact) and ends_on_gpu(scan))
    crash = _CRASH.match(fact.symptom or "")  # The shell does not print where it happened.
    in_its_way = in_its_way or bool(crash and scan.shows(crash[0]))
    return (fact.severity == "error" and in_its_way) or bool(fact.symptom and scan.shows(fact.symptom))


def _answer(scan: Scan, report: Report) -> str:
    """The plain words for a text with no environment fault."""
    hint = next((symptom.message for symptom, _ in scan.symptoms if symptom.kind == "program"), None)
    if not hint and any(_UNRELATED not in each.evidence for each in report.warnings):
        return "Nothing here proves an environment fault, but the warnings may be its cause."
    if hint:
        return f"This does not look like an environment fault: {hint}."
    if scan.failed:
        return "envcheck does not know this error, so it cannot say whether the environment is at fault."
    if scan.snapshot.packages or scan.snapshot.gpu:
        return "The text shows no error, and no fault that is sure to cause one."
    return "The text holds no error or package list that envcheck knows."
