"""torch's files: a zip archive with a pickle and its storages, TorchScript, and the format before zip.

https://github.com/pytorch/pytorch/blob/v2.5.1/torch/serialization.py
"""

import re
import zipfile
from collections import Counter
from typing import Any, NamedTuple

from envcheck._formats.pickles import Call, Global, Pickle
from envcheck._formats.streams import open_member
from envcheck._formats.window import UnreadError

LEGACY_START = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."  # The first pickle holds only this number.
_MOST_CODE = 64 << 20
# Each storage's type under safetensors' name, and the bytes of one element.
_STORAGES = {
    "DoubleStorage": ("F64", 8),
    "FloatStorage": ("F32", 4),
    "HalfStorage": ("F16", 2),
    "BFloat16Storage": ("BF16", 2),
    "LongStorage": ("I64", 8),
    "IntStorage": ("I32", 4),
    "ShortStorage": ("I16", 2),
}


class Storage(NamedTuple):
    dtype: str
    size: int  # In bytes; a lower bound for a type that is not listed.
    device: str


def storages(pickle: Pickle) -> dict[str, Storage]:
    """By key. Tensors that share their data have one storage."""
    found = {}
    for entry in pickle.persistent_ids:
        if type(entry) is tuple and tuple(map(type, entry[:5])) == (str, Global, str, str, int):
            _, kind, key, device, count = entry[:5]
            dtype, size = _STORAGES.get(kind.name, ("U8", 1))
            found[key] = Storage(dtype, max(count, 0) * size, device)
    return found


def bytes_by_dtype(found: dict[str, Storage]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for storage in found.values():
        sizes[storage.dtype] += storage.size
    return sizes


def tensor_shapes(state_dict: Any) -> dict[str, Any]:
    items = state_dict.items if isinstance(state_dict, Call) else state_dict
    calls = {name: call for name, call in items.items() if isinstance(call, Call)} if isinstance(items, dict) else {}
    tensors = {name: call.arguments for name, call in calls.items() if call.is_to("._rebuild_tensor_v2")}
    return {name: given[2] for name, given in tensors.items() if len(given) > 2 and type(given[2]) is tuple}


def torchscript_operators(archive: zipfile.ZipFile) -> list[str]:
    """Those called as `ops.namespace.name`, which ATen's are not. An archive without code has none."""
    members = [each for each in archive.infolist() if "/code/" in each.filename and each.filename.endswith(".py")]
    if sum(member.file_size for member in members) > _MOST_CODE:
        raise UnreadError(f"it has more than {_MOST_CODE >> 20} MB of code")
    operators: set[str] = set()
    for member in members:
        with open_member(archive, member) as code:
            calls = re.finditer(rb"\bops\.(\w{1,200})\.(\w{1,200})", code.read(member.file_size))
            operators.update(b"::".join(call.groups()).decode() for call in calls)
    return sorted(operators)
