"""Asks uv which exact versions carry out a fix."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from envcheck._errors import InputError
from envcheck._packages.origins import is_public, is_well_known, mirror_of, plain_address
from envcheck._pipeline.own_sources import with_indexes
from envcheck._repair.changes import Change, build_label, owner
from envcheck._repair.installed import Installed, parsed
from envcheck._report import Fix
from envcheck._resolve.settings import FIRST_INDEX, FIRST_MATCH, Settings, combined, located, pip_settings, uv_settings
from envcheck._resolve.uv import NoSolution, Refused, Unreachable, Unresolved, Uv, platform_option
from envcheck._rules import family_of, is_met, release, split_requirement
from envcheck._snapshot import Snapshot
from envcheck._sources.locks.markers import Platform
from envcheck._system import System


def installer_environ() -> dict[str, str]:
    """An installer would run what is on PYTHONPATH, and take it for part of the environment."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def with_own_indexes(snapshot: Snapshot, project: str | None) -> Snapshot:
    """Gives the packages of a live environment the indexes that the lock file of its project names for them."""
    snapshot = with_indexes(snapshot, System({}), project or os.path.dirname(snapshot.python.prefix or ""))
    # A command need not name the only index that the installer asks, and would lose its password if it did.
    asked = [plain_address(url).rstrip("/") for url in _settings(snapshot, True, project).order()]
    packages = (replace(p, index=None) if [(p.index or "").rstrip("/")] == asked else p for p in snapshot.packages)
    locked = (p for p in snapshot.locked if [(p.index or "").rstrip("/")] != asked)
    return replace(snapshot, packages=tuple(packages), locked=tuple(locked))


def private_index(fix: Fix) -> str | None:
    """The fix's index, if the public one cannot stand in for it."""
    are_known = all(is_well_known(split_requirement(word)[0]) for word in fix.install)
    return fix.index if fix.index and not (are_known or is_public(fix.index)) else None


