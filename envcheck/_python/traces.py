"""Repeats a module's import from its wheel's record, without reading the module.

A trace lists the steps of an import that succeeded. It holds wherever the questions of the module's code, and of all
the modules that this code has looked inside, get the same answers. A question is the name of a module, or one of
"inside", "variable", "version", "unmet", "program", "word", "outside" and "all" with a name after it. A record lists
each question with its answer once, and a trace has a bit for each that it rests on.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Optional

from envcheck._cache.fingerprint import checksum, variable
from envcheck._python.engine import Engine
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec
from envcheck._python.frames import ASIDE, EFFECT, FAILED, FOUND, NEEDED, OPTIONAL, chosen_by
from envcheck._python.records import Records, WheelRecord

_MOST_TRACES = 6  # Of one module.
_MOST_ANSWERS = 3000


class Traces:
    def __init__(self, engine: Engine, records: Records, *, may_replay: bool) -> None:
        """From now on, the engine's imports go through it."""
        self._engine, self._imports, self._installed = engine, engine.imports, engine.installed
        self._system, self._records, self._may_replay = engine.installed.system, records, may_replay
        self._made: dict[str, tuple[WheelRecord, str, str, object]] = {}  # Steps, state and path, by module.
        self._used: dict[WheelRecord, int] = defaultdict(int)  # The answers that repeated traces rest on.
        self._path: Sequence[str] = ()
        self._forget_answers()
        engine.run_source = self._run

    def _forget_answers(self) -> None:
        self._answer, self._lapsed = functools.cache(self._answer_to), functools.cache(self._lapsed_in)

    def _run(self, spec: Spec) -> None:
        owner, machine = self._installed.distributions.owner(spec.path), self._engine.machine
        if not owner or self._engine.lookup.variables.module(spec).is_own:
            self._forget_answers()  # The program has one more file, which may hold any word.
            return self._engine.walk.run_source(spec)
        record, asked = self._records.of(owner), self._system.asked
        self._system.asked = set()  # To check a record and to repeat it asks nothing new.
        try:
            state, path = self._state(), self._engine.finder.path
            for needs, steps, was in record.imports["traces"].get(spec.name, ()) if self._may_replay else ():
                if was == state and not needs & self._lapsed(record) and self._replay(spec, steps):
                    self._used[record] |= needs
                    return None
            record.add_module(spec.path)
            self._system.asked = machine.questions[spec.name]
            self._engine.walk.run_source(spec)
            if (steps := self._steps()) is not None:
                self._made[spec.name] = record, steps, state, path
        finally:
            self._system.asked = asked

    def _state(self) -> str:
        """What the program has done so far. A trace holds only for the same."""
        machine, finder = self._engine.machine, self._engine.finder
        if finder.path != self._path:
            self._path, self._hidden = finder.path, finder.hidden_standard_names()
            self._forget_answers()
        is_program = bool(self._installed.own_tops)
        return checksum(ascii((is_program, machine.history, self._imports.is_path_known, self._hidden)).encode())

    def _steps(self) -> Optional[str]:
        """A module has none if it leaves something behind, or goes on after one that is there has failed."""
        frame, words = self._imports.frames.current, []
        for step, name, needs in frame.steps:
            if step == EFFECT or (step == FAILED and self._engine.finder.find(name)):
                return None
            words += [(OPTIONAL if step == NEEDED and needs & ~frame.needs else step) + name] * (step != FAILED)
        return " ".join(dict.fromkeys(words))

    def _replay(self, spec: Spec, steps: str) -> bool:
        """False if a step now ends otherwise, since only the module can tell what follows from that."""
        imports, frame = self._imports, self._imports.frames.current
        # Whoever asks for one of its names has it evaluated then, as for any module whose imports are done.
        module, first = self._engine.lookup.variables.module(spec), frame.needs
        module.is_scanned = True
        with contextlib.suppress(Failure):
            for word in steps.split():
                step, name, needs = word[0], word[1:], frame.needs
                if step == ASIDE:
                    with imports.untracked():
                        imports.require(name)
                elif step != FOUND:
                    imports.require(name)
                elif name not in imports.frames.by_name:
                    break
                frame.needs = needs if step == OPTIONAL else frame.needs
            else:
                return True
        frame.needs, frame.steps = first, []
        return False

    def _lapsed_in(self, record: WheelRecord, *, at_end: bool = False) -> int:
        """The bits of its answers that are others here. Only the end of a walk tells what is "left"."""
        pairs = ((bit, *it) for bit, it in enumerate(record.imports["answers"]) if it[0].startswith("left ") == at_end)
        return sum(1 << bit for bit, question, was in pairs if self._answer(question) != was)

    def _answer_to(self, question: str) -> Optional[str]:
        """None where the answer may change unseen, as the source of an editable install does."""
        (kind, _, name), installed = question.partition(" "), self._installed
        if kind == "word":
            return None if any(installed.sources_with(installed.own_tops, name)) else ""
        if kind == "left":  # The failures and effects that concern that module or variable.
            left = sorted(each for each in self._imports.frames.effects if each.partition(".")[0] == name)
            if left and name.startswith("variable ") and installed.own_tops:
                return None  # A module that is evaluated late would read the later value.
            return self._records.short(ascii(left)) if left else ""
        if kind == "variable":
            return "" if self._system.getenv(name) is None else variable(self._system.environ, name)
        if kind == "version":
            return str(getattr(installed.distribution(name), "version", ""))
        if kind == "all":
            return checksum(ascii(sorted(installed.distributions.by_name)).encode())
        if kind == "outside":  # Only a program's libraries are told of the hardware, and of their files of settings.
            return None if installed.own_tops else ""
        if name:
            return str(name in installed.requirements.unmet_in if kind == "unmet" else bool(installed.program(name)))
        if (spec := self._engine.finder.find(question)) is None or spec.kind in ("standard", "opaque"):
            return spec.kind if spec else ""
        owners = [installed.distributions.by_top.get(place, ()) for place in spec.folders or [spec.path]]
        editions = (self._records.of(each).imports["edition"] for group in owners for each in group)
        return " ".join(editions) if all(owners) and question not in installed.own_tops else None

    def holds(self, is_known: bool) -> bool:
        """Whether the finished walk stands. `is_known` says that one without records has found the same."""
        return all(is_known and not bits & self._lapsed_in(record, at_end=True) for record, bits in self._used.items())

    def save(self) -> None:
        questions, masks = _with_inner(self._engine.machine.questions, self._made)
        lapsed = functools.cache(self._lapsed_in)

        @functools.cache
        def needs_in(record: WheelRecord, mask: int) -> Optional[int]:
            asked = chosen_by(mask, questions)
            subjects = (f"left {each}" for each in asked if " " not in each or each.startswith("variable "))
            pairs = [[each, self._answer(each)] for each in (*asked, *subjects)]
            if any(answer is None for _, answer in pairs):
                return None
            answers: list[list[Optional[str]]] = record.imports["answers"]
            answers += [pair for pair in pairs if pair not in answers]
            return sum(1 << answers.index(pair) for pair in pairs)

        for name, (record, steps, state, path) in self._made.items():
            traces = record.imports["traces"]
            # A trace that seemed to hold here, and did not, gives way.
            others = [each for each in traces.get(name, ()) if each[2] != state or each[0] & lapsed(record)]
            needs = needs_in(record, masks[name]) if path == self._engine.finder.path else None
            kept = ([] if needs is None else [[needs, steps, state]]) + others[: _MOST_TRACES - 1]
            record.is_changed |= kept != traces.get(name, [])
            traces[name] = kept
        for record in (each for each in self._records.wheels.values() if len(each.imports["answers"]) > _MOST_ANSWERS):
            record.imports.update(answers=[], traces={})


def _with_inner(asked: dict[str, set[str]], modules: Iterable[str]) -> tuple[Sequence[str], dict[str, int]]:
    """All questions, and for each module a bit for each that it has asked, or any module that it has looked inside."""
    bits: dict[str, int] = {}
    masks: dict[str, int] = defaultdict(int)
    inner: list[tuple[str, str]] = []
    for module in {*asked, *modules}:
        inner += ((module, each[7:]) for each in asked.get(module, ()) if each.startswith("inside "))
        own = (each.removeprefix("inside ") for each in (module, *asked.get(module, ())))
        for question in {each if " " in each else each.partition(".")[0] for each in own}:
            masks[module] |= 1 << bits.setdefault(question, len(bits))
    while growing := [(outer, other) for outer, other in inner if masks[other] & ~masks[outer]]:
        for outer, other in growing:
            masks[outer] |= masks[other]
    return list(bits), masks
