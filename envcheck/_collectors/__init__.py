"""Turns what a system holds into the facts of a snapshot, one subject a module."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Optional, TypeVar

from envcheck._collectors.gpu import add_cards
from envcheck._collectors.installation import Installation
from envcheck._collectors.native.runtimes import add_runtimes, with_c_libraries
from envcheck._collectors.python.imports import collect_imports
from envcheck._collectors.python.packages import collect_packages
from envcheck._collectors.python.programs import add_caller, collect_program, without_supplied
from envcheck._collectors.toolchain import collect_toolchain, lacking_tools
from envcheck._errors import InputError
from envcheck._python.installed import Hardware
from envcheck._python.records import Records
from envcheck._python.starts import Start, find_start
from envcheck._request import Request
from envcheck._rules import mapping, rows
from envcheck._snapshot import Memory, Skipped, Snapshot, Toolchain
from envcheck._system import System, machine
from envcheck._system.interpreter import Interpreter, python_facts

T = TypeVar("T")


def collect_snapshot(
    system: System,
    request: Request,
    variables: Iterable[str],
    interpreter: Interpreter,
    records: Optional[Records],
    hardware: Hardware,
) -> Snapshot:
    """`variables` are the environment variables that rules ask about."""
    skipped = list(interpreter.unseen)

    def guarded(what: str, collect: Callable[[], T], fallback: T, required: bool = False) -> T:
        """A collector, or a library that it imports, may be broken by the very environment under test."""
        try:
            return collect()
        except InputError:
            raise
        except Exception as error:
            if os.getenv("ENVCHECK_DEBUG") and not isinstance(error, ImportError):
                raise
            system.cacheable = False
            # An ImportError or OSError is the environment's doing. Any other is a fault in envcheck.
            is_own = not isinstance(error, (ImportError, OSError))
            why = f"a fault in envcheck: {error!r}" if is_own else f"{type(error).__name__}: {error}"
            skipped.append(Skipped(what, why, required or is_own))
            return fallback

    start = find_start(system, request.script, request.module, interpreter) if request.program else Start()
    path = (*start.first_folders, *interpreter.path, *start.last_folders)
    interpreter = replace(interpreter, path=tuple(dict.fromkeys(path)))
    cpu = machine.collect_cpu(system, interpreter.executable, mapping("cpu", "cpuid", tuple[int, ...]))
    # These import libraries, whose new bytecode would change folders that the walk has begun to watch.
    host_os, memory = machine.collect_os(system), guarded("memory", lambda: machine.collect_memory(system), Memory())
    installation = Installation(system, interpreter, cpu, hardware, records, skipped)
    snapshot = Snapshot(os=host_os, cpu=cpu, memory=memory, packages=collect_packages(installation))
    snapshot = guarded("gpu", lambda: add_cards(snapshot, installation), snapshot)
    # The walk of all packages is kept between checks, so it must not depend on the hardware.
    hardware.machine = snapshot if request.program else None
    if request.program:
        imports, coverage = collect_program(installation, start._replace(args=request.args), request.program)
    else:
        imports, coverage = collect_imports(installation, request.only), None
    skipped += imports.unread
    hardware.machine = snapshot
    arch = installation.process.program.elf.arch if installation.process else cpu.arch
    snapshot = replace(
        snapshot,
        host=machine.host_name(system),
        python=python_facts(system, interpreter, arch),
        os=with_c_libraries(host_os, installation),
        toolchain=guarded("compiler", lambda: collect_toolchain(system, skipped), Toolchain()),
        imports=imports.needs,
        libraries=imports.libraries,
        faults=(*installation.faults, *imports.faults),
        script=request.program,
        coverage=coverage,
    )
    snapshot = guarded("runtimes", lambda: add_runtimes(snapshot, installation), snapshot)
    if request.binaries:
        from envcheck._collectors.native.binaries import add_binaries

        snapshot = guarded("binaries", lambda: add_binaries(snapshot, installation, request.binaries), snapshot, True)
    loads = installation.engine.models.loads.unwritten()
    if request.models or loads:
        from envcheck._collectors.models import add_models

        snapshot = guarded("models", lambda: add_models(snapshot, installation, request.models, loads), snapshot, True)
    if project := request.project:
        from envcheck._collectors.projects import add_project

        snapshot = guarded("project", lambda: add_project(snapshot, installation, project), snapshot, True)
    if request.portable or snapshot.gpu != ():  # It may be judged for a machine that has the GPU that this one lacks.
        from envcheck._collectors.gpu.code import collect_gpu_code

        code = guarded("gpu", lambda: collect_gpu_code(snapshot, installation), snapshot.gpu_code)
        snapshot = replace(snapshot, gpu_code=code)
    if caller := request.caller:
        snapshot = guarded("the calling program", lambda: add_caller(snapshot, installation, caller), snapshot)
    if snapshot.coverage and any(" for " in each.need for each in snapshot.coverage.demands):  # It compiles as it runs.
        snapshot = replace(snapshot, toolchain=replace(snapshot.toolchain, lacks=lacking_tools(system, interpreter)))
    if request.python is None and not request.locks:
        snapshot = replace(snapshot, faults=tuple(without_supplied(snapshot.faults, system)))
    values = {name: system.getenv(name) for name in (*variables, *rows("loading", "variables", str))}
    recorded = {name: value for name, value in values.items() if value is not None}
    return replace(snapshot, env={**recorded, **snapshot.env}, skipped=(*skipped, *snapshot.skipped))
