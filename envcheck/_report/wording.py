"""Small pieces of English."""

from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(items: Iterable[str], most: int = 3) -> str:
    """Such as "a, b and c", or "a, b, c and 4 more"."""
    words = list(dict.fromkeys(items))
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
