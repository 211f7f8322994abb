"""An ONNX model's IR version, opsets, operators and external data against the installed runtime."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Optional, Union

from envcheck._record import Record
from envcheck._report import Claim, Finding, Fix, Severity, Skipped
from envcheck._report.wording import some
from envcheck._rules.families import members
from envcheck._rules.tables import mapping, rows, sources
from envcheck._rules.versions import is_release, release, satisfies
from envcheck._snapshot import Snapshot
from envcheck._snapshot.models import Model
from envcheck._snapshot.packages import Package

_IR = "IR version"
_MICROSOFT = "com.microsoft"
_UNREGISTERED = "{}:{}(-1) is not a registered function/op"
_UNRELEASED = "ONNX Runtime only *guarantees* support for models stamped with official released onnx opset versions"


class Limits(Record):
    """A row of constraints/tables/onnx.toml."""

    release: str
    ir: int
    opset: int
    ml: Optional[int] = None

    def exceeded(self, model: Model) -> dict[str, tuple[int, int]]:
        """Each stamp that is too high, with the model's value and the limit."""
        pairs = {
            _IR: (model.ir_version, self.ir),
            "opset": (model.opsets.get("ai.onnx"), self.opset),
            "ai.onnx.ml opset": (model.opsets.get("ai.onnx.ml"), self.ml),
            **{f"{domain} opset": (model.opsets.get(domain), self.opset) for domain in rows("onnx", "paired", str)},
            **{f"{domain} opset": (model.opsets.get(domain), 1) for domain in rows("onnx", "single", str)},
        }
        return {name: (used, limit) for name, (used, limit) in pairs.items() if used and limit and used > limit}


class Confined(Record):
    place: str
    releases: str
    fixed: str


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Union[Claim, Skipped]]:
    for model in snapshot.models:
        if model.format != "onnx" or model.ir_version is None:
            continue
        what = f"the IR version and opsets of {model.path}"
        if runtimes := members(snapshot, "onnxruntime"):
            # Variants overwrite each other, and the newest is the least likely to refuse.
            runtime = max(runtimes, key=lambda each: release(each.version))
            results = (*_stamps(snapshot, model, runtime, what), *_contrib(model, runtime), *_confined(model, runtime))
            for result in (*results, *_unregistered(snapshot, model, runtime)):
                yield result if isinstance(result, Skipped) else Claim(result, runtime.name, asked=True)
        else:
            others = any(members(snapshot, name) for name in rows("onnx", "other_runtimes", str))
            has_runtime = others or snapshot.binaries or snapshot.project
            yield Skipped(what, "onnxruntime is not installed", required=not has_runtime)


def _refusal(rule: str, certain: bool, message: str, subjects: tuple[str, ...], symptom: str, *fixes: Fix) -> Finding:
    severity: Severity = "error" if certain else "warning"
    return Finding(rule, severity, message, subjects, symptom=symptom, fixes=fixes, sources=sources("onnx"))


def _stamps(snapshot: Snapshot, model: Model, runtime: Package, what: str) -> Iterator[Union[Finding, Skipped]]:
    table = rows("onnx", "onnxruntime", Limits)
    series = release(runtime.version)[:2]
    row = next((row for row in reversed(table) if release(row.release) <= series), None)
    exceeded = row.exceeded(model) if row else {}
    if row and not exceeded:
        return  # No release has lowered a limit.
    if row is None or series > release(table[-1].release):
        known = f"{table[0].release} to {table[-1].release}"
        yield Skipped(what, f"the limits of {runtime} are unknown; envcheck knows releases {known}", bool(exceeded))
        return
    overridden = _IR not in exceeded and snapshot.env.get("ALLOW_RELEASED_ONNX_OPSET_ONLY") == "0"
    used, limits = (" and ".join(f"{name} {pair[side]}" for name, pair in exceeded.items()) for side in (0, 1))
    enough = next((each for each in table if not each.exceeded(model) and release(each.release) > series), None)
    upgrade = [Fix(install=(f"{runtime.name}>={enough.release}",))] if enough else []
    fixes = (*upgrade, Fix(f"export the model again with {limits}"))
    certain = is_release(runtime.version) and not overridden
    message = f"{model.path} has {used}, but {runtime} reads up to {limits}"
    symptom = f"Unsupported model IR version: {model.ir_version}" if _IR in exceeded else _UNRELEASED
    yield _refusal("model-too-new", certain, message, (model.path, runtime.name), symptom, *fixes)


def _contrib(model: Model, runtime: Package) -> Iterator[Finding]:
    used, series = model.custom_operators.get(_MICROSOFT, ()), release(runtime.version)[:2]
    added = mapping("onnx", "contrib", tuple[str, ...])
    later = (version for version in added if series and release(version)[:2] > series)
    lacking = {name: version for version in later for name in added[version] if name in used}
    if not lacking:
        return
    enough = max(lacking.values(), key=release)
    certain = is_release(runtime.version) and runtime.name not in rows("onnx", "extended", str)
    message = f"{model.path} uses {some(lacking)} of {_MICROSOFT}, which {runtime} lacks"
    symptom = _UNREGISTERED.format(_MICROSOFT, next(iter(lacking)))
    fixes = (Fix(install=(f"{runtime.name}>={enough}",)), Fix(f"optimise the original model with {runtime}"))
    yield _refusal("model-too-new", certain, message, (model.path, runtime.name), symptom, *fixes)


def _confined(model: Model, runtime: Package) -> Iterator[Finding]:
    for row in rows("onnx", "confined", Confined):
        names = [file.location for file in model.weight_files if file.used and file.place == row.place]
        if names and satisfies(runtime.version, row.releases):
            other_release = Fix(install=(runtime.name + row.fixed,))
            copy = Fix("keep the data in the model's folder as plain files, not links, under relative names")
            escape = f"{some(names)} leads out of the model's folder"
            message = f"{runtime} refuses the external data of {model.path}: {escape}"
            certain, subjects = is_release(runtime.version), (model.path, *names[:3], runtime.name)
            symptom = "External data path validation failed for initializer"
            yield _refusal("missing-model-data", certain, message, subjects, symptom, copy, other_release)


def _unregistered(snapshot: Snapshot, model: Model, runtime: Package) -> Iterator[Finding]:
    """Never an error, since the program may register a library of its own."""
    for domain, names in model.custom_operators.items():
        provider = mapping("onnx", "providers", str).get(domain)
        if not provider and any(fnmatchcase(domain, pattern) for pattern in rows("onnx", "own_domains", str)):
            continue
        install = [Fix("then register its library with the session", install=(provider,))] if provider else []
        fixes = (*install, Fix("pass the library that defines them to SessionOptions.register_custom_ops_library"))
        severity: Severity = "note" if provider in snapshot.by_name or snapshot.binaries else "warning"
        message = f"{model.path} uses {some(names)} of the custom domain {domain}, which {runtime} does not define"
        symptom = _UNREGISTERED.format(domain, names[0])
        yield Finding("custom-operator", severity, message, (model.path, runtime.name), symptom=symptom, fixes=fixes)
