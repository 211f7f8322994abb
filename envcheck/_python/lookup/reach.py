"""Which attributes some code may set on objects that it does not name, through all the functions that it calls."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from envcheck._python import values as v
from envcheck._python.lattice import options_of
from envcheck._python.lookup.classes import Classes
from envcheck._python.lookup.variables import Variables
from envcheck._python.machine import Doubt, Machine
from envcheck._python.outline.code import HANDED_ON, Code, code_of, is_dotted
from envcheck._python.outline.effects import DEFINITIONS, effects_of, last_name, root_name
from envcheck._python.values import UNKNOWN, Value

_DEEPEST = 4  # Calls. What lies deeper is seldom handed the object that the first call was.
_STEPS_OF_REPLAY = 5000
_FINDS_MODULES = {"modules", "import_module", "__import__", "getmodule", "f_globals", "f_locals", "__globals__"}
LISTS_OBJECTS = ("dir", "getmembers", "__subclasses__", "globals", "vars")


@dataclass
class Writes:
    names: set[str] = field(default_factory=set)  # Each with a * for a part that is worked out.
    words: set[str] = field(default_factory=set)
    built: set[str] = field(default_factory=set)
    calls_unknown: bool = False  # One of the first callees is compiled, or was not found.
    is_remote: bool = False  # It is not handed the owner, but might find it, as a function's decorator might.

    def add(self, code: Code, *, on_import: bool) -> Writes:
        self.words |= code.words
        self.built |= code.built
        # A `__getattr__` only keeps what its own owner was asked for.
        writes = (each for each in code.writes if each.function != "__getattr__" and not (on_import and each.function))
        for write in (each for each in writes if not (each.in_place or each.replaces)):
            # On import, a variable of the module may hold any object in turn, as that of a loop does.
            if write.via in ("local", "class") or (write.via == "global" and not write.function):
                self.names.add(write.name)
        return self

    def may_set(self, name: str) -> bool:
        return any(fnmatchcase(name, each) for each in self.names)

    def sets_such(self, name: str) -> bool:
        """Whether it sets names of just this form, such as set_*_request."""
        return any(fnmatchcase(name, each) for each in self.names if each.strip("*_"))

    @property
    def only_hands_on(self) -> bool:
        return {each for each in self.names if "*" in each} == {HANDED_ON}

    @property
    def finds_modules(self) -> bool:
        return not self.words.isdisjoint(_FINDS_MODULES)

    @property
    def lists_objects(self) -> bool:
        return not self.words.isdisjoint(LISTS_OBJECTS)


class Reach:
    def __init__(self, machine: Machine, variables: Variables, classes: Classes) -> None:
        self._machine, self._variables, self._classes = machine, variables, classes
        self._named: dict[tuple[v.Module, str], Value] = {}
        self._callees, self.on_import = functools.cache(self._callees_of), functools.cache(self._on_import)
        self.takers, self.left_out = functools.cache(self._takers), functools.cache(self._replay)

    def value(self, module: v.Module, node: ast.expr) -> Value:
        """What a dotted name stands for at the top level of a module. Nothing is imported for it."""
        scope = self._variables.ensure_evaluated(module) if is_dotted(node) else None
        if scope is None:
            return UNKNOWN
        if (key := (module, ast.unparse(node))) not in self._named:
            self._named[key] = UNKNOWN
            # A module often deletes the helpers that have filled it, and then they stand for what they last were.
            for time, _ in reversed(scope.history.get(root := root_name(node) or "", ())):
                scope = scope.at(time - 1) if self._variables.bound_in(scope, root) in (v.UNBOUND, None) else scope
            with self._machine.aside(scope), self._machine.doubting(Doubt.LIBRARY):
                self._named[key] = self._machine.run.value(node)
        return UNKNOWN if isinstance(self._named[key], v.Compiled) else self._named[key]

    def of(self, module: v.Module, code: Code, *, on_import: bool = True) -> Writes:
        """With `on_import`, the functions that the code only defines are left out."""
        callees = [self.value(module, each) for each in (code.callees_on_import if on_import else code.callees)]
        found = self.of_functions(function for callee in callees for function in self._functions(callee))
        found.calls_unknown = UNKNOWN in callees
        return found.add(code, on_import=on_import)

    def of_functions(self, functions: Iterable[v.Function]) -> Writes:
        found, seen, pending = Writes(), set(), list(functions)
        for depth in range(_DEEPEST):
            pending = [each for each in dict.fromkeys(pending) if each.node not in seen]
            for function in pending:
                seen.add(function.node)
                found.add(code_of(function.node), on_import=False)
            pending = [callee for each in pending for callee in self._callees(each)] if depth < _DEEPEST - 1 else []
        return found

    def _on_import(self, module: v.Module) -> list[Writes]:
        """For each statement or decorator of the module that calls something as it is imported."""
        self._variables.ensure_evaluated(module)
        found = []
        for node in module.outline.run_on_import():
            if (code := head_of(node)).callees_on_import or code.writes:
                found.append(writes := self.of(module, code))
                writes.is_remote = isinstance(node, DEFINITIONS) or (writes.only_hands_on and not code.writes)
        return found

    def _takers(self, module: v.Module, owner: v.Module | v.Class) -> list[tuple[ast.stmt, Writes]]:
        """The statements that use the owner as a value on import, under its own name or one that it was put in."""
        names, found = {owner.name}, []
        for node in module.outline.run_on_import(lambda text: any(map(text.count, names))):
            code = head_of(node)
            # To call a class's method hands it the class.
            taken = names & (code.whole_on_import if isinstance(owner, v.Module) else code.values_on_import)
            values = (self.value(module, ast.Name(each)) for each in taken)
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                names.update(each.asname for each in node.names if each.asname and each.name.endswith(owner.name))
            elif "exec" in code.words and (taken or any(owner.name in each for each in code.strings)):
                found.append((node, Writes({"*"})))
            elif any(each is owner or not isinstance(each, v.Module) for each in values):
                names.update(() if isinstance(node, DEFINITIONS) else effects_of(node).bound)
                found.append((node, self.of(module, code)))
        return found

    def _replay(self, module: v.Module, statement: ast.stmt) -> Writes:
        """Follow a statement that was put off, so that it sets what it does. Returns what the rest of it may set."""
        machine, scope = self._machine, self._variables.ensure_evaluated(module)
        left_out: list[tuple[v.Module, ast.AST]] = []
        rest = Writes({"*"})
        own = v.Scope(module, machine.heap.store(), scope, is_on_demand=True)
        with machine.aside(own, _STEPS_OF_REPLAY) as context:
            context.left_out = left_out
            machine.run.block([statement])
            rest = Writes({"*"} if "exec" in code_of(statement).words else set())
        for home, node in dict.fromkeys(left_out):
            rest.names |= self.of(home, code_of(node), on_import=False).names
        return rest

    def _callees_of(self, function: v.Function) -> list[v.Function]:
        found: list[v.Function] = []
        for callee in code_of(function.node).callees:
            root = root_name(callee) or ""
            if function.owner and root in function.signature.positional[:1]:
                found += self._functions(self._classes.inherited(function.owner.mro, last_name(callee)))
            elif function.scope.kind == "function" and root in function.scope.names:
                found += self._functions(function.scope.names[root])
            elif root in function.module.names or (function.module.scope and function.module.scope.stars):
                found += self._functions(self.value(function.module, callee))
        return found

    def _functions(self, callee: Value) -> Iterator[v.Function]:
        """Those that a call of the value starts with. A class may be a decorator with arguments."""
        for each in options_of(callee):
            if isinstance(each, v.Function):
                yield each
            elif isinstance(each, (v.Partial, v.Descriptor)):
                yield from self._functions(each.callee if isinstance(each, v.Partial) else each.function)
            elif isinstance(cls := each.cls if isinstance(each, v.Instance) else each, v.Class):
                members = (self._classes.inherited(cls.lineage, name) for name in ("__new__", "__init__", "__call__"))
                methods = (member for member in members if not isinstance(member, (v.Class, v.Instance)))
                yield from (function for method in methods for function in self._functions(method))


def head_of(node: ast.stmt) -> Code:
    """Of a definition, only the decorators."""
    if (decorators := getattr(node, "decorator_list", None)) is None:
        return code_of(node)
    return code_of(ast.Tuple([each if isinstance(each, ast.Call) else ast.Call(each, [], []) for each in decorators]))
