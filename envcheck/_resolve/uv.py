"""Runs uv so that no package's code runs: it gets only requirements that were parsed and written out here."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Optional

from envcheck._errors import InputError
from envcheck._formats.text import printable
from envcheck._packages.origins import is_public, is_pypi, is_well_known, plain_address
from envcheck._pipeline.progress import drawn
from envcheck._resolve.settings import FIRST_INDEX, Settings
from envcheck._rules import release, split_requirement
from envcheck._secrets import masked
from envcheck._snapshot import Os, normalise
from envcheck._system.child import run_child

_SECONDS_TO_RESOLVE, _SECONDS_TO_DOWNLOAD = 120, 1800
_IMPATIENT = {"UV_HTTP_TIMEOUT": "20", "UV_HTTP_RETRIES": "1"}
_NEWEST_MAC = {"MACOSX_DEPLOYMENT_TARGET": "26.0"}  # By default, uv passes over the wheels for macOS 14 and later.
# These would have uv build a package, or read requirements that were not parsed here.
_UNSAFE = ("PYTHONPATH", "UV_NO_BINARY", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_COMPILE_BYTECODE")
# What these say has been read into the settings.
_REPLACED = ("UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_FIND_LINKS", "UV_CONFIG_FILE")
_ALWAYS = ("--color=never", "--only-binary=:all:", "--no-python-downloads", "--no-config")
_MOST_ASKED = 40
_PLATFORMS = {"linux": "unknown-linux-musl", "windows": "pc-windows-msvc", "macos": "apple-darwin"}


class Unresolved(Exception):
    """No versions meet the requirements. The text says why."""


class Unreachable(Unresolved):
    """An index gave no answer, or uv could not do its work."""


class Refused(Unreachable):
    def __init__(self, address: str, status: str) -> None:
        super().__init__(f"{address} refuses access ({status}); check the credentials in pip's or uv's settings")
        self.status = status


class NoSolution(Unresolved):
    """uv's own verdict. When it is given a date, it leaves out files without an upload time, as those of `undated`."""

    def __init__(self, reason: str, undated: Set[str] = frozenset()) -> None:
        super().__init__(reason)
        self.undated = undated


def find_uv() -> str:
    with contextlib.suppress(ImportError, FileNotFoundError):
        from uv import find_uv_bin

        return os.fspath(find_uv_bin())
    if found := shutil.which("uv"):
        return found
    raise InputError("working out versions needs uv: pip install 'envcheck-ml[fix]' or [resolve], or put it on PATH")


def platform_option(system: Os, arch: Optional[str]) -> list[str]:
    """Empty for a platform that uv does not know."""
    if system.name not in _PLATFORMS or arch not in ("x86_64", "aarch64", "i686" * (system.name == "windows")):
        return []
    if system.name != "linux" or system.libc == "musl":
        return [f"--python-platform={arch}-{_PLATFORMS[system.name]}"]
    # uv knows manylinux_2_17, 2_28, and each from 2_31 to 2_40. Many wheels are for 2_24 to 2_27, so those round up.
    minor = (release(system.glibc) or (2, 36))[1]
    return [f"--python-platform={arch}-manylinux_2_{17 if minor < 24 else 28 if minor < 31 else min(minor, 40)}"]


