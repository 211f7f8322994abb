"""Whether a file can be judged, and whether the environment's Python would refuse it."""

from __future__ import annotations

import ast
import codecs
import symtable
import sys
from typing import NamedTuple

from envcheck._python.outline.effects import DEFINITIONS, NEXT, effects_of, own_nodes
from envcheck._python.outline.parsing import LARGEST_PARSED, parse, quiet
from envcheck._rules.versions import dotted
from envcheck._system import System


class Unparsed(NamedTuple):
    why: str
    error: SyntaxError | None = None  # What the checked Python is sure to raise for the file.
    is_readable: bool = False  # It is valid for some Python, so it can be followed.


def unparsed(system: System, path: str, version: tuple[int, ...]) -> Unparsed | None:
    """None for a file that parses. `version` is that of the checked Python."""
    if system.size(path) > LARGEST_PARSED:
        return Unparsed(f"it is larger than the limit of {LARGEST_PARSED >> 20} MB")
    if (data := system.read(path)) is None:
        return Unparsed("it cannot be read")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        why = "it is saved as UTF-16, which Python cannot read"
        return Unparsed(why, SyntaxError("source code cannot contain null bytes", (path, 1, 1, "")))
    text, known = "", min((version[0], version[1]), sys.version_info[:2])
    try:
        # Only the parser knows where it lets bytes pass that the file's encoding lacks.
        if "\ufffd" in (text := system.source(path)):
            ast.parse(data)
        _require_valid(text, known)
    except SyntaxError as error:
        why = f"{f'line {error.lineno}' if error.lineno else 'it'} is not valid Python {dotted(known)}"
        is_readable = bool(text) and parse(text) is not None
        # Each release of Python adds syntax, and 3.7 made keywords of two names.
        if (3, 7) <= version[:2] == known:
            return Unparsed(why, error, is_readable)
        return None if is_readable else Unparsed(f"{why}; if it needs {dotted(version[:2])}, run envcheck on that")
    except (ValueError, RecursionError, MemoryError):
        return Unparsed("it holds a null byte, or is nested too deeply")
    return None


def _require_valid(text: str, version: tuple[int, int]) -> None:
    """Raises the `SyntaxError` that a Python of that version would, which must not be newer than this one."""
    try:
        statements = ast.parse(text := quiet(text), feature_version=version).body
    except SyntaxError as error:
        if "Parenthesized context" not in error.msg:  # The parser also says this of some that are valid in 3.8.
            raise
        return
    # `compile` would find the rest, but it prints warnings.
    symtable.symtable(text, "", "exec")
    for statement in (each for each in statements if not isinstance(each, DEFINITIONS)):
        if effects_of(statement).flow != NEXT or any(isinstance(node, ast.Await) for node in own_nodes(statement)):
            raise SyntaxError("a statement is outside its function or loop", ("", statement.lineno, 1, ""))
