"""From entries to packages: one version or range each, and the build that would be installed."""

import re
from dataclasses import replace
from typing import Any, Optional

from envcheck._grouping import grouped
from envcheck._packages.origins import is_public, plain_address
from envcheck._record import Record
from envcheck._rules import family_of, is_met, release, rows, satisfies
from envcheck._rules.versions import package_satisfies
from envcheck._snapshot import Package
from envcheck._sources.locks.entries import Entry, Install, unreadable
from envcheck._sources.locks.markers import Platform

# In a local version (2.5.1+cu121), the address of an index, or a conda build string.
_TAG = re.compile(r"(?<![a-z])(?:cu(?:da)?(1\d|[89])\.?(\d)?(?!\d)|rocm(\d+\.\d+)|(cpu|xpu)(?![a-z]))")
_MOST_CLAUSES = 64
_TORCH_INDEXES = "https://download.pytorch.org/whl/"


class Named(Record):
    """A build that a package's name or extra gives away, or that of the framework in `of`."""

    pattern: str
    variant: str
    of: Optional[str] = None


class Indexed(Record):
    """A framework whose builds are told apart by their index."""

    host: str
    packages: tuple[str, ...]
    releases: dict[str, str]  # The host's releases on each index.
    cpu_on_pypi: dict[str, str]  # By system or architecture, its releases whose build on PyPI has no CUDA.


def backend_index(backend: str) -> str:
    """The index of a build of torch such as cu128. Empty for `auto` and the like."""
    return _TORCH_INDEXES + backend if _TAG.fullmatch(backend) else ""


def with_backend(entries: list[Entry], backend: str, doubt: str = "") -> list[Entry]:
    """The entries, for an installer that picks torch's build itself. A package that names its own origin keeps it."""
    family = {name for row in rows("locks", "indexed", Indexed) if row.host == "torch" for name in row.packages}
    doubt = doubt or ("" if backend_index(backend) else "it depends on the machine that installs it")
    chosen: dict[str, Any] = {"doubt": doubt} if doubt else {"origin": backend_index(backend)}
    return [replace(e, **chosen) if backend and e.name in family and not e.origin else e for e in entries]


def is_published(host: Entry, tag: str) -> bool:
    """Whether the index with that tag is known to have the pinned release."""
    spans = (row.releases.get(tag) for row in rows("locks", "indexed", Indexed) if row.host == host.name)
    return any(span and satisfies(host.specifier.removeprefix("=="), span) for span in spans)


def packages_of(install: Install, platform: Platform) -> tuple[tuple[Package, ...], dict[str, str]]:
    """With the reason, by name, for each package whose build cannot be known."""
    names = {*(entry.name for entry in install.entries), *rows("locks", "ubiquitous", str)}
    mentions = grouped((entry.name, entry) for entry in (*install.entries, *install.constraints) if entry.name in names)
    packages = {name: _package(entries, install) for name, entries in sorted(mentions.items())}
    for entry in install.entries:
        _apply_name(entry, packages)
    # Variants of one package overwrite each other, and a file does not say which is installed last.
    for_gpu = {family_of(package.name) for package in packages.values() if package.variant == "cuda"}
    for name, package in packages.items():
        if package.variant == "cpu" and family_of(name) in for_gpu:
            packages[name] = replace(package, variant=None)
    doubts = {}
    for row in rows("locks", "indexed", Indexed) if platform.os.name != "macos" else ():
        doubt = _apply_index(row, install, platform, packages)
        if doubt and row.host in packages and not packages[row.host].variant:
            doubts[row.host] = doubt
    return tuple(packages.values()), doubts


def _package(entries: list[Entry], install: Install) -> Package:
    lead = max(entries, key=lambda entry: (entry.specifier.startswith("=="), bool(entry.specifier)))
    clauses = sorted({clause for entry in entries for clause in entry.specifier.split(",") if clause}, reverse=True)
    if len(clauses) > _MOST_CLAUSES:
        raise unreadable(lead.place, lead.name, f"has more than the limit of {_MOST_CLAUSES} version clauses")
    pins = [clause.lstrip("=") for clause in clauses if clause.startswith("==") and "*" not in clause]
    version = max(pins, key=len) if pins else None
    places = {clause: f"{e.place.file}:{e.place.line}" for e in entries for clause in e.specifier.split(",")}
    local = (version or "").partition("+")[2]
    # The last parts of an address name the build; a host or a home folder does not.
    origins = ("/".join(entry.origin.rstrip("/").split("/")[-2:]) for entry in entries if "conda/" not in entry.origin)
    indexed = any(lead.name in row.packages for row in rows("locks", "indexed", Indexed))
    unmet = (f"{each} at {places[each]}" for each in clauses if version and not is_met(version, each))
    return Package(
        lead.name,
        version,
        allowed=None if version else ",".join(clauses) or None,
        ruled_out_by=next(unmet, None),
        declared_at=lead.place,
        installer="conda" if lead.conda else "pip",
        conda_name=lead.conda_name or None,
        **_provenance(entries, install),
        **(build_facts(local) or (build_facts(" ".join(origins)) if indexed else {})),
    )


