"""The way that a run takes: by its exits, its first calls and its arguments. A real run is the oracle."""

import textwrap

import pytest
from support import cli, not_on_windows, run

import envcheck

PARSER = "import argparse, sys\nparser = argparse.ArgumentParser(description='demo')\n"
LOADER = f"""{PARSER}
def load(weights, size, **others):
    if weights.endswith(".onnx"):
        import absent_runtime
    if size > 8 and not others["quiet"]:
        import absent_tiler
group = parser.add_argument_group("model")
group.add_argument("--weights", "-w", default="best.pt", help="the file")
parser.add_argument("--size", type=int, default="4", choices=[4, 9])
parser.add_argument("--quiet", action="store_true")
parser.add_argument("--version", action="version", version="1")
load(**vars(parser.parse_args()))
"""
COMMANDS = f"""{PARSER}
def export(options):
    import absent_exporter
commands = parser.add_subparsers(dest="command")
commands.add_parser("export", aliases=["e"]).set_defaults(run=export)
commands.add_parser("list").set_defaults(run=print)
options = parser.parse_args()
options.run(options)
"""
CHOICE = "if options.kind == 'old':\n    import absent"
OLD = f"{PARSER}parser.add_argument('--kind', default='old')\n"


@pytest.fixture
def write(tmp_path):
    def write(source):
        (script := tmp_path / "app.py").write_text(textwrap.dedent(source))
        return script

    return write


def severities(report):
    return [finding.severity for finding in report.findings]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("import sys\nif sys.argv[5:]:\n    sys.exit('usage')\nimport absent", 4),
        ("import sys\ndef usage():\n    raise SystemExit(2)\nif sys.argv[5:]:\n    usage()\nimport absent", 6),
        ("import sys\ntry:\n    print(input)\n    import absent\nexcept Exception:\n    sys.exit(1)", 4),
        ("def die():\n    exit(3)\ntry:\n    import absent\nexcept ImportError:\n    die()", 4),
        ("import shutil\nif not shutil.which('absent'):\n    raise SystemExit('absent is needed')", 3),
        (f"{PARSER}if sys.argv[5:]:\n    parser.error('too many')\nimport absent", 5),
        (
            "it = None\ndef get():\n    global it\n    if it is None:\n        import absent\n        it = 1\nget()",
            5,
        ),
    ],
)
def test_a_failure_that_no_run_gets_past_is_an_error(env, write, source, line):
    script = write(source)
    assert run(env.python, script).returncode
    (error,) = env.check(script=script).errors
    assert "absent" in error.message and error.location.line == line


@pytest.mark.parametrize(
    "source",
    [
        "import sys\ntry:\n    import absent\nexcept ImportError:\n    sys.exit(0)",
        pytest.param(
            "import sys\ntry:\n    import absent\nexcept ImportError:\n    sys.exit(256)",
            marks=not_on_windows("an exit status of one byte"),
        ),
        "import sys\nsys.excepthook = lambda *error: sys.exit(0)\nimport absent",
        "import os\nclass Done(SystemExit):\n    def __init__(self, text):\n        super().__init__(0)\n"
        "if os.getpid():\n    raise Done('nothing to do')\nimport absent",
        f"import os\n{PARSER}parser.add_argument('-x', default=argparse.SUPPRESS if os.getpid() else 1)\n"
        "if hasattr(parser.parse_args([]), 'x'):\n    import absent",
        "import os, sys\ntry:\n    import absent\nexcept ImportError:\n"
        "    os.execv(sys.executable, [sys.executable, '-V'])\n    sys.exit(1)",
        "import sys\ndef main():\n    sys.exit(0)\nif not sys.argv[1:]:\n    main()\n    sys.exit(1)\nimport absent",
        "from concurrent.futures import ThreadPoolExecutor\nit = None\ndef get(path=None):\n    global it\n"
        "    if it is None:\n        it = path or __import__('absent')\n"
        "ThreadPoolExecutor().submit(get, 'a').result()\nget()",
        f"{PARSER}parser.add_argument('-e', nargs='*', default=[])\nfor e in parser.parse_args().e:\n    import absent",
        "import sys\ntry:\n    import absent\nexcept ImportError:\n    sys.exit(len(sys.argv) - 1)",
        "import sys\ntry:\n    try:\n        import absent\n    except ImportError:\n        sys.exit(1)\n"
        "except SystemExit:\n    pass",
        "import threading\n_it = None\ndef give():\n    global _it\n    _it = 1\n"
        "def get():\n    global _it\n    if _it is None:\n        import absent\n        _it = 2\n"
        "(thread := threading.Thread(target=give)).start()\nthread.join()\nget()",
    ],
)
def test_a_run_that_may_end_well_gets_no_error(env, write, source):
    script = write(source)
    assert run(env.python, script).returncode == 0
    assert not env.check(script=script).errors


@pytest.mark.parametrize(
    ("source", "args"),
    [
        *(
            (LOADER, args)
            for args in ([], ["-w", "a.onnx"], ["--wei=a.onnx"], ["--size", "9"], ["--size=9", "--quiet"])
        ),
        *((COMMANDS, [command]) for command in ("export", "e", "list")),
        *(("import sys\nif sys.argv[1] == 'old':\n    import absent", [word]) for word in ("old", "")),
        (f"{OLD}sys.argv += ['--kind', 'new']\noptions = parser.parse_args()\n{CHOICE}", []),
        (f"{OLD}sys.argv = ['app']\noptions = parser.parse_args()\n{CHOICE}", ["--kind", "new"]),
        (f"{OLD}options, _ = parser.parse_known_args()\n{CHOICE}", ["--other"]),
    ],
)
def test_the_arguments_decide_as_in_a_real_run(env, write, source, args):
    script = write(source)
    report = env.check(script=script, args=args)
    assert bool(report.errors) == bool(run(env.python, script, *args).returncode)
    assert not report.warnings


