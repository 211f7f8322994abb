"""A TFLite model's operator versions and convolutions against the installed runtimes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Optional, Union

from envcheck._checks.models.memory import GIB, address_space, amount, memory_at_hand
from envcheck._record import Record
from envcheck._report import SEVERITIES, Claim, Finding, Fix, Severity, Skipped, some
from envcheck._rules import is_release, mapping, members, phrased, release, rows, satisfies
from envcheck._snapshot import Convolution, Model, Package, Snapshot

_INT_LIMIT = 1 << 31


class Runtime(Record):
    """A row of constraints/tables/tflite.toml."""

    family: str
    releases: str  # The key of its releases in the table.
    measured: str
    convolution: Severity
    custom: tuple[str, ...] = ()

    @property
    def changes(self) -> Mapping[str, dict[str, int]]:
        """By release, oldest first, the operators whose highest version changed."""
        return mapping("tflite", self.releases, dict[str, int])

    def highest(self, version: tuple[int, ...]) -> dict[str, int]:
        """The highest version of each operator. A release older than the table has at most its first row's."""
        first, *later = self.changes
        earlier = (each for each in later if release(each) <= version)
        return {name: number for each in (first, *earlier) for name, number in self.changes[each].items()}

    def first_to_run(self, model: Model) -> Optional[str]:
        known = (name for name in self.changes if satisfies(name, self.measured))
        return next((name for name in known if not _lacking(model, self.highest(release(name)))), None)


Installed = list[tuple[Runtime, Package]]


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Union[Claim, Skipped]]:
    for model in snapshot.models:
        if model.format != "tflite" or model.operators is None:
            continue
        table = rows("tflite", "runtime", Runtime)
        installed = [(runtime, package) for runtime in table for package in members(snapshot, runtime.family)]
        for judge in (_operators, _custom, _convolutions):
            for result in judge(snapshot, model, installed):
                yield result if isinstance(result, Skipped) else Claim(result, asked=True)


def _lacking(model: Model, highest: dict[str, int]) -> dict[str, int]:
    return {name: version for name, version in model.operator_versions.items() if version > highest.get(name, 0)}


def _operators(snapshot: Snapshot, model: Model, installed: Installed) -> Iterator[Union[Finding, Skipped]]:
    what = f"the operator versions of {model.path}"
    if not installed:
        yield Skipped(what, "no TFLite runtime is installed", required=not (snapshot.binaries or snapshot.project))
        return
    refusals = []
    for runtime, package in installed:
        version = (*release(package.version), 0, 0)[:3]
        highest = runtime.highest(version)
        lacking = _lacking(model, highest)
        unnamed = set(lacking).isdisjoint(rows("tflite", "operators", str))
        if lacking and (not satisfies(package.version, runtime.measured) or unnamed):
            yield Skipped(what, f"envcheck's table cannot tell whether {package} has {some(lacking)}", required=True)
        elif lacking:
            refusals.append((package, highest))
        elif version < min(map(release, runtime.changes)):
            yield Skipped(what, f"{package} is older than envcheck's table")
    for package, highest in refusals:
        # With several runtimes, the program may use one that works.
        certain = len(refusals) == len(installed) and is_release(package.version)
        yield _too_new(model, package, highest, "error" if certain else "warning")


def _custom(snapshot: Snapshot, model: Model, installed: Installed) -> Iterator[Finding]:
    """Never an error, since the program may load a delegate that defines them."""
    known = [*rows("tflite", "custom", str), *(pattern for runtime, _ in installed for pattern in runtime.custom)]
    custom = (name for name in model.operators or () if name not in model.operator_versions)
    lacking = [name for name in custom if not any(fnmatchcase(name, pattern) for pattern in known)]
    if lacking and installed:
        package, key = installed[0][1], "flex-operator" if lacking[0].startswith("Flex") else "custom-operator"
        finding = phrased(key, path=model.path, some=some(lacking), first=lacking[0], who=package, name=package.name)
        yield replace(finding, severity="note") if snapshot.binaries else finding


