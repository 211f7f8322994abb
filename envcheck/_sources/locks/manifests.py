"""Files that hold a plain list of requirements: Pipenv's, setuptools', Cog's, pixi's and a script's own."""

from __future__ import annotations

import ast
import configparser
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from envcheck._errors import InputError
from envcheck._snapshot.packages import Location, normalise
from envcheck._sources.locks import conda, yaml_nodes
from envcheck._sources.locks.document import Document
from envcheck._sources.locks.entries import Entry, Install, parse_requirement
from envcheck._sources.locks.markers import Platform
from envcheck._sources.locks.requirements import Reader

# https://packaging.python.org/en/latest/specifications/inline-script-metadata/
_SCRIPT_BLOCK = re.compile(r"^# /// script\s*\n((?:#(?: .*)?\n)+?)# ///\s*$", re.M)
_LARGEST_SETUP = 1 << 20
Lines = list[tuple[Location, str]]


def read_pipfile(document: Document, platform: Platform) -> Iterator[Install]:
    data = document.data
    tables = (document.get(data, key, dict) for key in ("packages", "dev-packages"))
    return _pipenv(document, platform, data, "source", *tables)


def read_pipfile_lock(document: Document, platform: Platform) -> Iterator[Install]:
    try:
        data = json.loads(document.text)
    except ValueError as error:
        raise InputError(f"{document.path} is not valid JSON: {error}") from None
    tables = (document.get(data, key, dict) for key in ("default", "develop"))
    installs = _pipenv(document, platform, document.get(data, "_meta", dict), "sources", *tables)
    return (replace(install, complete=True) for install in installs)


def _pipenv(document: Document, platform: Platform, meta: Any, key: str, *tables: dict[str, Any]) -> Iterator[Install]:
    python = platform.settle(document.get(meta, "requires.python_version", str))
    urls = {document.get(each, "name", str): document.get(each, "url", str) for each in document.each(meta, key, dict)}
    main, development = (list(_table_entries(document, platform, table, urls)) for table in tables)
    yield Install(main, python=python)
    yield Install([*main, *development], python=python, extra="dev")


def _table_entries(
    document: Document, platform: Platform, table: dict[str, Any], urls: dict[str, str]
) -> Iterator[Entry]:
    """From `name = "==1.2"` and `name = { version = "==1.2", extras = […] }`."""
    for name, value in table.items():
        form, place = {"version": value} if isinstance(value, str) else value, document.place_of(name)
        version, marker, index = (document.get(form, key, str) for key in ("version", "markers", "index"))
        system = document.get(form, "sys_platform", str)
        if platform.applies(marker, place) and platform.applies(system and f"sys_platform {system}", place):
            entry = parse_requirement(name + ("==" if version[:1].isdigit() else "") + version.lstrip("*"), place)
            origin = "".join(document.get(form, key, str) for key in ("git", "path", "file", "url"))
            extras = frozenset(map(normalise, document.each(form, "extras", str)))
            yield replace(entry, extras=extras, origin=origin or urls.get(index, index), is_direct=bool(origin))


def read_pixi(document: Document, platform: Platform, prefix: str = "") -> Iterator[Install]:
    """The default environment, and it with each feature."""
    root = document.get(document.data, prefix, dict) if prefix else document.data
    for name, feature in {"": {}, **document.get(root, "feature", dict)}.items():
        for_conda = {**document.get(root, "dependencies", dict), **document.get(feature, "dependencies", dict)}
        versions = (v if isinstance(v, str) else document.get(v, "version", str) for v in for_conda.values())
        install = conda.install_of([(document.place_of(n), f"{n} {v}") for n, v in zip(for_conda, versions)], platform)
        for_pip = {**document.get(root, "pypi-dependencies", dict), **document.get(feature, "pypi-dependencies", dict)}
        install.entries += _table_entries(document, platform, for_pip, {})
        yield replace(install, extra=normalise(name))


def read_cog(document: Document, platform: Platform) -> Iterator[Install]:
    """https://github.com/replicate/cog/blob/main/docs/yaml.md"""
    build = yaml_nodes.value(yaml_nodes.parse(document.text, document.path), "build")

    def lines(key: str) -> Lines:
        node = yaml_nodes.value(build, key)
        nodes = yaml_nodes.items(node, document.path) if node and key == "python_packages" else [node] if node else []
        return list(yaml_nodes.lines(nodes, document.path))

    reader = Reader(platform, Install(python=platform.settle("".join(text for _, text in lines("python_version")))))
    reader.add_lines(lines("python_packages"))
    for place, name in lines("python_requirements"):
        reader.add_file(name, place)
    yield reader.install


def read_setup_cfg(document: Document, platform: Platform) -> Iterator[Install]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=["#"])
    try:
        parser.read_string(document.text, document.path)
    except configparser.Error as error:
        raise InputError(f"{document.path} is not a valid setup.cfg: {str(error).splitlines()[0]}") from None
    sections = {name.lower(): section for name, section in parser.items()}

    def lines(text: str) -> Lines:
        files = text.strip().removeprefix("file:").split(",") if text.strip().startswith("file:") else None
        texts = [f"-r {name.strip()}" for name in files] if files else map(str.strip, text.split("\n"))
        return [(document.place_of(each), each) for each in texts]

    base = sections["options"].get("install_requires", "") if "options" in sections else ""
    extras = dict(sections.get("options.extras_require", ()))
    return _with_extras(platform, lines(base), {name: lines(extras[name]) for name in extras})


def read_python(document: Document, platform: Platform) -> Iterator[Install]:
    """A script's inline metadata, or else the literal arguments of `setup`. Nothing is run."""
    if block := _SCRIPT_BLOCK.search(document.text):
        toml = "\n" * document.text.count("\n", 0, block.start(1)) + re.sub(r"(?m)^# ?", "", block[1])
        inner = Document(document.path, toml)
        platform.prefer(inner.requires_python)
        lines = [(inner.place_of(text), text) for text in inner.each(inner.data, "dependencies", str)]
        return _with_extras(platform, lines, {})
    try:
        nodes = list(ast.walk(ast.parse(document.text))) if len(document.text) < _LARGEST_SETUP else []
    except (SyntaxError, ValueError, MemoryError) as error:
        raise InputError(f"{document.path} is not valid Python: {error}") from None
    assigned = [node for node in nodes if isinstance(node, ast.Assign)]
    variables = {target.id: node.value for node in assigned for target in node.targets if isinstance(target, ast.Name)}
    given = {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}

    def texts(node: ast.expr | None) -> Lines | None:
        items = getattr(variables.get(node.id) if isinstance(node, ast.Name) else node, "elts", None)
        if items is None or not all(isinstance(item, ast.Constant) and isinstance(item.value, str) for item in items):
            return None
        return [(Location(document.path, item.lineno), item.value) for item in items]

    if (base := texts(given.get("install_requires"))) is None:
        install = Install()
        install.leave_unread(document.path, "it has neither inline script metadata nor a literal install_requires")
        return iter([install])
    table = given.get("extras_require")
    pairs = zip(table.keys, table.values) if isinstance(table, ast.Dict) else ()
    extras = {str(key.value): texts(value) or [] for key, value in pairs if isinstance(key, ast.Constant)}
    return _with_extras(platform, base, extras)


def _with_extras(platform: Platform, base: Lines, extras: dict[str, Lines]) -> Iterator[Install]:
    for name, lines in {"": [], **extras}.items():
        reader = Reader(platform, Install(extra=normalise(name)))
        reader.add_lines([*base, *lines])
        yield reader.install
