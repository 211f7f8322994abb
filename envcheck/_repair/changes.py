"""Changes to packages, and the commands that make them."""

import os
from collections.abc import Sequence
from typing import Optional

from envcheck._record import Record
from envcheck._report.commands import index_option, installer_command
from envcheck._rules import Companion, rows
from envcheck._snapshot import Package, Snapshot


class Change(Record):
    name: str
    old: Optional[Package]  # None: it is added.
    version: Optional[str]  # None: it is removed.
    index: Optional[str] = None
    by_conda: bool = False  # It is part of what conda's solver has planned.

    @property
    def reinstalls(self) -> bool:
        return self.old is not None and self.old.version == self.version

    @property
    def pin(self) -> str:
        return self.name + self.specifier

    @property
    def specifier(self) -> str:
        # ==2.6.0 is also met by 2.6.0+cpu.
        exact = self.old and build_label(self.old.version) and not build_label(self.version)
        return f"{'===' if exact else '=='}{self.version}"

    @property
    def loses_build(self) -> bool:
        """Whether the CPU, CUDA or ROCm build that the user chose gives way to another."""
        if not (self.old and self.version):
            return False
        old, new = build_label(self.old.version), build_label(self.version)
        return old != new if old else new == "cpu" and self.old.variant not in (None, "cpu")

    def __str__(self) -> str:
        if self.old is None:
            return f"add        {self.name} {self.version}"
        if self.version is None or self.reinstalls:
            return f"{'reinstall' if self.version else 'remove':<10} {self.old}"
        return f"change     {self.old} to {self.version}" + (" (another build)" if self.loses_build else "")


def build_label(version: Optional[str]) -> str:
    return (version or "").partition("+")[2]


def index_of(package: Package) -> Optional[str]:
    """Where builds such as this one's +cu121 are published."""
    label = build_label(package.version)
    known = (row for row in rows("pairings", "companion", Companion) if package.name in (row.name, row.host))
    return next((f"{row.index}/{label}" for row in known if row.index and label), None)


def differences(now: Snapshot, wanted: Snapshot) -> list[Change]:
    """What takes the environment's own packages from one state to the other."""
    have, want = ({p.name: p for p in snapshot.packages if not p.via} for snapshot in (now, wanted))
    changes = [Change(name, package, None) for name, package in have.items() if name not in want]
    moved = (package for name, package in want.items() if name not in have or have[name].version != package.version)
    return changes + [Change(p.name, have.get(p.name), p.version, p.index or index_of(p)) for p in moved]


def owner(snapshot: Snapshot) -> str:
    """pip or uv: the one that manages what conda does not."""
    installers = [package.installer for package in snapshot.packages]
    without_pip = snapshot.python.kind == "venv" and "pip" not in snapshot.by_name
    return "uv" if without_pip or installers.count("uv") > installers.count("pip") else "pip"


def find_links() -> list[str]:
    """uv does not read this variable of pip's, which says where the user keeps wheels."""
    return [f"--find-links={place}" for place in os.getenv("PIP_FIND_LINKS", "").split()]


def commands(changes: Sequence[Change], snapshot: Snapshot) -> list[list[str]]:
    """Removals come first, since they take shared files with them. The versions are resolved, hence --no-deps."""
    python, tool = snapshot.python.executable or "python", owner(snapshot)
    groups: dict[tuple[str, ...], list[str]] = {}
    own = (change for change in changes if not change.by_conda)
    for change in sorted(own, key=lambda change: change.version is not None):
        by_conda = change.old and change.old.installer == "conda" and not change.index
        installer = "conda" if by_conda else tool
        command = installer_command("install" if change.version else "uninstall", installer, python)
        if change.version:
            command += [] if by_conda else ["--no-deps"]
            command += ["--force-reinstall"] if change.reinstalls else []
            command += index_option(change.index, tool) if change.index else find_links() if installer == "uv" else []
        name = (change.old.conda_name if by_conda and change.old else None) or change.name
        groups.setdefault(tuple(command), []).append(name + change.specifier if change.version else name)
    return [[*command, *packages] for command, packages in groups.items()]
