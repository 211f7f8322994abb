"""The result of the last walk of imports, which stands while all that it read is unchanged."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from envcheck._cache.fingerprint import importable
from envcheck._collectors.installation import Installation
from envcheck._packages.distributions import Distribution
from envcheck._snapshot.codec import decode, encode
from envcheck._snapshot.faults import Fault
from envcheck._snapshot.linking import Library


@dataclass(frozen=True)
class Imports:
    needs: dict[str, tuple[str, ...]]
    libraries: tuple[Library, ...]
    faults: tuple[Fault, ...]

    def joined(self, added: Imports) -> Imports | None:
        """With the walk of some more packages; None if that has met a fault or a library that this one has not."""
        users = {library.file.path: library.loaded_by for library in added.libraries}
        if users.keys() - {library.file.path for library in self.libraries} or set(added.faults) - set(self.faults):
            return None
        libraries = (
            replace(library, loaded_by=tuple(sorted({*library.loaded_by, *users.get(library.file.path, ())})))
            for library in self.libraries
        )
        return Imports(dict(sorted({**self.needs, **added.needs}.items())), tuple(libraries), self.faults)


def keep(installation: Installation, imports: Imports) -> None:
    system, path = installation.system, installation.interpreter.path
    distributions = installation.distributions.by_name.values()
    declared = {name for each in distributions for name in installation.installed.requirements.declared(each)}
    system.memos.last_walk = {
        "interpreter": repr(installation.interpreter),
        "distributions": [each.info for each in distributions],
        "wanted": sorted(declared | installation.installed.asked_versions),
        "names": sorted(system.watched.imported_names),
        "folders": {folder: importable(system.list(folder), system.watched.imported_names) for folder in path},
        "watched": {
            file: value for file, value in system.watched.stamps.items() if not (file in path and system.is_dir(file))
        },
        "read": {file: value for file, value in system.watched.noted.items() if file not in system.watched.stamps},
        "variables": dict(system.watched.variables),
        "contents": dict(system.watched.contents),
        "imports": encode(imports),
    }


def recall(installation: Installation) -> tuple[Imports, list[Distribution]] | None:
    """The last result and the distributions installed since, if they are plain Python that nothing had asked for."""
    system, last = installation.system, installation.system.memos.last_walk
    if not last or last["interpreter"] != repr(installation.interpreter):
        return None
    present = {each.info: each for each in installation.distributions.by_name.values()}
    known = set(last["distributions"])
    added = [each for info, each in present.items() if info not in known]
    if known - present.keys() or any(each.libraries or each.name in last["wanted"] for each in added):
        return None
    if not _is_unchanged(installation, last, {os.path.basename(each.info) for each in added}):
        return None
    system.watched.imported_names.update(last["names"])
    return decode(Imports, last["imports"], "the cache"), added


def _is_unchanged(installation: Installation, last: dict[str, Any], added: set[str]) -> bool:
    system, names = installation.system, set(last["names"])

    def entries(folder: str) -> str:
        return "/".join(entry for entry in importable(system.list(folder), names).split("/") if entry not in added)

    def checksum(name: str) -> str:
        system.getenv(name)
        return system.watched.variables[name]

    probes: dict[str, Callable[[str], str]] = {
        "folders": entries,
        "variables": checksum,
        "contents": system.kernel_text,
        "watched": system.watch,
        "read": system.note,
    }
    return all(probe(subject) == value for part, probe in probes.items() for subject, value in last[part].items())
