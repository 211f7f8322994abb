"""Python's own parser, kept quiet and taught a little newer syntax."""

import ast
import re
from typing import Optional

LARGEST_PARSED = 4 << 20
SHORT_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_TOKEN = re.compile(rf"""#.*|("{{3}}|'{{3}})[\s\S]*?(?<![^\\]\\)\1|{SHORT_STRING}""")
_ODD_ESCAPE = re.compile(r"""\\[^\n\\'"abfnrtv0-7x]""")
_ESCAPE = re.compile(r"""\\([\n\\'"abfnrtv0-7xNuU])?""")
_TYPE_PARAMETERS = re.compile(r"^( *(?:type|class|def|async def) \w+)\[(?:[^][\n]|\[[^][\n]*\])*\]", re.M)
_TYPE_ALIAS = re.compile(r"^( *)type (\w+) *=", re.M)


def parse(text: str) -> Optional[list[ast.stmt]]:
    """None for what this Python cannot parse."""
    try:
        return ast.parse(quiet(text)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # The checked Python may be newer than this one. Like a lambda, a type alias is worked out only when used.
        plain = _TYPE_ALIAS.sub(r"\1\2 = lambda:", _TYPE_PARAMETERS.sub(r"\1", text))
        return parse(plain) if plain != text and not _TYPE_PARAMETERS.search(plain) else None


def quiet(text: str) -> str:
    """The parser warns of invalid escapes, and to silence warnings would change them for the whole calling program."""
    return _TOKEN.sub(_with_valid_escapes, text) if "\\" in text and _ODD_ESCAPE.search(text) else text


def _with_valid_escapes(token: re.Match[str]) -> str:
    if "\\" not in token[0] or token[0][0] == "#":
        return token[0]
    prefix = re.split(r"\W", token.string[max(token.start() - 2, 0) : token.start()])[-1].lower()
    if prefix in ("r", "rb", "br", "rf", "fr"):
        return token[0]
    return _ESCAPE.sub(lambda escape: escape[0] if escape[1] else "\\\\", token[0])


def without_comments(text: str) -> str:
    return _TOKEN.sub(lambda token: "" if token[0][0] == "#" else token[0], text)


def parse_summary(source: str) -> list[ast.stmt]:
    """Its statements stand at line 0 of the library's file, which a traceback leaves out."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        vars(node).update(lineno=0, end_lineno=0)
    return tree.body
