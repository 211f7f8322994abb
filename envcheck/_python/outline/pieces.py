"""Cuts a module into statements, so that each function, class, method and table is parsed only when it is needed.

A cut in a wrong place gives a piece that does not parse, and the whole text is then parsed in its place.
"""

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Optional

from envcheck._python.outline.parsing import SHORT_STRING, parse

_STATEMENT_START = re.compile(r"\n(?=[^\s#)\]}])(?!(?:else|elif|except|finally)\b)")
_MEMBER_START = re.compile(r"\n(?=    [^\s#)\]}])(?!    (?:else|elif|except|finally)\b)")
_DECORATOR = re.compile(r" *@")
_LONG_CLASS = 1500
_DEFINITION = re.compile(r" *(?:async +)?(?:def|class) +(\w+)")
_TABLE = re.compile(r"(?!__all__)(\w+)(?::[^=\n]+)? = (?![\w.]+ = )")
_HAS_EFFECTS = re.compile(r"import[_(]|globals\(|locals\(|vars\(|sys\.modules|:=|;")
_LONG_ASSIGNMENT = 150
_CODE = re.compile(rf"""(?:[^"'#]|{SHORT_STRING})*""")


class Definition(ast.stmt):
    """A `def`, a `class` or a long assignment to one name, that has not been parsed yet."""

    def __init__(self, name: str, whole: str, span: slice, line: int) -> None:
        self.name, self._whole, self._span, self.lineno = name, whole, span, line

    @property
    def text(self) -> str:
        return self._whole[self._span]

    @cached_property
    def node(self) -> Optional[ast.stmt]:
        text = self.text
        if text.startswith(" "):  # A method.
            statements = parse("if 1:" + "\n" * (self.lineno - 1) + text)
            return statements[0].body[0] if statements and isinstance(statements[0], ast.If) else None
        methods: dict[int, Definition] = {}
        is_class = len(text) > _LONG_CLASS and re.search(r"^class ", text[:_LONG_CLASS], re.M)
        skeleton = _skeleton(self._whole, self._span, self.lineno, methods, _MEMBER_START) if is_class else text
        for source in dict.fromkeys((skeleton, text)):
            statements = parse("\n" * (self.lineno - 1) + source)
            if statements and len(statements) == 1:
                if isinstance(node := statements[0], ast.ClassDef) and source is skeleton:
                    node.body = [methods.get(member.lineno, member) for member in node.body]
                    node.end_lineno = self.lineno + text.rstrip().count("\n")
                return node
        return None


def statements_of(text: str) -> tuple[list[ast.stmt], bool]:
    """The statements, and whether they are all. They end before any syntax that this Python does not know."""
    definitions: dict[int, Definition] = {}
    if (statements := parse(_skeleton(text, slice(0, None), 1, definitions, _STATEMENT_START))) is not None:
        return [definitions.get(statement.lineno, statement) for statement in statements], True
    if (statements := parse(text)) is not None:
        return statements, True
    known: list[ast.stmt] = []
    for piece, line in _chunks(text):
        if (statements := [definitions[line]] if line in definitions else parse(piece)) is None:
            break
        known += (each if line in definitions else ast.increment_lineno(each, line - 1) for each in statements)
    return known, False


def _skeleton(whole: str, span: slice, first: int, definitions: dict[int, Definition], starts: re.Pattern[str]) -> str:
    """The text with `pass` in the place of each definition, which goes into `definitions` under its line."""
    pieces, position, is_module = [], span.start, starts is _STATEMENT_START
    for text, line in _chunks(whole[span], starts):
        piece, position = slice(position, position + len(text)), position + len(text)
        table = _TABLE.match(text) if is_module and len(text) > _LONG_ASSIGNMENT else None
        name = table[1] if table and not _HAS_EFFECTS.search(text) else _defined_name(text, starts)
        if name and (is_module or text.startswith(" ")):
            definitions[first + line - 1] = Definition(name, whole, piece, first + line - 1)
            text = ("pass" if is_module else "    pass") + "\n" * text.count("\n")
        pieces.append(text)
    return "".join(pieces)


def _defined_name(text: str, starts: re.Pattern[str]) -> Optional[str]:
    if _DECORATOR.match(text):
        text = next((chunk for chunk in _split(text, starts) if not _DECORATOR.match(chunk)), "")
    found = _DEFINITION.match(text)
    return found[1] if found else None


def _chunks(text: str, starts: re.Pattern[str] = _STATEMENT_START) -> Iterator[tuple[str, int]]:
    """Each statement, with its decorators, and its first line."""
    line, decorators = 1, ""
    for chunk in _split(text, starts):
        if _DECORATOR.match(chunk) and (starts is _STATEMENT_START or chunk.startswith(" ")):
            decorators += chunk
            continue
        yield decorators + chunk, line
        line += decorators.count("\n") + chunk.count("\n")
        decorators = ""
    if decorators:
        yield decorators, line


def _split(text: str, starts: re.Pattern[str]) -> Iterator[str]:
    """Cut the text before each line that `starts` finds outside a long string."""
    start = position = 0
    for string_start, string_end in (*_long_strings(text), (len(text), len(text))):
        for found in starts.finditer(text, position, string_start + 1):
            yield text[start : found.end()]
            start = found.end()
        position = string_end
    yield text[start:]


def _long_strings(text: str) -> Iterator[tuple[int, int]]:
    position, double, single = 0, -1, -1
    while True:
        # The next quotes of each kind are kept, so that no part of the text is searched twice.
        double = _find(text, '"""', position) if double < position else double
        single = _find(text, "'''", position) if single < position else single
        if (start := min(double, single)) == len(text):
            return
        before = text[text.rfind("\n", position, start) + 1 or position : start]
        if not (before.isspace() or _CODE.fullmatch(before)):  # The quotes are in a comment or a short string.
            position = text.find("\n", start) + 1 or len(text)
            continue
        quotes = text[start : start + 3]
        end = text.find(quotes, start + 3)
        while end > 0 and text[end - 1] == "\\" != text[end - 2]:
            end = text.find(quotes, end + 1)
        position = end + 3 if end >= 0 else len(text)
        yield start, position


def _find(text: str, word: str, start: int) -> int:
    return position if (position := text.find(word, start)) >= 0 else len(text)
