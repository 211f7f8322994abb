"""The only place that decides whether something is a fault, and how sure: by its proof, and by how it is reached."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import dropwhile, takewhile
from typing import NamedTuple, Union

from envcheck._python.failure import Failure, Step
from envcheck._python.finder import Spec
from envcheck._python.lattice import HARDWARE, is_constant, options_of, spelling, truth
from envcheck._python.machine import Doubt, Machine
from envcheck._python.outline.effects import effects_of, last_name
from envcheck._python.values import UNKNOWN, Arguments, Class, Clue, Collection, Function, Instance, Module, Text, Value
from envcheck._rules import releases_with, rows
from envcheck._snapshot import faults
from envcheck._snapshot.faults import Call, Certainty, Fault, MissingAttribute, MissingImport, MissingName, WrongCall

_CERTAINTY: dict[Doubt, Certainty] = {Doubt.BRANCH: "possible", Doubt.UNCALLED: "uncalled"}
_SUPPLIED = ("missing-module", "missing-program", "invalid-syntax")  # What a command of the program may put right.


class Absent(NamedTuple):
    """All that binds the owner was read, or its own code raises for the name, or the table of names says so."""

    message: str = ""  # The package's own words.


class NotSeen(NamedTuple):
    is_expected: bool = False  # Code that makes just such names has run, or the owner's names are data.


Answer = Union[Absent, NotSeen]


class Judge:
    def __init__(self, machine: Machine) -> None:
        self.machine, self._installed, self._causes = machine, machine.installed, machine.imports.causes
        machine.record = self.record
        self._found: list[tuple[Doubt, Fault]] = []  # The failures that reach the program's own code.
        self._given: dict[str, str] = {}  # The program's keywords and texts, each with the argument that it is in.
        self.latest_result: tuple[Function | None, Value] = (None, None)  # Of the program's calls into libraries.
        self.blind_writes: set[str] = set()  # Attributes that the program has set on objects that are not known.
        self._of_hardware: dict[str, str] = {}  # The program's names for answers about the hardware, and whose each is.
        self.may_be_supplied = False  # The program has run something that may have added modules.

    def may_accuse(self, owner: Module | Class) -> bool:
        """What a package misses in itself, or in the program, is more likely a slip of ours than of the package."""
        user = self.machine.scope.module
        homes = [owner] if isinstance(owner, Module) else [base.module for base in owner.lineage]
        # A module of the program that is installed as editable, or hides an installed one, is a library to the others.
        is_library = isinstance(owner, Module) and owner.spec.top in self._installed.distributions.by_module
        is_internal = any((each.is_own and not is_library) or each.spec.top == user.spec.top for each in homes)
        is_installed = not user.is_own or self._installed.is_library(user.spec)
        return not ((is_installed and is_internal) or self.machine.in_library_branch)

    def lacks_name(self, spec: Spec, name: str, answer: Answer, raises: str, known: Iterable[str]) -> Value:
        """`known` are the names that the module does have. Raises `Failure` if the lack is proven."""
        words = answer.message if isinstance(answer, Absent) else ""
        text = words.strip().partition("\n")[0] or f"module '{spec.name}' has no attribute '{name}'"
        text = text if raises == "AttributeError" else f"cannot import name '{name}' from '{spec.name}'"
        failure = self._causes.missing_name(spec, name, self.machine.site, f"{raises}: {text}")
        is_removed = self._installed.is_listed(spec, name) is not None or "remove" in words
        return self._lacks(failure, spec, name, answer, () if is_removed else known)

    def lacks_import(self, package: Spec, name: str) -> None:
        """Nothing was seen to import the submodule. No proof is possible, since any call may end in an import of it."""
        machine, file = self.machine, self._installed.file
        symptom = f"AttributeError: module '{package.name}' has no attribute '{name}'"
        cause = MissingImport(file(machine.site.spec), symptom, f"{package.name}.{name}", line=machine.site.line)
        if machine.is_certain and not machine.context.depth:
            self._note(Fault(cause), machine.traceback(Failure(UNKNOWN)), Doubt.BRANCH, "unproven")

    def lacks_attribute(self, spec: Spec, cls: str, who: str, name: str, answer: Answer, known: Iterable[str]) -> Value:
        site, file = self.machine.site, self._installed.file
        symptom = f"AttributeError: {who} has no attribute '{name}'"
        cause = MissingAttribute(file(site.spec), symptom, f"{cls}.{name}", file(spec), site.line)
        return self._lacks(Failure("AttributeError", Fault(cause)), spec, name, answer, known)

    def lacks_on_result(self, result: Value, name: str) -> None:
        """Raises `Failure` if the None or the tuple is what the program's latest call spells out as its only result."""
        function, latest = self.latest_result
        nodes = function.node.body if function and latest is result and isinstance(function.node.body, list) else []
        results = [each for node in nodes for each in effects_of(node).results]
        is_spelled = all(isinstance(each, ast.Tuple) or getattr(each, "value", each) is None for each in results)
        # A class's decorator or metaclass may have wrapped its methods.
        is_wrapped = function and function.owner and (function.owner.node.decorator_list or function.owner.metaclass)
        if function and nodes and is_spelled and not is_wrapped:
            subject = f"'{type(result).__name__}' object"
            self.lacks_attribute(function.module.spec, f"{function.name}()", subject, name, Absent(), ())

    def _lacks(self, failure: Failure | None, spec: Spec, name: str, answer: Answer, known: Iterable[str]) -> Value:
        machine = self.machine
        if not (failure and failure.fault):
            return machine.may_raise()
        if isinstance(answer, Absent):
            failure.fault = self._as_typo(failure.fault, name, known)
            raise failure
        if not (answer.is_expected or machine.context.depth) and machine.is_own and machine.is_certain:
            package = self._installed.owner(spec) if spec.kind != "extension" else None  # Its names were not read.
            is_elsewhere = package and releases_with(failure.fault.cause, package.name, package.version)
            if is_elsewhere or not self._installed.may_make(spec, name):
                self._note(failure.fault, machine.traceback(failure), Doubt.BRANCH, "unproven")
        return machine.may_raise()

    def wrong_call(self, provider: Module, name: str, text: str, keyword: str, known: Iterable[str]) -> Failure | None:
        """A keyword that was only passed on is the fault of whoever gave it."""
        machine, file = self.machine, self._installed.file
        calls = machine.context.calls
        caller = next((call for call in reversed(calls) if keyword not in call.passed_on), calls[0])
        user = caller.scope.module
        is_installed = not user.is_own or self._installed.is_library(user.spec)
        if is_installed and (provider.is_own or self._installed.are_together(user.spec, provider.spec)):
            return Failure("TypeError") if machine.context.try_blocks else None
        symptom = f"TypeError: {name}() {text}"
        cause = WrongCall(file(user.spec), symptom, name, file(provider.spec), caller.line, keyword=keyword)
        return Failure("TypeError", self._as_typo(Fault(cause), keyword, known, user))

    def note_given(self, function: Function, arguments: Arguments) -> None:
        """The program calls a library, which may keep the constants and refuse one in a later call."""
        makers = (each.cls if isinstance(each, Instance) else each for each in arguments.values)
        if any(isinstance(each, (Function, Class)) and each.module.is_own for each in makers):
            self.machine.coverage.extended.add(function.module.spec.top)
        self._given.update({each: repr(each) for each in arguments.positional if type(each) is str})
        for key, value in arguments.keywords.items():
            if isinstance(key, str) and is_constant(value):
                self._given.update(dict.fromkeys([key, value] if type(value) is str else [key], f"{key}={value!r}"))

    def refused(self, function: Function, failure: Failure) -> Fault | None:
        """A library raises on purpose, whatever the data. That counts if it names a constant that the program gave."""
        words = [*re.findall(r"[\w+-]{2,}", failure.message), *re.findall(r"[\w/.-]+\w", failure.message)]
        given = next(filter(None, map(self._given.get, (*words, *map(str.lower, words[:1])))), "")
        site, file, spec = self.machine.site, self._installed.file, failure.steps[0].module.spec
        name = (function.wrapped if isinstance(function.wrapped, Function) else function).name
        symptom = self.machine.symptom(failure, given)
        cause = WrongCall(file(site.spec), symptom, name, file(spec), site.line, given=given)
        return Fault(cause) if given and not failure.steps[0].module.is_own else None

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
        asked = _framework_of(clues if machine.is_own else recent)
        is_last = is_about_imports and recent and recent[0].kind == "hardware"
        is_card = machine.here.led_by or (asked and (is_last or re.search(rows("demands", "words", str)[0], message)))
        if is_card and not any(clue.kind.startswith("absent") and _spelled(clue) in words for clue in clues):
            return self.refusal_by(machine.here.led_by or asked, failure)
        # A version that an earlier call looked at, or that an error only mentions, proves nothing.
        spelled = (clue for clue in clues if _spelled(clue) in words)
        named = [clue for clue in spelled if clue.kind != "version" or (clue in recent and "version" in message)]
        reasons = sorted(named, key=lambda clue: message.find(_spelled(clue)))
        if is_about_imports or machine.here.function is None:
            reasons += sorted(recent, key=lambda clue: _spelled(clue) not in message)
        return self.blame_on(reasons, failure)

    def asked_in(self, node: ast.AST, first_clue: int) -> str:
        """The framework whose answer about the hardware the program's code has just read, if any."""
        if not (self.machine.is_own or isinstance(node, ast.Assert)):
            return ""
        words = effects_of(node).words & self._of_hardware.keys() if self.machine.is_own else ()
        named = max((self._of_hardware[word] for word in words), default="")
        return _framework_of(self.machine.context.clues[first_clue:]) or named

    def note_answer(self, node: ast.Assign, value: Value, first_clue: int) -> None:
        """A later test of the variable is then known to be one of the hardware."""
        is_answer = isinstance(value, Collection) or getattr(value, "cls", None) == HARDWARE
        is_plain = is_answer or all(map(is_constant, options_of(value)))
        if is_plain and (framework := self.asked_in(node.value, first_clue)):
            names = (*effects_of(node).bound, *map(last_name, node.targets))
            self._of_hardware |= dict.fromkeys(names, framework)

    def refusal_by(self, framework: str, failure: Failure) -> Fault | None:
        """For an exception that the framework's answer about the hardware has led to."""
        if not framework or self.machine.in_library_branch:
            return None
        site, symptom = self.machine.site, self.machine.symptom(failure)
        return Fault(faults.RefusedHardware(self._installed.file(site.spec), symptom, framework, site.line))

    def exit(self, status: Value) -> Failure:
        """To leave with a message or a status other than 0 is to fail, for the fault that is being handled if any."""
        # Only a status's last byte counts, and Python takes a tuple for the exception's arguments.
        status = status % 256 if isinstance(status, int) else UNKNOWN if isinstance(status, tuple) else status
        if not (truth(status) or isinstance(status, Text)):
            return Failure("SystemExit", is_clean_exit=True)
        # The handler may leave through a helper, but a failure that a caller's library handles is not the reason.
        calls = takewhile(lambda it: it.scope.module.is_own == self.machine.is_own, self.machine.context.calls[::-1])
        handled = next((call.handling[-1] for call in calls if call.handling), None)
        if handled and handled.fault:
            return handled.again("SystemExit")
        failure = Failure("SystemExit")
        failure.message, failure.is_deliberate = spelling(status), True
        is_explained = not isinstance(status, int) or self.machine.here.led_by
        failure.fault = self.blame(failure, is_about_imports=False) if is_explained else None
        return failure

    def blame_on(self, clues: list[Clue], failure: Failure) -> Fault | None:
        if not (clues := [clue for clue in clues if clue.kind != "hardware"]) or self.machine.in_library_branch:
            return None
        return self._causes.from_clues(clues, self.machine.symptom(failure, clues[0].name), self.machine.site)

    def record(self, failure: Failure) -> None:
        """A failure has reached the program's own code, and no handler will take it."""
        machine, context = self.machine, self.machine.context
        may_have_left = any(block.risks is not None and block.risks < context.risks for block in context.try_blocks)
        may_be_there = self.may_be_supplied and failure.fault and failure.fault.cause.kind in _SUPPLIED
        may_differ = may_have_left or may_be_there or (failure.fault and self._rests_on_patch(failure))
        doubt = max(context.doubt, machine.exit_doubt, Doubt.BRANCH if may_differ else Doubt.NONE)
        if failure.fault and doubt < Doubt.LIBRARY and not context.depth:
            way = failure.way = failure.way or machine.traceback(failure)
            context.met |= {} if may_differ else {failure.fault.cause.symptom: failure}
            self._note(failure.fault, way, doubt, _CERTAINTY.get(doubt, "certain"))

    def _note(self, fault: Fault, way: list[Step], doubt: Doubt, certainty: Certainty) -> None:
        steps = (step for step in way if step.line and step.module.spec.path)
        calls = (Call(self._installed.file(s.module.spec), s.line, s.function, s.module.is_own) for s in steps)
        fault = replace(fault, calls=tuple(calls), certainty=certainty, needs_item=doubt == Doubt.LOOP)
        self._found.append((doubt, fault))

    def _rests_on_patch(self, failure: Failure) -> bool:
        """Whether the program names what is lacking in a text, or another package replaces something on the way."""
        lacking = f".{getattr(failure.fault and failure.fault.cause, 'name', '')}"
        if lacking.count(".") > 1 and any(f".{text}".endswith(lacking) for text in self._given):
            return True
        # A loop over a model's parts may have replaced any of them, or its method.
        called = dropwhile(lambda step: not step.function.endswith(".__call__"), self.machine.traceback(failure))
        if any(self.blind_writes & {"*", step.function.rpartition(".")[2]} for step in called):
            return True
        on_the_way = {(step.module, step.function) for step in failure.steps if step.function}
        others = set(self._causes.loaded_tops()) - self._causes.own_tops
        for module, name in (each for each in on_the_way | self.machine.context.settings if not each[0].is_own):
            owner, last = f"{module.name}.{name}".split(".")[-2:]
            outlines = self._installed.outlines(others - {module.spec.top}, module.spec.top)
            if any(last_name(write.target) == owner for outline in outlines for write in outline.writes_to(last)):
                return True
        return False

    def start_over(self) -> None:
        """All that came before has already run."""
        self._found, self.may_be_supplied, self.machine.exit_doubt = [], False, Doubt.NONE
        self.machine.coverage.demands.clear()

    def faults(self, *, only_certain: bool = False) -> list[Fault]:
        """One for each cause, by the surest way to it."""
        surest: dict[Fault, Fault] = {}
        for doubt, fault in sorted(self._found, key=lambda each: each[0]):
            if not (only_certain and doubt):
                surest.setdefault(replace(fault, calls=(), certainty="certain", needs_item=False), fault)
        return list(surest.values())


def _framework_of(clues: Iterable[Clue]) -> str:
    """Programs ask for a Mac's GPU only after they have found no other, so that question counts last."""
    return max((clue.name for clue in clues if clue.kind == "hardware"), key=lambda name: name != "mps", default="")


def _spelled(clue: Clue) -> str:
    return clue.name.lower().replace("_", "-")
