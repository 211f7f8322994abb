"""The import walk, with a real import as the oracle."""

import random
import sys
import textwrap
import zipfile

import pytest
from support import compile_library, run

from envcheck._python.outline import quick

LIBRARY = {
    "lib/__init__.py": "__version__ = '2.0'\nfrom lib.core import *\nkept = 1\n",
    "lib/core.py": "__all__ = ['starred']\nstarred = hidden = 1\n",
    "lib/sub.py": "",
    "lib/_packaging/version.py": "class Version(str):\n    base_version = property(str)\n",
}

FAILING = {
    "a removed name": ("from lib import gone", "missing-name"),
    "a name in brackets": ("from lib import (\n    kept,  # (really)\n    gone,\n)", "missing-name"),
    "a name after a backslash": ("from lib import kept, \\\n    gone", "missing-name"),
    "a name that __all__ leaves out": ("from lib import hidden", "missing-name"),
    "a removed submodule": ("import lib.gone", "missing-module"),
    "an absent package": ("import os, absent", "missing-module"),
    "an attribute": ("import lib\nx = lib.gone", "missing-name"),
    "an attribute of an alias": ("import lib as other\nx = [other.gone]", "missing-name"),
    "an attribute of a submodule": ("from lib import sub\nx = sub.gone", "missing-name"),
    "a base class": ("import lib\nclass A(lib.gone):\n    pass", "missing-name"),
    "a class body": ("import lib\nclass A:\n    x = lib.gone", "missing-name"),
    "a default": ("import lib\ndef f(\n    x=lib.gone,\n):\n    pass", "missing-name"),
    "a decorator": ("import lib\n@lib.gone\ndef f():\n    pass", "missing-name"),
    "an annotation": ("import lib\ndef f(x: lib.gone):\n    pass", "missing-name"),
    "a true version test": ("import sys\nif sys.version_info >= (3, 6):\n    import absent", "missing-module"),
    "an else": ("import sys\nif sys.platform == 'plan9':\n    pass\nelse:\n    import absent", "missing-module"),
    "the else of TYPE_CHECKING": (
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    pass\nelse:\n    import absent",
        "missing-module",
    ),
    "a handler that re-raises": ("try:\n    import absent\nexcept ImportError:\n    raise", "missing-module"),
    "a handler that rewords": (
        "try:\n    from lib import gone\nexcept ImportError as e:\n    raise RuntimeError('no') from e",
        "missing-name",
    ),
    "a handler for something else": ("try:\n    import absent\nexcept KeyError:\n    pass", "missing-module"),
    "a fallback that fails too": (
        "try:\n    from lib import gone\nexcept ImportError:\n    from lib import older",
        "missing-name",
    ),
    "a function called at once": ("def load():\n    import absent\n\nload()\n", "missing-module"),
    "a dropped standard name": ("from collections import Mapping" + "Gone" * (sys.version_info < (3, 10)), None),
    "a version guard": (
        "import lib\nif tuple(map(int, lib.__version__.split('.'))) >= (2, 0):\n    raise ImportError('too new')",
        "refused-import",
    ),
    "quotes in a comment": ('# the end."""\nimport absent', "missing-module"),
    "quotes in a string": ('x = \'"""\'\nimport lib\ny = lib.gone', "missing-name"),
    "an import after a semicolon": ("import os; import absent", "missing-module"),
    "an assigned import_module": ("import importlib\nx = importlib.import_module('absent')", "missing-module"),
    "__import__": ("__import__('absent').declare_namespace(__name__)", "missing-module"),
    "an attribute of a guarded import": (
        "try:\n    import lib\nexcept ImportError:\n    pass\nx = lib.gone",
        "missing-name",
    ),
    "an import in a class": (
        "class A:\n    try:\n        import lib\n    except:\n        pass\n    else:\n        x = lib.gone",
        "missing-name",
    ),
    "a version kept in a variable": (
        "import lib\nfrom lib._packaging.version import Version\n"
        "found = Version(Version(lib.__version__).base_version)\n"
        "if found < Version('2'):\n    pass\nelse:\n    from lib import gone",
        "missing-name",
    ),
    "a file with a BOM and CRLF": ("\ufeffimport os\r\nfrom lib import gone\r\n", "missing-name"),
}
if sys.version_info < (3, 10):
    del FAILING["a dropped standard name"]

