"""Fixes as shell commands."""

import pytest
from support import run

from envcheck._report import Fix
from envcheck._report.commands import package_commands, shell_lines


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
