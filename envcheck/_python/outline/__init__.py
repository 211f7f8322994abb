"""The one reader of source: what a module imports, binds and writes elsewhere. It depends on the file alone.

Every answer comes from a syntax tree, so comments and layout change none. A search of the text only chooses which
pieces are worth parsing.
"""

import ast
import itertools
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from envcheck._python.outline.code import FUNCTIONS, SETTER, Code, Write, code_of, is_dotted, writes_namespace
from envcheck._python.outline.effects import DEFINITIONS, NEXT, RETURN, effects_of, last_name, only_raises, root_name
from envcheck._python.outline.parsing import LARGEST_PARSED, parse, parse_summary, without_comments
from envcheck._python.outline.pieces import Definition, statements_of

# A piece that writes a name which it does not spell out has one of these words.
_COMPUTING_WORDS = ("setattr", "__dict__", "vars(", "vars ", "globals", "locals", "exec(", "exec ", "global_enum")
_MAY_CHANGE = r"\s*(?:\[.*\]\s*)*(?:[-+*|]?=(?!=)|[,:][^\n=]*=(?!=)|\.\s*(?:app|add|ext|ins|upd|set|pop|rem|cle))"
_IS_CHANGED = re.compile(_MAY_CHANGE)
_GLOBAL = re.compile(r"global(?<!\w global)\s")  # Prose has a word before it.


