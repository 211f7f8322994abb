"""`--resolve`: checks the wheels that a dependency file would install."""

import contextlib
from collections.abc import Iterator

from envcheck._errors import InputError
from envcheck._pipeline.summary import report_on
from envcheck._report import SEVERITIES, Report
from envcheck._request import Request
from envcheck._resolve.solution import uv_for
from envcheck._resolve.trial import Trial as Trial
from envcheck._resolve.uv import Unreachable
from envcheck._sources.locks import read_locks
from envcheck._sources.target import load_target


@contextlib.contextmanager
def trials(request: Request) -> Iterator[list[Trial]]:
    """One for each set of packages."""
    sets = read_locks(request.locks, list(map(load_target, request.target)), request.extras)
    try:
        yield [Trial(each, request, uv_for(each, request.as_of)) for each in sets]
    except Unreachable as error:
        raise InputError(f"cannot resolve {' and '.join(request.locks)}: {error}") from None


def resolved_check(request: Request) -> Report:
    with trials(request) as sets:
        return report_of(sets, request.strict)


def report_of(sets: list[Trial], strict: bool) -> Report:
    facts, reports = zip(*(trial.result for trial in sets))
    unique = {(claim.finding.message, claim.finding.location): claim for each in reports for claim in each._claims}
    ordered = sorted(unique.values(), key=lambda claim: SEVERITIES.index(claim.finding.severity))
    skipped = dict.fromkeys(skipped for report in reports for skipped in report.skipped)
    return report_on(facts, ordered, tuple(skipped), strict)
