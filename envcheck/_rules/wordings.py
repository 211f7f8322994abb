"""Findings from templates, in which `{name|other}` stands for a value, or for `other` where that is unknown."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Optional

from envcheck._report import Finding, Fix
from envcheck._rules.tables import mapping

_BLANK = re.compile(r"\{(\w+)(?:\|([^{}]*))?\}")
Values = Mapping[str, Optional[str]]


def fill(text: str, values: Values) -> str:
    return _BLANK.sub(lambda blank: values.get(blank[1]) or blank[2] or "", text)


def fill_known(texts: tuple[str, ...], values: Values) -> tuple[str, ...]:
    """Without the texts that would be left with a gap."""
    complete = (text for text in texts if all(values.get(name) or other for name, other in _BLANK.findall(text)))
    return tuple(dict.fromkeys(fill(text, values) for text in complete))


def phrased(key: str, *first_fixes: Fix, **values: Optional[str]) -> Finding:
    """The finding under that key in constraints/tables/wordings.toml."""
    row = mapping("wordings", "wording", Finding)[key]
    fixes = (*first_fixes, *(replace(fix, summary=fill(fix.summary, values)) for fix in row.fixes))
    subjects, evidence = fill_known(row.subjects, values), fill_known(row.evidence, values)
    return replace(row, message=fill(row.message, values), subjects=subjects, evidence=evidence, fixes=fixes)
