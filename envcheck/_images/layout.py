"""Finds the config and the layers in what `docker save` wrote, or in an OCI layout.

https://github.com/opencontainers/image-spec/blob/main/image-layout.md
"""

import contextlib
import hashlib
import json
import os
import posixpath
from collections.abc import Callable
from functools import cache
from typing import Any, Optional

from envcheck._formats import BinaryFile, FormatError, decode
from envcheck._images.layers import Config, Layers, Unpacker, parts_of
from envcheck._system.files import RootFolder

_INDEXES = ("oci-layout", "repositories", "manifest.json")
_LARGEST_JSON = 8 << 20
_DEEPEST_INDEX = 4
_MOST_LAYERS = 1000
Opener = Callable[[str], BinaryFile]


def is_layout(folder: str) -> bool:
    found = {name for name in _INDEXES if os.path.isfile(os.path.join(folder, name))}
    return bool(found - {"manifest.json"} or (found and not os.path.lexists(os.path.join(folder, "usr"))))


def read_layout(path: str, unpacker: Unpacker) -> tuple[Config, list[BinaryFile]]:
    """With the layers, lowest first."""
    # An archive is read as an image of one layer. It may hold links: Docker makes one for a layer that comes twice.
    files = RootFolder(path) if os.path.isdir(path) else Layers([unpacker.stored(BinaryFile(path))], Config(), unpacker)

    @cache
    def opener(name: str) -> BinaryFile:
        file = files.open("/" + "/".join(parts_of(name)))
        return unpacker.stored(file) if isinstance(files, RootFolder) else file

    try:
        config, layers = _from_docker(opener) or _from_index(opener)
        if len(layers) > _MOST_LAYERS:
            raise FormatError(f"it has more than {_MOST_LAYERS} layers")
        return _config(opener(config)), list(map(opener, layers))
    except FileNotFoundError as error:
        hint = "`docker save` writes an image, and `docker export` does not"
        raise FormatError(f"it has no {error.filename[1:]:.100}; {hint}") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise FormatError(f"its manifest or config is not as the format demands ({error!r:.100})") from None


def _json(file: BinaryFile) -> Any:
    try:
        return json.loads(decode(file.peek(0, _LARGEST_JSON)))
    except (ValueError, RecursionError):
        raise FormatError(f"its {file.path[1:]:.100} is not JSON of at most {_LARGEST_JSON >> 20} MB") from None


def _from_docker(opener: Opener) -> Optional[tuple[str, list[str]]]:
    try:
        images = _json(opener("manifest.json"))
    except FileNotFoundError:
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
            with contextlib.suppress(FileNotFoundError):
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
