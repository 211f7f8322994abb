"""The program's own loading calls: which file they reach, and whether their loader takes it.

What is expected of torch, transformers and XGBoost was seen with the real packages.
"""

import json
import os
import pickle
import sys
import zipfile
from pathlib import Path

import joblib
import model_makers as makers
import numpy
import pytest
from model_makers import verdicts
from support import run
from test_saved_models import ERROR, KERAS, POINTER, TORCH, TRANSFORMERS, WARNING, folder, program

import envcheck

DAMAGED, NO_WEIGHTS = [("damaged-model", "error")], [("missing-model-data", "error")]
FORCE, WAIVE = "TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
LOAD = "pickle.load(open('m.pkl', 'rb'))"
LOADERS = {
    "pickle": "pickle.load(open('m', 'rb'))",
    "joblib": "joblib.load('m')",
    "dill": "dill.load(pathlib.Path('m').open('rb'))",
    "torch": "torch.load('m', weights_only=False)",
    "torch.jit": "torch.jit.load('m')",
    "keras": "keras.load_model('m')",
    "xgboost": "xgboost.Booster().load_model('m')",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def stack(env):
    env.install("torch", "2.13.0", TORCH)
    env.install("keras", "3.16.0", KERAS)
    env.install("transformers", "4.57.3", TRANSFORMERS)
    env.install("dill", files={"dill/__init__.py": "def load(file): ..."})
    wrapper = {"joblib/numpy_pickle.py": "class NumpyArrayWrapper: ..."}
    env.install("joblib", files={"joblib/__init__.py": "def load(filename): ...", **wrapper})
    env.install("xgboost", files={"xgboost/__init__.py": "class Booster:\n def load_model(self, fname): ..."})
    return env


def load_with(env, loader):
    return program(env, f"import pathlib, {loader}\n{LOADERS[loader]}")


@pytest.mark.parametrize(
    "content",
    [
        "",
        POINTER,
        "<!-- proxy -->\n<html><title>Sign in</title>",
        '{"error": "Invalid username or password."}',
        '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>',
        "Entry not found",
        "404: Not Found\n",
    ],
)
def test_a_failed_download_is_the_same_error_for_every_loader(stack, content):
    Path("m").write_text(content)
    [named] = stack.check(models=["m"]).findings
    source = "\n".join(f"import pathlib, {loader}\n{call}" for loader, call in LOADERS.items())
    assert verdicts(program(stack, source)) == DAMAGED
    for loader in LOADERS if content == "Entry not found" else ["pickle"]:
        [found] = load_with(stack, loader).findings
        assert (found.rule, found.severity, found.message) == ("damaged-model", "error", named.message)


def test_other_text_is_damage_only_where_no_model_is_text(stack):
    Path("m").write_text("Please try later.")
    assert not stack.check(models=["m"]).findings
    assert verdicts(load_with(stack, "torch")) == DAMAGED
    assert verdicts(stack.check(models=[Path("m").rename("m.pt")])) == DAMAGED
    Path("m").write_text(json.dumps({"learner": {"attributes": {}}, "version": [3, 0, 0]}))
    assert not load_with(stack, "xgboost").findings
    assert not stack.check(models=[Path("m").rename("m.bin")]).findings
    Path("m").write_bytes(pickle.dumps("Entry not found", 0))
    assert not load_with(stack, "pickle").findings
    Path("m").write_bytes(b"N" + b"".join(b"cm\nn%d\n0" % n for n in range(3000)) + b".")
    assert not load_with(stack, "pickle").findings  # It is past the reader's limit.


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("import subprocess; subprocess.run(['sh', 'fetch.sh'])", [("damaged-model", "warning")]),
        ("import pathlib; pathlib.Path('m.pkl').open('wb')", []),
        ("import gzip; gzip.open('m.pkl', 'wb')", []),
        ("import os; os.replace('m.part', os.path.abspath('m.pkl'))", []),
        ("import sys; sys.stdout.write('.')", DAMAGED),
    ],
)
def test_the_program_may_replace_a_pointer(env, before, expected):
    Path("m.pkl").write_text(POINTER)
    assert verdicts(program(env, f"import pickle\n{before}\n{LOAD}")) == expected


