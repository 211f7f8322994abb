"""Pure functions from a snapshot to claims, grouped by subject.

A module listed here words faults, or has a function `check(snapshot, require)` that yields `Claim`s, and
`Skipped` for what it could not judge. `require` has the platforms that must work, and the framework if only one must.
The ids that it reports are described in constraints/checks/.
"""

import importlib
from collections.abc import Iterable, Iterator
from typing import Union

from envcheck._checks.faults import claim_for, word
from envcheck._report import Claim, Skipped
from envcheck._rules.evaluate import evaluate
from envcheck._rules.files import Rule
from envcheck._snapshot import Snapshot

# Importing the checks is much of a short run, so one that judges a single field of the snapshot names that field, and
# is imported only when the field holds something.
_CHECKS = {
    **dict.fromkeys(("native.binaries", "python.calls", "python.imports", "native.links"), "faults"),
    **dict.fromkeys(("versions", "python.files")),
    **dict.fromkeys(("gpu.builds", "gpu.compiler", "gpu.code", "gpu.driver", "gpu.libraries")),
    **dict.fromkeys(("native.openmp", "native.platform")),
    **dict.fromkeys(("models.obstacles", "models.memory", "models.onnx", "models.tflite"), "models"),
    "gpu.demands": "coverage",
    "images": "image",
    "native.projects": "project",
}
# For a program, gpu.demands runs these for each framework that it would use the GPU with.
_OF_ANY_GPU_USE = ("gpu.code", "gpu.driver", "gpu.libraries")


def run_checks(snapshot: Snapshot, require: tuple[str, ...], rules: Iterable[Rule]) -> Iterator[Union[Claim, Skipped]]:
    for name, field in _CHECKS.items():
        if (field and not getattr(snapshot, field)) or (name in _OF_ANY_GPU_USE and snapshot.script and not require):
            continue
        try:
            module = importlib.import_module(f"{__name__}.{name}")
            worded = (each for each in snapshot.faults if word.dispatch(type(each.cause)).__module__ == module.__name__)
            yield from (claim_for(snapshot, fault) for fault in worded)
            yield from module.check(snapshot, require) if hasattr(module, "check") else ()
        except Exception as error:  # One check's fault must not hide the findings of the others.
            yield Skipped(name.replace(".", " ").replace("_", " "), f"a fault in envcheck: {error!r}", required=True)
    for rule in rules:
        yield from evaluate(rule, snapshot, require)
