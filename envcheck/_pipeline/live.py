"""Collects the facts of this machine, reusing what was worked out of each unchanged file."""

from __future__ import annotations

import functools
import glob
import os
import re
import sys
import zlib
from dataclasses import replace

from envcheck._cache.fingerprint import own_environ, stamp
from envcheck._checks.gpu.cards import with_choice
from envcheck._checks.gpu.driver import offer
from envcheck._pipeline.progress import Progress
from envcheck._python.finder import Finder
from envcheck._python.installed import Hardware, Offer
from envcheck._python.records import Records
from envcheck._request import Request
from envcheck._rules import is_from_driver, lacking_on, lacks_driver, load_rules, toml_files
from envcheck._rules.tables import CONSTRAINTS, PACKAGE, mapping
from envcheck._snapshot import Coverage, Cpu, Os, Skipped, Snapshot
from envcheck._sources.target import SYS_PLATFORMS, Target, load_target, on_target
from envcheck._system import System
from envcheck._system.interpreter import Interpreter, find_interpreter
from envcheck._version import __version__

_UNANSWERED = Skipped("the questions about the GPU", "a snapshot has no answers for another machine", asked=True)


def watched_system(request: Request) -> System:
    """A system that also watches what the verdict rests on, though no collector reads it."""
    system = System(os.environ if request.python else own_environ())
    system.getenv("ENVCHECK_RULES")
    system.kernel_text("/proc/sys/kernel/random/boot_id")  # The CPU and memory change only with a restart.
    if request.models:
        system.kernel_text("/proc/self/limits")
    # In a wheel, constraints/ changes only with an install.
    own = [] if CONSTRAINTS.startswith(PACKAGE + os.sep) else [f"{CONSTRAINTS}/rules", f"{CONSTRAINTS}/tables"]
    for folder in (*request.rules, *own):
        for path in (folder, *toml_files(folder)):
            system.watch(path)
    for path in (*request.target, os.path.join(PACKAGE, "__init__.py")):
        system.watch(path)
    return system


def collect_from(system: System, request: Request, interpreter: Interpreter | None = None) -> Snapshot:
    from envcheck._collectors import collect_snapshot

    variables = [path[1] for rule in load_rules(request.rules).values() for path in rule.paths if path[0] == "env"]
    is_lasting, interpreter = not interpreter, interpreter or find_interpreter(system, request.python)
    target = load_target(request.target[0]) if len(request.target) == 1 else None
    if is_lasting and target and (on := target.machine.os) and _is_installed_for(system, interpreter, on.name):
        is_lasting, interpreter = False, stand_in(system, interpreter, on, target.machine.cpu or Cpu())
    place = repr((system.files.root, interpreter.prefix)) if is_lasting else None
    records = Records(system, interpreter, code_key(), place) if request.cache else None
    with Progress() as system.tick:
        collect = functools.partial(collect_snapshot, system, request, variables, interpreter, records)
        hardware = Hardware(functools.partial(_offer, request, target) if target or not request.target else None)
        snapshot = collect(hardware)
        if needs_driver := request.portable and any(map(lacks_driver, snapshot.faults)):
            # A load stops at the first library that it lacks, which hides whatever else would fail on a GPU machine.
            system.supplies = is_from_driver
        if needs_driver and target and target.machine.has_driver:
            snapshot = collect(hardware)
        elif needs_driver or (request.portable and not target and any(hardware.answers.values())):
            other = collect(Hardware())
            unanswered = [_UNANSWERED] * any(hardware.answers.values())
            snapshot = replace(snapshot, with_driver=replace(other, skipped=(*other.skipped, *unanswered)))
        if (coverage := snapshot.coverage) and any(answer.get("is_idle") for answer in hardware.answers.values()):
            # Told that there is no GPU, the program took the CPU. Without that answer, it shows what it would take.
            unknowing = (snapshot.with_driver or collect(Hardware())).coverage or Coverage()
            wanted = (replace(each, certainty="possible") for each in unknowing.demands)
            snapshot = replace(snapshot, coverage=replace(coverage, demands=(*coverage.demands, *wanted)))
    if records:
        records.save()
    return snapshot


def _is_installed_for(system: System, interpreter: Interpreter, name: str | None) -> bool:
    """Whether the compiled wheels are all for that other system, as `pip install --platform` leaves them."""
    if name not in ("macos", "windows") or interpreter.platform == SYS_PLATFORMS[name]:
        return False
    texts = (system.text(path) or "" for site in interpreter.sites for path in system.glob(site, "*.dist-info/WHEEL"))
    return {tag for text in texts for tag in re.findall(r"Tag: \S+-\S+-(?!any)(...)", text)} == {name[:3]}


def stand_in(system: System, interpreter: Interpreter, on: Os, cpu: Cpu) -> Interpreter:
    name, series = on.name or "linux", "{}{}".format(*interpreter.version)
    tags = {arch: tag for tag, arch in mapping("binaries", "windows_tag", str).items()}
    libc = "musl" if on.libc == "musl" and interpreter.version >= (3, 11) else "gnu"
    own = mapping("binaries", "suffix", str)[name].format(series, arch=cpu.arch, c=libc, tag=tags.get(cpu.arch or ""))
    suffixes = (own, ".pyd") if name == "windows" else (own, ".abi3.so", ".so")
    # Its compiled standard modules have the file names of this system, so they count as built in.
    sources = {each.partition(".")[0] for each in system.list(interpreter.standard_library)}
    compiled = Finder(system, interpreter).standard_names - sources
    built_in = tuple(sorted((compiled | lacking_on("linux") | lacking_on("windows")) - lacking_on(name)))
    return replace(interpreter, platform=SYS_PLATFORMS[name], suffixes=suffixes, built_in=built_in, stands_in=True)


def _offer(request: Request, target: Target | None, snapshot: Snapshot, framework: str, choice: str | None) -> Offer:
    snapshot = Snapshot(packages=snapshot.packages) if request.locks else snapshot
    return offer(with_choice(on_target(snapshot, target) if target else snapshot, choice), framework)


@functools.cache
def code_key() -> str:
    """It changes with envcheck's own code and tables."""
    code = glob.glob(os.path.join(glob.escape(PACKAGE), "**", "*.py"), recursive=True)
    files = [*sorted(code), *toml_files(os.path.join(CONSTRAINTS, "tables"))]
    # The files of one wheel have other stamps in each environment, but the same sizes.
    is_wheel = CONSTRAINTS.startswith(PACKAGE + os.sep)
    own = " ".join(str(os.path.getsize(path)) if is_wheel else stamp(path) for path in files)
    return repr((__version__, zlib.crc32(own.encode()), sys.version_info[:2]))
