"""pyproject.toml: the standard tables, and those of uv, Poetry and setuptools."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from envcheck._packages.origins import is_public
from envcheck._snapshot import normalise
from envcheck._sources.locks.document import Document, texts_in
from envcheck._sources.locks.entries import Entry, Install, from_poetry, parse_requirement, wheel_pin
from envcheck._sources.locks.manifests import read_pixi
from envcheck._sources.locks.markers import Platform, allows
from envcheck._sources.locks.packages import with_backend
from envcheck._sources.locks.requirements import Reader

TABLES = {"project", "dependency-groups", "tool", "build-system"}
Choice = tuple[str, str]  # ("extra", "gpu") or ("group", "dev")
_BASE = ("", "")


def read(document: Document, platform: Platform) -> Iterator[Install]:
    """The dependencies alone, and with each extra or group: two extras may exclude each other."""
    project = _Project(document, platform)
    yield from with_uv_backend(map(project.install, project.lists), document.path)
    if project.get("tool.pixi", dict):
        yield from (install for install in read_pixi(document, platform, "tool.pixi") if install.entries)


def with_uv_backend(installs: Iterable[Install], path: str) -> Iterator[Install]:
    """With the `torch-backend` of uv's settings beside a file. `uv pip` obeys it, but `uv sync` and pip do not."""
    folder, name = os.path.split(path)
    backend = ""
    for file, prefix in (("pyproject.toml", "tool.uv."), ("uv.toml", "")):  # The later overrides the earlier.
        if os.path.isfile(os.path.join(folder, file)):
            values = texts_in(os.path.join(folder, file), f"{prefix}pip.torch-backend", f"{prefix}torch-backend")
            backend = next(iter(values), "")
    is_sure = name == "pyproject.toml" and not os.path.isfile(os.path.join(folder, "uv.lock"))
    doubt = "" if is_sure else "uv's torch-backend holds only if `uv pip` installs the file"
    return (replace(install, entries=with_backend(install.entries, backend, doubt)) for install in installs)


class _Project:
    def __init__(self, document: Document, platform: Platform) -> None:
        self.document, self.platform = document, platform
        self.name = normalise(self.get("project.name", str))
        self.lists: dict[Choice, list[Entry]] = {_BASE: self.entries("project.dependencies")}
        self.sources = {normalise(name): value for name, value in self.get("tool.uv.sources", dict).items()}
        self.includes: dict[Choice, list[Choice]] = {}
        for kind, keys in (("extra", "project.optional-dependencies"), ("group", "dependency-groups")):
            for name, items in self.get(keys, dict).items():
                self._add((kind, normalise(name)), document.typed(items, list, f"{keys}.{name}"))
        self.dynamic = self._read_dynamic()
        self.lists[_BASE] += self.dynamic.entries
        self.indexes = self._indexes()
        self._add_poetry()

    def get(self, keys: str, kind: type) -> Any:
        return self.document.get(self.document.data, keys, kind)

    def entries(self, keys: str) -> list[Entry]:
        texts = self.document.each(self.document.data, keys, str)
        return [parse_requirement(text, self.document.place_of(text)) for text in texts]

    def install(self, choice: Choice) -> Install:
        for each in (chosen := list(dict.fromkeys([_BASE, choice]))):
            chosen += (other for other in self.includes.get(each, ()) if other not in chosen)
        extras = [name for kind, name in chosen if kind == "extra"]

        def fitting(entries: list[Entry]) -> list[Entry]:
            return [entry for entry in entries if self.platform.applies(entry.marker, entry.place, extras)]

        overriding = fitting(self.entries("tool.uv.override-dependencies"))
        overrides = {entry.name: replace(entry, overrides=True) for entry in overriding}
        listed = fitting([entry for each in chosen for entry in self.lists.get(each, ())])
        entries = (overrides.get(entry.name, entry) for entry in listed if entry.name != self.name)
        direct = (name for name, source in self.sources.items() if isinstance(source, dict) and "index" not in source)
        return Install(
            [self._sourced(entry, chosen) for entry in entries],
            [*fitting(self.entries("tool.uv.constraint-dependencies")), *overrides.values()],
            tool=next(filter(self._is_managed_by, ("uv", "poetry")), ""),
            index=self.indexes[0],
            extra_indexes=self.indexes[1:],
            extra=choice[1],
            own_names=set(filter(None, [self.name, *direct])),
            has_unnamed=self.dynamic.has_unnamed,
            unread=self.dynamic.unread,
        )

    def _is_managed_by(self, tool: str) -> bool:
        lock = os.path.join(os.path.dirname(self.document.path), f"{tool}.lock")
        return bool(self.get(f"tool.{tool}", dict)) or os.path.isfile(lock)

    def _add(self, choice: Choice, items: list[Any]) -> None:
        texts = [item for item in items if isinstance(item, str)]
        entries = self.lists[choice] = [parse_requirement(text, self.document.place_of(text)) for text in texts]
        groups = (self.document.get(item, "include-group", str) for item in items if not isinstance(item, str))
        extras = (extra for entry in entries if entry.name == self.name for extra in entry.extras)
        self.includes[choice] = [*(("group", normalise(each)) for each in groups), *(("extra", e) for e in extras)]

    def _read_dynamic(self) -> Install:
        reader = Reader(self.platform)
        files = self.get("tool.setuptools.dynamic.dependencies.file", object)
        hook = self.get("tool.hatch.metadata.hooks.requirements_txt", dict)
        names = [*(files if isinstance(files, list) else [files]), *self.document.each(hook, "files", str)]
        names = [name for name in (*names, hook.get("filename")) if isinstance(name, str)]
        for name in names:
            reader.add_file(name, self.document.place_of(name))
        if "dependencies" in self.get("project.dynamic", list) and not (names or self.get("tool.poetry", dict)):
            reader.install.leave_unread(f"the dependencies of {self.document.path}", "only a build would tell them")
        return reader.install

    def _indexes(self) -> list[str]:
        """The index that is asked first for every package, or nothing for PyPI, and then the others."""
        get = self.document.get
        for_uv = [each for each in self.get("tool.uv.index", list) if not get(each, "explicit", bool)]
        first = [get(each, "url", str) for each in sorted(for_uv, key=lambda each: get(each, "default", bool))]
        first += self.document.each(self.document.data, "tool.uv.extra-index-url", str)
        first.append(self.get("tool.uv.index-url", str))
        # uv asks its indexes before the default one, unless one of them takes its place.
        keeps_default = any(first) and not (first[-1] or any(get(each, "default", bool) for each in for_uv))
        others = []
        for source in (*self.get("tool.pdm.source", list), *(poetry := self.get("tool.poetry.source", list))):
            priority, url = get(source, "priority", str), get(source, "url", str)
            # Poetry takes a source without a priority for a primary one. Its older releases ask PyPI as well.
            is_primary = source in poetry and not (priority or source.get("secondary") or is_public(url))
            if get(source, "name", str).lower() == "pypi" or priority in ("default", "primary") or is_primary:
                first.append(url)
                keeps_default |= is_primary or not url
            elif priority != "explicit":
                others.append(url)
        first = list(filter(None, first)) or [""]
        return [*first, *others, *([""] if keeps_default and first[0] else [])]

    def _add_poetry(self) -> None:
        document = self.document
        tables = {_BASE: self.get("tool.poetry.dependencies", dict)}
        tables["group", "dev"] = self.get("tool.poetry.dev-dependencies", dict)
        for name, group in self.get("tool.poetry.group", dict).items():
            tables["group", normalise(name)] = document.get(group, "dependencies", dict)
        urls = {document.get(s, "name", str): document.get(s, "url", str) for s in self.get("tool.poetry.source", list)}
        in_extras: dict[str, list[Choice]] = {}
        for extra, names in self.get("tool.poetry.extras", dict).items():
            for name in document.typed(names, list, f"tool.poetry.extras.{extra}"):
                in_extras.setdefault(normalise(str(name)), []).append(("extra", normalise(extra)))
        for choice, table in tables.items():
            for name, value in table.items():
                for form in value if isinstance(value, list) else [value]:
                    form = {"version": form} if isinstance(form, str) else form
                    if name != "python" and allows(document.get(form, "python", str), self.platform.python):
                        entry = self._poetry_entry(name, form, urls)
                        for each in in_extras.get(entry.name, ()) if form.get("optional") else [choice]:
                            self.lists.setdefault(each, []).append(entry)

    def _poetry_entry(self, name: str, form: dict[str, Any], urls: dict[str, str]) -> Entry:
        keys = ("version", "markers", "platform", "url", "source")
        version, marker, system, url, source = (self.document.get(form, key, str) for key in keys)
        markers = [f"({marker})" * bool(marker), f"sys_platform == {system!r}" * bool(system)]
        extras = frozenset(self.document.each(form, "extras", str))
        entry = parse_requirement(name + (wheel_pin(url)[1] or from_poetry(version)), self.document.place_of(name))
        entry = replace(entry, marker=" and ".join(filter(None, markers)), extras=extras, origin=urls.get(source, url))
        return replace(entry, is_direct=bool({"url", "git", "path"} & form.keys()))

    def _sourced(self, entry: Entry, chosen: list[Choice]) -> Entry:
        """With the index or file that [tool.uv.sources] gives it."""
        get = self.document.get
        sources = self.sources.get(entry.name, [])
        for source in sources if isinstance(sources, list) else [sources]:
            wanted = {(kind, normalise(name)) for kind in ("extra", "group") if (name := get(source, kind, str))}
            if wanted <= set(chosen) and self.platform.applies(get(source, "marker", str), entry.place):
                indexes = {get(index, "name", str): index for index in self.get("tool.uv.index", list)}
                found = indexes.get(get(source, "index", str), source) if "index" in source else source
                origin = get(found, "url", str) or get(found, "git", str) or get(found, "path", str)
                specifier = wheel_pin(origin)[1] or entry.specifier
                return replace(entry, origin=origin, specifier=specifier, is_direct="index" not in source)
        return entry
