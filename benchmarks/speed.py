"""Times envcheck on a large environment, beside pip check, uv pip check, ty and the real imports.

Usage: python benchmarks/speed.py [FOLDER]. The environment (9 GB) is made in FOLDER and kept, or else is temporary.
Needs Linux, uv and gcc. Exits with 1 if a target is missed.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from images import describe

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = """
torch==2.9.1 torchvision==0.24.1 torchaudio==2.9.1 transformers==4.57.3 accelerate==1.12.0 datasets==4.4.1
diffusers==0.35.2 timm==1.0.22 sentencepiece==0.2.1 onnx==1.19.1 onnxruntime==1.23.2 numpy==2.2.6 scipy==1.16.3
opencv-python-headless==4.12.0.88 pandas==2.3.3 scikit-learn==1.7.2 scikit-image==0.25.2 numba==0.62.1 pyarrow==22.0.0
h5py==3.15.1 jax==0.8.1 jaxlib==0.8.1 librosa==0.11.0 matplotlib==3.10.7 tensorboard==2.20.0 jupyterlab==4.5.0
ipywidgets==8.1.8 fastapi==0.124.0 uvicorn==0.38.0 pip
"""
IMPORTS = """
import accelerate, cv2, datasets, diffusers, fastapi, h5py, ipywidgets, jax, jupyterlab, librosa
import matplotlib, numba, numpy, onnx, onnxruntime, pandas, pyarrow, scipy.linalg, sentencepiece
import skimage.filters, sklearn.cluster, tensorboard, timm, torch, torchaudio, torchvision, transformers, uvicorn
"""
# The second environment has these in place of the first one's, or beside them.
OTHER_WHEELS = "requests==2.32.3 tqdm==4.66.5 simplejson==3.19.3 ujson==5.10.0"
GUARD = "import envcheck; envcheck.assert_ok()"
PROGRAM = """
import torch
from transformers import BertConfig, BertModel

model = BertModel(BertConfig(vocab_size=99, hidden_size=32, num_hidden_layers=2, num_attention_heads=2))
print(model(torch.tensor([[1, 2, 3]])).last_hidden_state.shape)
"""


def run(*command):
    """A checker's status 1 only says that it found something."""
    done = subprocess.run(command, stdout=subprocess.DEVNULL, cwd="/")
    assert done.returncode == 0 or (done.returncode == 1 and {"check", "explain"} & set(command)), command


def seconds(*command):
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def medians(rounds, **measures):
    """Taken in turn, so that a busy moment of the machine weighs on all alike."""
    samples = [[measure() for measure in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, map(statistics.median, zip(*samples))))


def command_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def peak_megabytes(*command):
    """The highest high-water mark among the process and its children."""
    process, peaks = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd="/"), {}
    while process.poll() is None:
        try:
            for pid in (process.pid, *Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()):
                # Between fork and exec, a child still shows its parent's command and memory.
                is_own = pid == process.pid or command_of(pid) != command_of(process.pid)
                status = Path(f"/proc/{pid}/status").read_text()
                if is_own:
                    peaks[pid] = int(status.partition("VmHWM:")[2].split()[0])
        except (OSError, IndexError):
            continue
        time.sleep(0.005)
    return max(peaks.values()) / 1024


