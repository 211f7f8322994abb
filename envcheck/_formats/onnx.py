"""ONNX and Caffe2 models, by the field numbers of onnx.proto and caffe2.proto.

https://github.com/onnx/onnx/blob/main/onnx/onnx.in.proto
"""

import math
from collections.abc import Iterable
from typing import Any, Optional

from envcheck._formats.binary import FormatError, TruncatedError
from envcheck._formats.protobuf import Message
from envcheck._grouping import grouped

Operator = tuple[str, str]  # Domain and name.
_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_MOST_DIMENSIONS = 64
# By TensorProto.DataType. Types that are packed into less than a byte are left out.
_ELEMENT_SIZES = {1: 4, 2: 1, 3: 1, 4: 2, 5: 2, 6: 4, 7: 8, 9: 1, 10: 2, 11: 8, 12: 4, 13: 8, 14: 8, 15: 16, 16: 2}


def read_onnx(model: Message) -> dict[str, Any]:
    walk, ir_version = _Walk(), None
    for number, value in model.fields():
        if isinstance(value, int):
            ir_version = value if number == 1 else ir_version
        elif number == 7:
            walk.body(None, graphs=[value])
        elif number == 8:
            walk.opset(value)
        elif number == 25:
            walk.function(value)
    if ir_version is None:
        raise FormatError("it has no IR version")
    if None not in walk.calls or (ir_version >= 3 and not walk.opsets):
        raise TruncatedError(f"it ends before its {'opsets' if None in walk.calls else 'graph'}")
    weight_files = []
    for location, ends in walk.external.items():
        used = any(name is None or name in walk.inputs for name in ends)
        weight_files.append({"location": location, "needed": max(ends.values()), "used": used})
    return {
        "ir_version": ir_version,
        "opsets": walk.opsets,
        "operators": sorted({name for called in walk.calls.values() for _, name in called}),
        "custom_operators": walk.custom_operators(),
        "weight_files": weight_files,
    }


def caffe2_operators(net: Message) -> list[str]:
    """The types in a NetDef; none if it is another message, such as TensorFlow's GraphDef."""
    return sorted({kind.text() for operator in net.parts(2) for kind in operator.parts(4)})


class _Walk:
    def __init__(self) -> None:
        self.opsets: dict[str, int] = {}
        self.inputs: set[str] = set()
        # Where each initializer ends in its file. A tensor that is part of a node has None for a name.
        self.external: dict[str, dict[Optional[str], int]] = {}
        # What the graph (None) and each function call.
        self.calls: dict[Optional[Operator], set[Operator]] = {}
        self._current: set[Operator] = set()
        self._subgraphs: list[Message] = []

    def custom_operators(self) -> dict[str, list[str]]:
        reached: set[Operator] = set()
        new = self.calls[None]
        while new:
            reached |= new
            new = {callee for caller in new for callee in self.calls.get(caller, ())} - reached
        undefined = sorted(reached.difference(self.calls))
        return grouped((domain, name) for domain, name in undefined if domain not in _STANDARD_DOMAINS)

    def opset(self, message: Message) -> None:
        fields = {number: value for number, value in message.fields() if number <= 2}
        name, version = fields.get(1), fields.get(2)
        domain = (name.text() if isinstance(name, Message) else "") or "ai.onnx"
        # Negative numbers are written in two's complement.
        version = version if isinstance(version, int) and version < 1 << 63 else 0
        self.opsets[domain] = max(version, self.opsets.get(domain, 0))

    def function(self, function: Message) -> None:
        for opset in function.parts(9):
            self.opset(opset)
        name, domain = ("".join(part.text() for part in function.parts(number)) for number in (1, 10))
        self.body((domain, name), nodes=function.parts(7))

    def body(self, caller: Optional[Operator], nodes: Iterable[Message] = (), graphs: Iterable[Message] = ()) -> None:
        """The main graph or a function's nodes, with every graph that is nested in them."""
        self._current, self._subgraphs = self.calls.setdefault(caller, set()), list(graphs)
        for node in nodes:
            self._node(node)
        while self._subgraphs:
            self._graph(self._subgraphs.pop())

    def _graph(self, graph: Message) -> None:
        for number, part in graph.ranges():
            if number == 1:
                self._node(part)
            elif number == 5:
                self._tensor(part, is_initializer=True)
            elif number == 12:
                self.inputs.update(name.text() for name in part.parts(1))  # An output may be an initializer.
            elif number == 15:
                for tensor in part.parts(1, 2):
                    self._tensor(tensor)

    def _node(self, node: Message) -> None:
        domain = name = ""
        for number, part in node.ranges():
            if number == 1:
                self.inputs.add(part.text())
            elif number == 4:
                name = part.text()
            elif number == 5:
                self._attribute(part)
            elif number == 7:
                domain = part.text()
        self._current.add((domain, name))

    def _attribute(self, attribute: Message) -> None:
        for number, part in attribute.fields():
            if number in (7, 8, 9):
                return  # A tree ensemble's lists are its weights, with a field for each of millions of items.
            if isinstance(part, Message) and number in (5, 10):
                self._tensor(part)
            elif isinstance(part, Message) and number in (6, 11):
                self._subgraphs.append(part)

    def _tensor(self, tensor: Message, is_initializer: bool = False) -> None:
        shape: list[int] = []
        numbers: dict[int, int] = {}
        entries: dict[str, str] = {}
        name = None
        for number, value in tensor.fields():
            if number == 6:
                return  # A list of strings, which cannot be external.
            if number == 1 and len(shape) < _MOST_DIMENSIONS:
                shape += [value] if isinstance(value, int) else value.packed(_MOST_DIMENSIONS)
            elif isinstance(value, int):
                numbers[number] = value
            elif number == 8 and is_initializer:
                name = value.text()
            elif number == 13:
                texts = [part.text() for part in value.parts(1, 2)]
                entries.update([(texts[0], texts[1])] if len(texts) == 2 else [])
        if numbers.get(14) == 1 and "location" in entries:
            by_shape = min(math.prod(shape) * _ELEMENT_SIZES.get(numbers.get(2, 0), 0), 1 << 63)
            end = _decimal(entries.get("offset", "")) + (_decimal(entries.get("length", "")) or by_shape)
            ends = self.external.setdefault(entries["location"], {})
            ends[name] = max(end, ends.get(name, 0))


def _decimal(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 20 else 0
