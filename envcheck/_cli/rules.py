"""`envcheck rules`: what each finding means."""

import argparse
import textwrap
from collections.abc import Iterable, Mapping
from typing import Optional

from envcheck._cli import options as shared
from envcheck._errors import InputError
from envcheck._formats.text import printable
from envcheck._report.commands import shell_lines
from envcheck._request import Request
from envcheck._rules import PLACEHOLDER, Rule, bounds, check_ids, describe_check, load_rules
from envcheck._rules.conditions import Conditions
from envcheck._rules.evaluate import verify_examples
from envcheck._secrets import masked
from envcheck._snapshot.codec import suggestion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="the word in brackets in a finding")
    shared.add_rules_argument(parser)


def run(options: argparse.Namespace) -> int:
    rules = load_rules(Request.of({"rules": [*shared.load_settings().rules, *(options.rules or ())]}).rules)
    for rule in rules.values():
        verify_examples(rule)
    shared.write(masked(explanation(options.id.lower(), rules) if options.id else listing(rules)))
    return 0


def listing(rules: Mapping[str, Rule]) -> str:
    entries = [(name, "check", describe_check(name).summary) for name in check_ids()]
    entries += [(rule.id, _basis(rule.file.reproduced), _general(rule.file.summary)) for rule in rules.values()]
    width = max(len(name) for name, _, _ in entries)
    return "".join(printable(f"{name:<{width}}  {kind:<13}  {summary}") + "\n" for name, kind, summary in entries)


def explanation(name: str, rules: Mapping[str, Rule]) -> str:
    if name in check_ids():
        check = describe_check(name)
        known = [("source", source) for source in check.sources]
        known += [("known", f"{need} ({_basis(bool(need.run))})") for need in bounds() if need.id == name]
        return _page(f"{name} (built-in check): {check.summary}", check.details, known)
    if name not in rules:
        raise InputError(f"no rule or check is called {name}{suggestion(name, [*rules, *check_ids()])}")
    rule, file = rules[name], rules[name].file
    fixes = ["; ".join(filter(None, [fix.summary, *shell_lines(fix, "pip", "python")])) for fix in file.fixes]
    said = [f" ({', '.join(map(' = '.join, words.items()))})" if words else "" for words in rule.words]
    rows = [
        ("withdrawn", file.withdrawn),
        *(("or when" if index else "when", _spelled(table) + said[index]) for index, table in enumerate(rule.when)),
        *(("unless", _spelled(table)) for table in rule.unless),
        ("symptom", file.symptom),
        *(("or" if index else "fix", fix) for index, fix in enumerate(fixes)),
        ("basis", _basis(file.reproduced)),
        *(("source", source) for source in file.sources),
    ]
    return _page(f"{name} ({file.severity}): {_general(file.summary)}", file.details, rows)


def _basis(reproduced: bool) -> str:
    return "reproduced" if reproduced else "only reported"


def _page(title: str, details: str, rows: Iterable[tuple[str, Optional[str]]]) -> str:
    paragraphs = [textwrap.fill(printable(" ".join(part.split())), 100) for part in details.split("\n\n")]
    table = "\n".join(printable(f"  {label:<9} {value}") for label, value in rows if value)
    return "\n\n".join(filter(None, [printable(title), *paragraphs, table])) + "\n"


def _spelled(conditions: Conditions) -> str:
    return ", ".join(f"{'.'.join(path)} {' or '.join(map(str, tests))}" for path, tests in conditions.items())


def _general(summary: str) -> str:
    return PLACEHOLDER.sub(lambda match: f"<{match[1].rpartition('.')[2]}>", summary)
