"""A model that is larger than the memory of the process or of its card, and the room that it leaves for a text."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Optional, Union

from envcheck._checks.gpu.cards import label, visible_cards
from envcheck._checks.gpu.demands import as_seen
from envcheck._checks.gpu.driver import cards_for
from envcheck._checks.models.obstacles import claim_about
from envcheck._grouping import grouped
from envcheck._report import Claim, Finding, Fix, Severity, Skipped, count
from envcheck._rules import mapping, phrased, rows
from envcheck._snapshot import Model, Snapshot

GIB = 1 << 30
_PROTOBUF_LIMIT = 2 * GIB
_PARSED_WHOLE = ("onnx", "caffe2", "protobuf")  # The other formats can be mapped, or loaded in parts.


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Union[Claim, Skipped]]:
    snapshot, demands = as_seen(snapshot)
    uses = {each.certainty for each in demands if each.need.startswith("cuda") and each.runs_kernels}
    models = [model for model in snapshot.models if not (model.damage or model.is_shrunk)]
    in_memory = (model for model in models if not (model.goes_to_cards and visible_cards(snapshot)))
    yield from (claim_about(model, finding) for model in in_memory for finding in _too_large(snapshot, model))
    if models and (uses or "cuda" in require) and not all(card.memory for card in visible_cards(snapshot)):
        yield Skipped("the memory of the GPU", "its size is not known; a target's file can give it")
    for model in _wholes(models):
        # A language model that is named without a program is for a server, which takes the cards.
        is_used = "cuda" in require or "certain" in uses or bool(model.token_size and not model.loaded_at)
        if is_used or uses:
            yield from (claim_about(model, finding) for finding in _on_cards(snapshot, model, is_used))


def _too_large(snapshot: Snapshot, model: Model) -> Iterator[Finding]:
    if model.format == "onnx" and model.size >= _PROTOBUF_LIMIT:
        symptom = mapping("model_features", "damage", str)["onnx"]
        yield phrased("over-protobuf-limit", path=model.path, size=amount(model.size), symptom=symptom)
        return
    size = _loaded_size(model)
    memory = snapshot.memory
    space, space_name = address_space(snapshot)
    room, room_name = memory_at_hand(snapshot)
    severity: Severity = "warning"
    if space and size > space:
        room, room_name = space, space_name
        if model.size > space and model.format in (*_PARSED_WHOLE, "tflite"):
            severity = "error"
    elif not room or size <= room:
        return
    elif model.format in _PARSED_WHOLE and memory.swap is not None:
        severity = "error" if model.size > room + (memory.swap if room == memory.limit else 0) else "warning"
    yield replace(_exceeds("over-memory", model, room, f"{room_name} ({amount(room)})"), severity=severity)


def _on_cards(snapshot: Snapshot, model: Model, is_used: bool) -> Iterator[Finding]:
    """With `is_used`, the model is taken to go to the cards, though no call was seen to move it."""
    cards = cards_for(snapshot, "torch")
    if model.card and snapshot.target:
        cards = cards[model.card : model.card + 1]
    elif model.card is not None:
        # The program may have made another card the current one, and CUDA has its own order.
        cards = sorted(cards, key=lambda card: card.memory or math.inf)[-1:]
    if not (cards and all(card.memory for card in cards)):
        return
    # A server keeps the stored type.
    model = model if model.loaded_at else replace(model, widened_by=min(model.widened_by, 0))
    size, room = _loaded_size(model), sum(card.memory or 0 for card in cards)
    where = f"{count(len(cards), 'GPU') if cards[1:] else f'the {label(cards[0])}'} ({amount(room)})"
    if size > room and (is_used or model.card is not None):
        finding = _exceeds("over-gpu-memory", model, room, where)
        is_shared = re.search("|".join(rows("gpus", "share_memory", str)), cards[0].name or "")
        if snapshot.os.name == "windows" or snapshot.os.wsl or is_shared:
            yield replace(finding, evidence=(*finding.evidence, "this card can borrow main memory, which may be slow"))
        else:
            is_sure = model.card is not None and size - model.spare > room
            yield replace(finding, severity="error" if is_sure else "warning")
    elif size < room and model.token_size:
        tokens = (room - size) // model.token_size
        words = {"path": model.path, "where": where, "size": amount(size), "each": f"{model.token_size / 1024:,.0f}"}
        key = "cache-too-small" if tokens < model.tokens else "room-for-cache"
        yield phrased(key, **words, tokens=f"{tokens:,}", asked=f"{model.tokens:,}")


def _wholes(models: list[Model]) -> Iterator[Model]:
    """The parts of a pipeline go to a card together. One line may also load other models, or a model's tokenizer."""
    largest = {(model.loaded_at, model.path): model for model in sorted(models, key=_loaded_size)}
    folders = ((place, os.path.dirname(path) if place else path) for place, path in largest)
    keys = (folder if folder in largest else own for folder, own in zip(folders, largest))
    for (_, path), parts in grouped(zip(keys, largest.values())).items():
        sums = {name: sum(getattr(part, name) for part in parts) for name in ("size", "widened_by", "spare")}
        yield replace(max(parts, key=_loaded_size), path=path, **sums)


def _loaded_size(model: Model) -> int:
    return model.size + model.widened_by + sum(min(file.needed, file.size or 0) for file in model.weight_files)


def _exceeds(key: str, model: Model, room: int, where: str) -> Finding:
    widened = amount(model.size) if model.widened_by > 0 else None
    as_stored = [Fix('load it with torch_dtype="auto"')] if widened and model.size < room else []
    return phrased(key, *as_stored, path=model.path, size=amount(_loaded_size(model)), where=where, widened=widened)


def memory_at_hand(snapshot: Snapshot) -> tuple[Optional[int], str]:
    memory = snapshot.memory
    machine = memory.total and memory.total + (memory.swap or 0)
    if memory.limit and (not machine or memory.limit < machine):
        return memory.limit, "the container's memory limit"
    return machine, "the machine's memory and swap" if memory.swap else "the machine's memory"


def address_space(snapshot: Snapshot, bits: Optional[int] = None) -> tuple[Optional[int], str]:
    """The most that the process can map. `bits` stands in for the interpreter's width where that is unknown."""
    arch = snapshot.cpu.arch or ""
    narrow_kernel = arch.startswith(("armv5", "armv6", "armv7"))
    limits = [(snapshot.memory.address_space, "the limit on the process's address space")]
    if narrow_kernel:
        limits.append((3 * GIB, f"what a 32-bit process can address on {arch}"))
    elif 32 in (snapshot.python.bits or bits, snapshot.cpu.bits) or arch in ("i686", "armv8l"):
        limits.append((4 * GIB, "what a 32-bit process can address"))
    return min(((size, name) for size, name in limits if size), default=(None, ""))


def amount(size: int) -> str:
    return f"{size / GIB:.2f} GiB" if size >= GIB else f"{size / (1 << 20):.1f} MiB"
