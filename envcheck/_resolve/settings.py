"""Where pip and uv are set to look for packages, and how they get there.

https://pip.pypa.io/en/stable/topics/configuration/ and https://docs.astral.sh/uv/concepts/configuration-files/
"""

import configparser
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envcheck._errors import InputError
from envcheck._formats.text import read_text, read_toml
from envcheck._packages.origins import is_pypi, plain_address
from envcheck._rules import mapping
from envcheck._snapshot import Location
from envcheck._sources.locks import Document, Platform
from envcheck._sources.locks.requirements import Reader

FIRST_INDEX, FIRST_MATCH, BEST_MATCH = "first-index", "unsafe-first-match", "unsafe-best-match"
_PYPI = "https://pypi.org/simple"


@dataclass
class Settings:
    default: str = ""  # Empty for PyPI.
    indexes: list[str] = field(default_factory=list)  # Those that are asked before the default one.
    links: list[str] = field(default_factory=list)
    no_index: bool = False
    strategy: str = ""  # How the installer chooses among several indexes.
    names: dict[str, str] = field(default_factory=dict)  # By address. uv finds an index's password by its name.
    homes: dict[str, str] = field(default_factory=dict)  # The index that a file ties a package to, by its name.
    rivals: tuple[str, ...] = ()  # pip's default index and uv's, if they differ and either tool may install.
    trusted_hosts: list[str] = field(default_factory=list)
    constraint_files: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)  # All else, as variables for uv.
    builds_in: str = ""  # The file that sets no-binary.

    def order(self) -> list[str]:
        """The indexes as they are asked. The last is the public one: PyPI, or else the default one."""
        default = self.default or _PYPI
        listed = [*(url for url in self.indexes if url.rstrip("/") != default.rstrip("/")), default]
        return [] if self.no_index else sorted(dict.fromkeys(listed), key=is_pypi)

    def as_set(self, index: str) -> str:
        """That index as the settings spell it, which may be with a password."""
        known = (url for url in (*self.order(), *self.names) if plain_address(url).rstrip("/") == index.rstrip("/"))
        return next(known, index)

    def limits(self, platform: Platform) -> tuple[list[str], list[str]]:
        """The constraints and the overrides. They are parsed here, so that only names and versions reach uv."""
        readers, place = (Reader(platform), Reader(platform)), Location("the settings of pip or uv", 1)
        for reader, lines in zip(readers, (self.constraints, self.overrides)):
            reader.add_lines(((place, line) for line in lines), constraining=True)
        for path in self.constraint_files:
            readers[0].add_file(path, place, constraining=True)
        found = ([e.name + e.specifier for e in reader.install.constraints if e.specifier] for reader in readers)
        return next(found), next(found)


def combined(*parts: Settings) -> Settings:
    """Looks wherever one of them does. Of two values for one setting, the earlier holds."""
    online = [each for each in parts if not each.no_index]
    defaults = list(dict.fromkeys(each.default for each in online if each.default))
    indexes = [*(url for each in online for url in each.indexes), *defaults[1:]]
    strategies = {each.strategy for each in online if each.indexes} or {BEST_MATCH}
    lists = ("links", "trusted_hosts", "constraint_files", "constraints", "overrides")
    joined: dict[str, Any] = {key: [item for each in parts for item in getattr(each, key)] for key in lists}
    return Settings(
        default=next(iter(defaults), ""),
        indexes=indexes,
        no_index=len(online) < len(parts) and not (defaults or indexes),
        strategy=strategies.pop() if len(strategies) == 1 else FIRST_MATCH,
        names={url: name for each in parts for url, name in each.names.items()},
        variables={name: value for each in reversed(parts) for name, value in each.variables.items()},
        **joined,
    )


def located(places: Iterable[str], folder: str = "") -> list[str]:
    """uv runs in a folder of its own, so a path has to be absolute."""
    return [each if "://" in each else os.path.abspath(Path(folder, os.path.expanduser(each))) for each in places]


