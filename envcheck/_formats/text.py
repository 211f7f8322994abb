"""Text files as people save them: with a BOM, in UTF-16, with any line ending."""

import io
import json
import re
import sys
import tokenize
from itertools import islice
from typing import Any

from envcheck._errors import InputError
from envcheck._secrets import masked

LARGEST_TEXT = 64 << 20
_MOST_KEY_PARTS = 100  # tomllib takes quadratic memory for a dotted key.
_LONG_KEY = rf"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){{{_MOST_KEY_PARTS}}}"""


def decode(data: bytes) -> str:
    """Bytes that are not Unicode are replaced. Old Windows tools end a file with Ctrl-Z, which is dropped."""
    text = data.decode(json.detect_encoding(data), "replace")
    return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).rstrip("\x1a")


def decode_source(data: bytes) -> str:
    """A Python file, in the encoding that its first lines declare. Raises `SyntaxError` where Python would."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data[:4000].decode(errors="replace").encode()).readline)
    return io.TextIOWrapper(io.BytesIO(data), encoding, "replace").read()


def read_text(path: str) -> str:
    """A file that the user named. It may be a pipe, as in `--lock <(pip freeze)`."""
    try:
        with open(path, "rb") as file:
            data = b"".join(islice(iter(lambda: file.read(1 << 16), b""), (LARGEST_TEXT >> 16) + 1))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > LARGEST_TEXT:
        raise InputError(f"{path} is larger than the limit of {LARGEST_TEXT >> 20} MB")
    return decode(data)


def parse_toml(text: str, where: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    if re.search(_LONG_KEY, text):
        raise InputError(f"{where} has a key of more than {_MOST_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{where} is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{where} is nested too deeply") from None


def read_toml(path: str) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def printable(text: str) -> str:
    """Text from a package or a user, without credentials, and with what could drive a terminal spelled out."""
    text = masked(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
