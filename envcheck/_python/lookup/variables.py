"""Variables, and the names that a module binds by its own statements and star imports."""

import builtins
from typing import Optional

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec
from envcheck._python.lattice import join, may_be_unbound, options_of, truth
from envcheck._python.machine import Machine
from envcheck._python.outline.code import code_of
from envcheck._python.values import MAYBE, MORE, UNBOUND, UNKNOWN, Value

_LATER_BUILTINS = ("ExceptionGroup", "BaseExceptionGroup", "aiter", "anext", "WindowsError", "exit", "quit")
_OF_SUMMARIES = ("__model_folder__", "__holds__", "__hardware__", "__when_called__")


class Variables:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._installed, self._finder = machine, machine.installed, machine.installed.finder
        self.modules: dict[str, v.Module] = {}
        self.clock = 0  # Counts the assignments in modules and classes.

    def module(self, spec: Spec) -> v.Module:
        if spec.name not in self.modules:
            own_tops = self._machine.imports.causes.own_tops
            if own_tops and spec.kind == "source" and not self._installed.is_library(spec):
                own_tops.add(spec.top)
            is_own = spec.kind == "source" and spec.top in own_tops
            self.modules[spec.name] = v.Module(spec, self._installed.outline(spec), is_own)
        return self.modules[spec.name]

    def module_named(self, name: str) -> Value:
        spec = None if name in self._machine.imports.supplied else self._finder.find(name)
        return self.module(spec) if spec else UNKNOWN

    def mangled(self, name: str) -> str:
        """Inside a class, `__x` stands for `_Class__x`."""
        if name.startswith("__") and not name.endswith("__") and (owner := self._machine.scope.owner):
            return f"_{owner.name.lstrip('_')}{name}"
        return name

    def bind(self, name: str, value: Value) -> None:
        scope = self._machine.scope
        name = self.mangled(name) if scope.kind == "class" else name
        scope = scope.outer_names.get(name, scope)
        if scope.kind != "function":
            self.note_binding(scope, name)
        self._machine.heap.write(scope.names, name, value)

    def note_binding(self, scope: v.Scope, name: str) -> None:
        self.clock += 1
        scope.history.setdefault(name, []).append((self.clock, scope.names.get(name, UNBOUND)))

    def read(self, name: str) -> Value:
        machine = self._machine
        scope: Optional[v.Scope] = machine.scope.outer_names.get(name, machine.scope)
        while scope:
            value = UNBOUND if scope.kind == "stub" else self.bound_in(scope, name)
            # A star import that only may bring a built-in's name is taken to leave the built-in in use.
            is_built_in = scope.stars and name not in scope.names and may_be_unbound(value) and hasattr(builtins, name)
            if value is not UNBOUND and not is_built_in:
                if scope.kind == "module" and (value is None or type(value) in (bool, str)):
                    machine.context.settings.add((scope.module, name))
                return self.assume_bound(value)
            scope = scope.parent
        if hasattr(builtins, name) or name in (*_LATER_BUILTINS, *_OF_SUMMARIES):
            return machine.run.standard(f"builtins.{name}")
        module = machine.scope.module
        is_tried = machine.context.try_blocks and name.islower() and machine.here.line  # A summary has no lines.
        if is_tried and not (module.is_own or self.is_open(module) or name in module.outline.declared_global):
            raise Failure("NameError")  # As in `try: unicode`.
        return machine.may_raise()

    def assume_bound(self, value: Value) -> Value:
        """The value, in the runs that find one."""
        if type(value) is v.OneOf and may_be_unbound(value):
            self._machine.may_raise()
            return join(option for option in value.options if option is not UNBOUND)
        return value

    def bound_in(self, scope: v.Scope, name: str) -> Value:
        value = scope.names.get(name, UNBOUND)
        if scope.kind == "function":
            return self._machine.force(value)
        bound_at = 0
        for time, replaced in scope.history.get(name, ()):
            if scope.time is not None and time > scope.time:
                value = replaced
                break
            bound_at = time
        value = self._machine.force(value)
        if scope.stars:
            value = self._after_stars(scope, name, value, 0 if value is UNBOUND else bound_at)
        is_exact = scope.kind != "module" or (value is None and self._is_first_call(scope.module, name))
        return value if is_exact else _after_any_calls(scope.module, name, value)

    def _is_first_call(self, module: v.Module, name: str) -> bool:
        """Only the running function fills that global. It was given to no code that could have called it unseen."""
        calls = self._machine.context.calls
        function = calls[-1].function if calls and module.is_own else None
        is_only_one = function and sum(code.stores.count(name) for code in module.outline.code_with(name)) == 1
        is_seen = function not in self._machine.coverage.handed_over
        return bool(function and is_only_one and is_seen and name in code_of(function.node).stores)

    def _after_stars(self, scope: v.Scope, name: str, value: Value, bound_at: int) -> Value:
        for time, source in reversed(scope.stars):
            if time < bound_at or (scope.time is not None and time > scope.time):
                continue
            starred = self._starred(source, name)
            if not may_be_unbound(starred):
                return starred
            if starred is not UNBOUND and value is UNBOUND:
                value = starred
        return value

    def ensure_evaluated(self, module: v.Module) -> Optional[v.Scope]:
        self._installed.system.asked.add(f"inside {module.spec.name}")
        if module.scope is None and module.spec.kind == "source":
            self._machine.run.evaluate(module)
        return module.scope

    def member(self, module: v.Module, name: str) -> Value:
        """What the module's own statements bind; UNBOUND if they do not, whatever else may."""
        if (patch := f"{module.spec.name}.{name}") in self._machine.imports.frames.effects:
            self._machine.imports.frames.note_effect(patch)  # The asker rests on another package's having run first.
        if (scope := self.ensure_evaluated(module)) is None:
            return MAYBE if module.spec.kind == "source" else module.names.get(name, UNBOUND)
        while (value := self.bound_in(scope, name)) is UNBOUND and module.writers and name[:2] != "__":
            if self._machine.force(module.writers.pop()) is UNKNOWN:
                module.names[MORE] = UNKNOWN
        return value

    def is_open(self, module: v.Module) -> bool:
        """Whether its own code may bind names that no statement of it spells out."""
        if module.spec.kind != "source":
            return module.spec.kind != "namespace"
        is_asking = bool(self._machine.context.calls) and module is self._machine.scope.module
        is_unfinished = module.writers or (self._machine.imports.frames.is_running(module.spec.name) and not is_asking)
        is_unread = MORE in module.names or not module.outline.is_whole
        return bool(is_unfinished) or is_unread or module.outline.functions_write_namespace

    def _starred(self, source: str, name: str) -> Value:
        """What `from source import *` binds to the name."""
        spec = self._finder.find(source)
        if spec is None or spec.kind not in ("source", "namespace"):
            return UNBOUND if name.startswith("__") or (spec and not self._installed.may_define(spec, name)) else MAYBE
        module = self.module(spec)
        self._installed.system.asked.add(f"inside {source}")
        if name not in module.starred:
            module.starred[name] = UNBOUND  # Star imports can form a circle.
            module.starred[name] = self._exported(module, name)
        return module.starred[name]

    def _exported(self, module: v.Module, name: str) -> Value:
        submodule = self._finder.submodule(module.spec, name)
        if name == "__all__" or not (submodule or module.scope or module.outline.may_export(name)):
            return UNBOUND
        listed = self.member(module, "__all__")
        if listed is UNBOUND and name.startswith("_"):
            return UNBOUND
        items = listed.items if isinstance(listed, v.Collection) else listed if type(listed) is tuple else (MORE,)
        if name not in items and all(isinstance(item, str) for item in items):
            return UNBOUND
        value = self.member(module, name)
        if value is UNBOUND and submodule:
            value = self.module(submodule) if name in items else v.OneOf((self.module(submodule), UNBOUND))
        if value is UNBOUND:
            return UNKNOWN if name in items else MAYBE if self.is_open(module) else UNBOUND
        return value if listed is UNBOUND or name in items else join([value, UNBOUND])


def _after_any_calls(module: v.Module, name: str, value: Value) -> Value:
    """A global, once it is allowed that any function of its module may have run unseen."""
    outline = module.outline
    if isinstance(value, v.Dict) and not (module.is_own or value.entries) and outline.is_mutated(name):
        value.is_registry = not any(name in code.shrunk - code.declared_global for code in outline.code_with(name))
        value.entries.update({MORE: UNKNOWN} if value.is_registry else {})
    if isinstance(value, v.Dict) and value.is_registry:
        return value
    if name in outline.declared_global:
        # A server's model is often None until one statement makes it.
        others = [option for option in options_of(value) if option is not None]
        is_instance = module.is_own and len(others) == 1 and isinstance(others[0], v.Instance)
        if is_instance and sum(code.stores.count(name) for code in outline.code_with(name)) == 1:
            return join([None, value])
        return MAYBE if value is UNBOUND else UNKNOWN
    # A library's empty container is there to be filled, and perhaps by another module.
    is_waiting = not (module.is_own or name == "__all__" or truth(value))
    return UNKNOWN if isinstance(value, (v.Collection, v.Dict)) and (outline.is_mutated(name) or is_waiting) else value
