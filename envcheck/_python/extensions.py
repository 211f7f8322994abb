"""The libraries that an import loads. Each top-level package has a process of its own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase

from envcheck._native import Loaded, LoadError, Process
from envcheck._packages.distributions import Distribution
from envcheck._python.abi_markers import AbiMarkers
from envcheck._python.causes import Site
from envcheck._python.failure import SIGNAL, Failure
from envcheck._python.frames import Frames
from envcheck._python.installed import Installed
from envcheck._python.linking import Linking
from envcheck._python.values import Opaque
from envcheck._rules import Loading, loading_rows, mapping
from envcheck._snapshot import Fault, File, faults

_Require = Callable[[str, Site], bool]
_MOST_TRIED = 12
_OPENERS = ("CDLL", "LoadLibrary", "load_library", "load_nvidia_dynamic_lib")


class Extensions:
    def __init__(
        self, installed: Installed, frames: Frames, markers: AbiMarkers, interpreter: Process | None, require: _Require
    ) -> None:
        """`interpreter` is its process on Linux. On a system whose loader is not known, every load succeeds."""
        self._installed, self._frames, self._markers, self._require = installed, frames, markers, require
        self.interpreter, self._matches = interpreter, installed.system.glob
        self.linking = Linking(installed) if installed.interpreter.platform in ("win32", "darwin") else None
        self.mapped: dict[str, Loaded] = {}
        self.processes: dict[str, Process] = {}
        self._imported: dict[str, dict[str, None]] = {}
        self._trying: set[str] = set()
        self._absorbed: dict[tuple[str, str], int] = {}

    def note_import(self, importer: str, imported: str) -> None:
        self._imported.setdefault(importer, {})[imported] = None

    def import_order(self, top: str) -> list[str]:
        """The packages that its import has run so far, each after those that it imports."""
        order: dict[str, None] = {}
        seen = {top}

        def visit(name: str) -> None:
            for other in self._imported.get(name, ()):
                if other not in seen:
                    seen.add(other)
                    visit(other)
                    order[other] = None

        visit(top)
        return list(order)

    def process_of(self, top: str) -> Process:
        """What a process holds after importing the package. Fork it before opening more."""
        assert self.interpreter
        if top not in self.processes:
            self.processes[top] = self.interpreter.fork()
        process = self.processes[top]
        for name in self.import_order(top):
            if (other := self.processes.get(name)) and self._absorbed.get((top, name)) != len(other.opened):
                self._absorbed[top, name] = len(other.opened)
                process.absorb(other)
        return process

    def rescues(self, importer: str, fault: Fault | None) -> bool:
        """A package that cannot find a library alone does load after another has brought that library in."""
        if self.linking and fault and isinstance(fault.cause, faults.AbsentLibrary):
            is_chooser = importer not in _described() and self.linking.extends_search([importer])
            return is_chooser or self.linking.may_find(fault.cause.wanted[0], [importer, *self.import_order(importer)])
        if not (self.interpreter and importer and fault and isinstance(fault.cause, faults.MissingLibrary)):
            return False
        return fault.cause.wanted[0] in self.process_of(importer).loaded

    def open_listed(self, row: Loading) -> None:
        try:
            self._open_listed(row)
        except Failure as failure:
            if failure.fault is None:
                raise
            cause = failure.fault.cause
            if (isinstance(cause, faults.OtherGeneration) and cause.rule in row.swallows) or "*" in row.swallows:
                self._installed.defer(failure.fault, row)
            elif row.symptom and not row.swallows and failure.raises == Opaque("builtins.OSError"):
                reworded = replace(failure.fault, cause=replace(cause, symptom=row.symptom))
                raise Failure(row.symptom.partition(":")[0], reworded) from None
            else:
                raise

    def _open_listed(self, row: Loading) -> None:
        module = self._frames.current.spec
        site = os.path.dirname(module.path)
        for _ in range(module.name.count(".") + bool(module.folders)):
            site = os.path.dirname(site)
        paths = [path for pattern in row.loads for path in self._matches(site, pattern)]
        for path in paths:
            try:
                self.open(path, "OSError", row.is_global)
            except Failure:
                if not (self.interpreter and self._preload(row)):
                    raise
                self.open(path, "OSError", row.is_global)
        if row.loads_system and self.interpreter and not paths:
            self._open_system(row.loads_system)
        failures: list[Fault] = []
        for path in reversed(self._matches(site, row.loads_one_of) if row.loads_one_of else []):
            try:
                return self.open(path, "OSError")
            except Failure as failure:
                failures += filter(None, [failure.fault])
        if failures:
            # An alternative that found its libraries, and failed all the same, tells more.
            if fault := next((each for each in failures if not isinstance(each.cause, faults.MissingLibrary)), None):
                raise Failure("OSError", fault)
            causes = [each.cause for each in failures if isinstance(each.cause, faults.MissingLibrary)]
            wanted = tuple(dict.fromkeys(cause.wanted[0] for cause in causes))
            raise Failure("OSError", replace(failures[0], cause=replace(causes[0], wanted=wanted)))
        return None

    def try_operators(self, distribution: Distribution) -> None:
        """A package that opens a library by a computed name often swallows a failure, and then lacks its operators."""
        top = next(iter(distribution.modules), "")
        if not (self.interpreter and distribution.libraries) or top in _described():
            return
        linked = [path for path in distribution.libraries[:_MOST_TRIED] if self._hosts_of(path, top)]
        if any(path in self.mapped for path in linked) or not (linked and self._installed.uses([top], *_OPENERS)):
            return
        failed = []
        for path in linked:
            try:
                self.process_of(top).fork().dlopen(path)
            except LoadError as error:
                failed.append(error.fault)
        # It may ship a library for each release of its host, and choose among them.
        if len(failed) == len(linked):
            self.note_swallowed(failed[0])

    def note_swallowed(self, fault: Fault) -> None:
        """A library may lack an optional back end, but one that does not fit another installed package is a fault."""
        provider = fault.provider
        is_other = provider and provider.package not in (None, fault.needer.package)
        if is_other and isinstance(fault.cause, (faults.MissingSymbol, faults.OtherStringAbi, faults.OtherGeneration)):
            self._installed.defer(fault, None)

    def _preload(self, row: Loading) -> bool:
        process = self.process_of(self._frames.current.top)
        before = len(process.opened)
        for pattern in row.retries_after:
            for path in [path for folder in self._installed.finder.path for path in self._matches(folder, pattern)][:1]:
                with contextlib.suppress(LoadError):
                    process.dlopen(path)
        return len(process.opened) > before

    def _open_system(self, name: str) -> None:
        """As ctypes.util.find_library and CDLL together: any version that the loader can find will do."""
        process = self.process_of(self._frames.current.top)
        search, program = process.loader.search, process.program
        is_found = search.other_versions(name, program, program) or any(search.candidates(name, program, program))
        if not (is_found or self._installed.system.supplies(name)):
            needer = self._installed.file(self._frames.current.spec)
            raise Failure("OSError", Fault(faults.MissingLibrary(needer, None, (name,), ("the system's libraries",))))

    def open(self, path: str, raises: str, is_global: bool = False) -> None:
        if self.interpreter:
            paths = self._open_on_linux(path, raises, is_global)
        else:
            paths = self._open_elsewhere(self.linking, path, raises) if self.linking else [path]
        # Which NumPy a file was built for does not depend on the loader.
        owner = self._installed.distributions.owner
        for each in paths:
            uses_python = each == paths[0] or (owner(each) and "python" in os.path.basename(each).lower())
            if uses_python and owner(each) is owner(paths[0]):
                self._markers.check(each)

    def _open_elsewhere(self, linking: Linking, path: str, raises: str) -> list[str]:
        running = {frame.top for frame in self._frames.stack} | self._installed.own_tops
        tops = {*running, *(each for top in running for each in self.import_order(top))}
        paths, found = linking.open(path, tops, tops - _described())
        for fault in map(self._with_installed_copy, found):
            if not fault.deferred:
                raise Failure(raises, fault)
            if not self._installed.interpreter.stands_in:
                self._installed.defer(fault, None)
        return paths

    def _open_on_linux(self, path: str, raises: str, is_global: bool) -> list[str]:
        for host in self._hosts_of(path, self._frames.current.top):
            self._require(host, Site(self._frames.current.spec))
        process = self.process_of(self._frames.current.top)
        for _ in range(len(self._installed.distributions.libraries) + 1):
            try:
                tree = process.dlopen(path, is_global=is_global)
                break
            except LoadError as error:
                self._note(error.mapped)
                cause = error.fault.cause
                if isinstance(cause, faults.MissingLibrary) and self._installed.system.supplies(cause.wanted[0]):
                    return [path]
                if not self._may_be_preloaded(error.fault, process):
                    fault = self._with_installed_copy(error.fault)
                    crashes = isinstance(fault.cause, faults.CorruptLibrary) and fault.cause.is_truncated
                    raise Failure(SIGNAL if crashes else raises, fault) from None
                if not isinstance(error.fault.cause, faults.MissingLibrary):
                    tree = process.dlopen(path, is_global=is_global, bind=False)
                    break
        else:
            return []
        self._note(tree)
        return [library.path for library in tree]

    def _note(self, libraries: list[Loaded]) -> None:
        assert self.interpreter
        for library in libraries:
            if library.path not in self.interpreter.loaded:
                self.mapped.setdefault(library.path, library)
                self._frames.current.needs |= self._frames.bit(library.path)

    def _hosts_of(self, path: str, top: str) -> list[str]:
        """The frameworks that a library of the package `top` links to."""
        assert self.interpreter
        try:
            needed = self.interpreter.loader.map(path).elf.needed
        except LoadError:
            return []
        hosts = mapping("loading", "host", tuple[str, ...])
        linked = (host for host in hosts if any(fnmatchcase(name, each) for each in hosts[host] for name in needed))
        return [host for host in linked if host != top and self._installed.finder.find(host)]

    def _may_be_preloaded(self, fault: Fault, process: Process) -> bool:
        """A package that no table describes may open libraries through ctypes; assume that it does so well."""
        top, distributions = self._frames.current.top, self._installed.distributions
        undescribed = {top, *self._imported.get(top, ())} - _described()
        if isinstance(fault.cause, faults.MissingLibrary):
            copies = distributions.libraries.get(fault.cause.wanted[0], [])
            holders = {name for owner in map(distributions.owner, copies) if owner for name in owner.modules}
            if copies and self._installed.uses(undescribed & {top, *holders}, *_OPENERS):
                return any(self._opens(process, path) for path in copies)
        elif isinstance(fault.cause, faults.MissingSymbol):
            own = undescribed & {top}
            unattributed = fault.provider is None or fault.provider.package == fault.needer.package
            sharing = undescribed if fault.provider is None else own
            is_lazy = self._installed.uses(own, "RTLD_LAZY")
            return is_lazy or (unattributed and self._installed.uses(sharing, "RTLD_GLOBAL"))
        return False

    def _opens(self, process: Process, path: str) -> bool:
        try:
            library = process.dlopen(path, bind=False)[0]
        except LoadError as error:
            # The copy has needs of its own, which the package may preload likewise.
            name = error.fault.cause.wanted[0] if isinstance(error.fault.cause, faults.MissingLibrary) else ""
            others = self._installed.distributions.libraries.get(name, [])
            if not others or name in self._trying:
                return False
            self._trying.add(name)
            return self._opens(process, others[0]) and self._opens(process, path)
        process.loaded[os.path.basename(path)] = library
        return True

    def _with_installed_copy(self, fault: Fault) -> Fault:
        """Add the installed files of the wanted name: one may have been deleted, or lie off the search path."""
        cause = fault.cause
        if not isinstance(cause, (faults.MissingLibrary, faults.AbsentLibrary)):
            return fault
        distributions = self._installed.distributions
        for path in distributions.libraries.get(cause.wanted[0].rpartition("/")[2], ()):
            file = File(path, distributions.owner_name(path))
            if not self._installed.system.exists(path):
                return Fault(faults.MissingFile(file, cause.symptom), entry=cause.needer)
            if isinstance(cause, faults.MissingLibrary):
                fault = replace(fault, cause=replace(cause, provider=file))
        return fault


def _described() -> set[str]:
    """The packages of which the table says what libraries they open."""
    loading = (name for name, rows in loading_rows().items() if any(row.loads or row.loads_one_of for row in rows))
    return {name.partition(".")[0] for name in loading}
