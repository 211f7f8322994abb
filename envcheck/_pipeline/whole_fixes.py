"""Makes a printed fix whole: partners move together, and what the other packages need still holds afterwards."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import replace

from envcheck._packages.origins import is_well_known
from envcheck._report import Claim, Fix, some
from envcheck._rules import Rule, bounds, declared_needs, is_met, paired_needs, split_requirement
from envcheck._rules.evaluate import evaluate
from envcheck._rules.pairings import DECLARED, Need, fitting_releases
from envcheck._rules.versions import highest, package_satisfies
from envcheck._snapshot import Package, Snapshot


class WholeFixes:
    def __init__(self, snapshot: Snapshot, rules: Collection[Rule]) -> None:
        self._snapshot, self._rules, self._needs = snapshot, rules, functools.cache(self._needs_of)

    def of(self, claim: Claim) -> Claim:
        """The fixes that disturb nothing else come first."""
        if self._snapshot.origin != "machine" or claim.finding.rule == DECLARED:
            return claim
        judged = sorted(map(self._judged, claim.finding.fixes), key=lambda each: each[1])
        return claim.changed(fixes=tuple(fix for fix, _ in judged))

    def _judged(self, fix: Fix) -> tuple[Fix, bool]:
        """The whole fix, and whether it disturbs a package that is no party to it."""
        snapshot, install, moved, remarks = self._snapshot, list(fix.install), dict[str, Package](), list[str]()
        # The list grows, since a partner may have partners of its own.
        for name, _ in map(split_requirement, install):
            ranges = [wanted for other, wanted in map(split_requirement, install) if other == name and wanted]
            old, range_ = snapshot.by_name.get(name), ",".join(ranges)
            if old and name not in (*moved, *fix.uninstall) and not is_met(old.version, range_):
                moved[name] = Package(name, highest(range_))
                for word, remark in self._entailed(moved[name], range_, {split_requirement(it)[0] for it in install}):
                    install += [word] if word else []
                    remarks += [remark] if remark else []
        after = replace(snapshot, packages=tuple(moved.get(each.name, each) for each in snapshot.packages))
        fired = (rule for rule in self._rules if moved and any(evaluate(rule, after, ())))
        remarks += (f"this leads to {rule.id}" for rule in fired if not any(evaluate(rule, snapshot, ())))
        summary = "; ".join(filter(None, [fix.summary.rstrip(":"), some(remarks)])) + ":" if remarks else fix.summary
        return replace(fix, summary=summary, install=tuple(dict.fromkeys(install))), bool(remarks)

    def _entailed(self, new: Package, range_: str, named: set[str]) -> Iterator[tuple[str, str]]:
        """The requirements that must go with this move, each with a remark if it is not just a partner's or a pin."""
        old, own = self._snapshot.by_name[new.name], self._needs(new)
        for other in (each for each in self._snapshot.packages if each.version and each.name not in named):
            yield from ((other.name + (range_ if it.lockstep else it.needs), "") for it in own if it.refuses(other))
            for need in (need for need in self._needs(other) if need.refuses(new) and not need.refuses(old)):
                may_fit = package_satisfies(Package(new.name, allowed=range_), need.needs) is not False
                is_partner = any(each.other == new.name for each in paired_needs(other))
                if need.lockstep in ("release", "minor"):
                    yield other.name + range_, ""
                elif may_fit and not is_partner:
                    yield new.name + need.needs, ""
                else:
                    # Once a package is named, an installer finds its fitting release, or a stranger's of that name.
                    is_safe = is_well_known(other.name) and not (need.lockstep or other.source or other.editable)
                    word = other.name + ("" if need.id == DECLARED else fitting_releases(need, new) or "")
                    yield word if is_safe else "", "" if is_partner and is_safe else f"{other.name} has to move too"

    def _needs_of(self, package: Package) -> list[Need]:
        listed = (need for need in bounds() if need.severity == "error" and need.holds_for(package, self._snapshot))
        return [*paired_needs(package), *listed, *declared_needs(package)]
