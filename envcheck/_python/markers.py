"""The values that stand for what is not known."""

from enum import Enum
from typing import Final


class Marker(Enum):
    UNKNOWN = "any value"
    UNBOUND = "no value: the name or key is not there"
    ARRAY = "an array of the compiled class that constraints/tables/calls.toml describes"
    MORE = "last in a tuple, or as a key: there may be other items, of which nothing is known"


UNKNOWN: Final = Marker.UNKNOWN
UNBOUND: Final = Marker.UNBOUND
ARRAY: Final = Marker.ARRAY
MORE: Final = Marker.MORE
HOLE = "…"  # In a text, a part that is not known.
