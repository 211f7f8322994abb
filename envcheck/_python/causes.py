"""Names the cause of a failed import: a lost file, a package that lacks a module, or one that refuses."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Optional

from envcheck._python.failure import Failure
from envcheck._python.finder import Spec
from envcheck._python.frames import Frames
from envcheck._python.installed import Installed
from envcheck._python.supply import Supply
from envcheck._python.values import Clue
from envcheck._rules import ListedCall, Loading, dotted, is_met, release, rows
from envcheck._snapshot import Fault, File, faults


class Site(NamedTuple):
    """The line that asks for something."""

    spec: Spec
    line: Optional[int] = None


class Causes:
    def __init__(self, installed: Installed, frames: Frames) -> None:
        self._installed, self._finder, self._frames = installed, installed.finder, frames
        self.own_tops = installed.own_tops
        self.supply = Supply(installed, frames, self.own_tops)

    def missing_module(self, name: str, site: Site) -> Optional[Failure]:
        installed = self._installed
        symptom = f"ModuleNotFoundError: No module named '{name}'"
        if self.supply.may_supply(name, site.spec) or self.supply.prefers_own_copy(name.partition(".")[0], site.spec):
            return None
        if fault := self._lost(name, symptom):
            return Failure("ModuleNotFoundError", fault)
        parent = self._finder.find(name.rpartition(".")[0]) if "." in name else None
        provider = installed.file(parent) if parent and parent.kind != "namespace" else None
        owner = None if provider else installed.owner(site.spec)
        is_add_on = bool(owner and owner.is_about(name.partition(".")[0]))
        extra = owner.extra_for(name) if owner else None
        cause = faults.MissingModule(installed.file(site.spec), symptom, name, provider, site.line, is_add_on, extra)
        return Failure("ModuleNotFoundError", Fault(cause))

    def missing_name(self, spec: Spec, name: str, site: Site, symptom: str) -> Optional[Failure]:
        """`symptom` starts with the name of the exception."""
        installed, raises = self._installed, symptom.partition(":")[0]
        if spec.folders and (fault := self._lost(f"{spec.name}.{name}", symptom)):
            return Failure(raises, fault)
        if spec.kind == "namespace":
            return self.missing_module(f"{spec.name}.{name}", site) if raises == "ImportError" else None
        provider = installed.file(spec) if spec.kind not in ("opaque", "standard") else None
        cause = faults.MissingName(installed.file(site.spec), symptom, f"{spec.name}.{name}", provider, site.line)
        return None if self.supply.prefers_own_copy(spec.top, site.spec) else Failure(raises, Fault(cause))

    def loaded_tops(self) -> list[str]:
        """The packages that the running imports have loaded, and the program's own."""
        needed = (top for frame in self._frames.stack for top in self._frames.needed(frame.needs))
        return [*needed, *self.own_tops]

    def as_typo(self, fault: Fault, name: str, known: Iterable[str]) -> Fault:
        """Name what the program's author meant, where one slip of a finger explains it."""
        nearest = next((each for each in sorted(set(known)) if is_one_slip(name, each)), None)
        cause = fault.cause
        return Fault(replace(cause, nearest=nearest)) if nearest and isinstance(cause, faults.MissingName) else fault

    def missing_program(self, name: str, site: Site, symptom: str = "") -> Fault:
        symptom = symptom or f"FileNotFoundError: [Errno 2] No such file or directory: '{name}'"
        return Fault(faults.MissingProgram(self._installed.file(site.spec), symptom, name, site.line))

    def mutable_default(self, name: str, site: Site) -> Failure:
        symptom = f"ValueError: mutable default for field {name} is not allowed: use default_factory"
        why = f"from 3.11 on, the field {name} of a dataclass cannot have a mutable default"
        cause = faults.InvalidSyntax(self._installed.file(site.spec), symptom, why, site.line, last_python="3.10")
        return Failure("ValueError", Fault(cause))

    def from_clues(self, clues: Sequence[Clue], symptom: str, site: Site) -> Fault:
        """For a `raise` that follows what the code has learned, the most telling clue first."""
        first = clues[0]
        if first.kind == "absent program":
            return self.missing_program(first.name, site, symptom)
        if first.kind == "version":
            return self.refusal(symptom, [clue.name for clue in clues if clue.kind == "version"], site)
        return Fault(faults.MissingModule(self._installed.file(site.spec), symptom, first.name, line=site.line))

    def failing_call(self, row: ListedCall, name: str, spec: Spec) -> Failure:
        """The first package in the row's versions makes the call, and the last is the one that it disagrees with."""
        installed, other = self._installed, self._finder.find([spec.top, *row.versions][-1])
        provider = installed.file(other or spec)
        cause = faults.FailingCall(installed.file(spec), row.symptom, name, provider, row.because, row.install)
        return Failure((row.symptom or "Exception").partition(":")[0], Fault(cause))

    def overwritten_part(self, stubs: Spec, name: str, symptom: str) -> Optional[Failure]:
        """For a subpackage that a compiled module should make, where another distribution has replaced that module."""
        installed, distributions = self._installed, self._installed.distributions
        parent = os.path.dirname(stubs.path)
        if not (owner := distributions.lister(os.path.join(stubs.path, "__init__.pyi"))):
            return None
        for path in (path for path in owner.libraries if os.path.dirname(path) == parent):
            other = distributions.owner(path)
            if other and other is not owner and not installed.holds(path, name):
                lost = File(stubs.path, owner.name)
                cause = faults.OverwrittenPart(lost, symptom, f"{stubs.name}.{name}", File(path, other.name))
                return Failure(symptom.partition(":")[0], Fault(cause))
        return None

    def lost_part(self, package: Spec, name: str, may_be_source: bool) -> Optional[Failure]:
        """For `from package import name`, where the package's own module is for another platform, or deleted."""
        fault = self._lost(f"{package.name}.{name}", f"ImportError: cannot import name '{name}' from '{package.name}'")
        is_lost = fault and (may_be_source or not fault.needer.path.endswith(".py"))
        return Failure("ImportError", fault) if is_lost else None

    def _lost(self, name: str, symptom: str) -> Optional[Fault]:
        distributions, suffixes = self._installed.distributions, self._installed.interpreter.suffixes
        if path := self._finder.foreign_build(name):
            found = "." + os.path.basename(path).partition(".")[2]
            kind = _kind_of_mismatch(suffixes[0], found)
            return Fault(kind(File(path, distributions.owner_name(path)), symptom, found, suffixes[0]))
        for folder in self._finder.folders_for(name):
            for ending in (".py", f"{os.sep}__init__.py", *suffixes):
                if owner := distributions.lister(path := os.path.join(folder, name.rpartition(".")[2] + ending)):
                    return Fault(faults.MissingFile(File(path, owner.name), symptom))
        return None

    def refusal(self, symptom: str, consulted: Iterable[str], site: Site) -> Fault:
        """For a `raise` that follows a look at the versions of the `consulted` distributions, the latest first."""
        installed = self._installed
        owner = installed.owner(site.spec)
        declared = installed.requirements.declared(owner) if owner else {}
        others = [other for other in map(installed.distribution, consulted) if other and other is not owner]
        unmet = (other for other in others if not is_met(other.version, declared.get(other.name, "")))
        if (other := next(unmet, others[0] if others else None)) is None:
            return Fault(faults.RefusedImport(installed.file(site.spec), symptom, line=site.line))
        provider = File(other.info, other.name, installed.interpreter.via(other.folder))
        wanted = declared.get(other.name, "")
        return Fault(faults.RefusedImport(installed.file(site.spec), symptom, provider, wanted, site.line))

    def enforce(self, row: Loading, spec: Spec) -> None:
        """Raises `Failure` if a version check that the table describes would."""
        installed = self._installed
        if not (owner := installed.owner(spec)):
            return
        declared = installed.requirements.declared(owner)
        ranges = [(name, declared.get(name, "")) for name in row.enforces]
        bounds = ((name, bound) for name in row.enforces_minimum for bound in declared.get(name, "").split(","))
        ranges += [(name, bound) for name, bound in bounds if ">" in bound]
        if release(owner.version):
            ranges += [(name, f"<={dotted(release(owner.version))}") for name in row.refuses_newer]
        for name, specifier in ranges:
            other = installed.distributions.by_name.get(name)
            if other and not is_met(other.version, specifier):
                stated = declared.get(name, "")
                wanted = stated if specifier in stated else ",".join(filter(None, [stated, specifier]))
                provider = File(other.info, name, installed.interpreter.via(other.folder))
                symptom = row.symptom and row.symptom.format(name=name, range=specifier)
                fault = Fault(faults.RefusedImport(installed.file(spec), symptom, provider, wanted))
                raise Failure((symptom or "ImportError").partition(":")[0], fault)


