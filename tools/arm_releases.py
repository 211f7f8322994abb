"""Finds the releases of the main runtimes whose aarch64 wheel dies of an illegal instruction on a Raspberry Pi 4.

Usage: python tools/arm_releases.py [--only REQUIREMENT]... -- qemu-aarch64 -L ROOT ROOT/usr/bin/python3

The command must start an aarch64 Python under qemu-user, pass QEMU_CPU on, and see the temporary folder. Needs uv and
packaging. Each wheel is installed without its dependencies, and its main library is loaded through ctypes. That runs
the library's initialisers and nothing else, so a release that loads may still die in a later call.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.tags import cpython_tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version

PI_CORE, NEWER_CORE = "cortex-a72", "neoverse-n1"
MOST_MEGABYTES = 300
# The releases to try, and patterns for the main library. The first pattern that matches a file is used.
RUNTIMES = {
    "torch": (">=2.1", ["torch/lib/libtorch_cpu.so"]),
    "onnxruntime": (">=1.17", ["onnxruntime/capi/onnxruntime_pybind11_state*.so"]),
    "tensorflow": (">=2.18", ["tensorflow/libtensorflow_cc.so.2"]),
    "jaxlib": (">=0.9", ["jaxlib/libjax_common.so", "jaxlib/xla_extension.so"]),
    "ctranslate2": (">=4.6", ["ctranslate2/_ext*.so"]),
}
DESCRIBE = "import platform as p; print(p.machine(), p.python_version(), p.libc_ver()[1])"
# It writes no core file, and leaves without running the library's destructors, which are no part of an import.
LOAD = """import ctypes, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
ctypes.CDLL(sys.argv[1])
print("loaded", flush=True)
os._exit(0)"""
LOADS, ILLEGAL, PI_ALONE = "loads", "illegal instruction", f"illegal instruction on {PI_CORE} alone"


class Wheel(NamedTuple):
    url: str
    size: int  # In bytes; 0 if the index does not say.


class EmulatedPython:
    def __init__(self, command):
        self.command = command
        done = self.run(PI_CORE, DESCRIBE)
        words = done.stdout.split()
        if len(words) != 3 or words[0] != "aarch64":
            sys.exit(f"{' '.join(command)} starts no aarch64 Python with glibc:\n{done.stdout}{done.stderr}")
        self.version, self.glibc = Version(words[1]), Version(words[2])
        platforms = [f"manylinux_2_{minor}_aarch64" for minor in range(self.glibc.minor, 16, -1)]
        self.tags = set(cpython_tags(self.version.release[:2], platforms=[*platforms, "manylinux2014_aarch64"]))

    def run(self, core, code, *arguments):
        command = [*self.command, "-c", code, *map(str, arguments)]
        environ = {**os.environ, "QEMU_CPU": core}
        return subprocess.run(command, env=environ, capture_output=True, text=True, timeout=300)

    def load(self, core, library):
        """Returns LOADS, ILLEGAL, or what else went wrong."""
        try:
            done = self.run(core, LOAD, library)
        except subprocess.TimeoutExpired:
            return "timed out"
        if "loaded" in done.stdout.split():
            return LOADS
        # A wrapper such as PRoot hides the signal from the exit status, but qemu names it.
        if done.returncode in (-signal.SIGILL, 128 + signal.SIGILL) or "uncaught target signal 4 " in done.stderr:
            return ILLEGAL
        return last_line(done)


def last_line(done):
    return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"


def wheels_of(name, tags):
    """Maps each final release with an aarch64 wheel to the one that fits the tags, or to None."""
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    with urllib.request.urlopen(urllib.request.Request(f"https://pypi.org/simple/{name}/", headers=accept)) as page:
        files = [file for file in json.load(page)["files"] if file["filename"].endswith("aarch64.whl")]
    wheels = {}
    # A wheel that was uploaded again has a build number, and installers take the highest.
    for file in sorted(files, key=lambda file: parse_wheel_filename(file["filename"])[1:3]):
        _, version, _, wheel_tags = parse_wheel_filename(file["filename"])
        if not version.is_prerelease:
            wheels.setdefault(version, None)
            if wheel_tags & tags:
                wheels[version] = Wheel(urllib.parse.urljoin(page.url, file["url"]), file.get("size") or 0)
    return wheels


def size_of(wheel):
    if wheel.size:
        return wheel.size
    with urllib.request.urlopen(urllib.request.Request(wheel.url, method="HEAD")) as answer:
        return int(answer.headers["Content-Length"])


def measure(python, wheel, patterns):
    if wheel is None:
        return f"skipped: no wheel for Python {python.version} and glibc {python.glibc}"
    megabytes = size_of(wheel) / 1e6
    if megabytes > MOST_MEGABYTES:
        return f"skipped: its {megabytes:.0f} MB are over {MOST_MEGABYTES} MB"
    with tempfile.TemporaryDirectory() as folder:
        install = ["uv", "pip", "install", "--quiet", "--no-deps", "--no-cache", "--target", folder, wheel.url]
        platform = f"--python-platform=aarch64-manylinux_2_{python.glibc.minor}"
        done = subprocess.run(
            [*install, platform, f"--python-version={python.version}"], capture_output=True, text=True
        )
        if done.returncode:
            return f"unknown: not installed: {last_line(done)}"
        library = next((path for pattern in patterns for path in Path(folder).glob(pattern)), None)
        if library is None:
            return f"unknown: it has no {' or '.join(patterns)}"
        on_pi = python.load(PI_CORE, library)
        if on_pi == LOADS:
            return LOADS
        on_newer = python.load(NEWER_CORE, library)
    if (on_pi, on_newer) == (ILLEGAL, LOADS):
        return PI_ALONE
    return f"unknown: on {PI_CORE}, {on_pi}; on {NEWER_CORE}, {on_newer}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", type=Requirement, help="such as torch or 'torch>=2.9'")
    parser.add_argument("command", nargs="+", help="starts an aarch64 Python under qemu")
    arguments = parser.parse_args()
    wanted = arguments.only or [Requirement(name) for name in RUNTIMES]
    if unknown := [requirement.name for requirement in wanted if requirement.name not in RUNTIMES]:
        parser.error(f"{', '.join(unknown)}: the runtimes are {', '.join(RUNTIMES)}")
    python = EmulatedPython(arguments.command)
    failures = []
    for requirement in wanted:
        releases, patterns = RUNTIMES[requirement.name]
        specifier = requirement.specifier or requirement.specifier & releases
        for version, wheel in wheels_of(requirement.name, python.tags).items():
            if version in specifier:
                outcome = measure(python, wheel, patterns)
                print(f"{requirement.name} {version}: {outcome}", flush=True)
                if outcome == PI_ALONE:
                    failures.append(f"{requirement.name} {version}")
    print(f"Die on {PI_CORE} and load on {NEWER_CORE}: {', '.join(failures) or 'none'}")


if __name__ == "__main__":
    main()
