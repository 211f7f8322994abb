"""A file that the user named, with typed access to its TOML and the lines that things are on."""

import os
import re
from functools import cached_property
from typing import Any, TypeVar

from envcheck._errors import InputError
from envcheck._formats.text import parse_toml, read_text
from envcheck._record import Record
from envcheck._snapshot import Location

T = TypeVar("T")
_WORDS = {str: "text in quotes", list: "a list", dict: "a table", bool: "true or false"}
# Nine tenths of a lock file are lists of wheels, which take long to parse and say nothing that is judged.
_WHEEL = re.compile(r"""^ +\{ ?(?:url|file|name) = "[^"\n]*\.whl",.*\},$""", re.M)


class Document(Record):
    path: str
    text: str

    @cached_property
    def data(self) -> dict[str, Any]:
        return parse_toml(_WHEEL.sub("", self.text), self.path)

    def get(self, table: Any, keys: str, kind: type[T]) -> T:
        """The value at dotted `keys`, or an empty one."""
        for key in keys.split("."):
            table = self.typed(table, dict, keys).get(key)
            if table is None:
                return kind()
        return self.typed(table, kind, keys)

    def each(self, table: Any, keys: str, kind: type[T]) -> list[T]:
        return [self.typed(item, kind, f"each of {keys}") for item in self.get(table, keys, list)]

    def typed(self, value: Any, kind: type[T], what: str) -> T:
        if not isinstance(value, kind):
            raise InputError(f"{self.path}: {what} must be {_WORDS[kind]}, not {value!r:.60}")
        return value

    @property
    def requires_python(self) -> str:
        places = ("requires-python", "project.requires-python", "metadata.python-versions")
        stated = [self.get(self.data, keys, str) for keys in (*places, "tool.poetry.dependencies.python")]
        return next(filter(None, stated), "")

    def place_of(self, text: str) -> Location:
        """The first line that has this text as a string, as a key or alone."""
        return Location(self.path, self._lines.get(text) or self._lines.get(text.partition(";")[0], 1))

    @cached_property
    def _lines(self) -> dict[str, int]:
        lines: dict[str, int] = {}
        for number, line in enumerate(self.text.split("\n"), 1):
            if not line.lstrip().startswith(("#", "keywords")):
                lines.setdefault(line.partition(" #")[0].strip(), number)
                lines.setdefault(line.partition(" #")[0].partition("=")[2].strip(), number)  # As in setup.cfg.
                for match in re.finditer(r""""([^"]*)"|'([^']*)'|^\s*([\w.-]+)\s*=""", line):
                    text = match[match.lastindex or 0]
                    lines.setdefault(text, number)
                    lines.setdefault(text.partition(";")[0], number)  # A marker may hold escaped quotes.
        return lines


def texts_in(path: str, *places: str) -> list[str]:
    """The texts at these dotted keys of a TOML file that the user did not name, so it may be absent or broken."""
    try:
        document = Document(path, read_text(path) if os.path.isfile(path) else "")
        return [text for keys in places if (text := document.get(document.data, keys, str))]
    except InputError:
        return []
