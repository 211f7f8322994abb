"""Searches blocks of a log, and skips those that lack a pattern's words, which is what makes long logs cheap."""

import re
import string
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Union

from envcheck._rules import rows

_LETTERS = bytes(ord(chr(code).lower() if chr(code) in string.ascii_letters else " ") for code in range(256))
_FOREIGN = "nonascii"  # The word that stands for any text in another script.
_CLASS_OR_ESCAPE = r"\\.|\[\]?(?:\\.|[^]\\])*\]"
# Alternatives, each of which needs all its parts: a word, or a choice in turn.
_Choice = list[list[Union[str, "_Choice"]]]


class Block:
    """Lines of a log. Those before `start` were in the block before."""

    def __init__(self, text: str, start: int = 0, offset: int = 0) -> None:
        self.text = text
        self.start = start
        self.offset = offset  # Of `text` in the whole cleaned log.

    @cached_property
    def _vocabulary(self) -> str:
        words = set(self.text.encode("ascii", "replace").translate(_LETTERS).split())
        return b" ".join(words).decode() + ("" if self.text.isascii() else f" {_FOREIGN}")

    def holds(self, need: Union[str, _Choice]) -> bool:
        if isinstance(need, str):
            return need in (self.text if need.isdigit() else self._vocabulary)
        return any(all(map(self.holds, parts)) for parts in need)


class Pattern:
    """A regular expression that ignores case, in which a space stands for any white space, line breaks included."""

    def __init__(self, source: str) -> None:
        self.source = source
        plain = re.sub(rf"{_CLASS_OR_ESCAPE}|(?<=\()\?(?:P<\w+>|:)", "~", source)
        plain = re.sub(r"[^()|][?*]+", "~", re.sub(r"\{\d*,?\d*\}", "?", plain))
        plain = re.sub(r"[^\x00-\x7f]+", f"~{_FOREIGN}~", plain).lower()
        self._needs = _choice(iter(re.findall(r"[a-z]{3,}|\d{6,}|\(\??|\)[?*]?|\|", plain)))[0]

    @cached_property
    def regex(self) -> re.Pattern[str]:
        source = re.sub(rf"({_CLASS_OR_ESCAPE})| ", lambda match: match[1] or r"\s*", self.source)
        return re.compile(source, re.IGNORECASE | re.MULTILINE | re.DOTALL)

    def find(self, block: Block) -> Iterator[re.Match[str]]:
        """The matches that end in the block's new text."""
        if block.holds(self._needs):
            yield from (match for match in self.regex.finditer(block.text) if match.end() > block.start)


@cache
def patterns(key: str) -> list[Pattern]:
    return [*map(Pattern, rows("logs", key, str))]


def any_of(key: str) -> str:
    return f"(?:{'|'.join(rows('logs', key, str))})"


def _choice(tokens: Iterator[str]) -> tuple[_Choice, str]:
    """What a group needs, and the token that closes it. Optional groups and look-arounds need nothing."""
    choice: _Choice = [[]]
    for token in tokens:
        if token[0] == ")":
            return choice, token
        if token == "|":
            choice.append([])
        elif token[0] == "(":
            inner, end = _choice(tokens)
            choice[-1] += [inner] if token + end == "()" else []
        else:
            choice[-1].append(token)
    return choice, ""
