"""Keeps the fixes of a diagnosis to those that suit the system which the log comes from."""

import re
from dataclasses import replace

from envcheck._explain.scan import Scan
from envcheck._record import Record
from envcheck._report import Finding, Fix
from envcheck._rules.tables import rows


class Platform(Record):
    """A row of constraints/tables/platforms.toml."""

    marks: str
    unfit: str
    instead: str


def suited(finding: Finding, scan: Scan) -> Finding:
    for row in rows("platforms", "platform", Platform):
        kept = [fix for fix in finding.fixes if not any(re.search(row.unfit, text) for text in _texts(fix))]
        if len(kept) < len(finding.fixes) and scan.mentions(re.compile(row.marks, re.IGNORECASE)):
            finding = replace(finding, fixes=tuple(kept) or (Fix(row.instead),))
    return finding


def _texts(fix: Fix) -> tuple[str, ...]:
    return (fix.summary, *fix.install, *fix.uninstall, fix.index or "", *fix.env, *fix.env.values())
