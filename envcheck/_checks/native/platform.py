"""What binaries need of the machine itself, against this one or a target."""

import os
from collections.abc import Iterator
from typing import Union

from envcheck._checks.faults import upgrade
from envcheck._record import Record
from envcheck._report import Claim, Finding, Fix, Severity, Skipped
from envcheck._report.wording import some
from envcheck._rules.cpu import claimed_level, instruction_set, missing_flags, runs_programs_of, x86_level
from envcheck._rules.tables import rows
from envcheck._rules.versions import release
from envcheck._snapshot import Snapshot
from envcheck._snapshot.linking import Library


class _Unmet(Record):
    rule: str
    need: str  # Follows the name of the package.
    fact: str  # Follows the name of the file.
    symptom: str
    fixes: tuple[Fix, ...]
    party: str = "cpu"
    is_certain: bool = True
    rank: tuple[int, ...] = ()  # Of a package's files, the one that needs most speaks for all.


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Union[Claim, Skipped]]:
    is_unread = snapshot.os.name in ("windows", "macos") and snapshot.cpu.arch == "x86_64"
    if is_unread and snapshot.origin == "machine" and not snapshot.target:
        yield Skipped("cpu", "its instruction sets are read on Linux only")
    reported = {(fault.cause.kind, fault.needer.path) for fault in snapshot.faults}
    found: dict[tuple[str, str, str], list[tuple[Library, _Unmet]]] = {}
    for library in snapshot.libraries:
        if library.loaded_by and (not snapshot.target or _travels(library, snapshot)):
            for unmet in _unmet(library, snapshot):
                if (unmet.rule, library.file.path) not in reported:
                    owner = library.file.package or library.loaded_by[0]
                    found.setdefault((owner, unmet.rule, unmet.party), []).append((library, unmet))
    for group in found.values():
        yield _claim(snapshot, group)


def _is_argument(library: Library, snapshot: Snapshot) -> bool:
    return library.loaded_by[0] in snapshot.binaries


def _travels(library: Library, snapshot: Snapshot) -> bool:
    """A target has a system and an interpreter of its own."""
    return bool(library.file.package) or (_is_argument(library, snapshot) and library.file.via != "the system")


def _unmet(library: Library, snapshot: Snapshot) -> Iterator[_Unmet]:
    system = snapshot.os.name
    if system and library.system != system:
        # An argument may be for any system, wherever it is read; and a target may have left its system out.
        if snapshot.target or not _is_argument(library, snapshot):
            yield _foreign("system", library.system, system, "os", is_certain=not _is_argument(library, snapshot))
        return
    if not _fits(library, snapshot):
        machine = str(snapshot.cpu.arch)
        # A target may run the library's host under emulation, or as a 32-bit program.
        may_run = library.system != "linux" and runs_programs_of(machine, library.arch, library.system)
        is_certain = not (snapshot.target and may_run)
        yield _foreign("architecture", library.arch, snapshot.python.arch or machine, "cpu", is_certain=is_certain)
    elif library.system == "linux":
        yield from _of_processor(library, snapshot)
        yield from _of_stack(library, snapshot)
        # On this machine, the loader model has already compared each version with the very library.
        yield from _of_runtimes(library, snapshot) if snapshot.target else ()
    elif release(library.minimum_os) > (*release(snapshot.os.version), 0) > (0,) and snapshot.os.version != "10.16":
        # 10.16 is what any newer macOS tells an old Python.
        need = f"was built for macOS {library.minimum_os} or newer, but this is {snapshot.os.version}"
        symptom = f"Symbol not found ... (built for macOS {library.minimum_os} which is newer than running OS)"
        fixes = (Fix(f"use a build for macOS {snapshot.os.version}"), Fix("upgrade macOS"))
        fact = f"asks for macOS {library.minimum_os}"
        yield _Unmet("minimum-os", need, fact, symptom, fixes, "macos", False, release(library.minimum_os))


def _fits(library: Library, snapshot: Snapshot) -> bool:
    arches, process, machine = (library.arch, *library.other_arches), snapshot.python.arch, snapshot.cpu.arch
    if machine is None or (library.system == "linux" and not snapshot.target):
        return True
    # A target's interpreter may be a 32-bit one.
    if library.in_program or (library.system == "linux" and process is None):
        return any(runs_programs_of(machine, arch, library.system) for arch in arches)
    return instruction_set(process or machine) in arches


def _foreign(what: str, has: str, needs: str, party: str, is_certain: bool = True) -> _Unmet:
    rule = "wrong-libc" if what == "C library" else "wrong-architecture"
    need = f"was built for another {what}: {has}, not {needs}"
    return _Unmet(rule, need, f"is for {has}", "", (Fix(f"install or build it for {needs}"),), party, is_certain)


