"""Saves the files that each step of a fix will touch, so that this run or a later one can put them back.

A step is a numbered folder. Its journal is written last and deleted first, so a step either counts whole or not at all.
Restoring renames each saved file into place, and can be repeated from any point.
"""

import contextlib
import itertools
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from errno import EXDEV
from pathlib import Path
from typing import NamedTuple

from envcheck._errors import InputError
from envcheck._repair.footprint import Footprint, digest, name_of, parents
from envcheck._repair.projects import changes_only

_JOURNAL = "journal.json"
_RESERVE = "reserve"  # Deleting it makes room for the folders that restoring has to create.
_BLOCK = 4096


class _Journal(NamedTuple):
    site: str
    names: list[str]  # The distributions that change.
    infos: list[str]  # The metadata of all that were installed.
    saved: list[str]  # Each file lies in the step's folder under its position in this list.
    incoming: dict[str, tuple[int, str]]  # The size and digest of each file to come.
    folders: dict[str, tuple[int, int, int]]  # The owner, group and mode of each.
    litter: list[str]  # It looks like an installer's, but was there before.
    project: list[str]  # Where the step edits a project: pyproject.toml and its lock file, saved as 0 and 1.


class Backup:
    def __init__(self, prefix: Path) -> None:
        self._prefix, self._folder = prefix, prefix / ".envcheck-undo"

    @property
    def steps(self) -> int:
        return next(step for step in itertools.count() if not os.path.lexists(self._folder / str(step) / _JOURNAL))

    def take(self, site_packages: Path, names: Collection[str], unpacked: Path) -> None:
        """Begin a step that removes or replaces these distributions, and installs the wheels unpacked there."""
        with self._new_step() as step:
            real = site_packages.parent.resolve() / site_packages.name  # lib64 is a link to lib.
            site = Path(os.path.relpath(real, self._prefix.resolve())).as_posix()
            if site.startswith(".."):
                raise OSError("its site-packages lies outside it")
            footprint = Footprint(self._prefix, site)
            infos, incoming = footprint.infos(), footprint.incoming(unpacked)
            outgoing = {path for info in infos if name_of(info) in names for path in footprint.installed(info)}
            outgoing |= footprint.caches(parents({*outgoing, *incoming}))
            touched = parents(paths := {*outgoing, *incoming})
            if link := next((f for f in touched if f.startswith(site) and (self._prefix / f).is_symlink()), None):
                raise OSError(f"{link} is a link")
            saved = sorted(path for path in paths if _is_file(self._prefix / path))
            for number, path in enumerate(saved):
                # An installer deletes the files of what it replaces, but may write into those of another package.
                (_link if path in outgoing else _copy)(self._prefix / path, step / str(number))
            at_risk = (*touched, *(f"{folder}/__pycache__" for folder in touched))
            stats = ((path, (self._prefix / path).stat()) for path in at_risk if (self._prefix / path).is_dir())
            folders = {path: (each.st_uid, each.st_gid, stat.S_IMODE(each.st_mode)) for path, each in stats}
            litter = [*footprint.litter(touched)]
            _begin(step, _Journal(site, [*names], infos, saved, incoming, folders, litter, []))

    def take_project(self, names: Collection[str], files: Collection[str]) -> None:
        """Begin a step that edits the requirements on these distributions in pyproject.toml and its lock file."""
        with self._new_step() as step:
            for number, file in enumerate(real := [os.path.realpath(file) for file in files]):
                _copy(Path(file), step / str(number))
            _begin(step, _Journal("", [*names], [], [], {}, {}, [], real))

    @contextlib.contextmanager
    def _new_step(self) -> Iterator[Path]:
        try:
            self.tidy()
            (step := self._folder / str(self.steps)).mkdir(parents=True)
            yield step
        except OSError as error:
            raise InputError(f"cannot back up {self._prefix} ({error})") from None

    def differences(self) -> list[str]:
        """What restoring would do to the packages and the project."""
        before: dict[str, set[str]] = {}
        now: set[str] = set()
        files: list[str] = []
        for step, journal in map(self._read, range(self.steps)):
            if journal.project:
                files += () if self._is_edited(step, journal) else journal.project
                continue
            now.update(Footprint(self._prefix, journal.site).infos())
            for name in journal.names:
                before.setdefault(name, {info for info in journal.infos if name_of(info) == name})
        then = {info for infos in before.values() for info in infos}
        changes = [("remove", info) for info in sorted(now - then) if name_of(info) in before]
        changes += (("restore", info) for info in sorted(then))
        lines = [f"{verb:<10} {Path(info).stem.replace('-', ' ', 1)}" for verb, info in changes]
        return lines + [f"restore    {file}" for file in files]

    def restore(self, first: int = 0, *, after_kill: bool = False) -> list[str]:
        """Undo that step and all later ones. Returns a sentence for each file of which a second version is kept."""
        notes: list[str] = []
        try:
            for step, journal in map(self._read, reversed(range(first, self.steps))):
                (step / _RESERVE).unlink(missing_ok=True)
                if not journal.project:
                    notes += _Restorer(self._prefix, step, journal).run()
                else:
                    notes += self._restore_project(step, journal, after_kill)
                (step / _JOURNAL).unlink()
        except OSError as error:
            raise InputError(f"cannot restore {self._prefix} ({error}); mend that, and run fix again") from None
        self.tidy()
        return notes

    def _restore_project(self, step: Path, journal: _Journal, after_kill: bool) -> Iterator[str]:
        """After a kill, the user may have changed either file, so the version that loses is always kept."""
        if stays := after_kill and self._is_edited(step, journal):
            yield f"{journal.project[0]} has been edited since, so it and its lock file are left alone."
        for number, file in enumerate(map(Path, journal.project)):
            if not ((copy := step / str(number)).exists() and file.parent.is_dir()):
                continue
            loser = copy if stays else file
            if after_kill and loser.is_file() and not (file.is_file() and digest(file) == digest(copy)):
                _copy(loser, kept := _kept_name(file))
                yield f"{file} as it was {'before the fix' if stays else 'just now'} is kept as {kept.name}."
            if not stays:
                try:
                    os.replace(copy, file)
                except OSError:  # The project is on another file system, or the file is a mount of its own.
                    shutil.copyfile(copy, file)

    def _is_edited(self, step: Path, journal: _Journal) -> bool:
        """Whether pyproject.toml holds more than the fix can have written, and is not just half written."""
        file, copy = Path(journal.project[0]), step / "0"
        if not file.is_file():
            return True
        try:
            is_whole = copy.exists() and file.stat().st_size % _BLOCK != 0
            return is_whole and not changes_only(journal.names, copy, file, comments=True)
        except InputError:
            return False

    def commit(self) -> None:
        """Without the first step, none of the later ones counts."""
        (self._folder / "0" / _JOURNAL).unlink()
        self.tidy()

    def tidy(self) -> None:
        """Delete what is left of steps that do not count."""
        steps = self.steps
        spent = [path for path in self._folder.glob("*") if path.name not in map(str, range(steps))]
        for path in spent if steps else [self._folder]:
            shutil.rmtree(path, ignore_errors=True)

    def _read(self, number: int) -> tuple[Path, _Journal]:
        step = self._folder / str(number)
        try:
            return step, _Journal(**json.loads((step / _JOURNAL).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            advice = f"to keep the environment as it is now, delete {self._folder}"
            raise InputError(f"cannot read the backup of an earlier fix ({error}); {advice}") from None


class _Restorer:
    """Undoes one step's change to the packages."""

    def __init__(self, prefix: Path, step: Path, journal: _Journal) -> None:
        self._prefix, self._journal, self._footprint = prefix, journal, Footprint(prefix, journal.site)
        self._copies = {path: step / str(number) for number, path in enumerate(journal.saved)}
        self._recorded: dict[str, str] = {}  # What the changed distributions list now.
        self._foreign: set[str] = set()  # What other distributions have installed.
        for info in self._footprint.infos():
            files = self._footprint.installed(info)
            if name_of(info) in journal.names:
                self._recorded.update(files)
            else:
                self._foreign.update(files.keys() - journal.incoming.keys() if info in journal.infos else files)

    def run(self) -> Iterator[str]:
        journal, prefix = self._journal, self._prefix
        paths = {*journal.incoming, *self._recorded, *journal.saved}
        paths |= self._footprint.bytecode(paths)
        added = paths - self._copies.keys() - self._foreign
        waiting = {path: copy for path, copy in self._copies.items() if os.path.lexists(copy)}
        waiting = {path: copy for path, copy in waiting.items() if not _is_same(copy, prefix / path)}
        for path in filter(self._is_edited, sorted({*added, *waiting})):
            os.replace(prefix / path, kept := _kept_name(prefix / path))
            yield f"{prefix / path} has been edited since; that version is kept as {kept.name}."
        self._remove(added, parents(paths))
        for folder in sorted(journal.folders):
            (prefix / folder).mkdir(exist_ok=True)
        for path, copy in waiting.items():
            os.replace(copy, prefix / path)
        # No installer deletes site-packages or the folders above it.
        for folder in journal.folders.keys() - parents([f"{journal.site}/"]):
            set_owner(prefix / folder, *journal.folders[folder])

    def _remove(self, files: set[str], folders: set[str]) -> None:
        prefix = self._prefix
        for path in self._footprint.litter(folders) - {*self._journal.litter, *self._copies}:
            (os.unlink if _is_file(prefix / path) else shutil.rmtree)(prefix / path)
        # A RECORD goes last, since a run that follows a kill needs it to find the rest.
        for path in sorted(files, key=lambda path: (path.endswith("/RECORD"), path)):
            if _is_file(prefix / path):
                os.unlink(prefix / path)
        infos = (info for info in self._footprint.infos() if name_of(info) in self._journal.names)
        emptied = {*folders, *infos, *(f"{folder}/__pycache__" for folder in folders)} - self._journal.folders.keys()
        for folder in sorted(emptied, reverse=True):
            if (prefix / folder).is_dir() and not (prefix / folder).is_symlink() and not os.listdir(prefix / folder):
                os.rmdir(prefix / folder)

    def _is_edited(self, path: str) -> bool:
        """Whether the file holds something that no installer wrote."""
        size, planned = self._journal.incoming.get(path, (0, ""))
        known = {each for each in (planned, self._recorded.get(path, "")) if each.startswith("sha256=")}
        if not known or not (file := self._prefix / path).is_file():
            return False
        # A write that a kill or a full disk cut short ends with a whole block.
        is_torn = (written := file.stat().st_size) < size and written % _BLOCK == 0
        return not is_torn and digest(file) not in known


def refuse_old_backup(prefix: Path) -> None:
    if os.path.lexists((folder := prefix / ".envcheck-backup") / "whole"):
        advice = "run that release's fix once more, or move back what you need from it and delete it"
        raise InputError(f"{folder} is the backup of a fix by envcheck 0.1.0 that has not ended; {advice}")


def set_owner(path: Path, owner: int, group: int, mode: int) -> None:
    """As far as this user may: only root can give a file away, and only its owner can change its mode."""
    now = path.stat()
    with contextlib.suppress(PermissionError):
        if now.st_gid != group:
            os.chown(path, -1, group)
        if now.st_uid != owner:
            os.chown(path, owner, -1)
    with contextlib.suppress(PermissionError):
        if stat.S_IMODE(path.stat().st_mode) != mode:
            os.chmod(path, mode)


def _begin(step: Path, journal: _Journal) -> None:
    # Random bytes take up their room even where the file system compresses.
    (step / _RESERVE).write_bytes(os.urandom(2 * _BLOCK * (len(journal.folders) + 8) + 256 * len(journal.saved)))
    with open(step / "draft", "w", encoding="ascii") as file:
        json.dump(journal._asdict(), file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(step / "draft", step / _JOURNAL)


def _kept_name(file: Path) -> Path:
    names = (Path(f"{file}.envcheck-kept{number or ''}") for number in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


def _is_file(path: Path) -> bool:
    """A link counts as a file, wherever it leads."""
    return os.path.islink(path) or os.path.isfile(path)


def _is_same(copy: Path, file: Path) -> bool:
    if not _is_file(file):
        return False
    one, other = copy.lstat(), file.lstat()
    alike = (one.st_mode, one.st_mtime_ns) == (other.st_mode, other.st_mtime_ns) and stat.S_ISREG(one.st_mode)
    return os.path.samestat(one, other) or (alike and digest(copy) == digest(file))


def _link(source: Path, target: Path) -> None:
    try:
        (_copy if source.is_symlink() else os.link)(source, target)
    except OSError as error:
        if error.errno == EXDEV:  # It could not be renamed back.
            raise OSError(f"{source} is on another file system") from None
        _copy(source, target)  # Some file systems have no hard links.


def _copy(source: Path, target: Path) -> None:
    shutil.copy2(source, target, follow_symlinks=False)
    old = source.lstat()
    if not target.is_symlink():
        set_owner(target, old.st_uid, old.st_gid, stat.S_IMODE(old.st_mode))
    elif hasattr(os, "lchown"):
        with contextlib.suppress(PermissionError):
            os.lchown(target, old.st_uid, old.st_gid)
