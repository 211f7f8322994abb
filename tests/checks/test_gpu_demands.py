"""What a program asks of the hardware, against a target's cards. tests/gpu has the same for a real torch and card."""

import os
import shutil
import sys

import pytest
from gpu_programs import HEAD, with_torch
from gpu_support import found, target
from support import ROOT, Environment, run

import envcheck
from envcheck._snapshot import Coverage, Demand, Gpu, Location, Model, Package, Snapshot

CHOICE = "'cuda' if torch.cuda.is_available() else 'cpu'"


@pytest.mark.parametrize(
    "use",
    [
        "net.cuda()",
        "net.to('cuda')",
        "Whole().cuda()",
        "data.cuda().sum()",
        "data.to(device='cuda:0').sum()",
        "data.to(0).sum()",
        "net.to(torch.device('cuda'))",
        "net.to(f'cuda:{data}')",
        "torch.ones(1, device='cuda')",
    ],
)
def test_a_certain_use_requires_the_gpu(check, use):
    use = f"class Whole(torch.nn.Module):\n    def __init__(self):\n        self.part = net\n{use}.forward(data)"
    assert found(check(use, "8.0")) == []
    assert found(check(use)) == [("no-gpu", "error")]
    assert found(check(use, "12.0")) == [("gpu-architecture", "error")]
    assert found(check(use, "8.0", build="cpu")) == [("cpu-only-build", "error")]


@pytest.mark.parametrize(
    "use",
    [
        f"net.to({CHOICE})",
        f"net.to(torch.device({CHOICE}))",
        "if torch.cuda.is_available():\n    net.cuda()",
        "try:\n    net.cuda()\nexcept RuntimeError:\n    pass",
        "if not torch.cuda.is_available():\n    sys.exit()\nnet.cuda()",
        "torch.Tensor.cuda = lambda it: it\ndata.cuda()",
        "for each in [torch.Tensor]:\n    setattr(each, 'cuda', print)\ndata.cuda()",
        "from unittest import mock\nmock.patch('torch.Tensor.cuda').start()\ndata.cuda()",
        "try:\n    data.cuda()\nexcept RuntimeError:\n    sys.exit()\nnet.cuda()",
        "loss = data.cuda()\nloss(data)",
        "class Loss(torch.nn.Module):\n    def __init__(self):\n        self.part = torch.nn.Identity()\nLoss().cuda()",
    ],
)
def test_a_use_that_can_fall_back_is_a_warning_where_there_is_a_card(check, use):
    assert found(check(use)) == []
    assert found(check(use, "8.0", build="cpu")) == [("cpu-only-build", "warning")]


@pytest.mark.parametrize(
    "source",
    [
        "net.to('cpu')",
        "torch.device('cuda:7')",
        "def move(to='cuda'):\n    net.to(to)\nmove.__defaults__ = ('cpu',)\nmove()",
        "def unused():\n    net.cuda()",
        "class Own:\n    def cuda(self): ...\nOwn().cuda()",
        "torch._scaled_mm(data, data)",
    ],
)
@pytest.mark.parametrize("cards", [(), ("12.0",), ("7.0",)])
def test_a_program_that_stays_on_the_cpu_gets_no_finding(check, source, cards):
    assert found(check(source, *cards)) == []


@pytest.mark.parametrize(
    ("then", "severity"),
    [
        ("", "warning"),
        ("print(it.cpu(), it.size(), net)", "warning"),
        ("try:\n    it + 1\nexcept RuntimeError:\n    pass\nit + 1", "warning"),
        ("if data():\n    net.forward(it)", "warning"),
        ("torch.nn.Identity()(it)\nnet.forward('text', device='cpu')", "warning"),
        ("it.is_contiguous()\ndata.put(it)", "warning"),
        ("1 + it", "error"),
        ("data.softmax(it)", "error"),
        ("for each in data():\n    net.forward(each)", "error"),
        (
            "class Holder:\n    def run(self):\n        self.part.forward()\nh = Holder()\nh.part = net\nh.run()",
            "error",
        ),
    ],
)
def test_a_copy_needs_a_card_but_only_to_compute_there_needs_code_for_it(check, then, severity):
    source = f"it = data.cuda()\nnet.cuda()\n{then}"
    assert found(check(source)) == [("no-gpu", "error")]
    assert found(check(source, "12.0")) == [("gpu-architecture", severity)]


