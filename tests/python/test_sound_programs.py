"""Programs that run by means that are easy to overlook, and their twins that fail. Python says which is which."""

import pytest
from support import run

LIB = """
import functools, os
MODE = "old"
def work():
    if MODE == "old":
        import absent
def by_variable():
    if os.environ.get("LIB_MODE", "old") == "old":
        import absent
class Table:
    def kept(self): pass
class Proxy:
    def __getattribute__(self, name): return print
class Upper:
    def __setattr__(self, name, value): object.__setattr__(self, name.upper(), value)
def set_on(owner, name): setattr(owner, name, print)
"""
OTHERS = {
    "switch": "import lib\nlib.MODE = 'new'",
    "late_switch": "import lib\ndef switch(): lib.MODE = 'new'\nlist(map(lambda f: f(), [switch]))",
    "variable": "import os\nos.environ['LIB_MODE'] = 'new'",
    "plain": "",
    "patcher": "import pydoc\ndef patch(path): setattr(pydoc.locate(path.split('.')[0]), path.split('.')[1], 1)",
    "parser_": "import pickle\nclass Tree: pass\ndef parse(make) -> Tree: return pickle.loads(pickle.dumps(make()))",
    "retry": "import contextlib\ndef attempts(): yield contextlib.suppress(Exception)",
    "shim": "import lib\nfor name in ['go' + 'ne']:\n    setattr(lib, name, 1)",
    "registry": "import lib\ndef method(f): setattr(lib.Table, f.__name__, f)\n@method\ndef gone(self): pass",
}
# What comes first, and the line that fails without it.
MENDED = {
    "a setting by another package": ("import switch", "lib.work()"),
    "a setting in a callback of another package": ("import late_switch", "lib.work()"),
    "a variable by another package": ("import variable", "lib.by_variable()"),
    "a shim": ("import shim", "lib.gone"),
    "a registered method": ("import registry", "lib.Table().gone()"),
    "another class": ("class Mine(lib.Table):\n    gone = 1\nt.__class__ = Mine", "t.gone"),
    "a library that sets a name": ("lib.set_on(t, 'gone')", "t.gone()"),
    "a script that is run": (
        "open('s.py', 'w').write('import lib; lib.gone = 1')\nimport runpy; runpy.run_path('s.py')",
        "lib.gone",
    ),
    "the path by way of os": ("os.mkdir('v'); open('v/absent.py', 'w'); os.sys.path.append('v')", "import absent"),
    "a cached object": ("import functools\nget = functools.cache(lambda: t)\nget().gone = 1", "t.gone"),
    "a new path": ("sys.path = [VENDOR] + sys.path", "from plain import gone"),
    "a slice of the path": ("sys.path[:0] = [VENDOR]", "from plain import gone"),
    "a path in another order": ("import site; site.addsitedir(VENDOR); sys.path.reverse()", "from plain import gone"),
    "a patch by its name": ("import patcher\npatcher.patch('lib.gone')", "lib.gone"),
    "a replaced built-in": ("import builtins\nbuiltins.__import__ = lambda *given: None", "import absent"),
}
SOUND = {
    "a hook for every read": "lib.Proxy().gone()",
    "a hook for every write": "u = lib.Upper()\nu.size = 1\nu.SIZE",
    "an abstract class": "import abc\nclass Base(abc.ABC): pass\nBase.register(int)",
    "a generator that is never read": "later = (lib.gone for _ in [1])",
    "a manager that forgives": (
        "import contextlib\n@contextlib.contextmanager\ndef quiet():\n    with contextlib.suppress(Exception):\n"
        "        yield\nwith quiet():\n    lib.gone"
    ),
    "a manager that is not known": "import retry\nfor each in retry.attempts():\n    with each: lib.gone",
    "an annotation that a callback belies": "import parser_\nparser_.parse(lambda: {}).items()",
    "a refusal that is caught": "try:\n    fit.fit(loss='log')\nexcept ValueError:\n    pass",
    "a value that is allowed": "fit.fit(loss='hinge')",
    "a name that a hook gives": "fit.Strict().size",
    "a member of the metaclass": "fit.Kind.describe()",
    "a dict as the attributes": "data = fit.Bunch(data='text').data\nresult = fit.show()\ndata.upper()",
    "a name that containers lack": "fit.count([1], unit='rows'), fit.count({}, 'rows'), fit.count({1}, 'rows')",
    "a function as the default of a field": "fit.Cell().start()",
    "a member of a tuple": "fit.pair().count(1)",
    "a generator as the result": "fit.items().close()",
}
FIT = """
def fit(data=None, loss="hinge"):
    if loss not in ("hinge", "log_loss"):
        raise ValueError(f"The loss {loss} is not supported.")
class Model:
    def __init__(self, solver): self.solver = solver
    def fit(self):
        if self.solver != "auto":
            raise ValueError("solver must be auto")
class Strict:
    def __getattr__(self, name):
        if name == "size":
            return 1
        if inherited := getattr(super(), "__getattr__", None):
            return inherited(name)
        raise AttributeError(name)
class Meta(type):
    def describe(cls): pass
class Kind(metaclass=Meta): pass
class Bunch(dict):
    def __init__(self, **given):
        self.data = None
        dict.__init__(self, given)
        self.__dict__ = self
class Wrapping:
    def __init_subclass__(cls):
        for name in ["transform"]:
            setattr(cls, name, print)
class Encoder(Wrapping):
    def __init__(self, sparse_output=True): pass
def count(data, unit):
    if hasattr(data, "fit"):
        raise TypeError(f"an estimator has no {unit}")
def zeros(): pass
class Layer:
    def __init_subclass__(cls): __import__("dataclasses").dataclass(cls)
class Cell(Layer):
    start: object = zeros
def show(): print()
def pair(): return 1, 2
def items(): return (each for each in (1, 2))
"""
FAILING = {
    "fit.fit(loss='log')": "app.py gives loss='log', which fit 1.0 refuses in fit",
    "fit.Model(solver='sag').fit()": "app.py gives solver='sag', which fit 1.0 refuses in Model.fit",
    "fit.Strict().gone": "app.py uses Strict.gone, which fit 1.0 does not have",
    "fit.Encoder(sparse=False)": "app.py passes sparse= to Encoder.__init__, and fit 1.0 does not take it",
    "fit.Kind.gone": "app.py uses Kind.gone, which fit 1.0 does not have",
    "figure = fit.show()\nfigure.save()": "app.py uses show().save, which fit 1.0 does not have",
    "fit.pair().statistic": "app.py uses pair().statistic, which fit 1.0 does not have",
}


