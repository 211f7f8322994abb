"""multiprocessing, on a system where a worker is not forked and so imports the program's main file again."""

from collections.abc import Callable
from typing import Literal

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.unseen import Unseen
from envcheck._rules import mapping, rows
from envcheck._snapshot.faults import Fault, NotPortable

WORKER = v.Opaque("multiprocessing.Process")


class Workers:
    def __init__(self, unseen: Unseen) -> None:
        self._machine, self._unseen, python = unseen.machine, unseen, unseen.machine.installed.interpreter
        self.calls: dict[str, Callable[[v.Arguments], v.Value]] = {}
        if python.platform in ("win32", "darwin") or python.version >= (3, 14):
            self.calls |= {"multiprocessing.Pool": self._start, "multiprocessing.Manager": self._start}
            self.calls |= dict.fromkeys(rows("calls", "workers", str), self._worker)
        if python.platform == "win32":
            self.calls |= dict.fromkeys(
                ("multiprocessing.set_start_method", "multiprocessing.get_context"), self._choose
            )

    def _choose(self, arguments: v.Arguments) -> v.Value:
        if arguments.get(0, "method") in ("fork", "forkserver"):
            raise self._failure("no-fork")
        return self._machine.may_raise()

    def _worker(self, arguments: v.Arguments) -> v.Value:
        self._unseen.call(arguments)
        starters = dict.fromkeys(("start", "submit", "map"), v.Builtin(self._start))
        return self._machine.heap.new_instance(WORKER, is_exact=False, **starters)

    def _start(self, arguments: v.Arguments) -> v.Value:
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
