"""What a report says was judged: the lines at its head, and the stack in layers."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Optional

from envcheck._checks.faults import declared
from envcheck._checks.gpu.cards import card_labels
from envcheck._checks.gpu.code import gpu_grid
from envcheck._grouping import grouped
from envcheck._pipeline.own_sources import from_own_sources
from envcheck._report import FILE, RUN, Claim, Layer, Part, Report, Skipped, count, some
from envcheck._rules import in_stack, mapping
from envcheck._snapshot import Package, Snapshot

_MOST_PACKAGES = 8
_MOST_FILES = 4
_LIBRARY = re.compile(r"\.(so|dll|dylib)\b", re.I)
_PACKAGE_LAYERS = 4
_HOMES = {"driver": "driver", "gpu": "hardware"}  # The layer of each, if a finding names it and the machine has none.


def report_on(facts: Sequence[Snapshot], claims: Sequence[Claim], skipped: tuple[Skipped, ...], strict: bool) -> Report:
    """Every command's findings pass here."""
    claims = from_own_sources(claims, [package for each in facts for package in each.packages + each.locked])
    first, findings = facts[0], tuple(claim.finding for claim in claims)
    involved = dict.fromkeys(name for finding in findings if finding.severity != "note" for name in finding.subjects)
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
        _layers=_layers(first, involved),
    )


def _installer(snapshot: Snapshot, involved: Collection[str]) -> str:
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


def _layers(snapshot: Snapshot, involved: Collection[str]) -> tuple[Layer, ...]:
    packages = [package for package in snapshot.packages if package.name in involved or in_stack(package.name)]
    files = [snapshot.script, *snapshot.binaries, *(model.path for model in snapshot.models)]
    files.append(snapshot.project.path if snapshot.project else None)
    program = [Part(os.path.basename(path) or path, (path, os.path.basename(path))) for path in files if path]
    machine = _machine_parts(snapshot)
    drawn = {name for part in (*program, *(part for _, part in machine)) for name in part.names}
    others = [Part(name, (name,)) for name in involved if name not in drawn and name not in snapshot.by_name]
    homes = ("system" if _LIBRARY.search(part.label) else _HOMES.get(part.label, "needed") for part in others)
    lower = grouped([*machine, *zip(homes, others)])
    rows = [
        ("program", program),
        *(("packages", parts) for parts in _by_height(snapshot, packages)),
        *((name, lower.get(name, [])) for name in ("needed", "interpreter", "system", "driver", "hardware")),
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


def _machine_parts(snapshot: Snapshot) -> list[tuple[str, Part]]:
    """Each with the name of its layer."""
    python, system, driver, cpu = snapshot.python, snapshot.os, snapshot.driver, snapshot.cpu
    memory = snapshot.memory.limit or snapshot.memory.total
    parts = [
        ("interpreter", python.version and f"Python {python.version}", ("python",)),
        ("system", system.distribution or system.name, ("os",)),
        ("system", f"glibc {system.glibc}" if system.glibc else system.libc, ("glibc", "libc.so.6")),
        ("driver", driver.version and f"NVIDIA {driver.version}", ("driver",)),
        ("hardware", _joined([cpu.arch, cpu.name]), ("cpu",)),
        ("hardware", f"{memory / 2**30:.3g} GiB" if memory else None, ("memory",)),
        *(("hardware", card, ("gpu",)) for card in card_labels(snapshot)),
    ]
    return [(layer, Part(label, names)) for layer, label, names in parts if label]
