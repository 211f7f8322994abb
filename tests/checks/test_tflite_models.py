"""TFLite verdicts. The sizes are those at which the real runtimes were seen to crash and to run."""

import random
import sys

import pytest
import tflite
from model_makers import judge, verdicts, write_tflite
from support import run

from envcheck._collectors.models.files import collect_model
from envcheck._rules.tables import rows
from envcheck._snapshot.machine import Cpu, Memory, Python
from envcheck._system import System

RUNTIME = {"tflite-runtime": "2.14.0"}
LITERT = {"ai-edge-litert": "2.1.4"}
BOARD = {"cpu": Cpu("armv7l")}
NARROW_PROCESS = {"cpu": Cpu("aarch64"), "python": Python(bits=32)}


@pytest.mark.parametrize(
    ("model", "packages", "machine", "severity"),
    [
        ({"height": 832}, RUNTIME, {}, "error"),
        ({"height": 828}, RUNTIME, {}, None),
        ({"height": 832}, LITERT, {}, "note"),
        ({"height": 832}, RUNTIME | LITERT, {}, "warning"),
        ({"height": 832, "hybrid": False}, RUNTIME, {}, "warning"),
        ({"height": 832, "dynamic": True}, RUNTIME, {}, "note"),
        ({"height": 832, "operator": "DEPTHWISE_CONV_2D"}, RUNTIME, {}, None),
        ({"height": 99999, "kernel": 1}, RUNTIME, {}, None),
        ({"height": 700}, RUNTIME, BOARD, "error"),
        ({"height": 500}, RUNTIME, BOARD, None),
        ({"height": 700}, RUNTIME, NARROW_PROCESS, "warning"),
        ({"height": 828}, RUNTIME, NARROW_PROCESS, "error"),
        ({"height": 700}, RUNTIME, {"cpu": Cpu("aarch64")}, None),
        ({"height": 700}, RUNTIME, {"memory": Memory(total=1 << 30)}, "warning"),
    ],
)
def test_convolutions(tmp_path, model, packages, machine, severity):
    report = judge(write_tflite(tmp_path / "m.tflite", **model), packages=packages, **machine)
    assert verdicts(report) == ([("convolution-too-large", severity)] if severity else [])


@pytest.mark.parametrize(
    ("code", "packages", "expected"),
    [
        (("FULLY_CONNECTED", 12), RUNTIME, ("model-too-new", "error")),
        (("FULLY_CONNECTED", 10), RUNTIME, None),
        (("FULLY_CONNECTED", 12), LITERT, None),
        (("FULLY_CONNECTED", 12), RUNTIME | LITERT, ("model-too-new", "warning")),
        (("FULLY_CONNECTED", 12), {"tensorflow-cpu": "2.16.2"}, ("model-too-new", "error")),
        (("STABLEHLO_GATHER", 1), RUNTIME, ("model-too-new", "error")),
        (("FlexErf", 1), RUNTIME, ("custom-operator", "warning")),
        (("FlexErf", 1), {"tensorflow": "2.18.0"}, None),
        (("edgetpu-custom-op", 1), RUNTIME, ("custom-operator", "warning")),
        (("TFLite_Detection_PostProcess", 1), RUNTIME, None),
    ],
)
def test_operators(tmp_path, code, packages, expected):
    report = judge(write_tflite(tmp_path / "m.tflite", codes=[code]), packages=packages)
    assert verdicts(report) == ([expected] if expected else [])
    assert not report.skipped


def test_a_release_past_the_table_is_unknown(tmp_path):
    path = write_tflite(tmp_path / "m.tflite", codes=[("ADD", 99)])
    report = judge(path, packages={"ai-edge-litert": "99.0.0"})
    assert not report.findings and not report.ok


def test_facts_match_those_of_the_schema(tmp_path):
    chance, names = random.Random(3), rows("tflite", "operators", str)
    known = [name for name in names if hasattr(tflite.BuiltinOperator, name) and name not in ("CUSTOM", "CONV_2D")]
    assert all(names[getattr(tflite.BuiltinOperator, name)] == name for name in known)
    for _ in range(30):
        codes = {name: chance.randrange(1, 20) for name in chance.sample(known, 10)}
        height, kernel = chance.randrange(1, 5000), chance.randrange(2, 6)
        path = write_tflite(tmp_path / "m.tflite", height, kernel, codes=codes.items())
        model = collect_model(System({}), str(path))
        assert model.operator_versions == {"CONV_2D": 2, **codes}
        assert [(each.positions, each.patch) for each in model.convolutions] == [(height * 1000, kernel**2 * 32)]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="tflite-runtime has no wheel for this Python")
def test_the_real_runtime_agrees(env, tmp_path):
    install = ("install", "--python", env.python, "tflite-runtime==2.14.0", "numpy==1.26.4")
    assert run(sys.executable, "-m", "uv", "pip", *install).returncode == 0
    program = (
        "import sys, tflite_runtime.interpreter as m; i = m.Interpreter(sys.argv[1]); i.allocate_tensors(); i.invoke()"
    )
    for version in (10, 11):
        path = write_tflite(tmp_path / f"{version}.tflite", codes=[("FULLY_CONNECTED", version)])
        done, report = run(env.python, "-c", program, path), env.check(models=path)
        assert report.ok == (done.returncode == 0) == (version == 10)
    assert report.findings[0].symptom in done.stderr
