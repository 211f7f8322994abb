"""Programs, with a real run as the oracle: the predicted error and line must be those of the real traceback."""

import re
import sys
import sysconfig
import textwrap

import pytest
from support import ROOT, WINDOWS, run

from envcheck._python.outline import Outline

LIBRARY = {
    "lib/__init__.py": """
        import importlib.util
        from lib.core import Client, Settings, Table, connect, load, logged, read, table
        __version__ = "2.0"
        VERSION = tuple(map(int, __version__.split(".")))
        RED = 1

        class SingularError(Exception):
            pass

        def has(name):
            return importlib.util.find_spec(name) is not None

        def plot():
            if not has("absent"):
                raise ImportError("plot needs absent")

        def save():
            for name in ("absent", "also_absent"):
                if has(name):
                    return name
            raise ImportError("save needs absent or also_absent")

        def export(kind="text"):
            if kind == "sheet":
                import absent
    """,
    "lib/core.py": """
        import dataclasses, functools, json, subprocess

        def logged(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs):
                return function(*args, **kwargs)
            return wrapper

        class Client:
            def __init__(self, url, *, proxy=None):
                self.url = url

            @property
            def table(self):
                return Table()

            def __enter__(self):
                return self

            def __exit__(self, *error):
                pass

        class Table:
            def concat(self, other):
                return Table()

            @classmethod
            def empty(cls):
                return cls()

        class Estimator:
            def __init_subclass__(cls):
                for name in ("fit", "score"):
                    setattr(cls, f"set_{name}_request", print)

        class Ridge(Estimator):
            def __init__(self, alpha=1):
                pass

        class Lenient:
            def __init_subclass__(cls):
                for name, method in list(vars(cls).items()):
                    if callable(method):
                        setattr(cls, name, lambda self, **options: None)

        class Lasso(Lenient):
            def __init__(self, alpha=1):
                pass

        @dataclasses.dataclass
        class Settings:
            size: int = 1

        @logged
        def connect(url, timeout=1):
            return Client(url)

        def load(text) -> "Table":
            return json.loads(text, object_hook=lambda _: Table())

        def table(text) -> "tuple[int, Table]":
            return json.loads(text, object_hook=lambda _: (1, Table()))

        def read(path):
            return subprocess.run(["no-such-decoder", path])
    """,
}
MIDDLE = {
    "aliases.py": """
        import sys

        def add(**aliases):
            sys._getframe(1).f_globals["__getattr__"] = aliases.get
    """,
    "aliased.py": "import aliases\naliases.add(Old=dict)",
    "starred.py": "from lib.core import *",
    "middle.py": """
        import lib

        class Session(lib.Client):
            def __init__(self, **options):
                super().__init__("url", **options)

        def open_session():
            return Session(proxies=None)

        def colour(old=True):
            return lib.CRIMSON if old else lib.RED

        def careful():
            try:
                return lib.CRIMSON
            except AttributeError:
                return lib.RED

        def switched():
            return lib.RED if lib.VERSION >= (2, 0) else lib.CRIMSON
    """,
}
# Each function decides in another way whether to go on to something that lib lacks.
CHOOSER = """
    import abc, collections.abc, functools, importlib.metadata, sys, types
    import lib, numpy

    class Sparse(abc.ABC):
        pass

    class Shaped(abc.ABC):
        pass

    Shaped.register(dict)

    def unless_a(data, kind):
        if not isinstance(data, kind):
            lib.CRIMSON

    def unless_a_table(data):
        if not hasattr(data, "columns"):
            lib.CRIMSON

    def unless_named(data, module, name):
        if module in sys.modules and isinstance(data, getattr(sys.modules[module], name)):
            return
        lib.CRIMSON

    def either_way(rows, is_one, option="retries"):
        if is_one:
            try:
                rows.sort()
                lib.connect("url", retries=1)
            except lib.SingularError:
                pass
        else:
            for row in rows:
                lib.connect(row, **{option: 1})

    def unless_refused(rows):
        try:
            rows.remove("absent")
            lib.connect("url", retries=1)
        except ValueError:
            pass

    class Model:
        def __init__(self, is_tree, options=()):
            self.kind = "line"
            if is_tree:
                self.kind = "tree"
            for name in options:
                setattr(self, name, "tree")

        def explain(self):
            sys.stdout.flush()
            if self.kind == "line":
                lib.CRIMSON

    class Growing(Model):
        def grow(self):
            self.kind = "tree"

    class method:
        def __init__(self, function):
            self.function = function

        def __get__(self, instance, cls):
            return types.MethodType(self.function, instance)

    class Steps:
        def __init_subclass__(cls):
            setattr(cls, "is_step", True)

    class Scaler(Steps):
        def __init__(self, is_old=True):
            self.is_old = is_old

        @method
        def scale(self):
            return lib.CRIMSON if self.is_old else lib.RED

    postponed = {}

    def postpone(name, error):
        global postponed
        postponed[name] = error

    def require(name):
        if name in postponed:
            raise postponed[name]

    try:
        import absent
    except ImportError as error:
        postpone("import of absent", error)

    @functools.lru_cache
    def is_new():
        for name in dict.fromkeys(["no-lib", "lib"]):
            try:
                version = importlib.metadata.version(name)
                break
            except importlib.metadata.PackageNotFoundError:
                continue
        else:
            version = None
        return version == "2.0" and lib.CRIMSON
"""
NUMPY = """
    exec("class ndarray(list): reshape = __mul__ = __getitem__ = lambda self, _: self")
    exec("def ones(size): return ndarray()")
"""
LAZY = {
    "lazy/__init__.py": """
        import importlib
        _HOMES = {"Good": "good", "Bad": "bad"}

        def __getattr__(name):
            if name in _HOMES:
                return getattr(importlib.import_module("." + _HOMES[name], __name__), name)
            raise AttributeError(f"module 'lazy' has no attribute {name!r}")
    """,
    "lazy/good.py": "class Good: pass",
    "lazy/bad.py": "from lib import Gone\nclass Bad: pass",
}
WEB = """
    class App:
        def __init__(self, lifespan):
            self.calls = [lifespan]

        def get(self, path):
            return self.calls.append

        def serve(self):
            exec("for call in self.calls: call()")
"""
SERVED = """
    import web
    class Model:
        def predict(self):
            return lib.CRIMSON
    model = None
    def load():
        global model
        model = Model()
    app = web.App(lifespan=load)
    @app.get("/")
    def predict():
        return model.predict()
    app.serve()
"""
START = "import sys, lib, middle, lazy\n"
CHOOSE = "import chooser, numpy\n"
MOCK = "from unittest import mock\n"

