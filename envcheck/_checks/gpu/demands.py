"""What a program asks of the hardware, against the cards. To use the GPU is to require it for that framework alone."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Optional

from envcheck._checks.faults import DOUBTS
from envcheck._checks.gpu import code, cpu_only, driver, libraries
from envcheck._checks.gpu.cards import amd_cards, label, visible_cards
from envcheck._report import Claim, Fix
from envcheck._report.wording import count, some
from envcheck._rules.families import family_of, members
from envcheck._rules.tables import mapping
from envcheck._rules.versions import release
from envcheck._rules.wordings import phrased
from envcheck._snapshot import Snapshot
from envcheck._snapshot.programs import Demand


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    if snapshot.coverage is None or (snapshot.gpu is None and not (snapshot.driver.problem or snapshot.driver.version)):
        return  # Nothing is known of the hardware, as for an image with no target.
    demands = sorted(
        snapshot.coverage.demands, key=lambda each: ("certain", "default", "possible").index(each.certainty)
    )
    if any(each.chooses_cards for each in demands):
        env = {name: value for name, value in snapshot.env.items() if not name.endswith("_VISIBLE_DEVICES")}
        snapshot = replace(snapshot, env=env)
    uses = {each.framework: each for each in reversed(demands) if each.need.startswith("cuda")}
    for use in uses.values():
        yield from (_of(use, claim) for claim in _without_gpu(snapshot, use, require))
    for demand in {each.need: each for each in reversed(demands) if each.certainty != "possible"}.values():
        use = uses.get(demand.framework, demand)
        if claim := _beyond_cards(snapshot, demand, is_on_gpu=use.need.startswith("cuda")):
            yield _of(demand, claim)


def _without_gpu(snapshot: Snapshot, use: Demand, require: tuple[str, ...]) -> Iterator[Claim]:
    variants = {each.variant for each in members(snapshot, use.framework)}
    platform = "rocm" if "rocm" in variants else "cuda"
    cards = amd_cards(snapshot) if platform == "rocm" else visible_cards(snapshot)
    # A bare number stands for a card of whichever kind the build supports.
    may_be_other = ":" in use.need and ("xpu" in variants or snapshot.os.name == "macos")
    if platform in require or may_be_other or (use.certainty == "possible" and not cards):
        return
    # The program may keep to those cards that work.
    is_mixed = len({card.gfx or card.capability for card in cards}) > 1
    for claim in (each for part in (driver, cpu_only, code, libraries) for each in part.check(snapshot, (platform,))):
        if isinstance(claim, Claim) and family_of(claim.victim or use.framework) == use.framework:
            verb = "would use" if use.certainty == "possible" else "uses"
            message = re.sub(r"^\w+ is required", f"{_program(use)} {verb} the GPU", claim.finding.message)
            other = [Fix("to judge it for another machine, give --target")] if claim.finding.rule == "no-gpu" else []
            claim = claim.changed(message=message, fixes=(*claim.finding.fixes, *other))
            yield claim.changed(severity="warning") if is_mixed and claim.finding.severity == "error" else claim


def _beyond_cards(snapshot: Snapshot, demand: Demand, *, is_on_gpu: bool) -> Optional[Claim]:
    cards, program, least = visible_cards(snapshot), _program(demand), mapping("demands", "capability", str)
    if demand.need == "mps" and snapshot.os.name not in (None, "macos"):
        return Claim(phrased("absent-mps", program=program))
    # A target that names only a kind of card has no driver, and does not say how many there are.
    index = demand.need.partition(":")[2]
    if index and snapshot.driver.version and 0 < len(cards) <= int(index):
        return Claim(phrased("absent-card", program=program, device=demand.need, cards=count(len(cards), "card")))
    needed = least.get(demand.need)
    if is_on_gpu and cards and all(() < release(card.capability) < release(needed) for card in cards):
        return Claim(phrased(demand.need, program=program, card=some(map(label, cards)), least=needed))
    return None


def _of(demand: Demand, claim: Claim) -> Claim:
    if demand.certainty != "certain" and claim.finding.severity == "error":
        doubt = DOUBTS["default" if demand.certainty == "default" else "fallback"]
        claim = claim.changed(severity="warning").with_evidence(doubt)
    trial = mapping("demands", "trial", str).get(demand.framework, "") if claim.finding.rule != "gpu-feature" else ""
    return replace(claim.changed(location=demand.place), asked=True, trial=trial.format(device=demand.need))


def _program(demand: Demand) -> str:
    return os.path.basename(demand.place.file)
