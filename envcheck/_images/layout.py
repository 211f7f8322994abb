"""Finds the config and the layers in what `docker save` wrote, or in an OCI layout.

https://github.com/opencontainers/image-spec/blob/main/image-layout.md
"""

import contextlib
import hashlib
import json
import os
import posixpath
from collections.abc import Callable
from dataclasses import field
from functools import cache, partial
from typing import Any, Optional

from envcheck._formats.binary import BinaryFile, FormatError
from envcheck._formats.text import decode
from envcheck._images.archives import Unpacker, members, parts_of
from envcheck._record import Record
from envcheck._system.files import RootFolder

_INDEXES = ("oci-layout", "repositories", "manifest.json")
_LARGEST_JSON = 8 << 20
_DEEPEST_INDEX = 4
_MOST_LAYERS = 1000
Opener = Callable[[str], BinaryFile]


class Config(Record):
    digest: str = ""  # Empty for a root folder, which has no config.
    variables: dict[str, str] = field(default_factory=dict)
    folder: str = "/"
    command: tuple[str, ...] = ()
    layer_digests: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()  # The instruction that made each layer.
    user: str = ""


def is_layout(folder: str) -> bool:
    found = {name for name in _INDEXES if os.path.isfile(os.path.join(folder, name))}
    return bool(found - {"manifest.json"} or (found and not os.path.lexists(os.path.join(folder, "usr"))))


def read_layout(path: str, unpacker: Unpacker) -> tuple[Config, list[BinaryFile]]:
    """With the layers, lowest first."""
    opener = cache(partial(_open_in_folder, path, unpacker) if os.path.isdir(path) else _in_archive(path, unpacker))
    try:
        config, layers = _from_docker(opener) or _from_index(opener)
        if len(layers) > _MOST_LAYERS:
            raise FormatError(f"it has more than {_MOST_LAYERS} layers")
        return _config(opener(config)), list(map(opener, layers))
    except (LookupError, TypeError, AttributeError) as error:
        raise FormatError(f"its manifest or config is not as the format demands ({error!r:.100})") from None


def _open_in_folder(path: str, unpacker: Unpacker, name: str) -> BinaryFile:
    try:
        return unpacker.stored(RootFolder(path).open("/" + "/".join(parts_of(name))))
    except FileNotFoundError:
        raise _AbsentError(f"it has no {name:.100}") from None


def _in_archive(path: str, unpacker: Unpacker) -> Opener:
    file = unpacker.plain(unpacker.stored(BinaryFile(path)))
    listed = {"/".join(parts): member for parts, member in members(file)}

    def open_member(name: str) -> BinaryFile:
        member = listed.get("/".join(parts_of(name)))
        if member and member.issym():  # Docker links a layer that an image has twice.
            member = listed.get(posixpath.normpath(posixpath.join(posixpath.dirname(name), member.linkname)))
        elif member and member.islnk():
            member = listed.get("/".join(parts_of(member.linkname)))
        if member is None:
            raise _AbsentError(f"it has no {name:.100}; `docker save` writes an image, and `docker export` does not")
        return file.part(member.offset_data, member.size, name)

    return open_member


class _AbsentError(FormatError):
    pass


def _json(file: BinaryFile) -> Any:
    try:
        return json.loads(decode(file.peek(0, _LARGEST_JSON)))
    except (ValueError, RecursionError):
        raise FormatError(f"its {file.path:.100} is not JSON of at most {_LARGEST_JSON >> 20} MB") from None


def _from_docker(opener: Opener) -> Optional[tuple[str, list[str]]]:
    try:
        images = _json(opener("manifest.json"))
    except _AbsentError:
        return None
    if len(images) > 1:
        raise FormatError(f"it holds {len(images)} images; save the one that you want to check alone")
    return images[0]["Config"], images[0]["Layers"] or []


def _from_index(opener: Opener) -> tuple[str, list[str]]:
    """Of several platforms, the first that is present counts; amd64 is preferred."""

    def blob(descriptor: Any) -> str:
        return "blobs/" + str(descriptor["digest"]).replace(":", "/")

    node = _json(opener("index.json"))
    for _ in range(_DEEPEST_INDEX):
        if "layers" in node:
            return blob(node["config"]), list(map(blob, node["layers"]))
        # BuildKit lists attestations as a platform named unknown.
        entries = [each for each in node["manifests"] if each.get("platform", {}).get("os", "linux") == "linux"]
        for entry in sorted(entries, key=lambda each: each.get("platform", {}).get("architecture") != "amd64"):
            with contextlib.suppress(_AbsentError):
                node = _json(opener(blob(entry)))
                break
    raise FormatError("it has no image for Linux")


def _config(file: BinaryFile) -> Config:
    data = _json(file)
    if data.get("os", "linux") != "linux":
        raise FormatError("only images for Linux are read")
    settings = data.get("config") or {}
    history = (each for each in data.get("history") or () if not each.get("empty_layer"))
    return Config(
        hashlib.sha256(file.peek(0, _LARGEST_JSON)).hexdigest(),
        {name: value for name, _, value in (each.partition("=") for each in settings.get("Env") or ())},
        posixpath.join("/", settings.get("WorkingDir") or ""),
        tuple(map(str, [*(settings.get("Entrypoint") or ()), *(settings.get("Cmd") or ())])),
        tuple(map(str, data.get("rootfs", {}).get("diff_ids") or ())),
        tuple(str(each.get("created_by", "")) for each in history),
        str(settings.get("User") or "").partition(":")[0],
    )
