"""Files that a resolver wrote: uv.lock, poetry.lock (and pdm.lock, which is like it), and pylock.toml."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from envcheck._grouping import grouped
from envcheck._rules import dotted, release
from envcheck._snapshot import Location, normalise
from envcheck._sources.locks.document import Document
from envcheck._sources.locks.entries import Entry, Install, unreadable
from envcheck._sources.locks.markers import Platform

Table = dict[str, Any]
# The keys and kinds of source by which the formats mark a package that comes from no index.
_DIRECT = {"git", "vcs", "url", "archive", "file", "path", "directory", "editable", "virtual"}
_UV_SOURCES = ("registry", "url", "git", "path", "directory", "editable")


def _locked(document: Document, key: str, *origins: str) -> list[tuple[Table, Entry]]:
    """Each table of the array `key`, with an entry at the line that names it."""
    numbered = enumerate(document.text.split("\n"), 1)
    name_lines = (number + 1 for number, line in numbered if line.lstrip().startswith(f"[[{key}]]"))
    locked = []
    for table in document.each(document.data, key, dict):
        place = Location(document.path, next(name_lines, 1))
        name, version = document.get(table, "name", str), document.get(table, "version", str)
        if not name or (version and not release(version)):
            raise unreadable(place, f"{name} {version}", "is not a package's name and version")
        origin = next(filter(None, (document.get(table, keys, str) for keys in origins)), "")
        source = document.get(table, "source", dict)
        is_direct = bool(_DIRECT & {*table, document.get(source, "type", str), *([] if "type" in source else source)})
        entry = Entry(normalise(name), version and f"=={version}", place, origin=origin, is_direct=is_direct)
        locked.append((table, entry))
    return locked


def _install(entries: list[Entry], extra: str = "") -> Install:
    """Where the markers leave two forks of a package, it is known only to lie between them."""
    forks = grouped((entry.name, entry) for entry in entries)
    install = Install(complete=True, is_locked=True, extra=normalise(extra))
    for first, *others in forks.values():
        # PDM lists a package again for each of its extras.
        if any(other.specifier != first.specifier for other in others):
            versions = sorted(release(entry.specifier[2:]) for entry in (first, *others))
            span = f">={dotted(versions[0])},<={dotted(versions[-1])}" if versions[0] else ""
            is_shared = all(other.origin == first.origin for other in others)
            first = replace(first, specifier=span, origin=first.origin if is_shared else "")
        install.entries.append(first)
    return install


def read_pylock(document: Document, platform: Platform) -> Iterator[Install]:
    """https://packaging.python.org/en/latest/specifications/pylock-toml/"""
    locked = _locked(document, "packages", "index", "archive.url", "archive.path", "vcs.url", "directory.path")
    keys = ("default-groups", "extras", "dependency-groups")
    defaults, extras, groups = (list(map(normalise, document.each(document.data, key, str))) for key in keys)
    marked = [(document.get(table, "marker", str), entry) for table, entry in locked]
    for choice in ("", *extras, *groups):
        yield _install([e for marker, e in marked if platform.applies(marker, e.place, [*defaults, choice])], choice)


def read_poetry(document: Document, platform: Platform) -> Iterator[Install]:
    locked = _locked(document, "package", "source.url", "git", "url", "path")
    groups = {group: None for table, _ in locked for group in document.each(table, "groups", str)}
    extras = {normalise(name): names for name, names in document.get(document.data, "extras", dict).items()}
    # Before Poetry 2, only this table says which extra brings a package.
    lines = ((line, extra) for extra in extras for line in document.typed(extras[extra], list, f"extras.{extra}"))
    brought_by = grouped((normalise(str(line).partition(" ")[0]), extra) for line, extra in lines)

    def wanted(table: Table, entry: Entry, group: str, extra: str) -> bool:
        own = {"main", "default", group}.intersection(document.each(table, "groups", str) or ["main"])
        markers = table.get("markers", table.get("marker"))
        if markers is None and table.get("optional") and extra not in brought_by.get(entry.name, [extra]):
            return False
        texts = (markers.get(name, "") if isinstance(markers, dict) else markers or "" for name in own)
        return any(platform.applies(document.typed(text, str, "markers"), entry.place, [extra]) for text in texts)

    for group, extra in (("", ""), *((group, "") for group in groups), *(("", extra) for extra in extras)):
        yield _install([entry for table, entry in locked if wanted(table, entry, group, extra)], group or extra)


def read_uv(document: Document, platform: Platform) -> Iterator[Install]:
    """uv puts markers on the edges between packages, so what is installed is what the project reaches."""
    if "distribution" in document.data:  # The first releases of uv wrote that for `package`.
        yield _install([entry for _, entry in _locked(document, "distribution")])
        return
    locked = _locked(document, "package", *(f"source.{key}" for key in _UV_SOURCES))
    graph = _Graph(document, platform, locked)
    members = document.each(document.data, "manifest.members", str)
    here = ({"editable": "."}, {"virtual": "."})
    roots = [(table, entry) for table, entry in locked if entry.name in members or table.get("source") in here]
    for table, root in roots:
        base = document.each(table, "dependencies", dict)
        yield graph.reach(base, root.place)
        for kind, key in (("extra", "optional-dependencies"), ("group", "dev-dependencies")):
            for name, edges in document.get(table, key, dict).items():
                # How uv's markers spell an extra or a group that conflicts with another.
                chosen = [f"{kind}-{len(root.name)}-{root.name}-{name}"]
                install = graph.reach([*base, *document.typed(edges, list, key)], root.place, chosen)
                yield replace(install, extra=normalise(name))
    if not roots:  # A script's lock.
        edges = document.each(document.data, "manifest.requirements", dict)
        yield graph.reach(edges or [{"name": entry.name} for _, entry in locked], Location(document.path, 1))


class _Graph:
    def __init__(self, document: Document, platform: Platform, locked: list[tuple[Table, Entry]]) -> None:
        self.document, self.platform = document, platform
        self.forks = grouped((entry.name, (table, entry)) for table, entry in locked)

    def reach(self, edges: list[Table], place: Location, chosen: Collection[str] = ()) -> Install:
        get, each = self.document.get, self.document.each
        reached: dict[Entry, set[str]] = {}
        pending = [(edge, place) for edge in edges]
        while pending:
            edge, place = pending.pop()
            if not self.platform.applies(get(edge, "marker", str), place, chosen):
                continue
            for table, entry in self._ends(edge, chosen):
                done = reached.setdefault(entry, set())
                for extra in {"", *each(edge, "extra", str), *each(edge, "extras", str)} - done:
                    done.add(extra)
                    more = get(table, "optional-dependencies", dict).get(extra) if extra else table.get("dependencies")
                    pending += [(edge, entry.place) for edge in self.document.typed(more or [], list, "dependencies")]
        return _install(sorted(reached, key=lambda entry: entry.place.line))

    def _ends(self, edge: Table, chosen: Collection[str]) -> Iterator[tuple[Table, Entry]]:
        for table, entry in self.forks.get(normalise(self.document.get(edge, "name", str)), ()):
            markers = [] if "version" in edge else self.document.each(table, "resolution-markers", str)
            named = all(edge[key] == table.get(key) for key in ("version", "source") if key in edge)
            if named and any(self.platform.applies(marker, entry.place, chosen) for marker in markers or [""]):
                yield table, entry