@pytest.mark.parametrize(
    ("choice", "use", "findings"),
    [
        ("1", "net.cuda()", []),
        ("1", "net.to('cuda:1')", [("no-gpu", "error")]),
        ("2", "net.cuda()", [("gpu-hidden", "error")]),
        ("2", "assert torch.cuda.is_available()", [("gpu-hidden", "error")]),
        ("", f"net.to({CHOICE})", []),
        ("0", "net.cuda().forward()", [("gpu-architecture", "error")]),
        ("1", "net.cuda().forward()", []),
    ],
)
def test_a_programs_own_choice_of_cards_holds_if_it_comes_before_cuda_may_start(check, choice, use, findings):
    choose = f"import os\nos.environ['CUDA_VISIBLE_DEVICES'] = {choice!r}\n"
    report = check(use, "12.0", "8.0", before=choose)
    assert [each for each in found(report) if each != ("gpu-architecture", "warning")] == findings
    assert all("program gives" in each.fixes[0].summary for each in report.errors if each.rule == "gpu-hidden")
    assert found(check(choose + use, "12.0", "8.0")) == found(report)
    assert check(f"import speech\n{choose}{use}", "12.0", "8.0").ok
    assert check(f"torch.cuda.is_available()\n{choose}{use}", "12.0", "8.0").ok
    assert check(use, target="a100", before=choose).ok


@pytest.mark.parametrize(("operand", "severity"), [("x.view(2)", "error"), ("x.cpu()", "warning")])
def test_a_module_on_a_card_computes_there(check, operand, severity):
    source = f"class Part(Net):\n    def forward(self, x):\n        torch._scaled_mm({operand}, data)\n"
    assert found(check(f"{source}Part().cuda().forward(data)", "8.0")) == [("gpu-feature", severity)]


@pytest.mark.parametrize(
    ("then", "severity"),
    [
        ("data.scaled_dot_product_attention(it)", "error"),
        ("Part().forward(it)", "error"),
        ("net(it)\ndata.scaled_dot_product_attention(it)", "warning"),
    ],
)
def test_a_choice_of_attention_kernels_fails_only_at_a_call_of_attention(check, then, severity):
    part = "class Part(Net):\n    def forward(self, x):\n        x.size()\n        data.scaled_dot_product_attention(x)"
    choice = "torch.backends.cuda.sdp_kernel(enable_math=False, enable_mem_efficient=False, enable_cudnn=False)"
    source = f"{part}\nnet.cuda()\nit, part = data.cuda(), Part()\n{choice}\n{then.replace('Part()', 'part')}"
    assert found(check(source, "7.5")) == [("gpu-feature", severity)]


def test_a_rocm_build_is_not_judged_by_nvidias_cards():
    place = Location("app.py", 3)
    snapshot = Snapshot(
        script="app.py",
        gpu=(Gpu("Tesla T4", "7.5", memory=16 << 30), Gpu(gfx="gfx90a"), Gpu(gfx="gfx90a")),
        packages=(Package("torch", "2.8.0+rocm6.4", variant="rocm", rocm="6.4"),),
        coverage=Coverage(demands=(Demand("torch", "cuda:1", place),)),
        models=(Model("model", "folder", 30 << 30, card=0, loaded_at=place),),
    )
    assert not envcheck.check(snapshot=snapshot).errors


def test_a_program_may_hide_the_card_from_the_process_alone(check):
    assert check(f"os.putenv('CUDA_VISIBLE_DEVICES', '-1')\nnet.to({CHOICE}).forward()", "12.0").ok


def test_a_pipeline_takes_its_card_if_torch_finds_one(tmp_path):
    env = with_torch(tmp_path, "12.4")
    env.install("transformers", "4.57.1", {"transformers/__init__.py": "import torch\ndef pipeline(task, device): ..."})
    (script := tmp_path / "app.py").write_text("import transformers\ntransformers.pipeline('task', device=0)('text')")
    for cards, findings in [((), []), (("8.0",), []), (("12.0",), [("gpu-architecture", "error")])]:
        assert found(env.check(script=script, target=target(tmp_path, *cards), ignore="cuda-compiler")) == findings