def _of_processor(library: Library, snapshot: Snapshot) -> Iterator[_Unmet]:
    cpu = snapshot.cpu
    if library.page_size and cpu.page_size and library.page_size < cpu.page_size:
        has, needs = f"{library.page_size >> 10} KiB", f"{cpu.page_size >> 10} KiB"
        need = f"cannot be loaded by a kernel with a page size of {needs}"
        fact = f"is laid out for pages of up to {has}"
        fixes = (Fix(f"link it with -Wl,-z,max-page-size={cpu.page_size}"), Fix(f"boot a kernel with {has} pages"))
        yield _Unmet("page-size", need, fact, "ELF load command address/offset not page-aligned", fixes)
    level = library.x86_level and (claimed_level(cpu) if snapshot.target else x86_level(cpu))
    if library.x86_level and level and library.x86_level > level:
        wanted = f"x86-64-v{library.x86_level}"
        need = f"needs an {wanted} CPU, but this one lacks {some(missing_flags(cpu, level, library.x86_level))}"
        fact, symptom = f"is marked as needing {wanted}", "CPU ISA level is lower than required"
        fixes = (Fix("use a build for older CPUs"), Fix("in a virtual machine, pass the host's CPU type through"))
        yield _Unmet("cpu-level", need, fact, symptom, fixes, rank=(library.x86_level,))


def _of_stack(library: Library, snapshot: Snapshot) -> Iterator[_Unmet]:
    if not library.executable_stack or library.in_program or release(snapshot.os.glibc) < (2, 41):
        return
    if not snapshot.python.executable_stack and "execstack=2" not in snapshot.env.get("GLIBC_TUNABLES", ""):
        need = f"asks for an executable stack, which glibc {snapshot.os.glibc} refuses to a running process"
        fact = "has a PT_GNU_STACK header with the X flag, or none"
        symptom = "cannot enable executable stack as shared object requires: Invalid argument"
        relink = Fix("link it with -Wl,-z,noexecstack, or run patchelf --clear-execstack on the file")
        fixes = (*upgrade(snapshot.by_name.get(library.file.package or "")), relink)
        yield _Unmet("executable-stack", need, fact, symptom, fixes, "glibc")


def _of_runtimes(library: Library, snapshot: Snapshot) -> Iterator[_Unmet]:
    system = snapshot.os
    needs = dict(version.rpartition("_")[::2] for version in library.versions)
    if "GLIBC" in needs and system.libc == "musl":
        yield _foreign("C library", "glibc", "musl", "musl")
    elif system.libc == "glibc" and any(name.startswith("libc.musl") for name in library.needed):
        yield _foreign("C library", "musl", "glibc", "glibc")
    elif system.glibc and release(needs.get("GLIBC"))[:2] > release(system.glibc):
        yield _too_old("glibc", "libc.so.6", f"GLIBC_{needs['GLIBC']}", f"glibc {system.glibc}")
    if not system.glibcxx or _brings_libstdcxx(library, snapshot):
        return
    first_with = {row[0]: row[1] for row in rows("libraries", "cxxabi", tuple[str, ...])}
    for family, wanted in (("GLIBCXX", needs.get("GLIBCXX")), ("CXXABI", first_with.get(needs.get("CXXABI", "")))):
        if release(wanted) > release(system.glibcxx):
            yield _too_old("libstdc++", "libstdc++.so.6", f"{family}_{needs[family]}", f"GLIBCXX_{system.glibcxx}")


def _brings_libstdcxx(library: Library, snapshot: Snapshot) -> bool:
    copies = (each for each in snapshot.libraries if each.soname == "libstdc++.so.6" and each.file.via != "the system")
    return any(set(each.loaded_by) & set(library.loaded_by) for each in copies)


def _too_old(name: str, soname: str, wanted: str, offered: str) -> _Unmet:
    need = f"needs a newer {name} ({wanted}) than the target's {offered}"
    symptom, rank = f"{soname}: version `{wanted}' not found", release(wanted.rpartition("_")[2])
    fixes = (Fix(f"use a release or a build that is made for {offered}"), Fix(f"give the target a newer {name}"))
    return _Unmet("missing-version", need, f"needs {wanted}", symptom, fixes, name, rank=rank)


def _claim(snapshot: Snapshot, group: list[tuple[Library, _Unmet]]) -> Claim:
    library, unmet = max(group, key=lambda pair: pair[1].rank)
    users = dict.fromkeys(name for each, _ in group for name in each.loaded_by)
    breaks = tuple(name for name in users if name not in snapshot.binaries and name != snapshot.script)
    asked = len(breaks) < len(users)  # The other users are the script and the binaries that the caller named.
    importers = [package for package in snapshot.packages if package.modules and package.modules[0] in breaks]
    owner = snapshot.by_name.get(library.file.package or "")
    name = os.path.basename(library.file.path)
    severity: Severity = "error" if unmet.is_certain and (asked or importers) else "warning"
    finding = Finding(
        unmet.rule,
        severity,
        f"{owner or name} {unmet.need}",
        subjects=(owner.name if owner else name, unmet.party),
        breaks=breaks if unmet.is_certain else (),
        symptom=unmet.symptom or None,
        evidence=(f"{library.file.path} {unmet.fact}",),
        fixes=unmet.fixes,
    )
    victim = owner or next(iter(importers), None)
    return Claim(finding, victim.name if victim else None, f"{unmet.rule} {unmet.party}", asked=asked)