WORKING = {
    "names that exist": "from lib import kept, starred, sub, __version__",
    "a guarded import": "try:\n    import absent\nexcept ImportError:\n    absent = None",
    "a bare except": "try:\n    from lib import gone\nexcept:\n    pass",
    "a fallback": "try:\n    from lib import gone\nexcept ImportError:\n    from lib import kept",
    "a suppressed import": "import contextlib\nwith contextlib.suppress(ImportError):\n    import absent",
    "a lazy import": "def f():\n    import absent",
    "a lazy attribute": "import lib\nf = lambda: lib.gone\nclass A:\n    def f(self):\n        return lib.gone",
    "a postponed annotation": "from __future__ import annotations\nimport lib\ndef f(x: lib.gone):\n    pass",
    "type checking": "import typing\nif typing.TYPE_CHECKING:\n    import absent",
    "a main block": "if __name__ == '__main__':\n    import absent",
    "a false version test": "import sys\nif sys.version_info[0] < 3:\n    import absent",
    "an unknown test": "import os\nif os.environ.get('UNSET_HERE'):\n    import absent",
    "hasattr": "import lib\nx = lib.gone if hasattr(lib, 'gone') else hasattr(lib, 'gone') and lib.gone",
    "a docstring": "\"\"\"\nimport absent\n\"\"\"\nx = '''\nimport absent\n'''",
    "one-line functions": "import lib\ndef f(): ...\ndef g():\n    return 'a\\\nb', lib.gone",
    "a rebound alias": "import lib\nimport os\nlib = os\nx = lib.sep",
    "a patched name": "import lib\nlib.gone = 1\nfrom lib import gone",
    "a module made at run time": "import sys, os\nsys.modules['absent'] = os\nimport absent",
    "an empty loop": "import lib\nx = [lib.gone for _ in ()]\nfor _ in ():\n    import absent",
    "an early return": "import os\ndef load():\n    if os.sep:\n        return\n    import absent\n\nload()\n",
    "a version guard that passes": "import lib\nif lib.__version__.startswith('1.'):\n    raise ImportError('old')",
}

# Libraries that supply `dynamic` without any statement that plainly binds it.
DYNAMIC = {
    "an open __getattr__": "def __getattr__(name):\n    return 1",
    "a listed __getattr__": "def __getattr__(n):\n    if n == 'dynamic':\n        return 1\n    raise AttributeError",
    "globals()": "globals().update({'dyn' + 'amic': 1})",
    "setattr": "import sys\nsetattr(sys.modules[__name__], 'dyn' + 'amic', 1)",
    "exec": "exec('dyn' + 'amic = 1')",
    "a global statement": "def f():\n    global dynamic\n    dynamic = 1\nf()",
    "a test of the namespace": "if 'dynamic' not in globals():\n    dynamic = 1",
    "a block for type checkers and others": (
        "import sys\nfrom typing import TYPE_CHECKING\nif TYPE_CHECKING or sys.argv:\n    from os import sep as dynamic"
    ),
    "a module that imports itself": "def add(name):\n    import lib\n    setattr(lib, name, 1)\nadd('dyn' + 'amic')",
    "a loop variable": "for other, dynamic in [(1, 2)]:\n    pass",
    "a replaced module": "import sys, types\nsys.modules[__name__] = types.SimpleNamespace(**{'dyn' + 'amic': 1})",
}


HOOKS = {
    "a hook that stores what it loads": (
        "import os, sys\nTABLE = dict(os.environ)\ndef _attach(): pass\n_attach()\ndef __getattr__(name):\n"
        "    if name == 'kept':\n        return 1\n    raise AttributeError(name)"
    ),
    "a hook that looks in its module": (
        "import sys\nclass Moved(ImportError): pass\ndef __getattr__(name):\n"
        "    if name in sys.modules[__name__].__dict__ or name == '__path__':\n        raise AttributeError\n"
        "    raise Moved(name)"
    ),
}


@pytest.mark.parametrize("source", HOOKS.values(), ids=HOOKS)
def test_predicts_what_a_modules_getattr_refuses(env, source):
    env.install("lib", files={"lib/__init__.py": source})
    env.install("app", files={"app.py": "from lib import gone"})
    assert env.import_error("app")
    assert set(broken_by(env.check())) == {"app"}


def broken_by(report):
    return {name: finding for finding in report.findings for name in finding.breaks}


@pytest.mark.parametrize(("source", "rule"), FAILING.values(), ids=FAILING)
def test_predicts_a_failing_import(env, source, rule):
    env.install("lib", "2.0", LIBRARY)
    env.install("app", files={"app/__init__.py": source.encode()}, requires=["lib<2"])
    env.install("user", files={"user.py": "import app"})
    assert env.import_error("user")
    broken = broken_by(env.check())
    assert set(broken) == {"app", "user"}
    assert broken["app"] is broken["user"]
    assert broken["app"].rule == (rule or "missing-name")


