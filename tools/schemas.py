"""Writes docs/schemas/ from the annotations of the records. Run it after changing one: python tools/schemas.py"""

import dataclasses
import json
from pathlib import Path
from typing import Any, Literal, Optional, Union, get_args, get_origin

from envcheck import _snapshot
from envcheck._report import Finding, Skipped
from envcheck._report import json as report_json
from envcheck._snapshot.codec import Tagged, default_of, field_kinds, variants

FOLDER = Path(__file__).parent.parent / "docs" / "schemas"
SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class Schema:
    def __init__(self, closed: bool) -> None:
        self.closed = closed  # Whether a key that it does not list is an error.
        self.records: dict[str, Any] = {}

    def of(self, kind: Any, every_field: bool = False) -> dict[str, Any]:
        origin, arguments = get_origin(kind), get_args(kind)
        if kind in SCALARS:
            return {"type": SCALARS[kind]}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin is Union:
            return {"anyOf": [self.of(argument, every_field) for argument in arguments]}
        if origin is tuple:
            return {"type": "array", "items": self.of(arguments[0], every_field)}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(arguments[1], every_field)}
        if issubclass(kind, Tagged) and "kind" not in vars(kind):
            return {"oneOf": [self.of(variant, every_field) for variant in variants(kind).values()]}
        if kind.__name__ not in self.records:
            self.records[kind.__name__] = {}  # A record may hold another of its own kind.
            self.records[kind.__name__] = self.record(kind, every_field)
        return {"$ref": f"#/$defs/{kind.__name__}"}

    def record(self, kind: Any, every_field: bool = False) -> dict[str, Any]:
        fields = dataclasses.fields(kind)
        # A dataclass without a docstring gets its signature as one.
        described = kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}(")
        tag = {"kind": {"const": kind.kind}} if issubclass(kind, Tagged) else {}
        properties = {field.name: self.of(field_kinds(kind)[field.name], every_field) for field in fields}
        required = [field.name for field in fields if every_field or default_of(field) is dataclasses.MISSING]
        return {
            **({"description": " ".join(kind.__doc__.split())} if described else {}),
            "type": "object",
            "properties": {**tag, **properties},
            "required": [*tag, *required],
            "additionalProperties": not self.closed,
        }

    def document(self, title: str, body: dict[str, Any]) -> dict[str, Any]:
        dialect = "https://json-schema.org/draft/2020-12/schema"
        return {"$schema": dialect, "title": title, **body, "$defs": dict(sorted(self.records.items()))}


def report_schema() -> dict[str, Any]:
    schema = Schema(closed=False)
    properties = {
        "format": {"const": report_json.FORMAT},
        "envcheck": schema.of(str),
        "ok": schema.of(bool),
        "environment": schema.of(dict[str, str]),
        "findings": schema.of(tuple[Finding, ...], every_field=True),
        "skipped": schema.of(tuple[Skipped, ...]),
        "answer": schema.of(Optional[str]),
    }
    body = {"type": "object", "properties": properties, "required": list(properties)}
    return schema.document(f"envcheck report, format {report_json.FORMAT}", body)


def snapshot_schema() -> dict[str, Any]:
    schema = Schema(closed=True)
    body = schema.record(_snapshot.Snapshot)
    body["properties"] = {"snapshot": {"const": _snapshot.FORMAT}, "envcheck": schema.of(str), **body["properties"]}
    body["required"] = ["snapshot"]
    return schema.document(f"envcheck snapshot, format {_snapshot.FORMAT}", body)


def main(folder: Path = FOLDER) -> None:
    for name, schema in (("report", report_schema()), ("snapshot", snapshot_schema())):
        (folder / f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n")


if __name__ == "__main__":
    main()
