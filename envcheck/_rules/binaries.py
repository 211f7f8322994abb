"""What constraints/tables/binaries.toml knows of libraries by their names."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from envcheck._rules.tables import rows
from envcheck._snapshot.faults import Fault, MissingLibrary

# What NVIDIA's container runtime mounts from the host: src/nvc_info.c of libnvidia-container.
_FROM_THE_DRIVER = re.compile(r"lib(cuda|cudadebugger|nvcuvid|nvoptix|dxcore|nvidia-[\w-]+|\w+_nvidia)\.so")
# The driver's libraries that programs link to, and how the names of their functions start. See cuda.h, cudadebugger.h,
# nvml.h, nvcuvid.h and nvEncodeAPI.h.
LINKED_FROM_THE_DRIVER = re.compile(r"lib(cuda|nvcuvid|nvidia-ml|nvidia-encode)\.so")
DRIVER_SYMBOL = re.compile(r"cu[A-Z]|cudbg|nvml|cuvid|NvEncodeAPI")


@dataclass(frozen=True)
class Product:
    name: str
    entries: tuple[str, ...]
    core: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()


def is_from_driver(library: str) -> bool:
    return bool(_FROM_THE_DRIVER.match(library))


def lacks_driver(fault: Fault) -> bool:
    return isinstance(fault.cause, MissingLibrary) and any(map(is_from_driver, fault.cause.wanted))


def products() -> tuple[Product, ...]:
    return rows("binaries", "product", Product)


def matches(path: str, patterns: Iterable[str]) -> bool:
    name = os.path.basename(path).lower()
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_listed(path: str, key: str) -> bool:
    return matches(path, rows("binaries", key, str))


def ship_together(one: str, other: str) -> bool:
    return any(matches(one, product.parts) and matches(other, product.parts) for product in products())