class Resolver:
    def __init__(self, snapshot: Snapshot, live: bool, unreachable: dict[str | None, str], project: str | None) -> None:
        self.snapshot = snapshot
        self.installed = Installed(snapshot, project)
        self._unreachable = unreachable  # Why, for each index; None is the default one.
        settings = _settings(snapshot, live, project)
        self.uv = Uv(_interpreter(snapshot, live), settings)
        python = snapshot.python.version or "{}.{}".format(*sys.version_info)
        self._constraints, self._overrides = settings.limits(Platform(snapshot.os, snapshot.cpu, python, python))
        self._mirror = mirror_of(snapshot.packages)
        known = snapshot.locked + snapshot.packages
        # On any other index, a stranger may have published these names.
        self._tied = {p.name: p.index for p in known if p.index and not is_well_known(p.name)}
        self._tied |= {p.name: p.index for p in snapshot.packages if p.index and p.index != self._mirror}
        self.unlisted = self.installed.fixed | self._tied.keys()  # No configured index is asked about these.

    def resolve(self, fix: Fix) -> list[Change]:
        present = self.snapshot.by_name
        if odd := next((word for word in (*fix.install, *fix.uninstall) if not parsed(word)), None):
            raise Unresolved(f"{odd!r} is not a package name with a version")
        wanted = list(map(split_requirement, fix.install))
        named = {name for name, _ in wanted}
        leaving = {name for name, _ in map(split_requirement, fix.uninstall) if name in present}
        moving = {name for name, range_ in wanted if name in present and not is_met(present[name].version, range_)}
        if fixed := self.installed.fixed & (leaving | moving):
            source = present[min(fixed)].via or "a file, a folder or a repository"
            raise Unresolved(f"{min(fixed)} comes from {source}, and is left as it is")
        own = {index for name, index in self._tied.items() if name in leaving | moving | (named - present.keys())}
        if len(own) > 1:
            raise Unresolved("those packages come from different private indexes")
        if private := next(iter(own), None) or (private_index(fix) if fix.index else self._mirror):
            self.uv.only_on(private).check_access(sorted(named))
        self.uv.check_access([name for name in (*named, *self.installed.packages) if name not in self.unlisted])
        again = {name for name in leaving if f"{name}=={present[name].version}" in fix.install and not fix.index}
        # To remove 2.6.0+cpu and install 2.6.0 is to ask for another build.
        rebuilt = [present[name] for name in sorted((leaving & named) - again) if build_label(present[name].version)]
        requirements = [*fix.install, *(f"{package.name}!={package.version}" for package in rebuilt)]
        versions = self._smallest(requirements, named, leaving - again, fix.index, private)
        versions.update({name: present[name].version or "" for name in again - set(versions)})
        # A variant that stays, such as a headless or a GPU build, stands in for the one that a package asks for.
        provided = {family_of(name) for name in (set(present) - leaving) | named}
        for name in set(versions) - named - (set(present) - leaving):
            if family_of(name) in provided:
                del versions[name]
            elif name in leaving:
                raise Unresolved(f"{name} cannot be removed, since another package needs it")
        changes = [Change(name, present[name], None) for name in sorted(leaving - named)]
        for name, version in sorted(versions.items()):
            index = fix.index if build_label(version) or name in named & leaving else None
            old = present.get(name)
            if private and self._offers(private, f"{name}=={version}"):
                index = private
            elif name in self._tied:
                raise Unresolved(f"{name} {version} would not come from {self._tied[name]}, its own index")
            changes.append(Change(name, old, version, index))
            if old and old.version and not (index or old.installer == "conda"):
                self.uv.check_is_same_project(name, f"=={old.version.partition('+')[0]}", version)
        # Before anything is removed, make sure that these can be had from where the commands will look.
        at_risk = [each for each in changes if each.index or each.reinstalls]
        self._ask_each_index(at_risk, lambda uv, pins: uv.pins(pins, "--no-deps"))
        return changes

    def download(self, changes: Sequence[Change], folder: str) -> None:
        """Unpack the new wheels into a folder, which also leaves them in uv's cache."""
        self._ask_each_index([each for each in changes if each.version], lambda uv, pins: uv.unpack(pins, folder))

    def _ask_each_index(self, changes: Sequence[Change], ask: Callable[[Uv, list[str]], object]) -> None:
        for index in dict.fromkeys(change.index for change in changes):
            uv = self.uv.using(default=self.uv.settings.as_set(index)) if index else self.uv
            with self._reaching(index):
                ask(uv, [change.pin for change in changes if change.index == index])

    def _offers(self, index: str, pin: str) -> bool:
        # An index in a storage bucket answers 403 for each name that it lacks.
        with self._reaching(index), contextlib.suppress(Refused):
            return self.uv.offers(index, pin)
        return False

    def _smallest(
        self, requirements: list[str], named: set[str], gone: set[str], index: str | None, private: str | None
    ) -> dict[str, str]:
        """Hold everything else still; failing that, just the frameworks; failing that, nothing."""
        staying = [package for name, package in self.installed.packages.items() if name not in gone]
        others = {package.name for package in staying} - named
        frameworks = {package.name for package in staying if package.variant} - named
        fixed = self.installed.fixed | {name for name, own in self._tied.items() if own != private}
        failure, uv = Unresolved(), self.uv
        if first := [uv.settings.as_set(each) for each in (private, index) if each]:
            *extra, default = dict.fromkeys([*first, *uv.settings.order()])
            uv = uv.using(indexes=extra, default=default, strategy=FIRST_INDEX if private else FIRST_MATCH)
        for held, honoured in ((others, named), (others, set()), (frameworks, set()), (set(), set())):
            roots = [f"{p.name}=={p.version}" if p.name in held else p.name for p in staying]
            # The installer applies a constraint only to the packages that it installs.
            limits = [line for line in self._constraints if split_requirement(line)[0] not in held | fixed]
            try:
                with self._reaching(private or index), tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
                    lines = [*requirements, *roots, *self.installed.stand_ins(Path(folder), gone, honoured, fixed)]
                    options = ("--dry-run", f"--target={folder}")
                    output = uv.run("install", lines, *options, constraints=limits, overrides=self._overrides)
                added = re.findall(r"^ \+ ([a-z0-9][a-z0-9-]*)==([\w.+!-]+)", output, re.MULTILINE)
                return {name: version for name, version in added if name not in fixed & self.installed.packages.keys()}
            except NoSolution as error:
                failure = error
        raise failure

    @contextlib.contextmanager
    def _reaching(self, index: str | None) -> Iterator[None]:
        """An index that gave no answer is not asked again."""
        if index in self._unreachable:
            raise Unreachable(self._unreachable[index])
        try:
            yield
        except Unreachable as error:
            if isinstance(error, Refused):
                if "401" in error.status:
                    raise InputError(str(error)) from None
                # A 403 may be a bucket's answer for one name, so the default index is asked about the others.
                names = sorted(self.snapshot.by_name.keys() - self.unlisted)
                self.uv.only_on(self.uv.settings.default).check_access(names)
            is_own = index and plain_address(index).startswith(str(error).split()[0])
            self._unreachable[index if is_own else None] = str(error)
            raise
        except NoSolution as error:
            raise NoSolution(str(error)[:400]) from None


def _settings(snapshot: Snapshot, live: bool, project: str | None) -> Settings:
    """Those of the tool that will install. Where that is not known, those of both."""
    by_uv = uv_settings(project or os.getcwd())
    if not live:
        return combined(by_uv, pip_settings(""))
    if owner(snapshot) == "pip":
        by_pip = pip_settings(snapshot.python.prefix or "")
        return replace(by_pip, variables={**by_uv.variables, **by_pip.variables})
    if by_uv.builds_in:
        raise InputError(f"{by_uv.builds_in} sets no-binary, so uv would not install the wheels that a plan checks")
    # The commands pass this variable of pip's on to uv.
    return replace(by_uv, links=[*by_uv.links, *located(os.getenv("PIP_FIND_LINKS", "").split())])


def _interpreter(snapshot: Snapshot, live: bool) -> list[str]:
    version = release(snapshot.python.version)
    if live and version >= (3, 8):  # uv cannot query an older one.
        return [f"--python={snapshot.python.executable}"]
    options = [f"--python={sys.executable}", *(["--python-version={}.{}".format(*version)] if version[1:] else [])]
    return options if live else [*options, *platform_option(snapshot.os, snapshot.cpu.arch)]
