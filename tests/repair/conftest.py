import os

import pytest
from shop import NEEDS_OLD, Shop


@pytest.fixture
def shop(env, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    shop = Shop(env, tmp_path)
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("UV_DEFAULT_INDEX", (tmp_path / "empty").as_uri())
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(shop.wheels))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return shop


@pytest.fixture
def broken(shop):
    """app 1 needs a name that lib 2 has dropped, and says so."""
    shop.wheel("lib", "1.0", "old = 1\n")
    shop.wheel("lib", "2.0")
    shop.wheel("app", "1.0", NEEDS_OLD, ["lib<2"])
    shop.install("app==1.0", "lib==2.0")
    assert shop.env.import_error("app")
    return shop
