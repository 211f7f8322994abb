"""Another machine's facts in place of this one's."""

import os
import re
from dataclasses import replace
from typing import Optional

from envcheck._errors import InputError
from envcheck._formats.elf import ARCHITECTURES
from envcheck._formats.text import parse_toml, read_text
from envcheck._record import Record
from envcheck._report import some
from envcheck._rules import ARCH_ALIASES, instruction_set, lacks_driver, release, rows, without_choice_of_cards
from envcheck._snapshot import Cpu, Driver, Gpu, GpuCode, Memory, Os, Python, Skipped, Snapshot, Toolchain, faults
from envcheck._snapshot.codec import decode, encode, field_kinds, suggestion
from envcheck._snapshot.faults import Fault, LinkCause

SYS_PLATFORMS = {"linux": "linux", "macos": "darwin", "windows": "win32"}


class Machine(Record):
    python: Optional[Python] = None  # For lock files: an installed environment brings its own.
    os: Optional[Os] = None
    cpu: Optional[Cpu] = None
    memory: Optional[Memory] = None
    toolchain: Optional[Toolchain] = None
    driver: Optional[Driver] = None
    gpu: Optional[tuple[Gpu, ...]] = None

    @property
    def has_driver(self) -> bool:
        return bool(self.gpu) or self.driver not in (None, Driver())


class Target(Record):
    name: str
    machine: Machine
    shares_variables: bool = False  # Whether it is taken to run with this shell's choice of GPUs.


def load_target(name: str) -> Target:
    """From a TOML file, a saved snapshot or a built-in name."""
    if not os.path.exists(name) or os.path.isdir(name):
        return _built_in(name)
    text = read_text(name)
    if text.lstrip().startswith("{"):
        saved = Snapshot.from_json(text, name)
        machine = Machine(**{part: getattr(saved, part) for part in field_kinds(Machine)})
        return Target(os.path.basename(name), machine)
    return Target(os.path.basename(name), _as_meant(decode(Machine, parse_toml(text, name), name), name), True)


def _as_meant(machine: Machine, file: str) -> Machine:
    """A misspelt fact would otherwise be blamed on the packages, or switch a check off."""

    def need(holds: object, key: str, example: str) -> None:
        if not holds:
            raise InputError(f'{file}: {key} must be a value such as "{example}"')

    for key, example in (("python.version", "3.11"), ("os.glibc", "2.31"), ("os.glibcxx", "3.4.28")):
        part, _, fact = key.partition(".")
        value = getattr(getattr(machine, part), fact, None)
        need(value is None or len(release(value)) > 1, key, example)
    # CUDA's version, which nvidia-smi shows beside it, is lower than any driver's, even a Jetson's.
    driver = machine.driver.version if machine.driver else None
    need(driver is None or release(driver) > (20,), "driver.version", "550.54.14")
    if machine.cpu and machine.cpu.arch:
        arch = machine.cpu.arch.lower().replace("-", "_")
        arch = ARCH_ALIASES.get(arch, arch)
        need(instruction_set(arch) in ARCHITECTURES, "cpu.arch", "x86_64")
        machine = replace(machine, cpu=replace(machine.cpu, arch=arch))
    cards = []
    for card in machine.gpu or ():
        number = re.fullmatch(r"(?:sm_?)?(\d{1,2}?)\.?(\d)", card.capability or "")
        need(card.memory is None or card.memory >= 1 << 20, "gpu.memory", "8589934592, in bytes")
        need(number or card.capability is None, "gpu.capability", "8.6")
        cards.append(replace(card, capability=".".join(number.groups())) if number else card)
    return replace(machine, gpu=tuple(cards)) if cards else machine


def _built_in(name: str) -> Target:
    known = {target.name: target for target in rows("targets", "target", Target)}
    spelled = {each.replace("-", ""): target for each, target in known.items()}
    target = spelled.get(name.lower().replace("-", "").replace(" ", ""))
    if target is None:
        hint = suggestion(name, known) or f"; the names are {', '.join(known)}"
        raise InputError(f"the target {name} is neither a file nor a built-in name{hint}")
    return target


