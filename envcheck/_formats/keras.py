"""The layers in a Keras model's config, from a .keras archive or an .h5 file.

https://github.com/keras-team/keras/blob/v3.10.0/keras/src/saving/saving_lib.py
https://github.com/keras-team/keras/blob/v3.10.0/keras/src/legacy/saving/legacy_h5_format.py
"""

import zipfile
from collections.abc import Iterator
from typing import Any

from envcheck._formats.binary import BinaryFile, UnreadError
from envcheck._formats.hdf5 import root_attributes
from envcheck._formats.model_json import parse_object, require_small
from envcheck._formats.streams import open_member

_MOST_LAYERS = 200


def read_keras_archive(archive: zipfile.ZipFile) -> dict[str, Any]:
    def member(name: str) -> dict[str, Any]:
        info = archive.getinfo(name)
        with open_member(archive, info) as stream:
            return parse_object(stream.read(require_small(info.file_size)))

    return {"version": member("metadata.json").get("keras_version"), "layers": _layers(member("config.json"))}


def read_keras_h5(file: BinaryFile) -> dict[str, Any]:
    """`losses` has those that are given by name."""
    attributes = root_attributes(file, ("keras_version", "model_config", "training_config"))
    if not attributes.get("model_config"):
        raise UnreadError("it is an HDF5 file without a Keras model's config")
    training = parse_object(attributes.get("training_config") or b"{}")
    return {
        "version": attributes.get("keras_version", b"").decode(errors="replace"),
        "layers": _layers(parse_object(attributes["model_config"])),
        "losses": sorted(set(_names(training.get("loss"))))[:20],
    }


def _layers(model: dict[str, Any]) -> list[dict[str, Any]]:
    """One layer for each class and set of keys, at any depth. The models that hold them are listed without a config."""
    found: dict[tuple[str, ...], dict[str, Any]] = {}
    pending = [model]
    for entry in pending:
        name, config = entry.get("class_name"), entry.get("config")
        if not isinstance(name, str) or not isinstance(config, dict):
            continue
        inner = config.get("layers")
        inner = inner if isinstance(inner, list) else [config.get(key) for key in ("layer", "backward_layer", "cell")]
        pending += [layer for layer in inner if isinstance(layer, dict)]
        kept = {} if "layers" in config else config
        place = {key: entry[key] for key in ("module", "registered_name") if key in entry}
        found.setdefault((name, *kept), {"class_name": name, "config": kept, **place})
        if len(found) > _MOST_LAYERS:
            raise UnreadError(f"it has more than {_MOST_LAYERS} kinds of layer")
    return list(found.values())


def _names(value: Any) -> Iterator[str]:
    pending = [value]
    for item in pending:
        if isinstance(item, str):
            yield item
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, dict) and "class_name" not in item:
            pending += item.values()
