"""Which claims the caller cares about."""

from collections.abc import Collection, Iterator, Sequence

from envcheck._errors import InputError
from envcheck._report import Claim, Skipped, some
from envcheck._request import Request
from envcheck._rules import check_ids, family_of, in_stack, members, phrased
from envcheck._snapshot import Package, Snapshot, normalise, suggestion


def apply_ignores(claims: Sequence[Claim], ignore: Sequence[str], rule_ids: Collection[str]) -> list[Claim]:
    kept = list(claims)
    for entry in ignore:
        rule, _, package = (part.strip() for part in entry.lower().partition(":"))
        if rule not in rule_ids and rule not in check_ids():
            raise InputError(f"cannot ignore {rule}: no such rule{suggestion(rule, [*rule_ids, *check_ids()])}")
        ignored = [claim for claim in kept if claim.finding.rule == rule and (not package or _names(claim, package))]
        # What a table says of the same parties would have been merged into the ignored finding.
        parties = {(claim.victim, frozenset(claim.finding.subjects)) for claim in ignored if not claim.from_table}
        tabled = (claim for claim in kept if claim.from_table)
        ignored += [claim for claim in tabled if (claim.victim, frozenset(claim.finding.subjects)) in parties]
        kept = [claim for claim in kept if claim not in ignored]
    return kept


def _names(claim: Claim, package: str) -> bool:
    return any(normalise(package) in (normalise(name), family_of(name)) for name in claim.finding.subjects)


def apply_scope(claims: Sequence[Claim], snapshot: Snapshot, request: Request) -> list[Claim]:
    if not (request.only or snapshot.script or request.stack_only):
        return list(claims)
    if request.only:
        roots = [package for name in request.only for package in _named(name, snapshot)]
    else:
        roots = [] if snapshot.script else [package for package in snapshot.packages if in_stack(package.name)]
    modules = {module for package in roots for module in package.modules}
    modules.update(*[snapshot.imports.get(module, ()) for module in (*modules, snapshot.script or "")])
    names = {package.name for package in (*roots, *(p for p in snapshot.packages if modules & set(p.modules)))}

    def matters(claim: Claim) -> bool:
        if claim.asked or claim.victim is None or modules & set(claim.finding.breaks):
            return True
        # The walk from a script is exact, so a submodule that it does not reach is of no concern.
        is_swallowed = claim.finding.severity == "warning" and any(fault.deferred for fault in claim.faults)
        is_unreached = snapshot.script and claim.cause and claim.finding.severity != "error" and not is_swallowed
        return claim.victim in names and not is_unreached

    inside = [claim for claim in claims if matters(claim)]
    broken = [claim for claim in claims if not matters(claim) and claim.finding.severity == "error"]
    return [*inside, _outside_stack(broken)] if broken and not (request.only or snapshot.script) else inside


def _named(name: str, snapshot: Snapshot) -> list[Package]:
    return members(snapshot, normalise(name)) or [p for p in snapshot.packages if name in p.modules]


def absent_from_scope(facts: Sequence[Snapshot], only: Sequence[str]) -> Iterator[Skipped]:
    """A hook is given whichever lock file has changed, and that need not list the package."""
    for name in only:
        if not any(_named(name, snapshot) for snapshot in facts):
            hint, is_lock = suggestion(name, facts[0].by_name), facts[0].origin == "lock"
            why = f"no such package is {'listed' if is_lock else 'installed'}{hint if '?' in hint else ''}"
            yield Skipped(name, why, required=not is_lock)


def _outside_stack(claims: Sequence[Claim]) -> Claim:
    victims = tuple(dict.fromkeys(claim.victim for claim in claims if claim.victim))
    breaks = tuple(dict.fromkeys(name for claim in claims for name in claim.finding.breaks))
    evidence = tuple(dict.fromkeys(claim.finding.message for claim in claims))
    finding = phrased("outside-stack", victims=some(victims), them="it" if len(victims) == 1 else "them")
    return Claim(finding).changed(subjects=victims, breaks=breaks, evidence=evidence)
