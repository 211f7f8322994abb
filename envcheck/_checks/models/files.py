"""A model that no runtime can load here: it is damaged, or lacks its weights."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Union

from envcheck._report import Claim, Finding, Fix, Skipped, some
from envcheck._rules import mapping, phrased
from envcheck._snapshot import Model, Snapshot, WeightFile

_AGAIN = Fix("download or copy the model again, and compare its size or checksum with the original's")
_LFS_PULL = Fix("install Git LFS and run `git lfs pull` in the repository")


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Union[Claim, Skipped]]:
    for model in snapshot.models:
        if model.unread:
            required = model.format in ("onnx", "tflite")
            yield Skipped(f"the content of {model.path}", model.unread, required, asked=True)
        for finding in (*_damage(model), *_external_data(model)):
            severity = finding.severity if model.is_surely_loaded else "warning"
            yield Claim(replace(finding, severity=severity, location=model.loaded_at), asked=True)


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
