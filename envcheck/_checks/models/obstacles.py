"""A model that cannot be loaded here: it is damaged, lacks its weights, or needs what this environment lacks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Union

from envcheck._checks.faults import upgrade
from envcheck._checks.gpu.cards import label, lists_all_cards, visible_cards
from envcheck._checks.gpu.driver import cards_for
from envcheck._report import Claim, Finding, Fix, Severity, Skipped, some
from envcheck._rules import dotted, is_release, mapping, members, phrased, release, satisfies
from envcheck._rules.suppliers import distribution_for
from envcheck._snapshot import Model, Obstacle, Snapshot, WeightFile

AVOIDABLE = "the program that loads it can avoid this; name the program to settle it"
_AGAIN = Fix("download or copy the model again, and compare its size or checksum with the original's")
_LFS_PULL = Fix("install Git LFS and run `git lfs pull` in the repository")
_SILENT = "it loads without an error, and then gives wrong results"


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Union[Claim, Skipped]]:
    for model in snapshot.models:
        if model.unread:
            yield Skipped(f"the content of {model.path}", model.unread, model.format in ("onnx", "tflite"), asked=True)
        for finding in (*_damage(model), *_external_data(model)):
            yield claim_about(model, finding)
        for obstacle in (*model.obstacles, *_absent_gpu(snapshot, model)):
            cards = visible_cards(snapshot)
            if obstacle.cards and not (cards and all(satisfies(each.capability, obstacle.cards) for each in cards)):
                continue
            word = _absent_module if obstacle.module else _unsupported if obstacle.cards is None else _beyond_cards
            rule, message, subjects, fixes = word(obstacle, model, snapshot)
            if obstacle.advice or obstacle.unless_keyword:
                fixes.append(Fix(obstacle.advice or f"load it with {obstacle.unless_keyword}"))
            depends = (obstacle.unless_keyword or obstacle.unless_words) and not (obstacle.is_sure or model.loaded_at)
            severity: Severity = "error" if obstacle.is_sure else "warning"
            evidence = (*[_SILENT] * obstacle.is_silent, *[AVOIDABLE] * bool(depends))
            finding = Finding(rule, severity, message, (model.path, *subjects), symptom=obstacle.symptom)
            yield claim_about(model, replace(finding, evidence=evidence, fixes=tuple(fixes)))


def claim_about(model: Model, finding: Finding) -> Claim:
    severity = "warning" if finding.severity == "error" and not model.is_surely_loaded else finding.severity
    return Claim(replace(finding, severity=severity, location=model.loaded_at), asked=True)


def _absent_module(obstacle: Obstacle, model: Model, _: Snapshot) -> tuple[str, str, list[str], list[Fix]]:
    package = distribution_for(obstacle.module or "")
    message = f"{model.path} needs the module {obstacle.module}, which is not installed, for {obstacle.need}"
    fix = Fix(install=(package,)) if package else Fix(f"put {obstacle.module} on the path of the program that loads it")
    return "missing-module", message, [package or obstacle.module or ""], [fix]


def _beyond_cards(obstacle: Obstacle, model: Model, snapshot: Snapshot) -> tuple[str, str, list[str], list[Fix]]:
    cards, package = some(map(label, visible_cards(snapshot))), snapshot.by_name.get(obstacle.package or "")
    where = f"on the {cards}" if cards else "without a GPU; to judge it for another machine, give --target"
    message = f"{model.path} needs {obstacle.need}, which {package or obstacle.package} refuses {where}"
    fixes = [] if obstacle.advice else [Fix("use a card that supports it, or the model in another number format")]
    return "gpu-feature" if cards else "no-gpu", message, [obstacle.package or "", "gpu"], fixes


def _unsupported(obstacle: Obstacle, model: Model, snapshot: Snapshot) -> tuple[str, str, list[str], list[Fix]]:
    name, message = obstacle.package, f"{model.path} needs {obstacle.need}"
    if name == "python":
        fix = Fix(f"use Python {obstacle.works_in}" if obstacle.works_in else "use the Python that saved it")
        return "unsupported-model", f"{message}, and this is Python {snapshot.python.version}", [name], [fix]
    package = next(iter(members(snapshot, name or "")), snapshot.by_name.get(name or ""))
    if package is None:
        return "unsupported-model", message, [], []
    message += f", which {package} does not support" if ", which" not in message else f"; {package} is installed"
    writer = model.saved_by.get(name or "", "")
    fixes = [Fix(install=(package.name + obstacle.works_in,))] if obstacle.works_in else []
    if release(writer) and release(writer) != release(package.version):
        message += f"; it was saved by {name} {writer}"
        is_newer = release(writer) > release(package.version)
        # A config works with later releases, and a pickle only with its own.
        bound = ">=" if is_newer and model.format == "folder" else "=="
        wanted = writer if is_release(writer) and bound == "==" else dotted(release(writer))
        fixes += [Fix(install=(f"{package.name}{bound}{wanted}",))] if is_newer or not obstacle.is_too_old else []
    has_way_out = obstacle.advice or obstacle.unless_keyword
    if not fixes and (obstacle.is_too_old or not has_way_out):
        fixes = upgrade(package) if obstacle.is_too_old else [Fix(f"install the {package.name} that saved it")]
    fixes += [] if has_way_out or obstacle.is_too_old else [Fix(f"save it again with {package}")]
    return "unsupported-model", message, [package.name], fixes


def _absent_gpu(snapshot: Snapshot, model: Model) -> Iterator[Obstacle]:
    torch, cards = snapshot.by_name.get("torch"), cards_for(snapshot, "torch")
    has_none = snapshot.gpu is not None and not (cards or any(card.gfx for card in snapshot.gpu))
    for device in model.devices:
        kind, _, index = device.partition(":")
        symptom = "RuntimeError: Attempting to deserialize object on a CUDA device"
        if kind == "cuda" and (has_none or (torch and torch.variant == "cpu")):
            need = f"CUDA, since its tensors were saved from {device}, and no GPU can be used"
        elif kind == "cuda" and index.isdecimal() and lists_all_cards(snapshot) and 0 < len(cards) <= int(index[:9]):
            need = f"the device {device}, from which its tensors were saved, and there is no such card"
            symptom = f"RuntimeError: Attempting to deserialize object on CUDA device {index}"
        elif kind == "mps" and snapshot.os.name not in (None, "macos"):
            need = "the device mps, since its tensors were saved on a Mac"
            symptom = "Storage device not recognized: mps"
        else:
            continue
        yield Obstacle(need, symptom=symptom, is_sure=model.loaded_at is not None, unless_keyword="map_location='cpu'")
        return


def _damage(model: Model) -> Iterator[Finding]:
    if damage := model.damage:
        state = mapping("wordings", "damage", str)[damage.kind]
        symptom = None if damage.kind == "empty" else mapping("model_features", "damage", str).get(model.format or "")
        fix = _LFS_PULL if damage.kind == "lfs-pointer" else _AGAIN
        yield replace(phrased("damaged-model", fix, path=model.path, state=state, proof=damage.proof), symptom=symptom)


def _external_data(model: Model) -> Iterator[Finding]:
    bad = [file for file in model.weight_files if file.size is None or file.lfs_pointer or file.size < file.needed]
    if not bad:
        return
    bad.sort(key=lambda file: not file.used)
    part = "its external data" if model.format == "onnx" else "its weights"
    finding = phrased("missing-model-data", path=model.path, part=part, files=some(file.location for file in bad))
    finding = replace(finding, fixes=(_LFS_PULL,)) if bad[0].lfs_pointer else finding
    subjects = (model.path, *(file.location for file in bad[:3]))
    evidence = tuple(f"{file.location} {_state(file)}" for file in bad[:3])
    # onnxruntime drops unused weights unread; onnx.load reads them.
    yield replace(finding, severity="error" if bad[0].used else "warning", subjects=subjects, evidence=evidence)


def _state(file: WeightFile) -> str:
    if file.size is None:
        return "is not a readable file in the model's folder"
    if file.lfs_pointer:
        return "is a Git LFS pointer"
    return f"is truncated: it has {file.size:,} bytes of at least {file.needed:,}"
