"""What a program asks of the hardware, against a target's cards. tests/gpu has the same for a real torch and card."""

import os
import sys

import pytest
from gpu_support import container, found, install_build, target
from support import ROOT, Environment, run

TORCH = {
    "torch/__init__.py": "from torch import cuda, nn\nclass Tensor: ...",
    "torch/cuda.py": "import os\ndef is_available():\n    return os.getpid() > 1\ndef set_device(index): ...",
    "torch/nn/__init__.py": "from .modules.linear import *\nfrom .modules.module import Module",
    "torch/nn/modules/__init__.py": "",
    "torch/nn/modules/linear.py": "from .module import Module\nclass Identity(Module): ...\nclass Linear(Module): ...",
    "torch/nn/modules/module.py": "class Module:\n    def cuda(self): return self\n    def to(self, _): return self",
}
MAKERS = "\ncompile, device, ones, _scaled_mm = eval('[print] * 4')"
HEAD = "import os, sys, torch\nclass Net(torch.nn.Linear): ...\nnet, data = Net(), eval('input')\n"
CHOICE = "'cuda' if torch.cuda.is_available() else 'cpu'"


def with_torch(folder, cuda):
    env = Environment(folder / "env")
    files = {**TORCH, "torch/version.py": f"cuda = {cuda!r}\n"}
    files["torch/__init__.py"] += MAKERS
    if cuda:
        install_build(env, "torch", container("sm_60 sm_70 sm_80 sm_90"), "2.5.1", "12", files)
    else:
        env.install("torch", "2.5.1", files=files)
    return env


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return {name: with_torch(tmp_path_factory.mktemp(name), cuda) for name, cuda in (("cuda", "12.4"), ("cpu", None))}


@pytest.fixture
def check(builds, tmp_path):
    def check(source, *cards, build="cuda", **arguments):
        (script := tmp_path / "app.py").write_text(HEAD + source)
        return builds[build].check(
            script=script, ignore="cuda-compiler", **{"target": target(tmp_path, *cards), **arguments}
        )

    return check


@pytest.mark.parametrize(
    "use",
    [
        "net.cuda()",
        "net.to('cuda')",
        "class Whole(torch.nn.Module):\n    def __init__(self):\n        self.part = net\nWhole().cuda()",
        "data.cuda()",
        "data.to(device='cuda:0')",
        "data.to(0)",
        "net.to(torch.device('cuda'))",
        "net.to(f'cuda:{data}')",
        "torch.ones(1, device='cuda')",
    ],
)
def test_a_certain_use_requires_the_gpu(check, use):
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
        "if not torch.cuda.is_available():\n    torch.cuda.set_device = print\ntorch.cuda.set_device(0)",
        "try:\n    data.cuda()\nexcept RuntimeError:\n    sys.exit()\nnet.cuda()",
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


def test_the_finding_gives_the_line_and_the_way_to_judge_another_machine(check):
    (error,) = check("net.cuda()").errors
    assert error.message.startswith("app.py uses the GPU") and error.location.line == 4
    assert "--target" in error.fixes[-1].summary


def test_a_requirement_and_a_use_are_one_finding(check):
    assert found(check("net.cuda()", "12.0", require="cuda")) == [("gpu-architecture", "error")]


def test_the_program_may_keep_to_the_card_that_works(check):
    assert found(check("net.cuda()", "8.0", "12.0")) == [("gpu-architecture", "warning")]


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
    ("source", "old", "severity"),
    [("torch._scaled_mm(data, data)", "8.6", "error"), ("torch.compile(net)", "6.1", "warning")],
)
def test_a_feature_needs_its_capability(check, source, old, severity):
    assert found(check(f"net.cuda()\n{source}", old)) == [("gpu-feature", severity)]
    assert found(check(f"net.cuda()\n{source}", "8.9")) == []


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
