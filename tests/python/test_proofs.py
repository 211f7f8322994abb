"""An error needs a proof. The real interpreter says which names exist."""

import ast
import importlib
import os
import random
import sys
from pathlib import Path

import pytest
from support import ROOT, compile_extension, run

import envcheck

FILLED_BY_HELPERS = """
import inspect
def here(): return inspect.getmodule(inspect.stack()[1][0])
def put(module): setattr(module, bytes([109, 97, 100, 101]).decode(), 1)
put(here())
"""
# Each library makes the name `made` in a way that no statement of its owner shows.
MAKERS = {
    "a decorator": (
        "import sys\ndef register(f):\n    setattr(sys.modules['lib'], f.__name__, f)\n    return f\n"
        "def outer():\n    @register\n    def made(): pass\nouter()",
        "lib.made",
    ),
    "a built name": (
        "import sys\ndef variant(f):\n    name = f'{f.__name__}de'\n    setattr(sys.modules[f.__module__], name, f)\n"
        "    return f\n@variant\ndef ma(): pass",
        "lib.made",
    ),
    "another case": (
        "import sys\ndef lowered(f):\n    setattr(sys.modules[f.__module__], f.__name__.lower(), f)\n    return f\n"
        "@lowered\ndef Made(): pass",
        "lib.made",
    ),
    "the caller's frame": ("from lib.part import fill\nfill()", "lib.made"),
    "helpers that are deleted": (f"{FILLED_BY_HELPERS}del put, here", "lib.made"),
    "helpers that are set to None": (f"{FILLED_BY_HELPERS}put = here = None", "lib.made"),
    "a namespace that is handed on": ("def fill(names): names['ma' + 'de'] = 1\nfill(globals())", "lib.made"),
    "a loop over methods": (
        "class Table: pass\nfor name in 'made other'.split():\n    setattr(Table, name, print)",
        "lib.Table().made()",
    ),
    "a class decorator": (
        "def fill(cls):\n    for name in ('ma', 'de'):\n        setattr(cls, 'ma' + name, print)\n    return cls\n"
        "@fill\nclass Table: pass",
        "lib.Table().made()",
    ),
    "a function that fetches the class": (
        "class Table: pass\ndef fill(cls):\n    for name in {'made': 1}:\n        setattr(cls, name, print)\n"
        "def register(): fill(Table)\nregister()",
        "lib.Table.made",
    ),
    "a hook of the base": (
        "class Base:\n    def __init_subclass__(cls): setattr(cls, cls.__name__.lower(), print)\n"
        "class Made(Base): pass",
        "lib.Made().made()",
    ),
    "a subclass behind an annotation": (
        "import pickle\nclass Base: pass\nclass Real(Base):\n    def made(self): pass\n"
        "def load() -> Base: return pickle.loads(pickle.dumps(Real()))",
        "lib.load().made()",
    ),
    "a function made by eval": (
        "class T: pass",
        "o = lib.T()\neval('lambda o: setattr(o, \"made\", print)')(o)\no.made()",
    ),
    "an unknown function": ("class T: pass", "o = lib.T()\neval('SETATTR'.swapcase())(o, 'made', print)\no.made()"),
    "a loop over another class's members": (
        "class Source:\n    made = 1\ndef fill(cls):\n    for name in dir(Source):\n        if name[0] != '_':\n"
        "            setattr(cls, name, 1)\n    return cls\n@fill\nclass T: pass",
        "lib.T.made",
    ),
    "a loop that renames the members": (
        "def fill(cls):\n    for name in dir(cls):\n        name = name + 'de'\n        setattr(cls, name, 1)\n"
        "    return cls\n@fill\nclass T:\n    ma = 1",
        "lib.T.made",
    ),
    "a decorator that fills in empty methods": (
        "class Real:\n    made = 1\ndef fill(cls):\n    for name in dir(cls):\n        if name[0] != '_':\n"
        "            setattr(cls, name, lambda self: Real())\n    return cls\n"
        "@fill\nclass T:\n    def empty(self): 'It is filled in.'\n    def shown(self): print()",
        "lib.T().empty().made, lib.T().shown().made",
    ),
    "a mark on a method": (
        "def mark(cls):\n    for each in vars(cls).values():\n        if callable(each):\n            each.made = 1\n"
        "    return cls\n@mark\nclass T:\n    def work(self): pass",
        "if not hasattr(lib.T.work, 'made'):\n    lib.gone",
    ),
    "a slot": ("class Base:\n    __slots__ = ('made', 'other')\nclass T(Base): pass", "lib.T.made"),
    "slots that are worked out": ("class T:\n    __slots__ = 'MADE'.swapcase().split()", "lib.T.made"),
    "a namespace in a variable": ("def fill():\n    names = globals()\n    names['ma' + 'de'] = 1\nfill()", "lib.made"),
    "a callback": (
        "class Options: pass",
        "o = lib.Options()\nlist(map(lambda p: setattr(o, *p), [('made', 1)]))\no.made",
    ),
}
# In each of these, the name `gone` is proven to be absent, though the library has code that sets names.
CLOSED = {
    "a decorator that wraps": (
        "def wraps(f):\n    def g(): pass\n    g.__defaults__ = f.__defaults__\n    g.__dict__.update(f.__dict__)\n"
        "    g.__globals__\n    return g\n@wraps\ndef work(): 'It replaces gone.'",
        "lib.gone",
    ),
    "a decorator that registers other names": (MAKERS["a built name"][0], "lib.gone"),
    "a cached __getattr__": (
        "import functools\n@functools.cache\ndef __getattr__(name):\n    if name == 'gone':\n"
        "        raise AttributeError('gone was removed')\n    raise AttributeError(name)",
        "lib.gone",
    ),
    "an annotation of a class without subclasses": (
        "import pickle\nclass Font: pass\nclass Other:\n    def gone(self): pass\n"
        "def load() -> Font: return pickle.loads(pickle.dumps(Font()))",
        "lib.load().gone()",
    ),
    "a decorator that goes through the members": (
        "def traced(cls):\n    for name in dir(cls):\n        if name[0] != '_':\n"
        "            setattr(cls, name, getattr(cls, name))\n    return cls\n"
        "@traced\nclass T:\n    def kept(self): 'gone'",
        "lib.T().gone()",
    ),
    "a __getattr__ with an error of its own": (
        "class Removed(AttributeError): pass\nclass T:\n    def __getattr__(self, name): raise Removed(name)",
        "lib.T().gone()",
    ),
    "a __getattr__ that reads its module": (
        "import sys\ndef hook(module):\n    def find(name):\n        names = sys.modules[module].__dict__\n"
        "        if name in names:\n            return names[name]\n        raise AttributeError(name)\n"
        "    return find\n__getattr__ = hook(__name__)\nOLD = 'gone'",
        "from lib import gone",
    ),
    "a class with only __new__": ("class T:\n    def __new__(cls, size): return object.__new__(cls)", "lib.T(1).gone"),
    "other slots": ("class T:\n    __slots__ = ['kept']", "lib.T.gone"),
    "an abstract metaclass": ("import abc\nclass M(abc.ABCMeta): pass\nclass T(metaclass=M): pass", "lib.T.gone"),
    "an annotation of Self": (
        "from __future__ import annotations\nimport copy\n"
        "class T:\n    def clone(self) -> Self: return copy.copy(self)",
        "lib.T().clone().gone()",
    ),
    "an enum": (
        "import enum\nclass Kind(enum.Enum):\n    kept = 1",
        "lib.Kind.kept.value, lib.Kind.kept.name\nlib.Kind.gone",
    ),
}


