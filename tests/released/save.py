"""Saves what a released envcheck writes and how its guard ends programs, for test_released.py to compare with today.

    PYTHONPATH=tests python tests/released/save.py RELEASED_PYTHON tests/released/COMMIT

The folder must already hold `rules/`, `target.toml` and `settings/`. Files of an earlier release are never saved again.
"""

import json
import os
import platform
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import cross
import model_makers
from gpu_support import container, install_torch, section
from guarded import PROGRAMS, ending
from image_makers import FOLDER, Link, save, tar
from support import EXTENSION_SUFFIX, ROOT, Environment, compile_extension, compile_library, run

DEFINES, LACKS = "int answer(void) { return 42; }", "int other(void) { return 0; }"
CALLS = "int answer(void); int ask(void) { return answer(); }"
GREET = "#include <bits/stringfwd.h>\nnamespace dep { int greet(const std::string&); }\n"
ORIGIN = "-Wl,--enable-new-dtags,-rpath,$ORIGIN"


def extension_package(env, name, source, *flags, init="", requires=(), **options):
    compile_extension(env.site / name, "_core", source, *flags, **options)
    files = dict.fromkeys(path for path in (env.site / name).iterdir())
    env.install(name, "1.0", {**files, f"{name}/__init__.py": f"{init}\nfrom . import _core\n"}, requires)


def imports(env, folder):
    env.install("lib", "2.0", {"lib/__init__.py": "__version__ = '2.0'\nkept = 1", "lib/gone.py": ""})
    (env.site / "lib/gone.py").unlink()
    env.install("lib", "1.0", {"lib/__init__.py": ""}, site=folder / "later")
    (env.site / "later.pth").write_text(str(folder / "later"))
    sources = {
        "named": "from lib import removed",
        "attribute": "import lib\nvalue = lib.dropped",
        "submodule": "import lib.moved",
        "absent": "import nowhere",
        "deleted": "import lib.gone",
        "standard": "from collections import Mapping",
        "legacy": "import cStringIO",
        "guarded": "import lib\nif lib.__version__.startswith('2.'):\n    raise ImportError('lib 2 is too new')",
        "user": "import named, absent",
    }
    for name, source in sources.items():
        env.install(name, files={f"{name}.py": source}, requires=["lib<2"] * (name in ("named", "guarded")))
    env.install("runtime", files={"runtime/__init__.py": "", "runtime/core.py": "cpu = 1"})
    env.install("runtime-gpu", files={"runtime/__init__.py": "", "runtime/core.py": "gpu = 'yes'"})
    (env.install("nameless") / "METADATA").write_text("")
    env.install("numpy", "2.1.0", {"numpy/__init__.py": "__version__ = '2.1.0'"})
    env.install("scorer", "1.4")
    stamp = 'const char stamp[] = "numpy.core._multiarray_umath";'
    extension_package(env, "arrays", stamp, init="import numpy")
    env.install("protobuf", "3.19.0", {"google/protobuf/__init__.py": "", "google/protobuf/descriptor.py": ""})
    generated = "from google.protobuf import descriptor\nfrom google.protobuf.internal import builder\n"
    env.install("messages", files={"messages/__init__.py": "from . import a_pb2", "messages/a_pb2.py": generated})
    return [], {}


def script(env, folder):
    env.install("lib", "2.0", {"lib/__init__.py": "", "lib/extra.py": "import nowhere"})
    env.install("unused", files={"unused.py": "import elsewhere"})
    (folder / "app.py").write_text("import lib.extra\n")
    return [folder / "app.py"], {}