FAILING = {
    "a module's attribute": ("lib.CRIMSON", "missing-name"),
    "one in a library's function": ("middle.colour()", "missing-name"),
    "one in the program's function": ("def main():\n    return lib.CRIMSON\nmain()", "missing-name"),
    "a lazy name's module": ("lazy.Bad", "missing-name"),
    "a name that no lazy table has": ("lazy.Other", "missing-name"),
    "a method": ("lib.Table().append(1)", "missing-attribute"),
    "a method of a result": ("lib.Table.empty().concat(1).append(1)", "missing-attribute"),
    "a method of a property": ("lib.connect('url').table.append(1)", "missing-attribute"),
    "a method of an annotated result": ("lib.load('{}').append(1)", "missing-attribute"),
    "a method of an annotated item": ("_, rows = lib.table('{}')\nrows.append(1)", "missing-attribute"),
    "a method inside with": ("with lib.Client('url') as client:\n    client.fetch()", "missing-attribute"),
    "a method of a class with an abstract base": (
        "from collections import abc\nclass Rows(lib.Table, abc.Sized):\n    __len__ = print\nRows().append(1)",
        "missing-attribute",
    ),
    "a method of a subclass": ("class Own(lib.Table):\n    pass\nOwn().append(1)", "missing-attribute"),
    "a keyword": ("lib.Client('url', proxies=None)", "wrong-call"),
    "a keyword through a decorator": ("lib.connect('url', retries=1)", "wrong-call"),
    "a keyword that is passed on": ("middle.open_session()", "wrong-call"),
    "a keyword from a dict": ("options = {'proxies': 1}\nlib.Client('url', **options)", "wrong-call"),
    "a keyword of a class that gains methods": ("lib.core.Ridge(normalize=True)", "wrong-call"),
    "a field": ("lib.Settings(length=2)", "wrong-call"),
    "too many arguments": ("lib.Client('url', None)", "wrong-call"),
    "too few arguments": ("lib.Client()", "wrong-call"),
    "an optional back end": ("lib.plot()", "missing-module"),
    "either of two back ends": ("lib.save()", "missing-module"),
    "an import that an argument chooses": ("lib.export('sheet')", "missing-module"),
    "an outside program": ("lib.read('a.mp3')", "missing-program"),
    "after an undecided branch": ("if len(sys.argv) > 1:\n    print()\nlib.CRIMSON", "missing-name"),
    "in a loop over unknown data": ("for _ in sys.argv:\n    lib.CRIMSON", "missing-name"),
    "in a coroutine": ("import asyncio\nasync def main():\n    lib.CRIMSON\nasyncio.run(main())", "missing-name"),
    "under an exit": ("def main():\n    lib.CRIMSON\nraise SystemExit(main())", "missing-name"),
    "past the wrong handler": ("try:\n    lib.CRIMSON\nexcept KeyError:\n    pass", "missing-name"),
    "for an array": (CHOOSE + "chooser.unless_a(numpy.ones(4).reshape(2)[1:] * 2, chooser.Sparse)", "missing-name"),
    "for what an array lacks": (CHOOSE + "chooser.unless_a_table(numpy.ones(4))", "missing-name"),
    "for a standard abstract class": (CHOOSE + "chooser.unless_a([], chooser.collections.abc.Mapping)", "missing-name"),
    "for a class of an unloaded module": (CHOOSE + "chooser.unless_named(1, 'lazy.good', 'Good')", "missing-name"),
    "in both branches": (CHOOSE + "chooser.either_way(sys.argv, len(sys.argv) > 1)", "wrong-call"),
    "by what a constructor has set": (CHOOSE + "chooser.Model(False).explain()", "missing-name"),
    "behind a descriptor": (CHOOSE + "chooser.Scaler().scale()", "missing-name"),
    "an error that was kept for later": (CHOOSE + "chooser.require('import of absent')", "missing-module"),
    "in a cached test of versions": (CHOOSE + "chooser.is_new()", "missing-name"),
    "a typing mistake": ("lib.conect('url')", "program-mistake"),
    "a mistyped keyword": ("lib.connect('url', timeuot=2)", "program-mistake"),
}

