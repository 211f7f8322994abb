"""Frozen records to and from JSON or TOML values, driven by their annotations."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from envcheck._errors import InputError
from envcheck._record import Record
from envcheck._secrets import excerpt

T = TypeVar("T")
_WORDS = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false"}


class Tagged(Record):
    """A family of records. A field of this type holds any subclass, whose `kind` is saved with it."""

    kind: ClassVar[str]  # By default the name of the class, as in missing-module.

    def __init_subclass__(cls, *, is_family: bool = False) -> None:
        if not is_family and "kind" not in vars(cls):
            cls.kind = re.sub(r"\B(?=[A-Z])", "-", cls.__name__).lower()
        super().__init_subclass__()


def variants(family: type[Tagged]) -> dict[str, Any]:
    """The family's records, by kind."""
    found = {family.kind: family} if "kind" in vars(family) else {}
    for subclass in family.__subclasses__():
        found.update(variants(subclass))
    return found


def encode(value: Any) -> Any:
    """Fields that hold their default are left out, so a default is part of the format and must not change."""
    if dataclasses.is_dataclass(value):
        items = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        tag: dict[str, Any] = {"kind": value.kind} if isinstance(value, Tagged) else {}
        return {**tag, **{field.name: encode(item) for field, item in items if item != default_of(field)}}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value] if isinstance(value, tuple) else value


def decode(kind: type[T], value: object, where: str) -> T:
    """Raises `InputError` naming the first key that is unknown, missing or of the wrong type."""
    try:
        record: T = _decode(kind, value, "")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return record


def _decode(kind: Any, value: Any, path: str) -> Any:
    if kind is Any or type(value) is kind or (kind is float and type(value) is int):
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Union:
        return None if value is None else _decode(arguments[0], value, path)
    if origin is Literal:
        if value in arguments:
            return value
        raise InputError(f"{path} cannot be {excerpt(repr(value), 60)}{suggestion(str(value), map(str, arguments))}")
    if origin is tuple and isinstance(value, list):
        return tuple(_decode(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: _decode(arguments[1], item, f"{path}.{key}") for key, item in value.items()}
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _decode_record(kind, value, f"{path}." if path else "")
    expected = _WORDS.get(kind, "a list" if origin is tuple else "a table")
    raise InputError(f"{path or 'the content'} must be {expected}, not {excerpt(repr(value), 60)}")


def _decode_record(kind: Any, value: dict[str, Any], prefix: str) -> Any:
    if issubclass(kind, Tagged):
        records, tag = variants(kind), str(value.get("kind"))
        if tag not in records:
            raise InputError(f"{prefix}kind cannot be {excerpt(repr(tag), 60)}{suggestion(tag, records)}")
        kind, value = records[tag], {key: item for key, item in value.items() if key != "kind"}
    kinds = field_kinds(kind)
    for key in value:
        if key not in kinds:
            raise InputError(f"unknown key {prefix}{key}{suggestion(key, kinds)}")
    for field in dataclasses.fields(kind):
        if field.name not in value and default_of(field) is dataclasses.MISSING:
            raise InputError(f"{prefix}{field.name} is missing")
    return kind(**{key: _decode(kinds[key], item, prefix + key) for key, item in value.items()})


@functools.cache
def field_kinds(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


def default_of(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    import difflib

    known = sorted(choices)
    if close := difflib.get_close_matches(word[:100].lower(), known, 1):
        return f"; did you mean {close[0]}?"
    return f"; the choices are {', '.join(known)}" if 0 < len(known) <= 20 else ""
