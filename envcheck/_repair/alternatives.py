"""The ways to clear one finding by changing packages, without giving up a GPU build or a variant with more parts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Optional

from envcheck._checks.faults import upgrade
from envcheck._repair.changes import Change, build_label
from envcheck._report import Finding, Fix
from envcheck._rules import family_of, feature_of, in_stack, members
from envcheck._rules.versions import dotted, is_met, is_release, release, split_requirement
from envcheck._snapshot import Package, Snapshot

_GPU = ("cuda", "rocm", "xpu")


def alternatives(finding: Finding, snapshot: Snapshot) -> list[Fix]:
    fixes = [fix for fix in finding.fixes if (fix.install or fix.uninstall) and not fix.env]
    fixes += [looser for fix in fixes if fix.uninstall for looser in _loosened(fix)]
    if not fixes and finding.breaks and not any(fix.env for fix in finding.fixes):
        # A later release may bring along, or do without, what this one lacks.
        needers = (fault.needer.package or "" for fault in snapshot.faults if fault.breaks)
        fixes += upgrade(snapshot.by_name.get(next((name for name in needers if name in finding.subjects), "")))
    return [each for fix in fixes for each in (_nearest(fix, snapshot), fix) if each]


def _loosened(fix: Fix) -> Iterator[Fix]:
    """The same release may have no wheel for this machine, or in the other variant: try its series, then any later."""
    for pattern, looser in ((r"==(\d+\.\d+)[\d.]*$", r"==\1.*"), (r"==([\d.]+)$", r">\1")):
        if (install := tuple(re.sub(pattern, looser, word) for word in fix.install)) != fix.install:
            yield replace(fix, install=install)


def _nearest(fix: Fix, snapshot: Snapshot) -> Optional[Fix]:
    """The fix with each upgrade kept to the first series that will do; uv would take the latest."""
    floors: dict[str, tuple[int, ...]] = {}
    for name, range_ in map(split_requirement, fix.install):
        package, floor = snapshot.by_name.get(name), re.search(r">=([\d.]*\d)", range_)
        if package and floor and not is_met(package.version, floor[0]):
            floors[name] = max(floors.get(name, ()), release(floor[1])[:2])
    series = (f"{name}=={dotted(floor)}.*" for name, floor in floors.items())
    return replace(fix, install=(*fix.install, *series)) if floors else None


def loss(changes: Sequence[Change], snapshot: Snapshot, mended: Sequence[Finding]) -> Optional[str]:
    """What these changes would give up, if anything."""
    removed = {change.name for change in changes if not change.version}
    installed = {change.name for change in changes if change.version}
    after = (snapshot.by_name.keys() - removed) | installed
    for package in snapshot.packages:
        if not (feature := feature_of(package.name)):
            continue
        rivals = {name for name in after - {package.name} if _share_files(package, name, snapshot)}
        is_whole = not (package.missing_files or any(overlap.lost for overlap in package.overlaps))
        if package.name in removed:
            # Another GPU's variant may take its place if the fix asks for that one, or this one is damaged anyway.
            heirs = {feature_of(name) for name in rivals if name not in snapshot.by_name or not is_whole} - {None}
            if not heirs and feature not in map(feature_of, rivals):
                return f"that would remove {package}, the {feature} variant"
        elif is_whole and (plain := [name for name in rivals & installed if not feature_of(name)]):
            return f"{min(plain)} would overwrite {package}, the {feature} variant"
    for change in changes:
        if change.old and _becomes_cpu_build(change, snapshot) and not _is_broken(change.old, mended):
            return f"that would replace {change.old} with a build for the CPU"
        if in_stack(change.name) and is_release(getattr(change.old, "version", "")) and not is_release(change.version):
            return f"that would install the pre-release {change.pin}"
    return None


def lost_gpu_builds(before: Snapshot, after: Snapshot, findings: Sequence[Finding]) -> Iterator[Package]:
    """A wheel's name and version need not tell how it was built, but its installed files do."""
    for package in before.packages:
        builds = {each.variant for each in members(after, family_of(package.name))}
        if package.variant in _GPU and builds == {"cpu"} and not _is_broken(package, findings):
            yield package


def _share_files(package: Package, name: str, snapshot: Snapshot) -> bool:
    other = snapshot.by_name.get(name)
    same_module = other is not None and bool(package.modules) and package.modules[:1] == other.modules[:1]
    overlaps = any(overlap.other == name for overlap in package.overlaps)
    return family_of(name) == family_of(package.name) or (overlaps and (same_module or bool(feature_of(name))))


def _becomes_cpu_build(change: Change, snapshot: Snapshot) -> bool:
    if not (change.old and change.loses_build):
        return False
    old, new = build_label(change.old.version), build_label(change.version)
    was_for_gpu = change.old.variant in _GPU or old.startswith(("cu", "gpu", *_GPU))
    # PyPI's builds have no label, and are for CUDA on Linux alone.
    return was_for_gpu and (new.startswith("cpu") or (not new and snapshot.os.name != "linux"))


def _is_broken(package: Package, findings: Sequence[Finding]) -> bool:
    return any(module in finding.breaks for finding in findings for module in package.modules[:1])
