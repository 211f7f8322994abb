"""Saved models: what their headers say that they need, put to the packages that would load them."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Optional

from envcheck._collectors.installation import Installation
from envcheck._collectors.models.files import in_wrong_loader, read_model
from envcheck._collectors.models.hub import read_folder
from envcheck._collectors.models.loaders import Loaders
from envcheck._errors import InputError
from envcheck._python.models.loads import Load
from envcheck._rules import rows
from envcheck._snapshot import Model, Obstacle, Snapshot
from envcheck._system import System
from envcheck._system.hub_cache import find_model


def add_models(snapshot: Snapshot, installation: Installation, paths: Sequence[str], loads: Sequence[Load]) -> Snapshot:
    """`paths` were named by the caller, and `loads` are the program's own loading calls."""
    system, loaders = installation.system, Loaders(installation)
    models: list[Model] = []
    loaded = set()
    named = {system.realpath(find_model(system, path)) for path in paths}
    for load in loads:
        is_named = system.realpath(_absolute(system, load.path)) in named
        has_rival = any(other.path == load.path and other.loader != load.loader for other in loads)
        found = list(_loaded(loaders, load, is_named, has_rival))
        models += found
        if found and load.part == "model":
            loaded.add(system.realpath(_absolute(system, load.path)))
    for path in paths:
        place = find_model(system, path)
        if system.realpath(place) not in loaded:
            found = list(_read(loaders, path, place, None))
            if not found:
                raise InputError(f"the folder {path} holds no model of a format that envcheck knows")
            models += found
    return replace(snapshot, models=tuple(models))


def _absolute(system: System, path: str) -> str:
    return os.path.join(system.working_folder(), path)  # abspath would resolve .. without regard to links.


def _read(loaders: Loaders, name: str, path: str, load: Optional[Load]) -> Iterator[Model]:
    if loaders.system.is_dir(path):
        yield from read_folder(loaders, name, path, load)
        return
    try:
        yield read_model(loaders, name, path, load)
    except OSError as error:
        cached = ", and the Hugging Face cache has none of that name" if re.fullmatch(r"[\w-]+/[\w.-]+", name) else ""
        raise InputError(f"cannot read the model {name}: {error.strerror}{cached}") from None


def _loaded(loaders: Loaders, load: Load, is_named: bool, has_rival: bool) -> Iterator[Model]:
    """With `has_rival`, the program also gives the path to another loader."""
    system = loaders.system
    path = _absolute(system, load.path)
    is_elsewhere = load.has_unknown_keywords or load.keywords.keys() & rows("calls", "other_cache", str)
    if is_cached := load.loader.needs_weights and not (system.exists(path) or is_elsewhere):
        path = find_model(system, load.path)
    reads_others = load.keywords.keys() & rows("calls", "other_files", str)
    if reads_others or not (system.exists(path) and system.is_readable(path)):
        return
    if not (system.is_file(path) or system.is_dir(path)):
        return  # A pipe or a device, such as /dev/stdin.
    if wrong := in_wrong_loader(loaders, load, path):
        # A program may try one loader after another.
        if load.is_certain or not (has_rival or load.is_tried):
            yield replace(wrong, loaded_at=load.place, is_surely_loaded=load.is_certain and not load.follows_command)
        return
    for model in _read(loaders, load.path, path, load):
        # The loader downloads what the cache lacks.
        if (model.format or model.damage) and not (is_cached and model.weight_files):
            obstacles = filter(None, (_settled(obstacle, load, loaders) for obstacle in model.obstacles))
            moved = load.keywords.get("map_location") is not None or load.has_unknown_keywords
            may_be_mended = load.follows_command and bool(model.damage or model.weight_files)
            yield replace(
                model,
                obstacles=tuple(obstacles),
                devices=() if moved else model.devices,
                loaded_at=load.place,
                is_surely_loaded=(load.is_certain and not may_be_mended) or is_named,
                unread=model.unread if is_named else None,
            )


def _settled(obstacle: Obstacle, load: Load, loaders: Loaders) -> Optional[Obstacle]:
    """As the program's own call leaves it; None if that avoids it."""
    if any(map(loaders.program_mentions, obstacle.unless_words)):
        return None
    if not obstacle.unless_keyword:
        return replace(obstacle, is_sure=obstacle.is_sure or bool(obstacle.unless_words))
    name, _, wanted = obstacle.unless_keyword.partition("=")
    given = load.keywords.get(name)
    if load.has_unknown_keywords or (name in load.keywords and (not isinstance(given, bool) or str(given) == wanted)):
        return None
    return replace(obstacle, is_sure=True)
