"""Repeats a module's import from its wheel's record, without reading the module.

A trace lists what a module imported on its way to success. It holds wherever the questions that its wheel's code
asked of the environment get the same answers, and also those of the packages whose names it has evaluated. A question
is the name of a module, or one of "variable", "version", "unmet", "program" and "inside" with a name after it.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Optional

from envcheck._cache.fingerprint import checksum, variable
from envcheck._packages.distributions import Distribution
from envcheck._packages.records import Table, WheelRecord
from envcheck._python.engine import Engine
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec
from envcheck._python.frames import ASIDE, FAILED, FOUND, NEEDED, OPTIONAL


class Traces:
    def __init__(self, engine: Engine, *, may_replay: bool) -> None:
        """From now on, the engine's imports go through it."""
        self._engine, self._imports, self._installed = engine, engine.imports, engine.installed
        self._system, self._may_replay = engine.installed.system, may_replay
        python, standard = self._installed.interpreter, sorted(engine.finder.standard_names)
        facts = (python.version, python.implementation, python.platform, python.suffixes, python.is_partial, standard)
        self._key = self._system.memos.code_key + checksum(ascii(facts).encode())
        self._records: dict[Distribution, WheelRecord] = {}
        self._made: dict[Distribution, Table] = {}  # The traces of this walk.
        self._answer, self._valid = functools.cache(self._answer_to), functools.cache(self._valid_walk)
        self._claimed = 0  # The effects that finished imports have had.
        engine.run_source = self._run

    def _run(self, spec: Spec) -> None:
        owner = self._installed.distributions.owner(spec.path)
        before, asked = self._unclaimed_effects(), self._system.asked
        self._system.asked = set()  # To check a record and to repeat it asks nothing new.
        try:
            trace = self._valid(owner)[1].get(spec.name) if owner else None
            if trace is not None and self._replay(spec, trace):
                return
            if owner:
                self._record(owner).add_module(spec.path)
            self._system.asked = self._engine.machine.questions[spec.top]
            self._engine.walk.run_source(spec)
            if owner and self._unclaimed_effects() == before and (trace := self._trace()) is not None:
                self._made.setdefault(owner, {})[spec.name] = trace
        finally:
            self._claimed, self._system.asked = self._claimed + self._unclaimed_effects() - before, asked

    def _unclaimed_effects(self) -> int:
        """A module that leaves one of these behind is run each time."""
        left = (self._imports.supplied, self._imports.unread, self._installed.deferred, self._engine.machine.environ)
        return sum(map(len, left)) - self._claimed

    def _trace(self) -> Optional[str]:
        """None if the module has gone on after a failure, other than that of a module which is not there."""
        frame, words = self._imports.frames.current, []
        for step, name, needs in frame.steps:
            self._system.asked.add(name)
            if step == FAILED and self._engine.finder.find(name):
                return None
            words.append((OPTIONAL if step == NEEDED and needs & ~frame.needs else step) + name)
        return " ".join(dict.fromkeys(words))

    def _replay(self, spec: Spec, trace: str) -> bool:
        """False if a step now ends otherwise, since only the module can tell what follows from that."""
        imports, frame = self._imports, self._imports.frames.current
        # Whoever asks for one of its names has it evaluated then, as for any module whose imports are done.
        module, first = self._engine.lookup.variables.module(spec), frame.needs
        module.is_scanned = imports.has_replayed = True
        with contextlib.suppress(Failure):
            for word in trace.split():
                step, name, needs = word[0], word[1:], frame.needs
                if step in (FAILED, FOUND):
                    if self._engine.finder.find(name) if step == FAILED else name not in imports.frames.by_name:
                        break
                else:
                    with imports.untracked() if step == ASIDE else contextlib.nullcontext():
                        imports.require(name)
                    frame.needs = needs if step == OPTIONAL else frame.needs
            else:
                return True
        frame.needs, frame.steps = first, []
        return False

    def _record(self, owner: Distribution) -> WheelRecord:
        if owner not in self._records:
            self._records[owner] = WheelRecord(self._system, owner, self._key)
        return self._records[owner]

    def _valid_walk(self, owner: Distribution) -> tuple[Table, Table]:
        walks = self._record(owner).walks if self._may_replay else ()
        valid = (walk for walk in walks if all(self._answer(asked) == was for asked, was in walk[0].items()))
        return next(valid, ({}, {}))

    def _answer_to(self, question: str) -> Optional[str]:
        """None where the answer may change unseen, as the source of an editable install does."""
        (kind, _, name), installed = question.partition(" "), self._installed
        if kind == "variable":
            return "" if self._system.getenv(name) is None else variable(self._system.environ, name)
        if kind == "version":
            return str(getattr(installed.distribution(name), "version", ""))
        if name:
            return str(name in installed.requirements.unmet_in if kind == "unmet" else bool(installed.program(name)))
        if (spec := self._engine.finder.find(question)) is None or spec.kind in ("standard", "opaque"):
            return spec.kind if spec else ""
        owners = (installed.distributions.by_top.get(place, ()) for place in spec.folders or [spec.path])
        editions = " ".join(self._record(each).edition for group in owners for each in group)
        return editions or ("namespace" if spec.kind == "namespace" else None)

    def _questions(self, tops: Iterable[str]) -> Iterator[str]:
        pending = list(dict.fromkeys(tops))
        for top in pending:
            for question in [top, *self._engine.machine.questions[top]]:
                kind, _, name = question.partition(" ")
                other = (name or kind).partition(".")[0]
                pending += [other] if kind == "inside" and other not in pending else []
                yield question if name and kind != "inside" else other

    def save(self) -> None:
        for owner, made in self._made.items():
            answers, traces = self._valid(owner)
            asked = {each: self._answer(each) for each in {*self._questions(name.partition(".")[0] for name in made)}}
            if None not in asked.values() and not made.items() <= traces.items():
                self._record(owner).add_walk(answers | {key: str(each) for key, each in asked.items()}, traces | made)
        for record in self._records.values():
            record.save()
