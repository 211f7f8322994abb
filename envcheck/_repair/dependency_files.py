"""`fix --resolve`: the edits that mend a dependency file, before anything is installed."""

from collections.abc import Callable

from envcheck._repair.changes import Change
from envcheck._repair.projects import edits_of
from envcheck._repair.proof import kind_of, stoppers
from envcheck._report import Report
from envcheck._report.text import finding_lines
from envcheck._request import Request
from envcheck._resolve import Trial, report_of, trials
from envcheck._resolve.search import Failures, latest_day


def repair_files(request: Request, say: Callable[..., None]) -> Report:
    with trials(request) as sets:
        report = report_of(sets, request.strict)
        say(*(line for each in (*report.errors, *report.warnings) for line in (*finding_lines(each, report), "")))
        for trial in sets:
            if pins := _earlier_pins(trial, say):
                changes = (Change(name, None, version) for name, version in pins.items())
                say(*(f"  {line}" for line in edits_of(trial.listed.path, trial.listed.install, changes, pins)))
    return report


def _earlier_pins(trial: Trial, say: Callable[..., None]) -> dict[str, str]:
    """Only where an error has no fix of its own that was seen to work."""

    def failures(report: Report) -> Failures:
        return {*map(kind_of, stoppers(report._claims))}

    report = trial.result[1]
    if not trial.resolved or all(map(trial.is_proven, stoppers(report._claims))):
        return {}
    if not (day := latest_day(trial.resolved, lambda each: failures(trial.check(each)[1]), failures(report))):
        return {}
    say(f"No single move mends it, but the packages as of {day.uv.as_of} pass the check. To have them:")
    return dict(sorted(day.solution.pins.items() - trial.resolved.solution.pins.items()))
