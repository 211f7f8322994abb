"""The guard judges a program with its real arguments, and checks again only when one that matters has changed."""

import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import ROOT, WINDOWS, run

NEEDED = ("packaging", "psutil", "yaml", "filelock", "pynvml", "tomli")
PARSER = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--weights", default="a.pt")
parser.add_argument("--prompt")
options = parser.parse_args()
"""
ONNX = "if options.weights.endswith('.onnx'):\n    import absent_runtime"


@pytest.fixture
def start(env, tmp_path):
    """Gives "stopped" if the guard raises, and otherwise "checked" or "cached".

    It has an environment of its own, since the bytecode that other tests write into theirs would cause a new check.
    """
    for spec in filter(None, map(find_spec, NEEDED)):
        path = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        if WINDOWS:  # There, a symbolic link takes a privilege.
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, env.site / path.name)
        else:
            (env.site / path.name).symlink_to(path)

    def start(line, after, before="", how="app.py"):
        note = "print('checked' if 'envcheck._pipeline' in sys.modules else 'cached')"
        head = f"import sys; sys.path.insert(1, {str(ROOT)!r}); import envcheck"
        text = "\n".join([head, before, "envcheck.assert_ok()", note, after])
        if not (script := tmp_path / "app.py").exists():
            script.write_text(text)
        done = run(env.python, "-B", *how.split(), *shlex.split(line), cwd=tmp_path)
        is_stopped = "IncompatibleEnvironmentError" in done.stderr
        assert is_stopped or not done.returncode, done.stderr
        return "stopped" if is_stopped else done.stdout.strip()

    return start


@pytest.mark.parametrize("how", ["app.py", "-m app"])
@pytest.mark.parametrize(("before", "after"), [(PARSER, ONNX), ("", PARSER + ONNX)])
def test_only_the_arguments_that_matter_cause_a_new_check(start, before, after, how):
    steps = [
        ("--weights a.onnx --prompt=one", "stopped"),
        ("--weights a.pt --prompt=one", "checked"),
        ("--weights a.pt --prompt=two", "cached"),
        ("--weights a.onnx --prompt=two", "stopped"),
        ("--weights a.pt --prompt=three", "cached"),
    ]
    assert [(line, start(line, after, before, how)) for line, _ in steps] == steps


@pytest.mark.parametrize("after", ["", PARSER + "if options.prompt:\n    import json"])
def test_arguments_that_can_lead_to_no_fault_never_matter(start, after):
    assert [start(line, after) for line in ("--prompt a", "--weights b --prompt c", "")] == ["checked", *["cached"] * 2]


@pytest.mark.parametrize(
    "after",
    [
        "import importlib\nimportlib.import_module('back_' + sys.argv[1])",
        "def good(): pass\ndef bad(): import absent\ndict(good=good, bad=bad)[sys.argv[1]]()",
    ],
)
def test_an_argument_that_chooses_code_matters(start, tmp_path, after):
    (tmp_path / "back_good.py").write_text("")
    (tmp_path / "back_bad.py").write_text("import absent")
    assert [start(line, after) for line in ("good", "bad")] == ["checked", "stopped"]


@pytest.mark.parametrize("change", ["mode = sys.argv.pop(1)", "mode = sys.argv[1]; del sys.argv[1:]"])
def test_arguments_that_the_program_has_changed_decide_nothing(start, change):
    assert start("plain other", "if mode != 'plain':\n    import absent", change) == "checked"


def test_a_call_for_help_clears_no_other_arguments(start):
    assert start("--help", PARSER + ONNX).startswith("checked")
    assert start("--weights a.onnx", PARSER + ONNX) == "stopped"


def test_a_call_for_help_is_not_stopped_after_a_change_to_the_arguments(start):
    assert start("-x --help", f"{PARSER}import absent", "del sys.argv[1]").startswith("checked")


def test_one_value_that_matters_is_found_among_many(start):
    after = PARSER.replace('"--prompt"', '"--prompt", nargs="*"') + ONNX
    assert [start(f"--weights a.pt --prompt {f'{n} ' * 12}", after) for n in (1, 2)] == ["checked", "cached"]


def test_the_programs_name_is_as_it_was_typed(start):
    assert start("", "if sys.argv[0] != 'app.py':\n    import absent") == "checked"


def test_an_argument_need_not_be_a_text(start):
    assert start("", "import absent", "import pathlib; sys.argv.append(pathlib.Path())") == "stopped"
