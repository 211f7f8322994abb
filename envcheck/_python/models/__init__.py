"""What a call does where its code cannot or should not be followed, one module a subject."""

from envcheck._python.judge import Judge
from envcheck._python.lookup import Lookup
from envcheck._python.machine import Machine
from envcheck._python.models.containers import Containers
from envcheck._python.models.devices import Devices
from envcheck._python.models.files import Files
from envcheck._python.models.loads import Loads
from envcheck._python.models.process import Process
from envcheck._python.models.search import Search
from envcheck._python.models.standard import Standard
from envcheck._python.unseen import Unseen


class Models:
    def __init__(self, machine: Machine, judge: Judge, unseen: Unseen, lookup: Lookup) -> None:
        self.containers, self.devices = Containers(machine, unseen, lookup), Devices(machine)
        self.search, process, files = Search(machine, lookup), Process(machine, judge, unseen), Files(machine)
        self.standard = Standard(judge, unseen, lookup, self.containers, self.search, process)
        run_unseen = self.standard.calls["runpy.run_path"]
        self.standard.calls |= files.calls | {"builtins.exec": lambda it: None if files.execute(it) else run_unseen(it)}
        self.standard.calls |= self.devices.calls
        self.loads = Loads(judge, files, self.devices)
