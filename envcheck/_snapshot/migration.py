"""Reads snapshots of format 1, which had one flat record for every kind of fault. Nothing else has changed since."""

from typing import Any

from envcheck._snapshot.codec import field_kinds, variants
from envcheck._snapshot.faults import Cause

_CAUSE_KEYS = ("kind", "needer", "symptom", "wanted", "provider", "instead", "searched", "detail", "line", "unproven")
# For each kind, the fields that now hold what `wanted`, `detail` and `instead` held.
_RENAMED = {
    "missing-module": {"wanted": "name"},
    "missing-name": {"wanted": "name"},
    "refused-import": {"wanted": "works_with"},
    "other-generation": {"wanted": "works_with", "detail": "made_for"},
    "corrupt-library": {"detail": "reason"},
    "wrong-architecture": {"wanted": "needed", "detail": "built_for"},
    "wrong-python": {"wanted": "needed", "detail": "built_for"},
    "wrong-libc": {"wanted": "needed", "detail": "built_for"},
    "missing-library": {"instead": "other_versions"},
    "missing-symbol": {"instead": "hidden"},
    "cxx-abi": {"detail": "defined_as", "instead": "hidden"},
    "missing-version": {"detail": "newest", "instead": "hidden"},
    "debug-release": {"detail": "needer_build"},
    "mixed-architectures": {"wanted": "needer_arch", "detail": "provider_arch"},
    "protobuf-library": {"wanted": "needed", "detail": "linked"},
    "idle-plugin": {"wanted": "lacks"},
}


def from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    """Whatever is malformed is passed on as it is, so that the codec reports it."""
    if not isinstance(faults := data.get("faults"), list):
        return data
    return {**data, "faults": [_fault(fault) if isinstance(fault, dict) else fault for fault in faults]}


def _fault(old: dict[str, Any]) -> dict[str, Any]:
    cause = _cause({key: value for key, value in old.items() if key in _CAUSE_KEYS})
    return {"cause": cause, **{key: value for key, value in old.items() if key not in _CAUSE_KEYS}}


def _cause(old: dict[str, Any]) -> dict[str, Any]:
    kind = "other-generation" if old.get("kind") in ("numpy-abi", "protobuf-gencode") else str(old.get("kind"))
    if kind not in variants(Cause):
        return old
    # Format 1 told these apart by their wording alone.
    values = {
        "symptom": None,
        "rule": old["kind"],
        "is_add_on": old.get("detail") == "add-on",
        "is_truncated": "truncated" in str(old.get("detail")),
        "system": "windows" if "WinError" in str(old.get("symptom")) else "macos",
    }
    for key, value in old.items():
        name = _RENAMED.get(kind, {}).get(key, key)
        is_one_name = key == "wanted" and name != key and isinstance(value, list)
        values[name] = "".join(map(str, value[:1])) if is_one_name else value
    fields = field_kinds(variants(Cause)[kind])
    return {"kind": kind, **{name: value for name, value in values.items() if name in fields}}