WORKING = {
    "names that exist": "lib.connect('url', timeout=2).table.concat(lib.RED)\nlazy.Good()",
    "another argument": "middle.colour(old=False)\nlib.export()",
    "a library's handler": "middle.careful()",
    "a library's version switch": "middle.switched()",
    "the program's version switch": "lib.RED if lib.VERSION >= (2,) else lib.CRIMSON",
    "the program's handler": "try:\n    lib.plot()\nexcept ImportError:\n    pass",
    "a handler in a caller": "def f():\n    lib.CRIMSON\ntry:\n    f()\nexcept Exception:\n    pass",
    "a return under finally": "def f():\n    try:\n        lib.CRIMSON\n    finally:\n        return\nf()",
    "hasattr": "rows = lib.Table()\nif hasattr(rows, 'append'):\n    rows.append(1)",
    "getattr": "getattr(lib, 'CRIMSON', lib.RED)",
    "a patched module": "lib.CRIMSON = lib.RED\nmiddle.colour()",
    "a patch by unknown names": "setattr(lib, 'crimson'.swapcase(), 1)\nmiddle.colour()",
    "a patch of the standard library": (
        "import collections.abc\nfor name in collections.abc.__all__:\n"
        "    setattr(collections, name, getattr(collections.abc, name))\ncollections.Mapping"
    ),
    "names that a callee puts into its caller's module": "import aliased\nfrom aliased import Old\naliased.Old()",
    "a module that the program writes": (
        "import importlib, pathlib\npathlib.Path(__file__).with_name('made.py').touch()\n"
        "importlib.invalidate_caches()\nimport made"
    ),
    "a patched class": "lib.Table.append = lib.Table.concat\nlib.Table().append(1)",
    "a patched function": "lib.connect = print\nlib.connect('url', end='')",
    "mock.patch": MOCK + "with mock.patch('lib.connect'):\n    lib.connect()",
    "mock.patch of a method": MOCK + "mock.patch('lib.Table.concat').start()\nlib.Table().concat()",
    "mock.patch.object": MOCK + "with mock.patch.object(lib, 'CRIMSON', 1, create=True):\n    middle.colour()",
    "mock.patch.multiple": MOCK + "with mock.patch.multiple('lib', plot=print):\n    lib.plot()",
    "mock.patch.dict": MOCK + "with mock.patch.dict('sys.modules', absent=lib):\n    lib.export('sheet')",
    "a patch of a name from a star import": "import starred\nstarred.connect = print\nstarred.connect()",
    "a global that a thread replaces": (
        "import threading\nrows = None\n"
        "def first():\n    global rows\n    rows = lib.Table()\n"
        "def second():\n    global rows\n    rows = []\n"
        "first()\nthreading.Thread(target=second).run()\nrows.append(1)"
    ),
    "a member that a metaclass adds": (
        "class Meta(type):\n    def __new__(cls, name, bases, members):\n        members['extra'] = 1\n"
        "        return super().__new__(cls, name, bases, members)\nclass Own(metaclass=Meta): pass\nOwn().extra"
    ),
    "a handler on an ExitStack": (
        "import contextlib\nwith contextlib.ExitStack() as stack:\n"
        "    stack.enter_context(contextlib.suppress(AttributeError))\n    lib.CRIMSON"
    ),
    "a submodule that unseen code imports": "exec('import lazy.good')\nlazy.good.Good()",
    "a submodule that is supplied": "sys.modules.update({'lib.gone': middle})\nimport lib.gone",
    "a constructor that a base class replaces": "lib.core.Lasso(normalize=True)",
    "a method of an abstract base": (
        "from collections import abc\nclass Rows(abc.Sequence):\n    __len__ = __getitem__ = print\nRows().count"
    ),
    "a subclass with the method": "class Own(lib.Table):\n    def append(self): pass\nOwn().append()",
    "a subclass with __getattr__": "class Own(lib.Table):\n    def __getattr__(s, n): return print\nOwn().append()",
    "a keyword that is taken out": "o = {'proxies': 1}\no.pop('proxies')\nlib.Client('url', **o)",
    "a test for the back end": "if lib.has('absent'):\n    lib.plot()",
    "a test for the program": "import shutil\nif shutil.which('no-such-decoder'):\n    lib.read('a')",
    "an array where one is wanted": CHOOSE + "chooser.unless_a(numpy.ones(4), numpy.ndarray)",
    "a class that is registered": CHOOSE + "chooser.unless_a({}, chooser.Shaped)",
    "a generator as an iterator": CHOOSE + "chooser.unless_a((x for x in 'a'), chooser.collections.abc.Iterator)",
    "a class of a loaded module": CHOOSE + "chooser.unless_named(lib.Table(), 'lib.core', 'Table')",
    "one branch that works": CHOOSE + "chooser.either_way(sys.argv, len(sys.argv) > 1, 'timeout')",
    "a handler that comes first": CHOOSE + "chooser.unless_refused(sys.argv)",
    "an attribute that is set by name": CHOOSE + "chooser.Model(False, sys.argv + ['kind']).explain()",
    "an attribute that unseen code sets": CHOOSE + "m = chooser.Growing(False)\neval('m.grow()')\nm.explain()",
    "another argument of a descriptor's class": CHOOSE + "chooser.Scaler(is_old=False).scale()",
    "no error that was kept": CHOOSE + "chooser.require('other')",
    "an exit before it": "raise SystemExit\nlib.CRIMSON",
    "a generator that never starts": "def rows():\n    yield lib.CRIMSON\nrows()",
}


