"""What a program asks of the hardware, against the cards. To use the GPU is to require it for that framework alone."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from envcheck._checks.faults import DOUBTS, Parties, word
from envcheck._checks.gpu import builds, code, driver, libraries
from envcheck._checks.gpu.cards import amd_cards, label, lists_all_cards, visible_cards, with_choice
from envcheck._checks.gpu.driver import cards_for, is_known, platform_of
from envcheck._report import Claim, Finding, Fix, count, some
from envcheck._rules import VISIBLE, Feature, family_of, features, fill, mapping, members, phrased, satisfies
from envcheck._snapshot import Coverage, Demand, Snapshot
from envcheck._snapshot.faults import RefusedHardware

# The first that holds is the cause to name, since no other build helps a machine that has no card.
_WITHOUT_KERNELS = ("no-gpu", "gpu-hidden", "gpu-unusable", "driver-mismatch", "driver-too-old", "cpu-only-build")


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    snapshot, demands = as_seen(snapshot)
    uses = {(each.framework, each.runs_kernels): each for each in demands if each.need.startswith("cuda")}
    for use in uses.values():
        yield from (graded(use, claim) for claim in _without_gpu(snapshot, use, require))
    yield from _lacking_features(snapshot, demands)
    for demand in {each.need: each for each in demands if each.certainty != "possible"}.values():
        program, index, cards = program_of(demand), demand.need.partition(":")[2], cards_for(snapshot, demand.framework)
        if demand.need == "mps" and snapshot.os.name not in (None, "macos"):
            yield graded(demand, Claim(phrased("absent-mps", program=program)))
        elif index and lists_all_cards(snapshot) and 0 < len(cards) <= int(index):
            absent = phrased("absent-card", program=program, device=demand.need, cards=count(len(cards), "card"))
            yield graded(demand, Claim(absent))


def as_seen(snapshot: Snapshot) -> tuple[Snapshot, list[Demand]]:
    """The machine as the program would see it, and its demands. Of two that are alike, the later is the one to word."""
    coverage = (is_known(snapshot) and snapshot.coverage) or Coverage()
    demands = sorted(coverage.demands, key=lambda each: ("certain", "default", "possible").index(each.certainty))
    return with_choice(snapshot, coverage.choice_of_cards), demands[::-1]


def _without_gpu(snapshot: Snapshot, use: Demand, require: tuple[str, ...]) -> Iterator[Claim]:
    platform, cards = platform_of(snapshot, use.framework), cards_for(snapshot, use.framework)
    # A bare number stands for a card of whichever kind the build supports.
    is_intel = any(each.variant == "xpu" for each in members(snapshot, use.framework))
    may_be_other = ":" in use.need and (is_intel or snapshot.os.name == "macos")
    if platform in require or may_be_other or (use.certainty == "possible" and not (cards and use.runs_kernels)):
        return
    # The program may keep to those cards that work.
    is_mixed = len({card.gfx or card.capability for card in cards}) > 1
    verb = "would use" if use.certainty == "possible" else "uses"
    for claim in _obstacles(snapshot, use.framework, f"{program_of(use)} {verb} the GPU"):
        if use.runs_kernels or claim.finding.rule in _WITHOUT_KERNELS:
            yield claim.changed(severity="warning") if is_mixed and claim.finding.severity == "error" else claim


def _obstacles(snapshot: Snapshot, framework: str, asker: str) -> Iterator[Claim]:
    """What `--require` would find for that framework, with `asker` for its words on who requires it."""
    require = (platform_of(snapshot, framework), framework)
    found = (each for part in (builds, driver, code, libraries) for each in part.check(snapshot, require))
    for claim in found:
        if isinstance(claim, Claim) and family_of(claim.victim or framework) == framework:
            claim = claim.changed(message=re.sub(r"^\w+ is required", lambda _: asker, claim.finding.message))
            if claim.finding.rule in ("no-gpu", "gpu-hidden"):
                symptom = mapping("demands", "symptom", str).get(framework, claim.finding.symptom)
                other = [Fix("have it use the CPU, or judge it with --target")] * (claim.finding.rule == "no-gpu")
                choice = (snapshot.coverage or Coverage()).choice_of_cards
                is_own = VISIBLE in claim.finding.subjects and choice is not None
                fixes = [Fix(f"change the value that the program gives {VISIBLE}")] if is_own else claim.finding.fixes
                claim = claim.changed(symptom=symptom, fixes=(*fixes, *other))
            yield claim


@word.register(RefusedHardware)
def _refusal(cause: RefusedHardware, parties: Parties) -> Claim:
    snapshot, who = as_seen(parties.snapshot)[0], parties.name(cause.needer)
    # A library often refuses on behalf of another, which its error names.
    named = [word for word in re.findall(r"[\w-]+", cause.symptom or "") if word in snapshot.by_name]
    evidence = [f"{parties.path(cause.needer)}:{cause.line} stops after it has asked about the hardware"]
    cards = [*visible_cards(snapshot), *amd_cards(snapshot)]
    finding = phrased("refused-cards", who=who, count=count(len(cards), "card"), cards=some(map(label, cards)))
    obstacles = [*_obstacles(snapshot, cause.framework, f"{who} needs the GPU")]
    obstacle = next((each for rule in _WITHOUT_KERNELS for each in obstacles if each.finding.rule == rule), None)
    if cause.framework == "mps":
        finding, obstacle = phrased("absent-mps", program=who), None
    finding = obstacle.finding if obstacle else finding
    subjects, group = (*named, *finding.subjects), obstacle.cause if obstacle else None
    claim = parties.claim(finding.message, evidence, finding.fixes, rule=finding.rule, subjects=subjects, group=group)
    return replace(claim, trial=_trial(cause.framework, "cuda") if obstacle else "")


def graded(demand: Demand, claim: Claim) -> Claim:
    if demand.certainty != "certain" and claim.finding.severity == "error":
        doubt = DOUBTS["default" if demand.certainty == "default" else "fallback"]
        claim = claim.changed(severity="warning").with_evidence(doubt)
    return replace(claim.changed(location=demand.place), asked=True, trial=_trial(demand.framework, demand.need))


def _trial(framework: str, device: str) -> str:
    return mapping("demands", "trial", str).get(framework, "").format(device=device)


def program_of(demand: Demand) -> str:
    return os.path.basename(demand.place.file)


def _lacking_features(snapshot: Snapshot, demands: list[Demand]) -> Iterator[Claim]:
    """A number format, a kernel or a compiler that the program needs, and that its card or its machine lacks."""
    devices = {each.need.partition(":")[0]: each for each in demands if each.runs_kernels}
    cards = visible_cards(snapshot)
    for demand in {each.need: each for each in demands}.values():
        for row in (row for row in features() if demand.need in row.needs and _fails(row, demand, snapshot)):
            use = devices.get(row.device)
            if row.device == "cpu":
                # A library may have moved the data to a card, unseen. That takes a C compiler, and none for C++.
                is_sure = not cards or row.lacks != "c++" or "cc" in snapshot.toolchain.lacks
            elif use and (cards or row.device != "cuda"):
                is_sure = use.certainty != "possible" or row.device == "mps"  # There the need itself names the device.
            else:
                continue
            message = fill(row.message, {"needer": program_of(demand), "gpu": some(map(label, cards))})
            finding = Finding(row.rule, row.severity, message, row.subjects, symptom=row.symptom, fixes=row.fixes)
            doubted = demand if is_sure else replace(demand, certainty="possible")
            yield replace(graded(doubted, Claim(replace(finding, sources=row.sources))), trial="")


def _fails(row: Feature, demand: Demand, snapshot: Snapshot) -> bool:
    versions = (each.version for each in members(snapshot, demand.framework))
    is_affected = not row.versions or any(satisfies(each, row.versions) for each in versions)
    cards = (*visible_cards(snapshot), *amd_cards(snapshot))
    is_beyond = not row.cards or all(satisfies(card.capability, row.cards) for card in cards)
    return is_affected and is_beyond and (not row.lacks or row.lacks in snapshot.toolchain.lacks)
