"""Model files: their structure, never their weights."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from envcheck._collectors.installation import Installation
from envcheck._errors import InputError
from envcheck._formats import weights
from envcheck._formats.binary import BinaryFile, FormatError, TruncatedError
from envcheck._formats.onnx import caffe2_operators, read_onnx
from envcheck._formats.protobuf import Message
from envcheck._formats.tflite import read_tflite
from envcheck._formats.window import UnreadError, Window
from envcheck._rules.tables import rows
from envcheck._snapshot import Snapshot
from envcheck._snapshot.codec import decode
from envcheck._snapshot.models import Model, WeightFile
from envcheck._system import System

_HEAD = 1024
_SIGNATURES = {
    "tflite": rb"....TFL3",
    "gguf": rb"GGUF",
    "zip": rb"PK\x03\x04",
    "safetensors": rb'...[\0-\7]\0\0\0\0\{\s*["}]',
}
_SUFFIXES = {".onnx": "onnx", ".tflite": "tflite", ".gguf": "gguf", ".safetensors": "safetensors"}
_PROTOBUF_SUFFIXES = (".pb", ".caffemodel", ".mlmodel")
_ONNX_START = rb"\x08[\x03-\x20][\x12\x1a\x3a]"  # An IR version, then the producer or the graph.
_LFS_POINTER = "version https://git-lfs.github.com/spec/"
_ONNX_OVERRIDE = "ALLOW_RELEASED_ONNX_OPSET_ONLY"


def add_models(snapshot: Snapshot, installation: Installation, paths: Sequence[str]) -> Snapshot:
    system = installation.system
    override = {} if (value := system.getenv(_ONNX_OVERRIDE)) is None else {_ONNX_OVERRIDE: value}
    return replace(snapshot, models=tuple(collect_model(system, path) for path in paths), env=snapshot.env | override)


def collect_model(system: System, path: str) -> Model:
    absolute = os.path.join(system.working_folder(), path)  # abspath would resolve .. without regard to links.
    if system.is_dir(absolute):
        raise InputError(f"the model {path} is a folder; name the model files in it")
    try:
        model = decode(Model, {"path": path, **system.parse(absolute, _read_model)}, path)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from None
    return replace(model, weight_files=tuple(_located(system, absolute, each) for each in model.weight_files))


def _located(system: System, model: str, weight_file: WeightFile) -> WeightFile:
    try:
        with system.open(os.path.join(os.path.dirname(model), weight_file.location)) as file:
            is_pointer = file.size <= _HEAD and _as_text(file.peek(0, _HEAD)).startswith(_LFS_POINTER)
            return replace(
                weight_file, size=file.size, lfs_pointer=is_pointer, place=_place(system, model, weight_file)
            )
    except (OSError, ValueError):
        return weight_file


def _place(system: System, model: str, weight_file: WeightFile) -> Literal["inside", "beside-target", "outside"]:
    if os.path.isabs(weight_file.location):
        return "outside"
    folder = os.path.dirname(model)
    real = system.realpath(os.path.join(folder, weight_file.location))
    if real.startswith(os.path.join(system.realpath(folder), "")):
        return "inside"
    return "beside-target" if real.startswith(os.path.join(os.path.dirname(system.realpath(model)), "")) else "outside"


def _read_model(file: BinaryFile) -> dict[str, Any]:
    head = file.peek(0, _HEAD)
    signed = next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, head, re.S)), None)
    facts: dict[str, Any] = {"size": file.size, "format": signed or _unsigned_format(file.path, head)}
    if not signed and (damage := _stand_in(head)):
        return {**facts, "damage": damage}
    try:
        if not signed and facts["format"] in _SIGNATURES:
            file.read(0, 16)
            raise FormatError(f"it does not start as a {facts['format']} file does")
        return {**facts, **_content(file, facts["format"])}
    except UnreadError as error:
        return {**facts, "unread": str(error)}
    except FormatError as error:
        truncated = isinstance(error, TruncatedError)
        # Other protobuf messages can start as ONNX does.
        if facts["format"] == "onnx" and not file.path.lower().endswith(".onnx") and not truncated:
            return {"size": file.size, **_content(file, None)}
        return {**facts, "damage": {"kind": "truncated" if truncated else "corrupt", "proof": str(error)}}


def _unsigned_format(path: str, head: bytes) -> str | None:
    suffix = os.path.splitext(path)[1].lower()
    if head[4:8] == b"ORTM":
        return None  # onnxruntime's own format, which it takes under any name.
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if suffix != ".mlmodel" and re.match(_ONNX_START, head):
        return "onnx"
    # Protobuf's text format goes by the same suffixes.
    is_binary = head[:1] in b"\x08\x0a\x12" and re.search(rb"[\0-\x08\x0e-\x1f]", head)
    return "protobuf" if is_binary and suffix in _PROTOBUF_SUFFIXES else None


def _as_text(head: bytes) -> str:
    return head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode(errors="replace").lstrip().lower()


def _stand_in(head: bytes) -> dict[str, Any] | None:
    """What a failed download or checkout leaves in a model's place."""
    text = _as_text(head)
    if text.startswith(_LFS_POINTER):
        size = re.search(r"^size (\d{1,19})", text, re.M)
        return {"kind": "lfs-pointer", "proof": f"it stands for a file of {int(size[1]):,} bytes" if size else None}
    if text.startswith(("<!doctype html", "<html")):
        return {"kind": "web-page"}
    return None if head else {"kind": "empty"}


def _content(file: BinaryFile, kind: str | None) -> dict[str, Any]:
    window = Window(file)
    if kind == "onnx":
        return read_onnx(Message(window, 0, file.size))
    if kind == "tflite":
        return read_tflite(window, rows("tflite", "operators", str))
    if kind == "zip":
        return {"operators": weights.torchscript_operators(file)}
    if kind == "protobuf":
        return _protobuf_content(Message(window, 0, file.size))
    if kind == "gguf":
        weights.require_whole_gguf(window)
    elif kind == "safetensors":
        weights.require_whole_safetensors(file)
    return {} if kind else {"unread": "its format is not one that envcheck reads"}


def _protobuf_content(message: Message) -> dict[str, Any]:
    # SavedModel and Core ML start with a number, where a Caffe2 net has its name or an operator.
    starts_with_number = isinstance(next(message.fields())[1], int)
    if not starts_with_number and (operators := caffe2_operators(message)):
        return {"format": "caffe2", "operators": operators}
    for _ in message.fields():
        pass  # The last field shows a truncation.
    return {"unread": "it is whole, but neither ONNX nor Caffe2"}
