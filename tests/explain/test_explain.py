"""`envcheck explain` on what real interpreters, loaders and linkers print, and on the symptoms' own examples."""

import gzip
import io
import json
import pickle
import re

import pytest
from packaging.requirements import Requirement
from support import cli, compile_extension, compile_library, run

from envcheck._explain import explain
from envcheck._explain.matches import installed_in
from envcheck._explain.scan import Scan
from envcheck._explain.symptoms import load_symptoms
from envcheck._report import FORMATS
from envcheck._request import Request
from envcheck._rules.files import check_ids, load_rules
from envcheck._sources.logs.search import Pattern

SITE = "/v/lib/python3.11/site-packages"
FAULTS = [symptom for symptom in load_symptoms() if symptom.kind not in ("harmless", "program")]
OLD_TORCH_ON_NEW_CARD = """PyTorch version: 1.12.1+cu102
CUDA used to build PyTorch: 10.2
GPU 0: NVIDIA GeForce RTX 3090
- NVCC architecture flags: -gencode;arch=compute_70,code=sm_70;-gencode;arch=compute_75,code=sm_75
"""


def explained(text, **arguments):
    return explain(io.BytesIO(text.encode()), Request.of({"cache": False, **arguments}))


def only_error(text, **arguments):
    (error,) = explained(text, **arguments).errors
    return error


def traceback(*frames, error):
    """Each frame is `path function code`; a path that starts with `+` is in site-packages."""
    parts = (frame.replace("+", f"{SITE}/", 1).split(" ", 2) for frame in frames)
    lines = (f'  File "{path}", line 7, in {function}\n    {code}\n' for path, function, code in parts)
    return f"Traceback (most recent call last):\n{''.join(lines)}{error}\n"


def crash(env, code):
    script = env.prefix / "train.py"
    script.write_text(code)
    done = run(env.python, "-B", script)
    assert done.returncode
    return done.stderr


@pytest.mark.parametrize("symptom", load_symptoms(), ids=lambda symptom: symptom.id)
def test_each_symptom_matches_its_example(symptom):
    assert symptom.sources
    assert all(Pattern(source).regex for source in symptom.patterns)
    assert symptom in [seen for seen, _ in Scan(io.BytesIO(symptom.example.encode())).symptoms]
    report = explained(symptom.example)
    if symptom not in FAULTS:
        assert not report.findings
        return
    (finding,) = report.findings
    assert (finding.rule, finding.severity) == (symptom.id, symptom.severity)
    assert finding.rule in (*check_ids(), *load_rules())
    assert finding.fixes
    assert not re.search(r"[{}]", finding.message + "".join(fix.summary for fix in finding.fixes))
    assert all(Requirement(text) for fix in finding.fixes for text in fix.install)


def test_a_real_undefined_symbol_is_demangled_and_attributed(env):
    source = "namespace c10 { struct SymInt { int gone(); }; } int use() { return c10::SymInt().gone(); }"
    library = compile_extension(env.site / "fast", "_C", source, compiler="g++")
    env.install("fast", files={"fast/__init__.py": "from . import _C", library: None})
    error = only_error(crash(env, "import fast"))
    assert (error.rule, error.subjects) == ("missing-symbol", ("fast", "torch"))
    assert "c10::SymInt::gone" in error.message


def test_a_real_missing_library(env, tmp_path):
    gone = compile_library(tmp_path / "libcudart.so.11.0", "int f() { return 0; }")
    library = compile_extension(env.site / "fast", "_C", "", gone)
    env.install("fast", files={"fast/__init__.py": "from . import _C", library: None})
    error = only_error(crash(env, "import fast"))
    assert error.rule == "missing-library"
    assert {"fast", "cuda", "libcudart.so.11.0"} == set(error.subjects)


@pytest.mark.parametrize(("namespace", "rules"), [("cv", ["cxx-abi"]), ("mine", [])])
def test_a_real_link_across_string_abis(tmp_path, namespace, rules):
    """The user's own function is more likely undefined than prebuilt."""
    declaration = f"#include <string>\nnamespace {namespace} {{ int imread(const std::string&)"
    library = compile_library(tmp_path / "libcv.so", declaration + "{ return 0; } }", compiler="g++")
    program = declaration + f'; }} int main() {{ return {namespace}::imread("a"); }}'
    flags = ["-D_GLIBCXX_USE_CXX11_ABI=0", "-o", tmp_path / "a", "-x", "c++", "-", "-x", "none", library]
    assert [error.rule for error in explained(run("g++", *flags, input=program).stderr).errors] == rules


