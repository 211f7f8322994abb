"""What a program is told of the hardware, and what follows. tests/gpu has the same for a real torch and card."""

import pytest
from gpu_programs import HEAD
from gpu_support import found, target

import envcheck

NO_GPU, REFUSED = [("no-gpu", "error")], [("gpu-feature", "error")]


@pytest.mark.parametrize(
    "source",
    [
        "assert torch.cuda.is_available()",
        "if not torch.cuda.is_available():\n    raise RuntimeError",
        "if not torch.cuda.is_available():\n    print('sorry')\n    sys.exit(1)",
        "device = 'cuda' if torch.cuda.is_available() else 'cpu'\nif device != 'cuda':\n    sys.exit('sorry')",
        "def pick():\n    if torch.cuda.is_available():\n        return 'cuda'\n    raise SystemExit(2)\npick()",
        "def need(it):\n    if not it:\n        raise OSError('no GPU')\nneed(torch.cuda.is_available())",
        "class App:\n    def __init__(self):\n        self.n = torch.cuda.device_count()\nassert App().n",
        "if torch.cuda.is_available():\n    ...\nelif torch.backends.mps.is_available():\n    ...\nelse:\n    exit(1)",
    ],
)
def test_a_program_that_insists_on_a_gpu_needs_one_that_works(check, source):
    assert found(check(source, "8.0")) == []
    assert found(check(source)) == found(check(source, build="cpu")) == NO_GPU
    assert found(check(source, "8.0", build="cpu")) == [("cpu-only-build", "error")]


@pytest.mark.parametrize(
    ("source", "refused", "taken"),
    [
        ("major, _ = torch.cuda.get_device_capability()\nassert major >= 8", ["7.5"], ["8.0"]),
        ("if torch.cuda.device_count() < 2:\n    raise ValueError", ["8.0"], ["8.0", "8.0"]),
        ("import speech\nspeech.quantise()", ["8.6"], ["9.0"]),
    ],
)
def test_a_refusal_names_the_card(check, source, refused, taken):
    report = check(source, *refused)
    assert found(report) == REFUSED and f"sm_{refused[0].replace('.', '')}" in report.errors[0].message
    assert report.errors[0].location.file.endswith("app.py")
    assert found(check(source, *taken)) == []


@pytest.mark.parametrize(("gigabytes", "findings"), [(16, []), (23.5, []), (40, REFUSED)])
def test_a_cards_memory_is_known_to_within_what_the_driver_keeps(check, tmp_path, gigabytes, findings):
    (rig := tmp_path / "rig.toml").write_text(f'gpu = [{{ name = "NVIDIA L4", memory = {24 << 30} }}]')
    source = f"assert torch.cuda.get_device_properties(0).total_memory / 2e9 * 2 > {gigabytes}"
    assert found(check(source, target=rig)) == findings


@pytest.mark.parametrize(
    "source",
    [
        "if not torch.cuda.is_available():\n    sys.exit(0)\nnet.cuda()",
        "try:\n    assert torch.cuda.is_available()\nexcept AssertionError:\n    pass",
        "torch.cuda.is_available = lambda: True\nassert torch.cuda.is_available()",
        "os.environ['CUDA_VISIBLE_DEVICES'] = data()\nassert torch.cuda.is_available()",
        "if not torch.cuda.is_available():\n    print('slow')\nraise NotImplementedError",
        "if torch.cuda.is_available():\n    import absent",
        "import speech\nspeech.configure()",
    ],
)
def test_what_the_answer_does_not_stop_is_no_finding(check, source):
    assert found(check(source)) == []


def test_an_answer_makes_its_branch_certain(check):
    assert found(check("if torch.cuda.is_available():\n    import absent", "8.0")) == [("missing-module", "error")]
    assert found(check("if torch.cuda.is_available():\n    net.cuda().forward()", "12.0")) == [
        ("gpu-architecture", "error")
    ]


def test_a_program_that_only_asks_has_not_fallen_back(check):
    assert found(check("print(torch.cuda.is_available())", "8.0", build="cpu")) == []


def test_what_a_target_leaves_open_is_not_answered(check):
    assert check("assert torch.cuda.device_count() > 1", target="a100").ok
    assert check("assert torch.cuda.get_device_capability(1) > (8, 0)", "7.5", "9.0").ok


def test_each_target_gives_its_own_answers(check, tmp_path):
    targets = [target(tmp_path, "7.5"), target(tmp_path, "9.0")]
    (error,) = check("assert torch.cuda.get_device_capability() > (8, 0)", target=targets).errors
    assert "sm_75" in error.message


def test_a_snapshot_keeps_this_machines_answers_to_itself(builds, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (script := tmp_path / "app.py").write_text(f"{HEAD}assert torch.cuda.is_available()\nnet.cuda().forward()")
    saved = envcheck.Snapshot.from_json(envcheck.collect(script=script, python=builds["cuda"].python).to_json())
    assert "needs the GPU" in envcheck.check(snapshot=saved).errors[0].message
    elsewhere = envcheck.check(snapshot=saved, target="a100", ignore="cuda-compiler")
    assert elsewhere.ok and "questions about the GPU" in str(elsewhere).splitlines()[-1]
    assert [each.rule for each in envcheck.check(snapshot=saved, target="b200").errors] == ["gpu-architecture"]


@pytest.mark.parametrize("provider", ["CUDAExecutionProvider", "CPUExecutionProvider"])
def test_onnxruntimes_providers_are_those_of_its_build(tmp_path, provider):
    onnxruntime = pytest.importorskip("onnxruntime")
    (script := tmp_path / "app.py").write_text(
        f"import onnxruntime as ort\nassert {provider!r} in ort.get_available_providers()"
    )
    assert envcheck.check(script=script, target="a100").ok == (provider in onnxruntime.get_available_providers())
