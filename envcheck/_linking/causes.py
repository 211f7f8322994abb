"""Names the cause of a failing import, after ruling out the ways in which a package can rescue it at run time."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from envcheck._linking.failure import ImportFailure
from envcheck._linking.modules import Module
from envcheck._linking.stamps import may_bear_stamp, read_stamps
from envcheck._rules.loading import Loading, Stamp
from envcheck._rules.requirements import is_met
from envcheck._rules.versions import dotted, release, satisfies
from envcheck._snapshot.faults import (
    Fault,
    MissingFile,
    MissingModule,
    MissingName,
    OtherGeneration,
    RefusedImport,
    WrongArchitecture,
    WrongLibc,
    WrongPlatform,
    WrongPython,
)
from envcheck._snapshot.linking import File
from envcheck._snapshot.packages import normalise

if TYPE_CHECKING:
    from envcheck._linking.imports import Walk

# In these patterns " | " parts alternatives that each start with literal text.
_ADDS_MODULES = rb"sys\.modules(?:\[(?!__name__\]).*\] *=[^=]|\.setdefault|\.update) | meta_path"
_ADDS_SUBMODULES = (
    _ADDS_MODULES + rb" | __path__(?:(?:\[.*\])? *\+?=[^=]|\.append|\.insert|\.extend) | declare_namespace"
)
_ADDS_OWN_FOLDER = rb"\nsys\.path\.(?:append|insert)\("
_EXTENDS_PATH = rb"sys\.path(?:(?:\[.*\])? *\+?=[^=]|\.append|\.insert|\.extend) | addsitedir"


class Causes:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        # Distributions with a stamped file that fits, and whether that file was a source.
        self.fitting: set[tuple[str | None, bool]] = set()
        self._matches: dict[tuple[bytes, str], bool] = {}

    def missing_module(self, name: str, line: int | None) -> ImportFailure | None:
        walk = self._walk
        symptom = f"ModuleNotFoundError: No module named '{name}'"
        parent_name = name.rpartition(".")[0]
        parent = walk.finder.find(parent_name) if parent_name else None
        if parent_name and (not parent or parent.kind == "extension" or self._has(_ADDS_SUBMODULES, parent.path)):
            return None
        if walk.frame.exact and self._supplied_at_run_time(name):
            return None
        if walk.frame.exact and (fault := self._lost(name, symptom)):
            return ImportFailure(fault, "ModuleNotFoundError")
        provider = walk.file(parent) if parent and parent.kind != "namespace" else None
        owner = walk.owner(walk.frame.module) if walk.frame.exact and not provider else None
        is_add_on = bool(owner and owner.is_about(name.partition(".")[0]))
        fault = Fault(MissingModule(walk.file(walk.frame.module), symptom, name, provider, line, is_add_on))
        return ImportFailure(fault, "ModuleNotFoundError")

    def sibling(self, name: str) -> Module | None:
        """The module beside the importer, where a package has put its own folder on sys.path."""
        walk = self._walk
        folder = os.path.dirname(walk.frame.module.path)
        if f"{name}.py" not in walk.finder.listing(folder):
            return None
        if self._has(_ADDS_OWN_FOLDER, os.path.join(folder, "__init__.py")):
            return Module(name, "source", os.path.join(folder, f"{name}.py"))
        return None

    def missing_name(self, module: Module, name: str, line: int | None, raises: str) -> ImportFailure | None:
        walk = self._walk
        if raises == "ImportError":
            symptom = f"ImportError: cannot import name '{name}' from '{module.name}'"
        else:
            symptom = f"AttributeError: module '{module.name}' has no attribute '{name}'"
        if walk.frame.exact and (fault := self._lost(f"{module.name}.{name}", symptom)):
            return ImportFailure(fault, raises)
        assigns = rb"""\.%b *=[^=] | setattr\([^\n]*['"]%b['"]""" % (name.encode(), name.encode())
        tops = [walk.frame.top, module.name.partition(".")[0]]
        if name in walk.patched or (walk.frame.exact and self.mentions(assigns, tops)):
            return None
        if walk.frame.exact and self.mentions(rb"meta_path", tops[1:], rb"__dict__\.update"):
            return None
        if module.kind == "namespace":
            return self.missing_module(f"{module.name}.{name}", line) if raises == "ImportError" else None
        provider = walk.file(module) if module.kind != "opaque" else None
        fault = Fault(MissingName(walk.file(walk.frame.module), symptom, f"{module.name}.{name}", provider, line))
        return ImportFailure(fault, raises)

    def lost_extension(self, package: Module, name: str) -> ImportFailure | None:
        """For `from package import name`, where the package's own extension is for another platform, or deleted."""
        if package.name != self._walk.frame.module.name and self._walk.names.has(package, name):
            return None
        fault = self._lost(f"{package.name}.{name}", f"ImportError: cannot import name '{name}' from '{package.name}'")
        return ImportFailure(fault, "ImportError") if fault and not fault.needer.path.endswith(".py") else None

    def _lost(self, name: str, symptom: str) -> Fault | None:
        walk = self._walk
        if path := walk.finder.foreign_build(name):
            wanted, found = walk.finder.interpreter.suffixes[0], "." + os.path.basename(path).partition(".")[2]
            kind = _kind_of_mismatch(wanted, found)
            return Fault(kind(File(path, walk.distributions.owner_name(path)), symptom, found, wanted))
        parent_name, _, last = name.rpartition(".")
        parent = walk.finder.find(parent_name) if parent_name else None
        for folder in parent.folders if parent else () if parent_name else walk.finder.interpreter.path:
            for ending in (".py", f"{os.sep}__init__.py", *walk.finder.interpreter.suffixes):
                if owner := walk.distributions.lister(path := os.path.join(folder, last + ending)):
                    return Fault(MissingFile(File(path, owner.name), symptom))
        return None

    def _supplied_at_run_time(self, name: str) -> bool:
        walk = self._walk
        parent_name, _, last = name.rpartition(".")
        spelled = rb"""['"](?:[\w.]*\.)?%b['".]""" % last.encode()
        if not parent_name:
            tops = [top for top in walk.needed(walk.frame.needs) if top.isidentifier()]
            vendoring = [top for top in tops if self._holds_copy(top, name)]
            return self.mentions(_EXTENDS_PATH, vendoring) or self.mentions(_ADDS_MODULES, [walk.frame.top], spelled)
        return self.mentions(_ADDS_SUBMODULES, [name.partition(".")[0], walk.frame.top], spelled + rb" | meta_path")

    def _holds_copy(self, top: str, name: str) -> bool:
        module = self._walk.finder.find(top)
        owner = module and self._walk.distributions.owner(module.path)
        files = self._walk.distributions.record(owner) if owner else {}
        listed = "\n".join(files)
        return not files or f"/{name}/" in listed or f"/{name}." in listed

    def mentions(self, pattern: bytes, tops: Iterable[str], also: bytes = b"") -> bool:
        """Whether any module of these packages that has run so far has the pattern in its source, and `also`."""
        paths = (path for top in set(tops) for path in self._walk.sources_run.get(top, ()))
        return any(self._has(pattern, path) and (not also or self._has(also, path)) for path in paths)

    def _has(self, pattern: bytes, path: str) -> bool:
        if (pattern, path) not in self._matches:
            source = self._walk.system.read(path) or b""
            self._matches[pattern, path] = any(
                start in source and part.search(source) for start, part in _parts(pattern)
            )
        return self._matches[pattern, path]

    def refusal(self, raises: str, text: str, consulted: Sequence[str], line: int | None) -> ImportFailure:
        """A `raise` that the import is sure to reach."""
        walk = self._walk
        owner = walk.owner(walk.frame.module)
        modules = (walk.finder.find(name) for name in reversed(consulted))
        others = [walk.file(module) for module in modules if module and walk.owner(module) is not owner]
        others += [File(name, normalise(name)) for name in reversed(consulted) if walk.version_of_distribution(name)]
        declared = walk.requirements.declared(owner) if owner else {}
        unmet = (
            f
            for f in others
            if not is_met(walk.version_of_distribution(f.package or ""), declared.get(f.package or "", ""))
        )
        provider = next(unmet, others[0] if others else None)
        wanted = declared.get(provider.package or "", "") if provider else ""
        symptom = f"{raises}: {' '.join(text.split())[:120]}"
        fault = Fault(RefusedImport(walk.file(walk.frame.module), symptom, provider, wanted, line))
        return ImportFailure(fault, raises)

    def enforce(self, row: Loading) -> None:
        walk = self._walk
        if not (owner := walk.owner(walk.frame.module)):
            return
        declared = walk.requirements.declared(owner)
        ranges = [(name, declared.get(name, "")) for name in row.enforces]
        ranges += [
            (name, bound)
            for name in row.enforces_minimum
            for bound in declared.get(name, "").split(",")
            if ">" in bound
        ]
        ranges += [
            (name, f"<={dotted(release(owner.version))}") for name in row.refuses_newer if release(owner.version)
        ]
        for name, specifier in ranges:
            other = walk.distributions.by_name.get(name)
            if other and not is_met(other.version, specifier):
                wanted = ",".join(
                    filter(None, [declared.get(name), "" if specifier in declared.get(name, "") else specifier])
                )
                provider = File(other.info, name, walk.finder.interpreter.via(other.folder))
                symptom = row.symptom and row.symptom.format(name=name, range=specifier)
                fault = Fault(RefusedImport(walk.file(walk.frame.module), symptom, provider, wanted))
                raise ImportFailure(fault, (symptom or "ImportError").partition(":")[0])

    def check_stamps(self, path: str) -> None:
        """Raises `ImportFailure` if the file was made for another generation of a package than the one it would get."""
        walk = self._walk
        for cause, raises in self.stamp_faults(path) if may_bear_stamp(path) else ():
            rows = walk.rows_for(top) if (top := walk.finder.find(walk.frame.top)) else []
            if raises is None or any(cause.rule in row.swallows for row in rows):
                walk.defer(Fault(cause), next((row.symptom for row in rows if cause.rule in row.swallows), None))
            else:
                raise ImportFailure(Fault(cause), raises)

    def stamp_faults(self, path: str) -> Iterable[tuple[OtherGeneration, str | None]]:
        walk = self._walk
        for stamp, made_for, works_with in map(functools.partial(self._settled, path), read_stamps(walk.system, path)):
            needer = File(path, walk.distributions.owner_name(path))
            module = walk.finder.find(stamp.module)
            if module is None or satisfies(walk.version_of_module(stamp.module), works_with) is not False:
                self.fitting.add((needer.package, path.endswith(".py")))
                continue
            tops = [name.partition(".")[0] for name in (*walk.running(), "")]
            switched_off = any(
                walk.system.getenv(name) == value or self.mentions(rf"""{name}['"][\],= ]+['"]{value}""".encode(), tops)
                for name, value in stamp.unless_env.items()
            )
            provider = walk.file(module)
            if (
                not switched_off
                and provider.package != needer.package
                and walk.finder.find(stamp.only_with or stamp.module)
            ):
                yield OtherGeneration(needer, stamp.symptom, stamp.kind, provider, made_for, works_with), stamp.raises

    def _settled(self, path: str, found: tuple[Stamp, str, str]) -> tuple[Stamp, str, str]:
        """A distribution's extensions are built together, so one with a telling stamp speaks for an ambiguous one."""
        stamp = found[0]
        owner = self._walk.distributions.owner(path) if stamp.ambiguous else None
        stamps = (
            each for library in (owner.libraries if owner else ()) for each in read_stamps(self._walk.system, library)
        )
        telling = next((each for each in stamps if each[0].module == stamp.module and not each[0].ambiguous), None)
        return (stamp, *telling[1:]) if telling else (stamp, found[1], "") if stamp.ambiguous else found


@functools.lru_cache(maxsize=64)
def _parts(pattern: bytes) -> list[tuple[bytes, re.Pattern[bytes]]]:
    """Each alternative after the text that it starts with, which is several times quicker to look for."""
    parts = pattern.split(b" | ")
    return [(re.split(rb"(?!\\\.)[^\w.]", part)[0].replace(b"\\", b""), re.compile(part)) for part in parts]


def _kind_of_mismatch(wanted: str, found: str) -> type[WrongPlatform]:
    """From two suffixes, such as .cpython-311-x86_64-linux-gnu.so and .cp310-win_amd64.pyd."""
    ours, theirs = wanted.split("-"), found.split("-")
    if (
        len(theirs) < 2
        or found.endswith(".pyd") != wanted.endswith(".pyd")
        or ("darwin" in found) != ("darwin" in wanted)
    ):
        return WrongArchitecture
    if ours[:2] != theirs[:2]:
        return WrongPython
    return WrongLibc if ours[:3] == theirs[:3] else WrongArchitecture
