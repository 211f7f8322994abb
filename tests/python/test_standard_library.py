"""constraints/tables/standard_library.toml, with the running interpreter as the oracle."""

import json
import platform
import sys

import pytest

from envcheck._rules.loading import dropped_from_python, known_names
from envcheck._rules.versions import satisfies
from tests.support import Environment, run

STANDARD = {".".join(filter(None, key)): row.exist_in for key, row in known_names().items() if row.package == "python"}
WHICH_EXIST = """
import json, pkgutil, sys
def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True
print(json.dumps([name for name in sys.argv[1:] if exists(name)]))
"""


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path / "env")


def errors(env, folder, source):
    """What envcheck predicts of a program, and whether it really fails."""
    (folder / "app.py").write_text(source)
    report = env.check(script=folder / "app.py")
    fails = bool(run(env.python, "-B", folder / "app.py").returncode)
    return [finding for finding in report.findings if finding.severity == "error"], fails


def test_the_table_agrees_with_this_interpreter():
    real = set(json.loads(run(sys.executable, "-I", "-S", "-c", WHICH_EXIST, *STANDARD).stdout))
    listed = {name for name, exist_in in STANDARD.items() if satisfies(platform.python_version(), exist_in)}
    assert real - listed == set()
    # A build may leave out a whole module.
    assert {name for name in listed - real if name.rpartition(".")[0] in real} == set()


@pytest.mark.parametrize(
    ("name", "exist_in"),
    [
        ("ast.Num", "<3.14"),
        ("ast.Str", "<3.14"),
        ("pkgutil.find_loader", "<3.14"),
        ("asyncio.SafeChildWatcher", "<3.14"),
        ("importlib.abc.Traversable", ">=3.9,<3.14"),
        ("urllib.request.FancyURLopener", "<3.14"),
        ("configparser.SafeConfigParser", "<3.12"),
        ("ssl.wrap_socket", "<3.12"),
        ("typing.io", "<3.13"),
        ("itertools.pairwise", ">=3.10"),
        ("itertools.batched", ">=3.12"),
        ("functools.cache", ">=3.9"),
        ("collections.Mapping", "<3.10"),
        ("os.path.splitroot", ">=3.12"),
        ("string.templatelib", ">=3.14"),
    ],
)
def test_a_name_is_an_error_where_it_really_fails(env, tmp_path, name, exist_in):
    module, _, last = name.rpartition(".")
    assert STANDARD[name] == exist_in
    found, fails = errors(env, tmp_path, f"from {module} import {last}\n")
    assert [finding.fixes[-1].summary for finding in found] == [f"use Python {exist_in}"] * fails


@pytest.mark.parametrize("name", ["os.pidfd_open", "socket.IP_PKTINFO", "tarfile.data_filter", "ast.nullcontext"])
def test_what_the_version_alone_does_not_decide_is_left_out(name):
    assert name not in STANDARD


def test_a_future_python_lacks_only_what_the_newest_measured_lacks():
    assert dropped_from_python((3, 99, 0), "linux") == dropped_from_python((3, 14, 0), "linux")


def test_a_module_of_the_program_may_have_a_standard_name(env, tmp_path):
    (tmp_path / "fractions.py").write_text("def gcd(a, b): ...\n")
    assert errors(env, tmp_path, "from fractions import gcd\n") == ([], False)
    (tmp_path / "fractions.py").write_text("")
    found, fails = errors(env, tmp_path, "from fractions import gcd\n")
    assert fails
    assert [("Python" in finding.message, any(fix.install for fix in finding.fixes)) for finding in found] == [
        (False, False)
    ]


@pytest.mark.parametrize(
    "source",
    [
        "import sys, uuid\nif sys.version_info >= (3, 14):\n    uuid.uuid7()\n",
        "import uuid\nif hasattr(uuid, 'uuid7'):\n    uuid.uuid7()\n",
        "try:\n    from uuid import uuid7\nexcept ImportError:\n    uuid7 = None\n",
        "import uuid\nuuid.uuid7 = uuid.uuid4\nuuid.uuid7()\n",
    ],
)
def test_a_program_that_is_ready_for_the_lack_passes(env, tmp_path, source):
    assert errors(env, tmp_path, source) == ([], False)
