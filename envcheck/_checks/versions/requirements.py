"""Declared requirements that are not met. Most such environments run, so this alone is never an error."""

from __future__ import annotations

from collections.abc import Iterator

from envcheck._report import Claim, Finding, Fix
from envcheck._rules.families import family_of
from envcheck._rules.requirements import is_met, split_requirement
from envcheck._snapshot import Snapshot


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    families = {family_of(package.name) for package in snapshot.packages}
    for package in snapshot.packages:
        for name, specifier in map(split_requirement, package.requires):
            other = snapshot.by_name.get(name)
            if is_met(other.version, specifier) if other else family_of(name) in families:
                continue
            state = f"{other} is installed" if other else "it is not installed"
            finding = Finding(
                "unmet-requirement",
                # conda resolves by its own metadata, under its own names.
                "note" if package.installer == "conda" else "warning",
                f"{package} declares a requirement that is not met",
                (package.name, name),
                evidence=(f"{package.name} asks for {name}{specifier}; {state}",),
                fixes=(Fix(install=(f"{name}{specifier}",)),),
            )
            yield Claim(finding, package.name, "unmet requirements", from_table=True)
