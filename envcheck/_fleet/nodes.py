"""Nodes, from a folder of snapshots, and what makes two of them the same."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, Optional

from envcheck._errors import InputError
from envcheck._formats.text import read_text
from envcheck._record import Record

_DEVICE_ID = re.compile(r"(GPU|MIG)-([0-9a-f]{8})[0-9a-f-]*")
_GIB = 1 << 30


class Answer(Record):
    """A node's snapshot as JSON, or why there is none."""

    source: str  # Its file, or its id in Ray.
    name: str
    text: str = ""
    problem: Optional[str] = None


def snapshot_files(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from None
    paths = [os.path.join(folder, name) for name in names if name.lower().endswith(".json") and name[0] != "."]
    if not paths:
        command = f"envcheck snapshot > {folder}/$(hostname).json"
        raise InputError(f"{folder} has no .json file; on each node, run: {command}")
    return paths


def read_files(paths: Sequence[str]) -> Iterator[Answer]:
    for path in paths:
        name = os.path.splitext(os.path.basename(path))[0]
        try:
            if not os.path.isfile(path):  # A pipe would stall the rest.
                raise InputError(f"{path} is not a regular file")
            if not (text := read_text(path)).strip():
                raise InputError(f"{path} is empty: the node wrote no snapshot")
        except InputError as error:
            yield Answer(path, name, problem=str(error))
        else:
            yield Answer(path, name, text)


def impersonal(text: str) -> Any:
    """A snapshot's JSON without what tells two like machines apart. It is not validated."""
    if "GPU-" in text or "MIG-" in text:
        # Numbered, not dropped: it matters which card CUDA_VISIBLE_DEVICES names.
        numbers: dict[str, int] = {}
        text = _DEVICE_ID.sub(lambda found: f"{found[1]}-#{numbers.setdefault(found[2], len(numbers))}", text)
    data = json.loads(text)
    if not isinstance(data, dict):
        return data
    if isinstance(host := data.get("host"), str):
        for name in filter(None, dict.fromkeys([host, host.partition(".")[0]])):
            if f"/{name}/" in text:
                text = text.replace(f"/{name}/", "/$HOST/")
                data = json.loads(text)
        del data["host"]
    # The kernel keeps a few megabytes more or less at each boot.
    if isinstance(memory := data.get("memory"), dict):
        memory.update({key: (size + _GIB // 2) // _GIB * _GIB for key, size in memory.items() if type(size) is int})
    return data


def likeness(text: str) -> bytes:
    """Equal for nodes that would get the same report."""
    with contextlib.suppress(ValueError, RecursionError):  # Decoding the snapshot will say what is wrong.
        text = json.dumps(impersonal(text))
    return hashlib.sha256(text.encode(errors="replace")).digest()
