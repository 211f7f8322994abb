"""One fault, in the user's words, with its proof and its fixes."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Optional

from envcheck._record import Record
from envcheck._snapshot import Fault, Location

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Fix:
    """One way out. A package in both `uninstall` and `install` is to be reinstalled."""

    summary: str = ""
    install: tuple[str, ...] = ()
    uninstall: tuple[str, ...] = ()
    index: Optional[str] = None
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    subjects: tuple[str, ...] = ()
    breaks: tuple[str, ...] = ()
    symptom: Optional[str] = None
    evidence: tuple[str, ...] = ()
    location: Optional[Location] = None
    fixes: tuple[Fix, ...] = ()
    sources: tuple[str, ...] = ()


class Claim(Record):
    """A finding about one victim, as a check makes it: before scope, ignores and merging."""

    finding: Finding
    victim: Optional[str] = None  # The distribution that suffers; None for the machine or an argument.
    cause: Optional[str] = None  # Claims with the same cause become one finding.
    from_table: bool = False  # It gives way to a claim about the same parties that was read from their files.
    asked: bool = False  # An argument names what fails, so it is always in scope.
    faults: tuple[Fault, ...] = ()  # The facts that it puts into words, if it was read from the files.
    trial: str = ""  # Code that runs without an error if the claim is wrong.

    def changed(self, **fields: Any) -> "Claim":
        """With those fields of its finding replaced."""
        return replace(self, finding=replace(self.finding, **fields))

    def with_evidence(self, *lines: str) -> "Claim":
        return self.changed(evidence=(*self.finding.evidence, *lines))
