"""Repeats a module's import from its wheel's record, without reading the module.

A trace lists the steps of an import that succeeded. It holds wherever the questions of its wheel's code, and of all the
packages that this code has imported or looked into, get the same answers. A question is the name of a module, or one of
"inside", "variable", "version", "unmet", "program" and "all" with a name after it.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Optional

from envcheck._cache.fingerprint import checksum, variable
from envcheck._packages.distributions import Distribution
from envcheck._packages.records import Walked, WheelRecord
from envcheck._python.engine import Engine
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec
from envcheck._python.frames import ASIDE, EFFECT, FAILED, FOUND, NEEDED, OPTIONAL

_UNWALKED = Walked({}, "", {})


class Traces:
    def __init__(self, engine: Engine, *, may_replay: bool) -> None:
        """From now on, the engine's imports go through it."""
        self._engine, self._imports, self._installed = engine, engine.imports, engine.installed
        self._system, self._may_replay = engine.installed.system, may_replay
        python, standard = self._installed.interpreter, sorted(engine.finder.standard_names)
        facts = (python.version, python.implementation, python.platform, python.suffixes, python.is_partial, standard)
        key = self._system.memos.code_key + checksum(ascii(facts).encode())
        self._record = functools.cache(lambda owner: WheelRecord(self._system, owner, key))
        self._made: dict[Distribution, dict[str, str]] = {}  # For each wheel that it has entered, its new traces.
        self._answer, self._valid = functools.cache(self._answer_to), functools.cache(self._valid_walk)
        engine.run_source = self._run

    def _run(self, spec: Spec) -> None:
        if not (owner := self._installed.distributions.owner(spec.path)):
            return self._engine.walk.run_source(spec)
        made, asked = self._made.setdefault(owner, {}), self._system.asked
        self._system.asked = set()  # To check a record and to repeat it asks nothing new.
        try:
            if (trace := self._valid(owner).traces.get(spec.name)) is None or not self._replay(spec, trace):
                self._record(owner).add_module(spec.path)
                self._system.asked = self._engine.machine.questions[spec.top]
                self._engine.walk.run_source(spec)
                made |= self._trace()
        finally:
            self._system.asked = asked

    def _trace(self) -> dict[str, str]:
        """A module has none if it leaves something behind, or goes on after one that is there has failed."""
        frame, words = self._imports.frames.current, []
        for step, name, needs in frame.steps:
            if step == EFFECT or (step == FAILED and self._engine.finder.find(name)):
                return {}
            words += [(OPTIONAL if step == NEEDED and needs & ~frame.needs else step) + name] * (step != FAILED)
        return {frame.spec.name: " ".join(dict.fromkeys(words))}

    def _replay(self, spec: Spec, trace: str) -> bool:
        """False if a step now ends otherwise, since only the module can tell what follows from that."""
        imports, frame = self._imports, self._imports.frames.current
        # Whoever asks for one of its names has it evaluated then, as for any module whose imports are done.
        module, first = self._engine.lookup.variables.module(spec), frame.needs
        module.is_scanned = True
        with contextlib.suppress(Failure):
            for word in trace.split():
                step, name, needs = word[0], word[1:], frame.needs
                if step == FOUND and name not in imports.frames.by_name:
                    break
                if step != FOUND:
                    with imports.untracked() if step == ASIDE else contextlib.nullcontext():
                        imports.require(name)
                frame.needs = needs if step == OPTIONAL else frame.needs
            else:
                return True
        frame.needs, frame.steps = first, []
        return False

    def _valid_walk(self, owner: Distribution) -> Walked:
        walks = self._record(owner).walks if self._may_replay else ()
        valid = (walk for walk in walks if all(self._answer(asked) == was for asked, was in walk.answers.items()))
        return next(valid, _UNWALKED)

    def _answer_to(self, question: str) -> Optional[str]:
        """None where the answer may change unseen, as the source of an editable install does."""
        (kind, _, name), installed = question.partition(" "), self._installed
        if kind == "variable":
            return "" if self._system.getenv(name) is None else variable(self._system.environ, name)
        if kind == "version":
            return str(getattr(installed.distribution(name), "version", ""))
        if kind == "all":
            return checksum(ascii(sorted(installed.distributions.by_name)).encode())
        if name:
            return str(name in installed.requirements.unmet_in if kind == "unmet" else bool(installed.program(name)))
        if (spec := self._engine.finder.find(question)) is None or spec.kind in ("standard", "opaque"):
            return spec.kind if spec else ""
        owners = [installed.distributions.by_top.get(place, ()) for place in spec.folders or [spec.path]]
        return " ".join(self._record(each).edition for group in owners for each in group) if all(owners) else None

    def _questions(self, tops: Iterable[str]) -> Iterator[str]:
        pending = list(tops)
        for top in pending:
            yield from (each for owner in self._made if top in owner.modules for each in self._valid(owner).answers)
            for question in [top, *self._engine.machine.questions[top]]:
                kind, _, name = question.partition(" ")
                other = (name or kind).partition(".")[0]
                pending += [other] if kind == "inside" and other not in pending else []
                yield question if name and kind != "inside" else other

    def _leftovers(self, answers: dict[str, str]) -> str:
        """What only the end of a walk tells: the failures and effects among the subjects of these questions."""
        left = sorted(each for each in self._imports.frames.effects if each.partition(".")[0] in answers)
        return checksum(ascii(left).replace(self._installed.interpreter.prefix, "").encode())

    def holds(self, is_proven: bool) -> bool:
        """Whether the finished walk stands. `is_proven` says that it has no fault which a fresh walk has not met."""
        used = [walk for walk in map(self._valid, self._made) if walk.traces]
        return not used or (is_proven and all(walk.leftovers == self._leftovers(walk.answers) for walk in used))

    def save(self) -> None:
        self._answer.cache_clear()  # A wheel of which more modules were read has a new edition.
        for owner, made in self._made.items():
            walk, tops = self._valid(owner), {name.partition(".")[0] for name in made}
            asked = {question: self._answer(question) for question in {*walk.answers, *self._questions(tops)}}
            answers = {question: answer for question, answer in asked.items() if answer is not None}
            if len(answers) == len(asked) and (made or walk.traces):
                self._record(owner).keep(Walked(answers, self._leftovers(answers), walk.traces | made), walk)
            self._record(owner).save()
