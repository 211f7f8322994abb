"""The standard library's ways to find and supply modules: importlib, sys.modules, sys.path and mock.patch."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Optional

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.finder import absolute
from envcheck._python.lattice import MODULE_SPEC, truth
from envcheck._python.lookup import UNLOADED, Lookup
from envcheck._python.machine import Machine
from envcheck._python.values import MORE, UNBOUND, UNKNOWN, Value

MODULES, PATH = v.Opaque("sys.modules"), v.Opaque("sys.path")
_NOT_FOUND = v.Opaque("importlib.metadata.PackageNotFoundError")
_REORDER_PATH = ("sys.path.pop", "sys.path.remove", "sys.path.reverse", "sys.path.sort")


class Search:
    def __init__(self, machine: Machine, lookup: Lookup) -> None:
        self._machine, self._heap, self._folder = machine, machine.heap, machine.folder
        self._variables, self._modules, self._attributes = lookup.variables, lookup.modules, lookup.attributes
        self._installed, self._imports, self._finder = machine.installed, machine.imports, machine.installed.finder
        self.calls: dict[str, Callable[[v.Arguments], Value]] = {
            "builtins.__import__": self._dunder_import,
            "an import by name": self._application,
            "importlib.import_module": self._import_module,
            "importlib.util.find_spec": self._find_spec,
            "pkgutil.find_loader": self._find_spec,
            "importlib.metadata.version": self._installed_version,
            "importlib.metadata.distribution": self._distribution,
            "importlib.metadata.metadata": lambda given: self._installed_version(given) and UNKNOWN,
            "importlib.metadata.packages_distributions": self._providers,
            "pkg_resources.get_distribution": self._distribution,
            "sys.modules.get": lambda given: self._imported_module(given.get(0), given.get(1, default=None)),
            "sys.modules.setdefault": lambda given: self.put_module(given.get(0), UNKNOWN),
            "sys.modules.update": lambda given: self.put_modules(given.get(0)),
            "unittest.mock.patch": self._patch,
            "unittest.mock.patch.object": lambda given: self._patch_object(given.get(0), [given.get(1, "attribute")]),
            "unittest.mock.patch.multiple": lambda given: self._patch_object(given.get(0), list(given.keywords)),
            "sys.path.append": lambda given: self.extend_path(given.get(0), len(self._finder.path)),
            "sys.path.insert": lambda given: self.extend_path(given.get(1), given.get(0)),
            "site.addsitedir": lambda given: self.rearrange_path((given.get(0), MORE), appends=True),
            "sys.path.extend": lambda given: self.rearrange_path(given.get(0), appends=True),
            **dict.fromkeys(("sys.meta_path.append", "sys.meta_path.insert"), lambda _: self.extend_path()),
            **dict.fromkeys(_REORDER_PATH, lambda _: self.rearrange_path(())),
        }

    def _dunder_import(self, arguments: v.Arguments) -> Value:
        name = arguments.get(0, "name")
        if not isinstance(name, str) or arguments.get(4, "level", 0) != 0 or not name.strip("."):
            return self._machine.may_raise()
        module, wants_last = self._modules.load(name), truth(arguments.get(3, "fromlist", ()))
        if module is UNKNOWN or wants_last is None:
            return UNKNOWN
        return module if wants_last else self._variables.module_named(name.partition(".")[0])

    def _import_module(self, arguments: v.Arguments) -> Value:
        name, package = arguments.get(0, "name"), arguments.get(1, "package", "")
        target = absolute(name, package if isinstance(package, str) else "") if isinstance(name, str) else None
        return self._modules.load(target) if target else self._machine.may_raise()

    def _application(self, arguments: v.Arguments) -> Value:
        """As a server takes "module:attribute", from the working folder or from one that it is told."""
        module, _, name = text.partition(":") if isinstance(text := arguments.get(0, "app"), str) else ("", "", "")
        if name.isidentifier() and arguments.keywords.keys().isdisjoint(("app_dir", MORE)):
            self._attributes.get(self._modules.load(module), name)
        return self._machine.may_raise()

    def _find_spec(self, arguments: v.Arguments) -> Value:
        name = arguments.get(0, "name")
        if not isinstance(name, str) or not name[:1].isidentifier() or name in self._imports.supplied:
            return self._machine.may_raise()
        parent = name.rpartition(".")[0]
        if parent and self._modules.load(parent) is UNKNOWN:
            return self._machine.may_raise()
        if spec := self._finder.find(name):
            return UNKNOWN if spec.kind == "opaque" else self._heap.new_instance(MODULE_SPEC, name=name)
        package = self._finder.find(parent) if parent else None
        if not self._imports.is_path_known or (package and self._imports.causes.supply.makes_submodules(package)):
            return UNKNOWN
        self._machine.context.clues.append(v.Clue("absent module", name))
        return None

    def _installed_version(self, arguments: v.Arguments) -> Value:
        name, clues = arguments.get(0, "distribution_name"), self._machine.context.clues
        if not (isinstance(name, str) and re.fullmatch(r"[\w.-]+", name)):
            return self._machine.may_raise()
        if distribution := self._installed.distribution(name):
            clues.append(v.Clue("version", distribution.name))
            return distribution.version
        if not self._imports.is_path_known:
            return self._machine.may_raise()
        clues.append(v.Clue("absent distribution", name))
        raise Failure(_NOT_FOUND)

    def _distribution(self, arguments: v.Arguments) -> Value:
        version = self._installed_version(arguments)
        return self._heap.new_instance(v.Opaque("importlib.metadata.Distribution"), version=version)

    def _providers(self, _: v.Arguments) -> Value:
        self._installed.system.asked.add("all distributions")
        providers = self._installed.distributions.by_module.items()
        return self._heap.new_dict((top, self._heap.new_list(each.name for each in found)) for top, found in providers)

    def is_imported(self, name: Value) -> Optional[bool]:
        """Whether a name is in sys.modules."""
        machine, frames = self._machine, self._imports.frames
        if not isinstance(name, str) or name in self._imports.supplied:
            return None
        if frames.is_running(name) or name == machine.scope.module.spec.name:
            return True
        if machine.here.function and (frame := frames.by_name.get(name)) and not frame.failure:
            is_needed = any(each.needs & frames.bit(frame.top) for each in frames.stack)
            return True if is_needed and frame.spec.kind == "source" else None
        is_absent = self._finder.find(name.partition(".")[0]) is None and self._imports.is_path_known
        return False if is_absent else None

    def _imported_module(self, name: Value, default: Value) -> Value:
        is_there = self.is_imported(name)
        return self._variables.module_named(str(name)) if is_there else default if is_there is False else UNKNOWN

    def module_item(self, name: Value) -> Value:
        if isinstance(name, str) and name in self._imports.frames.by_name:
            return self._variables.module_named(name)
        self._machine.may_raise()
        top = self._finder.find(name.partition(".")[0]) if isinstance(name, str) else None
        return v.Opaque(f"{UNLOADED}{name!s}") if top and top.kind == "source" else UNKNOWN

    def put_module(self, name: Value, value: Value) -> Value:
        module = self._machine.scope.module
        if name == module.spec.name:
            cls = value.cls if isinstance(value, v.Instance) else None
            module.replacement = cls if isinstance(cls, v.Class) else UNKNOWN
        elif not isinstance(name, str):
            self._imports.is_path_known &= not module.is_own
        elif module.is_own or (value is not UNBOUND and not isinstance(self._variables.module_named(name), v.Module)):
            self._imports.supplied.add(name)
            self._imports.frames.note_effect(name)
        return UNKNOWN

    def put_modules(self, modules: Value) -> Value:
        for name in list(modules.entries) if isinstance(modules, v.Dict) and self._machine.is_own else (UNKNOWN,):
            self.put_module(name, UNKNOWN)
        return UNKNOWN

    def _patch(self, arguments: v.Arguments) -> Value:
        target = arguments.get(0, "target")
        owner, _, name = target.rpartition(".") if isinstance(target, str) else ("", "", "")
        return self._patch_object(owner, [name])

    def _patch_object(self, owner: Value, names: Sequence[Value]) -> Value:
        """When a patch begins and ends is not followed, so the patched names stay unknown from here on."""
        for name in names:
            self._attributes.set(self._named(owner) if isinstance(owner, str) else owner, name, UNKNOWN)
        return self._machine.may_raise()

    def _named(self, name: str) -> Value:
        """The module, or the attribute of one, that a dotted name stands for."""
        parent, _, last = name.rpartition(".")
        if name and (module := self._variables.module_named(name)) is not UNKNOWN:
            return module
        return self._attributes.has(self._named(parent), last)[1] if parent else UNKNOWN

    def extend_path(self, folder: Value = UNKNOWN, index: Value = UNKNOWN) -> None:
        """Follows what the program does, or has a library do. `Supply` allows for what libraries add on import."""
        if not self._machine.is_for_program:
            if index == 0 and self._imports.causes.own_tops and isinstance(folder, str) and os.path.isabs(folder):
                self._imports.doubt_rivals([folder])  # The program may get the library's copy of an installed package.
                self._imports.frames.note_effect("sys.path")
            return
        added, path = self._folder.absolute(folder), self._finder.path
        if not (isinstance(added, str) and isinstance(index, int) and self._installed.system.exists(added)):
            self._imports.is_path_known = False  # The program may also make the folder as it runs.
            self._imports.doubt_rivals(path if index == 0 and not isinstance(added, str) else ())
            return
        self._folder.has_relative_search_path |= not os.path.isabs(str(folder))
        self._imports.set_path((*path[:index], added, *path[index:]))
        if self._machine.context.doubt:
            self._imports.doubt_rivals([added])

    def rearrange_path(self, added: Value, *, appends: bool = False) -> Value:
        """For a change that is known in part. Unless it `appends`, any folder may now come first or be gone."""
        for folder in added.items if isinstance(added, v.Collection) else added if type(added) is tuple else [added]:
            self.extend_path(folder, len(self._finder.path))
        if self._imports.causes.own_tops and not appends:
            self._imports.doubt_rivals(self._finder.path)
            self._imports.frames.note_effect("sys.path")
        return UNKNOWN
