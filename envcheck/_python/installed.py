"""What the engine knows of an environment without evaluating anything: owners, versions and the outlines of modules."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Optional, Union

from envcheck._formats.binary import FormatError
from envcheck._packages.distributions import Distribution, Distributions, Requirements
from envcheck._python.finder import Finder, Spec, stub_of
from envcheck._python.outline import Outline, quick, without_comments
from envcheck._rules import Loading, dotted, is_measured_absent, known_names, lacking_on, loading_rows, rows, satisfies
from envcheck._rules.loading import dropped_from_python
from envcheck._snapshot import Fault, File, Snapshot, normalise
from envcheck._system import System
from envcheck._system.interpreter import Interpreter

Offer = Mapping[str, Union[bool, int, str]]  # The facts that are known, under the names that summaries read.
_TEXT_FILES = (".pyi", ".py", ".pyx", ".pxi")


class Hardware:
    def __init__(self, offer: Optional[Callable[[Snapshot, str, Optional[str]], Offer]] = None) -> None:
        """`offer` says what a framework would find on a machine. Without it, nothing is known."""
        self._offer = offer
        self.machine: Optional[Snapshot] = None  # It is set once the cards and the builds have been collected.
        self.answers: dict[tuple[str, Optional[str]], Offer] = {}  # Those that have been given.

    def ask(self, framework: str, choice_of_cards: Optional[str]) -> Offer:
        if (question := (framework, choice_of_cards)) not in self.answers and self._offer and self.machine:
            self.answers[question] = self._offer(self.machine, *question)
        return self.answers.get(question, {})


class Scans:
    """The quick part of each module's outline, read once and remembered between runs."""

    def __init__(self, system: System, finder: Finder, python: Interpreter) -> None:
        self._system, self._finder, self._version = system, finder, python.version
        dropped = dropped_from_python(python.version, python.platform)
        self._dropped = {each for name in dropped for each in (name, name.partition(".")[0])}
        self.plain_names = functools.cache(self._plain_names)

    def of(self, spec: Spec) -> quick.Scan:
        def compute() -> quick.Scan:
            return quick.scan(self._read(spec), spec.top, self._finder.standard_names, self._dropped, self._version)

        return quick.Scan(*self._system.memo("scan", spec.path, compute))

    def _plain_names(self, spec: Spec) -> frozenset[str]:
        return frozenset(self._system.memo("names", spec.path, lambda: quick.plain_names(self._read(spec))).split())

    def exports(self, spec: Spec) -> quick.Exports:
        return quick.Exports(*self._system.memo("exports", spec.path, lambda: quick.exports(self._read(spec))))

    def _read(self, spec: Spec) -> bytes:
        return self._system.read(spec.path) or b""


