"""A Cargo or CMake project, and what a Python program is certain to use. None always means unknown."""

from dataclasses import field
from fnmatch import fnmatchcase
from typing import Literal, Optional

from envcheck._record import Record
from envcheck._snapshot.packages import Location


class Crate(Record):
    version: str
    source: Literal["registry", "git", "path"] = "registry"
    # The project's manifest requires it. Cargo.lock also lists crates behind features that are never turned on.
    required: bool = False


class Libtorch(Record):
    """The one that a build will use."""

    folder: str
    via: str  # The variable or cache entry that names it.
    present: bool = True
    version: Optional[str] = None
    declares_version: bool = False  # It has what torch-sys compares: a build-version file, or Python's torch.
    cxx11_abi: Optional[bool] = None
    debug_runtime: Optional[bool] = None  # MSVC's.
    protobuf: Optional[str] = None  # The release that generated its headers.
    oldest_gcc: Optional[int] = None


class Protobuf(Record):
    """The C++ library."""

    path: str
    version: Optional[str] = None
    cxx11_abi: Optional[bool] = None


class Project(Record):
    path: str
    libtorch: Optional[Libtorch] = None
    cxx11_abi: Optional[bool] = None  # What the build sets _GLIBCXX_USE_CXX11_ABI to.
    # Cargo
    crates: dict[str, Crate] = field(default_factory=dict)  # Of a crate locked twice, the older.
    rustc: Optional[str] = None
    rustc_via: Optional[str] = None
    debug_assertions: dict[str, bool] = field(default_factory=dict)  # By profile: dev and release.
    skips_libtorch_check: bool = False
    # CMake
    build_type: Optional[str] = None
    compiler: Optional[str] = None  # As CMake names it: GNU, Clang, AppleClang, MSVC.
    compiler_version: Optional[str] = None
    debug_runtime: Optional[bool] = None  # MSVC's.
    protobuf: Optional[Protobuf] = None
    other_libtorch: dict[str, str] = field(default_factory=dict)  # Cache entries that point into another libtorch.


class Demand(Record):
    """What a line of the program asks of the hardware."""

    framework: str
    need: str  # A device such as cuda:1, or a need of constraints/tables/features.toml. Empty if it is not known.
    place: Location
    certainty: Literal["certain", "default", "possible"] = "certain"
    runs_kernels: bool = True  # False where it only starts the driver, as to copy to a card does.


class Coverage(Record):
    own_functions: int = 0  # This and the next three are only in the snapshots of 0.1.0.
    library_functions: int = 0
    packages: tuple[str, ...] = ()  # Those that the library functions belong to.
    cut_short: int = 0  # Calls that were past the budget.
    modules: tuple[str, ...] = ()  # Those of libraries that its own code imports in every run.
    # What every run uses of libraries, as `name` and as `package.name`, and the modules that it imports.
    uses: Optional[tuple[str, ...]] = None
    demands: tuple[Demand, ...] = ()
    choice_of_cards: Optional[str] = None  # The program's own CUDA_VISIBLE_DEVICES, or … if that is not known.


def meets(coverage: Optional[Coverage], patterns: tuple[str, ...]) -> bool:
    """Whether a program gets to a package's main use. Where no program was named, that use is what is judged."""
    uses = coverage.uses if coverage and patterns else None
    return uses is None or any(fnmatchcase(use, pattern) for use in uses for pattern in patterns)
