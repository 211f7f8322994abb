"""Imports an installed package and writes down, as JSON, which names it has and which it lacks.

tools/history_measure.py runs this file in the Python of each release, so it must stay valid for Python 3.6.
Usage: python history_probe.py QUESTIONS ANSWERS MODULE...; QUESTIONS maps a module or `Class.` to the names to try.
"""

import dis
import importlib
import importlib.util
import inspect
import json
import os
import pkgutil
import re
import sys
import types
import warnings
from collections import Counter
from pathlib import Path

DEEPEST = 3
# What these lazy modules list is taken to be there, because fetching it all would import every model.
UNFETCHED = ("diffusers", "transformers")
# These are not imported, because other code does not call into them, or because there are thousands of them.
SKIPPED = re.compile(
    r"\.(tests?|test_\w+|conftest|setup\w*|__\w+|_?vendor\w*|examples?|benchmarks?|f2py|distutils|dummy_\w+)(\.|$)"
    r"|\.(_\w+|externals?|array_api\w*|cli|commands)\.|^torch\.(_dynamo|_inductor|_export|utils\.model_dump)"
    r"|^(torch\.(ao|onnx|fx|distributed)|jax\.experimental|openai)\.\w+\.|\.convert_\w+_to_|\.modular_|_(tf|flax)_"
    r"|^transformers\.models\.(?!(auto|bert|bart|bloom|clip|gpt2|llama|mistral|qwen2|qwen2_vl|t5|whisper)\b)"
    r"|^diffusers\.pipelines\.(?!stable_diffusion\b|\w*(utils|pipeline)$)"
)


def attempt(function, *arguments):
    """The result, or None. A module or a lazy object may raise anything, even SystemExit."""
    try:
        return function(*arguments)
    except BaseException:
        return None


def is_within(name, roots):
    return isinstance(name, str) and (name + ".").startswith(tuple(root + "." for root in roots))


def home_of(value):
    return attempt(getattr, value, "__module__")


def children_of(module):
    return [each[1] for each in pkgutil.iter_modules(vars(module).get("__path__") or []) if each[1].isidentifier()]


def is_wanted(name):
    return name.count(".") <= DEEPEST and not SKIPPED.search(name)


def import_all(name):
    """Imports a module and those below it, and returns the names of those that failed."""
    if attempt(importlib.import_module, name) is None:
        return [name]
    module = sys.modules[name]
    for listed in () if is_within(name, UNFETCHED) else attempt(dir, module) or ():
        attempt(getattr, module, listed)
    children = (name + "." + child for child in children_of(module))
    return [failed for child in children if is_wanted(child) for failed in import_all(child)]


def names_in(code):
    """The names that a module's code may bind: at its top level, in `__getattr__`, or with `global`."""
    may_bind = code.co_name in ("<module>", "__getattr__") or dis.opmap["STORE_GLOBAL"] in code.co_code[::2]
    inner = (names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names if may_bind else ()).union(*inner)


def spelled_by(name):
    """What a module may bind on another system, or with an optional dependency. None for a compiled one."""
    return attempt(lambda: sorted(names_in(importlib.util.find_spec(name).loader.get_code(name))))


def look_up(scope, name):
    """Tries the name as an attribute and as a submodule. Only a refusal of this very name is "lacks"."""
    try:
        getattr(sys.modules[scope], name)
        return "served"
    except AttributeError as error:
        needs_more = isinstance(error.__context__, ImportError) and error.__context__.name != scope + "." + name
        if needs_more or name not in str(error):
            return "refused"
    except BaseException as error:
        return "unknown" if isinstance(error, ModuleNotFoundError) else "refused"
    try:
        importlib.import_module(scope + "." + name)
        return "module"
    except BaseException as error:
        return "lacks" if isinstance(error, ModuleNotFoundError) and error.name == scope + "." + name else "unknown"


def kind_of(scope, value, roots):
    if issubclass(type(value), types.ModuleType):
        return "alias" if is_within(attempt(getattr, value, "__name__"), roots) else "foreign"
    home = home_of(value) if callable(value) else None
    if not isinstance(home, str):
        return "value"
    return "defined" if home == scope else "imported" if is_within(home, roots) else "foreign"


def read_module(scope, asked, roots):
    module, spelled = sys.modules[scope], spelled_by(scope)
    names = dict.fromkeys(attempt(dir, module) or (), "listed")
    names.update((name, kind_of(scope, value, roots)) for name, value in list(vars(module).items()))
    exported = attempt(lambda: [name for name in module.__all__ if isinstance(name, str)]) or []
    names.update((name, "imported") for name in exported if names.get(name) == "foreign")
    names.update((name, "module") for name in children_of(module))
    names.update((name, look_up(scope, name)) for name in sorted({*asked, *exported}.difference(names)))
    fetched = [name for name, kind in names.items() if kind == "served" or name in vars(module)]
    unspelled = (attempt(getattr, module, name) for name in set(fetched).difference(spelled or ()))
    homes = [home_of(value) for value in unspelled if kind_of(scope, value, roots) == "foreign"]
    return {
        "names": names,
        "exported": exported,
        "spelled": spelled and [name for name in spelled if names.get(name, "lacks") in ("lacks", "refused")],
        # How many names it takes from each other package without spelling them, as `import *` does.
        "borrowed": Counter(home.partition(".")[0] for home in homes if isinstance(home, str)),
    }


