"""The files of a model's folder, and what its settings say that it needs."""

import ast
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Optional, TypeVar, Union

from envcheck._collectors.models.formats import damage_of
from envcheck._collectors.models.loaders import Loaders, known_obstacle
from envcheck._formats.binary import BinaryFile, FormatError, UnreadError
from envcheck._formats.model_json import parse_object, require_small, tokenizer_features
from envcheck._formats.stand_ins import stand_in
from envcheck._python.models.loads import Load
from envcheck._python.outline.parsing import parse
from envcheck._python.values import Class
from envcheck._rules import rows
from envcheck._snapshot import Model, Obstacle, decode
from envcheck._system import System

T = TypeVar("T")
Table = dict[str, Any]
_PACKAGE = "transformers"
_MOST_CODE_FILES = 50


class Folder:
    def __init__(self, system: System, name: str, path: str) -> None:
        self._system, self.name, self._path = system, name, path
        self.files = frozenset(system.list(path))
        self.damaged: list[Model] = []  # Those of the files that were read, and that their loader would refuse.

    def places(self, file: str) -> tuple[str, str]:
        """As the report names it, and as it is opened."""
        return os.path.join(self.name, file), os.path.join(self._path, file)

    def is_readable(self, file: str) -> bool:
        path = self.places(file)[1]
        return self._system.exists(path) and self._system.is_file(path) and self._system.is_readable(path)

    def all_files(self) -> list[str]:
        """Those in it and in its folders, by their own names, but for hidden ones."""
        paths = (path for pattern in ("*", "*/*", "*/*/*") for path in self._system.glob(self._path, pattern))
        return [os.path.basename(path) for path in paths if self._system.is_file(path)]

    def text(self, file: str) -> str:
        return self._system.text(self.places(file)[1]) or ""

    def json(self, file: str) -> dict[str, Any]:
        """Empty if it is absent or damaged."""
        return self.read(file, lambda opened: parse_object(opened.read(0, require_small(opened.size)))) or {}

    def read(self, file: str, reader: Callable[[BinaryFile], T]) -> Optional[T]:
        name, path = self.places(file)
        if not self.is_readable(file) or any(each.path == name for each in self.damaged):
            return None
        with self._system.open(path) as opened:
            try:
                if stand_in(opened):
                    raise FormatError
                return reader(opened)
            except UnreadError as error:
                self.damaged.append(Model(name, "json", unread=str(error)))
            except FormatError as error:
                self.damaged.append(decode(Model, {"path": name, "format": "json", **damage_of(opened, error)}, name))
        return None


def config_obstacles(
    loaders: Loaders, folder: Folder, config: Table, weights: list[str], embeddings: Table, load: Optional[Load]
) -> Iterator[Obstacle]:
    kind = config.get("model_type")
    if not isinstance(kind, str):
        if "pretrained_cfg" in config and weights:
            yield from loaders.absent("timm", "its architecture", is_sure=False)
        return
    is_served = load.loader.is_server if load else loaders.has("vllm")
    yield from _for_vllm(loaders, config, load) if is_served else ()
    if is_served and load:
        return  # vLLM has model types of its own.
    if not loaders.has(_PACKAGE):
        # Other runtimes read such folders too.
        yield from loaders.absent(_PACKAGE, f"the model type {kind}", is_sure=False) if weights else ()
        return
    listing = "".join(map(loaders.source, rows("model_features", "type_lists", str)))
    is_known = f'"{kind}"' in listing or not listing
    is_trusted = load and load.keywords.get("trust_remote_code") is True
    if load and not load.chooses_class and not is_known:
        pass  # The program names the class, so the type is never looked up.
    elif isinstance(config.get("auto_map"), dict) and (is_trusted or not is_known):
        yield from remote_code(loaders, folder, [v for k, v in config["auto_map"].items() if "Tokenizer" not in k])
    elif not is_known:
        yield known_obstacle("model-type", kind=kind)
        return
    elif named := re.search(rf'"{re.escape(kind)}",\s*"(\w+Config)"', listing):
        yield from _known_type(loaders, config, named[1], embeddings)
    if weights:
        yield from () if is_served else _quantiser(loaders, config.get("quantization_config"))
        yield from _unsafe_weights(loaders, weights[0])
        yield from loaders.absent("torch", "its weights", is_sure=False)


