"""Installs some releases of well-known packages, and runs tools/history_probe.py in each. This runs their code.

Usage: python tools/history_measure.py FOLDER [PACKAGE...], with uv and python3.6 to python3.13 on the PATH.
FOLDER keeps the measurements for tools/history.py, and a release that it already has is not measured again.
The packages of one call are installed in the order of their dates, so those that need torch are best named together.
"""

import datetime
import json
import os
import re
import shutil
import subprocess
import sys
import time
import urllib.request
from collections import defaultdict
from pathlib import Path

PROBE = Path(__file__).resolve().with_name("history_probe.py")
HISTORY = PROBE.parent.parent / "constraints/history"
SINCE = "2018-07"
SINCE_JAXLIB = "2023-10"  # The index has no older jaxlib.
MINORS = range(6, 14)
USUAL_RELEASES = 24
MOST_RELEASES = {"transformers": 56, "huggingface-hub": 96, "torch": 40, "torchvision": 40, "pillow": 40, "jax": 40}
# Some packages stay in one series for years, so a release is also taken after so many patches.
USUAL_PATCHES = 8
PATCHES = {"jax": 3}
MODULES = {
    "matplotlib": "matplotlib mpl_toolkits.mplot3d mpl_toolkits.axes_grid1",
    "pillow": "PIL",
    "protobuf": "google.protobuf",
    "python": """argparse asyncio base64 collections configparser contextlib dataclasses functools importlib inspect
        json logging pathlib platform random shutil ssl statistics subprocess tarfile tempfile threading types typing
        zipfile""",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
}
# Without these, a package does not import or hides much of itself.
TORCH_USERS = "accelerate diffusers peft pytorch-lightning sentence-transformers timm torchmetrics transformers trl"
COMPANIONS = {
    **dict.fromkeys(TORCH_USERS.split(), "torch torchvision"),
    **dict.fromkeys(["flax", "jax", "optax"], "jaxlib"),
    **dict.fromkeys(["lightgbm", "xgboost"], "scikit-learn"),
    **dict.fromkeys(["torchaudio", "torchvision"], "torch numpy"),
    "keras": "tensorflow",
    "pandas": "jinja2",
    "scikit-image": "numpy scipy",
    "scikit-learn": "numpy scipy",
    "torch": "numpy",
}


