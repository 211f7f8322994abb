"""What holds for a model of any format: damage, size, and the cost of reading it."""

import random
import sys
import tracemalloc

import model_makers as makers
import pytest
from model_makers import field, judge, verdicts
from support import cli, run

import envcheck
from envcheck._collectors.models.files import collect_model
from envcheck._snapshot.machine import Cpu, Memory
from envcheck._system import System

MIB = 1 << 20
RUNTIMES = {"onnxruntime": "1.20.1", "tflite-runtime": "2.14.0"}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 12345\n"
WRITERS = {
    "m.onnx": lambda path: makers.write_onnx(path, [makers.ADD], [makers.external("m.onnx")]),
    "m.tflite": lambda path: makers.write_tflite(path, kernel=2),
    "m.safetensors": makers.write_safetensors,
    "m.gguf": makers.write_gguf,
    "m.pt": makers.write_torchscript,
    "m.pb": lambda path: makers.write_caffe2(path, "Conv"),
}


def read(path):
    return collect_model(System({}), str(path))


@pytest.mark.parametrize("name", WRITERS)
def test_a_whole_file_passes_and_a_cut_one_does_not(tmp_path, name):
    path = WRITERS[name](tmp_path / name)
    report = judge(path, packages=RUNTIMES)
    assert not report.findings and not report.skipped
    data = path.read_bytes()
    for size in range(8, len(data), 1 + len(data) // 300):
        path.write_bytes(data[:size])
        assert read(path).damage.kind == "truncated", size


@pytest.mark.parametrize("name", WRITERS)
def test_the_content_decides_the_format(tmp_path, name):
    named = read(WRITERS[name](tmp_path / name))
    assert read((tmp_path / name).rename(tmp_path / "other.pb")).format == named.format


@pytest.mark.parametrize("name", WRITERS)
def test_mutations(tmp_path, name):
    path = WRITERS[name](tmp_path / name)
    data, chance = path.read_bytes(), random.Random(name)
    for _ in range(120):
        mutant = bytearray(data)
        for _ in range(chance.randrange(1, 4)):
            at = chance.randrange(len(data))
            mutant[at : at + chance.choice([1, 4])] = chance.choice([b"\xff" * 4, bytes(4), chance.randbytes(1)])
        path.write_bytes(mutant)
        report = judge(path, packages=RUNTIMES, memory=Memory(total=1 << 33))
        assert not any("a fault in envcheck" in skipped.why for skipped in report.skipped)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (POINTER.encode(), "Git LFS pointer"),
        (POINTER.replace("\n", "\r\n").encode("utf-16"), "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html><title>Sign in</title>", "web page"),
    ],
)
def test_what_a_failed_download_leaves(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    [finding] = judge(tmp_path / name).findings
    assert finding.severity == "error" and words in finding.message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.h5", b"\x89HDF\r\n\x1a\n" + bytes(99)),
        ("ort.onnx", b"\x14\0\0\0ORTM" + bytes(99)),
        ("text.pb", b'\nname: "net"\n'),
        ("saved_model.pb", b"\x08\x01" + field(2, field(1, b"tags"))),
        ("frozen.pb", field(1, field(1, b"x") + field(2, b"Placeholder")) + field(4, b"\x08\x1b")),
    ],
)
def test_another_format_is_skipped_and_never_damaged(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    report = judge(tmp_path / name)
    assert report.ok and not report.findings and len(report.skipped) == 1


def test_deep_nesting_needs_no_recursion(tmp_path):
    graph = field(1, field(4, b"Inner"))
    for _ in range(3000):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08" + field(7, graph) + field(8, b"\x10\x0d"))
    assert "Inner" in read(tmp_path / "m.onnx").operators


@pytest.mark.parametrize(
    ("torch", "operator", "fires"),
    [("1.5.1", "BatchPermutation", True), ("1.6.0", "BatchPermutation", False), ("1.5.1", "Conv", False)],
)
def test_operators_are_facts_for_rules(tmp_path, torch, operator, fires):
    net = makers.write_caffe2(tmp_path / "model.pb", "Relu", operator)
    script = makers.write_torchscript(tmp_path / "model.ts", f"ops._caffe2.{operator}")
    for path in (net, script):
        assert verdicts(judge(path, packages={"torch": torch})) == [("caffe2-empty-batch", "warning")] * fires


@pytest.mark.parametrize(
    ("facts", "severity"),
    [
        ({"memory": Memory(total=9000 * MIB, swap=0)}, None),
        ({"memory": Memory(total=512 * MIB, swap=0)}, "error"),
        ({"memory": Memory(total=512 * MIB, swap=512 * MIB)}, None),
        ({"memory": Memory(total=512 * MIB)}, "warning"),
        ({"memory": Memory(total=9000 * MIB, swap=0, limit=512 * MIB)}, "error"),
        ({"memory": Memory(total=9000 * MIB, swap=512 * MIB, limit=512 * MIB)}, "warning"),
        ({"memory": Memory(total=9000 * MIB, address_space=512 * MIB)}, "error"),
        ({"cpu": Cpu("armv7l")}, None),
    ],
)
def test_size_against_memory(tmp_path, facts, severity):
    report = judge(makers.write_large_onnx(tmp_path / "m.onnx", 900 * MIB), packages=RUNTIMES, **facts)
    assert verdicts(report) == ([("model-too-large", severity)] if severity else [])


def test_weights_that_can_be_paged_in_are_a_warning(tmp_path):
    with open(makers.write_gguf(tmp_path / "m.gguf"), "ab") as file:
        file.truncate(900 * MIB)
    [finding] = judge(tmp_path / "m.gguf", memory=Memory(total=9000 * MIB, swap=0, limit=512 * MIB)).findings
    assert finding.severity == "warning" and "container" in finding.message


def test_a_real_limit_stops_the_runtime_and_not_the_check(env, tmp_path):
    path = makers.write_large_onnx(tmp_path / "m.onnx", 2000 * MIB)
    limited = ("bash", "-c", 'ulimit -v 1500000; exec "$@"', "-", sys.executable)
    load = f"import onnxruntime; print('imported', flush=True); onnxruntime.InferenceSession({str(path)!r})"
    truth = run(*limited, "-c", load, env={"OPENBLAS_NUM_THREADS": 1})
    assert truth.stdout == "imported\n" and truth.returncode != 0
    env.install("onnxruntime", "1.20.1")
    done = run(*limited, "-m", "envcheck", "--python", env.python, "--model", path)
    assert done.returncode == 1 and "error[model-too-large]" in done.stdout


def test_a_large_model_costs_no_more_memory(tmp_path):
    peaks = []
    for size in (10_000, 10_000, 2_000_000_000):  # The first also pays for what is set up once.
        path = makers.write_large_onnx(tmp_path / "m.onnx", size)
        tracemalloc.start()
        assert read(path).operators == ("Add",)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 10_000


def test_assert_ok_notices_a_change_to_the_data(env, tmp_path):
    env.install("onnxruntime", "1.20.1")
    path = makers.write_onnx(tmp_path / "m.onnx", [makers.ADD], [makers.external("w.bin")])
    (tmp_path / "w.bin").write_bytes(bytes(16))
    envcheck.assert_ok(python=env.python, models=[path])
    (tmp_path / "w.bin").unlink()
    with pytest.raises(envcheck.IncompatibleEnvironmentError, match=r"w\.bin"):
        envcheck.assert_ok(python=env.python, models=[path])


@pytest.mark.parametrize(("name", "words"), [("absent.onnx", "No such file"), ("", "holds no model")])
def test_an_unusable_argument(env, tmp_path, name, words):
    done = cli("--python", env.python, "--model", tmp_path / name)
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr
