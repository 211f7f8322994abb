"""Two OpenMP runtimes that may meet in one process."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Optional

from envcheck._report import Claim, some
from envcheck._rules import openmp_vendor, phrased
from envcheck._snapshot import Library, Snapshot


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    runtimes = [library for library in snapshot.libraries if _vendor(library)]
    # Python is one process, and each argument another.
    processes = {name: [each for each in runtimes if name in each.loaded_by] for name in snapshot.binaries}
    in_python = [each for each in runtimes if _is_in_python(each, snapshot)]
    for argument, libraries in (*processes.items(), (None, in_python)):
        pairs = [pair for pair in itertools.combinations(libraries[:50], 2) if _are_two(*pair)]
        if pairs:
            yield _claim(snapshot, *max(pairs, key=lambda pair: _clash(*pair)), asked=argument is not None)


def _vendor(library: Library) -> Optional[str]:
    # conda's libiomp5.so is a link to LLVM's runtime, as its soname shows.
    return openmp_vendor(library.soname or library.file.path)


def _is_in_python(library: Library, snapshot: Snapshot) -> bool:
    is_only_installed = not library.loaded_by and not library.needed
    return is_only_installed or bool(set(library.loaded_by) - set(snapshot.binaries))


def _are_two(one: Library, other: Library) -> bool:
    """glibc's loader takes the first copy of a soname for all, unless one is opened by its path."""
    if one.system != other.system or one.file.path == other.file.path:
        return False
    by_path = any(each.loaded_by and each.file.via is None for each in (one, other))
    return one.system != "linux" or one.soname != other.soname or by_path


def _clash(one: Library, other: Library) -> bool:
    if one.system != "linux":
        # Many wheels for macOS bring LLVM's runtime, and run side by side. One supplier's copies are one runtime.
        suppliers = {each.file.package or os.path.dirname(each.file.path) for each in (one, other)}
        return len(suppliers) == 2 and "Intel" in (_vendor(one), _vendor(other))
    # No import shows that Intel's is loaded by MKL, which opens it on first use.
    idle = [each for each in (one, other) if not each.loaded_by]
    return not idle or (len(idle) == 1 and _vendor(idle[0]) == "Intel" and not idle[0].file.package)


def _claim(snapshot: Snapshot, one: Library, other: Library, *, asked: bool) -> Claim:
    owners = [library.file.package or os.path.basename(library.file.path) for library in (one, other)]
    is_allowed = snapshot.env.get("KMP_DUPLICATE_LIB_OK", "").lower() in ("true", "1", "yes", "on")
    aborts = _clash(one, other) and not is_allowed
    evidence = tuple(f"{library.file.path} is {_vendor(library)}'s runtime" for library in (one, other))
    finding = phrased("openmp-clash" if aborts else "openmp-twice", owners=some(owners))
    finding = replace(finding, subjects=tuple(dict.fromkeys(owners)), evidence=evidence)
    return Claim(finding, one.file.package or other.file.package, asked=asked)
