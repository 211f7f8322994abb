"""One line on a terminal, while a check that takes over a second or an installer is at work."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from envcheck._formats.text import printable

_QUIET_SECONDS, _INTERVAL = 1.0, 0.1


def on_terminal() -> bool:
    try:
        return sys.stderr.isatty() and os.getenv("TERM") != "dumb"
    except (AttributeError, ValueError):
        return False


def draw(text: str) -> None:
    """Writes over the last text that was drawn, if standard error is a terminal."""
    if on_terminal():
        with contextlib.suppress(OSError, UnicodeError):
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def tell(line: str) -> None:
    """A step of a long search."""
    if on_terminal():
        print(f"envcheck: {printable(line)}", file=sys.stderr)


@contextlib.contextmanager
def drawn(text: str) -> Iterator[None]:
    draw(text)
    try:
        yield
    finally:
        draw("")


class Progress:
    def __enter__(self) -> Callable[[str], None]:
        self._due, self._files, self._shown = time.monotonic() + _QUIET_SECONDS, 0, False
        return self._tick if on_terminal() else lambda path: None

    def _tick(self, path: str) -> None:
        self._files += 1
        if time.monotonic() >= self._due:
            self._due, self._shown = time.monotonic() + _INTERVAL, True
            draw(f"envcheck: {self._files} files read, now {printable(path)[-40:]}")

    def __exit__(self, *_: object) -> None:
        if self._shown:
            draw("")
