"""All that checked code can change, with a journal that undoes a branch so that the next starts as it did."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Optional, Union

from envcheck._python.lattice import is_constant, join
from envcheck._python.values import MORE, UNBOUND, Class, Collection, Dict, Instance, Opaque, Store, Value

# By the identity of a store and a key: the store, the key and a value.
Writes = dict[tuple[int, Value], tuple[Store, Value, Value]]


class Heap:
    def __init__(self) -> None:
        self.branch = 0  # The innermost open branch; 0 outside any.
        self._count = 0
        self._replaced: Writes = {}
        self._outer: list[tuple[int, Writes]] = []

    def store(self, entries: Iterable[tuple[Value, Value]] = ()) -> Store:
        return Store(self.branch, entries)

    def new_list(self, items: Iterable[Value], kind: type = list) -> Collection:
        self.set_items(made := Collection(kind, self.store()), tuple(items))
        return made

    def new_dict(self, entries: Iterable[tuple[Value, Value]] = ()) -> Dict:
        return Dict(self.store(entries))

    def new_instance(self, cls: Union[Class, Opaque], *, is_exact: bool = True, **attributes: Value) -> Instance:
        return Instance(cls, self.store(attributes.items()), is_exact)

    def set_items(self, collection: Collection, items: tuple[Value, ...]) -> None:
        if collection.kind is set:
            items = tuple(dict.fromkeys(items)) if is_constant(items) else (*filter(is_constant, items), MORE)
        self.write(collection.cell, "items", items)

    def write(self, store: Store, key: Value, value: Value) -> None:
        if store.born < self.branch:
            self._replaced.setdefault((id(store), key), (store, key, store.get(key, UNBOUND)))
        _put(store, key, value)

    def begin(self, *, is_permanent: bool = False) -> None:
        """Open a branch. What a permanent one writes is never undone: an import happens once, whoever asks for it."""
        self._outer.append((self.branch, self._replaced))
        self._count += 1
        self.branch, self._replaced = 0 if is_permanent else self._count, {}

    def roll_back(self) -> Writes:
        """Close the branch, undo it, and return what it wrote."""
        writes = {place: (store, key, store.get(key, UNBOUND)) for place, (store, key, _) in self._replaced.items()}
        for store, key, old in self._replaced.values():
            _put(store, key, old)
        self.branch, self._replaced = self._outer.pop()
        return writes

    @contextlib.contextmanager
    def undone(self) -> Iterator[Writes]:
        """A branch that is undone at its end. What it wrote is then in the result."""
        self.begin()
        writes: Writes = {}
        try:
            yield writes
        finally:
            writes |= self.roll_back()

    def commit(self) -> None:
        """Close the branch, and keep what it wrote."""
        replaced = self._replaced
        self.branch, self._replaced = self._outer.pop()
        for place, entry in replaced.items():
            if entry[0].born < self.branch:
                self._replaced.setdefault(place, entry)

    def merge(self, branches: Sequence[tuple[Writes, Optional[Store]]]) -> None:
        """Give each place any value that some branch left it with.

        Beside its writes, a branch that has returned gives its function's variables. Writes to those no longer count.
        """
        places = {place: entry for writes, _ in branches for place, entry in writes.items()}
        for place, (store, key, _) in places.items():
            before = store.get(key, UNBOUND)
            values = [writes[place][2] if place in writes else before for writes, left in branches if left is not store]
            if values:
                self.write(store, key, values[0] if len(values) == 1 else join(values))


def _put(store: Store, key: Value, value: Value) -> None:
    if value is UNBOUND:
        store.pop(key, None)
    else:
        store[key] = value
