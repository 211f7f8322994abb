"""From pre-commit and uvx, envcheck judges the user's environment and not the one that was made for it."""

import os
import re
import shutil
import sys

import pytest
import yaml
from support import ROOT, cli, run

import envcheck
from envcheck._cli.environment import users_python

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]


def committed(folder):
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        assert (done := run(*GIT, *command, cwd=folder)).returncode == 0, done.stderr
    return run("git", "rev-parse", "HEAD", cwd=folder).stdout.strip()


@pytest.fixture
def source(tmp_path):
    """The working tree, committed or not."""
    copy = tmp_path / "source"
    for name in ("envcheck", "constraints"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture
def active(env):
    """The variables that activating a broken environment sets."""
    env.install("scorer", files={"scorer/__init__.py": "import absent_helper"}, requires=["absent-helper"])
    assert env.import_error("scorer")
    return {"VIRTUAL_ENV": env.prefix, "PATH": f"{env.python.parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.slow
def test_both_hooks_under_real_pre_commit(source, env, active, tmp_path):
    (project := tmp_path / "project").mkdir()
    hooks = [{"id": "envcheck"}, {"id": "envcheck-lock"}]
    config = {"repos": [{"repo": source.as_uri(), "rev": committed(source), "hooks": hooks}]}
    (project / ".pre-commit-config.yaml").write_text(yaml.safe_dump(config))
    (project / "pyproject.toml").write_text('[tool.envcheck]\ntarget = ["raspberry-pi-4"]\n')
    (project / "requirements.txt").write_text("numpy\nonnxruntime==1.21.0\n")
    committed(project)
    variables = {**active, "PRE_COMMIT_HOME": tmp_path / "home"}

    done = run(sys.executable, "-m", "pre_commit", "run", "--all-files", cwd=project, env=variables)
    assert done.stdout.count("Failed") == 2, done.stdout + done.stderr
    for text in (f"in {env.prefix}", "error[missing-module]", "error[onnxruntime-armv8]", "requirements.txt:2"):
        assert text in done.stdout

    env.install("absent-helper")
    (project / "requirements.txt").write_text("numpy\nonnxruntime==1.22.0\n")
    done = run(sys.executable, "-m", "pre_commit", "run", "--all-files", cwd=project, env=variables)
    assert (done.returncode, done.stdout.count("Passed")) == (0, 2), done.stdout


@pytest.mark.slow
def test_uvx_checks_the_active_environment_and_says_which(source, env, active, tmp_path):
    command = ["uv", "tool", "run", "--python", sys.executable, "--from", source, "envcheck"]
    done = run(*command, cwd=tmp_path, env=active)
    assert done.returncode == 1, done.stderr
    assert f"in {env.prefix}" in done.stdout


@pytest.mark.parametrize("marker", ["pipx_metadata.json", "uv-receipt.toml"])
def test_an_installed_tool_takes_the_active_environment_or_else_the_projects(env, tmp_path, monkeypatch, marker):
    assert users_python({"VIRTUAL_ENV": str(env.prefix)}) == sys.executable
    (tool := tmp_path / "tool").mkdir()
    (tool / marker).touch()
    monkeypatch.setattr(sys, "prefix", str(tool))
    monkeypatch.chdir(tmp_path)
    assert users_python({"VIRTUAL_ENV": str(env.prefix)}) == str(env.prefix)
    env.prefix.rename(tmp_path / ".venv")
    assert users_python({}) == str(tmp_path / ".venv")


def test_the_lock_hook_takes_only_files_that_it_can_read():
    pattern = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())[1]["files"]
    taken = ["requirements-dev.txt", "requirements/a.in", "a/uv.lock", "pylock.gpu.toml", "environment-gpu.yaml"]
    left = ["requirements.md", "Cargo.lock", "docs/environments.txt", "environments.yml"]
    assert [name for name in taken + left if re.search(pattern, name)] == taken


def test_the_hooks_let_foreign_files_by(tmp_path):
    exclude = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())[1]["exclude"]
    names = ["apt-requirements.txt", "requirements/system.txt", "requirements.txt", "adapt-requirements.txt"]
    assert [name for name in names if re.search(exclude, name)] == names[:2]
    (path := tmp_path / "environment.yaml").write_text("apiVersion: v1\nkind: ConfigMap\n")
    assert envcheck.check(locks=path).exit_status == 0


def test_a_hooks_args_may_stand_between_lock_and_the_files(tmp_path):
    (tmp_path / "a.txt").write_text("requests")
    (tmp_path / "b.txt").write_text("torch==2.9.1")
    done = cli("check", "--lock", "--target", "gtx-1080", "--require=cuda", "a.txt", "b.txt", cwd=tmp_path)
    assert done.returncode == 1 and "b.txt:1" in done.stdout, done.stderr
