"""Which code runs on which card, which CUDA on which driver, and which builds the frameworks have published."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, Optional

from envcheck._record import Record
from envcheck._rules.families import family_of
from envcheck._rules.tables import mapping, rows
from envcheck._rules.versions import package_satisfies, release, satisfies
from envcheck._snapshot import Driver, Kernels, Package

Verdict = Literal["native", "jit", "none"]
HOST_COMPILER_VARIABLES = ("CC", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_TEGRA = {(5, 3), (6, 2), (7, 2), (8, 7)}  # Jetson's cubins and those of other cards do not mix.
_FIRST_BRANCH = 300  # Jetson's drivers carry the much lower number of their Linux release.
_TARGET = re.compile(r"(sm|compute)_(\d{1,2})(\d)([af]?)")

VISIBLE = "CUDA_VISIBLE_DEVICES"


class Floor(Record):
    cuda: str
    linux: str
    windows: str


class Toolkit(Record):
    cuda: str
    branch: int
    ptx: str


def capability_of(name: str) -> Optional[str]:
    """A card's compute capability, such as "8.9" for "NVIDIA GeForce RTX 4090"."""
    words = " ".join(re.findall(r"[a-z0-9]+", name[:200].lower()))
    cards = mapping("gpus", "card", str)
    return next((capability for capability, names in cards.items() if re.search(rf"\b(?:{names})\b", words)), None)


def without_choice_of_cards(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not name.endswith("_VISIBLE_DEVICES")}


def driver_floor(cuda: str, system: Optional[str]) -> Optional[str]:
    """The oldest driver on which that CUDA starts."""
    floors = (row for row in rows("cuda", "floor", Floor) if satisfies(cuda, row.cuda))
    return next((row.windows if system == "windows" else row.linux for row in floors), None)


def driver_cuda(driver: Driver) -> Optional[str]:
    """The newest CUDA that a driver knows. A forward-compatibility libcuda counts, not the kernel module under it."""
    branch = release(driver.library_version or driver.version)[:1]
    if driver.cuda or not branch:
        return driver.cuda
    return next((row.cuda for row in rows("cuda", "toolkit", Toolkit) if branch[0] >= row.branch), None)


def starts_on(cuda: str, driver: Driver, system: Optional[str]) -> Optional[bool]:
    wanted, offered = release(cuda), release(driver.cuda)
    if wanted and offered:
        # From CUDA 11 on, any driver of the same major version will do.
        return offered[0] >= wanted[0] if wanted[0] >= 11 else offered >= wanted[:2]
    version, floor = release(driver.library_version or driver.version), release(driver_floor(cuda, system))
    return version >= floor[: len(version)] if floor and version >= (_FIRST_BRANCH,) else None


def toolkit_of(ptx: Optional[str]) -> Optional[Toolkit]:
    """The first toolkit with that version of PTX."""
    return next((row for row in reversed(rows("cuda", "toolkit", Toolkit)) if row.ptx == ptx), None)


def architecture(target: str) -> tuple[int, ...]:
    """(9, 0) for sm_90a. Empty if it is not one of NVIDIA's."""
    match = _TARGET.fullmatch(target)
    return _renamed((int(match[2]), int(match[3]))) if match else ()


def _renamed(capability: tuple[int, ...]) -> tuple[int, ...]:
    return (11, 0) if capability == (10, 1) else capability  # Thor's number changed with CUDA 13.


def runs_on(target: str, capability: str) -> bool:
    built, card = architecture(target), _renamed(release(capability)[:2])
    if not built or target.endswith("a"):
        return built == card
    if target.startswith("compute") and not target.endswith("f"):
        return built <= card
    if {built, card} & _TEGRA:
        return built == card
    return built[:1] == card[:1] and built <= card


def verdict(kernels: Sequence[Kernels], capability: str, cuda: Optional[str] = None) -> Verdict:
    """The union of the targets would overstate what runs, so containers are counted."""
    # From CUDA 13.2 on, Orin runs the cubins of other Ampere cards; "13" alone may be such a version.
    if capability == "8.7" and (cuda == "13" or release(cuda) >= (13, 2)) and verdict(kernels, "8.6") == "native":
        return "native"
    fitting = {group: [target for target in group.targets if runs_on(target, capability)] for group in kernels}
    native = [group for group in kernels if any(target.startswith("sm") for target in fitting[group])]
    if _enough(native, kernels, capability):
        return "native"
    return "jit" if _enough([group for group in kernels if fitting[group]], kernels, capability) else "none"


def _enough(running: Sequence[Kernels], kernels: Sequence[Kernels], capability: str) -> bool:
    count = sum(group.count for group in running)
    # Some libraries have a container for each architecture, and choose among them.
    chooses = any(_is_single(group) and group.targets[0].startswith("sm") for group in running)
    others = [group for group in kernels if group not in running and not (chooses and _is_single(group))]
    card = release(capability)
    outgrown = [group for group in others if any(t[-1].isdigit() and architecture(t) <= card for t in group.targets)]
    # Kernels for newer cards alone, or for one exact card, are extras unless they dwarf the rest.
    return count >= max(1, sum(group.count for group in outgrown), sum(group.count for group in others) / 10)


def _is_single(group: Kernels) -> bool:
    return len({architecture(target) for target in group.targets}) == 1


class Release(Record):
    package: str
    version: str
    default: str
    others: tuple[str, ...]


class Compiled(Record):
    package: str
    versions: str
    cuda: str
    sm: tuple[int, ...]
    os: str = "linux"


class Index(Record):
    package: str
    url: str
    companions: tuple[str, ...]
    rebuild_with: str


class Span(Record):
    package: str
    versions: str
    cuda: str


def releases(name: str) -> list[Release]:
    return [row for row in rows("gpu_releases", "release", Release) if row.package == family_of(name)]


def spans(name: str) -> list[Span]:
    return [row for row in rows("gpu_releases", "span", Span) if row.package == name]


def indexes() -> tuple[Index, ...]:
    return rows("gpu_releases", "index", Index)


def labelled_cuda(package: Package) -> Optional[str]:
    """12.1 for 2.2.2+cu121."""
    match = re.search(r"\+cu(\d{1,2})(\d)\b", package.version or "")
    return f"{match[1]}.{match[2]}" if match else None


def default_cuda(package: Package) -> Optional[str]:
    """The CUDA of the release's build for Linux on PyPI."""
    known = [(f"=={row.version}.*", row.default) for row in releases(package.name)]
    known += [(row.versions, row.cuda) for row in spans(package.name)]
    return next((cuda for versions, cuda in known if package_satisfies(package, versions)), None)


def is_newer_than_tables(package: Package) -> bool:
    if ends := [release(row.version) for row in releases(package.name)]:
        return release(package.version)[:2] > max(ends)
    return all(package_satisfies(package, row.versions.rpartition(",")[2]) is False for row in spans(package.name))


def published_kernels(package: Package, cuda: Optional[str], system: Optional[str]) -> tuple[Kernels, ...]:
    for row in rows("gpu_releases", "compiled", Compiled):
        is_release = row.package == family_of(package.name) and package_satisfies(package, row.versions)
        if is_release and row.os == (system or "linux") and satisfies(cuda, row.cuda):
            return (Kernels(tuple(f"sm_{number}" for number in row.sm)),)
    return ()