@pytest.mark.parametrize(
    "copy",
    [
        "shutil.copy('good', PLACE)",
        "shutil.copyfile('good', dst=PLACE)",
        "shutil.move('good', PLACE)",
        "os.replace('good', PLACE)",
        "pathlib.Path('good').rename(PLACE)",
        "pathlib.Path('good').replace(PLACE)",
        "pathlib.Path('good').replace('m.pkl')",
        "shutil.copy('good', 'other.pkl')",
        "shutil.copy(PLACE, 'other.pkl')",
    ],
)
def test_a_copy_to_an_unknown_place_may_replace_a_pointer(env, copy):
    Path("m.pkl").write_text(POINTER)
    Path("good").write_bytes(pickle.dumps(1))
    copy = copy.replace("PLACE", "min(glob.glob('m.*'))")
    report = program(env, f"import glob, os, pathlib, pickle, shutil\n{copy}\n{LOAD}")
    assert len(report.errors) == run(env.python, "-B", "app.py").returncode


def test_a_load_from_a_folder_that_is_not_known_is_listed_as_not_checked(env):
    Path("m.pkl").write_text(POINTER)
    report = program(env, f"import os, pickle\nos.chdir(input())\n{LOAD}")
    assert not report.findings and "the model m.pkl" in str(report).splitlines()[-1]


@pytest.mark.parametrize(
    "source",
    [
        "import onnx\nonnx.load('m')",
        "from numpy import load\nload('m')",
        "import pathlib, pickle\npickle.loads(pathlib.Path('m').read_bytes())",
        "import safetensors\nsafetensors.safe_open('m', framework='np')",
        "from safetensors import safe_open\nwith safe_open('m', framework='np') as file: pass",
        "from safetensors import safe_open as opened\nopened(filename='m', framework='np')",
    ],
)
def test_a_real_loader_refuses_a_pointer(source):
    Path("m").write_text(POINTER)
    Path("app.py").write_text(source)
    assert 'app.py", line 2' in run(sys.executable, "-B", "app.py").stderr
    assert verdicts(envcheck.check(script="app.py", python=sys.executable, cache=False)) == DAMAGED


@pytest.mark.parametrize("arguments", ["model_file='m'", "None, None, 'm'"])
def test_a_booster_is_made_from_a_pointer(env, arguments):
    booster = "class Booster:\n def __init__(self, params=None, cache=None, model_file=None): ..."
    env.install(
        "xgboost", files={"xgboost/__init__.py": "from xgboost.core import Booster", "xgboost/core.py": booster}
    )
    Path("m").write_text(POINTER)
    assert verdicts(program(env, f"import xgboost\nxgboost.Booster({arguments})")) == DAMAGED


def test_a_file_that_has_been_read_from_is_not_judged_by_its_start(env):
    Path("m.pkl").write_bytes(b"<html>\n" + pickle.dumps(1))
    assert program(env, "import pickle\nfile = open('m.pkl', 'rb')\nfile.readline()\npickle.load(file)").ok
    assert run(env.python, "app.py").returncode == 0


@pytest.mark.parametrize(
    ("call", "other", "expected"),
    [
        ("AutoModel.from_pretrained('m')", "training_args.bin", NO_WEIGHTS),
        ("LlamaModel.from_pretrained('m')", "README.md", NO_WEIGHTS),
        ("AutoModel.from_pretrained('empty')", "README.md", NO_WEIGHTS),
        ("AutoModel.from_pretrained('m')", "tf_model.h5", [("missing-model-data", "warning")]),
        ("AutoTokenizer.from_pretrained('m')", "README.md", []),
        ("AutoModel.from_pretrained('m', gguf_file='m.gguf')", "README.md", []),
        ("AutoModel().save_pretrained('m/pytorch_model.bin'); AutoModel.from_pretrained('m')", "README.md", []),
    ],
)
def test_a_model_needs_weights_and_a_tokenizer_does_not(stack, call, other, expected):
    folder({"model.safetensors": None, other: "-"})
    Path("empty").mkdir()
    assert (
        verdicts(program(stack, f"from transformers import AutoModel, AutoTokenizer, LlamaModel\n{call}")) == expected
    )