def synthetic(folder, packages, libraries):
    """Packages of ten modules that each import the one before; the first few have an extension and its library."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    site = next(folder.glob("lib/*/site-packages"))
    for number in range(packages):
        name = f"package{number:04}"
        files = {f"part{part}.py": "import os\n" + "def function():\n    return 1\n" * 100 for part in range(10)}
        earlier = f"from package{number // 2:04} import part0\n" if number else ""
        files["__init__.py"] = earlier + f"from . import {', '.join(file[:-3] for file in files)}\n"
        (site / name).mkdir()
        if number < libraries:
            files["__init__.py"] += "from . import _C\n"
            compile_pair(site / name, name)
        for file, text in files.items():
            (site / name / file).write_text(text)
        info = site / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (info / "RECORD").write_text("".join(f"{name}/{path.name},,\n" for path in (site / name).iterdir()))
    return folder


def long_program(folder, modules):
    folder.mkdir()
    for number in range(modules):
        (folder / f"part{number}.py").write_text("import os\n" + "def step():\n    return os.sep\n" * 20)
    (folder / "app.py").write_text("".join(f"import part{number}\npart{number}.step()\n" for number in range(modules)))
    return folder / "app.py"


def long_log(file, megabytes):
    """The lines of a training run, and then its crash."""
    with file.open("w") as log:
        for step in range(megabytes * 12_500):
            log.write(f"2025-01-01 12:00:00 INFO trainer: step {step:08} loss 0.123456 rate 0.000100 ok\n")
        log.write("ModuleNotFoundError: No module named 'torch'\n")
    return file


def layered_image(folder, environment, count):
    """This Python in the first layer, and in each of the others one package of a synthetic environment."""
    folder.mkdir()
    python, site = os.path.realpath(sys.executable), next(environment.glob("lib/*/site-packages"))
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", python], text=True))
    standard = Path(os.__file__).parent.glob("*.py")
    layers = [folder / f"{number}.tar.gz" for number in range(count + 1)]
    files = (str(each)[1:] for each in (python, *libraries, *standard, "/etc/ld.so.cache"))
    run("tar", "-czhf", layers[0], *files)
    for number, layer in enumerate(layers[1:]):
        names = (each.name for each in site.glob(f"package{number:04}*"))
        run("tar", "-czf", layer, "-C", site, "--transform=s,^,opt/site/,", *names)
    describe(folder, layers, [python])
    return folder


def compile_pair(folder, name):
    functions = [f"{name}_{number}" for number in range(200)]
    library = "".join(f"void {function}() {{}}" for function in functions)
    extension = f"void {'(), '.join(functions)}(); void *PyInit__C[] = {{{', '.join(functions)}}};"
    flags = [f"-L{folder}", f"-l{name}", "-Wl,-rpath,$ORIGIN"]
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    for file, source, more in ((f"lib{name}.so", library, []), (f"_C{suffix}", extension, flags)):
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / file, *more]
        subprocess.run(command, input=source.encode(), check=True)


def main(scratch):
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONPATH"):
        os.environ.pop(name, None)
    cache = os.environ["ENVCHECK_CACHE"] = str(scratch / "cache")
    prefix = Path(sys.argv[1]).resolve() if sys.argv[1:] else scratch / "large"
    python = prefix / "bin/python"
    install = ["uv", "pip", "install", "--quiet", "--python", python]
    if not python.exists():
        run(sys.executable, "-m", "venv", "--without-pip", prefix)
        run(*install, "--exclude-newer", "2025-12-15", *PACKAGES.split())
    run(*install, "--reinstall-package", "envcheck-ml", ROOT)
    check = (python, "-m", "envcheck", "--python", python)

    def first(*command):
        shutil.rmtree(cache, ignore_errors=True)
        return seconds(*command)

    second = scratch / "second"
    run(sys.executable, "-m", "venv", "--without-pip", second)
    run(*install[:-1], second, "--exclude-newer", "2025-12-15", *PACKAGES.split(), *OTHER_WHEELS.split())
    run(*install[:-1], second, ROOT)
    run("uv", "venv", "--quiet", scratch / "ty")
    run(*install[:-1], scratch / "ty", "ty")
    for name, text in {"app.py": PROGRAM, "guarded.py": GUARD}.items():
        (scratch / name).write_text(text)

    def after_install(package):
        run(*install, package)
        took = seconds(*check)
        run("uv", "pip", "uninstall", "--quiet", "--python", python, package)
        return took

    def after_edit():
        with (scratch / "app.py").open("a") as program:
            program.write("print(model.config.hidden_size)\n")
        return seconds(*check, scratch / "app.py")

    # The order matters: a measure that does not empty the cache uses the one that the last has left.
    measures = {
        "the import lines": lambda: seconds(python, "-c", IMPORTS),
        "pip check": lambda: seconds(python, "-m", "pip", "check"),
        "uv pip check": lambda: seconds("uv", "pip", "check", "--quiet", "--python", python),
        "running the program": lambda: seconds(python, scratch / "app.py"),
        "ty on the program": lambda: seconds(scratch / "ty/bin/ty", "check", "--python", python, scratch / "app.py"),
        "check of the program": lambda: first(*check, scratch / "app.py"),
        "after an edit": after_edit,
        "--only numpy": lambda: first(*check, "--only", "numpy"),
        "first check": lambda: first(*check),
        "second check": lambda: seconds(*check),
        "a new mix": lambda: seconds(*check[:-1], second),
        "after a plain install": lambda: after_install("iniconfig"),
    }
    medians(1, **measures)  # Writes the bytecode, and fills the page cache.
    took = medians(3, **measures)
    run(python, scratch / "guarded.py")
    starts = {"python -c pass": ("-c", "pass"), "cached assert_ok()": (scratch / "guarded.py",)}
    took |= medians(100, **{name: lambda words=words: seconds(python, *words) for name, words in starts.items()})
    programs = {f"{size} modules": long_program(scratch / f"program{size}", size) for size in (200, 2000)}
    took |= medians(3, **{name: lambda file=file: first(*check, file) for name, file in programs.items()})
    sizes = {
        "100 packages": (100, 0),
        "1000 packages": (1000, 0),
        "20 libraries": (100, 10),
        "200 libraries": (100, 100),
    }
    folders = {name: synthetic(scratch / name, *size) for name, size in sizes.items()}
    took |= medians(3, **{name: lambda f=folder: first(*check[:-1], f) for name, folder in folders.items()})
    images = {f"{n} layers": layered_image(scratch / f"image{n}", folders["1000 packages"], n) for n in (50, 500)}
    took |= medians(3, **{name: lambda f=image: first(*check[:-2], "--image", f) for name, image in images.items()})
    logs = {f"{size} MB of log": long_log(scratch / f"{size}.log", size) for size in (20, 200)}
    took |= medians(1, **{name: lambda f=log: seconds(*check[:3], "explain", f) for name, log in logs.items()})
    for name, value in took.items():
        print(f"{name:24}{value * 1000:9.1f} ms")

    ratios = [
        ("first check", "the import lines", 0.25),
        ("check of the program", "running the program", 0.4),
        ("after an edit", "running the program", 0.15),
        ("a new mix", "the import lines", 0.08),
        ("after a plain install", "the import lines", 0.08),
        ("second check", "the import lines", 0.08),
        ("--only numpy", "pip check", 1),
        ("cached assert_ok()", "python -c pass", 1.5),
        ("2000 modules", "200 modules", 12),
        ("200 MB of log", "20 MB of log", 12),
        ("1000 packages", "100 packages", 12),
        ("200 libraries", "20 libraries", 12),
        ("500 layers", "50 layers", 12),
    ]
    rows = [(f"{one} / {other}", took[one] / took[other], most) for one, other, most in ratios]
    shutil.rmtree(cache)
    rows.append(("first check, peak MB", peak_megabytes(*check), 150))
    print()
    for name, value, most in rows:
        print(f"{name:46}{value:8.3f}  target {most:<6g}{'met' if value <= most else 'MISSED'}")
    return any(value > most for _, value, most in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
