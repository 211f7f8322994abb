"""The command: exit statuses, output, settings, other interpreters and bad input."""

import codecs
import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    EXTENSION_SUFFIX,
    ROOT,
    WINDOWS,
    Environment,
    as_user,
    cli,
    compile_extension,
    compile_library,
    make_fifo,
    make_symlink,
    not_on_windows,
    open_terminal,
    run,
)

import envcheck
from envcheck._cli import main

OLD_PYTHONS = sorted(Path.home().glob(".pyenv/versions/3.[6-9].*/bin/python"))
SAVED_AS = {
    "BOM and CRLF": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 without a BOM": lambda text: text.encode("utf-16-be"),
    "blank lines and CR": lambda text: f"\n\n{text}\n\n".replace("\n", "\r").encode(),
}


def command(*arguments):
    """In this process, which is quicker than a child."""
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            status = main([*map(str, arguments)])
        except SystemExit as error:
            status = error.code
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), errors.getvalue())


def rules_of(done):
    return sorted(finding["rule"] for finding in json.loads(done.stdout)["findings"] if finding["severity"] != "note")


def break_an_import(env):
    env.install("helper", "2.0")
    env.install("app", files={"app.py": "from helper import gone"}, requires=["helper<2"])
    return env


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    return break_an_import(Environment(tmp_path_factory.mktemp("broken")))


@pytest.fixture(scope="module")
def saved(broken, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "snapshot.json"
    path.write_text(envcheck.collect(python=broken.python, cache=False).to_json())
    return path


def test_exit_statuses(env):
    healthy = cli("--python", env.prefix, cwd=ROOT)
    assert (healthy.returncode, healthy.stderr) == (0, "")
    assert healthy.stdout.endswith("No problems found.\n")
    (env.install("odd") / "METADATA").write_bytes(b"\xff\0")
    assert command("--python", env.prefix).returncode == 0
    assert command("--python", env.prefix, "--strict").returncode == 1
    assert command("--python", env.prefix, "--only", "absent").returncode == 2
    assert command("--python", break_an_import(env).prefix).returncode == 1


def test_the_json_contract(saved):
    done = command("--snapshot", saved, "--format", "JSON")
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr, report["format"], report["ok"]) == (1, "", 1, False)
    assert all({"what", "why"} <= set(skipped) for skipped in report["skipped"])
    finding = report["findings"][0]
    assert " ".join(finding) == "rule severity message subjects breaks symptom evidence location fixes sources"
    assert (finding["rule"], finding["severity"], finding["location"]) == ("missing-name", "error", None)
    assert (finding["subjects"], finding["breaks"]) == (["app", "helper"], ["app"])
    fix = {**finding["fixes"][0], "summary": ""}
    assert fix == {"summary": "", "install": ["helper<2"], "uninstall": [], "index": None, "env": {}}


def test_a_snapshot_gives_the_same_report_without_the_environment(env):
    break_an_import(env)
    live = [command("--python", env.python, "--format", form).stdout for form in ("text", "json")]
    Path("facts").write_text(command("snapshot", "--python", env.python).stdout)
    shutil.rmtree(env.prefix)
    assert [command("--snapshot", "facts", "--format", form).stdout for form in ("text", "json")] == live


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_on_a_terminal(saved, monkeypatch, variables, coloured):
    for name, value in {"TERM": "xterm", **variables}.items():
        monkeypatch.setenv(name, value)
    screen, terminal = open_terminal()
    with open(terminal, "w") as output, contextlib.redirect_stdout(output):
        main(["--snapshot", str(saved)])
        shown = os.read(screen, 1 << 16)
    os.close(screen)
    assert b"python" in shown
    assert (b"\x1b[" in shown) == coloured
    assert "\x1b" not in command("--snapshot", saved).stdout


def test_text_from_a_package_stays_text(env):
    env.install("app", "1.0\x1b[2J\x07\u202e caf\u00e9", {"app.py": "import absent"}, requires=["absent"])
    done = cli("--python", env.python, env={"PYTHONIOENCODING": "ascii"}, cwd=ROOT)
    assert (done.returncode, done.stderr) == (1, "")
    assert r"1.0\x1b[2J" in done.stdout
    assert done.stdout.replace("\n", "").isprintable()


