"""Words a clash between the code that uses a name and the release that lacks it."""

from dataclasses import replace
from typing import Optional

from envcheck._explain.owners import is_published, owner_named
from envcheck._report import Finding, Fix
from envcheck._rules.history import Span, span_in
from envcheck._rules.loading import known_names
from envcheck._rules.mismatches import known_needs
from envcheck._rules.wordings import phrased

_LAST_DATED_YEAR = "2022"  # A release of that age seldom installs or runs with today's Python and NumPy.


def listed(rule: str, module: str, name: str, needer: Optional[str], taken: str = "") -> Optional[Finding]:
    """For a module's name that a table has bounds for. If it is a module itself, the code imports `taken` from it."""
    row = known_names().get((module, name))
    span = Span(row.package, module, row.exist_in) if row else span_in(module, name)
    if span and taken and (inner := span_in(f"{module}.{name}", taken)):
        span = replace(span, moved_to=inner.moved_to)
    return bounded(rule, f"{module}.{name}".lstrip("."), span, needer) if span else None


def bounded(rule: str, what: str, span: Span, needer: Optional[str]) -> Finding:
    package, is_too_old = span.package, span.is_addition and span.wanted.startswith(">")
    age = "too old" if is_too_old else "too new" if span.wanted.startswith("<") else "probably too new"
    message = f"{needer or 'the program'} uses {what}, which {package}{span.wanted} has: this {package} is {age} for it"
    fixes = [pin_of(span)]
    if needer:
        direction = "an older" if is_too_old else "a newer"
        fixes.append(Fix(f"move to {direction} release of {needer}, which does without it"))
    elif span.moved_to:
        fixes.insert(0, Fix(f"import from {span.moved_to}, where the newest {package} has it"))
    elif not is_too_old:
        fixes.append(Fix(f"change the code to do without {what}"))
    return Finding(rule, "error", message, tuple(filter(None, [needer, package])), fixes=tuple(fixes))


def pin_of(span: Span) -> Fix:
    is_dated = not span.is_addition and "" < span.last_year <= _LAST_DATED_YEAR
    return pin(span.package, span.wanted, span.last_year if is_dated else "")


def pin(package: str, wanted: str, year: str = "") -> Fix:
    if package == "python":
        return Fix(f"use python{wanted}")
    partner = owner_named(package).moves_with
    conditions = [f"along with the {partner} of the same time"] if partner else []
    conditions += [f"in an environment with the Python and the packages of {year}"] if year else []
    return Fix(", ".join(conditions), (package + wanted,))


def mismatch(rule: str, needer: str, provider: str, detail: str) -> Finding:
    """Without versions, the text does not tell which is the older. The newest releases of both do fit."""
    other = provider if is_published(provider) else f"the package that provides {provider}"
    needs = (need for need in known_needs(needer, provider) if need.id == rule and need.needs.startswith("<"))
    bounds = (need.needs for need in needs if (need.symptom or "?").split()[-1].strip("'") in detail)
    known = [Fix(install=(provider + bound,)) for bound in bounds]
    finding = phrased("mismatch", *known[-1:], needer=needer, provider=provider, other=other, detail=detail)
    return replace(finding, rule=rule)
