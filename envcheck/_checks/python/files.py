"""Distributions whose files are gone, overwritten, hidden or unreadable."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Optional

from envcheck._checks.faults import Parties, reinstall, word
from envcheck._report import Claim, count, some
from envcheck._rules import family_of, feature_of, phrased
from envcheck._snapshot import Overlap, Package, Snapshot
from envcheck._snapshot.faults import MissingFile, OverwrittenPart


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    for package in snapshot.packages:
        if package.missing_files:
            yield _missing_files(package)
        for overlap in (overlap for overlap in package.overlaps if overlap.lost):
            yield _overwritten(package, overlap, snapshot.by_name.get(overlap.other))
        if package.shadows:
            yield _shadowing(package)
        if package.bad_metadata:
            finding = phrased("metadata", *reinstall(package), who=package, name=package.name, why=package.bad_metadata)
            yield Claim(finding, package.name)


@word.register(MissingFile)
def _missing_file(cause: MissingFile, parties: Parties) -> Claim:
    entry = parties.fault.entry
    needs = f", and {parties.path(entry)} needs it" if entry else ""
    message = f"files of {parties.name(cause.needer)} have been deleted"
    evidence = [f"{parties.path(cause.needer)} is gone{needs}"]
    claim = parties.claim(message, evidence, reinstall(parties.needer), group=f"files of {cause.needer.package}")
    return replace(claim, victim=cause.needer.package)


def _missing_files(package: Package) -> Claim:
    # Images are often slimmed by deleting tests, or libraries that nothing loads.
    main = [f"{module}{ending}" for module in package.modules[:1] for ending in ("/__init__.py", ".py")]
    words = {"who": package, "name": package.name, "files": some(package.missing_files, 2)}
    finding = phrased("deleted-files", *reinstall(package), **words, module="".join(package.modules[:1]))
    if set(main).isdisjoint(package.missing_files):
        finding = replace(finding, severity="note", symptom=None)
    return Claim(finding, package.name, f"files of {package.name}")


def _overwritten(package: Package, overlap: Overlap, other: Optional[Package]) -> Claim:
    twins = other and other.version == package.version and family_of(other.name) == family_of(package.name)
    choices = [(package, overlap.other), *([(other, package.name)] if other else [])]
    # The plain variant is never offered in place of the GPU or contrib one.
    choices = [(kept, gone) for kept, gone in choices if feature_of(kept.name) or not feature_of(gone)] or choices
    fixes = (fix for kept, gone in choices for fix in reinstall(kept, gone))
    values = {"who": package, "name": package.name, "winner": other or overlap.other, **vars(overlap)}
    finding = phrased("overwritten", *fixes, files=count(overlap.count, "file"), **values)
    claim = Claim(finding, package.name, f"files of {package.name}")
    return claim.changed(severity="note") if twins and not (package.variant or overlap.unshared) else claim


@word.register(OverwrittenPart)
def _overwritten_part(cause: OverwrittenPart, parties: Parties) -> Claim:
    owner, other = parties.name(cause.needer), parties.name(cause.provider)
    message = f"{other} overwrote the compiled module of {owner}, and does not have {cause.name}"
    evidence = [f"{parties.path(cause.provider)} is now the file of {other}"]
    fixes = reinstall(parties.needer, cause.provider.package or "")
    claim = parties.claim(message, evidence, fixes, group=f"files of {cause.needer.package}")
    # The overwriting is reported for the whole environment too, and the two must merge.
    return replace(claim, victim=cause.needer.package)


def _shadowing(package: Package) -> Claim:
    source = package.via or package.folder
    finding = phrased("shadowed", who=package, name=package.name, via=source, other=package.shadows, at=package.folder)
    finding = finding if package.via else replace(finding, severity="note")
    return Claim(finding, package.name, f"shadowed from {source}")
