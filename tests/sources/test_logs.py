"""The facts that pasted dumps give, however they are dressed, cut or damaged."""

import io
import random
import tracemalloc

import pytest
from support import cli

from envcheck._errors import InputError
from envcheck._explain import explain
from envcheck._explain.symptoms import load_symptoms
from envcheck._request import Request
from envcheck._sources.logs import search
from envcheck._sources.logs.dumps import Dump
from envcheck._sources.logs.search import Block, Pattern, read_blocks

COLLECT_ENV = """PyTorch version: 2.3.1+cu121
CUDA used to build PyTorch: 12.1
OS: Ubuntu 22.04.4 LTS (x86_64)
Libc version: glibc-2.35
Python version: 3.11.9 (main) [GCC 11.4.0] (64-bit runtime)
GPU models and configuration: GPU 0: Tesla T4
Nvidia driver version: 535.104.05
[pip3] numpy==1.26.4
[pip3] torch==2.3.1
[conda] numpy                     1.24.0          py311h08b1b3b_0
"""
OLD_COLLECT_ENV = """PyTorch version: 1.0.1
CUDA used to build PyTorch: 9.0.176
OS: Ubuntu 16.04.5 LTS
Python version: 3.6
GPU 0: Tesla T4
Nvidia driver version: 410.79
[pip] numpy (1.15.4)
"""
VLLM = """OS                           : Ubuntu 24.04.1 LTS (x86_64)
PyTorch version              : 2.7.0+cu126
CUDA used to build PyTorch   : 12.6
Python version               : 3.12.3 (main) [GCC 13.3.0] (64-bit runtime)
GPU models and configuration : GPU 0: Tesla T4
vLLM Version                 : 0.9.1
"""
DETECTRON2 = """sys.platform            linux
Python                  3.8.5 (default) [GCC 7.3.0]
detectron2              0.3 @/v/site-packages/detectron2
detectron2 arch flags   6.0, 7.5
PyTorch                 1.7.1 @/v/site-packages/torch
GPU 0,1                 Tesla T4 (arch=7.5)
  - CUDA Runtime 10.2
"""
MMCV = """sys.platform: linux
Python: 3.8.13 (default) [GCC 7.5.0]
GPU 0,1,2,3: Tesla T4
PyTorch: 1.10.0
  - CUDA Runtime 11.3
TorchVision: 0.11.1
MMCV: 1.6.0
"""
NVIDIA_SMI = """| NVIDIA-SMI 550.54.15      Driver Version: 550.54.15      CUDA Version: 12.4     |
|=========================================+========================+======================|
|   0  Tesla T4                       Off |   00000000:00:04.0 Off |                    0 |
|   1  NVIDIA GeForce ...             On  |   00000000:00:05.0 Off |                  N/A |
"""
DUMPS = [COLLECT_ENV, OLD_COLLECT_ENV, VLLM, DETECTRON2, MMCV, NVIDIA_SMI]
LISTS = {
    "pip list": "{0:<30} {1}",
    "pip list, old": "{0} ({1})",
    "pip list, editable": "{0:<30} {1:<20} /home/u/src",
    "pip list, JSON": '{{"name": "{0}", "version": "{1}"}},',
    "pip freeze": "{0}=={1}",
    "pip freeze, wheel": "{0} @ file:///w/{2}-{1}-cp311-cp311-linux_x86_64.whl",
    "pip show": "Name: {0}\nVersion: {1}\n---",
    "uv": " + {0}=={1}",
    "conda list": "{0:<30} {1:<20} py311h06a4308_0    conda-forge",
    "conda export": "  - {0}={1}=py311h06a4308_0",
    "Markdown table": "| {0} | {1} |",
}
DRESSES = [
    "{}",
    "> {}",
    "    {}  ",
    "2025-03-01T10:20:30.1234567Z {}",
    "test\tRun tests\t2025-03-01T10:20:30.1234567Z {}",
    "\x1b[1;31m{}\x1b[0m",
    "#12 3.456 {}",
    "[rank3]: {}",
    "worker-1  | {}",
    "(Worker pid=77) ERROR 03-01 10:20:30 [core.py:9] {}",
]


def facts(text, encoding="utf-8"):
    dump = Dump()
    for block in read_blocks(io.BytesIO(text.encode(encoding))):
        dump.read(block)
    return dump.snapshot()


def versions(snapshot):
    return {package.name: package.version for package in snapshot.packages}


def explained(data):
    return explain(io.BytesIO(data), Request.of({}))


@pytest.mark.parametrize(
    ("text", "packages", "cuda", "python", "driver"),
    [
        (COLLECT_ENV, {"torch": "2.3.1+cu121", "numpy": "1.26.4"}, "12.1", "3.11.9", "535.104.05"),
        (OLD_COLLECT_ENV, {"torch": "1.0.1", "numpy": "1.15.4"}, "9.0", "3.6", "410.79"),
        (VLLM, {"torch": "2.7.0+cu126", "vllm": "0.9.1"}, "12.6", "3.12.3", None),
        (DETECTRON2, {"torch": "1.7.1", "detectron2": "0.3"}, "10.2", "3.8.5", None),
        (MMCV, {"torch": "1.10.0", "torchvision": "0.11.1", "mmcv": "1.6.0"}, "11.3", "3.8.13", None),
    ],
)
def test_collect_env_and_its_relatives(text, packages, cuda, python, driver):
    snapshot = facts(text)
    assert versions(snapshot) == packages
    assert (snapshot.by_name["torch"].cuda, snapshot.python.version, snapshot.driver.version) == (cuda, python, driver)
    assert [card.capability for card in snapshot.gpu] == ["7.5"]
    assert snapshot.os.name == "linux"
    assert not snapshot.all_packages