def verdicts(env, tmp_path, source, use):
    part = "import sys\ndef fill(): sys._getframe(1).f_globals['made'] = 1"
    env.install("lib", files={"lib/__init__.py": source, "lib/part.py": part})
    (script := tmp_path / "app.py").write_text(f"import lib\n{use}")
    return run(env.python, "-B", script).returncode == 0, env.check(script=script).ok


@pytest.mark.parametrize(("source", "use"), MAKERS.values(), ids=MAKERS)
def test_a_name_that_is_made_as_the_library_runs_is_not_absent(env, tmp_path, source, use):
    assert verdicts(env, tmp_path, source, use) == (True, True)


@pytest.mark.parametrize(("source", "use"), CLOSED.values(), ids=CLOSED)
def test_openness_belongs_to_one_name(env, tmp_path, source, use):
    assert verdicts(env, tmp_path, source, use) == (False, False)


@pytest.mark.parametrize(
    "step", ["sys._MEIPASS", "kind, number = 'cpu'.split(':')", "1 // 0", "{}['key']", "int('cuda')"]
)
def test_an_import_after_a_step_that_raises_is_not_reached(env, step):
    handler = "except (AttributeError, ValueError, ArithmeticError, KeyError):"
    env.install("lib", files={"lib.py": f"import sys\ntry:\n    {step}\n    import absent\n{handler}\n    pass"})
    assert env.import_error("lib") is None
    assert env.check().ok