@pytest.mark.parametrize(
    ("device", "refused_on"), [("cpu", ["", "6.1", "7.5"]), ("auto", ["", "6.1"]), ("cuda", ["6.1"])]
)
def test_ctranslate2_has_float16_only_on_a_card_with_tensor_cores(tmp_path, device, refused_on):
    env = Environment(tmp_path / "env")
    env.install("ctranslate2", "4.6.0", {"ctranslate2/__init__.py": "class Translator: ..."})
    (script := tmp_path / "app.py").write_text(
        f"import ctranslate2\nctranslate2.Translator('net', device={device!r}, compute_type='float16')"
    )
    reports = {card: env.check(script=script, target=target(tmp_path, *card.split())) for card in ("", "6.1", "7.5")}
    assert [card for card, report in reports.items() if ("gpu-feature", "error") in found(report)] == refused_on


def test_the_finding_gives_the_line_and_the_way_to_judge_another_machine(check):
    (error,) = check("net.cuda()").errors
    assert error.message.startswith("app.py uses the GPU") and error.location.line == 4
    assert "--target" in error.fixes[-1].summary


def test_a_requirement_and_a_use_are_one_finding(check):
    assert found(check("net.cuda().forward()", "12.0", require="cuda")) == [("gpu-architecture", "error")]


def test_the_program_may_keep_to_the_card_that_works(check):
    assert found(check("net.cuda().forward()", "8.0", "12.0")) == [("gpu-architecture", "warning")]


def test_the_arguments_choose_the_device(check):
    source = "import argparse\nit = argparse.ArgumentParser()\nit.add_argument('--on', default='cuda')\n"
    source += "net.to(it.parse_args().on)"
    assert found(check(source)) == [("no-gpu", "warning")]
    assert found(check(source, args=[])) == [("no-gpu", "error")]
    assert found(check(source, args=["--on", "cpu"])) == []


def test_a_cards_index_must_be_visible(check):
    assert found(check("net.to('cuda:1')", "8.0")) == [("no-gpu", "error")]
    assert found(check("net.to('cuda:1')", "8.0", "8.0")) == []
    assert not check("net.to('cuda:1')", target="a100").errors


