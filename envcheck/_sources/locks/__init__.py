"""What requirements and lock files would install, as snapshots."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Optional

from envcheck._errors import InputError
from envcheck._formats.text import read_text
from envcheck._report import count
from envcheck._snapshot import GpuCode, Python, Skipped, Snapshot, normalise, suggestion
from envcheck._sources.locks import conda, dockerfile, manifests, pyproject, requirements, resolved
from envcheck._sources.locks.document import Document
from envcheck._sources.locks.entries import Entry, Install, parse_requirement, unreadable
from envcheck._sources.locks.markers import Platform, platform_for
from envcheck._sources.locks.packages import packages_of
from envcheck._sources.target import Target, on_target

_TOML = re.compile(r"^(\[|(lock-)?version = )", re.M)
_CONDA = re.compile(r"^dependencies *:", re.M | re.I)
_CONDA_LIST = re.compile(r"^(@EXPLICIT|# \$ conda create --name|# packages in environment at)", re.M | re.I)
# https://packaging.python.org/en/latest/specifications/inline-script-metadata/
_SCRIPT_BLOCK = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)+?)# ///\s*$", re.M)
_BY_NAME: dict[str, Callable[[Document, Platform], Iterable[Install]]] = {
    r"pipfile": manifests.read_pipfile,
    r"pipfile\.lock": manifests.read_pipfile_lock,
    r"pixi\.toml": manifests.read_pixi,
    r"cog\.ya?ml": manifests.read_cog,
    r".*\.cfg": manifests.read_setup_cfg,
    r".*\.py": lambda *given: _read_python(*given),
    r"(.*[._-])?(docker|container)file(?!.*\.txt$)([._-].*)?": dockerfile.read,
}


class Listed(NamedTuple):
    """One set of packages that a file would install on one machine."""

    path: str
    install: Install
    platform: Platform
    target: Optional[Target]


def read_locks(paths: Sequence[str], targets: Sequence[Target], extras: Sequence[str] = ()) -> Iterator[Listed]:
    """One for each file, target and set of extras: packages that are never installed together never meet."""
    machines: Sequence[Optional[Target]] = targets or (None,)
    for path in paths:
        document = Document(path, read_text(path))
        for target in machines:
            platform = platform_for(target, path)
            try:
                installs = list(_installs(document, platform))
            except RecursionError:
                raise InputError(f"{path} is nested too deeply") from None
            everything = {entry.name for install in installs for entry in install.entries}
            for install in [_with(extras, installs, path)] if extras else _largest(installs):
                # What another extra would add is not absent.
                is_all = everything == {entry.name for entry in install.entries}
                own = replace(platform, python=install.python or platform.python)
                yield Listed(path, replace(install, is_everything=is_all), own, target)


def lock_snapshots(paths: Sequence[str], targets: Sequence[Target], extras: Sequence[str] = ()) -> list[Snapshot]:
    return [snapshot_of(listed) for listed in read_locks(paths, targets, extras)]


def snapshot_of(listed: Listed) -> Snapshot:
    path, install, platform, target = listed
    packages, doubts = packages_of(install, platform)
    skipped = [*left_out(listed), *(Skipped(f"the build of {name} in {path}", why) for name, why in doubts.items())]
    # A release with no record of its GPU code is taken for PyPI's build. An empty record says that the code is unknown.
    unknown = (GpuCode(p.name, p.name) for p in packages if p.name in doubts and (p.version or p.allowed))
    if unpinned := sum(not package.version for package in packages):
        why = "only known ranges were compared; --resolve checks the releases that would be installed"
        skipped.append(Skipped(f"{count(unpinned, 'unpinned requirement')} of {path}", why))
    snapshot = Snapshot(
        "lock",
        all_packages=install.complete and install.is_everything,
        packages=packages,
        python=Python(install.python or platform.stated_python),
        os=platform.os,
        cpu=platform.cpu,
        gpu_code=tuple(unknown),
        skipped=tuple(skipped),
    )
    return replace(on_target(snapshot, target), python=snapshot.python) if target else snapshot


def left_out(listed: Listed) -> Iterator[Skipped]:
    path, install, platform, _ = listed
    yield from install.unread
    if not (install.entries or install.unread):
        yield Skipped(path, "it lists no packages", asked=True)
    if platform.left_out:
        judged = f"Python {platform.python} on {platform}"
        yield Skipped("packages for other platforms", f"markers were read for {judged}; --target names another")


def _installs(document: Document, platform: Platform) -> Iterable[Install]:
    name = os.path.basename(document.path).lower()
    if reader := next((reader for pattern, reader in _BY_NAME.items() if re.fullmatch(pattern, name)), None):
        return reader(document, platform)
    if name.endswith(".toml") or _TOML.search(document.text):
        platform.prefer(document.requires_python)
        return _toml_installs(document, platform)
    if _CONDA_LIST.search(document.text):
        return [conda.read_list(document, platform)]
    if name.endswith((".yml", ".yaml")) or _CONDA.search(document.text):
        return [conda.read(document, platform)]
    return pyproject.with_uv_backend([requirements.read(document, platform)], document.path)


def _read_python(document: Document, platform: Platform) -> Iterable[Install]:
    block = _SCRIPT_BLOCK.search(document.text)
    if not block:
        return manifests.read_setup_py(document, platform)
    # A script's metadata is a pyproject.toml without its first heading. The lines keep their numbers.
    above = "\n" * document.text.count("\n", 0, block.start())
    inner = Document(document.path, f"{above}[project]\n" + re.sub(r"(?m)^# ?", "", block[1]))
    platform.prefer(inner.requires_python)
    return pyproject.read(inner, platform)


def _toml_installs(document: Document, platform: Platform) -> Iterator[Install]:
    data = document.data
    if "lock-version" in data:
        return resolved.read_pylock(document, platform)
    if "version" in data and data.keys() & {"package", "distribution", "requires-python"}:
        return (replace(install, tool="uv") for install in resolved.read_uv(document, platform))
    if "package" in data and "metadata" in data:
        return resolved.read_poetry(document, platform)
    if os.path.basename(document.path).lower() == "pyproject.toml" or pyproject.TABLES & data.keys():
        return pyproject.read(document, platform)
    raise InputError(f"{document.path} is TOML, but not a pyproject.toml, uv.lock, poetry.lock or pylock.toml")


def _with(extras: Sequence[str], installs: list[Install], path: str) -> Install:
    by_extra = {install.extra: install for install in installs}
    for extra in extras:
        if normalise(extra) not in by_extra:
            raise InputError(f"{path} has no extra or group {extra}{suggestion(extra, filter(None, by_extra))}")
    chosen = [by_extra[normalise(extra)] for extra in extras]
    return replace(chosen[0], entries=list(dict.fromkeys(entry for each in chosen for entry in each.entries)))


def _largest(installs: list[Install]) -> list[Install]:
    """A fault in one set of packages is also in every set that holds it."""
    kept: list[tuple[set[object], Install]] = []
    for install in sorted(installs, key=lambda install: -len(install.entries)):
        entries: set[object] = {*install.entries}
        if not any(entries <= larger for larger, _ in kept):
            kept.append((entries, install))
    return [install for _, install in kept]
