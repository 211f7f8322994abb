"""Follows the statements that an import is sure to run. Of a branch that may not be taken, it says nothing."""

from __future__ import annotations

import ast
import builtins
import re
from collections import ChainMap
from collections.abc import Iterable
from typing import Any

from envcheck._linking.expressions import UNKNOWN, Expressions, Imported, is_plain, truth
from envcheck._linking.failure import ImportFailure
from envcheck._linking.modules import absolute
from envcheck._snapshot.faults import MissingModule, MissingName

_DEEPEST_CALL = 4
_MOST_ROUNDS = 200
_STUB = re.compile(r"sys\.modules\['([\w.]+)'\]")


class _Leave(Exception):
    """A return that is, or may be, taken."""

    def __init__(self, value: Any = UNKNOWN) -> None:
        self.value = value


class Execution(Expressions):
    _lazy_annotations = False
    _handling: ImportFailure | None = None
    _calls = _rounds = 0

    def run(self, statements: Iterable[ast.stmt]) -> None:
        """Raises `ImportFailure`."""
        for statement in statements:
            getattr(self, f"_run_{type(statement).__name__.lower()}", self._skip)(statement)

    def run_module(self, tree: ast.Module) -> None:
        try:
            self.run(tree.body)
        except _Leave:
            return

    def _skip(self, *nodes: ast.AST) -> None:
        """Forget whatever the statements might bind, and stop if they might leave."""
        self.doubts += 1
        pending, leaves = list(nodes), False
        while pending:
            node = pending.pop()
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self.scope[node.name] = UNKNOWN
                continue
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self.scope[node.id] = UNKNOWN
            elif isinstance(node, ast.alias):
                self._bind_doubtfully(node)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                self.walk.patched.add(node.attr)
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                self._forget_list(node.value.id)
            leaves |= isinstance(node, ast.Return)
            pending.extend(ast.iter_child_nodes(node))
        if leaves:
            raise _Leave

    def _bind_doubtfully(self, alias: ast.alias) -> None:
        name = alias.asname or alias.name.partition(".")[0]
        if self.scope.get(name) != Imported(alias.name if alias.asname else name):
            self.scope[name] = UNKNOWN

    def _forget_list(self, name: str) -> None:
        """Lists are folded to tuples, so a call of a method may have changed one."""
        if isinstance(self.scope.get(name), tuple):
            self.scope[name] = UNKNOWN

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.scope[target.id] = value
        elif isinstance(target, (ast.Tuple, ast.List)) and isinstance(value, tuple) and len(value) == len(target.elts):
            for part, item in zip(target.elts, value):
                self._assign(part, item)
        else:
            # A script may put a stand-in for a module in its place.
            if self.module.name == "__main__" and (stub := _STUB.fullmatch(ast.unparse(target))):
                self.walk.finder.stand_in(stub[1])
            self._skip(target)

    def _run_pass(self, node: ast.stmt) -> None:
        pass

    def _run_expr(self, node: ast.Expr) -> None:
        self.value(node.value)
        if isinstance(node.value, ast.Call) and isinstance(method := node.value.func, ast.Attribute):
            if method.attr == "exit" and ast.unparse(method.value) == "sys":
                raise _Leave
            self._forget_list(ast.unparse(method.value))

    def _run_assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self._assign(target, value)

    def _run_annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._assign(node.target, self.value(node.value))
        if not self._calls:
            self._annotations([node.annotation])

    def _annotations(self, nodes: Iterable[ast.expr | None]) -> None:
        if not self._lazy_annotations and self.walk.finder.interpreter.version < (3, 14):
            for node in nodes:
                self.value(node)

    def _run_import(self, node: ast.Import) -> None:
        for alias in node.names:
            self.doubts += not self.walk.require(alias.name, node.lineno)
            top = alias.name.partition(".")[0]
            self.scope[alias.asname or top] = Imported(alias.name if alias.asname else top)

    def _run_importfrom(self, node: ast.ImportFrom) -> None:
        target = absolute("." * node.level + (node.module or ""), self.module)
        if target is None:
            self._skip(node)
            return
        names = [alias.name for alias in node.names]
        self._lazy_annotations |= target == "__future__" and "annotations" in names
        self.doubts += not self.walk.require_names(target, names, node.lineno)
        for alias in node.names:
            is_star = alias.name == "*"
            value = UNKNOWN if is_star else self.member(Imported(target), alias.name, node.lineno)
            self.scope[alias.asname or alias.name] = value

    def _run_functiondef(self, node: ast.FunctionDef) -> None:
        spec = node.args
        for expression in (*node.decorator_list, *spec.defaults, *spec.kw_defaults):
            self.value(expression)
        self._annotations(
            [*(each.annotation for each in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs)), node.returns]
        )
        self.scope[node.name] = UNKNOWN if node.decorator_list or isinstance(node, ast.AsyncFunctionDef) else node

    _run_asyncfunctiondef = _run_functiondef

    def _run_classdef(self, node: ast.ClassDef) -> None:
        for expression in (*node.decorator_list, *node.bases, *node.keywords):
            self.value(expression)
        self.scope = self.scope.new_child()
        try:
            self.run(node.body)
        finally:
            self.scope = self.scope.parents
        self.scope[node.name] = UNKNOWN

    def call_function(self, function: ast.FunctionDef, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Follow a call of a function that this module defines, if it can import, refuse, or work out a version."""
        nodes = list(ast.walk(function)) if self._rounds < _MOST_ROUNDS else []
        for name in (name for node in nodes if isinstance(node, ast.Global) for name in node.names):
            self.scope.maps[-1][name] = UNKNOWN
        if not nodes or self._calls > _DEEPEST_CALL or any(isinstance(n, (ast.Yield, ast.YieldFrom)) for n in nodes):
            return UNKNOWN
        spec = function.args
        local = {node.arg: UNKNOWN for node in ast.walk(spec) if isinstance(node, ast.arg)}
        local.update(zip((each.arg for each in (*spec.posonlyargs, *spec.args)), arguments), **keywords)
        outer, self.scope = self.scope, ChainMap(local, self.scope.maps[-1])
        self._calls, self._rounds = self._calls + 1, self._rounds + 1
        try:
            self.run(function.body)
        except _Leave as leave:
            return leave.value
        finally:
            self.scope, self._calls = outer, self._calls - 1
        return None

    def _run_return(self, node: ast.Return) -> None:
        raise _Leave(self.value(node.value))

    def _run_if(self, node: ast.If) -> None:
        test = truth(self.value(node.test))
        if test is None:
            self._skip(*node.body, *node.orelse)
        else:
            self.run(node.body if test else node.orelse)

    def _run_for(self, node: ast.For) -> None:
        items = self.value(node.iter)
        leaves = any(isinstance(each, (ast.Break, ast.Continue)) for each in ast.walk(node))
        if leaves or node.orelse or not (isinstance(items, tuple) and is_plain(items)) or self._rounds > _MOST_ROUNDS:
            self._skip(node)
            return
        for item in items:
            self._rounds += 1
            self._assign(node.target, item)
            self.run(node.body)

    def _run_with(self, node: ast.With) -> None:
        # Any other context manager might swallow an exception.
        if all("catch_warnings" in ast.unparse(item.context_expr) for item in node.items):
            self.run(node.body)
        else:
            self._skip(node)

    def _run_raise(self, node: ast.Raise) -> None:
        raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        name = ast.unparse(raised) if raised else ""
        if self._handling:
            same = not name or name.islower()
            raise self._handling if same else ImportFailure(self._handling.fault, name)
        texts = (
            each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)
        )
        raise self.walk.refusal(name or "RuntimeError", next(texts, ""), self.consulted, node.lineno)

    def _run_try(self, node: ast.Try) -> None:
        if fallback := self._fallback_for_name(node):
            self.run(fallback)
            return
        doubts, needs = self.doubts, self.walk.frame.needs
        forgiving = [handler for handler in node.handlers if not isinstance(handler.body[-1], ast.Raise)]
        try:
            self.run(node.body)
        except ImportFailure as failure:
            self._handle(node, failure, sure=self.doubts == doubts or not forgiving)
        else:
            if self.doubts == doubts or not forgiving:
                self.run(node.orelse)
            else:
                self._skip(*node.body, *node.orelse, *forgiving)
        if forgiving:
            self.walk.frame.needs = needs
        self.run(node.finalbody)

    def _fallback_for_name(self, node: ast.Try) -> list[ast.stmt]:
        """The handler of `try: NAME / except NameError`, where nothing has bound the name."""
        probe = node.body[0].value if len(node.body) == 1 and isinstance(node.body[0], ast.Expr) else None
        if not isinstance(probe, ast.Name) or {probe.id, "*"} & {*self.scope, *vars(builtins)} or probe.id.islower():
            return []
        return next((handler.body for handler in node.handlers if _catches(handler.type, "NameError")), [])

    def _handle(self, node: ast.Try, failure: ImportFailure, sure: bool) -> None:
        catches = ((handler, _catches(handler.type, failure.raises)) for handler in node.handlers)
        handler, certain = next(((handler, answer) for handler, answer in catches if answer is not False), (None, True))
        if handler is None and (sure or all(isinstance(each, (ast.Import, ast.ImportFrom)) for each in node.body)):
            raise failure
        self._skip(*(statement for statement in node.body if not isinstance(statement, ast.Return)))
        if handler is None or not certain:
            self._skip(*node.handlers)
            return
        outer, self._handling = self._handling, failure
        try:
            self.run(handler.body)
        except ImportFailure as second:
            # Where a fallback is merely absent, the first failure is the cause.
            absent = isinstance(second.fault.cause, (MissingModule, MissingName))
            raise ImportFailure(failure.fault if absent else second.fault, second.raises) from None
        finally:
            self._handling = outer


def _catches(caught: ast.expr | None, raised: str) -> bool | None:
    if raised == "a signal" or caught is None:
        return raised != "a signal"
    if isinstance(caught, ast.Tuple):
        answers = {_catches(each, raised) for each in caught.elts}
        return True if True in answers else None if None in answers else False
    name = ast.unparse(caught)
    handled, error = getattr(builtins, name, None), getattr(builtins, raised, None)
    if name in (raised, "Exception", "BaseException"):
        return True
    return issubclass(error, handled) if isinstance(handled, type) and isinstance(error, type) else None