class Outline:
    def __init__(self, read: Callable[[], str]) -> None:
        self._read = read
        self._writes: dict[str, list[Write]] = {}
        self._mutated: dict[str, bool] = {}

    @cached_property
    def text(self) -> str:
        return self._read()

    @cached_property
    def _parsed(self) -> tuple[list[ast.stmt], bool]:
        return statements_of(self.text) if len(self.text) <= LARGEST_PARSED else ([], False)

    @property
    def statements(self) -> list[ast.stmt]:
        return self._parsed[0]

    @cached_property
    def is_whole(self) -> bool:
        """False if this Python cannot parse some statement, as the checked one perhaps can."""
        return self._parsed[1]

    def release(self) -> None:
        """Free the statements that nothing has kept. Those of all evaluated modules would take most of the memory."""
        if parsed := vars(self).pop("_parsed", None):
            self.is_whole = parsed[1]

    def code_with(self, *words: str) -> Iterator[Code]:
        """The code of at least those statements and methods that spell one of the words."""
        return self._code_where(lambda text: any(word in text for word in words))

    def _code_where(self, is_wanted: Callable[[str], bool]) -> Iterator[Code]:
        return map(code_of, self.parsed(self.statements, is_wanted) if is_wanted(self.text) else ())

    def parsed(self, statements: Iterable[ast.stmt], is_wanted: Callable[[str], bool]) -> Iterator[ast.stmt]:
        """The statements whose text is wanted, and after a class, those of its methods that were cut out of it."""
        for statement in (each for each in statements if is_wanted(self.text_at(each))):
            if node := statement.node if isinstance(statement, Definition) else statement:
                yield node
            if isinstance(node, ast.ClassDef):
                yield from self.parsed((each for each in node.body if isinstance(each, Definition)), is_wanted)

    def run_on_import(self, is_wanted: Callable[[str], bool] = bool) -> Iterator[ast.stmt]:
        """Its statements whose text is wanted, but for the definitions that have no decorator."""
        for statement in (each for each in self.statements if is_wanted(self.text_at(each))):
            if isinstance(statement, ast.If) and last_name(statement.test) == "TYPE_CHECKING":
                yield from statement.orelse
            elif not isinstance(statement, Definition):
                yield statement
            elif not statement.text.startswith(("def ", "class ", "async ")) and statement.node:
                yield statement.node

    def text_at(self, statement: ast.stmt) -> str:
        if isinstance(statement, Definition):
            return statement.text
        first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
        sizes = self._sizes_of_lines
        last = min(statement.end_lineno or first, len(sizes) - 1)
        return self.text[sizes[min(first, last) - 1] + first - 1 : sizes[last] + last - 1]

    @cached_property
    def _sizes_of_lines(self) -> Sequence[int]:
        """The size of the first so many lines, without their line ends."""
        return array("I", itertools.accumulate(map(len, self.text.split("\n")), initial=0))

    def uses(self, *names: str) -> bool:
        """Whether its code has a variable, an attribute or an import of one of these names."""
        return any(not code.words.isdisjoint(names) for code in self.code_with(*names))

    def strings_with(self, word: str) -> Iterator[str]:
        """The texts in its code that hold the word. Docstrings are left out."""
        return (text for code in self.code_with(word) for text in code.strings if word in text)

    def mentions(self, part: str) -> bool:
        """Whether that is a part of any name or text in its code."""
        return any(part in each for code in self.code_with(part) for each in (*code.words, *code.strings))

    def writes_to(self, name: str) -> list[Write]:
        """Where it assigns to or changes an attribute of that name, on any object."""
        if name not in self._writes:
            pieces = self._code_where(lambda text: _may_write(text, name))
            self._writes[name] = [write for code in pieces for write in code.writes if write.name == name]
        return self._writes[name]

    def gives_member(self, name: str, base: str, but_for: Collection[str]) -> bool:
        """Whether a class in it has a member of that name, or derives from the base and answers for any name."""
        nodes = self.parsed(self.statements, lambda text: name in text or (base in text and "__getattr__" in text))
        classes = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.ClassDef))
        for cls in (each for each in classes if each.name not in but_for):
            members = {member for statement in cls.body for member in effects_of(statement).bound}
            if name in members or ("__getattr__" in members and base in map(last_name, cls.bases)):
                return True
        return any(not write.in_place for write in self.writes_to(name))

    def may_derive_from(self, base: str) -> bool:
        """Whether a class in it has that base, or may have it under another name."""
        for node in (each for piece in self.parsed(self.statements, lambda t: base in t) for each in ast.walk(piece)):
            bases = node.args[1:2] if isinstance(node, ast.Call) and last_name(node) == "type" else []
            parts = [each for head in getattr(node, "bases", bases) for each in ast.walk(head)]
            parts += [node.value] if isinstance(node, ast.Assign) and is_dotted(node.value) else []
            is_renamed = isinstance(node, ast.alias) and node.name == base and node.asname not in (None, base)
            if is_renamed or any(isinstance(each, ast.expr) and last_name(each) == base for each in parts):
                return True
        return False

    def builds(self, name: str) -> bool:
        """Whether code of it that sets computed names puts together one of this form."""
        return any(fnmatchcase(name, form) for code in self.code_with(*_COMPUTING_WORDS) for form in code.built)

    @cached_property
    def computed_writes(self) -> list[Write]:
        """Where it sets an attribute or a global whose name it works out as it runs."""
        return [write for code in self.code_with(*_COMPUTING_WORDS) for write in code.writes if "*" in write.name]

    @cached_property
    def functions_write_namespace(self) -> bool:
        """Whether a function may bind names in the module. A `__getattr__` only keeps what it was asked for."""
        pieces = self.code_with("globals", "exec", "global_enum")
        writers = {write.function for code in pieces for write in code.writes if write.via == "namespace"}
        return bool(writers - {"", "__getattr__", "__dir__"})

    @cached_property
    def declared_global(self) -> frozenset[str]:
        """The names that functions rebind, so that their values depend on calls which may not have been followed."""
        pieces = self._code_where(lambda text: bool(_GLOBAL.search(text)))
        return frozenset(name for code in pieces for name in code.declared_global)

    def is_mutated(self, variable: str) -> bool:
        """Whether a function may change the list, set or dict of that name."""
        if variable not in self._mutated:
            pieces = self._code_where(lambda text: "def " in text and _is_changed(text, variable))
            self._mutated[variable] = any(variable in code.mutated for code in pieces)
        return self._mutated[variable]

    def may_export(self, name: str) -> bool:
        """False if a star import cannot give the name, which spares the evaluation of most modules."""
        if name.startswith("_") and "__all__" not in self.text:
            return False
        return name in self.text or self._may_make_names

    @cached_property
    def _may_make_names(self) -> bool:
        return any(word in self.text for word in (*_COMPUTING_WORDS, "import *", "__getattr__", "modules"))


def _may_write(text: str, name: str) -> bool:
    is_spelled = f"'{name}'" in text or f'"{name}"' in text or f"{name}=" in text
    return _is_changed(text, f".{name}") or (is_spelled and any(word in text for word in _COMPUTING_WORDS))


def _is_changed(text: str, word: str) -> bool:
    position = text.find(word)
    while position >= 0 and not _IS_CHANGED.match(text, position + len(word)):
        position = text.find(word, position + len(word))
    return position >= 0
