"""Facts about a container image."""

from dataclasses import dataclass, field
from typing import Optional


@dataclass(frozen=True)
class ImageFacts:
    name: str = ""
    installer: Optional[str] = None  # Of its distribution: apt-get, apk or dnf.
    has_uv: bool = False
    host_needs: tuple[str, ...] = ()  # What NVIDIA's runtime demands of the host, as in NVIDIA_REQUIRE_CUDA.
    has_cuda_compat: bool = False  # It brings a libcuda of its own, for hosts with an older driver.
    doubt: Optional[str] = None  # What its command does that could not be followed.
    history: dict[str, str] = field(default_factory=dict)  # By the file of a fault, the layers that have a part in it.
