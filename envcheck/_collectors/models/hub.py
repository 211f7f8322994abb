"""A model's folder: in Hugging Face's layout, a SavedModel, or just files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from envcheck._collectors.models.configs import adapter_obstacles, config_obstacles
from envcheck._collectors.models.files import read_model
from envcheck._collectors.models.folder import Folder
from envcheck._collectors.models.formats import read_facts
from envcheck._collectors.models.keras import saved_model_obstacles
from envcheck._collectors.models.loaders import Loaders
from envcheck._collectors.models.tokenizers import tokenizer_obstacles
from envcheck._python.evaluator.loads import Load
from envcheck._snapshot.models import Model, Obstacle, WeightFile

# In the order in which the loaders look for them. Each may instead have an index of shards.
_WEIGHTS = (
    "model.safetensors",
    "diffusion_pytorch_model.safetensors",
    "adapter_model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.bin",
    "adapter_model.bin",
)
_SUFFIXES = (
    ".onnx", ".tflite", ".gguf", ".safetensors", ".keras", ".h5", ".hdf5",
    ".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib",
)  # fmt: skip
_DESCRIPTIONS = {"config.json", "adapter_config.json", "tokenizer_config.json", "tokenizer.json", "model_index.json"}
_PARTS = {
    "other": "ImageProcessor|VideoProcessor|FeatureExtractor|GenerationConfig|^TF|^Flax",
    "tokenizer": "Tokenizer|Processor",
    "config": "Config",
}
_HALF_WIDTH = ("F16", "BF16")
_MOST_FILES = 2000


def read_folder(loaders: Loaders, name: str, path: str, load: Load | None) -> Iterator[Model]:
    """The folder itself, and each of its files that is damaged or is a model of its own."""
    folder = Folder(loaders.system, name, path)
    if "saved_model.pb" in folder.files:
        obstacles = saved_model_obstacles(loaders, "keras_metadata.pb" in folder.files)
        yield Model(name, "folder", obstacles=tuple(obstacles))
    elif "model_index.json" in folder.files:
        parts = folder.json("model_index.json")
        for part in (key for key, value in parts.items() if isinstance(value, list) and key in folder.files):
            yield from _pretrained(loaders, Folder(loaders.system, *folder.places(part)), load)
        obstacles = _pipeline_classes(loaders, parts)
        yield from (Model(name, "folder", obstacles=tuple(obstacles)), *folder.damaged)
    elif folder.files & _DESCRIPTIONS:
        yield from _pretrained(loaders, folder, load)
    else:
        yield from _loose_files(loaders, folder)


def _loose_files(loaders: Loaders, folder: Folder) -> Iterator[Model]:
    names = [name for name in sorted(folder.files) if name.lower().endswith(_SUFFIXES) and folder.is_readable(name)]
    return (read_model(loaders, *folder.places(name)) for name in names[:_MOST_FILES])


def _pipeline_classes(loaders: Loaders, parts: dict[str, Any]) -> Iterator[Obstacle]:
    named = [value for value in parts.values() if isinstance(value, list) and len(value) == 2]
    for package, name in [["diffusers", parts.get("_class_name")], *named]:
        listing = loaders.source(package) if package == "diffusers" and isinstance(name, str) else ""
        if listing and name not in listing:
            symptom = f"AttributeError: module diffusers has no attribute {name}"
            yield Obstacle(
                f"the class {name}", package, symptom=symptom, is_too_old=True, unless_keyword="custom_pipeline"
            )
            return
    yield from loaders.absent("diffusers", "its pipeline")


def part_loaded(load: Load) -> str:
    """A class's from_pretrained reads only its own part of the folder."""
    return next((part for part, names in _PARTS.items() if re.search(names, load.owner)), "model")


def _pretrained(loaders: Loaders, folder: Folder, load: Load | None) -> Iterator[Model]:
    part = part_loaded(load) if load else "model"
    if part == "other":
        return
    model = Model(folder.name, "folder")
    obstacles: list[Obstacle] = []
    config = folder.json("config.json")
    loose: list[Model] = []
    if part == "tokenizer" or not (load and load.owner):
        obstacles += tokenizer_obstacles(loaders, folder, load)
    if part != "tokenizer":
        files = [] if part == "config" else _weight_files(folder, load)
        facts = [loaders.system.parse(folder.places(name)[1], read_facts) for name in files if folder.is_readable(name)]
        embeddings = {name: shape for each in facts for name, shape in each.get("embeddings", {}).items()}
        obstacles += config_obstacles(loaders, folder, config, files, embeddings, load)
        obstacles += adapter_obstacles(loaders, folder.json("adapter_config.json"))
        damaged = (name for name, each in zip(filter(folder.is_readable, files), facts) if "damage" in each)
        yield from (read_model(loaders, *folder.places(name)) for name in damaged)
        sizes = sum((Counter(each.get("sizes", {})) for each in facts), Counter())
        is_widened = _widens(loaders, config, load)
        model = replace(
            model,
            size=sum(each["size"] for each in facts),
            widened_by=sum(sizes[dtype] for dtype in _HALF_WIDTH) * is_widened,
            weight_files=tuple(WeightFile(name, 1) for name in files if not folder.is_readable(name)),
        )
        loose += [] if files or load else _loose_files(loaders, folder)
    if any(each.format in ("gguf", "onnx", "tflite") for each in loose):
        # These have runtimes of their own, which need not read the rest of the folder.
        obstacles = [replace(each, is_sure=False) for each in obstacles]
    stamp = config.get("transformers_version")
    yield replace(model, obstacles=tuple(obstacles), saved_by={"transformers": stamp} if isinstance(stamp, str) else {})
    yield from (*loose, *folder.damaged)


def _weight_files(folder: Folder, load: Load | None) -> list[str]:
    wants_pickle = load and load.keywords.get("use_safetensors") is False
    for name in (name for name in _WEIGHTS if name.endswith(".bin") or not wants_pickle):
        if name in folder.files:
            return [name]
        shards = folder.json(f"{name}.index.json").get("weight_map")
        if isinstance(shards, dict):
            return sorted({shard for shard in shards.values() if isinstance(shard, str)})[:_MOST_FILES]
    return []


def _widens(loaders: Loaders, config: dict[str, Any], load: Load | None) -> bool:
    """Before its release 5, transformers makes float32 of half-width weights unless it is told a dtype."""
    is_told = load and (
        load.has_unknown_keywords or {"dtype", "torch_dtype", "quantization_config"} & set(load.keywords)
    )
    is_old = (loaders.version("transformers") or "").startswith(("3.", "4."))
    return is_old and "model_type" in config and "quantization_config" not in config and not is_told
