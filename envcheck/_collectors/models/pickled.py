"""The facts of a pickle, and of torch's files, which are built on one."""

import io
import re
import zipfile
from collections import Counter
from typing import IO, Any

from envcheck._formats import checkpoints
from envcheck._formats.binary import BinaryFile
from envcheck._formats.pickles import Global, Pickle
from envcheck._formats.streams import FileStream, UnpackedStream, compression_of, open_member
from envcheck._formats.window import UnreadError

_EMBEDDING = re.compile(r"(?:^|\.)(?:embed_tokens|word_embeddings|wte)\.weight$")
_STAMP = "_sklearn_version"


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


def read_torch_archive(archive: zipfile.ZipFile) -> dict[str, Any]:
    members = {each.filename.partition("/")[2]: each for each in archive.infolist()}
    operators = checkpoints.torchscript_operators(archive)
    if "data.pkl" not in members:
        return {"operators": operators}
    with open_member(archive, members["data.pkl"]) as stream:
        facts = read_checkpoint(stream, 1)
    facts["needs"]["is_torchscript"] = "constants.pkl" in members
    facts["needs"]["is_lone_pickle"] = len(members) == 1
    return {**facts, "operators": operators}


def read_checkpoint(stream: IO[bytes], pickles: int) -> dict[str, Any]:
    pickle = Pickle(stream)
    value = [pickle.read() for _ in range(pickles)][-1]
    storages = checkpoints.storages(pickle)
    weights = weight_facts(checkpoints.bytes_by_dtype(storages), checkpoints.tensor_shapes(value))
    return {**_facts(pickle), **weights, "devices": sorted({each.device for each in storages.values()})[:8]}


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
