"""envcheck as users install it, run from outside the checkout."""

import json
import shutil
import sys

import pytest
from support import ROOT, Environment, run

pytestmark = pytest.mark.slow


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments):
    return succeed(sys.executable, "-m", "uv", *arguments)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("envcheck", "constraints"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "All"]):
        succeed("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built from the source archive, so that both are known to be complete."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, source)
    return next(folder.glob("envcheck_ml-*-py3-none-any.whl"))


def assert_checks_its_environment(env):
    assert (env.site / "envcheck/py.typed").exists()
    guard = [env.python, "-W", "error::UserWarning", "-c", "import envcheck; envcheck.assert_ok()"]
    succeed(*guard, cwd=env.prefix)
    assert "missing-symbol" in succeed(env.python, "-m", "envcheck", "rules", cwd=env.prefix)

    env.install("timm", files={"timm.py": "import absent"}, requires=["absent"])
    assert "IncompatibleEnvironmentError" in run(*guard, cwd=env.prefix).stderr
    done = run(env.prefix / "bin/envcheck", "--format", "json", cwd=env.prefix)
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (1, "")
    assert [finding["breaks"] for finding in report["findings"] if finding["severity"] != "note"] == [["timm"]]
    assert not [skipped for skipped in report["skipped"] if "Error" in skipped["why"]]


def test_the_wheel_with_the_lowest_dependencies_that_it_declares(env, wheel):
    # Where the oldest release would have to be built, as with psutil, the oldest wheel stands in for it.
    # packaging's own bound on pyparsing admits releases that no longer import.
    lowest = ["--resolution", "lowest", "--only-binary", ":all:", "pyparsing>=2.4"]
    uv("pip", "install", "--python", env.python, *lowest, wheel)
    assert (env.site / "packaging-21.0.dist-info").exists()
    assert_checks_its_environment(env)


def test_an_install_from_git(env, source):
    uv("pip", "install", "--python", env.python, f"git+{source.as_uri()}")
    assert_checks_its_environment(env)


def test_as_a_tool_it_checks_the_users_environment_and_not_its_own(wheel, tmp_path):
    env = Environment(tmp_path / "work")
    env.install("app", files={"app.py": "import absent"}, requires=["absent"])
    tool = [sys.executable, "-m", "uv", "tool", "run", "--python", sys.executable, "--from", wheel, "envcheck"]
    done = run(*tool, env={"VIRTUAL_ENV": env.prefix}, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert "work" in done.stdout.splitlines()[0]
    assert "No module named 'absent'" in done.stdout
