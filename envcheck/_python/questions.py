"""Asks the engine what a few statements would do, for callers that have data and no program."""

import ast
import keyword
from typing import Optional

from envcheck._python.engine import Engine
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec
from envcheck._python.frames import with_room
from envcheck._python.outline import Definition, Outline
from envcheck._python.values import UNKNOWN, Class, Dict, Function, Module, Scope, Value

_STEPS = 20_000
_ASKER = Spec("(the loader)", "source")


class Questions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def failure(self, source: str, **variables: Value) -> Optional[Failure]:
        """What the statements are certain to raise. In them, `...` stands for an unknown value."""
        return self._run(source, variables)[0]

    def result(self, expression: str, **variables: Value) -> Value:
        return self._run(f"answer = {expression}", variables)[1]

    def value(self, module: str, name: str) -> Value:
        """What `from module import name` gives."""
        if not (is_dotted_name(module) and is_dotted_name(name)):
            return UNKNOWN
        failure, answer = self._run(f"from {module} import {name} as answer\nanswer = answer", {})
        return UNKNOWN if failure else answer

    def entry(self, module: str, table: str, key: str) -> Value:
        """An item of a module's dict as its own statements leave it, whatever plug-ins may add."""
        found, force = self._engine.lookup.variables.module_named(module), self._engine.machine.force
        if self.failure(f"import {module}") or not isinstance(found, Module):
            return UNKNOWN
        self._engine.lookup.variables.member(found, table)
        value = force(found.names.get(table, UNKNOWN))
        return force(value.entries.get(key, UNKNOWN)) if isinstance(value, Dict) else UNKNOWN

    def methods(self, cls: Value, *names: str) -> list[ast.stmt]:
        """The syntax of these methods, in a class and in those of its bases that are known."""
        nodes = (node for base in cls.lineage for node in base.node.body) if isinstance(cls, Class) else ()
        named = (node for node in nodes if getattr(node, "name", None) in names)
        return list(filter(None, (node.node if isinstance(node, Definition) else node for node in named)))

    def source_of(self, value: Value) -> str:
        """The text of the module that defines a class or a function."""
        return value.module.outline.text if isinstance(value, (Class, Function)) else ""

    def source(self, module: str) -> str:
        """Empty if there is no such source file."""
        spec = self._engine.finder.find(module) if is_dotted_name(module) else None
        return self._engine.installed.source(spec) if spec and spec.kind == "source" else ""

    def _run(self, source: str, variables: dict[str, Value]) -> tuple[Optional[Failure], Value]:
        machine, module = self._engine.machine, Module(_ASKER, Outline(lambda: source))
        scope = Scope(module, machine.heap.store(variables.items()), Scope(module, module.names), "function")
        with machine.isolated(_STEPS, depth=0), machine.imports.untracked(_ASKER), machine.running(scope):
            try:
                with_room(lambda: self._engine.block(module.outline.statements))
            except Failure as failure:
                return failure, UNKNOWN
            return None, machine.force(scope.names.get("answer", UNKNOWN))


def is_dotted_name(text: str) -> bool:
    return len(text) < 300 and all(part.isidentifier() and not keyword.iskeyword(part) for part in text.split("."))