@pytest.mark.parametrize(
    ("code", "rule", "subjects"),
    [
        ("from lower import gone", "missing-name", ("upper", "lower")),
        ("import lower\nlower.gone", "missing-name", ("upper", "lower")),
        ("import lower.gone", "missing-module", ("upper", "lower")),
        ("import absent", "missing-module", ("upper", "absent")),
        ("from . import gone", "missing-name", ("upper",)),
        ("import lower\nlower.check(1)", "refused-import", ("upper", "lower")),
    ],
)
def test_real_failures_between_two_packages(env, code, rule, subjects):
    env.install("lower", files={"lower/__init__.py": "def check(value):\n    len(value)"})
    env.install("upper", files={"upper/__init__.py": code})
    error = only_error(crash(env, "import upper"))
    assert (error.rule, error.subjects) == (rule, subjects)


def test_real_mistakes_of_the_program_are_not_blamed(env):
    library = "import pickle\ndef size(x):\n    return x.shape\ndef load(data):\n    return pickle.loads(data)"
    env.install("torch", files={"torch/__init__.py": library, "torch/__main__.py": "import torch\ntorch.size(1)"})
    mistakes = [
        "import my_helpers",
        "import torch_helpers",
        "import torch; torch.tesnor",
        "from torch import Tesnor",
        "import torch.nm",
        "import torch; torch.size(None)",
        "import torch; torch.size(y=1)",
        "import torch; torch.load(b'c__main__\\nNet\\n.')",
        "import runpy; runpy.run_module('torch')",
        "import ctypes; ctypes.CDLL('./libmine.so')",
        "open('net.pt')",
        "bytearray(1 << 60)",
        "print('no kernel image is available', 1 / 0)",
        "def f(:",
    ]
    for code in mistakes:
        report = explained(crash(env, code))
        assert not report.errors, code
        assert "--python" in str(report)


def test_a_git_lfs_pointer_is_named():
    with pytest.raises(pickle.UnpicklingError) as caught:
        pickle.loads(b"version https://git-lfs.github.com/spec/v1\n")
    assert only_error(f"UnpicklingError: {caught.value}").rule == "damaged-model"


@pytest.mark.parametrize(
    "noise",
    [
        "a.py:3: UserWarning: Failed to load image Python extension: libc10_cuda.so: cannot open shared object file",
        "W dso_loader/x.cc:6] dlerror: libcuda.so.1: cannot open shared object file",
        "INFO plugin: libextra.so: cannot open shared object file",
        "A module that was compiled using NumPy 1.x cannot be run in NumPy 2.1.0",
        "The TensorFlow library wasn't compiled to use SSE3 instructions, but these are available on your machine",
        traceback("+xformers/a.py probe import triton", error="ModuleNotFoundError: No module named 'triton'"),
    ],
)
@pytest.mark.parametrize("error", ["KeyError: 'label'", "RuntimeError: CUDA out of memory."])
def test_noise_before_an_ordinary_error_is_at_most_a_warning(noise, error):
    assert not explained(f"{noise}\n{traceback('train.py main step()', error=error)}").errors


def test_a_warning_is_the_cause_of_what_follows_from_it():
    warning = "WARNING Failed to import from vllm._C with ImportError('/a/libc.so.6: version `GLIBC_2.32' not found')"
    failure = traceback("+vllm/a.py f ops.norm()", error="AttributeError: '_OpNamespace' '_C' object has no attribute")
    assert only_error(f"{warning}\n{failure}").rule == "missing-version"


