"""The ways to start a program. Where Python can start it that way, a real run is the oracle."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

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


@pytest.mark.parametrize(
    "cells",
    [
        ["!ls \\\n  -l\nimport lib\nlib.gone"],
        ["ls -l data/", "import lib; lib.gone"],
        ["  import lib\n  lib.gone"],
        [">>> import lib\n>>> if lib:\n...     lib.gone"],
        ["!ls\nimport lib\nrest = (5\n    % 2)\nlib.gone"],
        ["%%time\r\nimport lib\r\nlib.gone\r\n"],
    ],
)
def test_a_cell_is_read_as_ipython_reads_it(env, project, cells):
    project({"app.ipynb": notebook(*cells)})
    report = env.check(script="app.ipynb")
    assert ["lib.gone" in each.message for each in report.errors] == [True]
    assert not [each for each in report.skipped if each.asked]


@pytest.mark.parametrize("cell", ["def broken(:\n    pass", "%run other.py"])
def test_a_cell_that_is_not_followed_is_named(env, project, cell):
    project({"app.ipynb": notebook("import lib", cell)})
    last_line = str(env.check(script="app.ipynb")).splitlines()[-1]
    assert "code cell 2 of app.ipynb" in last_line and "No problems" not in last_line


@pytest.mark.parametrize(
    "content",
    [b"<<<<<<< HEAD\nSIZE = 1", b"def never_called():\n    print 1", "SIZE = 1".encode("utf-16"), b"# coding: none\n"],
)
def test_a_module_of_the_program_that_python_refuses(env, project, content):
    project({"app.py": "import helper", "careful.py": "try:\n    import helper\nexcept Exception:\n    pass"})
    Path("helper.py").write_bytes(content)
    assert run(env.python, "-B", "app.py").returncode and not run(env.python, "-B", "careful.py").returncode
    (finding,) = env.check(script="app.py").errors
    assert (finding.rule, finding.location.line) == ("invalid-syntax", 1) and "helper.py" in finding.message
    assert env.check(script="careful.py").findings == ()
    with pytest.raises(envcheck.InputError, match="cannot follow the script"):
        env.check(module="helper")


def test_a_module_that_only_a_newer_python_may_parse_is_named(env, project, monkeypatch):
    project({"app.py": "import helper", "helper.py": "future syntax"})
    monkeypatch.setattr("envcheck._python.syntax.sys", SimpleNamespace(version_info=(3, 8, 0)))
    report = env.check(script="app.py")
    assert report.ok and "helper.py" in str(report).splitlines()[-1]


@pytest.mark.parametrize(
    "content",
    [
        b"# -*- coding: latin-1 -*-\ncaf\xe9 = 1\n",
        b"\xef\xbb\xbfsize = 1\r\n",
        b"import sys\nif not sys.argv: pass\n" + b"elif len(sys.argv) == 9:\n    size = 1\n" * 300,
    ],
    ids=["coding", "bom", "elif"],
)
def test_unusual_but_valid_source_is_followed(env, project, content):
    project({"app.py": "import helper"})
    Path("helper.py").write_bytes(content + USE.encode())
    assert "has no attribute 'gone'" in run(env.python, "-B", "app.py").stderr
    for script in ("app.py", "helper.py"):
        assert places(env.check(script=script)) == [("helper.py", content.count(b"\n") + 2)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "numpy>=2\nscikit-learn"),
        ("pins", "numpy==2.1.0"),
        ("pyproject.toml", '[project]\nname = "app"'),
        ("config.json", '{"a": 1}'),
        ("environment.yml", "name: app"),
    ],
)
def test_another_kind_of_file_is_not_passed_as_a_program(env, project, name, text):
    project({name: text, "tool": USE})
    with pytest.raises(envcheck.InputError, match="--lock"):
        env.check(script=name)
    assert places(env.check(script="tool")) == [("tool", 2)]


def test_a_notebook_that_installs_packages_gets_no_error_for_them(env, project):
    project({"app.ipynb": notebook("%pip install absent", "import absent")})
    assert env.check(script="app.ipynb").ok


@pytest.mark.parametrize(
    ("cells", "missing"),
    [
        (["%%writefile made.py\nsize = 1", "import made"], []),
        (["%%writefile -a made.py\nsize = 1", "from made import size"], []),
        (["%%writefile 'made.py'\nsize = 1", "import made"], []),
        (["%%writefile $name\nsize = 1", "import made"], []),
        (["%%writefile helper.py\nnew = 1", "from helper import new"], []),
        (["%%writefile pkg/made.py\nsize = 1", "import pkg.made"], []),
        (["%%writefile pkg/made.py\nsize = 1", "from pkg import made"], []),
        (["%%writefile fresh/made.py\nsize = 1", "import fresh.made"], []),
        (["%%writefile made.py\nsize = 1", "import absent"], ["absent"]),
        (["%%writefile notes.txt\nimport made", "import absent"], ["absent"]),
        (["%load_ext autoreload\n%autoreload 2\n%load_ext lib"], []),
        (["%load_ext absent"], ["absent"]),
        (["%reload_ext absent"], ["absent"]),
        (["!sed -i s/old/new/ helper.py", "from helper import new"], []),
        (["!sed -i s/absent/json/ broken.py", "import broken"], []),
        (["!ls", "import broken"], ["absent"]),
    ],
)
def test_what_a_magic_writes_edits_or_loads(env, project, cells, missing):
    project({"app.ipynb": notebook(*cells), "helper.py": "old = 1", "broken.py": "import absent"})
    project({"pkg/__init__.py": "", "fresh/notes.txt": ""})
    errors = env.check(script="app.ipynb").errors
    assert [each.symptom for each in errors] == [f"ModuleNotFoundError: No module named '{name}'" for name in missing]


UVICORN = {
    "uvicorn/__init__.py": "from uvicorn.main import run",
    "uvicorn/main.py": """
        import importlib, sys
        def run(app, *, app_dir=None, **options):
            if app_dir is not None:
                sys.path.insert(0, app_dir)
            module, _, name = app.partition(":")
            getattr(importlib.import_module(module), name)
    """,
}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("'bad:app'", [("bad.py", 2)]),
        ("app='bad:app', port=80", [("bad.py", 2)]),
        ("'good:app'", []),
        ("'good:other'", [("main.py", 4)]),
        ("'absent:app'", [("main.py", 4)]),
        ("'main:app'", []),
        ("'inner:app', app_dir='src'", []),
    ],
)
def test_the_module_that_uvicorn_is_given_by_name_is_followed(env, project, arguments, expected):
    env.install("uvicorn", files=UVICORN)
    project({"main.py": f"import uvicorn\napp = 1\nif __name__ == '__main__':\n    uvicorn.run({arguments})"})
    project({"bad.py": f"{USE}app = 1", "good.py": "app = 1", "src/inner.py": "app = 1"})
    assert run(env.python, "-B", "main.py").returncode == len(expected)
    assert places(env.check(script="main.py")) == expected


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


HOOK = """
import importlib.machinery as machinery, os, sys
class Finder:
    def find_spec(self, name, *_):
        if os.path.exists(f"{name}.nb"):
            return machinery.ModuleSpec(name, machinery.SourceFileLoader(name, f"{name}.nb"))