def function_of(member):
    """The plain function under a method, a property or a decorator."""
    if issubclass(type(member), (staticmethod, classmethod)):
        member = member.__func__
    elif issubclass(type(member), property):
        member = member.fset or member.fget
    member = attempt(inspect.unwrap, member)
    return member if type(member) is types.FunctionType else None


def fields_set_by(code):
    if dis.opmap["STORE_ATTR"] not in code.co_code[::2] and "register_buffer" not in code.co_names:
        return
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        before = steps[index - 1].argval
        # From Python 3.13 on, one instruction loads both the value and `self`.
        is_on_self = before == "self" or (isinstance(before, tuple) and before[-1:] == ("self",))
        is_buffer = before == "register_buffer" and step.opname == "LOAD_CONST" and isinstance(step.argval, str)
        if is_buffer or (step.opname == "STORE_ATTR" and is_on_self):
            yield step.argval


def read_class(owner, asked, is_own):
    members = dict(vars(owner)) if owner is not object else {}
    codes = [function.__code__ for function in map(function_of, members.values()) if function and is_own]
    annotated = members.get("__annotations__")
    names = dict.fromkeys(annotated if isinstance(annotated, dict) else (), "field")
    names.update((name, "field") for code in codes for name in fields_set_by(code))
    for name, member in members.items():
        is_method = callable(member) or issubclass(type(member), (staticmethod, classmethod))
        names[name] = "method" if is_method else "attribute"
    texts = {each for code in codes for each in code.co_consts if isinstance(each, str) and each.isidentifier()}
    return {
        "title": owner.__name__,
        "home": str(home_of(owner)),
        "is_own": is_own,
        "family": [str(id(each)) for each in owner.__mro__],
        "names": {name: kind for name, kind in names.items() if isinstance(name, str)},
        "spelled": sorted(texts),
        "lacks": [name for name in asked if attempt(hasattr, owner, name) is False],
    }


def keywords_of(function):
    """`**` stands among the keywords of a function that takes every keyword."""
    parameters = inspect.signature(function).parameters.values()
    named = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return named + ["**" for each in parameters if each.kind == each.VAR_KEYWORD]


def read_keywords(functions):
    keywords = {}
    for title, function in functions:
        # Asking for the signature of an old Cython function crashes Python.
        is_read = re.search(r"(^|\.)([a-zA-Z]\w*|__init__)$", title) and function_of(function)
        found = attempt(keywords_of, function) if is_read else None
        if found is not None:
            keywords.setdefault(title + "()", []).append(found)
    return keywords


def count_classes(roots):
    """How often the files define a class of each name. That shows a namesake in a module that was not imported."""
    folders = [Path(folder) for root in roots for folder in getattr(sys.modules.get(root), "__path__", ())]
    paths = (path for folder in folders for path in folder.rglob("*.py") if "tests" not in path.parts)
    texts = (b"\n" + path.read_bytes() for path in paths)
    return Counter(title.decode() for text in texts for title in re.findall(rb"\nclass (\w+)", text))


def measure(questions, roots):
    importlib.import_module(roots[0])
    failed = [name for root in roots for name in import_all(root)]
    loaded = {name: each for name, each in list(sys.modules.items()) if is_within(name, roots)}
    loaded = {name: each for name, each in loaded.items() if issubclass(type(each), types.ModuleType)}
    modules = {name: read_module(name, questions.get(name, ()), roots) for name in loaded if is_wanted(name)}
    values = {id(each): (name, each) for module in loaded.values() for name, each in list(vars(module).items())}
    own = [(name, each) for name, each in values.values() if callable(each) and is_within(home_of(each), roots)]
    owners = {id(base): base for _, each in own if issubclass(type(each), type) for base in each.__mro__}
    functions = [(attempt(getattr, each, "__name__"), each) for _, each in own if id(each) not in owners]
    classes = {}
    for key, owner in owners.items():
        is_own = is_within(home_of(owner), roots)
        classes[str(key)] = read_class(owner, questions.get(owner.__name__ + ".", ()), is_own)
        members = [(name, each) for name, each in vars(owner).items() if is_own and not isinstance(each, property)]
        functions += [(f"{owner.__name__}.{name}", function_of(each)) for name, each in members]
    return {
        "modules": modules,
        "classes": classes,
        "keywords": read_keywords((title, each) for title, each in functions if isinstance(title, str)),
        "failed": {name: spelled_by(name) or [] for name in failed},
        "class_counts": count_classes(roots),
    }


if __name__ == "__main__":
    questions, answers, *roots = sys.argv[1:]
    del sys.argv[1:]  # Some modules read the command line as they are imported.
    warnings.simplefilter("ignore")
    Path(answers).write_text(json.dumps(measure(json.loads(Path(questions).read_text()), roots)))
    os._exit(0)  # A thread that a module started must not keep the process alive.
