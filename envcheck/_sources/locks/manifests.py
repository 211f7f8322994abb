"""Files that hold a plain list of requirements: Pipenv's, setuptools', Cog's, pixi's and a script's own."""

import ast
import configparser
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Optional

from envcheck._errors import InputError
from envcheck._packages.origins import is_public, is_pypi
from envcheck._snapshot import Location, normalise
from envcheck._sources.locks import conda, yaml_nodes
from envcheck._sources.locks.document import Document
from envcheck._sources.locks.entries import Entry, Install, parse_requirement
from envcheck._sources.locks.markers import Platform
from envcheck._sources.locks.packages import is_published, with_backend
from envcheck._sources.locks.requirements import Reader

_PIPENV_MARKERS = ("sys_platform", "os_name", "platform_system", "platform_machine", "python_version")
_LARGEST_SETUP = 1 << 20
Lines = list[tuple[Location, str]]


def read_pipfile(document: Document, platform: Platform) -> Iterator[Install]:
    tables = (document.get(document.data, key, dict) for key in ("packages", "dev-packages"))
    return _pipenv(document, platform, document.data, "source", *tables)


def read_pipfile_lock(document: Document, platform: Platform) -> Iterator[Install]:
    try:
        data = json.loads(document.text)
    except ValueError as error:
        raise InputError(f"{document.path} is not valid JSON: {error}") from None
    tables = (document.get(data, key, dict) for key in ("default", "develop"))
    installs = _pipenv(document, platform, document.get(data, "_meta", dict), "sources", *tables)
    return (replace(install, complete=True, is_locked=True) for install in installs)


def _pipenv(document: Document, platform: Platform, meta: Any, key: str, *tables: dict[str, Any]) -> Iterator[Install]:
    python = platform.settle(document.get(meta, "requires.python_version", str))
    urls = {document.get(each, "name", str): document.get(each, "url", str) for each in document.each(meta, key, dict)}
    # A package that names no source is looked for in the first alone, so no other source chooses its build.
    main, development = (
        [replace(entry, extra_indexes=()) for entry in _table_entries(document, platform, table, urls)]
        for table in tables
    )
    first, *others = list(urls.values()) or [""]
    others = [url for url in others if is_pypi(url) or not is_public(url)]
    install = Install(main, python=python, tool="pipenv", index="" if is_pypi(first) else first, extra_indexes=others)
    yield install
    yield replace(install, entries=[*main, *development], extra="dev")


def _table_entries(document: Document, platform: Platform, table: Any, urls: dict[str, str]) -> Iterator[Entry]:
    """From `name = "==1.2"` and `name = { version = "==1.2", extras = […] }`."""
    for name, value in table.items():
        form, place = {"version": value} if isinstance(value, str) else value, document.place_of(name)
        version, marker, index = (document.get(form, key, str) for key in ("version", "markers", "index"))
        others = (f"{key} {test}" for key in _PIPENV_MARKERS if (test := document.get(form, key, str)))
        if all(platform.applies(each, place) for each in (marker, *others)):
            entry = parse_requirement(name + ("==" if version[:1].isdigit() else "") + version.lstrip("*"), place)
            origin = "".join(document.get(form, key, str) for key in ("git", "path", "file", "url"))
            extras = entry.extras.union(map(normalise, document.each(form, "extras", str)))
            yield replace(entry, extras=extras, origin=origin or urls.get(index, index), is_direct=bool(origin))


def read_pixi(document: Document, platform: Platform, prefix: str = "") -> Iterator[Install]:
    """The default environment, and it with each feature."""
    root = document.get(document.data, prefix, dict) if prefix else document.data
    system, *families = conda.SELECTORS[platform.os.name or "linux"]
    arch = {"x86_64": "64", "aarch64": "aarch64" if system == "linux" else "arm64"}.get(platform.cpu.arch or "")
    targets = (*families, system, f"{system}-{arch}")

    def merged(features: list[Any], key: str) -> dict[str, Any]:
        places = (key, *(f"target.{target}.{key}" for target in targets))
        tables = (document.get(each, at, dict) for each in features for at in places)
        return {name: value for table in tables for name, value in table.items()}

    environments = [each for each in document.get(root, "environments", dict).values() if isinstance(each, dict)]
    apart = {name for e in environments if e.get("no-default-feature") for name in document.each(e, "features", str)}
    for name, feature in {"": {}, **document.get(root, "feature", dict)}.items():
        features = [feature] if name in apart else [root, feature]
        for_conda, options = merged(features, "dependencies"), merged(features, "pypi-options")
        versions = (v if isinstance(v, str) else document.get(v, "version", str) for v in for_conda.values())
        install = conda.install_of([(document.place_of(n), f"{n} {v}") for n, v in zip(for_conda, versions)], platform)
        install.entries += _table_entries(document, platform, merged(features, "pypi-dependencies"), {})
        index, *others = *document.each(options, "extra-index-urls", str), document.get(options, "index-url", str)
        yield replace(install, extra=normalise(name), tool="uv", index=index, extra_indexes=others)


