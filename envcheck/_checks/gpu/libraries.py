"""CUDA libraries that are opened on the first use of the GPU."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Optional

from envcheck._checks.faults import declared, reinstall
from envcheck._checks.gpu.builds import flavour, wanted_flavour
from envcheck._checks.gpu.cards import label, severity, visible_cards
from envcheck._checks.native.links import supplier_of
from envcheck._report import Claim, Fix, Severity, some
from envcheck._rules import Picker, User, dotted, mapping, phrased, pickers, release, rows, users
from envcheck._snapshot import GpuCode, LateLibrary, Package, Snapshot


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    if snapshot.driver.problem or not visible_cards(snapshot):
        return
    for code in snapshot.gpu_code:
        if code.late and (package := snapshot.by_name.get(code.package or "")):
            use = _Use(snapshot, package, code, severity(require))
            yield from (*use.missing(), *use.off_path(), *use.mixed(), *use.unfit_cudnn())
    for picker in pickers():
        yield from _no_flavour(snapshot, picker, require)


def _no_flavour(snapshot: Snapshot, picker: Picker, require: tuple[str, ...]) -> Iterator[Claim]:
    shipped = {flavour(code) or "" for code in snapshot.gpu_code if code.package == picker.package}
    shipped, wanted = {name for name in shipped if name.startswith("cuda")}, wanted_flavour(snapshot, picker)
    if not (shipped and wanted and wanted.startswith("cuda")) or wanted in shipped:
        return
    is_overridden = bool(snapshot.env.get(picker.override))
    chooser = picker.override if is_overridden else picker.host
    same_major = sorted(name[4:] for name in shipped if name[:-1] == wanted[:-1])
    first = Fix(env={picker.override: ""}) if is_overridden else Fix(f"upgrade {picker.package}")
    fixes = (first, *(Fix(env={picker.override: name}) for name in same_major[-1:]))
    who, has = snapshot.by_name.get(picker.package) or picker.package, ", ".join(sorted(shipped))
    finding = phrased("no-flavour", *fixes, **vars(picker), who=who, has=has, wanted=wanted, chooser=chooser)
    yield Claim(replace(finding, severity=severity(require)), picker.package)


class _Use:
    """One binary's first use of the GPU."""

    def __init__(self, snapshot: Snapshot, package: Package, code: GpuCode, grade: Severity) -> None:
        self.snapshot, self.package, self.code = snapshot, package, code
        listed = (user for user in users(package) if fnmatchcase(code.path, f"*{user.file}"))
        self.user = next(listed, User(package.name, code.path, "Unable to load any of {libcudnn_graph.so.9, ...}"))
        self.who = f"the {self.user.part} of {package}" if self.user.part else str(package)
        self.grade: Severity = "warning" if self.user.only else grade

    def _late(self, state: str) -> list[LateLibrary]:
        return [library for library in self.code.late if library.state == state]

    def _owner(self, library: LateLibrary) -> Optional[Package]:
        return self.snapshot.by_name.get(library.file.package or "") if library.file else None

    def _claim(self, key: str, late: list[LateLibrary], *fixes: Fix, **words: object) -> Claim:
        finding = phrased(key, *fixes, who=self.who, symptom=self.user.symptom, **words)
        parties = (owner.name if (owner := self._owner(library)) else library.name for library in late)
        found = (f"found {library.file.path}" for library in late if library.file)
        evidence = (f"{os.path.basename(self.code.path)} needs {some((each.name for each in late), 8)}", *found)
        subjects = tuple(dict.fromkeys([self.package.name, *parties]))
        grade = self.grade if finding.severity == "error" else finding.severity
        return Claim(replace(finding, severity=grade, subjects=subjects, evidence=evidence), self.package.name)

    def missing(self) -> Iterator[Claim]:
        missing = self._late("missing")
        other = next((library for library in missing if library.file), None)
        if not missing or (self.user.only and not other):
            return
        supplier = supplier_of((other or missing[0]).name)
        fixes = [Fix(supplier.fix)] if supplier else []
        if self.user.extra and (version := release(self.package.version)) >= release(self.user.extra_from):
            fixes.insert(0, Fix(install=(f"{self.user.extra}=={dotted(version)}",)))
        if other and other.file:
            has = os.path.basename(other.file.path) + (f" of {owner}" if (owner := self._owner(other)) else "")
            problem = f"it was built for {other.name}, but {has} is there instead"
        else:
            problem = f"it cannot find {some(library.name for library in missing)}"
        if not self.user.part and not self.user.opens and (whole := self._owner(self.code.late[0])):
            fixes = reinstall(whole)  # The library is there, and only its parts are not.
        optional = (*self.user.runs_without, *rows("gpu_libraries", "optional_parts", str))
        key = "optional-library" if all(library.name in optional for library in missing) else "late-library"
        yield self._claim(key, missing, *fixes, problem=problem)

    def off_path(self) -> Iterator[Claim]:
        """Most frameworks have a call that loads them, which the program may make first."""
        libraries = self._late("off-path")
        if not libraries or self._late("missing"):
            return
        held = {library.file.path: set(library.loaded_by) for library in self.snapshot.libraries}
        paths = [library.file.path for library in libraries if library.file]
        folders = dict.fromkeys([*map(os.path.dirname, paths), self.snapshot.env.get("LD_LIBRARY_PATH")])
        fixes = [Fix(self.user.preload or ""), Fix(env={"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))})]
        # Where another package's import brings them in, or the part is optional, most programs are fine.
        is_usual = self.user.only or any(held.get(path) for path in paths)
        claim = self._claim("library-off-path", libraries, *fixes, names=some(each.name for each in libraries))
        yield claim.changed(severity="note" if is_usual else self.grade if self.user.needs_path else "warning")

    def mixed(self) -> Iterator[Claim]:
        """Never an error: a cuDNN 9 first tries names that carry its full version."""
        libraries = self._late("mixed")
        if libraries and (file := libraries[0].file):
            folder = os.path.dirname(file.path)
            entries = self.snapshot.env.get("LD_LIBRARY_PATH", "").split(os.pathsep)
            kept = os.pathsep.join(entry for entry in entries if os.path.normpath(entry) != folder)
            env = {"LD_LIBRARY_PATH": kept} if file.via == "LD_LIBRARY_PATH" else {}
            fix = Fix(f"take {folder} off {file.via}", env=env)
            yield self._claim("mixed-cudnn", libraries, fix, folder=folder, via=file.via, name=libraries[0].name)

    def unfit_cudnn(self) -> Iterator[Claim]:
        """The soname shows neither cuDNN's minor version nor its CUDA; its wheel does."""
        library = next((x for x in self.code.late if x.name.startswith("libcudnn.so") and x.state != "missing"), None)
        owner = library and self._owner(library)
        named = re.fullmatch(r"nvidia-cudnn-cu(\d+)", owner.name) if owner else None
        if not (library and owner and named):
            return
        version, cuda = release(owner.version), dotted(release(self.code.cuda)[:1]) or named[1]
        wheel = f"nvidia-cudnn-cu{cuda}"
        pinned = release(declared(self.package).get(wheel, "").removeprefix("=="))
        if cuda != named[1]:
            yield self._claim("cudnn-of-other-cuda", [library], cuda=cuda, owner=owner, other=named[1], wheel=wheel)
        elif version and version < release(self.user.cudnn):
            fix = Fix(install=(f"{wheel}>={self.user.cudnn},<{version[0] + 1}",))
            yield self._claim("cudnn-too-old", [library], fix, least=self.user.cudnn, owner=owner)
        elif version and version[:2] < pinned[:2]:
            fix = Fix(install=(f"{wheel}=={dotted(pinned)}",))
            yield self._claim("cudnn-below-pin", [library], fix, pinned=dotted(pinned[:2]), owner=owner)
        for since, oldest in mapping("gpu_libraries", "cudnn", str).items():
            old = [c for c in visible_cards(self.snapshot) if () < release(c.capability) < release(oldest)]
            if old and version >= release(since) and int(cuda) < 13:  # CUDA 13 itself has no code for them.
                fix = Fix(install=(f"{wheel}>={version[0]},<{since}",))
                yield self._claim("cudnn-too-new", [library], fix, owner=owner, cards=some(map(label, old)))
