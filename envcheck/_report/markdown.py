"""The report for a bug tracker, without the home folder and the host name. `envcheck explain` reads it back."""

import os
import re
from collections.abc import Callable, Iterable

from envcheck._formats.text import printable
from envcheck._report.contents import Contents
from envcheck._report.text import details, shown, verdict

# A snapshot may come from another machine, so the usual places count as well as this user's.
_HOMES = (
    r"[A-Za-z]:[\\/]+Users[\\/]+(?:[\w .'-]{1,64}(?=[\\/])|[\w.-]+)",
    r"(?:/[\w.-]+){0,2}/(?:home|Users)/[\w.@-]+",
    "/root",
)
# What CommonMark or GitHub would turn into markup, a link, a mention, an emoji or a formula.
_MARKUP = re.compile(r"[\\`*\[\]<>&~$@#]|(?<![^\W_])_|_(?![^\W_])|:\S|www\.")


def render(report: Contents, *, verbose: bool = False) -> str:
    mask = _masker(report)
    heading = _fenced(f"{label:<8} {mask(value)}" for label, value in report.environment.items())
    blocks = ["## envcheck report", heading, _table([[*map(mask, row)] for row in report._gpu_grid])]
    for finding in shown(report, verbose):
        blocks.append(f"### {finding.severity}[{_inline(finding.rule)}]: {_inline(mask(finding.message))}")
        rows = details(finding, report, verbose)
        labelled = (("" if number else name, line) for name, lines in rows for number, line in enumerate(lines))
        blocks.append(_fenced(f"{label:<8} {mask(line)}" for label, line in labelled))
    blocks.append("\n".join(f"- {_inline(mask(str(note)))}" for note in (*report.skipped, *report._answer)))
    blocks.append(_inline(verdict(report, verbose)))
    blocks.append(_fenced(f"{name}=={version}" for name, version in sorted(report._versions.items())))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _masker(report: Contents) -> Callable[[str], str]:
    home = os.path.expanduser("~").rstrip("/\\")
    homes = "|".join([re.escape(home), *_HOMES] if len(home) > 1 else _HOMES)
    home_pattern = re.compile(rf"(?<![\w.-])(?:{homes})(?![\w-])")
    # A host that is called "torch" gives nothing away, and masking it would spoil the report.
    common = {word for name in report._versions for word in (name, *name.split("-"))} | {"", "python", "cuda", "gpu"}
    names = [re.escape(name) for name in (report._host, report._host.partition(".")[0]) if name not in common]
    host_pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(names)})(?![^\W_])")

    def mask(text: str) -> str:
        text = home_pattern.sub("~", text)
        return host_pattern.sub("HOST", text) if names else text

    return mask


def _table(rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(_inline(cell).replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "| --- " * len(rows[0]) + "|", *lines[1:]]) if rows else ""


def _inline(text: str) -> str:
    """Words that could be markup become code, since a backslash does not stop a mention or a bare link."""
    return " ".join(_code(word) if _MARKUP.search(word) else word for word in printable(text).split(" "))


def _code(word: str) -> str:
    ticks = _ticks(word, 1)
    return f"`{word}`" if len(ticks) == 1 else f"{ticks} {word} {ticks}"


def _fenced(lines: Iterable[str]) -> str:
    text = "\n".join(map(printable, lines))
    return text and f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _ticks(text: str, least: int) -> str:
    """A run of backticks that nothing in the text can close."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
