"""NumPy's ABI and protobuf's generated code, on real wheels, with real imports as the oracle."""

import sys

import pytest
from support import WINDOWS, run
from uv import find_uv_bin

import envcheck

pytestmark = pytest.mark.slow


def environment(folder, *requirements):
    # Wheels of these releases exist for Python 3.9 to 3.11.
    python = sys.executable if sys.version_info < (3, 12) else ">=3.9,<3.12"
    if run(find_uv_bin(), "venv", "--no-project", "--no-python-downloads", "--python", python, folder).returncode:
        pytest.skip("these wheels need a Python from 3.9 to 3.11, and none is installed")
    done = run(find_uv_bin(), "pip", "install", "--python", folder, "--no-deps", "--only-binary=:all:", *requirements)
    assert done.returncode == 0, done.stderr
    return folder / ("Scripts/python.exe" if WINDOWS else "bin/python")


@pytest.mark.parametrize(
    ("requirements", "module", "rule"),
    [
        (["numpy==2.0.2", "numexpr==2.8.7"], "numexpr", "numpy-abi"),
        (["numpy==2.0.2", "cftime==1.6.2"], "cftime", "numpy-abi"),
        (["numpy==1.26.4", "numexpr==2.8.7"], "numexpr", None),
        (["numpy==1.26.4", "cftime==1.6.4.post1"], "cftime", None),
        (["protobuf==4.25.3", "tensorboardX==2.4.1", "numpy==1.26.4", "six"], "tensorboardX", "protobuf-gencode"),
        (["protobuf==3.20.3", "tensorboardX==2.4.1", "numpy==1.26.4", "six"], "tensorboardX", None),
    ],
)
def test_verdict_matches_the_real_import(tmp_path, requirements, module, rule):
    python = environment(tmp_path / "env", *requirements)
    assert bool(run(python, "-c", f"import {module}").returncode) == bool(rule)
    errors = envcheck.check(python=python).errors
    assert [(error.rule, error.breaks) for error in errors] == ([(rule, (module,))] if rule else [])


def test_the_python_implementation_of_protobuf_takes_old_code(tmp_path, monkeypatch):
    python = environment(tmp_path / "env", "protobuf==4.25.3", "tensorboardX==2.4.1", "numpy==1.26.4", "six")
    monkeypatch.setenv("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")
    assert run(python, "-c", "import tensorboardX").returncode == 0
    assert envcheck.check(python=python).ok
