"""What the readers of all formats produce."""

import re
from dataclasses import dataclass, field, replace
from typing import Optional
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement

from envcheck._errors import InputError
from envcheck._record import Record
from envcheck._snapshot import Location, Skipped, normalise

_LONGEST_REQUIREMENT = 4000


class Entry(Record):
    """One mention of a package."""

    name: str
    specifier: str
    place: Location
    marker: str = ""
    extras: frozenset[str] = frozenset()
    origin: str = ""  # The index or file that it must come from, or its conda build string.
    conda: bool = False
    conda_name: str = ""  # As the file spells it.
    is_direct: bool = False  # It comes from a file, a folder or a repository, and not from an index.
    is_bare: bool = False  # It is installed without its dependencies.
    overrides: bool = False  # It is installed even where another package asks for other releases.
    extra_indexes: Optional[tuple[str, ...]] = None  # Those that are searched for it, if not all of its `Install`.
    doubt: str = ""  # Why the build that would be installed cannot be known.


@dataclass
class Install:
    """Entries that would be installed together."""

    entries: list[Entry] = field(default_factory=list)
    constraints: list[Entry] = field(default_factory=list)
    complete: bool = False  # It lists the dependencies of its dependencies too.
    is_locked: bool = False  # A resolver wrote it, and an installer adds nothing to it.
    tool: str = ""  # The one that installs it, if the file says. All but pip ask their indexes in the order given.
    index: str = ""
    extra_indexes: list[str] = field(default_factory=list)  # An empty one stands for the installer's default.
    trusted_hosts: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    is_offline: bool = False  # With --no-index.
    python: Optional[str] = None
    extra: str = ""  # The extra or group that it was chosen by.
    is_everything: bool = True  # No other extra of its file adds a package.
    has_unnamed: bool = False  # Such as `-e .`, which brings dependencies of its own.
    own_names: set[str] = field(default_factory=set)  # Projects in folders, which another package may ask for.
    unread: list[Skipped] = field(default_factory=list)

    def leave_unread(self, what: str, why: str) -> "Install":
        self.has_unnamed = True
        self.unread.append(Skipped(what, why, asked=True))
        return self


def unreadable(place: Location, text: str, problem: str) -> InputError:
    return InputError(f"{place.file}:{place.line}: {text!r:.80} {problem}")


def parse_requirement(text: str, place: Location) -> Entry:
    if len(text) > _LONGEST_REQUIREMENT:
        raise unreadable(place, text, f"is longer than the limit of {_LONGEST_REQUIREMENT} characters")
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise unreadable(place, text, "is not a requirement such as numpy==2.1.3") from None
    marker, extras = str(requirement.marker or ""), frozenset(map(normalise, requirement.extras))
    entry = Entry(normalise(requirement.name), str(requirement.specifier), place, marker, extras)
    if not requirement.url:
        return entry
    _, specifier = wheel_pin(requirement.url)
    # pip freeze shows conda's own packages as files in conda's build folders.
    conda = requirement.url.startswith("file:") and "conda" in requirement.url
    return replace(entry, specifier=specifier, origin=requirement.url, is_direct=True, conda=conda)


def wheel_pin(url: str) -> tuple[str, str]:
    """The name and the specifier that a wheel's file name gives. Both are empty for any other address."""
    name = unquote(re.split(r"[/\\]", re.split("[#?]", url)[0])[-1])
    wheel = re.fullmatch(r"([\w.]+)-(\d[\w.+!]*)-.*\.whl", name[:255])
    return (normalise(wheel[1]), f"=={wheel[2]}") if wheel else ("", "")


def from_poetry(constraint: str) -> str:
    """Poetry's ^1.2, ~1.2 and 1.2.* as a PEP 440 range. A union gives no range."""
    if "|" in constraint:
        return ""
    clauses = []
    for operator, version in re.findall(r"([<>=!~^]{0,3}) ?v?(\d[\w.*+!]*)", constraint[:_LONGEST_REQUIREMENT]):
        numbers = [int(part) for part in re.findall(r"\d{1,18}", version)[:3]]
        if operator in ("^", "~"):
            moving = next((index for index, part in enumerate(numbers) if part), len(numbers) - 1)
            kept = numbers[: moving + 1 if operator == "^" else 2]
            clauses += [f">={version}", "<" + ".".join(map(str, [*kept[:-1], kept[-1] + 1]))]
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(clauses)