@pytest.mark.xfail(WINDOWS, reason="there a closed pipe raises EINVAL, which is taken for a crash", strict=True)
def test_a_closed_pipe_makes_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "envcheck", "rules"], stdout=writer, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(writer)
    assert (done.returncode, done.stderr) == (2, b"")


def test_help_and_version():
    assert command("--version").stdout == f"envcheck {envcheck.__version__}\n"
    assert "snapshot" in command("--help").stdout
    assert "--python" in command("check", "--help").stdout


def test_a_script_needs_no_command(broken):
    Path("main.py").write_text("import helper")
    assert command("main.py", "--python", broken.python).returncode == 0
    Path("main.py").write_text("import app")
    assert command("main.py", "--python", broken.python).returncode == 1


# Settings, and files as people save them.


def test_settings_are_found_above_and_their_paths_start_there(broken, tmp_path, monkeypatch):
    python = os.path.relpath(broken.prefix)
    Path("pyproject.toml").write_text(f"[tool.envcheck]\npython = '{python}'\nonly = 'helper'")
    (tmp_path / "src").mkdir()
    monkeypatch.chdir("src")
    assert command().returncode == 0
    assert command("--only", "app").returncode == 1


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_read_the_same_however_they_were_saved(saved, form):
    Path("snapshot.json").write_bytes(SAVED_AS[form](saved.read_text()))
    Path("board.toml").write_bytes(SAVED_AS[form]('os.glibc = "2.17"\nos.name = "linux"\n'))
    Path("pyproject.toml").write_bytes(SAVED_AS[form]('[tool.envcheck]\nignore = ["missing-name"]\n'))
    done = command("--snapshot", "snapshot.json", "--target", "board.toml")
    assert (done.returncode, done.stderr) == (0, "")
    assert "glibc 2.17" in done.stdout


# Bad input.