def test_nvidia_smi_does_not_guess_a_card_from_a_cut_name():
    snapshot = facts(NVIDIA_SMI)
    assert (snapshot.driver.version, snapshot.driver.cuda) == ("550.54.15", "12.4")
    assert [card.name for card in snapshot.gpu] == ["Tesla T4"]


def test_two_environments_in_one_text_leave_the_version_unknown():
    assert versions(facts("works:\ntorch==2.1.0\nfails:\ntorch==2.2.0\n")) == {"torch": None}


def test_training_output_is_no_package_list():
    assert not facts("loss: 0.25\nepoch 3.0 done\nlr=0.001\naccuracy 0.9\n").packages


@pytest.mark.parametrize("row", LISTS.values(), ids=LISTS)
def test_any_package_list_is_read_exactly(row):
    rng = random.Random(row)
    for _ in range(10):
        names = {"-".join("".join(rng.choices("abcdxyz", k=5)) for _ in range(rng.randint(1, 3))) for _ in range(20)}
        suffixes = ["", "", ".post1", "rc2", ".dev20250101", "+cu121", "+cpu"]
        wanted = {
            name: ".".join(str(rng.randrange(30)) for _ in range(3)) + rng.choice(suffixes) for name in sorted(names)
        }
        text = "\n".join(row.format(name, version, name.replace("-", "_")) for name, version in wanted.items())
        assert versions(facts(text)) == wanted


def dressed(text, rng):
    dress, end = rng.choice(DRESSES), rng.choice(["\n", "\r\n", "\r", "\n\n"])
    return end.join(["### My problem", "```text", *map(dress.format, text.splitlines()), "```"])


@pytest.mark.parametrize("seed", range(30))
def test_dress_encoding_and_chunk_size_change_no_fact(seed, monkeypatch):
    rng = random.Random(seed)
    text = rng.choice(DUMPS)
    plain = facts(text)
    monkeypatch.setattr(search, "CHUNK", rng.randrange(400, 900))
    assert facts(dressed(text, rng), rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])) == plain


def test_dress_and_place_change_no_diagnosis(monkeypatch):
    rng = random.Random(0)
    monkeypatch.setattr(search, "CHUNK", 1000)
    for symptom in rng.sample(load_symptoms(), 40):
        filler = "step done\n" * rng.randrange(100)
        plain, pasted = symptom.example, filler + dressed(symptom.example, rng)
        expected, found = ([(f.rule, f.message) for f in explained(text.encode()).findings] for text in (plain, pasted))
        assert found == expected, pasted


@pytest.mark.parametrize("seed", range(3))
def test_no_pattern_needs_a_word_that_a_match_can_lack(seed):
    rng = random.Random(seed)

    def source(depth):
        def part():
            if depth and rng.random() < 0.4:
                return f"{rng.choice(['(', '(?:', '(?!', '(?='])}{source(depth - 1)})"
            return rng.choice(["abc", "bcd", "cab", " ", r"\(", "[|)]", "é"])

        parts = ([part() + rng.choice(["", "", "?", "{0,2}"]) for _ in range(2)] for _ in range(rng.randint(1, 2)))
        return "|".join(map("".join, parts)).replace(" ?", " ").replace(" {0,2}", " ")

    for _ in range(150):
        pattern = Pattern(source(2))
        for _ in range(10):
            text = "".join(rng.choices(["abc", "BCD", "ab", "ca", " ", "(", "é"], k=4))
            wanted = [match.span() for match in pattern.regex.finditer(text) if match.end()]
            assert [match.span() for match in pattern.find(Block(text))] == wanted, (pattern.source, text)


def test_skipping_a_block_by_its_words_loses_no_match():
    texts = [*DUMPS, *(symptom.example for symptom in load_symptoms())]
    for pattern in (Pattern(source) for symptom in load_symptoms() for source in symptom.patterns):
        for text in texts:
            assert any(pattern.find(Block(text))) == bool(pattern.regex.search(text)), pattern.source


@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_gives_a_report_or_a_clear_error(seed):
    rng = random.Random(seed)
    texts = [*DUMPS, *(symptom.example for symptom in load_symptoms())]
    for _ in range(50):
        data = bytearray("\n".join(rng.sample(texts, 4)).encode())
        for _ in range(rng.randrange(8)):
            start = rng.randrange(len(data) + 1)
            insert = rng.choice(
                [b"", b"9" * 50, b"\x1b]0;x\x07", bytes([rng.randrange(256)]), data[start : start + 9] * 9]
            )
            data[start : start + rng.randrange(12)] = insert
        try:
            report = explained(bytes(data))
        except InputError:
            continue
        assert "\x1b" not in report.render("text")


@pytest.mark.parametrize("filler", [b"step 1: loss 0.25, no error so far\n", b"x"], ids=["lines", "one line"])
def test_memory_does_not_grow_with_the_log(filler, monkeypatch):
    monkeypatch.setattr(search, "CHUNK", 1 << 13)

    def peak(size):
        stream = io.BytesIO(filler * (size // len(filler)) + b" Illegal instruction")
        tracemalloc.start()
        try:
            assert [error.rule for error in explain(stream, Request.of({})).errors] == ["cpu-level"]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)  # Loads the tables.
    assert peak(1 << 18) < peak(1 << 15) + (1 << 16)


def test_an_editable_install_in_a_pasted_list_is_not_sent_to_the_public_index(tmp_path):
    rows = ["numpy    2.1.0    /venv/lib/python3.11/site-packages", "pandas   2.0.3    /src/pandas"]
    (log := tmp_path / "list.txt").write_text("\n".join(["Package  Version  Location", *rows]))
    output = cli("explain", log).stdout
    assert "from /src/pandas, not from the public index" in output and "install 'numpy<" in output