def libraries(env, folder):
    def library(path, source, *flags, **options):
        return compile_library(env.site / path, source, *flags, **options)

    def versioned(path, version):
        (folder / "map").write_text(f"{version} {{ global: *; }};")
        return compile_library(path, DEFINES, f"-Wl,--version-script,{folder / 'map'}")

    extension_package(env, "absent", CALLS, compile_library(folder / "libabsent.so.1", DEFINES))
    env.install("user", files={"user.py": "import absent"})
    env.install("dep", "2.0", dict.fromkeys([library("dep/libdep.so.2", DEFINES), library("dep/liboff.so", DEFINES)]))
    older = compile_library(folder / "libdep.so.1", DEFINES)
    extension_package(env, "renamed", CALLS, older, f"{ORIGIN}/../dep", requires=["dep<2"])
    extension_package(env, "offpath", CALLS, env.site / "dep/liboff.so")
    extension_package(
        env, "symbol", "int no(void); int ask(void) { return no(); }", env.site / "dep/libdep.so.2", f"{ORIGIN}/../dep"
    )
    extension_package(env, "hidden", CALLS, versioned(env.site / "hidden/libver.so", "VER_2"), ORIGIN)
    versioned(folder / "front/libver.so", "VER_1")
    extension_package(env, "cut", CALLS, library("cut/libcut.so", DEFINES), ORIGIN)
    os.truncate(env.site / "cut/libcut.so", 40)
    extension_package(env, "lost", CALLS, library("lost/liblost.so", DEFINES), ORIGIN)
    (env.site / "lost/liblost.so").unlink()
    extension_package(env, "musl", "", compile_library(folder / "libc.musl-x86_64.so.1", ""))
    extension_package(env, "foreign", CALLS, library("foreign/libforeign.so", DEFINES), ORIGIN)
    with open(env.site / "foreign/libforeign.so", "r+b") as file:
        file.seek(18)  # e_machine
        file.write(b"\xb7\0")
    old = compile_extension(env.site / "stale", "_core")
    old = old.rename(old.with_name("_core.cpython-38-" + EXTENSION_SUFFIX.split("-", 2)[2]))
    env.install("stale", files={"stale/__init__.py": "from . import _core", old: None})
    body = GREET + "int dep::greet(const std::string&) { return 0; }"
    strings = library("strings/libstrings.so", body, "-D_GLIBCXX_USE_CXX11_ABI=0", compiler="g++")
    env.install("strings", files={strings: None})
    call = f"\n{GREET}int ask(const std::string& s) {{ return dep::greet(s); }}"
    extension_package(env, "abi", call, strings, f"{ORIGIN}/../strings", compiler="g++")
    extension_package(env, "first", "", library("first/librival.so", LACKS + "char larger[9000] = {1};"), ORIGIN)
    extension_package(env, "second", CALLS, library("second/librival.so", DEFINES), ORIGIN)
    for name, runtime in (("intel", "libiomp5.so"), ("llvm", "libomp-1a2b.so")):
        extension_package(env, name, "", library(f"{name}/{runtime}", ""), ORIGIN)
    swallowed = library("torchvision/_C.so", CALLS)
    files = {"torchvision/__init__.py": "from . import extension", "torchvision/extension.py": "", swallowed: None}
    env.install("torchvision", "0.16.0", files)
    return [], {"LD_LIBRARY_PATH": folder / "front"}


def binaries(env, folder):
    rare = compile_library(folder / "librare.so", "void rare(void) {}")
    source = "void rare(void); int main(int count) { if (count > 1) rare(); }"
    run("gcc", "-w", "-o", folder / "lazy", "-xc", "-", "-xnone", rare, "-Wl,-z,lazy", ORIGIN, input=source, check=True)
    compile_library(rare, "")
    source = "#include <stdlib.h>\nvoid* grow(void* p) { return reallocarray(p, 2, 2); }"
    needy = compile_library(folder / "libneedy.so", source, "-Wl,-z,x86-64-v3,-z,execstack,-z,max-page-size=4096")
    clear = "_ZN6caffe26NetDef5ClearEv"
    torch = folder / "libtorch"
    core = compile_library(torch / "lib/libc10.so", f"void {clear}(void) {{}}")
    compile_library(torch / "lib/libtorch.so", "", core, ORIGIN)
    compile_library(torch / "lib/libplugin.so", "", compile_library(folder / "libabsent.so", ""))
    (torch / "include/caffe2/proto").mkdir(parents=True)
    (torch / "include/caffe2/proto/caffe2.pb.h").write_text("#if PROTOBUF_VERSION < 3011000\n")
    (torch / "build-version").write_text("1.6.0+cpu\n")
    protobuf = compile_library(torch / "lib/libprotobuf.so.32", "")
    source = f"void {clear}(void); void use(void) {{ {clear}(); }}"
    user = compile_library(folder / "libuser.so", source, core, protobuf, f"-Wl,-rpath,{torch}/lib")
    return [f"--binary={path}" for path in (folder / "lazy", needy, torch, user)], {}


