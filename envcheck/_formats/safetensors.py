"""The header of a safetensors file, which proves how long the file must be.

https://github.com/huggingface/safetensors#format
"""

import math
from collections import Counter
from typing import Any

from envcheck._formats.binary import BinaryFile, FormatError
from envcheck._formats.model_json import parse_object, require_small

_LARGEST_HEADER = 100_000_000  # The library's own limit.
_MOST_DIMENSIONS = 64  # NumPy's and torch's limit.
_WIDTHS = {"BOOL": 1, "BF16": 2, **{f"{kind}{8 * size}": size for kind in "FIU" for size in (1, 2, 4, 8)}}


def read_safetensors(file: BinaryFile) -> tuple[Counter[str], dict[str, Any]]:
    """The bytes of each dtype, and the shape of each tensor."""
    (size,) = file.unpack("<Q", 0)
    if size > _LARGEST_HEADER:
        raise FormatError(f"its header claims {size:,} bytes, and safetensors reads at most {_LARGEST_HEADER:,}")
    file.require(8 + size)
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
        width = _WIDTHS.get(tensor["dtype"])
        if width and math.prod(tensor["shape"]) * width != end - start:
            raise FormatError("a tensor's shape does not fit its bytes")
        sizes[tensor["dtype"]] += end - start
        position = end
    file.require(8 + size + position)
    if file.size > 8 + size + position:
        raise FormatError(f"it has {file.size:,} bytes, but its last tensor ends at {8 + size + position:,}")
    return sizes, {name: tensor["shape"] for name, tensor in header.items()}


def _is_tensor(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    kinds = [type(entry.get(key)) for key in ("dtype", "shape", "data_offsets")]
    if kinds != [str, list, list] or len(entry["data_offsets"]) != 2 or len(entry["shape"]) > _MOST_DIMENSIONS:
        return False
    return all(type(number) is int and 0 <= number < 1 << 64 for number in entry["shape"] + entry["data_offsets"])
