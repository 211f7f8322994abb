"""What a statement may do, read off its syntax. It stands in for a statement that is put off or left out."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional, Union

from envcheck._python.outline.pieces import Definition

# The ways in which control can leave a statement, as bits. With none of them, it raises.
NEXT, RETURN, BREAK, CONTINUE = 1, 2, 4, 8

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, Definition)
_HOLD_NO_JUMP = (ast.expr, ast.Assign, ast.AnnAssign, ast.Expr, ast.For, ast.AsyncFor, ast.While, *DEFINITIONS)
_NAMED_TARGETS = ("MatchAs", "MatchStar", "MatchMapping", "ExceptHandler")
_READ_ONLY_METHODS = frozenset(["get", "items", "keys", "values", "copy", "index", "count", "format", "join"])


class Effects(NamedTuple):
    bound: tuple[str, ...]
    changed: tuple[str, ...]  # Names of objects that it assigns into, calls a method of, or passes to a call.
    passed: tuple[str, ...]  # Those of them that it passes to a call.
    grown: tuple[str, ...]  # Those of them that it only appends to.
    results: tuple[Optional[ast.expr], ...]  # What it returns or yields.
    flow: int
    words: frozenset[str] = frozenset()  # Its variables and attributes, and the keywords import and raise.


def effects_of(node: ast.AST) -> Effects:
    if isinstance(node, DEFINITIONS):
        return Effects((node.name,), (), (), (), (), NEXT)
    if "effects" not in node.__dict__:
        node.__dict__["effects"] = _effects(node)
    effects: Effects = node.__dict__["effects"]
    return effects


def _effects(root: ast.AST) -> Effects:
    bound: list[str] = []
    changed: list[ast.expr] = []
    results: list[Optional[ast.expr]] = []
    words = set()
    for node in own_nodes(root):
        if isinstance(node, ast.Name):
            words.add(node.id)
            bound += [] if isinstance(node.ctx, ast.Load) else [node.id]
        elif isinstance(node, (ast.Attribute, ast.Subscript)):
            words.add(last_name(node))
            changed += [] if isinstance(node.ctx, ast.Load) else [node]
        elif isinstance(node, ast.Call):
            changed += (argument for argument in node.args if isinstance(argument, ast.Name))
            changed += (each.value for each in node.keywords if each.arg and isinstance(each.value, ast.Name))
            if isinstance(node.func, ast.Attribute) and node.func.attr not in _READ_ONLY_METHODS:
                changed.append(node.func)
        elif isinstance(node, (ast.alias, ast.Raise)):
            words.add("raise" if isinstance(node, ast.Raise) else "import")
            bound += [node.asname or node.name.partition(".")[0]] if isinstance(node, ast.alias) else []
        elif isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom)):
            results.append(node.value if isinstance(node, ast.Return) else node)
        elif isinstance(node, DEFINITIONS) or type(node).__name__ in _NAMED_TARGETS:
            bound += filter(None, [getattr(node, "name", None), getattr(node, "rest", None)])
    flow = (0 if isinstance(root, ast.Return) else NEXT) | (RETURN if results else 0) | _jumps(root)
    roots = dict.fromkeys(filter(None, map(root_name, changed)))
    passed = tuple(each.id for each in changed if isinstance(each, ast.Name))
    adds = [n for n in changed if last_name(n) in ("append", "extend") and type(getattr(n, "value", 0)) is ast.Name]
    grown = tuple(roots.keys() - {root_name(each) for each in changed if each not in adds})
    return Effects(tuple(dict.fromkeys(bound)), tuple(roots), passed, grown, tuple(results), flow, frozenset(words))


def _jumps(node: ast.AST) -> int:
    if isinstance(node, (ast.Break, ast.Continue)):
        return BREAK if isinstance(node, ast.Break) else CONTINUE
    flow = 0
    for child in () if isinstance(node, _HOLD_NO_JUMP) else ast.iter_child_nodes(node):
        flow |= _jumps(child)
    return flow


def own_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """The nodes under the root that run with it, so not those inside functions and classes that it defines."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if node is root or not isinstance(node, (*DEFINITIONS, ast.Lambda)):
            pending += children(node)


def children(node: ast.AST) -> list[ast.AST]:
    """Quicker than ast.iter_child_nodes, and without the marks of loads and stores."""
    found: list[ast.AST] = []
    for name in () if type(node) in (ast.Name, ast.Constant) else node._fields:
        if type(child := getattr(node, name, None)) is list:
            found += (each for each in child if isinstance(each, ast.AST))
        elif name != "ctx" and isinstance(child, ast.AST):
            found.append(child)
    return found


def root_name(node: ast.expr) -> Optional[str]:
    """The `a` of `a.b[c].d`."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def last_name(node: Optional[ast.expr]) -> str:
    """The `c` of `a.b.c` or of `a.b.c(d)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def only_raises(body: Sequence[ast.stmt]) -> bool:
    """Whether a block always ends in an error. An exit may be none, so it is left to be followed."""
    if not body or any(effects_of(statement).flow != NEXT for statement in body):
        return False
    last = body[-1]
    if isinstance(last, ast.If):
        return only_raises(last.body) and only_raises(last.orelse)
    return isinstance(last, ast.Raise) and "Exit" not in last_name(last.exc)


def goes_through_data(loop: Union[ast.For, ast.AsyncFor, ast.While]) -> bool:
    """Such a loop counts as run. `while not ready()` waits and `while size > limit` trims: most runs enter neither."""
    if not isinstance(loop, ast.While):
        return not _is_optional(loop.iter)
    is_counting = isinstance(loop.test, ast.Compare) and isinstance(loop.test.ops[0], (ast.Lt, ast.LtE))
    return is_counting or not isinstance(loop.test, (ast.UnaryOp, ast.Compare))


def _is_optional(items: ast.expr) -> bool:
    """A list among settings or results, as `config.callbacks` or `adapters or []`, is often empty."""
    if not isinstance(items, ast.Call):
        is_field = isinstance(items, (ast.Attribute, ast.Subscript)) and root_name(items) not in ("self", "sys")
        return is_field or isinstance(items, (ast.BoolOp, ast.IfExp))
    if isinstance(items.func, ast.Attribute) and items.func.attr in ("items", "keys", "values", "split"):
        return _is_optional(items.func.value)
    if last_name(items) in ("enumerate", "list", "reversed", "sorted", "zip"):
        return any(map(_is_optional, items.args))
    return last_name(items) in ("filter", "get", "getattr")