@pytest.mark.parametrize(
    ("frames", "error", "culprit"),
    [
        (["+upper/a.py f y = x * 2"], "RuntimeError: CUDA error: no kernel image is available", "torch"),
        (["+upper/a.py f y = _C.align(x)"], "RuntimeError: CUDA error: no kernel image is available", "upper"),
        (["+upper/a.py f go()", "+torch/_ops.py load_library CDLL()"], "OSError: [WinError 127] Nein", "upper"),
        (
            ["+upper/a_pb2.py <module> D()", "+google/protobuf/d.py f g()"],
            "Descriptors cannot be created directly",
            "upper",
        ),
        (
            ["+upper/a.py f x = Accelerator("],
            "TypeError: Accelerator.__init__() got an unexpected keyword argument 'a'",
            "upper",
        ),
    ],
)
def test_the_package_at_fault_is_not_always_the_last_frame(frames, error, culprit):
    assert only_error(traceback(*frames, error=error)).subjects[0] == culprit


@pytest.mark.parametrize(
    "frame",
    [
        f'File "{SITE}/upper/a.py", line 3, in\nfrom lower import gone',
        f'12:00:01 [Warning] [worker]   File "{SITE}/upper/a.py", line 3, in <module>',
        f"File {SITE}/upper/a.py:3\n      2 import os\n----> 3 from lower import gone",
        f"[{SITE}/upper/a.py](https://localhost:8080/#) in <module>\n----> 3 from lower import gone",
        f"│ {SITE}/upper/a.py:3 in <module>   │\n│ ❱  3 from lower import gone │",
        f"{SITE}/upper/a.py:3: in <module>\n    from lower import gone",
        r'File "C:\v\Lib\site-packages\upper__init__.py", line 3, in <module>',
        "RuntimeError: Failed to import upper.models because of the following error (look up to see its traceback):",
    ],
)
def test_tracebacks_of_every_style(frame):
    assert only_error(f"{frame}\nImportError: cannot import name 'gone' from 'lower'").subjects == ("upper", "lower")


@pytest.mark.parametrize(
    ("error", "severity"),
    [
        ("", "error"),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED", "error"),
        ("KeyError: 'label'", "warning"),
        ("RuntimeError: CUDA error: out of memory", "warning"),
    ],
)
def test_a_fault_in_a_dump_is_an_error_unless_another_error_is_shown(error, severity):
    findings = explained(OLD_TORCH_ON_NEW_CARD + error).findings
    assert [each.severity for each in findings if each.rule == "gpu-architecture"] == [severity]


def test_a_rule_is_known_by_its_symptom_only_where_its_package_is_named():
    missing = "ModuleNotFoundError: No module named 'tf_keras'"
    assert not explained(missing).errors
    text = traceback("+tensorflow_probability/a.py <module> import tf_keras", error=missing)
    assert only_error(text).rule == "tfp-needs-tf-keras"
    error = only_error("transformers: Disabling PyTorch because PyTorch >= 2.4 is required")
    assert error.fixes[0].install == ("torch>=2.4",)


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ("from lower import gone", "missing-name"),
        ("import lower.gone", "missing-module"),
        ("import absent", "missing-module"),
        ("import upper.gone", "missing-module"),
        ("import torch\ndef start():\n    torch.load(path=1)", "wrong-call"),
    ],
)
def test_a_fault_has_one_id_whether_it_is_predicted_or_explained(env, code, rule):
    env.install("lower")
    env.install("torch", files={"torch/__init__.py": "def load(file): pass"})
    env.install("upper", files={"upper/__init__.py": code})
    log = crash(env, "import upper\nupper.start()")
    (predicted,) = env.check(script=env.prefix / "train.py").errors
    assert only_error(log).rule == predicted.rule == rule


def test_a_name_from_a_path_goes_into_no_command():
    text = f"zorblax==1.0.0\nImportError: {SITE}/zorblax/_C.so: undefined symbol: _PyGen_Send"
    assert not any(fix.install or fix.uninstall for fix in only_error(text).fixes)


@pytest.mark.parametrize(
    ("frame", "error", "wanted"),
    [
        ("+jinja2/a.py <module> f()", "cannot import name 'soft_unicode' from 'markupsafe'", "markupsafe<2.1"),
        # The pandas of that peft's time lacks it too.
        (
            "+peft/a.py f x.append(y)",
            "'DataFrame' object has no attribute 'append'\npeft==0.4.0\npandas==2.2.0",
            "pandas<=1.5.3",
        ),
    ],
)
def test_the_first_fix_has_the_very_name(frame, error, wanted):
    assert only_error(traceback(frame, error=error)).fixes[0].install == (wanted,)


def test_ignore_drops_a_diagnosis():
    assert explained("Illegal instruction", ignore=["cpu-level"]).ok


