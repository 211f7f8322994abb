"""A wheel's record spares the reading of its modules in any environment, and never changes a result."""

import os
import random
import shutil
import stat

import pytest
from support import Environment, compile_extension, compile_library

import envcheck
from envcheck._python.walk import Walk


@pytest.fixture
def reads(monkeypatch):
    """The modules whose imports were worked out, and not repeated from a record."""
    names, run = [], Walk.run_source
    monkeypatch.setattr(Walk, "run_source", lambda self, spec: names.append(spec.name) or run(self, spec))
    return names


def facts(env, *, cache):
    snapshot = envcheck.collect(python=env.python, cache=cache)
    return snapshot.imports, snapshot.libraries, snapshot.faults


def reinstall(env, name, version, source, **more):
    for info in env.site.glob(f"{name}-*"):
        shutil.rmtree(info)
    (env.site / f"{name}.py").unlink(missing_ok=True)
    if version:
        env.install(name, version, {f"{name}.py": source}, **more)


def test_a_changed_wheel_is_read_with_those_that_depend_on_it(env, reads):
    sources = {"low": "", "middle": "import low\nsize = 1", "bystander": "from middle import size"}
    sources["high"] = "import middle\nif middle.size:\n    import low"
    for name, source in sources.items():
        reinstall(env, name, "1.0", source)
    env.check(cache=True)
    for version, source, expected in [("2.0", "new = 1", {"low", "middle", "high"}), ("1.0", "", set())]:
        reinstall(env, "low", version, source)
        reads.clear()
        assert env.check(cache=True).ok and set(reads) == expected


