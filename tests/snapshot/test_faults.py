"""Typed faults: each kind is saved, worded, and read from format 1."""

import importlib
import json
import pkgutil

import pytest

import envcheck
from envcheck import Snapshot, _checks
from envcheck._checks.faults import word
from envcheck._snapshot import faults as kinds
from envcheck._snapshot.codec import variants
from envcheck._snapshot.packages import File

APP, LIB = File("/site/app/x.so", "app"), File("/site/lib/liby.so", "lib")
PROVIDER = {"path": LIB.path, "package": "lib"}
WIN = "[WinError 126]"

# The fields of a fault in format 1, and the cause that they stand for.
OLD = [
    (
        "missing-module",
        {"wanted": ["m"], "detail": "add-on", "line": 3},
        kinds.MissingModule(APP, None, "m", None, 3, True),
    ),
    ("missing-name", {"wanted": ["lib.f"], "provider": PROVIDER}, kinds.MissingName(APP, None, "lib.f", LIB)),
    ("refused-import", {"symptom": "ImportError: no"}, kinds.RefusedImport(APP, "ImportError: no")),
    ("refused-import", {"wanted": ["<2"], "provider": PROVIDER}, kinds.RefusedImport(APP, None, LIB, "<2")),
    (
        "numpy-abi",
        {"wanted": ["<2"], "provider": PROVIDER, "detail": "NumPy 1"},
        kinds.OtherGeneration(APP, None, "numpy-abi", LIB, "NumPy 1", "<2"),
    ),
    ("missing-files", {"wanted": [APP.path], "searched": ["/a"]}, kinds.MissingFile(APP, None)),
    ("corrupt-library", {"detail": "it is truncated"}, kinds.CorruptLibrary(APP, None, "it is truncated", True)),
    ("corrupt-library", {"detail": "no ELF file"}, kinds.CorruptLibrary(APP, None, "no ELF file")),
    (
        "wrong-architecture",
        {"wanted": ["x86_64"], "detail": "aarch64"},
        kinds.WrongArchitecture(APP, None, "aarch64", "x86_64"),
    ),
    ("wrong-python", {"wanted": [".a.so"], "detail": ".b.so"}, kinds.WrongPython(APP, None, ".b.so", ".a.so")),
    ("wrong-libc", {"wanted": ["glibc"], "detail": "musl"}, kinds.WrongLibc(APP, None, "musl", "glibc")),
    (
        "missing-library",
        {"wanted": ["a", "b"], "instead": [PROVIDER], "searched": ["/a"]},
        kinds.MissingLibrary(APP, None, ("a", "b"), ("/a",), None, (LIB,)),
    ),
    (
        "missing-symbol",
        {"wanted": ["f"], "provider": PROVIDER, "instead": [PROVIDER]},
        kinds.MissingSymbol(APP, None, ("f",), LIB, (LIB,)),
    ),
    (
        "cxx-abi",
        {"wanted": ["f"], "provider": PROVIDER, "detail": "g"},
        kinds.OtherStringAbi(APP, None, ("f",), LIB, "g"),
    ),
    (
        "missing-version",
        {"wanted": ["V2"], "provider": PROVIDER, "detail": "V1"},
        kinds.MissingVersion(APP, None, ("V2",), LIB, "V1"),
    ),
    ("absent-library", {"wanted": ["a.dll"], "symptom": WIN}, kinds.AbsentLibrary(APP, WIN, ("a.dll",), "windows")),
    ("absent-library", {"wanted": ["a"], "unproven": True}, kinds.AbsentLibrary(APP, None, ("a",), "macos", (), True)),
    ("absent-export", {"wanted": ["f"], "provider": PROVIDER}, kinds.AbsentExport(APP, None, ("f",), LIB)),
    (
        "debug-release",
        {"wanted": ["f"], "provider": PROVIDER, "detail": "debug"},
        kinds.DebugRelease(APP, None, ("f",), LIB, "debug"),
    ),
    (
        "mixed-architectures",
        {"wanted": ["i686"], "provider": PROVIDER, "detail": "x86_64"},
        kinds.MixedArchitectures(APP, None, LIB, "i686", "x86_64"),
    ),
    (
        "protobuf-library",
        {"wanted": ["3.6"], "provider": PROVIDER, "detail": "3.21"},
        kinds.OtherProtobuf(APP, None, LIB, "3.21", "3.6"),
    ),
    ("idle-plugin", {"wanted": ["f"], "detail": "missing-symbol"}, kinds.IdlePlugin(APP, None, "f")),
]


def format_1(*faults):
    needer = {"path": APP.path, "package": "app"}
    packages = [{"name": name, "version": "1.0", "modules": [name]} for name in ("app", "lib")]
    return json.dumps({"snapshot": 1, "packages": packages, "faults": [{"needer": needer, **each} for each in faults]})


@pytest.mark.parametrize(("kind", "fields", "cause"), OLD, ids=[row[0] for row in OLD])
def test_a_fault_of_format_1_is_read_saved_again_and_worded(kind, fields, cause):
    snapshot = Snapshot.from_json(format_1({"kind": kind, "breaks": ["app"], **fields}))
    assert set(snapshot.faults) == {kinds.Fault(cause, breaks=("app",))}
    assert Snapshot.from_json(snapshot.to_json()) == snapshot
    report = envcheck.check(snapshot=snapshot)
    assert [finding.breaks for finding in report.findings] == [("app",)] and not report.skipped


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"kind": "missing-nam"}, "did you mean missing-name"),
        ({"kind": ["missing-name"]}, "kind cannot be"),
        ({"kind": "missing-name"}, "name is missing"),
        ({"kind": "missing-name", "wanted": 3}, "must be text"),
        ({"kind": "missing-files", "colour": 1}, r"unknown key faults\[0\].colour"),
    ],
)
def test_a_malformed_fault_is_refused(fault, message):
    with pytest.raises(envcheck.InputError, match=message):
        Snapshot.from_json(format_1(fault))


def test_each_kind_of_cause_is_worded():
    for each in pkgutil.walk_packages(_checks.__path__, "envcheck._checks."):
        importlib.import_module(each.name)
    assert word.dispatch(kinds.Cause) not in map(word.dispatch, variants(kinds.Cause).values())