def chosen_releases(package):
    """The day of the last patch of each series, by version, oldest first. Too many series are thinned out evenly."""
    if package == "python":
        return {f"3.{minor}": "" for minor in MINORS}
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    request = urllib.request.Request(f"https://pypi.org/simple/{package}/", headers=accept)
    with urllib.request.urlopen(request, timeout=120) as page:
        files = json.load(page)["files"]
    days = {}
    for file in sorted(files, key=lambda file: file["upload-time"], reverse=True):
        found = re.search(r"^[\w.-]+?-(\d+(?:\.\d+)+)(-.*(none-any|linux.*x86_64)\.whl|\.tar\.gz)$", file["filename"])
        if found and not file.get("yanked"):
            days[tuple(map(int, found[1].split(".")))] = file["upload-time"][:10]
    since = SINCE_JAXLIB if COMPANIONS.get(package) == "jaxlib" else SINCE
    versions = sorted(version for version in days if days[version] >= since)
    step, most = PATCHES.get(package, USUAL_PATCHES), MOST_RELEASES.get(package, USUAL_RELEASES)
    ends = list({(version[:2], (*version, 0)[2] // step): version for version in versions}.values())
    spread = {ends[index * (len(ends) - 1) // (most - 1)] for index in range(most)}
    majors = {version[0]: version for version in versions}.values()
    return {".".join(map(str, version)): days[version] for version in sorted({*spread, *majors})}


def run(command, folder, **variables):
    """Whether the command succeeded. What it prints goes to the folder's log."""
    with open(folder / "log", "a") as log:
        print("$", *command, file=log, flush=True)
        options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "env": {**os.environ, **variables}}
        return subprocess.call(["timeout", "-k5", "400", *command], cwd=folder / "work", **options) == 0


def uv(folder, *arguments):
    # Without a compiler, a dependency that has no wheel for this Python fails at once.
    settings = {"UV_CACHE_DIR": str(folder / "work/cache"), "UV_PYTHON_DOWNLOADS": "never", "CC": "false"}
    return run(["uv", "--quiet", *arguments], folder, **settings)


def installations(folder, package, version, day):
    """Yields a Python that has the release, and then others. The first is the one that was usual in that year."""
    if package == "python":
        yield f"python{version}"
        return
    # Old releases import pkg_resources and do not declare it, because every environment had it.
    wanted = [f"{package}=={version}", "setuptools", *COMPANIONS.get(package, "").split()]
    # The wheels of a release, and those of its companions, reach the index over a few days.
    limit = datetime.date.fromisoformat(day) + datetime.timedelta(days=4)
    options = [f"--exclude-newer={limit}", *(f"--only-binary={name}" for name in ("numpy", "scipy", "pandas"))]
    # A torch that is already there is kept if it fits, because another takes gigabytes.
    options += [] if "torch" in (package, *wanted) else ["--upgrade"]
    for minor in sorted(MINORS, key=lambda minor: abs(limit.year - 2013 - minor))[:3]:
        venv = folder / f"work/3.{minor}"
        if not venv.exists():
            uv(folder, "venv", f"--python={shutil.which(f'python3.{minor}')}", venv)
        if uv(folder, "pip", "install", f"--python={venv}/bin/python", *options, *wanted):
            yield venv / "bin/python"


def probe(python, folder, package, questions, answers):
    (folder / "work/questions.json").write_text(json.dumps(questions, default=sorted))
    offline = ["unshare", "-rn"] if run(["unshare", "-rn", "true"], folder) else []
    modules = MODULES.get(package, package.replace("-", "_")).split()
    settings = {"HOME": str(folder / "work"), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}
    return run([*offline, python, "-I", PROBE, "questions.json", answers, *modules], folder, **settings)


def names_in_history(package):
    """The present file knows names of later releases, which the earlier ones can then be asked for too."""
    questions, path = defaultdict(set), HISTORY / f"{package}.txt"
    for row in path.read_text().splitlines()[1:] if path.exists() else ():
        scope, _, *names = row.replace("=", "").split()
        questions[scope].update(names)
    return questions


def add_names(questions, measured):
    for scope, module in measured["modules"].items():
        questions[scope].update(name for name in module["names"] if name[:2] != "__")
    for each in measured["classes"].values():
        bases = [base for base in map(measured["classes"].get, each["family"]) if base["is_own"]]
        methods = (name for base in bases for name, kind in base["names"].items() if kind == "method")
        questions[each["title"] + "."].update(name for name in methods if name[:1] != "_")


def in_order(packages):
    """Each package's newest release comes first too, so that every other one is asked for the names that it has."""
    releases = [(day, package, version) for package in packages for version, day in chosen_releases(package).items()]
    newest = {package: (day, package, version, "names") for day, package, version in releases}
    releases.sort(key=lambda release: release[0])
    return [*newest.values(), *((day, package, version, f"{version}@{day[:4]}") for day, package, version in releases)]


def main(folder, packages):
    questions, year = {package: names_in_history(package) for package in packages}, None
    for day, package, version, label in in_order(packages):
        answers = folder / package / f"{label}.json"
        if not answers.exists():
            # New environments for each year, and an empty cache for each torch, keep the disk from filling.
            if day[:4] != year or package == "torch":
                shutil.rmtree(folder / ("work" if day[:4] != year else "work/cache"), ignore_errors=True)
            year = day[:4]
            (folder / "work").mkdir(parents=True, exist_ok=True)
            answers.parent.mkdir(exist_ok=True)
            pythons = installations(folder, package, version, day)
            is_measured = any(probe(python, folder, package, questions[package], answers) for python in pythons)
            print(time.strftime("%X"), package, version, "measured" if is_measured else "failed", flush=True)
        if answers.exists():
            add_names(questions[package], json.loads(answers.read_text()))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or sorted(path.stem for path in HISTORY.glob("*.txt")))
