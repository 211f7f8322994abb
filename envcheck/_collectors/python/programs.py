"""Follows a program: the one that was named, or the one that called the guard."""

import importlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from typing import Optional

from envcheck._cache.fingerprint import own_arguments, variable
from envcheck._collectors.installation import Installation
from envcheck._collectors.python.imports import Imports, owners_of, summarise
from envcheck._python.engine import Engine
from envcheck._python.programs import Program, may_forgive
from envcheck._python.starts import Start, with_module_file
from envcheck._python.values import HOLE
from envcheck._request import Caller
from envcheck._rules import rows
from envcheck._snapshot import Coverage, Fault, MissingModule, MissingName, Skipped, Snapshot
from envcheck._system import System

_MOST_TRIED = 9  # Sets of values that are left unknown, each at the cost of following the program again.
_SECONDS_OF_TRIES = 10  # No try starts after that, and the values that are left are taken to matter.


def collect_program(installation: Installation, start: Start, label: str) -> tuple[Imports, Coverage]:
    start = with_module_file(start, installation.engine.finder, installation.system, installation.interpreter.version)
    subject = repr((installation.interpreter.path, start.path, start.args))

    def walk() -> tuple[tuple[Imports, Coverage], dict[str, str]]:
        imports, coverage = _follow(installation, start, label)
        # An edit moves the lines, so they are left out.
        found: list[object] = [(type(it.cause), it.cause.symptom, it.certainty, it.breaks) for it in imports.faults]
        found += ((it.framework, it.need, it.certainty) for it in coverage.demands)
        found += ((it.path, it.is_certain, it.card) for it in installation.engine.models.loads.unwritten())
        return (imports, coverage), {subject: repr((found, [it.why for it in imports.unread]))}

    return installation.with_records(walk, subject)


def _follow(installation: Installation, start: Start, label: str) -> tuple[Imports, Coverage]:
    engine = installation.engine
    program = Program(engine, start)
    faults = [replace(fault, arguments=(label,)) for fault in _with_defaults(installation, start, program.follow())]
    imports = engine.imports
    skipped = [*start.unread, *imports.unread]
    if place := engine.models.loads.lost_at:
        lacks_arguments = engine.models.standard.command_line.lacks_arguments
        advice = "give the run's arguments after --" if lacks_arguments else "--model judges a saved model"
        why = f"what it calls there is not known; {advice}"
        skipped.append(Skipped(f"the main path from {place}", why, asked=True))
    tops = [top for top in imports.frames.needed(program.frame.needs) if top.isidentifier() and top != "__main__"]
    roots = {label: program.frame, **{top: imports.start(top) for top in tops}}
    for owner in owners_of(engine, (top for top in tops if not roots[top].failure)):
        imports.extensions.try_operators(owner)
    return replace(summarise(installation, roots, faults), unread=tuple(skipped)), program.coverage()


def _with_defaults(installation: Installation, start: Start, faults: list[Fault]) -> list[Fault]:
    """`faults` were found for any options. A second run tells which of the doubtful ones the defaults lead to."""
    if not installation.engine.models.standard.command_line.lacks_arguments:
        return faults
    engine = installation.traced(Engine(installation.installed, installation.process))
    engine.models.standard.command_line.takes_defaults = True
    program = Program(engine, start)
    reached = {fault.cause: fault for fault in program.follow() if fault.certainty != "uncalled"}
    installation.engine.models.loads.add_possible(engine.models.loads)
    graded = {key: replace(each, certainty="default") for key, each in reached.items() if each.certainty == "certain"}
    for fault in faults:
        is_avoided = fault.certainty != "uncalled" and fault.cause not in reached and program.has_ended
        if fault.certainty == "certain" or fault.cause not in graded:
            graded[fault.cause] = replace(fault, certainty="optional") if is_avoided else fault
    return [replace(fault, options=program.options_on_way(fault)) for fault in graded.values()]


