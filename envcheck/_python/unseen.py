"""Forgets what code that is not followed may change: the values that it is given, and those that it can reach."""

from __future__ import annotations

import ast
from collections.abc import Callable
from fnmatch import fnmatchcase

from envcheck._python.machine import Machine
from envcheck._python.markers import MORE, UNKNOWN
from envcheck._python.operators import concatenate
from envcheck._python.outline.code import code_of
from envcheck._python.outline.effects import effects_of
from envcheck._python.values import (
    MAYBE,
    Arguments,
    Builtin,
    Class,
    Collection,
    Descriptor,
    Dict,
    Function,
    Instance,
    Lazy,
    Module,
    OneOf,
    Opaque,
    Partial,
    Scope,
    Suspended,
    Value,
)

_CODE = (Function, Class, Module, Opaque, Descriptor, Lazy)


class Unseen:
    def __init__(self, machine: Machine) -> None:
        self.machine, self._heap, self._folder = machine, machine.heap, machine.folder

    def call(self, arguments: Arguments) -> Value:
        """The result of a call that is not followed."""
        for value in arguments.values:
            self.escape(value)
            # As `patch(model, "forward", other)` does, it may set an attribute whose name it is given.
            for name in (*arguments.values, *arguments.keywords) if isinstance(value, Instance) else ():
                if isinstance(name, str) and name.isidentifier() and self.machine.is_own:
                    self.forget(value, name)
        self.machine.context.unfollowed += 1
        return self.machine.may_raise()

    def escape(self, value: Value, depth: int = 2) -> None:
        """Forget what is known of a value that any code may change."""
        if isinstance(value, (Instance, Class, Module)):
            self._escape_owner(value)
        elif isinstance(value, Dict) and value.owner:
            self.forget(value.owner, "*")
        elif isinstance(value, (Collection, Dict, tuple, OneOf)):
            for item in _parts(value) if depth else ():
                self.escape(item, depth - 1)
            if isinstance(value, Collection):
                self._heap.write(value.cell, "items", (MORE,))
            elif isinstance(value, Dict):
                for key in (*value.entries, MORE):
                    self._heap.write(value.entries, key, UNKNOWN if key is MORE else MAYBE)
        elif isinstance(value, Function):
            self.hand_over(value)
        elif isinstance(value, Builtin):
            self.escape(value.receiver, 0)
        elif isinstance(value, (Partial, Suspended)):
            self.escape(value.callee if isinstance(value, Partial) else value.function)
            self.escape(value.arguments.values, depth)

    def _escape_owner(self, owner: Instance | Class | Module) -> None:
        """A library's objects keep their values, as `lookup` asks for each whether the library's code writes it."""
        made_in = owner.cls if isinstance(owner, Instance) else owner
        module = made_in.module if isinstance(made_in, Class) else made_in
        if isinstance(owner, Instance):
            owner.has_escaped = True
        if isinstance(module, Module) and (module.is_own or owner is self.machine.scope.module):
            self.forget(owner, "*")

    def forget(self, owner: Value, pattern: str) -> None:
        """Any attribute of the owner whose name fits the pattern may have been set."""
        if not isinstance(owner, (Instance, Class, Module)):
            return
        store = owner.attributes if isinstance(owner, Instance) else owner.names
        if "*" not in pattern:
            self._heap.write(store, pattern, UNKNOWN if pattern in store else MAYBE)
            return
        # Settings are replaced by name far more often than functions and imports are.
        for name, value in list(store.items()) if not isinstance(owner, Module) or owner.is_own else ():
            is_data = isinstance(owner, Instance) or not (isinstance(value, _CODE) or str(name).startswith("__"))
            if is_data and fnmatchcase(str(name), pattern):
                self._heap.write(store, name, UNKNOWN)
        # True says that the program did it, which goes even before what is known of a library's releases.
        self._heap.write(store, MORE, self.machine.is_own or store.get(MORE, UNKNOWN))

    def hand_over(self, function: Function) -> None:
        """A function of the program may be called back at any time from now on."""
        if function.module.is_own and function not in self.machine.coverage.handed_over:
            self.machine.coverage.handed_over[function] = None
            self.finish(function, function.scope)
            if "chdir" in code_of(function.node).words:
                self._folder.move_to(UNKNOWN)

    def finish(self, function: Function, scope: Scope) -> None:
        """Allow for all that the function's body may do to the variables that are seen from the scope."""
        own = () if scope is not function.scope else function.signature.names
        for node in [function.node.body] if isinstance(function.node, ast.Lambda) else function.node.body:
            self.run(node, function.module, lambda name: None if name in own else peek(scope, name), escapes=False)

    def run(
        self, node: ast.stmt | ast.expr, module: Module, variable: Callable[[str], Value], *, escapes: bool = True
    ) -> None:
        """Allow for what a statement may do to objects. With `escapes`, those that it passes on are given up too."""
        effects, left_out = effects_of(node), self.machine.context.left_out
        if left_out is not None:
            left_out.append((module, node))
        for name in effects.changed:
            value = variable(name)
            if isinstance(value, Collection) and name in effects.grown:
                self._heap.set_items(value, concatenate(value.items, (MORE,)))
            elif isinstance(value, (Instance, Class, Module)):
                self.apply_writes(node, name, value)
                is_passed = name in effects.passed
                if (escapes or is_passed) if isinstance(value, Instance) else (escapes and is_passed):
                    self.escape(value)
            elif escapes or isinstance(value, (Collection, Dict)):
                self.escape(value, 1)

    def apply_writes(self, node: ast.AST, variable: str, owner: Value) -> None:
        """Forget the attributes that the code sets through that variable."""
        for write in code_of(node).writes:
            if isinstance(write.target, ast.Name) and write.target.id == variable:
                if not write.in_place:
                    self.forget(owner, write.name)
                elif isinstance(owner, Instance):
                    self.escape(owner.attributes.get(write.name), 0)


def _parts(value: Collection | Dict | tuple[Value, ...] | OneOf) -> tuple[Value, ...]:
    if isinstance(value, Dict):
        return tuple(value.entries.values())
    return value if isinstance(value, tuple) else value.items if isinstance(value, Collection) else value.options


def peek(scope: Scope | None, name: str, *, is_local: bool = False) -> Value:
    """The value of a variable, if that has been worked out. With `is_local`, the module's are left out."""
    while scope and name not in scope.names:
        scope = scope.parent if not is_local or (scope.parent and scope.parent.kind == "function") else None
    value = scope.names[name] if scope else None
    return value.value if isinstance(value, Lazy) else value
