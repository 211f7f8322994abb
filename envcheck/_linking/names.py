"""Whether a module has a name: yes, no, or None where only running it would tell."""

from __future__ import annotations

import ast
import functools
import re
import warnings
from collections.abc import Callable, Iterator

from envcheck._linking.modules import Finder, Module, absolute
from envcheck._linking.outline import plain_bindings
from envcheck._linking.sources import Sources
from envcheck._rules.loading import known_names
from envcheck._rules.tables import rows
from envcheck._rules.versions import satisfies
from envcheck._system import System

_LARGEST_PARSED = 2 << 20
_MOST_TRIES = 60
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def parse(source: bytes | str | None) -> ast.Module | None:
    """None for what this Python cannot parse, which the checked one perhaps can."""
    if source is None or len(source) > _LARGEST_PARSED:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def parse_start(source: bytes) -> ast.Module | None:
    """The statements above the first that this Python cannot parse."""
    starts = [match.start() for match in re.finditer(rb"\n(?=[A-Za-z_@])(?!el|except|finally)", source)]
    return next(filter(None, (parse(source[:end]) for end in reversed(starts[:_MOST_TRIES]))), None)


class Names:
    def __init__(
        self, system: System, finder: Finder, sources: Sources, version_of: Callable[[Module, str], str | None]
    ) -> None:
        self._system = system
        self._finder = finder
        self._sources = sources
        self._version_of = version_of
        self._answers: dict[tuple[str, str], bool | None] = {}
        self._plain: dict[str, frozenset[str]] = {}

    def has(self, module: Module, name: str) -> bool | None:
        key = (module.name, name)
        if key not in self._answers:
            self._answers[key] = False  # Star imports can form a circle.
            self._answers[key] = self._has(module, name)
        return self._answers[key]

    def is_submodule(self, module: Module, name: str) -> bool:
        """Whether the attribute is the submodule, and not a function that took its name."""
        if not module.folders or not self._finder.find(f"{module.name}.{name}"):
            return False
        return module.kind == "namespace" or (module.kind == "source" and not self._plainly_binds(module, name, set()))

    def _has(self, module: Module, name: str) -> bool | None:
        if row := known_names().get((module.name, name)):
            return satisfies(self._version_of(module, row.package), row.exist_in)
        if module.kind == "opaque":
            return True if module.path or module.name in self._finder.interpreter.built_in else None
        if module.folders and self._finder.may_hold(module, name) and self._finder.find(f"{module.name}.{name}"):
            return True
        if module.kind == "extension" or name.startswith("__"):
            return None
        if module.kind == "namespace":
            return False
        return True if name in self._plain_names(module) else self._has_indirectly(module, name)

    def _has_indirectly(self, module: Module, name: str) -> bool | None:
        facts = self._sources.other_bindings(module)
        if f" {name} " in f" {facts['names']} ":
            return True
        if facts["dynamic"]:
            return None
        if self._plainly_binds(module, name, set()):
            return True
        for source in self._stars(module, name):
            if source and source.kind == "extension" and not self._memo(_may_spell, source, name):
                continue
            if (answer := self.has(source, name) if source else None) is not False:
                return answer
        return None if self._memo(_may_bind, module, name) else False

    def _memo(self, question: Callable[[System, str, str], bool], module: Module, name: str) -> bool:
        return self._system.memo(
            f"{question.__name__} {name}", module.path, lambda: question(self._system, module.path, name)
        )

    def _plainly_binds(self, module: Module | None, name: str, seen: set[str]) -> bool:
        if module is None or module.kind != "source" or module.name in seen:
            return False
        seen.add(module.name)
        stars = self._stars(module, name)
        return name in self._plain_names(module) or any(self._plainly_binds(star, name, seen) for star in stars)

    def _stars(self, module: Module, name: str) -> Iterator[Module | None]:
        """The modules that it imports everything from, but for those whose `__all__` leaves the name out."""
        for target in self._sources.plain_bindings(module)["stars"]:
            source = self._finder.find(absolute(target, module) or "?")
            exported = self._sources.plain_bindings(source)["all"] if source and source.kind == "source" else None
            if exported is None or name in exported:
                yield source

    def _plain_names(self, module: Module) -> frozenset[str]:
        if module.name not in self._plain:
            self._plain[module.name] = frozenset(self._sources.plain_bindings(module)["names"].split())
        return self._plain[module.name]


