"""GPUs, their driver, and what the installed binaries ask of them."""

import json
import os
import re
import sys
from dataclasses import replace
from typing import Any, NamedTuple, Optional

from envcheck._collectors.installation import Installation
from envcheck._native.loader import Process
from envcheck._rules import release, rows
from envcheck._rules.gpus import HOST_COMPILER_VARIABLES
from envcheck._snapshot import Driver, DriverProblem, File, Gpu, Skipped, Snapshot, decode
from envcheck._system import CommandError, System, own_python

NVML_SECONDS = 20.0  # Without persistence mode, each card takes seconds to start.
_MODULE = "/proc/driver/nvidia/version"
_PCI = "/proc/bus/pci/devices"
_BOARD = "/proc/device-tree/model"
_AMD_NODES = "/sys/class/kfd/kfd/topology/nodes"
_NIXOS = "/run/opengl-driver/lib"  # Packages there reach the driver through their RUNPATH.
_NO_DRIVER = "no NVIDIA driver is loaded"
# NVML's error codes, from nvml.h.
_PROBLEMS: dict[int, DriverProblem]
_PROBLEMS = {4: "no-access", 9: "absent", 15: "lost", 16: "lost", 17: "no-access", 18: "mismatch"}


class Nvidia(NamedTuple):
    driver: Driver
    cards: Optional[tuple[Gpu, ...]]
    why_unchecked: Optional[str] = None


def collect_nvidia(system: System, process: Optional[Process], in_container: bool) -> Nvidia:
    module = re.search(r"\b\d{3,4}\.\d+(\.\d+)?\b", system.kernel_text(_MODULE))
    libcuda = _find(process, "libcuda.so.1")
    named = re.search(r"\.so\.(\d{3,4}\.[\d.]+)$", libcuda.path) if libcuda else None
    driver = Driver(module[0] if module else None, None, libcuda, named[1] if named else None)
    is_stub = libcuda is not None and "stubs" in libcuda.path.split(os.sep)
    # Docker hides the board's name, but a Jetson's libcuda lies in a folder of its own.
    board = system.kernel_text(_BOARD).strip("\0\n") or ("Jetson" if libcuda and "/tegra/" in libcuda.path else "")
    if _has_nvml(system, process, driver):
        found = _through_nvml(system, driver, in_container)
        if found.cards and process and not libcuda:  # NVML lists the cards, and gives a CUDA version, without it.
            found = found._replace(driver=replace(found.driver, problem="unmounted"))
    elif driver.version and libcuda:
        found = Nvidia(driver, None, "libnvidia-ml.so.1 is not installed, so the cards cannot be listed")
    elif driver.version:
        found = Nvidia(replace(driver, problem="unmounted"), (), "the NVIDIA driver's libraries are not installed")
    else:
        found = Nvidia(replace(driver, problem="absent"), (), _NO_DRIVER)
    if not found.cards and re.search(r"Jetson|NVIDIA", board) and (libcuda or not process):
        found = Nvidia(Driver(library=libcuda), (Gpu(board),))  # Older Jetsons have no NVML.
    if is_stub and found.driver.problem != "absent":
        return found._replace(driver=replace(found.driver, problem="stub"))
    return found


def _find(process: Optional[Process], soname: str) -> Optional[File]:
    if process is None:
        return None
    candidates = process.loader.search.candidates(soname, process.program, process.program)
    on_nixos = [(f"{_NIXOS}/{soname}", "NixOS")] if process.loader.system.exists(f"{_NIXOS}/{soname}") else []
    for path, via in (*candidates, *on_nixos):
        library = process.loader.try_map(path)
        if library and library.elf.arch == process.program.elf.arch:
            return File(process.loader.system.realpath(path), via=via)
    return None


def _has_nvml(system: System, process: Optional[Process], driver: Driver) -> bool:
    if process:
        return _find(process, "libnvidia-ml.so.1") is not None
    if system.platform == "win32":
        folders = (("WINDIR", "System32"), ("ProgramFiles", "NVIDIA Corporation/NVSMI"))
        return any(system.exists(os.path.join(system.getenv(root) or "", below, "nvml.dll")) for root, below in folders)
    return driver.version is not None


