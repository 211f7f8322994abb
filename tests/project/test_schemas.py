import json
import runpy

import pytest
from jsonschema import Draft202012Validator
from support import ROOT, compile_extension

import envcheck

NAMES = ("report", "snapshot")


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schemas")
    runpy.run_path(str(ROOT / "tools/schemas.py"))["main"](folder)
    return {name: json.loads((folder / f"{name}.json").read_text()) for name in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_published_schemas_are_those_of_the_records(generated, name):
    Draft202012Validator.check_schema(generated[name])
    published = json.loads((ROOT / f"docs/schemas/{name}.json").read_text())
    assert published == generated[name], "run: python tools/schemas.py"


def test_real_reports_and_snapshots_validate_and_damaged_ones_do_not(generated, env):
    extension = compile_extension(env.site / "native", "_core", "extern int gone; int *use = &gone;")
    files = {"native/__init__.py": "from . import _core", str(extension.relative_to(env.site)): None}
    env.install("native", files=files, requires=["absent"])
    facts = envcheck.collect(python=env.python)
    snapshot, report = json.loads(facts.to_json()), json.loads(envcheck.check(snapshot=facts).to_json())
    assert snapshot["faults"] and report["findings"]
    reports, snapshots = (Draft202012Validator(generated[name]) for name in NAMES)
    reports.validate(report)
    snapshots.validate(snapshot)

    assert not reports.is_valid(snapshot) and not snapshots.is_valid(report)
    assert not reports.is_valid({**report, "findings": [{**report["findings"][0], "severity": "fatal"}]})
    assert not snapshots.is_valid({**snapshot, "packages": [{"version": "1"}]})
    assert not snapshots.is_valid({**snapshot, "snapshot": 3})
