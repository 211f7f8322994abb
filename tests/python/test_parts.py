"""The engine's parts, each against the part of Python that it stands for."""

import ast
import inspect
import json
import os
import random
import sys
import sysconfig
from pathlib import Path

import pytest
from support import run

from envcheck._python.finder import Finder
from envcheck._python.outline import Outline, quick
from envcheck._python.outline.pieces import Definition
from envcheck._python.signatures import Mismatch, match
from envcheck._python.values import Arguments, Signature
from envcheck._system import System
from envcheck._system.interpreter import find_interpreter

SOURCES = random.Random(0).sample(sorted(Path(sysconfig.get_path("stdlib")).glob("[a-su-z]*.py")), 25)


def test_the_finder_agrees_with_importlib(env):
    files = ["both.py", "both/__init__.py", "beats.py", "beats/inner.py", "space/a.py", "pkg/__init__.py", "pkg/a.py"]
    env.install("lib", files=dict.fromkeys([*files, "json.py", "pkg/typed/__init__.pyi", "pkg/typed.py"], ""))
    names = ["both", "beats", "space", "space.a", "pkg.a", "pkg.typed", "pkg.absent", "absent", "json"]
    code = "import sys, json, importlib.util as u; print(json.dumps([(s := u.find_spec(n)) and s.origin for n in sys.argv[1:]]))"  # noqa: E501
    real = json.loads(run(env.python, "-B", "-c", code, *names, cwd=env.prefix).stdout)
    system = System(os.environ)
    specs = map(Finder(system, find_interpreter(system, str(env.python))).find, names)
    assert [spec.path if spec and spec.kind != "namespace" else None for spec in specs] == real


def parsed(statement):
    node = statement.node if isinstance(statement, Definition) else statement
    if isinstance(node, ast.ClassDef):
        node.body = list(map(parsed, node.body))
    return node


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_an_outline_is_the_syntax_tree_in_parts(path):
    text = path.read_text(encoding="utf-8")
    statements = list(map(parsed, Outline(lambda: text).statements))
    assert [(each.lineno, ast.dump(each)) for each in statements] == [
        (each.lineno, ast.dump(each)) for each in ast.parse(text).body
    ]


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_the_quick_outline_sees_the_imports_that_the_parser_sees(path):
    lines = []
    for node in ast.parse(path.read_bytes()).body:
        names = [alias.name for alias in getattr(node, "names", ())]
        if isinstance(node, ast.ImportFrom):
            lines.append(" ".join(["." * node.level + (node.module or ""), *names]))
        elif isinstance(node, ast.Import):
            lines += names
    scan = quick.scan(path.read_bytes(), path.stem, (), (), sys.version_info[:2])
    certain = [line for line in scan.imports.splitlines() if line[0] not in (quick.BRANCH, quick.OPTIONAL)]
    assert certain == lines or not scan.is_plain


@pytest.mark.parametrize("seed", range(5))
def test_arguments_are_matched_as_python_matches_them(seed):
    rng = random.Random(seed)
    parts = (["a", "a, /", "a=0"], ["b=0"], ["*rest", "*"], ["c", "c=0"], ["**more", ""])
    for _ in range(100):
        function = eval(f"lambda {', '.join(map(rng.choice, parts))}: locals()")
        spec = inspect.getfullargspec(function)
        defaults = {name: 0 for name, each in inspect.signature(function).parameters.items() if each.default == 0}
        only = function.__code__.co_posonlyargcount
        signature = Signature(tuple(spec.args), only, tuple(spec.kwonlyargs), spec.varargs, spec.varkw, defaults)
        positional, keywords = tuple(range(rng.randrange(4))), dict.fromkeys(rng.sample("abcd", rng.randrange(3)), 9)
        matched = match(signature, Arguments(positional, keywords))
        try:
            real = function(*positional, **keywords)
        except TypeError:
            assert isinstance(matched, Mismatch)
        else:
            assert {**matched.named, "rest": matched.extra_positional, "more": matched.extra_keywords} == {
                "rest": (),
                "more": {},
                **real,
            }
