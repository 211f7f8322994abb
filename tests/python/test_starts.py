"""The ways to start a program. Where Python can start it that way, a real run is the oracle."""

import json

import pytest
from support import cli, run

import envcheck

USE = "import lib\nlib.gone\n"


@pytest.fixture
def project(env, tmp_path, monkeypatch):
    env.install("lib", "2.0", {"lib.py": "kept = 1"})
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)

    def write(files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    return write


def places(report):
    return [(finding.location.file.rpartition("project/")[2], finding.location.line) for finding in report.errors]


def notebook(*cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"nbformat": 4, "cells": [{"cell_type": "markdown", "source": ["import absent"]}, *cells]})


@pytest.mark.parametrize("module", ["pkg", "pkg.__main__"])
def test_a_module_with_relative_imports(env, project, module):
    project({"pkg/__init__.py": "", "pkg/__main__.py": "from . import work", "pkg/work.py": USE})
    assert "has no attribute 'gone'" in run(env.python, "-B", "-m", module).stderr
    assert places(env.check(module=module)) == [("pkg/work.py", 2)]
    assert cli("check", "--python", env.python, "--module", module).returncode == 1


def test_a_file_inside_a_package_is_judged_as_its_project_runs_it(env, project):
    project(
        {"pkg/__init__.py": "", "pkg/main.py": "from . import a\nfrom pkg import b", "pkg/a.py": "", "pkg/b.py": ""}
    )
    assert run(env.python, "-B", "-m", "pkg.main").returncode == 0
    assert env.check(script="pkg/main.py").findings == ()


def test_a_folder_starts_from_its_main_file(env, project):
    project({"tool/__main__.py": "import work", "tool/work.py": USE})
    assert "has no attribute 'gone'" in run(env.python, "-B", "tool").stderr
    assert places(env.check(script="tool")) == [("tool/work.py", 2)]


def test_a_project_starts_from_its_scripts(env, project):
    settings = '[project]\nname = "tool"\n[project.scripts]\ntool = "tool.cli:main"\n'
    project(
        {
            "pyproject.toml": settings,
            "src/tool/__init__.py": "",
            "src/tool/cli.py": "def main():\n import lib; lib.gone",
        }
    )
    assert places(env.check(script=".")) == [("src/tool/cli.py", 2)]


def test_the_routes_of_a_served_application_count_as_run(env, project):
    env.install("web", files={"web.py": "class App:\n    def get(self, path):\n        return lambda route: route"})
    main = "if __name__ == '__main__':\n    import absent"
    project({"api.py": f"import lib, web\napp = web.App()\n@app.get('/')\ndef home():\n    return lib.gone\n{main}"})
    assert places(env.check(script="api:app")) == [("api.py", 5)]


def test_a_notebook_with_magics(env, project):
    cells = ("%matplotlib inline\n!ls\nimport lib", "%%bash\nimport absent", "%time lib.kept")
    project({"good.ipynb": notebook(*cells), "bad.ipynb": notebook(*cells, "lib.gone")})
    assert env.check(script="good.ipynb").findings == ()
    (finding,) = env.check(script="bad.ipynb").errors
    assert "lib.gone" in finding.message


def test_a_notebook_that_installs_packages_gets_no_error_for_them(env, project):
    project({"app.ipynb": notebook("%pip install absent", "import absent")})
    assert env.check(script="app.ipynb").ok


def test_the_program_may_extend_its_path(env, project):
    start = "import pathlib, sys\nsys.path.insert(0, str(pathlib.Path(__file__).parent / 'vendor'))\nimport work"
    project({"app.py": start, "vendor/work.py": USE})
    assert "has no attribute 'gone'" in run(env.python, "-B", "app.py").stderr
    assert places(env.check(script="app.py")) == [("vendor/work.py", 2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"module": "absent"}, "there is no module absent"),
        ({"module": "pkg"}, "no __main__.py"),
        ({"module": "a b"}, "not the name of a module"),
        ({"script": "absent:app"}, "there is no module absent"),
        ({"script": "pkg"}, "name the file that starts it"),
        ({"script": "broken.ipynb"}, "broken.ipynb"),
        ({"script": "app.py", "module": "pkg"}, "only one of them"),
    ],
)
def test_a_start_that_cannot_work_is_explained(env, project, arguments, message):
    project({"pkg/__init__.py": "", "broken.ipynb": "[1", "app.py": ""})
    with pytest.raises(envcheck.InputError, match=message):
        env.check(**arguments)
