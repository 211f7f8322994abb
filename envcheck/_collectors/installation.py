"""An interpreter with everything on its path, opened for reading: what the collectors of packages share."""

from __future__ import annotations

import os
from dataclasses import replace

from envcheck._linking.imports import Walk
from envcheck._linking.modules import Finder
from envcheck._native.loader import Loader, LoadError, Process
from envcheck._native.needs import highest_versions
from envcheck._packages.distributions import Distributions
from envcheck._rules.cpu import x86_level
from envcheck._snapshot import Skipped
from envcheck._snapshot.machine import Cpu, Os
from envcheck._system import System
from envcheck._system.interpreter import Interpreter


class Installation:
    def __init__(self, system: System, interpreter: Interpreter, cpu: Cpu, skipped: list[Skipped]) -> None:
        self.system = system
        self.interpreter = interpreter
        self.distributions = Distributions(system, interpreter.path)
        system.busy_folders = [
            f
            for f in interpreter.path
            if f + os.sep not in self.distributions.folders
            and not f.startswith(interpreter.base_prefix + os.sep)
            and not f.endswith("-packages")
            and os.path.isdir(f)
        ]
        self.loader = Loader(system, x86_level(cpu) or 1, self.distributions.owner_name)
        self.is_musl = False
        # The interpreter before any import; None where the loader is not glibc's.
        self.process = self._start(skipped)
        self.walk = self.new_walk()

    def new_walk(self) -> Walk:
        return Walk(self.system, Finder(self.system, self.interpreter), self.distributions, self.process)

    def _start(self, skipped: list[Skipped]) -> Process | None:
        why = "outside Linux with glibc, links between binaries are followed only in part"
        try:
            if self.interpreter.platform == "linux":
                process = Process(self.loader, self.loader.map(os.path.realpath(self.interpreter.executable)))
                self.is_musl = "musl" in (process.program.elf.interpreter or "")
                if process.program.elf.interpreter and not self.is_musl:
                    process.start(bind=False)  # It has just run, so it binds.
                    return process
        except LoadError as error:
            why = f"cannot follow the interpreter's own libraries: {error.fault.cause.symptom}"
        skipped.append(Skipped("libraries", why))
        return None

    def with_runtimes(self, system: Os) -> Os:
        """Add the C and C++ libraries that this interpreter gets."""
        if self.process is None:
            return replace(system, libc="musl") if self.is_musl else system
        glibc, glibcxx = self._highest("libc.so.6", "GLIBC"), self._highest("libstdc++.so.6", "GLIBCXX")
        # A release that adds no symbol adds no version, so the library's own word is better where it is this process's.
        own = (
            (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
            if "CS_GNU_LIBC_VERSION" in os.confstr_names
            else ""
        )
        return replace(system, libc="glibc", glibc=own or glibc, glibcxx=glibcxx)

    def _highest(self, soname: str, family: str) -> str | None:
        assert self.process
        try:
            library = self.process.fork().dlopen(soname, bind=False)[0]
        except LoadError:
            return None
        return highest_versions(library.elf.version_definitions).get(family)
