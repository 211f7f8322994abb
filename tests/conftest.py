import os

import pytest
from support import WINDOWS, Environment

IN_RUST = ("rpds", "_rustgrimp", "_safetensors_rust")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Every extension that is written in Rust needs bcryptprimitives.dll, which Windows has and Wine 8 lacks."""
    report = yield
    is_old_wine = WINDOWS and not os.path.exists(os.path.expandvars(r"%SystemRoot%\System32\bcryptprimitives.dll"))
    if (
        is_old_wine
        and report.failed
        and any(f"DLL load failed while importing {name}:" in str(report.longrepr) for name in IN_RUST)
    ):
        report.outcome = "skipped"
        report.longrepr = (str(collector.path), 1, "needs an extension in Rust, which this Wine cannot load")
    return report


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test shares a cache with another, or sees the variables of whoever runs the tests."""
    monkeypatch.setenv("ENVCHECK_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("ENVCHECK_DEBUG", "1")
    for name in ("ENVCHECK", "ENVCHECK_RULES", "PYTHONPATH", "NO_COLOR", "CUDA_VISIBLE_DEVICES", "UV_PYTHON"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path / "env")
