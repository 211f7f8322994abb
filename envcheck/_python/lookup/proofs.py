"""Whether a name that no statement of its owner binds is proven to be absent, or has merely not been seen.

An owner is closed if nothing else can have given it the name. Each way in which code can is looked for in turn, among
the modules that have run. Openness belongs to one owner and one name, so a package that makes some names as it runs
can still be shown to lack others.
"""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Union

from envcheck._python.finder import Spec, absolute
from envcheck._python.judge import Absent, Answer, NotSeen
from envcheck._python.lattice import contains
from envcheck._python.lookup.classes import Classes, within
from envcheck._python.lookup.reach import LISTS_OBJECTS, Reach, Writes, head_of
from envcheck._python.lookup.variables import Variables
from envcheck._python.machine import Machine
from envcheck._python.outline import DEFINITIONS, Definition, Write, code_of, last_name
from envcheck._python.outline.quick import BRANCH, OPTIONAL
from envcheck._python.values import MORE, UNKNOWN, Class, Instance, Module, OneOf
from envcheck._rules import rows


class Proofs:
    def __init__(self, machine: Machine, variables: Variables, classes: Classes) -> None:
        self._machine, self._installed, self._causes = machine, machine.installed, machine.imports.causes
        self._variables, self._classes, self._reach = variables, classes, Reach(machine, variables, classes)
        self._is_proving = False

    def of(self, owner: Union[Module, Class], name: str, *, is_thorough: bool) -> Answer:
        """Unless `is_thorough`, only the packages that are nearest to the question are searched."""
        if self._is_proving:  # A proof runs code, which may ask for further proofs without end.
            return NotSeen(is_expected=True)
        self._is_proving = True
        try:
            if isinstance(owner, Module):
                return self._of_module(owner, name, is_thorough)
            return self._of_class(owner, name, is_thorough)
        finally:
            self._is_proving = False

    def is_measured_absent(self, owner: Union[Module, Class], name: str) -> bool:
        """A real import of its release lacked the name, and neither the program nor another package gives it."""
        home, scope = (owner, owner.spec.name) if isinstance(owner, Module) else (owner.module, f"{owner.name}.")
        if not self._installed.is_measured_absent(home.spec, scope, name):
            return False
        family: list[Union[Module, Class]] = [owner] if isinstance(owner, Module) else [*owner.lineage]
        is_given = any(name in each.names or each.names.get(MORE) is True for each in family)
        others = self._tops(is_thorough=True) - {home.spec.top}
        is_given = is_given or any(self.is_patched(each, name) for each in family)
        return not (is_given or any(self._registering(name, others)))

    def _of_module(self, module: Module, name: str, is_thorough: bool) -> Answer:
        if self.is_measured_absent(module, name):
            return Absent()
        owners = list(self._with_star_sources(module, {})) if is_thorough else [module]
        if self._may_be_assigned([*owners], name, is_thorough):
            return NotSeen(is_expected=True)
        found = [Writes({name})] if name in module.names or any(MORE in owner.names for owner in owners) else []
        found += self._opening(module, name, (each for owner in owners for each in self._reaching_module(owner, name)))
        is_open = self._variables.is_open(module) or self._causes.supply.may_rebuild(module.spec)
        is_open = is_open or any(self._is_left_out_of_all(owner, name) for owner in owners[1:])
        if is_thorough and not (found or is_open):
            found += (*self._registering(name, self._tops(True)), *self._patching(module, name))
        is_in_binaries = not (found or is_open) and self._installed.binaries_name(module.spec, f"{module.spec.name}\0")
        if is_open or (is_in_binaries and self._installed.spells(module.spec, name)):
            found.append(Writes({"*"}))
        return _verdict(name, found)

    def _of_class(self, cls: Class, name: str, is_thorough: bool) -> Answer:
        if self._may_be_assigned([*cls.lineage], name, is_thorough):
            return NotSeen(is_expected=True)
        if self.is_measured_absent(cls, name):
            return Absent()
        slots = (self._classes.inherited([each], "__slots__") for each in cls.lineage if "__slots__" in each.names)
        in_slots = {contains(each, name) for each in slots}
        found = [Writes({name})] if True in in_slots or any(name in each.names for each in cls.lineage) else []
        for base in cls.lineage:
            found += self._opening(base.module, name, self._reaching_class(base, name))
        if None in in_slots or self._classes.is_rewritten(cls, name) or any(MORE in each.names for each in cls.lineage):
            found.append(Writes({"*"}))
        if is_thorough and not found:
            found += self._registering(name, self._tops(True))
            found += (each for base in cls.lineage for each in self._patching(base, name))
        return _verdict(name, found)

    def of_instance(self, instance: Instance, name: str, *, is_method: bool, is_thorough: bool) -> Answer:
        """`is_method` says that the name is called, where the class's `__getattr__` and `setattr` only deal in data."""
        cls = instance.cls
        assert isinstance(cls, Class)
        computed = (write for base in cls.lineage for write in within(base, base.module.outline.computed_writes))
        # A member of other releases does not come back with an object's parameters or its pickled state.
        ignored = rows("calls", "state_setters", str) if self.is_measured_absent(cls, name) else ()
        is_set = any(it.via == "self" and fnmatchcase(name, it.name) and it.function not in ignored for it in computed)
        if not is_method and (is_set or MORE in instance.attributes):
            return NotSeen(is_expected=True)
        answer = self.of(cls, name, is_thorough=is_thorough)
        if instance.is_exact or not isinstance(answer, Absent):
            return answer
        # A library that runs the program's code may hand back its results, whatever its annotations say.
        is_foreign = cls.module.spec.top in self._machine.coverage.extended and not self.is_measured_absent(cls, name)
        return NotSeen() if is_foreign or self.is_overridden(cls, name) else answer

    def _opening(self, home: Module, name: str, writers: Iterable[Writes]) -> Iterator[Writes]:
        """Code that was not handed the owner can give it only a name that the package spells, or that it builds."""
        for writes in (each for each in writers if each.may_set(name)):
            is_near = not writes.is_remote or any(fnmatchcase(name, each) for each in writes.built)
            keeps_spelling = writes.words.isdisjoint(rows("names", "respelling", str))
            if is_near or self._installed.spells(home.spec, name, exactly=keeps_spelling):
                yield writes

    def is_overridden(self, cls: Class, name: str) -> bool:
        """Whether an instance that only an annotation says is of the class may have another member of that name."""
        return self._installed.subclass_may_have(cls.module.spec, cls.name, name, tuple(c.name for c in cls.lineage))

    def _may_be_assigned(self, owners: list[Union[Module, Class]], name: str, is_thorough: bool) -> bool:
        """Whether any code spells out a write of the name on an object that may be one of these."""
        tops = {(each if isinstance(each, Module) else each.module).spec.top for each in owners}
        writes = self._writes(self._tops(is_thorough) | tops, name)
        return any(write.via == "local" or self._is_on(owners, module, write) for module, write in writes)

    def is_patched(self, owner: Union[Module, Class], name: str, *, is_thorough: bool = True) -> bool:
        """Whether code that names the owner puts something there under that name, in place of what it has or lacks."""
        home = owner if isinstance(owner, Module) else owner.module
        writes = self._writes(self._tops(is_thorough) | {home.spec.top}, name)
        is_spelled = any(self._names(owner, module, write) for module, write in writes if write.target)
        return is_spelled or any(self._patching(owner, name, is_thorough=is_thorough))

    def may_import(self, package: Module, name: str) -> bool:
        """Whether loaded code may have imported that submodule unseen, as a function or a compiled module can."""
        pieces = (code for module in self._modules(self._tops(True), name) for code in module.outline.code_with(name))
        is_named = any(name in each.split(".") for code in pieces for each in code.imported)
        is_dynamic = self._variables.is_open(package) or any(map(package.outline.uses, ("import_module", "__import__")))
        loaded = [each.spec for each in self._machine.imports.frames.by_name.values() if each.top == package.spec.top]
        return is_named or is_dynamic or any(map(self._may_load_more, loaded))

    def _may_load_more(self, spec: Spec) -> bool:
        """Whether it is compiled, or imports a part of its package on a way that was not taken here."""
        lines = self._installed.scans.of(spec).imports.splitlines() if spec.kind == "source" else ()
        for target, *names in (line.lstrip(BRANCH + OPTIONAL).split() for line in lines):
            home = absolute(target, spec.package) or ""
            parts = {home, *(f"{home}.{each}" for each in names)} - self._machine.imports.frames.by_name.keys()
            if home.partition(".")[0] == spec.top and any(map(self._installed.finder.find, parts)):
                return True
        return spec.kind == "extension"

    def is_given_to_any(self, name: str) -> bool:
        """Whether the program, or a package that is being imported, sets an attribute of that name on anything."""
        return any(self._writes(self._tops(is_thorough=False), name))

    def _writes(self, tops: Iterable[str], name: str) -> Iterator[tuple[Module, Write]]:
        modules = self._modules(tops, name)
        return ((each, write) for each in modules for write in each.outline.writes_to(name) if not write.in_place)

    def _names(self, owner: Union[Module, Class], module: Module, write: Write) -> bool:
        target = write.target if write.via == "global" else None
        return last_name(write.target) == owner.name or bool(target and self._reach.value(module, target) is owner)

    def _is_on(self, owners: list[Union[Module, Class]], module: Module, write: Write) -> bool:
        if write.via in ("self", "class"):
            classes = (each for each in owners if isinstance(each, Class) and each.module is module)
            return any(any(within(each, [write])) for each in classes)
        target = self._reach.value(module, write.target) if write.target else module
        target = target.cls if isinstance(target, Instance) else target
        is_on_owner = target in owners or (isinstance(target, Class) and any(each in owners for each in target.lineage))
        return is_on_owner or target is UNKNOWN or isinstance(target, OneOf)

    def _tops(self, is_thorough: bool) -> set[str]:
        running = {self._machine.scope.module.spec.top, *(frame.top for frame in self._machine.imports.frames.stack)}
        return running | self._causes.own_tops | set(self._causes.loaded_tops() if is_thorough else ())

    def _modules(self, tops: Iterable[str], *words: str) -> Iterator[Module]:
        return map(self._variables.module, self._installed.sources_with(tops, *words))

    def _with_star_sources(self, module: Module, found: dict[Module, None]) -> dict[Module, None]:
        found[module] = None
        for _, name in module.scope.stars if module.scope else ():
            source = self._variables.module_named(name)
            if isinstance(source, Module) and source not in found and source.spec.kind == "source":
                self._with_star_sources(source, found)
        return found

    def _is_left_out_of_all(self, source: Module, name: str) -> bool:
        """Whether the module has the name, and code may have added that to its `__all__`, or to one that it copies."""
        if name not in (names := self._installed.scans.plain_names(source.spec)):
            return False
        called = (word for each in self._reach.on_import(source) for word in each.words)
        return ("__all__" in names and not self._installed.scans.exports(source.spec).is_listed) or "__all__" in called

    def _reaching_module(self, module: Module, name: str) -> Iterator[Writes]:
        """Code that the module calls can find it by its name or its frame, and so can the rest of its package."""
        if module.spec.kind != "source":
            return
        called = self._reach.on_import(module)
        is_found = any(not each.words.isdisjoint(("modules", "import_module", module.name)) for each in called)
        for writes in (each for each in called if is_found or each.finds_modules):
            yield Writes({"*"}) if "__getattr__" in writes.names else writes
        yield from self._reaching(module, name)
        for other in self._modules([module.spec.top], "setattr", "__dict__"):
            pieces = other.outline.code_with("setattr", "__dict__") if other.outline.computed_writes else ()
            pieces = (code for code in pieces if other is module or code.may_set_on_found_module)
            finders = (Writes(is_remote=True).add(code, on_import=False) for code in pieces)
            for writes in (each for each in finders if each.finds_modules and not each.only_hands_on):
                if writes.words & {*rows("names", "choosing", str)} or self._causes.supply.is_named(module.spec):
                    yield writes

    def _reaching_class(self, cls: Class, name: str) -> Iterator[Writes]:
        """Its decorators and hooks, its own methods, and code that is given it or lists the classes of its package."""
        module, computed = cls.module, within(cls, cls.module.outline.computed_writes)
        yield Writes({each.name for each in computed if each.via in ("class", "namespace")})
        yield self._reach.of(module, head_of(cls.node))
        yield self._reach.of_functions(self._classes.hooks(cls))
        yield from self._reaching(cls, name)
        # A function without parameters may fetch the class and hand it to one that fills it.
        for other in self._modules([module.spec.top], cls.name):
            for node in other.outline.parsed(other.outline.statements, lambda t: cls.name in t and t[:4] == "def "):
                if isinstance(node, ast.FunctionDef) and not node.args.args and cls.name in code_of(node).words:
                    yield replace(self._reach.of(other, code_of(node), on_import=False), is_remote=True)
        for other in self._modules([module.spec.top], *(f"{word}(" for word in LISTS_OBJECTS)):
            for writes in (each for each in self._reach.on_import(other) if each.lists_objects and each.may_set(name)):
                if writes.sets_such(name) or self._installed.spells(module.spec, name, as_text=True):
                    yield writes

    def _reaching(self, owner: Union[Module, Class], name: str) -> Iterator[Writes]:
        """Code that names the owner: as the target of a computed write, or as a value that it hands on."""
        home = owner if isinstance(owner, Module) else owner.module
        for module in self._modules([home.spec.top, *self._causes.own_tops], owner.name):
            yield Writes({each.name for each in module.outline.computed_writes if last_name(each.target) == owner.name})
            # The program's own statements have been followed.
            for statement, writes in () if module.is_own else self._reach.takers(module, owner):
                is_plain = not isinstance(statement, DEFINITIONS)
                writes = self._reach.left_out(module, statement) if is_plain and writes.may_set(name) else writes
                is_compiled = is_plain and writes.calls_unknown and owner is not home
                is_in_binary = is_compiled and self._installed.binaries_spell(home.spec, name)
                yield Writes({"*"}) if is_in_binary else writes

    def _patching(self, owner: Union[Module, Class], name: str, *, is_thorough: bool = True) -> Iterator[Writes]:
        """Another package may set computed names on it, as a shim does, and its own may set a module's settings."""
        top = (owner if isinstance(owner, Module) else owner.module).spec.top
        for module in self._modules(self._tops(is_thorough) - {top} if is_thorough else {top}, "setattr("):
            writes = module.outline.computed_writes if owner.name in module.outline.text else ()
            yield from (Writes({"*"}) for w in writes if fnmatchcase(name, w.name) and self._names(owner, module, w))

    def _registering(self, name: str, tops: set[str]) -> Iterator[Writes]:
        """A decorator or a call that is given the name, as in `@register("name")`, may set it on any owner."""
        for module in self._modules(tops, f'"{name}"', f"'{name}'", f"def {name}(", f"class {name}"):
            for statement in (each for each in module.outline.statements if name in module.outline.text_at(each)):
                if node := statement.node if isinstance(statement, Definition) else statement:
                    code = head_of(node)
                    is_given = getattr(node, "name", None) == name or name in code.strings
                    if is_given and "*" in (writes := self._reach.of(module, code)).names:
                        yield writes


def _verdict(name: str, writers: list[Writes]) -> Answer:
    return NotSeen(any(each.sets_such(name) for each in writers)) if writers else Absent()
