"""The stack as a drawing needs it: parts in layers, and the parts that a finding lies between."""

from envcheck._record import Record
from envcheck._report.findings import Finding

# The fact that these faults are measured against, which their subjects leave unsaid.
IMPLIED_FACTS = {
    "wrong-python": "python.version",
    "wrong-architecture": "cpu.arch",
    "wrong-libc": "os.libc",
    "cpu-level": "cpu.flags",
    "page-size": "cpu.page_size",
    "executable-stack": "os.glibc",
}


class Part(Record):
    label: str
    names: tuple[str, ...]  # What findings call it.

    def is_party_to(self, finding: Finding) -> bool:
        implied = IMPLIED_FACTS.get(finding.rule, "").partition(".")[0]
        return any(name in finding.subjects or name == implied for name in self.names)


class Layer(Record):
    name: str
    parts: tuple[Part, ...]
