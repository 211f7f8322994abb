"""Finds the distribution of a missing module where its importer's extras or the project's own files name it."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata

from packaging.requirements import Requirement

from envcheck._errors import InputError
from envcheck._rules import split_requirement
from envcheck._snapshot import Fault, MissingModule, Package, Snapshot, normalise
from envcheck._system import System

_PROJECT_FILES = ("requirements.txt", "pyproject.toml", "setup.py")
_AFFIXES = re.compile(r"^py(thon)?-?|-py(thon)?$")


def with_suppliers(snapshot: Snapshot, system: System) -> Snapshot:
    def named(fault: Fault) -> Fault:
        if not isinstance(cause := fault.cause, MissingModule) or cause.provider:
            return fault
        needer, module = snapshot.by_name.get(cause.needer.package or ""), normalise(cause.name)
        for line in of_extras(needer) if needer else _of_project(system, snapshot.script or ""):
            name, range_ = split_requirement(line)
            if module in (name, _AFFIXES.sub("", name)) and name not in snapshot.by_name:
                return replace(fault, cause=replace(cause, supplier=name + range_))
        return fault

    return replace(snapshot, faults=tuple(map(named, snapshot.faults)))


def of_extras(package: Package) -> Iterator[str]:
    """The requirements of all its extras, without those that name an address."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # Damaged, or on another machine.
        for found in metadata.distributions(name=package.name, path=[*filter(None, [package.folder])]):
            optional = (Requirement(line) for line in found.requires or () if "extra" in line.partition(";")[2])
            yield from (str(requirement) for requirement in optional if not requirement.url)


def _of_project(system: System, script: str) -> Iterator[str]:
    """What the files beside the program, or in the current folder, take from the usual index."""
    from envcheck._sources.locks import read_locks

    paths = (os.path.join(folder, name) for folder in {os.path.dirname(script), ""} for name in _PROJECT_FILES)
    for path in filter(system.text, sorted(paths)):
        with contextlib.suppress(InputError):
            for install in (listed.install for listed in read_locks([path], ())):
                if not (install.index or install.extra_indexes or install.find_links):
                    yield from (each.name + each.specifier for each in install.entries if not each.origin)