def windows_and_macos(env, folder):
    show = "namespace std { struct string; } __declspec(dllexport) void show(std::string*) {}"
    cross.pe(folder / "win/c10.dll", show, {"MSVCP140.dll": ["f"]})
    cross.pe(folder / "win/narrow.dll", arch="i686")
    (folder / "win/cut.dll").write_bytes(cross.pe(folder / "win/old.dll").read_bytes()[:300])
    needs = {"c10.dll": ["?show@@YAXPEAUstring@std@@@Z"], "MSVCP140D.dll": ["f"]}
    programs = [cross.pe(folder / "win/debug.exe", "", needs)]
    for name in ("narrow", "old", "cut", "fbgemm"):
        programs.append(cross.pe(folder / f"win/needs_{name}.exe", "", {f"{name}.dll": ["plain"]}))
    inner, intel = (cross.macho(folder / f"mac/lib{name}.dylib") for name in ("inner", "intel"))
    app = cross.macho(folder / "mac/app", inner, intel, rpaths=["@executable_path"], minimum="14.0")
    inner.unlink()
    cross.macho(intel, arch="x86_64")
    return [f"--binary={program}" for program in (*programs, app)], {}


def models_and_project(env, folder):
    env.install("onnxruntime", "1.14.1")
    env.install("tflite-runtime", "2.14.0")
    (folder / "pointer.gguf").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1000\n")
    weights = [model_makers.external("absent.bin")]
    models = [
        model_makers.write_onnx(folder / "new.onnx", opsets={"": 21}, ir=10),
        model_makers.write_onnx(folder / "split.onnx", [model_makers.ADD], weights),
        model_makers.write_tflite(folder / "wide.tflite", height=2000),
        model_makers.write_safetensors(folder / "cut.safetensors"),
        folder / "pointer.gguf",
    ]
    os.truncate(folder / "cut.safetensors", 300)
    (project := folder / "crate").mkdir()
    crates = ("burn-core", "burn-import")
    needs = "".join(f'{name} = "0.13.2"\n' for name in crates)
    (project / "Cargo.toml").write_text(f'[package]\nname = "app"\nversion = "0.1.0"\n[dependencies]\n{needs}')
    source = 'source = "registry+https://github.com/rust-lang/crates.io-index"'
    locked = "".join(f'[[package]]\nname = "{name}"\nversion = "0.13.2"\n{source}\n' for name in crates)
    (project / "Cargo.lock").write_text(f"version = 3\n{locked}")
    (project / "rust-toolchain.toml").write_text('[toolchain]\nchannel = "1.79.0"\n')
    return [*(f"--model={model}" for model in models), f"--project={project}"], {}


def gpu(env, folder):
    install_torch(env, "12.4", "sm_75 sm_80 sm_90", "2.5.1")
    env.install("torchvision", "0.18.0", requires=["torch==2.3.0"])
    provider = env.site / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
    compile_library(provider, section(container("sm_60 sm_80")), compile_library(folder / "libcudnn.so.7", ""))
    files = {"onnxruntime/capi/build_and_package_info.py": "cuda_version = '12.2'", provider: None}
    env.install("onnxruntime-gpu", "1.22.0", {"onnxruntime/__init__.py": "", **files})
    driver = compile_library(folder / "driver/libnvidia-ml.so.1", (ROOT / "tests/nvml_stand_in.c").read_text()).parent
    (driver / "libcuda.so.1").symlink_to(compile_library(driver / "libcuda.so.570.26", ""))
    return [], {"LD_LIBRARY_PATH": driver, "NVML_CARDS": "12.0 8.0", "CUDA_VISIBLE_DEVICES": "0"}


def program(env, folder):
    library = """
        import subprocess
        class Table:
            def add(self, row, *, sort=False): pass
        def convert():
            subprocess.run(["absent-converter"])
    """
    env.install("lib", "2.0", {"lib/__init__.py": library})
    lines = ["lib.Table().append(1)", "lib.Table().add(1, inplace=True)", "lib.convert()", "lib.Tabel()"]
    source = ["import sys, lib", *lines, "if len(sys.argv) > 1:\n    lib.optional", "def unused():\n    import nowhere"]
    (folder / "app.py").write_text("\n".join(source))
    return [folder / "app.py"], {}


