"""What annotations, stub files and blocks under TYPE_CHECKING declare. It stands in where following does not tell."""

import ast
import functools
import os
from typing import Optional

from envcheck._python.finder import absolute, stub_of
from envcheck._python.lattice import join
from envcheck._python.lookup.variables import Variables
from envcheck._python.machine import Machine
from envcheck._python.outline import Definition, code_of, last_name, parse, statements_of
from envcheck._python.values import UNKNOWN, Class, Declared, Instance, Lazy, Module, Scope, Value

_STEPS_OF_STUB = 50_000
_LEAVE_OPEN = {"__getattr__", "__getattribute__", "Incomplete", "setattr", "globals", "vars", "locals", "exec"}


class Declarations:
    def __init__(self, machine: Machine, variables: Variables) -> None:
        self._machine, self._variables = machine, variables
        self._parsed = functools.cache(lambda path: parse(machine.installed.system.text(path) or "") or [])
        self._stubs: dict[Module, Scope] = {}

    def stub(self, module: Module) -> Scope:
        if module not in self._stubs:
            body = statements_of(self._machine.installed.system.text(stub_of(module.spec.path)) or "")[0]
            imports = [each for each in body if isinstance(each, (ast.Import, ast.ImportFrom))]
            scope = self._stubs[module] = Scope(module, self._machine.heap.store(), module.scope, "stub")
            with self._machine.aside(scope, _STEPS_OF_STUB):
                self._machine.run.block([*module.typing_blocks, *imports])
        return self._stubs[module]

    def rules_out(self, module: Module, cls: str, name: str) -> bool:
        """Whether a compiled module, or that class of it, is whole in a stub or source, and no file has the name."""
        stub, top = stub_of(module.spec.path), module.spec.top
        body = self._parsed(stub) or self._parsed(stub[:-1])
        classes, family = {each.name: each for each in body if isinstance(each, ast.ClassDef)}, [cls] if cls else []
        for each in family:
            family += {last_name(base) for base in getattr(classes.get(each), "bases", ())} - {*family, "object"}
        nodes = [classes[each] for each in family if each in classes] or body
        stars = (each for each in nodes if isinstance(each, ast.ImportFrom) and each.names[0].name == "*")
        is_open = any(not each.level and not f"{each.module}.".startswith(f"{top}.") for each in stars)
        is_open |= any(each not in classes for each in family)
        is_open |= any(code_of(each).words & _LEAVE_OPEN for each in nodes)
        return bool(body) and not is_open and not self._machine.installed.spells(module.spec, name, exactly=True)

    def origin(self, module: Module, name: str) -> Value:
        """Where the module tells type checkers that the name comes from; None if it does not declare it."""
        stub = self.stub(module)
        if name not in stub.names:
            seen = {module.spec.name}
            source = next(filter(None, (self._exporter(source, name, seen) for _, source in stub.stars)), None)
            stub.names[name] = Declared(source, name) if source else None
        return stub.names[name]

    def _exporter(self, source: str, name: str, seen: set[str]) -> Optional[str]:
        """The module that gives the name to `from source import *`. None is evaluated, as there may be thousands."""
        installed = self._machine.installed
        spec = installed.finder.find(source)
        if source in seen or spec is None or spec.kind != "source":
            return None
        seen.add(source)
        exports = installed.scans.exports(spec)
        if name in exports.names.split():
            return source
        wanted = name.lower()
        deeper = sorted(
            filter(None, (absolute(star, spec.package) for star in exports.stars.split())),
            key=lambda each: -len(os.path.commonprefix([wanted, each.rpartition(".")[2].replace("_", "")])),
        )
        return next(filter(None, (self._exporter(each, name, seen) for each in deeper)), None)

    def classes_in(self, scope: Scope, annotation: ast.expr) -> Lazy:
        """Its alternatives. One that is a tuple has the alternatives of each item."""

        def compute() -> Value:
            with self._machine.running(scope):
                return self._alternatives(annotation)

        return Lazy(compute)

    def _alternatives(self, node: ast.expr) -> tuple[Value, ...]:
        if isinstance(node, ast.Constant):
            parsed = parse(node.value) or [ast.Pass()] if isinstance(node.value, str) else []
            statement = parsed[0] if parsed else None
            return self._alternatives(statement.value) if isinstance(statement, ast.Expr) else (UNKNOWN,) * bool(parsed)
        if isinstance(node, ast.BinOp):
            return self._alternatives(node.left) + self._alternatives(node.right)
        if isinstance(node, ast.Subscript):
            parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            if last_name(node.value) in ("Optional", "Union"):
                return tuple(cls for part in parts for cls in self._alternatives(part))
            if last_name(node.value).lower() == "tuple" and parts and getattr(parts[-1], "value", None) is not ...:
                return (tuple(map(self._alternatives, parts)),)
        value = self._machine.run.value(node) if isinstance(node, (ast.Name, ast.Attribute)) else UNKNOWN
        name = node.id if value is UNKNOWN and isinstance(node, ast.Name) else None
        declared = self.origin(self._machine.scope.module, name) if name else None
        # A name that is imported only for annotations is known if its source is loaded anyway.
        if isinstance(declared, Declared) and declared.module in self._machine.imports.frames.by_name:
            source = self._variables.module_named(declared.module)
            value = self._variables.member(source, declared.name) if isinstance(source, Module) else UNKNOWN
        return (value if isinstance(value, Class) else UNKNOWN,)

    def instance_of(self, alternatives: Value) -> Value:
        alternatives = self._machine.force(alternatives)
        if not isinstance(alternatives, tuple):
            return UNKNOWN
        return join(map(self._instance, alternatives))

    def _instance(self, cls: Value) -> Value:
        if isinstance(cls, tuple):
            return tuple(map(self.instance_of, cls))
        return self._machine.heap.new_instance(cls, is_exact=False) if isinstance(cls, Class) else UNKNOWN

    def attribute(self, instance: Instance, name: str) -> Value:
        """By the class's body, or else by its stub file."""
        for cls in instance.cls.lineage if isinstance(instance.cls, Class) else ():
            stubs = [s for s in self._parsed(stub_of(cls.module.spec.path)) if getattr(s, "name", "") == cls.name]
            bodies = (each.body for each in (cls.node, *stubs) if isinstance(each, ast.ClassDef))
            annotation = next(filter(None, (_annotation(each, name) for body in bodies for each in body)), None)
            if annotation and (scope := cls.module.scope):
                return self.instance_of(self.classes_in(scope, annotation))
        return UNKNOWN


def _annotation(statement: ast.stmt, name: str) -> Optional[ast.expr]:
    if isinstance(statement, Definition) and statement.name == name:
        statement = statement.node or statement
    if isinstance(statement, ast.AnnAssign) and last_name(statement.target) == name:
        return statement.annotation
    if isinstance(statement, ast.FunctionDef) and statement.name == name:
        return statement.returns if "property" in map(last_name, statement.decorator_list) else None
    return None
