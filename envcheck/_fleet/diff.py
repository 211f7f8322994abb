"""What differs between two snapshots, and which findings depend on it."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Optional

from envcheck._fleet.nodes import impersonal
from envcheck._pipeline import judge
from envcheck._record import Record
from envcheck._report import IMPLIED_FACTS, Finding, Report
from envcheck._request import Request
from envcheck._snapshot import Snapshot

Path = tuple[str, ...]
_MACHINE = ("python", "os", "cpu", "memory", "toolchain", "driver", "gpu", "env")
_FOLLOWING = ("faults", "libraries", "gpu_code", "imports")  # What follows from the files of a package.
_VERSION = ("version", "allowed")
_BUILD = (*_VERSION, "variant", "cuda", "rocm", "via")
_SETS = ("flags", "requires", "modules", "tags", "missing_files")


class Difference(Record):
    fact: str
    a: Optional[str]  # None where that side lacks it, or does not know it. Of a set, what only that side has.
    b: Optional[str]
    findings: tuple[str, ...] = ()  # The ids of the findings that depend on it.


class Judged:
    """A snapshot with its report."""

    def __init__(self, snapshot: Snapshot, request: Request) -> None:
        self.snapshot = snapshot
        self.request = request
        self.report: Report = judge([snapshot], request)

    @cached_property
    def facts(self) -> dict[Path, Any]:
        """As a flat table, in which the same fact of two machines has the same key."""
        data = impersonal(self._anywhere(self.snapshot.to_json(), in_json=True))
        for card in data.get("gpu", ()):
            card.pop("uuid", None)
        data["memory"] = {name: f"{size >> 30} GiB" for name, size in data.get("memory", {}).items()}
        data["packages"] = {entry.pop("name"): {"version": "installed", **entry} for entry in data.get("packages", ())}
        data["imports"] = {module: frozenset(needs) for module, needs in data.get("imports", {}).items() if needs}
        data["skipped"] = {entry["what"]: entry["why"] for entry in data.get("skipped", ())}
        faults, libraries, code = (data.pop(section, ()) for section in ("faults", "libraries", "gpu_code"))
        facts = dict(_flat(data, ()))
        for cause in (fault["cause"] for fault in faults):
            needer, provider = cause["needer"], cause.get("provider", {})
            lack = cause.get("wanted") or [cause.get("name") or cause.get("needed") or cause.get("lacks")]
            outcome = [provider.get("path"), provider.get("via")] if provider else lack[:1]
            path = ("faults", needer.get("package", needer["path"]), cause.get("rule", cause["kind"]))
            facts.setdefault(path, " from ".join(filter(None, outcome)) or needer["path"])
        for library in libraries:
            needs = [library["arch"], *library.get("needed", ()), *library.get("versions", ())]
            facts["libraries", library["file"].get("package", "system"), library["file"]["path"]] = frozenset(needs)
        for binary in code:
            targets = [target for kernels in binary.get("kernels", ()) for target in kernels["targets"]]
            late = [f"{library['name']} {library['state']}" for library in binary.get("late", ())]
            facts["gpu_code", binary.get("package", "system"), binary["path"]] = frozenset([*targets, *late])
        return facts

    @cached_property
    def findings(self) -> dict[tuple[str, ...], Finding]:
        """Errors and warnings, under a key that is the same wherever the environment lies."""
        return {
            (finding.severity, finding.rule, self._anywhere(finding.message)): finding
            for finding in (*self.report.errors, *self.report.warnings)
        }

    def findings_not_in(self, other: "Judged") -> list[Finding]:
        return [finding for key, finding in self.findings.items() if key not in other.findings]

    def _anywhere(self, text: str, in_json: bool = False) -> str:
        """With the environment's folder spelled $PREFIX."""
        prefix = (self.snapshot.python.prefix or "").rstrip("/")
        pattern = re.escape(json.dumps(prefix)[1:-1] if in_json else prefix)
        return re.sub(rf"(?<![\w./-]){pattern}(?=/|\\\\)", "$PREFIX", text) if prefix else text


