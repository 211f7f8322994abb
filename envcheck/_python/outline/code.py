"""What a piece of code may do to objects other than its own variables, with all the functions that it defines."""

from __future__ import annotations

import ast
import re
from dataclasses import field
from typing import Any, Literal, NamedTuple

from envcheck._python.outline.effects import children, effects_of, last_name, root_name
from envcheck._record import Entity

SETTER = "a property's setter"
HANDED_ON = "**"  # As the name of a write: the namespace is only put where other code could write to it.
_OF_FUNCTIONS = ("__code__", "__defaults__", "__kwdefaults__")  # No module or class has these.
_FORM_OF_NAME = re.compile(r"\**\w[\w*]*")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_GROWING = ("append", "add", "extend", "insert", "update", "setdefault")
_SHRINKING = ("pop", "remove", "clear")
_READING = ("get", "items", "keys", "values", "copy", "pop", "clear")
# These functions only read a namespace that they are given.
_READERS = ("__import__", "eval", "dict", "list", "set", "tuple", "sorted", "len", "format_map", "update", "deepcopy")
_NAMESPACES = ("__dict__", "f_globals", "f_locals", "__globals__")

# How the written object is reached: as the module's own namespace, as a method's instance or class, from a variable of
# the module, or from a parameter or another value that may be anything.
Via = Literal["namespace", "self", "class", "global", "local"]


class Write(NamedTuple):
    name: str  # Of the attribute, with a * for each part that is worked out.
    target: ast.expr | None
    via: Via
    function: str  # Empty if it runs on import.
    line: int
    in_place: bool = False  # It changes the attribute's value, as `a.b.append(c)` does, and binds nothing.
    key: ast.expr | None = None  # The item that it then sets, the name for `setattr`, or a namespace's variable.
    replaces: bool = False  # It goes through the names that the target already has, and adds none.


class Code(Entity):
    writes: list[Write] = field(default_factory=list)
    callees: list[ast.expr] = field(default_factory=list)  # Decorators too.
    callees_on_import: list[ast.expr] = field(default_factory=list)
    words: set[str] = field(default_factory=set)
    values_on_import: set[str] = field(default_factory=set)  # The last names of what it may hand to other code.
    whole_on_import: set[str] = field(default_factory=set)  # Those of them of which it does not just read a member.
    strings: set[str] = field(default_factory=set)  # Keywords too, which a callee gets as texts.
    built: set[str] = field(default_factory=set)  # The forms of the names that it may put together, such as get_*.
    imported: set[str] = field(default_factory=set)
    mutated: set[str] = field(default_factory=set)  # The variables whose containers a function changes.
    shrunk: set[str] = field(default_factory=set)  # Those that a function may take from, or replace.
    stores: list[str] = field(default_factory=list)  # A variable for each time that it gets a value other than None.
    declared_global: set[str] = field(default_factory=set)

    @property
    def may_set_on_found_module(self) -> bool:
        """Whether it sets a computed name on anything but its own module and what it was handed."""
        targets = {ast.unparse(write.target) for write in self.writes if write.target and "*" in write.name}
        return any(each in self.stores or not each.isidentifier() for each in targets - {"sys.modules[__name__]"})


class _Function(Entity):
    name: str = ""
    receiver: tuple[str, Via] | None = None
    variables: set[str] = field(default_factory=set)
    outer: _Function | None = None

    def via(self, target: ast.expr) -> Via:
        inner = target.args[0] if isinstance(target, ast.Call) and last_name(target) == "type" and target.args else None
        inner = target.value if isinstance(target, ast.Attribute) and target.attr == "__class__" else inner
        subject = inner or target
        if isinstance(subject, ast.Call) and last_name(subject) == "super":
            return "self"
        if self.receiver and isinstance(subject, ast.Name) and subject.id == self.receiver[0]:
            return "class" if inner else self.receiver[1]
        if not is_dotted(target) or root_name(target) in self.variables:
            return "local"
        return self.outer.via(target) if self.outer else "global"


def code_of(node: ast.AST) -> Code:
    if "code" not in node.__dict__:
        node.__dict__["code"] = _Reader().read(node)
    code: Code = node.__dict__["code"]
    return code


def writes_namespace(statement: ast.stmt) -> bool:
    """Whether a statement of a module may bind names there that it does not spell out."""
    may_write = not effects_of(statement).words.isdisjoint(("globals", "vars", "locals", "exec"))
    return may_write and any(write.via == "namespace" for write in code_of(statement).writes)


