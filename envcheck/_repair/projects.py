"""Makes a fix last: the project that an environment belongs to would undo it at its next sync."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from packaging.markers import Marker

from envcheck._errors import InputError
from envcheck._formats.text import read_text, read_toml
from envcheck._record import Record
from envcheck._repair.changes import Change
from envcheck._repair.plan import Plan
from envcheck._rules import dotted, mapping, release, split_requirement
from envcheck._snapshot import Python, normalise
from envcheck._sources.locks import read_locks
from envcheck._sources.locks.entries import Entry


class _Tool(Record):
    """The options of a tool's `add` and `remove`."""

    project_only: str  # It leaves the environment alone.
    extra: tuple[str, ...]  # The name of an optional group follows.
    group: tuple[str, ...]  # The name of a dependency group follows.


_TOOLS = mapping("locks", "tool", _Tool)
# The places in pyproject.toml that hold requirements: as lines in a list, or as keys.
_LISTS = r"project\.(optional-)?dependencies|dependency-groups|tool\.\w+\.(dev-dependencies|extras)"
_TABLES = r"tool\.poetry\.(dev-|group\..+\.)?dependencies\.|tool\.uv\.sources\."


class _Declared(NamedTuple):
    """A requirement in pyproject.toml."""

    name: str
    options: tuple[str, ...]  # They choose its list.
    line: str
    is_editable: bool = True  # False if it is for another platform, or if `add` would drop a part of it.


class Project(NamedTuple):
    folder: str
    tool: str
    python_version: str

    @property
    def lock(self) -> str:
        return f"{self.tool}.lock"

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(os.path.join(self.folder, name) for name in ("pyproject.toml", self.lock))

    def not_in_lock(self, plan: Plan) -> list[Change]:
        """The changes that the next sync would undo. Those that only made room for others are the tool's to make."""
        locked = _locked(self.files[1])
        names, declared = {name for name, _ in locked}, {each.name for each in self._declared()}
        # What was installed beside the project is not its to pin.
        ours = [each for each in plan.changes if (each.name in names or not each.old) and not each.reinstalls]
        wanted = [each for each in ours if each.name in plan.named | declared or not each.version]
        return [each for each in wanted if (each.name, each.version) not in locked]

    def commands(self, plan: Plan) -> list[list[str]]:
        """To be run in its folder. A requirement keeps its group, its extras and its marker."""
        declared, groups = list(self._declared()), dict[tuple[str, ...], list[str]]()
        for change in sorted(self.not_in_lock(plan), key=lambda change: change.version is not None):
            places = [each for each in declared if each.name == change.name]
            if change.version and not places:
                places = [_Declared(change.name, options, "") for options in self._lists_that_bring(change.name)]
            for _, options, line, _ in (each for each in places if each.is_editable):
                if self.tool == "poetry" and not change.version and "--optional" in options:
                    continue  # Poetry has no command that takes a requirement out of an extra.
                # Double quotes keep the marker readable in a shell's single ones.
                extras, marker = "".join(re.findall(r"\[.*?\]", line)[:1]), line.partition(";")[2].replace("'", '"')
                pin = change.name + extras + change.specifier + (marker and f";{marker}")
                command = (self.tool, "add" if change.version else "remove", _TOOLS[self.tool].project_only, *options)
                groups.setdefault(command, []).append(pin if change.version else change.name)
        # Without a group, Poetry removes a package from all of them, and would then not find it in the next.
        order = sorted(groups, key=lambda command: (command[1] == "add", command[1:] == ("remove", "--lock")))
        commands = [[*command, *groups[command]] for command in order]
        # uv can lock once, at the end, so the edits need not agree with each other until then.
        return [*commands, ["uv", "lock"]] if commands and self.tool == "uv" else commands

    def environ(self, command: list[str], environ: Mapping[str, str], python: str) -> dict[str, str]:
        """The variables for one of its commands, such that the tool writes nothing but the edit."""
        # uv would make the index of this shell the project's, and PDM would note the Python in .pdm-python.
        dropped = ("UV_INDEX", "UV_DEFAULT_INDEX") if command[:2] == ["uv", "add"] else ()
        return {**{name: value for name, value in environ.items() if name not in dropped}, "PDM_PYTHON": python}

    def unplanned(self, plan: Plan, copies: list[str], installed: Collection[tuple[str, str | None]]) -> str | None:
        """What the tool has written beyond the plan, judged against the earlier `copies` of its files."""
        names = {change.name for change in plan.changes}
        if not changes_only(names, Path(copies[0]), Path(self.files[0])):
            return "change more than these requirements in pyproject.toml"
        if (indexes := _indexes(copies[1])) and (new := _indexes(self.files[1]) - indexes):
            return f"write the index {min(new)} into {self.lock}"
        now = _locked(self.files[1])
        others = {name for name, _ in now} - names
        moved = [name for name, version in _locked(copies[1]) - now if name in others and (name, version) in installed]
        return f"also move {min(moved)} in {self.lock}" if moved else None

    def _lists_that_bring(self, name: str) -> list[tuple[str, ...]]:
        """A pin for what only a group needs stays out of the requirements that the project publishes."""
        users: dict[str, list[str]] = {}
        for package in read_toml(self.files[1]).get("package", ()):
            # uv writes a table for each dependency, PDM a line, and Poetry a key.
            for each in package.get("dependencies", ()):
                needed = split_requirement(each["name"] if isinstance(each, dict) else each)[0]
                users.setdefault(needed, []).append(normalise(package["name"]))
        for each in (bringers := [name]):
            bringers += (user for user in users.get(each, ()) if user not in bringers)
        lists = dict.fromkeys(each.options for each in self._declared() if each.name in bringers)
        return [*lists] if lists and () not in lists else [()]

    def _declared(self) -> Iterator[_Declared]:
        document, tool = read_toml(self.files[0]), _TOOLS[self.tool]
        project, own = document.get("project", {}), document.get("tool", {}).get(self.tool, {})
        lists = [((), project.get("dependencies", [])), ((), own.get("dependencies", {}))]
        lists += (((*tool.extra, name), each) for name, each in project.get("optional-dependencies", {}).items())
        # Each tool also has its own, older table of groups.
        older = own.get("dev-dependencies", {})
        groups = [*document.get("dependency-groups", {}).items()]
        groups += older.items() if self.tool == "pdm" else [("dev", older)]
        groups += ((name, each.get("dependencies", {})) for name, each in own.get("group", {}).items())
        for options, entries in (*lists, *(((*tool.group, name), each) for name, each in groups)):
            lines = map(_poetry_line, entries.items()) if isinstance(entries, dict) else ((e, True) for e in entries)
            for line, is_plain in dict.fromkeys(each for each in lines if isinstance(each[0], str)):
                yield _Declared(split_requirement(line)[0], options, line, is_plain and self._applies(line))

    def _applies(self, line: str) -> bool:
        minor = dotted(release(self.python_version)[:2])
        python = {"python_version": minor, "python_full_version": self.python_version}
        try:
            return not (marker := line.partition(";")[2]) or Marker(marker).evaluate(python)
        except ValueError:
            return False


