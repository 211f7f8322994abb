"""What the files of known releases would show, for lock files and logs, where there are no files to read."""

from collections.abc import Iterator

from envcheck._report import Claim, Finding, Fix
from envcheck._rules.bounds import Bound, Need, bounds
from envcheck._rules.families import importable
from envcheck._rules.requirements import split_requirement
from envcheck._rules.versions import is_release, package_satisfies, release
from envcheck._snapshot import Snapshot
from envcheck._snapshot.packages import Package


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    if snapshot.origin == "machine":
        return
    # Two ways in which one pair fails are one fault: an error, if there is one, and else the first.
    claims: dict[tuple[str, ...], Claim] = {}
    for claim in sorted(_claims(snapshot), key=lambda claim: claim.finding.severity != "error"):
        claims.setdefault(claim.finding.subjects, claim)
    yield from claims.values()


def _claims(snapshot: Snapshot) -> Iterator[Claim]:
    for bound in bounds():
        if any(snapshot.env.get(name) == value for name, value in bound.unless_env.items()):
            continue
        for other in importable(snapshot, bound.other):
            for need in bound.packages:
                name, own = split_requirement(need.of)
                for package in importable(snapshot, name):
                    if _is_covered(package, own, bound) and package_satisfies(other, need.needs) is False:
                        yield _claim(snapshot, bound, need, package, other)


def _is_covered(package: Package, own: str, bound: Bound) -> bool:
    same_cuda = release(package.cuda or bound.cuda)[:1] == release(bound.cuda)
    if bound.cuda and not (same_cuda and package.variant in (None, "cuda")):
        return False
    return not (bound.compiled and package.installer == "conda") and bool(package_satisfies(package, own))


def _claim(snapshot: Snapshot, bound: Bound, need: Need, package: Package, other: Package) -> Claim:
    needed = other.name + need.needs
    certain = is_release(package.version) and is_release(other.version)
    # A lock file cannot say which variables the program will run with.
    certain &= not (bound.unless_env and snapshot.origin == "lock")
    fixes = [Fix(install=(needed,)), *_other_release(bound, need, package, other)]
    finding = Finding(
        bound.id,
        (need.severity or bound.severity) if certain else "warning",
        f"{package} needs {needed}, not {other}: {bound.because}",
        (package.name, other.name),
        symptom=bound.symptom,
        fixes=(*fixes, *([Fix(env=bound.unless_env)] if bound.unless_env else [])),
        sources=("reproduced by tools/reproduce_rules.py",) if need.run else bound.sources,
    )
    return Claim(finding, package.name, f"{needed}, not {other}", from_table=True)


def _other_release(bound: Bound, need: Need, package: Package, other: Package) -> list[Fix]:
    """The newest listed range that takes `other`; or else what lies past the list, on the side that helps."""
    name = split_requirement(need.of)[0]
    listed = ((*split_requirement(each.of), each.needs) for each in bound.packages)
    ranges = {own: needs for each, own, needs in listed if each == name}
    fitting = [own for own, needs in ranges.items() if package_satisfies(other, needs)]
    floor = need.needs.partition(",")[0]
    if floor.startswith(">") and package_satisfies(other, floor) is False:
        beyond = [f"<{clause[2:]}" for clause in next(iter(ranges)).split(",") if clause.startswith(">=")]
    else:
        beyond = [f">={clause[1:]}" for clause in list(ranges)[-1].split(",") if clause[0] == "<" and clause[1] != "="]
    return [Fix(install=(package.name + own,)) for own in (fitting or beyond)[-1:]]