@pytest.mark.parametrize(("config", "severity"), [({"architectures": ["LlamaModel"]}, "error"), ({}, "warning")])
def test_a_named_folder_without_weights(stack, config, severity):
    path = folder({"model.safetensors": None}, **config)
    assert verdicts(stack.check(models=[path])) == [("missing-model-data", severity)]


def test_a_named_folder_may_keep_weights_for_another_runtime(stack):
    (folder({"model.safetensors": None}) / "onnx").mkdir()
    makers.write_onnx(Path("m/onnx/model.onnx"))
    assert not stack.check(models=["m"]).findings


def write_script(path):
    with zipfile.ZipFile(makers.write_checkpoint(path), "a") as archive:
        archive.writestr("net/constants.pkl", pickle.dumps((), 2))


@pytest.mark.parametrize(
    ("write", "readers"),
    [
        (lambda path: path.write_bytes(pickle.dumps([1])), ["pickle", "joblib"]),
        (lambda path: joblib.dump([1], path, compress=3), ["joblib"]),
        (lambda path: joblib.dump([numpy.ones(3)], path), ["joblib"]),
        (makers.write_checkpoint, ["torch"]),
        (write_script, ["torch", "torch.jit"]),
        (makers.write_safetensors, []),
        (Path.mkdir, []),
    ],
)
def test_a_loader_reads_only_its_own_formats(stack, write, readers):
    write(Path("m"))
    for loader in ("pickle", "joblib", "torch", "torch.jit"):
        is_refused = any("another loader" in each.message for each in load_with(stack, loader).errors)
        assert is_refused == (loader not in readers), loader


def test_a_program_may_try_one_loader_after_another(stack):
    makers.write_checkpoint(Path("m"))
    assert not program(stack, "import torch.jit\ntry: torch.jit.load('m')\nexcept Exception: torch.load('m')").findings


def test_not_every_load_of_torch_s_is_torch_load(stack):
    Path("m").mkdir()
    Path("m/old.pt").touch()
    assert not program(stack, "import torch.hub\ntorch.hub.load('m', 'net')").findings


@pytest.mark.parametrize(("version", "expected"), [("2.6.0", ERROR), ("2.13.0", [])])
def test_a_late_torch_reads_safetensors(env, version, expected):
    env.install("torch", version, TORCH)
    makers.write_safetensors(Path("m.safetensors"))
    assert verdicts(program(env, "import torch\ntorch.load('m.safetensors')")) == expected


