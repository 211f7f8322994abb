"""`envcheck fix`, with the real uv and pip, against wheels built here. Nothing reaches the network."""

import contextlib
import functools
import http.server
import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
from shop import NEEDS_OLD, serving
from support import cli, open_terminal, run

from envcheck._errors import InputError
from envcheck._repair.changes import Change, commands
from envcheck._resolve.uv import find_uv
from envcheck._snapshot import Snapshot
from envcheck._snapshot.machine import Python
from envcheck._snapshot.packages import Package

pytest.importorskip("uv")

PDM_PROJECT = '[project]\ndependencies = ["app"]\n'


def test_without_yes_it_prints_commands_that_work_and_changes_nothing(broken):
    files = sorted(broken.env.prefix.rglob("*"))
    done = broken.fix(stdin=subprocess.DEVNULL)
    assert (done.returncode, sorted(broken.env.prefix.rglob("*"))) == (1, files)
    paste(line for line in done.stdout.splitlines() if line.startswith("  uv "))
    assert broken.env.import_error("app") is None


def paste(lines):
    path = os.pathsep.join([os.path.dirname(find_uv()), os.environ["PATH"]])
    done = run("sh", "-ec", "\n".join(lines), env={"PATH": path})
    assert done.returncode == 0, done.stderr


def test_it_applies_the_plan_and_the_way_back_works(shop):
    shop.wheel("lib", "2.0")
    shop.wheel("helper", "1.0")
    shop.wheel("app", "1.0", NEEDS_OLD, ["lib"])
    shop.wheel("app", "2.0", "from lib import new\n", ["lib", "helper"])
    shop.install("app==1.0", "lib")
    done = shop.fix("--yes")
    assert done.returncode == 0 and "That worked" in done.stdout
    assert shop.versions() == {"app": "2.0", "lib": "2.0", "helper": "1.0"}
    paste(done.stdout.partition("To go back:\n")[2].splitlines())
    assert shop.versions() == {"app": "1.0", "lib": "2.0"}