@pytest.mark.parametrize(
    "change",
    [
        "parser.set_defaults(**eval('dict(kind=1)'))\noptions = parser.parse_args()",
        "for kind in open(__file__).readlines(1):\n    parser.set_defaults(kind=kind)\noptions = parser.parse_args()",
        "import operator\noperator.methodcaller('set_defaults', kind=1)(parser)\noptions = parser.parse_args()",
        "import operator\noperator.methodcaller('__call__', kind=1)(parser.set_defaults)\n"
        "options = parser.parse_args()",
        "parser._actions[-1].default = 1\noptions = parser.parse_args()",
        "parser.add_argument('kind', nargs='?', default='old').default = 1\noptions = parser.parse_args()",
        "options = parser.parse_args(namespace=argparse.Namespace(kind=1))",
        "options = parser.parse_args()\nvars(options).update(eval('dict(kind=1)'))",
        "options = parser.parse_args()\nfor key in open(__file__).readlines(1):\n    setattr(options, 'kind', key)",
        "import operator\noptions = parser.parse_args()\noperator.methodcaller('__setattr__', 'kind', 1)(options)",
        "for word in open(__file__).readlines(1):\n    sys.argv.append('--kind=1')\noptions = parser.parse_args()",
    ],
)
def test_an_option_that_may_have_changed_decides_nothing(env, write, change):
    script = write(f"{OLD}{change}\n{CHOICE}")
    assert run(env.python, script).returncode == 0
    assert not env.check(script=script, args=[]).errors


def test_without_arguments_the_defaults_lead_and_nothing_is_certain(env, write):
    assert severities(env.check(script=write(LOADER))) == ["note", "note"]
    (warning,) = env.check(script=write(LOADER.replace("best.pt", "best.onnx"))).warnings
    assert "absent_runtime" in warning.message and "after --" in warning.evidence[-2]
    assert warning.evidence[-1] == "that depends on --weights"
    assert severities(env.check(script=write(f"{LOADER}import absent")))[0] == "error"


def test_a_model_that_is_a_default_is_judged(env, write, tmp_path):
    (model := tmp_path / "model.pkl").touch()
    options = f"parser.add_argument('--model', default={str(model)!r})\npath = parser.parse_args().model\n"
    script = write(f"{PARSER}import pickle\n{options}pickle.load(open(path, 'rb'))")
    assert severities(env.check(script=script)) == ["warning"]
    assert severities(env.check(script=script, args=[])) == ["error"]


@pytest.mark.parametrize(
    "args", [["--token", "hunter2"], ["--help"], ["--version"], ["--size", "hunter2"], ["--size", "5"]]
)
def test_arguments_that_are_refused_are_neither_quoted_nor_passed_over(env, write, args, capsys):
    report = env.check(script=write(f"{LOADER}import absent"), args=args)
    assert report.ok and "not checked: the arguments" in str(report) and "hunter2" not in str(report)
    assert capsys.readouterr() == ("", "")


def test_the_command_takes_arguments_after_two_dashes(env, write):
    script, python = write(LOADER), ("--python", env.python)
    assert cli("check", script, *python, "--", "-w", "a.onnx").returncode == 1
    assert cli(script, *python, "--strict", "--").returncode == 0
    assert cli("check", *python, "--", write("import absent")).returncode == 1


def test_an_installed_script_by_its_name(env):
    env.install("tool", files={"tool.py": "import sys\ndef main():\n    if 'old' in sys.argv:\n        import absent"})
    env.install_script("tool", "import sys\nfrom tool import main\nsys.exit(main())")
    assert env.check(script="tool", args=["new"]).ok and not env.check(script="tool", args=["old"]).ok


@pytest.mark.parametrize(
    "arguments", [{"script": __file__, "args": "--size 9"}, {"args": []}, {"script": __file__, "args": [9]}]
)
def test_unusable_arguments(arguments):
    with pytest.raises(envcheck.InputError, match="arg"):
        envcheck.check(**arguments)


@pytest.mark.parametrize(
    ("source", "lost"),
    [
        ("import pickle\nmodel = pickle.loads(eval('b\"\"'))\nprint(model.predict([1]))", "app.py:3"),
        (f"{PARSER}net = eval(parser.parse_args().kind)\nnet(1)", "app.py:4"),
        ("class Net:\n    def __call__(self, x): pass\nprepare = eval('abs')\nNet()(prepare(1))", None),
    ],
)
def test_the_last_line_says_where_the_main_path_was_lost(env, write, source, lost):
    last = str(env.check(script=write(source))).splitlines()[-1]
    assert f"not checked: the main path from {lost}." in last if lost else last == "No problems found."


def test_a_project_that_is_not_installed_is_one_finding(env, write):
    (error,) = env.check(script=write("import torch\nimport yaml\nimport cv2\nimport tqdm")).errors
    assert "torch, yaml, cv2 and tqdm" in error.message and len(error.fixes[0].install) == 4


@pytest.mark.parametrize(
    ("arms", "fails"),
    [
        (("import absent", "import absent"), True),
        (("from broken import part", "import broken"), True),
        (("import absent", "pass"), False),
    ],
)
def test_an_import_in_both_arms_of_a_librarys_test_is_certain(env, write, arms, fails):
    source = "import os\ndef load():\n    if not os.getpid():\n        {}\n    else:\n        {}".format(*arms)
    env.install("store", files={"store/__init__.py": source})
    env.install("broken", files={"broken/__init__.py": "import absent"})
    script = write("import store\nstore.load()")
    assert bool(env.check(script=script).errors) == bool(run(env.python, script).returncode) == fails
