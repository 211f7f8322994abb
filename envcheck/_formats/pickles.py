"""What a pickle or a joblib file would import and call, found by following its opcodes with placeholders.

https://github.com/python/cpython/blob/3.13/Lib/pickletools.py
https://github.com/joblib/joblib/blob/1.4.2/joblib/numpy_pickle.py
"""

import math
import pickletools
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, Optional

from envcheck._formats.binary import FormatError, TruncatedError, UnreadError
from envcheck._formats.streams import skip

MOST_OPCODES = 1_000_000
MOST_NAMES = 2_000
_MOST_NESTING = 20
_LONGEST_TEXT = 256
_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_PUTS = {"PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"}
_GETS = {"GET", "BINGET", "LONG_BINGET"}


class Global(NamedTuple):
    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


@dataclass(eq=False)
class Call:
    """The placeholder for an object that the pickle would build."""

    __slots__ = ("arguments", "callee", "items", "state")
    callee: Any
    arguments: tuple[Any, ...]
    state: Any
    items: Optional[dict[str, Any]]

    def is_to(self, ending: str) -> bool:
        return isinstance(self.callee, Global) and str(self.callee).endswith(ending)


class Pickle:
    """Reads the pickles of one file. Numbers, short texts, tuples and dicts are kept, and the rest is None."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.protocol = 0
        self.opcodes: dict[str, None] = {}
        self.has_raw_arrays = False  # Only joblib can read past them.
        self.names: dict[Global, None] = {}
        self.calls: dict[Global, Call] = {}  # The first call of each function or class.
        self.states: dict[Global, dict[str, Any]] = {}  # The attributes of each class's first instance.
        self.records: dict[str, None] = {}  # The field names of each structured NumPy dtype, joined by commas.
        self.persistent_ids: list[Any] = []
        self.code_arguments: Optional[int] = None  # How many cloudpickle passes to CodeType.
        self._stream = stream
        self._opcodes_left = MOST_OPCODES
        self._nesting = 0

    def read(self) -> Any:
        """The next pickle's value. After an `UnreadError`, the attributes still hold what came before it."""
        try:
            return self._run()
        except (IndexError, KeyError, ValueError):
            raise FormatError("its opcodes do not make a pickle") from None

    def _run(self) -> Any:
        stack: list[Any] = []
        marked: list[list[Any]] = []  # The stacks below each MARK.
        memo: dict[int, Any] = {}
        while True:
            self._spend(1)
            opcode = _OPCODES[self._take(1)]
            name, before = opcode.name, opcode.stack_before
            self.opcodes[name] = None
            argument: Any = self._argument(opcode.arg) if opcode.arg else None
            if name in _PUTS:
                memo[len(memo) if argument is None else argument] = stack[-1]
            elif name in _GETS:
                stack.append(memo[argument])
            elif name == "MARK":
                marked.append(stack)
                stack = []
            elif name == "STOP":
                return stack[-1]
            elif name == "POP" and not stack:
                stack = marked.pop()
            else:
                operands, count = [], len(before)
                if pickletools.markobject in before:
                    operands, stack, count = stack, marked.pop(), count - 2
                for _ in range(count):
                    operands.insert(0, stack.pop())
                stack += [self._result(name, operands, argument)] * len(opcode.stack_after)

    def _result(self, name: str, operands: list[Any], argument: Any) -> Any:
        if name == "PROTO":
            self.protocol = max(self.protocol, argument)
        elif name in ("GLOBAL", "INST", "STACK_GLOBAL"):
            return self._global(*(argument or operands))
        elif "TUPLE" in name:
            return tuple(operands)
        elif name in ("EMPTY_DICT", "DICT"):
            return _with_items({}, operands)
        elif name in ("SETITEM", "SETITEMS"):
            return _with_items(operands[0], operands[1:])
        elif name in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
            return self._call(operands[0], operands[1], is_called=name == "REDUCE")
        elif name == "BUILD":
            return self._build(*operands)
        elif name == "BINPERSID":
            self.persistent_ids.append(operands[0])
        elif name == "DUP":
            return operands[0]
        return argument

    def _global(self, module: Any, name: Any) -> Optional[Global]:
        if not (isinstance(module, str) and isinstance(name, str)):
            return None
        if self.protocol < 3:  # These protocols use Python 2's names.
            module, name = NAME_MAPPING.get((module, name)) or (IMPORT_MAPPING.get(module, module), name)
        self.names[Global(module, name)] = None
        if len(self.names) > MOST_NAMES:
            raise UnreadError(f"it names more than {MOST_NAMES:,} classes and functions")
        return Global(module, name)

    def _call(self, callee: Any, arguments: Any, is_called: bool) -> Call:
        call = Call(callee, arguments if type(arguments) is tuple else (), None, None)
        if is_called and isinstance(callee, Global) and type(arguments) is tuple:
            self.calls.setdefault(callee, call)
        if isinstance(callee, Call) and callee.is_to("._builtin_type") and callee.arguments == ("CodeType",):
            self.code_arguments = len(call.arguments)
        return call

    def _build(self, instance: Any, state: Any) -> Any:
        if not (isinstance(instance, Call) and isinstance(instance.callee, Global)):
            return instance
        instance.state = state
        if instance.is_to("numpy_pickle.NumpyArrayWrapper"):
            self._skip_array(state)
        elif isinstance(state, dict):
            self.states.setdefault(instance.callee, state)
        elif instance.is_to("numpy.dtype") and type(state) is tuple and len(state) > 3 and type(state[3]) is tuple:
            self._spend(len(state[3]) * 8)
            self.records[",".join(name for name in state[3] if isinstance(name, str))] = None
        return instance

    def _skip_array(self, wrapper: Any) -> None:
        """joblib writes an array's bytes in the middle of the pickle, right after the object that describes them."""
        try:
            code, state, shape = wrapper["dtype"].arguments[0], wrapper["dtype"].state, wrapper["shape"]
            has_objects = state[7] & 1
            factors = (state[5] if state[5] >= 0 else int(code[1:]), *shape[:64])
            if not all(type(factor) is int and factor >= 0 for factor in factors):
                raise ValueError
        except (AttributeError, LookupError, TypeError, ValueError):
            raise UnreadError("it has an array whose size cannot be told") from None
        if has_objects:
            self._nesting += 1
            if self._nesting > _MOST_NESTING:
                raise UnreadError(f"its arrays of objects nest more than {_MOST_NESTING} deep")
            self._run()
            self._nesting -= 1
            return
        padding = self._take(1)[0] if wrapper.get("numpy_array_alignment_bytes") else 0
        self.has_raw_arrays |= bool(padding + math.prod(factors))
        skip(self._stream, padding + math.prod(factors))

    def _argument(self, kind: pickletools.ArgumentDescriptor) -> Any:
        if kind.n >= 0:
            return int.from_bytes(self._take(kind.n), "little", signed=kind is pickletools.int4)
        if kind.n != pickletools.UP_TO_NEWLINE:
            # A name such as bytes4 ends in how many bytes give the length of the argument.
            size = int.from_bytes(self._take(int(kind.name[-1])), "little")
            if kind is pickletools.long1 and size <= 16:
                return int.from_bytes(self._take(size), "little", signed=True)
            if "string" not in kind.name or size > _LONGEST_TEXT:
                return skip(self._stream, size)
            self._spend(size // 16)
            return self._take(size).decode(errors="replace")
        line = self._line()
        if kind is pickletools.stringnl_noescape_pair:
            return line, self._line()
        if kind is pickletools.decimalnl_short or kind is pickletools.decimalnl_long:
            return int(line.rstrip("L")) if line else None
        return line and (line[1:-1] if kind is pickletools.stringnl else line)

    def _line(self) -> Optional[str]:
        """None for a long one."""
        first = piece = self._stream.readline(_LONGEST_TEXT)
        while not piece.endswith(b"\n"):
            self._spend(256)
            piece = self._stream.readline(1 << 16) or self._take(1)
        self._spend(len(first) // 16)
        return first[:-1].decode(errors="replace") if piece is first else None

    def _take(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise TruncatedError("it ends in the middle of a pickle")
        return data

    def _spend(self, opcodes: int) -> None:
        self._opcodes_left -= opcodes
        if self._opcodes_left < 0:
            raise UnreadError(f"it has more than {MOST_OPCODES:,} opcodes")


def _with_items(target: Any, operands: list[Any]) -> Any:
    """Only texts are kept as keys: hashing a tuple that a pickle nests can take exponential time."""
    if isinstance(target, Call) and target.items is None:
        target.items = {}
    items = target.items if isinstance(target, Call) else target
    if isinstance(items, dict):
        items.update((key, value) for key, value in zip(operands[::2], operands[1::2]) if isinstance(key, str))
    return target
