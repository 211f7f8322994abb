"""The classes that annotations name. They stand in where following does not tell a value's class."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable

from envcheck._python.evaluator.classes import Classes, source_classes
from envcheck._python.evaluator.effects import last_name
from envcheck._python.summary import Definition, parse
from envcheck._python.values import UNKNOWN, Class, Instance, Lazy, Scope, Value, join


class Annotations(Classes):
    def classes_in(self, scope: Scope, annotation: ast.expr) -> list[Value]:
        """Its alternatives. One that is a tuple has the alternatives of each item."""
        with self.running(scope):
            return list(self._alternatives(annotation))

    def _alternatives(self, node: ast.expr) -> Iterable[Value]:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            parsed = parse(node.value) or []
            return self._alternatives(parsed[0].value) if parsed and isinstance(parsed[0], ast.Expr) else [UNKNOWN]
        if isinstance(node, ast.BinOp):
            return [*self._alternatives(node.left), *self._alternatives(node.right)]
        if isinstance(node, ast.Subscript):
            parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            if last_name(node.value) in ("Optional", "Union"):
                return [cls for part in parts for cls in self._alternatives(part)]
            if last_name(node.value).lower() == "tuple" and getattr(parts[-1], "value", None) is not ...:
                return [tuple(list(self._alternatives(part)) for part in parts)]
        if isinstance(node, ast.Constant):
            return []
        value = self.value(node) if isinstance(node, (ast.Name, ast.Attribute)) else UNKNOWN
        if value is UNKNOWN and isinstance(node, ast.Name):
            value = self.declared_for_typing(self.scope.module, node.id)
        return [value if isinstance(value, Class) else UNKNOWN]

    def instance_of(self, alternatives: Value) -> Value:
        if alternatives is UNKNOWN or UNKNOWN in alternatives:
            return UNKNOWN
        return join(
            Instance(each, self.journal.store(), is_exact=False)
            if isinstance(each, Class)
            else tuple(map(self.instance_of, each))
            for each in alternatives
        )

    def annotated_attribute(self, instance: Instance, name: str) -> Value:
        """By the class's body, or else by its stub file."""
        for cls in source_classes(instance.cls) if isinstance(instance.cls, Class) else ():
            stubs = [each for each in self.stub_statements(cls.module) if getattr(each, "name", "") == cls.name]
            bodies = (each.body for each in (cls.node, *stubs) if isinstance(each, ast.ClassDef))
            annotation = next(filter(None, (_annotation(each, name) for body in bodies for each in body)), None)
            if annotation and (scope := cls.module.scope):
                return self.instance_of(self.force(Lazy(functools.partial(self.classes_in, scope, annotation))))
        return UNKNOWN


def _annotation(statement: ast.stmt, name: str) -> ast.expr | None:
    if isinstance(statement, Definition) and statement.name == name:
        statement = statement.node or statement
    if isinstance(statement, ast.AnnAssign) and last_name(statement.target) == name:
        return statement.annotation
    is_named = isinstance(statement, ast.FunctionDef) and statement.name == name
    is_property = is_named and "property" in map(last_name, getattr(statement, "decorator_list", ()))
    return getattr(statement, "returns", None) if is_property else None
