"""Which releases of a well-known package have a module, a name, an attribute or a keyword: constraints/history/.

tools/history.py writes the files. A file's first line lists the releases that were read, each with `@` and its year.
Every other line holds a scope, the indexes of the first and last of those releases that have its names, `!` before each
run of releases that were imported and proved to lack them, `>` and the module that the names moved to, and the names. A
scope is a module, `Class.` for attributes, `*.` for those of the package's base classes, or `function()` for keywords.
A field of the instances ends in `=`.
"""

import functools
import re
from pathlib import Path
from typing import Optional

from packaging.version import Version

from envcheck._record import Record
from envcheck._rules.tables import CONSTRAINTS
from envcheck._rules.versions import is_met
from envcheck._snapshot import Cause, MissingAttribute, MissingModule, MissingName, WrongCall


class Span(Record):
    package: str
    scope: str
    wanted: str  # The releases that have the name, as a specifier.
    before: Optional[str] = None  # A release that does not have it yet.
    last_year: str = ""  # When the last release that has it came out.
    moved_to: Optional[str] = None
    is_field: bool = False

    @property
    def is_addition(self) -> bool:
        return "<" not in self.wanted


@functools.cache
def _files(only: str = "") -> dict[str, str]:
    paths = sorted(Path(CONSTRAINTS, "history").glob("*.txt"))
    return {path.stem: path.read_text("utf-8") for path in paths if only in ("", path.stem)}


@functools.cache
def _rows_of(package: str, scope: str) -> list[list[str]]:
    return [part.partition("\n")[0].split() for part in _files(package).get(package, "").split(f"\n{scope} ")[1:]]


def is_measured_absent(package: str, version: Optional[str], scope: str, name: str) -> bool:
    """A proof: another release has the name, and this one, or the measured ones on both sides of it, refused it."""
    text = _files(package).get(package, "")
    # A pre-release, or a build with another local label than PyTorch's own, may come from any commit.
    plain = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})*(?:\.post\d{1,9})?)(?:\+(?:cpu|cu\d+))?", version or "", re.ASCII)
    row = next((words for words in _rows_of(package, scope) if name in words[1:]), None)
    if not (plain and row):
        return False
    releases = [Version(each.partition("@")[0]) for each in text[: text.index("\n")].split()[1:]]
    runs = re.findall(r"!(\d+)-(\d+)", row[0])
    return any(releases[int(first)] <= Version(plain[1]) <= releases[int(last)] for first, last in runs)


def spans_of(scope: str, name: str, only: str = "") -> list[Span]:
    """`scope` is a regular expression, and `only` a package."""
    row = re.compile(rf"^({scope}) (\d+)-(\d+)[!\d-]*(?:>(\S+))?(?: \S+)*? {re.escape(name)}(=?)(?!\S)", re.MULTILINE)
    spans = []
    for package, text in _files(only).items():
        releases, _, years = zip(*(each.partition("@") for each in text[: text.index("\n")].split()[1:]))
        for found in row.finditer(text) if f" {name}" in text else ():
            first, last = int(found[2]), int(found[3])
            bounds = [f">={releases[first]}"] * (first > 0) + [f"<={releases[last]}"] * (last < len(releases) - 1)
            before = releases[first - 1] if first else None
            spans.append(Span(package, found[1], ",".join(bounds), before, years[last], found[4], bool(found[5])))
    return spans


def span_in(module: str, name: str) -> Optional[Span]:
    return next(iter(spans_of(re.escape(module), name)), None)


def has_names(module: str) -> bool:
    return any(f"\n{module} " in text for text in _files().values())


def new_home(span: Span, module: str) -> Optional[str]:
    """Where a name has moved to or, for a module that is gone, where the longest row of its names has."""
    moves = re.findall(rf"\n{re.escape(module)} [!\d-]+>(\S+)(.*)", _files(span.package)[span.package])
    return max(moves, key=lambda move: move[1].count(" "))[0] if moves else span.moved_to


def releases_with(cause: Cause, package: str, version: Optional[str], in_any_class: bool = False) -> Optional[Span]:
    """The releases of the package that have what this one was seen to lack."""
    if not isinstance(cause, (MissingModule, MissingName)):
        return None
    owner, _, name = cause.name.rpartition(".")
    if isinstance(cause, WrongCall):
        scopes, name = [rf"\w+\.{re.escape(name)}\(\)" if in_any_class else re.escape(f"{cause.name}()")], cause.keyword
    else:
        scopes = [*map(re.escape, [f"{owner}.", "*."] if isinstance(cause, MissingAttribute) else [owner])]
    spans = (span for scope in scopes for span in spans_of(scope, name, package)) if name else ()
    return next((span for span in spans if not (version and is_met(version, span.wanted))), None)
