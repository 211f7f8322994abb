"""What the engine knows of an environment without evaluating anything: owners, versions and the text of modules."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable
from dataclasses import replace

from envcheck._packages.distributions import Distribution, Distributions
from envcheck._packages.requirements import Requirements
from envcheck._python import scanner
from envcheck._python.finder import Finder, Spec
from envcheck._rules.loading import Loading, dropped_from_python, known_names, loading_rows
from envcheck._rules.versions import dotted, satisfies
from envcheck._snapshot.faults import Fault
from envcheck._snapshot.linking import File
from envcheck._snapshot.packages import normalise
from envcheck._system import System
from envcheck._system.interpreter import Interpreter


class Scans:
    """What the scanner says of each module, read once and remembered between runs."""

    def __init__(self, system: System, finder: Finder, version: tuple[int, ...]) -> None:
        self._system = system
        self._finder = finder
        self._dropped = {each for name in dropped_from_python(version) for each in (name, name.partition(".")[0])}
        self._names: dict[str, frozenset[str]] = {}

    def of(self, spec: Spec) -> scanner.Scan:
        def compute() -> scanner.Scan:
            return scanner.scan(self._read(spec), spec.top, self._finder.standard_names, self._dropped)

        return scanner.Scan(*self._system.memo("scan", spec.path, compute))

    def plain_names(self, spec: Spec) -> frozenset[str]:
        if spec.path not in self._names:
            names = self._system.memo("names", spec.path, lambda: scanner.plain_names(self._read(spec)))
            self._names[spec.path] = frozenset(names.split())
        return self._names[spec.path]

    def exports(self, spec: Spec) -> scanner.Exports:
        return scanner.Exports(*self._system.memo("exports", spec.path, lambda: scanner.exports(self._read(spec))))

    def _read(self, spec: Spec) -> bytes:
        return self._system.read(spec.path) or b""


class Installed:
    def __init__(self, system: System, interpreter: Interpreter, distributions: Distributions) -> None:
        self.system = system
        self.interpreter = interpreter
        self.distributions = distributions
        self.finder = Finder(system, interpreter)
        self.scans = Scans(system, self.finder, interpreter.version)
        self.requirements = Requirements(interpreter, distributions)
        self.sources_run: dict[str, dict[str, None]] = {}  # The paths of each top-level package's imported modules.
        self.deferred: dict[Fault, None] = {}  # Faults that let the import go on.
        self.asked_versions: set[str] = set()  # Distributions whose version some module reads.
        self._sites = tuple(folder + os.sep for folder in interpreter.sites)
        self._matches: dict[tuple[bytes, str], bool] = {}

    def owner(self, spec: Spec) -> Distribution | None:
        return self.distributions.owner(spec.path) or self.distributions.editable(spec.top)

    def is_library(self, spec: Spec) -> bool:
        """Whether it was installed, and is not the user's own source."""
        if spec.path.startswith(self._sites):
            return True
        owner = self.distributions.owner(spec.path)
        # A build leaves an .egg-info in the project's own folder.
        return owner is not None and (not owner.info.endswith(".egg-info") or owner.folder.endswith("-packages"))

    def are_together(self, one: Spec, other: Spec) -> bool:
        """Whether two modules are released as one."""
        owner = self.owner(one)
        return owner is self.owner(other) and (owner is not None or one.top == other.top)

    def source(self, spec: Spec) -> str:
        try:
            return self.system.source(spec.path, watch=not self.is_library(spec))
        except SyntaxError:
            return ""

    def subclass_may_define(self, spec: Spec, cls: str, name: str) -> bool:
        """Whether a module of the class's package both names the class as a base and gives something the attribute."""
        owner = self.owner(spec)
        listed = self.distributions.record(owner) if owner else ()
        modules = (path for path in listed if path.endswith(".py") and "/test" not in path)
        paths = [os.path.join(owner.folder, path) for path in modules if owner]
        derives = rb"\nclass \w+\([^)]*\b%b\b" % cls.encode()
        defines = rb"def %b\( | \.%b *[:=][^=] | __getattr__" % (name.encode(), name.encode())
        return not paths or any(self.has(derives, path) and self.has(defines, path) for path in paths)

    def file(self, spec: Spec) -> File:
        owner = self.owner(spec)
        folder = next((folder for folder in self.finder.path if spec.path.startswith(folder + os.sep)), "")
        return File(spec.path, owner.name if owner else None, self.interpreter.via(folder))

    def rows_for(self, spec: Spec) -> list[Loading]:
        candidates = loading_rows().get(spec.name, ())
        owner = self.owner(spec) if candidates else None
        version = owner.version if owner else None
        return [row for row in candidates if not row.versions or satisfies(version, row.versions)]

    def is_listed(self, spec: Spec, name: str) -> bool | None:
        """Whether the module has the name by the table of names; None if the table does not say."""
        if not (row := known_names().get((spec.name, name))):
            return None
        if row.package == "python":
            return satisfies(dotted(self.interpreter.version), row.exist_in)
        owner = self.owner(spec)
        return satisfies(owner.version, row.exist_in) if owner and owner.name == row.package else None

    def version_of_module(self, name: str) -> str | None:
        spec = self.finder.find(name)
        owner = self.owner(spec) if spec and spec.kind not in ("opaque", "standard") else None
        is_main = owner and name.replace(".", "/") in (*owner.modules[:1], *owner.contents["roots"][:1])
        return owner.version if owner and is_main else None

    def distribution(self, name: str) -> Distribution | None:
        self.asked_versions.add(normalise(name))
        return self.distributions.by_name.get(normalise(name))

    def defer(self, fault: Fault, symptom: str | None) -> None:
        """`symptom` is what the main use of a package that swallows the fault raises; None if nothing does."""
        cause = replace(fault.cause, symptom=symptom or fault.cause.symptom)
        self.deferred[replace(fault, cause=cause, deferred=True, main_use=symptom is not None)] = None

    def mentions(self, pattern: bytes, tops: Iterable[str], also: bytes = b"") -> bool:
        """Whether any module of these packages that has run so far has the pattern in its source, and `also`."""
        paths = (path for top in set(tops) for path in self.sources_run.get(top, ()))
        return any(self.has(pattern, path) and (not also or self.has(also, path)) for path in paths)

    def has(self, pattern: bytes, path: str) -> bool:
        """In the pattern, " | " parts alternatives that each start with literal text."""
        if (pattern, path) not in self._matches:
            source = self.system.read(path) or b""
            found = any(start in source and part.search(source) for start, part in _parts(pattern))
            self._matches[pattern, path] = found
        return self._matches[pattern, path]


@functools.lru_cache(maxsize=64)
def _parts(pattern: bytes) -> list[tuple[bytes, re.Pattern[bytes]]]:
    """Each alternative after the text that it starts with, which is several times quicker to look for."""
    parts = pattern.split(b" | ")
    return [(re.split(rb"(?!\\\.)[^\w.]", part)[0].replace(b"\\", b""), re.compile(part)) for part in parts]
