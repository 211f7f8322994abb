"""Tells a model's format by its content, and reads its headers. What it returns is JSON, so that it can be cached."""

import io
import os
import re
from typing import Any, Optional

from envcheck._formats import BinaryFile, FormatError, TruncatedError, UnreadError, Window, keras
from envcheck._formats.checkpoints import read_checkpoint, read_pickle, read_torch_archive, weight_facts
from envcheck._formats.gguf import read_gguf
from envcheck._formats.onnx import caffe2_operators, read_onnx
from envcheck._formats.protobuf import Message
from envcheck._formats.safetensors import read_safetensors
from envcheck._formats.stand_ins import SHORT, is_text, stand_in
from envcheck._formats.streams import FileStream, UnpackedStream, compression_of, open_zip
from envcheck._formats.tensorrt import read_engine
from envcheck._formats.tflite import read_tflite
from envcheck._rules import mapping, rows

_HEAD = 1024
_PICKLES_OF_OLD_TORCH = 4  # A number, a version, facts about the system, and then the object.
_SUFFIXES = {".onnx": "onnx", ".tflite": "tflite", ".gguf": "gguf", ".safetensors": "safetensors"}
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav")
MODEL_SUFFIXES = (*_SUFFIXES, ".keras", ".h5", ".hdf5", ".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib", ".engine")
_PROTOBUF_SUFFIXES = (".pb", ".caffemodel", ".mlmodel")
_ONNX_START = rb"\x08[\x03-\x20][\x12\x1a\x3a]"  # An IR version, then the producer or the graph.
_OLD_PICKLE_START = rb"c[\w.]+\n|\([dlc]|[\]}]q"


def read_facts(file: BinaryFile) -> dict[str, Any]:
    """The fields of a `Model`, with `needs` for its loader and the shapes of its `embeddings`."""
    head = file.peek(0, _HEAD)
    signed = _signed_format(head)
    kind = signed or _unsigned_format(file.path, head) or _packed_format(file)
    facts: dict[str, Any] = {"size": file.size, "format": kind}
    if not signed and (damage := stand_in(file)):
        return {**facts, "damage": damage}
    if not signed and kind != "pickle" and is_text(file):
        is_json = head.lstrip().startswith(b"{")
        is_model = is_json and b'"learner"' in head  # XGBoost's, under whatever name it was given.
        if not is_model and (kind or (file.size <= SHORT and file.path.lower().endswith((*MODEL_SUFFIXES, ".bin")))):
            return {**facts, "damage": {"kind": "text"}}
        facts["needs"] = {"text": "json" if is_json else "text"}
    try:
        if not signed and kind in _SUFFIXES.values() and kind != "onnx":
            file.read(0, 16)
            raise FormatError(f"it does not start as a {kind} file does")
        return {**facts, **_content(file, kind)}
    except UnreadError as error:
        return {**facts, "unread": str(error)}
    except FormatError as error:
        # Other files can start as ONNX or a pickle does.
        is_named = file.path.lower().endswith(".onnx") if kind == "onnx" else signed
        if kind in ("onnx", "pickle") and not (is_named or isinstance(error, TruncatedError)):
            return {"size": file.size, **_content(file, None)}
        return {**facts, **damage_of(file, error)}


def damage_of(file: BinaryFile, error: FormatError) -> dict[str, Any]:
    kind = "truncated" if isinstance(error, TruncatedError) else "corrupt"
    return {"damage": stand_in(file) or {"kind": kind, "proof": str(error)}}


def _signed_format(head: bytes) -> Optional[str]:
    signatures = mapping("model_formats", "signatures", str)
    return next((name for name, pattern in signatures.items() if re.match(pattern.encode(), head, re.S)), None)


def _unsigned_format(path: str, head: bytes) -> Optional[str]:
    suffix = os.path.splitext(path)[1].lower()
    if head[4:8] == b"ORTM":
        return None  # onnxruntime's own format, which it takes under any name.
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if suffix != ".mlmodel" and re.match(_ONNX_START, head):
        return "onnx"
    # joblib compresses a whole pickle, and the oldest protocols start with a name, a mark, a list or a dict.
    names = set(re.findall(r"\.\w+", os.path.basename(path).lower()))
    if names.intersection(_PICKLE_SUFFIXES) and (compression_of(head) or re.match(_OLD_PICKLE_START, head)):
        return "pickle"
    # Protobuf's text format goes by the same suffixes.
    is_binary = head[:1] in b"\x08\x0a\x12" and re.search(rb"[\0-\x08\x0e-\x1f]", head)
    return "protobuf" if is_binary and suffix in _PROTOBUF_SUFFIXES else None


def _packed_format(file: BinaryFile) -> Optional[str]:
    """joblib compresses a pickle under any name."""
    compression = compression_of(file.peek(0, 8))
    try:
        start = UnpackedStream(file, compression).read(2) if compression else None
    except FormatError:
        return None
    return "pickle" if _signed_format(start or b"") == "pickle" else None


def _content(file: BinaryFile, kind: Optional[str]) -> dict[str, Any]:
    window, storages = Window(file), mapping("model_formats", "storages", dict[str, Any])
    if kind == "onnx":
        return read_onnx(Message(window, 0, file.size))
    if kind == "tflite":
        return read_tflite(window, rows("tflite", "operators", str))
    if kind == "protobuf":
        return _protobuf_content(Message(window, 0, file.size))
    if kind == "zip":
        with open_zip(file) as archive:
            if {"config.json", "metadata.json"} <= set(archive.namelist()):
                return {"format": "keras", **_keras_content(keras.read_keras_archive(archive))}
            return read_torch_archive(archive, storages)
    if kind == "hdf5":
        return _keras_content(keras.read_keras_h5(file))
    if kind == "torch":
        return read_checkpoint(io.BufferedReader(FileStream(file)), _PICKLES_OF_OLD_TORCH, storages)
    if kind == "pickle":
        return read_pickle(file)
    if kind == "gguf":
        return {"needs": {"gguf": read_gguf(window, mapping("model_formats", "gguf_types", dict[str, Any]))}}
    if kind == "safetensors":
        return weight_facts(*read_safetensors(file))
    if kind == "tensorrt":
        return {"saved_by": {"tensorrt": read_engine(file, mapping("model_formats", "tensorrt_series", str))}}
    if kind == "xgboost":
        return {"needs": {"features": ["xgboost-binary"]}}
    return {"unread": "its format is not one that envcheck reads"}


def _keras_content(found: dict[str, Any]) -> dict[str, Any]:
    names = found.get("losses", ())
    is_short = any(name.lower() in rows("model_features", "keras_short_names", str) for name in names)
    version = str(found["version"] or "")[:40]
    writer = "tf-keras" if version.startswith("2.") else "keras"  # Keras 2 lives on under that name.
    needs = {"layers": found["layers"], "features": ["compiled-with-short-name"] * is_short}
    return {"needs": needs, "saved_by": {writer: version} if version else {}}


def _protobuf_content(message: Message) -> dict[str, Any]:
    # SavedModel and Core ML start with a number, where a Caffe2 net has its name or an operator.
    starts_with_number = isinstance(next(message.fields())[1], int)
    if not starts_with_number and (operators := caffe2_operators(message)):
        return {"format": "caffe2", "operators": operators}
    for _ in message.fields():
        pass  # The last field shows a truncation.
    return {"unread": "it is whole, but neither ONNX nor Caffe2"}
