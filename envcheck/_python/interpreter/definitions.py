"""`def`, `lambda` and `class`."""

import ast
import copy
from collections.abc import Sequence
from typing import Union

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec
from envcheck._python.lattice import wraps
from envcheck._python.lookup import Lookup, linearise, real_class
from envcheck._python.machine import Machine
from envcheck._python.outline import Definition, parse_summary
from envcheck._python.outline.effects import NEXT, last_name, own_nodes
from envcheck._python.outline.quick import NEW_ANNOTATIONS
from envcheck._python.unseen import Unseen
from envcheck._python.values import MORE, UNKNOWN, Value
from envcheck._rules import dotted, mapping, rows
from envcheck._snapshot.faults import Fault, InvalidSyntax

_ENUMS = tuple(v.Opaque(f"enum.{name}") for name in ("Enum", "IntEnum", "StrEnum"))


class Definitions:
    def __init__(self, machine: Machine, unseen: Unseen, lookup: Lookup) -> None:
        self._machine, self._heap, self._run = machine, machine.heap, machine.run
        self._unseen, self._variables = unseen, lookup.variables

    def run_Definition(self, statement: Definition) -> int:
        if isinstance(statement.node, ast.ClassDef):
            return self.run_ClassDef(statement.node)
        if isinstance(statement.node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            return self.run_FunctionDef(statement.node)
        value = statement.node.value if isinstance(statement.node, (ast.Assign, ast.AnnAssign)) else None
        self._variables.bind(statement.name, self._run.value(value) if value else UNKNOWN)
        return NEXT

    def run_FunctionDef(self, node: Union[ast.FunctionDef, ast.AsyncFunctionDef]) -> int:
        decorators = [self._run.value(each) for each in node.decorator_list]
        function, coverage = self.function(node.name, node), self._machine.coverage
        parameters = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
        for annotation in filter(None, (*(each.annotation for each in parameters), node.returns)):
            self.read_annotation(annotation)
        if self._machine.is_own:
            coverage.defined.setdefault(node, function)
            if any(last_name(each) in rows("calls", "route_decorators", str) for each in node.decorator_list):
                coverage.routes[function] = None
        decorated = self._decorated(function, decorators)
        self._variables.bind(node.name, function if decorated is UNKNOWN and function.is_summary else decorated)
        return NEXT

    run_AsyncFunctionDef = run_FunctionDef

    def read_annotation(self, annotation: ast.expr) -> None:
        """To work out all of it would read half of every library, so only the parts that can fail are."""
        module, version = self._machine.scope.module, self._machine.installed.interpreter.version
        if module.lazy_annotations or not (module.is_own or module.suspects) or version >= (3, 14):
            return
        is_old = version < NEW_ANNOTATIONS["["]
        for node in own_nodes(annotation):
            if isinstance(node, ast.Attribute) and (module.is_own or node.attr in module.suspects):
                self._run.value(node)
            elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr) and version < NEW_ANNOTATIONS["|"]:
                if self._is_plain_type(node.left) and self._is_plain_type(node.right):
                    raise self._too_new(node, "unsupported operand type(s) for |")
            elif isinstance(node, ast.Subscript) and is_old and real_class(self._run.value(node.value)):
                raise self._too_new(node, "'type' object is not subscriptable")

    def _is_plain_type(self, node: ast.expr) -> bool:
        """A metaclass could give a meaning to the | between two."""
        value = self._run.value(node.value if isinstance(node, ast.Subscript) else node)
        is_plain_class = isinstance(value, v.Class) and not value.metaclass and len(value.lineage) == len(value.mro)
        return value is None or is_plain_class or bool(real_class(value))

    def _too_new(self, node: ast.expr, words: str) -> Failure:
        installed = self._machine.installed
        why = f"the annotation at line {node.lineno} is not valid Python {dotted(installed.interpreter.version[:2])}"
        file = installed.file(self._machine.scope.module.spec)
        return Failure("TypeError", Fault(InvalidSyntax(file, f"TypeError: {words}", why, node.lineno)))

    def function(self, name: str, node: Union[ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda]) -> v.Function:
        given, scope = node.args, self._machine.scope
        positional = tuple(each.arg for each in (*given.posonlyargs, *given.args))
        keyword_only = tuple(each.arg for each in given.kwonlyargs)
        pairs = (*zip(positional[::-1], given.defaults[::-1]), *zip(keyword_only, given.kw_defaults))
        defaults = {name: self._run.value(default) for name, default in pairs if default}
        vararg, kwarg = (each.arg if each else None for each in (given.vararg, given.kwarg))
        signature = v.Signature(positional, len(given.posonlyargs), keyword_only, vararg, kwarg, defaults)
        name = f"{scope.owner.name}.{name}" if scope.kind == "class" and scope.owner else name
        summary = summary_of(scope.module.spec, name) if scope.kind != "function" else []
        if summary and not isinstance(node, ast.Lambda):
            node = copy.copy(node)
            for inner in (each for each in summary if isinstance(each, ast.FunctionDef) and each.name == node.name):
                inner.body = node.body
            node.body = summary
        may_yield = isinstance(node, ast.Lambda) or "yield" in scope.module.outline.text_at(node)
        is_generator = may_yield and any(isinstance(each, (ast.Yield, ast.YieldFrom)) for each in own_nodes(node))
        return v.Function(name, node, _closure(scope), signature, self._heap.store(), is_generator, scope.owner)

    def _decorated(self, value: Value, decorators: Sequence[Value]) -> Value:
        for decorator in reversed(decorators):
            try:
                result = self._run.call(decorator, v.Arguments((value,)))
            except Failure as failure:
                if failure.fault or self._machine.is_own:
                    raise
                result = UNKNOWN
            # A wrapper that is known will be followed, so it is also known when that calls the function.
            is_own = isinstance(result, v.Function) and result.module.is_own
            if not (result is value or is_own or wraps(result, value) or isinstance(result, v.Descriptor)):
                self._unseen.escape(value)
            value = result
        return value

    def run_ClassDef(self, node: ast.ClassDef) -> int:
        scope = self._machine.scope
        decorators = [self._run.value(each) for each in node.decorator_list]
        bases = self._run.value(ast.Tuple(node.bases))
        keywords = {each.arg: self._run.value(each.value) for each in node.keywords}
        cls = v.Class(node.name, node, scope.module, self._heap.store())
        cls.mro = linearise(cls, bases if isinstance(bases, tuple) else ())
        inherited = next((base.metaclass for base in cls.lineage if base.metaclass), None)
        cls.metaclass = keywords.get("metaclass") or inherited
        outer = scope.parent if scope.kind == "class" else scope
        with self._machine.running(v.Scope(cls.module, cls.names, outer, "class", cls), line=node.lineno):
            self._run.block([*node.body, *summary_of(cls.module.spec, node.name)])
        if any(base in _ENUMS for base in cls.mro):
            self._make_members(cls)
        self._variables.bind(node.name, self._decorated(cls, decorators))
        return NEXT

    def _make_members(self, cls: v.Class) -> None:
        cls.members = ()
        for statement in cls.node.body:
            name = last_name(statement.targets[0]) if isinstance(statement, ast.Assign) else "_"
            if name and not name.startswith("_"):
                member = cls.names[name] = self._heap.new_instance(cls, is_exact=False, name=name)
                member.attributes[MORE] = UNKNOWN
                cls.members += (member,)


def summary_of(spec: Spec, name: str = "") -> list[ast.stmt]:
    """Of a module's function or class, or else of the module itself."""
    summaries = mapping(f"summaries_{spec.top}", "summary", str)
    source = summaries.get(f"{spec.name}.{name}".rstrip(".")) or summaries.get(f"*.{name.lower()}")
    return parse_summary(source) if source else []


def _closure(scope: v.Scope) -> v.Scope:
    """The scope whose names a function defined in this one sees when it is called."""
    while scope.kind == "class" and scope.parent:
        scope = scope.parent
    return scope if scope.kind == "function" else scope.module.scope or scope.at(None)