@pytest.fixture
def broken(env):
    env.install("lower", "2.0")
    env.install("upper", "1.5", {"upper/__init__.py": "from lower import gone"}, requires=["lower"])
    return env


def test_python_joins_the_error_to_the_live_environment(broken):
    error = only_error(crash(broken, "import upper"), python=broken.python)
    assert error.breaks == ("upper",)
    assert "2.0" in error.message
    unrelated = explained(crash(broken, "{}['label']"), python=broken.python)
    assert not unrelated.errors
    assert [warning.rule for warning in unrelated.warnings] == ["missing-name"]


@pytest.mark.parametrize("form", ["markdown", "text"])
def test_our_own_report_is_read_back(broken, form):
    report = broken.check()
    (written,), pasted = report.errors, f"It fails for me:\n\n{report.render(form)}\nAny idea?\n"
    read = only_error(pasted)
    assert (read.rule, read.message, read.breaks) == (written.rule, written.message, written.breaks)
    assert (read.symptom, len(read.fixes)) == (written.symptom, len(written.fixes))
    assert set(written.evidence) < set(read.evidence)
    assert not any(fix.install for fix in read.fixes)
    assert only_error(pasted + crash(broken, "import upper")).rule == written.rule
    assert not explained(pasted + crash(broken, "{}['label']")).errors


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_from_standard_input(form):
    done = cli(
        "explain", "-", "--format", form, input="OMP: Error #15: multiple copies of the OpenMP runtime have been linked"
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "duplicate-openmp" in done.stdout


def test_an_ordinary_error_gets_a_plain_answer(tmp_path):
    (tmp_path / "log").write_text("RuntimeError: CUDA out of memory.")
    done = cli("explain", tmp_path / "log", "--format", "json")
    assert done.returncode == 0
    assert "does not look like an environment fault" in json.loads(done.stdout)["answer"]


@pytest.mark.parametrize(
    ("content", "said"), [(None, "cannot read"), (b" \n", "no text"), (gzip.compress(b"a", mtime=0), "unpack")]
)
def test_bad_input_is_named(tmp_path, content, said):
    if content is not None:
        (tmp_path / "log").write_bytes(content)
    done = cli("explain", tmp_path / "log")
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        'File "a.py", line 9, in <module>\n  if "no kernel image is available" in error.msg:\nAttributeError: msg',
        "tests/test_a.py::test_text[CUDA error: no kernel image is available for execution on the device] PASSED",
        "AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'\nEpoch 1\n"
        'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    settings["lr"]\nKeyError: "lr"',
    ],
)
def test_a_quoted_or_survived_message_is_no_error(text):
    assert not explained(text).errors


def test_a_log_from_another_environment_is_called_so(env):
    text = 'File "/v/site-packages/upper/a.py", line 1, in <module>\nAttributeError: _ARRAY_API not found'
    report = explained(text, python=env.python)
    assert not report.errors and "another environment" in str(report)


def test_a_file_that_hides_a_package_is_no_error():
    frame = f'File "{SITE}/upper/a.py", line 1, in <module>\n  import lower.b.c\n'
    assert not explained(f"{frame}ModuleNotFoundError: No module named 'lower.b'; 'lower' is not a package").errors
    assert explained(f"{frame}ModuleNotFoundError: No module named 'lower.b.c'; 'lower.b' is not a package").errors


def test_a_lazy_import_whose_frames_colab_hid():
    path = f"{SITE}/lower/lazy.py"
    error = only_error(
        f"[{path}](https://localhost:8080/#) in _get_module(self, name)\n"
        "-> 11 return importlib.import_module(name)\n9 frames\n"
        "ImportError: cannot import name 'gone' from 'lower.utils'"
    )
    assert (error.rule, error.subjects) == ("missing-name", ("lower",))


@pytest.mark.parametrize("line", ["notmuch.h: No such file", "'notmuch.h' file not found"])
def test_a_header_keeps_its_first_letter(line):
    assert "notmuch.h" in only_error(f"a.c:5:14: fatal error: {line}").subjects


def test_a_well_known_program_needs_no_traceback():
    assert only_error("FileNotFoundError: [Errno 2] No such file or directory: 'tesseract'").rule == "missing-program"


