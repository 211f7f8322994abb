"""Runs every case on this machine's card, and saves what happened: PYTHONPATH=tests python tests/gpu/record.py FILE"""

import datetime
import importlib.metadata
import json
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import card

import envcheck

# A card's UUID identifies one piece of hardware, so a recording has this one in its place.
UUID = "GPU-0123abcd-4567-89ef-0123-456789abcdef"


def machine():
    """The facts that the checks of GPUs rest on, as a snapshot."""
    facts = json.loads(envcheck.collect().to_json())
    owners = {code.get("package") for code in facts["gpu_code"]}
    packages = [each for each in facts["packages"] if each["name"] in owners or each["name"].startswith("nvidia-")]
    kept = {key: facts[key] for key in ("snapshot", "driver", "gpu", "gpu_code")}
    kept["packages"] = [
        {key: each[key] for key in ("name", "version", "variant", "cuda") if key in each} for each in packages
    ]
    return json.loads(re.sub(r"GPU-[\w-]{36}", UUID, json.dumps(kept).replace(sys.prefix, "/venv")))


def record(folder):
    card.make_models(folder)
    cases = [case for case in card.CASES if case.is_installed]
    alone = [case for case in cases if card.PROGRAMS[case.program].get("alone")]
    outcomes = {case: card.outcome(case, folder) for case in alone}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        together = [case for case in cases if case not in alone]
        outcomes.update(zip(together, pool.map(lambda case: card.outcome(case, folder), together)))
        verdicts = dict(zip(cases, pool.map(lambda case: card.verdict(case, folder), cases)))
    offered = map(card.cards_offered, card.selections(card.uuids()[0]))
    imported = importlib.metadata.packages_distributions()
    return {
        "date": str(datetime.date.today()),
        "versions": {
            name: importlib.metadata.version(name)
            for case in cases
            for top in case.imports
            for name in imported.get(top, ())
        },
        "machine": machine(),
        "selections": dict(zip(card.selections(UUID), offered)),
        "cases": {str(case): {"outcome": outcomes[case], "verdict": verdicts[case]} for case in cases},
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(sys.argv[1]).write_text(json.dumps(record(Path(scratch)), indent=1, ensure_ascii=False) + "\n")
