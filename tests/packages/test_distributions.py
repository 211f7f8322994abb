"""Installed distributions, with the standard library's reader as the oracle."""

import importlib.metadata
import random
import sys
import sysconfig

import pytest
from support import run

from envcheck._packages.distributions import Distributions
from envcheck._snapshot.packages import normalise
from envcheck._system import System


def installed(folder):
    return Distributions(System({}), [str(folder)]).by_name


def test_real_wheels_read_as_the_standard_library_reads_them():
    site = sysconfig.get_path("purelib")
    ours = installed(site)
    theirs = {normalise(each.metadata["Name"]): each for each in importlib.metadata.distributions(path=[site])}
    assert {name: each.version for name, each in ours.items()} == {name: each.version for name, each in theirs.items()}
    assert {str(path) for path in theirs["pytest"].files} <= set(ours["pytest"].record())
    assert ours["pytest"].requires == [line for line in theirs["pytest"].requires if "extra ==" not in line]
    assert ours["pytest"].modules[:2] == ["pytest", "_pytest"]
    assert ours["pytest-xdist"].is_about("pytest") and not ours["pytest-xdist"].is_about("numpy")


def test_a_quoted_path_in_record(env):
    (env.install("app") / "RECORD").write_text('"app/a,""b"".so",sha256=x,3\r\n\r\napp/__init__.py,,\r\n')
    app = installed(env.site)["app"]
    assert app.record() == {'app/a,"b".so': ("sha256=x", "3"), "app/__init__.py": ("", "")}
    assert app.contents["libraries"] == ['app/a,"b".so']


@pytest.mark.parametrize("file", ["old-1.egg-info", "old-1.egg-info/PKG-INFO", "old-1.dist-info/METADATA"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_only_the_header_counts(tmp_path, file, encoding):
    text = "Name: Old_Lib\r\nAuthor: André\r\nVersion: 1.5\r\nRequires-Dist: a\r\n >=2\r\n\r\nRequires-Dist: b\r\n"
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_bytes(text.encode(encoding))
    old = installed(tmp_path)["old-lib"]
    assert (old.version, old.requires, old.modules, old.problem) == ("1.5", ["a >=2"], ["old_lib"], None)


@pytest.mark.parametrize("name", ["METADATA", "RECORD", "entry_points.txt", "direct_url.json"])
def test_a_damaged_file_never_hides_the_distribution(env, name):
    info = env.install("app", requires=["lib"])
    (info / "entry_points.txt").write_text("[console_scripts]\napp = app.cli:main\n")
    (info / "direct_url.json").write_text('{"dir_info": {"editable": false}}')
    assert installed(env.site)["app"].contents["commands"] == ["app.cli"]
    rng, data = random.Random(name), (info / name).read_bytes()
    for _ in range(100):
        cut = rng.randrange(len(data))
        piece = rng.choice([b"", b"\0", b"\xff", b'"', b"\n", b"[", b"x" * 200_000])
        (info / name).write_bytes(data[:cut] + piece + data[cut + rng.randrange(9) :])
        (app,) = installed(env.site).values()
        assert app.info == str(info)
        assert not app.is_about("torch")


def test_a_check_leaves_the_import_system_alone_and_a_warm_one_parses_no_metadata(env):
    env.install("app")
    program = f"""if True:
        import importlib.machinery, sys, envcheck
        def state():
            return list(sys.meta_path), dict(vars(importlib.machinery.PathFinder)), "importlib_metadata" in sys.modules
        before = state()
        assert envcheck.check(python={str(env.python)!r}).ok
        assert state() == before
        print("envcheck._packages.metadata" in sys.modules)
    """
    cold, warm = run(sys.executable, "-c", program), run(sys.executable, "-c", program)
    assert (cold.stdout, warm.stdout) == ("True\n", "False\n"), cold.stderr + warm.stderr