@pytest.mark.parametrize("code", ["import train\ntrain.fit()", "from train import fit"])
def test_a_real_script_that_imports_itself(env, code):
    assert only_error(crash(env, code)).rule == "shadowed-package"


def test_a_real_folder_left_by_an_installation(env):
    (env.site / "lower").mkdir()
    error = only_error(crash(env, "from lower import gone"))
    assert error.rule == "missing-files"
    assert not any(fix.install for fix in error.fixes)


def test_a_system_library_is_not_mended_by_installing_its_user():
    text = traceback("+torch/a.py <module> f()", error="ImportError: /opt/rocm/lib/libMIOpen.so.1: undefined symbol: g")
    assert "libMIOpen.so.1" in only_error(text).fixes[0].summary


@pytest.mark.parametrize(("arguments", "rules"), [("**options", ["wrong-call"]), ("**kwargs", [])])
def test_unpacked_arguments_count_unless_the_program_passed_them(arguments, rules):
    error = "TypeError: Accelerator.__init__() got an unexpected keyword argument 'fresh'"
    report = explained(traceback(f"+upper/a.py start Accelerator({arguments})", error=error))
    assert [finding.rule for finding in report.findings] == rules


def test_a_real_pickle_that_names_an_absent_module(env):
    code = "import io, pickle\npickle._Unpickler(io.BytesIO(b'chelpers\\nScaler\\n.')).load()"
    assert only_error(crash(env, code)).subjects == ("model", "helpers")


def test_what_a_namesake_imports_is_not_to_be_installed():
    frame = "+fitz/__init__.py <module> from frontend import *"
    (fix,) = only_error(traceback(frame, error="ModuleNotFoundError: No module named 'frontend'")).fixes
    assert (fix.uninstall, fix.install) == (("fitz", "pymupdf"), ("pymupdf",))


def test_a_half_imported_module():
    error = "AttributeError: partially initialized module 'lower' has no attribute 'run' (due to a circular import)"
    assert [finding.rule for finding in explained(error).warnings] == ["shadowed-package"]
    text = traceback("a.py <module> import lower", "+lower/__init__.py <module> _C.start()", error=error)
    assert "lower imports lower.run, which it does not contain" in only_error(text).message


def test_a_header_of_torch_needs_no_system_package():
    assert "torch" in only_error("a.cu:1:10: fatal error: ATen/ATen.h: No such file or directory").subjects


def test_macos_names_the_library_that_needs_a_symbol():
    opened = f"ImportError: dlopen({SITE}/upper/_C.so, 2): Symbol not found: __ZN4absl4goneEv\n"
    assert only_error(f"{opened}  Referenced from: <A-1> /v/lib/libmiddle.dylib").subjects[0] == "libmiddle.dylib"


def test_a_package_that_lacks_its_own_library_on_macos():
    again, path = only_error(f"ImportError: dlopen({SITE}/upper/_C.so, 2): Library not loaded: libupper.dylib").fixes
    assert "install upper again" in again.summary
    assert "DYLD_LIBRARY_PATH" in path.summary


@pytest.mark.parametrize(
    ("folder", "package"),
    [
        (r"dgl\_ffi", "dgl"),
        ("dgl_ffi", "dgl"),
        ("torch_cluste", "torch-cluste"),
        ("llama_cpp_core", "llama-cpp-python"),
    ],
)
def test_a_private_folder_in_a_windows_path_is_no_package(folder, package):
    assert installed_in(rf"C:\v\Lib\site-packages\{folder}\base.py") == package


@pytest.mark.parametrize(("version", "advice"), [("4.30.0", "transformers>4.30.0"), ("99.0.0", "after 99.0.0 by now")])
def test_the_age_of_a_package_directs_the_search_for_a_name(version, advice):
    error = "ImportError: cannot import name 'Gone' from 'transformers'"
    text = traceback("a.py <module> from transformers import Gone", error=error)
    report = explained(f"{text}\ntransformers=={version}\nnumpy==1.26.4\n")
    assert not report.errors
    assert advice in str(report)


@pytest.mark.parametrize(("asked", "installs"), [("sklearn_like", ()), ("PIL", ("pillow",)), ("numpy", ())])
def test_pip_is_offered_another_name_only_for_a_known_module(asked, installs):
    text = f"ERROR: Could not find a version that satisfies the requirement {asked} (from versions: none)\n"
    assert only_error(f"{text}ERROR: No matching distribution found for {asked}").fixes[0].install == installs


