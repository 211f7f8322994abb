"""`def`, `lambda` and `class`."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

from envcheck._python.evaluator.classes import linearise
from envcheck._python.evaluator.effects import NEXT, last_name, own_nodes
from envcheck._python.evaluator.expressions import Expressions
from envcheck._python.failure import Failure
from envcheck._python.summary import Definition
from envcheck._python.values import (
    MORE,
    UNKNOWN,
    Arguments,
    Class,
    Function,
    Instance,
    Opaque,
    Scope,
    Signature,
    Value,
)
from envcheck._rules.tables import rows

_ENUMS = tuple(Opaque(f"enum.{name}") for name in ("Enum", "IntEnum", "StrEnum"))


class Definitions(Expressions):
    def _run_Definition(self, statement: Definition) -> int:
        if isinstance(statement.node, ast.ClassDef):
            return self._run_ClassDef(statement.node)
        if isinstance(statement.node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            return self._run_FunctionDef(statement.node)
        value = getattr(statement.node, "value", None)
        self.bind(statement.name, self.value(value) if value else UNKNOWN)
        return NEXT

    def _of_Lambda(self, node: ast.Lambda) -> Value:
        return self._function("<lambda>", node)

    def _run_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> int:
        decorators = [self.value(each) for each in node.decorator_list]
        function = self._function(node.name, node)
        if not self.scope.module.lazy_annotations and self.installed.interpreter.version < (3, 14):
            parameters = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
            for annotation in filter(None, (*(each.annotation for each in parameters), node.returns)):
                self.read_annotation(annotation)
        if self.is_own:
            self.coverage.defined.setdefault(node, function)
            if any(last_name(each) in rows("calls", "route_decorators", str) for each in node.decorator_list):
                self.routes[function] = None
        self.bind(
            self.mangled(node.name) if self.scope.kind == "class" else node.name, self._decorated(function, decorators)
        )
        return NEXT

    _run_AsyncFunctionDef = _run_FunctionDef

    def read_annotation(self, annotation: ast.expr) -> None:
        """Only its attributes of modules can fail, and to work out more would read half of every library."""
        if self.is_own or self.scope.module.suspects:
            for node in own_nodes(annotation):
                if isinstance(node, ast.Attribute) and (self.is_own or node.attr in self.scope.module.suspects):
                    self.value(node)

    def _function(self, name: str, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Function:
        given, scope = node.args, self.scope
        positional = tuple(each.arg for each in (*given.posonlyargs, *given.args))
        keyword_only = tuple(each.arg for each in given.kwonlyargs)
        pairs = (*zip(positional[::-1], given.defaults[::-1]), *zip(keyword_only, given.kw_defaults))
        defaults = {name: self.value(default) for name, default in pairs if default}
        vararg, kwarg = (each.arg if each else None for each in (given.vararg, given.kwarg))
        signature = Signature(positional, len(given.posonlyargs), keyword_only, vararg, kwarg, defaults)
        is_generator = "yield" in self.summary(scope.module).lines(node.lineno, node.end_lineno or 0) and any(
            isinstance(each, (ast.Yield, ast.YieldFrom)) for each in own_nodes(node)
        )
        name = f"{scope.owner.name}.{name}" if scope.kind == "class" and scope.owner else name
        return Function(name, node, _closure(scope), signature, self.journal.store(), is_generator, scope.owner)

    def _decorated(self, value: Value, decorators: Sequence[Value]) -> Value:
        for decorator in reversed(decorators):
            unfollowed = self.context.unfollowed
            try:
                result = self.call(decorator, Arguments((value,)))
            except Failure as failure:
                if failure.fault or self.is_own:
                    raise
                result = UNKNOWN
            if isinstance(value, Class) and result is value and self.context.unfollowed > unfollowed:
                value.names[MORE] = UNKNOWN
            if result is not value:
                self.escape(value)
            value = result
        return value

    def _run_ClassDef(self, node: ast.ClassDef) -> int:
        decorators = [self.value(each) for each in node.decorator_list]
        bases = self.sequence(node.bases)
        keywords = {each.arg: self.value(each.value) for each in node.keywords}
        cls = Class(node.name, node, self.scope.module, self.journal.store())
        cls.mro = linearise(cls, bases)
        inherited = (base.metaclass for base in bases if isinstance(base, Class) and base.metaclass)
        cls.metaclass = keywords.get("metaclass") or next(inherited, None)
        outer = self.scope.parent if self.scope.kind == "class" else self.scope
        with self.running(Scope(cls.module, cls.names, outer, "class", cls), line=node.lineno):
            self.block(node.body)
        if any(base in _ENUMS for base in cls.mro):
            self._make_members(cls)
        self.bind(node.name, self._decorated(cls, decorators))
        return NEXT

    def _make_members(self, cls: Class) -> None:
        cls.members = ()
        for statement in cls.node.body:
            name = last_name(statement.targets[0]) if isinstance(statement, ast.Assign) else "_"
            if name and not name.startswith("_"):
                cls.names[name] = Instance(cls, self.journal.store({"name": name, MORE: UNKNOWN}), is_exact=False)
                cls.members += (cls.names[name],)


def _closure(scope: Scope) -> Scope:
    """The scope whose names a function defined in this one sees when it is called."""
    while scope.kind == "class" and scope.parent:
        scope = scope.parent
    if scope.kind == "function":
        return scope
    return scope.module.scope or replace(scope, time=None)
