"""Sends a request for a check to the part that can carry it out. Each is imported only when it is needed."""

from envcheck import _pipeline
from envcheck._report import Report
from envcheck._request import Request


def check(request: Request) -> Report:
    if request.resolve:
        from envcheck._resolve import resolved_check

        return resolved_check(request)
    if request.confirm:
        from envcheck._explain.unpredicted import confirmed_check

        return confirmed_check(request)
    return _pipeline.check(request)
