"""Reading and writing the attributes of any value."""

import contextlib
import functools
from abc import ABCMeta
from dataclasses import replace
from time import struct_time
from typing import Optional

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.judge import Absent, Answer, Judge, NotSeen
from envcheck._python.lattice import PLAIN_BASES, may_be_unbound, options_of, spelling, truth
from envcheck._python.lookup.classes import PLAIN_METACLASSES, array_class, class_of
from envcheck._python.lookup.modules import ATTRIBUTE_ERROR, Modules
from envcheck._python.machine import TryBlock
from envcheck._python.outline.code import SETTER
from envcheck._python.unseen import Unseen
from envcheck._python.values import HOLE, MORE, UNBOUND, UNKNOWN, Value
from envcheck._rules import rows

_BUILT_IN_BASES = (type, int, float, str, bytes, tuple, list, dict, set, OSError, struct_time)
_DEEPEST_PROOF = 4  # Calls. A proof for `hasattr` reads a whole package, and deeper down it seldom decides anything.
_MAPPINGS = {v.Opaque("builtins.dict"), v.Opaque("collections.OrderedDict")}
_PLAIN_CLASSES = (str, int, float, list, type(None))


class Attributes:
    def __init__(self, judge: Judge, unseen: Unseen, modules: Modules) -> None:
        self._machine, self._heap, self._judge, self._unseen = judge.machine, judge.machine.heap, judge, unseen
        self._modules, self._variables, self._classes = modules, modules.variables, modules.classes
        self._proofs, self._inherited = modules.proofs, modules.classes.inherited

    def get(self, owner: Value, name: str, *, is_called: bool = False) -> Value:
        if isinstance(owner, (v.Compiled, v.Array)) or owner == array_class():
            self._check_compiled(owner if isinstance(owner, v.Compiled) else array_class(), name)
        elif (owner is None or type(owner) is tuple) and self._machine.is_own and not hasattr(owner, name):
            self._judge.lacks_on_result(owner, name)
        if isinstance(owner, v.Instance) and self._machine.is_own and not (is_called or name.endswith("config")):
            owner.is_altered = True
        value = self._find(owner, name, is_called)
        # A class with a compiled base may have any member, unless the history says otherwise.
        if value is UNKNOWN and self._machine.is_own and isinstance(owner, v.Class):
            value = UNBOUND if self._proofs.is_measured_absent(owner, name) else value
        if value is not UNBOUND:
            return value
        options = [each for each in options_of(owner) if each is not None]
        cls = options[0].cls if isinstance(options[0], v.Instance) else options[0]
        if not (isinstance(cls, v.Class) and self._judge.may_accuse(cls)):
            return self._machine.may_raise()
        answers = [self._prove(each, name, is_called) for each in options]
        answer = next((each for each in answers if isinstance(each, NotSeen)), answers[0])
        subject = f"'{cls.name}' object" if isinstance(options[0], v.Instance) else f"type object '{cls.name}'"
        provider = next((base for base in cls.lineage if not base.module.is_own), cls)
        known = (each for base in cls.lineage for each in base.names if isinstance(each, str))
        return self._judge.lacks_attribute(provider.module.spec, provider.name, subject, name, answer, known)

    def _check_compiled(self, owner: v.Opaque, name: str) -> None:
        """Its members are in the history, or else each is spelled out in a binary or comes from a built-in base."""
        installed, (module, _, cls) = self._machine.installed, owner.name.rpartition(".")
        home = owner.home if isinstance(owner, v.Compiled) else installed.finder.find(module)
        provider = home and self._variables.module(home)
        if provider and self._judge.may_accuse(provider) and not any(hasattr(each, name) for each in _BUILT_IN_BASES):
            is_absent = installed.is_measured_absent(provider.spec, f"{cls}.", name)
            is_declared = self._machine.is_own and module == provider.spec.name
            is_absent = is_absent or (is_declared and self._modules.declarations.rules_out(provider, cls, name))
            is_absent = is_absent and not self._proofs.is_given_to_any(name)
            answer = Absent() if is_absent else NotSeen(is_expected=owner == array_class())
            self._judge.lacks_attribute(provider.spec, cls, f"'{owner.name}' object", name, answer, ())

    def _prove(self, owner: Value, name: str, is_called: bool) -> Answer:
        is_thorough = not self._machine.context.try_blocks
        if isinstance(owner, v.Class):
            return self._proofs.of(owner, name, is_thorough=is_thorough)
        is_given_away = isinstance(owner, v.Instance) and owner.has_escaped and not is_called
        if is_given_away or not (isinstance(owner, v.Instance) and isinstance(owner.cls, v.Class)):
            return NotSeen(is_expected=True)
        is_method = is_called and _has_only_data_beside_members(owner.cls)
        return self._proofs.of_instance(owner, name, is_method=is_method, is_thorough=is_thorough)

    def _find(self, owner: Value, name: str, is_called: bool = False) -> Value:
        """UNBOUND where nothing that was read gives it to a class or an instance."""
        machine = self._machine
        if owner is UNKNOWN:
            return machine.may_raise()
        if isinstance(owner, v.Module):
            if name == "__dict__":
                self._variables.ensure_evaluated(owner)
                return v.Dict(owner.names, owner)
            arrays = array_class()
            return arrays if arrays.name == f"{owner.spec.name}.{name}" else self._modules.attribute(owner, name)
        if isinstance(owner, v.Instance):
            value = self._of_instance(owner, name, is_called)
            return self._modules.declarations.attribute(owner, name) if value is UNKNOWN and machine.is_own else value
        if isinstance(owner, (v.Class, v.Super)):
            return self._of_class(owner, name) if isinstance(owner, v.Class) else self._of_super(owner, name)
        if isinstance(owner, v.Opaque):
            return machine.run.standard(f"{owner.name}.{name}")
        if isinstance(owner, v.OneOf):
            return self._of_any(owner, name, is_called)
        if isinstance(owner, v.Function):
            own = {"__name__": owner.name.rpartition(".")[2], "__module__": owner.module.spec.name}
            return self._variables.assume_bound(owner.attributes.get(name, own.get(name, v.MAYBE)))
        if isinstance(owner, v.Descriptor) and name in ("setter", "deleter"):
            return v.Builtin(lambda given: replace(owner, setter=given.get(0)) if name == "setter" else owner)
        return owner if isinstance(owner, v.Raised) and is_called else machine.run.builtin_attribute(owner, name)

    def _of_any(self, owner: v.OneOf, name: str, is_called: bool) -> Value:
        options = [option for option in owner.options if option is not None]
        self._machine.may_raise()
        if len(options) == 1:
            return self.get(options[0], name, is_called=is_called)
        value = self._machine.either(*(functools.partial(self._find, each, name, is_called) for each in options))
        if is_called and value is not UNBOUND:
            self._unseen.escape(owner, 1)  # The method is not followed, and may change any of them.
        return UNBOUND if value is UNBOUND else UNKNOWN

    def _of_class(self, cls: v.Class, name: str) -> Value:
        if name in ("__name__", "__qualname__", "__module__"):
            return cls.module.spec.name if name == "__module__" else cls.name
        if name == "__mro__" and UNKNOWN not in cls.mro:
            return (*cls.mro, MORE)
        metaclass = [each for each in getattr(cls.metaclass, "mro", ()) if each not in PLAIN_METACLASSES]
        if isinstance(hook := self._inherited(metaclass, "__getattribute__"), v.Function):
            self._machine.run.call(hook, v.Arguments((cls, name)))
        if (value := self._inherited(cls.mro, name)) is not UNBOUND:
            is_data = not isinstance(value, (v.Function, v.Descriptor, v.Class))
            is_changed = is_data and (self._classes.is_rewritten(cls, name) or self._classes.is_state(cls, name))
            return UNKNOWN if is_changed else self._bound(value, None, cls)
        if isinstance(hook := self._inherited(metaclass, "__getattr__"), v.Function):
            return self._through_hook(hook, cls, name)
        is_general = hasattr(ABCMeta, name) or name.startswith("__") or self._inherited(metaclass, name) is not UNBOUND
        return self._machine.may_raise() if is_general or hook is not UNBOUND else UNBOUND

    def _of_instance(self, instance: v.Instance, name: str, is_called: bool) -> Value:
        cls, machine = instance.cls, self._machine
        if name in ("__class__", "__dict__"):
            owner = None if cls == v.NAMESPACE else instance  # No code of its own changes a namespace.
            return class_of(instance) if name == "__class__" else v.Dict(instance.attributes, owner)
        value = instance.attributes.get(name, UNBOUND)
        if not isinstance(cls, v.Class):
            instance.has_escaped |= value is UNBOUND  # A member that no model knows may change anything.
            return machine.may_raise() if value is UNBOUND else self._variables.assume_bound(value)
        member = self._inherited(cls.mro, name)
        if value is not UNBOUND and not (isinstance(member, v.Descriptor) and member.kind == "property"):
            is_exposed = isinstance(value, v.SCALARS) and (name in self._judge.blind_writes or self._keeps_items(cls))
            is_unsure = is_exposed or may_be_unbound(value) or self._may_have_changed(instance, cls, name)
            return UNKNOWN if is_unsure else value
        if member is not UNBOUND:
            return self._inherited_by(instance, cls, name, member)
        if name.startswith("__") or self._classes.writes(cls, name):
            return machine.may_raise()
        # A program that spells the name as a text or a keyword may have stored a function among the data.
        is_method = is_called and _has_only_data_beside_members(cls)
        if is_method and name not in machine.scope.module.outline.strings_with(name):
            return UNBOUND
        if MORE in instance.attributes or self._inherited(cls.mro, "__getattribute__") is not UNBOUND:
            return machine.may_raise()
        if not (instance.is_exact or machine.is_own):
            return machine.may_raise()
        hook = self._inherited(cls.mro, "__getattr__")
        value = hook if hook is UNBOUND else self._through_hook(hook, instance, name)
        return value if instance.is_exact or value is UNBOUND else machine.may_raise()

    def _keeps_items(self, cls: v.Class) -> bool:
        """A class of settings stores its attributes as items, so they change without being named."""
        stores = any("__setattr__" in base.names and "__setitem__" in base.names for base in cls.lineage)
        is_unread = stores and not getattr(self._inherited(cls.mro, "__getitem__"), "is_summary", False)
        return is_unread or not _MAPPINGS.isdisjoint(cls.mro)

    def _may_have_changed(self, instance: v.Instance, cls: v.Class, name: str) -> bool:
        """Whether code that was not followed may have replaced an attribute that was seen to be set."""
        if (written := instance.written.get(name)) == self._machine.moment:
            return False
        is_part = isinstance(value := instance.attributes[name], v.Instance)
        if written and written[0] is not self._machine.context and isinstance(value, (v.Collection, v.Dict)):
            # An object that a module keeps is often a registry, which the module's other statements fill.
            outside = (each for each in cls.module.outline.writes_to(name) if each.via != "self")
            if not cls.module.is_own and (not truth(value) or any(outside)):
                return True
        if is_part and cls.module.is_own and not instance.has_escaped:
            return False
        writes = [w for w in self._classes.writes(cls, name) if not is_part or self._classes.may_call(cls, w.function)]
        later = (each for each in writes if each.function not in ("__init__", SETTER) and each.via != "local")
        return any(later) or (len(writes) > 1 and MORE in instance.attributes)

    def _inherited_by(self, instance: v.Instance, cls: v.Class, name: str, member: Value) -> Value:
        classes, machine = self._classes, self._machine
        is_read = machine.is_own and not machine.in_library_branch
        is_sure = instance.is_exact or (isinstance(member, v.Function) and member.is_summary)
        if not is_sure and (not is_read or self._proofs.is_overridden(cls, name)):
            return machine.may_raise()
        if isinstance(member, (v.Function, v.Descriptor)) or self._getter(member) is not UNBOUND:
            is_replaced = not isinstance(member, v.Descriptor) and classes.writes(cls, name)
            return UNKNOWN if is_replaced else self._bound(member, instance, cls, name)
        is_default = MORE in instance.attributes or not instance.is_exact or classes.is_rewritten(cls, name)
        return UNKNOWN if is_default or classes.is_state(cls, name) else self._bound(member, instance, cls)

    def _through_hook(self, hook: Value, *given: Value) -> Value:
        """UNBOUND where a `__getattr__` refuses the name that the program asks for."""
        machine = self._machine
        try:
            with machine.running(hook.scope) if isinstance(hook, v.Function) else contextlib.nullcontext():
                return machine.run.call(hook, v.Arguments(given))
        except Failure as failure:
            if failure.fault:
                raise
            is_refused = failure.is_deliberate and self._classes.is_subclass(failure.raises, ATTRIBUTE_ERROR)
            return UNBOUND if is_refused and isinstance(given[-1], str) and machine.is_own else machine.may_raise()

    def _of_super(self, found: v.Super, name: str) -> Value:
        receiver = found.receiver
        cls = receiver.cls if isinstance(receiver, v.Instance) else receiver
        if not isinstance(cls, v.Class) or found.after not in cls.mro:
            return self._machine.may_raise()
        later = cls.mro[cls.mro.index(found.after) + 1 :]
        member = self._inherited(later, name)
        if member is UNKNOWN and isinstance(receiver, v.Instance) and not set(later) <= set(PLAIN_BASES):
            self._heap.write(receiver.attributes, MORE, UNKNOWN)
        if member is UNBOUND and name == "__getattr__":  # Libraries ask for it before they refuse a name.
            return UNBOUND
        if member is UNBOUND:
            inherited = self._machine.run.standard(f"builtins.object.{name}")
            return inherited if name == "__new__" else v.Partial(inherited, v.Arguments((receiver,)))
        return self._bound(member, receiver if isinstance(receiver, v.Instance) else None, cls, name)

    def _bound(self, member: Value, instance: Optional[v.Instance], cls: v.Class, name: str = "") -> Value:
        if isinstance(member, v.Function):
            return v.Partial(member, v.Arguments((instance,))) if instance and name != "__new__" else member
        getter = self._getter(member)
        if getter is not UNBOUND and isinstance(member, v.Instance) and isinstance(member.cls, v.Class):
            # One that can also be set keeps a state of its own, and writes to it are not followed.
            is_plain = member.is_exact and self._inherited(member.cls.mro, "__set__") is UNBOUND
            is_followed = is_plain and instance
            return self._through_hook(getter, member, instance, cls) if is_followed else self._machine.may_raise()
        if not isinstance(member, v.Descriptor):
            return UNKNOWN if isinstance(member, (v.OneOf, v.Partial)) else member
        if member.kind in ("classmethod", "staticmethod"):
            return v.Partial(member.function, v.Arguments((cls,))) if member.kind == "classmethod" else member.function
        value = self._machine.run.call(member.function, v.Arguments((instance,))) if instance else member
        if instance and member.kind == "cached_property":
            self.set(instance, name, value)
        return value

    def _getter(self, member: Value) -> Value:
        cls = member.cls if isinstance(member, v.Instance) else None
        return self._inherited(cls.lineage, "__get__") if isinstance(cls, v.Class) else UNBOUND

    def has(self, owner: Value, name: str) -> tuple[Optional[bool], Value]:
        """For `hasattr` and for `getattr` with a default."""
        if isinstance(owner, v.Function) and name in rows("calls", "wrapper_marks", str):
            is_plain = isinstance(inner := owner.wrapped or owner, v.Function) and inner.scope.kind == "module"
            return name in owner.attributes or (False if is_plain else None), owner.attributes.get(name, UNKNOWN)
        if (kind := owner.kind if isinstance(owner, v.Collection) else type(owner)) in _PLAIN_CLASSES:
            return hasattr(kind(), name), UNKNOWN
        if isinstance(owner, v.Array):
            has, lacks = (name in rows("calls", key, str) for key in ("array_has", "array_lacks"))
            return (has if has or lacks else None), UNKNOWN
        context = self._machine.context
        risks = context.risks
        context.try_blocks.append(TryBlock((ATTRIBUTE_ERROR,), None))
        try:
            value = self._find(owner, name)
            is_worth_proving = value is UNBOUND and not (context.unfollowed and isinstance(owner, v.Instance))
            is_worth_proving &= len(context.calls) <= _DEEPEST_PROOF and not self._machine.in_library_branch
            is_absent = is_worth_proving and isinstance(self._prove(owner, name, is_called=False), Absent)
        except Failure as failure:
            if self._classes.is_subclass(failure.raises, ATTRIBUTE_ERROR) is False:
                raise
            return (False if failure.fault else None), UNKNOWN
        finally:
            context.try_blocks.pop()
        is_sure, context.risks = context.risks == risks and not isinstance(value, v.Opaque), risks
        if value is UNBOUND:
            return (False if is_absent or isinstance(owner, v.Super) else None), UNKNOWN
        return (True if is_sure and value is not UNKNOWN else None), value

    def _before_set(self, owner: v.Module, name: Value, value: Value) -> None:
        self._variables.ensure_evaluated(owner)
        if owner.spec.top != self._machine.scope.module.spec.top:
            self._machine.imports.frames.note_effect(f"{owner.spec.name}.{spelling(name)}")
        if (owner.spec.name, name) == ("builtins", "__import__"):
            self._machine.doubt_the_rest()
        elif (owner.spec.name, name) == ("sys", "excepthook") and self._machine.is_own:
            # A hook that leaves with status 0 does so after any failure.
            self._machine.either(lambda: self._machine.run.call(value, v.Arguments((MORE,))), lambda: None)

    def set(self, owner: Value, name: Value, value: Value) -> None:
        machine = self._machine
        if isinstance(owner, v.Module):
            self._before_set(owner, name, value)
        if machine.is_own and (owner is UNKNOWN or not getattr(owner, "is_exact", True) or str(name).isdigit()):
            self._judge.blind_writes.add(name if isinstance(name, str) and name.isidentifier() else "*")
        machine.patched |= {name} if machine.is_own and not isinstance(owner, v.Instance) else set()
        if isinstance(owner, v.OneOf):
            for option in owner.options:
                self.set(option, name, UNKNOWN)
        elif not isinstance(name, str) or name in ("__class__", "__bases__", "__dict__", "__defaults__"):
            self._unseen.forget(owner, "*" if name == "__dict__" else spelling(name).replace(HOLE, "*"))
            self._unseen.escape(value)
            if owner is UNKNOWN and machine.context.left_out is not None and machine.here.function:
                machine.context.left_out.append((machine.scope.module, machine.here.function.node))
        elif isinstance(owner, v.Instance):
            owner.is_altered |= machine.is_own
            lineage = owner.cls.lineage if isinstance(owner.cls, v.Class) else ()
            member = self._inherited(owner.cls.mro, name) if isinstance(owner.cls, v.Class) else None
            # The program's own `__setattr__` may store another constant than it is given.
            is_hooked = any(base.module.is_own and "__setattr__" in base.names for base in lineage)
            value = UNKNOWN if is_hooked and isinstance(value, v.SCALARS) else value
            if isinstance(member, v.Descriptor) and member.setter:
                machine.run.call(member.setter, v.Arguments((owner, value)))
            else:
                self._heap.write(owner.attributes, name, value if self._getter(member) is UNBOUND else UNKNOWN)
                owner.written[name] = machine.moment
        elif isinstance(owner, v.Function):
            self._heap.write(owner.attributes, name, v.MAYBE if value is UNBOUND else value)
        elif isinstance(owner, (v.Module, v.Class)):
            if isinstance(owner, v.Module) and machine.is_own and owner.scope and owner.scope.stars:
                self._variables.note_binding(owner.scope, name)  # Or a star import would seem to come later.
            self._heap.write(owner.names, name, value)
        else:
            self._unseen.escape(value)

    def call_special(self, receiver: Value, name: str, arguments: v.Arguments) -> Value:
        """A special method, which Python looks up on the class."""
        cls = receiver.cls if isinstance(receiver, v.Instance) and receiver.is_exact else None
        if isinstance(cls, v.Class) and isinstance(method := self._inherited(cls.mro, name), v.Function):
            return self._machine.run.call(method, arguments.after(receiver))
        return self._unseen.call(arguments)


def _has_only_data_beside_members(cls: v.Class) -> bool:
    listed = rows("calls", "data_attributes", str)
    return any(f"{base.module.spec.name}.{base.name}" in listed for base in cls.lineage)
