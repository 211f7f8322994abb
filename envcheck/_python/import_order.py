"""Packages that each load alone, and clash over two copies of one soname when one is imported before the other."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from envcheck._native.loader import LoadError
from envcheck._native.search import Loaded
from envcheck._python.extensions import Extensions
from envcheck._snapshot.faults import Fault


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
