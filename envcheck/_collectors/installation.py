"""An interpreter with everything on its path, opened for reading: what the collectors of packages share."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Optional, TypeVar

from envcheck._native.loader import Loader, LoadError, Process
from envcheck._packages.distributions import Distributions
from envcheck._python.engine import Engine
from envcheck._python.installed import Hardware, Installed
from envcheck._python.outline import Outline
from envcheck._python.records import Records
from envcheck._python.traces import Traces
from envcheck._rules.cpu import x86_level
from envcheck._snapshot import Cpu, Fault, Skipped
from envcheck._system import System
from envcheck._system.interpreter import Interpreter

T = TypeVar("T")
_MOST_OUTCOMES = 5000


class Installation:
    def __init__(
        self,
        system: System,
        interpreter: Interpreter,
        cpu: Cpu,
        hardware: Hardware,
        records: Optional[Records],
        skipped: list[Skipped],
    ) -> None:
        self.system, self.interpreter, self.hardware = system, interpreter, hardware
        self.skipped = skipped  # Each collector adds what it could not check.
        self.distributions, self.records = Distributions(system, interpreter.path), records
        if records:
            records.owner = self.distributions.owner
        others = (each for each in interpreter.path if each + os.sep not in self.distributions.folders)
        outside = (each for each in others if not each.startswith(interpreter.base_prefix + os.sep))
        system.watched.busy_folders = [p for p in outside if not p.endswith("-packages") and system.is_dir(p)]
        # An embedded Python keeps its standard library in an archive.
        archives = (p for p in filter(system.is_file, interpreter.path) if not re.search(r"python\d+\.zip$", p))
        why = "archives on sys.path are not read"
        skipped += (Skipped(f"the packages in {each}", why, asked=True) for each in archives)
        self.loader = Loader(system, x86_level(cpu) or 1, self.distributions.owner_name)
        self.faults: list[Fault] = []  # What stops the interpreter itself.
        # The interpreter before any import; None outside Linux.
        self.process = self._start()
        self._outlines: dict[str, Outline] = {}
        self._restart(may_replay=False)

    def _restart(self, *, may_replay: bool) -> None:
        """Forget all that has been imported."""
        self._traces: list[Traces] = []
        self._may_replay = may_replay
        self.engine = self.traced(self.new_engine())
        self.installed, self.imports = self.engine.installed, self.engine.imports

    def new_engine(self) -> Engine:
        installed = Installed(self.system, self.interpreter, self.distributions, self.hardware)
        installed.outlines_by_path = self._outlines  # They depend on their files alone.
        return Engine(installed, self.process)

    def traced(self, engine: Engine) -> Engine:
        self._traces += [Traces(engine, self.records, may_replay=self._may_replay)] if self.records else []
        return engine

    def with_records(self, walk: Callable[[], tuple[T, Mapping[str, str]]], program: str = "") -> T:
        """A walk that leans on records is done again without them, unless it finds what one without them has.

        `walk` gives its result, and what it found by subject. A `program` is its only subject.
        """
        if not (records := self.records):
            return walk()[0]
        records.walks += bool(program)  # A check may follow a program again, for other hardware.
        known, short = records.outcomes.imports, records.short
        for may_replay in (not program or short(f"{records.walks} {program}") in known, False):
            self._restart(may_replay=may_replay)
            result, found = walk()
            outcome = {short(f"{records.walks} {subject}"): short(text) for subject, text in found.items()}
            is_known = outcome.items() <= known.items()
            if all(each.holds(is_known) for each in self._traces):
                break
        if self.system.cacheable:
            for traces in self._traces:
                traces.save()
            records.outcomes.imports = dict([*(known | outcome).items()][-_MOST_OUTCOMES:])
            records.outcomes.is_changed |= not is_known
        return result

    def _start(self) -> Optional[Process]:
        if self.interpreter.platform in ("win32", "darwin"):
            return None
        why = "the target's Python is not here" if self.interpreter.stands_in else "this system's loader is not known"
        try:
            if self.interpreter.platform == "linux" and not self.interpreter.stands_in:
                process = Process(self.loader, self.loader.map(self.system.realpath(self.interpreter.executable)))
                if process.program.elf.interpreter:
                    process.start(bind=False)  # It has just run, so it binds.
                    return process
        except LoadError as error:
            if not self.system.is_live:
                self.faults.append(replace(error.fault, arguments=(self.interpreter.executable,)))
            why = f"cannot follow the interpreter's own libraries: {error.fault.cause.symptom}"
        self.skipped.append(Skipped("libraries", why))
        return None