def _known_type(loaders: Loaders, config: Table, name: str, embeddings: Table) -> Iterator[Obstacle]:
    cls = loaders.value(_PACKAGE, name)
    if not isinstance(cls, Class):
        return
    refused = list(loaders.refused_keys("config.json", config, cls, _PACKAGE))
    yield from refused
    own = loaders.source_of(cls)
    modelling = loaders.source(cls.module.spec.name.replace(".configuration_", ".modeling_"))
    rope, ropes = config.get("rope_scaling"), loaders.source("transformers.modeling_rope_utils")
    kind = rope.get("rope_type", rope.get("type")) if isinstance(rope, dict) else None
    if kind and not refused and "ROPE_INIT_FUNCTIONS" in modelling and f'"{kind}"' not in ropes + own + modelling:
        yield known_obstacle("rope-type", kind=kind)
    moved = config.get("rope_parameters")
    theta = moved.get("rope_theta") if isinstance(moved, dict) and "rope_theta" not in config else None
    default = re.search(r"\brope_theta(?:: \w+)? ?= ?(\d[\d_]*(?:\.\d*)?(?:e\d+)?)", own)
    if theta and default and "rope_parameters" not in own and theta != float(default[1]):
        yield known_obstacle("rope-parameters", default=default[1], theta=theta)
    table = re.search(r"Embedding\(\s*config\.(vocab_size),\s*(?:config\.(\w+))?", modelling)
    if table and len(embeddings) == 1 and "quantization_config" not in config:
        ((tensor, shape),) = embeddings.items()
        for key, size in zip(table.groups(), shape):
            if type(config.get(key)) is int and config[key] != size:
                yield known_obstacle("shape", tensor=tensor, shape=shape, setting=key, value=config[key], size=size)
                return


def _quantiser(loaders: Loaders, settings: Any) -> Iterator[Obstacle]:
    if not isinstance(settings, dict):
        return
    bits = next((f"_{size}bit" for size in (4, 8) if settings.get(f"load_in_{size}bit")), "")
    method = f"bitsandbytes{bits}" if bits else str(settings.get("quant_method"))
    listing = loaders.source("transformers.quantizers.auto")
    if listing and f'"{method}"' not in listing and "quant_method" in settings:
        is_skipped = "supports_quant_method" in listing
        yield known_obstacle("skipped-quantiser" if is_skipped else "unknown-quantiser", method=method)
        return
    quantiser = loaders.entry("transformers.quantizers.auto", "AUTO_QUANTIZER_MAPPING", method)
    failure = loaders.failure("quantiser.validate_environment(..., *..., **...)", quantiser=quantiser)
    if failure and failure.fault:
        yield loaders.obstacle(f"its quantisation, {method}", failure, _PACKAGE)


def _for_vllm(loaders: Loaders, config: Table, load: Optional[Load]) -> Iterator[Obstacle]:
    is_told = load and (load.has_unknown_keywords or load.keywords.get("dtype", "auto") != "auto")
    for obstacle in () if is_told else loaders.listed([str(config.get("dtype") or config.get("torch_dtype"))]):
        yield replace(obstacle, is_sure=load is not None)
    if isinstance(settings := config.get("quantization_config"), dict):
        method = str(settings.get("quant_method")).lower()
        find = loaders.value("vllm.model_executor.layers.quantization", "get_quantization_config")
        if type(least := loaders.result("find(method).get_min_capability()", find=find, method=method)) is int:
            yield replace(known_obstacle("served-quantiser", method=method), cards=f"<{least // 10}.{least % 10}")


def _unsafe_weights(loaders: Loaders, file: str) -> Iterator[Obstacle]:
    check = "check_torch_load_is_safe"
    if file.endswith(".bin") and loaders.has("torch") and check in loaders.source("transformers.modeling_utils"):
        failure = loaders.failure(f"from transformers.utils.import_utils import {check}\n{check}()")
        if failure and failure.is_deliberate:
            lowest = re.search(r"at least v?(\d+\.\d+)", failure.message)
            works_in = f">={lowest[1]}" if lowest else ""
            yield replace(known_obstacle("pickled-weights", file=file), symptom=failure.symptom, works_in=works_in)


def remote_code(loaders: Loaders, folder: Folder, references: list[Any]) -> Iterator[Obstacle]:
    """Each reference is `file.Class`. One with `--` lies in another repository."""
    pending = [each.partition(".")[0] for each in references if isinstance(each, str) and "--" not in each]
    pending = list(dict.fromkeys(pending))
    for name in pending:
        if f"{name}.py" not in folder.files:
            yield known_obstacle("own-code", name=name)
            continue
        statements = parse(folder.text(f"{name}.py")) or []
        for node in _demanded_imports(statements):
            if isinstance(node, ast.ImportFrom) and node.level:
                is_new = node.module and node.module not in pending and len(pending) < _MOST_CODE_FILES
                pending += [node.module] if node.module and is_new and "." not in node.module else []
                continue
            # transformers looks for the package of every import. Only those at the top level are sure to run.
            top = (node.module or "" if isinstance(node, ast.ImportFrom) else node.names[0].name).partition(".")[0]
            failure = loaders.failure(ast.unparse(node) if node in statements else f"import {top}")
            if failure and failure.fault:
                yield loaders.obstacle(f"what line {node.lineno} of its {name}.py imports", failure, loaders.owner(top))
                return