@pytest.fixture
def app(env, tmp_path):
    env.install("lib", "2.0", LIBRARY)
    env.install("middle", files=MIDDLE, requires=["lib"])
    env.install("lazy", files=LAZY, requires=["lib"])

    def write(source):
        if CHOOSE in source:
            env.install("chooser", files={"chooser.py": CHOOSER}, requires=["lib"])
            env.install("numpy", "2.0", {"numpy/__init__.py": NUMPY})
        (script := tmp_path / "app.py").write_text(START + textwrap.dedent(source))
        return script

    return write


def without_class(error):
    """Python names the class of a method from 3.10 on, and suggests names from 3.12 on."""
    return re.sub(r"\w+\.(?=\w+\(\))|\. Did you mean.*| \((/|\w:\\).*", "", error)


@pytest.mark.parametrize(("source", "rule"), FAILING.values(), ids=FAILING)
def test_predicts_the_error_and_its_line(env, app, source, rule, request):
    if WINDOWS and rule == "missing-program":
        request.applymarker(pytest.mark.xfail(reason="the symptom is worded as on Linux", strict=True))
    script = app(source)
    traceback = run(env.python, "-B", script).stderr
    (finding,) = env.check(script=script).findings
    assert (finding.rule, finding.severity) == (rule, "error")
    assert without_class(finding.symptom) == without_class(traceback.splitlines()[-1])
    assert finding.location.line == int(re.findall(r'app\.py", line (\d+)', traceback)[-1])
    assert finding.fixes


