"""The vocabulary of constraints/tables/calls.toml: what a call does where following it cannot tell."""

import functools
from dataclasses import dataclass, field
from typing import Optional

from envcheck._rules.tables import rows


@dataclass(frozen=True)
class ListedCall:
    module: str
    names: tuple[str, ...]  # Functions and classes of that module, or methods as Class.method.
    versions: dict[str, str] = field(default_factory=dict)  # By top-level module.
    argument: Optional[str] = None  # A pattern for some argument: a text, or the parameters of a function.
    unless_keywords: tuple[str, ...] = ()
    result_argument: Optional[str] = None  # The row is about calling the result with such an argument.
    does: Optional[str] = None  # Statements that stand for the call's work. Without them, the call always fails.
    defaults: dict[str, bool] = field(default_factory=dict)  # The call gives the library's settings, such as these.
    symptom: Optional[str] = None
    because: str = ""
    install: tuple[str, ...] = ()  # Each is a fix on its own.


@functools.cache
def listed_calls() -> dict[str, list[ListedCall]]:
    """By the last part of each name."""
    by_name: dict[str, list[ListedCall]] = {}
    for row in rows("calls", "call", ListedCall):
        for name in dict.fromkeys(name.rpartition(".")[2] for name in row.names):
            by_name.setdefault(name, []).append(row)
    return by_name
