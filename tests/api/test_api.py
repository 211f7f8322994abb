"""The library's public face."""

import dataclasses
import inspect
import json
import pickle
import sys
import warnings

import pytest
from support import ROOT, Environment, run

import envcheck
from envcheck import EnvcheckWarning, IncompatibleEnvironmentError, InputError

SUBJECT = "script module python models binaries project"
PARAMETERS = {
    "assert_ok": f"{SUBJECT} require target only ignore rules strict cache",
    "check": f"args {SUBJECT} image require locks resolve as_of extras target snapshot "
    "only ignore rules strict confirm cache",
    "collect": f"{SUBJECT} image rules cache",
}
FIELDS = {
    "Finding": "rule severity message subjects breaks symptom evidence location fixes sources",
    "Fix": "summary install uninstall index env",
    "Skipped": "what why required asked",
    "Report": "findings skipped environment strict",
}


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """timm, of the ML stack, fails through a helper. plotter fails too, outside the stack."""
    env = Environment(tmp_path_factory.mktemp("broken"))
    env.install("helper", "2.0")
    env.install("timm", files={"timm/__init__.py": "from helper import gone"}, requires=["helper<2"])
    env.install("plotter", files={"plotter.py": "import absent"}, requires=["absent"])
    env.install("fine")
    return env


@pytest.fixture(scope="module")
def snapshot(broken):
    return envcheck.collect(python=broken.python, cache=False)


def test_the_public_names():
    classes = ["EnvcheckWarning", "IncompatibleEnvironmentError", "InputError", "Snapshot", *FIELDS]
    assert sorted(envcheck.__all__) == sorted([*PARAMETERS, *classes])
    assert all(getattr(envcheck, name).__name__ == name for name in envcheck.__all__)
    assert not hasattr(envcheck, "Claim")
    assert (ROOT / "envcheck/py.typed").exists()


@pytest.mark.parametrize("name", PARAMETERS)
def test_every_argument_is_an_optional_typed_keyword(name):
    parameters = inspect.signature(getattr(envcheck, name)).parameters
    assert set(parameters) == set(PARAMETERS[name].split())
    for parameter in parameters.values():
        assert parameter.kind is parameter.KEYWORD_ONLY
        assert parameter.empty not in (parameter.default, parameter.annotation)


@pytest.mark.parametrize("name", FIELDS)
def test_the_fields_of_the_records(name):
    fields = dataclasses.fields(getattr(envcheck, name))
    assert [field.name for field in fields if field.name[0] != "_"] == FIELDS[name].split()


def test_importing_it_loads_nothing_else():
    script = "import sys, __future__; before = set(sys.modules); import envcheck; print(*set(sys.modules) - before)"
    assert sorted(run(sys.executable, "-S", "-c", script, cwd=ROOT).stdout.split()) == [
        "envcheck",
        "envcheck._errors",
        "envcheck._incompatible",
        "envcheck._version",
    ]


def test_the_exception_tells_the_cause_and_the_fix_and_pickles(broken):
    with pytest.raises(IncompatibleEnvironmentError) as caught:
        envcheck.assert_ok(python=broken.python)
    error = caught.value
    assert broken.import_error("timm").startswith(error.report.errors[0].symptom)
    for words in ("timm 1.0", "helper 2.0", "cannot import name 'gone'", "install 'helper<2'", "ENVCHECK=warn"):
        assert words in str(error)
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.report) == (type(error), str(error), error.report)


def test_a_broken_package_outside_the_stack_makes_one_warning_at_the_callers_line(broken):
    with pytest.warns(EnvcheckWarning, match="plotter will fail") as caught:
        envcheck.assert_ok(python=broken.python, ignore="missing-name:timm")
    assert [warning.filename for warning in caught] == [__file__]


def test_strict_raises_for_a_warning(broken):
    with pytest.raises(IncompatibleEnvironmentError, match="broken-outside-stack"):
        envcheck.assert_ok(python=broken.python, ignore="missing-name:timm", strict=True)


