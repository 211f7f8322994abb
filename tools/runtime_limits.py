"""Measures what a model runtime accepts, for constraints/tables/onnx.toml and tflite.toml.

    python tools/runtime_limits.py --python 3.9 tflite-runtime 2.13.0 2.14.0

Each release is installed in a temporary folder and offered a tiny model with every stamp. Give the releases in
order: a row holds only what changed, and for ONNX names the new operators of com.microsoft.
Needs uv and the test dependency group.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import flatbuffers
import onnx
import tflite
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

OPERATORS = {code: name for name, code in vars(tflite.BuiltinOperator).items() if name.isupper() and name != "CUSTOM"}
# Run by the release's own interpreter. It prints the models that are not refused for their stamp.
PROBE = """
import importlib, json, pathlib, sys
module, maker = sys.argv[1].split(":")
load = getattr(importlib.import_module(module), maker)
accepted = []
for path in pathlib.Path(sys.argv[2]).iterdir():
    try:
        load(str(path))
    except Exception as error:
        refusals = ("builtin opcode", "out of range", "not a registered", "No Op registered")
        if path.stem.split("-")[0] in ("ir", "opset", "ml") or any(text in str(error) for text in refusals):
            continue
    accepted.append(path.stem)
print(json.dumps(accepted))
"""
LOADERS = {
    "onnxruntime": "onnxruntime:InferenceSession",
    "tflite-runtime": "tflite_runtime.interpreter:Interpreter",
    "ai-edge-litert": "ai_edge_litert.interpreter:Interpreter",
    "tensorflow-cpu": "tensorflow.lite.python.interpreter:Interpreter",
}


def vector(builder, table):
    builder.StartVector(4, 1, 4)
    builder.PrependUOffsetTRelative(table)
    return builder.EndVector()


def write_tflite(folder):
    """A runtime looks up every operator code that a model lists, so no graph has to use it."""
    for code, name in OPERATORS.items():
        for version in range(1, 21):
            builder = flatbuffers.Builder()
            tflite.OperatorCodeStart(builder)
            tflite.OperatorCodeAddDeprecatedBuiltinCode(builder, min(code, 127))
            tflite.OperatorCodeAddBuiltinCode(builder, code)
            tflite.OperatorCodeAddVersion(builder, version)
            codes = vector(builder, tflite.OperatorCodeEnd(builder))
            nothing = builder.CreateByteVector(b"")
            tflite.SubGraphStart(builder)
            for part in ("Tensors", "Inputs", "Outputs", "Operators"):
                getattr(tflite, f"SubGraphAdd{part}")(builder, nothing)
            graphs = vector(builder, tflite.SubGraphEnd(builder))
            tflite.BufferStart(builder)
            buffers = vector(builder, tflite.BufferEnd(builder))
            tflite.ModelStart(builder)
            tflite.ModelAddVersion(builder, 3)
            tflite.ModelAddOperatorCodes(builder, codes)
            tflite.ModelAddSubgraphs(builder, graphs)
            tflite.ModelAddBuffers(builder, buffers)
            builder.Finish(tflite.ModelEnd(builder), b"TFL3")
            (folder / f"{name}-{version}.tflite").write_bytes(builder.Output())


def write_onnx(folder):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "probe", [x], [y])
    for stamp in ("ir", "opset", "ml"):
        for version in range(1, 41):
            stamps = {"ir": 3, "opset": 7, "ml": 1, stamp: version}
            opsets = [onnx.helper.make_opsetid(*pair) for pair in (("", stamps["opset"]), ("ai.onnx.ml", stamps["ml"]))]
            model = onnx.helper.make_model(graph, ir_version=stamps["ir"], opset_imports=opsets)
            (folder / f"{stamp}-{version}.onnx").write_bytes(model.SerializeToString())
    # A node of one input is wrong for most operators, but a runtime first looks for the name.
    for name in {schema.name for schema in get_all_operator_schema() if schema.domain == "com.microsoft"}:
        node = onnx.helper.make_node(name, ["x"], ["y"], domain="com.microsoft")
        opsets = [onnx.helper.make_opsetid(*pair) for pair in (("", 11), ("com.microsoft", 1))]
        graph = onnx.helper.make_graph([node], "probe", [x], [y])
        onnx.save(onnx.helper.make_model(graph, ir_version=6, opset_imports=opsets), folder / f"{name}-1.onnx")


def highest_accepted(python, name, release, models):
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run(["uv", "venv", "-q", "--python", python, prefix], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--python", prefix, f"{name}=={release}", "numpy<2"], check=True)
        command = [f"{prefix}/bin/python", "-c", PROBE, LOADERS[name], models]
        accepted = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()[-1])
    return dict(sorted((stamp, int(version)) for stamp, version in (stem.split("-") for stem in accepted)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="3.11")
    parser.add_argument("name", choices=LOADERS)
    parser.add_argument("releases", nargs="+")
    arguments = parser.parse_args()
    is_onnx = arguments.name == "onnxruntime"
    before = {}
    with tempfile.TemporaryDirectory() as models:
        (write_onnx if is_onnx else write_tflite)(Path(models))
        for release in arguments.releases:
            now = highest_accepted(arguments.python, arguments.name, release, models)
            shown = {stamp: version for stamp, version in now.items() if before.get(stamp) != version}
            pairs = ", ".join(f"{stamp} = {version}" for stamp, version in shown.items())
            print(f'{{ release = "{release}", {pairs} }},' if is_onnx else f'"{release}" = {{ {pairs} }}', flush=True)
            before = now


if __name__ == "__main__":
    main()
