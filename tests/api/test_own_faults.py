"""A hostile file system or a hanging program gives a right answer or a clear message."""

import os
import sys

import pytest
from support import cli, compile_extension, make_fifo, make_symlink, not_on_windows, open_terminal, run

import envcheck
from envcheck import _system
from envcheck._collectors import toolchain
from envcheck._system import interpreter


@pytest.fixture
def broken(env):
    """An environment with one real fault, which no other trouble may hide."""
    env.install("app", files={"app.py": "import absent"}, requires=["absent"])
    return env


def breaks(report):
    return {name for finding in report.errors for name in finding.breaks}


@pytest.mark.parametrize("make", [make_fifo, os.mkdir, lambda path: make_symlink(path, path), lambda path: None])
@pytest.mark.parametrize("name", ["odd/core.py", "odd/lib.so", "odd.pth", "METADATA", "RECORD"])
def test_a_fifo_folder_loop_or_nothing_in_place_of_a_file(broken, make, name):
    files = {"odd/__init__.py": "from . import core, lib", "odd/core.py": "", "odd/lib.so": b"", "odd.pth": ""}
    info = broken.install("odd", files=files)
    path = (info if name.isupper() else broken.site) / name
    path.unlink()
    make(path)
    assert "app" in breaks(broken.check())


@not_on_windows("file names that are bytes")
def test_names_that_are_not_utf8(broken, tmp_path, monkeypatch):
    odd = os.fsdecode(b"caf\xe9")
    info = broken.site / f"{odd}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_bytes(b"Name: caf\xe9\nVersion: 1.\xff\nRequires-Dist: \xfe>1\n")
    (info / "RECORD").write_bytes(b"caf\xe9.py,,\n")
    (broken.site / f"{odd}.py").write_bytes(b"import \xe9\n")
    (tmp_path / odd).mkdir()
    for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, str(tmp_path / odd))
    for form in ("text", "text", "json"):
        done = cli("--python", broken.python, "--format", form)
        assert (done.returncode, done.stderr) == (1, "")
        assert "needs the module absent" in done.stdout
    with pytest.raises(envcheck.IncompatibleEnvironmentError):
        envcheck.assert_ok(python=broken.python, only="app")


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 100)])
def test_files_that_vanish_or_shrink_once_they_are_opened(broken, monkeypatch, harm):
    extension = compile_extension(broken.site / "odd", "_C")
    broken.install("odd", files={"odd/__init__.py": "from . import _C", extension: None})
    original = _system.BinaryFile.__init__

    def open_and_harm(self, path):
        original(self, path)
        if f"{os.sep}odd" in path:
            harm(path)

    monkeypatch.setattr(_system.BinaryFile, "__init__", open_and_harm)
    assert "app" in breaks(broken.check())


def test_a_module_too_deep_or_too_odd_to_parse(broken):
    sources = ["x = " + "(" * 5000 + ")" * 5000, "x = 1" + " + 1" * 50_000, "def (:\n\0", "x = 'a' * 10**12"]
    for number, source in enumerate(sources):
        broken.install(f"odd{number}", files={f"odd{number}.py": f"{source}\nimport absent\n"})
    for number in range(400):
        (broken.site / f"chain{number}.py").write_text(f"import chain{number + 1}")
    broken.install("chained", files={"chained.py": "import chain0"})
    assert "app" in breaks(broken.check())


def program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


HANGS, RUBBISH, FLOODS = "/bin/sleep 60", "/usr/bin/head -c 3000 /bin/sh", "/usr/bin/yes"


@not_on_windows("sh")
@pytest.mark.parametrize("script", [HANGS, RUBBISH, FLOODS])
def test_an_interpreter_that_hangs_or_prints_rubbish(tmp_path, monkeypatch, script):
    monkeypatch.setattr(interpreter, "_SECONDS", 0.3)
    with pytest.raises(envcheck.InputError, match="or newer"):
        envcheck.check(python=program(tmp_path / "python", script))


@not_on_windows("sh")
@pytest.mark.parametrize("script", [HANGS, RUBBISH, FLOODS])
def test_a_compiler_that_hangs_or_prints_rubbish(broken, tmp_path, monkeypatch, script):
    monkeypatch.setattr(toolchain, "_SECONDS", 0.3)
    monkeypatch.setenv("PATH", str(program(tmp_path / "bin/gcc", script).parent))
    report = broken.check()
    assert breaks(report) == {"app"}
    assert any("gcc" in each.why for each in report.skipped)


@not_on_windows("/proc and fork")
def test_assert_ok_leaves_the_process_as_it_found_it():
    code = """if True:
        import gc, os, signal, sys, threading, warnings
        import envcheck
        warnings.simplefilter("ignore")

        def state():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            files, threads = (os.listdir(f"/proc/self/{name}") for name in ("fd", "task"))
            children = open(f"/proc/self/task/{os.getpid()}/children").read()
            settings = sys.getrecursionlimit(), gc.isenabled(), os.getcwd(), list(warnings.filters)
            return dict(os.environ), list(sys.path), handlers, files, threads, children, settings

        before = state()
        envcheck.assert_ok()
        assert state() == before
        assert not {"numpy", "onnx", "onnxruntime", "google", "pynvml"} & set(sys.modules)
        assert "libcuda" not in open("/proc/self/maps").read()
        assert os.waitpid(os.fork() or os._exit(0), 0)[1] == 0
    """
    done = run(sys.executable, "-c", code)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_line_about_an_installer_is_wiped_though_it_fails(monkeypatch):
    from envcheck._pipeline.progress import drawn

    reader, writer = open_terminal()
    with open(writer, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        monkeypatch.setenv("TERM", "xterm")
        with pytest.raises(TimeoutError), drawn("resolving"):
            assert os.read(reader, 4096) == b"\r\x1b[Kresolving"
            raise TimeoutError
        assert os.read(reader, 4096) == b"\r\x1b[K"
    os.close(reader)


def test_a_slow_check_shows_progress_on_a_terminal_only(broken, monkeypatch, capsys):
    from envcheck._pipeline import progress

    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    broken.check()
    assert capsys.readouterr().err == ""
    reader, writer = open_terminal()
    with open(writer, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        monkeypatch.setenv("TERM", "xterm")
        broken.check()
        assert b"files read" in os.read(reader, 4096)
    os.close(reader)
