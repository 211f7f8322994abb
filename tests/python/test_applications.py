"""The shapes of real projects: installed scripts, back ends, registries and settings. A real run is the oracle."""

import pytest
from support import not_on_windows, run

UNDECIDED = "import os\nfast = os.getpid() > 0\ndef predict():\n    import absent\n"
APPLICATION = """
import argparse
def export():
    import absent_exporter
def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--engine", default="plain")
    for _ in os.listdir(os.sep):
        if parser.parse_args().engine == "onnx":
            import absent_runtime
import os
"""


@pytest.fixture
def judged(env, tmp_path, monkeypatch):
    """Gives whether the real run fails, and the severities."""

    def judged(source, *args, **files):
        for name, text in {"app": source, **files}.items():
            (tmp_path / f"{name}.py").write_text(text)
        monkeypatch.chdir(tmp_path)
        report = env.check(script="app.py", args=args)
        return bool(run(env.python, "-B", "app.py", *args).returncode), [each.severity for each in report.findings]

    return judged


@pytest.mark.parametrize(("engine", "severities"), [("plain", []), ("onnx", ["error"])])
@pytest.mark.parametrize("start", [{"script": "tool"}, {"module": "tool"}])
def test_an_installed_application_is_followed_like_the_users_own_code(env, start, engine, severities):
    launch = "import sys\nfrom tool import main\nsys.exit(main())"
    env.install("tool", files={"tool/__init__.py": APPLICATION, "tool/__main__.py": launch})
    script = env.install_script("tool", launch)
    assert bool(run(env.python, script, "--engine", engine).returncode) == bool(severities)
    assert [each.severity for each in env.check(**start, args=["--engine", engine]).findings] == severities


def test_the_last_line_says_that_a_framework_is_not(env):
    files = {f"tool/part{number}.py": "pass\n" * 1000 for number in range(200)}
    env.install("tool", files={**files, "tool/__init__.py": APPLICATION, "tool/__main__.py": "import tool"})
    assert "main path of tool" in str(env.check(module="tool")).splitlines()[-1]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if fast:\n    predict()\nelse:\n    for _ in os.listdir('/'):\n        predict()", (True, ["error"])),
        ("predict() if fast else predict()", (True, ["error"])),
        ("if fast:\n    pass\nelif fast is None:\n    predict()\nelse:\n    predict()", (False, ["warning"])),
        ("if not fast:\n    predict()\nelse:\n    fast or predict()", (False, ["warning"])),
        ("if not fast:\n    predict()\nelse:\n    fast and os._exit(0)\n    predict()", (False, ["warning"])),
        ("import threading\nlock = threading.Lock()\nwith lock:\n    predict()", (True, ["error"])),
        ("import subprocess\nsubprocess.getoutput('git describe')\npredict()", (True, ["error"])),
        ("kinds = [False, False]\nkinds[1] = True\nif kinds[1]:\n    predict()", (True, ["error"])),
        ("def f(kind):\n    if locals()['kind'] == 1:\n        predict()\nf(1)", (True, ["error"])),
        (
            "def f():\n    for a in os.listdir('/')[:0]: pass\n    'a' in locals() and predict()\nf()",
            (False, ["warning"]),
        ),
    ],
)
def test_a_fault_is_an_error_where_every_way_meets_it(judged, body, expected):
    assert judged(UNDECIDED + body) == expected


def test_only_the_back_ends_that_can_be_imported_go_on(judged):
    choose = (
        "def choose():\n    if not fast:\n        from absent_other import predict as other\n        return other\n"
    )
    assert judged(f"{UNDECIDED}{choose}    return predict\nchoose()()") == (True, ["error", "warning"])


def test_many_back_ends_in_several_files_are_one_warning(judged):
    arms = "".join(f"if fast is {number}:\n    import absent_{number}\n" for number in (None, False, ...))
    assert judged(f"{UNDECIDED}{arms}import other", other=UNDECIDED + arms) == (False, ["warning", "note"])


@not_on_windows("os.register_at_fork")
def test_what_a_module_registers_as_it_is_imported_is_a_note(judged):
    assert judged("import exporters", exporters=f"{UNDECIDED}os.register_at_fork(before=predict)") == (False, ["note"])


@pytest.mark.parametrize(("args", "expected"), [((), (True, ["error"])), (("kind=new",), (False, ["warning"]))])
def test_executed_settings_are_followed(judged, args, expected):
    settings = "import sys\nfor word in sys.argv[1:]:\n    globals()[word.split('=')[0]] = eval('0')"
    source = "kind = 'old'\nexec(open('settings.py').read())\nif kind == 'old':\n    import absent"
    assert judged(source, *args, settings=settings) == expected


