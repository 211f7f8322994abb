"""The memory that a model's weights and its attention cache take, at the type that its loader gives them."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any, Optional

from envcheck._collectors.models.loaders import Loaders
from envcheck._python.models.loads import Load
from envcheck._rules import mapping, rows
from envcheck._snapshot import Model

Table = dict[str, Any]
_STORED_WIDTHS = {"F16": 2, "BF16": 2, "F32": 4}


def with_memory(model: Model, facts: list[Table], config: Table, load: Optional[Load], loaders: Loaders) -> Model:
    """`facts` are those of its files of weights."""
    sizes: Counter[str] = sum((Counter(each.get("sizes", {})) for each in facts), Counter())
    is_shrunk = bool(load and load.keywords.keys() & rows("model_formats", "shrinking_keywords", str))
    is_shrunk |= bool(load and config.get("is_encoder_decoder") and "Encoder" in load.owner)
    width = None if is_shrunk or (load and load.has_unknown_keywords) else _width(config, load, loaders)
    growth = sum(sizes[kind] * width // stored - sizes[kind] for kind, stored in _STORED_WIDTHS.items()) if width else 0
    text = config["text_config"] if isinstance(config.get("text_config"), dict) else config
    asked = load.tokens if load else None
    is_preallocated = not load or load.loader.is_server
    tables = (math.prod(shape) for each in facts for shape in each.get("embeddings", {}).values())
    return replace(
        model,
        widened_by=growth,
        is_shrunk=is_shrunk,
        goes_to_cards=bool(load and (load.loader.is_server or load.keywords.get("device_map") not in (None, "cpu"))),
        card=load.card if load and width is not None and _is_whole(config, load) else None,
        # A loader may leave out the output layer, or tie it to the embeddings, which are of its size.
        spare=max(tables, default=0) * (width or 4),
        token_size=_cached_numbers(text) * (4 if load and width == 4 else 2),
        tokens=asked or (_setting(text, "length") if is_preallocated else 0),
    )


def _width(config: Table, load: Optional[Load], loaders: Loaders) -> Optional[int]:
    """The bytes of each floating-point weight. 0: as it is stored. None: it may be made smaller in an unknown way."""
    keywords, widths = load.keywords if load else {}, mapping("model_formats", "widths", int)
    given = keywords.get("dtype") or keywords.get("torch_dtype")
    if not given and loaders.program_mentions("set_default_"):
        return None
    if "quantization_config" in config:
        return 0
    if given not in (None, "auto"):
        return widths.get(str(getattr(given, "name", given)).rpartition(".")[2])
    if load and load.loader.is_server:
        return 2
    # Before its release 5, transformers makes float32 of all weights unless it is told a type. So does diffusers.
    is_old = "model_type" in config and (loaders.version("transformers") or "").startswith(("3.", "4."))
    if not given and (is_old or (load and "_class_name" in config)):
        return 4
    return widths.get(str(config.get("dtype") or config.get("torch_dtype")), 0)


def _is_whole(config: Table, load: Load) -> bool:
    """A class such as T5EncoderModel loads only its own part of the weights."""
    named = config.get("architectures")
    parts = (key for key in config if key.endswith("_config") and key != "quantization_config")
    has_parts = config.get("is_encoder_decoder") or any(parts)
    head = load.owner.removeprefix("AutoModel")
    is_named = isinstance(named, list) and bool(head) and any(str(each).endswith(head) for each in named)
    return is_named or "_class_name" in config or "Pipeline" in load.owner or (load.chooses_class and not has_parts)


def _cached_numbers(config: Table) -> int:
    """The keys and values of one token, in a language model whose layers attend to the whole text. Otherwise 0."""
    heads, layers = _setting(config, "heads"), _setting(config, "layers")
    is_decoder = any(word in str(config.get("architectures", "CausalLM")) for word in ("CausalLM", "LMHead"))
    window = config.get("sliding_window") if config.get("use_sliding_window") is not False else None
    is_plain = not window and not any(map(config.get, rows("model_formats", "other_attention", str)))
    kinds = layer_types if isinstance(layer_types := config.get("layer_types"), list) else ()
    if not (heads and is_decoder and is_plain) or any(kind != "full_attention" for kind in kinds):
        return 0
    size = _setting(config, "head_size") or _setting(config, "hidden_size") // heads
    return 2 * layers * (_setting(config, "cached_heads") or heads) * size


def _setting(config: Table, what: str) -> int:
    values = map(config.get, mapping("model_formats", "settings", tuple[str, ...])[what])
    return next((value for value in values if type(value) is int and 0 < value < 1 << 40), 0)