class _Reader:
    def __init__(self) -> None:
        self._code = Code()
        self._writes: list[tuple[Write, _Function]] = []
        self._function = _Function()
        self._listed: set[tuple[str, str]] = set()  # The variable of each loop over `dir(owner)`, and that owner.
        self._passed: set[str] = set()  # The variables of which it does not just test or take an item.

    def read(self, root: ast.AST) -> Code:
        pending: list[tuple[ast.AST, ast.AST | None, ast.AST | None, _Function]] = [(root, None, None, self._function)]
        while pending:
            node, parent, grandparent, self._function = pending.pop()
            self._note(node, parent, grandparent)
            body: list[ast.AST] = []
            if isinstance(node, FUNCTIONS):
                body, inner = [*node.body] if isinstance(node.body, list) else [node.body], self._enter(node, parent)
                pending += ((each, node, parent, inner) for each in body)
            pending += ((each, node, parent, self._function) for each in children(node) if each not in body)
        # Which names are a function's own is known only once all of it has been read.
        wrappers = {(last_name(each.target), id(home)) for each, home in self._writes if each.name in _OF_FUNCTIONS}
        changing = self._passed | self._code.mutated | self._code.declared_global
        for write, function in self._writes:
            target, key = write.target, getattr(write.key, "id", "")
            if write.name == HANDED_ON and key in function.variables - changing:
                continue
            if target is None:
                self._code.writes.append(write)
            elif not (isinstance(target, ast.Name) and (target.id, id(function)) in wrappers):
                replaces = (key, getattr(target, "id", "")) in self._listed and self._code.stores.count(key) == 1
                self._code.writes.append(write._replace(via=function.via(target), replaces=replaces))
        return self._code

    def _enter(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, parent: ast.AST | None) -> _Function:
        name, marks = getattr(node, "name", "<lambda>"), set(map(last_name, getattr(node, "decorator_list", ())))
        parameters = [each.arg for each in children(node.args) if isinstance(each, ast.arg)]
        is_method = isinstance(parent, ast.ClassDef) or (parent is None and node.col_offset > 0)
        of_class = "classmethod" in marks or name in ("__new__", "__init_subclass__")
        outermost = self._function.name or (SETTER if "setter" in marks else name)
        inner = _Function(name if name == "__getattr__" else outermost, None, set(parameters), self._function)
        if is_method and parameters and "staticmethod" not in marks:
            inner.receiver = parameters[0], "class" if of_class else "self"
        return inner

    def _note(self, node: ast.AST, parent: ast.AST | None, grandparent: ast.AST | None) -> None:
        code = self._code
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and not isinstance(parent, ast.Expr):
                code.strings.add(node.value)
        elif isinstance(node, (ast.Name, ast.Attribute)):
            self._name(node, parent)
        elif isinstance(node, ast.Call):
            self._call(node)
        elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            self._change(node.value, node.slice, shrinks=isinstance(node.ctx, ast.Del))
        elif isinstance(node, ast.alias):
            code.words.update(node.name.replace("*", "import *").split("."))
            code.imported.add(f"{getattr(parent, 'module', None) or ''}.{node.name}".lstrip("."))
            self._bind(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.For) and isinstance(node.iter, ast.Call) and last_name(node.iter) == "dir":
            self._listed.update((last_name(node.target), ast.unparse(each)) for each in node.iter.args)
        elif isinstance(node, ast.Global):
            code.declared_global.update(node.names)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            code.words.add(node.name)
            self._bind(node.name)
            for decorator in node.decorator_list:
                self._callee(decorator.func if isinstance(decorator, ast.Call) else decorator)
        elif isinstance(node, ast.keyword) and node.arg:
            code.words.add(node.arg)
            code.strings.add(node.arg)
        if isinstance(node, (ast.JoinedStr, ast.BinOp, ast.Call)) and _FORM_OF_NAME.fullmatch(name_pattern(node)):
            code.built.add(name_pattern(node))
        if isinstance(node, (ast.Call, ast.Attribute)):
            self._namespace(node, parent, grandparent)

    def _bind(self, name: str) -> None:
        if self._function.name:
            self._function.variables.add(name)

    def _name(self, node: ast.Name | ast.Attribute, parent: ast.AST | None) -> None:
        code, name = self._code, last_name(node)
        code.words.add(name)
        if isinstance(node.ctx, ast.Load):
            self._passed.update(() if isinstance(parent, (ast.Compare, ast.Subscript)) else [name])
            if not (self._function.name or isinstance(parent, ast.ClassDef) or getattr(parent, "func", None) is node):
                code.values_on_import.add(name)
                code.whole_on_import.update([name] * getattr(parent, "attr", "__").startswith("__"))
        elif isinstance(node, ast.Attribute):
            if isinstance(node.ctx, ast.Store):
                self._write(name, node.value, node)
        else:
            self._bind(name)
            code.shrunk.update([name] if self._function.name else [])
            value = getattr(parent, "value", None)
            code.stores += [] if isinstance(value, ast.Constant) and value.value is None else [name]

    def _callee(self, callee: ast.expr) -> None:
        self._code.callees.append(callee)
        self._code.callees_on_import += [] if self._function.name else [callee]
        if last_name(callee) == "global_enum":
            self._write("*", None, callee, function="global_enum")

    def _call(self, node: ast.Call) -> None:
        callee, name, given = node.func, last_name(node), node.args
        self._callee(callee)
        if given[1:] and (name == "setattr" or (name == "__setattr__" and given[2:])):
            self._write(name_pattern(given[1]), given[0], node, key=given[1])
        elif name == "__setattr__" and isinstance(callee, ast.Attribute) and given:
            self._write(name_pattern(given[0]), callee.value, node)
        elif name == "exec" and isinstance(callee, ast.Name) and len(given) == 1:
            self._write("*", None, node)
        elif isinstance(callee, ast.Attribute) and name in (*_GROWING, *_SHRINKING):
            self._change(callee.value, None, shrinks=name in _SHRINKING)

    def _change(self, container: ast.expr, key: ast.expr | None, *, shrinks: bool) -> None:
        while isinstance(container, ast.Subscript):
            container = container.value
        if isinstance(container, ast.Attribute):
            self._write(container.attr, container.value, container, in_place=True, key=key)
        elif isinstance(container, ast.Name):
            self._code.mutated.add(container.id)
            self._code.shrunk.update([container.id] if shrinks else [])

    def _namespace(self, node: ast.Call | ast.Attribute, parent: ast.AST | None, grandparent: ast.AST | None) -> None:
        """Notes the names that may be set through `globals()`, `vars(a)`, `a.__dict__` and the like."""
        name, owner = last_name(node), None
        if isinstance(node, ast.Attribute) and name in _NAMESPACES:
            owner = node.value if name == "__dict__" else ast.Call(node, [], [])
        elif not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            return
        elif name == "vars" and node.args:
            owner = node.args[0]
        elif name != "globals" and (name not in ("locals", "vars") or self._function.name):
            return
        variables = getattr(parent, "targets", [getattr(parent, "target", None)])
        for pattern in _names_set_through(node, parent, grandparent):
            self._write(pattern, owner, node, key=variables[0] if self._function.name and not variables[1:] else None)

    def _write(self, name: str, target: ast.expr | None, place: ast.expr, **fields: Any) -> None:
        write = Write(name, target, "namespace", self._function.name, place.lineno)._replace(**fields)
        self._writes.append((write, self._function))