@pytest.mark.parametrize(
    ("version", "source", "variables", "expected"),
    [
        ("2.6.0", "torch.load('m', weights_only=None)", {}, ERROR),
        ("2.6.0", "torch.load('m', weights_only=0)", {}, []),
        ("2.6.0", "torch.load('m', weights_only=len(os.listdir()) > 9)", {}, []),
        ("2.6.0", "torch.load('m', pickle_module=pickle)", {}, []),
        ("2.6.0", "torch.load('m', 'cpu', pickle)", {}, []),
        ("2.6.0", "torch.load('m', 'cpu', pickle, weights_only=True)", {}, ERROR),
        ("2.6.0", "torch.load('m')", {WAIVE: "Yes"}, []),
        ("2.6.0", "torch.load('m')", {WAIVE: "0"}, ERROR),
        ("2.6.0", "torch.load('m', weights_only=True)", {WAIVE: "1"}, ERROR),
        ("2.6.0", f"os.environ['{WAIVE}'] = '1'; torch.load('m')", {}, []),
        ("2.6.0", "torch.load = functools.partial(torch.load, weights_only=False); torch.load('m')", {}, []),
        ("2.6.0", "import allows; torch.load('m')", {}, WARNING),
        ("2.5.1", "torch.load('m')", {}, []),
        ("2.5.1", "torch.load('m', weights_only=True)", {}, ERROR),
        ("2.5.1", "torch.load('m', weights_only=False)", {FORCE: "true"}, ERROR),
        ("2.5.1", "torch.load('m')", {FORCE: "on"}, []),
        ("9.0.0", "torch.load('m')", {}, WARNING),
    ],
)
def test_whether_weights_only_holds(env, monkeypatch, version, source, variables, expected):
    env.install("torch", version, TORCH)
    env.install("allows", files={"allows.py": "def start(torch): torch.serialization.add_safe_globals([range])"})
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    makers.write_checkpoint(Path("m"), extra=b"c__builtin__\nrange\n")
    assert verdicts(program(env, f"import functools, os, pickle, torch\n{source}")) == expected


@pytest.mark.parametrize(
    ("version", "extra", "expected"),
    [
        ("2.13.0", b"c__builtin__\nset\n", []),
        ("2.1.2", b"c__builtin__\nset\n", ERROR),
        ("2.13.0", b"c__builtin__\nint\n", ERROR),
        ("2.13.0", b"ctorch.serialization\nload\n", ERROR),
        ("2.13.0", b"\x8c\1a", ERROR),
    ],
)
def test_what_weights_only_allows(env, version, extra, expected):
    env.install("torch", version, TORCH)
    makers.write_checkpoint(Path("m"), extra=extra)
    assert verdicts(program(env, "import torch\ntorch.load('m', weights_only=True)")) == expected


def test_torchscript_is_refused_only_by_torch_load(stack):
    write_script(Path("m"))
    assert not stack.check(models=["m"]).findings
    assert verdicts(program(stack, "import torch\ntorch.load('m')")) == ERROR


@pytest.mark.parametrize("protocol", [2, 4])
def test_only_dill_knows_its_name_for_the_main_module(stack, protocol):
    Path("m").write_bytes(b"\x80%cc__builtin__\n__main__\nc__main__\n__dict__\n\x86." % protocol)
    assert not stack.check(models=["m"]).findings and not load_with(stack, "dill").findings
    assert verdicts(load_with(stack, "pickle")) == ERROR


def test_keras_3_16_reads_a_short_name(stack):
    makers.write_keras(Path("m.h5"), {"class_name": "Dense", "config": {"units": 1}}, loss="mse")
    assert not program(stack, "import keras\nkeras.load_model('m.h5')").findings


@pytest.mark.parametrize(("name", "value"), [("HF_HOME", "$DISK/hf"), ("HF_HUB_CACHE", "${DISK}/hf/hub")])
def test_variables_in_the_place_of_the_cache_are_expanded(stack, monkeypatch, name, value):
    for other in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"):
        monkeypatch.delenv(other, raising=False)
    monkeypatch.setenv("DISK", os.getcwd())
    monkeypatch.setenv(name, value)
    folder(path="hf/hub/models--maker--net/snapshots/a", model_type="nine")
    assert verdicts(stack.check(models=["maker/net"])) == ERROR


@pytest.mark.parametrize(("magic", "expected"), [("%cd good", []), ("%cd $place", []), ("%cd .", DAMAGED)])
def test_a_notebook_changes_its_folder(env, magic, expected):
    Path("good").mkdir()
    Path("good/m.pkl").write_bytes(pickle.dumps([1]))
    Path("m.pkl").touch()
    cells = [{"cell_type": "code", "source": source} for source in ("import pickle", magic, LOAD)]
    Path("app.ipynb").write_text(json.dumps({"cells": cells}))
    assert verdicts(env.check(script="app.ipynb")) == expected


