"""ONNX verdicts, with the real onnxruntime as the oracle."""

import random

import numpy
import onnx
import onnxruntime
import pytest
from model_makers import ADD, RELU, external, judge, opset_list, value, verdicts, write_large_onnx, write_onnx
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from envcheck._collectors.models.files import collect_model
from envcheck._rules.tables import mapping
from envcheck._rules.versions import release
from envcheck._system import System

RUNTIME = {"onnxruntime": onnxruntime.__version__}
onnxruntime.set_default_logger_severity(4)


def refusal(path):
    try:
        onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except Exception as error:
        return str(error)
    return None


def agree(path):
    """The report is ok exactly if the runtime loads the model. Returns the rules that fired."""
    report = judge(path, packages=RUNTIME)
    if any("unknown" in skipped.why for skipped in report.skipped):
        pytest.skip("this onnxruntime is newer than the table")
    assert report.ok == (refusal(path) is None), (refusal(path), report.findings)
    return [finding.rule for finding in report.findings]


def function(name, nodes, opsets=None):
    return helper.make_function("local", name, ["x"], ["y"], nodes, opset_list({"local": 1, **(opsets or {})}))


def call(name, domain="local"):
    return helper.make_node(name, ["x"], ["y"], domain=domain)


def branching(inner, weights=()):
    """Nodes that run `inner` in both branches of an If."""
    nodes = [helper.make_node(inner.op_type, inner.input, ["z"], domain=inner.domain)]
    branch = helper.make_graph(nodes, "branch", [], [value("z")], weights)
    condition = helper.make_node("Constant", [], ["c"], value=onnx.numpy_helper.from_array(numpy.array(True)))
    return [condition, helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)]


def test_ir_versions(tmp_path):
    found = [agree(write_onnx(tmp_path / "m.onnx", ir=ir)) for ir in range(3, 20)]
    assert found[0] == [] and found[-1] == ["model-too-new"]


@pytest.mark.parametrize(
    ("domain", "versions"),
    [
        ("", range(7, 35)),
        ("ai.onnx.ml", range(1, 9)),
        ("com.microsoft", (1, 2)),
        ("com.ms.internal.nhwc", range(19, 35)),
    ],
)
def test_opsets(tmp_path, domain, versions):
    found = [agree(write_onnx(tmp_path / "m.onnx", opsets={domain: version})) for version in versions]
    assert found[0] == [] and found[-1] == ["model-too-new"]


def test_an_unused_custom_domain_has_no_limit(tmp_path):
    assert agree(write_onnx(tmp_path / "m.onnx", opsets={"com.example": 1000})) == []


