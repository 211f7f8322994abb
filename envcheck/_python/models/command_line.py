"""argparse. A real parser is told the program's options, and parses the run's arguments or gives the defaults."""

import argparse
import contextlib
from functools import partial
from typing import Any, NoReturn

from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.lattice import is_constant
from envcheck._python.lookup import Lookup
from envcheck._python.machine import Doubt, Machine
from envcheck._python.models.containers import Containers
from envcheck._python.values import HOLE, MORE, NAMESPACE, UNKNOWN, Value
from envcheck._snapshot import Skipped

_GROUPING = ("add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_parser")
_FOR_HELP = {"help", "metavar", "description", "epilog", "usage", "title", "formatter_class", "version", "deprecated"}
_NOT_FOLLOWED = {"parents", "fromfile_prefix_chars", "parser_class"}
# What a real parser raises when it is given a value that is not known, or words that it refuses.
_REFUSALS = (ValueError, TypeError, AttributeError, LookupError, argparse.ArgumentError, Failure)


class Word(v.Text):
    """An argument whose value is left unknown. A real parser takes its spelling for a plain value."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)

    def print_help(self, file: object = None) -> NoReturn:
        raise ValueError


class _OwnAction(argparse.Action):
    """What the program's own action does is not followed, but it does nothing unless its option is given."""

    def __call__(self, *_: object) -> NoReturn:
        raise ValueError


class CommandLine:
    def __init__(self, machine: Machine, lookup: Lookup, containers: Containers) -> None:
        self._machine, self._heap, self._containers, self._lookup = machine, machine.heap, containers, lookup
        self.takes_defaults = False  # Where the arguments are not known, none is taken to be given.
        self.lacks_arguments = False  # The program has parsed arguments that are not known.
        self.flags: dict[str, str] = {}  # By the name that an option's value is kept under.
        self._commands: list[v.Function] = []  # Once the arguments have chosen one, no other will be called back.

    def parser(self, arguments: v.Arguments) -> Value:
        return self._declare(_Parser, [], arguments)

    def _declare(self, method: Any, family: list[v.Instance], arguments: v.Arguments) -> Value:
        """`family` has the stand-ins for one parser and all its parts. Once one has escaped, no option is known."""
        family.append(stand_in := self._heap.new_instance(v.Opaque("argparse.ArgumentParser")))
        self._commands += (each for each in arguments.keywords.values() if isinstance(each, v.Function))
        made, stand_in.has_escaped = None, True  # Until the real parser has taken the call.
        if _NOT_FOLLOWED.isdisjoint(arguments.keywords) and not self._machine.context.doubt:
            with contextlib.suppress(*_REFUSALS):
                keywords = arguments.keywords if method.__name__ == "set_defaults" else self._real(arguments.keywords)
                made, stand_in.has_escaped = method(*arguments.positional, **keywords), False
        if self.takes_defaults and isinstance(made, argparse.Action):
            self.flags.setdefault(made.dest, max(made.option_strings, key=len, default=made.dest))
            if made.required or made.nargs == argparse.PARSER:
                made.required, made.default = False, UNKNOWN  # Every run gives this one, or may name a subcommand.
        methods, leave = stand_in.attributes, self._machine.run.standard("sys.exit")
        for name in (name for name in ("add_argument", "set_defaults", *_GROUPING) if hasattr(made, name)):
            methods[name] = v.Builtin(partial(self._declare, getattr(made, name), family), stand_in)
        methods["parse_args"] = v.Builtin(lambda given: self._parse(made, family, given, takes_all=True)[0])
        methods["parse_known_args"] = v.Builtin(partial(self._parse, made, family, takes_all=False))
        methods["exit"], methods["error"] = leave, v.Partial(leave, v.Arguments((2,)))
        return stand_in

    def _real(self, keywords: dict[Value, Value]) -> dict[Value, object]:
        real: dict[Value, object] = {}
        for key, value in ((key, value) for key, value in keywords.items() if key not in _FOR_HELP):
            if key == "type":
                real[key] = lambda text: self._machine.run.call(keywords["type"], v.Arguments((self._value_of(text),)))
            elif isinstance(value, v.Opaque) and value.name.startswith("argparse."):
                real[key] = getattr(argparse, value.name.partition(".")[2])
            elif key == "action" and isinstance(value, v.Class) and "__init__" not in value.names:
                real[key] = _OwnAction if value.mro[1:] == (v.Opaque("argparse.Action"),) else UNKNOWN
            elif key in ("aliases", "choices"):
                real |= {key: items} if is_constant(items := self._containers.items_of(value)) else {}
            elif key in ("default", "const", "prog") or is_constant(value):
                real[key] = UNKNOWN if isinstance(value, v.OneOf) else value  # One option may be SUPPRESS.
            else:
                raise ValueError
        return real

    def _parse(self, real: Any, family: list[v.Instance], given: v.Arguments, *, takes_all: bool) -> tuple[Value, ...]:
        words, heap = self._words(given.get(0, "args", None)), self._heap
        words = tuple(each.spelling if isinstance(each, Word) else each for each in words)
        is_known = all(isinstance(each, str) for each in words)
        is_changed = any(each.has_escaped or each.written.keys() - {"required"} for each in family)
        if is_known and not is_changed and given.get(1, "namespace", None) is None:
            with contextlib.suppress(*_REFUSALS):
                options, rest = (real.parse_args(words), []) if takes_all else real.parse_known_args(words)
                for function in self._commands if words else ():
                    self._machine.coverage.handed_over.pop(function, None)
                values = ((key, self._value_of(each)) for key, each in vars(options).items())
                return v.Instance(NAMESPACE, heap.store(values)), self._value_of(rest)
        if is_known and words and self._machine.context.doubt < Doubt.UNCALLED:
            self._machine.exit_doubt = Doubt.BRANCH  # An option such as --help ends the program.
            why = "the program's parser refuses them or leaves, or has options that could not be read"
            self._machine.imports.unread[Skipped("the arguments", why, asked=True)] = None
        return self._machine.run.call(UNKNOWN, given), UNKNOWN

    def _value_of(self, parsed: "Value | list[Value]") -> Value:
        if isinstance(parsed, list):
            return self._heap.new_list(map(self._value_of, parsed))
        return Word(parsed) if type(parsed) is str and HOLE in parsed else parsed

    def _words(self, given: Value) -> tuple[Value, ...]:
        if given is not None:
            return self._containers.items_of(given)
        argv = self._lookup.attributes.get(self._lookup.variables.module_named("sys"), "argv")
        if isinstance(argv, v.Collection):
            return argv.items[1:] if argv.items[0:1] != (MORE,) else (MORE,)
        self.lacks_arguments = True
        return () if self.takes_defaults else (MORE,)