@pytest.mark.parametrize("source", WORKING.values(), ids=WORKING)
def test_is_silent_on_a_program_that_runs(env, app, source):
    script = app(source)
    assert run(env.python, "-B", script).returncode == 0
    report = env.check(script=script)
    assert not (report.errors or report.warnings)


@pytest.mark.parametrize(
    ("source", "severities"),
    [
        ("if len(sys.argv) > 1:\n    lib.CRIMSON", ["warning"]),
        ("if len(sys.argv) == 1:\n    sys.exit()\nlib.CRIMSON", ["warning"]),
        ("def unused():\n    lib.CRIMSON", ["note"]),
        ("middle.colour(old=len(sys.argv) > 1)", []),
    ],
)
def test_what_only_may_fail_is_no_error(env, app, source, severities):
    script = app(source)
    assert run(env.python, "-B", script).returncode == 0
    assert [finding.severity for finding in env.check(script=script).findings] == severities


@pytest.mark.skipif(sys.version_info < (3, 10), reason="match came with Python 3.10")
@pytest.mark.parametrize(("pattern", "fails"), [("'win32' | 'darwin'", WINDOWS), ("'linux' | 'other'", not WINDOWS)])
def test_a_match_of_constants_is_decided(env, app, pattern, fails):
    script = app(f"match sys.platform:\n    case {pattern}:\n        lib.CRIMSON\n    case _:\n        pass")
    assert bool(run(env.python, "-B", script).returncode) == fails
    assert [finding.severity for finding in env.check(script=script).findings] == ["error"] * fails