def test_only_sets_the_scope_outright(broken):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert envcheck.assert_ok(python=broken.python, only=iter(["fine"])) is None
    with pytest.raises(IncompatibleEnvironmentError, match="absent"):
        envcheck.assert_ok(python=broken.python, only="plotter")


@pytest.mark.parametrize(
    ("arguments", "breaks"),
    [
        ({}, {"timm", "plotter"}),
        ({"only": ["TIMM"]}, {"timm"}),
        ({"ignore": "missing-module"}, {"timm"}),
        ({"ignore": ["missing-name:Timm", "missing-module:plotter"]}, set()),
        ({"ignore": "missing-name:fine"}, {"timm", "plotter"}),
    ],
)
def test_only_and_ignore(snapshot, arguments, breaks):
    report = envcheck.check(snapshot=snapshot, **arguments)
    assert {name for finding in report.errors for name in finding.breaks} == breaks
    assert report.ok == (not breaks)


def test_a_misspelt_only_does_not_pass_in_silence(snapshot):
    report = envcheck.check(snapshot=snapshot, only="tim")
    assert (report.ok, report.exit_status) == (False, 2)
    assert "did you mean timm?" in str(report)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"ignore": "missing-nmae"}, "did you mean missing-name"),
        ({"require": "cdua"}, "did you mean cuda"),
        ({"only": [3]}, "only takes text or a path, not 3"),
        ({"python": "python"}, "cannot go with python"),
    ],
)
def test_an_unusable_argument_raises(snapshot, arguments, words):
    with pytest.raises(InputError, match=words):
        envcheck.check(snapshot=snapshot, **arguments)


def test_envcheck_off_skips_and_warn_warns(broken, monkeypatch):
    monkeypatch.setenv("ENVCHECK", " Off")
    assert envcheck.assert_ok(python="/no/such/python") is None
    monkeypatch.setenv("ENVCHECK", "warn")
    with pytest.warns(EnvcheckWarning, match="timm 1.0"):
        envcheck.assert_ok(python=broken.python)
    with pytest.warns(EnvcheckWarning, match="no interpreter"):
        envcheck.assert_ok(python="/no/such/python")
    monkeypatch.delenv("ENVCHECK")
    with pytest.raises(InputError, match="no interpreter"):
        envcheck.assert_ok(python="/no/such/python")


def test_a_fault_in_envcheck_itself_warns(broken, monkeypatch):
    monkeypatch.setattr("envcheck._pipeline.merge", lambda claims: 1 / 0)
    with pytest.warns(EnvcheckWarning, match="could not check this environment: ZeroDivisionError"):
        envcheck.assert_ok(python=broken.python)


def test_a_snapshot_survives_json_and_pickle(snapshot):
    assert envcheck.Snapshot.from_json(snapshot.to_json()) == snapshot == pickle.loads(pickle.dumps(snapshot))


def test_any_value_in_any_place_of_a_snapshot_is_taken_or_refused(snapshot):
    document = json.loads(snapshot.to_json())
    refused = 0
    for table in (document, document["python"], document["packages"][0], document["faults"][0]):
        for key, original in list(table.items()):
            for table[key] in (None, True, -1, "", [], [[]], {}, {"x": 1}):
                try:
                    envcheck.Snapshot.from_json(json.dumps(document))
                except InputError as error:
                    refused += 1
                    assert key in str(error)
            table[key] = original
    assert refused


def test_in_process_it_checks_the_callers_path_and_runs_nothing(env, tmp_path):
    marker = tmp_path / "ran"
    env.install("timm", files={"timm/__init__.py": f"open({str(marker)!r}, 'w')\nimport absent"}, requires=["absent"])
    (env.site / "hook.pth").write_text(f"import os; open({str(marker)!r}, 'w')")
    (tmp_path / "pyproject.toml").write_text("[tool.envcheck]\nignore = ['missing-module']")
    assert not env.check().ok
    script = (
        f"import sys; sys.path[:0] = {[str(ROOT), str(env.site)]}; import envcheck; print(envcheck.check(only='timm'))"
    )
    assert "No module named 'absent'" in run(sys.executable, "-c", script, cwd=tmp_path).stdout
    assert not marker.exists()
