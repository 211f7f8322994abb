"""Facts about a Cargo project or a CMake build folder. None always means unknown."""

from dataclasses import field
from typing import Literal, Optional

from envcheck._record import Record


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