def test_type_syntax_is_judged_by_the_checked_python_and_hides_no_name(env, app):
    source = "type Row[T] = list[T]\ndef first[T: tuple[int]](rows): pass\nclass Box[T]: pass"
    env.install("typed", files={"typed.py": source})
    errors = env.check(script=app("from typed import Row, first, Box\nimport typed\ntyped.gone")).errors
    assert [error.symptom.partition(":")[0] for error in errors] == [
        env.import_error("typed; typed.gone").split(":")[0]
    ]
    assert [each.name for each in Outline(lambda: source).statements[1:]] == ["first", "Box"]


def test_the_history_of_a_package_gives_the_bound_of_a_fix(env, app):
    env.install("urllib3", "2.5.0", {"urllib3/__init__.py": "class Retry:\n    def __init__(self): pass"})
    (error,) = env.check(script=app("import urllib3\nurllib3.Retry(method_whitelist=[])")).errors
    assert error.fixes[0].install == ("urllib3<=1.26.20",)


def test_a_finding_names_both_packages_and_the_way_there(env, app):
    report = env.check(script=app("middle.open_session()"))
    (finding,) = report.findings
    assert finding.subjects == ("middle", "lib")
    assert "reached by app.py:2 → middle.py:9 in open_session → middle.py:6 in Session.__init__" in finding.evidence
    assert [fix.install for fix in finding.fixes] == [("middle>1.0",), ()]


@pytest.mark.parametrize("use", ["from corpora import load", "import corpora\ndef start():\n    corpora.load()"])
@pytest.mark.parametrize("source", ["", "load = list"])
def test_a_file_of_the_program_that_hides_what_a_library_needs(env, app, use, source):
    env.install("corpora", files={"corpora.py": "load = list"})
    env.install("trainer", files={"trainer.py": use})
    script = app("import trainer\ngetattr(trainer, 'start', list)()")
    (script.parent / "corpora.py").write_text(source)
    fails = bool(run(env.python, "-B", script).returncode)
    assert [finding.rule for finding in env.check(script=script).errors] == ["shadowed-package"] * fails


@pytest.mark.parametrize("shim", ["", "import core\ncore.gone = 1\n"])
def test_an_editable_install_that_lacks_what_a_library_needs(env, app, tmp_path, shim):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/core.py").write_text("kept = 1")
    info = env.install("core", files={"core.pth": str(tmp_path / "src")})
    (info / "top_level.txt").write_text("core")
    (info / "direct_url.json").write_text('{"url": "file:///src", "dir_info": {"editable": true}}')
    env.install("plugin", files={"plugin.py": "from core import gone"}, requires=["core"])
    script = app(f"{shim}import plugin")
    fails = bool(run(env.python, "-B", script).returncode)
    assert [finding.rule for finding in env.check(script=script).errors] == ["missing-name"] * fails


@pytest.mark.parametrize("use", ["from tools import new", "import tools.part"])
@pytest.mark.parametrize(
    "change",
    ["sys.path.insert(0, HERE)", "sys.path[:0] = [HERE]", "sys.path = [HERE, *sys.path]", "sys.path.append(HERE)"],
)
def test_a_library_that_puts_its_own_copy_first_does_not_need_the_installed_one(env, app, change, use):
    start = f"import os, sys\nHERE = os.path.join(os.path.dirname(__file__), 'third')\n{change}\nfrom . import core"
    copy = {"cluster/third/tools/__init__.py": "new = 1", "cluster/third/tools/part.py": ""}
    env.install("cluster", files={"cluster/__init__.py": start, "cluster/core.py": use, **copy})
    env.install("tools", files={"tools/__init__.py": "old = 1"})
    env.install("addon", files={"addon.py": f"import cluster\n{use}"})
    fails = bool(env.import_error("addon"))
    assert fails == ("append" in change)
    assert [env.check().ok, env.check(script=app("import cluster")).ok] == [not fails] * 2