def test_a_module_that_a_build_lacks_is_not_mended_by_installing_it():
    text = "Collecting upper\nerror: subprocess-exited-with-error\nModuleNotFoundError: No module named 'torch'"
    error = only_error(text)
    assert error.subjects[0] == "upper"
    assert "--no-build-isolation" in error.fixes[0].summary


def test_the_first_error_of_a_build_outranks_its_last_lines():
    text = "a.c:1:10: fatal error: hdf5.h: No such file or directory\nERROR: Failed building wheel for upper"
    (finding,) = explained(text).findings
    assert "libhdf5-dev" in finding.fixes[0].summary


def test_a_package_that_falls_back_on_compiling_is_not_called_broken():
    error = "ImportError: cannot import name 'fast' from 'upper'"
    tried = traceback("+upper/a.py <module> from upper import fast", error=error)
    built = "CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1."
    report = explained(f"{tried}\nDuring handling of the above exception, another exception occurred:\n\n{built}")
    assert not report.errors
    assert "build-settings" in {each.rule for each in report.warnings}


@pytest.mark.parametrize(("name", "installs"), [("accelerate", ("accelerate>=9.1",)), ("stranger", ())])
def test_a_stated_need_is_installed_only_if_its_name_is_known(name, installs):
    assert only_error(f"ImportError: this requires {name}>=9.1").fixes[0].install == installs


def test_a_bound_on_an_argument_is_no_stated_need():
    assert not explained("ValueError: this solver requires alpha >= 0.5").findings


def test_the_statement_above_a_bare_import_error_names_the_module():
    assert (
        "transformers" in only_error("from transformers import AdamW\nImportError: cannot import name 'AdamW'").subjects
    )


def test_a_real_file_that_hides_a_module_of_the_standard_library(env):
    (env.prefix / "bisect.py").write_text("raise KeyError('mine')")
    assert only_error(crash(env, "import statistics")).rule == "shadowed-package"


def test_a_script_that_hides_a_module_from_a_library():
    frames = "dis.py <module> import upper", "+upper/__init__.py <module> import inspect"
    text = traceback(*frames, error="AttributeError: module 'dis' has no attribute 'opmap'")
    assert only_error(text).rule == "shadowed-package"


def test_a_system_library_of_the_wrong_architecture_is_not_blamed_on_its_user():
    reason = "(mach-o file, but is an incompatible architecture (have 'x86_64', need 'arm64'))"
    assert "finds only /usr/local/lib/liba.dylib" in only_error(f"tried: '/usr/local/lib/liba.dylib' {reason}").message
    assert "upper was built for" in only_error(f"tried: '{SITE}/upper/liba.dylib' {reason}").message


@pytest.mark.parametrize("error", ["operator torchvision::nms does not exist", "No module named 'torch.fx'"])
def test_a_jetson_is_not_told_to_replace_its_torch_from_an_index(error):
    fixes = only_error(f"JetPack 5.1\nImportError: {error}").fixes
    assert not any(fix.install or "index" in fix.summary for fix in fixes)


@pytest.mark.parametrize("path", ["tests/integration/a.py", "/mnt/c/Users/me/a.py"])
def test_a_path_that_only_resembles_another_system_changes_no_advice(path):
    errors = "ImportError: libgomp.so.1: cannot open shared object file\noperator torchvision::nms does not exist"
    assert explained(f"{path}\n{errors}").errors == explained(errors).errors


@pytest.mark.parametrize("module", ["apex", "detectron2"])
def test_a_project_that_is_not_on_the_index_gets_no_install_command(module):
    (fix,) = only_error(f"ModuleNotFoundError: No module named '{module}'").fixes
    assert not fix.install and "github.com" in fix.summary


def test_a_standard_module_is_not_taken_for_a_package():
    text = traceback("+upper/a.py run time.gone()", error="AttributeError: module 'time' has no attribute 'gone'")
    assert only_error(text).subjects == ("upper", "python")


