"""The facts of a container image."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from envcheck._cache import Entry
from envcheck._errors import InputError
from envcheck._images import Image, open_image
from envcheck._images.launch import Launch, Launcher
from envcheck._images.layers import Layers
from envcheck._pipeline.live import code_key, collect_from
from envcheck._request import Request
from envcheck._snapshot import Skipped, Snapshot
from envcheck._snapshot.faults import Fault, MissingFile, MissingInterpreter, MissingLibrary, MissingModule
from envcheck._snapshot.images import ImageFacts
from envcheck._snapshot.linking import File
from envcheck._system import System, machine

_INSTALLERS = {"apt-get": "/var/lib/dpkg", "apk": "/etc/apk", "dnf": "/etc/yum.repos.d"}


def collect_image(request: Request) -> Snapshot:
    assert request.image
    with open_image(request.image) as image:
        key = repr((code_key(), image.config.digest, request.program, request.python, request.models, request.binaries))
        is_kept = request.cache and image.config.layer_digests and not (request.only or request.rules)
        entry = Entry("facts", key) if is_kept else None
        if entry and (stored := entry.read()):
            snapshot = Snapshot.from_json(stored.decode())
        else:
            snapshot = _collect(image, request)
            if entry and image.system.cacheable:
                entry.write(snapshot.to_json().encode())
    assert snapshot.image
    return replace(snapshot, image=replace(snapshot.image, name=request.image))


def _collect(image: Image, request: Request) -> Snapshot:
    system = image.system
    if image.layers:
        image.layers.load()
    launch = Launcher(system).follow(image.config.command)
    python = request.python or (launch and launch.python) or system.which("python3") or system.which("python")
    if not python:
        raise InputError(f"the image {request.image} has no Python on its PATH; name one with --python")
    if launch and not request.python and not system.exists(launch.python):
        snapshot = Snapshot(os=machine.collect_os(system), faults=(_dead_interpreter(system, launch),))
    else:
        unseen = None if request.program else _why_unseen(image, launch)
        if launch and not (request.program or unseen):
            request = replace(request, script=launch.script, module=launch.module)
        snapshot = collect_from(system, replace(request, python=python))
        skipped = [Skipped("the image's program", unseen, asked=True)] if unseen and image.config.command else []
        snapshot = replace(snapshot, skipped=(*snapshot.skipped, *skipped))
    variables = system.environ
    is_waived = variables.get("NVIDIA_DISABLE_REQUIRE", "").lower() in ("1", "true")
    needs = [text for name, text in variables.items() if re.fullmatch(r"NVIDIA_REQUIRE_(?!JETPACK)\w+", name)]
    if "NVIDIA_REQUIRE_CUDA" not in variables and (version := re.match(r"\d+\.\d+", variables.get("CUDA_VERSION", ""))):
        needs.append(f"cuda>={version[0]}")
    facts = ImageFacts(
        installer=next((name for name, path in _INSTALLERS.items() if system.exists(path)), None),
        host_needs=() if is_waived else tuple(needs),
        history=dict(_history(snapshot, image.layers)) if image.layers else {},
    )
    return replace(snapshot, image=facts)


def _why_unseen(image: Image, launch: Launch | None) -> str | None:
    if not (launch and (launch.script or launch.module)):
        return "its command starts no Python program that can be told; all its packages were checked"
    if launch.script and ":" not in launch.script and not image.system.exists(image.system.abspath(launch.script)):
        return f"{launch.script} is not in the image, so it must be mounted; all its packages were checked"
    return None


def _dead_interpreter(system: System, launch: Launch) -> Fault:
    target = system.realpath(launch.python) if "/" in launch.python else launch.python
    symptom = f"exec {launch.named_by or launch.python}: no such file or directory"
    return Fault(MissingInterpreter(File(launch.python), symptom, target), arguments=(launch.python,))


def _history(snapshot: Snapshot, layers: Layers) -> Iterator[tuple[str, str]]:
    """For each fault's file, the layer that brought it and any that removed what it needs."""
    for fault in snapshot.faults:
        cause, lines = fault.cause, []
        wanted = [cause.wanted[0]] if isinstance(cause, MissingLibrary) else []
        if isinstance(cause, MissingModule):
            wanted += [cause.name.replace(".", "/") + end for end in ("/__init__.py", ".py")]
        wanted += [cause.needer.path] if isinstance(cause, MissingFile) else []
        if removed := next(filter(None, map(layers.remover, wanted)), None):
            lines.append(f"{removed[1]} removed {removed[0]}")
        files = (each.path for each in (cause.needer, fault.provider) if each)
        lines += (f"{layer} brought {os.path.basename(path)}" for path in files if (layer := layers.bringer(path)))
        yield cause.needer.path, "; ".join(lines)
