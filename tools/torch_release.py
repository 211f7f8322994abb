"""Adds a release of torch to the tables, from its wheels on PyPI. Usage: python tools/torch_release.py 2.17

It reads the CUDA version and the GPU code of the wheel for Linux on x86-64, and what the Windows wheel and the newest
torchvision that fits say of themselves. The builds on PyTorch's own index are not read. Needs uv, and 2 GB of disk.
"""

import datetime
import re
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

from envcheck._formats.binary import BinaryFile
from envcheck._formats.elf import read_sections
from envcheck._formats.fatbin import read_containers

TABLES = Path(__file__).parent.parent / "constraints/tables"


def unpack(folder, platform, requirement):
    options = ["--target", folder, "--no-deps", "--python-version", "3.12", "--python-platform", platform]
    subprocess.run(["uv", "pip", "install", "--quiet", "--no-build", *options, requirement], check=True)
    return Path(folder)


def cuda_of(folder):
    found = re.search(r"^cuda\b.*= '([\d.]+)'", (folder / "torch/version.py").read_text(), re.M)
    return found and found[1]


def architectures(folder):
    with BinaryFile(str(folder / "torch/lib/libtorch_cuda.so")) as file:
        ((usual, _),) = read_containers(file, read_sections(file)).most_common(1)
    return [int(target[3:]) for target in usual.targets if re.fullmatch(r"sm_\d+", target)]


def torchvision_row(folder, series):
    command = ["uv", "pip", "compile", "-", "--quiet", "--python-version", "3.12", "--no-header", "--no-annotate"]
    pins = subprocess.run(command, input=f"torch=={series}.*\ntorchvision", capture_output=True, text=True, check=True)
    pin = re.search(r"^torchvision==(\d+\.\d+).*", pins.stdout, re.M)
    (wheel,) = distributions(path=[str(unpack(folder, "x86_64-manylinux_2_28", pin[0]))])
    wanted = next(line for line in wheel.requires if re.match(r"torch\b", line))
    lowest = re.search(r"([=>]=) ?(\d+\.\d+)", wanted)
    return pin[1], f">={lowest[2]}" if lowest[1] == ">=" else f"=={lowest[2]}.*"


def edit(name, pattern, replacement):
    text, count = re.subn(pattern, replacement, (TABLES / name).read_text(), count=1)
    assert count, f"{name} has no {pattern}"
    (TABLES / name).write_text(re.sub(r"dated = .*", f"dated = {datetime.date.today()}", text, count=1))


def main(series):
    major, minor = map(int, series.split("."))
    with tempfile.TemporaryDirectory() as folder:
        linux = unpack(f"{folder}/linux", "x86_64-manylinux_2_28", f"torch=={series}.*")
        cuda, targets = cuda_of(linux), architectures(linux)
        on_windows = cuda_of(unpack(f"{folder}/windows", "windows", f"torch=={series}.*"))
        vision, needs = torchvision_row(f"{folder}/vision", series)
    release = f'  {{ package = "torch", version = "{series}", default = "{cuda}", others = [] }},\n'
    compiled = f'  {{ package = "torch", versions = "=={series}.*", cuda = "=={cuda}", sm = {targets} }},\n'
    edit("gpu_releases.toml", r"(?<=\nrelease = \[\n)", release)
    edit("gpu_releases.toml", r"(?<=\ncompiled = \[\n)", compiled)
    if not on_windows:
        edit("locks.toml", r'windows = "<[\d.]+"', f'windows = "<{major}.{minor + 1}"')
    if f'"=={vision}.*"' not in (TABLES / "pairings.toml").read_text():
        edit("pairings.toml", r'(?=\n\[\[companion\]\]\nname = "torchaudio")', f'"=={vision}.*" = "{needs}"\n')


if __name__ == "__main__":
    main(sys.argv[1])
