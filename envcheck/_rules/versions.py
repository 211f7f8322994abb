"""Versions and declared requirements. Their comparisons can answer "unknown"."""

import functools
import re
from typing import Optional

from packaging.specifiers import SpecifierSet

from envcheck._snapshot import Package, normalise

_RELEASE = re.compile(r"v?(\d{1,18}(?:\.\d{1,18}){0,9})")
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_specifiers = functools.cache(SpecifierSet)


def release(version: Optional[str]) -> tuple[int, ...]:
    """The leading numbers: (2, 6, 0) for 2.6.0a0+ecf3bae. Empty if there are none."""
    match = _RELEASE.match(version or "")
    return tuple(map(int, match[1].split("."))) if match else ()


def dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))


def same_release(package: Package) -> str:
    """A range that takes any build of what the package is, or may be."""
    return f"=={dotted(release(package.version))}" if release(package.version) else package.allowed or ""


def same_minor(package: Package) -> str:
    return f"=={dotted(release(package.version)[:2])}.*"


def opposite(specifier: str) -> Optional[str]:
    """The range of all other versions, such as >=2 for <2. A range of several clauses has none."""
    clause = re.fullmatch(r"([<>]=?|[=!]=)([\d.*]+)", specifier)
    return _OPPOSITES[clause[1]] + clause[2] if clause else None


def span(first: str, last: str) -> str:
    """From the start of one range to the end of another: >=2.1,<2.4 from ==2.1.* and ==2.3.*."""
    start, end = dotted(release(first.lstrip("=>"))), last.split(",")[-1]
    if end.startswith("=="):
        *kept, moving = release(end[2:])
        end = f"<{dotted((*kept, moving + 1))}"
    return f">={start},{end}" if end.startswith("<") else f">={start}"


def highest(specifier: str) -> str:
    """A version that stands for the one that an installer would take: 1.999 for <2, and 9999 if nothing caps it."""
    caps: list[tuple[int, ...]] = [(9999,)]
    for operator, number, star in re.findall(r"(<=?|==)([\d.]*\d)(\.\*)?", specifier):
        *kept, last = release(re.sub(r"(\.0)+$", "", number) if operator == "<" else number)
        caps.append((*kept, max(last - 1, 0), 999) if operator == "<" else (*kept, last, *[999] * bool(star)))
    return dotted(min(caps))


def is_release(version: Optional[str]) -> bool:
    """False for nightlies and source builds, of which a table can only guess."""
    return not re.match(r"[\d.]+[-_.]?(a|b|rc|dev)|.*\+git", version or "")


def satisfies(version: Optional[str], specifier: str) -> Optional[bool]:
    """Compares release numbers only: under PEP 440, 2.6.0a0 is neither <2.6 nor >=2.6."""
    numbers = release(version)
    return _specifiers(specifier).contains(dotted(numbers)) if numbers else None


def package_satisfies(package: Package, specifier: str) -> Optional[bool]:
    """For a package known only by a range: true if the whole range satisfies it, false if none of it does."""
    if package.version or not package.allowed:
        return satisfies(package.version, specifier)
    # Both sets are unions of intervals, so the bounds and their neighbours stand for every version.
    points = {"0", "99999999"}
    for bound in (release(text) for text in _RELEASE.findall(f"{package.allowed},{specifier}")):
        for size in range(1, len(bound) + 1):
            for base in (bound[:size], (*bound[: size - 1], bound[size - 1] + 1)):
                points |= {dotted(base), dotted((*base, 0, 0, 0, 1))}
    answers = {satisfies(point, specifier) for point in points if satisfies(point, package.allowed)}
    return answers.pop() if len(answers) == 1 else None


@functools.cache
def split_requirement(text: str) -> tuple[str, str]:
    """("numpy", ">=1.21,<2") from "NumPy[extra] (>=1.21, <2)". A URL has no range."""
    match = re.match(r"\s*([\w.-]*)\s*(?:\[[^\]]*\])?\s*\(?([<>=!~][^);]*)?", text)
    assert match
    return normalise(match[1]), (match[2] or "").replace(" ", "")


@functools.cache
def is_met(version: Optional[str], specifier: str) -> bool:
    """What cannot be parsed, and a development build of a fitting release, are given the benefit of the doubt."""
    try:
        if not specifier or not version or SpecifierSet(specifier).contains(version, prereleases=True):
            return True
        return not is_release(version) and bool(satisfies(version, specifier))
    except ValueError:
        return True


def marker_values(version: tuple[int, ...], platform: str, implementation: str = "cpython") -> dict[str, str]:
    """The variables of PEP 508 that follow from Python's version, `sys.platform` and `sys.implementation.name`."""
    return {
        "python_version": dotted(version[:2]),
        "python_full_version": dotted(version),
        "implementation_name": implementation,
        "platform_python_implementation": {"cpython": "CPython", "pypy": "PyPy"}.get(implementation, ""),
        "sys_platform": platform,
        "platform_system": {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}.get(platform, ""),
        "os_name": "nt" if platform == "win32" else "posix",
    }