def _locked(lock: str) -> set[tuple[str, str | None]]:
    return {(normalise(each["name"]), each.get("version")) for each in read_toml(lock).get("package", ())}


def _indexes(lock: str) -> set[str]:
    """Only uv takes an index from the shell and writes it into the lock file."""
    sources = (each.get("source", {}) for each in read_toml(lock).get("package", ()))
    return {source["registry"].rstrip("/") for source in sources if "registry" in source}


def changes_only(names: Collection[str], old: Path, new: Path, *, comments: bool = False) -> bool:
    """Whether two versions of pyproject.toml differ in nothing but the requirements on these distributions."""

    def rest(value: Any, place: str = "") -> Any:
        if isinstance(value, list) and re.match(_LISTS, place):
            kept = (each for each in value if not (isinstance(each, str) and split_requirement(each)[0] in names))
            return sorted(map(repr, kept))
        if isinstance(value, dict):
            dropped = names if re.fullmatch(_TABLES, place) else ()
            pairs = ((key, rest(value[key], f"{place}{key}.")) for key in value if normalise(key) not in dropped)
            return {key: each for key, each in pairs if each not in ([], {})}
        return value

    before, after = ({*re.findall(r"#.*", read_text(str(path)))} for path in (old, new))
    return rest(read_toml(str(old))) == rest(read_toml(str(new))) and (not comments or after <= before)


def _poetry_line(entry: tuple[str, Any]) -> tuple[str, bool]:
    """The requirement, and whether that line says all that Poetry's table does but the version."""
    name, table = entry[0], entry[1] if isinstance(entry[1], dict) else {}
    extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
    is_plain = not isinstance(entry[1], list) and table.keys() <= {"version", "extras", "markers"}
    return name + extras + (f"; {table['markers']}" if "markers" in table else ""), is_plain


def project_of(python: Python) -> Project | None:
    """The project that syncs this environment. It lies beside the environment, or at or above the current folder."""
    prefix = python.prefix or ""
    for folder in (Path(prefix).parent, Path.cwd(), *Path.cwd().parents):
        for project in (Project(str(folder), tool, python.version or "") for tool in _TOOLS):
            if all(map(os.path.isfile, project.files)) and _uses(project, Path(prefix)):
                return project
    return None


def _uses(project: Project, prefix: Path) -> bool:
    folder = Path(project.folder).resolve()
    chosen = folder / ((project.tool == "uv" and os.getenv("UV_PROJECT_ENVIRONMENT")) or ".venv")
    if project.tool == "pdm" and (folder / ".pdm-python").is_file():
        chosen = (folder / read_text(str(folder / ".pdm-python")).strip()).parent.parent
    # Poetry names an environment after a hash of the project's folder.
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(os.path.normcase(folder))).digest()).decode()[:8]
    return chosen.resolve() == prefix.resolve() or (project.tool == "poetry" and f"-{digest}-py" in prefix.name)


def requirement_edits(python: Python, plan: Plan) -> Iterator[str]:
    """The lines that the user is to change in a requirements file, beside the environment or in the current folder."""
    names = ("environment.yml", "environment.yaml") * (python.kind == "conda") + ("requirements.txt",)
    folders = (os.path.dirname(python.prefix or ""), os.getcwd())
    paths = (os.path.join(folder, name) for folder in folders for name in names)
    if not (path := next(filter(os.path.isfile, paths), None)):
        return
    try:
        install = next(read_locks([path], ())).install
    except InputError as error:
        yield f"{path}: pin the versions above; envcheck cannot say where ({error})"
        return
    for change in (each for each in plan.changes if not each.reinstalls):
        entries = [entry for entry in (*install.entries, *install.constraints) if entry.name == change.name]
        yield from (f"{entry.place.file}:{entry.place.line}: {_edit(entry, change)}" for entry in entries)
        if change.version and not entries and (change.name in plan.named or install.complete):
            yield f"{path}: add {change.pin}"
    if "--hash" in read_text(path):
        yield f"{path}: renew the hashes of those lines"


def _edit(entry: Entry, change: Change) -> str:
    if not change.version:
        return "delete the line"
    if entry.conda:  # conda may know the package by another name.
        return f"set the version to {change.version}"
    extras = f"[{','.join(sorted(entry.extras))}]" if entry.extras else ""
    return f"write {change.name}{extras}{change.specifier}" + (entry.marker and f"; {entry.marker}")
