"""The error texts in constraints/symptoms/, and the findings that they make."""

import functools
import os
import re
from dataclasses import replace
from ntpath import basename
from typing import Literal, Optional

from envcheck._checks.gpu.cards import label
from envcheck._explain.matches import LogMatch
from envcheck._formats.text import read_toml
from envcheck._record import Record
from envcheck._report import Finding, Fix, Severity, some
from envcheck._rules import CONSTRAINTS, features, fill, fill_known, span_in, split_requirement
from envcheck._rules.files import PLACEHOLDER, Rule, toml_files
from envcheck._rules.suppliers import distribution_of, is_published, system_fixes, system_part
from envcheck._snapshot import Snapshot, decode
from envcheck._sources.logs.dumps import distribution_named
from envcheck._sources.logs.search import Pattern

_DISTINCTIVE = 24  # A symptom that is shorter, such as "Segmentation fault", proves nothing by itself.


class Symptom(Record):
    id: str
    patterns: tuple[str, ...]
    example: str
    sources: tuple[str, ...]
    message: str = ""
    subjects: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    near: Optional[str] = None  # What the text around a match must hold too.
    unless: Optional[str] = None  # What that text must not hold.
    in_build: bool = False  # It counts only in the output of a package's failed build.
    kind_in: Optional[str] = None  # The module whose history tells from which release on the group `kind` exists.
    system_file: str = ""  # The header or library whose row in system_parts.toml gives the fixes, if it has one.
    frame: Optional[str] = None  # What the path of the traceback's last frame must hold.
    severity: Severity = "error"
    # A general text gives way to a cause on the same line, a consequence to both anywhere, and a fallback to all.
    kind: Literal["cause", "general", "consequence", "fallback", "harmless", "program"] = "cause"
    advisory: bool = False  # The program goes on after printing it.
    reader: Optional[str] = None  # In place of `message`: a module of this package, and its function.

    @functools.cached_property
    def compiled(self) -> list[Pattern]:
        return [*map(Pattern, self.patterns)]

    def fits(self, match: LogMatch) -> bool:
        if (self.kind == "general" and match.in_chatter) or (self.in_build and match.built is None):
            return False
        if self.unless and re.search(self.unless, match.surroundings, re.IGNORECASE):
            return False
        if self.frame and not (match.frames and re.search(self.frame, match.frames[-1].path)):
            return False
        return not self.near or bool(re.search(self.near, match.surroundings, re.IGNORECASE))


class SymptomFile(Record):
    format: Literal[1]
    symptom: tuple[Symptom, ...]


@functools.cache
def load_symptoms() -> tuple[Symptom, ...]:
    files = [decode(SymptomFile, read_toml(path), path) for path in toml_files(os.path.join(CONSTRAINTS, "symptoms"))]
    # A feature comes first, since a general row may fit its error too.
    rows = (row for row in features() if row.patterns)
    of_features = (Symptom(r.rule, r.patterns, r.symptom, r.sources, r.message, r.subjects, r.fixes) for r in rows)
    return (*of_features, *(symptom for file in files for symptom in file.symptom))


def pattern_of(symptom: str) -> str:
    """For a rule's or a check's `symptom`, without the exception's class; blanks and `...` stand for any text."""
    text = re.sub(r"^[\w.]*(?:Error|Exception|Warning): ", "", PLACEHOLDER.sub("...", symptom))
    pieces = (re.sub(r"([^\w\s])", r"\\\1", " ".join(piece.split())) for piece in text.split("..."))
    return ".{0,200}?".join(filter(None, pieces)) or "(?!)"


def symptom_of(rule: Rule) -> Symptom:
    """For a rule of the user's, where no facts can decide it. What it quotes of them is left out."""
    file, packages = rule.file, tuple(dict.fromkeys(path[1] for path in rule.paths if path[0] == "packages"))
    is_distinctive = len(file.symptom or "") >= _DISTINCTIVE and not file.withdrawn
    message, patterns = PLACEHOLDER.sub("", file.summary), (pattern_of(file.symptom or ""),) * is_distinctive
    fixes = tuple(fix for fix in file.fixes if not PLACEHOLDER.search(repr((fix.summary, fix.install))))
    return Symptom(rule.id, patterns, "", file.sources, message, packages + file.subjects, fixes, "|".join(packages))


def worded(symptom: Symptom, match: LogMatch, snapshot: Snapshot) -> Finding:
    """The blanks in a symptom's texts stand for the groups of its pattern, and for a few facts."""
    file = fill(symptom.system_file, match.groups)
    values = {
        "supplier": part.name if (part := system_part(file)) else None,
        "needer": match.needer(symptom.subjects),
        "provider": distribution_of(match.groups.get("module", "")),
        "launcher": match.launcher,
        "gpu": some(map(label, snapshot.gpu or ())),
        "driver": snapshot.driver.version and f"driver {snapshot.driver.version}",
        **{name: _spelled(name, value) for name, value in match.groups.items()},
        "binary": match.binary and basename(match.binary),
    }
    values["culprit"] = values.get("package") or values["needer"]

    def named(texts: tuple[str, ...]) -> tuple[str, ...]:
        """A name that was read from a path may be a stranger's package on the index."""
        safe = (text for text in texts if text[0] != "{" or is_published(split_requirement(fill(text, values))[0]))
        return fill_known(tuple(safe), values)

    fixes = (
        replace(fix, summary=fill(fix.summary, values), install=named(fix.install), uninstall=named(fix.uninstall))
        for fix in symptom.fixes
    )
    span = span_in(symptom.kind_in, match.groups.get("kind", "?").replace("-", "_")) if symptom.kind_in else None
    upgrade = [Fix(install=(span.package + span.wanted,))] if span and span.is_addition else []
    message = re.sub(r" +(?=[ ,:)]|$)", "", fill(symptom.message, values))
    useful = tuple(fix for fix in (*upgrade, *system_fixes(file), *fixes) if fix != Fix())
    return Finding(symptom.id, symptom.severity, message, fill_known(symptom.subjects, values), fixes=useful)


def _spelled(group: str, value: str) -> str:
    if group in ("package", "other"):
        return distribution_named(value)
    if group == "cuda" and re.fullmatch(r"\d{4,5}", value):  # As CUDA's API counts: 12080 is 12.8.
        return f"{int(value) // 1000}.{int(value) % 1000 // 10}"
    return value.replace(", ", ".") if re.fullmatch(r"\d+(, \d+)+", value) else value
