"""The text attributes of an HDF5 file's root group, in the layout that h5py writes by default.

https://support.hdfgroup.org/documentation/hdf5/latest/_f_m_t3.html
"""

from collections.abc import Collection, Iterator

from envcheck._formats.binary import BinaryFile, UnreadError, Window
from envcheck._formats.model_json import require_small

_ATTRIBUTE, _CONTINUATION = 0x0C, 0x10
_FIXED_STRING, _VARIABLE_LENGTH = 3, 9
_MOST_MESSAGES = 10_000


def root_attributes(file: BinaryFile, names: Collection[str]) -> dict[str, bytes]:
    window = Window(file)
    if window.unpack("<B4xBB", 8) != (0, 8, 8):  # The version, and the sizes of an offset and of a length.
        raise UnreadError("it is not in the HDF5 layout that Keras writes")
    window.require(window.number("Q", 40))
    places = {}
    for kind, position in _messages(window, window.number("Q", 64)):
        if kind != _ATTRIBUTE or window.number("B", position) != 1:
            continue
        name_size, type_size, space_size = window.unpack("<HHH", position + 2)
        name = window.text(position + 8, name_size).rstrip("\0")
        datatype = position + 8 + _padded(name_size)
        if name in names:
            places[name] = datatype, datatype + _padded(type_size) + _padded(space_size)
    return {name: _text(file, window, *place) for name, place in places.items()}


def _messages(window: Window, header: int) -> Iterator[tuple[int, int]]:
    """The kind and the position of each message in an object's header."""
    version, size = window.unpack("<B7xI", header)
    if version != 1:
        raise UnreadError("it is not in the HDF5 layout that Keras writes")
    blocks, left = [(header + 16, size)], _MOST_MESSAGES
    for position, size in blocks:
        end = position + size
        while position + 8 <= end:
            if (left := left - 1) < 0:
                raise UnreadError(f"its root group has more than {_MOST_MESSAGES:,} messages")
            kind, size = window.unpack("<HH", position)
            if kind == _CONTINUATION:
                blocks.append(window.unpack("<QQ", position + 8))
            yield kind, position + 8
            position += 8 + size


def _text(file: BinaryFile, window: Window, datatype: int, data: int) -> bytes:
    kind, size = window.unpack("<B3xI", datatype)
    if kind & 0x0F == _FIXED_STRING:
        return file.read(data, require_small(size)).rstrip(b"\0")
    if kind & 0x0F != _VARIABLE_LENGTH:
        return b""
    size, heap, wanted = window.unpack("<IQI", data)
    position = heap + 16
    for _ in range(0xFFFF if size else 0):  # A global heap numbers its objects with two bytes, and 0 ends it.
        index, object_size = window.unpack("<H6xQ", position)
        if index == wanted:
            return file.read(position + 16, require_small(size))
        if index == 0:
            break
        position += 16 + _padded(object_size)
    return b""


def _padded(size: int) -> int:
    return size + -size % 8
