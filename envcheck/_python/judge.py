"""The only place that decides whether something is a fault, and how sure: by its proof, and by how it is reached."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from envcheck._python.failure import Failure, Step
from envcheck._python.finder import Spec
from envcheck._python.machine import Doubt, Machine
from envcheck._python.values import Class, Clue, Module, Value
from envcheck._rules.history import releases_with
from envcheck._snapshot.faults import Call, Certainty, Fault, MissingAttribute, MissingName, WrongCall

_CERTAINTY: dict[Doubt, Certainty] = {Doubt.BRANCH: "possible", Doubt.UNCALLED: "uncalled"}
_SUPPLIED = ("missing-module", "missing-program", "invalid-syntax")  # What a command of the program may put right.


class Absent(NamedTuple):
    """All that binds the owner was read, or its own code raises for the name, or the table of names says so."""

    message: str = ""  # The package's own words.


class NotSeen(NamedTuple):
    is_expected: bool = False  # Code that makes just such names has run, or the owner's names are data.


class _Found(NamedTuple):
    """A failure that reaches the program's own code."""

    fault: Fault
    doubt: Doubt
    traceback: list[Step]
    is_proven: bool = True


class Judge:
    def __init__(self, machine: Machine) -> None:
        self.machine, self._installed, self._causes = machine, machine.installed, machine.imports.causes
        self._found: list[_Found] = []
        self.may_be_supplied = False  # The program has run something that may have added modules.

    def may_accuse(self, *providers: Module) -> bool:
        """Within one package, a lack is more likely a slip of ours than of the package."""
        machine, user = self.machine, self.machine.scope.module
        is_internal = not user.is_own and any(each.is_own or each.spec.top == user.spec.top for each in providers)
        return not (is_internal or machine.in_library_branch)

    def lacks_name(self, spec: Spec, name: str, answer: Absent | NotSeen, raises: str, known: Iterable[str]) -> Value:
        """`known` are the names that the module does have. Raises `Failure` if the lack is proven."""
        words = answer.message if isinstance(answer, Absent) else ""
        usual = f"module '{spec.name}' has no attribute '{name}'"
        text = words.strip().partition("\n")[0] or usual
        text = text if raises == "AttributeError" else f"cannot import name '{name}' from '{spec.name}'"
        failure = self._causes.missing_name(spec, name, self.machine.site, f"{raises}: {text}")
        is_removed = self._installed.is_listed(spec, name) is not None or "remove" in words
        return self._lacks(failure, spec, name, answer, () if is_removed else known)

    def lacks_attribute(self, cls: Class, subject: str, name: str, answer: Absent | NotSeen) -> Value:
        provider, site = next((base for base in cls.lineage if not base.module.is_own), cls), self.machine.site
        spec, file = provider.module.spec, self._installed.file
        symptom = f"AttributeError: {subject} has no attribute '{name}'"
        cause = MissingAttribute(file(site.spec), symptom, f"{provider.name}.{name}", file(spec), site.line)
        known = (each for base in cls.lineage for each in base.names if isinstance(each, str))
        return self._lacks(Failure("AttributeError", Fault(cause)), spec, name, answer, known)

    def _lacks(
        self, failure: Failure | None, spec: Spec, name: str, answer: Absent | NotSeen, known: Iterable[str]
    ) -> Value:
        machine = self.machine
        if not (failure and failure.fault):
            return machine.may_raise()
        if isinstance(answer, Absent):
            failure.fault = self._as_typo(failure.fault, name, known)
            raise failure
        if not (answer.is_expected or machine.context.depth) and machine.is_own and machine.is_certain:
            package = self._installed.owner(spec)
            is_elsewhere = package and releases_with(failure.fault.cause, package.name, package.version)
            if is_elsewhere or not (self._installed.spells(spec, name) or self._installed.outline(spec).builds(name)):
                self._found.append(_Found(failure.fault, Doubt.BRANCH, machine.traceback(failure), is_proven=False))
        return machine.may_raise()

    def wrong_call(self, provider: Module, name: str, text: str, keyword: str, known: Iterable[str]) -> Failure | None:
        """A keyword that was only passed on is the fault of whoever gave it."""
        machine, file = self.machine, self._installed.file
        calls = machine.context.calls
        caller = next((call for call in reversed(calls) if keyword not in call.passed_on), calls[0])
        user = caller.scope.module
        if not user.is_own and (provider.is_own or self._installed.are_together(user.spec, provider.spec)):
            return Failure("TypeError") if machine.context.try_blocks else None
        symptom = f"TypeError: {name}() {text}"
        cause = WrongCall(file(user.spec), symptom, name, file(provider.spec), caller.line, keyword=keyword)
        return Failure("TypeError", self._as_typo(Fault(cause), keyword, known, user))

    def _as_typo(self, fault: Fault, name: str, known: Iterable[str], user: Module | None = None) -> Fault:
        is_own = (user or self.machine.scope.module).is_own
        return self._causes.as_typo(fault, name, known) if is_own and isinstance(fault.cause, MissingName) else fault

    def blame(self, failure: Failure, *, is_about_imports: bool) -> Fault | None:
        """For a `raise`: what the code learned of its environment just before, if that is why it raises."""
        machine = self.machine
        if machine.in_library_branch or machine.scope.kind == "stub":
            return None
        clues, message = machine.context.clues, failure.message.lower().replace("_", "-")
        recent, words = clues[machine.here.first_clue :][::-1], set(re.findall(r"[\w-]+", message))
        # A version that an earlier call looked at, or that an error only mentions, proves nothing.
        spelled = (clue for clue in clues if _spelled(clue) in words)
        named = [clue for clue in spelled if clue.kind != "version" or (clue in recent and "version" in message)]
        reasons = sorted(named, key=lambda clue: message.find(_spelled(clue)))
        if is_about_imports or machine.here.function is None:
            reasons += sorted(recent, key=lambda clue: _spelled(clue) not in message)
        return self.blame_on(reasons, failure)

    def blame_on(self, clues: list[Clue], failure: Failure) -> Fault | None:
        is_read = clues and not self.machine.in_library_branch
        return self._causes.from_clues(clues, failure.symptom, self.machine.site) if is_read else None

    def record(self, failure: Failure) -> None:
        """A failure has reached the program's own code, and no handler will take it."""
        machine, context = self.machine, self.machine.context
        may_have_left = any(block.risks is not None and block.risks < context.risks for block in context.try_blocks)
        may_be_there = self.may_be_supplied and failure.fault and failure.fault.cause.kind in _SUPPLIED
        doubt = max(context.doubt, machine.exit_doubt, Doubt.BRANCH if may_have_left or may_be_there else Doubt.NONE)
        if failure.fault and doubt < Doubt.LIBRARY and not context.depth:
            self._found.append(_Found(failure.fault, doubt, machine.traceback(failure)))

    def start_over(self) -> None:
        """All that came before has already run."""
        self._found, self.may_be_supplied, self.machine.exit_doubt = [], False, Doubt.NONE

    def faults(self, *, only_certain: bool = False) -> list[Fault]:
        """One for each cause, by the surest way to it."""
        faults: dict[Fault, Fault] = {}
        for each in sorted(self._found, key=lambda each: each.doubt):
            if each.fault not in faults and not (only_certain and each.doubt):
                steps = (step for step in each.traceback if step.line and step.module.spec.path)
                calls = (Call(self._installed.file(s.module.spec), s.line, s.function, s.module.is_own) for s in steps)
                certainty = _CERTAINTY.get(each.doubt, "certain") if each.is_proven else "unproven"
                faults[each.fault] = replace(each.fault, calls=tuple(calls), certainty=certainty)
        return list(faults.values())


def _spelled(clue: Clue) -> str:
    return clue.name.lower().replace("_", "-")
