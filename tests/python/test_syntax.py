"""Which source the checked Python refuses. A real run by that Python is the oracle."""

import shutil
from pathlib import Path

import pytest
from support import Environment, run


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture(scope="module")
def old_env(tmp_path_factory):
    candidates = [*Path.home().glob(".pyenv/versions/3.9.*/bin/python"), shutil.which("python3.9")]
    if not (python := next((each for each in candidates if each and not run(each, "-V").returncode), None)):
        pytest.skip("needs Python 3.9")
    return Environment(tmp_path_factory.mktemp("old") / "env", python)


def outcome(env, content):
    """The exception that a real import of the content ends with, and the errors that envcheck gives."""
    Path("app.py").write_text("import helper")
    Path("helper.py").write_bytes(content if isinstance(content, bytes) else content.encode())
    done = run(env.python, "-B", "app.py", errors="replace")
    raised = done.stderr.splitlines()[-1].partition(":")[0] if done.returncode else None
    return raised, env.check(script="app.py").errors


@pytest.mark.parametrize(
    "content",
    [
        b"# caf\xe9\nsize = 1\n",
        b"size = 1\n\n\nsize = 2  # caf\xe9\n",
        b"\xef\xbb\xbfsize = 1  # caf\xe9\n",
        b"# coding: utf-8\n# caf\xe9\n",
        b"# coding: ascii\n# caf\xe9\n",
        b"name = 'caf\xe9'\n",
        b"caf\xe9 = 1\n",
        "name = '\ufffd'\n".encode(),
    ],
)
def test_a_byte_outside_the_encoding_is_an_error_only_where_python_refuses_it(env, content):
    raised, errors = outcome(env, content)
    assert [each.rule for each in errors] == ["invalid-syntax"] * bool(raised)


def test_a_module_with_a_latin_1_comment_is_followed(env):
    raised, errors = outcome(env, b"import absent\n\n\n# caf\xe9\n")
    assert [each.rule for each in errors] == ["invalid-syntax" if raised == "SyntaxError" else "missing-module"]


@pytest.mark.parametrize(
    "source",
    [
        "return",
        "if __name__ == 'never':\n    return 1",
        "for each in ():\n    return",
        "class Box:\n    return",
        "yield 1",
        "await print()",
        "break",
        "if not __name__:\n    continue",
        "nonlocal size",
        "def never():\n    nonlocal size",
        "def never():\n    break",
        "def never():\n    await print()",
        "def never(size, size): ...",
        "def never():\n    from os import *",
        "def never():\n    print(end=1, end=2)",
        "size = 1\nfrom __future__ import annotations",
    ],
)
def test_what_only_the_compiler_refuses_is_invalid_syntax(env, source):
    raised, errors = outcome(env, source)
    assert raised == "SyntaxError" and [each.rule for each in errors] == ["invalid-syntax"]
    assert [each.rule for each in env.check(script="helper.py").errors] == ["invalid-syntax"]


@pytest.mark.parametrize(
    "source",
    [
        "for each in (1,):\n    if each:\n        continue\n    break",
        "while True:\n    try:\n        break\n    finally:\n        pass",
        "if __name__:\n    async def fetch():\n        return await fetch()",
        "make = lambda: (yield)",
        "later = (await each for each in ()) if False else None",
        "try:\n    raise ValueError\nexcept ValueError:\n    pass",
        "if not __name__:\n    raise SystemExit",
        "same = 1 is 1\npattern = '\\d'\nassert (1, 'always')",
        "def never():\n    return 1(), 1[0], [1]['a'], (1, 2)(3)",
    ],
)
def test_valid_source_gets_no_error_and_no_warning_from_the_compiler(env, source, recwarn):
    assert outcome(env, source) == (None, ()) and not recwarn


@pytest.mark.parametrize(
    "source",
    [
        "match 1:\n    case 1:\n        pass",
        "try:\n    pass\nexcept* ValueError:\n    pass",
        "with (open(__file__) as one, open(__file__) as two):\n    pass",
        "match = print\nmatch(size := 1)",
        "def scale(size: int | None): ...",
        "size: int | None = None",
        "def scale(sizes: list[int]) -> dict[str, int]: ...",
        "from __future__ import annotations\ndef scale(size: int | None): ...",
        "def scale(size: 'int | None'):\n    local: int | None = size\nscale(1)",
    ],
)
def test_syntax_and_annotations_are_judged_by_the_checked_python(env, old_env, source):
    for each in (old_env, env):
        raised, errors = outcome(each, source)
        assert [error.rule for error in errors] == ["invalid-syntax"] * bool(raised), each.python
