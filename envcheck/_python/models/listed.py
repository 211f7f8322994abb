"""Calls that choose their work by data or a registry, and of which constraints/tables/calls.toml says what they do."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from pathlib import PurePath

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.machine import Machine
from envcheck._python.outline.parsing import parse_as_line
from envcheck._python.values import ARRAY, MORE, UNKNOWN, Arguments, Module, Value
from envcheck._rules.calls import ListedCall, listed_calls
from envcheck._rules.tables import rows
from envcheck._rules.versions import satisfies
from envcheck._snapshot.faults import Fault


class Listed:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def call(self, callee: Value, receiver: Value, name: str, arguments: Arguments) -> Value:
        """Make a call that is written as `name(...)` or `receiver.name(...)`."""
        about_result = []
        for row in () if self._machine.in_library_branch else listed_calls().get(name, ()):
            named = names_of(callee, receiver, name)
            module = next((each for each, full in named if each.spec.name == row.module and full in row.names), None)
            if module and self._applies(row, arguments):
                if row.defaults:
                    return self._settings(row, module)
                if row.result_argument:
                    about_result.append((row, module))
                else:
                    self._do_as_listed(row, module, name)
        if isinstance(receiver, Module) and _makes_array(f"{receiver.spec.name}.{name}", arguments):
            self._machine.run.call(callee, arguments)
            return ARRAY
        result = self._machine.run.call(callee, arguments)

        def call_result(given: Arguments) -> Value:
            for row, module in about_result:
                if _has_argument(row.result_argument, given):
                    self._do_as_listed(row, module, name)
            return self._machine.run.call(result, given)

        return v.Builtin(call_result) if about_result else result

    def _settings(self, row: ListedCall, module: Module) -> Value:
        """The library changes them for its own nested calls, and so may any other code that names one."""
        machine = self._machine
        is_direct = any(call.scope.module.is_own for call in machine.context.calls[-2:-1])
        others = set(machine.imports.causes.loaded_tops()) - {module.spec.top}
        outlines = machine.installed.outlines(others, *row.defaults)
        is_known = is_direct and not any(outline.mentions(key) for _, outline in outlines for key in row.defaults)
        return machine.heap.new_dict([*row.defaults.items(), (MORE, UNKNOWN)]) if is_known else UNKNOWN

    def _applies(self, row: ListedCall, arguments: Arguments) -> bool:
        keywords = arguments.keywords
        if any(MORE in keywords or keywords.get(key) is not None for key in row.unless_keywords):
            return False
        version_of = self._machine.installed.version_of_module
        in_range = all(satisfies(version_of(top), wanted) for top, wanted in row.versions.items())
        return in_range and _has_argument(row.argument, arguments)

    def _do_as_listed(self, row: ListedCall, module: Module, name: str) -> None:
        nodes = module.outline.parsed(module.outline.statements, lambda text: name in text)
        line = next((each.lineno for each in nodes if getattr(each, "name", "") == name), 1)
        with self._machine.running(v.Scope(module, self._machine.heap.store(), module.scope, "function"), line=line):
            if row.does is None:
                raise self._machine.imports.causes.failing_call(row, name, self._machine.site)
            try:
                self._machine.run.block(parse_as_line(row.does, line))
            except Failure as failure:
                if failure.fault and row.symptom:
                    fault = Fault(replace(failure.fault.cause, symptom=row.symptom))
                    raise Failure(row.symptom.partition(":")[0], fault) from None
                raise


def names_of(callee: Value, receiver: Value, name: str) -> list[tuple[Module, str]]:
    if isinstance(callee, (v.Function, v.Class)):
        return [(callee.module, callee.name)]
    cls = receiver.cls if isinstance(receiver, v.Instance) else receiver
    bases = cls.lineage if isinstance(cls, v.Class) else []
    is_overridden = any(base.module.is_own and name in base.names for base in bases)
    return [] if is_overridden else [(base.module, f"{base.name}.{name}") for base in bases]


def _makes_array(name: str, arguments: Arguments) -> bool:
    keywords = arguments.keywords
    if name in rows("calls", "sized_array_makers", str):
        return isinstance(keywords.get("size"), (int, tuple))
    is_plain = bool(arguments.positional) and not keywords.keys() & rows("calls", "array_subclass_keywords", str)
    return is_plain and name in rows("calls", "array_makers", str)


def _has_argument(pattern: str | None, arguments: Arguments) -> bool:
    given = arguments.values
    texts = [str(each) for each in given if isinstance(each, (str, PurePath))]
    texts += (ast.unparse(each.node.args) for each in given if isinstance(each, v.Function))
    return pattern is None or any(re.search(pattern, text) for text in texts)