def test_the_opset_of_a_function_counts(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", opsets={"local": 1}, functions=[function("F", [RELU], {"": 99})])
    assert agree(path) == ["model-too-new"]


def test_the_fix_is_the_first_release_that_reads_the_model(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", ir=10, opsets={"": 22})
    [finding] = judge(path, packages={"onnxruntime-gpu": "1.17.1"}).findings
    assert finding.fixes[0].install == ("onnxruntime-gpu>=1.21",)
    assert "IR version 10 and opset 22" in finding.message


def test_what_the_table_cannot_know_is_no_error(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", opsets={"": 99})
    for packages in ({"onnxruntime": "9.0.0"}, {}):
        report = judge(path, packages=packages)
        assert not report.findings and [skipped.required for skipped in report.skipped] == [True]
    assert judge(path, packages={"openvino": "2025.0"}).ok
    assert verdicts(judge(path, packages={"onnxruntime": "1.20.0.dev20240901"})) == [("model-too-new", "warning")]
    overridden = judge(path, packages={"onnxruntime": "1.20.1"}, env={"ALLOW_RELEASED_ONNX_OPSET_ONLY": "0"})
    assert verdicts(overridden) == [("model-too-new", "warning")]


@pytest.mark.parametrize(
    ("nodes", "functions", "lacking"),
    [
        ([call("Warp", "com.example")], [], True),
        (branching(call("Warp", "com.example")), [], True),
        ([call("F")], [function("F", [call("G")]), function("G", [RELU])], False),
        ([call("F")], [function("F", [call("Warp", "com.example")], {"com.example": 1})], True),
        ([RELU], [function("Unused", [call("Warp", "com.example")], {"com.example": 1})], False),
        ([call("Gelu", "com.microsoft")], [], False),
    ],
)
def test_custom_operators(tmp_path, nodes, functions, lacking):
    opsets = {"com.example": 1, "local": 1, "com.microsoft": 1}
    path = write_onnx(tmp_path / "m.onnx", nodes, opsets=opsets, functions=functions)
    findings = judge(path, packages=RUNTIME).findings
    assert [(each.rule, each.severity) for each in findings] == [("custom-operator", "warning")] * lacking
    assert findings[0].symptom in refusal(path) if lacking else refusal(path) is None


def test_the_provider_of_a_domain(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", [call("BertTokenizer", "ai.onnx.contrib")], opsets={"ai.onnx.contrib": 1})
    assert judge(path, packages=RUNTIME).findings[0].fixes[0].install == ("onnxruntime-extensions",)
    provided = judge(path, packages={**RUNTIME, "onnxruntime-extensions": "0.14.0"})
    assert verdicts(provided) == [("custom-operator", "note")]


@pytest.mark.parametrize(
    ("entries", "size"),
    [({}, None), ({}, 0), ({}, 15), ({}, 16), ({}, 99), ({"offset": 64, "length": 16}, 79), ({"offset": 64}, 80)],
)
@pytest.mark.parametrize("place", ["graph", "branch", "constant"])
def test_external_data(tmp_path, place, entries, size):
    weight = external("w.bin", **entries)
    if size is not None:
        (tmp_path / "w.bin").write_bytes(bytes(size))
    nodes = {
        "graph": [ADD],
        "branch": branching(ADD, [weight]),
        "constant": [helper.make_node("Constant", [], ["w"], value=weight), ADD],
    }[place]
    path = write_onnx(tmp_path / "m.onnx", nodes, [weight] if place == "graph" else [])
    assert agree(path) == ([] if size in (16, 99, 80) else ["missing-model-data"])


def test_unused_external_data_is_a_warning(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", weights=[external("w.bin")])
    assert agree(path) == ["missing-model-data"] and refusal(path) is None
    with pytest.raises(Exception, match=r"w\.bin"):
        onnx.load(path)


def test_external_data_that_is_a_pointer(tmp_path):
    (tmp_path / "w.bin").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 16\n")
    [finding] = judge(write_onnx(tmp_path / "m.onnx", [ADD], [external("w.bin")]), packages=RUNTIME).findings
    assert finding.evidence == ("w.bin is a Git LFS pointer",)


def placed_models(root):
    """Models whose data is whole, but lies in or out of their folder."""
    blobs, folder = root / "blobs", root / "snapshot"
    for each in (blobs, folder / "inner"):
        each.mkdir(parents=True)
        (each / "w").write_bytes(bytes(16))
    (folder / "link").symlink_to(blobs / "w")
    (folder / "cached.onnx").symlink_to(blobs / "model")
    locations = {"inner": "inner/w", "above": "../blobs/w", "linked": "link", "cached": "link"}
    return [write_onnx(folder / f"{name}.onnx", [ADD], [external(where)]) for name, where in locations.items()]


def test_external_data_outside_the_folder(tmp_path):
    inner, above, linked, cached = placed_models(tmp_path)
    assert agree(inner) == agree(cached) == []
    assert agree(above) == agree(linked)
    assert verdicts(judge(linked, packages={"onnxruntime": "1.24.4"})) == [("missing-model-data", "error")]
    assert judge(linked, packages={"onnxruntime": "1.23.2"}).ok
    assert judge(cached, packages={"onnxruntime": "1.24.1"}).findings[0].fixes[1].install == ("onnxruntime>=1.24.2",)


def test_a_file_past_the_limit_of_protobuf(tmp_path):
    assert agree(write_large_onnx(tmp_path / "m.onnx", 1000)) == []
    assert verdicts(judge(write_large_onnx(tmp_path / "m.onnx", 2**31), packages=RUNTIME)) == [
        ("model-too-large", "error")
    ]


def test_every_cut_that_the_runtime_refuses_is_an_error(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", [ADD], [onnx.numpy_helper.from_array(numpy.ones(4, "float32"), "w")])
    data = path.read_bytes()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        assert agree(path) == ["damaged-model"]


def test_no_mutation_that_the_runtime_loads_is_an_error(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", branching(RELU))
    data, chance, loaded = path.read_bytes(), random.Random(1), 0
    for _ in range(200):
        mutant = bytearray(data)
        mutant[chance.randrange(len(data))] = chance.randrange(128)
        path.write_bytes(mutant)
        if not judge(path, packages=RUNTIME).findings:
            loaded += 1
        else:
            assert refusal(path), bytes(mutant)
    assert 0 < loaded < 200


def test_facts_match_those_of_onnx(tmp_path):
    chance = random.Random(2)
    for _ in range(30):
        opsets = {chance.choice(["", "ai.onnx.ml", "x" * 200, "é"]): chance.randrange(1, 70000) for _ in range(3)}
        nodes = [call(f"Op{chance.randrange(9)}", "") for _ in range(chance.randrange(1, 300))]
        arrays = [numpy.ones(chance.randrange(1, 3000), chance.choice(["int8", "float16", "int64"])) for _ in range(4)]
        weights = [onnx.numpy_helper.from_array(array, f"w{n}") for n, array in enumerate(arrays)]
        path = write_onnx(tmp_path / "m.onnx", nodes, weights, opsets, ir=chance.randrange(3, 300))
        real = onnx.load(path)
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(real, path, save_as_external_data=True, location="data", size_threshold=0)
        model = collect_model(System({}), str(path))
        assert model.ir_version == real.ir_version
        assert model.opsets == {each.domain or "ai.onnx": each.version for each in real.opset_import}
        assert set(model.operators) == {node.op_type for node in nodes}
        assert [file.needed for file in model.weight_files] == [(tmp_path / "data").stat().st_size]


def test_contrib_operators_by_release(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", [call("MatMulNBits", "com.microsoft")], opsets={"com.microsoft": 1})
    [finding] = judge(path, packages={"onnxruntime": "1.15.1"}).findings
    assert (finding.severity, finding.fixes[0].install) == ("error", ("onnxruntime>=1.16.3",))
    assert not judge(path, packages={"onnxruntime": "1.16.0"}).findings


def test_the_runtime_has_the_contrib_operators_of_its_rows_and_no_later_ones():
    defined = {schema.name for schema in get_all_operator_schema() if schema.domain == "com.microsoft"}
    for version, names in mapping("onnx", "contrib", tuple[str, ...]).items():
        has_row = release(version)[:2] <= release(onnxruntime.__version__)[:2]
        assert defined.intersection(names) == (set(names) if has_row else set())
