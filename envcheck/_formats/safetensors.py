"""The header of a safetensors file, which proves how long the file must be.

https://github.com/huggingface/safetensors#format
"""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from envcheck._formats.binary import BinaryFile, FormatError
from envcheck._formats.model_json import parse_object, require_small
from envcheck._formats.window import Window

_LARGEST_HEADER = 100_000_000  # The library's own limit.


class Tensors(NamedTuple):
    sizes: Counter[str]  # The bytes of each dtype.
    shapes: dict[str, Any]


def read_safetensors(file: BinaryFile) -> Tensors:
    window = Window(file)
    size = window.number("Q", 0)
    if size > _LARGEST_HEADER:
        raise FormatError(f"its header claims {size:,} bytes, and safetensors reads at most {_LARGEST_HEADER:,}")
    window.require(8 + size)
    header = parse_object(file.read(8, require_small(size)))
    header.pop("__metadata__", None)
    if not all(map(_is_tensor, header.values())):
        raise FormatError("its header has an entry that describes no tensor")
    sizes: Counter[str] = Counter()
    position = 0
    for tensor in sorted(header.values(), key=lambda tensor: tensor["data_offsets"]):
        start, end = tensor["data_offsets"]
        if start != position or end < start:
            raise FormatError("its tensors overlap, or leave a gap")
        sizes[tensor["dtype"]] += end - start
        position = end
    window.require(8 + size + position)
    if file.size > 8 + size + position:
        raise FormatError(f"it has {file.size:,} bytes, but its last tensor ends at {8 + size + position:,}")
    return Tensors(sizes, {name: tensor["shape"] for name, tensor in header.items()})


def _is_tensor(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    kinds = [type(entry.get(key)) for key in ("dtype", "shape", "data_offsets")]
    return kinds == [str, list, list] and [*map(type, entry["data_offsets"])] == [int, int]
