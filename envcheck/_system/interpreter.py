"""What the import system of one interpreter starts from."""

from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class Interpreter:
    version: tuple[int, ...]
    implementation: str
    platform: str
    bits: int
    executable: str
    prefix: str
    base_prefix: str
    standard_library: str
    suffixes: tuple[str, ...]  # Of extension modules, in the order tried.
    built_in: tuple[str, ...]
    path: tuple[str, ...]
    sites: tuple[str, ...] = ()
    user_site: Optional[str] = None
    python_path: tuple[str, ...] = ()
    start_up_lines: tuple[str, ...] = ()  # The lines of .pth files that Python would run.

    def via(self, folder: str) -> Optional[str]:
        """How a folder that is not the environment's own got on the path."""
        if folder in self.python_path:
            return "PYTHONPATH"
        return "the user's site-packages" if folder == self.user_site else None
