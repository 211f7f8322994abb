"""How much of a program was followed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Coverage:
    own_functions: int = 0
    library_functions: int = 0
    packages: tuple[str, ...] = ()  # Those that the library functions belong to.
    cut_short: int = 0  # Calls that were past the budget.
    modules: tuple[str, ...] = ()  # Those of libraries that its own code imports in every run.
