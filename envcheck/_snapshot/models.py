"""Facts about model files."""

from dataclasses import field
from typing import Literal, Optional

from envcheck._record import Record
from envcheck._snapshot.packages import Location

Format = Literal[
    "onnx", "tflite", "caffe2", "protobuf", "safetensors", "gguf", "zip",
    "torch", "pickle", "keras", "hdf5", "xgboost", "folder", "json", "tensorrt",
]  # fmt: skip


class Damage(Record):
    kind: Literal["empty", "lfs-pointer", "web-page", "text", "truncated", "corrupt"]
    proof: Optional[str] = None


class WeightFile(Record):
    """External data of an ONNX model, a shard, or another part of a split GGUF file."""

    location: str  # Relative to the model's folder.
    needed: int  # Where its last tensor ends.
    used: bool = True  # False if no node reads its tensors, or the loader may do without it.
    size: Optional[int] = None  # None if there is no such file.
    lfs_pointer: bool = False
    # With links followed. A model that is itself a link may have its data beside the file that it links to.
    place: Literal["inside", "beside-target", "outside"] = "inside"


class Convolution(Record):
    """A TFLite CONV_2D that unrolls its input into a scratch buffer (im2col) of `positions * patch` elements."""

    kind: Literal["hybrid", "float", "quantised"]  # Hybrid: float input, integer filter.
    positions: int  # Batch times output height times output width.
    patch: int  # Input channels times filter height times filter width.
    element_size: int
    tensor_size: int  # Bytes of its input and output.
    dynamic: bool = False  # The caller chooses the height or width.
    main: bool = True  # False in a branch or a further signature, which may never run.


class Obstacle(Record):
    """Something that a model needs, and that its loader does not give it here."""

    need: str  # Words that follow "needs": the model type qwen3.
    package: Optional[str] = None  # The installed distribution that lacks it, or python.
    module: Optional[str] = None  # Or the absent module that would give it.
    symptom: Optional[str] = None
    cards: Optional[str] = None  # It holds only on cards of these capabilities. Empty: on those that were asked about.
    works_in: str = ""  # The releases of the package that have it, if known.
    is_too_old: bool = False  # A later release of the package would have it.
    advice: str = ""  # A way out that changes no package.
    is_sure: bool = True  # False where it fails only with some loaders or some calls.
    is_silent: bool = False  # It loads, with a wrong value.
    unless_keyword: str = ""  # An argument of the loading call that avoids it: compile=False.
    unless_words: tuple[str, ...] = ()  # A program that has one of these texts may avoid it.


class Model(Record):
    path: str
    format: Optional[Format] = None
    size: int = 0
    damage: Optional[Damage] = None
    unread: Optional[str] = None  # Why its content was not read.
    ir_version: Optional[int] = None
    opsets: dict[str, int] = field(default_factory=dict)  # The highest of each domain, in the model or a function.
    operators: Optional[tuple[str, ...]] = None
    # ONNX: by domain, the operators that the graph reaches and that neither ONNX nor a function of the model defines.
    custom_operators: dict[str, tuple[str, ...]] = field(default_factory=dict)
    operator_versions: dict[str, int] = field(default_factory=dict)  # TFLite's built-in operators.
    weight_files: tuple[WeightFile, ...] = ()
    convolutions: tuple[Convolution, ...] = ()  # The largest of each kind.
    obstacles: tuple[Obstacle, ...] = ()
    saved_by: dict[str, str] = field(default_factory=dict)  # The versions that it is stamped with, by package.
    devices: tuple[str, ...] = ()  # Where its tensors were, and would be put again.
    widened_by: int = 0  # The bytes that its weights grow by, as they are loaded at another dtype.
    spare: int = 0  # The most bytes of its weights that the loader may leave out.
    goes_to_cards: bool = False  # Where there are cards, its loader never holds all of it in main memory.
    is_shrunk: bool = False  # Its loader quantises, splits, offloads or takes a part of it, so its size is unknown.
    card: Optional[int] = None  # The one that the program is sure to move all of it to.
    token_size: int = 0  # The bytes of attention cache for one token, in a language model.
    tokens: int = 0  # The length of text that the program or the config asks for.
    loaded_at: Optional[Location] = None  # The program's line that loads it.
    is_surely_loaded: bool = True  # False if only some runs of the program do.
