"""Gathers the facts of collect_env and its relatives, nvidia-smi and package lists into a partial snapshot."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, Optional

from envcheck._rules import capability_of, in_stack, mapping, release, rows
from envcheck._snapshot import Cpu, Driver, Gpu, Os, Package, Python, Snapshot, Toolchain, normalise
from envcheck._sources.locks.packages import build_facts
from envcheck._sources.logs.search import Block, Pattern, patterns

_MOST_PACKAGES, _MOST_CARDS = 5000, 16
_ARCH_FLAGS = Pattern(r"^([\w-]{1,40}) arch flags[ ]{1,2}((?:sm_|\d)[\w.,+; ]{1,300})$")
_SYSTEMS: dict[str, Literal["linux", "windows", "macos"]] = {"win": "windows", "mac": "macos", "dar": "macos"}
# How far a line is believed: what a program imported, over what pip lists, over conda's list and file names.
MENTIONED, LISTED, IMPORTED = range(3)
_NAME = r"(?P<name>[a-z][\w.-]{0,60})"
_VERSION = r"v?(?P<version>\d{1,9}\.\d[\w.+]{0,60})"
_ROW = Pattern(
    rf"^(?:[-+*][ ])?(?:\[(?P<tool>pip3?|conda)\][ ]{{1,2}})?`?{_NAME}(?P<label>[ ]version)?"
    rf"(?P<gap>[ ]{{0,2}}(?:==?|:)[ ]{{0,2}}|[ ]{{1,2}}(?:\|[ ]{{1,2}}|\()?){_VERSION}(?P<rest>[^\n]{{0,200}})"
)
_INSTALLED = Pattern(r"Successfully installed([^\n]{1,8000})")
_OWN_FOLDER = re.compile(r" +((?:/|[A-Z]:\\)(?!.*-packages)\S+)")  # pip list gives it for an editable install.
_AFTER_VERSION = re.compile(r"[)`,|\\ ]*$|\+| ?[@;#(]|  ?(?:/|[A-Z]:\\)|(?:=|  ?)[\w.]*(?:_|py|\b0\b)")


class Dump:
    def __init__(self) -> None:
        self._facts: dict[Pattern, str] = {}
        self._packages: dict[str, tuple[Package, int]] = {}
        self._cards: dict[str, Gpu] = {}
        self._targets: dict[str, str] = {}

    def read(self, block: Block) -> None:
        for pattern in (each for fact in rows("logs", "facts", str) for each in patterns(fact)):
            if pattern not in self._facts and (match := next(pattern.find(block), None)):
                self._facts[pattern] = match[1].strip()
        for package, trust in listed_packages(block):
            self._add_package(package, trust)
        for pattern in patterns("cards"):
            for match in pattern.find(block):
                self._add_card(match.groupdict())
        for match in _ARCH_FLAGS.find(block):
            if normalise(match[1]) in self._packages:
                self._targets[normalise(match[1])] = match[2]

    def _add_package(self, package: Package, trust: int) -> None:
        known, known_trust = self._packages.get(package.name, (package, trust))
        if release(known.version) == release(package.version):
            package = known if known.variant or not package.variant else package
        elif trust < known_trust:
            package = known
        elif trust == known_trust:  # Two environments in one text: which one failed is unknown.
            package = Package(package.name)
        if package.name in self._packages or len(self._packages) < _MOST_PACKAGES:
            self._packages[package.name] = package, max(trust, known_trust)

    def _add_card(self, found: dict[str, str]) -> None:
        name = found["name"].strip()
        # A name that nvidia-smi cut short could be that of several cards.
        capability = f"{found['major']}.{found['minor']}" if found.get("major") else None
        capability = capability or (None if found.get("cut") else capability_of(name))
        if (capability or re.match(r"NVIDIA|GeForce|Tesla|Quadro", name)) and len(self._cards) < _MOST_CARDS:
            key = name.lower().removeprefix("nvidia ")
            if found.get("major") or key not in self._cards:
                self._cards[key] = Gpu(name, capability)

    def _fact(self, fact: str) -> Optional[str]:
        return next(filter(None, map(self._facts.get, patterns(fact))), None)

    def snapshot(self) -> Snapshot:
        fact = self._fact
        system, arch, flags = fact("system"), fact("arch"), fact("flags")
        cards = [card for card in self._cards.values() if card.capability] or self._cards.values()
        name = _SYSTEMS.get(system[:3].lower(), "linux") if system else None
        return Snapshot(
            origin="log",
            all_packages=False,
            python=Python(version=fact("python")),
            os=Os(name=name, distribution=fact("distribution"), glibc=fact("glibc")),
            cpu=Cpu(arch="aarch64" if arch == "arm64" else arch, flags=tuple(flags.split()) if flags else None),
            toolchain=Toolchain(gcc=fact("gcc"), nvcc=fact("nvcc")),
            driver=Driver(version=fact("driver"), cuda=fact("driver_cuda")),
            gpu=tuple(cards) or None,
            packages=tuple(self._with_builds()),
        )

    def _with_builds(self) -> list[Package]:
        packages = {name: package for name, (package, _) in self._packages.items()}
        cuda, rocm, targets = self._fact("torch_cuda"), self._fact("torch_rocm"), self._fact("torch_targets")
        torch, trust = self._packages.get("torch", (Package("torch"), IMPORTED))
        if rocm:
            packages["torch"] = replace(torch, variant="rocm", rocm=rocm, cuda=None)
        elif cuda and release(cuda):
            packages["torch"] = replace(torch, variant="cuda", cuda=cuda)
        elif cuda and trust == IMPORTED and "+xpu" not in (torch.version or ""):
            packages["torch"] = replace(torch, variant="cpu", cuda=None)
        for name, flags in {**self._targets, **({"torch": targets} if targets else {})}.items():
            packages[name] = replace(packages.get(name, Package(name)), variant="cuda", gpu_targets=_targets(flags))
        return list(packages.values())


def _targets(flags: str) -> Optional[tuple[str, ...]]:
    """From `sm_75, sm_80`, `7.5;8.0+PTX` or nvcc's `arch=compute_75,code=sm_75`."""
    targets = re.findall(r"(?<!arch=)(?:sm|compute)_\d{2,3}[af]?", flags.lower())
    for major, minor, ptx in re.findall(r"(\d\d?)\.(\d[af]?)(\+ptx)?", flags.lower()):
        targets += [f"sm_{major}{minor}", *[f"compute_{major}{minor}"] * bool(ptx)]
    return tuple(dict.fromkeys(targets)) or None


