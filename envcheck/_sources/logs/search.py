"""Reads a log of any size as blocks of clean lines, and searches only those that have a pattern's words."""

import codecs
import html
import json
import re
import string
from collections.abc import Iterator
from functools import cache, cached_property
from typing import BinaryIO, Union

from envcheck._errors import InputError
from envcheck._rules import mapping, rows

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


CHUNK = 1 << 18
CONTEXT = 1 << 13  # How much of one block the next repeats, so that a message keeps its traceback.

_NOT_TEXT = (b"\x1f\x8b", b"PK\3\4", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"\x89PNG", b"\xff\xd8\xff", b"\x7fELF", b"%PDF")
_COLOUR, _BARE_COLOUR = re.compile(r"\x1b\[[\d;?]{0,20}[A-Za-z]"), re.compile(r"\[[\d;]{1,12}m(?!\])")
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|#39|#x27|nbsp);")
_MARGIN = re.compile(f"^{any_of('margins')}{{1,200}}", re.MULTILINE)
_LINK = re.compile(r"\[([^][\n]{1,400})\]\((?:https?|file|vscode[\w-]{0,30}):[^)\s]{0,1000}\)")
# Markdown shows `__init__` in bold. Stars that unpack arguments or raise to a power are code, and stay.
_DUNDER = re.compile(r"\*\*([a-z]{3,12})\*\*(?=\(|\.py)")
_BOLD = re.compile(r"(?<![\w)(,{])(?<!,\ )\*\*([^*\s][^*\n]{0,2000})\*\*|^\ *\*\*(?=[A-Z])|\*\*\ *$", re.MULTILINE)


def read_blocks(stream: BinaryIO) -> Iterator[Block]:
    block = Block("")
    for text in map(_clean, _whole_lines(stream)):
        kept = block.text[-CONTEXT:]
        block = Block(kept + text, len(kept), block.offset + len(block.text) - len(kept))
        yield block


def _whole_lines(stream: BinaryIO) -> Iterator[str]:
    """Pieces that end with a line, unless the line is longer than a chunk."""
    data = stream.read(CHUNK)
    if data.startswith(_NOT_TEXT):
        raise InputError("this is an archive, an image or a binary, not text: unpack it, or paste the error's text")
    decoder = codecs.getincrementaldecoder(json.detect_encoding(data))("replace")
    rest = ""
    while data:
        text = rest + decoder.decode(data)
        data = stream.read(CHUNK)
        end = (max(text.rfind("\n"), text.rfind("\r")) + 1 or len(text)) if data else len(text)
        rest = text[end:]
        yield text[:end] if data else f"{text}\n"


def _clean(text: str) -> str:
    """Without colours, time stamps, Markdown or blank lines, and with at most two blanks in a row."""
    for fancy, plain in mapping("logs", "plain", str).items():
        text = text.replace(fancy, plain)
    text = _LINK.sub(r"\1", _BARE_COLOUR.sub("", _COLOUR.sub("", text)))
    if "**" in text:
        text = _BOLD.sub(r"\1", _DUNDER.sub(r"__\1__", text))
    text = _MARGIN.sub("", _ENTITY.sub(lambda match: html.unescape(match[0]), text))
    text = re.sub("   +", "  ", text.replace("\t", "  "))
    lines = (line.strip(" `\x0b\x0c\x1a") for line in text.split("\n"))
    return "\n".join(filter(None, lines)) + "\n" * text.endswith("\n")
