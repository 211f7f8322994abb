"""The standard library's dealings with the process: its variables, its folder, and the programs that it starts."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Literal, Optional

from envcheck._python.failure import Failure
from envcheck._python.judge import Judge
from envcheck._python.lattice import is_constant, spelling, truth
from envcheck._python.machine import Machine
from envcheck._python.unseen import Unseen
from envcheck._python.values import HOLE, MORE, UNKNOWN, Arguments, Builtin, Clue, Collection, Dict, Opaque, Value
from envcheck._rules import VISIBLE, mapping, rows, satisfies
from envcheck._snapshot.faults import Fault, NotPortable

WORKER = Opaque("multiprocessing.Process")
ENVIRON, CHDIR = Opaque("os.environ"), Opaque("contextlib.chdir")
_LONGEST_VARIABLE = 40


class Process:
    def __init__(self, machine: Machine, judge: Judge, unseen: Unseen) -> None:
        self._machine, self._judge, self._unseen, self._folder = machine, judge, unseen, machine.folder
        self._installed, self._system = machine.installed, machine.installed.system
        self.calls: dict[str, Callable[[Arguments], Value]] = {
            "os.getenv": self.getenv,
            "os.environ.get": self.getenv,
            "os.environ.setdefault": lambda given: self.put_variable(given.get(0), self.getenv(given)),
            "os.environ.update": self._update_variables,
            **dict.fromkeys(("os.putenv", "os.unsetenv"), lambda given: self.put_variable(given.get(0), UNKNOWN)),
            "os.environ.pop": self._pop_variable,
            "os.getcwd": lambda _: machine.folder.absolute("."),
            "os.chdir": self._change_folder,
            "os.fchdir": self._change_folder,
            "contextlib.chdir": self._folder_changer,
            "shutil.which": self._which,
            "shlex.split": lambda given: machine.heap.new_list((given.get(0), MORE)),
            **dict.fromkeys(rows("calls", "shells", str), self._shell),
            **dict.fromkeys(rows("calls", "starts", str), self._start),
        }

    def _change_folder(self, arguments: Arguments) -> None:
        if self._machine.is_for_program:
            self._folder.move_to(self._folder_at(arguments.get(0, "path")))
        self._machine.may_raise()

    def _folder_changer(self, arguments: Arguments) -> Value:
        """Unless a `with` statement takes the result at once, it is not known when the change holds."""
        folder = self._folder_at(arguments.get(0, "path"))
        self._change_folder(Arguments())
        return self._machine.heap.new_instance(CHDIR, folder=folder)

    def _folder_at(self, path: Value) -> Value:
        # A program that checks itself may have moved already, so the folder where it started is not known.
        if self._installed.uses(self._machine.imports.causes.own_tops, "envcheck"):
            return UNKNOWN
        folder = self._folder.absolute(path, follows_links=True)
        is_there = isinstance(folder, str) and self._system.exists(folder) and self._system.is_dir(folder)
        return folder if is_there else UNKNOWN

    def _update_variables(self, arguments: Arguments) -> None:
        given = arguments.get(0, default=None)
        for name in (*arguments.keywords, *(given.entries if isinstance(given, Dict) else [UNKNOWN] * bool(given))):
            self.put_variable(name, UNKNOWN)

    def _pop_variable(self, arguments: Arguments) -> Value:
        value = self.getenv(arguments)
        self.put_variable(arguments.get(0), None)
        return value

    def getenv(self, arguments: Arguments) -> Value:
        name, default, machine = arguments.get(0, "key"), arguments.get(1, "default", None), self._machine
        if not isinstance(name, str) or MORE in self._machine.environ:
            return UNKNOWN
        self._system.asked.add(f"variable {name}")
        value = self._machine.environ[name] if name in self._machine.environ else self._system.getenv(name)
        if value is None:
            # A program is often checked in another shell than it runs in, and without its keys and settings.
            is_setting = machine.is_own or (default is None and machine.here.function is not None)
            causes = machine.imports.causes
            others = set(causes.loaded_tops() if causes.own_tops else ()) - {machine.scope.module.spec.top}
            return UNKNOWN if is_setting or self._may_be_set(name, others) else default
        is_switch = name in self._machine.environ or (len(str(value)) < _LONGEST_VARIABLE and not machine.is_own)
        return value if is_switch else UNKNOWN

    def _may_be_set(self, name: str, tops: Iterable[str]) -> bool:
        """Whether any code of these packages may set the variable, though it was not seen to."""
        own, search = self._installed.own_tops.intersection(tops), self._installed.outlines
        outlines = (*search(own, name), *search({*tops} - own, "environ"))
        pieces = (code for each in outlines for code in each.code_with(name))
        setters = (code for code in pieces if "environ" in (*code.mutated, *(write.name for write in code.writes)))
        return any(name in code.strings or name in code.words for code in setters)

    def put_variable(self, name: Value, value: Value) -> Value:
        machine = self._machine
        if name == VISIBLE and type(value) is str:
            machine.early_choice = None if self._may_have_started_cuda() else value
        if isinstance(name, str) or name is MORE or machine.is_own:
            machine.heap.write(machine.environ, name if isinstance(name, str) else MORE, value)
            machine.imports.frames.note_effect(f"variable {name!s}.{spelling(value)}")
        return value

    def _may_have_started_cuda(self) -> bool:
        """To import a framework may start it, or else to import a package that uses the framework."""
        imports, frames = self._machine.imports, self._machine.imports.frames
        for top, patient in mapping("demands", "readers", str).items():
            if frame := frames.by_name.get(top):
                users = {each.top for each in frames.by_name.values() if each.needs & frames.bit(top)}
                is_alone = users <= {top, *frames.needed(frame.needs), *imports.causes.own_tops}
                if not (is_alone and patient and satisfies(self._installed.version_of_module(top), patient)):
                    return True
        return any(map(imports.is_loaded, mapping("demands", "readers", str))) or bool(self._machine.coverage.choices)

    def _locate(self, program: str) -> Optional[bool]:
        """Whether a program of that name is on the PATH that the checked program will have."""
        is_changed = "PATH" in self._machine.environ or MORE in self._machine.environ
        if is_changed or self._installed.interpreter.stands_in or not re.fullmatch(r"[\w.+-]+", program):
            return None
        if self._installed.program(program):
            return True
        if self._may_be_set("PATH", self._machine.imports.causes.own_tops):
            return None
        self._machine.context.clues.append(Clue("absent program", program))
        return False

    def _which(self, arguments: Arguments) -> Value:
        name = arguments.get(0, "cmd")
        is_there = self._locate(name) if isinstance(name, str) and len(arguments.values) == 1 else None
        return None if is_there is False else (is_there and self._system.which(str(name))) or UNKNOWN

    def _shell(self, arguments: Arguments) -> Value:
        """An installer may change any version. A build, a download or a command that is not known may add modules."""
        line = " ".join(map(spelling, _words(arguments.get(0, "args"))))
        words = {re.sub(r"[\d.]+$", "", os.path.basename(word)) for word in re.split(r"[\s;&|]+", line)}
        if words.intersection(rows("calls", "installers", str)):
            self.install(arguments)
        is_supplier = HOLE in line.partition(" ")[0] or words.intersection(rows("calls", "suppliers", str))
        self._judge.may_be_supplied |= bool(is_supplier) and self._machine.is_near_program
        return self._unseen.call(Arguments())

    def install(self, _: Arguments) -> Value:
        self._machine.doubt_the_rest()
        self._judge.may_be_supplied |= self._machine.is_for_program
        return self._machine.may_raise()

    def _start(self, arguments: Arguments) -> Value:
        program = next(iter(_words(arguments.get(0, "args"))), None)
        shell, executable, environ = (arguments.keywords.get(name) for name in ("shell", "executable", "env"))
        others = arguments.keywords.get(MORE)
        is_off = all(is_constant(each) and not truth(each) for each in (shell, executable, others))
        name = program if isinstance(program, str) and is_off and environ in (None, ENVIRON) else ""
        if name and self._locate(name) is False:
            raise Failure("FileNotFoundError", self._machine.imports.causes.missing_program(name, self._machine.site))
        return self._shell(arguments)


def _words(command: Value) -> tuple[Value, ...]:
    return command.items if isinstance(command, Collection) else command if isinstance(command, tuple) else (command,)


class Workers:
    """multiprocessing, on a system where a worker is not forked and so imports the program's main file again."""

    def __init__(self, unseen: Unseen) -> None:
        self._machine, self._unseen, python = unseen.machine, unseen, unseen.machine.installed.interpreter
        self.calls: dict[str, Callable[[Arguments], Value]] = {}
        if python.platform in ("win32", "darwin") or python.version >= (3, 14):
            self.calls |= {"multiprocessing.Pool": self._start, "multiprocessing.Manager": self._start}
            self.calls |= dict.fromkeys(rows("calls", "workers", str), self._worker)
        if python.platform == "win32":
            self.calls |= {f"multiprocessing.{name}": self._choose for name in ("set_start_method", "get_context")}
            self.calls["multiprocessing.get_all_start_methods"] = lambda _: unseen.machine.heap.new_list(["spawn"])

    def _choose(self, arguments: Arguments) -> Value:
        if arguments.get(0, "method") in ("fork", "forkserver"):
            raise self._failure("no-fork")
        return self._machine.may_raise()

    def _worker(self, arguments: Arguments) -> Value:
        self._unseen.call(arguments)
        starters = dict.fromkeys(("start", "submit", "map"), Builtin(self._start))
        return self._machine.heap.new_instance(WORKER, is_exact=False, **starters)

    def _start(self, arguments: Arguments) -> Value:
        machine, main = self._machine, self._machine.context.calls[0].scope.module.spec
        # multiprocessing/spawn.py does not run a package's __main__.py again, and a notebook has no file to run.
        is_run_again = main.name == "__main__" and main.path.endswith(".py") and not main.path.endswith("__main__.py")
        if is_run_again and machine.is_own and machine.context.calls[0].line and not self._may_be_guarded():
            raise self._failure("no-main-guard")
        return self._unseen.call(arguments)

    def _may_be_guarded(self) -> bool:
        """The program may tell a worker from itself, and any package may choose another start method."""
        installed, loaded = self._machine.installed, self._machine.imports.causes.loaded_tops()
        is_told = installed.mentions(installed.own_tops, *rows("calls", "worker_tests", str))
        return is_told or (installed.interpreter.platform != "win32" and installed.uses(loaded, "set_start_method"))

    def _failure(self, what: Literal["no-fork", "no-main-guard"]) -> Failure:
        site, symptom = self._machine.site, mapping("calls", "worker_symptom", str)[what]
        cause = NotPortable(self._machine.installed.file(site.spec), symptom, what, site.line)
        return Failure(symptom.partition(":")[0], Fault(cause))
