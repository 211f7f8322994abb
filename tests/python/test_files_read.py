"""What a program reads from files and folders decides its way. A real run is the oracle."""

import sys
import textwrap

import pytest
from support import not_on_windows, run

import envcheck

SECRET = "hunter2-of-the-team"
FILES = {
    "app.json": f'{{"backend": "absent", "token": "{SECRET}", "sizes": [1, 2], "fast": false}}',
    "app.yaml": "model:\n  backend: absent\n  fast: no\n",
    "app.toml": '[model]\nbackend = "absent"\nfast = false\n',
    "zoo/__init__.py": "",
    "zoo/old_net.py": "import absent",
    "zoo/plain_net.py": "",
    "empty/.keep": "",
}
HEAD = "import glob, importlib, json, os, pathlib, shutil, sys, yaml\n"
READERS = [
    "json.load(open('app.json'))",
    "json.loads(open('app.json', encoding='utf-8').read())",
    "json.loads(pathlib.Path(__file__).with_name('app.json').read_text())",
    "yaml.safe_load(open(os.path.join(os.path.dirname(__file__), 'app.yaml')))['model']",
    "yaml.load(pathlib.Path('app.yaml').open(), Loader=yaml.SafeLoader)['model']",
    *["__import__('tomllib').load(open('app.toml', 'rb'))['model']"] * (sys.version_info >= (3, 11)),
]
USE = "importlib.import_module(json.load(open('app.json'))['backend'])"


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Gives the report, and whether a real run then fails."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def judge(source):
        (script := tmp_path / "app.py").write_text(HEAD + textwrap.dedent(source))
        report = envcheck.check(script=script, python=sys.executable)
        return report, bool(run(sys.executable, "-B", script, cwd=tmp_path).returncode)

    return judge


@pytest.mark.parametrize(
    "source",
    [
        *(f"importlib.import_module({reader}['backend'])" for reader in READERS),
        "for name in os.listdir('zoo'):\n    name.endswith('_net.py') and importlib.import_module('zoo.' + name[:-3])",
        "for path in pathlib.Path('zoo').glob('*_net.py'):\n    importlib.import_module(f'zoo.{path.stem}')",
        "for path in sorted(glob.glob('zoo/*_net.py')):\n    importlib.import_module(path[:-3].replace('/', '.'))",
        "if os.path.isfile('app.json'):\n    import absent",
    ],
)
def test_a_failure_that_the_files_lead_to_is_an_error(judge, source):
    report, fails = judge(source)
    assert fails and ["absent" in error.message for error in report.errors] == [True]


@pytest.mark.parametrize(
    "source",
    [
        *(f"if {reader}['fast']:\n    import absent" for reader in READERS),
        "if not pathlib.Path('zoo').is_dir():\n    import absent",
    ],
)
def test_a_way_that_the_files_rule_out_is_not_reported(judge, source):
    report, fails = judge(source)
    assert not fails and not report.findings


@pytest.mark.parametrize(
    "source",
    [
        f"json.dump({{'backend': 'os'}}, file := open('app.json', 'w'))\nfile.close()\n{USE}",
        f"pathlib.Path('app.json').write_text('{{\"backend\": \"os\"}}')\n{USE}",
        f"open(eval('\"app.json\"'), 'w').write('{{\"backend\": \"os\"}}')\n{USE}",
        pytest.param(f"os.system('''echo '{{\"backend\": \"os\"}}' > app.json''')\n{USE}", marks=not_on_windows("sh")),
        f"os.mkdir('run')\nos.chdir('run')\nopen('app.json', 'w').write('{{\"backend\": \"os\"}}')\n{USE}",
        "importlib.import_module(json.load(open('app.json'), object_hook=lambda _: {'backend': 'os'})['backend'])",
        "seen = []\njson.loads('{}', object_hook=seen.append)\nif not seen:\n    import absent",
        "os.remove('app.json')\nif os.path.exists('app.json'):\n    import absent",
        "shutil.rmtree('zoo')\nif os.path.isdir('zoo'):\n    import absent",
        "os.makedirs('empty/made')\nif len(os.listdir('empty')) == 1:\n    import absent",
        f'pathlib.Path(eval(\'"app.json"\')).write_text(\'{{"backend": "os"}}\')\n{USE}',
        "import sqlite3\nsqlite3.connect('empty/a.db').execute('create table a (b)')\n"
        "if len(os.listdir('empty')) == 1:\n    import absent",
        "if yaml.load(open('app.yaml'), Loader=yaml.BaseLoader)['model']['fast'] != 'no':\n    import absent",
        "file = open('app.yaml')\nfor line in file:\n    break\nif 'model' in yaml.safe_load(file):\n    import absent",
        "settings = json.load(open('app.json'))\nsettings.update(eval('dict(backend=\"os\")'))\n"
        "importlib.import_module(settings['backend'])",
    ],
)
def test_what_the_program_may_have_changed_decides_nothing(judge, source):
    report, fails = judge(source)
    assert not fails and not report.errors


def test_a_reader_is_still_held_to_its_signature(judge):
    report, fails = judge("yaml.load(open('app.yaml'))")
    assert fails and [error.rule for error in report.errors] == ["wrong-call"]


def test_no_value_of_a_file_is_reported_unless_it_is_the_cause(judge):
    report, fails = judge(
        """
        settings = json.load(open("app.json"))
        if importlib.util.find_spec(settings["backend"]) is None:
            raise ImportError(f"{settings['backend']} is needed to log in with {settings['token'].upper()!r}")
        """
    )
    assert fails and "absent is needed" in report.errors[0].symptom
    assert "hunter2" not in report.render("json", verbose=True).lower()


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [x, x, x, x]\n"
        + "".join(f"{b}: &{b} [*{a}, *{a}, *{a}]\n" for a, b in zip("abcdefghijklmnopq", "bcdefghijklmnopqr")),
        "model: &self [*self]",
        "model: " + "[" * 5000,
        "model: !!python/object/apply:os.mkdir [made]",
        "? [a, b]\n: 2001-01-01",
    ],
    ids=["aliases", "circle", "nesting", "code", "odd key"],
)
def test_an_odd_file_is_unknown_and_runs_nothing(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.yaml").write_text(text)
    (tmp_path / "app.py").write_text(f"{HEAD}if yaml.unsafe_load(open('app.yaml')):\n    import absent")
    report = envcheck.check(script="app.py", python=sys.executable)
    assert [each.severity for each in report.findings] == ["warning"] and not (tmp_path / "made").exists()
