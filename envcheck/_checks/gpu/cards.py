"""What the GPU checks share: the cards that a program would see, and how grave a fault on them is."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any, Optional

from envcheck._report import Severity
from envcheck._rules import VISIBLE, capability_of, dotted, release, rows, without_choice_of_cards
from envcheck._snapshot import Gpu, Snapshot

_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def severity(require: tuple[str, ...], platform: str = "cuda", sure: bool = True) -> Severity:
    return "error" if sure and platform in require else "warning"


def label(card: Gpu) -> str:
    target = card.gfx or (card.capability and f"sm_{card.capability.replace('.', '')}")
    return f"{card.name} ({target})" if card.name and target else card.name or (f"{target} GPU" if target else "GPU")


def card_labels(snapshot: Snapshot) -> list[str]:
    cards = Counter(map(label, [*nvidia_cards(snapshot), *(card for card in snapshot.gpu or () if card.gfx)]))
    return [name if count == 1 else f"{count} x {name}" for name, count in cards.items()]


def nvidia_cards(snapshot: Snapshot) -> list[Gpu]:
    """Each with its capability, where at least its name is known."""
    return [replace(card, capability=_capability(card)) for card in snapshot.gpu or () if not card.gfx]


def _capability(card: Gpu) -> Optional[str]:
    numbers = release(card.capability)
    return dotted(numbers[:2]) if len(numbers) > 1 else capability_of(card.name or "")


def visible_cards(snapshot: Snapshot) -> list[Gpu]:
    """The NVIDIA cards that CUDA would offer."""
    cards = nvidia_cards(snapshot)
    if order_is_guessed(snapshot):
        cards = _fastest_first(cards)
    value = snapshot.env.get(VISIBLE)
    # A log or a target need not list every card, nor any UUID.
    if value and (snapshot.origin == "log" or (value.startswith(("GPU-", "MIG-")) and not any(c.uuid for c in cards))):
        return _selected(cards, value) or cards
    selected = [_as_instance(card, value or "") for card in _selected(cards, value) if card.mig != ()]
    # An instance whose UUID could not be read may be the one that is named.
    unidentified = [card for card in cards if "" in (card.mig or ())] if (value or "").startswith("MIG-") else []
    return selected or unidentified


def with_choice(snapshot: Snapshot, choice: Optional[str]) -> Snapshot:
    """As a program sees it that has set CUDA_VISIBLE_DEVICES. Unless it is plain which cards that means, all count."""
    is_plain = choice in ("", "-1") or (lists_all_cards(snapshot) and re.fullmatch(r"[\d,]+", choice or ""))
    variables = without_choice_of_cards(snapshot.env) | ({VISIBLE: choice or ""} if is_plain else {})
    return snapshot if choice is None else replace(snapshot, env=variables)


def _as_instance(card: Gpu, value: str) -> Gpu:
    """A process gets one MIG instance: the one that is named, or else the first."""
    start = _digits(value)[:32] if value.startswith("MIG-") else ""
    named = (size for uuid, size in zip(card.mig or (), card.mig_memory) if _digits(uuid).startswith(start))
    return replace(card, memory=next(named, None) or None) if card.mig else card


def lists_all_cards(snapshot: Snapshot) -> bool:
    """A built-in target names only a kind of card."""
    return snapshot.target not in (row["name"] for row in rows("targets", "target", dict[str, Any]))


def order_is_guessed(snapshot: Snapshot) -> bool:
    """NVML numbers cards by their slots, and CUDA by a guess at their speed, so an index may mean either of two."""
    value = snapshot.env.get(VISIBLE, "")
    if snapshot.target or not value[:1].isdigit() or snapshot.env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return False
    cards = nvidia_cards(snapshot)
    by_slot, by_speed = ({c.capability for c in _selected(order, value)} for order in (cards, _fastest_first(cards)))
    return by_slot != by_speed


def _fastest_first(cards: list[Gpu]) -> list[Gpu]:
    return sorted(cards, key=lambda card: release(card.capability), reverse=True)


def _selected(cards: list[Gpu], value: Optional[str]) -> list[Gpu]:
    """The list ends at its first entry that names no card, or more than one.

    To name a card twice alike also ends AMD's list, and voids NVIDIA's.
    """
    if value is None:
        return cards
    chosen: list[tuple[int, str]] = []  # Each card's index, and how it was named: by number, as a card, or in part.
    for entry in value.split(","):
        number = re.match(r"\s*[+-]?\d{1,9}", entry)
        found = [i for i, card in enumerate(cards) if (i == int(number[0]) if number else _has_uuid(card, entry))]
        if len(found) != 1:
            break
        choice = (found[0], "number" if number else "card" if entry.startswith("GPU-") else entry)
        if choice in chosen:
            chosen = chosen if cards[0].gfx else []
            break
        chosen.append(choice)
    return [cards[index] for index in dict(chosen)]


def _has_uuid(card: Gpu, entry: str) -> bool:
    """The driver reads up to 32 digits, with or without dashes, and takes them as the start of a UUID."""
    if entry.startswith("MIG-GPU-") and card.mig:  # Before driver 470: MIG-<the card's UUID>/<number>/<number>.
        entry = entry.removeprefix("MIG-").partition("/")[0]
    uuids = {"GPU-": [card.uuid], "MIG-": [card.uuid, *(card.mig or ())]}.get(entry[:4], ())
    start = _digits(entry)[:32]
    return bool(start) and any(_digits(uuid).startswith(start) for uuid in uuids if uuid)


def _digits(uuid: str) -> str:
    return uuid[4:].rstrip().replace("-", "").lower()


def amd_cards(snapshot: Snapshot) -> list[Gpu]:
    """The AMD cards that HIP would offer, each with the target that it would report."""
    cards, env = [card for card in snapshot.gpu or () if card.gfx], snapshot.env
    for value in (env.get("ROCR_VISIBLE_DEVICES"), env.get("HIP_VISIBLE_DEVICES") or env.get(VISIBLE) or None):
        if "GPU-" not in (value or "") or any(card.uuid for card in cards):
            cards = _selected(cards, value)
    overrides = (release(env.get(f"{_OVERRIDE}_{card.node}") or env.get(_OVERRIDE)) for card in cards)
    return [replace(c, gfx="gfx{}{:x}{:x}".format(*new)) if len(new) == 3 else c for c, new in zip(cards, overrides)]