@pytest.fixture
def verdicts(env, tmp_path, monkeypatch):
    """Whether the program runs, and the errors that were predicted for it before it did."""
    for name, source in {"lib": LIB, "fit": FIT, **OTHERS}.items():
        env.install(name, files={f"{name}.py": source})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor/plain.py").write_text("gone = 1")
    start = f"import os, sys, fit, lib\nt, VENDOR = lib.Table(), {str(tmp_path / 'vendor')!r}"

    def of(*lines):
        (script := tmp_path / "app.py").write_text("\n".join([start, *lines]))
        errors = [finding.message for finding in env.check(script=script).errors]
        return run(env.python, "-B", script).returncode == 0, errors

    return of


@pytest.mark.parametrize(("mend", "use"), MENDED.values(), ids=MENDED)
def test_what_comes_first_is_allowed_for(verdicts, mend, use):
    runs, errors = verdicts(use)
    assert errors and not runs
    assert verdicts(mend, use) == (True, [])


@pytest.mark.parametrize("source", SOUND.values(), ids=SOUND)
def test_a_sound_program_gets_no_error(verdicts, source):
    assert verdicts(source) == (True, [])


@pytest.mark.parametrize(("source", "message"), FAILING.items())
def test_a_refusal_is_predicted(verdicts, source, message):
    assert verdicts(source) == (False, [message])


@pytest.mark.parametrize("options", ["", "(frozen=True)", "(eq=False)"])
def test_a_dataclass_as_the_default_of_a_field(env, options):
    classes = f"@dataclass{options}\nclass Size: pass\n@dataclass\nclass Config:\n    size: Size = Size()"
    env.install("lib", files={"lib.py": f"from dataclasses import dataclass\n{classes}"})
    assert env.check().ok == (env.import_error("lib") is None)
