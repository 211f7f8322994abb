"""The facts of resolved wheels, unpacked into a folder of their own."""

import os
import re
import sys
import tempfile
from dataclasses import replace

from envcheck._pipeline.live import collect_from, stand_in
from envcheck._request import Request
from envcheck._resolve.solution import Solution
from envcheck._resolve.uv import Uv, find_uv
from envcheck._rules import known_names, release, satisfies, split_requirement
from envcheck._snapshot import Location, Os, Package, Python, Skipped, Snapshot
from envcheck._snapshot.faults import Fault, MissingModule, MissingProgram, MissingVersion
from envcheck._sources.locks import Listed, left_out, platform_for, snapshot_of
from envcheck._sources.target import on_target
from envcheck._system import System, run_child
from envcheck._system.interpreter import Interpreter, find_interpreter, with_only_site

_SOURCE_ONLY = "it has only a source archive, which is not built"
_TOO_NEW = "uv chose a wheel for a newer system than the target, which takes an older release or has none"


def wheel_snapshot(uv: Uv, listed: Listed, solution: Solution, request: Request) -> Snapshot:
    install, platform = listed.install, listed.platform
    unread = [Skipped(name, _SOURCE_ONLY, asked=True) for name in solution.source_only]
    unread += (Skipped(each.name, "it comes from no index", asked=True) for each in install.entries if each.is_direct)
    is_partial = bool(unread or install.has_unnamed or any(entry.conda for entry in install.entries))
    with tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
        site = os.path.join(os.path.realpath(folder), "site-packages")
        uv.unpack([f"{name}=={version}" for name, version in solution.pins.items()], site)
        # Which libraries and variables the machine will have is not known.
        system = System({"PATH": os.getenv("PATH", "")})
        system.supplies = lambda library: not system.glob(site, f"*/*/lib/{library}")
        interpreter = with_only_site(system, _interpreter(system, listed), site)
        found = collect_from(system, request, replace(interpreter, is_partial=is_partial))
    unread += (Skipped(each.name, _TOO_NEW, asked=True) for each in found.packages if _is_too_new(each, platform.os))
    places = _places(listed, found.packages)
    gone = {*solution.source_only, *(entry.name for entry in install.entries if entry.conda or entry.is_direct)}
    gone |= install.own_names - solution.pins.keys()
    needs = {p.name: [line for line in p.requires if split_requirement(line)[0] not in gone] for p in found.packages}
    packages = (replace(p, declared_at=places.get(p.name), requires=tuple(needs[p.name])) for p in found.packages)
    snapshot = Snapshot(
        "lock",
        all_packages=not is_partial,
        python=Python(platform.python),
        os=platform.os,
        cpu=platform.cpu,
        packages=(*packages, *(each for each in snapshot_of(listed).packages if each.name in solution.source_only)),
        imports=found.imports,
        gpu_code=tuple(replace(code, late=()) for code in found.gpu_code),
        faults=tuple(fault for fault in found.faults if _lies_in_wheels(fault, platform.python)),
        script=found.script,
        coverage=found.coverage,
        models=found.models,
        skipped=(*left_out(listed), *unread, *(each for each in found.skipped if each.what != "gpu")),
    )
    return replace(on_target(snapshot, listed.target), python=snapshot.python) if listed.target else snapshot


def _interpreter(system: System, listed: Listed) -> Interpreter:
    """A real one of that version gives its standard library and its symbols. Failing that, this one stands in."""
    platform, here = listed.platform, platform_for(None, listed.path)
    version = (*release(platform.python), 0)[:3]
    series = f"{version[0]}.{version[1]}"
    command = [find_uv(), "python", "find", "--system", "--no-project", "--no-python-downloads", series]
    # pyenv's shims start only the version that PYENV_VERSION names.
    status, found, _ = run_child(command, 30, {**os.environ, "PYENV_VERSION": series})
    interpreter = find_interpreter(system, found.strip() if status == 0 else sys.executable)
    systems = {(each.os.name, each.os.libc == "musl", each.cpu.arch) for each in (platform, here)}
    if interpreter.version[:2] == version[:2] and len(systems) == 1:
        return interpreter
    other = stand_in(system, replace(interpreter, version=version), platform.os, platform.cpu)
    return replace(other, path=(interpreter.standard_library,))


def _is_too_new(package: Package, system: Os) -> bool:
    has = release(system.version if system.name == "macos" else system.glibc)
    needs = (re.search(r"(?:manylinux|macosx)_(\d+)_(\d+)", tag) for tag in package.tags or ())
    return bool(has) and min(((int(it[1]), int(it[2])) if it else () for it in needs), default=()) > (*has, 0)[:2]


def _lies_in_wheels(fault: Fault, python: str) -> bool:
    cause = fault.cause
    if isinstance(cause, MissingModule) and (row := known_names().get(("", cause.name))) and row.package == "python":
        return not satisfies(python, row.exist_in)
    return not (isinstance(cause, MissingProgram) or (isinstance(cause, MissingVersion) and not cause.provider.package))


def _places(listed: Listed, packages: tuple[Package, ...]) -> dict[str, Location]:
    """The line that names each package, or else the one whose dependencies bring it."""
    places = {entry.name: entry.place for entry in reversed(listed.install.entries)}
    requires = {package.name: package.requires for package in packages}
    for name in (pending := list(places)):
        for other in (split_requirement(line)[0] for line in requires.get(name, ())):
            if other not in places:
                places[other] = places[name]
                pending.append(other)
    return places