sys.meta_path.append(Finder())
"""
HELPERS = {
    "rooter.py": "import sys\ndef add(folder):\n    sys.path.insert(0, folder)",
    "hook.py": HOOK,
    "frames.py": "class Frame:\n    pass",
    "extends.py": "import frames\nsetattr(frames.Frame, 'extra', print)",
    "dotenv/__init__.py": "from dotenv.main import load_dotenv",
    "dotenv/main.py": "import os\ndef load_dotenv():\n    os.environ.update(eval('dict(BACKEND=str(1))'))",
    "backend.py": "import os\nif os.environ.get('BACKEND', 'absent') == 'absent':\n    import absent",
    "pets.py": "def which(kind):\n    return kind",
}
RUNNING = {
    "a library extends the path": "import rooter\nrooter.add('new')\nimport only_new",
    "an import hook": "import hook\nimport page",
    "a class is patched by a third package": "import frames, extends\nframes.Frame().extra()",
    "variables come from a file": "import dotenv\ndotenv.load_dotenv()\nimport backend",
    "a variable is removed": "os.environ['B'] = '1'\nos.environ.pop('B')\nif os.environ.get('B'):\n    import absent",
    "the working folder changes": "os.chdir('old')\nsys.path.append('../new')\nimport only_new",
    "a link is resolved": "sys.path.append(os.path.dirname(os.path.realpath('link.py')))\nimport only_new",
    "a folder goes second": "sys.path.insert(1, 'old')\nfrom utils import mine",
    "a folder is taken off": "sys.path.insert(0, 'old')\nsys.path.pop(0)\nfrom utils import mine",
    "one of two folders": (
        "if sys.argv:\n    sys.path.insert(0, 'new')\nelse:\n    sys.path.insert(0, 'old')\nfrom core import new"
    ),
    "a folder is made": "sys.path.append('made')\nos.makedirs('made/net')\nimport net\nos.removedirs('made/net')",
    "a module is written": "open('made.py', 'w').close()\nimport made\nos.remove('made.py')",
    "a generator is not read to its end": "next(__import__(name) for name in ('json', 'absent'))",
    "a wait that is over at once": "while not os.path.exists('.'):\n    import absent",
    "another which": "import pets\nif pets.which('no-such-program') is None:\n    import absent",
    "a case exits": "match sys.argv[1:]:\n    case []:\n        sys.exit(0)\nimport absent",
}


@pytest.mark.parametrize("source", RUNNING.values(), ids=RUNNING)
def test_a_program_that_arranges_its_own_surroundings_gets_no_error(env, project, source):
    if source.startswith("match") and sys.version_info < (3, 10):
        pytest.skip("needs Python 3.10")
    env.install("helpers", files=HELPERS)
    project({"app.py": f"import os, sys\n{source}", "utils.py": "mine = 1", "page.nb": ""})
    project({"new/only_new.py": "", "new/core.py": "new = 1", "old/core.py": "", "old/utils.py": ""})
    os.symlink("new/core.py", "link.py")
    assert run(env.python, "-B", "app.py").stderr == ""
    assert not env.check(script="app.py").errors


def test_a_file_inside_a_package_may_be_run_by_its_path(env, project):
    project({"pkg/__init__.py": "", "pkg/main.py": "from lib import mine", "pkg/lib.py": "mine = 1"})
    assert run(env.python, "-B", "pkg/main.py").returncode == 0
    assert env.check(script="pkg/main.py").findings == ()


def test_an_egg_info_in_the_project_leaves_its_code_the_programs_own(env, project):
    project({"app.py": "import proj\nif input():\n    proj.use()", "proj/__init__.py": "def use():\n    import absent"})
    project({"proj.egg-info/PKG-INFO": "Name: proj\nVersion: 1\n", "proj.egg-info/top_level.txt": "proj\n"})
    assert [finding.location.line for finding in env.check(script="app.py").warnings] == [2]


def test_an_entry_point_that_its_module_lacks_is_named(env, project):
    env.install("tool", files={"tool.py": "def main(): pass"})
    (error,) = env.check(script="tool:start").errors
    assert error.message.startswith("the entry point needs tool.start")
