"""Runs programs on this machine's card, and asks envcheck about the same programs in the same settings."""

import ast
import functools
import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

from support import run

from envcheck._formats.text import parse_toml

HERE = Path(__file__).parent
PROGRAMS = parse_toml((HERE / "cases.toml").read_text(), "cases.toml")
SETTINGS = PROGRAMS.pop("settings")
STUB = Path("/usr/local/cuda/lib64/stubs/libcuda.so")
RECORDINGS = {path.stem: json.loads(path.read_text()) for path in HERE.glob("recordings/*.json")}
# Prints the error that the driver starts with, and the number of cards that it offers.
ASK_THE_DRIVER = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
status = cuda.cuInit(0)
cuda.cuDeviceGetCount(ctypes.byref(count))
print(status, count.value)
"""


class Case(NamedTuple):
    program: str
    setting: str

    def __str__(self):
        return f"{self.program}/{self.setting}"

    @property
    def source(self):
        return PROGRAMS[self.program]["source"]

    @property
    def imports(self):
        nodes = (node for node in ast.parse(self.source).body if isinstance(node, (ast.Import, ast.ImportFrom)))
        return [getattr(node, "module", node.names[0].name).partition(".")[0] for node in nodes]

    @property
    def is_installed(self):
        """Whether this machine has the packages and folders that the case needs."""
        needs_toolkit = "LD_LIBRARY_PATH" in SETTINGS[self.setting].get("env", {})
        return all(map(importlib.util.find_spec, self.imports)) and (STUB.exists() or not needs_toolkit)


CASES = [Case(name, setting) for name, program in PROGRAMS.items() for setting in program.get("settings", ["plain"])]


def uuids():
    done = shutil.which("nvidia-smi") and run("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader")
    return done.stdout.split() if done and done.stdout.startswith("GPU-") else []


def selections(uuid):
    """Values of CUDA_VISIBLE_DEVICES, sound and odd."""
    numbers = ["", " ", "0", "1", "63", "-1", "0,", ",0", "0,0", "0,1", "1,0", "0,-1", "-1,0", "0,63,0", "0,00", "-0"]
    spellings = [" 0", "0 ", "00", "+0", "0x0", "0.0", "0a", "0 1", "0;1", '"0"', "'0'", "[0]", "0, 0", "0,a"]
    words = ["all", "none", "void", "NoDevFiles", "cuda:0", "GPU-", "GPU", "MIG-"]
    names = [uuid, uuid[:5], uuid[:12], uuid.upper(), uuid.lower(), uuid[4:], f" {uuid}", f"{uuid} ", f"{uuid}0"]
    odd_names = [uuid[:4] + uuid[4:].replace("-", ""), f"MIG-{uuid[4:]}", f"MIG-{uuid}", f"MIG-{uuid}/1/0"]
    lists = [f"{uuid},{uuid}", f"{uuid},0", f"0,{uuid}", f"{uuid},{uuid[:12]}", f"{uuid},GPU-x", f"GPU-x,{uuid}"]
    return [*numbers, *spellings, *words, *names, *odd_names, *lists]


def cards_offered(selection):
    done = run(sys.executable, "-I", "-S", "-c", ASK_THE_DRIVER, env={"CUDA_VISIBLE_DEVICES": selection})
    status, count = map(int, done.stdout.split())
    return {"status": status, "cards": count}


def make_models(folder):
    done = run(sys.executable, HERE / "make_models.py", cwd=folder)
    assert done.returncode == 0, done.stderr
    (folder / "stubs").mkdir()
    (folder / "stubs/libcuda.so.1").symlink_to(STUB)


@functools.cache
def _files_named(pattern):
    roots = [sysconfig.get_path("purelib"), sysconfig.get_path("include"), "/usr", *os.get_exec_path()]
    found = run("find", *roots, "-name", pattern, "-not", "-type", "d").stdout.splitlines()
    return {Path(path).parent.resolve() / Path(path).name for path in found}


def _path_without(names, folder):
    folder.mkdir(exist_ok=True)
    for program in (each for place in os.get_exec_path() for each in Path(place).glob("*") if each.name not in names):
        if not os.path.lexists(folder / program.name):
            (folder / program.name).symlink_to(program)
    return folder


def _in_setting(case, command, folder):
    """Files are hidden by an overlay in a mount namespace, so no other process misses them."""
    setting, scratch = SETTINGS[case.setting], folder / "scratch" / case.program / case.setting
    scratch.mkdir(parents=True, exist_ok=True)
    hidden = sorted(path for pattern in setting.get("hide", ()) for path in _files_named(pattern))
    steps = [["mount", "-t", "tmpfs", "none", scratch]]
    for number, parent in enumerate(dict.fromkeys(path.parent for path in hidden)):
        upper, work = scratch / f"upper{number}", scratch / f"work{number}"
        layers = f"lowerdir={parent},upperdir={upper},workdir={work}"
        steps += [["mkdir", upper, work], ["mount", "-t", "overlay", "-o", layers, "none", parent]]
    script = " && ".join(shlex.join(map(str, step)) for step in (*steps, ["rm", *hidden], ["exec", *command]))
    caches = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
    env = {"HF_HUB_OFFLINE": 1, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", **{name: scratch / name for name in caches}}
    if "off_path" in setting:
        env["PATH"] = _path_without(setting["off_path"], scratch / "bin")
        command = ["env", "-u", "CC", "-u", "CXX", *command]
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script] if hidden else command
    env.update({name: value.format(folder=folder) for name, value in setting.get("env", {}).items()})
    return run(*command, env=env, cwd=folder)


def _write(case, folder):
    path = folder / f"{case.program}_{case.setting}.py".replace("-", "_")
    path.write_text(case.source)
    return path.name


def outcome(case, folder):
    """What the program really does: its exit status, its last line, and the end of what it says in failing."""
    done = _in_setting(case, [sys.executable, _write(case, folder)], folder)
    # A traceback's frames are indented, and what follows the last of them is the error.
    said = re.split(r"(?m)^ {2,}\S.*\n(?=[\w.]+(?:Error|Exception|Failed|Compiler)\b)", done.stderr)[-1]
    said = re.sub(r"(?m)^Loading weights.*", "", said).replace(sys.prefix, "/venv").replace(str(folder), "/app").strip()
    said = re.sub(r"/tmp/tmp\w+", "/tmp", said)
    return {"status": done.returncode, "printed": done.stdout.strip().rpartition("\n")[2], "said": said[:1000]}


def verdict(case, folder):
    """What `envcheck check` says of the program: its exit status, and its errors and warnings."""
    required = ["--require", "cuda"] if PROGRAMS[case.program].get("require") else []
    command = [sys.executable, "-m", "envcheck", "check", _write(case, folder), "--format", "json", *required]
    done = _in_setting(case, command, folder)
    assert done.stdout.startswith("{"), done.stderr
    findings = [each for each in json.loads(done.stdout)["findings"] if each["severity"] != "note"]
    said = [f"{each['severity']}[{each['rule']}]: {each['message']}" for each in findings]
    return {"status": done.returncode, "findings": said}


def has_failed(case, outcome):
    """Where the card is required, to fall back to the CPU is to fail."""
    return outcome["status"] != 0 or (outcome["printed"] == "on cpu" and PROGRAMS[case.program].get("require", False))
