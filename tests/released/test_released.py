"""What users wrote and saved with a release still works, and means the same. save.py made each release's folder."""

import json
import sys
from pathlib import Path

import jsonschema
import pytest
from guarded import PROGRAMS, ending
from support import ROOT
from surface import surface

import envcheck
from envcheck._cli import main

HERE = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in HERE.glob("*/commands.json"))
# By the name of the report. The first gave up the GPU variant of that package, and the second was a guess.
WITHDRAWN_FIXES = {"imports": ["runtime==1.0"], "program": ["lib<2"]}


def load(path):
    return json.loads((HERE / path).read_text())


def saved(pattern):
    return sorted(str(path.relative_to(HERE)) for path in HERE.glob(pattern))


def meaning(report, withdrawn=None):
    """The findings without their wording, which is free to improve."""

    def of(finding):
        fixes = [{key: fix[key] for key in ("install", "uninstall", "index", "env")} for fix in finding["fixes"]]
        fixes = [fix for fix in fixes if any(fix.values()) and fix["install"] != withdrawn]
        parties = sorted(finding["subjects"]), sorted(finding["breaks"])
        return finding["rule"], finding["severity"], *parties, finding["location"], fixes

    return sorted(map(of, report["findings"]), key=str)


@pytest.mark.parametrize("release", RELEASES)
def test_no_name_argument_flag_or_rule_id_is_removed(release):
    assert set(load(f"{release}/surface.json")) - set(surface()) == set()


@pytest.mark.parametrize("path", saved("*/reports/*.json"))
def test_the_same_command_gives_a_report_of_the_same_meaning(path, monkeypatch, capsys):
    release, _, name = Path(path).with_suffix("").parts
    command, then = load(f"{release}/commands.json")[name], load(path)
    monkeypatch.chdir(HERE / release / command["folder"])
    status = main(["check", "--format=json", *command["arguments"].split()])
    now = json.loads(capsys.readouterr().out)
    assert meaning(now) == meaning(then, WITHDRAWN_FIXES.get(name))
    assert (status, now["ok"], now["format"]) == (command["status"], then["ok"], then["format"])
    assert set(then) <= set(now)


@pytest.mark.parametrize("path", saved("*/snapshots/*.json"))
def test_a_snapshot_loses_nothing_when_it_is_saved_again(path):
    snapshot = envcheck.Snapshot.from_json((HERE / path).read_text())
    again = envcheck.Snapshot.from_json(snapshot.to_json())
    assert envcheck.check(snapshot=again).findings == envcheck.check(snapshot=HERE / path).findings


@pytest.mark.parametrize("kind", ["snapshot", "report"])
def test_saved_files_meet_the_published_schema(kind):
    validator = jsonschema.Draft202012Validator(load(ROOT / f"docs/schemas/{kind}.json"))
    documents = [load(path) for path in saved(f"*/{kind}s/*.json")]
    if kind == "snapshot":  # The schema describes the present format, to which an older snapshot is migrated.
        documents = [json.loads(envcheck.Snapshot.from_json(json.dumps(each)).to_json()) for each in documents]
    assert [error.message for document in documents for error in validator.iter_errors(document)] == []


@pytest.mark.parametrize("release", RELEASES)
def test_a_rule_file_passes_its_own_examples(release):
    assert main(["rules", "--rules", str(HERE / release / "rules")]) == 0


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_guarded_program_ends_as_it_did(name, tmp_path):
    now = ending(name, sys.executable, tmp_path)
    endings = [load(f"{release}/guarded.json")[name] for release in RELEASES]
    # Where the releases differ, one of them was wrong. A program that ran to its end under any must still do so.
    assert now in ([each for each in endings if each["status"] == 0] or endings)
