"""A notebook's code cells as one Python text, with IPython's own syntax taken out."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from envcheck._errors import InputError
from envcheck._python.summary import parse

_RUNS_ITS_CELL = re.compile(r"\s*%%(?:time|timeit|capture|prun)\b")
_MAGIC = re.compile(r"(\s*)(?:([\w, ]+=) *)?([%!?](?!=).*|[\w.]+\?\??)$")
_TIMED = re.compile(r"%time(?:it)? +(?!-)(.*)")
_MOVES_PATH = re.compile(r"%+(?:cd|pushd|run|load|writefile|file|env|set_env)\b|!.*\b(?:git|wget|curl|unzip|tar|cp)\b")


def notebook_source(text: str, name: str) -> str:
    """Each line of code stands at the line that it has in the notebook's file, where the file has one for it."""
    try:
        notebook = json.loads(text)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = [_text(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is not a notebook in format 4: {type(error).__name__}: {error}") from None
    if not str(language).lower().startswith("python"):
        raise InputError(f"{name} is a notebook in {language}, not Python")
    lines: list[str] = []
    for cell, start in zip(cells, _starts(text, notebook["cells"])):
        lines += [""] * (start - len(lines) - 1)
        lines += _python(cell)
    return "\n".join(lines) + "\n"


def _text(source: Any) -> str:
    return source if isinstance(source, str) else "".join(source)


def _starts(text: str, cells: list[Any]) -> Iterator[int]:
    """The line at which each code cell's source starts. Jupyter writes one line of JSON for each line of source."""
    keys = [number for number, line in enumerate(text.split("\n"), 1) if line.lstrip().startswith('"source": ')]
    starts = [number + 1 for number in keys] if len(keys) == len(cells) else [0] * len(cells)
    return (start for start, cell in zip(starts, cells) if cell["cell_type"] == "code")


def _python(cell: str) -> list[str]:
    lines = cell.splitlines()
    if parse(cell) is not None:
        return lines
    if cell.lstrip().startswith("%%") and not _RUNS_ITS_CELL.match(cell):
        return [_effect(" ".join(cell.split()))]
    lines = [_without_magic(line) for line in lines]
    return lines if parse("\n".join(lines)) is not None else [_effect("%run")]


def _without_magic(line: str) -> str:
    if not (magic := _MAGIC.match(line)):
        return line
    indent, target, command = magic.groups()
    timed = _TIMED.match(command)
    return f"{indent}{target or ''}{timed[1] if timed else _effect(command)}"


def _effect(command: str) -> str:
    """A call that tells the evaluator what the magic may change: where modules are found, or what is installed."""
    if _MOVES_PATH.match(command):
        return "__import__('sys').path.extend(...)"
    return f"__import__('os').system({command.lstrip('%!')!r})"