@pytest.mark.parametrize(
    "statement",
    [
        "try:\n    os.stat('absent')\n    found = True\nexcept OSError:\n    pass",
        "if not os.getpid():\n    found = True",
        "for _ in os.listdir()[:0]:\n    found = True",
        "if os.getpid():\n    if not os.getpid():\n        found = True\n    found = bool(found)",
    ],
)
def test_a_flag_that_only_some_runs_set_may_keep_its_earlier_value(env, statement):
    flags, start = f"import os\nfound = False\n{statement}", "from lib.flags import found\nif found:\n    import absent"
    env.install("lib", files={"lib/__init__.py": start, "lib/flags.py": flags})
    assert env.import_error("lib") is None
    assert not env.check().findings


@pytest.mark.parametrize("folder", ["os.path.join(sys.prefix, 'sdk')", "''.join([sys.prefix, '/sdk'])"])
@pytest.mark.parametrize("change", ["sys.path += [{}]", "sys.path.extend([{}])", "sys.path.insert(0, {})"])
def test_a_module_that_start_up_code_puts_on_the_path_is_not_missing(env, change, folder):
    env.install("sdk", files={"sdk.pth": "import _boot", "_boot.py": f"import os, sys\n{change.format(folder)}"})
    env.install("lib", files={"lib.py": "import runtime"})
    (env.prefix / "sdk").mkdir()
    (env.prefix / "sdk/runtime.py").touch()
    assert env.import_error("lib") is None
    assert not env.check().errors


@pytest.mark.parametrize(
    "filling",
    [
        "options.add('wide')",
        "WIDE = define('wide')",
        "from lib import more",
        "def put(name):\n    options._known[name] = None\nWIDE = put('wide')",
        "def put(name, into=options._known):\n    into[name] = None\nWIDE = put('wide')",
    ],
)
def test_an_object_that_a_librarys_other_statements_fill_is_not_empty(env, tmp_path, filling):
    source = f"""
class Options:
    def __init__(self):
        self._known = {{}}
    def add(self, name):
        self._known[name] = None
    def update(self, name):
        if name not in self._known:
            raise AttributeError(f"unknown option: {{name}}")
options = Options()
def define(name):
    options.add(name)
{filling}
"""
    env.install("lib", files={"lib/__init__.py": source, "lib/more.py": "import lib\nWIDE = lib.define('wide')"})
    (script := tmp_path / "app.py").write_text("import lib\nlib.options.update('wide')")
    assert run(env.python, script).returncode == 0
    assert not env.check(script=script).findings


def test_a_star_import_may_bring_the_name_of_a_built_in(env, tmp_path):
    env.install("lib", files={"lib.py": "from math import *\nif len(()):\n    import absent"})
    (script := tmp_path / "app.py").write_text("import lib\nfrom lib import pow\nlib.pow(2, 3)")
    assert run(env.python, script).returncode == 0
    assert not env.check(script=script).findings


def test_a_placeholder_on_the_path_hides_no_fault(env):
    """The finder of an editable install by setuptools adds one."""
    finder = "import sys\nMARK = 'demo.finder' + '.__path_hook__'\nsys.path.append(MARK)"
    env.install("demo", files={"demo.pth": "import _finder", "_finder.py": finder, "demo.py": "import absent"})
    assert "absent" in env.import_error("demo")
    assert not env.check(only="demo").ok