def _names_set_through(namespace: ast.expr, parent: ast.AST | None, grandparent: ast.AST | None) -> list[str]:
    if isinstance(parent, ast.Subscript):
        return [name_pattern(parent.slice)] if isinstance(parent.ctx, ast.Store) else []
    if isinstance(parent, ast.Attribute) and isinstance(grandparent, ast.Call) and parent.attr not in _READING:
        given = (key for each in grandparent.args for key in (each.keys if isinstance(each, ast.Dict) else [each]))
        names = [*(name_pattern(key) for key in given), *(each.arg or "*" for each in grandparent.keywords)]
        return names[:1] if parent.attr == "setdefault" else names
    is_read = (
        isinstance(parent, (ast.Attribute, ast.Compare, ast.For, ast.comprehension, ast.BinOp, ast.Starred, ast.If))
        or (isinstance(parent, ast.keyword) and parent.arg is None)
        or (isinstance(parent, ast.Dict) and (None, namespace) in zip(parent.keys, parent.values))
        or (isinstance(parent, ast.Call) and last_name(parent) in _READERS)
    )
    return [] if is_read else [HANDED_ON]


def name_pattern(node: ast.expr | None, depth: int = 5) -> str:
    """The names that an expression may give, with a * for each part that it does not spell out."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return re.sub(r"[*?\[]", "", node.value)
    if isinstance(node, ast.JoinedStr):
        return re.sub(r"\*+", "*", "".join(map(name_pattern, node.values)))
    if isinstance(node, ast.BinOp) and depth and isinstance(node.op, ast.Add):
        return re.sub(r"\*+", "*", name_pattern(node.left, depth - 1) + name_pattern(node.right, depth - 1))
    if isinstance(node, ast.BinOp) and depth and isinstance(node.op, ast.Mod):
        return re.sub(r"(%(\(\w*\))?[^a-z]*[a-z])+", "*", name_pattern(node.left, depth - 1))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "format":
        return re.sub(r"(\{[^}]*\})+", "*", name_pattern(node.func.value, 0))
    return "*"


def is_dotted(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)