def test_a_missing_dll_is_named_also_where_an_import_ends_in_it():
    frames = ("app.py <module> import upper", "+upper/__init__.py <module> from upper._core import run")
    text = traceback(*frames, error="ImportError: DLL load failed while importing _core: not found")
    assert only_error(text).rule == "missing-library"


def test_a_hidden_private_submodule_is_not_taken_for_a_new_one():
    findings = explained("AttributeError: module 'jax' has no attribute '_src'").findings
    assert findings and not any(fix.install for finding in findings for fix in finding.fixes)


def test_a_missing_submodule_is_not_taken_for_a_missing_package():
    (finding,) = explained("ModuleNotFoundError: No module named 'lower.part'").findings
    assert "lower.part, which the installed version of lower does not have" in finding.message


@pytest.mark.parametrize(
    ("call", "subjects"), [("scipy.linalg.solve(a, b)", ("upper", "scipy")), ("own.solve(a, b)", ())]
)
def test_too_many_positions_blame_only_a_known_package(call, subjects):
    text = traceback(f"+upper/a.py run {call}", error="TypeError: solve() takes 1 positional argument but 2 were given")
    assert tuple(name for error in explained(text).errors for name in error.subjects) == subjects


def test_a_package_whose_own_library_lacks_its_symbol_has_a_second_copy():
    error = only_error(f"ImportError: {SITE}/torch/lib/libtorch_cpu.so: undefined symbol: _ZTIN3c1010TensorImplE")
    assert "other copies" in error.fixes[0].summary


def test_a_keyword_that_a_wrapper_refuses_is_traced_to_its_call():
    frames = (
        "app.py <module> print(mean_squared_error(a, f(b), squared=False))",
        "+sklearn/a.py wrapper bind(**kwargs)",
    )
    error = only_error(traceback(*frames, error="TypeError: got an unexpected keyword argument 'squared'"))
    assert "squared= to mean_squared_error" in error.message


def test_a_rocm_build_is_not_replaced_by_one_for_cuda():
    report = explained("torch==2.4.0+rocm6.1\nRuntimeError: HIP error: invalid device function")
    assert [finding.rule for finding in report.findings] == ["gpu-architecture"]


def test_a_jetson_is_not_sent_to_an_index_by_a_fault_in_its_dump():
    fixes = only_error(f"JetPack 5.1\n{OLD_TORCH_ON_NEW_CARD}").fixes
    assert not any(fix.install for fix in fixes)


@pytest.mark.parametrize("error", ["The installed version of bitsandbytes was compiled without", "Not compiled with"])
def test_a_package_of_plain_python_is_not_uninstalled_as_a_cpu_build(error):
    text = traceback("+transformers/a.py load run()", error=f"RuntimeError: {error} GPU support")
    assert "uninstall" not in str(explained(text))


def test_a_binary_named_above_the_error_tells_whose_library_is_missing():
    text = f"tried {SITE}/upper/ops.abi3.so\nthe reason:\nImportError: libnvrtc.so.12: cannot open shared object file"
    assert only_error(text).subjects[0] == "upper"


def test_an_error_of_windows_that_names_no_program_is_still_worded():
    text = traceback("+upper/a.py start run(command)", error="FileNotFoundError: [WinError 2] Not found")
    assert "upper starts a program" in only_error(text).message


def test_a_rule_of_the_users_is_matched_by_its_symptom_where_no_facts_decide_it(tmp_path):
    (tmp_path / "acme-old-codec.toml").write_text(
        """
        format = 1
        summary = "acme {packages.acme.version} cannot decode our streams"
        severity = "error"
        sources = ["reproduced"]
        symptom = "RuntimeError: the codec table ... is out of order"
        when = { packages.acme.version = "<2" }
        fixes = [{ install = ["acme>=2"] }]
        examples = [{ fires = true, packages = { acme = "1.0" } }, { fires = false, packages = { acme = "2.0" } }]
        """
    )
    log = traceback("+acme/codec.py decode check(table)", error="RuntimeError: the codec table 7 is out of order")
    error = only_error(log, rules=tmp_path)
    assert (error.rule, error.message) == ("acme-old-codec", "acme cannot decode our streams")
    assert error.fixes[0].install == ("acme>=2",)
    assert not explained(
        f"{log}\nPackage Version\n------- -------\nacme 2.1\nnumpy 2.0.0\npip 24.0", rules=tmp_path
    ).errors
