"""Rule files and the descriptions of built-in checks, validated as they are loaded."""

import functools
import os
import re
from collections.abc import Sequence
from typing import Any, Literal, Optional

from packaging.requirements import InvalidRequirement, Requirement

from envcheck._errors import InputError
from envcheck._formats.text import read_toml
from envcheck._record import Record
from envcheck._report import Fix, Severity
from envcheck._rules import conditions
from envcheck._rules.conditions import Conditions, Path
from envcheck._rules.tables import CONSTRAINTS
from envcheck._snapshot.codec import decode

PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")


class Description(Record):
    """What `envcheck rules ID` says of a built-in check."""

    format: Literal[1]
    summary: str
    details: str
    sources: tuple[str, ...]


class Reproduction(Record):
    """How tools/reproduce_rules.py tries a rule's examples."""

    code: str  # Python that fails where the rule fires, and runs where it does not.
    python: str = "3.11"
    before: str = "2025-12-15"  # Other packages are installed as they were on this day.
    beside: tuple[str, ...] = ()  # More requirements, for every example.
    heavy: bool = False  # It downloads more than 200 MB.


class RuleFile(Record):
    format: Literal[1]
    summary: str
    severity: Severity
    sources: tuple[str, ...]
    when: tuple[dict[str, Any], ...]
    fixes: tuple[Fix, ...]
    examples: tuple[dict[str, Any], ...]
    unless: tuple[dict[str, Any], ...] = ()
    symptom: Optional[str] = None
    details: str = ""
    subjects: tuple[str, ...] = ()  # Parties beside the packages in `when`, such as driver or cpu.
    breaks: tuple[str, ...] = ()  # Top-level modules whose plain import fails.
    met_by: tuple[str, ...] = ()  # If only the main use fails: the calls by which a program gets to it.
    reproduce: Optional[Reproduction] = None
    reproduced: bool = False
    withdrawn: Optional[str] = None  # Why it no longer fires. Its id stays valid.


class Rule(Record):
    id: str
    file: RuleFile
    when: tuple[Conditions, ...]
    unless: tuple[Conditions, ...]
    paths: tuple[Path, ...]  # The facts that its conditions test and its texts quote.
    words: tuple[dict[str, str], ...]  # For each of `when`, its own words for the texts to quote.


def load_rule(path: str) -> Rule:
    data = read_toml(path)
    for key in ("when", "unless"):
        if isinstance(data.get(key), dict):
            data[key] = [data[key]]
    file = decode(RuleFile, data, path)
    try:
        return _validated(_id_of(path), file)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _validated(rule_id: str, file: RuleFile) -> Rule:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", rule_id):
        raise InputError("a rule's file name is its id: use letters, digits and hyphens")
    for key in ("sources", "when", "fixes"):
        if not getattr(file, key):
            raise InputError(f"{key} is empty")
    if {example.get("fires") is True for example in file.examples} != {True, False}:
        raise InputError("a rule needs one example with fires = true and one near miss with fires = false")
    for requirement in (text for fix in file.fixes for text in (*fix.install, *fix.uninstall)):
        try:
            Requirement(PLACEHOLDER.sub("1", requirement))
        except InvalidRequirement:
            raise InputError(f"{requirement!r} in fixes is not a requirement") from None
    texts = [file.summary, file.symptom or "", *(text for fix in file.fixes for text in (fix.summary, *fix.install))]
    words = tuple(decode(dict[str, str], table.get("say", {}), "say") for table in file.when)
    names = (name for text in texts for name in PLACEHOLDER.findall(text) if not all(name in own for own in words))
    mentioned = tuple(tuple(name.split(".")) for name in names if name != "package")
    for path in mentioned:
        conditions.kind_of(path)
    when = tuple(conditions.parse({key: table[key] for key in table if key != "say"}) for table in file.when)
    unless = tuple(map(conditions.parse, file.unless))
    if not all((*when, *unless)):
        raise InputError("a `when` or `unless` table is empty")
    tested = tuple(path for table in (*when, *unless) for path in table)
    return Rule(rule_id, file, when, unless, tested + mentioned, words)


def load_rules(folders: Sequence[str] = ()) -> dict[str, Rule]:
    """The built-in rules and those in the user's folders, by id."""
    rules = dict(_built_in_rules())
    for folder in dict.fromkeys(map(os.path.abspath, folders)):
        if not os.path.isdir(folder):
            raise InputError(f"the rules folder {folder} does not exist")
        for path in toml_files(folder):
            rule = load_rule(path)
            if rule.id in rules or rule.id in check_ids():
                raise InputError(f"{path}: the id {rule.id} is taken; rename the file")
            rules[rule.id] = rule
    return rules


@functools.cache
def _built_in_rules() -> dict[str, Rule]:
    return {rule.id: rule for rule in map(load_rule, toml_files(os.path.join(CONSTRAINTS, "rules")))}


@functools.cache
def check_ids() -> list[str]:
    return [_id_of(path) for path in toml_files(os.path.join(CONSTRAINTS, "checks"))]


def describe_check(check_id: str) -> Description:
    path = os.path.join(CONSTRAINTS, "checks", f"{check_id}.toml")
    return decode(Description, read_toml(path), path)


def toml_files(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    return [os.path.join(folder, name) for name in names if name.lower().endswith(".toml") and name[0] != "."]


def _id_of(path: str) -> str:
    return os.path.basename(path)[: -len(".toml")].lower()
