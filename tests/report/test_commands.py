"""Fixes as shell commands."""

import pytest
from support import run

from envcheck._report import Fix
from envcheck._report.commands import FILE, RUN, package_commands, shell_lines


def test_a_real_shell_gets_each_word_back():
    fix = Fix(install=("numpy>=1.22,<2", "jax[cuda12]==0.4.*"), env={"PLACE": "/a b/$HOME;'x'"})
    script = "\n".join(["uv() { printf '%s\\n' \"$@\"; }", *shell_lines(fix, "uv", "/my env/python"), 'echo "$PLACE"'])
    words = ["pip", "install", "--python", "/my env/python", *fix.install, fix.env["PLACE"]]
    assert run("sh", "-c", script).stdout.splitlines() == words


@pytest.mark.parametrize("word", ["--pre", "-rfile", "./folder", "a @ file:///a", "a.whl", "a==1\n--pre", "a; b", ""])
def test_only_requirements_reach_an_installer(word):
    assert package_commands(Fix(install=(word,), uninstall=(word,)), "pip", "python") == []


def test_conda_removes_no_dependents_and_leaves_indexes_to_pip():
    assert shell_lines(Fix(uninstall=("a",), install=("a<2",)), "conda", "/opt/ml/bin/python") == [
        "conda remove --force --prefix /opt/ml a",
        "conda install --prefix /opt/ml 'a<2'",
    ]
    lines = shell_lines(Fix(install=("a",), index="https://example.org"), "conda", "python")
    assert lines == ["python -m pip install a --index-url https://example.org"]


def test_conda_gets_its_own_names_and_pip_those_of_pypi():
    names, fix = {"torch": "pytorch"}, Fix(install=("torch>=2.4", "torchvision"))
    assert shell_lines(fix, "conda", "python", names) == ["conda install 'pytorch>=2.4' torchvision"]
    assert shell_lines(fix, FILE, "", names) == ["require pytorch>=2.4 and torchvision"]
    assert shell_lines(Fix(install=("torch[a]",)), "conda", "python", names) == ["python -m pip install 'torch[a]'"]


def test_an_image_is_never_told_to_set_an_empty_variable():
    unset, setting = shell_lines(Fix(env={"CUDA_VISIBLE_DEVICES": "", "A": "b c"}), RUN + "pip", "python")
    assert unset.startswith("# remove the ENV line") and unset.endswith("env -u CUDA_VISIBLE_DEVICES")
    assert setting == "ENV A='b c'"