def _through_nvml(system: System, driver: Driver, in_container: bool) -> Nvidia:
    # These let the cache notice another set of cards. The driver's own files are not read: that too can hang.
    system.watch("/dev")
    for name in ("NVIDIA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"):
        system.getenv(name)
    if own_python() is None:
        return Nvidia(driver, None, "this program has no Python executable in which to ask NVML")
    probe = os.path.join(os.path.dirname(__file__), "nvml_probe.py")
    try:
        # Without site, no .pth line runs.
        command = [sys.executable, "-I", "-S", "-B", probe, *filter(os.path.isabs, sys.path)]
        on_nixos = {"LD_LIBRARY_PATH": _NIXOS} if driver.library and driver.library.via == "NixOS" else {}
        output = system.run(command, NVML_SECONDS, {**system.environ, **on_nixos})
        answer: dict[str, Any] = json.loads(output.rpartition("\n")[2])
    except (CommandError, ValueError) as error:
        system.cacheable = False
        why = str(error).removeprefix(os.path.basename(sys.executable))
        return Nvidia(driver, None, f"NVML{why}" if isinstance(error, CommandError) else "NVML's answer is unreadable")
    errors = answer["errors"]
    cards = answer.get("cards") and tuple(decode(Gpu, card, "NVML's answer") for card in answer["cards"])
    failure = errors.get("Init") or errors.get("DeviceGetCount") or errors.get("DeviceGetHandleByIndex")
    problem = "cut-off" if in_container and errors.get("Init") == 999 else None if cards else _PROBLEMS.get(failure)
    problem = "no-fabric" if answer.get("no_fabric") else problem
    if ((failure or problem) and problem != "absent") or any(card.mig is not None for card in cards or ()):
        system.cacheable = False  # Either can change without a trace in the files that are watched.
    driver = replace(driver, version=answer.get("version") or driver.version, cuda=answer.get("cuda"), problem=problem)
    if problem == "absent" and not driver.version:
        # A container sees the host's bus, and may hold the driver's libraries though it was given no card.
        is_idle = driver.library is not None and not in_container and _has_pci_card(system)
        return Nvidia(replace(driver, problem="unloaded"), None) if is_idle else Nvidia(driver, (), _NO_DRIVER)
    library, module = release(driver.library_version), release(driver.version)
    if problem == "absent" or (problem == "mismatch" and library and library == module):
        # A stub or a stray copy of NVML, which CUDA does not use.
        return Nvidia(replace(driver, problem=None), None, "libnvidia-ml.so.1 is not the loaded driver's own")
    if failure and not cards:
        return Nvidia(driver, None, None if problem else f"NVML failed with error {failure}")
    if library and library < module:  # A newer libcuda is a forward-compatibility package.
        driver = replace(driver, problem="mismatch")
    return Nvidia(driver, cards or (), f"NVML could not open every card: error {failure}" if failure else None)


def _has_pci_card(system: System) -> bool:
    """The first function of a device of NVIDIA's, if it is not kept for a virtual machine."""
    # Each line has a slot, the vendor and device numbers, and at its end the driver that holds the device.
    devices = re.findall(r"^\w\w\w[08]\t10de.*", system.kernel_text(_PCI), re.M)
    return any(not line.endswith("vfio-pci") for line in devices)


def collect_amd(system: System) -> tuple[Gpu, ...]:
    cards = []
    for node in sorted(system.list(_AMD_NODES), key=release):
        text = system.kernel_text(f"{_AMD_NODES}/{node}/properties")
        facts = {name: int(number) for name, number in re.findall(r"^(\w+) (\d{1,20})$", text, re.M)}
        # A CPU's node has no target. ROCm passes over a card whose render device this process cannot open.
        number, device = facts.get("gfx_target_version"), f"/dev/dri/renderD{facts.get('drm_render_minor')}"
        if number and system.exists(device) and system.is_readable(device):
            gfx = f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}"
            uuid = f"GPU-{facts['unique_id']:016x}" if facts.get("unique_id") else None
            cards.append(Gpu(gfx=gfx, uuid=uuid, node=node))
    return tuple(cards)


def add_cards(snapshot: Snapshot, installation: Installation) -> Snapshot:
    system = installation.system
    if system.is_live:
        nvidia, amd = collect_nvidia(system, installation.process, bool(snapshot.os.container)), collect_amd(system)
    else:
        nvidia, amd = Nvidia(Driver(), None, "files do not tell which GPUs and driver the machine has"), ()
    why_unchecked = None if amd and nvidia.cards == () else nvidia.why_unchecked
    skipped = [Skipped("gpu", why_unchecked)] if why_unchecked else []
    snapshot = replace(snapshot, driver=nvidia.driver, gpu=None if nvidia.cards is None else (*nvidia.cards, *amd))
    overrides = (f"HSA_OVERRIDE_GFX_VERSION_{card.node}" for card in amd)
    names = (*rows("loading", "gpu_variables", str), *HOST_COMPILER_VARIABLES, *overrides)
    variables = {name: value for name in names if (value := system.getenv(name)) is not None}
    return replace(snapshot, env=variables, skipped=(*snapshot.skipped, *skipped))
