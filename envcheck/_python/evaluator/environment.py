"""The standard library's answers about the environment: modules, versions, variables, files and outside programs."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable

from envcheck._python.evaluator.builtin_calls import BuiltinCalls
from envcheck._python.evaluator.classes import UNLOADED
from envcheck._python.evaluator.state import Doubt
from envcheck._python.failure import Failure
from envcheck._python.finder import absolute
from envcheck._python.values import (
    MORE,
    UNBOUND,
    UNKNOWN,
    Arguments,
    Class,
    Clue,
    Collection,
    Dict,
    Instance,
    Module,
    Opaque,
    Value,
    is_constant,
    truth,
)

MODULES, ENVIRON = Opaque("sys.modules"), Opaque("os.environ")
CHDIR = Opaque("contextlib.chdir")
_NOT_FOUND = Opaque("importlib.metadata.PackageNotFoundError")
_INSTALLERS = re.compile(r"\b(?:pip[\d.]*|uv|conda|mamba|micromamba|apt|apt-get|brew|ensurepip)\b")
_LONGEST_VARIABLE = 40
_EXTEND_SEARCH = ("sys.path.extend", "site.addsitedir", "sys.meta_path.append", "sys.meta_path.insert")


class Environment(BuiltinCalls):
    def environment_calls(self) -> dict[str, Callable[[Arguments], Value]]:
        starts = ("Popen", "run", "call", "check_call", "check_output")
        return {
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
            "sys.modules.update": lambda given: self._put_modules(given.get(0)),
            "unittest.mock.patch": self._patch,
            "unittest.mock.patch.object": lambda given: self._patch_object(given.get(0), [given.get(1, "attribute")]),
            "unittest.mock.patch.multiple": lambda given: self._patch_object(given.get(0), list(given.keywords)),
            "unittest.mock.patch.dict": self._patch_dict,
            "sys.path.append": lambda given: self.extend_path(given.get(0), len(self.finder.path)),
            "sys.path.insert": lambda given: self.extend_path(given.get(1), given.get(0)),
            **dict.fromkeys(_EXTEND_SEARCH, lambda _: self.extend_path()),
            **dict.fromkeys(("sys.path.pop", "sys.path.remove"), self._shorten_path),
            "os.getenv": self._getenv,
            "os.environ.get": self._getenv,
            "os.environ.setdefault": lambda given: self.put_variable(given.get(0), self._getenv(given)),
            "os.environ.update": lambda _: self.put_variable(UNKNOWN, UNKNOWN),
            "os.environ.pop": self._pop_variable,
            "os.getcwd": lambda _: self.absolute_path("."),
            "os.chdir": self._change_folder,
            "os.fchdir": self._change_folder,
            "contextlib.chdir": self._folder_changer,
            "os.system": self._shell,
            "shutil.which": self._which,
            **dict.fromkeys((f"subprocess.{name}" for name in starts), self._start),
        }

    def _import_module(self, arguments: Arguments) -> Value:
        name, package = arguments.get(0, "name"), arguments.get(1, "package", "")
        is_known = isinstance(name, str) and (isinstance(package, str) or not name.startswith("."))
        target = absolute(name, package if isinstance(package, str) else "") if is_known else None
        return self.import_module(target) if target else self.may_raise()

    def _find_spec(self, arguments: Arguments) -> Value:
        name = arguments.get(0, "name")
        if not isinstance(name, str) or not name[:1].isidentifier() or name in self.imports.supplied:
            return self.may_raise()
        parent = name.rpartition(".")[0]
        if parent and self.import_module(parent) is UNKNOWN:
            return self.may_raise()
        if (spec := self.finder.find(name)) is None:
            package = self.finder.find(parent) if parent else None
            if not self.imports.is_path_known or (package and self.imports.causes.makes_submodules(package)):
                return UNKNOWN
            self.context.clues.append(Clue("absent module", name))
            return None
        if spec.kind == "opaque":
            return UNKNOWN
        return Instance(Opaque("importlib.machinery.ModuleSpec"), self.journal.store({"name": name}))

    def _installed_version(self, arguments: Arguments) -> Value:
        name = arguments.get(0, "distribution_name")
        if not (isinstance(name, str) and re.fullmatch(r"[\w.-]+", name)):
            return self.may_raise()
        if distribution := self.installed.distribution(name):
            self.context.clues.append(Clue("version", distribution.name))
            return distribution.version
        if not self.imports.is_path_known:
            return self.may_raise()
        self.context.clues.append(Clue("absent distribution", name))
        raise Failure(_NOT_FOUND)

    def _distribution(self, arguments: Arguments) -> Value:
        version = self._installed_version(arguments)
        return Instance(Opaque("importlib.metadata.Distribution"), self.journal.store({"version": version}))

    def _providers(self, _: Arguments) -> Value:
        providers: dict[str, list[str]] = {}
        for distribution in self.installed.distributions.by_name.values():
            for top in distribution.modules:
                providers.setdefault(top, []).append(distribution.name)
        return self.new_dict((top, self.new_list(names)) for top, names in providers.items())

    def is_imported(self, name: Value) -> bool | None:
        """Whether a name is in sys.modules."""
        if not isinstance(name, str) or name in self.imports.supplied:
            return None
        if self.imports.frames.is_running(name) or name == self.scope.module.spec.name:
            return True
        frames = self.imports.frames
        if self.here.function and (frame := frames.by_name.get(name)) and not frame.failure:
            is_needed = any(each.needs & frames.bit(frame.top) for each in frames.stack)
            return True if is_needed and frame.spec.kind == "source" else None
        is_absent = self.finder.find(name.partition(".")[0]) is None and self.imports.is_path_known
        return False if is_absent else None

    def _imported_module(self, name: Value, default: Value) -> Value:
        is_there = self.is_imported(name)
        return self.module_named(name) if is_there else default if is_there is False else UNKNOWN

    def read_item(self, container: Value, key: Value) -> Value:
        if container == MODULES:
            if isinstance(key, str) and key in self.imports.frames.by_name:
                return self.module_named(key)
            self.may_raise()
            top = self.finder.find(key.partition(".")[0]) if isinstance(key, str) else None
            return Opaque(UNLOADED + key) if top and top.kind == "source" else UNKNOWN
        if container == ENVIRON:
            value = self._getenv(Arguments((key, UNKNOWN)))
            return self.may_raise() if value is UNKNOWN else value
        return self.item(container, key)

    def write_item(self, container: Value, key: Value, value: Value) -> None:
        if container == MODULES:
            self.put_module(key, value)
        elif container == ENVIRON:
            self.put_variable(key, None if value is UNBOUND else value)
        elif container == Opaque("sys.path"):
            self.extend_path()
        else:
            self.set_item(container, key, value)

    def put_module(self, name: Value, value: Value) -> Value:
        module = self.scope.module
        if name == module.spec.name:
            is_known = isinstance(value, Instance) and isinstance(value.cls, Class)
            module.replacement = value.cls if is_known else UNKNOWN
        elif (isinstance(name, str) and value is not UNBOUND and not isinstance(self.module_named(name), Module)) or (
            isinstance(name, str) and self.is_own
        ):
            self.imports.supplied.add(name)
        elif self.is_own:
            self.imports.is_path_known = False
        return UNKNOWN

    def _put_modules(self, modules: Value) -> Value:
        names = self.items_of(modules) if isinstance(modules, Dict) and self.is_own else (UNKNOWN,)
        for name in names:
            self.put_module(name, UNKNOWN)
        return UNKNOWN

    def _patch(self, arguments: Arguments) -> Value:
        target = arguments.get(0, "target")
        owner, _, name = target.rpartition(".") if isinstance(target, str) else ("", "", "")
        return self._patch_object(owner, [name])

    def _patch_object(self, owner: Value, names: list[Value]) -> Value:
        """When a patch begins and ends is not followed, so the patched names stay unknown from here on."""
        owner = self._named(owner) if isinstance(owner, str) else owner
        for name in names:
            self.set_attribute(owner, name, UNKNOWN)
        return self.may_raise()

    def _named(self, name: str) -> Value:
        """The module, or the attribute of one, that a dotted name stands for."""
        parent, _, last = name.rpartition(".")
        if name and (module := self.module_named(name)) is not UNKNOWN:
            return module
        return self.has_attribute(self._named(parent), last)[1] if parent else UNKNOWN

    def _patch_dict(self, arguments: Arguments) -> Value:
        if arguments.get(0) in (MODULES, MODULES.name):
            return self._put_modules(arguments.get(1, "values"))
        if arguments.get(0) in (ENVIRON, ENVIRON.name):
            return self.put_variable(UNKNOWN, UNKNOWN)
        return self.unfollowed(arguments)

    def extend_path(self, folder: Value = UNKNOWN, index: Value = UNKNOWN) -> None:
        """Follows what the program does, or has a library do. `Causes` allows for what libraries do on import."""
        if not any(call.scope.module.is_own for call in self.context.calls):
            return
        added, path = self.absolute_path(folder), self.finder.path
        if added is UNKNOWN or not isinstance(index, int) or not self.installed.system.exists(added):
            self.imports.is_path_known = False  # The program may also make the folder as it runs.
            return
        self.has_relative_search_path |= not os.path.isabs(folder)
        self.imports.set_path((*path[:index], added, *path[index:]))
        if self.context.doubt:
            self.imports.doubt_rivals([added])

    def _shorten_path(self, _: Arguments) -> Value:
        if self.is_own:
            self.imports.doubt_rivals(set(self.finder.path) - set(self.installed.interpreter.path))
        return UNKNOWN

    def _change_folder(self, arguments: Arguments) -> None:
        if any(call.scope.module.is_own for call in self.context.calls):
            self.move_to(self._folder_at(arguments.get(0, "path")))
        self.may_raise()

    def _folder_changer(self, arguments: Arguments) -> Value:
        """Unless a `with` statement takes the result at once, it is not known when the change holds."""
        folder = self._folder_at(arguments.get(0, "path"))
        self._change_folder(Arguments())
        return Instance(CHDIR, self.journal.store({"folder": folder}))

    def _folder_at(self, path: Value) -> Value:
        # A program that checks itself may have moved already, so the folder where it started is not known.
        if self.installed.mentions(rb"envcheck\b", self.imports.causes.own_tops):
            return UNKNOWN
        folder, system = self.absolute_path(path, follows_links=True), self.installed.system
        return folder if folder is not UNKNOWN and system.exists(folder) and system.is_dir(folder) else UNKNOWN

    def _pop_variable(self, arguments: Arguments) -> Value:
        value = self._getenv(arguments)
        self.put_variable(arguments.get(0), None)
        return value

    def _getenv(self, arguments: Arguments) -> Value:
        name, default = arguments.get(0, "key"), arguments.get(1, "default", None)
        if not isinstance(name, str) or MORE in self.variables:
            return UNKNOWN
        value = self.variables[name] if name in self.variables else self.installed.system.getenv(name)
        if value is None:
            # A program is often checked in another shell than it runs in, and without its keys and settings.
            is_setting = self.is_own or (default is None and self.here.function is not None)
            return UNKNOWN if is_setting else default
        is_switch = name in self.variables or (len(value) < _LONGEST_VARIABLE and not self.is_own)
        return value if is_switch else UNKNOWN

    def put_variable(self, name: Value, value: Value) -> Value:
        if isinstance(name, str) or self.is_own:
            self.journal.write(self.variables, name if isinstance(name, str) else MORE, value)
        return value

    def _locate(self, program: str) -> bool | None:
        """Whether a program of that name is on the PATH that the checked program will have."""
        system = self.installed.system
        is_changed = "PATH" in self.variables or MORE in self.variables
        if is_changed or self.installed.interpreter.platform == "win32" or not re.fullmatch(r"[\w.+-]+", program):
            return None
        if system.which(program) or system.which(program, os.path.dirname(self.installed.interpreter.executable)):
            return True
        if self.imports.causes.may_extend_program_path():
            return None
        self.context.clues.append(Clue("absent program", program))
        return False

    def _which(self, arguments: Arguments) -> Value:
        name = arguments.get(0, "cmd")
        is_plain = isinstance(name, str) and len(arguments.positional) + len(arguments.keywords) == 1
        is_there = self._locate(name) if is_plain else None
        return None if is_there is False else (is_there and self.installed.system.which(name)) or UNKNOWN

    def _shell(self, arguments: Arguments) -> Value:
        command = arguments.get(0, "args")
        words = command.items if isinstance(command, Collection) else command if type(command) is tuple else (command,)
        if self.is_own and any(isinstance(word, str) and _INSTALLERS.search(word) for word in words):
            self.exit_doubt = Doubt.BRANCH
        return self.unfollowed(Arguments())

    def _start(self, arguments: Arguments) -> Value:
        self._shell(arguments)
        command = arguments.get(0, "args")
        program = command if isinstance(command, str) else self.items_of(command)[:1]
        program = program[0] if type(program) is tuple and program else program
        options = [arguments.keywords.get(name) for name in ("shell", "executable", "env", MORE)]
        inherits = options[2] is None or options[2] == ENVIRON
        is_direct = inherits and all(is_constant(each) and not truth(each) for each in (*options[:2], options[3]))
        if (
            is_direct
            and isinstance(program, str)
            and program == shlex.quote(program)
            and self._locate(program) is False
        ):
            raise Failure("FileNotFoundError", self.imports.causes.missing_program(program, self.site))
        return UNKNOWN