def test_a_package_without_metadata_is_not_the_programs_own(env, tmp_path):
    (env.site / "bare.py").write_text("def unused():\n    import absent")
    (script := tmp_path / "app.py").write_text("import bare")
    code = f"import envcheck; print(len(envcheck.collect(script={str(script)!r}).faults))"
    assert run(env.python, "-c", code, env={"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path[1:]])}).stdout == "0\n"


def real_names(package):
    """Those of the modules that importing it loads, and of their classes, each as the statement that reads it."""
    importlib.import_module(package)
    for path, module in sorted(sys.modules.items()):
        if path.partition(".")[0] == package and getattr(module, "__name__", "") == path:
            for name, value in ((name, value) for name, value in vars(module).items() if name.isidentifier()):
                yield f"from {path} import {name}"
                members = vars(value) if isinstance(value, type) and value.__module__ == path else ()
                yield from (f"from {path} import {name} as owner; owner.{each}" for each in members if each[0] != "_")


@pytest.mark.parametrize("package", ["packaging", "yaml", "psutil", "_pytest", "pluggy", "filelock", "execnet"])
def test_no_name_that_a_real_import_lists_is_called_absent(tmp_path, package):
    names = [each for each in real_names(package) if "@" not in each]
    chosen = random.Random(package).sample(names, min(len(names), 200))
    (script := tmp_path / "app.py").write_text("\n".join([f"import {package}", *chosen]))
    assert [finding.message for finding in envcheck.check(script=script, cache=False).errors] == []


@pytest.mark.parametrize("package", ["yaml", "pluggy", "filelock"])
def test_comments_and_layout_change_no_verdict(env, tmp_path, package):
    home = importlib.import_module(package).__path__[0]
    sources = {f"{package}/{path.name}": path.read_text() for path in Path(home).glob("*.py")}
    rng = random.Random(package)
    uses = [each + rng.choice(["", "_gone"]) for each in rng.sample(sorted(real_names(package)), 40) if "@" not in each]
    (script := tmp_path / "app.py").write_text("\n".join(uses))
    # These words, in code, would open a module.
    comment = "# setattr(sys.modules[__name__], name, 1); globals().update(exec); import *\n"
    found = []
    for change in (str, lambda text: ast.unparse(ast.parse(text)), lambda text: f"{comment}{text}\n{comment}"):
        env.install(package, files={path: change(text).encode() for path, text in sources.items()})
        found.append([(each.severity, each.symptom, each.location.line) for each in env.check(script=script).findings])
    assert found[0] and found[0] == found[1] == found[2]


@pytest.mark.parametrize(
    ("library", "use", "is_warned"),
    [
        ("", "lib.part", True),
        ("def load():\n    import lib.part\nload()", "lib.part", False),
        ("import os\nif os.getpid():\n    from lib import between", "lib.part", False),
    ],
)
def test_a_submodule_that_nothing_imports_is_a_warning(env, tmp_path, library, use, is_warned):
    env.install("between", files={"lib/between.py": "import lib.part"})
    assert verdicts(env, tmp_path, library, use) == (not is_warned, True)
    fixes = [each.fixes[0].summary for each in env.check(script=tmp_path / "app.py").warnings]
    assert fixes == ["add the line: import lib.part"] * is_warned


VALIDATING = """
import functools, inspect
def validated(**choices):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            bound = inspect.signature(function).bind(*args, **kwargs)
            bound.apply_defaults()
            for name, value in bound.arguments.items():
                if name in choices and choices[name] != "any" and value not in choices[name]:
                    raise ValueError(f"{name.title()} cannot be {value!r}")
            return function(*args, **kwargs)
        return wrapper
    return decorate
@validated(loss=["hinge", 0], rounds="any")
def fit(data, loss="hinge", *more, rounds=1, **others):
    assert isinstance(range(rounds), range)
"""


@pytest.mark.parametrize("given", ["[]", "[], 'hinge', 3, size=2", "[], 'log'", "[], loss=1", "[], rounds=2, loss=0"])
def test_validation_by_the_signature_is_followed(env, tmp_path, given):
    runs, passes = verdicts(env, tmp_path, VALIDATING, f"lib.fit({given})")
    assert runs == passes == ("log" not in given and "loss=1" not in given)
    assert all(each.message.endswith("refuses in fit") for each in env.check(script=tmp_path / "app.py").errors)


SIGNATURES = """
import functools, inspect
def fit(data, /, loss="hinge", *more, rounds=1, **others): pass
def wrapped(function):
    return functools.wraps(function)(lambda *given: None)
def names(function):
    return list(inspect.signature(function).parameters)
parameters = inspect.signature(fit).parameters
"""


@pytest.mark.parametrize(
    "truth",
    [
        "lib.parameters['more'].kind == inspect.Parameter.VAR_POSITIONAL",
        "str(lib.parameters['data'].kind) == 'POSITIONAL_ONLY'",
        "not isinstance(lib.parameters, dict)",
        "del bound.arguments['data']\nbound.apply_defaults()\nbound.arguments['rounds'] == 1",
        "inner.__signature__ = inspect.Signature()\nnot lib.names(lib.wrapped(inner))",
        "del inner.__wrapped__\nlib.names(inner) == ['given']",
        "bound.arguments['loss'] = 'log'\nbound.apply_defaults()\nbound.arguments['loss'] == 'log'",
    ],
)
def test_signatures_are_as_inspect_gives_them(env, tmp_path, truth):
    start = "import inspect\ninner, bound = lib.wrapped(lib.fit), inspect.signature(lib.fit).bind(1)"
    *steps, test = truth.split("\n")
    use = "\n".join([start, *steps, f"if not ({test}):\n    lib.gone"])
    assert verdicts(env, tmp_path, SIGNATURES, use) == (True, True)


def test_a_function_among_the_data_may_be_called(env, tmp_path):
    mixin = (
        "class AttrAccessMixin:\n    def __getattr__(self, name): return vars(self)['attrs'][name]\n"
        "    def assign_attrs(self, **attrs):\n        self.attrs = attrs\n        return self"
    )
    env.install("xarray", files={"xarray/core/common.py": mixin})
    library = "from xarray.core.common import AttrAccessMixin as Array"
    assert verdicts(env, tmp_path, library, "lib.Array().assign_attrs(scaler=abs).scaler(4)") == (True, True)
    assert not env.check(script=tmp_path / "app.py").warnings


@pytest.mark.parametrize(("setter", "errors"), [("set_params", 1), ("adopt", 0)])
def test_to_set_parameters_does_not_bring_back_a_method_of_other_releases(env, tmp_path, setter, errors):
    source = f"class CountVectorizer:\n    def {setter}(self, key, value):\n        setattr(self, key, value)"
    env.install("scikit-learn", "1.6.1", files={"sklearn/__init__.py": source})
    (script := tmp_path / "app.py").write_text("import sklearn\nsklearn.CountVectorizer().get_feature_names()")
    assert len(env.check(script=script).errors) == errors
    script.write_text("import sklearn\nsklearn.CountVectorizer().lowercase")
    assert env.check(script=script).ok


def test_the_history_speaks_for_what_a_star_takes_from_a_compiled_module(env):
    binary = compile_extension(env.site / "scipy/linalg", "fast", "")
    files = {"scipy/__init__.py": "", "scipy/linalg/__init__.py": "from .fast import *", binary: None}
    env.install("scipy", "1.17.1", files=files)
    env.install("app", files={"app.py": "from scipy.linalg import triu"})
    assert "triu" in env.import_error("app")
    assert [each.breaks for each in env.check().errors] == [("app",)]


def test_the_history_does_not_speak_for_a_compiled_release_that_it_skips(env, tmp_path):
    """It has PastDate from 1.9.2, and the release before that in its list is 1.6.2."""
    binary = compile_extension(env.site, "pydantic", 'const char *strings = "PastDate";')
    env.install("pydantic", "1.9.1", files={binary: None})
    (script := tmp_path / "app.py").write_text("from pydantic import PastDate")
    assert not env.check(script=script).findings


@pytest.mark.parametrize(
    ("stub", "strings", "severity"),
    [
        ("def kept(): ...", "", "error"),
        ("from lib.other import *", "", "error"),
        ("", "", "warning"),
        ("def __getattr__(name): ...", "", "warning"),
        ("from os import *", "", "warning"),
        ("def kept(): ...", "gone", None),
    ],
)
def test_a_stub_and_the_binary_together_prove_a_name_absent(env, tmp_path, stub, strings, severity):
    binary = compile_extension(env.site / "lib", "core", f'const char *strings = "{strings}";')
    env.install("lib", files={"lib/__init__.py": "", binary: None, "lib/core.pyi": stub})
    (script := tmp_path / "app.py").write_text("from lib.core import gone")
    assert "cannot import name 'gone'" in run(env.python, "-B", script).stderr
    assert [each.severity for each in env.check(script=script).findings] == [severity] * bool(severity)


def test_a_lazy_stand_in_does_not_give_its_package_submodules(env, tmp_path):
    lazy = "class Lazy:\n    def __init__(self, names): pass\n    def load(self, m): self.__dict__.update(m.__dict__)"
    assert verdicts(env, tmp_path, f"{lazy}\nextra = Lazy(globals())", "import lib.gone") == (False, False)
