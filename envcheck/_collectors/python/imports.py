"""Imports every package on paper, and keeps what would fail and what was needed."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from envcheck._collectors.installation import Installation
from envcheck._formats.binary import PassingError
from envcheck._native import Loaded, LoadError, library_needs
from envcheck._packages.distributions import Distribution
from envcheck._python.engine import Engine
from envcheck._python.extensions import Extensions
from envcheck._python.failure import TooDeepError
from envcheck._python.frames import Frame
from envcheck._record import Record
from envcheck._rules import AbiMarker, family_of, in_stack, loading_rows, rows
from envcheck._snapshot import Fault, Library, Skipped, normalise

_MOST_SAMPLED = 12


class Imports(Record):
    needs: dict[str, tuple[str, ...]]
    libraries: tuple[Library, ...]
    faults: tuple[Fault, ...]
    unread: tuple[Skipped, ...] = ()


def collect_imports(installation: Installation, only: Sequence[str]) -> Imports:
    def walk() -> tuple[Imports, dict[str, str]]:
        imports = _collect(installation, only)
        return imports, dict.fromkeys(map(repr, (*imports.faults, *imports.unread)), "")

    return installation.with_records(walk)


def _collect(installation: Installation, only: Sequence[str]) -> Imports:
    """The distributions that those of `only` import are walked as well."""
    engine, imports, names = installation.engine, installation.imports, {*only, *map(normalise, only)}
    everything, skipped = installation.distributions.by_name.values(), []
    chosen = (each for each in everything if not only or names & {each.name, family_of(each.name), *each.modules})
    roots: dict[str, Frame] = {}
    others: list[Fault] = []
    pending = sorted(chosen, key=lambda each: (in_stack(each.name), each.contents["size"]))
    for distribution in pending:
        try:
            started = {top: imports.start(top, distribution.info) for top in _tops(engine, distribution)}
            roots.update(started)
            others += _beyond_plain_import(engine, distribution, roots)
        except Exception as error:  # One odd package must not hide the findings of the others.
            if os.getenv("ENVCHECK_DEBUG"):
                raise
            installation.system.cacheable = False
            is_known = isinstance(error, (PassingError, TooDeepError))
            why = str(error) if is_known else f"a fault in envcheck: {error!r}"
            skipped.append(Skipped(distribution.name, why, required=not isinstance(error, PassingError)))
            continue
        for frame in started.values() if only else ():
            tops = filter(str.isidentifier, imports.frames.needed(frame.needs))
            pending += (owner for owner in owners_of(engine, tops) if owner not in pending)
    return replace(summarise(installation, roots, others), unread=(*skipped, *imports.unread))


def owners_of(engine: Engine, modules: Iterable[str]) -> list[Distribution]:
    specs = filter(None, map(engine.finder.find, modules))
    return list(dict.fromkeys(filter(None, map(engine.installed.owner, specs))))


def summarise(installation: Installation, roots: dict[str, Frame], others: list[Fault]) -> Imports:
    """`others` are faults that stop something else than the `roots`."""
    imports, roots = installation.imports, dict(sorted(roots.items()))
    faults = {fault: fault for fault in installation.installed.deferred}
    for name, frame in roots.items():
        if frame.failure and (key := frame.failure.fault):
            fault = faults.get(key, key)
            faults[key] = replace(fault, breaks=(*fault.breaks, name))
    for other in others:
        key = replace(other, submodules=(), arguments=(), calls=(), certainty="certain")
        fault = faults.get(key, key)
        faults[key] = replace(other, breaks=fault.breaks, submodules=(*fault.submodules, *other.submodules))
    # A load that one importer swallows and another does not is one fault.
    distinct = [each for each in faults.values() if not each.deferred or replace(each, deferred=False) not in faults]

    needed = {name: imports.frames.needed(frame.needs) for name, frame in roots.items()}
    loaded_by: dict[str, list[str]] = {path: [] for path in imports.extensions.mapped}
    for name, needs in needed.items():
        for path in loaded_by.keys() & needs:
            loaded_by[path].append(name)
    walked = {name: [top for top in needs if top in roots] for name, needs in needed.items()}
    mapped = imports.extensions.mapped
    libraries = tuple(library_needs(installation.loader, mapped[path], tops) for path, tops in loaded_by.items())
    by_name = {name: tuple(sorted(top for top in tops if top != name)) for name, tops in walked.items()}
    return Imports(by_name, libraries, (*distinct, *order_faults(imports.extensions, needed)))


def _tops(engine: Engine, distribution: Distribution) -> Iterator[str]:
    for top in distribution.modules:
        # Without a RECORD, the name is only a guess.
        is_there = engine.finder.find(top) or engine.finder.foreign_build(top)
        if is_there and top not in rows("loading", "stray", str):
            yield top


def _beyond_plain_import(engine: Engine, distribution: Distribution, roots: dict[str, Frame]) -> Iterator[Fault]:
    """Faults in the parts of a package that its users are likely to reach, though its plain import does not."""
    if any(roots[top].failure for top in distribution.modules[:1] if top in roots):
        return
    for name in dict.fromkeys(_entries(engine, distribution)):
        if engine.finder.find(name) and (failure := engine.imports.start(name).failure) and failure.fault:
            yield replace(failure.fault, submodules=(name,))
    engine.imports.extensions.try_operators(distribution)
    generated = [os.path.join(distribution.folder, path) for path in distribution.contents["generated"]]
    wants = engine.installed.requirements.declared(distribution)
    markers = rows("abi_markers", "marker", AbiMarker)
    may_have_markers = any(marker.files == ".so" and marker.module in wants for marker in markers)
    unloaded = [path for path in distribution.libraries if path not in engine.imports.extensions.mapped]
    for paths in (generated, unloaded[:_MOST_SAMPLED] if may_have_markers else []):
        yield from _marker_sample(engine, distribution, paths)


def _entries(engine: Engine, distribution: Distribution) -> Iterator[str]:
    contents, tops = distribution.contents, distribution.modules
    yield from contents["commands"]
    main = engine.finder.find(tops[0]) if contents["main_part"] else None
    outline = engine.installed.outline(main) if main and main.kind == "source" else None
    if outline and not any(code.imported for code in outline.code_with("import")):
        yield contents["main_part"]
    entries = (name for name, listed in loading_rows().items() if listed[0].is_entry)
    yield from (name for name in entries if name.partition(".")[0] in tops)
    # A namespace such as google or mlx runs nothing itself.
    suffix = engine.installed.interpreter.suffixes[0]
    extensions = (path.partition(".")[0] for path in contents["libraries"] if path.endswith(suffix))
    for path in (*contents["roots"][:1], *(path for path in extensions if path.count("/") == 1 and "/_" not in path)):
        top = engine.finder.find(path.partition("/")[0])
        if top and top.kind == "namespace" and top.name not in rows("loading", "stray", str):
            yield path.replace("/", ".")


def _marker_sample(engine: Engine, distribution: Distribution, paths: list[str]) -> Iterator[Fault]:
    """A package may ship files for several generations and choose among them, so only all failing is a fault."""
    first = None
    for path in paths:
        if (distribution.name, path.endswith(".py")) in engine.imports.markers.fitting:
            return
        first = first or next(((path, Fault(cause)) for cause, _ in engine.imports.markers.faults(path)), None)
    if first and (distribution.name, first[0].endswith(".py")) not in engine.imports.markers.fitting:
        name = os.path.relpath(first[0], distribution.folder).partition(".")[0].replace(os.sep, ".")
        yield replace(first[1], submodules=(name,))


def order_faults(extensions: Extensions, needed: Mapping[str, Sequence[str]]) -> Iterator[Fault]:
    """`needed` has, for each top-level module, the modules and libraries that its import cannot do without."""
    for first, second in _rivals(extensions):
        process = extensions.processes[first].fork()
        try:
            for path, is_global in extensions.processes[second].opened.items():
                if path in needed.get(second, ()):
                    process.dlopen(path, is_global=is_global)
        except LoadError as error:
            if error.fault.provider and error.fault.provider.path in extensions.processes[first].loaded:
                orders = {name: extensions.import_order(name) for name, needs in needed.items() if second in needs}
                with_both = ((name, order) for name, order in orders.items() if first in order and second in order)
                doomed = [name for name, order in with_both if order.index(first) < order.index(second)]
                fault = replace(error.fault, after=first, submodules=(second,))
                modules = tuple(filter(str.isidentifier, doomed))
                yield replace(fault, breaks=modules, arguments=tuple(name for name in doomed if name not in modules))


def _rivals(extensions: Extensions) -> list[tuple[str, str]]:
    first_holders: dict[Loaded, str] = {}
    for top, process in reversed(extensions.processes.items()):
        first_holders.update(dict.fromkeys(process.loaded.values(), top))
    holders: dict[str, dict[object, str]] = {}  # A package that holds each build of each soname.
    for library, top in first_holders.items():
        if library.elf.soname:
            # Wheels bundle identical copies, and those cannot clash.
            build = (extensions.processes[top].loader.system.size(library.path), *library.elf.tables.values())
            holders.setdefault(library.elf.soname, {}).setdefault(build, top)
    pairs = (pair for copies in holders.values() for pair in itertools.permutations(copies.values(), 2))
    return list(dict.fromkeys(pairs))