@pytest.mark.parametrize("use", ["from tools import new", "import tools\ntools.old(1)"])
@pytest.mark.parametrize("place", ["insert(0, ", "append("])
def test_a_program_gets_the_copy_that_a_library_has_put_first(env, app, place, use):
    start = f"import os, sys\nsys.path.{place}os.path.join(os.path.dirname(__file__), 'third'))"
    env.install("cluster", files={"cluster/__init__.py": start, "cluster/third/tools.py": "new = old = str"})
    env.install("tools", files={"tools.py": "def old(): pass"})
    script = app(f"import cluster\n{use}")
    assert env.check(script=script).ok == (run(env.python, "-B", script).returncode == 0) == ("insert" in place)


@pytest.mark.parametrize("use", ["from tools import new", "import user", "from fractions import Fraction"])
@pytest.mark.parametrize(
    "change",
    [
        "sys.path.pop(0)",
        "sys.path.remove(sys.path[0])",
        "del sys.path[0]",
        "sys.path[0] = '/'",
        "sys.path = sys.path[1:]",
    ],
)
def test_a_program_that_takes_its_folder_off_the_path_is_not_given_its_own_files(env, app, change, use):
    env.install("tools", files={"tools.py": "new = 1", "user.py": "from tools import new"})
    script = app(f"{change}\n{use}")
    for name in ("tools.py", "fractions.py"):
        (script.parent / name).write_text("")
    assert run(env.python, "-B", script).returncode == 0
    assert env.check(script=script).findings == ()


@pytest.mark.parametrize("name", ["Literal", "cast", "Sentinel"])
def test_a_backport_has_only_the_names_of_its_release(env, app, name):
    env.install("typing-extensions", files={"typing_extensions.py": "from typing import Literal, cast"})
    env.install("models", files={"models.py": f"from typing_extensions import {name}"})
    assert env.check().ok == env.check(script=app("import models")).ok == (not env.import_error("models"))


@pytest.mark.parametrize("part", ["text", "absent"])
def test_a_namespace_gains_the_parts_that_a_library_has_vendored(env, app, part):
    start = f"import os, sys\nsys.path.append(os.path.join(os.path.dirname(__file__), '_vendor'))\nimport space.{part}"
    env.install("builder", files={"builder/__init__.py": start, "builder/_vendor/space/text/__init__.py": ""})
    env.install("space-tools", files={"space/tools/__init__.py": ""})
    assert env.check().ok == env.check(script=app("import builder")).ok == (not env.import_error("builder"))


def test_a_part_that_is_named_after_a_package_is_no_copy_of_it(env, app):
    start = "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'third'))"
    train = {"cluster/train/__init__.py": "", "cluster/train/tools/__init__.py": "from tools import new"}
    env.install("cluster", files={"cluster/__init__.py": f"{start}\n__all__ = ['train']", **train})
    env.install("tools", files={"tools.py": ""})
    assert env.import_error("cluster.train.tools")
    assert env.check(script=app("import cluster.train.tools")).errors


@pytest.mark.parametrize(
    "change",
    [
        f"import site\nsys.path.insert(0, site.getsitepackages()[{1 if WINDOWS else 0}])",
        "import popper",
        "sys.path.extend(['/'])",
        "sys.path += ['/']",
        "import site\nsite.addsitedir('/')",
    ],
)
def test_a_file_hides_a_package_only_while_its_folder_comes_first(env, app, change):
    files = {"tools.py": "new = 1", "user.py": "from tools import new", "popper.py": "import sys\nsys.path.pop(0)"}
    env.install("tools", files={"tools.py": files.pop("tools.py")})
    env.install("user", files=files)
    script = app(f"{change}\nimport user")
    (script.parent / "tools.py").write_text("")
    assert env.check(script=script).ok == (run(env.python, "-B", script).returncode == 0)


