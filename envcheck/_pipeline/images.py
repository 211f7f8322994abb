"""The facts of a container image, and findings in its terms: its layers, and lines for its Dockerfile."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Optional

from envcheck._errors import InputError
from envcheck._images import Image, open_image
from envcheck._images.launch import Launch, find_launch
from envcheck._images.layers import Layers
from envcheck._pipeline.live import collect_from
from envcheck._report import Claim, Fix
from envcheck._request import Request
from envcheck._rules import mapping, rows
from envcheck._rules.suppliers import system_package
from envcheck._snapshot import File, ImageFacts, Skipped, Snapshot, faults
from envcheck._system import System, machine


def collect_image(request: Request) -> Snapshot:
    assert request.image
    with open_image(request.image) as image:
        return _collect(image, request)


def _collect(image: Image, request: Request) -> Snapshot:
    system = image.system
    system.environ = {"HOME": _home(system, image.config.user), **system.environ}
    launch = find_launch(system, image.config.command)
    doubt = launch.doubt if launch and not request.python else None
    if launch and not (request.python or doubt or system.exists(launch.python)):
        snapshot = Snapshot(os=machine.collect_os(system), faults=(_dead_interpreter(system, launch),))
    else:
        candidates = (launch and launch.python, system.which("python3"), system.which("python"))
        python = request.python or next((each for each in candidates if each and system.exists(each)), None)
        if not python:
            raise InputError(f"the image {request.image} has no Python on its PATH; name one with --python")
        snapshot = _with_program(image, launch, replace(request, python=python))
    variables, installers = system.environ, mapping("system_packages", "installer_marks", str)
    is_waived = variables.get("NVIDIA_DISABLE_REQUIRE", "").lower() in ("1", "true")
    needs = [text for name, text in variables.items() if re.fullmatch(r"NVIDIA_REQUIRE_(?!JETPACK)\w+", name)]
    if "NVIDIA_REQUIRE_CUDA" not in variables and (version := re.match(r"\d+\.\d+", variables.get("CUDA_VERSION", ""))):
        needs.append(f"cuda>={version[0]}")
    facts = ImageFacts(
        name=str(request.image),
        installer=next((name for name, path in installers.items() if system.exists(path)), None),
        has_uv=bool(system.which("uv")),
        host_needs=() if is_waived else tuple(needs),
        has_cuda_compat=bool(system.glob("/usr/local/cuda/compat", "libcuda.so.*.*")),
        doubt=doubt,
        history=dict(_history(snapshot, image.layers)) if image.layers else {},
    )
    return replace(snapshot, image=facts)


def _home(system: System, user: str) -> str:
    """An engine sets HOME, where `pip install --user` puts packages, from the image's list of users."""
    for fields in (line.split(":") for line in (system.text("/etc/passwd") or "").splitlines()):
        if len(fields) > 5 and (user or "0") in (fields[0], fields[2]):
            return fields[5]
    return "/" if user not in ("", "0", "root") else "/root"


def _with_program(image: Image, launch: Optional[Launch], request: Request) -> Snapshot:
    if request.program or not image.config.command:
        return collect_from(image.system, request)
    why = "its command starts no Python program that can be told"
    program = Snapshot()
    if launch and (launch.script or launch.module):
        try:
            asked = replace(request, script=launch.script, module=launch.module, args=launch.args)
            program = collect_from(image.system, asked)
            if launch.settings:
                first = collect_from(image.system, replace(request, script=launch.settings))
                program = replace(program, faults=(*first.faults, *program.faults))
            if _is_application(image.system, launch):
                return program
            why = f"{program.script} is an installed tool, which may start code that its arguments or settings name"
        except InputError as error:  # A fault in the other arguments is raised again below.
            why = f"{error}; it may be mounted"
    snapshot = collect_from(image.system, request)
    skipped = Skipped("the image's program", f"{why}; all its packages were checked", asked=True)
    found, models = (*program.faults, *snapshot.faults), program.models or snapshot.models
    snapshot = replace(snapshot, coverage=program.coverage and replace(program.coverage, modules=(), uses=()))
    return replace(snapshot, faults=found, models=models, skipped=(*snapshot.skipped, *program.skipped, skipped))


def _is_application(system: System, launch: Launch) -> bool:
    """False for a console script or an installed module, such as celery, which may be only the launcher of one."""
    if launch.script:
        return launch.script.endswith(".py") or os.path.basename(os.path.dirname(launch.script)) != "bin"
    top = (launch.module or "").partition(".")[0]
    folders = (launch.folder, *filter(None, (system.getenv("PYTHONPATH") or "").split(":")))
    return any(system.exists(system.abspath(f"{folder}/{top}{end}")) for folder in folders for end in ("", ".py"))


def _dead_interpreter(system: System, launch: Launch) -> faults.Fault:
    target = system.realpath(launch.python) if os.path.dirname(launch.python) else launch.python
    symptom = f"exec {launch.named_by or launch.python}: no such file or directory"
    return faults.Fault(faults.MissingInterpreter(File(launch.python), symptom, target), arguments=(launch.python,))


def _history(snapshot: Snapshot, layers: Layers) -> Iterator[tuple[str, str]]:
    """For each fault's file, the layer that brought it and any that removed what it needs."""
    for fault in snapshot.faults:
        cause, lines = fault.cause, []
        wanted = [cause.wanted[0]] if isinstance(cause, faults.MissingLibrary) else []
        if isinstance(cause, faults.MissingModule):
            wanted += [cause.name.replace(".", "/") + end for end in ("/__init__.py", ".py")]
        wanted += [cause.needer.path] if isinstance(cause, faults.MissingFile) else []
        if removed := next(filter(None, map(layers.remover, wanted)), None):
            lines.append(f"{removed[1]} removed {removed[0]}")
        files = (each.path for each in (cause.needer, fault.provider) if each)
        lines += (f"{layer} brought {os.path.basename(path)}" for path in files if (layer := layers.bringer(path)))
        yield cause.needer.path, "; ".join(lines)


def in_image(claim: Claim, image: ImageFacts) -> Claim:
    history = filter(None, (image.history.get(fault.needer.path) for fault in claim.faults))
    for cause in (fault.cause for fault in claim.faults):
        name = cause.wanted[0] if isinstance(cause, faults.MissingLibrary) and not cause.provider else ""
        name = cause.name if isinstance(cause, faults.MissingProgram) else name
        if image.installer and (package := system_package(name, image.installer)):
            (lines,) = rows("system_packages", "dockerfile_lines", dict[str, str])
            claim = claim.changed(fixes=(Fix(lines[image.installer].format(package)),))
    if claim.finding.severity == "error" and (doubt := _doubt(claim, image)):
        claim = claim.changed(severity="warning").with_evidence(doubt)
    return claim.changed(evidence=(*history, *claim.finding.evidence))


def _doubt(claim: Claim, image: ImageFacts) -> Optional[str]:
    """Why the fault may be gone when the container runs."""
    if "nvidia-container-cli" in (claim.finding.symptom or ""):  # Then nothing in the image starts.
        return None
    if claim.finding.rule == "driver-too-old":
        return "on a data-centre card, the image's cuda-compat may make up for it" if image.has_cuda_compat else None
    return image.doubt and f"this is not certain, since the image's command {image.doubt}"
