"""Items and methods of texts, tuples, lists, sets and dicts."""

from __future__ import annotations

import functools
import re
from collections import OrderedDict
from pathlib import Path, PurePath

from packaging.version import Version

from envcheck._python import lattice
from envcheck._python import values as v
from envcheck._python.failure import Failure
from envcheck._python.lattice import concatenate, is_constant, is_key, join, may_be_unbound, options_of
from envcheck._python.lookup import Lookup
from envcheck._python.machine import Doubt, Machine
from envcheck._python.unseen import Unseen
from envcheck._python.values import MORE, UNBOUND, UNKNOWN, Value
from envcheck._rules import rows

_GENERIC = re.compile(r"typing|collections")
_SET_OPERATIONS = ("union", "difference", "intersection", "issubset", "isdisjoint")
_PROPERTIES: dict[type, tuple[str, ...]] = {
    Version: ("base_version", "public", "release", "major", "minor", "micro", "is_prerelease", "is_devrelease"),
    PurePath: ("parent", "name", "stem", "suffix", "parts"),
}
_VERSION_FIELDS = ("major", "minor", "micro")
_VIEWS = ("items", "keys", "values")


class Containers:
    def __init__(self, machine: Machine, unseen: Unseen, lookup: Lookup) -> None:
        self._machine, self._heap, self._unseen = machine, machine.heap, unseen
        self._variables, self._attributes = lookup.variables, lookup.attributes

    def items_of(self, value: Value) -> tuple[Value, ...]:
        """What iterating gives, with MORE last unless that is all."""
        if isinstance(value, (tuple, v.Collection)):
            return value if isinstance(value, tuple) else value.items
        if type(value) is str:
            return tuple(value)
        if isinstance(value, v.Dict):
            return _view(value, "keys")
        if isinstance(value, v.Class) and value.members is not None:
            return value.members
        if isinstance(value, v.Instance) and isinstance(parts := value.attributes.get(v.PARTS), tuple):
            return concatenate(parts, (MORE,))
        if isinstance(value, v.Suspended):
            value.resume()
        elif isinstance(value, v.Instance) and isinstance(value.cls, v.Opaque):
            self._unseen.forget(value, "path")  # An open file is no longer at its start.
        self._machine.may_raise()
        return (MORE,)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, (str, PurePath)) and hasattr(owner, name) and name in rows("calls", "text_methods", str):
            return v.Builtin(functools.partial(self._text_method, owner, name))
        if isinstance(owner, v.Array) and name in rows("calls", "array_methods", str):
            self._machine.may_raise()
            return v.Builtin(lambda _: v.Array.ANY if name == "astype" else owner)
        if isinstance(owner, (v.Dict, v.Collection)) and name == "copy":
            return v.Builtin(lambda _: self.copy(owner))
        if isinstance(owner, v.Dict) and hasattr(OrderedDict, name):
            changed = None if name in ("get", *_VIEWS) else owner
            return v.Builtin(functools.partial(self._dict_method, owner, name), changed)
        if isinstance(owner, v.Collection) and hasattr(owner.kind, name):
            return v.Builtin(functools.partial(self._collection_method, owner, name), owner)
        if type(owner) is tuple and name in _VERSION_FIELDS and len(owner) == 5:
            return owner[_VERSION_FIELDS.index(name)]  # Of sys.version_info.
        if any(isinstance(owner, kind) and name in names for kind, names in _PROPERTIES.items()):
            value: Value = getattr(owner, name)
            return value
        if isinstance(owner, PurePath) and name == "parents":
            return tuple(owner.parents)
        if isinstance(owner, PurePath) and callable(getattr(Path, name, None)):
            return v.Partial(v.Opaque(f"pathlib.Path.{name}"), v.Arguments((owner,)))
        return self._machine.may_raise()

    def _text_method(self, owner: str | PurePath, name: str, arguments: v.Arguments) -> Value:
        text = str(owner)
        given = [each.items if isinstance(each, v.Collection) else each for each in arguments.positional]
        keywords = {str(key): value for key, value in arguments.keywords.items()}
        if not all(map(is_constant, (*given, *keywords.values()))) or MORE in arguments.keywords:
            filled = tuple(given) if "{}" in text else ()
            return lattice.formatted(text, r"\{[^{}]*\}", filled) if name == "format" else UNKNOWN
        is_large = name in ("replace", "join") and len(text) * len(str(given)) > 100 * lattice.LONGEST
        if is_large or (name == "format" and (lattice.WIDE_FORMAT.search(text) or "._" in text)):
            return UNKNOWN
        try:
            result: Value | list[str] = getattr(text if isinstance(owner, str) else owner, name)(*given, **keywords)
        except (TypeError, ValueError, LookupError, AttributeError):
            return self._machine.may_raise()
        return self._heap.new_list(result) if isinstance(result, list) else lattice.bounded(result)

    def _collection_method(self, collection: v.Collection, name: str, arguments: v.Arguments) -> Value:
        items, first = collection.items, arguments.get(0)
        if name in ("append", "add", "extend", "update"):
            collection.is_selection |= self._machine.context.doubt == Doubt.BRANCH
            added = (first,) if name in ("append", "add") else self.items_of(first)
            self._heap.set_items(collection, concatenate(items, added))
            return None
        if name == "insert" and type(first) is int and 0 <= first < len(items):
            self._heap.set_items(collection, (*items[:first], arguments.get(1), *items[first:]))
            return None
        if name in _SET_OPERATIONS and len(arguments.positional) == 1:
            return self.set_operation(items, name, self.items_of(first))
        if name not in ("index", "count"):
            self._unseen.escape((collection, arguments.positional))
        return self._machine.may_raise()

    def set_operation(self, items: tuple[Value, ...], name: str, others: tuple[Value, ...]) -> Value:
        if not is_constant((items, others)):
            return UNKNOWN
        result: bool | set[Value] = getattr(set(items), name)(others)
        return result if isinstance(result, bool) else self._heap.new_list(sorted(result, key=repr), set)

    def _dict_method(self, table: v.Dict, name: str, arguments: v.Arguments) -> Value:
        if name in _VIEWS:
            return _view(table, name)
        if name == "update":
            self.update(table, arguments)
            return None
        if name not in ("get", "pop", "setdefault"):
            self._unseen.escape(table)
            return self._machine.may_raise()
        key, default = arguments.get(0), arguments.get(1, "default", UNBOUND if name == "pop" else None)
        value = join(default if option is UNBOUND else option for option in options_of(self._lookup(table, key)))
        if value is UNBOUND:
            raise Failure("KeyError")
        if name != "get":
            self.set_item(table, key, UNBOUND if name == "pop" else value)
        return self._variables.assume_bound(value)

    def copy(self, value: Value, *, is_deep: bool = False) -> Value:
        """Of a deep copy, only the constants at the first level are known."""
        if isinstance(value, v.Dict) and not value.owner:
            return self._heap.new_dict((key, _copied(item) if is_deep else item) for key, item in value.entries.items())
        if isinstance(value, v.Collection):
            return self._heap.new_list(map(_copied, value.items) if is_deep else value.items, value.kind)
        return _copied(value)

    def as_dict(self, arguments: v.Arguments) -> v.Dict:
        self.update(made := self._heap.new_dict(), arguments)
        return made

    def update(self, table: v.Dict, arguments: v.Arguments) -> None:
        source = arguments.get(0, default=())
        if isinstance(source, v.Dict) and not source.owner:
            pairs = list(source.entries.items())
        else:
            items = (self.items_of(item) if item is not MORE else () for item in self.items_of(source))
            pairs = [(pair[0], pair[1]) if len(pair) == 2 and MORE not in pair else (MORE, UNKNOWN) for pair in items]
        for key, value in (*pairs, *arguments.keywords.items()):
            old = table.entries.get(key, UNBOUND) if is_key(key) and may_be_unbound(value) else UNBOUND
            self.set_item(table, key, value if old is UNBOUND else join([old, self._variables.assume_bound(value)]))

    def _lookup(self, table: v.Dict, key: Value) -> Value:
        if lattice.contains(table, key) is False:
            return UNBOUND
        # Code that was not followed may have set an instance's attributes.
        is_known = is_key(key) and key in table.entries and not isinstance(table.owner, v.Instance)
        return self._machine.force(table.entries[key]) if is_known else v.MAYBE

    def item(self, container: Value, key: Value) -> Value:
        if isinstance(container, v.Dict):
            if (value := self._lookup(container, key)) is UNBOUND:
                raise Failure("KeyError")
            return self._variables.assume_bound(value)
        if isinstance(container, (v.Class, v.Opaque)):
            # To subscript a generic class gives that class, for all that matters here.
            is_generic = not container.metaclass if isinstance(container, v.Class) else _GENERIC.match(container.name)
            return container if is_generic else self._machine.may_raise()
        if isinstance(container, v.Array) and slice in map(type, key if type(key) is tuple else (key,)):
            return container
        if isinstance(container, v.Instance):
            given = v.Arguments((UNKNOWN if type(key) is slice else key,))
            return self._attributes.call_special(container, "__getitem__", given)
        if isinstance(container, v.Collection) and container.kind is list:
            value = self.item(container.items, key)
            return self._heap.new_list(value) if type(key) is slice and type(value) is tuple else value
        if not isinstance(container, (str, tuple)) or not isinstance(key, (int, slice)):
            return self._machine.may_raise()
        if isinstance(container, tuple) and v.is_open_ended(container):
            is_known = isinstance(key, int) and 0 <= key < len(container) - 1
            return container[key] if is_known else self._machine.may_raise()
        try:
            return container[key]
        except (IndexError, ValueError):
            return self._machine.may_raise()

    def set_item(self, container: Value, key: Value, value: Value) -> None:
        """UNBOUND as the value deletes the item."""
        self._unseen.escape(tuple(each for each in options_of(container) if v.PARTS in getattr(each, "attributes", ())))
        items = list(container.items) if isinstance(container, v.Collection) and value is not UNBOUND else []
        if isinstance(container, v.Collection) and type(key) is int and MORE not in items and abs(key) < len(items):
            items[key] = value
            self._heap.set_items(container, tuple(items))
        elif not isinstance(container, v.Dict):
            changed = (each for each in options_of(container) if isinstance(each, (v.Collection, v.Dict)))
            self._unseen.escape((*changed, value), 1)
        elif container.owner and not (isinstance(key, str) and container.owner is self._machine.scope.module):
            self._attributes.set(container.owner, key, value)
        elif is_key(key):
            self._heap.write(container.entries, key, value)
        elif key is MORE:
            for known, old in list(container.entries.items()):
                self._heap.write(container.entries, known, join([old, UNKNOWN]))
            self._heap.write(container.entries, MORE, UNKNOWN)
        else:
            self._unseen.escape(container, 0)


def _copied(value: Value) -> Value:
    return value if is_key(value) or value is MORE else v.MAYBE if may_be_unbound(value) else UNKNOWN


def _view(table: v.Dict, name: str) -> tuple[Value, ...]:
    pairs = () if table.owner else table.entries.items()
    known = ((key, item) for key, item in pairs if key is not MORE and not may_be_unbound(item))
    sure = [key if name == "keys" else item if name == "values" else (key, item) for key, item in known]
    return tuple(sure) if len(sure) == len(table.entries) and not table.owner else (*sure, MORE)
