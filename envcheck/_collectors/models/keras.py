"""A Keras model's config is a list of constructor calls."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Optional

from envcheck._collectors.models.loaders import Loaders, known_obstacle
from envcheck._python.values import UNKNOWN, Value
from envcheck._rules import rows
from envcheck._snapshot import Obstacle


def keras_obstacles(loaders: Loaders, needs: dict[str, Any], is_from_keras_2: bool) -> Iterator[Obstacle]:
    is_legacy = loaders.system.getenv("TF_USE_LEGACY_KERAS") in ("1", "true", "True") and loaders.has("tf_keras")
    keras = "tf_keras" if is_legacy else "keras"
    if not loaders.has(keras):
        yield from loaders.absent(keras, "its layers")
        return
    if failure := loaders.failure(f"import {keras}"):
        yield from [loaders.obstacle(f"a working {keras}", failure, loaders.owner(keras))] if failure.fault else []
        return
    # A program can put its own class or function in the place of any that the config names.
    ways_out = ("custom_object", "tf_keras")
    for obstacle in () if is_legacy else loaders.listed(needs["features"]):
        yield replace(obstacle, unless_words=ways_out)
    for obstacle in _layers(loaders, keras, needs["layers"]):
        if is_legacy and obstacle.package and not is_from_keras_2:
            # The variable changes tf.keras alone, so a program that imports keras itself is not affected.
            yield replace(obstacle, is_sure=False, advice="unset TF_USE_LEGACY_KERAS, which makes tf.keras Keras 2")
        elif obstacle.package and is_from_keras_2 and (loaders.version(keras) or "").startswith("3."):
            advice = "it was saved by Keras 2: install tf-keras, and load it with tf_keras.models.load_model"
            yield replace(obstacle, advice=advice, is_sure=not loaders.has("tf_keras"), unless_words=ways_out)
        else:
            yield replace(obstacle, unless_words=(*obstacle.unless_words, "custom_object"))


def _layers(loaders: Loaders, keras: str, layers: list[dict[str, Any]]) -> Iterator[Obstacle]:
    readers = "".join(loaders.source(f"{keras}.{name}") for name in rows("model_features", "keras_readers", str))
    known = "".join(loaders.source(f"{keras}.{name}") for name in rows("model_features", "keras_layer_lists", str))
    for layer in layers:
        name, module = layer["class_name"], layer.get("module")
        # Some releases of Keras 3 keep their public modules in keras/api, which they add to __path__.
        found = (loaders.value(f"{keras}.{place}", name) for place in ("layers", "api.layers"))
        cls = next((each for each in found if each is not UNKNOWN), UNKNOWN)
        if cls is not UNKNOWN and (refused := _refused(loaders, cls, layer["config"], readers)):
            yield known_obstacle("keras-argument", loaders.owner(keras), name=name, argument=refused)
            return
        is_own = module in (None, "__main__") and name not in rows("model_features", "keras_unlisted", str)
        is_unlisted = is_own and known and name.rpartition(">")[2] not in known
        if is_unlisted and name not in loaders.source(f"{keras}.src.ops.numpy"):
            yield known_obstacle("keras-class", name=name, short_name=name.rpartition(">")[2])


def _refused(loaders: Loaders, cls: Value, config: dict[str, Any], readers: str) -> Optional[str]:
    """`Layer` refuses what is left of **kwargs, so a key must be a parameter or be named on the way there."""
    methods = loaders.methods(cls, "__init__", "__new__", "from_config")
    if any(map(_drops_leftovers, loaders.methods(cls, "__init__")[:1])):
        return None
    nodes = [node for method in methods for node in ast.walk(method)]
    taken = {node.arg for node in nodes if isinstance(node, ast.arg)}
    taken |= {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    is_whole = "trainable" in taken  # `Layer` itself was reached.
    return next((key for key in config if is_whole and key not in taken and f'pop("{key}"' not in readers), None)


def _drops_leftovers(constructor: ast.stmt) -> bool:
    """Whether it takes **kwargs, and neither passes them on nor tests that none are left."""
    rest = constructor.args.kwarg if isinstance(constructor, ast.FunctionDef) else None
    body = "\n".join(map(ast.unparse, getattr(constructor, "body", ())))
    return rest is not None and f"**{rest.arg}" not in body and f"if {rest.arg}:" not in body


def saved_model_obstacles(loaders: Loaders, is_from_keras: bool) -> Iterator[Obstacle]:
    yield from loaders.absent("tensorflow", "its SavedModel format", "ValueError: File format not supported")
    if is_from_keras and loaders.has("tensorflow") and not loaders.has("tf_keras"):
        yield from loaders.listed(["saved-model"])
