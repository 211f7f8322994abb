"""The guard judges a program as it stands, and tries a suspect in a child before it stops one."""

import sys

import pytest
from support import ROOT, run

# Nothing that can be read shows where this name comes from.
HIDDEN = "type(lambda: 0)(compile('import lib; lib.Table.x = lib.x = 1', '', 'exec'), {'__builtins__': __builtins__})()"
LIBRARY = {"lib/__init__.py": "class Table: ...\nimport lib.hidden", "lib/hidden.py": HIDDEN}


@pytest.fixture
def guarded(env, tmp_path):
    def start(*lines, before=""):
        path = f"import os, sys; sys.path[1:1] = {[str(ROOT), str(env.site)]}; import envcheck"
        (tmp_path / "app.py").write_text("\n".join([path, before, "envcheck.assert_ok()", *lines]))
        return run(sys.executable, "-B", "app.py", cwd=tmp_path)

    return start


@pytest.mark.parametrize("use", ["lib.x", "from lib import x", "lib.Table.x", "import timm"])
def test_a_wrong_prediction_stops_nothing(env, guarded, use):
    env.install("lib", files=LIBRARY)
    env.install("timm", files={"timm/__init__.py": "from lib import x"}, requires=["lib"])
    assert not env.check().ok
    done = guarded("import lib", use)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("use", ["lib.gone", "lib.Table().gone()", "import timm"])
def test_a_right_one_does(env, guarded, use):
    env.install("lib", files=LIBRARY)
    env.install("timm", files={"timm/__init__.py": "from lib import gone" * (use == "import timm")}, requires=["lib"])
    assert "IncompatibleEnvironmentError" in guarded("import lib", use).stderr


def test_the_child_has_the_guard_off_and_a_healthy_environment_starts_none(env, guarded, tmp_path):
    note = f"import os\nopen({str(tmp_path / 'ran')!r}, 'w').write(os.getenv('ENVCHECK', ''))\n"
    env.install("timm", files={"timm/__init__.py": note})
    assert guarded().returncode == 0
    assert not (tmp_path / "ran").exists()
    env.install("timm", "2.0", files={"timm/__init__.py": f"{note}import absent"}, requires=["absent"])
    assert guarded().returncode == 1
    assert (tmp_path / "ran").read_text() == "off"


@pytest.mark.parametrize(("last", "use"), [("import absent", "import helper"), ("", "import timm")])
def test_the_programs_own_modules_are_never_run(env, guarded, tmp_path, last, use):
    env.install(
        "timm", files={"timm/__init__.py": "import helper, absent" * (not last)}, requires=["absent"][: not last]
    )
    (tmp_path / "helper.py").write_text(f"open('ran', 'w')\n{last}")
    assert "IncompatibleEnvironmentError" in guarded(use).stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    "mend", ["import lib; lib.old = lib.new", "sys.path.insert(0, os.path.join(os.path.dirname(__file__), 'vendor'))"]
)
def test_what_the_program_does_about_a_fault_counts(env, guarded, tmp_path, mend, place):
    env.install("lib", files={"lib.py": "new = 1"})
    env.install("timm", files={"timm/__init__.py": "from lib import old"}, requires=["lib"])
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor/lib.py").write_text("old = 1")
    assert guarded("import timm").returncode == 1
    done = guarded("import timm", before=mend) if place == "before" else guarded(mend, "import timm")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_vendored_folder_counts_at_the_first_start(env, guarded, tmp_path):
    env.install("lib", files={"lib.py": "new = 1"})
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor/lib.py").write_text("old = 1")
    done = guarded(f"sys.path.insert(0, {str(tmp_path / 'vendor')!r})", "from lib import old")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_stub_counts_only_in_the_starts_that_have_it(env, guarded, tmp_path):
    env.install("timm", files={"timm/__init__.py": "import absent"}, requires=["absent"])
    stub = "if os.path.exists('stubbed'): sys.modules['absent'] = os"
    (tmp_path / "stubbed").touch()
    assert guarded("import timm", before=stub).returncode == 0
    (tmp_path / "stubbed").unlink()
    assert "IncompatibleEnvironmentError" in run(sys.executable, "-B", "app.py", cwd=tmp_path).stderr


@pytest.mark.parametrize(("name", "before", "after"), [("x", "error", "note"), ("gone", "error", "error")])
def test_confirm_settles_a_name(env, tmp_path, name, before, after):
    env.install("lib", files=LIBRARY)
    (script := tmp_path / "app.py").write_text(f"import lib\nlib.{name}")
    assert [each.severity for each in env.check(script=script).findings] == [before]
    assert [each.severity for each in env.check(script=script, confirm=True).findings] == [after]


def test_confirm_proves_what_was_only_not_seen(env, tmp_path):
    env.install("lib", files={"lib.py": "def define(name):\n    globals()[name] = 1"})
    (script := tmp_path / "app.py").write_text("import lib\nlib.gone")
    assert [each.severity for each in env.check(script=script).findings] == ["warning"]
    assert [each.severity for each in env.check(script=script, confirm=True).findings] == ["error"]
