"""Declared requirements, as they apply to the checked interpreter."""

import re
from functools import cache, cached_property

from packaging.requirements import Requirement

from envcheck._packages.distributions import Distribution, Distributions
from envcheck._rules import dotted, is_met, split_requirement
from envcheck._system.interpreter import Interpreter

_IMPLEMENTATIONS = {"cpython": "CPython", "pypy": "PyPy"}


class Requirements:
    def __init__(self, interpreter: Interpreter, distributions: Distributions) -> None:
        self._distributions = distributions
        self.of, self._applies = cache(self._applying), cache(self._evaluate)
        self._environment = {
            "python_version": dotted(interpreter.version[:2]),
            "python_full_version": dotted(interpreter.version),
            "implementation_name": interpreter.implementation,
            "platform_python_implementation": _IMPLEMENTATIONS.get(interpreter.implementation, ""),
            "sys_platform": interpreter.platform,
            "platform_system": interpreter.system,
            "os_name": "nt" if interpreter.platform == "win32" else "posix",
            "extra": "",
        }
        # An image may be for another processor than the host's, and the names of extension modules tell which.
        if machine := re.search(r"-(x86_64|aarch64|ppc64le|s390x)-linux|-win_(amd64|arm64)", interpreter.suffixes[0]):
            self._environment["platform_machine"] = machine[1] or machine[2].upper()

    def _applying(self, distribution: Distribution) -> list[str]:
        parts = (line.partition(";") for line in distribution.requires)
        return [text.strip() for text, _, marker in parts if not marker or self._applies(marker)]

    def declared(self, distribution: Distribution) -> dict[str, str]:
        """The range that it asks of each distribution."""
        return dict(map(split_requirement, self.of(distribution)))

    @cached_property
    def unmet_in(self) -> set[str]:
        """The top-level modules whose version checks are worth reading exactly: some requirement is not met."""
        installed = self._distributions.by_name
        ranges = ((each, *pair) for each in installed.values() for pair in self.declared(each).items())
        unmet = (each for each, name, span in ranges if name in installed and not is_met(installed[name].version, span))
        return {top for each in unmet for top in each.modules}

    def _evaluate(self, marker: str) -> bool:
        try:
            parsed = Requirement(f"name;{marker}").marker
            return parsed is None or parsed.evaluate(self._environment)
        except (ValueError, RecursionError):
            return False
