"""The proof that constraints/history/ gives, and the tools that measure and write those files."""

import importlib.util
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from envcheck._rules import history
from envcheck._rules.history import is_measured_absent
from envcheck._rules.tables import CONSTRAINTS

TOOLS = Path(__file__).parents[2] / "tools"
SAMPLE = """releases 1.0.2@2020 1.1.3@2021 1.2.1@2022 1.3@2023 2.0.1@2024 2.1.4@2025
A. 0-1!2-5 method
A. 0-1 field=
p 0-1!2-5>p.new gone gone_too
p 0-1 parsed
p 0-0!1-2!4-5 unmeasured_once
p 4-5!1-3 back
p 3-5!0-2 added
"""


@pytest.mark.parametrize(
    ("version", "scope", "name", "is_absent"),
    [
        *((version, "p", "gone", True) for version in ("1.2.1", "1.3.0", "1.9", "2.1.4", "2.0.1+cu121", "1.3.post1")),
        *(
            (version, "p", "gone", False)
            for version in ("1.1.3", "1.2.0", "2.1.5", "0.9", "1!1.3", "unknown", "", None)
        ),
        *((version, "p", "gone", False) for version in ("2.0.0rc1", "2.0.0.dev3", "2.0.0a0+ecf3bae", "2.0.1+git12")),
        *((version, "p", "back", version == "1.2") for version in ("1.0.2", "1.2", "1.4", "2.0.1")),
        *((version, "p", "unmeasured_once", version == "2.1") for version in ("1.2.5", "1.3", "2.0", "2.1")),
        *((version, "p", "added", version == "1.0.2") for version in ("1.0.1", "1.0.2", "1.2.2", "1.3")),
        *(("2.0.1", "p", name, name == "gone_too") for name in ("gone_too", "gon", "too", "parsed", "never", "method")),
        ("2.0.1", "A.", "method", True),
        ("2.0.1", "A.", "field", False),
        ("2.0.1", "p.new", "gone", False),
    ],
)
def test_only_a_measurement_on_both_sides_is_a_proof(monkeypatch, version, scope, name, is_absent):
    monkeypatch.setattr(history, "_files", lambda only: {"p": SAMPLE})
    assert is_measured_absent("p", version, scope, name) == is_absent
    assert not is_measured_absent("other", version, scope, name)


@pytest.mark.parametrize(
    ("package", "scope", "name", "lacking", "having"),
    [
        ("numpy", "numpy", "float", "1.26.0", "1.23.5"),
        ("numpy", "numpy", "float_", "2.1.0", "1.26.4"),
        ("numpy", "numpy", "bool", "1.26.4", "2.0.2"),
        ("scipy", "scipy.linalg", "triu", "1.14.0", "1.12.0"),
        ("pandas", "DataFrame.", "append", "2.2.0", "1.5.3"),
        ("pillow", "PIL.Image", "ANTIALIAS", "10.4.0", "9.5.0"),
        ("pillow", "FreeTypeFont.", "getsize", "10.4.0", "9.5.0"),
        ("jax", "jax", "tree_map", "0.6.2", "0.5.3"),
        ("huggingface-hub", "huggingface_hub", "cached_download", "0.27.0", "0.25.2"),
        ("scikit-learn", "sklearn", "cross_validation", "1.5.0", "0.19.2"),
    ],
)
def test_well_known_removals_are_proved(package, scope, name, lacking, having):
    assert is_measured_absent(package, lacking, scope, name)
    assert not is_measured_absent(package, having, scope, name)


@pytest.mark.parametrize(
    ("package", "version", "scope", "name"),
    [
        ("numpy", "2.3.5", "numpy", "distutils"),  # It is there under Python 3.11.
        ("matplotlib", "3.9.4", "matplotlib.pylab", "float_"),  # It is there with NumPy 1.
        ("scipy", "1.10.1", "scipy", "alen"),  # It is there with NumPy 1.22.
        ("pandas", "3.0.6", "DataFrame.", "last"),  # It may be a column.
    ],
)
def test_a_name_that_depends_on_more_than_the_release_is_not_proved(package, version, scope, name):
    assert not is_measured_absent(package, version, scope, name)


@pytest.mark.parametrize("path", sorted(Path(CONSTRAINTS, "history").glob("*.txt")), ids=lambda path: path.stem)
def test_every_row_lies_within_the_releases(path):
    head, *rows = path.read_text("utf-8").splitlines()
    count = len(head.split()) - 1
    for row in rows:
        runs = re.match(r"\S+ (\d+-\d+(?:!\d+-\d+)*)(>\S+)? \S", row)[1].split("!")
        (first, last), *lacking = ([int(index) for index in run.split("-")] for run in runs)
        assert first <= last < count
        assert (first, last) != (0, count - 1)
        assert all(
            start <= end < count and not start <= first <= end and not start <= last <= end for start, end in lacking
        )


