"""Follows the program that was named, or the one that called the guard."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from envcheck._collectors.installation import Installation
from envcheck._collectors.python.imports import owners_of, summarise
from envcheck._collectors.python.walk_cache import Imports
from envcheck._python.engine import Engine
from envcheck._python.programs import Program, may_forgive
from envcheck._python.starts import Start, with_module_file
from envcheck._request import Caller
from envcheck._rules.tables import rows
from envcheck._snapshot import Skipped
from envcheck._snapshot.faults import Fault, MissingModule, MissingName
from envcheck._snapshot.programs import Coverage
from envcheck._system import System


def collect_program(
    installation: Installation, start: Start, label: str, skipped: list[Skipped]
) -> tuple[Imports, Coverage]:
    engine = installation.engine
    start = with_module_file(start, engine.finder, installation.system, installation.interpreter.version)
    program = Program(engine, start)
    faults = [replace(fault, arguments=(label,)) for fault in _with_defaults(installation, start, program.follow())]
    imports = engine.imports
    skipped += (*start.unread, *imports.unread)
    if place := engine.models.loads.lost_at:
        lacks_arguments = engine.models.standard.command_line.lacks_arguments
        advice = "give the run's arguments after --" if lacks_arguments else "--model judges the model's files"
        why = f"what it calls there is not known; {advice}"
        skipped.append(Skipped(f"the main path from {place}", why, asked=True))
    tops = [top for top in imports.frames.needed(program.frame.needs) if top.isidentifier() and top != "__main__"]
    roots = {label: program.frame, **{top: imports.start(top) for top in tops}}
    for owner in owners_of(engine, (top for top in tops if not roots[top].failure)):
        imports.extensions.try_operators(owner)
    return summarise(installation, roots, faults, engine, ()), program.coverage()


def _with_defaults(installation: Installation, start: Start, faults: list[Fault]) -> list[Fault]:
    """`faults` were found for any options. A second run tells which of the doubtful ones the defaults lead to."""
    if not installation.engine.models.standard.command_line.lacks_arguments:
        return faults
    engine = Engine(installation.installed, installation.process)
    engine.models.standard.command_line.takes_defaults = True
    program = Program(engine, start)
    reached = {fault.cause: fault for fault in program.follow() if fault.certainty != "uncalled"}
    installation.engine.models.loads.add_possible(engine.models.loads)
    graded = {
        cause: replace(fault, certainty="default") for cause, fault in reached.items() if fault.certainty == "certain"
    }
    for fault in faults:
        is_avoided = fault.certainty != "uncalled" and fault.cause not in reached and program.has_ended
        if fault.certainty == "certain" or fault.cause not in graded:
            graded[fault.cause] = replace(fault, certainty="optional") if is_avoided else fault
    return list(graded.values())


def faults_of_caller(installation: Installation, caller: Caller, of_stack: tuple[Fault, ...]) -> tuple[Fault, ...]:
    """What will stop the running program, and those of the stack's faults that it does not work around."""
    if not (text := installation.system.source(caller.path)):
        return of_stack
    # The walk of the stack has imported packages, which may be others or may work after what the program does first.
    engine = installation.new_engine()
    imports, is_path_known = engine.imports, engine.imports.is_path_known
    imports.loaded = frozenset(sys.modules)
    # An import hook that the running program has installed may supply any module.
    hooks, plain = (getattr(finder, "__module__", "") for finder in sys.meta_path), rows("loading", "plain_hooks", str)
    imports.is_path_known &= all(any(fnmatchcase(name, each) for each in plain) for name in hooks)
    own = Program(engine, Start(caller.path, text, package=caller.package, name=caller.name)).follow_from(caller.line)
    if any(may_forgive(installation.system.text(path) or "", line) for path, line in caller.outer_lines):
        own = []
    faults = [replace(fault, arguments=(caller.path,)) for fault in own]
    for fault in of_stack:
        breaks = tuple(top for top in fault.breaks if not engine.finder.find(top) or imports.start(top).failure)
        if breaks or not fault.breaks:
            faults.append(replace(fault, breaks=breaks))
        elif is_path_known and not imports.is_path_known:
            faults.append(replace(fault, certainty="possible"))
    return tuple(faults)


def without_supplied(faults: Iterable[Fault], system: System) -> Iterator[Fault]:
    """For a check of this very process, whose program may have supplied what the files lack."""
    for fault in faults:
        cause = fault.cause
        module, _, name = cause.name.rpartition(".") if type(cause) is MissingName else ("", "", "")
        if isinstance(cause, MissingModule) and sys.modules.get(cause.name):
            system.watched.loaded_modules.add(cause.name)
        elif name in getattr(sys.modules.get(module), "__dict__", ()):
            system.cacheable = False
        else:
            yield fault
