"""However `fix` ends, the environment is, file for file, as before or as planned."""

import itertools
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import sabotage
from shop import NEEDS_OLD
from support import as_user, run

from envcheck._errors import InputError
from envcheck._repair.backup import Backup
from envcheck._resolve.uv import find_uv

pytest.importorskip("uv")

# For a longer search, set these. With enough rounds, every write is tried.
SEED = int(os.getenv("FIX_TEST_SEED", "1"))
ROUNDS = int(os.getenv("FIX_TEST_ROUNDS", "2"))


def tree(folder):
    def describe(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return status.st_mode, status.st_uid, status.st_gid, content

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


@pytest.fixture
def varied(shop, monkeypatch):
    """Going to lib 1 adds and drops files, folders, scripts and data, and overwrites a file of app."""
    monkeypatch.setenv("UV_LINK_MODE", "copy")
    for version, own in (("1.0", "early"), ("2.0", "late")):
        files = {
            f"lib/{own}/deep/part.py": f"{own} = 1\n",
            "lib/shape" if own == "early" else "lib/shape/file.txt": own,
            f"lib-{version}.data/data/share/{own}/kernel.json": "{}",
            f"lib-{version}.data/headers/{own}.h": "",
            f"lib-{version}.dist-info/entry_points.txt": f"[console_scripts]\n{own} = lib:main\nboth = lib:{own}\n",
            **({"notes.txt": "lib's"} if own == "early" else {}),
        }
        shop.wheel("lib", version, "old = 0\n" if own == "early" else "new = 1\n", files=files)
    shop.wheel("app", "1.0", NEEDS_OLD, ["lib<2"], files={"notes.txt": "app's"})
    shop.install("app", "lib==2.0", "--compile-bytecode")
    (shop.env.site / "lib/late").chmod(0o2750)
    (shop.env.site / "lib/__init__.py").chmod(0o640)
    if os.getuid() == 0:
        run("chown", "-hR", "1234:1235", shop.env.prefix, check=True)
    return shop


def doom(shop):
    """Only a real import shows that lib 1 breaks this package, so the change is made and then taken back."""
    shop.wheel("other", "1.0", "import lib\nratio = 1 / len([name for name in dir(lib) if name == 'new'])\n", ["lib"])
    shop.install("other")


def checkpoint(folder):
    """Returns the function that puts the folder back as it is now."""
    run("cp", "-a", folder, saved := f"{folder}.saved", check=True)

    def rewind():
        shutil.rmtree(folder)
        run("cp", "-a", saved, folder, check=True)

    return rewind


def sabotaged(shop, how, number, *arguments, python=sys.executable, **options):
    arguments = arguments or ("envcheck", "fix", "--yes", "--python", shop.env.python)
    return run(python, "-B", sabotage.__file__, how, number, shop.env.prefix, "--", *arguments, **options)


def writes(done):
    return int(done.stderr.rpartition("writes: ")[2])


def take_backup(shop, tmp_path):
    if not (unpacked := tmp_path / "unpacked").exists():
        shop.install("--target", unpacked, "lib==1.0")
    (backup := Backup(shop.env.prefix)).take(shop.env.site, ["lib"], unpacked)
    return backup


@pytest.mark.parametrize("helps", [True, False])
@pytest.mark.parametrize("how", ["kill", "fail"])
def test_after_a_mishap_at_any_write_the_next_fix_leaves_it_as_before_or_as_planned(varied, how, helps):
    if not helps:
        doom(varied)
    prefix, chance = varied.env.prefix, random.Random(f"{SEED} {how} {helps}")
    before, rewind = tree(prefix), checkpoint(prefix)
    total = writes(sabotaged(varied, how, -1))
    planned = tree(prefix)
    assert (planned != before) == helps
    for number in chance.sample(range(total), min(ROUNDS, total)):
        rewind()
        done = sabotaged(varied, how, number, env={"ENVCHECK_DEBUG": ""})
        assert "Traceback" not in done.stderr
        # With no wheels to be had, a run can only restore. The first of these is killed too.
        if how == "kill":
            sabotaged(varied, how, chance.randrange(20), env={"PIP_FIND_LINKS": ""})
        last = varied.fix("--yes", env={"PIP_FIND_LINKS": ""})
        assert tree(prefix) == (before if last.returncode else planned), f"write {number}: {last.stdout}{last.stderr}"


def in_child(how, number, folder, action):
    """Whether the action came as far as that write."""
    if not (child := os.fork()):
        counter = sabotage.sabotage(how, number, [folder])
        try:
            action()
        except InputError:
            pass
        except BaseException:
            os._exit(2)
        os._exit(next(counter) > number)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status != 2
    return status != 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("how", ["kill", "fail"])
@pytest.mark.parametrize("phase", ["saving", "restoring"])
def test_each_write_of_the_backup_in_turn(varied, tmp_path, how, phase):
    prefix = varied.env.prefix
    before, backup = tree(prefix), take_backup(varied, tmp_path)
    if phase == "saving":
        backup.restore()
    else:
        varied.install("lib==1.0", "--compile-bytecode")
    action, rewind = backup.restore if backup.steps else lambda: take_backup(varied, tmp_path), checkpoint(prefix)
    for number in itertools.count():
        struck = in_child(how, number, prefix, action)
        assert (backup.restore(), tree(prefix)) == ([], before), f"write {number}"
        if not struck:
            break
        rewind()
    assert number > 10


@pytest.mark.slow
def test_what_a_killed_pip_leaves_is_cleared_away(varied, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    (tools / "pip").symlink_to(Path(pytest.importorskip("pip").__file__).parent)
    pip = ("pip", "install", "--no-deps", "lib==1.0")
    options = {"python": varied.env.python, "env": {"PYTHONPATH": tools}}
    before, backup = tree(varied.env.prefix), take_backup(varied, tmp_path)
    total = writes(sabotaged(varied, "kill", -1, *pip, **options))
    assert varied.versions()["lib"] == "1.0"
    for number in random.Random(SEED).sample(range(total), min(ROUNDS, total)):
        assert (backup.restore(), tree(varied.env.prefix)) == ([], before)
        take_backup(varied, tmp_path)
        assert sabotaged(varied, "kill", number, *pip, **options).returncode == -signal.SIGKILL
    assert (backup.restore(), tree(varied.env.prefix)) == ([], before)


def test_what_others_did_meanwhile_stays(varied, tmp_path):
    site, backup = varied.env.site, take_backup(varied, tmp_path)
    varied.install("lib==1.0")
    varied.wheel("later", "1.0", files={"lib/early/deep/part.py": "early = 1\n"})
    varied.install("later")
    mine = ["app/__init__.py", "lib/mine.py", "lib/early/mine.py", "~notes", "../../../bin/mine"]
    for path in (*mine, "lib/__init__.py"):
        (site / path).write_text("mine")
    (note,) = backup.restore()
    assert varied.versions() == {"app": "1.0", "lib": "2.0", "later": "1.0"}
    assert (site / "lib/early/deep/part.py").exists() and (site / "lib/__init__.py").read_text() == "new = 1\n"
    assert "__init__.py.envcheck-kept" in note
    assert {(site / path).read_text() for path in (*mine, "lib/__init__.py.envcheck-kept")} == {"mine"}


def test_a_package_without_a_record_is_restored(shop, tmp_path):
    shop.wheel("lib", "1.0")
    (info := shop.env.site / "lib-2.0-py3.9.egg-info").mkdir()
    (info / "PKG-INFO").write_text("Metadata-Version: 1.0\nName: lib\nVersion: 2.0\n")
    (info / "top_level.txt").write_text("lib\n")
    (shop.env.site / "lib").mkdir()
    (shop.env.site / "lib/late.py").write_text("late = 1\n")
    before, backup = tree(shop.env.prefix), take_backup(shop, tmp_path)
    shop.install("lib==1.0")
    assert not info.exists()
    assert (backup.restore(), tree(shop.env.prefix)) == ([], before)


def start_fix(python):
    command = [sys.executable, "-m", "envcheck", "fix", "--yes", "--python", python]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def test_runs_by_any_path_wait_for_the_first(broken, tmp_path):
    os.mkfifo(pipe := tmp_path / "importing")
    broken.wheel("lib", "1.0", f"import os\nold = 1\nif os.path.exists({str(pipe)!r}): open({str(pipe)!r}).read()\n")
    (tmp_path / "alias").symlink_to(broken.env.prefix)
    first = start_fix(broken.env.python)
    with open(pipe, "w"):
        others = [start_fix(broken.env.prefix), start_fix(tmp_path / "alias")]
        said = [each.stdout.readline() for each in others]
        pipe.unlink()
    assert all(line.startswith("Waiting for another fix") for line in said)
    assert "That worked" in first.communicate()[0]
    assert [(each.communicate()[0], each.returncode) for each in others] == [("", 0)] * 2
    assert not list(broken.env.prefix.glob(".envcheck*"))


def test_the_next_run_waits_for_an_installer_that_outlives_a_kill(broken, tmp_path):
    os.mkfifo(pipe := tmp_path / "installing")
    # This stands in for pip, which is used where it installed the packages.
    main = f"import os, sys\nif 'install' in sys.argv:\n    os.kill(os.getppid(), 9)\n    open({str(pipe)!r}).read()\n"
    broken.env.install("pip", files={"pip/__init__.py": "", "pip/__main__.py": main})
    for path in broken.env.site.glob("*.dist-info/INSTALLER"):
        path.unlink()
    assert broken.fix("--yes").returncode == -signal.SIGKILL
    (broken.wheels / "lib-1.0-py3-none-any.whl").unlink()
    with open(pipe, "w"):
        second = start_fix(broken.env.python)
        said = second.stdout.readline()
    assert said.startswith("Waiting for another fix")
    second.communicate()
    assert not list(broken.env.prefix.glob(".envcheck*"))


def test_a_read_only_environment_gets_a_plan_and_no_change(broken):
    broken.env.prefix.chmod(0o555)
    before, command = tree(broken.env.prefix), (sys.executable, "-m", "envcheck", "fix", "--python", broken.env.python)
    shown, refused = (run(*as_user(*command, *more), stdin=subprocess.DEVNULL) for more in ((), ("--yes",)))
    assert shown.returncode == 1 and "lib 2.0 to 1.0" in shown.stdout
    assert refused.returncode == 2 and "cannot lock" in refused.stderr and tree(broken.env.prefix) == before


def with_mount(mount, script):
    if not shutil.which("unshare") or run("unshare", "-m", "sh", "-c", mount).returncode:
        pytest.skip("this user cannot mount")
    return run("unshare", "-m", "sh", "-c", f"{mount} && {script}")


def test_a_change_to_a_lower_layer_of_an_overlay_is_taken_back(varied, tmp_path):
    doom(varied)
    prefix = varied.env.prefix
    before = tree(prefix)
    prefix.rename(tmp_path / "lower")
    for folder in (prefix, tmp_path / "upper", tmp_path / "work"):
        folder.mkdir()
    layers = f"lowerdir={tmp_path}/lower,upperdir={tmp_path}/upper,workdir={tmp_path}/work,redirect_dir=off"
    script = f"{sys.executable} -m envcheck fix --yes --python {prefix}; cp -a {prefix} {tmp_path}/after"
    done = with_mount(f"mount -t overlay overlay -o {layers} {prefix}", script)
    assert "taken back" in done.stdout and tree(tmp_path / "after") == before


def test_restoring_works_on_a_full_disk(varied, tmp_path):
    prefix, image = varied.env.prefix, tmp_path / "disk"
    before = tree(prefix)
    take_backup(varied, tmp_path)
    varied.install("lib==1.0")
    (prefix / ".envcheck-lock").touch()
    (varied.wheels / "lib-1.0-py3-none-any.whl").unlink()
    prefix.rename(tmp_path / "killed")
    prefix.mkdir()
    # The links keep the new files' room taken, as those from uv's cache do.
    script = f"""cp -a {tmp_path}/killed/. {prefix} && cd {prefix} && mkdir lost+found/all &&
        cp -al lib bin share include lost+found/all && {{ dd if=/dev/zero of=lost+found/filler bs=1k;
        ! mkdir lost+found/a lost+found/b && {shlex.quote(sys.executable)} -m envcheck fix --yes --python {prefix};
        rm -r lost+found; cp -a {prefix} {tmp_path}/after; }}"""
    done = with_mount(f"mkfs.ext4 -qF -m0 {image} 8M && mount -o loop {image} {prefix}", script)
    assert "No space left" in done.stderr and tree(tmp_path / "after") == before, done.stderr


@pytest.mark.parametrize("has_bin", [True, False])
def test_the_backup_of_an_older_release_is_named_and_kept(broken, has_bin):
    prefix = broken.env.prefix
    shutil.copytree(prefix / "lib", (old := prefix / ".envcheck-backup") / "lib")
    (old / "whole").write_text("12345")
    if not has_bin:
        (prefix / "bin").rename(old / "bin")
    before, done = tree(prefix), broken.fix("--yes")
    assert done.returncode == 2 and f"{old} is the backup" in done.stderr
    assert tree(prefix) == before


def test_a_damaged_journal_stops_the_fix(varied, tmp_path):
    take_backup(varied, tmp_path)
    (varied.env.prefix / ".envcheck-undo/0/journal.json").write_text("{")
    done = varied.fix("--yes")
    assert done.returncode == 2 and "cannot read the backup" in done.stderr
    assert (varied.env.prefix / ".envcheck-undo/0/0").exists()


@pytest.mark.parametrize("locked_with", ["mirror", "first"])
def test_the_index_of_the_shell_stays_out_of_a_uv_project(shop, tmp_path, locked_with):
    shop.wheel("lib", "1.0", "old = 1\n")
    shop.wheel("lib", "2.0")
    shop.wheel("app", "1.0", NEEDS_OLD, ["lib"])
    for index, wheel in itertools.product(("first", "mirror"), shop.wheels.iterdir()):
        (page := tmp_path / index / wheel.name.partition("-")[0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, page)
        (page / "index.html").write_text("".join(f'<a href="{w.name}">{w.name}</a>' for w in page.glob("*.whl")))
    project = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["app"]\n'
    (tmp_path / "pyproject.toml").write_text(project)

    def variables(index):
        return {"UV_DEFAULT_INDEX": (tmp_path / index).as_uri(), "UV_PROJECT_ENVIRONMENT": shop.env.prefix}

    run(find_uv(), "sync", "--python", shop.env.python, cwd=tmp_path, env=variables(locked_with), check=True)
    done = shop.fix("--yes", env=variables("mirror"), cwd=tmp_path)
    assert done.returncode == (0 if locked_with == "mirror" else 2), done.stdout
    assert "index" not in (tmp_path / "pyproject.toml").read_text()
    assert ('mirror"' in (tmp_path / "uv.lock").read_text()) == (locked_with == "mirror")
