"""sys.path as it is worked out, against that of the interpreter once its start-up code has really run."""

import ast
import os
import sys

import pytest
from support import Environment, run
from test_interpreter import PYTHONS

from envcheck import Report
from envcheck._cli.environment import users_python, with_unseen_project
from envcheck._system import System
from envcheck._system.interpreter import find_interpreter

UV_OVERLAY = 'import site; site.addsitedir(__import__("os").fsdecode(b"LAYER"))'


def found(env):
    return find_interpreter(System(os.environ), str(env.python))


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("layer.pth", UV_OVERLAY),
        ("layer.pth", "import sys; sys.path.append('LAYER')"),
        ("layer.pth", "import sys; sys.path.insert(0, r'LAYER')"),
        ("layer.pth", "import site; site.addsitedir('LAYER'); site.addsitedir('LAYER')"),
        ("sitecustomize.py", "from site import addsitedir\nbase = 'LAYER'\naddsitedir(base)"),
        (
            "sitecustomize.py",
            "import os, site\nhere = os.path.dirname(os.path.abspath(__file__))\n"
            "site.addsitedir(os.path.join(here, '../../../..', 'layer'))",
        ),
    ],
)
def test_a_layer_is_on_the_path_where_python_puts_it(env, tmp_path, file, source):
    (layer := tmp_path / "layer/inner").mkdir(parents=True)
    (layer.parent / "inner.pth").write_text("inner")
    (env.site / file).write_text(source.replace("LAYER", str(layer.parent)))
    truth = ast.literal_eval(run(env.python, "-I", "-B", "-c", "import sys; print(sys.path)").stdout)
    assert str(layer.parent) in truth
    assert (found(env).path, found(env).unseen) == (tuple(dict.fromkeys(truth)), ())


def test_the_packages_below_a_temporary_layer_are_judged_and_fixed_there(env, tmp_path):
    env.install("demo", files={"demo.py": "import absent"}, requires=["absent"])
    overlay = Environment(tmp_path / "overlay")
    (overlay.site / "_uv_ephemeral_overlay.pth").write_text(UV_OVERLAY.replace("LAYER", str(env.site)))
    with open(overlay.prefix / "pyvenv.cfg", "a") as settings:
        settings.write(f"extends-environment = {env.prefix}\n")
    report = overlay.check()
    assert [finding.breaks for finding in report.errors] == [("demo",)]
    assert f"{env.python} -m pip install" in str(report)


def test_a_layer_that_only_running_would_name_is_unseen(env):
    (env.site / "sitecustomize.py").write_text("import os, site\nsite.addsitedir(os.environ['LAYER'])")
    assert [(each.what, each.asked) for each in found(env).unseen] == [
        ("the packages that sitecustomize.py adds", True)
    ]


@pytest.mark.parametrize("python", sorted(PYTHONS))
def test_no_start_up_code_is_run(python, tmp_path):
    env = Environment(tmp_path / "env", python)
    (ran := tmp_path / "ran").mkdir()
    leave_a_trace = f"import os, tempfile; tempfile.mkdtemp(dir={str(ran)!r})"
    for name in ("one.pth", "starter.py", "sitecustomize.py"):
        (env.site / name).write_text(leave_a_trace)
    (env.site / "two.start").write_text("starter:os.getpid")
    interpreter = found(env)
    assert (os.listdir(ran), interpreter.start_up_lines) == ([], (leave_a_trace, "import starter"))
    assert str(env.site) in interpreter.path
    run(env.python, "-B", "-c", "")
    assert os.listdir(ran)


def test_a_frozen_program_has_no_packages_to_read(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    interpreter = find_interpreter(System(os.environ), None)
    assert (interpreter.path, [each.what for each in interpreter.unseen]) == ((), ["this program's packages"])


def test_a_tool_finds_the_environment_of_a_project_or_says_that_it_did_not(env, tmp_path, monkeypatch):
    for name in ("tool/uv-receipt.toml", "project/.git", "machine/bin/python"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch(0o755)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "tool"))
    monkeypatch.setenv("PATH", str(tmp_path / "machine/bin"))
    monkeypatch.chdir(tmp_path / "project")

    def last_line(**variables):
        python = users_python({"PATH": os.environ["PATH"], **variables})
        return str(with_unseen_project(Report(), python)).splitlines()[-1]

    assert last_line() == "No problems found."
    (tmp_path / "project/pyproject.toml").touch()
    assert last_line().endswith("not checked: this project's environment.")
    assert last_line(UV_PROJECT_ENVIRONMENT=str(env.prefix)) == "No problems found."
