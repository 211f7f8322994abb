"""TFLite models, by the slots of tensorflow/compiler/mlir/lite/schema/schema.fbs.

https://flatbuffers.dev/internals/
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Optional

from envcheck._formats.binary import FormatError, Window

_CONV_2D, _CUSTOM = 3, 32

_ELEMENT_SIZES = {0: 4, 1: 2, 3: 1, 7: 2, 9: 1}  # By type: float32, float16, uint8, int16, int8.
_MOST_DIMENSIONS = 16


class _Table:
    def __init__(self, window: Window, pointer: int) -> None:
        self._window = window
        self._start = pointer + window.number("I", pointer)
        slots_at = self._start - window.number("i", self._start)
        slots_size, size = window.unpack("<HH", slots_at)
        window.require(self._start + size)
        self._slots = window.unpack(f"<{min(max(slots_size // 2 - 2, 0), 16)}H", slots_at + 4)

    def _field(self, slot: int) -> Optional[int]:
        return self._start + self._slots[slot] if slot < len(self._slots) and self._slots[slot] else None

    def number(self, slot: int, kind: str, default: int = 0) -> int:
        field = self._field(slot)
        return default if field is None else self._window.number(kind, field)

    def table(self, slot: int) -> Optional["_Table"]:
        field = self._field(slot)
        return None if field is None else _Table(self._window, field)

    def vector(self, slot: int, item_size: int) -> range:
        """The offsets of its items, which are all in the file."""
        field = self._field(slot)
        if field is None:
            return range(0)
        start = field + self._window.number("I", field) + 4
        end = start + self._window.number("I", start - 4) * item_size
        self._window.require(end)
        return range(start, end, item_size)

    def tables(self, slot: int) -> Iterator["_Table"]:
        return (_Table(self._window, pointer) for pointer in self.vector(slot, 4))

    def item(self, slot: int, index: int) -> "_Table":
        pointers = self.vector(slot, 4)
        if not 0 <= index < len(pointers):
            raise FormatError(f"it refers to item {index} of {len(pointers)}")
        return _Table(self._window, pointers[index])

    def integers(self, slot: int) -> tuple[int, ...]:
        items = self.vector(slot, 4)[:_MOST_DIMENSIONS]
        return self._window.unpack(f"<{len(items)}i", items.start)

    def text(self, slot: int) -> str:
        letters = self.vector(slot, 1)
        return self._window.text(letters.start, len(letters))


def read_tflite(window: Window, names: Sequence[str]) -> dict[str, Any]:
    """`names` are those of the built-in operators, by code."""
    model = _Table(window, 0)
    operators: set[str] = set()
    versions: dict[str, int] = {}
    convolution_codes = set()
    for index, entry in enumerate(model.tables(1)):
        code = max(entry.number(0, "b"), entry.number(3, "i"), 0)
        name = entry.text(1) if code == _CUSTOM else names[code] if code < len(names) else f"operator {code}"
        operators.add(name)
        if code != _CUSTOM:
            versions[name] = max(entry.number(2, "i", 1), versions.get(name, 1))
        if code == _CONV_2D:
            convolution_codes.add(index)
    _require_whole(window, model)
    largest: dict[tuple[Any, ...], dict[str, Any]] = {}
    for index, graph in enumerate(model.tables(2)):
        for operator in graph.tables(3):
            if operator.number(0, "I") in convolution_codes and (found := _convolution(graph, operator)):
                found["main"] = index == 0
                key = found["kind"], found["dynamic"], found["main"]
                largest[key] = max(largest.get(key, found), found, key=lambda each: each["positions"] * each["patch"])
    return {"operators": sorted(operators), "operator_versions": versions, "convolutions": list(largest.values())}


def _require_whole(window: Window, model: _Table) -> None:
    """No header gives the file's size, and writers differ in which of these parts they put last."""
    model.vector(3, 1)  # The description.
    for buffer in model.tables(4):
        buffer.vector(0, 1)
        if buffer.number(1, "Q") > 1:  # Weights past 2 GB follow the flatbuffer.
            window.require(buffer.number(1, "Q") + buffer.number(2, "Q"))
    for graph in model.tables(2):
        for tensor in graph.tables(0):
            tensor.vector(0, 4)  # The shape.
            tensor.vector(3, 1)  # The name.
            if quantisation := tensor.table(4):
                for slot, item_size in enumerate((4, 4, 4, 8)):
                    quantisation.vector(slot, item_size)


def _convolution(graph: _Table, operator: _Table) -> Optional[dict[str, Any]]:
    indices, options = (*operator.integers(1)[:2], *operator.integers(2)[:1]), operator.table(4)
    if len(indices) < 3 or options is None:
        return None
    source, weights, result = (graph.item(0, index) for index in indices)
    shapes = [tensor.integers(0) for tensor in (source, weights, result)]
    element_size = _ELEMENT_SIZES.get(source.number(1, "b"))
    if element_size is None or any(len(shape) != 4 or min(shape) < 1 for shape in shapes):
        return None
    source_shape, filter_shape, result_shape = shapes
    strides_and_dilations = [options.number(slot, "i", 1) for slot in (1, 2, 4, 5)]
    if max(*filter_shape[1:3], *strides_and_dilations) == 1:
        return None
    is_float, filter_is_float = (tensor.number(1, "b") <= 1 for tensor in (source, weights))
    kind = "quantised" if not is_float else "float" if filter_is_float else "hybrid"
    return {
        "kind": kind,
        "positions": math.prod(result_shape[:3]),
        "patch": math.prod(filter_shape[1:]),
        "element_size": 1 if kind == "hybrid" else element_size,
        "tensor_size": (math.prod(source_shape) + math.prod(result_shape)) * element_size,
        "dynamic": -1 in (*source.integers(7)[1:3], *result.integers(7)[1:3]),
    }
