"""The calls that load a saved model, from constraints/tables/calls.toml."""

import functools
from dataclasses import dataclass
from typing import Optional

from envcheck._rules.tables import rows


@dataclass(frozen=True)
class Loader:
    name: str
    calls: tuple[str, ...]  # Each is module:function. A module that ends in .* stands for its submodules too.
    parameters: tuple[str, ...] = ("file",)  # The first few, in order.
    reads: tuple[str, ...] = ()  # Of the kinds in _collectors/models/kinds.py. Empty if that is not known.
    needs_weights: bool = False  # It takes a Hugging Face folder, and builds a model from the weights in it.


@functools.cache
def _by_call() -> dict[str, Loader]:
    return {call: loader for loader in rows("calls", "loader", Loader) for call in loader.calls}


def loader_for(module: str, function: str) -> Optional[Loader]:
    parts = module.split(".")
    patterns = (module, *(".".join((*parts[:length], "*")) for length in range(len(parts), 0, -1)))
    return next(filter(None, (_by_call().get(f"{pattern}:{function}") for pattern in patterns)), None)
