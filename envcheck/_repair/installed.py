"""What is installed, written down: for the resolver, and for the way back."""

import contextlib
import itertools
import os
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Optional

from packaging.requirements import Requirement
from packaging.version import Version

from envcheck._errors import InputError
from envcheck._packages.origins import plain_address
from envcheck._pipeline.own_sources import source_of
from envcheck._report.commands import is_requirement
from envcheck._rules import is_met, split_requirement
from envcheck._snapshot import Package, Snapshot


class Installed:
    def __init__(self, snapshot: Snapshot, project: Optional[str]) -> None:
        """`project` is the folder of the project whose requirements a fix also changes."""
        self._project = plain_address(Path(project).resolve().as_uri()) if project else None
        self.packages = {package.name: package for package in snapshot.packages if _is_well_formed(package)}
        self._extras: dict[str, list[str]] = {}
        # A release from an index would not replace these, or would replace the user's own work.
        self.fixed = {each.name for each in snapshot.packages if each.via or each.source or source_of(each)}
        for package in self.packages.values():
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # Damaged, or on another machine.
                for found in metadata.distributions(name=package.name, path=[*filter(None, [package.folder])]):
                    optional = [Requirement(line) for line in found.requires or () if "extra" in line.partition(";")[2]]
                    self._extras[package.name] = [str(requirement) for requirement in optional if not requirement.url]

    def stand_ins(self, folder: Path, without: set[str], honoured: set[str], fixed: set[str]) -> Iterator[str]:
        """Writes metadata alone, which uv takes for installed packages: it prefers them, and needs no index for them.

        Yields a requirement by address for each of `fixed`, since uv would ask an index about a name that conflicts.
        A requirement that is unmet today is left out, unless it is about one of `honoured`. Most do no harm, and
        each would move packages that work. The project's own requirements are left out too, since they will follow.
        """
        for package in (package for package in self.packages.values() if package.name not in without):
            lines = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {package.version}"]
            is_project = (package.source or "").rstrip("/") == self._project
            for name, specifier in map(split_requirement, () if is_project else package.requires):
                other = self.packages.get(name)
                counts = name in honoured or (other and is_met(other.version, specifier))
                if counts and parsed(name + specifier):
                    lines.append(f"Requires-Dist: {name}{specifier}")
            lines += [f"Requires-Dist: {line}" for line in self._extras.get(package.name, ())]
            stem = f"{package.name.replace('-', '_')}-{Version(package.version or '')}"
            if package.name in fixed:
                with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
                    wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
                yield f"{package.name} @ {path.as_uri()}"
            else:
                (info := folder / f"{stem}.dist-info").mkdir()
                (info / "METADATA").write_text("\n".join(lines) + "\n", encoding="utf-8")

    def save(self, prefix: str) -> str:
        """Write a requirements file into the environment's folder, beside any earlier one, and return its path."""
        paths = (os.path.join(prefix, f"envcheck-before-{number}.txt") for number in itertools.count(1))
        path = next(path for path in paths if not os.path.lexists(path))
        try:
            with open(path, "x", encoding="utf-8") as file:
                file.writelines(f"{self._line(package)}\n" for package in self.packages.values())
        except OSError as error:
            raise InputError(f"cannot save the versions to {path} ({error.strerror}); nothing was changed") from None
        return path

    def _line(self, package: Package) -> str:
        # == would take any build of a framework's release.
        pin = f"{package.name}{'===' if package.variant else '=='}{package.version}"
        if package.name in self.fixed:
            return f"# {pin} is left as it is"
        return f"# {pin} comes from {package.index}" if package.index else pin


def parsed(text: str) -> Optional[Requirement]:
    """None unless it is a name, with at most extras and a range."""
    try:
        return Requirement(text) if is_requirement(text) else None
    except ValueError:
        return None


def _is_well_formed(package: Package) -> bool:
    with contextlib.suppress(ValueError):
        return bool(Version(package.version or "") and parsed(f"{package.name}=={package.version}"))
    return False