class Installed:
    def __init__(self, system: System, python: Interpreter, distributions: Distributions, hardware: Hardware) -> None:
        self.system, self.interpreter, self.distributions, self.hardware = system, python, distributions, hardware
        self.finder = Finder(system, python)
        self.scans = Scans(system, self.finder, python)
        self.requirements = Requirements(python, distributions)
        self.sources_run: dict[str, dict[str, Spec]] = {}  # Each top-level package's imported modules, by path.
        self.own_tops: set[str] = set()  # The top-level modules of the program that is being followed.
        self.deferred: dict[Fault, None] = {}  # Faults that let the import go on.
        self._sites = tuple(folder + os.sep for folder in python.sites)
        self.outlines_by_path: dict[str, Outline] = {}
        self.holds = functools.cache(self._holds)
        self.spells, self.subclass_may_have = functools.cache(self._spells), functools.cache(self._subclass_may_have)

    def owner(self, spec: Spec) -> Optional[Distribution]:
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

    def outline(self, spec: Spec) -> Outline:
        if spec.path not in self.outlines_by_path:
            self.outlines_by_path[spec.path] = Outline(lambda: self.source(spec) if spec.kind == "source" else "")
        return self.outlines_by_path[spec.path]

    def sources_with(self, tops: Iterable[str], *words: str) -> Iterator[Spec]:
        """Of the modules of these packages that have run so far, those whose files hold one of the words."""
        tops = set(tops)
        self.system.asked.update(tops - self.own_tops, (f"word {word}" for word in words if tops & self.own_tops))
        specs = [spec for top in sorted(tops) for spec in self.sources_run.get(top, {}).values()]
        return (spec for spec in specs if self.holds(spec.path, *words))

    def outlines(self, tops: Iterable[str], *words: str) -> Iterator[Outline]:
        return map(self.outline, self.sources_with(tops, *words))

    def mentions(self, tops: Iterable[str], *words: str) -> bool:
        return any(outline.mentions(word) for word in words for outline in self.outlines(tops, word))

    def uses(self, tops: Iterable[str], *names: str) -> bool:
        return any(outline.uses(*names) for outline in self.outlines(tops, *names))

    def _holds(self, path: str, *words: str) -> bool:
        """Whether the bytes of a file hold one of the words. One that cannot be read may."""
        encoded = [word.encode(errors="replace") for word in words]
        try:
            with self.system.open(path, watch=False) as file:
                return any(word in chunk for chunk in file.chunks(0, file.size) for word in encoded)
        except (OSError, FormatError):
            return True

    def _files_of(self, distribution: Optional[Distribution], *endings: str) -> list[str]:
        listed = self.distributions.record(distribution) if distribution else {}
        paths = (path for path in listed if path.endswith(endings) and "/tests/" not in path)
        return [os.path.join(distribution.folder, path) for path in paths if distribution]

    def _spells(self, spec: Spec, name: str, *, exactly: bool = False, as_text: bool = False) -> bool:
        """Whether any file of the module's package has the name, in any case and with any underscores.

        With `exactly`, it must stand as it is, and in code. With `as_text`, a source must have it in quotes.
        """
        fold = str if exactly else lambda text: text.lower().replace("_", "")
        word = re.compile(rf"""['"]{fold(name)}['"]""" if as_text else rf"(?<![^\W_]){fold(name)}(?![^\W_])")
        nearest = [stub_of(spec.path), *self.sources_run.get(spec.top, ())]
        for path in dict.fromkeys((*nearest, *self._files_of(self.owner(spec), *_TEXT_FILES))):
            text = (self.system.read(path) or b"").decode("latin-1")
            is_there = fold(name) in fold(text) and word.search(fold(without_comments(text)))
            is_parsed = exactly and path.endswith(".py")
            if is_there and (not is_parsed or self.outline(Spec("", "source", path)).mentions(name)):
                return True
        return self.binaries_spell(spec, name, has_read_sources=True)

    def may_make(self, spec: Spec, name: str) -> bool:
        """Whether any file could give the name to the module or its classes. Compiled code respells none."""
        return self.spells(spec, name, exactly=spec.kind != "source") or self.outline(spec).builds(name)

    def binaries_spell(self, spec: Spec, name: str, *, has_read_sources: bool = False) -> bool:
        paths = (path for path in self._binaries_for_python(spec) if not (has_read_sources and self._has_source(path)))
        return any(self.holds(path, name) or self._is_compressed(path) for path in paths)

    def _has_source(self, path: str) -> bool:
        """Whether Cython made it from the Python file that lies beside it."""
        return self.system.is_file(stub_of(path)[:-1]) and self.holds(path, "cython_runtime")

    def _is_compressed(self, path: str) -> bool:
        """From 3.2 on, Cython compresses the names in a module."""
        return self.holds(path, "cython_runtime") and self.holds(path, "decompress\0")

    def _binaries_for_python(self, spec: Spec) -> list[str]:
        """The smallest first. A package's other libraries know nothing of Python's names."""
        paths = owner.libraries if (owner := self.owner(spec)) else [spec.path] * (spec.kind == "extension")
        named = (path for path in paths if not re.match(r"lib(?!.*python)", os.path.basename(path)))
        return sorted(named, key=self.system.size)

    def binaries_name(self, spec: Spec, *modules: str) -> bool:
        """Whether compiled code of its package knows a module by name, and so may make it or add to it.

        Cython spells out every module that it imports, and sets their names no more often than Python code does.
        """
        handwritten = (path for path in self._binaries_for_python(spec) if not self.holds(path, "cython_runtime"))
        return any(self.holds(path, *modules) for path in handwritten)

    def may_define(self, spec: Spec, name: str) -> bool:
        """Cython keeps the names that a module defines as plain text in its file, unless it compresses them."""
        if spec.kind != "extension" or not self.holds(spec.path, "__pyx_capi__", "cython_runtime"):
            return True
        return not self.holds(spec.path, "__name__") or self.holds(spec.path, "decompress", name)

    def _subclass_may_have(self, spec: Spec, cls: str, name: str, bases: tuple[str, ...]) -> bool:
        """Whether it has a subclass, and any class but its `bases` such a member: in its package, users or program."""
        if (owner := self.owner(spec)) is None:
            return True
        others = (each for each in self.distributions.by_name.values() if each is not owner)
        declared = self.requirements.declared
        users = [each for each in others if not each.requires or owner.name in declared(each)]
        own = (path for top in self.sources_run.values() for path in top if not self.distributions.owner(path))
        paths = [*self._files_of(owner, ".py", ".pyi"), *own]
        paths += (path for each in users for path in self._files_of(each, ".py") if self.holds(path, spec.top))

        def with_word(*words: str) -> Iterator[Outline]:
            return (self.outline(Spec("", "source", path)) for path in paths if self.holds(path, *words))

        has_member = any(outline.gives_member(name, cls, bases) for outline in with_word(name, "__getattr__"))
        return has_member and any(outline.may_derive_from(cls) for outline in with_word(cls))

    def file(self, spec: Spec) -> File:
        owner = self.owner(spec)
        folder = next((folder for folder in self.finder.path if spec.path.startswith(folder + os.sep)), "")
        return File(spec.path, owner.name if owner else None, self.interpreter.via(folder))

    def rows_for(self, spec: Spec) -> list[Loading]:
        candidates = loading_rows().get(spec.name, ())
        owner = self.owner(spec) if candidates else None
        version = owner.version if owner else None
        return [row for row in candidates if not row.versions or satisfies(version, row.versions)]

    def is_listed(self, spec: Spec, name: str) -> Optional[bool]:
        """Whether the module has the name by the table of names; None if the table does not say."""
        if f"{spec.name}.{name}" in lacking_on(self.interpreter.platform) and spec.kind == "standard":
            return False
        if not (row := known_names().get((spec.name, name))):
            return None
        if row.package == "python":
            # Only CPython was measured, and a program's own module or a backport may have a standard name.
            top = self.finder.find(spec.top) or spec
            is_measured = self.interpreter.implementation == "cpython" and top.kind == "standard"
            return satisfies(dotted(self.interpreter.version), row.exist_in) if is_measured else None
        owner = self.owner(spec)
        return satisfies(owner.version, row.exist_in) if owner and owner.name == row.package else None

    def is_measured_absent(self, spec: Spec, scope: str, name: str) -> bool:
        """`scope` is the module's name, or that of one of its classes with a dot."""
        owner = self.distributions.owner(spec.path)
        return owner is not None and is_measured_absent(owner.name, owner.version, scope, name)

    def version_of_module(self, name: str) -> Optional[str]:
        spec = self.finder.find(name)
        owner = self.owner(spec) if spec and spec.kind not in ("opaque", "standard") else None
        is_main = owner and name.replace(".", "/") in (*owner.modules[:1], *owner.contents["roots"][:1])
        return owner.version if owner and is_main else None

    def distribution(self, name: str) -> Optional[Distribution]:
        self.system.asked.add(f"version {normalise(name)}")
        return self.distributions.by_name.get(normalise(name))

    def program(self, name: str) -> Optional[str]:
        """Its file on the PATH, or beside the interpreter, where an active environment would have it."""
        self.system.asked.add(f"program {name}")
        folders = [os.path.dirname(self.interpreter.executable)]
        if self.interpreter.platform == "win32":  # It also looks where the program runs, which is mostly its folder.
            folders += (self.system.working_folder(), self.interpreter.base_prefix, *self.finder.path[:1])
            folders += (os.path.join(self.interpreter.prefix, it) for it in rows("binaries", "prefix_folders", str))
        return self.system.which(name) or self.system.which(name, self.system.pathsep.join(folders))

    def defer(self, fault: Fault, row: Optional[Loading]) -> None:
        """`row` is that of a package which swallows the fault. Its symptom is what the main use then raises."""
        if row and row.symptom:
            fault = replace(fault, cause=replace(fault.cause, symptom=row.symptom), main_use=True, met_by=row.met_by)
        self.deferred[replace(fault, deferred=True)] = None