def test_a_program_that_checks_itself_has_moved_already(env):
    Path("../m.pkl").touch()
    Path("m.pkl").write_bytes(pickle.dumps([1]))
    env.install("envcheck", files={"envcheck.py": "def assert_ok(script): ..."})
    source = f"import os, pickle\nos.chdir('..')\nimport envcheck\nenvcheck.assert_ok(script=__file__)\n{LOAD}"
    assert not program(env, source).findings


MANAGER = """
@contextlib.contextmanager
def inside(folder):
    old = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(old)
"""
WRITE = "open('m.pkl', 'wb').write(pickle.dumps(1))"


@pytest.mark.parametrize(
    "source",
    [
        f"os.chdir('good')\n{LOAD}",
        f"os.chdir('good')\nos.chdir('../bad')\n{LOAD}",
        f"os.chdir(pathlib.Path(__file__).resolve().parent / 'bad')\n{LOAD}",
        f"old = os.getcwd()\nos.chdir('good')\nos.chdir(old)\n{LOAD}",
        f"os.chdir('link')\nos.chdir('..')\n{LOAD}",
        f"os.chdir(min(glob.glob('go*')))\n{LOAD}",
        f"os.fchdir(os.open('good', os.O_RDONLY))\n{LOAD}",
        f"if glob.glob('go*'): os.chdir('good')\n{LOAD}",
        f"if glob.glob('go*'): {LOAD.replace('m.pkl', 'good/m.pkl')}\nelse: os.chdir('bad')",
        f"def start(_): os.chdir('good')\nlist(map(start, [1]))\n{LOAD}",
        f"{MANAGER}with inside('good'): {LOAD}",
        f"os.chdir('good')\n{MANAGER}with inside('../bad'): pass\n{LOAD}",
        f"with contextlib.chdir('good'): {LOAD}",
        "os.chdir('good')\nwith contextlib.chdir('../bad'), open('m.pkl', 'rb') as file: pickle.load(file)",
        f"with contextlib.chdir('good'): pass\n{LOAD}",
        f"with contextlib.ExitStack() as stack:\n stack.enter_context(contextlib.chdir('good'))\n {LOAD}",
        "file = open('m.pkl', 'rb')\nos.chdir('good')\npickle.load(file)",
        f"os.chdir('good')\n{WRITE}\nos.chdir('..')\n{LOAD}",
        f"os.chdir('bad')\n{WRITE}\nos.chdir('..')\n{LOAD.replace('m.pkl', 'bad/m.pkl')}",
        f"path = os.path.abspath('bad/m.pkl')\nos.chdir(min(glob.glob('ba*')))\n{WRITE}\npickle.load(open(path, 'rb'))",
        "sys.path.append('.')\nos.chdir('good')\nimport beside",
    ],
)
def test_a_model_is_looked_for_where_the_program_is(env, source):
    if "contextlib.chdir" in source and sys.version_info < (3, 11):
        pytest.skip("contextlib.chdir came with Python 3.11")
    Path("good/deep").mkdir(parents=True)
    Path("link").symlink_to("good/deep")
    Path("bad").mkdir()
    Path("good/beside.py").touch()
    Path("good/m.pkl").write_bytes(pickle.dumps([1]))
    Path("bad/m.pkl").touch()
    Path("m.pkl").touch()
    report = program(env, f"import contextlib, glob, os, pathlib, pickle, sys\n{source}")
    assert verdicts(report) == DAMAGED * (run(env.python, "-B", "app.py").returncode != 0)


def test_a_model_that_the_program_names_is_judged_in_the_cache(stack, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", os.path.abspath("hub"))
    folder(path="hub/models--maker--net/snapshots/a", model_type="nine")
    load = "import transformers\ntransformers.AutoModel.from_pretrained('maker/net'{})".format
    assert verdicts(program(stack, load(""))) == ERROR
    assert not program(stack, load(", revision='old'")).findings
