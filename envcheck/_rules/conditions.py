"""A rule's conditions: a dotted path to a fact and a test of it, which is true, false or unknown."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, Optional, Union, get_args, get_origin

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envcheck._errors import InputError
from envcheck._record import Record
from envcheck._rules.families import members
from envcheck._rules.versions import package_satisfies, satisfies
from envcheck._snapshot import Gpu, Model, Package, Snapshot, field_kinds, normalise, suggestion

Path = tuple[str, ...]
Conditions = dict[Path, Any]
Binding = dict[Path, Any]  # The one package, card or model that a path's first words stand for.
_ABSENT = object()
_COMPARISONS = ("<", ">", "==", "!=", "~=")
_PLAIN_ROOTS = ("origin", "python", "os", "cpu", "memory", "toolchain", "driver", "project", "env")


def parse(table: Mapping[str, Any], prefix: Path = ()) -> Conditions:
    """Flatten and validate a `when` or `unless` table."""
    conditions: Conditions = {}
    for key, value in table.items():
        path = (*prefix, normalise(key) if prefix == ("packages",) else key)
        if isinstance(value, dict) and len(path) < 8:
            conditions.update(parse(value, path))
            continue
        kind, name = kind_of(path), ".".join(path)
        tests = value if isinstance(value, list) else [value]
        allowed = (bool,) if kind is bool else (str, bool) if path[0] == "env" else (str,)
        if not tests or not all(isinstance(test, allowed) for test in tests):
            raise InputError(f"{name} must be {'true or false' if kind is bool else 'text in quotes'}, not {value!r}")
        for test in tests:
            if kind is int or path[-1] == "version" or str(test).startswith(_COMPARISONS):
                try:
                    SpecifierSet(test)
                except InvalidSpecifier:
                    raise InputError(f'{name} must be a range such as ">=1.2,<2", not {test!r}') from None
        conditions[path] = tests
    return conditions


def kind_of(path: Path) -> Any:
    """The type of the fact at a path. Raises `InputError` if there is no such fact."""
    roots = {name: field_kinds(Snapshot)[name] for name in _PLAIN_ROOTS}
    roots |= {"packages": dict[str, Package], "gpu": Gpu, "model": Model, "require": str}
    choices: Optional[dict[str, Any]] = roots
    kind: Any = None
    for depth, word in enumerate(path):
        if choices is not None and word not in choices:
            raise InputError(f"unknown key {'.'.join(path[: depth + 1])}{suggestion(word, choices)}")
        kind = get_args(kind)[1] if choices is None else choices[word]
        kind = get_args(kind)[0] if get_origin(kind) is Union else kind
        if hasattr(kind, "__dataclass_fields__"):
            choices = {**field_kinds(kind), **({"installed": bool} if kind is Package else {})}
        else:
            choices = None if get_origin(kind) is dict else {}
    if choices != {}:
        raise InputError(f"{'.'.join(path)} is not a single fact; add a key such as .{next(iter(choices or ['NAME']))}")
    return kind


def bindings(snapshot: Snapshot, paths: Iterable[Path]) -> Iterator[Binding]:
    """Each way to choose one card, one model and one member of each family that the paths name."""
    choices: dict[Path, list[Any]] = {}
    for path in paths:
        if path[0] == "packages":
            choices[path[:2]] = [*members(snapshot, path[1])] or [_ABSENT if snapshot.all_packages else None]
        elif path[0] in ("gpu", "model"):
            choices[path[:1]] = [*((snapshot.gpu or ()) if path[0] == "gpu" else snapshot.models)] or [None]
    for chosen in itertools.product(*choices.values()):
        yield dict(zip(choices, chosen))


class Facts(Record):
    snapshot: Snapshot
    require: tuple[str, ...]
    binding: Binding

    def value(self, path: Path) -> Any:
        if path[0] == "require":
            return self.require
        if path[0] == "env":
            return self.snapshot.env.get(path[1], "")
        size = 2 if path[0] == "packages" else 1
        value = self.binding[path[:size]] if path[:size] in self.binding else getattr(self.snapshot, path[0])
        if path[0] == "packages" and path[2] == "installed":
            return None if value is None else value is not _ABSENT
        for word in path[size:]:
            if value is None or value is _ABSENT:
                break
            value = value.get(word, _ABSENT) if isinstance(value, dict) else getattr(value, word)
        return value

    def hold(self, conditions: Conditions) -> Optional[bool]:
        answers = {self._holds(path, tests) for path, tests in conditions.items()}
        return False if False in answers else None if None in answers else True

    def _holds(self, path: Path, tests: list[Any]) -> Optional[bool]:
        package = self.binding.get(path[:2])
        if isinstance(package, Package) and path[2:] == ("version",):
            answers = {package_satisfies(package, test) for test in tests}
        else:
            answers = {_passes(self.value(path), test) for test in tests}
        return True if True in answers else None if None in answers else False


def _passes(fact: Any, test: Union[str, bool]) -> Optional[bool]:
    if fact is None:
        return None
    if fact is _ABSENT:
        return False
    if isinstance(test, bool):
        return bool(fact) == test
    if test.startswith(_COMPARISONS):
        return satisfies(str(fact), test)
    values = fact if isinstance(fact, tuple) else (fact,)
    found = any(fnmatchcase(str(value).lower(), test.removeprefix("!").lower()) for value in values)
    return found != test.startswith("!")