@pytest.mark.parametrize("source", WORKING.values(), ids=WORKING)
def test_is_silent_on_a_working_import(env, source):
    env.install("lib", "2.0", LIBRARY)
    env.install("app", files={"app/__init__.py": source})
    assert env.import_error("app") is None
    assert env.check().findings == ()


@pytest.mark.parametrize("source", DYNAMIC.values(), ids=DYNAMIC)
def test_is_silent_on_names_made_at_run_time(env, source):
    env.install("lib", files={"lib.py": source})
    env.install("app", files={"app.py": "from lib import dynamic"})
    assert env.import_error("app") is None
    assert env.check().findings == ()


def test_a_getattr_that_lists_its_names_hides_no_removal(env):
    env.install("lib", files={"lib.py": DYNAMIC["a listed __getattr__"]})
    env.install("app", files={"app.py": "from lib import gone"})
    (finding,) = env.check().errors
    assert finding.subjects == ("app", "lib")
    assert env.import_error("app").startswith(finding.symptom)


def test_a_fault_outside_the_plain_import_breaks_nothing(env):
    env.install("app", files={"app/__init__.py": "", "app/extra.py": "import absent"})
    assert env.check().ok


def test_namespace_packages_span_distributions(env):
    env.install("one", files={"space/one/__init__.py": ""})
    env.install("two", files={"space/two.py": ""})
    env.install("app", files={"app.py": "from space import one, two"})
    env.install("other", files={"other.py": "import space.three"})
    assert env.import_error("app") is None and env.import_error("other")
    assert set(broken_by(env.check())) == {"other"}


def test_pth_files_are_read_and_never_run(env, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/lib.py").write_text("kept = 1")
    with zipfile.ZipFile(tmp_path / "old.egg", "w") as archive:
        archive.writestr("zipped.py", "")
    lines = [tmp_path / "source", tmp_path / "old.egg", f"import os; os.mkdir({str(tmp_path / 'ran')!r})"]
    (env.site / "extra.pth").write_text("\n".join(map(str, lines)))
    env.install("app", files={"app.py": "import zipped\nfrom lib import kept"})
    env.install("other", files={"other.py": "from lib import gone"})
    assert set(broken_by(env.check())) == {"other"}
    assert not (tmp_path / "ran").exists()


def test_an_editable_install_is_found_through_its_finder(env, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/__init__.py").write_text("kept = 1")
    hook = {
        "lib.pth": "import lib_finder",
        "lib_finder.py": f"MAPPING: dict[str, str] = {{'lib': {str(tmp_path / 'lib')!r}}}\n",
    }
    env.install("lib", files=hook)
    env.install("app", files={"app.py": "from lib import kept"})
    env.install("other", files={"other.py": "from lib import gone"})
    assert set(broken_by(env.check())) == {"other"}


def test_a_copy_on_pythonpath_is_named_as_the_cause(env, tmp_path, monkeypatch):
    env.install("lib", "1.0", {"lib.py": "old = 1"})
    env.install("lib", "2.0", {"lib.py": ""}, site=tmp_path / "stray")
    env.install("app", files={"app.py": "from lib import old"})
    assert env.check().ok
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "stray"))
    assert env.import_error("app")
    report = env.check()
    assert "PYTHONPATH" in report.errors[0].message
    assert "shadowed-package" in {finding.rule for finding in report.warnings}


def test_overwritten_and_then_deleted_files(env):
    env.install("runtime", files={"runtime/__init__.py": "", "runtime/core.py": "cpu = 1"})
    info = env.install("runtime-gpu", files={"runtime/__init__.py": "", "runtime/core.py": "gpu = 'yes'"})
    (finding,) = env.check().findings
    assert (finding.rule, finding.severity) == ("overwritten-files", "warning")
    assert finding.message == "runtime-gpu 1.0 overwrote files of runtime 1.0"
    for path in (*(env.site / "runtime").iterdir(), *info.iterdir()):
        path.unlink()
    info.rmdir()
    (finding,) = env.check().findings
    assert (finding.rule, finding.severity, finding.subjects) == ("missing-files", "error", ("runtime",))


def test_a_violated_pin_is_only_a_warning(env):
    env.install("lib", "2.0")
    env.install("app", requires=["lib<2", "absent; python_version < '3'", "optional; extra == 'more'"])
    (finding,) = env.check().findings
    assert (finding.rule, finding.severity, finding.breaks) == ("unmet-requirement", "warning", ())


def test_a_script_is_judged_by_what_it_imports(env, tmp_path):
    env.install("unused", files={"unused.py": "import absent"})
    env.install("lib", files={"lib/__init__.py": "", "lib/extra.py": "import absent"})
    script = tmp_path / "app.py"
    (tmp_path / "helper.py").write_text("import lib")
    script.write_text("import helper")
    assert env.check(script=script).findings == ()
    script.write_text("if __name__ == '__main__':\n    import helper, lib.extra")
    (finding,) = env.check(script=script).errors
    assert "lib 1.0 needs the module absent" in finding.message


