"""What constraints/tables/binaries.toml knows of libraries by their names."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from envcheck._rules.tables import rows

# What NVIDIA's container runtime mounts from the host: src/nvc_info.c of libnvidia-container.
FROM_THE_DRIVER = re.compile(r"lib(cuda|cudadebugger|nvcuvid|nvoptix|dxcore|nvidia-[\w-]+|\w+_nvidia)\.so")


@dataclass(frozen=True)
class Product:
    name: str
    entries: tuple[str, ...]
    core: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()


def products() -> tuple[Product, ...]:
    return rows("binaries", "product", Product)


def matches(path: str, patterns: Iterable[str]) -> bool:
    name = os.path.basename(path).lower()
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_listed(path: str, key: str) -> bool:
    return matches(path, rows("binaries", key, str))


def ship_together(one: str, other: str) -> bool:
    return any(matches(one, product.parts) and matches(other, product.parts) for product in products())