@dataclass
class Uv:
    _options: Sequence[str]  # They choose the Python and the platform.
    settings: Settings = field(repr=False)  # Its addresses may hold a password.
    as_of: Optional[str] = None
    undated: set[str] = field(default_factory=set)  # The date cannot hold for these, since their files have none.
    _offered: dict[tuple[str, str], bool] = field(default_factory=dict, repr=False)

    def using(self, **changes: Any) -> "Uv":
        """With other settings, and without a date."""
        return Uv(self._options, replace(self.settings, **changes))

    def on(self, python: Optional[str] = None, day: Optional[str] = None) -> "Uv":
        """For another Python, or as of another day."""
        options = [each for each in self._options if not (python and each.startswith("--python-version"))]
        return Uv([*options, f"--python-version={python}"] if python else options, self.settings, day or self.as_of)

    def only_on(self, index: Optional[str]) -> "Uv":
        alone: dict[str, Any] = {"indexes": [], "links": [], "homes": {}, "no_index": False, "strategy": FIRST_INDEX}
        return self.using(default=self.settings.as_set(index), **alone) if index else self

    def pins(self, requirements: Sequence[str], *options: str, **files: Sequence[str]) -> dict[str, str]:
        """The version of each package. `files` are such as `overrides` and `constraints`."""
        groups = self._by_home(requirements) if "--no-deps" in options else [(self, requirements)]
        outputs = (uv.run("compile", lines, "--no-header", "--no-annotate", *options, **files) for uv, lines in groups)
        return dict(re.findall(r"^([a-z0-9][a-z0-9-]*)==([\w.+!-]+)", "\n".join(outputs), re.MULTILINE))

    def pick(self, requirement: str, *options: str) -> Optional[str]:
        """The release with a wheel that uv would choose for it, if any."""
        with contextlib.suppress(Unresolved):
            return next(iter(self.pins([requirement], "--no-deps", "--prerelease=disallow", *options).values()), None)
        return None

    def unpack(self, pins: Sequence[str], folder: str) -> None:
        for uv, lines in self._by_home(pins):
            uv.run("install", lines, "--no-deps", f"--target={folder}")

    def _by_home(self, requirements: Sequence[str]) -> Iterator[tuple["Uv", Sequence[str]]]:
        """uv's pip commands cannot tie a package to an index, so each index gets a run of its own."""
        homes = {line: self.settings.homes.get(split_requirement(line)[0]) for line in requirements}
        for home in dict.fromkeys(homes.values()):
            uv = replace(self, settings=self.only_on(home).settings)  # It keeps the date.
            yield uv, [line for line in homes if homes[line] == home]

    def run(self, verb: str, requirements: Sequence[str], *options: str, **files: Sequence[str]) -> str:
        """The date holds for choosing versions. Those that were chosen are installed as an installer would."""
        if not (self.as_of and verb == "compile"):
            return self._run(verb, requirements, *options, **files)
        while True:
            exempt = (f"--exclude-newer-package={name}=false" for name in sorted(self.undated))
            try:
                return self._run(verb, requirements, *options, f"--exclude-newer={self.as_of}", *exempt, **files)
            except NoSolution as error:
                if error.undated <= self.undated:
                    raise
                self.undated |= error.undated

    def _run(self, verb: str, requirements: Sequence[str], *options: str, **files: Sequence[str]) -> str:
        with tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
            command = [find_uv(), "pip", verb, f"--directory={folder}", *_ALWAYS, *self._options, *options]
            command += ["--no-index"] * self.settings.no_index
            for name, lines in {"requirements": requirements, **files}.items():
                (path := Path(folder, f"{name}.txt")).write_text("\n".join(lines), encoding="utf-8")
                command.append(str(path) if (verb, name) == ("compile", "requirements") else f"--{name}={path}")
            seconds = _SECONDS_TO_RESOLVE if verb == "compile" or "--dry-run" in options else _SECONDS_TO_DOWNLOAD
            doing = "resolving" if seconds == _SECONDS_TO_RESOLVE else "downloading"
            with drawn(f"envcheck: {doing} {printable(masked(', '.join(requirements[:3])))[:55]}"):
                status, result, output = run_child(command, seconds, _environ(self.settings))
        if status == 0:
            return result + output
        raise Unreachable(f"uv gave no answer in {seconds} s") if status is None else _failure(masked(output))

    def exempt_undated(self, chosen: Iterable[str]) -> bool:
        """Whether any of these has a newest release without a date, which uv passed over for an older namesake."""
        names = [name for name in chosen if not is_well_known(name) and name not in self.undated]
        if not (self.as_of and names and self.settings.order()[1:]):
            return False
        lock = self.using().run("compile", names, "--no-deps", "--format=pylock.toml")
        entries = re.findall(r'^name = "(.+)"((?:\n.+)*)', lock, re.MULTILINE)
        found = {name for name, text in entries if "upload-time" not in text and 'url = "http' in text}
        self.undated |= found
        return bool(found)

    def offers(self, index: str, requirement: str) -> bool:
        """Whether that index lists such a release, even one that cannot be installed here."""
        if (key := (index, requirement)) not in self._offered:
            try:
                self._offered[key] = bool(self.only_on(index).pins([requirement], "--no-deps"))
            except NoSolution as error:
                self._offered[key] = not re.search(r"no versions? of|not found in|only \S+ is available", str(error))
        return self._offered[key]

    def check_access(self, names: Sequence[str]) -> None:
        """Among several indexes, uv passes in silence over one that refuses it, and may take a stranger's package."""
        indexes = self.settings.order()
        if self.settings.strategy == FIRST_INDEX and indexes[1:]:
            indexes.pop()  # It is never asked for the names that an earlier one has.
        asked = sorted(dict.fromkeys(names), key=is_well_known)[:_MOST_ASKED]
        for index in (url for url in indexes if url.startswith("http") and not is_public(url)):
            # Any other failure is met again, and reported, when versions are resolved.
            with contextlib.suppress(Unreachable):
                for name in asked:
                    try:
                        self.offers(index, name)
                        break
                    except Refused as error:
                        # An index in a storage bucket answers 403 for each name that it lacks.
                        if "401" in error.status or name == asked[-1]:
                            raise InputError(str(error)) from None

    def check_is_same_project(self, name: str, before: str, version: str) -> None:
        """Raises `Unresolved` if the public index has the new version, but no release that meets `before`.

        Nothing records which index a package came from. One that lacks the release in use has only its name.
        """
        if is_well_known(name) or self.settings.no_index or name in self.settings.homes:
            return
        public = self.settings.order()[-1]
        with contextlib.suppress(Refused):
            if not self.offers(public, name + before) and self.offers(public, f"{name}=={version}"):
                raise Unresolved(f"{plain_address(public)} has no {name}{before}, so its {name} may be a stranger's")

    def check_rivals(self, name: str, version: str) -> None:
        """Nothing says which of two default indexes is the public one, so neither's namesake may be chosen."""
        for index, other in zip(self.settings.rivals, self.settings.rivals[::-1]):
            with contextlib.suppress(Unresolved):
                if not (is_well_known(name) or is_pypi(index) or self.offers(index, f"{name}=={version}")):
                    newest = self.only_on(index).pins([name], "--no-deps")[name]
                    if not self.offers(other, f"{name}=={newest}"):
                        both = f"pip and uv are set to {' and '.join(map(plain_address, self.settings.rivals))}"
                        raise InputError(f"{both}, which have different packages named {name}; set both to one index")