def with_advice(fault: Fault, message: str, raiser: File) -> Fault:
    """For a missing module, with the package that its importer's own error says to install."""
    named = re.search(rows("loading", "advice", str)[0], message, re.DOTALL)
    if named and isinstance(fault.cause, faults.MissingModule) and fault.needer.package == raiser.package:
        return replace(fault, cause=replace(fault.cause, supplier=named[1]))
    return fault


def is_one_slip(typed: str, meant: str) -> bool:
    """One letter left out, added, mistyped or swapped. Releases rename by case, number and underscores instead."""
    stems = {re.sub(r"[_\d]|s$", "", each.lower()) for each in (typed, meant)}
    if min(len(typed), len(meant)) < 4 or len(stems) == 1:
        return False
    start = len(os.path.commonprefix([typed, meant]))
    one, other = typed[start:], meant[start:]
    is_swap = one[:2] == other[1::-1] and one[2:] == other[2:]
    return is_swap or one[1:] in (other[1:], other) or one == other[1:]


def _kind_of_mismatch(wanted: str, found: str) -> type[faults.WrongPlatform]:
    """From two suffixes, such as .cpython-311-x86_64-linux-gnu.so and .cp310-win_amd64.pyd."""
    ours, theirs = wanted.split("-"), found.split("-")
    if len(theirs) < 2 or any((system in found) != (system in wanted) for system in (".pyd", "darwin")):
        return faults.WrongArchitecture
    if ours[0] != theirs[0] or (ours[1:2] != theirs[1:2] and ".pyd" not in wanted):
        return faults.WrongPython
    return faults.WrongLibc if ours[:3] == theirs[:3] else faults.WrongArchitecture
