"""The Hugging Face cache, found as huggingface_hub finds it."""

import os
import re
from string import Template

from envcheck._system import System

_HUB_NAME = re.compile(r"(?:[\w.-]+/)?[\w.-]+")


def find_model(system: System, name: str) -> str:
    """A path, or else the newest download of a name in the cache."""
    path = os.path.join(system.working_folder(), name)  # abspath would resolve .. without regard to links.
    if system.exists(path) or not _HUB_NAME.fullmatch(name):
        return path
    caches = system.getenv("XDG_CACHE_HOME") or "~/.cache"
    home = _expanded(system, system.getenv("HF_HOME") or os.path.join(caches, "huggingface"))
    hub = system.getenv("HF_HUB_CACHE") or system.getenv("HUGGINGFACE_HUB_CACHE") or os.path.join(home, "hub")
    repository = os.path.join(system.working_folder(), _expanded(system, hub), f"models--{name.replace('/', '--')}")
    snapshots = system.glob(repository, "snapshots/*")
    main = (system.text(os.path.join(repository, "refs", "main")) or "").strip()
    return next((each for each in snapshots if os.path.basename(each) == main), next(iter(snapshots), path))


def _expanded(system: System, path: str) -> str:
    """A variable that is not set stays as it is written."""
    values = {name: system.getenv(name) for name in re.findall(r"\$\{?(\w+)", path)}
    return Template(system.expanduser(path)).safe_substitute({k: v for k, v in values.items() if v is not None})
