"""Whether a file of the user's own can be judged, and whether Python would refuse it."""

from __future__ import annotations

import ast
import codecs
import sys
from typing import NamedTuple

from envcheck._python.summary import LARGEST_PARSED, parse
from envcheck._rules.versions import dotted
from envcheck._system import System


class Unparsed(NamedTuple):
    why: str
    error: SyntaxError | None = None  # What the checked Python is sure to raise for the file.


def unparsed(system: System, path: str, version: tuple[int, ...]) -> Unparsed | None:
    """None for a file that parses. `version` is that of the checked Python."""
    if system.size(path) > LARGEST_PARSED:
        return Unparsed(f"it is larger than the limit of {LARGEST_PARSED >> 20} MB")
    if (data := system.read(path)) is None:
        return Unparsed("it cannot be read")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        why = "it is saved as UTF-16, which Python cannot read"
        return Unparsed(why, SyntaxError("source code cannot contain null bytes", (path, 1, 1, "")))
    try:
        if parse(system.source(path)) is not None:
            return None
        ast.parse(data)
    except SyntaxError as error:
        where = f"line {error.lineno} is" if error.lineno else "it is"
        # Each release of Python adds syntax, and 3.7 made keywords of two names.
        if (3, 7) <= version[:2] <= sys.version_info[:2]:
            return Unparsed(f"{where} not valid Python", error)
        hint = f"if it needs Python {dotted(version[:2])}, run envcheck on that"
        return Unparsed(f"{where} not valid Python {dotted(sys.version_info[:2])}; {hint}")
    except (ValueError, RecursionError, MemoryError):
        pass
    return Unparsed("it holds a null byte, or is nested too deeply")
