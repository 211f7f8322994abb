"""The platform that a file is read for, and the environment markers that hold on it."""

import os
import platform
import re
import sys
import sysconfig
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Optional

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier

from envcheck._formats.text import read_text
from envcheck._rules import dotted, marker_values, release, rows, satisfies
from envcheck._snapshot import Cpu, Location, Os, normalise
from envcheck._sources.locks.entries import from_poetry, unreadable
from envcheck._sources.target import SYS_PLATFORMS, Machine, Target

_MACHINES = {("windows", "x86_64"): "AMD64", ("windows", "aarch64"): "ARM64", ("macos", "aarch64"): "arm64"}
_EXTRA = re.compile(
    r"""extra *([=!])= *['"]([\w.-]*)['"]|['"]([\w.-]*)['"] +(not +)?in +(?:extras|dependency_groups)"""
)


@dataclass
class Platform:
    os: Os
    cpu: Cpu
    python: str
    stated_python: Optional[str]  # None if `python` is only a guess.
    left_out: bool = False  # Whether a marker excluded anything.
    requires_python: str = ""
    _answers: dict[tuple[str, str], bool] = field(default_factory=dict)  # By marker and Python.

    def __str__(self) -> str:
        return f"{self.os.name} {self.cpu.arch}{' with musl' * (self.os.libc == 'musl')}"

    def applies(self, marker: str, place: Location, extras: Collection[str] = ()) -> bool:
        def decide(match: re.Match[str]) -> str:
            # `packaging` takes one extra at a time, so each test of one is replaced by its answer.
            chosen = normalise(match[2] or match[3] or "") in extras
            return 'os_name != ""' if chosen != (match[1] == "!" or bool(match[4])) else 'os_name == ""'

        if not marker:
            return True
        decided = _EXTRA.sub(decide, marker)
        if (key := (decided, self.python)) not in self._answers:
            try:
                self._answers[key] = Marker(decided).evaluate(self._variables())
            except (ValueError, KeyError):
                raise unreadable(place, marker, "is not a marker that can be evaluated") from None
        self.left_out |= decided == marker and not self._answers[key]
        return self._answers[key]

    def prefer(self, requires_python: str) -> None:
        """Where no Python is stated, take the nearest to this one that a file accepts."""
        self.python, self.requires_python = self.stated_python or _nearest_python(requires_python), requires_python

    @property
    def others(self) -> list[str]:
        """The other Pythons that the file accepts, oldest first."""
        pythons = (each for each in rows("locks", "pythons", str) if release(each) != release(self.python)[:2])
        return [python for python in pythons if allows(self.requires_python, python)]

    def settle(self, python: str) -> Optional[str]:
        """Take the Python that a file would install, if the text starts with a version."""
        found = re.match(r"3\.\d+(\.\d+)?", python)
        self.python = found[0] if found else self.python
        return found[0] if found else None

    def _variables(self) -> dict[str, str]:
        version = (*release(self.python), 99)[:3]  # A minor version stands for its latest patch.
        return marker_values(version, SYS_PLATFORMS[self.os.name or "linux"]) | {
            "platform_machine": _MACHINES.get((self.os.name or "", self.cpu.arch or ""), self.cpu.arch or ""),
            "platform_release": dotted(release(self.os.version)) or "99",
            "platform_version": "",
            "implementation_version": dotted(version),
        }


def platform_for(target: Optional[Target], path: str) -> Platform:
    """What the target does not say is taken from this machine, as an installer would."""
    machine = target.machine if target else Machine()
    here = Os({"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux"))  # type: ignore[arg-type]
    here = replace(here, libc="musl") if "musl" in EXTENSION_SUFFIXES[0] else here
    # Windows on ARM also runs a Python for x86, which takes that processor's wheels.
    processor = sysconfig.get_platform().rpartition("-")[2] if here.name == "windows" else platform.machine().lower()
    arch = {"amd64": "x86_64", "arm64": "aarch64", "win32": "i686"}.get(processor, processor)
    if here.name == "macos" and (machine.gpu or machine.driver):
        here, arch = Os("linux"), "x86_64"
    system = replace(machine.os, name=machine.os.name or here.name) if machine.os else here
    stated = (machine.python and machine.python.version) or _pinned_python(path)
    cpu = Cpu((machine.cpu and machine.cpu.arch) or arch)
    return Platform(system, cpu, stated or _nearest_python(""), stated)


def _pinned_python(path: str) -> Optional[str]:
    pin = os.path.join(os.path.dirname(path), ".python-version")
    found = os.path.isfile(pin) and re.search(r"^[a-z@-]*(3\.\d{1,2}(\.\d{1,2})?)\b", read_text(pin), re.M)
    return found[1] if found else None


def _nearest_python(requires_python: str) -> str:
    running = sys.version_info.minor
    candidates = (f"3.{minor}" for minor in sorted(range(6, 20), key=lambda minor: abs(minor - running)))
    return next((python for python in candidates if allows(requires_python, python)), f"3.{running}")


def allows(pythons: str, python: str) -> bool:
    patches = [python] if len(release(python)) > 2 else [f"{python}.{patch}" for patch in range(30)]
    try:
        return any(satisfies(version, from_poetry(pythons)) for version in patches)
    except InvalidSpecifier:
        return True
