"""An interpreter as it is worked out from files, against what that interpreter says of itself."""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import Environment, run

from envcheck import InputError
from envcheck._system import System
from envcheck._system.files import RootFolder
from envcheck._system.interpreter import find_interpreter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a root holds a Linux")
HOME = Path.home()
PYTHONS = {
    os.path.realpath(path)
    for path in (
        sys.executable,
        "/usr/bin/python3",
        *HOME.glob(".pyenv/versions/3*/bin/python"),
        *HOME.glob(".local/share/uv/python/cpython-3*/bin/python3"),
        *filter(None, os.getenv("ENVCHECK_TEST_PYTHONS", "").split(os.pathsep)),
    )
    if os.path.exists(path)
}


def assert_files_tell_the_same(python, **environ):
    def found(files):
        interpreter = find_interpreter(System(environ, files), str(python))
        return replace(interpreter, sites=tuple(dict.fromkeys(interpreter.sites)))

    assert found(RootFolder("/")) == found(None)


@pytest.mark.parametrize("python", sorted(PYTHONS))
def test_each_installed_python_and_its_virtual_environment(python, tmp_path):
    env = Environment(tmp_path / "venv", python)
    (tmp_path / ".local" / env.site.relative_to(env.prefix)).mkdir(parents=True)
    (env.site / "extra.pth").write_text(f"# comment\n{tmp_path}\nabsent\nimport os\n")
    assert_files_tell_the_same(python, HOME=str(tmp_path))
    assert_files_tell_the_same(env.prefix, HOME=str(tmp_path))
    settings = env.prefix / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("packages = false", "packages = true"))
    assert_files_tell_the_same(env.python, HOME=str(tmp_path), PYTHONPATH=str(env.prefix))


def test_a_copied_program_and_the_variables_of_the_user_site(tmp_path):
    run(sys.executable, "-m", "venv", "--copies", "--without-pip", "--system-site-packages", tmp_path / "venv")
    shutil.copytree(tmp_path / "venv/lib", tmp_path / "base/lib")
    for more in ({}, {"PYTHONNOUSERSITE": "1"}):
        assert_files_tell_the_same(tmp_path / "venv", PYTHONUSERBASE=str(tmp_path / "base"), **more)


def test_what_is_no_whole_python_is_refused(tmp_path):
    def refusal(name):
        with pytest.raises(InputError) as error:
            find_interpreter(System({}, RootFolder(str(tmp_path))), name)
        return str(error.value)

    (tmp_path / "usr/bin").mkdir(parents=True)
    (tmp_path / "usr/bin/shim").write_text("#!/bin/sh\n")
    (tmp_path / "usr/bin/python").symlink_to(sys.executable)
    shutil.copy(sys.executable, tmp_path / "usr/bin/python3.11")
    assert "no interpreter" in refusal(None)
    assert "is not a Linux program" in refusal("/usr/bin/shim")
    assert "which is gone" in refusal("/usr")
    assert "standard library" in refusal("/usr/bin/python3.11")
    (tmp_path / "usr/lib/python3.11").mkdir(parents=True)
    (tmp_path / "usr/lib/python3.11/os.py").touch()
    for text in ("", "build_time_vars = {", "build_time_vars = {[]: f()}", "v = {'SOABI': 'x', 'VERSION': 'new'}"):
        (tmp_path / "usr/lib/python3.11/_sysconfigdata__linux.py").write_text(text)
        assert "_sysconfigdata" in refusal("/usr/bin/python3.11")