def on_target(snapshot: Snapshot, target: Target) -> Snapshot:
    """What the target leaves out of a part that it describes is unknown; so is what was resolved against that part."""
    machine = target.machine
    if (other := snapshot.with_driver) and (machine.has_driver or not any(map(lacks_driver, snapshot.faults))):
        snapshot = replace(other, image=snapshot.image, packages=snapshot.packages, locked=snapshot.locked)
    parts = {name: getattr(machine, name) for name in encode(machine) if name != "python"}
    if machine.os:
        parts["os"] = replace(machine.os, name=machine.os.name or snapshot.os.name)
    if machine.os and not (machine.toolchain or snapshot.image):
        parts["toolchain"] = replace(snapshot.toolchain, lacks=())
    if machine.cpu:
        parts["cpu"] = replace(machine.cpu, arch=machine.cpu.arch or snapshot.cpu.arch)
    other_arch = parts.get("cpu", snapshot.cpu).arch != snapshot.cpu.arch
    if other_arch:
        parts = {"memory": Memory(), "os": Os(name=snapshot.os.name), **parts}
        parts["python"] = replace(snapshot.python, arch=None, bits=None, abi=None)
    # That this machine has no GPU says nothing of another system.
    if machine.driver or machine.gpu is not None or (machine.os and machine.os.name and not snapshot.gpu):
        parts = {"driver": Driver(), "gpu": None, **parts}
        parts["skipped"] = tuple(skipped for skipped in snapshot.skipped if skipped.what != "gpu")
    if machine.os or other_arch:
        parts["gpu_code"] = tuple(map(_without_system_libraries, snapshot.gpu_code))
        lacking = [each.name for code in snapshot.gpu_code for each in code.late if each.state == "missing"]
        if lacking and machine.gpu:
            unseen = Skipped(some(lacking), "no package has them, and the target's system is not known")
            parts["skipped"] = (*parts["skipped"], unseen)
    if (machine.os or machine.gpu) and not target.shares_variables:
        parts["env"] = without_choice_of_cards(snapshot.env)
    kept = tuple(fault for fault in snapshot.faults if _holds_on(machine, fault, other_arch))
    hidden = (_hidden_by(fault) for fault in snapshot.faults if fault not in kept and not fault.deferred)
    parts["skipped"] = (*parts.get("skipped", snapshot.skipped), *filter(None, hidden))
    return replace(snapshot, target=target.name, faults=kept, with_driver=None, **parts)


def _hidden_by(fault: Fault) -> Optional[Skipped]:
    """A load ends at its first fault. If the target may not have that one, what comes after it was never judged."""
    if not (stopped := [*(f"import {name}" for name in fault.breaks), *fault.arguments]):
        return None
    cause = fault.cause
    why = f"{cause.wanted[0]} is missing" if isinstance(cause, LinkCause) else f"{cause.needer.path} does not load"
    return Skipped(f"the rest of {some(stopped)}", f"it was followed only to where {why} on this machine", asked=True)


def _without_system_libraries(code: GpuCode) -> GpuCode:
    own = (library for library in code.late if library.state != "missing" and library.file and library.file.package)
    return replace(code, late=tuple(own))


def _holds_on(machine: Machine, fault: Fault, other_arch: bool) -> bool:
    cause = fault.cause
    if machine.has_driver and lacks_driver(fault):
        return False
    if isinstance(cause, (faults.WrongArchitecture, faults.WrongLibc)):
        return not (machine.os or machine.cpu)
    is_lack = isinstance(cause, (faults.MissingLibrary, faults.MissingVersion, faults.MissingSymbol))
    of_system = is_lack and not (fault.provider and fault.provider.package)
    return not (of_system and (machine.os or other_arch))
