"""The cache answers only while its fingerprint holds, and no fault in it reaches the user."""

import errno
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from support import WINDOWS, cached_texts, compile_extension, compile_library, not_on_windows, run

import envcheck
from envcheck import _cache, _pipeline


def verdict(env, **arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            envcheck.assert_ok(python=env.python, **arguments)
        except envcheck.IncompatibleEnvironmentError as error:
            return f"raised {error}"
    return "".join(str(each.message) for each in caught)


@pytest.fixture
def scans(monkeypatch):
    """Grows by one with each real check."""
    calls, collect = [], _pipeline.snapshots
    monkeypatch.setattr(_pipeline, "snapshots", lambda *arguments: calls.append(1) or collect(*arguments))
    return calls


@pytest.fixture
def cache():
    return Path(os.environ["ENVCHECK_CACHE"])


def test_an_unchanged_environment_is_not_scanned_again_and_keeps_its_warning(env, scans):
    env.install("lib", "2.0")
    env.install("numpy", requires=["lib<2"])
    first = verdict(env)
    assert "unmet-requirement" in first
    assert (verdict(env), len(scans)) == (first, 1)
    assert (verdict(env, ignore="unmet-requirement"), len(scans)) == ("", 2)


def test_a_cached_error_is_worked_out_again(env, scans):
    env.install("numpy", files={"numpy/__init__.py": "from . import core", "numpy/core.py": "import absent"})
    assert verdict(env).startswith("raised")
    (env.site / "numpy/core.py").write_text("")  # An edit that the fingerprint cannot notice.
    assert (verdict(env), len(scans)) == ("", 2)


def replace(source, path):
    """As an installer does: a new file under the old name."""
    path.parent.mkdir(exist_ok=True)
    os.replace(shutil.copy(source, f"{path}.new"), path)


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_give_the_same_answer_with_and_without_the_cache(env, tmp_path, monkeypatch, seed):
    good = compile_library(tmp_path / "good/libpart.so", "int part(void) { return 1; }")
    bad = compile_library(tmp_path / "bad/libpart.so", "int other(void) { return 1; }")
    flags = [good, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib"]
    extension = compile_extension(env.site / "torch", "_C", "int part(void); void *use = part;", *flags)
    library, on_path, stray, rules = (env.site / "torch/lib/libpart.so", *(tmp_path / n for n in ("ld", "py", "rules")))
    for folder in (on_path, stray, rules):
        folder.mkdir()
    replace(good, library)
    files = {"torch/__init__.py": "from . import _C\nfrom helper import name", extension: None, library: None}
    env.install("torch", files=files)
    rule = (
        'format = 1\nsummary = "helper is banned"\nseverity = "warning"\nsources = ["a test"]\n'
        'when.packages.helper.version = ">=1"\nfixes = [{ uninstall = ["helper"] }]\n'
        'examples = [{ fires = true, packages.helper = "1" }, { fires = false, packages.helper = "0.1" }]\n'
    )

    def install_helper(version, source):
        for info in env.site.glob("helper-*"):
            shutil.rmtree(info)
        (env.site / "helper.py").unlink(missing_ok=True)
        if version:
            env.install("helper", version, {"helper.py": source})

    def toggle(path, create):
        path.unlink() if path.exists() else create(path)

    def toggle_variable(name, value):
        monkeypatch.delenv(name) if name in os.environ else monkeypatch.setenv(name, str(value))

    # Each is a change and its undoing, so that most changes start from a cached "all is well".
    changes = [
        (lambda: install_helper("2.0", "renamed = 1"), lambda: install_helper("1.0", "name = 1")),
        (lambda: install_helper(None, ""), lambda: install_helper("1.0", "name = 1")),
        (lambda: replace(bad, library), lambda: replace(good, library)),
        (lambda: library.unlink(missing_ok=True), lambda: replace(good, library)),
        (lambda: toggle(on_path / "libpart.so", lambda path: replace(bad, path)),) * 2,
        (lambda: toggle(stray / "helper.py", lambda path: path.write_text("")),) * 2,
        (lambda: toggle(rules / "banned.toml", lambda path: path.write_text(rule)),) * 2,
        (lambda: toggle_variable("LD_LIBRARY_PATH", on_path),) * 2,
        (lambda: toggle_variable("PYTHONPATH", stray),) * 2,
    ]
    install_helper("1.0", "name = 1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(on_path))
    monkeypatch.setenv("PYTHONPATH", str(stray))
    rng, seen, undo = random.Random(seed), {verdict(env, rules=rules)}, []
    for _ in range(20):
        if undo and rng.random() < 0.8:
            undo.pop()()
        else:
            change, back = rng.choice(changes)
            change()
            undo.append(back)
        truth = verdict(env, rules=rules, cache=False)
        assert verdict(env, rules=rules) == truth
        seen.add(truth)
    assert len(seen) > 2


def test_a_library_that_appears_in_a_folder_of_sys_path_is_noticed(env, tmp_path):
    library = compile_library(tmp_path / "libpart.so.1", "int part;")
    extension = compile_extension(
        env.site, "numpy", "extern int part; int *use = &part;", library, "-Wl,-rpath,$ORIGIN"
    )
    env.install("numpy", files={extension: None})
    assert verdict(env).startswith("raised")
    shutil.copy(library, env.site)
    assert (verdict(env), env.import_error("numpy")) == ("", None)


def test_a_passing_read_error_is_reported_and_not_remembered(env, monkeypatch):
    env.install("numpy", files={"numpy/__init__.py": "import absent"})
    real = os.open

    def flaky(path, *arguments, **options):
        if str(path).endswith(os.path.join("numpy", "__init__.py")):
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", flaky)
        patch.delenv("ENVCHECK_DEBUG")
        assert "Input/output error" in str(env.check(cache=True))
        verdict(env)
    assert verdict(env).startswith("raised")


def test_a_file_named_in_the_arguments_is_watched(env, tmp_path):
    script = tmp_path / "app.py"
    script.write_text("import os")
    assert verdict(env, script=script) == ""
    script.write_text("import absent")
    assert verdict(env, script=script).startswith("raised")


def test_another_host_or_version_has_its_own_entry(env, scans, monkeypatch):
    verdict(env)
    if WINDOWS:
        monkeypatch.setenv("COMPUTERNAME", "other")
    else:
        real = os.uname()
        monkeypatch.setattr(os, "uname", lambda: os.uname_result((real[0], "other", *real[2:])))
    verdict(env)
    monkeypatch.setattr("envcheck._guard.__version__", "99")
    verdict(env)
    assert len(scans) == 3


def test_a_corrupt_cache_is_ignored(env, cache, scans):
    env.install("numpy", requires=["absent"])
    first, rng = verdict(env), random.Random(0)
    for damage in (
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"numpy", b"other"),
    ):
        for path in cache.iterdir():
            path.write_bytes(damage(path.read_bytes()))
        assert verdict(env) == first
    for path in cache.iterdir():
        path.write_bytes(rng.randbytes(500))
    assert (verdict(env), len(scans)) == (first, 5)


@not_on_windows("file modes")
def test_the_cache_is_private_and_one_that_others_can_write_is_not_trusted(env, cache, scans):
    env.install("numpy")
    verdict(env)
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.iterdir()} == {0o600}
    for path in cache.iterdir():
        path.chmod(0o666)
    verdict(env)
    assert len(scans) == 2


def test_the_cache_is_bounded_and_spares_other_files(cache, monkeypatch):
    monkeypatch.setattr(_cache, "_MOST_FILES", 10)
    (cache / "notes.txt").write_text("the user's own")
    for number in range(30):
        _cache.Entry("record", str(number)).write(b"{}")
    _cache.prune()
    assert len(list(cache.iterdir())) == 11
    assert (cache / "notes.txt").exists()


UNWRITABLE = "C:/no|such" if WINDOWS else "/proc/none"
HOMES = ("LOCALAPPDATA", "USERPROFILE", "TEMP", "TMP") if WINDOWS else ("HOME", "TMPDIR")


def guarded(env, before="", **options):
    code = f"{before}\nimport envcheck; envcheck.assert_ok(python={str(env.python)!r})"
    return run(sys.executable, "-c", code, **options)


@pytest.mark.parametrize(
    "hardship",
    [
        pytest.param(  # As on a full disk.
            "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))", marks=not_on_windows("setrlimit")
        ),
        f"import os; os.environ['ENVCHECK_CACHE'] = {UNWRITABLE!r}",
        f"import os; del os.environ['ENVCHECK_CACHE']; os.environ.update(dict.fromkeys({HOMES}, {UNWRITABLE!r}))",
    ],
)
def test_a_cache_that_cannot_be_written_costs_only_time(env, cache, hardship):
    env.install("numpy", files={"numpy.py": "import absent"})
    done = guarded(env, f"import sys; sys.dont_write_bytecode = True; {hardship}")
    assert "IncompatibleEnvironmentError" in done.stderr and "needs the module absent" in done.stderr
    assert not [path for path in cache.iterdir() if path.stat().st_size]


def test_a_kill_in_mid_write_leaves_no_wrong_answer(env):
    env.install("numpy")
    dies = "import os; os.replace = lambda *_: os.kill(os.getpid(), 9)"
    killed = 9 if WINDOWS else -signal.SIGKILL
    assert guarded(env, f"import sys; sys.dont_write_bytecode = True; {dies}").returncode == killed
    done = guarded(env)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("source", "status"), [("", 0), ("import absent", 1)])
