"""A predicted exception, on its way up through the calls and imports."""

import re
from typing import NamedTuple, Optional

from envcheck._python.values import HOLE, Module, Opaque, Value
from envcheck._secrets import excerpt
from envcheck._snapshot.faults import Fault

_LONGEST_MESSAGE = 240
SIGNAL = Opaque("signal")  # What a crash raises: no handler catches it.


class Step(NamedTuple):
    """A line of a traceback."""

    module: Module
    function: str  # Empty at the top level of the module.
    line: int


class Failure(Exception):
    def __init__(self, raises: Value, fault: Optional[Fault] = None, *, is_clean_exit: bool = False) -> None:
        """`raises` is the exception's class, or the name of a built-in one.

        Without a `fault`, nothing ties the exception to the environment. It then steers the evaluation and is never
        reported, since it is as likely to come from something that the engine did not see.
        """
        self.raises = Opaque(f"builtins.{raises}") if isinstance(raises, str) else raises
        self.fault = fault
        self.is_clean_exit = is_clean_exit
        self.message = ""
        self.is_deliberate = is_clean_exit  # It comes from a `raise` or an exit, and not from an operation.
        self.steps: list[Step] = []  # The frames that it has left so far, innermost first.
        self.way: list[Step] = []  # Its whole traceback, once it has reached the program's own code.

    @property
    def symptom(self) -> str:
        name = getattr(self.raises, "name", "Exception").rpartition(".")[2]
        message = " ".join(self.message.split())
        return f"{name}: {excerpt(message, _LONGEST_MESSAGE)}" if message else name

    def symptom_within(self, text: str) -> str:
        """With a hole for each word of its message that the text lacks."""
        return re.sub(r"(?<=\W)\w{3,}", lambda word: word[0] if word[0] in text else HOLE, self.symptom)

    def again(self, raises: Value = None) -> "Failure":
        """The same fault for another importer, or as the cause of another exception."""
        failure = Failure(raises or self.raises, self.fault, is_clean_exit=self.is_clean_exit)
        failure.message, failure.is_deliberate, failure.steps = self.message, self.is_deliberate, list(self.steps)
        failure.way = self.way
        return failure


class TooDeepError(Exception):
    """The imports or calls nest more deeply than any real program's can."""
