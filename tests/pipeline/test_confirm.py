"""`--confirm`: real imports beside the predictions."""

from dataclasses import replace

import pytest
from support import cli

import envcheck
from envcheck._pipeline import confirm as confirming
from envcheck._report import Claim, Finding, Report


def confirmed(env, source, severity="error"):
    """The prediction that `import app` fails, after a trial."""
    env.install("app", files={"app/__init__.py": source})
    finding = Finding("missing-name", severity, "app is broken", ("app",), breaks=("app",))
    return confirming.confirm(
        Report((finding,), _claims=(Claim(finding),)), envcheck.collect(python=env.python)
    ).findings[0]


def test_the_real_error_stands_beside_the_prediction(env):
    env.install("lib", files={"lib/__init__.py": "new = 1\n"})
    env.install("app", files={"app/__init__.py": "from lib import old\n"})
    done = cli("check", "--confirm", "--python", env.python)
    assert done.returncode == 1
    assert "confirmed: import app fails: ImportError: cannot import name 'old' from 'lib'" in done.stdout
    assert not list(env.site.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("import os; os.kill(os.getpid(), 9)", "is killed by SIGKILL"),
        ("import sys; sys.exit(0)", "exits with 0"),
        ("raise OSError('first\\n\\nsecond')", "fails: OSError: first second"),
    ],
)
def test_each_way_to_die_is_told(env, source, text):
    finding = confirmed(env, source)
    assert (finding.severity, finding.evidence) == ("error", (f"confirmed: import app {text}",))


def test_a_hang_settles_nothing(env, monkeypatch):
    monkeypatch.setattr(confirming, "_SECONDS", 0.5)
    finding = confirmed(env, "import time; time.sleep(600)")
    assert (finding.severity, finding.evidence) == ("error", ("import app did not finish in 0.5 s",))


def test_a_wrong_prediction_is_admitted_and_lowered(env):
    env.install("lib", files={"lib/__init__.py": "new = 1\n"})
    env.install("app", files={"app/__init__.py": "from lib import old\n"})
    # Only running the .pth file shows that the name is there.
    (env.site / "patch.pth").write_text("import lib; setattr(lib, 'o' + 'ld', 1)\n")
    assert not env.check().ok
    report = env.check(confirm=True)
    (finding,) = report.findings
    assert report.ok and finding.breaks == () and "the prediction was wrong for app" in finding.evidence[0]


def test_a_submodule_is_tried_where_the_top_level_import_works(env):
    env.install("lib", files={"lib/__init__.py": "new = 1\n"})
    env.install("app", files={"app/__init__.py": "", "app/part.py": "from lib import old\n"})
    script = env.prefix / "job.py"
    script.write_text("import app.part\n")
    snapshot = envcheck.collect(python=env.python, script=script)
    faults = tuple(replace(fault, submodules=("app.part",), arguments=()) for fault in snapshot.faults)
    snapshot = replace(snapshot, faults=faults, script=None)
    (finding,) = confirming.confirm(envcheck.check(snapshot=snapshot), snapshot).findings
    assert finding.evidence[0].startswith("confirmed: import app.part fails: ImportError")


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        ("exec('import absent')", "No module named 'absent'"),
        ("exec('import os; os.kill(os.getpid(), 9)')", "SIGKILL"),
    ],
)
def test_a_failure_that_only_running_shows(env, tmp_path, source, seen):
    env.install("timm", files={"timm/__init__.py": source})
    (script := tmp_path / "job.py").write_text("import timm\n")
    assert env.check().ok
    for arguments in ({}, {"script": script}):
        (error,) = env.check(confirm=True, **arguments).errors
        assert error.breaks == ("timm",) and seen in f"{error.message} {error.evidence}"


def test_a_submodule_that_the_program_imports_is_tried_too(env, tmp_path):
    env.install("lib", files={"lib/__init__.py": "import os", "lib/part.py": "ratio = 1 / len(dir()[:0])"})
    (script := tmp_path / "app.py").write_text("import lib.part")
    assert env.check(script=script).ok
    (finding,) = env.check(script=script, confirm=True).errors
    assert "ZeroDivisionError" in " ".join([finding.message, *finding.evidence])
