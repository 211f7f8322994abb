"""The facts of a pickle, and of torch's files: a zip of a pickle and its storages, TorchScript, the format before zip.

https://github.com/pytorch/pytorch/blob/v2.5.1/torch/serialization.py
"""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Mapping
from typing import IO, Any

from envcheck._formats.binary import BinaryFile, UnreadError
from envcheck._formats.pickles import Call, Global, Pickle
from envcheck._formats.streams import FileStream, UnpackedStream, compression_of, open_member

_MOST_CODE = 64 << 20
_EMBEDDING = re.compile(r"(?:^|\.)(?:embed_tokens|word_embeddings|wte)\.weight$")
_STAMP = "_sklearn_version"
StorageTypes = Mapping[str, dict[str, Any]]  # By class of storage, its `dtype` and the `bytes` of an element.


def read_pickle(file: BinaryFile) -> dict[str, Any]:
    compression = compression_of(file.peek(0, 8))
    pickle, unread = Pickle(io.BytesIO()), {}
    try:
        pickle = Pickle(io.BufferedReader(UnpackedStream(file, compression) if compression else FileStream(file)))
        pickle.read()
    except UnreadError as error:  # The names that came before it are needed all the same.
        unread = {"unread": str(error)}
    facts = _facts(pickle)
    facts["needs"] |= {"compression": compression, "has_raw_arrays": pickle.has_raw_arrays}
    return {**facts, **unread}


def read_torch_archive(archive: zipfile.ZipFile, known_types: StorageTypes) -> dict[str, Any]:
    members = {each.filename.partition("/")[2]: each for each in archive.infolist()}
    operators = _torchscript_operators(archive)
    if "data.pkl" not in members:
        return {"operators": operators}
    with open_member(archive, members["data.pkl"]) as stream:
        facts = read_checkpoint(stream, 1, known_types)
    facts["needs"]["is_torchscript"] = "constants.pkl" in members
    facts["needs"]["is_lone_pickle"] = len(members) == 1
    return {**facts, "operators": operators}


def read_checkpoint(stream: IO[bytes], pickles: int, known_types: StorageTypes) -> dict[str, Any]:
    pickle = Pickle(stream)
    value = [pickle.read() for _ in range(pickles)][-1]
    ids = (entry[:5] for entry in pickle.persistent_ids if type(entry) is tuple)
    # By key, since tensors that share their data have one storage.
    storages = {entry[2]: entry for entry in ids if tuple(map(type, entry)) == (str, Global, str, str, int)}
    sizes: Counter[str] = Counter()
    for _, kind, _, _, count in storages.values():
        known = known_types.get(kind.name, {"dtype": "U8", "bytes": 1})  # A lower bound for a type that is not listed.
        sizes[known["dtype"]] += max(count, 0) * known["bytes"]
    devices = {device for _, _, _, device, _ in storages.values()}
    return {**_facts(pickle), **weight_facts(sizes, _tensor_shapes(value)), "devices": sorted(devices)[:8]}


def weight_facts(sizes: Counter[str], shapes: dict[str, Any]) -> dict[str, Any]:
    found = ((name, list(shape)) for name, shape in shapes.items() if _EMBEDDING.search(name) and len(shape) == 2)
    embeddings = [(name, shape) for name, shape in found if all(type(size) is int for size in shape)]
    return {"sizes": dict(sizes.most_common(20)), "embeddings": dict(embeddings[:4])}


def _facts(pickle: Pickle) -> dict[str, Any]:
    stamped = {cls: state for cls, state in pickle.states.items() if isinstance(state.get(_STAMP), str)}
    generators = (call for name, call in pickle.calls.items() if name.name == "__bit_generator_ctor")
    by_class = any(isinstance(argument, Global) for call in generators for argument in call.arguments)
    needs = {
        "protocol": pickle.protocol,
        "opcodes": list(pickle.opcodes),
        "names": [list(name) for name in pickle.names],
        "called": list(map(str, pickle.calls)),
        "code_arguments": pickle.code_arguments,
        "records": list(pickle.records)[:100],
        "estimators": [[*cls, list(state)[:200]] for cls, state in stamped.items()],
        "features": ["bit-generator-as-class"] * by_class,
    }
    stamp = next((state[_STAMP] for state in stamped.values()), None)
    return {"needs": needs, "saved_by": {"scikit-learn": stamp} if stamp else {}}


def _tensor_shapes(state_dict: Any) -> dict[str, Any]:
    items = state_dict.items if isinstance(state_dict, Call) else state_dict
    calls = {name: call for name, call in items.items() if isinstance(call, Call)} if isinstance(items, dict) else {}
    tensors = {name: call.arguments for name, call in calls.items() if call.is_to("._rebuild_tensor_v2")}
    return {name: given[2] for name, given in tensors.items() if len(given) > 2 and type(given[2]) is tuple}


def _torchscript_operators(archive: zipfile.ZipFile) -> list[str]:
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
