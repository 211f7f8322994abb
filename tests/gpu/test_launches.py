"""Verdicts against real kernel launches on the first card."""

import shutil

import pytest
from gpu_support import found, needs_nvcc, nvcc
from support import run

pytestmark = [pytest.mark.gpu, needs_nvcc]

SOURCE = """
__global__ void kernel() {}
extern "C" int launch() {
    kernel<<<1, 1>>>();
    cudaError_t error = cudaGetLastError();
    return error ? error : cudaDeviceSynchronize();
}
"""


@pytest.fixture(scope="module")
def first_card():
    done = shutil.which("nvidia-smi") and run("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader")
    if not done or done.returncode or not done.stdout.startswith("GPU-"):
        pytest.skip("there is no NVIDIA card")
    return done.stdout.split()[0]


@pytest.mark.parametrize(
    "code",
    ["sm_75", "sm_80", "sm_86", "sm_90", "sm_90a", "sm_100f", "sm_120", "compute_75", "compute_90a", "compute_120"],
)
def test_the_verdict_is_what_a_launch_does(first_card, env, tmp_path, monkeypatch, code):
    number = code.partition("_")[2]
    if f"sm_{number}" not in run("nvcc", "--help").stdout:
        pytest.skip(f"this nvcc does not know {code}")
    (tmp_path / "kernel.cu").write_text(SOURCE)
    (env.site / "ops").mkdir()
    library = env.site / "ops/libops.so"
    nvcc(
        "-shared",
        "-Xcompiler=-fPIC",
        f"-gencode=arch=compute_{number},code={code}",
        tmp_path / "kernel.cu",
        "-o",
        library,
    )
    env.install("ops", files={"ops/__init__.py": "", library: None}, requires=["torch"])
    env.install("torch")
    launch = f"import ctypes; print(ctypes.CDLL({str(library)!r}).launch())"
    for visible, no_jit in [(first_card, "0"), (first_card, "1"), ("", "0"), ("0,0", "0")]:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        monkeypatch.setenv("CUDA_DISABLE_PTX_JIT", no_jit)
        status, report = run(env.python, "-c", launch, env={"CUDA_CACHE_DISABLE": 1}), env.check(require="cuda")
        assert report.ok == (status.stdout.strip() == "0"), (visible, no_jit, status, found(report))
