"""A name on a module, a class or an instance: present, absent with its proof, or not seen."""

from envcheck._python.judge import Judge
from envcheck._python.lookup.attributes import Attributes
from envcheck._python.lookup.classes import EXIT, UNLOADED, Classes, class_of, is_exit, linearise, real_class
from envcheck._python.lookup.declarations import Declarations
from envcheck._python.lookup.modules import Modules
from envcheck._python.lookup.proofs import Proofs
from envcheck._python.lookup.variables import Variables
from envcheck._python.machine import Machine
from envcheck._python.unseen import Unseen


class Lookup:
    def __init__(self, machine: Machine, judge: Judge, unseen: Unseen) -> None:
        variables = self.variables = Variables(machine)
        self.classes, self.declarations = Classes(machine, variables), Declarations(machine, variables)
        self.proofs = Proofs(machine, variables, self.classes)
        self.modules = Modules(judge, variables, self.classes, self.declarations, self.proofs)
        self.attributes = Attributes(judge, unseen, self.modules)