def _environ(settings: Settings) -> dict[str, str]:
    """Addresses may hold a password, so they go into variables and never into a command line or a file."""
    safe = {name: value for name, value in os.environ.items() if not name.startswith((*_UNSAFE, *_REPLACED))}
    named = [f"{settings.names[url]}={url}" if settings.names.get(url) else url for url in settings.order()]
    safe.pop("UV_INDEX", None)  # Other variables that begin so hold an index's password.
    own = {
        "UV_DEFAULT_INDEX": "".join(named[-1:]),
        "UV_INDEX": " ".join(named[:-1]),
        "UV_INDEX_STRATEGY": settings.strategy,
        "UV_FIND_LINKS": ",".join(dict.fromkeys(settings.links)),
        "UV_INSECURE_HOST": " ".join(settings.trusted_hosts),
    }
    return {
        **_IMPATIENT,
        **_NEWEST_MAC,
        **safe,
        **settings.variables,
        **{name: value for name, value in own.items() if value},
    }


def _failure(output: str) -> Unresolved:
    address = plain_address(next(iter(re.findall(r"https?://[^\s`)/]+", output)), "the package index"))
    if refusal := re.search(r"401\s+Unauthorized|403\s+Forbidden", output):
        return Refused(address, " ".join(refusal[0].split()))
    if re.search("Failed to (fetch|download)|error sending request", output):
        cause = output.strip().rpartition("\n")[2].strip()[:200]
        return Unreachable(f"{address} cannot be reached ({cause})")
    if "No solution found" not in output and "not found in the" not in output:
        return Unreachable(f"uv failed: {' '.join(output.split())[-300:]}")
    parts = (line.strip(" \u00d7\u2570\u251c\u2502\u2500\u25b6") for line in output.splitlines())
    reason = " ".join(line for line in parts if line and not line.startswith(("Using ", "warning:")))
    reason = re.sub(r"^(error: )?(No solution found when resolving dependencies:? (cause: )?)?", "", reason)
    undated = map(normalise, re.findall(r"([\w.]+)-\d\S*\.whl`? is missing an upload date", output))
    return NoSolution(reason, set(undated) & set(re.findall(r"[\w-]+", reason)))
