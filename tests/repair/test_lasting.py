"""The edits to a project or a requirements file that make a fix last."""

import pytest

from envcheck._repair.changes import Change
from envcheck._repair.plan import Plan
from envcheck._repair.projects import Project, changes_only, requirement_edits
from envcheck._report import Fix
from envcheck._snapshot.machine import Python
from envcheck._snapshot.packages import Package

PLAN = Plan((Change("lib", Package("lib", "2.0"), "1.0"),), (Fix(install=("lib<2",)),))
NEEDS_LIB = {
    "uv": 'dependencies = [{ name = "lib" }]',
    "poetry": 'dependencies = { Lib = ">=1" }',
    "pdm": 'dependencies = ["Lib>=1"]',
}


def project_edits(folder, tool, pyproject):
    (folder / "pyproject.toml").write_text(pyproject)
    lock = f'[[package]]\nname = "app"\nversion = "1"\n{NEEDS_LIB[tool]}\n[[package]]\nname = "lib"\nversion = "2.0"\n'
    (folder / f"{tool}.lock").write_text(lock)
    return [" ".join(command) for command in Project(str(folder), tool, "3.11.7").commands(PLAN)]


@pytest.mark.parametrize(
    ("tool", "commands"),
    [
        ("uv", ["uv add --frozen --group docs lib==1.0", "uv lock"]),
        ("poetry", ["poetry add --lock --group docs lib==1.0"]),
        ("pdm", ["pdm add --no-sync --dev --group docs lib==1.0"]),
    ],
)
def test_what_only_a_group_brings_is_pinned_in_that_group(tmp_path, tool, commands):
    pyproject = '[project]\ndependencies = ["other"]\n[dependency-groups]\ndocs = ["app"]\ntest = ["pytest"]\n'
    assert project_edits(tmp_path, tool, pyproject) == commands


def test_what_the_project_itself_brings_is_pinned_once(tmp_path):
    pyproject = '[project]\ndependencies = ["app"]\n[dependency-groups]\ndocs = ["app"]\n'
    assert project_edits(tmp_path, "pdm", pyproject) == ["pdm add --no-sync lib==1.0"]


def test_a_declared_requirement_keeps_its_group_extras_and_marker(tmp_path):
    pyproject = '[tool.poetry.group.web.dependencies]\nlib = { extras = ["fast"], markers = "os_name != \'nt\'" }\n'
    assert project_edits(tmp_path, "poetry", pyproject) == [
        'poetry add --lock --group web lib[fast]==1.0; os_name != "nt"'
    ]


def test_a_requirement_for_another_python_stays(tmp_path):
    pyproject = """[project]\ndependencies = ["lib==0.5; python_version < '3.10'", "lib; python_version >= '3.10'"]\n"""
    assert project_edits(tmp_path, "pdm", pyproject) == ['pdm add --no-sync lib==1.0; python_version >= "3.10"']


@pytest.mark.parametrize("entry", ['[{ version = "1", python = "<3.10" }]', '{ version = "2", source = "ours" }'])
def test_a_requirement_that_poetry_would_flatten_is_left_to_the_user(tmp_path, entry):
    assert not project_edits(tmp_path, "poetry", f"[tool.poetry.dependencies]\nlib = {entry}\n")


@pytest.mark.parametrize(
    ("files", "edits"),
    [
        ({"requirements.txt": "app\n"}, ["requirements.txt: add lib==1.0"]),
        (
            {"requirements.txt": "-r base.txt\n", "base.txt": "app\nLib[fast]>=2; python_version > '3'\n"},
            ['base.txt:2: write lib[fast]==1.0; python_version > "3"'],
        ),
        ({"requirements.txt": "app\n-c limits.txt\n", "limits.txt": "lib==2.0\n"}, ["limits.txt:1: write lib==1.0"]),
        (
            {"requirements.txt": "lib==2.0 \\\n  --hash=sha256:00\n"},
            ["requirements.txt:1: write lib==1.0", "requirements.txt: renew the hashes of those lines"],
        ),
        ({"environment.yml": "dependencies:\n  - lib=2.0\n"}, ["environment.yml:2: set the version to 1.0"]),
    ],
)
def test_the_lines_to_change_are_found_as_an_installer_would(tmp_path, monkeypatch, files, edits):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    found = requirement_edits(Python(prefix=str(tmp_path / "envs/ml"), kind="conda"), PLAN)
    assert list(found) == [f"{tmp_path}/{edit}" for edit in edits]


def test_a_requirements_file_that_cannot_be_read_does_not_stop_the_fix(tmp_path):
    (tmp_path / "requirements.txt").write_text("-r gone.txt\n")
    (line,) = requirement_edits(Python(prefix=str(tmp_path / "venv")), PLAN)
    assert "pin the versions above" in line and "gone.txt" in line


@pytest.mark.parametrize(
    ("pyproject", "commands"),
    [
        ('[project.optional-dependencies]\nfast = ["lib"]\n', []),
        (
            '[project]\ndependencies = ["lib"]\n[dependency-groups]\ndocs = ["lib"]\n',
            ["poetry remove --lock --group docs lib", "poetry remove --lock lib"],
        ),
    ],
)
def test_poetry_is_asked_only_for_removals_that_it_can_make(tmp_path, pyproject, commands):
    project_edits(tmp_path, "poetry", pyproject)
    edits = Project(str(tmp_path), "poetry", "3.11.7").commands(Plan((Change("lib", Package("lib", "2.0"), None),)))
    assert list(map(" ".join, edits)) == commands


@pytest.mark.parametrize(
    ("text", "is_requirement"),
    [
        ('[project]\ndependencies = ["lib==1"]', True),
        ('[project.optional-dependencies]\nlib = ["lib==1"]', True),
        ('[dependency-groups]\ndev = ["Lib"]', True),
        ('[tool.pdm.dev-dependencies]\ntest = ["lib"]', True),
        ('[tool.poetry.group.web.dependencies]\nlib = { version = "1" }', True),
        ('[project.optional-dependencies]\nlib = ["other"]', False),
        ("[tool.lib]\nstrict = true", False),
        ('[tool.setuptools]\npackages = ["lib"]', False),
        ('[build-system]\nrequires = ["lib"]', False),
        ('[project.scripts]\nlib = "mine:main"', False),
    ],
)
def test_a_packages_name_is_a_requirement_only_in_a_table_of_dependencies(tmp_path, text, is_requirement):
    (old := tmp_path / "old").write_text("")
    (new := tmp_path / "new").write_text(text)
    assert changes_only(["lib"], old, new) == is_requirement
