"""Packages that are installed, or that fail, in unusual ways. A real import is the oracle."""

import sysconfig
import zipfile

import pytest
from gpu_support import found
from support import ROOT, compile_extension, compile_library, run

import envcheck

LIB = {"lib/__init__.py": "new = 1\n"}
EGG = {**LIB, "EGG-INFO/PKG-INFO": "Name: lib\nVersion: 2.0\n", "EGG-INFO/top_level.txt": "lib\n"}


def on_path(env, name, files, *, is_zipped):
    (env.site / "easy-install.pth").write_text(f"./{name}\n")
    for path, text in files.items():
        if is_zipped:
            with zipfile.ZipFile(env.site / name, "a") as archive:
                archive.writestr(path, text)
        else:
            (env.site / name / path).parent.mkdir(parents=True, exist_ok=True)
            (env.site / name / path).write_text(text)


def test_an_egg_folder_is_judged_like_any_distribution(env):
    on_path(env, "lib-2.0-py3.egg", {**EGG, "lib/__init__.py": "import absent"}, is_zipped=False)
    assert "absent" in env.import_error("lib")
    (error,) = env.check().errors
    assert error.breaks == ("lib",) and "lib 2.0" in error.message


@pytest.mark.parametrize(("name", "files"), [("lib-2.0-py3.egg", EGG), ("bundle.zip", LIB)])
def test_a_zip_supplies_its_modules_and_is_said_to_be_unread(env, name, files):
    on_path(env, name, files, is_zipped=True)
    env.install("app", files={"app.py": "from lib import new"}, requires=["lib"] if files is EGG else [])
    assert env.import_error("app") is None
    report = env.check()
    assert not report.findings and name in str(report)


def test_a_twin_that_loses_a_subpackage(env, tmp_path):
    shared = {"vision/__init__.py": "from .native import *"}
    extension = compile_extension(env.site / "vision", "native", 'const char *part = "create_tracker";')
    env.install("vision-contrib", files={**shared, extension: None, "vision/extra/__init__.pyi": ""})
    env.install("vision", files={**shared, compile_extension(env.site / "vision", "native"): None})
    (warning,) = env.check().findings
    assert (warning.rule, warning.severity) == ("overwritten-files", "warning")
    assert "vision/extra belongs to vision-contrib alone" in str(warning.evidence)
    (script := tmp_path / "app.py").write_text("import vision.extra\nvision.extra.create_tracker()")
    assert "no attribute 'create_tracker'" in run(env.python, "-B", script).stderr
    assert found(env.check(script=script)) == [("overwritten-files", "error")]


SWALLOWING = {
    "an extension": "from . import _ops",
    "a computed name": "import ctypes, glob\n    ctypes.CDLL(glob.glob(__path__[0] + '/_ops*')[0])",
}


@pytest.mark.parametrize("load", SWALLOWING.values(), ids=SWALLOWING)
@pytest.mark.parametrize("fits", [True, False])
def test_a_failed_load_that_the_package_swallows(env, load, fits):
    name = "_ZN3c106detail5checkEv"
    host = compile_library(env.site / "torch/lib/libc10.so", f"void {name if fits else 'other'}() {{}}")
    env.install("torch", "2.9.1", {"torch/__init__.py": "", host: None})
    code = f"void {name}(); void *used = {name};"
    library = compile_extension(env.site / "ops", "_ops", code, host, f"-Wl,-rpath,{host.parent}")
    source = f"import torch\ntry:\n    {load}\n    HAS_OPS = True\nexcept (ImportError, OSError):\n    HAS_OPS = False"
    env.install("ops", files={"ops/__init__.py": source, library: None}, requires=["torch"])
    assert run(env.python, "-Bc", "import ops; print(ops.HAS_OPS)").stdout == f"{fits}\n"
    (program := env.site.parent / "app.py").write_text("import ops")
    for report in (env.check(), env.check(script=program)):
        assert found(report) == ([] if fits else [("missing-symbol", "warning")])


@pytest.mark.parametrize(("top", "is_reported"), [("", True), ("import os", False)])
def test_an_empty_top_module_stands_for_its_largest_part(env, top, is_reported):
    env.install("lib", files=LIB)
    files = {"app/__init__.py": top, "app/editor.py": "from lib import old", "app/tools.py": ""}
    env.install("app", files=files, requires=["lib"])
    assert env.import_error("app") is None and env.import_error("app.editor")
    report = env.check()
    assert report.ok and ("app.editor" in str(report)) == is_reported


REBUILDER = """
    import sys, types
    def rebuild(package, parts):
        for part in parts:
            made = sys.modules[f"{package}.{part}"] = types.ModuleType(part)
            vars(sys.modules[package])[part] = made
"""
FINDER = """
    import importlib.machinery, sys
    class Finder:
        def find_spec(name, path, target=None):
            return importlib.machinery.ModuleSpec(name, None, is_package=True) if name.startswith("lib.") else None
    sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("use", ["from lib import made", "import lib.made"])
@pytest.mark.parametrize(
    ("source", "works"),
    [
        ("import rebuilder\nrebuilder.rebuild(__name__, ['made'])", True),
        (FINDER, True),
        ("import logging\nlogging.getLogger(__name__).addHandler(logging.NullHandler())", False),
    ],
    ids=["as apipkg does", "as gi.repository does", "a logger"],
)
def test_a_package_whose_parts_other_code_makes(env, source, works, use):
    env.install("rebuilder", files={"rebuilder.py": REBUILDER})
    env.install("lib", files={"lib/__init__.py": source})
    env.install("app", files={"app.py": use}, requires=["lib"])
    assert (env.import_error("app") is None) == env.check().ok == works


@pytest.mark.parametrize("name", ["absent", "lib.gone"])
def test_a_module_that_the_program_supplied_before_the_guard(env, tmp_path, name):
    (env.site / "envcheck.pth").write_text(f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
    env.install("lib", files=LIB)
    env.install("timm", files={"timm/__init__.py": f"import {name}"}, requires=["lib"])
    (script := tmp_path / "app.py").write_text(
        "import sys, types, envcheck\n"
        "for name in sys.argv[1:]:\n    sys.modules[name] = types.ModuleType(name)\n"
        "envcheck.assert_ok(only='timm')\nimport timm\n"
    )
    assert run(env.python, "-B", script, name).stderr == ""
    assert "IncompatibleEnvironmentError" in run(env.python, "-B", script).stderr


@pytest.mark.parametrize("deleted", ["timm/layers.py", "lib/__init__.py"])
def test_a_module_that_is_deleted_behind_the_cached_verdict(env, deleted):
    env.install("lib", files=LIB)
    env.install("timm", files={"timm/__init__.py": "import timm.layers", "timm/layers.py": "from lib import new"})
    envcheck.assert_ok(python=env.python)
    (env.site / deleted).unlink()
    assert env.import_error("timm")
    with pytest.raises(envcheck.IncompatibleEnvironmentError):
        envcheck.assert_ok(python=env.python)
