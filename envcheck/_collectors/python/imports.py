"""Imports every package on paper, and keeps what would fail and what was needed."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from envcheck._collectors.installation import Installation
from envcheck._collectors.python.walk_cache import Imports, keep, recall
from envcheck._formats.binary import PassingError
from envcheck._linking.import_order import order_faults
from envcheck._linking.imports import Frame, Walk
from envcheck._native.loader import Loader
from envcheck._native.needs import library_needs
from envcheck._packages.distributions import Distribution
from envcheck._rules.families import in_stack
from envcheck._rules.loading import Stamp, loading_rows
from envcheck._rules.tables import rows
from envcheck._snapshot import Skipped
from envcheck._snapshot.faults import Fault

_MOST_SAMPLED = 12


def collect_imports(installation: Installation, script: str | None, skipped: list[Skipped]) -> Imports:
    if script:
        return _collect(installation.walk, installation.loader, script, (), skipped)
    if installation.process and (last := recall(installation)):
        earlier, added = last
        more = _collect(installation.new_walk(), installation.loader, None, added, skipped, earlier.needs)
        if imports := earlier.joined(more):
            return imports
    count = len(skipped)
    imports = _collect(
        installation.walk, installation.loader, None, installation.distributions.by_name.values(), skipped
    )
    if len(skipped) == count:
        keep(installation, imports)
    return imports


def _collect(
    walk: Walk,
    loader: Loader,
    script: str | None,
    distributions: Iterable[Distribution],
    skipped: list[Skipped],
    known: Container[str] = (),
) -> Imports:
    """`known` are the top-level modules of the distributions that need no walk."""
    roots: dict[str, Frame] = {}
    others: list[tuple[str, Fault]] = []
    if script:
        roots[script] = walk.run_script(walk.system.abspath(script))
        roots.update(
            {
                top: walk.start(top)
                for top in walk.needed(roots[script].needs)
                if top.isidentifier() and top != "__main__"
            }
        )
    # The heavy ones go last, which gives the process that reads ahead its lead.
    for distribution in sorted(distributions, key=lambda each: (in_stack(each.name), each.contents["size"])):
        try:
            roots.update({top: walk.start(top, distribution.info) for top in _tops(walk, distribution)})
            others += _beyond_plain_import(walk, distribution, roots)
        except Exception as error:  # One odd package must not hide the findings of the others.
            if os.getenv("ENVCHECK_DEBUG"):
                raise
            walk.system.cacheable = False
            why = str(error) if isinstance(error, PassingError) else f"a fault in envcheck: {error!r}"
            skipped.append(Skipped(distribution.name, why))

    roots = dict(sorted(roots.items()))
    faults = {fault: fault for fault in walk.deferred}
    for name, frame in roots.items():
        if frame.failure:
            fault = faults.get(key := frame.failure.fault, key)
            faults[key] = (
                replace(fault, arguments=(name,)) if name == script else replace(fault, breaks=(*fault.breaks, name))
            )
    for name, key in others:
        fault = faults.get(key, key)
        faults[key] = replace(fault, submodules=(*fault.submodules, name))

    needed = {name: walk.needed(frame.needs) for name, frame in roots.items()}
    loaded_by: dict[str, list[str]] = {path: [] for path in walk.extensions.mapped}
    for name, needs in needed.items():
        for path in loaded_by.keys() & needs:
            loaded_by[path].append(name)
    return Imports(
        {
            name: tuple(sorted(top for top in needs if (top in roots or top in known) and top != name))
            for name, needs in needed.items()
        },
        tuple(library_needs(loader, walk.extensions.mapped[path], tops) for path, tops in loaded_by.items()),
        (*faults.values(), *order_faults(walk.extensions, needed)),
    )


def _tops(walk: Walk, distribution: Distribution) -> Iterator[str]:
    for top in distribution.modules:
        # Without a RECORD, the name is only a guess.
        is_there = walk.finder.find(top) or walk.finder.foreign_build(top)
        if is_there and top not in rows("loading", "stray", str):
            yield top


def _beyond_plain_import(
    walk: Walk, distribution: Distribution, roots: dict[str, Frame]
) -> Iterator[tuple[str, Fault]]:
    """Faults in the parts of a package that its users are likely to reach, though its plain import does not."""
    if any(roots[top].failure for top in distribution.modules[:1] if top in roots):
        return
    for name in dict.fromkeys(_entries(walk, distribution)):
        if walk.finder.find(name) and (failure := walk.start(name).failure):
            yield name, failure.fault
    generated = [os.path.join(distribution.folder, path) for path in distribution.contents["generated"]]
    wants = walk.requirements.declared(distribution)
    uses_stamped = any(stamp.files == ".so" and stamp.module in wants for stamp in rows("stamps", "stamp", Stamp))
    for paths in (generated, distribution.libraries[:_MOST_SAMPLED] if uses_stamped else []):
        yield from _stamp_sample(walk, distribution, paths)


def _entries(walk: Walk, distribution: Distribution) -> Iterator[str]:
    contents, tops = distribution.contents, distribution.modules
    yield from contents["commands"]
    yield from (
        name for name, listed in loading_rows().items() if listed[0].is_entry and name.partition(".")[0] in tops
    )
    # A namespace such as google or mlx runs nothing itself.
    extensions = (
        path.partition(".")[0] for path in contents["libraries"] if path.endswith(walk.finder.interpreter.suffixes[0])
    )
    for path in (*contents["roots"][:1], *(path for path in extensions if path.count("/") == 1 and "/_" not in path)):
        top = walk.finder.find(path.partition("/")[0])
        if top and top.kind == "namespace" and top.name not in rows("loading", "stray", str):
            yield path.replace("/", ".")


def _stamp_sample(walk: Walk, distribution: Distribution, paths: list[str]) -> Iterator[tuple[str, Fault]]:
    """A package may ship files for several generations and choose among them, so only all failing is a fault."""
    first = None
    for path in paths:
        if (distribution.name, path.endswith(".py")) in walk.causes.fitting:
            return
        first = first or next(((path, Fault(cause)) for cause, _ in walk.causes.stamp_faults(path)), None)
    if first and (distribution.name, first[0].endswith(".py")) not in walk.causes.fitting:
        yield os.path.relpath(first[0], distribution.folder).partition(".")[0].replace(os.sep, "."), first[1]