def test_64_ranks_make_one_scan(env, source, status):
    env.install("numpy", files={"numpy.py": source})
    code = (
        "import envcheck._guard, sys; print(flush=True); sys.stdin.read()\n"
        f"try: envcheck.assert_ok(python={str(env.python)!r})\n"
        "finally: print('envcheck._collectors' in sys.modules)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    ranks = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(64)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        rank.stdin.close()
    assert [rank.stdout.read() for rank in ranks].count("True\n") == 1
    assert {rank.wait() for rank in ranks} == {status}


def test_a_cached_answer_imports_nothing_but_envcheck(env):
    code = (
        "import sys; before = set(sys.modules); import atexit; atexit.register(lambda: print(*{*sys.modules} - before))"
    )
    guarded(env, code)
    assert {name.partition(".")[0] for name in guarded(env, code).stdout.split()} <= {
        "envcheck",
        "atexit",
        "__future__",
    }


def test_an_edit_in_place_of_a_module_that_the_program_loads_is_noticed(env, tmp_path):
    env.install("lib", files={"lib/__init__.py": "from . import core", "lib/core.py": ""})
    (script := tmp_path / "app.py").write_text("import lib")
    assert verdict(env, script=script) == ""
    (env.site / "lib/core.py").write_text("import absent")
    assert verdict(env, script=script).startswith("raised")


def test_a_variable_is_watched_without_storing_its_value(env, scans, cache, monkeypatch):
    env.install("numpy")
    for value, scanned in (("first-secret", 1), ("first-secret", 1), ("other-secret", 2), ("", 3)):
        monkeypatch.setenv("PYTHONNOUSERSITE", value)
        assert (verdict(env), len(scans)) == ("", scanned)
        assert {path.name.partition("-")[0] for path in cache.iterdir()} == {"facts", "record", "verdict"}
        assert not any("-secret" in text for text in cached_texts())


def test_ranks_with_their_own_variables_each_start_from_the_cache(env, scans, monkeypatch):
    env.install("numpy")
    for _ in range(2):
        for card in "0123":
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", card)
            assert verdict(env) == ""
        assert len(scans) == 4
