"""Which addresses and names are known to be public. Anyone may publish under a private package's name."""

import functools
import re
from collections.abc import Iterable
from typing import Optional
from urllib.parse import unquote

from envcheck._rules import family_of, mapping, rows, supplied_names
from envcheck._snapshot import Package


def is_pypi(address: str) -> bool:
    return _host(address) in rows("origins", "pypi", str)


def is_public(address: str) -> bool:
    """Whether it is PyPI's, or that of an index where a framework's makers publish its builds."""
    return is_pypi(address) or _host(address) in rows("origins", "builds", str)


def _host(address: str) -> str:
    found = re.match(r"https?://([^/:]*)", plain_address(address))
    return found[1].lower() if found else ""


def plain_address(address: str) -> str:
    """Without the parts that may hold a password, and as a path if it is a file's."""
    plain = re.sub(r"(?<=://)(?!git@)[^/]*@|[?#].*", "", address)
    return unquote(plain.removeprefix("file://")) if plain.startswith("file://") else plain


def is_well_known(name: str) -> bool:
    """Whether the tables know the package of that name on PyPI."""
    return name in _known_names() or family_of(name) in _known_names()


def mirror_of(packages: Iterable[Package]) -> Optional[str]:
    """The index that takes PyPI's place, since most of the well-known packages come from it."""
    indexes = [each.index for each in packages if is_well_known(each.name) and "+" not in (each.version or "")]
    return next((index for index in set(indexes) if 2 * indexes.count(index) > len(indexes)), None)


@functools.cache
def _known_names() -> set[str]:
    return {*mapping("releases", "releases", str), *rows("owners", "published", str), *supplied_names()}
