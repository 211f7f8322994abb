"""What is known of libraries by their names, mostly from constraints/tables/binaries.toml."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Optional

from envcheck._record import Record
from envcheck._rules.tables import rows
from envcheck._snapshot.faults import Fault, MissingLibrary

# What NVIDIA's container runtime mounts from the host: src/nvc_info.c of libnvidia-container.
_FROM_THE_DRIVER = re.compile(r"lib(cuda|cudadebugger|nvcuvid|nvoptix|dxcore|nvidia-[\w-]+|\w+_nvidia)\.so")
# The driver's libraries that programs link to, and how the names of their functions start. See cuda.h, cudadebugger.h,
# nvml.h, nvcuvid.h and nvEncodeAPI.h.
LINKED_FROM_THE_DRIVER = re.compile(r"lib(cuda|nvcuvid|nvidia-ml|nvidia-encode)\.so")
DRIVER_SYMBOL = re.compile(r"cu[A-Z]|cudbg|nvml|cuvid|NvEncodeAPI")
# A wheel may add a hash to the name. libiompstubs5 and libomptarget are no runtimes.
_OPENMP = re.compile(r"lib(?:(iomp5)(?:md)?|omp(?:140d?\.\w+)?)(?:-[0-9a-f]+)?\.(?:so(?:\.\d+)*|dylib|dll)", re.I)


class Product(Record):
    name: str
    entries: tuple[str, ...]
    core: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()


def is_from_driver(library: str) -> bool:
    return bool(_FROM_THE_DRIVER.match(library))


def lacks_driver(fault: Fault) -> bool:
    return isinstance(fault.cause, MissingLibrary) and any(map(is_from_driver, fault.cause.wanted))


def openmp_vendor(path: str) -> Optional[str]:
    """For the OpenMP runtimes that refuse to share a process. GNU's and Microsoft's coexist with any other."""
    found = _OPENMP.fullmatch(os.path.basename(path))
    return None if found is None else "Intel" if found[1] else "LLVM"


def products() -> tuple[Product, ...]:
    return rows("binaries", "product", Product)


def matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(os.path.basename(path).lower(), pattern) for pattern in patterns)


def is_listed(path: str, *keys: str) -> bool:
    return any(matches(path, rows("binaries", key, str)) for key in keys)


def ship_together(one: str, other: str) -> bool:
    return any(matches(one, product.parts) and matches(other, product.parts) for product in products())
