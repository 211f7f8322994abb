"""The installed distributions: how each was built, and whether its files are its own."""

import itertools
import os
import re
from dataclasses import replace
from typing import Any, Optional

from envcheck._collectors.installation import Installation
from envcheck._packages.distributions import CondaRecords, Distribution
from envcheck._record import Record
from envcheck._rules import family_of, rows
from envcheck._snapshot import Overlap, Package

_MOST_MISSING_KEPT = 20
_CODE_FILE = re.compile(r"(?<!__init__)\.py$|\.so(\.\d|$)|\.pyd$|\.dll$|\.dylib$")


class Build(Record):
    """A row of constraints/tables/builds.toml. Of each fact, the first row that matches decides."""

    family: str
    fact: str
    file: str  # Relative to the folder that holds the distribution.
    pattern: str = ""  # In its text; its groups, joined by dots, are the value, unless `value` is given.
    defines: Optional[str] = None  # Or a symbol that it exports.
    value: Any = None


def collect_packages(installation: Installation) -> tuple[Package, ...]:
    overlaps = _overlaps(installation)
    conda = CondaRecords(installation.system, installation.interpreter.prefix)
    found = installation.distributions.by_name.values()
    packages = (_package(installation, each, overlaps.get(each, []), conda) for each in found)
    return tuple(sorted(packages, key=lambda package: package.name))


def _package(installation: Installation, found: Distribution, overlaps: list[Overlap], conda: CondaRecords) -> Package:
    contents = found.contents
    # A conda package names the folder that it was built in, and some name pip as their installer.
    is_conda_build = contents["source"].endswith("/work") and conda.name_of(found)
    by_conda = contents["installer"] == "conda" or is_conda_build
    # `setup.py develop` leaves the metadata in the project's own folder.
    is_developed = found.info.endswith(".egg-info") and not found.folder.endswith("-packages")
    shadowed = installation.distributions.shadowed.get(found.name)
    package = Package(
        found.name,
        found.version,
        folder=found.folder,
        via=installation.interpreter.via(found.folder),
        installer=contents["installer"] or None,
        editable=contents["editable"],
        source=None if by_conda else contents["source"] or (found.folder if is_developed else None),
        conda_name=conda.name_of(found) if by_conda else None,
        tags=tuple(contents["tags"]),
        modules=tuple(found.modules),
        requires=tuple(installation.installed.requirements.of(found)),
        bad_metadata=found.problem,
        missing_files=_missing_files(installation, found),
        overlaps=tuple(overlaps),
        shadows=shadowed.version if shadowed and shadowed.version != found.version else None,
    )
    return replace(package, **build_facts(installation, family_of(found.name), found.folder))


def build_facts(installation: Installation, family: str, folder: str) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for row in rows("builds", "build", Build):
        path = os.path.join(folder, row.file)
        if row.family != family or row.fact in facts or not installation.system.exists(path):
            continue
        if row.defines and not installation.loader.defines(path, row.defines):
            continue
        if not row.pattern:
            facts[row.fact] = row.value
        elif found := re.search(row.pattern, installation.system.text(path) or "", re.M):
            facts[row.fact] = ".".join(found.groups()) if row.value is None else row.value
    return facts


def _missing_files(installation: Installation, distribution: Distribution) -> tuple[str, ...]:
    """Looking for every file would take longer than the rest of the check; what an uninstall takes, these show."""
    contents, finder = distribution.contents, installation.installed.finder
    modules = (top for top in contents["tops"] if top.endswith(".py"))
    paths = (*(f"{root}/__init__.py" for root in contents["roots"]), *modules, *contents["libraries"])
    split = ((path, *os.path.split(os.path.join(distribution.folder, path))) for path in paths)
    missing = (path for path, folder, name in split if name not in finder.listing(folder))
    return tuple(missing)[:_MOST_MISSING_KEPT]


def _overlaps(installation: Installation) -> dict[Distribution, list[Overlap]]:
    distributions = installation.distributions
    listers: dict[tuple[str, str], dict[Distribution, None]] = {}
    for sharing_a_folder in distributions.by_top.values():
        for distribution in sharing_a_folder if len(sharing_a_folder) > 1 else ():
            for path in distributions.record(distribution):
                listers.setdefault((distribution.folder, path), {})[distribution] = None
    shared: dict[tuple[Distribution, Distribution], list[tuple[str, bool]]] = {}
    stray = rows("loading", "stray", str)
    for (folder, path), owners in listers.items():
        if len(owners) > 1 and _CODE_FILE.search(path) and path.split("/")[0] not in stray:
            present = distributions.owner(os.path.join(folder, path))
            for one, other in itertools.permutations(owners, 2):
                if distributions.record(one)[path] != distributions.record(other)[path] and one.name != other.name:
                    shared.setdefault((one, other), []).append((path, present is other))
    overlaps: dict[Distribution, list[Overlap]] = {}
    for (one, other), files in shared.items():
        example = min(files, key=lambda file: (not file[1], ".so" not in file[0]))[0]
        own = sorted(distributions.record(one).keys() - distributions.record(other).keys())
        unshared = next((os.path.dirname(path) for path in own if re.search(r"/.*/__init__\.pyi?$", path)), None)
        overlap = Overlap(other.name, len(files), example, sum(lost for _, lost in files), unshared)
        overlaps.setdefault(one, []).append(overlap)
    return overlaps
