"""Real wheels on Windows and on aarch64, with a real run as the oracle. `nox -s windows aarch64` runs these."""

import shutil
from pathlib import Path

import pytest
from support import REAL_WHEELS, WINDOWS, run

import envcheck
from envcheck._report.commands import shell_lines

pytestmark = pytest.mark.skipif(not REAL_WHEELS, reason="runs in the nox sessions windows and aarch64")
on_windows = pytest.mark.skipif(not WINDOWS, reason="is about Windows")


def add_wheel(env, name):
    shutil.copytree(Path(REAL_WHEELS, name), env.site, dirs_exist_ok=True)


@pytest.fixture
def numpy(env):
    add_wheel(env, "numpy")
    return env


def only_error(report):
    assert len(report.errors) == 1, str(report)
    return report.errors[0]


def real_failure(env, *arguments):
    """All that the interpreter prints as it fails. NumPy wraps the loader's own words in a page of advice."""
    done = run(env.python, "-B", *arguments, cwd=env.prefix)
    assert done.returncode, done.stdout
    return done.stderr


def test_healthy_numpy(numpy):
    assert numpy.import_error("numpy") is None
    report = numpy.check(strict=True)
    assert report.ok, str(report)


def test_a_deleted_bundled_library(numpy):
    (library,) = numpy.site.glob("numpy.libs/*openblas*")
    library.unlink()
    words = "DLL load failed while importing _multiarray_umath" if WINDOWS else f"{library.name}: cannot open"
    assert words in real_failure(numpy, "-c", "import numpy")
    report = numpy.check()
    assert "numpy" in only_error(report).breaks
    assert library.name.lower() in str(report).lower()
    with pytest.raises(envcheck.IncompatibleEnvironmentError):
        envcheck.assert_ok(python=numpy.python)


def test_a_truncated_extension(numpy):
    (extension,) = numpy.site.glob(f"numpy/_core/_multiarray_umath.*.{'pyd' if WINDOWS else 'so'}")
    extension.write_bytes(extension.read_bytes()[:4096])
    assert numpy.import_error("numpy")
    error = only_error(numpy.check())
    assert (error.rule, "numpy" in error.breaks) == ("corrupt-library", True)


def test_an_old_opencv_under_numpy_2(numpy):
    add_wheel(numpy, "opencv")
    assert "_ARRAY_API not found" in real_failure(numpy, "-c", "import cv2")
    error = only_error(numpy.check())
    assert (error.rule, "numpy" in error.subjects) == ("numpy-abi", True)


# A pool would replace its failing workers for ever, so the unguarded program starts one process.
WORKER = "worker = multiprocessing.Process(target=print); worker.start(); worker.join(); sys.exit(worker.exitcode)"


@pytest.mark.parametrize(
    ("source", "rule", "words"),
    [
        ("signal.signal(signal.SIGALRM, print)", "missing-name", "has no attribute 'SIGALRM'"),
        ("multiprocessing.set_start_method('fork')", "not-portable", "cannot find context for 'fork'"),
        (WORKER, "not-portable", "An attempt has been made to start a new process"),
    ],
    ids=["SIGALRM", "fork", "no main guard"],
)
def test_a_program_for_linux_fails_on_windows_only(env, tmp_path, source, rule, words):
    (script := tmp_path / "app.py").write_text(f"import multiprocessing, signal, sys\n{source}")
    report = env.check(script=script)
    if WINDOWS:
        assert words in real_failure(env, script)
        assert (only_error(report).rule, words in only_error(report).symptom) == (rule, True), str(report)
    else:
        assert (run(env.python, script).returncode, report.errors) == (0, ())


def test_workers_behind_a_main_guard(env, tmp_path):
    (script := tmp_path / "app.py").write_text(f"import multiprocessing, sys\nif __name__ == '__main__':\n    {WORKER}")
    assert run(env.python, script).returncode == 0
    report = env.check(script=script, strict=True)
    assert report.ok, str(report)


FIX = envcheck.Fix(install=("numpy>=1.22,<2",), env={"PLACE": "it's $HOME"})


@on_windows
def test_a_fix_is_quoted_for_powershell(monkeypatch):
    monkeypatch.delenv("PROMPT", raising=False)
    assert shell_lines(FIX, "pip", r"C:\Ann's env\python.exe") == [
        r"& 'C:\Ann''s env\python.exe' -m pip install 'numpy>=1.22,<2'",
        "$env:PLACE = 'it''s $HOME'",
    ]


@on_windows
def test_a_real_cmd_gives_pip_each_word_of_a_fix(env, tmp_path, monkeypatch):
    """Wine has no PowerShell to try a fix in, but it has cmd."""
    monkeypatch.setenv("PROMPT", "$P$G")
    env.install("pip", files={"pip.py": "import sys; print(*sys.argv[1:], sep='\\n')"})
    command = shell_lines(FIX, "pip", str(env.python))[0]
    (batch := tmp_path / "fix.bat").write_text(f"@{command}\n")
    assert run("cmd", "/c", batch).stdout.splitlines() == ["install", *FIX.install]
