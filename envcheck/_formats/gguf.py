"""The header of a GGUF file: what llama.cpp must know to load it, and how long it must be.

https://github.com/ggml-org/ggml/blob/master/docs/gguf.md
"""

import math
import struct
from typing import Any

from envcheck._formats.binary import FormatError, UnreadError
from envcheck._formats.window import Window

VERSIONS = (2, 3)
_STRING, _ARRAY = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "I", 7: "B", 10: "Q", 11: "q", 12: "Q"}
# Each tensor type's name in ggml, and the elements and bytes in a block of it.
TYPES = {
    0: ("f32", 1, 4), 1: ("f16", 1, 2), 2: ("q4_0", 32, 18), 3: ("q4_1", 32, 20), 6: ("q5_0", 32, 22),
    7: ("q5_1", 32, 24), 8: ("q8_0", 32, 34), 10: ("q2_K", 256, 84), 11: ("q3_K", 256, 110), 12: ("q4_K", 256, 144),
    13: ("q5_K", 256, 176), 14: ("q6_K", 256, 210), 15: ("q8_K", 256, 292), 16: ("iq2_xxs", 256, 66),
    17: ("iq2_xs", 256, 74), 18: ("iq3_xxs", 256, 98), 19: ("iq1_s", 256, 50), 20: ("iq4_nl", 32, 18),
    21: ("iq3_s", 256, 110), 22: ("iq2_s", 256, 82), 23: ("iq4_xs", 256, 136), 24: ("i8", 1, 1), 25: ("i16", 1, 2),
    26: ("i32", 1, 4), 27: ("i64", 1, 8), 28: ("f64", 1, 8), 29: ("iq1_m", 256, 56), 30: ("bf16", 1, 2),
    31: ("q4_0_4x4", 32, 18), 32: ("q4_0_4x8", 32, 18), 33: ("q4_0_8x8", 32, 18), 34: ("tq1_0", 256, 54),
    35: ("tq2_0", 256, 66), 39: ("mxfp4", 32, 17), 40: ("nvfp4", 64, 36), 41: ("q1_0", 128, 18),
}  # fmt: skip
_KEPT = ("general.architecture", "general.alignment", "tokenizer.ggml.model", "tokenizer.ggml.pre", "split.count")


def read_gguf(window: Window) -> dict[str, Any]:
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
        _, block, block_size = TYPES.get(kind, ("", 1, 0))
        types.add(kind)
        data_size = max(data_size, offset + math.prod(shape) // block * block_size)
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
