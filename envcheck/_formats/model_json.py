"""The JSON in and beside models: parsed as their loaders parse it, within a limit on memory."""

import json
import re
from typing import Any

from envcheck._formats.binary import BinaryFile, FormatError, TruncatedError, UnreadError

LARGEST_JSON = 32 << 20
_MOST_VALUES = 1_500_000  # Each takes up to about 100 bytes once it is parsed.
_METASPACE = re.compile(rb'\{\s{0,40}"type"\s{0,9}:\s{0,9}"Metaspace"([^{}]{0,300})\}')
_MERGE_PAIRS = re.compile(rb'"merges"\s{0,9}:\s{0,9}\[\s{0,40}\[')


def require_small(size: int) -> int:
    if size > LARGEST_JSON:
        raise UnreadError(f"it has more than {LARGEST_JSON >> 20} MB of JSON")
    return size


def parse_object(data: bytes) -> dict[str, Any]:
    """Loaders take only plain UTF-8, so a byte order mark or UTF-16 is a real fault here."""
    if sum(map(data.count, (b",", b"[", b"{"))) > _MOST_VALUES:
        raise UnreadError(f"its JSON has more than {_MOST_VALUES:,} values")
    _require_plain(data[:4])
    try:
        value = json.loads(data.decode())
    except RecursionError:
        raise UnreadError("its JSON is nested too deeply") from None
    except ValueError as error:
        raise FormatError(f"it is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise FormatError("its JSON is not an object")
    return value


def _require_plain(head: bytes) -> None:
    if (encoding := json.detect_encoding(head)) != "utf-8":
        found = "UTF-8 with a byte order mark" if encoding == "utf-8-sig" else encoding.upper()
        raise FormatError(f"it is saved as {found}, and its loader reads only plain UTF-8")


def tokenizer_features(file: BinaryFile) -> list[str]:
    """The forms in a tokenizer.json that some readers refuse. It is searched, being too large to parse."""
    _require_plain(file.peek(0, 4))
    if not file.peek(max(file.size - 4096, 0), 4096).rstrip().endswith(b"}"):
        raise TruncatedError("its JSON has no end")
    features = set()
    for chunk in file.chunks(0, min(file.size, 4 * LARGEST_JSON), overlap=512):
        if _MERGE_PAIRS.search(chunk):
            features.add("merges-as-pairs")
        if any(b"add_prefix_space" not in fields for fields in _METASPACE.findall(chunk)):
            features.add("metaspace-without-add-prefix-space")
    return sorted(features)
