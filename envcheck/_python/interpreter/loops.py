"""Tells a loop over a program's data, which counts as run, from one that a sound run may never enter."""

from __future__ import annotations

import ast

from envcheck._python.outline.effects import last_name, root_name


def goes_through_data(loop: ast.For | ast.AsyncFor | ast.While) -> bool:
    """`while not ready()` waits, and `while size > limit` trims. Most runs enter neither."""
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