def pip_settings(prefix: str) -> Settings:
    """Those of `pip install` in the environment at `prefix`, which need not have pip."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, _pip_files(prefix)):
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(read_text(path))
        except configparser.Error:
            raise InputError(f"{path} is not a valid file of pip's settings") from None
        for name in sections.keys() & parser.sections():
            sections[name].update((key.replace("_", "-").removeprefix("--"), text) for key, text in parser.items(name))
    given = {name[4:].lower().replace("_", "-"): text for name, text in os.environ.items() if name.startswith("PIP_")}
    values = {key: text for each in (*sections.values(), given) for key, text in each.items() if text}
    values |= {key: located([values[key]])[0] for key in ("cert", "client-cert") if key in values}
    variables = {name: values[key] for name, key in mapping("installers", "from_pip", str).items() if key in values}
    if bundle := os.getenv("REQUESTS_CA_BUNDLE") or os.getenv("CURL_CA_BUNDLE"):
        variables.setdefault("SSL_CERT_FILE", os.getenv("SSL_CERT_FILE") or bundle)
    return Settings(
        default="".join(located(values.get("index-url", "").split()[:1])),
        indexes=located(values.get("extra-index-url", "").split()),
        links=located(values.get("find-links", "").split()),
        no_index=values.get("no-index", "").lower() in ("1", "y", "yes", "t", "true", "on"),
        strategy=BEST_MATCH,
        trusted_hosts=values.get("trusted-host", "").split(),
        constraint_files=located(values.get("constraint", "").split()),
        variables=variables,
    )


def _pip_files(prefix: str) -> list[str]:
    """Each overrides those before it."""
    named, home = os.getenv("PIP_CONFIG_FILE", ""), os.path.expanduser("~")
    if named == os.devnull:
        return []
    shared = [*(f"{each}/pip" for each in (os.getenv("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)), "/etc"]
    own, name = [f"{home}/.pip", f"{_config_home()}/pip"], "pip.conf"
    if sys.platform == "win32":
        shared, own, name = [f"{os.getenv('PROGRAMDATA')}/pip"], [f"{home}/pip", own[1]], "pip.ini"
    elif sys.platform == "darwin":
        shared = ["/Library/Application Support/pip"]
        own.append(f"{home}{shared[0]}")
    folders = [*shared, *([] if os.path.exists(named) else own), prefix]
    return [*(os.path.join(folder, name) for folder in folders if folder), named]


def _config_home() -> str:
    return os.getenv("APPDATA") or os.getenv("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")


def uv_settings(folder: str) -> Settings:
    """Those of `uv pip install`, when it is run in that folder: its variables, and then its files."""
    settings = Settings(
        links=located(filter(None, os.getenv("UV_FIND_LINKS", "").split(","))),
        strategy=FIRST_INDEX,
        trusted_hosts=os.getenv("UV_INSECURE_HOST", "").split(),
        constraint_files=located(os.getenv("UV_CONSTRAINT", "").split()),
    )

    def addresses(*variables: str) -> list[str]:
        words = [word for variable in variables for word in os.getenv(variable, "").split()]
        pairs = [word.split("=", 1) if "=" in word.partition("/")[0] else ["", word] for word in words]
        settings.names.update((url, name) for name, url in pairs if name)
        return located(url for _, url in pairs)

    settings.default = "".join(addresses("UV_DEFAULT_INDEX", "UV_INDEX_URL")[:1])
    settings.indexes = addresses("UV_INDEX", "UV_EXTRA_INDEX_URL")
    for path, table in _uv_tables(folder):
        _add_uv_table(settings, path, table)
    settings.strategy = os.getenv("UV_INDEX_STRATEGY") or settings.variables.get("UV_INDEX_STRATEGY", settings.strategy)
    return settings


def _uv_tables(folder: str) -> Iterator[tuple[str, Any]]:
    """Each overrides those after it: the nearest project's, the user's and the system's."""
    if named := os.getenv("UV_CONFIG_FILE"):
        yield named, read_toml(named)
    if named or os.getenv("UV_NO_CONFIG", "").lower() not in ("", "0", "false"):
        return
    folders = (Path(folder).absolute(), *Path(folder).absolute().parents)
    for path in filter(os.path.isfile, (str(at / name) for at in folders for name in ("uv.toml", "pyproject.toml"))):
        document = Document(path, read_text(path))
        table = document.data if path.endswith("uv.toml") else document.get(document.data, "tool.uv", dict)
        if table or path.endswith("uv.toml"):
            yield path, table
            break
    shared = (*(os.getenv("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep), os.getenv("PROGRAMDATA") or "/etc")
    for roots in ([_config_home()], shared):
        if found := next(filter(os.path.isfile, (os.path.join(root, "uv", "uv.toml") for root in roots)), None):
            yield found, read_toml(found)


def _add_uv_table(settings: Settings, path: str, table: Any) -> None:
    """As in uv, lists add up, and a single value that is already set stays."""
    document, folder = Document(path, ""), os.path.dirname(path)
    get, each = document.get, document.each
    table = {**table, **get(table, "pip", dict)}
    listed = {located([get(index, "url", str)], folder)[0]: index for index in each(table, "index", dict)}
    general = {url: index for url, index in listed.items() if not get(index, "explicit", bool)}
    flat = [url for url, index in general.items() if get(index, "format", str) == "flat"]
    defaults = [url for url, index in general.items() if get(index, "default", bool)]
    defaults += located(filter(None, [get(table, "index-url", str)]), folder)
    settings.default = settings.default or next((url for url in defaults if url not in flat), "")
    settings.indexes += (url for url in general if url not in (*flat, *defaults))
    settings.indexes += located(each(table, "extra-index-url", str), folder)
    settings.links += [*flat, *located(each(table, "find-links", str), folder)]
    settings.no_index |= get(table, "no-index", bool)
    settings.names |= {url: get(index, "name", str) for url, index in listed.items()}
    settings.trusted_hosts += each(table, "allow-insecure-host", str)
    settings.constraints += each(table, "constraint-dependencies", str)
    settings.overrides += each(table, "override-dependencies", str)
    if any("ignore-error-codes" in index for index in listed.values()):
        settings.strategy = FIRST_MATCH
    if table.get("no-binary") or table.get("no-binary-package"):
        settings.builds_in = settings.builds_in or path
    if get(table, "cache-dir", str):
        table["cache-dir"] = located([table["cache-dir"]], folder)[0]
    for name, key in mapping("installers", "from_uv", str).items():
        if (value := table.get(key)) is not None and name not in os.environ:
            settings.variables.setdefault(name, ",".join(map(str, value)) if isinstance(value, list) else str(value))
