"""Makes a printed fix whole: partners move together, and what the other packages need still holds afterwards."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from envcheck._pipeline.own_sources import source_of
from envcheck._report import Claim, Fix, some
from envcheck._rules.evaluate import evaluate
from envcheck._rules.files import Rule
from envcheck._rules.pairings import DECLARED, Need, bounds, declared_needs, fitting_releases, paired_needs
from envcheck._rules.versions import highest, is_met, package_satisfies, split_requirement
from envcheck._snapshot import Package, Snapshot


def with_whole_fixes(claim: Claim, snapshot: Snapshot, rules: Iterable[Rule]) -> Claim:
    """The fixes that disturb nothing else come first."""
    if snapshot.origin != "machine" or claim.finding.rule == DECLARED:
        return claim
    judged = sorted((_judged(fix, snapshot, rules) for fix in claim.finding.fixes), key=lambda each: each[1])
    return claim.changed(fixes=tuple(fix for fix, _ in judged))


def _judged(fix: Fix, snapshot: Snapshot, rules: Iterable[Rule]) -> tuple[Fix, bool]:
    """The whole fix, and whether it disturbs a package that is no party to it."""
    install, moved, remarks = list(fix.install), dict[str, Package](), list[str]()
    # The list grows, since a partner may have partners of its own.
    for name, _ in map(split_requirement, install):
        range_ = ",".join(wanted for other, wanted in map(split_requirement, install) if other == name and wanted)
        old = snapshot.by_name.get(name)
        if not old or name in moved or name in fix.uninstall or is_met(old.version, range_):
            continue
        moved[name] = new = Package(name, highest(range_))
        for word, remark in _consequences(new, range_, snapshot, {split_requirement(each)[0] for each in install}):
            install.append(word)
            remarks += [remark] if remark else []
    after = replace(snapshot, packages=tuple(moved.get(each.name, each) for each in snapshot.packages))
    fired = (rule for rule in rules if moved and any(evaluate(rule, after, ())))
    remarks += (f"this leads to {rule.id}" for rule in fired if not any(evaluate(rule, snapshot, ())))
    summary = "; ".join(filter(None, [fix.summary.rstrip(":"), some(remarks)])) + ":" if remarks else fix.summary
    return replace(fix, summary=summary, install=tuple(dict.fromkeys(install))), bool(remarks)


def _consequences(new: Package, range_: str, snapshot: Snapshot, named: set[str]) -> Iterator[tuple[str, str]]:
    """The requirements that must go with this move, each with a remark if it is not just a partner's or a pin."""
    old = snapshot.by_name[new.name]
    for other in snapshot.packages:
        if other.name in named or not other.version or source_of(other):
            continue
        for need in (need for need in _needs(new, snapshot) if need.refuses(other)):
            yield other.name + (range_ if need.lockstep == "release" else need.needs), ""
        for need in (need for need in _needs(other, snapshot) if need.refuses(new) and not need.refuses(old)):
            if need.lockstep:
                yield other.name + range_, ""
            elif package_satisfies(Package(new.name, allowed=range_), need.needs) is not False:
                yield new.name + need.needs, ""
            else:
                # An installer finds the release that fits by metadata alone, once the package is named.
                wanted = "" if need.id == DECLARED else fitting_releases(need, new) or ""
                is_partner = any(each.other == new.name for each in paired_needs(other))
                yield other.name + wanted, "" if is_partner else f"{other.name} has to move too"


def _needs(package: Package, snapshot: Snapshot) -> Iterator[Need]:
    yield from paired_needs(package)
    yield from (need for need in bounds() if need.severity == "error" and need.holds_for(package, snapshot))
    yield from declared_needs(package)