@pytest.mark.parametrize(
    ("arguments", "content", "words"),
    [
        ("--python /no/such/python", "", "there is no interpreter or environment at /no/such/python"),
        ("--python .", "", "is not a virtual environment"),
        ("--python ./file", "text", "is not a working Python"),
        (f"--python {'hostname' if WINDOWS else 'true'}", "", "or newer" if WINDOWS else "does not answer as Python"),
        ("missing.py", "", "the script missing.py does not exist"),
        ("file", "def (", "is not valid Python"),
        ("chekc", "", "did you mean check?"),
        ("--format xml", "", "invalid choice"),
        ("--snapshot gone", "", "cannot read gone: No such file"),
        ("--snapshot file", "", "file is not valid JSON"),
        ("--snapshot file", "[" * 100_000, "file is not valid JSON"),
        ("--snapshot file", '{"format": 1}', "file is not a snapshot"),
        ("--snapshot file", '{"snapshot": "1"}', "file is not a snapshot"),
        ("--snapshot file", '{"snapshot": 9}', "upgrade envcheck-ml"),
        ("--snapshot file", '{"snapshot": 1, "packages": [{}]}', "packages[0].name is missing"),
        pytest.param("--snapshot /dev/zero", "", "larger than the limit", marks=not_on_windows("/dev/zero")),
        ("--target file", "os.glibc = 2.31", "os.glibc must be text in quotes"),
        ("--target file", "os.glbc = '2.31'", "did you mean glibc?"),
        ("--target file", "os.glibc: 2.31", "file is not valid TOML"),
        ("--rules gone", "", "gone"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_gets_a_message_and_status_2(arguments, content, words):
    Path("file").write_text(content)
    done = command(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [("[tool.envcheck]\nignor = []", "did you mean ignore?"), ("[tool.envcheck", "not valid TOML")],
)
def test_bad_settings_name_their_file(text, words):
    Path("pyproject.toml").write_text(text)
    done = command()
    assert (done.returncode, "pyproject.toml" in done.stderr, words in done.stderr) == (2, True, True)


def test_an_environment_whose_python_is_gone(env):
    env.python.unlink()
    make_symlink(env.python, "/no/such/python")
    assert "which is gone" in command("--python", env.prefix).stderr


@pytest.mark.parametrize(
    "damage", [os.unlink, lambda path: path.write_bytes(b"\xff\xfe\0\xd8" * 9), Path.mkdir, make_fifo]
)
def test_a_package_with_bad_metadata_is_neither_absent_nor_in_the_way(env, damage):
    metadata = break_an_import(env).install("base", "3.1") / "METADATA"
    env.install("user", files={"user.py": "import base"}, requires=["base>=3"])
    if damage is not os.unlink:
        metadata.unlink()
    damage(metadata)
    done = command("--python", env.python, "--format", "json")
    assert rules_of(done) == ["bad-metadata", "missing-name"]
    assert "the metadata of base 3.1 is damaged" in done.stdout
    assert "user" not in [name for finding in json.loads(done.stdout)["findings"] for name in finding["subjects"]]


def test_bad_files_hide_no_other_finding(env):
    break_an_import(env)
    env.install("native", files={f"native{EXTENSION_SUFFIX}": b"\x7fELF" + b"\xff" * 200})
    env.install("binary", files={"binary.py": b"\0\xff" * 50})
    (env.install("unlisted") / "RECORD").write_bytes(b"\0\xff,\n,,\n../..,,\n" * 9)
    if not WINDOWS:
        (env.site / "loop").symlink_to("loop")
    (env.site / "odd.pth").write_bytes(b"\0\xff\n/no/such/folder\n")
    assert {"corrupt-library", "missing-name"} <= set(rules_of(command("--python", env.python, "--format", "json")))


def test_an_unreadable_package_is_not_absent(env):
    break_an_import(env).install("secret")
    env.install("user", files={"user.py": "import secret"}, requires=["secret"])
    folders = [env.site / "secret", env.site / "secret-1.0.dist-info"]
    for folder in folders:
        folder.chmod(0)
    done = run(*as_user(sys.executable, "-m", "envcheck", "--python", env.python, "--format", "json"), cwd=ROOT)
    for folder in folders:
        folder.chmod(0o700)
    assert {"bad-metadata", "missing-name"} <= set(rules_of(done))
    assert "not installed" not in done.stdout
    assert "deleted" not in done.stdout


# Other interpreters.


@pytest.mark.parametrize("python", OLD_PYTHONS, ids=lambda python: python.parents[1].name)
def test_an_old_interpreter(python, tmp_path):
    env = break_an_import(Environment(tmp_path / "old", python))
    compile_library(env.site / "native.so", "int gone(void); int PyInit_native(void) { return gone(); }")
    env.install("native", files={"native.so": None})
    report = env.check()
    assert report.environment["python"].startswith(python.parents[1].name)
    assert sorted(finding.breaks for finding in report.errors) == [("app",), ("native",)]
    for finding in report.errors:
        # Python 3.6 does not say from where a name cannot be imported.
        assert finding.symptom.partition(" from ")[0] in env.import_error(finding.breaks[0])


def test_a_conda_prefix_finds_its_own_libraries_through_the_interpreters_rpath(tmp_path):
    """As in conda, the prefix has its own executable, whose RPATH is the prefix's lib."""
    version = f"python3.{sys.version_info[1]}"
    shared = Path(sys.base_prefix, f"lib/lib{version}.so.1.0")
    if not shared.exists():
        pytest.skip("no libpython to link an interpreter to")
    env = Environment(tmp_path / "conda")
    shutil.rmtree(env.prefix / "bin")
    (env.prefix / "pyvenv.cfg").rename(env.prefix / "conda-meta")
    for entry in Path(os.__file__).parent.iterdir():
        if entry.name != "site-packages":
            (env.site.parent / entry.name).symlink_to(entry)
    (env.prefix / "bin").mkdir()
    source = "int Py_BytesMain(int, char**); int main(int n, char** words) { return Py_BytesMain(n, words); }"
    rpath = f"-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib:{shared.parent}"
    run("gcc", "-x", "c", "-", "-x", "none", shared, rpath, "-o", env.python, input=source, check=True)
    library = compile_library(env.prefix / "lib/libdep.so.1", "int answer(void) { return 1; }")
    extension = compile_extension(env.site, "app", "int answer(void); int ask(void) { return answer(); }", library)
    (env.install("app", files={extension.name: None}) / "INSTALLER").write_text("conda")

    assert env.import_error("app") is None
    assert command("--python", env.prefix).returncode == 0
    assert json.loads(command("snapshot", "--python", env.prefix).stdout)["python"]["kind"] == "conda"
    library.unlink()
    assert "libdep.so.1: cannot open" in env.import_error("app")
    assert "app 1.0 needs libdep.so.1" in command("--python", env.prefix).stdout