@pytest.mark.parametrize(("args", "expected"), [((), (True, ["error"])), (("--new",), (False, ["warning"]))])
def test_an_action_of_the_programs_own_does_nothing_unless_it_is_given(judged, args, expected):
    source = """
import argparse
class Renew(argparse.Action):
    def __call__(self, parser, options, *_):
        options.kind = "new"
parser = argparse.ArgumentParser()
parser.add_argument("--kind", default="old")
parser.add_argument("--new", nargs=0, action=Renew)
if parser.parse_args().kind == "old":
    import absent
"""
    assert judged(source, *args) == expected


@pytest.mark.parametrize(
    "change",
    [
        "(found if os.getpid() else [1])[0] = 1",
        "list(map(put, itertools.repeat(found), range(os.getpid() and 1)))",
        "for each in [found] * (os.getpid() and 1):\n    put(each, 0)",
        "def forgets():\n    try:\n        import absent\n    except ImportError as error:\n        pass\n"
        "    return 'error' not in locals()\nfound[0] = forgets()",
    ],
)
def test_a_list_that_changes_under_another_name_decides_nothing(judged, change):
    head = "import itertools, os\nfound = [0]\ndef put(items, at):\n    items[at] = 1\n"
    has_failed, severities = judged(f"{head}{change}\nif not found[0]:\n    import absent")
    assert not has_failed and "error" not in severities


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("for _ in glob.glob('*.py')", (True, ["error"])),
        ("for _ in glob.glob('*.csv')", (False, ["warning"])),
        ("for _ in enumerate(eval('glob').__path__ if glob.os.getpid() < 0 else [])", (False, ["warning"])),
        ("for _ in eval('dict(extras={})')['extras'].items()", (False, ["warning"])),
        ("some = []\nif glob.os.getpid() < 0:\n    some.append(1)\nfor _ in some", (False, ["warning"])),
        ("for _ in filter(None, [''])", (False, ["warning"])),
        ("while len(glob.glob('*.py')) < 100", (True, ["error"])),
        ("while len(glob.glob('*.py')) > 100", (False, ["warning"])),
    ],
)
def test_only_a_loop_that_goes_through_data_counts_as_run(judged, loop, expected):
    assert judged(f"import glob\n{loop}:\n    import absent") == expected


def test_a_fault_in_a_loop_says_that_it_takes_an_item(env, tmp_path):
    (script := tmp_path / "app.py").write_text("import sys\nfor line in sys.stdin:\n    import absent")
    (error,) = env.check(script=script).errors
    assert "one item" in error.evidence[-1]


@pytest.mark.parametrize(
    "change", ["sys.argv = sys.argv[:1]", "if '--wide' in sys.argv:\n    sys.argv.remove('--wide')"]
)
def test_a_library_may_take_its_own_options_away(env, judged, change):
    env.install("gui", files={"gui.py": f"import sys\n{change}"})
    has_failed, severities = judged("import sys, gui\nif sys.argv[1:]:\n    import absent", "--wide")
    assert not has_failed and "error" not in severities


def test_a_flag_that_is_set_on_an_unknown_object_may_be_any_objects(judged):
    source = """
import gc
class Layer:
    def __init__(self):
        self.is_fused = True
def unfuse(each):
    if isinstance(each, Layer):
        each.is_fused = False
layer = Layer()
unfuse(next(each for each in gc.get_objects() if type(each).__name__ == "Layer"))
if layer.is_fused:
    import absent
"""
    assert judged(source) == (False, ["warning"])


def test_settings_that_are_kept_as_items_change_without_being_named(env, judged):
    library = """
    class Settings(dict):
        __getattr__ = dict.__getitem__
        def __setattr__(self, name, value):
            self[name] = value
        def merge(self, words):
            self.update(zip(words[::2], words[1::2]))
    """
    env.install("conf", files={"conf.py": library})
    source = "import conf, sys\nit = conf.Settings()\nit.kind = 'old'\nit.merge(sys.argv[1:])\n"
    assert judged(f"{source}if it.kind == 'old':\n    import absent", "kind", "new") == (False, ["warning"])


def test_the_last_line_says_that_a_function_which_calls_itself_is_not_followed(env, tmp_path):
    (script := tmp_path / "app.py").write_text("def apply(parts):\n    return parts and apply(parts - 1)\napply(2)")
    assert "main path from app.py:2" in str(env.check(script=script)).splitlines()[-1]


def test_a_fault_in_a_loop_is_not_lost_to_a_handler_that_raises(judged):
    source = "import os\ntry:\n    for _ in os.listdir():\n        import absent\nexcept Exception:\n    raise OSError"
    assert judged(source) == (True, ["warning"])