def differences(a: Judged, b: Judged) -> list[Difference]:
    """First those that an error of just one side depends on, then those behind a warning, then the rest."""
    paths = [path for path in {**a.facts, **b.facts} if a.facts.get(path) != b.facts.get(path)]
    changed = {path[1] for path in paths if path[0] == "packages" and path[2] in _BUILD}
    sides = [(own, other, only) for own, other in ((a, b), (b, a)) if (only := own.findings_not_in(other))]
    ranked = []
    for path in paths:
        if _goes_without_saying(path, changed, a, b):
            continue
        behind = [finding for side in sides for finding in _depending(path, *side)]
        name = ".".join(path[:2] if path[0] == "packages" and path[2] == "version" else path)
        rules = tuple(dict.fromkeys(finding.rule for finding in behind))
        weight = (all(finding.severity != "error" for finding in behind), not behind)
        rank = (*weight, path[0] in _FOLLOWING, path[0] not in _MACHINE, name)
        ranked.append((rank, Difference(name, *_values(a.facts.get(path), b.facts.get(path)), rules)))
    return [difference for _, difference in sorted(ranked, key=lambda entry: entry[0])]


def _goes_without_saying(path: Path, changed: set[str], a: Judged, b: Judged) -> bool:
    """Another release of a package has other files, and loads other things."""
    section = path[0]
    if section == "packages" and path[1] in changed:
        on_both = path[1] in a.snapshot.by_name and path[1] in b.snapshot.by_name
        return path[2] not in (_BUILD if on_both else _VERSION)
    if section not in _FOLLOWING or not changed:
        return False
    return section == "imports" or path[1] in changed or path not in a.facts or path not in b.facts


def _values(a: Any, b: Any) -> tuple[Optional[str], Optional[str]]:
    if isinstance(a, frozenset) and isinstance(b, frozenset):
        a, b = a - b, b - a

    def spelled(value: Any) -> Optional[str]:
        if isinstance(value, (list, frozenset)):
            return ", ".join(map(str, value if isinstance(value, list) else sorted(value))) or None
        return value if value is None or isinstance(value, str) else json.dumps(value)

    return spelled(a), spelled(b)


def _depending(path: Path, own: Judged, other: Judged, findings: list[Finding]) -> list[Finding]:
    """A fact of the machine is tried: the finding depends on it if it goes once the fact is as on the other side."""
    if path[0] not in _MACHINE:
        party = path[1] if path[0] in ("packages", "faults", "gpu_code", "models") else None
        return [finding for finding in findings if party in finding.subjects]
    left = judge([_with_fact_of(other.snapshot, own.snapshot, path)], own.request).findings
    kept = {(finding.severity, finding.rule, finding.subjects) for finding in left}
    return [f for f in findings if (f.severity, f.rule, f.subjects) not in kept or _resolved_with(f, path)]


def _with_fact_of(donor: Snapshot, snapshot: Snapshot, path: Path) -> Snapshot:
    section = path[0]
    value = getattr(donor, section)
    if section == "env":
        value = {name: text for name, text in snapshot.env.items() if name != path[1]}
        value.update({path[1]: donor.env[path[1]]} if path[1] in donor.env else {})
    elif section not in ("gpu", "driver"):  # The facts of these two make sense only together.
        value = replace(getattr(snapshot, section), **{path[1]: getattr(value, path[1])})
    return replace(snapshot, **{section: value})


def _resolved_with(finding: Finding, path: Path) -> bool:
    """What the loader made of a fact is settled when the snapshot is taken, so judging again would not show it."""
    if path[0] == "env":
        return any(path[1] in text for text in (finding.message, *finding.evidence))
    marks = {("os", "glibc"): "GLIBC_", ("os", "glibcxx"): "GLIBCXX_"}
    if path in marks and finding.rule == "missing-version":
        return marks[path[0], path[1]] in (finding.symptom or "")
    return IMPLIED_FACTS.get(finding.rule) == ".".join(path)


def _flat(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = {str(item.get("path", index)): item for index, item in enumerate(value)}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(item, (*path, key))
    elif isinstance(value, list) and path[-1] in _SETS:
        yield path, frozenset(map(str, value))
    elif value != []:
        yield path, value