QUESTIONS = {
    "a module": "importlib.util.find_spec('low') is not None",
    "a version": "importlib.metadata.version('other') == '2.0'",
    "a module's version": "other.__version__ == '2.0'",
    "a value": "other.SIZE > 1",
    "a variable": "os.environ.get('SWITCH') == 'on'",
    "a program": "shutil.which('some-tool') is not None",
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_record_lapses_with_an_answer_that_another_package_has_passed_on(env, tmp_path, monkeypatch, question):
    """Only the first of the two users makes the engine work the answer out."""
    head = "import importlib.metadata, importlib.util, os, shutil, other"
    reinstall(env, "other", "1.0", "__version__, SIZE = '1.0', 1")
    reinstall(env, "middle", "1.0", f"{head}\nIS_NEW = {QUESTIONS[question]}")
    reinstall(env, "first", "1.0", "import middle\nif middle.IS_NEW:\n    import other, unseen")
    reinstall(env, "unseen", "1.0", "")
    reinstall(env, "second", "1.0", "from middle import IS_NEW\nif IS_NEW:\n    import absent")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert env.check(cache=True).ok
    if question == "a module":
        reinstall(env, "low", "1.0", "")
    elif question == "a variable":
        monkeypatch.setenv("SWITCH", "on")
    elif question == "a program":
        (tmp_path / "some-tool").touch(0o755)
    else:
        reinstall(env, "other", "2.0", "__version__, SIZE = '2.0', 2")
    assert env.import_error("second")
    assert env.check(cache=True).errors[0].breaks == ("second",)


def test_a_module_that_leaves_something_behind_is_run_each_time(env, reads):
    reinstall(env, "shim", "1.0", "import sys\nsys.modules['made_up'] = object()")
    reinstall(env, "user", "1.0", "import shim, made_up")
    env.check(cache=True)
    reads.clear()
    assert env.check(cache=True).ok and reads == ["shim"]


def test_a_new_fault_is_reported_only_after_a_walk_without_records(env, reads):
    reinstall(env, "bystander", "1.0", "")
    env.check(cache=True)
    reinstall(env, "broken", "1.0", "import absent")
    for expected in ({"broken", "bystander"}, {"broken"}):
        reads.clear()
        assert not env.check(cache=True).ok and set(reads) == expected


def test_a_part_that_another_package_had_loaded_first_is_loaded_without_it(env, tmp_path):
    lazy = "import importlib\ndef __getattr__(name):\n    return importlib.import_module(f'lib.{name}')"
    alone = Environment(tmp_path / "alone")
    for each in (env, alone):
        each.install("lib", files={"lib/__init__.py": lazy, "lib/part.py": "import helper\nname, other = 1, 2"})
        reinstall(each, "user", "1.0", "import lib\nlib.part.name")
    reinstall(env, "early", "1.0", "import lib.part")
    reinstall(env, "helper", "1.0", "")
    assert env.check(cache=True).ok and alone.import_error("user")
    assert [fault.breaks for fault in facts(alone, cache=True)[2]] == [("user",)]


def test_a_variable_that_a_package_sets_does_not_count_where_it_is_not_installed(env):
    reinstall(env, "app", "1.0", "import os\nos.environ['BACKEND'] = 'os'\nimport lib")
    reinstall(env, "lib", "1.0", "import os\nif os.environ.get('BACKEND', 'absent') != 'os':\n    import absent")
    assert not facts(env, cache=True)[2]
    reinstall(env, "app", None, "")
    assert env.import_error("lib") and facts(env, cache=True)[2]


def test_a_record_lapses_with_a_library_that_another_package_could_load(env, tmp_path, monkeypatch):
    library = compile_library(tmp_path / "libfast.so", "int fast;")
    extension = compile_extension(env.site, "_fast", "extern int fast; int *use = &fast;", library)
    source = "try:\n    import _fast\n    IS_FAST = True\nexcept ImportError:\n    IS_FAST = False"
    env.install("middle", files={"middle.py": source, extension: None})
    for name in ("first", "second"):
        reinstall(env, name, "1.0", "import middle\nif not middle.IS_FAST:\n    import absent")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert not facts(env, cache=True)[2]
    monkeypatch.delenv("LD_LIBRARY_PATH")
    assert facts(env, cache=True) == facts(env, cache=False) and env.import_error("second")


def test_a_namespace_that_no_wheel_holds_is_read_each_time(env):
    reinstall(env, "user", "1.0", "from acme.core import load")
    (env.site / "acme").mkdir()
    for name, count in [("load", 0), ("renamed", 1)]:
        (env.site / "acme/core.py").write_text(f"{name} = 1")
        assert len(facts(env, cache=True)[2]) == count


def test_a_folder_that_takes_a_modules_place_is_not_given_its_trace(env):
    env.install("lib", files={"lib/__init__.py": "import lib.tools", "lib/tools.py": ""})
    assert not facts(env, cache=True)[2]
    (env.site / "lib/tools").mkdir()
    (env.site / "lib/tools/__init__.py").write_text("import absent")
    assert facts(env, cache=True)[2]


def test_a_deleted_optional_part_does_not_hide_it_in_a_whole_copy(env, tmp_path):
    files = {
        "lib/__init__.py": "try:\n    import lib.fast\nexcept ImportError:\n    pass",
        "lib/fast.py": "raise OSError",
    }
    for each in (env, whole := Environment(tmp_path / "whole")):
        each.install("lib", files=files)
    (env.site / "lib/fast.py").unlink()
    assert [len(facts(each, cache=True)[2]) for each in (env, whole)] == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_random_mixes_of_the_same_wheels_give_what_a_fresh_check_does(tmp_path, seed):
    rng, names = random.Random(seed), [f"part{number}" for number in range(7)]
    forms = [
        "import {0}",
        "from {0} import name",
        "from {0} import *",
        "import {0}\nname = {0}.name",
        "import {0}\nif {0}.FLAG:\n    import {1}",
        "try:\n    from {0} import name\nexcept ImportError:\n    import {1}",
        "try:\n    import {0}\nexcept ImportError:\n    {0} = None\nFLAG = {0} is None",
        "import importlib.util\nFLAG = importlib.util.find_spec('{0}') is not None",
        "import os\nos.environ['SWITCH'] = '{0}'\nimport {1}",
        "import os\nif os.environ.get('SWITCH', '') != '{0}':\n    import {1}",
        "import sys\nsys.modules['{0}'] = object()",
        "import {0}\nif not hasattr({0}, 'name'):\n    import {1}",
        "import {0}, os\n{0}.name = os.environ",
    ]

    def source(lower):
        own = f"FLAG = {rng.random() < 0.5}\n" + "name = 1\n" * (rng.random() < 0.9)
        return own + (rng.choice(forms).format(*rng.choices(lower, k=2)) if lower else "")

    wheels = {name: {version: source(names[:at]) for version in ("1.0", "2.0")} for at, name in enumerate(names)}
    environments, outcomes = [Environment(tmp_path / name) for name in ("one", "other")], set()
    for turn in range(16):
        env = environments[turn % 2]
        for name in names if turn < 2 else rng.sample(names, 2):
            version = rng.choice(["1.0", "1.0", "1.0", "2.0", "2.0", None])
            reinstall(env, name, version, wheels[name].get(version))
        fresh = facts(env, cache=False)
        assert facts(env, cache=True) == fresh
        outcomes.add(repr(fresh))
    assert len(outcomes) > 4


@pytest.mark.parametrize("seed", range(3))
def test_a_check_after_random_installs_and_edits_equals_a_fresh_one(env, seed):
    rng = random.Random(seed)
    names = [f"part{number}" for number in range(12)]
    extension = compile_extension(env.site / "base", "_C")
    env.install(
        "base", files={"base/__init__.py": "from . import _C, deep", "base/deep/__init__.py": "", extension: None}
    )
    for name in rng.sample(names, len(names)):
        other = rng.choice(names)
        tries = [f"try:\n    from {other} import gone\nexcept {each}:\n    pass" for each in ("OSError", "ImportError")]
        source = rng.choice(["import base", f"import {other}", "", "raise OSError", *tries])
        env.install(name, files={f"{name}/__init__.py": source}, requires=rng.choice([[], [], [f"{other}>1"]]))
        if rng.random() < 0.3:
            (env.site / "base/deep/__init__.py").write_text(rng.choice(["from .late import x", "import absent", ""]))
        if rng.random() < 0.2:
            (env.site / "base/deep/late.py").write_text("x = 1")
        assert facts(env, cache=True) == facts(env, cache=False)


def test_a_distribution_without_a_record_is_read_again(env):
    info = env.site / "old-1.0.egg-info"
    for top, source in (("first", ""), ("second", "import absent")):
        shutil.rmtree(info, ignore_errors=True)
        info.mkdir()
        (info / "PKG-INFO").write_text("Name: old\nVersion: 1.0\n")
        (info / "top_level.txt").write_text(top)
        (env.site / f"{top}.py").write_text(source)
        assert env.check(cache=True).ok == (not source)


def test_a_reinstall_without_a_record_is_walked_again_though_its_metadata_is_a_new_file(env, tmp_path):
    info = env.site / "old-1.0.egg-info"
    for top, source in (("first", ""), ("second", "import absent")):
        info.mkdir()
        (info / "PKG-INFO").write_text("Name: old\nVersion: 1.0\n")
        (info / "top_level.txt").write_text(top)
        (env.site / f"{top}.py").write_text(source)
        assert env.check(cache=True).ok == (not source)
        info.rename(tmp_path / top)  # The next one cannot get its inodes.


def with_wheels(env):
    env.install("numpy", files={"numpy/__init__.py": "from . import core", "numpy/core.py": "import os"})
    env.install("app", files={"app.py": "from numpy import gone"})
    return env


def test_another_environment_with_the_same_wheels_is_read_only_where_it_fails(env, tmp_path, reads):
    with_wheels(env).check(cache=True)
    other = with_wheels(Environment(tmp_path / "other"))
    reads.clear()
    report = other.check(cache=True)
    assert reads == ["app"]
    assert str(report) == str(other.check())
    assert str(env.prefix) not in str(report)


@pytest.mark.parametrize("content", [None, "import no"])
def test_a_deleted_or_replaced_file_of_the_same_wheel_is_noticed(env, tmp_path, content):
    with_wheels(env).check(cache=True)
    other = with_wheels(Environment(tmp_path / "other"))
    (core := other.site / "numpy/core.py").unlink()
    if content:
        core.write_text(content)
        os.utime(core, (core.stat().st_mtime + 1,) * 2)
    assert "numpy" in other.check(cache=True).errors[0].breaks


@pytest.mark.parametrize("patched_first", [False, True])
@pytest.mark.parametrize("kind", ["source", "library"])
def test_a_patch_that_keeps_size_and_time_is_not_shared_with_another_environment(tmp_path, kind, patched_first):
    needed = compile_library(tmp_path / "libz.so.6", "")
    extension = compile_extension(tmp_path, "app", "", needed)
    name, content, old, new = {
        "source": ("app.py", b"from numpy import gone", b"gone", b"core"),
        "library": (extension.name, extension.read_bytes(), b"libz.so.6", b"libm.so.6"),
    }[kind]
    plain, patched = Environment(tmp_path / "plain"), Environment(tmp_path / "patched")
    for each in (plain, patched):
        each.install("numpy", files={"numpy/__init__.py": "core = 1"})
        each.install("app", files={name: content})
    (patched.site / name).write_bytes(content.replace(old, new))
    for path in (*plain.site.rglob("*"), *patched.site.rglob("*")):
        os.utime(path, (1, 1))
    for each in (patched, plain) if patched_first else (plain, patched):
        assert each.check(cache=True).ok == (each.import_error("app") is None) == (each is patched)


def test_a_cache_that_was_filled_elsewhere_serves_read_only(env, tmp_path, monkeypatch, reads):
    (filled := tmp_path / "filled").mkdir(0o755)
    monkeypatch.setenv("ENVCHECK_CACHE", str(filled))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    with_wheels(env).check(cache=True)
    assert {stat.S_IMODE(path.stat().st_mode) for path in filled.glob("record-*")} == {0o644}
    assert {stat.S_IMODE(path.stat().st_mode) for path in filled.glob("facts-*")} == {0o600}
    moved = shutil.copytree(env.prefix, tmp_path / "moved", symlinks=True)
    monkeypatch.setattr(os, "access", lambda path, mode, real=os.access: path != str(filled) and real(path, mode))
    files, _ = sorted(filled.iterdir()), reads.clear()
    assert envcheck.check(python=moved).errors
    assert (reads, sorted(filled.iterdir())) == (["app"], files)


def test_a_rebuilt_wheel_of_the_same_version_and_sizes_is_noticed(env):
    env.install("lib", files={"lib.py": "aaa = 1"})
    env.install("app", files={"app.py": "from lib import aaa"})
    assert env.check(cache=True).ok
    (kept := env.site / "lib.py").rename(env.prefix / "old")
    env.install("lib", files={kept.name: "bbb = 1"})
    assert not env.check(cache=True).ok


def program_facts(env, script, *, cache):
    snapshot = envcheck.collect(python=env.python, script=script, cache=cache)
    return snapshot.imports, snapshot.faults, snapshot.coverage


def test_an_edited_program_is_checked_without_reading_its_libraries_again(env, tmp_path, reads):
    reinstall(env, "lib", "1.0", "import low\ndef run(size): ...")
    reinstall(env, "low", "1.0", "")
    script = tmp_path / "app.py"
    for line, is_ok, expected in [("", True, 2), ("lib.run(1)", True, 0), ("lib.run()", False, 2), ("", True, 2)]:
        script.write_text(f"import lib\n{line}")
        reads.clear()
        assert env.check(script=script, cache=True).ok == is_ok and len(reads) == expected


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_of_a_program_give_what_a_fresh_check_does(env, tmp_path, seed):
    rng, project = random.Random(seed), tmp_path / "project"
    (project / "other").mkdir(parents=True)
    (project / "other/low.py").write_text("")
    libraries = {
        "low": "import queue\nsize, table = 1, {'key': 0}",
        "switched": "import os\nif os.environ.get('SWITCH', '') != 'on':\n    import absent",
        "optional": "try:\n    import plugin\nexcept ImportError:\n    pass\nelse:\n    from plugin import hook",
        "user": "from low import size\nfrom queue import Queue\ndef run(size): ...",
        "chooser": "import low\nif low.size > 1 or low.table['key']:\n    import absent",
        "shim": "import low, os\nlow.gone = os.environ",
        "old": "from low import gone",
        "late": "import os\nif os.environ.get('SWITCH', '') == 'on':\n    def run(): ...\nelse:\n    def run(x): ...",
    }
    for name, source in libraries.items():
        reinstall(env, name, "1.0", source)
    changes = ["os.environ['SWITCH'] = 'on'", "sys.modules['absent'] = object()", "import low; low.size = 2"]
    changes += [
        f"sys.path.insert(0, {str(project / 'other')!r})",
        "import user; user.run()",
        "import low; low.size = 0",
    ]
    changes += ["import low; low.table['key'] = 1", "import late; late.run()"]
    choices, lines, outcomes = [*changes, *(f"import {name}" for name in libraries)], [], set()
    for _ in range(40):
        place = rng.randint(0, len(lines))
        lines[place : place + rng.choice([0, 1, 2])] = rng.choices(choices, k=rng.choice([0, 1, 1, 2]))
        if rng.random() < 0.15:
            own = project / rng.choice(["plugin.py", "queue.py"])
            own.unlink() if own.exists() else own.write_text("")
        (script := project / "app.py").write_text("\n".join(["import os, sys", *lines]))
        fresh = program_facts(env, script, cache=False)
        assert [program_facts(env, script, cache=True) for _ in range(2)] == [fresh, fresh]
        outcomes.add(repr(fresh))
    assert len(outcomes) > 10


def test_a_name_that_a_package_has_set_does_not_count_once_nothing_imports_that_first(env):
    sources = {"base": "", "shim": "import base, os\nbase.gone = os.environ", "old": "from base import gone"}
    for name, source in {**sources, "app": "import shim, old"}.items():
        reinstall(env, name, "1.0", source)
    env.check(cache=True)
    reinstall(env, "app", None, "")
    assert env.import_error("old") and facts(env, cache=True) == facts(env, cache=False)


def test_a_file_of_settings_that_a_library_reads_on_import_is_read_again(env, tmp_path):
    settings, script = tmp_path / "settings.json", tmp_path / "app.py"
    reinstall(env, "lib", "1.0", f"import json\nif json.load(open({str(settings)!r}))['fast']:\n    import absent")
    script.write_text("import lib")
    for value in ("false", "false", "true"):
        settings.write_text(f'{{"fast": {value}}}')
        assert env.check(script=script, cache=True).ok == (value == "false")