def _provenance(entries: list[Entry], install: Install) -> dict[str, Any]:
    by_pip = [entry for entry in entries if not entry.conda]
    if direct := next((entry for entry in by_pip if entry.is_direct), None):
        return {"source": plain_address(direct.origin) or "its own source"}
    is_alone = not (install.extra_indexes or install.find_links)
    origin = next((entry.origin for entry in by_pip if entry.origin), install.index if by_pip and is_alone else "")
    if origin.lower() in ("", "pypi") or is_public(origin):
        return {}
    return {"index" if origin.startswith("http") else "source": plain_address(origin)}


def build_facts(text: str) -> dict[str, Any]:
    tag = _TAG.search(text.lower())
    if not tag:
        return {}
    if tag[1]:
        return {"variant": "cuda", "cuda": ".".join(filter(None, tag.group(1, 2)))}
    return {"variant": "rocm", "rocm": tag[3]} if tag[3] else {"variant": tag[4]}


def _apply_name(entry: Entry, packages: dict[str, Package]) -> None:
    for name in (entry.name, *(f"{entry.name}[{extra}]" for extra in entry.extras)):
        for row in rows("locks", "named", Named):
            match, package = re.fullmatch(row.pattern, name), packages.get(row.of or entry.name)
            if not (match and package) or package.variant or (entry.conda and not row.of):
                continue
            facts: dict[str, Any] = {"variant": row.variant, "cuda": match[1] if match.groups() else None}
            if entry.conda and row.variant == "cuda":  # The version of pytorch-cuda is that of CUDA.
                facts["cuda"] = ".".join(map(str, release(entry.specifier.removeprefix("=="))[:2])) or None
            packages[package.name] = replace(package, **facts)


def _apply_index(row: Indexed, install: Install, platform: Platform, packages: dict[str, Package]) -> str:
    """Give the family the build that its indexes have. Returns why that cannot be known, if so."""
    family, host = [packages[name] for name in row.packages if name in packages], packages.get(row.host)
    first = next((entry for entry in install.entries if entry.name == row.host), None)
    if first and first.doubt:
        return first.doubt
    build = build_facts(install.index)
    own = first.extra_indexes if first else None
    searched = (*install.extra_indexes, *install.find_links) if own is None else own
    # A page such as torch-2.6.0+cpu.html holds other packages that were built for that torch.
    extra = set(filter(_TAG.fullmatch, "/".join(searched).split("/")))
    # pip prefers 2.5.1+cu121 to PyPI's 2.5.1, but takes PyPI's where the extra index lacks the release.
    offering = [tag for tag in extra if host and package_satisfies(host, row.releases.get(tag, "")) is not False]
    if host and offering and not build:
        if len(offering) > 1 or not package_satisfies(host, row.releases.get(offering[0], "<0")):
            return "it depends on what the extra indexes hold" if host.version else ""
        build = build_facts(offering[0])
    elif not (build or extra) and install.complete and (platform.os.name, platform.cpu.arch) == ("linux", "x86_64"):
        # A freeze shows the suffix of every build but PyPI's, which is for CUDA.
        build = {"variant": "cuda"} if any("+" in (package.version or "") for package in family) else {}
    elif host and not (install.index or searched):
        ranges = (row.cpu_on_pypi.get(name or "") for name in (platform.os.name, platform.cpu.arch))
        build = {"variant": "cpu"} if any(span and package_satisfies(host, span) for span in ranges) else {}
    with_origin = {entry.name for entry in install.entries if entry.origin and "pypi.org" not in entry.origin}
    for package in family:
        if not (package.variant or package.conda_name or "+" in (package.version or "") or package.name in with_origin):
            packages[package.name] = replace(package, **build)
    return ""
