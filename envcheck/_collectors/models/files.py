"""One file of a model: its facts, and what stands in the way of loading it here."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, Optional

from envcheck._collectors.models.formats import read_facts
from envcheck._collectors.models.keras import keras_obstacles
from envcheck._collectors.models.loaders import Loaders, known_obstacle
from envcheck._collectors.models.pickles import Torch, pickle_obstacles, weights_only_obstacles
from envcheck._formats.gguf import VERSIONS
from envcheck._formats.stand_ins import stand_in
from envcheck._python.models.loads import Load
from envcheck._rules import Loader, mapping, release, rows
from envcheck._snapshot import Damage, Model, Obstacle, WeightFile, decode
from envcheck._system import System

_SPLIT = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_LLAMA_LIBRARIES = ("llama", "ggml-base", "ggml")
_MOST_PARTS = 1000


def collect_model(system: System, path: str) -> Model:
    """What the files alone say, whatever is installed. Raises `OSError`."""
    facts = system.parse(path, read_facts)
    fields = {key: value for key, value in facts.items() if key not in ("needs", "embeddings", "sizes")}
    model = decode(Model, {"path": path, **fields}, path)
    others = _other_parts(system, path) if "gguf" in facts.get("needs", {}) else model.weight_files
    return replace(model, weight_files=tuple(_located(system, path, each) for each in others))


def read_model(loaders: Loaders, name: str, path: str, load: Optional[Load] = None) -> Model:
    """Raises `OSError`."""
    model = collect_model(loaders.system, path)
    needs = loaders.system.parse(path, read_facts).get("needs", {})
    obstacles = [*loaders.listed(needs.get("features", ()))]
    if "names" in needs:
        obstacles += pickle_obstacles(loaders, needs, model, load)
        obstacles += weights_only_obstacles(loaders, needs, load) if model.format in ("zip", "torch") else ()
    elif "layers" in needs:
        obstacles = [*keras_obstacles(loaders, needs, "tf-keras" in model.saved_by)]
    elif "gguf" in needs:
        obstacles += _gguf_obstacles(loaders, needs["gguf"])
    elif "tensorrt" in model.saved_by:
        obstacles += _engine_obstacles(model.saved_by["tensorrt"], release(loaders.version("tensorrt"))[:3])
    return replace(model, path=name, obstacles=tuple(obstacles))


def _engine_obstacles(builder: str, installed: tuple[int, ...]) -> Iterator[Obstacle]:
    """From 8.6 on, an engine can be built to load in later releases of its major version. Its header does not tell."""
    built = () if builder.startswith("before") else release(builder)
    if installed and (installed[: len(built)] != built if built else installed >= (8, 6)):
        may_load = (8, 6) <= built < installed and built[0] == installed[0]
        yield replace(known_obstacle("other-tensorrt"), is_sure=not may_load)


def _located(system: System, model: str, weight_file: WeightFile) -> WeightFile:
    try:
        with system.open(os.path.join(os.path.dirname(model), weight_file.location)) as file:
            place, damage = _place(system, model, weight_file), stand_in(file) or {}
            return replace(weight_file, size=file.size, lfs_pointer=damage.get("kind") == "lfs-pointer", place=place)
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


def _other_parts(system: System, path: str) -> Iterator[WeightFile]:
    """llama.cpp finds the parts of a split model by their names."""
    folder, own = os.path.split(path)
    split = _SPLIT.fullmatch(own)
    for number in range(1, min(int(split[2]), _MOST_PARTS) + 1) if split else ():
        if split and (name := f"{split[1]}-{number:05}-of-{split[2]}.gguf") != own:
            part = os.path.join(folder, name)
            facts = system.parse(part, read_facts) if system.exists(part) and system.is_readable(part) else {}
            yield WeightFile(name, facts.get("size", 0) + ("damage" in facts))


def _gguf_obstacles(loaders: Loaders, header: dict[str, Any]) -> Iterator[Obstacle]:
    """llama.cpp keeps each name that it knows as a string in its libraries."""
    system, package = loaders.system, loaders.installed.finder.find("llama_cpp")
    if package is None:
        return
    chosen, own = system.getenv("LLAMA_CPP_LIB_PATH"), os.path.join(os.path.dirname(package.path), "lib")
    folders = [chosen] if chosen else [own, os.path.join(loaders.installed.interpreter.prefix, "lib")]
    found = ([path for name in _LLAMA_LIBRARIES for path in system.glob(each, f"*{name}.[sd]*")] for each in folders)
    libraries = set(map(system.realpath, next(filter(None, found), [])))
    if not any("llama" in os.path.basename(path) for path in libraries):
        return

    def lacks(name: object) -> bool:
        return not any(loaders.installed.holds(path, f"{name}\0") for path in libraries)

    owner, version = loaders.owner("llama_cpp"), header["version"]
    if version not in VERSIONS:
        yield known_obstacle("new-gguf" if version > VERSIONS[-1] else "old-gguf", owner, version=version)
        return
    architecture, splitter = header.get("general.architecture"), header.get("tokenizer.ggml.pre")
    if header.get("has_blocks") and architecture not in (None, "clip") and lacks(architecture):
        yield known_obstacle("gguf-architecture", owner, name=architecture)
    elif header.get("tokenizer.ggml.model") == "gpt2" and splitter and lacks(splitter):
        yield known_obstacle("pre-tokenizer", owner, name=splitter)
    for kind, row in mapping("model_formats", "gguf_types", dict[str, Any]).items():
        if int(kind) in header["types"] and lacks(row["name"]) and not lacks("q4_0"):
            is_removed = not lacks("REMOVED, use Q4_0 with runtime repacking") and "x" in row["name"][-3:]
            yield known_obstacle("removed-type" if is_removed else "new-type", owner, kind=kind, name=row["name"])


def in_wrong_loader(loaders: Loaders, load: Load, path: str) -> Optional[Model]:
    """The model with its fault, if it is surely of a kind that the loader does not read."""
    system, loader = loaders.system, load.loader
    facts = {"format": "folder"} if system.is_dir(path) else system.parse(path, read_facts)
    (names,) = rows("calls", "kinds", dict[str, str])
    kind = _kind(facts, names)
    if not loader.reads or kind is None or kind in loader.reads:
        return None
    if kind in ("text", "json"):
        return Model(load.path, damage=Damage("text"))
    is_named_so = kind == "safetensors" and path.endswith(".safetensors")
    if loader.name == "torch.load" and is_named_so and Torch(loaders.version("torch")).may_read_safetensors:
        return None
    # The old format is a row of pickles, so an unpickler returns the first of them: torch's magic number.
    is_silent = kind == "old checkpoint" and "pickle" in loader.reads
    readers = sorted((row for row in rows("calls", "loader", Loader) if kind in row.reads), key=lambda r: len(r.reads))
    advice = f"load it with {readers[0].name}" if readers and kind != "folder" else f"give {loader.name} the right file"
    need = f"another loader: it is {names[kind]}, which {loader.name} does not read"
    return Model(load.path, obstacles=(Obstacle(need, advice=advice, is_sure=not is_silent, is_silent=is_silent),))


def _kind(facts: dict[str, Any], known: dict[str, str]) -> Optional[str]:
    kind, needs = facts.get("format"), facts.get("needs", {})
    if "damage" in facts:
        return None
    if kind == "pickle":
        return "joblib" if needs.get("has_raw_arrays") else "compressed pickle" if needs.get("compression") else kind
    if kind == "zip" and "names" in needs and not needs["is_lone_pickle"]:
        return "torchscript" if needs["is_torchscript"] else "checkpoint"
    return "old checkpoint" if kind == "torch" else kind if kind in known else needs.get("text")