def random_statement(rng, names):
    module = rng.choice([*names, *names, *names, "absent"])
    plain = rng.choice(
        [
            f"import {module}",
            f"import {module}.sub",
            f"from {module} import {rng.choice(['kept', 'kept', 'sub', 'gone'])}",
            f"import {module}\nvalue = {module}.{rng.choice(['kept', 'kept', 'gone'])}",
        ]
    )
    body = textwrap.indent(plain, "    ")
    return rng.choice(
        [
            plain,
            plain,
            f"def later():\n{body}",
            f"if sys.version_info {rng.choice('<>')} (3, 0):\n{body}",
            f"try:\n{body}\nexcept {rng.choice(['ImportError', 'Exception', 'KeyError'])}:\n    pass",
            f"try:\n{body}\nexcept Exception:\n    raise",
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_packages_agree_with_python(env, seed):
    rng = random.Random(seed)
    names = ["base"]
    env.install("base", files={"base/__init__.py": "kept = 1", "base/sub.py": ""})
    for name in (f"package{number}" for number in range(8)):
        first, second = (f"import sys\nkept = 1\n{random_statement(rng, names)}\n" for _ in range(2))
        env.install(name, files={f"{name}/__init__.py": first, f"{name}/sub.py": second})
        names.append(name)
    assert set(broken_by(env.check())) == {name for name in names if env.import_error(name)}


def test_scanning_first_finds_what_parsing_everything_finds(env, monkeypatch):
    env.install("lib", "2.0", LIBRARY)
    sources = [*(source for source, _ in FAILING.values()), *WORKING.values()]
    for number, source in enumerate(sources):
        env.install(f"app{number}", files={f"app{number}.py": source.encode()})
    scanned = env.check().findings
    scan = quick.scan
    monkeypatch.setattr(quick, "scan", lambda *arguments: scan(*arguments)._replace(is_plain=False))
    monkeypatch.setattr(quick, "plain_names", lambda _: "")
    assert scanned and env.check().findings == scanned


@pytest.mark.parametrize(
    "source", ["import sys, os\nsys.modules['lib'] = os\nimport lib", "import sys\nsys.exit(0)\nimport lib"]
)
def test_a_script_that_never_runs_the_broken_package(env, tmp_path, source):
    env.install("lib", files={"lib.py": "import absent"})
    (script := tmp_path / "app.py").write_text(source)
    assert run(env.python, script).returncode == 0
    assert env.check(script=script).ok


def test_an_exact_editable_install_of_hatch(env, tmp_path):
    (tmp_path / "lib.py").write_text("kept = 1")
    hook = {"lib.pth": "import _lib_hook", "_lib_hook.py": f"F.map_module('lib', {str(tmp_path / 'lib.py')!r})"}
    env.install("lib", files=hook)
    env.install("app", files={"app.py": "from lib import kept, gone"})
    assert "lib.gone" in env.check().errors[0].message


def test_a_submodule_that_is_imported_while_its_package_is_still_running(env):
    files = {
        "app/__init__.py": "from app.face import *",
        "app/face.py": "from app import net",
        "app/net.py": "import absent",
    }
    env.install("app", files=files)
    assert env.import_error("app") and set(broken_by(env.check())) == {"app"}


def test_a_package_that_puts_its_own_folder_on_the_path(env):
    start = "import os, sys\nsys.path.append(os.path.dirname(__file__))\nimport beside"
    env.install("app", files={"app/__init__.py": start, "app/beside.py": "from lib import gone"})
    env.install("lib")
    assert env.import_error("app") and set(broken_by(env.check())) == {"app"}


def test_a_library_that_ctypes_finds_needs_no_link_without_a_number(env, tmp_path, monkeypatch):
    env.install("pyzbar", files={"pyzbar/__init__.py": "", "pyzbar/pyzbar.py": ""})
    if not env.check().findings:
        pytest.skip("this system has zbar")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(compile_library(tmp_path / "lib/libzbar.so.0", "").parent))
    assert not env.check().findings


def test_a_lazy_name_is_followed_through_the_modules_spec(env):
    hook = "def __getattr__(name):\n    return getattr(import_module('.part', package=__spec__.parent), name)"
    files = {"lib/__init__.py": f"from importlib import import_module\n{hook}", "lib/part.py": "import gone\nkept = 1"}
    env.install("lib", files=files, requires=["gone"])
    env.install("app", files={"app.py": "from lib import kept"})
    assert env.import_error("app")
    assert set(broken_by(env.check())) == {"app"}