def read_cog(document: Document, platform: Platform) -> Iterator[Install]:
    """https://github.com/replicate/cog/blob/main/docs/yaml.md"""
    build = yaml_nodes.value(yaml_nodes.parse(document.text, document.path), "build")

    def lines(key: str) -> Lines:
        node = yaml_nodes.value(build, key)
        nodes = yaml_nodes.items(node, document.path) if node and key == "python_packages" else [node] if node else []
        return list(yaml_nodes.lines(nodes, document.path))

    python, gpu, cuda = ("".join(text for _, text in lines(key)) for key in ("python_version", "gpu", "cuda"))
    reader = Reader(platform, Install(python=platform.settle(python)))
    install = reader.add_lines(lines("python_packages"))
    for place, name in lines("python_requirements"):
        reader.add_file(name, place)
    # Cog adds an index for a pinned torch: that for the CPU, or for the latest CUDA up to `cuda` that its table lists.
    if torch := next((e for e in install.entries if e.name == "torch" and e.specifier.startswith("==")), None):
        tag = "cu" + "".join(cuda.split(".")[:2]) if gpu.lower() in ("true", "yes", "on") else "cpu"
        is_sure = is_published(torch, tag) and not (install.index or install.extra_indexes or install.find_links)
        install.entries = with_backend(install.entries, tag, "" if is_sure else "Cog picks it from a table of its own")
    yield install


def read_setup_cfg(document: Document, platform: Platform) -> Iterator[Install]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=["#"])
    try:
        parser.read_string(document.text, document.path)
    except configparser.Error as error:
        raise InputError(f"{document.path} is not a valid setup.cfg: {str(error).splitlines()[0]}") from None
    sections = {name.lower(): section for name, section in parser.items()}

    def lines(text: str) -> Lines:
        # setuptools splits a value of one line at each semicolon.
        text = text if "\n" in text or re.search("['\"]", text) else text.replace(";", "\n")
        files = text.strip().removeprefix("file:").split(",") if text.strip().startswith("file:") else None
        texts = [f"-r {name.strip()}" for name in files] if files else map(str.strip, text.split("\n"))
        # %(name)s brings in another extra.
        return [(document.place_of(each), "-e ." if "%(" in each else each) for each in texts]

    options = {name.replace("-", "_"): value for name, value in dict(sections.get("options", ())).items()}
    platform.prefer(options.get("python_requires", ""))
    base = options.get("install_requires", "")
    extras = dict(sections.get("options.extras_require", ()))
    return _with_extras(platform, lines(base), {name: lines(extras[name]) for name in extras})


def read_setup_py(document: Document, platform: Platform) -> Iterator[Install]:
    """The literal arguments of `setup`. Nothing is run."""
    try:
        nodes = list(ast.walk(ast.parse(document.text))) if len(document.text) < _LARGEST_SETUP else []
    except (SyntaxError, ValueError, MemoryError) as error:
        raise InputError(f"{document.path} is not valid Python: {error}") from None
    # A list that is named anywhere but in its assignment and in the call may be changed there.
    uses = Counter(node.id for node in nodes if isinstance(node, ast.Name))
    assigned = [(node.targets[0], node.value) for node in nodes if isinstance(node, ast.Assign)]
    assigned += [(node.target, node.value) for node in nodes if isinstance(node, ast.AnnAssign) and node.value]
    variables = {name.id: value for name, value in assigned if isinstance(name, ast.Name) and uses[name.id] == 2}
    given = {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}
    platform.prefer(str(getattr(given.get("python_requires"), "value", "")))

    def texts(node: Optional[ast.expr]) -> Optional[Lines]:
        items = getattr(variables.get(node.id) if isinstance(node, ast.Name) else node, "elts", None)
        if items is None or not all(isinstance(item, ast.Constant) and isinstance(item.value, str) for item in items):
            return None
        return [(Location(document.path, item.lineno), item.value) for item in items]

    if (base := texts(given.get("install_requires"))) is None:
        why = "it has neither inline script metadata nor a literal install_requires"
        return iter([Install().leave_unread(document.path, why)])
    table = given.get("extras_require")
    table = variables.get(table.id) if isinstance(table, ast.Name) else table
    pairs = zip(table.keys, table.values) if isinstance(table, ast.Dict) else ()
    extras = {str(key.value): texts(value) or [] for key, value in pairs if isinstance(key, ast.Constant)}
    return _with_extras(platform, base, extras)


def _with_extras(platform: Platform, base: Lines, extras: dict[str, Lines]) -> Iterator[Install]:
    chosen: dict[str, Lines] = {"": []}
    for key, lines in extras.items():
        name, _, marker = key.partition(":")  # As in "gpu:sys_platform == 'linux'".
        chosen.setdefault(name, []).extend(line for line in lines if platform.applies(marker, line[0]))
    base = [*base, *chosen[""]]
    for name, lines in {**chosen, "": []}.items():
        yield Reader(platform, Install(extra=normalise(name))).add_lines([*base, *lines])
