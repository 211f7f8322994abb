"""Reads a log of any size as blocks of clean lines."""

import codecs
import html
import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from envcheck._errors import InputError
from envcheck._rules import mapping
from envcheck._sources.logs.search import Block, any_of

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