def test_a_program_may_show_the_cards_itself(check, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert found(check("net.cuda()", "8.0")) == [("gpu-hidden", "error")]
    assert found(check("os.environ['CUDA_VISIBLE_DEVICES'] = '0'\nnet.cuda()", "8.0")) == []


@pytest.mark.parametrize(
    ("source", "old"),
    [
        ("torch._scaled_mm(data.cuda(), data)", "8.6"),
        ("torch.compile(net)(data)", "6.1"),
        ("@torch.compile\ndef run(x): ...\nrun(data.cuda())", "6.1"),
    ],
)
def test_a_feature_needs_its_capability(check, source, old):
    assert found(check(f"net.cuda()\n{source}", old)) == [("gpu-feature", "error")]
    assert found(check(f"net.cuda()\n{source}", "8.9")) == []


@pytest.mark.parametrize(
    "source",
    [
        "torch.compile(net)",
        "torch.compile(net, backend='eager')(data)",
        "torch.compile(net, disable=True)(data)",
        "torch.compile(net).generate(data)",
        "os.environ['TORCHDYNAMO_DISABLE'] = '1'\ntorch.compile(net)(data)",
    ],
)
def test_nothing_is_compiled_until_the_default_back_end_is_called(check, source):
    assert found(check(f"net.cuda()\n{source}", "6.1")) == []


def test_a_function_of_other_data_may_be_compiled_for_the_cpu(check):
    assert found(check("net.cuda()\ntorch.compile(len)(data)", "6.1")) == [("gpu-feature", "warning")]


@pytest.mark.parametrize(
    ("programs", "on_cpu", "on_card"), [((), "C++", "C"), (("gcc",), "C++", None), (("gcc", "g++"), None, None)]
)
def test_to_compile_takes_the_compiler_for_that_device(check, tmp_path, monkeypatch, programs, on_cpu, on_card):
    for name in programs:
        (tmp_path / name).symlink_to(shutil.which(name))
    for name in ("CC", "CXX", "TRITON_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    for name in ("PATH", "HOME", "CPATH"):
        monkeypatch.setenv(name, str(tmp_path))
    for report, lacking in [
        (check("torch.compile(net)(data)"), on_cpu),
        (check("torch.compile(net.cuda())(data)", "8.0"), on_card),
    ]:
        assert [each.message.rpartition("there is no ")[2] for each in report.errors] == [f"{lacking} compiler"] * bool(
            lacking
        )
    assert check("torch.compile(net.cuda())(data)", target="a100").ok


def test_to_ask_for_a_cards_name_needs_a_card_but_no_code_for_it(check):
    assert found(check("torch.cuda.get_device_name(0)")) == [("no-gpu", "error")]
    assert found(check("torch.cuda.get_device_name(0)", "12.0")) == []


@pytest.mark.parametrize(
    "source",
    [
        "os.environ['CUDA_VISIBLE_DEVICES'] = data()\nfor at in range(torch.cuda.device_count()):\n    net.to(at)",
        "try:\n    torch.cuda.get_device_properties(0)\nexcept OSError:\n    pass\nelse:\n    import absent",
        "for name in ('cuda', 'pin_memory'):\n    setattr(torch.Tensor, name, print)\ndata.cuda()",
        "from unittest import mock\nmock.patch.object(torch.Tensor, 'cuda').start()\ndata.cuda()",
        "class Options:\n    def __setattr__(self, name, _):\n        vars(self)[name] = 'cpu'\n"
        "options = Options()\noptions.device = 'cuda'\ndata.to(options.device)",
        "os.environ['CXX'] = data()\nos.environ['PATH'] = ''\ntorch.compile(net)(data)",
    ],
)
def test_a_program_that_allows_for_a_machine_without_a_gpu_is_not_stopped(check, source):
    assert check(source).ok


def test_a_feature_that_the_cpu_has_too_is_certain_only_for_operands_on_a_card(check):
    assert found(check("net.cuda()\ntorch._scaled_mm(data, data)", "8.0")) == [("gpu-feature", "warning")]


def test_another_system_does_not_share_this_ones_lack_of_a_gpu(check, monkeypatch):
    assert check("net.cuda()", target="linux").ok
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert check("net.cuda()", target="rtx-3090").ok


def test_a_librarys_use_is_reported_at_the_programs_line(check):
    (error,) = check("import speech\nspeech.load('cuda')").errors
    assert (error.rule, error.location.line) == ("no-gpu", 5)
    assert found(check("import speech\nspeech.load()")) == []
    assert found(check("import speech\nspeech.load().forward()", "12.0")) == [("gpu-architecture", "error")]
    assert found(check("import speech\nspeech.load()", "8.0", build="cpu")) == [("cpu-only-build", "warning")]
    assert found(check("import speech\nspeech.probe()", "8.0", build="cpu")) == []


def test_only_macos_has_mps(check):
    assert found(check("net.to('mps')", "8.0")) == [("no-gpu", "error")]


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="there is a card")
@pytest.mark.parametrize(("ones", "is_stopped"), [("raise RuntimeError", True), ("return Tensor()", False)])
def test_the_guard_asks_the_framework_before_it_stops_a_program(tmp_path, ones, is_stopped):
    env = with_torch(tmp_path, None)
    with (env.site / "torch/__init__.py").open("a") as file:
        file.write(f"\nTensor.sum = Tensor.item = lambda it: it\ndef ones(*_, **__):\n    {ones}")
    head = f"import sys; sys.path[1:1] = {[str(ROOT), str(env.site)]}; import envcheck; envcheck.assert_ok()\n"
    (script := tmp_path / "app.py").write_text(f"{head}{HEAD}net.to(sys.argv[1])")
    assert run(sys.executable, script, "cpu").returncode == 0
    assert ("app.py uses the GPU" in run(sys.executable, script, "cuda").stderr) == is_stopped


def test_the_guard_heeds_a_choice_of_cards_that_comes_after_it(tmp_path):
    env, two_cards = with_torch(tmp_path, "12.4"), str(target(tmp_path, "8.0", "8.0"))
    with (env.site / "torch/__init__.py").open("a") as file:
        file.write("\ndef ones(*_, **__):\n    raise RuntimeError")
    head = f"import os, sys; sys.path[1:1] = {[str(ROOT), str(env.site)]}; import envcheck\n"
    for choice, is_stopped in [("0,1", False), ("1", True)]:
        body = f"envcheck.assert_ok(target={two_cards!r})\nos.environ['CUDA_VISIBLE_DEVICES'] = {choice!r}\n"
        (script := tmp_path / "app.py").write_text(f"{head}{body}{HEAD}net.to('cuda:1')")
        assert ("[no-gpu]" in run(sys.executable, script).stderr) == is_stopped
