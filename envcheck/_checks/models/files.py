"""A model that no runtime can load here: it is damaged, lacks its weights, or is larger than memory."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Optional, Union

from envcheck._checks.gpu.cards import visible_cards
from envcheck._report import Claim, Finding, Fix, Severity, Skipped
from envcheck._report.wording import count, some
from envcheck._rules.tables import mapping
from envcheck._rules.wordings import phrased
from envcheck._snapshot import Snapshot
from envcheck._snapshot.models import Model, WeightFile

GIB = 1 << 30
_PROTOBUF_LIMIT = 2 * GIB
_AGAIN = Fix("download or copy the model again, and compare its size or checksum with the original's")
_LFS_PULL = Fix("install Git LFS and run `git lfs pull` in the repository")
_PARSED_WHOLE = ("onnx", "caffe2", "protobuf")  # The other formats can be mapped, or loaded in parts.


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Union[Claim, Skipped]]:
    demands = snapshot.coverage.demands if snapshot.coverage else ()
    is_used = any(each.need.startswith("cuda") and each.certainty == "certain" for each in demands)
    for model in snapshot.models:
        if model.unread:
            required = model.format in ("onnx", "tflite")
            yield Skipped(f"the content of {model.path}", model.unread, required, asked=True)
        on_gpu = _too_large_for_gpus(snapshot, model) if "cuda" in require or is_used else ()
        too_large = () if model.damage else (*_too_large(snapshot, model), *on_gpu)
        for finding in (*_damage(model), *_external_data(model), *too_large):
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
    copy = Fix("copy the whole of each data file along with the model, under the name that the model records")
    # onnxruntime drops unused weights unread; onnx.load reads them.
    severity: Severity = "error" if bad[0].used else "warning"
    message = f"{model.path} lacks {part} in {some(file.location for file in bad)}"
    subjects = (model.path, *(file.location for file in bad[:3]))
    evidence = tuple(f"{file.location} {_state(file)}" for file in bad[:3])
    fix = _LFS_PULL if bad[0].lfs_pointer else copy
    yield Finding("missing-model-data", severity, message, subjects, evidence=evidence, fixes=(fix,))


def _state(file: WeightFile) -> str:
    if file.size is None:
        return "is not a readable file in the model's folder"
    if file.lfs_pointer:
        return "is a Git LFS pointer"
    return f"is truncated: it has {file.size:,} bytes of at least {file.needed:,}"


def _too_large(snapshot: Snapshot, model: Model) -> Iterator[Finding]:
    if model.format == "onnx" and model.size >= _PROTOBUF_LIMIT:
        symptom = mapping("model_features", "damage", str)["onnx"]
        yield phrased("over-protobuf-limit", path=model.path, size=amount(model.size), symptom=symptom)
        return
    size = _loaded_size(model)
    memory = snapshot.memory
    space, space_name = address_space(snapshot)
    room, room_name = memory_at_hand(snapshot)
    severity: Severity = "warning"
    if space and size > space:
        room, room_name = space, space_name
        if model.size > space and model.format in (*_PARSED_WHOLE, "tflite"):
            severity = "error"
    elif not room or size <= room:
        return
    elif model.format in _PARSED_WHOLE and memory.swap is not None:
        severity = "error" if model.size > room + (memory.swap if room == memory.limit else 0) else "warning"
    fixes = (Fix("give the process more memory"), Fix("use a quantised or smaller model"))
    finding = _exceeds(model, f"{room_name} ({amount(room)})", "memory", "Killed, MemoryError or std::bad_alloc", fixes)
    yield replace(finding, severity=severity)


def _too_large_for_gpus(snapshot: Snapshot, model: Model) -> Iterator[Finding]:
    cards, size = visible_cards(snapshot), _loaded_size(model)
    room = sum(card.memory or 0 for card in cards)
    if cards and all(card.memory for card in cards) and size > room:
        limit = f"the memory of {count(len(cards), 'GPU')} ({amount(room)})"
        fix = Fix("use a quantised or smaller model, or keep some layers on the CPU")
        yield _exceeds(model, limit, "gpu", "CUDA out of memory", (fix,))


def _loaded_size(model: Model) -> int:
    return model.size + model.widened_by + sum(min(file.needed, file.size or 0) for file in model.weight_files)


def _exceeds(model: Model, limit: str, party: str, symptom: str, fixes: tuple[Fix, ...]) -> Finding:
    message = f"{model.path} takes {amount(_loaded_size(model))}, more than {limit}"
    finding = Finding("model-too-large", "warning", message, (model.path, party), symptom=symptom, fixes=fixes)
    if not model.widened_by:
        return finding
    widening = f"its {amount(model.size)} of weights are widened to float32 as they load"
    return replace(finding, evidence=(widening,), fixes=(Fix('load it with torch_dtype="auto"'), *fixes))


def memory_at_hand(snapshot: Snapshot) -> tuple[Optional[int], str]:
    memory = snapshot.memory
    machine = memory.total and memory.total + (memory.swap or 0)
    if memory.limit and (not machine or memory.limit < machine):
        return memory.limit, "the container's memory limit"
    return machine, "the machine's memory and swap" if memory.swap else "the machine's memory"


def address_space(snapshot: Snapshot, bits: Optional[int] = None) -> tuple[Optional[int], str]:
    """The most that the process can map. `bits` stands in for the interpreter's width where that is unknown."""
    arch = snapshot.cpu.arch or ""
    narrow_kernel = arch.startswith(("armv5", "armv6", "armv7"))
    limits = [(snapshot.memory.address_space, "the limit on the process's address space")]
    if narrow_kernel:
        limits.append((3 * GIB, f"what a 32-bit process can address on {arch}"))
    elif 32 in (snapshot.python.bits or bits, snapshot.cpu.bits) or arch in ("i686", "armv8l"):
        limits.append((4 * GIB, "what a 32-bit process can address"))
    return min(((size, name) for size, name in limits if size), default=(None, ""))


def amount(size: int) -> str:
    return f"{size / GIB:.2f} GiB" if size >= GIB else f"{size / (1 << 20):.1f} MiB"