@pytest.mark.parametrize(("answer", "version"), [("y", "1.0"), ("", "2.0")])
def test_at_a_terminal_it_asks(broken, answer, version):
    keyboard, terminal = open_terminal()
    os.write(keyboard, f"{answer}\n".encode())
    done = broken.fix(stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert "Apply this plan?" in done.stderr and broken.versions()["lib"] == version


def test_violated_pins_and_private_packages_neither_move_nor_block(broken):
    broken.wheel("other", "1.0")
    broken.wheel("other", "2.0")
    broken.install("other==1.0")
    broken.env.install("private", requires=["other>=2", "absent", "lib>=2.5"])
    assert broken.fix("--yes").returncode == 0
    assert broken.versions() == {"app": "1.0", "lib": "1.0", "other": "1.0", "private": "1.0"}
    assert broken.fix("--yes").stdout == "There is nothing to fix.\n"


def test_one_change_that_clears_two_findings_beats_two_changes(shop):
    for name in ("one", "two", "base"):
        shop.wheel(name, "1.0")
        shop.wheel(name, "2.0")
    shop.install("one==1.0", "two==1.0", "base==2.0")
    for name in ("one", "two"):
        shop.rule(f"old-{name}", {name: "<2", "base": ">=2"}, {"install": [f"{name}>=2"]}, {"install": ["base<2"]})
    assert shop.fix("--yes").returncode == 0
    assert shop.versions() == {"one": "1.0", "two": "1.0", "base": "1.0"}


def test_an_upgrade_goes_no_further_than_needed_and_brings_in_no_known_fault(shop):
    for version in ("1.0", "2.0", "3.0", "4.0"):
        shop.wheel("app", version)
    shop.install("app==1.0")
    shop.rule("too-old", {"app": "<2"}, {"install": ["app>=2"]})
    assert "app 1.0 to 2.0" in shop.fix().stdout
    shop.rule("bad-release", {"app": "==2.0"}, {"install": ["app>=3"]})
    shop.rule("too-new", {"app": ">=4"}, {"install": ["app<4"]})
    assert "app 1.0 to 3.0" in shop.fix().stdout


def test_a_fault_hidden_behind_the_first_takes_another_round(shop):
    shop.wheel("lib", "1.0", "old = 1\n")
    shop.wheel("lib", "2.0")
    shop.wheel("tool", "1.0", "gadget = 1\n")
    shop.wheel("tool", "2.0")
    shop.wheel("app", "1.0", NEEDS_OLD + "from tool import gadget\n", ["lib<2", "tool<2"])
    shop.install("app", "lib==2.0", "tool==2.0")
    done = shop.fix("--yes")
    assert done.returncode == 0 and shop.versions() == {"app": "1.0", "lib": "1.0", "tool": "1.0"}
    assert shop.env.import_error("app") is None


def test_an_alternative_whose_wheels_keep_the_fault_is_never_installed(shop):
    shop.wheel("lib", "1.0")
    shop.wheel("lib", "2.0")
    shop.wheel("app", "1.0", NEEDS_OLD, ["lib<2"])
    shop.wheel("app", "2.0", "", ["lib"])
    shop.install("app==1.0", "lib==2.0")
    done = shop.fix("--yes")
    assert done.returncode == 0 and done.stdout.count("Plan:") == 1
    assert shop.versions() == {"app": "2.0", "lib": "2.0"}


def test_a_change_that_would_not_help_is_not_made(shop):
    shop.wheel("lib", "1.0")
    shop.wheel("lib", "2.0")
    shop.wheel("app", "1.0", NEEDS_OLD, ["lib<2"])
    shop.install("app", "lib==2.0")
    done = shop.fix("--yes")
    assert done.returncode == 1 and "then still" in done.stdout and "Plan:" not in done.stdout
    assert shop.versions() == {"app": "1.0", "lib": "2.0"}


def test_a_failure_that_only_a_real_import_shows_is_not_called_a_success(shop):
    shop.wheel("lib", "1.0", "old = 0\n")
    shop.wheel("lib", "2.0")
    shop.wheel("app", "1.0", NEEDS_OLD + "ratio = 1 / old\n", ["lib<2"])
    shop.install("app", "lib==2.0")
    done = shop.fix("--yes", "--format=json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["rule"]) == (1, "missing-name") and "ZeroDivisionError" in done.stderr
    assert shop.versions() == {"app": "1.0", "lib": "2.0"}
    shop.wheel("app", "2.0", "", ["lib"])
    assert shop.fix("--yes").returncode == 0 and shop.versions() == {"app": "2.0", "lib": "2.0"}


@pytest.mark.parametrize("installed", ["1.0", "4.0"])
def test_with_no_range_to_go_by_it_takes_the_release_of_the_same_time(shop, installed):
    for major in (1, 2, 3, 4):
        shop.wheel("lib", f"{major}.0", "old = 1\n" if major == 2 else "")
    shop.wheel("app", "1.0", NEEDS_OLD, ["lib"])
    shop.install("app", f"lib=={installed}")
    done = shop.fix_with_dates({"app-1.0": "2022-06-01", **{f"lib-{n}.0": f"202{n}-01-01" for n in (1, 2, 3, 4)}})
    assert done.returncode == 0 and shop.versions() == {"app": "1.0", "lib": "2.0"}, done.stdout


def test_it_finds_the_release_in_which_a_programs_keyword_went(shop, tmp_path):
    for major in range(1, 8):
        shop.wheel("lib", f"{major}.0", f"def connect({'proxies=None' * (major <= 3)}): pass\n")
    shop.install("lib==7.0")
    (script := tmp_path / "app.py").write_text("import lib\nlib.connect(proxies={})\n")
    (tmp_path / "requirements.txt").write_text("# pins\nLib==7.0\n")
    done = shop.fix("--yes", script)
    assert (done.returncode, shop.versions()) == (0, {"lib": "3.0"})
    assert f"Environment: {shop.env.prefix}" in done.stdout and "requirements.txt:2: write lib==3.0" in done.stdout


def test_the_search_comes_back_from_releases_that_cannot_be_installed(shop, tmp_path):
    for major in range(1, 10):
        shop.wheel("lib", f"{major}.0", f"def connect({'proxies=None' * (major <= 4)}): pass\n")
    shop.wheel("user", "1.0", "import lib\n", ["lib>=4"])
    shop.install("lib==9.0", "user==1.0")
    (script := tmp_path / "app.py").write_text("import lib\nlib.connect(proxies={})\n")
    assert (shop.fix("--yes", script).returncode, shop.versions()["lib"]) == (0, "4.0")


@pytest.mark.parametrize("owner", ["Canvas", "Raster"])
def test_a_release_in_which_an_objects_class_is_unknown_must_have_the_attribute(shop, tmp_path, owner):
    for major in (1, 2, 3):
        bodies = {"Canvas": "pass", "Raster": "pass", **({owner: "def pixels(self): pass"} if major == 1 else {})}
        source = "class Canvas:\n    {Canvas}\nclass Raster(Canvas):\n    {Raster}\n".format(**bodies)
        shop.wheel("lib", f"{major}.0", source + f"def make(){' -> Canvas' * (major == 3)}: return eval('Raster()')\n")
    shop.install("lib==3.0")
    (script := tmp_path / "app.py").write_text("import lib\nlib.make().pixels()\n")
    done = shop.fix("--yes", script)
    assert (done.returncode, shop.versions()) == (0, {"lib": "1.0"}), done.stdout
    assert run(shop.env.python, script).returncode == 0


def test_the_search_passes_over_a_release_that_a_table_knows_to_keep_the_fault(shop):
    for version in ("2.3", "3.0", "3.1"):
        shop.wheel("werkzeug", version, "url_quote = 1\n" * (version == "2.3"))
    shop.wheel("flask", "2.2.2", "from werkzeug import url_quote\n", ["werkzeug"])
    shop.wheel("flask", "2.2.5", "", ["werkzeug"])
    shop.install("flask==2.2.2", "werkzeug==3.1")
    assert "Plan: 1 change," in shop.fix("--only", "flask").stdout


def test_a_change_that_breaks_a_working_import_is_taken_back(broken):
    broken.wheel("other", "1.0", "import lib\nratio = 1 / len([name for name in dir(lib) if name == 'new'])\n")
    broken.install("other")
    done = broken.fix("--yes")
    assert (done.returncode, broken.versions()["lib"]) == (1, "2.0") and "taken back" in done.stdout
    assert broken.env.import_error("other") is None


def test_a_package_that_the_program_does_not_use_is_not_broken_either(broken, tmp_path):
    broken.wheel("other", "1.0", "from lib import new\n", ["lib"])
    broken.install("other")
    (tmp_path / "main.py").write_text("import app\n")
    assert broken.fix("--yes", tmp_path / "main.py").returncode == 1
    assert broken.env.import_error("other") is None


def test_a_wheel_that_came_from_a_file_is_not_replaced_from_the_index(broken):
    broken.install("--reinstall", broken.wheels / "lib-2.0-py3-none-any.whl")
    assert (broken.fix("--yes").returncode, broken.versions()["lib"]) == (1, "2.0")


def test_nothing_changes_where_the_packages_cannot_be_backed_up(broken, tmp_path):
    broken.env.site.symlink_to(broken.env.site.rename(tmp_path / "elsewhere"))
    assert "cannot back up" in broken.fix("--yes").stderr
    assert broken.versions()["lib"] == "2.0"


def test_it_names_what_it_could_not_check(shop, tmp_path):
    (tmp_path / "model.bin").write_bytes(bytes(range(255, 0, -1)))
    assert "not checked: " in shop.fix("--model", tmp_path / "model.bin").stdout


def interrupt(shop, tmp_path, number):
    """Send the signal to a fix that has installed lib 1 and is importing it, and return the exit status."""
    os.mkfifo(pipe := tmp_path / "importing")
    shop.wheel("lib", "1.0", f"old = 1\nopen({str(pipe)!r}).read()\n")
    command = [sys.executable, "-m", "envcheck", "fix", "--yes", "--python", shop.env.python]
    # A test run in the background ignores Ctrl-C, and its children would inherit that.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=heed) as fix:
        while fix.poll() is None:
            with contextlib.suppress(OSError), open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w"):
                fix.send_signal(number)
                fix.wait()
            time.sleep(0.02)
    return fix.returncode


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_restores_the_environment(broken, tmp_path, number):
    files = sorted(broken.env.prefix.rglob("*"))
    assert interrupt(broken, tmp_path, number) == 128 + number
    assert sorted(broken.env.prefix.rglob("*")) == files


def test_the_run_after_a_kill_restores_the_environment(broken, tmp_path):
    files = sorted(broken.env.prefix.rglob("*"))
    assert interrupt(broken, tmp_path, signal.SIGKILL) == -signal.SIGKILL
    offer = broken.fix(stdin=subprocess.DEVNULL).stdout
    assert "  remove     lib 1.0\n  restore    lib 2.0\n" in offer and broken.versions()["lib"] == "1.0"
    (broken.wheels / "lib-1.0-py3-none-any.whl").unlink()
    (broken.env.prefix / "bin/mine.sh").write_text("mine")
    broken.fix("--yes")
    assert sorted(broken.env.prefix.rglob("*")) == sorted([*files, broken.env.prefix / "bin/mine.sh"])


def test_in_a_uv_project_the_fix_outlasts_a_sync(shop, tmp_path):
    shop.wheel("lib", "1.0", "old = 1\n")
    shop.wheel("lib", "2.0")
    shop.wheel("app", "1.0", NEEDS_OLD, ["lib"])
    project = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["app"]\n'
    (tmp_path / "pyproject.toml").write_text(project)
    variables = {"UV_FIND_LINKS": str(shop.wheels), "UV_PROJECT_ENVIRONMENT": str(shop.env.prefix)}
    assert run(find_uv(), "sync", "--python", shop.env.python, cwd=tmp_path, env=variables).returncode == 0
    done = shop.fix("--yes", env=variables, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert run(find_uv(), "sync", cwd=tmp_path, env=variables).returncode == 0
    assert shop.env.import_error("app") is None
    paste(done.stdout.partition("To go back:\n")[2].splitlines())
    assert (tmp_path / "pyproject.toml").read_text() == project


def fix_with_pdm(shop, tmp_path, then):
    """The stand-in for PDM adds the pin to pyproject.toml, and then runs that line of shell."""
    (tmp_path / "pyproject.toml").write_text(PDM_PROJECT)
    (tmp_path / "pdm.lock").write_text('[[package]]\nname = "lib"\nversion = "2.0"\n')
    (tmp_path / ".pdm-python").write_text(str(shop.env.python))
    (pdm := tmp_path / "tools/pdm").parent.mkdir()
    pdm.write_text(f'#!/bin/sh\nsed -i s/app/app\\",\\"lib==1.0/ pyproject.toml\n{then}\n')
    pdm.chmod(0o755)
    return shop.fix("--yes", env={"PATH": f"{pdm.parent}{os.pathsep}{os.environ['PATH']}"})


def test_a_project_that_cannot_be_changed_is_left_whole_and_that_is_no_success(broken, tmp_path):
    done = fix_with_pdm(broken, tmp_path, "exit 1")
    assert done.returncode == 2 and "That worked" not in done.stdout and "they need lib==1.0" in done.stdout
    assert (tmp_path / "pyproject.toml").read_text() == PDM_PROJECT


def test_a_signal_during_the_edits_restores_the_project_too(broken, tmp_path):
    assert fix_with_pdm(broken, tmp_path, "kill -TERM $PPID").returncode == 128 + signal.SIGTERM
    assert ((tmp_path / "pyproject.toml").read_text(), broken.versions()["lib"]) == (PDM_PROJECT, "2.0")


def test_the_run_after_a_kill_during_the_edits_restores_the_project_too(broken, tmp_path):
    assert fix_with_pdm(broken, tmp_path, "kill -KILL $PPID").returncode == -signal.SIGKILL
    (broken.wheels / "lib-1.0-py3-none-any.whl").unlink()
    assert f"restore    {tmp_path}/pyproject.toml" in broken.fix("--yes").stdout
    assert ((tmp_path / "pyproject.toml").read_text(), broken.versions()["lib"]) == (PDM_PROJECT, "2.0")


@pytest.mark.parametrize("edit", ["# mine\n", 'name = "mine"\n'])
def test_a_project_that_was_edited_after_a_kill_is_left_alone(broken, tmp_path, edit):
    assert fix_with_pdm(broken, tmp_path, "kill -KILL $PPID").returncode == -signal.SIGKILL
    (tmp_path / "pyproject.toml").write_text(PDM_PROJECT + edit)
    (broken.wheels / "lib-1.0-py3-none-any.whl").unlink()
    assert "has been edited since" in broken.fix("--yes").stdout
    assert ((tmp_path / "pyproject.toml").read_text(), broken.versions()["lib"]) == (PDM_PROJECT + edit, "2.0")
    assert (tmp_path / "pyproject.toml.envcheck-kept").read_text() == PDM_PROJECT


@pytest.mark.parametrize(
    ("name", "text"), [("pdm.lock", "# locked again\n"), ("pyproject.toml", PDM_PROJECT[:-5]), ("pyproject.toml", "")]
)
def test_what_is_overwritten_after_a_kill_is_kept(broken, tmp_path, name, text):
    assert fix_with_pdm(broken, tmp_path, "kill -KILL $PPID").returncode == -signal.SIGKILL
    (tmp_path / name).write_text(text)
    (broken.wheels / "lib-1.0-py3-none-any.whl").unlink()
    assert f"kept as {name}.envcheck-kept" in broken.fix("--yes").stdout
    assert (tmp_path / f"{name}.envcheck-kept").read_text() == text
    assert (tmp_path / "pyproject.toml").read_text() == PDM_PROJECT and "2.0" in (tmp_path / "pdm.lock").read_text()


def test_an_edit_that_the_plan_did_not_show_does_not_stay(broken, tmp_path):
    done = fix_with_pdm(broken, tmp_path, "sed -i s/2.0/1.0/ pdm.lock; echo 'name = \"other\"' >> pyproject.toml")
    assert done.returncode == 2 and "which the plan did not show" in done.stdout
    assert (tmp_path / "pyproject.toml").read_text() == PDM_PROJECT


def test_a_password_in_a_tools_output_is_masked(broken, tmp_path):
    done = fix_with_pdm(broken, tmp_path, "echo trying https://me:hunter22@example.org/simple >&2; exit 1")
    assert "trying https://" in done.stderr and "hunter22" not in done.stdout + done.stderr


@pytest.mark.parametrize(("module", "added"), [("yaml", ["pyyaml"]), ("stranger", [])])
def test_an_undeclared_module_is_installed_only_if_its_distribution_is_known(shop, module, added):
    shop.wheel("pyyaml", "1.0", module="yaml")
    shop.wheel("stranger", "1.0")
    shop.wheel("timm", "1.0", f"import {module}\n")
    shop.install("timm")
    done = shop.fix()
    assert done.returncode == 1 and re.findall(r"  add +(\S+)", done.stdout) == added


def test_deleted_files_are_reinstalled_only_if_the_wheel_can_be_had(shop):
    shop.wheel("app", "1.0")
    shop.install("app")
    (shop.env.site / "app/__init__.py").unlink()
    done = shop.fix("--yes", env={"PIP_FIND_LINKS": ""})
    assert done.returncode == 1 and "no plan" in done.stdout and shop.versions() == {"app": "1.0"}
    assert shop.fix("--yes").returncode == 0
    assert (shop.env.site / "app/__init__.py").exists()


def test_a_variant_that_skipped_a_release_gives_the_nearest(shop):
    for name, version in [("app", "1.2.1"), ("fast", "1.2.0"), ("fast", "2.0")]:
        shop.wheel(name, version)
    shop.install("app")
    shop.rule("slow", {"app": ">=1"}, {"uninstall": ["app"], "install": ["fast==1.2.1"]})
    assert shop.fix("--yes").returncode == 0 and shop.versions() == {"fast": "1.2.0"}


def test_an_unreachable_index_gives_way_to_the_next_alternative(shop):
    class Down(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    shop.wheel("app", "1.0")
    shop.wheel("app", "2.0")
    shop.install("app==1.0")
    with serving(Down) as index:
        shop.rule("old", {"app": "<2"}, {"install": ["app==3.0+gpu"], "index": index}, {"install": ["app==2.0"]})
        done = shop.fix("--yes")
    assert f"{index} cannot be reached" in done.stdout and shop.versions() == {"app": "2.0"}


def test_a_build_comes_from_the_index_that_the_fix_names(shop, tmp_path):
    page = tmp_path / "index/app"
    page.mkdir(parents=True)
    shop.wheel("app", "2.0+gpu", requires=["lib"], folder=page)
    (page / "index.html").write_text('<a href="app-2.0%2Bgpu-py3-none-any.whl">app-2.0+gpu-py3-none-any.whl</a>')
    shop.wheel("app", "1.0")
    shop.wheel("lib", "1.0")
    shop.install("app==1.0")
    shop.rule("old", {"app": "<2"}, {"install": ["app==2.0"], "index": page.parent.as_uri()})
    assert shop.fix("--yes").returncode == 0
    assert shop.versions() == {"app": "2.0+gpu", "lib": "1.0"}


def test_the_chosen_build_is_kept_where_another_alternative_will_do(shop):
    for name, version in [("base", "1.0+gpu"), ("base", "2.0"), ("addon", "1.0"), ("addon", "2.0")]:
        shop.wheel(name, version)
    shop.install("base==1.0+gpu", "addon==2.0")
    shop.rule("pair", {"base": "<2", "addon": ">=2"}, {"install": ["base>=2"]}, {"install": ["addon<2"]})
    assert shop.fix("--yes").returncode == 0
    assert shop.versions() == {"base": "1.0+gpu", "addon": "1.0"}


def test_it_lists_what_it_cannot_do_and_keeps_json_clean(shop):
    shop.env.install("app")
    shop.rule("system", {"app": ">=1"}, {"summary": "install the driver"})
    done = shop.fix("--yes", "--format", "json")
    assert done.returncode == 1 and "install the driver" in done.stderr
    assert [finding["rule"] for finding in json.loads(done.stdout)["findings"]] == ["system"]


def test_metadata_never_becomes_an_option(shop):
    shop.env.install("app", files={"app/__init__.py": "import gone\n"}, requires=["--help", "-rgone.txt"])
    shop.env.install("odd", "1.0 --help")
    done = shop.fix("--yes")
    assert done.returncode == 1 and "$ " not in done.stdout, done.stderr


def test_a_snapshot_gets_a_plan_but_is_never_applied(broken, tmp_path):
    (tmp_path / "facts.json").write_text(cli("snapshot", "--python", broken.env.python).stdout)
    done = cli("fix", "--yes", "--snapshot", tmp_path / "facts.json")
    assert done.returncode == 1 and "lib 2.0 to 1.0" in done.stdout and "Nothing was changed" in done.stdout
    assert broken.versions()["lib"] == "2.0"


def test_its_arguments_are_read_as_those_of_check(broken, tmp_path):
    (tmp_path / "pins.txt").write_text("app==1.0\n")
    (tmp_path / "main.py").write_text("import app\n")
    broken.rule("old", {"app": "<2"}, {"summary": "wait for app 2"})
    done = cli("fix", "--rules", broken.rules, "--lock", "--yes", tmp_path / "pins.txt")
    assert done.returncode == 1 and "wait for app 2" in done.stdout
    done = broken.fix("--yes", tmp_path / "main.py", tmp_path / "other.py")
    assert done.returncode == 2 and "one too many" in done.stderr and broken.versions()["lib"] == "2.0"


@pytest.mark.slow
def test_pip_installs_where_pip_owns_the_environment(broken):
    if run(broken.env.python, "-m", "ensurepip").returncode:
        pytest.skip("this Python has no ensurepip")
    for path in broken.env.site.glob("*.dist-info/INSTALLER"):
        path.unlink()
        path.write_text("pip\n")
    done = broken.fix("--yes", "--only", "app")
    assert done.returncode == 0 and "-m pip install --no-deps lib==1.0" in done.stdout
    assert broken.env.import_error("app") is None


def test_conda_changes_its_own_packages_and_pip_the_rest():
    ours, theirs = Package("numpy", "2.0", installer="conda"), Package("app", "1.0", installer="pip")
    snapshot = Snapshot(python=Python(executable="/opt/ml/bin/python", kind="conda"), packages=(ours, theirs))
    assert commands([Change("numpy", ours, "1.26.4"), Change("app", theirs, "2.0")], snapshot) == [
        ["conda", "install", "--prefix", "/opt/ml", "numpy==1.26.4"],
        ["/opt/ml/bin/python", "-m", "pip", "install", "--no-deps", "app==2.0"],
    ]


def test_without_uv_it_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "uv", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"envcheck-ml\[fix\]"):
        find_uv()
