"""Masks credentials. Reports, snapshots, error messages and printed lines all pass through here."""

import dataclasses
import os
import re
from typing import Any, TypeVar

T = TypeVar("T")
MASK = "****"

# The end of the name of a variable, an option or a key that holds a secret. tiktoken and eos_token hold none.
_NAME = (
    r"(?i:passw(?:or)?d|passphrase|secret|credentials?|(?<=[_-])(?:pass|pwd|pat|auth)"
    r"|(?<!tik)(?<![be]os_)(?<!pad_|unk_|sep_|cls_|max_)(?<!mask_)token"
    r"|(?:api|access|secret|private|account|license)[_-]?key)"
)
_QUOTED = r"""\\?"([^"\n]+)|\\?'([^'\n]+)"""
_WORD = r"""([^\s"'`]+)"""
# The group that matches is the secret. Each starts with a fixed word or sign, so a search takes linear time.
_SECRETS = (
    # All before the last @ of an address's host part. The user "git" of an SSH address is no secret.
    r"://(?!git@)([^\s/]+)@",
    # A password that holds a slash, or that was cut off before its @. Digits after the colon would be a port.
    r"""://([^\s/:@\[]+:(?!\d*(?:[/\s"'`,;)?#]|\.(?!\w)|$))(?:\S{0,400}(?=@)|[^\s"'`]+))""",
    # A proxy, or an address with a mistyped scheme. An image's digest and a symbol's version also follow an @.
    r"(?<=[\w.-]):([^\s:@/]{1,400})@(?!sha256:)[a-z0-9][a-z0-9-]*[.:/]",
    # Signed addresses give their parameters all kinds of names, so the whole query is masked.
    r"""://[^\s?"'`]{1,400}\?([^\s#"'`]+[^\s#"'`.,;:)])""",
    # conda, Cloudsmith and Gemfury put a token into the path.
    r"://[^\s/]{1,200}/t/([\w-]{8,})",
    r"://dl\.cloudsmith\.io/(?!public/|basic/)(\w+)",
    r"://\w+\.fury\.io/([\w-]+)/(?!simple)[\w-]+",
    # NAME=VALUE and "name": "value". A version, as in conda's google-auth=2.3, is no secret.
    rf"{_NAME}=(?!=|(?:\d+\.[\d.*]+|None|True|False)(?![\w-]))(?:{_QUOTED}|{_WORD})",
    rf"""{_NAME}(?:["']: ?| = )(?:{_QUOTED})""",
    rf"(?<![\w-])--[\w-]{{0,40}}?{_NAME} +(?!-)(?:{_QUOTED}|{_WORD})",
    rf"(?i:authorization|private-token|api-key): *(?:(?i:bearer|basic|token) +)?{_WORD}",
    # Tokens that name their issuer: Hugging Face, GitHub, GitLab, PyPI, OpenAI and Anthropic, AWS, and JSON web tokens.
    r"(?<![\w-])(hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|pypi-AgE[\w-]{30,}"
    r"|sk-(?:(?:proj|ant|svcacct|admin)-[\w-]{30,}|[A-Za-z0-9]{32,})"
    r"|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,})",
)
# Most texts hold nothing that any of those patterns needs, and then they are not even compiled.
_SIGNS = re.compile(r"""://|@|[\w'"] ?=[^=]|["']: ?["']|--|(?i:tion|token|key):|[\w-]{20}""")
_SHORTEST_VALUE = 8


def masked(text: str) -> str:
    return _masked(text, _values_of_secret_variables())


def excerpt(text: str, length: int) -> str:
    """The start of a text. It is masked first, since a secret that is cut in two may not look like one."""
    text = masked(text[: length + 2000])
    return text if len(text) <= length else text[:length] + "..."


def without_secrets(value: T) -> T:
    """A copy with every text in it masked, through records, tables and sequences."""
    known = _values_of_secret_variables()

    def copy(each: Any) -> Any:
        if isinstance(each, str):
            return _masked(each, known)
        if dataclasses.is_dataclass(each) and not isinstance(each, type):
            return dataclasses.replace(each, **{f.name: copy(getattr(each, f.name)) for f in dataclasses.fields(each)})
        if isinstance(each, dict):
            return {copy(key): MASK if _holds_secret(key, item) else copy(item) for key, item in each.items()}
        return type(each)(map(copy, each)) if type(each) in (tuple, list) else each

    result: T = copy(value)
    return result


def _masked(text: str, known: list[str]) -> str:
    for value in known:
        # A folder that happens to have the name of a password is left alone, or no printed command would work.
        text = text.replace(value, MASK) if "://" in text or f"/{value}" not in text else text
    for pattern in _SECRETS if _SIGNS.search(text) else ():
        text = re.sub(pattern, _without_group, text)
    return text


def _without_group(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


def _holds_secret(variable: object, value: object) -> bool:
    is_set = isinstance(variable, str) and variable.isupper() and isinstance(value, str) and value != ""
    return is_set and bool(re.search(rf"{_NAME}$", str(variable)))


def _values_of_secret_variables() -> list[str]:
    """A short value or a plain word is left out: with PASSWORD=postgres, a package of that name would be masked."""
    long = ((name, value) for name, value in os.environ.items() if len(value) >= _SHORTEST_VALUE)
    secrets = (value for name, value in long if _holds_secret(name, value))
    return [value for value in secrets if re.search(r"\d", value) and not os.path.isabs(value)]
