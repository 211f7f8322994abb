"""Protobuf's wire format: https://protobuf.dev/programming-guides/encoding/"""

from collections.abc import Iterator
from typing import NamedTuple, Union

from envcheck._formats.binary import FormatError, Window

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class Message(NamedTuple):
    """A range of the file, which holds a message, a string or packed numbers."""

    window: Window
    start: int
    end: int

    def fields(self) -> Iterator[tuple[int, Union[int, "Message"]]]:
        """Each field's number, with its integer (0 if of fixed width) or its range. No range is read."""
        window, position, end = self
        while position < end:
            head = window.peek(position, 20)
            tag, used = _varint(head, 0)
            number, kind = tag >> 3, tag & 7
            window.require(position + used)
            if number == 0 or kind not in (_VARINT, _BYTES, *_FIXED_SIZES):
                raise FormatError(f"byte {position:,} starts no protobuf field")
            value, used = (0, used + _FIXED_SIZES[kind]) if kind in _FIXED_SIZES else _varint(head, used)
            start = position + used
            position = start + value if kind == _BYTES else start
            if position > end:
                if self.start == 0:
                    window.require(position)
                raise FormatError(f"the field at byte {start - used:,} runs past the message that holds it")
            yield number, Message(window, start, position) if kind == _BYTES else value

    def ranges(self) -> Iterator[tuple[int, "Message"]]:
        return ((number, value) for number, value in self.fields() if isinstance(value, Message))

    def parts(self, *numbers: int) -> Iterator["Message"]:
        return (value for number, value in self.ranges() if number in numbers)

    def text(self) -> str:
        return self.window.text(self.start, self.end - self.start)

    def packed(self, most: int) -> Iterator[int]:
        data, used = self.window.peek(self.start, min(self.end - self.start, 10 * most)), 0
        while used < len(data):
            value, used = _varint(data, used)
            yield value


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The value and where it ends, which is past the data if that stops short."""
    value = 0
    for index in range(start, start + 10):
        byte = data[index] if index < len(data) else 0
        value |= (byte & 0x7F) << (7 * (index - start))
        if byte < 0x80:
            return value, index + 1
    raise FormatError("it has a number of more than ten bytes")
