"""A container image as a `System`, with the program that it would start. Nothing in it is run."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import Optional

from envcheck._errors import InputError
from envcheck._formats.binary import FormatError
from envcheck._images.layers import Config, Layers, Unpacker
from envcheck._images.layout import is_layout, read_layout
from envcheck._record import Record
from envcheck._rules.binaries import is_from_driver
from envcheck._system import RootFolder, System, Tree, run_child

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_NAME = re.compile(r"[a-z0-9][\w./:@-]*")
_SECONDS_TO_SAVE = 1800


class Image(Record):
    system: System
    config: Config
    layers: Optional[Layers] = None  # None for a root folder.


@contextlib.contextmanager
def open_image(name: str) -> Iterator[Image]:
    with contextlib.ExitStack() as stack:
        if os.path.isdir(name) and not is_layout(name):
            if not any(os.path.lexists(os.path.join(name, each)) for each in ("usr", "bin", "etc")):
                raise InputError(f"{name} is neither an OCI layout nor the root folder of a system")
            yield Image(_system(RootFolder(name), Config()), Config())
            return
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="envcheck-"))
        unpacker = Unpacker(scratch, stack)
        try:
            config, blobs = read_layout(name if os.path.exists(name) else _save(name, scratch), unpacker)
            layers = Layers(blobs, config, unpacker)
            yield Image(_system(layers, config), config, layers)
        except FormatError as error:
            raise InputError(f"cannot read the image {name}: {error}") from None
        except OSError as error:
            raise InputError(f"cannot read the image {name}: {error.strerror or error}") from None


def _system(files: Tree, config: Config) -> System:
    system = System({"PATH": _DEFAULT_PATH, **config.variables}, files, config.folder)
    system.supplies = is_from_driver
    return system


def _save(name: str, scratch: str) -> str:
    """From an engine's local store. `save` never pulls."""
    path, problems = os.path.join(scratch, "saved.tar"), []
    for engine in filter(None, map(shutil.which, ("docker", "podman") if _NAME.fullmatch(name) else ())):
        status, _, errors = run_child([engine, "save", "--output", path, name], _SECONDS_TO_SAVE, os.environ)
        if status == 0:
            return path
        problems.append(f"{os.path.basename(engine)} says: {errors.strip()[-200:]}")
    how = "; ".join(problems) or "write the image to one with `docker save --output image.tar NAME`, and name that"
    raise InputError(f"there is no file or folder {name}; {how}")
