"""Puts the engine's parts together. Each is handed those that it needs, and reaches later ones only as a `Runner`."""

from collections.abc import Callable
from typing import Optional

from envcheck._native.loader import Process
from envcheck._python.finder import Spec
from envcheck._python.imports import Imports
from envcheck._python.installed import Installed
from envcheck._python.interpreter.bodies import Bodies
from envcheck._python.interpreter.calls import Calls
from envcheck._python.judge import Judge
from envcheck._python.lookup import Lookup
from envcheck._python.machine import Machine
from envcheck._python.models import Models
from envcheck._python.unseen import Unseen
from envcheck._python.walk import Walk


class Engine:
    def __init__(self, installed: Installed, process: Optional[Process]) -> None:
        self.installed, self.finder = installed, installed.finder
        self.imports = Imports(installed, process, lambda spec: self.run_source(spec))
        machine = self.machine = Machine(installed, self.imports, self)
        self.judge, unseen = Judge(machine), Unseen(machine)
        self.lookup = Lookup(machine, self.judge, unseen)
        self.models = Models(machine, self.judge, unseen, self.lookup)
        self.bodies = Bodies(self.judge, unseen, self.lookup, self.models)
        self.walk: Walk = Walk(machine, self.lookup)

        self.run_source: Callable[[Spec], None] = self.walk.run_source
        self.block, self.evaluate = self.bodies.block, self.walk.evaluate
        self.value, self.assign = self.bodies.statements.value, self.bodies.statements.assign
        self.call = Calls(self.judge, unseen, self.lookup, self.models).call
        self.standard, self.builtin_attribute = self.models.standard.named, self.models.containers.attribute