def saved_models(env, folder):
    env.install("lib", "2.0", {"lib.py": ""})
    for module in ("lib", "nowhere"):
        (folder / f"{module}.pkl").write_bytes(b"\x80\x02c%b\nModel\n)\x81." % module.encode())
    return [f"--model={path}" for path in sorted(folder.glob("*.pkl"))], {}


def image(env, folder):
    files = {"venv/bin/python": Link("/usr/local/bin/python3"), "etc/apk": FOLDER}
    demand = "NVIDIA_REQUIRE_CUDA=cuda>=12.8"
    return ["--image", save(folder / "app.tar", [tar(files)], Cmd=["/venv/bin/python"], Env=[demand])], {}


SCENES = (
    imports,
    script,
    libraries,
    binaries,
    windows_and_macos,
    models_and_project,
    gpu,
    program,
    saved_models,
    image,
)
# What each report judges: the arguments of `envcheck check`, and the folder to run it in.
REPORTS = {
    **{scene.__name__: (f"--snapshot snapshots/{scene.__name__}.json", ".") for scene in SCENES},
    "own_rule": ("--snapshot snapshots/imports.json --rules rules --only scorer", "."),
    "only_and_ignore": (
        "--snapshot snapshots/libraries.json --only user --only symbol --ignore missing-symbol:dep",
        ".",
    ),
    "binaries_on_target": ("--snapshot snapshots/binaries.json --target target.toml", "."),
    "gpu_required": ("--snapshot snapshots/gpu.json --require cuda", "."),
    "gpu_on_target": ("--snapshot snapshots/gpu.json --require cuda --target target.toml", "."),
    "snapshot_as_target": ("--lock settings/requirements.txt --require cuda --target snapshots/gpu.json", "."),
    "settings": ("--lock requirements.txt", "settings"),
}


def save_snapshot(python, scene, destination):
    with tempfile.TemporaryDirectory() as temporary:
        env = Environment(Path(temporary, "env"))
        arguments, variables = scene(env, Path(temporary))
        variables = {
            "PATH": "/usr/bin",
            "CUDA_HOME": "/nonexistent",
            "LD_LIBRARY_PATH": "",
            "PYTHONPATH": "",
            **variables,
        }
        arguments += [] if scene is image else ["--python", env.python]
        command = [python, "-m", "envcheck", "snapshot", "--no-cache", *arguments]
        text = run(*command, env=variables, cwd=temporary, check=True).stdout
    machine = {f'"{socket.gethostname()}"': '"node"', platform.release(): "6.1.0"}
    for own, neutral in {temporary: "/srv", sys.base_prefix: "/opt/python", **machine}.items():
        text = text.replace(own, neutral)
    destination.write_text(text)


def save_endings(python, folder):
    endings = {}
    for name in PROGRAMS:
        with tempfile.TemporaryDirectory() as temporary:
            endings[name] = ending(name, python, Path(temporary))
    (folder / "guarded.json").write_text(json.dumps(endings, indent=1) + "\n")


def main(python, folder):
    for name in ("snapshots", "reports"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
    for scene in SCENES:
        save_snapshot(python, scene, folder / f"snapshots/{scene.__name__}.json")
    commands = {}
    for name, (arguments, cwd) in REPORTS.items():
        done = run(python, "-m", "envcheck", "check", "--format=json", *arguments.split(), cwd=folder / cwd)
        assert done.stdout, done.stderr
        (folder / f"reports/{name}.json").write_text(done.stdout.replace(str(folder), "/srv"))
        commands[name] = {"arguments": arguments, "folder": cwd, "status": done.returncode}
    (folder / "commands.json").write_text(json.dumps(commands, indent=1) + "\n")
    save_endings(python, folder)
    (folder / "surface.json").write_text(run(python, Path(__file__).with_name("surface.py"), cwd=folder).stdout)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), Path(sys.argv[2]).resolve())