def add_caller(snapshot: Snapshot, installation: Installation, caller: Caller) -> Snapshot:
    """With what will stop the running program, and only those of the stack's faults that it does not work around."""
    system = installation.system
    if not (text := system.source(caller.path)):
        return snapshot
    # An import hook that the running program has installed may supply any module.
    hooks, plain = (getattr(finder, "__module__", "") for finder in sys.meta_path), rows("loading", "plain_hooks", str)
    has_plain_hooks = all(any(fnmatchcase(name, each) for each in plain) for name in hooks)

    typed, *words = map(str, sys.argv or [""])

    def follow(args: Optional[tuple[str, ...]]) -> Program:
        # The walk of the stack has imported packages, which may be others or may work after what the program does.
        engine = installation.new_engine()
        engine.imports.loaded = frozenset(sys.modules)
        engine.imports.is_path_known &= has_plain_hooks
        start = Start(caller.path, text, package=caller.package, name=caller.name, args=args, typed=typed)
        program = Program(engine, start)
        program.follow_from(caller.line)
        return program

    # The program is followed from its first line, so a change that it has made to sys.argv would be made twice.
    program = follow(tuple(words) if _has_first_arguments() else None)
    engine, imports, arguments = program.engine, program.engine.imports, own_arguments()
    is_forgiven = any(may_forgive(system.text(path) or "", line) for path, line in caller.outer_lines)
    asks_for_help = engine.models.standard.command_line.lacks_arguments and not {"-h", "--help"}.isdisjoint(words)
    is_judged = not (is_forgiven or asks_for_help or engine.bodies.start_at)
    own = engine.judge.faults(only_certain=True) if is_judged else []
    if engine.models.standard.has_read_arguments:
        names = arguments if own or not words else _mattering(words, program, follow)
        system.watched.variables |= {name: variable(arguments, name) for name in names}
    faults = [replace(fault, arguments=(caller.path,)) for fault in own]
    for fault in snapshot.faults:
        breaks = tuple(top for top in fault.breaks if not engine.finder.find(top) or imports.start(top).failure)
        if breaks or not fault.breaks:
            faults.append(replace(fault, breaks=breaks))
        elif not installation.interpreter.is_partial and not imports.is_path_known:
            faults.append(replace(fault, certainty="possible"))
    coverage = replace(program.coverage(), modules=(), uses=()) if is_judged else None
    return replace(snapshot, faults=tuple(faults), coverage=coverage)


def _has_first_arguments() -> bool:
    """Whether sys.argv is still what the process was started with. Python 3.9 does not keep that itself."""
    started: list[str] = getattr(sys, "orig_argv", None) or importlib.import_module("psutil").Process().cmdline()
    options, words = started[: -len(sys.argv)], started[-len(sys.argv) :]
    return words == sys.argv or (options[-1:] == ["-m"] and words[1:] == sys.argv[1:])


def _mattering(words: list[str], real: Program, follow: Callable[[Optional[tuple[str, ...]]], Program]) -> list[str]:
    """The keys of `own_arguments` that the verdict rests on. A value that can be left unknown does not matter."""
    values = [place for place, word in enumerate(words) if word[:1] != "-" or "=" in word]

    def without(places: list[int]) -> tuple[str, ...]:
        heads = (word[: word.find("=") + 1] if word[:1] == "-" else "" for word in words)
        return tuple(head + HOLE if place in places else words[place] for place, head in enumerate(heads))

    # A fault that these options leave open, as --help does, may be certain with others.
    if follow(None).covers(real):
        return ["=options"] if real.doubts() else []
    free: list[int] = []
    pending, end = [values] if values else [], time.monotonic() + _SECONDS_OF_TRIES
    for places in takewhile(lambda _: time.monotonic() < end, islice(pending, _MOST_TRIED)):
        if follow(without(free + places)).covers(real):
            free += places
        elif half := len(places) // 2:
            pending += [places[:half], places[half:]]
    return ["=options", *(f"={place}" for place in values if place not in free)]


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
