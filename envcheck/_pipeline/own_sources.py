"""No fix asks the public index for a package that came from elsewhere: there, its name may be a stranger's."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Optional

from envcheck._errors import InputError
from envcheck._packages.origins import is_public, is_well_known, mirror_of, plain_address
from envcheck._report import Claim, Fix
from envcheck._rules import in_stack, is_met, split_requirement
from envcheck._snapshot import Package, Snapshot
from envcheck._system import System

_BUILD_LABEL = re.compile(r"cu(da)?\d|cpu|rocm|xpu")
# Most locks name no private index, and parsing one takes longer than a whole check from the cache.
_INDEX = re.compile(r'(?:registry|type = "legacy"\s+url) = "(http[^"]+)"')


def source_of(package: Package) -> Optional[str]:
    """Where a package came from, if it is known to be no index that a command could name."""
    if package.source:
        return None if is_public(package.source) else package.source
    if package.editable:
        return "its own folder"
    # PyPI refuses a version with a local label, such as 1.0+corp.
    label = (package.version or "").partition("+")[2]
    is_build = _BUILD_LABEL.search(label) or in_stack(package.name) or is_well_known(package.name)
    return "its own source" if label and not (is_build or package.index or package.installer == "conda") else None


def from_own_sources(claims: Iterable[Claim], packages: Sequence[Package]) -> list[Claim]:
    return [_claim(claim, packages) if any(fix.install for fix in claim.finding.fixes) else claim for claim in claims]


def _claim(claim: Claim, packages: Sequence[Package]) -> Claim:
    file = claim.finding.location.file if claim.finding.location else None
    mirror = mirror_of([each for each in packages if _is_in(each, file)] or packages)
    by_name = {package.name: package for package in _required_privately(packages, mirror)}
    # Of several with one name, that of the finding's own file counts, and then one that is not public.
    for package in sorted(packages, key=lambda each: (_is_in(each, file), bool(each.source or each.index))):
        by_name[package.name] = package
    return claim.changed(fixes=tuple(_fix(fix, by_name, mirror) for fix in claim.finding.fixes))


def _is_in(package: Package, file: Optional[str]) -> bool:
    return bool(package.declared_at and package.declared_at.file == file)


def _required_privately(packages: Sequence[Package], mirror: Optional[str]) -> Iterator[Package]:
    """What a package asks for by an address, and the other parts of a private project, such as corp-core of corp."""
    for package in packages:
        is_private = package.index not in (None, mirror) or source_of(package)
        for line in package.requires:
            name = split_requirement(line)[0]
            if "@" in line:
                yield Package(name, source=plain_address(line.partition("@")[2].strip()))
            elif is_private and name.split("-")[0] == package.name.split("-")[0] and not is_well_known(name):
                yield Package(name, source=f"the makers of {package.name}")


def _fix(fix: Fix, packages: dict[str, Package], mirror: Optional[str]) -> Fix:
    wanted = {word: packages.get(name := split_requirement(word)[0], Package(name)) for word in fix.install}
    are_known = all(is_well_known(package.name) for package in wanted.values())
    if fix.index and are_known:
        return fix  # It names the index of a framework's own builds.
    # A pin that only holds such a package where it is can go, since no index has that release.
    held = [word for word, each in wanted.items() if source_of(each) and _only_holds(word, each, fix)]
    wanted = {word: package for word, package in wanted.items() if word not in held} or wanted
    places = {word: source_of(each) or (None if each.index == mirror else each.index) for word, each in wanted.items()}
    if not any(places.values()):
        # A mirror may hold private packages too, and the shell that runs the command may not be set to ask it.
        return replace(fix, install=tuple(wanted), index=fix.index or (None if are_known else mirror))
    if len(set(places.values())) == 1 and not any(map(source_of, wanted.values())):
        return replace(fix, install=tuple(wanted), index=next(iter(places.values())))
    steps = [f"uninstall {' and '.join(fix.uninstall)}"] if fix.uninstall else []
    steps += (f"take {word} from {place}, not from the public index" for word, place in places.items() if place)
    if others := [word for word, place in places.items() if not place]:
        steps.append(f"install {' and '.join(others)}" + (f" from {index}" if (index := fix.index or mirror) else ""))
    return Fix("; ".join(filter(None, [fix.summary.rstrip(":"), *steps])), env=fix.env)


def _only_holds(word: str, package: Package, fix: Fix) -> bool:
    name, range_ = split_requirement(word)
    return bool(package.version) and name not in fix.uninstall and is_met(package.version, range_)


def with_indexes(snapshot: Snapshot, system: System, folder: str = "") -> Snapshot:
    """From the lock file in the folder, or else from the one beside a virtual environment."""
    beside = snapshot.python.kind == "venv" and os.path.dirname(snapshot.python.prefix or "")
    if not (folder := folder or beside or ""):
        return snapshot
    paths = (os.path.join(folder, name) for name in ("uv.lock", "poetry.lock"))
    indexes = {name: index for path in paths for name, index in _private_indexes(system, path).items()}
    packages = (replace(each, index=indexes[each.name]) if each.name in indexes else each for each in snapshot.packages)
    locked = tuple(Package(name, index=index) for name, index in indexes.items() if name not in snapshot.by_name)
    return replace(snapshot, packages=tuple(packages), locked=locked) if indexes else snapshot


def _private_indexes(system: System, path: str) -> dict[str, str]:
    if all(map(is_public, set(_INDEX.findall(system.text(path) or "")))):
        return {}
    from envcheck._sources.locks import lock_snapshots

    with contextlib.suppress(InputError):
        packages = [package for snapshot in lock_snapshots([path], []) for package in snapshot.packages]
        mirror = mirror_of(packages)
        return {p.name: p.index for p in packages if p.index and (p.index == mirror or not is_well_known(p.name))}
    return {}
