"""The operating system, the CPU and memory. Of another machine, only what its files show is known."""

import mmap
import os
import platform
import re
import sys
from collections.abc import Mapping
from typing import Literal, Optional

from envcheck._cache.fingerprint import content
from envcheck._formats.elf import read_elf
from envcheck._snapshot import Cpu, Memory, Os
from envcheck._system import System

_SystemName = Literal["linux", "windows", "macos", "other"]
_SYSTEMS: dict[str, _SystemName] = {"linux": "linux", "win32": "windows", "darwin": "macos"}
_ARCHES = {"amd64": "x86_64", "x86": "i686", "i386": "i686", "arm64": "aarch64"}
_CpuidBits = Mapping[str, tuple[int, ...]]  # The section `cpuid` of constraints/tables/cpu.toml.
_NO_LIMIT = 1 << 60  # cgroup v1 writes a huge number for none.


def host_name(system: System) -> Optional[str]:
    return platform.node() if system.is_live else None


def collect_os(system: System) -> Os:
    if not system.is_live:
        return Os("linux", distribution=_distribution(system))
    name = _SYSTEMS.get(sys.platform, "other")
    if name != "linux":
        return Os(name, version=(platform.mac_ver()[0] if name == "macos" else platform.version()) or None)
    kernel = platform.release()
    markers = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
    container = any(map(system.exists, markers)) or bool(system.getenv("KUBERNETES_SERVICE_HOST"))
    is_wsl = "microsoft" in kernel.lower()
    return Os(name, distribution=_distribution(system), version=kernel, container=container, wsl=is_wsl)


def _distribution(system: System) -> Optional[str]:
    text = system.text("/etc/os-release") or system.text("/usr/lib/os-release") or ""
    values = dict(re.findall(r"""^(\w+)=["']?([^"'\n]*)""", text, re.M))
    return f"{values.get('NAME', '')} {values.get('VERSION_ID', '')}".strip() or None


def collect_cpu(system: System, program: str, cpuid: _CpuidBits) -> Cpu:
    """Another machine is taken to have the processor that one of its programs was built for."""
    if not system.is_live:
        with system.open(program) as file:
            elf = read_elf(file)
        return Cpu(elf.arch, bits=elf.bits)
    machine = platform.machine().lower()
    arch = _ARCHES.get(machine, machine)
    name, flags = parse_cpuinfo(content("/proc/cpuinfo"), arch)
    if arch == "x86_64" and sys.platform == "linux" and (present := _cpuid_flags(cpuid)):
        # An emulator shows the real processor's /proc/cpuinfo, which then has flags that the emulated one lacks.
        is_emulated = flags is None or any(not present.get(flag, True) for flag in flags)
        flags = tuple(flag for flag in present if present[flag]) if is_emulated else flags
        name = None if is_emulated else name
    bits = 64 if "64" in arch or arch == "s390x" else 32
    return Cpu(arch or None, name, bits, flags, mmap.PAGESIZE, os.cpu_count())


def _cpuid_flags(cpuid: _CpuidBits) -> dict[str, bool]:
    """What the processor told glibc (2.33 or newer). Under an emulator, /proc/cpuinfo is the host's; this is not."""
    try:
        import ctypes

        leaf = ctypes.CDLL(None)["__x86_get_cpuid_feature_leaf"]
    except (ImportError, OSError, AttributeError):
        return {}
    leaf.restype = ctypes.POINTER(ctypes.c_uint32)
    return {flag: bool(leaf(index)[register] >> bit & 1) for flag, (index, register, bit) in cpuid.items()}


def parse_cpuinfo(text: str, arch: str) -> tuple[Optional[str], Optional[tuple[str, ...]]]:
    """The first processor's name and flags. None under an emulator whose host labels its flags otherwise."""
    key = "flags" if arch in ("x86_64", "i686") else "Features"
    name, flags = (re.search(rf"^{label}\s*: *(.*)", text, re.M) for label in ("model name", key))
    return (name[1] if name else None, tuple(flags[1].split())) if flags else (None, None)


def collect_memory(system: System) -> Memory:
    if not system.is_live:
        return Memory()
    import psutil

    address_space = 0
    if sys.platform != "win32":
        import resource

        address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    limited = address_space if 0 < address_space < _NO_LIMIT else None
    return Memory(psutil.virtual_memory().total, _swap(), _cgroup_limit(system), limited)


def _swap() -> Optional[int]:
    import psutil

    # psutil warns where /proc/vmstat is hidden, as in some sandboxes.
    if sys.platform == "linux" and not os.path.exists("/proc/vmstat"):
        return None
    try:
        return psutil.swap_memory().total
    except (OSError, RuntimeError):  # Windows' performance counters may be switched off.
        return None


def _cgroup_limit(system: System) -> Optional[int]:
    limits = []
    for controllers, group in re.findall(r"^\d+:(memory|):/(.*)$", system.kernel_text("/proc/self/cgroup"), re.M):
        parts = group.split("/")
        for depth in range(len(parts) + 1):
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            text = system.kernel_text(os.path.join("/sys/fs/cgroup", controllers, *parts[:depth], file)).strip()
            limits += [int(text)] if text.isdigit() else []
    return min((limit for limit in limits if limit < _NO_LIMIT), default=None)
