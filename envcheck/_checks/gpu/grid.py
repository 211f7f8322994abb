"""Cards, and the libraries that run on them, for the head of a report."""

from collections import Counter

from envcheck._checks.gpu.builds import builds
from envcheck._checks.gpu.cards import amd_cards, label, nvidia_cards, visible_cards
from envcheck._checks.gpu.code import outcome
from envcheck._snapshot import Snapshot


def card_labels(snapshot: Snapshot) -> list[str]:
    cards = Counter(map(label, [*nvidia_cards(snapshot), *(card for card in snapshot.gpu or () if card.gfx)]))
    return [name if count == 1 else f"{count} x {name}" for name, count in cards.items()]


def gpu_grid(snapshot: Snapshot) -> tuple[tuple[str, ...], ...]:
    """Rows of cells, the heading first."""
    nvidia = [] if snapshot.driver.problem else visible_cards(snapshot)
    cards = {label(card): card for card in (*nvidia, *amd_cards(snapshot))}
    if not cards:
        return ()
    rows = []
    for build in builds(snapshot):
        cells = [outcome(snapshot, build, card) if bool(card.gfx) == build.is_rocm else "-" for card in cards.values()]
        if set(cells) - {"-", "unknown"}:
            rows.append((str(build), *cells))
    return (("GPU code", *cards), *rows) if rows else ()
