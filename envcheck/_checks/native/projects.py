"""A build's settings against the libtorch that it will use.

Before there is a binary, nothing shows what the code uses, so only a build script's own refusal is an error.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from envcheck._report import Claim, Finding, Fix, Severity, Skipped
from envcheck._report.wording import some
from envcheck._rules.tables import rows, sources
from envcheck._rules.versions import release
from envcheck._snapshot import Snapshot
from envcheck._snapshot.projects import Libtorch, Project

_ABI = "_GLIBCXX_USE_CXX11_ABI"
_RECONFIGURE = Fix("delete CMakeCache.txt, and configure again with CMAKE_PREFIX_PATH set to one libtorch")


@dataclass(frozen=True)
class Binding:
    """A row of constraints/tables/crates.toml."""

    version: str
    libtorch: tuple[str, ...]
    enforced: Literal["never", "for-python", "always"] = "always"


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim | Skipped]:
    project = snapshot.project
    if project is None or project.libtorch is None:
        return
    libtorch = project.libtorch
    judges = (_torch_sys, _abi, _protobuf, _compiler, _mixed_folders) if libtorch.present else (_absent,)
    for judge in judges:
        for result in judge(project, libtorch):
            yield result if isinstance(result, Skipped) else Claim(result, asked=True)


def _named(libtorch: Libtorch) -> str:
    return f"libtorch {libtorch.version}" if libtorch.version else "libtorch"


def _where(libtorch: Libtorch) -> tuple[str]:
    return (f"{libtorch.via} gives the libtorch in {libtorch.folder}",)


def _absent(project: Project, libtorch: Libtorch) -> Iterator[Finding]:
    yield Finding(
        "missing-library",
        "warning",
        f"{project.path} takes libtorch from {libtorch.folder} ({libtorch.via}), where there is none",
        (project.path, "libtorch"),
        fixes=(Fix("set LIBTORCH to the folder that holds lib/ and include/") if project.crates else _RECONFIGURE,),
    )


def _torch_sys(project: Project, libtorch: Libtorch) -> Iterator[Finding | Skipped]:
    crate = project.crates.get("torch-sys")
    if crate is None:
        return
    table = rows("crates", "torch-sys", Binding)
    exact = next((row for row in table if row.version == crate.version), None)
    row = exact or next((row for row in table if release(row.version)[:2] == release(crate.version)[:2]), None)
    found = (libtorch.version or "").partition("+")[0]
    if row is None or not found or crate.source != "registry":
        why = "this torch-sys is not a release in envcheck's table" if found else "libtorch's version is unknown"
        yield Skipped(f"torch-sys {crate.version} against {_named(libtorch)}", why, asked=True)
        return
    wanted = row.libtorch[0]
    from_python = libtorch.via == "LIBTORCH_USE_PYTORCH"
    enforced = row.enforced == "always" or (row.enforced == "for-python" and from_python)
    refused = exact is not None and enforced and libtorch.declares_version and not project.skips_libtorch_check
    if found in row.libtorch or (not refused and release(found)[:2] == release(wanted)[:2]):
        return
    is_built = any(project.crates[name].required for name in rows("crates", "users", str) if name in project.crates)
    severity: Severity = "error" if refused and is_built else "warning"
    fixes = [Fix(f"point LIBTORCH at libtorch {wanted}")]
    if from_python:
        fixes = [Fix(install=(f"torch=={wanted}",))]
    if suited := [each.version for each in table if found in each.libtorch]:
        fixes.append(Fix(f"move to the tch that uses torch-sys {suited[-1]}"))
    if release(found)[:2] == release(wanted)[:2]:
        fixes.append(Fix("only the patch release differs", env={"LIBTORCH_BYPASS_VERSION_CHECK": "1"}))
    yield Finding(
        "version-pairing",
        severity,
        f"tch (torch-sys {crate.version}) is written for libtorch {wanted}, but the build gets {found}",
        ("tch", "torch-sys", "libtorch"),
        symptom=f"this tch version expects PyTorch {wanted}, got {found}" if refused else None,
        evidence=_where(libtorch),
        fixes=tuple(fixes),
        sources=sources("crates"),
    )


def _abi(project: Project, libtorch: Libtorch) -> Iterator[Finding]:
    if libtorch.cxx11_abi is None:
        return
    wanted, other = int(libtorch.cxx11_abi), int(not libtorch.cxx11_abi)
    parties = []
    if project.cxx11_abi == other:
        by_cargo = Fix(env={"LIBTORCH_CXX11_ABI": str(wanted)})
        parties.append((project.path, by_cargo if project.crates else Fix(f"build with -D{_ABI}={wanted}")))
    if project.protobuf and project.protobuf.cxx11_abi == other:
        parties.append((project.protobuf.path, Fix(f"use a protobuf built with -D{_ABI}={wanted}")))
    for party, fix in parties:
        yield Finding(
            "cxx-abi",
            "warning",
            f"{party} is built with {_ABI}={other}, but {_named(libtorch)} with {wanted}",
            (party, "libtorch"),
            symptom="undefined reference to a function that takes or returns a std::string",
            evidence=_where(libtorch),
            fixes=(fix,),
        )


def _protobuf(project: Project, libtorch: Libtorch) -> Iterator[Finding]:
    protobuf = project.protobuf
    if protobuf and protobuf.version and libtorch.protobuf and protobuf.version != libtorch.protobuf:
        yield Finding(
            "protobuf-library",
            "warning",
            f"{project.path} found protobuf {protobuf.version}, "
            f"but the Caffe2 headers of {_named(libtorch)} need {libtorch.protobuf}",
            (project.path, "libprotobuf", "libtorch"),
            symptom="#error This file was generated by an older (or newer) version of protoc",
            evidence=(f"CMake found {protobuf.path}", *_where(libtorch)),
            fixes=(Fix(f"build against protobuf {libtorch.protobuf}"),),
        )


def _compiler(project: Project, libtorch: Libtorch) -> Iterator[Finding]:
    if {project.debug_runtime, libtorch.debug_runtime} == {True, False}:
        own, other = ("Debug", "Release") if project.debug_runtime else ("Release", "Debug")
        yield Finding(
            "debug-release",
            "warning",
            f"{project.path} uses MSVC's {own} runtime, but {_named(libtorch)} is a {other} build",
            (project.path, "libtorch"),
            symptom="vector<T> too long, or an access violation",
            evidence=_where(libtorch),
            fixes=(Fix(f"configure with -DCMAKE_BUILD_TYPE={other}"), Fix(f"use the {own} archive of libtorch")),
        )
    gcc = release(project.compiler_version) if project.compiler == "GNU" else ()
    if gcc and libtorch.oldest_gcc and gcc[0] < libtorch.oldest_gcc:
        yield Finding(
            "build-settings",
            "warning",
            f"{project.path} uses gcc {project.compiler_version}, "
            f"but the headers of {_named(libtorch)} need {libtorch.oldest_gcc} or later",
            (project.path, "gcc", "libtorch"),
            symptom="You're trying to build PyTorch with a too old version of GCC",
            fixes=(Fix("delete CMakeCache.txt, and configure again with a newer compiler in CXX"),),
        )


def _mixed_folders(project: Project, libtorch: Libtorch) -> Iterator[Finding]:
    if others := project.other_libtorch:
        yield Finding(
            "build-settings",
            "warning",
            f"{project.path} mixes two copies of libtorch: {libtorch.folder} and {some(others.values())}",
            (project.path, "libtorch"),
            symptom="undefined reference to c10::...",
            evidence=(*_where(libtorch), *(f"{name} points into {folder}" for name, folder in others.items())),
            fixes=(_RECONFIGURE,),
        )
