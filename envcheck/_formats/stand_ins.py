"""What a failed download or checkout leaves in a model's place.

https://github.com/git-lfs/git-lfs/blob/main/docs/spec.md
"""

import io
import json
import re
from typing import Any, Optional

from envcheck._formats.binary import BinaryFile, FormatError, UnreadError
from envcheck._formats.pickles import Pickle
from envcheck._formats.streams import FileStream

SHORT = 4096  # The most bytes of a message.
_LFS_POINTER = "version https://git-lfs.github.com/spec/"
_PAGE = re.compile(
    r"(?:<\?xml[^>]*>\s*|<!--(?:(?!-->).)*-->\s*){0,4}<(?:!doctype html|(?:html|head|body|title|h1|meta)[\s>])", re.S
)
_XML_ERROR = re.compile(r"(?:<\?xml[^>]*>\s*)?<(?:\w+:)?error")
_ERROR_KEYS = ("error", "errors", "message", "detail")
_ERROR_LINE = re.compile(
    r"(?![{\[<]).*\b(?:not found|denied|forbidden|unauthori[sz]ed|restricted|invalid username|too many requests"
    r"|bad gateway|server error|service unavailable|redirecting to)\b.*"
)


def stand_in(file: BinaryFile) -> Optional[dict[str, Any]]:
    """The fields of a `Damage`. Some models are text, so only a text that is known for an error counts."""
    head = file.peek(0, SHORT).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    text = head.decode(errors="replace").strip().lower()
    if text.startswith(_LFS_POINTER):
        size = re.search(r"^size (\d{1,19})", text, re.M)
        return {"kind": "lfs-pointer", "proof": f"it stands for a file of {int(size[1]):,} bytes" if size else None}
    if _PAGE.match(text):
        return {"kind": "web-page"}
    is_message = file.size <= SHORT and (_ERROR_LINE.fullmatch(text) or _is_json_error(text))
    if (is_message or _XML_ERROR.match(text)) and is_text(file):
        return {"kind": "text"}
    return None if file.size else {"kind": "empty"}


def is_text(file: BinaryFile) -> bool:
    """Whether it starts as text, and is not a pickle of the oldest protocol, which is text too."""
    head = file.peek(0, SHORT)
    if not head or re.search(rb"[\0-\x08\x0e-\x1f]", head):
        return False
    try:
        Pickle(io.BufferedReader(FileStream(file))).read()
    except FormatError as error:
        return not isinstance(error, UnreadError)
    return False


def _is_json_error(text: str) -> bool:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    is_small = isinstance(value, dict) and len(value) <= 8 and "model_type" not in value
    return is_small and any(isinstance(value.get(key), (str, dict, list)) for key in _ERROR_KEYS)
