"""Small packages with the names and the shape of torch and its users, for programs that are judged on a target."""

from gpu_support import container, install_build
from support import Environment

PACKAGES = {
    "torch/__init__.py": """
        from torch import _C, backends, cuda, nn
        class Tensor: ...
        def compile(model=None, *, backend="inductor", disable=False): ...
        device, ones, zeros, _scaled_mm = eval("[print] * 4")
    """,
    "torch/cuda.py": """
        import os
        def is_available():
            return os.getpid() > 1
        def device_count(): ...
        def set_device(index): ...
        def get_device_properties(device): ...
        def get_device_name(device=None):
            return get_device_properties(device).name
        def get_device_capability(device=None):
            found = get_device_properties(device)
            return found.major, found.minor
    """,
    "torch/backends/__init__.py": "from . import cuda, mps",
    "torch/backends/cuda.py": "def sdp_kernel(**_): ...",
    "torch/backends/mps.py": "def is_available(): ...",
    "torch/nn/__init__.py": "from .modules.linear import *\nfrom .modules.module import Module",
    "torch/nn/modules/__init__.py": "",
    "torch/nn/modules/linear.py": "from .module import Module\nclass Identity(Module): ...\nclass Linear(Module): ...",
    "torch/nn/modules/module.py": """
        class Module:
            def cuda(self): return self
            def to(self, *_, **__): return self
            def eval(self): return self
            def half(self): return self
            def forward(self, *_, **__): ...
            def __call__(self, *given): return self.forward(*given)
    """,
}
SPEECH = """
    import torch
    def load(device=None):
        if device is None:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        return torch.nn.Linear().to(device)
    def probe():
        try:
            torch.ones(1, device="cuda")
        except RuntimeError:
            pass
    def quantise():
        if torch.cuda.get_device_capability() < (8, 9):
            raise ValueError("FP8 needs a GPU of compute capability 8.9")
    def configure():
        torch.cuda.is_available()
        raise ValueError("a state that was not worked out")
"""
HEAD = "import os, sys, torch\nclass Net(torch.nn.Linear): ...\nnet, data = Net(), eval('input')\n"


def with_torch(folder, cuda):
    env = Environment(folder / "env")
    files = {**PACKAGES, "torch/version.py": f"cuda = {cuda!r}\n"}
    if cuda:
        install_build(env, "torch", container("sm_60 sm_70 sm_80 sm_90"), "2.5.1", "12", files)
    else:
        env.install("torch", "2.5.1", files={**files, "torch/_C.py": ""})
    env.install("speech", files={"speech.py": SPEECH})
    return env