def _too_new(model: Model, package: Package, highest: dict[str, int], severity: Severity) -> Finding:
    first = {runtime.family: runtime.first_to_run(model) for runtime in rows("tflite", "runtime", Runtime)}
    newer = [
        Fix("" if family == package.name else f"take Interpreter from {family}", install=(f"{family}>={version}",))
        for family, version in sorted(first.items(), key=lambda item: item[0] != package.name)
        if version
    ]
    fixes = (*newer[:1], Fix("convert the model with a TensorFlow no newer than the runtime"))
    lacking = _lacking(model, highest)
    needs = some(f"{name} version {number}" for name, number in lacking.items())
    message, subjects = f"{model.path} needs {needs}, which {package} lacks", (model.path, package.name)
    symptom = "Didn't find op for builtin opcode '{}' version '{}'".format(*next(iter(lacking.items())))
    evidence = tuple(f"{package} has {name} up to version {highest[name]}" for name in lacking if name in highest)
    return Finding("model-too-new", severity, message, subjects, symptom=symptom, evidence=evidence, fixes=fixes)


def _convolutions(snapshot: Snapshot, model: Model, installed: Installed) -> Iterator[Finding]:
    # With several runtimes, the program may use one that works; with none, a C++ one of unknown version.
    verdicts = {runtime.convolution for runtime, _ in installed}
    gravest = verdicts.pop() if len(verdicts) == 1 else "warning"
    subjects = (model.path, *(package.name for _, package in installed))
    findings = []
    for convolution in model.convolutions:
        if fault := _fault(snapshot, convolution, installed):
            severity, problem, fix = fault
            # XNNPACK may take a float or fully quantised convolution, and needs no such buffer.
            certain = convolution.kind == "hybrid" and convolution.main
            severity = max(severity, gravest, "error" if certain else "warning", key=SEVERITIES.index)
            sizes = {key: f"{getattr(convolution, key):,}" for key in ("patch", "positions") if not convolution.dynamic}
            finding = phrased("large-convolution", path=model.path, problem=problem, kind=convolution.kind, **sizes)
            findings.append(replace(finding, severity=severity, subjects=subjects, fixes=(*finding.fixes, *fix)))
    yield from sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))[:1]


def _fault(snapshot: Snapshot, conv: Convolution, installed: Installed) -> Optional[tuple[Severity, str, list[Fix]]]:
    tags = [tag for _, package in installed for tag in package.tags or ()]
    space, space_name = address_space(snapshot, 32 if any(tag.endswith(("v6l", "v7l", "i686")) for tag in tags) else 64)
    memory, memory_name = memory_at_hand(snapshot)
    # On ARM, the matrix library packs a second copy of the buffer.
    copies = 2 if (snapshot.cpu.arch or "").startswith(("arm", "aarch64")) else 1
    elements, position_size = conv.positions * conv.patch, conv.patch * conv.element_size * copies
    need = conv.positions * position_size + conv.tensor_size
    if conv.dynamic:
        most = min(_INT_LIMIT // conv.patch, *(room // position_size for room in (space, memory, 1 << 63) if room))
        return "note", f"has a dynamic shape; its im2col buffer fits up to {most:,} output positions here", []
    if elements > _INT_LIMIT:
        delegate = [] if space else [Fix("take Interpreter from ai-edge-litert", install=("ai-edge-litert",))]
        return "error", f"needs an im2col buffer of {elements:,} elements, which overflows a 32-bit index", delegate
    needs = f"needs {amount(need)} with its im2col buffer"
    if space and need > space:
        larger = "raise the limit" if space == snapshot.memory.address_space else "use a 64-bit system"
        return "error", f"{needs}, more than {space_name} ({amount(space)})", [Fix(larger)]
    if space == 4 * GIB and need > 3 * GIB:
        return "warning", f"{needs}, nearly all of {space_name}", []
    if memory and need > memory:
        return "warning", f"{needs}, more than {memory_name} ({amount(memory)})", []
    return None
