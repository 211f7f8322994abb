"""Sorts nodes into groups that are alike, and judges each group once."""

from collections.abc import Iterable
from dataclasses import replace

from envcheck._errors import InputError
from envcheck._fleet.diff import Judged
from envcheck._fleet.nodes import Answer, likeness
from envcheck._record import Record
from envcheck._request import Request
from envcheck._snapshot import Snapshot


class Group(Record):
    judged: Judged
    nodes: list[str]


class Fleet(Record):
    groups: list[Group]  # The others are compared with the first: the largest, or the soundest of the largest.
    unchecked: list[Answer]

    @property
    def exit_status(self) -> int:
        statuses = {group.judged.report.exit_status for group in self.groups}
        return 1 if 1 in statuses else 2 if 2 in statuses or self.unchecked else 0


def survey(answers: Iterable[Answer], request: Request) -> Fleet:
    groups: dict[bytes, Group] = {}
    unchecked = []
    for answer in answers:
        if answer.problem:
            unchecked.append(answer)
            continue
        if (key := likeness(answer.text)) not in groups:
            try:
                snapshot = Snapshot.from_json(answer.text, answer.source)
            except InputError as error:
                unchecked.append(replace(answer, text="", problem=str(error)))
                continue
            groups[key] = Group(Judged(snapshot, request), [])
        groups[key].nodes.append(answer.name)
    for group in groups.values():
        group.nodes.sort()
    return Fleet(sorted(groups.values(), key=_rank), sorted(unchecked, key=lambda answer: answer.name))


def _rank(group: Group) -> tuple[int, int, int, list[str]]:
    report = group.judged.report
    return -len(group.nodes), len(report.errors), len(report.warnings), group.nodes
