"""A notebook's code cells as one Python text, with IPython's own syntax taken out."""

import io
import json
import re
import tokenize
from collections.abc import Iterator
from typing import Any, Optional

from envcheck._errors import InputError
from envcheck._python.outline.parsing import parse
from envcheck._snapshot import Skipped

_RUNS_ITS_CELL = re.compile(r"\s*%%(?:time|timeit|capture|prun)\b")
_MAGIC = re.compile(r"(\s*)(?:([\w, ]+=) *)?([%!?](?!=).*|[\w.]+\?\??)$")
_TIMED = re.compile(r"%time(?:it)? +(?!-)(.*)")
_MOVES_PATH = re.compile(r"%+(?:run|load|writefile|file|env|set_env)\b|!.*\b(?:git|wget|curl|unzip|tar|cp)\b")
_WRITES_FILE = re.compile(r"%%(?:writefile|file) +(?:-a +)?([^\s${]+)(?: |$)")
_LOADS_EXTENSION = re.compile(r"%(?:re)?load_ext +([\w.]+)$")
_CHANGES_FOLDER = re.compile(r"%(?:cd|pushd|popd)\b(.*)")
_RUNS_OTHER_CODE = re.compile(r"^ *(%run|%%python[\d.]*)\b", re.M)
# IPython takes a cell of one line for a magic if it starts with a magic's name, and is no assignment or call.
_AUTOMAGIC = re.compile(r"(?:cat|cd|conda|cp|env|ll|ls|mkdir|mv|pip|pwd|rm|run|time|timeit|uv)(?: +[^=(,\s].*)?")
_PROMPT = re.compile(r"^(?:>>>|\.\.\.|In \[\d+\]:| *\.\.\.+:)(?: |$)")
_LONGEST_STATEMENT = 20_000
_PATH = "__import__('sys').path.extend(...)"  # It stands for a change of sys.path that is not known.


def notebook_source(text: str, name: str) -> tuple[str, tuple[Skipped, ...]]:
    """The code, and what it leaves out. Each line stands where it does in the notebook's file, if it has one there."""
    try:
        notebook = json.loads(text)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = [_text(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is not a notebook in format 4: {type(error).__name__}: {error}") from None
    if not str(language).lower().startswith("python"):
        raise InputError(f"{name} is a notebook in {language}, not Python")
    lines: list[str] = []
    unread = []
    for number, (cell, start) in enumerate(zip(cells, _starts(text, notebook["cells"])), 1):
        lines += [""] * (start - len(lines) - 1)
        if (python := _python(cell)) is None:
            unread.append(Skipped(f"code cell {number} of {name}", "it is not valid Python", asked=True))
        elif other := _RUNS_OTHER_CODE.search(cell):
            unread.append(Skipped(f"{other[1]} in code cell {number} of {name}", "it is not followed", asked=True))
        lines += [_PATH] if python is None else python
    return "\n".join(lines) + "\n", tuple(unread)


def _text(source: Any) -> str:
    return "".join(source).replace("\r\n", "\n").removesuffix("\n")


def _starts(text: str, cells: list[Any]) -> Iterator[int]:
    """The line at which each code cell's source starts. Jupyter writes one line of JSON for each line of source."""
    keys = [number for number, line in enumerate(text.split("\n"), 1) if line.lstrip().startswith('"source": ')]
    starts = [number + 1 for number in keys] if len(keys) == len(cells) else [0] * len(cells)
    return (start for start, cell in zip(starts, cells) if cell["cell_type"] == "code")


def _python(cell: str) -> Optional[list[str]]:
    """The cell as IPython would rewrite it, line for line; None if that is not valid Python."""
    if parse(cell) is not None and not _AUTOMAGIC.fullmatch(cell.strip()):
        return cell.split("\n")
    lines = _dedented(cell.split("\n"))
    if any(map(_PROMPT.match, lines[:2])):
        lines = [_PROMPT.sub("", line) for line in lines]
    if cell.lstrip().startswith("%%") and not _RUNS_ITS_CELL.match(cell):
        return [_effect(" ".join(cell.split()))]
    if _AUTOMAGIC.fullmatch(cell.strip()):
        lines = [line and f"%{line}" for line in map(str.strip, lines)]
    if parse("\n".join(lines)) is None:
        lines = list(_without_magics(lines))
    return lines if parse("\n".join(lines)) is not None else None


def _dedented(lines: list[str]) -> list[str]:
    first = next((line for line in lines if line.strip()), "")
    return [line.removeprefix(first.removesuffix(first.lstrip())) for line in lines]


def _without_magics(lines: list[str]) -> Iterator[str]:
    """A magic is one only where a statement starts. Between brackets, a line may start with the % operator."""
    pending, statement = iter(lines), ""
    for line in pending:
        if not (magic := _MAGIC.match(line)) or (len(statement) < _LONGEST_STATEMENT and _is_unfinished(statement)):
            statement += f"{line}\n"
            yield line
            continue
        indent, target, command = magic.groups()
        statement, continued = "", 0
        while command.endswith("\\"):
            command, continued = f"{command[:-1]} {next(pending, '')}", continued + 1
        timed = _TIMED.match(command)
        yield f"{indent}{target or ''}{timed[1] if timed else _effect(command)}"
        yield from [""] * continued


def _is_unfinished(code: str) -> bool:
    try:
        flat = "\n".join(map(str.lstrip, code.split("\n")))  # Only brackets and strings matter here, and no indent.
        list(tokenize.generate_tokens(io.StringIO(flat).readline))
    except (tokenize.TokenError, SyntaxError):
        return True
    return False


def _effect(command: str) -> str:
    """A call that tells the engine what the magic may change: the folder, the modules found, or the packages."""
    if moved := _CHANGES_FOLDER.fullmatch(command):
        folder = moved[1].strip().strip("'\"")
        is_literal = re.fullmatch(r"[^-~$ {][^${]*", folder)
        return f"__import__('os').chdir({repr(folder) if is_literal else '...'}); {_PATH}"
    if written := _WRITES_FILE.match(command):
        return f"open({written[1]!r}, 'w')"
    if (extension := _LOADS_EXTENSION.match(command)) and extension[1] not in ("autoreload", "storemagic"):
        return f"__import__({extension[1]!r})"
    edited = re.findall(r"[\w./-]+\.py\b", command) if re.search(r"\b(?:sed|patch|2to3) ", command) else []
    effect = _PATH if _MOVES_PATH.match(command) else f"__import__('os').system({command.lstrip('%!')!r})"
    return ", ".join([*(f"open({path!r}, 'w')" for path in edited), effect])
