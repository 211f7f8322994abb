"""A predicted exception, on its way up through the imports."""

from __future__ import annotations

from envcheck._snapshot.faults import Fault


class ImportFailure(Exception):
    def __init__(self, fault: Fault, raises: str) -> None:
        self.fault = fault
        self.raises = raises  # The name of the exception, or "a signal", which nothing catches.
