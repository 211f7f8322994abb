"""The report, and one renderer a format."""

import importlib
from dataclasses import dataclass

from envcheck._report.commands import FILE, RUN, installer_command, shell
from envcheck._report.contents import IMPLIED_FACTS, Contents, Layer, Part, count, some
from envcheck._report.findings import SEVERITIES, Claim, Finding, Fix, Severity
from envcheck._snapshot import Skipped

FORMATS = ("text", "json", "markdown", "sarif", "html")


@dataclass(frozen=True, repr=False)
class Report(Contents):
    """The verdict, as `check` makes it; the constructor is private. `str(report)` is what the command prints."""

    def render(self, format: str = "text", *, verbose: bool = False) -> str:
        """As text, json, markdown, sarif or html. Notes are shown if `verbose`; JSON always has them."""
        if format not in FORMATS:
            raise ValueError(f"unknown format {format!r}; the choices are {', '.join(FORMATS)}")
        text: str = importlib.import_module(f"{__name__}.{format}").render(self, verbose=verbose)
        return text

    def to_json(self) -> str:
        return self.render("json")

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"<envcheck.Report: {len(self.errors)} errors, {len(self.warnings)} warnings>"

    def _repr_html_(self) -> str:
        from envcheck._report.html import fragment

        return fragment(self)