def tool(name):
    spec = importlib.util.spec_from_file_location(name, TOOLS / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def rows_for(tmp_path):
    """The rows for some releases of the package `p`, each given as its files or as its `__init__.py`."""
    if sys.version_info < (3, 10):
        pytest.skip("tools/history.py needs Python 3.10")
    writer, measurer, questions = tool("history"), tool("history_measure"), defaultdict(set)

    def measure(label, files):
        folder = tmp_path / label
        for path, text in (
            {"p/__init__.py": files} if isinstance(files, str) else {"p/__init__.py": "", **files}
        ).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        (folder / "questions").write_text(json.dumps(questions, default=sorted))
        command = [sys.executable, "-S", TOOLS / "history_probe.py", "questions", "answers", "p"]
        subprocess.run(command, cwd=folder, env={"PYTHONPATH": str(folder)}, check=True, timeout=60)
        measured = json.loads((folder / "answers").read_text())
        measurer.add_names(questions, measured)
        return writer.Release(label, measured)

    def rows(*releases):
        measure("names", releases[-1])
        return writer.text_of("p", [measure(str(index), each) for index, each in enumerate(releases)]).splitlines()[1:]

    return rows


SERVES_X = "def __getattr__(name):\n  if name == 'x': return 1\n  raise AttributeError(name)"
METHOD = "class A:\n  def f(self): ..."
LENDER = {"lender.py": "".join(f"def {name}(): ...\n" for name in "abcde")}


@pytest.mark.parametrize(
    ("releases", "expected"),
    [
        (["x = 1", "y = 1"], ["p 0-0!1-1 x", "p 1-1!0-0 y"]),
        (["globals()['x'] = 1", ""], ["p 0-0!1-1 x"]),
        (["x = 1", SERVES_X, ""], ["p 0-1!2-2 x"]),
        ([SERVES_X, "x = 1"], []),
        (["x = 1", "", "x = 1"], ["p 2-2!1-1 x"]),
        (["import os", ""], []),
        (["x = 1", "try: from optional import x\nexcept ImportError: pass"], []),
        (["x = 1", "def __getattr__(name):\n  if name == 'x': import optional\n  raise AttributeError(name)"], []),
        (["x = 1", "def _start():\n  global x\n  x = 1"], []),
        (["x = 1", {"p/__init__.py": "from lender import *", **LENDER}], ["p 0-0 x"]),
        ([{"p/a.py": ""}, {}], ["p 0-0!1-1 a"]),
        ([{"p/a.py": "def f(): ..."}, {"p/a.py": "import optional"}, {"p/a.py": ""}], ["p.a 0-0!2-2 f"]),
        (["def f(a): ...", "def f(b): ..."], ["f() 0-0 a", "f() 1-1 b"]),
        (["def f(a): ...", "def f(**rest): ..."], []),
        ([METHOD, "class A: ..."], ["A. 0-0!1-1 f"]),
        (["class A: ...", METHOD], ["A. 1-1!0-0 f"]),
        ([METHOD, "class A: ...", METHOD], ["A. 0-0!1-1 f"]),
        ([METHOD, "class A:\n  def __getattr__(self, name): ..."], ["A. 0-0 f"]),
        ([METHOD, "class A:\n  def __init__(self): self.f = print"], []),
        ([METHOD, "class A:\n  def __init__(self): setattr(self, 'f', print)"], ["A. 0-0 f"]),
        (
            [METHOD, {"p/__init__.py": "class A: ...", "p/a.py": f"import optional\n{METHOD}"}],
            ["A. 0-0 f", "p 1-1!0-0 a"],
        ),
        (["class A:\n  def f(self):\n    self.x = 1", "class A: ..."], ["A. 0-0 x=", "A. 0-0!1-1 f"]),
        (["class B: ...\nclass A(B):\n  x = 1", "class B:\n  x = 1\nclass A(B): ..."], ["B. 1-1 x"]),
    ],
)
def test_the_tools_list_what_can_fail_and_prove_only_what_did(rows_for, releases, expected):
    assert rows_for(*releases) == expected


def test_a_keyword_on_which_two_functions_of_one_name_disagree_is_dropped(rows_for):
    old = {"p/__init__.py": "def f(a): ...", "p/other.py": "def f(a): ..."}
    assert not rows_for(old, {**old, "p/other.py": "def f(a, b): ..."})


def test_a_name_is_followed_to_its_new_module(rows_for):
    old = {"p/a.py": "def load_it(): ...", "p/b.py": ""}
    assert "p.a 0-0!1-1>p.b load_it" in rows_for(old, {"p/a.py": "", "p/b.py": old["p/a.py"]})


def test_a_release_that_does_not_import_gives_no_measurement(rows_for):
    with pytest.raises(subprocess.CalledProcessError):
        rows_for("import optional")
