"""What a report says was judged: the lines at its head, and the stack in layers."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Optional

from envcheck._checks.faults import declared
from envcheck._checks.gpu.cards import card_labels
from envcheck._checks.gpu.code import gpu_grid
from envcheck._pipeline.own_sources import from_own_sources
from envcheck._report import Claim, Finding, Report, Skipped, count, some
from envcheck._report.commands import FILE, RUN
from envcheck._report.contents import Layer, Part
from envcheck._rules import in_stack, mapping
from envcheck._snapshot import Package, Snapshot

_MOST_PACKAGES = 8
_MOST_FILES = 4
_LIBRARY = re.compile(r"\.(so|dll|dylib)\b", re.I)
_PACKAGE_LAYERS = 4


def report_on(facts: Sequence[Snapshot], claims: Sequence[Claim], skipped: tuple[Skipped, ...], strict: bool) -> Report:
    """Every command's findings pass here."""
    claims = from_own_sources(claims, [package for each in facts for package in each.packages + each.locked])
    first, findings = facts[0], tuple(claim.finding for claim in claims)
    involved = {name for finding in findings if finding.severity != "note" for name in finding.subjects}
    stack = [package for package in first.packages if in_stack(package.name)]
    stack.sort(key=lambda package: (package.variant is None, package.name not in involved))
    more = [f"{len(stack) - _MOST_PACKAGES} more"] if len(stack) > _MOST_PACKAGES else []
    places = (package.declared_at for each in facts for package in each.packages)
    lines = {
        "files": some((place.file for place in places if place), _MOST_FILES),
        "image": first.image.name if first.image else "",
        "python": _python(first),
        "stack": _joined([*map(build_label, stack[:_MOST_PACKAGES]), *more]),
        "target" if first.target else "machine": "; ".join(filter(None, dict.fromkeys(map(_machine, facts)))),
    }
    installer = _installer(first, involved)
    aliases = dict(mapping("locks", "conda_name", str)) if installer == "conda" else {}
    own_names = {each.name: each.conda_name for each in first.packages if each.conda_name}
    return Report(
        findings,
        skipped,
        {label: line for label, line in lines.items() if line},
        strict,
        _claims=tuple(claims),
        _versions={p.name: p.version for p in first.packages if p.version and (p.name in involved or in_stack(p.name))},
        _gpu_grid=gpu_grid(first) if len(facts) == 1 else (),
        _installer=installer,
        _conda_names=aliases | own_names if installer in ("conda", FILE) else {},
        _python=first.python.executable or "python",
        _host=first.host or "",
        _layers=layers_of(first, findings),
    )


def _installer(snapshot: Snapshot, involved: set[str]) -> str:
    if snapshot.origin == "lock":
        return FILE
    if snapshot.image:
        return RUN + ("uv" if "pip" not in snapshot.by_name and snapshot.image.has_uv else "pip")
    if {package.installer for package in snapshot.packages if package.name in involved} == {"conda"}:
        return "conda"
    has_pip = "pip" in snapshot.by_name or snapshot.origin != "machine"
    return "uv" if not has_pip and any(package.installer == "uv" for package in snapshot.packages) else "pip"


def _python(snapshot: Snapshot) -> str:
    python = snapshot.python
    where = " in ".join(filter(None, [python.version, python.prefix]))
    # In a lock, each file and extra has its own count.
    if snapshot.origin == "lock" or not (snapshot.packages or python.prefix):
        return where
    return f"{where or 'version unknown'}, {count(len(snapshot.packages), 'package')}"


def _machine(snapshot: Snapshot) -> str:
    system, driver = snapshot.os, snapshot.driver
    host = "WSL" if system.wsl else "container" if system.container else None
    libc = f"glibc {system.glibc}" if system.glibc else system.libc
    gpus = [*card_labels(snapshot), driver.version and f"driver {driver.version}"]
    return _joined([snapshot.target, system.distribution or system.name, host, snapshot.cpu.arch, libc, *gpus])


def _joined(parts: Iterable[Optional[str]]) -> str:
    return ", ".join(filter(None, parts))


def build_label(package: Package) -> str:
    build = {"cuda": f"CUDA {package.cuda or ''}", "rocm": f"ROCm {package.rocm or ''}", "cpu": "CPU", "xpu": "XPU"}
    return f"{package} ({build[package.variant].strip()})" if package.variant else str(package)


def layers_of(snapshot: Snapshot, findings: Sequence[Finding]) -> tuple[Layer, ...]:
    subjects = dict.fromkeys(name for finding in findings if finding.severity != "note" for name in finding.subjects)
    packages = [package for package in snapshot.packages if package.name in subjects or in_stack(package.name)]
    files = [snapshot.script, *snapshot.binaries, *(model.path for model in snapshot.models)]
    files.append(snapshot.project.path if snapshot.project else None)
    program = [Part(os.path.basename(path) or path, (path, os.path.basename(path))) for path in files if path]
    machine = _machine_layer(snapshot)
    drawn = {name for parts in (program, *machine.values()) for part in parts for name in part.names}
    others = [Part(name, (name,)) for name in subjects if name not in drawn and name not in snapshot.by_name]
    machine["system"] += [part for part in others if _LIBRARY.search(part.label)]
    for layer, name in (("driver", "driver"), ("hardware", "gpu")):
        machine[layer] += [part for part in others if part.label == name]
    placed = {part for parts in machine.values() for part in parts}
    rows = [
        ("program", program),
        *(("packages", parts) for parts in _by_height(snapshot, packages)),
        ("needed", [part for part in others if part not in placed]),
        *machine.items(),
    ]
    return tuple(Layer(name, tuple(parts)) for name, parts in rows if parts)


def _by_height(snapshot: Snapshot, packages: list[Package]) -> Iterator[list[Part]]:
    """A package lies above those that it imports or requires. A walk that a fault cut short shows only some."""
    owners = {module: package.name for package in packages for module in package.modules}
    heights = {package.name: 0 for package in packages}
    needs = {}
    for package in packages:
        imported = {owners.get(need) for module in package.modules for need in snapshot.imports.get(module, ())}
        needs[package.name] = (heights.keys() & {*imported, *declared(package)}) - {package.name}
    for _ in range(_PACKAGE_LAYERS - 1):
        heights = {name: max((heights[need] + 1 for need in needs[name]), default=0) for name in heights}
    for height in reversed(range(_PACKAGE_LAYERS)):
        yield [Part(build_label(package), (package.name,)) for package in packages if heights[package.name] == height]


def _machine_layer(snapshot: Snapshot) -> dict[str, list[Part]]:
    python, system, driver, cpu = snapshot.python, snapshot.os, snapshot.driver, snapshot.cpu
    memory = snapshot.memory.limit or snapshot.memory.total
    layers: dict[str, list[tuple[Optional[str], ...]]] = {
        "interpreter": [(python.version and f"Python {python.version}", "python")],
        "system": [
            (system.distribution or system.name, "os"),
            (f"glibc {system.glibc}" if system.glibc else system.libc, "glibc", "libc.so.6"),
        ],
        "driver": [(driver.version and f"NVIDIA {driver.version}", "driver")],
        "hardware": [
            (", ".join(filter(None, [cpu.arch, cpu.name])), "cpu"),
            (f"{memory / 2**30:.3g} GiB" if memory else None, "memory"),
            *((card, "gpu") for card in card_labels(snapshot)),
        ],
    }
    return {
        layer: [Part(label, tuple(filter(None, names))) for label, *names in parts if label]
        for layer, parts in layers.items()
    }
