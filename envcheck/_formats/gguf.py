"""The header of a GGUF file: what llama.cpp must know to load it, and how long it must be.

https://github.com/ggml-org/ggml/blob/master/docs/gguf.md
"""

import math
import struct
from collections.abc import Mapping
from typing import Any

from envcheck._formats.binary import FormatError, UnreadError, Window

VERSIONS = (2, 3)
_STRING, _ARRAY = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "I", 7: "B", 10: "Q", 11: "q", 12: "Q"}
_KEPT = ("general.architecture", "general.alignment", "tokenizer.ggml.model", "tokenizer.ggml.pre")


def read_gguf(window: Window, known_types: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """The keys in `_KEPT`, with `version`, `types` (of the tensors) and `has_blocks` (as each language model does)."""
    version, tensors, entries = window.unpack("<IQQ", 4)
    if version > 0xFFFF:
        raise UnreadError("it is big-endian")
    found: dict[str, Any] = {"version": version}
    if version not in VERSIONS:
        return found
    position = 24
    window.require(position + 13 * entries + 24 * tensors)  # The least that each takes.
    for _ in range(entries):
        key_size = window.number("Q", position)
        key = window.text(position + 8, key_size)
        kind, position = window.number("I", position + 8 + key_size), position + 12 + key_size
        if key in _KEPT and kind == _STRING:
            found[key] = window.text(position + 8, window.number("Q", position))
        elif key in _KEPT and kind in _NUMBERS:
            found[key] = window.number(_NUMBERS[kind], position)
        elif key.endswith(".block_count"):
            found["has_blocks"] = True
        position = _after_value(window, kind, position)
    types, data_size = set(), 0
    for _ in range(tensors):
        position += 8 + window.number("Q", position)
        rank = window.number("I", position)
        if rank > 16:
            raise FormatError(f"it has a tensor of {rank:,} dimensions")
        *shape, kind, offset = window.unpack(f"<{rank}QIQ", position + 4)
        position += 16 + 8 * rank
        block = known_types.get(str(kind), {"elements": 1, "bytes": 0})
        types.add(kind)
        data_size = max(data_size, offset + math.prod(shape) // block["elements"] * block["bytes"])
    alignment = found.get("general.alignment", 32)
    padding = -position % alignment if isinstance(alignment, int) and alignment > 0 else 0
    window.require(position + (padding + data_size if data_size else 0))
    return {**found, "types": sorted(types)[:100]}


def _after_value(window: Window, kind: int, position: int) -> int:
    count = 1
    if kind == _ARRAY:
        kind, count = window.unpack("<IQ", position)
        position += 12
    if kind in _NUMBERS:
        return position + count * struct.calcsize("<" + _NUMBERS[kind])
    if kind != _STRING:
        raise UnreadError("it has nested lists or an unknown type of value")
    window.require(position + 8 * count)
    for _ in range(count):
        position += 8 + window.number("Q", position)
    return position
