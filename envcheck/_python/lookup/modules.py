"""A module's attributes: those that it binds, its submodules, and those that it loads lazily."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.finder import Spec, absolute
from envcheck._python.judge import Absent, Judge, NotSeen
from envcheck._python.lattice import may_be_unbound
from envcheck._python.lookup.classes import Classes
from envcheck._python.lookup.declarations import Declarations
from envcheck._python.lookup.proofs import Proofs
from envcheck._python.lookup.variables import Variables
from envcheck._python.outline.code import code_of
from envcheck._python.values import MORE, UNBOUND, UNKNOWN, Value
from envcheck._rules import backports, rows
from envcheck._snapshot.faults import MissingModule

ATTRIBUTE_ERROR = v.Opaque("builtins.AttributeError")
_NO_SUCH_NAME = "no_module_has_this_name"


class Modules:
    def __init__(
        self, judge: Judge, variables: Variables, classes: Classes, declarations: Declarations, proofs: Proofs
    ) -> None:
        self.variables, self.classes, self.declarations, self.proofs = variables, classes, declarations, proofs
        machine = self._machine = judge.machine
        self._judge, self._installed, self._imports = judge, machine.installed, machine.imports
        self._finder = machine.installed.finder
        self._refusal = functools.cache(self._refusal_of)

    def load(self, name: str) -> Value:
        """`import name`, which gives the module."""
        machine, frame = self._machine, self._imports.frames.by_name.get(name)
        if machine.in_library_branch and (frame is None or frame.failure):
            # A branch that may not run must not load anything. It does end at a module that is not there.
            spec = self._finder.find(name.partition(".")[0])
            if spec or not (machine.is_named and machine.is_for_program):
                return self.variables.module_named(name) if spec and spec.kind == "standard" else machine.may_raise()
        if machine.is_own and machine.is_certain:
            machine.coverage.imported[name] = None
        try:
            if not self._imports.require(name, machine.site):
                machine.may_raise()
        except Failure as failure:
            if failure.fault and isinstance(failure.fault.cause, MissingModule):
                machine.context.clues.append(v.Clue("absent module", failure.fault.cause.name))
            raise
        return self.variables.module_named(name)

    def plainly_has(self, spec: Spec, name: str) -> bool:
        """A quick yes, for the many names that need no evaluation."""
        listed = self._installed.is_listed(spec, name)
        return listed if listed is not None else spec.kind == "standard" or self._binds(spec, name, set())

    def has_imported(self, module: v.Module, name: str) -> bool:
        """Whether an import in the module has bound the name. To work out its value would read further modules."""
        if self._installed.is_listed(module.spec, name) is False or not self.variables.ensure_evaluated(module):
            return False
        return isinstance(value := module.names.get(name), v.Lazy) and value.is_import

    def _binds(self, spec: Spec, name: str, seen: set[str]) -> bool:
        """Whether the module plainly binds the name, or one from which it imports everything."""
        scans = self._installed.scans
        if spec.kind != "source" or spec.name in seen:
            is_possible = spec.kind == "extension" and bool(seen) and self._installed.may_define(spec, name)
            return is_possible and not any(self._installed.is_measured_absent(spec, each, name) for each in seen)
        if name in scans.plain_names(spec):
            return True
        seen.add(spec.name)
        stars = (absolute(star, spec.package) for star in scans.exports(spec).stars.split())
        sources = filter(None, map(self._finder.find, filter(None, stars)))
        return any(each.name in self._imports.frames.by_name and self._exports(each, name, seen) for each in sources)

    def _exports(self, spec: Spec, name: str, seen: set[str]) -> bool:
        exports = self._installed.scans.exports(spec) if spec.kind == "source" else None
        if exports and exports.is_listed:
            return f" {name} " in f" {exports.names} "
        return not name.startswith("_") and self._binds(spec, name, seen)

    def may_lack(self, module: v.Module, name: str) -> bool:
        """Whether reading the attribute may raise, as far as can be told without loading anything."""
        if self.plainly_has(module.spec, name) or self._finder.submodule(module.spec, name):
            return False
        if self._installed.is_listed(module.spec, name) is False:
            return True
        if module.spec.kind != "source" or name.startswith("__") or self.has_imported(module, name):
            return False
        return may_be_unbound(self.variables.member(module, name))

    def attribute(self, module: v.Module, name: str, raises: str = "AttributeError") -> Value:
        spec = module.spec
        listed = self._installed.is_listed(spec, name)
        if listed is False and name not in module.names:
            return self._missing(module, name, raises, Absent())
        if spec.kind in ("standard", "opaque", "extension") and name not in module.names:
            is_standard = (self._finder.find(spec.top) or spec).kind == "standard"
            return self._standard(f"{spec.name}.{name}") if is_standard else self._compiled(module, name, raises)
        if spec.name in backports() and (self._binds(spec, name, set()) or module.outline.mentions(name)):
            return self._standard(f"{backports()[spec.name]}.{name}")
        value = self.variables.member(module, name)
        if name == "__version__" and not (value is UNBOUND and not module.outline.mentions(name)):
            return self._version(module, value)
        # Another module may have changed a setting, in code that was not followed.
        is_setting = (value is None or type(value) in (bool, str)) and self._machine.is_for_program
        if is_setting and not module.is_own and self.proofs.is_patched(module, name, is_thorough=False):
            return UNKNOWN
        if not may_be_unbound(value) or (listed and value is UNBOUND):
            return UNKNOWN if value is UNBOUND else value
        return self._unbound(module, name, value, raises)

    def _standard(self, name: str) -> Value:
        """Code that is ready for an AttributeError may be asking for what only some builds have, as `sys._MEIPASS`."""
        value, blocks = self._machine.run.standard(name), self._machine.context.try_blocks
        is_ready = any(self.classes.is_subclass(ATTRIBUTE_ERROR, each.catches) for each in blocks)
        if is_ready and isinstance(value, v.Opaque):
            self._machine.may_raise()
        return value

    def _compiled(self, module: v.Module, name: str, raises: str) -> Value:
        spec, machine = module.spec, self._machine
        if name == "__version__":
            machine.may_raise()
            return self._version(module, UNKNOWN)
        if spec.kind == "opaque" and spec.path and not (machine.in_library_branch or name.startswith("__")):
            symptom = f"{raises}: module '{spec.name}' has no attribute '{name}'"
            if lost := self._imports.causes.overwritten_part(spec, name, symptom):
                raise lost
        _ = self._not_seen(module, name, raises) if spec.kind == "extension" else machine.may_raise()
        return v.Compiled(f"{spec.name}.{name}", spec) if spec.path and not name.startswith("__") else UNKNOWN

    def _version(self, module: v.Module, value: Value) -> Value:
        owner = self._installed.owner(module.spec)
        if owner and not module.is_own:
            self._machine.context.clues.append(v.Clue("version", owner.name))
        if isinstance(value, str):
            return value
        version = self._installed.version_of_module(module.spec.name)
        return v.VersionText(version) if version else self._machine.may_raise()

    def _unbound(self, module: v.Module, name: str, value: Value, raises: str) -> Value:
        """`value` is UNBOUND, or what only some runs bind."""
        variables, submodule = self.variables, self._finder.submodule(module.spec, name)
        if submodule and self._imports.frames.found(submodule.name):
            return variables.module(submodule)
        if name.startswith("__"):
            return self._version(module, UNKNOWN) if name == "__version__" else UNKNOWN
        hook = variables.member(module, "__getattr__")
        is_lazy = module.replacement or hook is not UNBOUND
        if value is UNBOUND and is_lazy and (module.replacement or not variables.is_open(module)):
            return self._lazy(module, name, hook, raises)
        if isinstance(hook, v.Function) and (refusal := self._refusal_by_name(hook, name)):
            return self._missing(module, name, raises, Absent(refusal.message))
        if value is not UNBOUND and (bound := variables.assume_bound(value)) is not UNKNOWN:
            return bound
        if submodule:
            if value is UNBOUND and self._machine.is_own and not (is_lazy or self.proofs.may_import(module, name)):
                self._judge.lacks_import(module.spec, name)
            return variables.module(submodule)
        if is_lazy and isinstance(self.declarations.origin(module, name), v.Declared):
            return self._declared(module, name)
        (self._missing if value is UNBOUND and not is_lazy else self._not_seen)(module, name, raises)
        is_compiled = self._machine.is_own and not is_lazy and self._installed.binaries_spell(module.spec, name)
        return v.Compiled(f"{module.spec.name}.{name}", module.spec) if is_compiled else UNKNOWN

    def _refusal_by_name(self, hook: v.Function, name: str) -> Failure | None:
        """A `__getattr__` that has a `raise` of its own for the name shows that nothing else binds it."""
        own = self._refusal(hook, name)
        other = own and self._refusal(hook, _NO_SUCH_NAME)
        return own if own and other and other.steps[:1] != own.steps[:1] else None

    def _refusal_of(self, hook: v.Function, name: str) -> Failure | None:
        machine = self._machine
        with machine.aside(hook.scope):
            try:
                machine.either(lambda: machine.run.call(hook, v.Arguments((name,))))
            except Failure as failure:
                return failure if failure.is_deliberate else None
        return None

    def _lazy(self, module: v.Module, name: str, hook: Value, raises: str) -> Value:
        machine = self._machine
        if isinstance(hook, v.Function) and not module.replacement:
            try:
                with machine.running(hook.scope):
                    if (value := machine.run.call(hook, v.Arguments((name,)))) is not UNKNOWN:
                        return value
            except Failure as failure:
                if failure.fault:
                    raise
                is_import_error = self.classes.is_subclass(failure.raises, v.Opaque("builtins.ImportError"))
                is_refusal = is_import_error or self.classes.is_subclass(failure.raises, ATTRIBUTE_ERROR)
                if failure.is_deliberate and is_refusal:
                    refusal = Absent(failure.message) if self._refusal_by_name(hook, name) else None
                    raises = "ImportError" if is_import_error else raises
                    return self._missing(module, name, raises, refusal, failure.message)
            finally:
                # A hook that may have stored the name must be asked again, and give the same answer.
                if may_be_unbound(module.names.get(name, UNBOUND)):
                    machine.heap.write(module.names, name, UNBOUND)
        if self._finder.submodule(module.spec, name):
            return self.load(f"{module.spec.name}.{name}")
        if self.declarations.origin(module, name) is None:
            answer = self._missing if self._lists_its_names(module, name) else self._not_seen
            return answer(module, name, raises)
        return self._declared(module, name)

    def _lists_its_names(self, module: v.Module, name: str) -> bool:
        """Whether the lazy module is of a kind that has only the names which it spells out, and this is none."""
        if name in module.outline.strings_with(name) or not module.outline.uses(*rows("names", "closed_getattr", str)):
            return False
        cls = module.replacement
        hook = self.classes.inherited(cls.mro, "__getattr__") if isinstance(cls, v.Class) else None
        endings = filter(str.isalpha, code_of(hook.node).strings if isinstance(hook, v.Function) else ())
        return not name.endswith(tuple(endings)) and MORE not in self.declarations.stub(module).names

    def _declared(self, module: v.Module, name: str) -> Value:
        """Load a lazy name from where the module tells type checkers that it is."""
        declared = self.declarations.origin(module, name)
        if not isinstance(declared, v.Declared) or (declared.module, declared.name) == (module.spec.name, name):
            return self._machine.may_raise()
        try:
            source = self.load(declared.module)
        except Failure as failure:
            if not (failure.fault and isinstance(failure.fault.cause, MissingModule) and _has_stand_ins(module)):
                raise
            return v.Raised(failure)
        if not (declared.name and isinstance(source, v.Module)):
            return source
        is_part = self._finder.submodule(source.spec, declared.name)
        if is_part and self.variables.member(source, declared.name) is UNBOUND:
            return self.load(f"{declared.module}.{declared.name}")
        with self._machine.running(source.scope or v.Scope(source, source.names)):
            return self.attribute(source, declared.name)

    def _missing(self, module: v.Module, name: str, raises: str, proof: Absent | None = None, words: str = "") -> Value:
        """For a name that neither the module's statements nor its `__getattr__` give."""
        machine = self._machine
        if not self._judge.may_accuse(module) or self._finder.submodule(module.spec, name):
            return machine.may_raise()
        is_thorough = machine.is_own or not machine.context.try_blocks
        answer = proof or self.proofs.of(module, name, is_thorough=is_thorough)
        is_patched = proof and self.proofs.is_patched(module, name, is_thorough=is_thorough)
        if is_patched or (proof and module.names.get(MORE) is True):
            answer = NotSeen(is_expected=True)
        answer = answer._replace(message=answer.message or words) if isinstance(answer, Absent) else answer
        return self._judge.lacks_name(module.spec, name, answer, raises, self._names_in(module))

    def _not_seen(self, module: v.Module, name: str, raises: str) -> Value:
        """For a module that may well have names which cannot be read off it."""
        if self._installed.is_measured_absent(module.spec, module.spec.name, name):
            return self._missing(module, name, raises)
        is_compiled = module.spec.kind == "extension" and self._machine.is_own and not name.startswith("__")
        if is_compiled and MORE not in module.names and self.declarations.rules_out(module, "", name):
            return self._missing(module, name, raises, Absent())
        stars = (source for _, source in module.scope.stars) if module.scope else ()
        has_foreign_names = any(each.partition(".")[0] != module.spec.top for each in stars)
        is_expected = name.startswith("__") or MORE in module.names or has_foreign_names
        if is_expected or not self._machine.is_own or (name in module.names and self.proofs.is_patched(module, name)):
            return self._machine.may_raise()
        return self._judge.lacks_name(module.spec, name, NotSeen(), raises, ())

    def _names_in(self, module: v.Module) -> Iterator[str]:
        yield from (name for name in (*module.names, *self.declarations.stub(module).names) if isinstance(name, str))
        for _, source in module.scope.stars if module.scope else ():
            if (spec := self._finder.find(source)) and spec.kind == "source":
                yield from self._installed.scans.exports(spec).names.split()


def _has_stand_ins(module: v.Module) -> bool:
    """Whether a lazy module gives, for a name whose back end is absent, an object that fails only when used."""
    if not isinstance(cls := module.replacement, v.Class):
        return bool(cls)
    words = rows("loading", "placeholder_words", str)
    return any(each.outline.mentions(word) for each in (module, cls.module) for word in words)
