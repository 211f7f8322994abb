"""SARIF, as code scanning reads it."""

import json
import os
from pathlib import Path

import jsonschema
import pytest

import envcheck


@pytest.fixture
def logs(tmp_path, monkeypatch):
    """With a finding in a file, with none, and with a requirement that could not be verified."""
    monkeypatch.chdir(tmp_path)
    Path("my requirements.txt").write_text("numpy==2.1.3\npandas==2.0.3\nonnxruntime\nonnxruntime-gpu\n")
    Path("empty.txt").write_text("")
    requests = [{"locks": "my requirements.txt"}, {"locks": "empty.txt"}, {"locks": "empty.txt", "require": "cuda"}]
    return [json.loads(envcheck.check(**arguments).render("sarif")) for arguments in requests]


def test_a_result_has_its_rule_level_place_and_fix(logs):
    found, clean, unverified = (log["runs"][0] for log in logs)
    assert [result["level"] for result in found["results"]] == ["error", "warning"]
    assert [result["ruleId"] for result in found["results"]] == [r["id"] for r in found["tool"]["driver"]["rules"]]
    place = {"artifactLocation": {"uri": "my%20requirements.txt"}, "region": {"startLine": 2}}
    assert found["results"][0]["locations"] == [{"physicalLocation": place}]
    assert "fix: require numpy<2" in found["results"][0]["message"]["text"]
    assert clean["results"] == []
    assert [run["invocations"][0]["executionSuccessful"] for run in (clean, unverified)] == [True, False]


def test_a_result_about_an_environment_lies_in_the_projects_file(env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").touch()
    env.install("demo", files={"demo/__init__.py": "import absent"})
    (result,) = json.loads(env.check().render("sarif"))["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "pyproject.toml"}


@pytest.mark.skipif(not os.getenv("SARIF_SCHEMA"), reason="SARIF_SCHEMA names OASIS's sarif-schema-2.1.0.json")
def test_it_validates_against_the_schema(logs):
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_text(encoding="utf-8"))
    for log in logs:
        jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**logs[0], "runs": [{}]}, schema)