def listed_packages(block: Block) -> Iterator[tuple[Package, int]]:
    for row in _ROW.find(block):
        name, gap, rest = distribution_named(row["name"]), row["gap"], row["rest"]
        # `loss: 0.25` has the same shape as a package's row.
        tabular = gap in ("==", "  ") or (":" not in gap and row["version"].count(".") > 1)
        if (tabular or in_stack(name)) and name != "python" and _AFTER_VERSION.match(rest):
            imported = bool(row["label"]) or " @/" in rest
            trust = MENTIONED if (row["tool"] or "").lower() == "conda" else IMPORTED if imported else LISTED
            folder = _OWN_FOLDER.match(rest)
            yield _built(Package(name, row["version"].rstrip("."), source=folder and folder[1]), rest), trust
    for line in _INSTALLED.find(block):
        for name, _, version in (word.rpartition("-") for word in line[1].split()):
            if name and release(version):
                yield _built(Package(distribution_named(name), version)), LISTED
    for pattern in patterns("mentions"):
        for match in pattern.find(block):
            yield _built(Package(distribution_named(match["name"]), match["version"])), MENTIONED


def distribution_named(spelled: str) -> str:
    name = normalise(spelled)
    return mapping("owners", "alias", str).get(name, name)


def _built(package: Package, rest: str = "") -> Package:
    """With the variant that its local version or its conda build string shows."""
    build = (package.version or "").partition("+")[2] or rest.partition("@")[0].partition("/")[0]
    return replace(package, **build_facts(build))
