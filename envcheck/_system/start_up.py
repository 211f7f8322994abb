"""What the `site` module does to sys.path when Python starts, worked out without running any start-up code.

Layered environments, such as those of `uv run --with`, name their other layers in a .pth line or in sitecustomize.
Such a call is followed where its argument is spelled out.
"""

import ast
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Optional, Union

from envcheck._system import System


class StartUp:
    def __init__(self, system: System, path: Iterable[str], prefix: str, sites: Iterable[str]) -> None:
        self._system, self._prefix = system, prefix
        self._sites: set[str] = set()
        self.path = list(path)
        self.lines: list[str] = []  # The statements that .pth and .start files make Python run.
        self.unread: list[str] = []  # The files that add a site-packages folder which only running them would name.
        for folder in sites:
            self._add_site(folder)

    def _add_site(self, folder: str) -> None:
        """As site.addsitedir."""
        folder = self._system.abspath(folder)
        if folder in self._sites:
            return
        self._sites.add(folder)
        self.path.append(folder)
        for file, line in self._lines(folder, ".pth"):
            if line.startswith(("import ", "import\t")):
                self.lines.append(line)
                self._follow(line, file, {"sitedir": folder})
                for module in re.findall(r"\bimport\s+([\w.]+)", line):
                    self._import(module, [folder], is_strict=True)
            elif self._system.exists(entry := self._system.abspath(os.path.join(folder, line))):
                self.path.append(entry)
        # From Python 3.15 on, each line of a .start file names a function to call, as module:function.
        self.lines += [f"import {line.partition(':')[0].strip()}" for _, line in self._lines(folder, ".start")]

    def customize(self, module: str) -> None:
        """As importing sitecustomize or usercustomize."""
        self._import(module, self.path, is_strict=False)

    def _import(self, module: str, folders: list[str], *, is_strict: bool) -> None:
        stems = [os.path.join(folder, *module.split(".")) for folder in folders]
        for file in (stem + ending for stem in stems for ending in (f"{os.sep}__init__.py", ".py")):
            if (source := self._system.text(file)) is not None:
                return self._follow(source, file, {"__file__": file}, is_strict=is_strict)
        return None

    def _lines(self, folder: str, suffix: str) -> Iterator[tuple[str, str]]:
        for name in self._system.list(folder):
            if name.endswith(suffix) and not name.startswith("."):
                file = os.path.join(folder, name)
                lines = map(str.rstrip, (self._system.text(file) or "").splitlines())
                yield from ((file, line) for line in lines if line and not line.startswith("#") and "\0" not in line)

    def _follow(self, source: str, file: str, variables: dict[str, str], *, is_strict: bool = False) -> None:
        """Unless `is_strict`, an unknown entry of sys.path is passed over: the sitecustomize of Homebrew has some."""
        if "addsitedir" not in source and "sys.path" not in source:
            return
        for node in _assignments_and_calls(source):
            if isinstance(node, ast.Assign):
                value = self._text(node.value, variables)
                for name in (target.id for target in node.targets if isinstance(target, ast.Name)):
                    variables.pop(name, None)
                    variables.update({name: value} if value else {})
            elif isinstance(node, ast.Call) and _last_name(node.func) == "addsitedir" and node.args:
                if folder := self._text(node.args[0], variables):
                    self._add_site(folder)
                else:
                    self.unread.append(file)
            else:
                for entry, is_first in _added_to_path(node):
                    if not (folder := self._text(entry, variables)):
                        self.unread += [file] * is_strict
                    elif not is_strict or self._system.exists(self._system.abspath(folder)):
                        self.path.insert(0 if is_first else len(self.path), self._system.abspath(folder))

    def _text(self, node: ast.expr, variables: dict[str, str]) -> Optional[str]:
        """The value of a literal path, or of one that os.path's functions make from literals."""
        if isinstance(node, ast.Constant) and isinstance(node.value, (str, bytes)):
            return os.fsdecode(node.value).partition("\0")[0]
        if isinstance(node, ast.Name):
            return variables.get(node.id)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and not isinstance(node.left, ast.BinOp):
            left, right = self._text(node.left, variables), self._text(node.right, variables)
            return left and right and left + right
        if not isinstance(node, ast.Call):
            return self._prefix if isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.prefix" else None
        functions: dict[str, Callable[[str], str]] = {"fsdecode": str, "dirname": os.path.dirname}
        functions |= {name: getattr(self._system, name) for name in ("abspath", "realpath", "expanduser")}
        name = _last_name(node.func)
        parts = [part for argument in node.args if (part := self._text(argument, variables))]
        if not parts or len(parts) < len(node.args):
            return None
        if name == "join":
            return os.path.join(parts[0], *parts[1:])
        return functions[name](parts[0]) if name in functions else None


def _assignments_and_calls(source: str) -> list[Union[ast.Assign, ast.AugAssign, ast.Call]]:
    """In the order of the source. A condition around a call is taken to hold."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    nodes = [node for node in ast.walk(tree) if isinstance(node, (ast.Assign, ast.AugAssign, ast.Call))]
    return sorted(nodes, key=lambda node: (node.lineno, node.col_offset))


def _added_to_path(node: Union[ast.AugAssign, ast.Call]) -> list[tuple[ast.expr, bool]]:
    """Each entry that it adds to sys.path, and whether that goes first."""
    changed, given = (node.func, node.args) if isinstance(node, ast.Call) else (node.target, [node.value])
    how = ast.unparse(changed) if given and _last_name(changed) in ("append", "insert", "extend", "path") else ""
    if how in ("sys.path", "sys.path.extend"):
        return [(each, False) for each in getattr(given[0], "elts", given)]
    is_first = how == "sys.path.insert" and ast.unparse(given[0]) in ("0", "1")
    return [(given[-1], is_first)] if how in ("sys.path.append", "sys.path.insert") else []


def _last_name(function: ast.expr) -> str:
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")
