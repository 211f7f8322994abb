"""Forgets what code that is not followed may change: the values that it is given, and those that it can reach."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from envcheck._python import values as v
from envcheck._python.lattice import OBJECT, concatenate
from envcheck._python.machine import Machine
from envcheck._python.outline import code_of, effects_of, last_name, root_name
from envcheck._python.values import MORE, UNKNOWN, Value

_CODE = (v.Function, v.Class, v.Module, v.Opaque, v.Descriptor, v.Lazy)


class Unseen:
    def __init__(self, machine: Machine) -> None:
        self.machine, self._heap, self._folder = machine, machine.heap, machine.folder

    def call(self, arguments: v.Arguments) -> Value:
        """The result of a call that is not followed."""
        for value in arguments.values:
            self.escape(value)
            if isinstance(value, v.Instance) and isinstance(value.cls, v.Class) and self.machine.is_own:
                # It may fill the object, or set a method whose name it is given, as `patch(model, "forward", f)` does.
                for name in ("*", *arguments.values, *arguments.keywords):
                    self.forget(value, name if isinstance(name, str) and name.isidentifier() else "*")
        self.machine.context.unfollowed += 1
        return self.machine.may_raise()

    def escape(self, value: Value, depth: int = 2) -> None:
        """Forget what is known of a value that any code may change."""
        if isinstance(value, (v.Instance, v.Class, v.Module)):
            self._escape_owner(value)
        elif isinstance(value, v.Dict) and value.owner:
            self.forget(value.owner, "*")
        elif isinstance(value, (v.Collection, v.Dict, tuple, v.OneOf)):
            for item in parts_of(value) if depth else ():
                self.escape(item, depth - 1)
            if isinstance(value, v.Collection):
                self._heap.write(value.cell, "items", (MORE,))
            elif isinstance(value, v.Dict):
                for key in (*value.entries, MORE):
                    self._heap.write(value.entries, key, UNKNOWN if key is MORE else v.MAYBE)
        elif isinstance(value, v.Function):
            self.hand_over(value)
        elif isinstance(value, v.Builtin):
            self.escape(value.receiver, 0)
        elif isinstance(value, (v.Partial, v.Suspended)):
            self.escape(value.callee if isinstance(value, v.Partial) else value.function)
            self.escape(value.arguments.values, depth)

    def _escape_owner(self, owner: v.Instance | v.Class | v.Module) -> None:
        """A library's objects keep their values, as `lookup` asks for each whether the library's code writes it."""
        made_in = owner.cls if isinstance(owner, v.Instance) else owner
        module = made_in.module if isinstance(made_in, v.Class) else made_in
        if isinstance(owner, v.Instance):
            owner.has_escaped = True
        is_container = isinstance(owner, v.Instance) and (v.PARTS in owner.attributes or made_in == v.NAMESPACE)
        if is_container or (isinstance(module, v.Module) and (module.is_own or owner is self.machine.scope.module)):
            inner = tuple(owner.attributes.values()) if isinstance(owner, v.Instance) and is_container else ()
            self.forget(owner, "*")
            self.escape(tuple(each for each in inner if getattr(each, "cls", None) is made_in))

    def forget(self, owner: Value, pattern: str, *, may_add: bool = True) -> None:
        """Any attribute of the owner whose name fits the pattern may have been set."""
        if isinstance(owner, v.Function) and pattern == "__defaults__":
            owner.signature.defaults.update(dict.fromkeys(owner.signature.defaults, UNKNOWN))
        if not isinstance(owner, (v.Instance, v.Class, v.Module)):
            return
        store = owner.attributes if isinstance(owner, v.Instance) else owner.names
        if isinstance(owner, v.Instance) and pattern == "__class__":
            owner.cls, owner.is_exact = OBJECT, False
        elif isinstance(owner, v.Class) and pattern == "__bases__":
            owner.mro = (owner, UNKNOWN)
        if "*" not in pattern:
            self._heap.write(store, pattern, UNKNOWN if pattern in store else v.MAYBE)
            return
        # A computed name is taken to replace only data, and not a function, a class or an import.
        for name, value in list(store.items()) if not isinstance(owner, v.Module) or owner.is_own else ():
            is_data = isinstance(owner, v.Instance) or not (isinstance(value, _CODE) or str(name).startswith("__"))
            if is_data and fnmatchcase(str(name), pattern):
                self._heap.write(store, name, UNKNOWN)
        # True says that the program did it, which goes even before what is known of a library's releases.
        if may_add:
            self._heap.write(store, MORE, self.machine.is_own or store.get(MORE, UNKNOWN))

    def hand_over(self, function: v.Function) -> None:
        """A function of the program may be called back at any time from now on."""
        if not function.module.is_own:
            return
        handed_over, is_new = self.machine.coverage.handed_over, function not in self.machine.coverage.handed_over
        # What a module registers as it is imported is mostly one choice among many, such as an exporter.
        is_importing = sum(call.scope.kind == "module" for call in self.machine.context.calls) > 1
        handed_over[function] = handed_over.get(function) or not is_importing
        if is_new:
            self.finish(function, function.scope)
            if "chdir" in code_of(function.node).words:
                self._folder.move_to(UNKNOWN)

    def finish(self, function: v.Function, scope: v.Scope) -> None:
        """Allow for all that the function's body may do to the variables that are seen from the scope."""
        own = () if scope is not function.scope else function.signature.names
        for node in [function.node.body] if isinstance(function.node, ast.Lambda) else function.node.body:
            self.run(node, function.module, lambda name: None if name in own else peek(scope, name), escapes=False)

    def run(
        self, node: ast.stmt | ast.expr, module: v.Module, variable: Callable[[str], Value], *, escapes: bool = True
    ) -> None:
        """Allow for what a statement may do to objects. With `escapes`, those that it passes on are given up too."""
        effects, left_out = effects_of(node), self.machine.context.left_out
        if left_out is not None:
            left_out.append((module, node))
        if not effects.words.isdisjoint(("environ", "sys")) and self.machine.is_near_program:
            self._change_process(node)
        for name in effects.changed:
            value = variable(name)
            if isinstance(value, v.Collection) and name in effects.grown:
                self._heap.set_items(value, concatenate(value.items, (MORE,)))
            elif isinstance(value, (v.Instance, v.Class, v.Module)):
                self.apply_writes(node, name, value)
                is_passed = name in effects.passed
                if (escapes or is_passed) if isinstance(value, v.Instance) else (escapes and is_passed):
                    self.escape(value)
            elif escapes or isinstance(value, (v.Collection, v.Dict)):
                self.escape(value, 1)

    def _change_process(self, node: ast.AST) -> None:
        for write in code_of(node).writes:
            if write.name == "environ":
                key = getattr(write.key, "value", None)
                self._heap.write(self.machine.environ, key if isinstance(key, str) else MORE, UNKNOWN)
            elif write.name == "argv":
                self.escape(self.machine.run.standard("sys.argv"))
            elif write.name in ("path", "meta_path", "modules") and last_name(write.target) == "sys":
                # What the program's own loops do to the path has been followed.
                self.machine.imports.is_path_known &= self.machine.is_own

    def apply_writes(self, node: ast.AST, variable: str, owner: Value) -> None:
        """Forget the attributes that the code sets through that variable."""
        for write in (each for each in code_of(node).writes if each.target and root_name(each.target) == variable):
            target = owner
            for name in ast.unparse(write.target or node).split(".")[1:]:
                target = target.attributes.get(name) if isinstance(target, v.Instance) else None
            if not write.in_place:
                self.forget(target, write.name, may_add=not write.replaces)
            elif isinstance(target, v.Instance):
                self.escape(target.attributes.get(write.name), 0)


def parts_of(value: v.Collection | v.Dict | tuple[Value, ...] | v.OneOf) -> tuple[Value, ...]:
    if isinstance(value, v.Dict):
        return tuple(value.entries.values())
    return value if isinstance(value, tuple) else value.items if isinstance(value, v.Collection) else value.options


def objects_in(values: Iterable[Value]) -> set[v.Instance]:
    """The instances among them, and all that those hold."""
    found, pending = set(), list(values)
    while pending:
        if isinstance(value := pending.pop(), v.Instance) and value not in found:
            found.add(value)
            pending += value.attributes.values()
        pending += value if isinstance(value, tuple) else [value.receiver] if isinstance(value, v.Super) else ()
    return found


def peek(scope: v.Scope | None, name: str, *, is_local: bool = False) -> Value:
    """The value of a variable, if that has been worked out. With `is_local`, the module's are left out."""
    while scope and name not in scope.names:
        scope = scope.parent if not is_local or (scope.parent and scope.parent.kind == "function") else None
    value = scope.names[name] if scope else None
    return value.value if isinstance(value, v.Lazy) else value
