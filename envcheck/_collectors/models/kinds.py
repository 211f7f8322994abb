"""A loader that is given a file of another format."""

from __future__ import annotations

from typing import Any

from envcheck._collectors.models.formats import read_facts
from envcheck._collectors.models.loaders import Loaders
from envcheck._collectors.models.torch_load import Torch
from envcheck._python.models.loads import Load
from envcheck._rules.calls import Loader
from envcheck._rules.tables import rows
from envcheck._snapshot.models import Damage, Model, Obstacle


def in_wrong_loader(loaders: Loaders, load: Load, path: str) -> Model | None:
    """The model with its fault, if it is surely of a kind that the loader does not read."""
    system, loader = loaders.system, load.loader
    facts = {"format": "folder"} if system.is_dir(path) else system.parse(path, read_facts)
    (names,) = rows("calls", "kinds", dict[str, str])
    kind = _kind(facts, names)
    if not loader.reads or kind is None or kind in loader.reads:
        return None
    if kind in ("text", "json"):
        return Model(load.path, damage=Damage("text"))
    is_named_so = kind == "safetensors" and path.endswith(".safetensors")
    if loader.name == "torch.load" and is_named_so and Torch(loaders.version("torch")).may_read_safetensors:
        return None
    # The old format is a row of pickles, so an unpickler returns the first of them: torch's magic number.
    is_silent = kind == "old checkpoint" and "pickle" in loader.reads
    readers = sorted((row for row in rows("calls", "loader", Loader) if kind in row.reads), key=lambda r: len(r.reads))
    advice = f"load it with {readers[0].name}" if readers and kind != "folder" else f"give {loader.name} the right file"
    need = f"another loader: it is {names[kind]}, which {loader.name} does not read"
    return Model(load.path, obstacles=(Obstacle(need, advice=advice, is_sure=not is_silent, is_silent=is_silent),))


def _kind(facts: dict[str, Any], known: dict[str, str]) -> str | None:
    kind, needs = facts.get("format"), facts.get("needs", {})
    if "damage" in facts:
        return None
    if kind == "pickle":
        return "joblib" if needs.get("has_raw_arrays") else "compressed pickle" if needs.get("compression") else kind
    if kind == "zip" and "names" in needs and not needs["is_lone_pickle"]:
        return "torchscript" if needs["is_torchscript"] else "checkpoint"
    return "old checkpoint" if kind == "torch" else kind if kind in known else needs.get("text")
