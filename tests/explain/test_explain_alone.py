"""`explain` in a process of its own, in which no check has imported anything before it."""

import sys

import pytest
from support import run


@pytest.mark.parametrize(
    ("error", "rule"),
    [
        ("ModuleNotFoundError: No module named 'cv2'", "missing-module"),
        ("ImportError: libGL.so.1: cannot open shared object file: No such file or directory", "missing-library"),
    ],
)
def test_a_fault_is_worded_without_an_environment(tmp_path, error, rule):
    (log := tmp_path / "run.log").write_text(f"Traceback (most recent call last):\n{error}\n")
    assert f"error[{rule}]" in run(sys.executable, "-m", "envcheck", "explain", log).stdout