def _may_spell(system: System, path: str, name: str) -> bool:
    """Cython keeps each name that a module defines as plain text, unless it has compressed its strings."""
    data = system.read(path) or b""
    is_plain = all(text in data for text in (b"\0__test__\0", b"\0__main__\0", b"\0cline_in_traceback\0"))
    return not is_plain or b"%b\0" % name.encode() in data


def _may_bind(system: System, path: str, name: str) -> bool:
    """The exact answer for one file: does any statement, or its __getattr__, stand a chance of supplying the name?"""
    source = system.read(path)
    if source is not None and not re.search(rb"\b(?:%b|__getattr__)\b|import[\s\\]*\*" % name.encode(), source):
        return False
    names = _possible_names(source)
    return names is None or name in names


@functools.lru_cache(maxsize=4)
def _possible_names(source: bytes | None) -> set[str] | None:
    """None if there is no telling."""
    if source is None or (tree := parse(source)) is None:
        return None
    nodes = list(_module_level(tree))
    names = {name for node in nodes for name in _bound_by(node)}
    names.update(name.decode() for line in re.findall(rb"global (.+)", source) for name in re.findall(rb"\w+", line))
    stars = sum(isinstance(node, ast.alias) and node.name == "*" for node in nodes)
    if stars > len(plain_bindings(source, "")["stars"]):
        return None
    if "__getattr__" not in names:
        return names
    if not _getattr_is_closed(tree, source):
        return None
    spelled = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return names | (spelled - set(_withdrawn(tree)))


def _module_level(node: ast.AST) -> Iterator[ast.AST]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)):
            pending.extend(ast.iter_child_nodes(node))


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    return [node.name] if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) else []


def _getattr_is_closed(tree: ast.Module, source: bytes) -> bool:
    """Whether the module's __getattr__ serves only names that this file spells out."""
    if any(call.encode() in source for call in rows("names", "closed_getattr", str)):
        return True
    functions = [node for node in ast.walk(tree) if isinstance(node, _FUNCTIONS) and node.name == "__getattr__"]
    functions = [function for function in functions if len(function.args.args) == 1]
    imported = {name for node in ast.walk(tree) if isinstance(node, ast.alias) for name in _bound_by(node)}
    return bool(functions) and all(_serves_listed(f.body, f.args.args[0].arg, imported) for f in functions)


def _serves_listed(body: list[ast.stmt], parameter: str, imported: set[str]) -> bool:
    for statement in body:
        test = statement.test if isinstance(statement, ast.If) else None
        if isinstance(statement, ast.If) and isinstance(test, ast.Compare) and ast.unparse(test.left) == parameter:
            local = not imported & {node.id for node in ast.walk(test) if isinstance(node, ast.Name)}
            if local and isinstance(test.ops[0], ast.NotIn) and isinstance(statement.body[-1], ast.Raise):
                return True
            if (
                local
                and isinstance(test.ops[0], (ast.In, ast.Eq))
                and _serves_listed(statement.orelse, parameter, imported)
            ):
                continue
        if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            return False
    return True


def _withdrawn(tree: ast.Module) -> Iterator[str]:
    """A table of deprecations marks a name that is gone for good as (message, None)."""
    for table in (node for node in ast.walk(tree) if isinstance(node, ast.Dict)):
        for key, value in zip(table.keys, table.values):
            is_pair = isinstance(value, ast.Tuple) and len(value.elts) == 2
            if isinstance(key, ast.Constant) and is_pair and ast.unparse(value).endswith(", None)"):
                yield str(key.value)
