"""The imports that are running or done, and what each cannot do without."""

import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Optional, TypeVar

from envcheck._python.failure import Failure
from envcheck._python.finder import Spec

T = TypeVar("T")
# The steps of an import. It imports a module that it needs, or can do without, or only to work out a value; it fails to
# import one; it finds one imported already; or it leaves something behind that later imports may see.
NEEDED, OPTIONAL, ASIDE, FAILED, FOUND, EFFECT = "+", "?", "~", "!", "=", "*"
_ROOM = 350  # Python frames. One level of the engine's nesting takes far fewer.


@dataclass
class Frame:
    """One module's import."""

    spec: Spec
    top: str
    needs: int = 0  # A bit for each top-level module and library without which it would fail.
    parent: Optional["Frame"] = None  # The import of its package.
    failure: Optional[Failure] = None
    is_running: bool = True
    is_reentered: bool = False  # A circular import has come back to it.
    is_imported: bool = False  # It and its parents have succeeded, and `needs` includes theirs.
    steps: list[tuple[str, str, int]] = field(default_factory=list)  # Each with a module, and `needs` afterwards.


class Frames:
    def __init__(self) -> None:
        self.by_name: dict[str, Frame] = {}
        self.stack: list[Frame] = []
        self.effects: set[str] = set()  # The modules that failed or were made up; the names and variables set.
        self._bits: dict[str, int] = {}

    @property
    def current(self) -> Frame:
        return self.stack[-1]

    def bit(self, name: str) -> int:
        return 1 << self._bits.setdefault(name, len(self._bits))

    def needed(self, needs: int) -> list[str]:
        return chosen_by(needs, self._bits)

    def found(self, name: str) -> Optional[Frame]:
        """For code that goes another way where the module has not been imported."""
        if frame := self.by_name.get(name):
            self.current.steps.append((FOUND, name, 0))
        return frame

    def note_effect(self, subject: str) -> None:
        self.effects.add(subject)
        self.current.steps.append((EFFECT, subject, 0))

    def is_running(self, name: str) -> bool:
        return name in self.by_name and self.by_name[name].is_running


def chosen_by(bits: int, names: Iterable[str]) -> list[str]:
    return [name for name, bit in zip(names, reversed(f"{bits:b}")) if bit == "1"]


def with_room(work: Callable[[], T]) -> T:
    """Go on in a new thread when the stack is nearly full. Raising the recursion limit would change it for the host."""
    try:
        sys._getframe(max(min(sys.getrecursionlimit(), 1000) - _ROOM, 50))
    except ValueError:
        return work()
    results: list[T] = []
    errors: list[BaseException] = []

    def keep() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=keep, daemon=True)
    thread.start()
    thread.join()
    if errors:
        raise errors[0]
    return results[0]
