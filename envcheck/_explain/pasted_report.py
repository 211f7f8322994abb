"""Reads back envcheck's own report, as Markdown or as text."""

import re
from collections.abc import Collection

from envcheck._report import SEVERITIES, Finding, Fix
from envcheck._snapshot import Snapshot
from envcheck._sources.logs.search import Block, Pattern

_MOST_FINDINGS = 100
_HEADING = r"(?:#{1,4}[ ])?(?P<severity>error|warning|note)\[`?(?P<rule>[\w.-]{1,80})`?\]:[ ](?P<message>[^\n]{1,1000})"
_END = r"(?:#{1,4}[ ])?(?:error|warning|note)\[|(?:-[ ])?(?:not checked|could not verify):|\d{1,9} errors?,|No problems"
_FINDING = Pattern(rf"^{_HEADING}(?P<rows>(?:\n(?!{_END})[^\n]{{1,1000}}){{0,60}})")
_ROW = re.compile(r"^(at|breaks|because|symptom|fix|or|sources)  ", re.MULTILINE)


class PastedReport:
    def __init__(self) -> None:
        self._found: dict[tuple[str, str], tuple[str, str]] = {}

    def read(self, block: Block) -> None:
        for match in _FINDING.find(block):
            if len(self._found) < _MOST_FINDINGS:
                message = match["message"].replace("`", "")
                self._found[match["rule"].lower(), message] = match["severity"].lower(), match["rows"]

    def findings(self, ids: Collection[str], snapshot: Snapshot) -> list[Finding]:
        """Compilers print such headings too, so only known ids count."""
        return [_finding(*key, *rest, snapshot) for key, rest in self._found.items() if key[0] in ids]


def _finding(rule: str, message: str, severity: str, text: str, snapshot: Snapshot) -> Finding:
    parts = _ROW.split(text)[1:]
    rows = [(label, lines.strip().split("\n")) for label, lines in zip(parts[::2], parts[1::2])]
    single, fixes = dict(rows), ("; ".join(lines) for label, lines in rows if label in ("fix", "or"))
    words = re.findall(r"[\w.-]*\w", message)
    return Finding(
        rule,
        next(each for each in SEVERITIES if each == severity),
        message,
        tuple(dict.fromkeys(word for word in words if word in snapshot.by_name or word == "driver")),
        breaks=tuple(re.findall(r"(?:^import|,) ([\w.]+)", single.get("breaks", [""])[0])),
        symptom=single.get("symptom", [""])[0] or None,
        evidence=(*single.get("because", ()), "the pasted report says so"),
        # A stranger may have written the commands, so they stay words and never become a fix's `install`.
        fixes=tuple(Fix(f"unverified, from the report: {fix}") for fix in fixes),
    )
