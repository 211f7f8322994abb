"""Applies a rule to a snapshot."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from envcheck._errors import InputError
from envcheck._report import Claim, Finding, Fix
from envcheck._rules.conditions import Conditions, Facts, bindings
from envcheck._rules.families import family_of
from envcheck._rules.files import PLACEHOLDER, Rule
from envcheck._rules.versions import is_release, split_requirement
from envcheck._snapshot import Package, Snapshot, decode, meets, normalise


def evaluate(rule: Rule, snapshot: Snapshot, require: tuple[str, ...] = ()) -> Iterator[Claim]:
    if rule.file.withdrawn:
        return
    for binding in bindings(snapshot, rule.paths):
        facts = Facts(snapshot, require, binding)
        met = [conditions for conditions in rule.when if facts.hold(conditions)]
        if met and all(facts.hold(excuse) is False for excuse in rule.unless):
            # Alternatives about one package are one fault, and the first says it best.
            claims = {claim.victim: claim for claim in (_claim(rule, facts, each) for each in reversed(met))}
            yield from reversed(claims.values())


def _claim(rule: Rule, facts: Facts, met: Conditions) -> Claim:
    words = rule.words[rule.when.index(met)]

    def quote(match: re.Match[str]) -> str:
        if match[1] in words:
            return words[match[1]]
        if match[1] == "package":
            return str(packages[0]) if packages else "(unknown)"
        path = tuple(match[1].split("."))
        value, package = facts.value(path), facts.binding.get(path[:2])
        if value is None and isinstance(package, Package) and path[-1] == "version":
            value = package.allowed
        return str(value) if isinstance(value, (str, int)) else "(unknown)"

    file, fill = rule.file, functools.partial(PLACEHOLDER.sub, quote)
    bound = (facts.binding.get(path[:2]) for path in met)
    packages = list({package.name: package for package in bound if isinstance(package, Package)}.values())
    model = facts.binding.get(("model",))
    certain = all(is_release(package.version) for package in packages) and meets(facts.snapshot.coverage, file.met_by)
    breaks = file.breaks or tuple(filter(None, [words.get("breaks")]))
    fixes = (replace(fix, summary=fill(fix.summary), install=tuple(map(fill, fix.install))) for fix in file.fixes)
    finding = Finding(
        rule.id,
        "warning" if file.severity == "error" and not certain else file.severity,
        fill(file.summary),
        subjects=(*(package.name for package in packages), *([model.path] if model else []), *file.subjects),
        breaks=breaks if certain else (),
        symptom=file.symptom and fill(file.symptom),
        fixes=tuple(_for_archives(fix, packages) for fix in fixes),
        sources=file.sources,
    )
    asked = any(path[0] in ("model", "project", "require") for path in met)
    return Claim(finding, victim=packages[0].name if packages else None, from_table=True, asked=asked)


def _for_archives(fix: Fix, packages: list[Package]) -> Fix:
    """No installer can upgrade an unpacked libtorch."""
    archives = {family_of(package.name): package.name for package in packages if package.installer == "archive"}
    for name, specifier in map(split_requirement, fix.install):
        if name in archives:
            return Fix(f"use an archive of {archives[name]}{specifier}")
    return fix


def example_snapshot(example: Mapping[str, Any], where: str) -> Snapshot:
    """An example holds facts under the names that conditions use; a package may be given by its version alone."""

    def table(key: str) -> dict[str, Any]:
        return decode(dict[str, Any], example.get(key, {}), f"{where}: {key}")

    data = {key: value for key, value in example.items() if key not in ("fires", "require", "model", "packages")}
    data["packages"] = [
        {"name": normalise(name), **(facts if isinstance(facts, dict) else {"version": facts})}
        for name, facts in table("packages").items()
    ]
    if "model" in example:
        data["models"] = [{"path": "model", **table("model")}]
    if "project" in example:
        data["project"] = {"path": "project", **table("project")}
    if isinstance(data.get("gpu"), dict):
        data["gpu"] = [data["gpu"]]
    return decode(Snapshot, data, where)


def example_fires(rule: Rule, example: Mapping[str, Any]) -> bool:
    snapshot = example_snapshot(example, f"an example of {rule.id}")
    return any(evaluate(rule, snapshot, tuple(example.get("require", ()))))


def verify_examples(rule: Rule) -> None:
    for number, example in enumerate(rule.file.examples, 1):
        if not rule.file.withdrawn and (fires := example_fires(rule, example)) != example.get("fires"):
            outcome = "fires, but says fires = false" if fires else "does not fire, but says fires = true"
            raise InputError(f"example {number} of {rule.id} {outcome}")