@pytest.mark.parametrize(
    "addition",
    [
        "def extend(name):\n    __all__.append(name)\nextend('late')",
        "from arrays.tools import export\n@export\ndef late(): pass",
    ],
)
def test_a_star_import_gives_what_code_has_added_to_a_copied_list_of_names(env, app, addition):
    files = {
        "arrays/__init__.py": "from . import core\nfrom .core import early, late\n__all__ = list(core.__all__)",
        "arrays/core.py": f"__all__ = ['early']\nearly = late = 1\n{addition}",
        "arrays/tools.py": "import sys\ndef export(f):\n    sys.modules[f.__module__].__all__.append(f.__name__)",
    }
    env.install("arrays", files=files)
    env.install("compat", files={"compat.py": "from arrays import *"})
    script = app("import compat\ncompat.late")
    assert run(env.python, "-B", script).returncode == 0
    report = env.check(script=script)
    assert not (report.errors if "export" in addition else report.findings)


def test_a_typing_mistake_blames_no_version(env, app):
    (finding,) = env.check(script=app("lib.conect('url')")).findings
    assert "lib" not in finding.subjects
    assert [(fix.summary, fix.install) for fix in finding.fixes] == [("write connect for conect", ())]


def test_one_run_finds_every_failure(env, app):
    report = env.check(script=app("lib.CRIMSON\nlib.Table().append(1)\nlib.plot()"))
    assert sorted(finding.location.line for finding in report.errors) == [2, 3, 4]


def test_a_route_sees_what_the_lifespan_has_set(env, app):
    env.install("web", files={"web.py": WEB})
    script = app(SERVED)
    assert "CRIMSON" in run(env.python, "-B", script).stderr
    assert [finding.severity for finding in env.check(script=script).findings] == ["warning"]


HOOK = """
import importlib.machinery, sys
class Finder:
    def find_spec(self, name, *_):
        return importlib.machinery.ModuleSpec(name, None, is_package=True) if name.endswith("_up") else None
sys.meta_path.append(Finder())
"""
GUARDED = {
    "a failure after the call": ("envcheck.assert_ok()\nlib.CRIMSON", "IncompatibleEnvironmentError"),
    "a failure in a loop over unknown data": ("envcheck.assert_ok()\nfor _ in sys.argv[1:]:\n    lib.CRIMSON", ""),
    "a failure in an undecided branch": ("envcheck.assert_ok()\nif sys.argv[1:]:\n    lib.CRIMSON", ""),
    "a name that the running program has added": (
        "exec('lib.CRIM' + 'SON = 1')\nenvcheck.assert_ok()\nlib.CRIMSON",
        "",
    ),
    "a module that an installed hook supplies": (
        "exec('import hooks')\nenvcheck.assert_ok()\nimport made_up",
        "",
    ),
    "a missing module": ("envcheck.assert_ok()\nimport made_up", "IncompatibleEnvironmentError"),
    "a call from a function": (
        "def main():\n    envcheck.assert_ok()\n    middle.open_session()\nmain()",
        "IncompatibleEnvironmentError",
    ),
}


@pytest.mark.parametrize(("source", "error"), GUARDED.values(), ids=GUARDED)
def test_the_guard_reads_the_program_that_calls_it(env, app, source, error):
    (env.site / "envcheck.pth").write_text(f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
    (env.site / "hooks.py").write_text(HOOK)
    done = run(env.python, "-B", app(f"import envcheck\n{source}"))
    assert error in done.stderr if error else (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("handler", "error"), [("pass", ""), ("raise", "IncompatibleEnvironmentError")])
def test_the_guard_allows_for_a_handler_in_the_module_that_imports_its_caller(env, app, handler, error):
    (env.site / "envcheck.pth").write_text(f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
    script = app(f"try:\n    import fast\nexcept ImportError:\n    {handler}")
    (script.parent / "fast.py").write_text("import envcheck\nenvcheck.assert_ok()\nimport absent")
    done = run(env.python, "-B", script)
    assert error in done.stderr if error else (done.returncode, done.stderr) == (0, "")
