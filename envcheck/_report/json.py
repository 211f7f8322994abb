"""The report as JSON; docs/schemas/report.json describes it."""

import json
from dataclasses import asdict

from envcheck._report.contents import Contents
from envcheck._version import __version__

FORMAT = 1


def render(report: Contents, *, verbose: bool = False) -> str:
    document = {
        "format": FORMAT,
        "envcheck": __version__,
        "ok": report.ok,
        "environment": report.environment,
        "findings": [asdict(finding) for finding in report.findings],
        "skipped": [asdict(skipped) for skipped in report.skipped],
        "answer": " ".join(report._answer) or None,
    }
    return json.dumps(document, indent=1) + "\n"
