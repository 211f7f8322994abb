"""With an environment at hand, follows the program in the traceback, or reads the models that it was loading."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envcheck._errors import InputError
from envcheck._explain.matches import Frame
from envcheck._explain.scan import Scan
from envcheck._pipeline import collect
from envcheck._report import Claim
from envcheck._request import Request
from envcheck._rules import rows
from envcheck._snapshot import Snapshot
from envcheck._sources.logs.search import any_of

_MOST_PROGRAMS, _MOST_MODELS = 3, 12


def snapshots_to_try(request: Request, scan: Scan) -> Iterator[Snapshot]:
    """The narrowest first. The last is that of the whole environment."""
    own = (frame.path for frame in scan.frames if not frame.package and frame.path.endswith(".py"))
    named = [request.script] if request.script else []
    for path in list(dict.fromkeys([*named, *filter(os.path.isfile, own)]))[:_MOST_PROGRAMS]:
        with contextlib.suppress(*([] if path in named else [InputError])):
            yield collect(replace(request, script=path))
    whole = replace(request, script=None)
    with contextlib.suppress(*([] if request.models else [InputError])):
        yield collect(replace(whole, models=request.models or tuple(_models_nearby())))
        return
    yield collect(whole)


def _models_nearby() -> list[str]:
    """A traceback seldom shows the path that was being loaded, so each model in the working folder is a candidate."""
    with contextlib.suppress(OSError):
        names, marks = sorted(os.listdir()), rows("logs", "in_model_folder", str)
        folders = (name for name in names if any(os.path.isfile(os.path.join(name, each)) for each in marks))
        return [*filter(re.compile(any_of("model_files")).fullmatch, names), *folders][:_MOST_MODELS]
    return []


def proofs(claims: Sequence[Claim], snapshot: Snapshot, scan: Scan) -> list[Claim]:
    """Those that predict the very failure which the log shows."""
    about_models = [claim for claim in claims if is_about_model(claim, snapshot)]
    candidates = [claim for claim in claims if claim in about_models or any(fault.calls for fault in claim.faults)]
    by_text = [claim for claim in candidates if claim.finding.symptom and scan.shows(claim.finding.symptom)]
    by_text.sort(key=lambda claim: -len(claim.finding.symptom or ""))
    by_line = [claim for claim in candidates if any(_is_at(claim, frame) for frame in scan.frames)]
    in_loader = any(frame.package and re.search(any_of("loading"), frame.function) for frame in scan.frames)
    by_name = [claim for claim in about_models if claim.finding.subjects[0] in scan.tail]
    alone = about_models if len({claim.finding.subjects[0] for claim in about_models}) == 1 else by_name
    by_loading = alone if in_loader or re.search(any_of("unpickling"), scan.tail) else []
    return [each for each in by_text if each in by_line] or by_text[:1] or by_line[:1] or by_loading[:1]


def is_about_model(claim: Claim, snapshot: Snapshot) -> bool:
    return any(model.path in claim.finding.subjects for model in snapshot.models)


def _is_at(claim: Claim, frame: Frame) -> bool:
    place = claim.finding.location
    return bool(place and place.line == frame.line and os.path.abspath(frame.path) == os.path.abspath(place.file))


def lies_in(prefix: str, frames: Sequence[Frame]) -> bool:
    return any(frame.package and frame.path.startswith(os.path.join(prefix, "")) for frame in frames)