def _demanded_imports(statements: list[ast.stmt]) -> Iterator[Union[ast.Import, ast.ImportFrom]]:
    pending: list[ast.AST] = list(statements)
    for node in pending:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            yield node
        elif not (isinstance(node, ast.Try) or (isinstance(node, ast.If) and "available" in ast.unparse(node.test))):
            pending += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))


def adapter_obstacles(loaders: Loaders, config: Table) -> Iterator[Obstacle]:
    kind = config.get("peft_type")
    if not isinstance(kind, str):
        return
    yield from loaders.absent("peft", f"its {kind} adapter")
    listing = loaders.source("peft.utils.peft_types")
    if listing and f'"{kind}"' not in listing:
        yield known_obstacle("adapter-type", kind=kind)
    # Later releases take out the keys that they do not know.
    elif listing and "unexpected keyword argument" not in loaders.source("peft.config"):
        cls = loaders.entry("peft.mapping", "PEFT_TYPE_TO_CONFIG_MAPPING", kind)
        refused = loaders.refused_keys("adapter_config.json", config, cls, "peft")
        yield from (replace(each, is_too_old=True) for each in refused)


def tokenizer_obstacles(loaders: Loaders, folder: Folder, load: Optional[Load]) -> Iterator[Obstacle]:
    settings = folder.json("tokenizer_config.json")
    vocabulary = next((each for each in rows("model_formats", "vocabularies", str) if each in folder.files), None)
    if "tokenizer.json" not in folder.files:
        folder.read(vocabulary or "vocab.txt", lambda _: None)  # This notes a stand-in, such as a Git LFS pointer.
    # A class that the program names, like use_fast=False, may never read tokenizer.json or tokenizer_class.
    if load and (load.keywords.get("use_fast", True) is not True or not load.chooses_class):
        return
    features = folder.read("tokenizer.json", tokenizer_features) or []
    features += ["special-tokens-as-list"] * isinstance(settings.get("extra_special_tokens"), list)
    listing = loaders.source("transformers.models.auto.tokenization_auto")
    references = settings.get("auto_map")
    references = references.get("AutoTokenizer") if isinstance(references, dict) else references
    name = str(settings.get("tokenizer_class") or "").removesuffix("Fast")
    is_known = name in listing + loaders.source("transformers")
    if isinstance(references, list) and not is_known:
        yield from remote_code(loaders, folder, references[-1:] if references[-1:] != [None] else references)
        return
    yield from loaders.listed(features)
    # From its release 5, transformers falls back on a general class.
    if listing and not is_known and "TokenizersBackend" not in listing:
        yield known_obstacle("tokenizer-class", name=name)
    elif listing and vocabulary:
        yield from _converters(loaders, folder, vocabulary, name, settings)


def _converters(loaders: Loaders, folder: Folder, file: str, name: str, settings: dict[str, Any]) -> Iterator[Obstacle]:
    """Without a tokenizer.json that serves, transformers makes one from the original vocabulary."""
    fast = loaders.source_of(loaders.value("transformers", f"{name}Fast")) if name else ""
    need = f"its vocabulary {file}"
    if "tokenizer.json" in folder.files:
        starts_anew = re.search(r'if add_prefix_space is not None:[^=]*(?:\n.*){0,4}\["from_slow"\] = True', fast)
        if settings.get("add_prefix_space") is None or not starts_anew:
            return
        need = f"converting {file} again, as add_prefix_space demands"
    start = folder.read(file, lambda opened: opened.peek(0, 99))
    if start is None:
        return
    # SentencePiece's file is a protobuf message, and tiktoken's is lines of base64.
    if re.match(rb"[\w+/]+=* \d+\r?\n", start):
        yield from loaders.absent("tiktoken", need)
    elif not loaders.has("sentencepiece"):
        yield from loaders.absent("sentencepiece", need, "Cannot instantiate this tokenizer")
    elif fast:
        yield from loaders.absent("google.protobuf", need, "requires the protobuf library")
