"""A snapshot as a flat table, in which the same fact of two machines has the same key."""

import json
import re
from collections.abc import Iterator
from typing import Any

from envcheck._fleet.nodes import impersonal
from envcheck._snapshot import Snapshot

Path = tuple[str, ...]

_SETS = ("flags", "requires", "modules", "tags", "missing_files")


def anywhere(text: str, snapshot: Snapshot, in_json: bool = False) -> str:
    """With the environment's folder spelled $PREFIX."""
    prefix = (snapshot.python.prefix or "").rstrip("/")
    pattern = re.escape(json.dumps(prefix)[1:-1] if in_json else prefix)
    return re.sub(rf"(?<![\w./-]){pattern}(?=/|\\\\)", "$PREFIX", text) if prefix else text


def facts_of(snapshot: Snapshot) -> dict[Path, Any]:
    data = impersonal(anywhere(snapshot.to_json(), snapshot, in_json=True))
    for card in data.get("gpu", ()):
        card.pop("uuid", None)
    data["memory"] = {name: f"{size >> 30} GiB" for name, size in data.get("memory", {}).items()}
    data["packages"] = {entry.pop("name"): {"version": "installed", **entry} for entry in data.get("packages", ())}
    data["imports"] = {module: frozenset(needs) for module, needs in data.get("imports", {}).items() if needs}
    data["skipped"] = {entry["what"]: entry["why"] for entry in data.get("skipped", ())}
    faults, libraries, code = (data.pop(section, ()) for section in ("faults", "libraries", "gpu_code"))
    facts = dict(_flat(data, ()))
    for cause in (fault["cause"] for fault in faults):
        needer, provider = cause["needer"], cause.get("provider", {})
        lack = cause.get("wanted") or [cause.get("name") or cause.get("needed") or cause.get("lacks")]
        outcome = [provider.get("path"), provider.get("via")] if provider else lack[:1]
        path = ("faults", needer.get("package", needer["path"]), cause.get("rule", cause["kind"]))
        facts.setdefault(path, " from ".join(filter(None, outcome)) or needer["path"])
    for library in libraries:
        needs = [library["arch"], *library.get("needed", ()), *library.get("versions", ())]
        facts["libraries", library["file"].get("package", "system"), library["file"]["path"]] = frozenset(needs)
    for binary in code:
        targets = [target for kernels in binary.get("kernels", ()) for target in kernels["targets"]]
        late = [f"{library['name']} {library['state']}" for library in binary.get("late", ())]
        facts["gpu_code", binary.get("package", "system"), binary["path"]] = frozenset([*targets, *late])
    return facts


def _flat(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = {str(item.get("path", index)): item for index, item in enumerate(value)}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(item, (*path, key))
    elif isinstance(value, list) and path[-1] in _SETS:
        yield path, frozenset(map(str, value))
    elif value != []:
        yield path, value
