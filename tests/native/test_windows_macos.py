"""Windows and macOS files, judged on this host."""

import shutil
import sys
from dataclasses import replace

import pytest
from cross import macho, pe, universal

import envcheck
from envcheck._collectors.toolchain import collect_toolchain
from envcheck._pipeline import live
from envcheck._system import System

STRING = "namespace std { struct string; } struct Tensor;"
C10 = f"""{STRING}
    __declspec(dllexport) void show(std::string*) {{}}
    __declspec(dllexport) void add(Tensor*) {{}}
    extern "C" __declspec(dllexport) void plain() {{}}
"""
TAKES_STRING, TAKES_TENSOR = "?show@@YAXPEAUstring@std@@@Z", "?add@@YAXPEAUTensor@@@Z"
RUNTIMES = {"Debug": {"MSVCP140D.dll": ["f"]}, "Release": {"MSVCP140.dll": ["f"]}, "static": {}}


def verdict(report):
    return [(finding.severity, finding.rule) for finding in report.findings]


def target(folder, text):
    (folder / "target.toml").write_text(text)
    return folder / "target.toml"


@pytest.mark.parametrize(
    ("program", "library", "name", "severity"),
    [
        ("Debug", "Release", TAKES_STRING, "error"),
        ("Release", "Debug", TAKES_STRING, "error"),
        ("Debug", "Release", TAKES_TENSOR, "warning"),
        ("Debug", "Release", "plain", None),
        ("Debug", "Debug", TAKES_STRING, None),
        ("Debug", "static", TAKES_STRING, None),
    ],
)
def test_debug_against_release(env, tmp_path, program, library, name, severity):
    pe(tmp_path / "app/c10.dll", C10, RUNTIMES[library])
    report = env.check(binaries=pe(tmp_path / "app/app.exe", "", {"C10.dll": [name], **RUNTIMES[program]}))
    assert verdict(report) == ([(severity, "debug-release")] if severity else [])
    assert all(f"app.exe is a {program} build" in finding.message for finding in report.findings)
    assert any("MSVCP140" in skipped.why for skipped in report.skipped)


def test_a_missing_dll_is_an_error_only_where_it_ships_with_its_user(env, tmp_path):
    app = pe(tmp_path / "app/app.exe", "", {"fbgemm.dll": ["plain"], "KERNEL32.dll": ["Sleep"]})
    assert verdict(env.check(binaries=app)) == [("warning", "missing-library")]
    pe(tmp_path / "app/fbgemm.dll", C10, {"asmjit.dll": ["jit"]})
    (error,) = env.check(binaries=app.parent).findings
    assert (error.severity, "asmjit.dll" in error.message, "WinError 126" in error.symptom) == ("error", True, True)
    pe(tmp_path / "app/ASMJIT.DLL", C10.replace("plain", "jit"))
    assert verdict(env.check(binaries=app)) == []


def test_a_dll_that_is_there_but_unfit(env, tmp_path):
    app = pe(tmp_path / "app/app.exe", "", {"a.dll": ["plain"]})
    dll = pe(tmp_path / "app/a.dll", C10, arch="i686")
    assert verdict(env.check(binaries=app)) == [("error", "wrong-architecture")]
    pe(dll)
    assert verdict(env.check(binaries=app)) == [("error", "missing-symbol")]
    dll.write_bytes(dll.read_bytes()[:600])
    assert verdict(env.check(binaries=app)) == [("error", "corrupt-library")]


def test_an_extension_meets_the_wheels_beside_it(env, tmp_path):
    site = tmp_path / "windows"
    pe(site / "torch/lib/c10.dll", C10)
    env.install("torch", files={"torch/lib/c10.dll": None}, site=site)
    assert verdict(env.check(binaries=pe(site / "vision/_C.pyd", "", {"c10.dll": ["plain"]}))) == []
    newer = pe(site / "vision/_C.pyd", "", {"c10.dll": ["newer"]})
    assert verdict(env.check(binaries=newer)) == [("error", "missing-symbol")]


def test_windows_on_arm_runs_intel_programs_but_not_the_reverse(env, tmp_path):
    intel, arm = (pe(tmp_path / arch / "app.exe", arch=arch) for arch in ("x86_64", "aarch64"))
    assert verdict(env.check(binaries=arm, target="windows")) == [("error", "wrong-architecture")]
    assert verdict(env.check(binaries=intel, target=target(tmp_path, 'os.name="windows"\ncpu.arch="aarch64"'))) == []


def test_rpath_is_inherited_from_the_program(env, tmp_path):
    inner = macho(tmp_path / "build/libinner.dylib")
    outer = macho(tmp_path / "build/libouter.dylib", inner)
    app = macho(tmp_path / "app/bin/app", outer, rpaths=["@executable_path/../lib"])
    lib = tmp_path / "app/lib"
    lib.mkdir()
    shutil.move(outer, lib)
    inner.unlink()
    (error,) = env.check(binaries=app).findings
    assert (error.severity, error.symptom) == ("error", "Library not loaded: @rpath/libinner.dylib")
    intel = macho(lib / "libinner.dylib", arch="x86_64")
    assert verdict(env.check(binaries=app)) == [("error", "wrong-architecture")]
    universal(intel, intel, macho(inner))
    assert verdict(env.check(binaries=app)) == []


def test_a_fixed_place_on_the_mac_cannot_be_seen(env, tmp_path):
    omp = macho(tmp_path / "brew/libomp.dylib")
    app = macho(tmp_path / "app/app", omp, rpaths=["/opt/homebrew/opt/libomp/lib"])
    omp.unlink()
    (warning,) = env.check(binaries=app).findings
    assert (warning.severity, warning.fixes[0].summary) == ("warning", "brew install libomp")


@pytest.mark.parametrize(
    ("arch", "version", "expected"),
    [
        ("aarch64", "14.0", []),
        ("aarch64", "13.6", [("warning", "minimum-os")]),
        ("x86_64", "14", [("error", "wrong-architecture")]),
    ],
)
def test_a_mac_as_target(env, tmp_path, arch, version, expected):
    mac = target(tmp_path, f'os = {{ name = "macos", version = "{version}" }}\ncpu.arch = "{arch}"')
    assert verdict(env.check(binaries=macho(tmp_path / "app/app", minimum="14.0"), target=mac)) == expected


@pytest.fixture
def pretend(monkeypatch):
    """Makes the checked interpreter describe itself as another system's."""
    find = live.find_interpreter

    def pretend(**facts):
        monkeypatch.setattr(live, "find_interpreter", lambda *arguments: replace(find(*arguments), **facts))

    return pretend


@pytest.fixture
def windows(env, pretend):
    """Installs a package whose extension needs the DLLs, and gives the verdict on all that is installed."""
    pretend(platform="win32", suffixes=(".cp311-win_amd64.pyd", ".pyd"))

    def install(name, needs=(), source="", **files):
        pe(env.site / name / "_C.pyd", "", dict.fromkeys(needs, ("plain",)))
        files = {f"{name}/{path}": None for path in (*files.values(), "_C.pyd")}
        env.install(name, files={f"{name}/__init__.py": f"{source}\nimport {name}._C", **files})
        return verdict(env.check())

    return install


def test_a_dll_that_is_nowhere_stops_an_import_on_windows(env, windows):
    assert windows("app", ["libomp140.x86_64.dll"]) == [("error", "missing-library")]
    pe(env.prefix / "Library/bin/libomp140.x86_64.dll", C10)
    assert verdict(env.check()) == []


def test_a_package_that_adds_a_folder_may_find_a_dll_there(env, windows, tmp_path, monkeypatch):
    source = "import os\nos.add_dll_directory(os.environ['SDK'])"
    assert windows("app", ["sdk.dll"], source) == [("warning", "missing-library")]
    monkeypatch.setenv("PATH", str(pe(tmp_path / "tools/sdk.dll", C10).parent))
    assert verdict(env.check()) == []


def test_a_package_may_add_a_folder_for_one_that_it_imports(env, windows):
    windows("inner", ["sdk.dll"])
    windows("outer", source="import os\nos.add_dll_directory(os.environ['SDK'])\nimport inner")
    assert [each.breaks for each in env.check().errors] == [("inner",)]


def test_an_import_that_is_ready_for_a_missing_dll_goes_on(env, windows):
    windows("app", ["cuda.dll"])
    (env.site / "app/__init__.py").write_text("try:\n    import app._C\nexcept ImportError:\n    pass")
    assert verdict(env.check()) == []


def test_a_deleted_dll_is_its_wheels_fault(env, windows):
    dll = pe(env.site / "app/blas.dll", C10)
    assert windows("app", ["blas.dll"], "import os\nos.add_dll_directory(__path__[0])", dll="blas.dll") == []
    dll.unlink()
    assert verdict(env.check()) == [("error", "missing-files")]


def test_a_copy_of_the_cxx_runtime_serves_only_after_its_package(env, windows, tmp_path):
    pe(env.site / "holder/msvcp140.dll", C10)
    windows("holder", ["msvcp140.dll"], dll="msvcp140.dll")
    assert windows("user", ["msvcp140.dll"]) == [("error", "missing-library")]
    (script := tmp_path / "app.py").write_text("import holder, user")
    assert env.check(script=script).ok


def test_a_helper_that_was_imported_first_may_have_added_a_folder(env, windows):
    env.install("helper", files={"helper.py": "import os\nos.add_dll_directory(os.environ['SDK'])"})
    assert windows("app", ["sdk.dll"], "import helper") == [("warning", "missing-library")]


def test_a_dll_of_a_package_that_is_not_loaded_proves_nothing(env, windows):
    pe(env.site / "other/sdk.dll", "")
    windows("other", dll="sdk.dll")
    assert windows("app", ["sdk.dll"]) == [("warning", "missing-symbol")]
    assert windows("app", ["sdk.dll"], "import other") == [("error", "missing-symbol")]


def test_windows_is_searched_for_its_own_parts(env, windows, tmp_path, monkeypatch):
    assert windows("app", ["opengl32.dll", "api-ms-win-core-heap-l1-1-0.dll"]) == []
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    assert verdict(env.check()) == [("error", "missing-library")]
    pe(tmp_path / "System32/opengl32.dll", "")
    assert verdict(env.check()) == []


START = "import multiprocessing as mp\n"
GUARD = "if __name__ == '__main__':\n    "
EXECUTOR = "from concurrent.futures import ProcessPoolExecutor\nwith ProcessPoolExecutor() as it:\n    "


@pytest.mark.parametrize(
    ("source", "rule", "platforms"),
    [
        ("import signal\nsignal.signal(signal.SIGALRM, print)", "missing-name", ["win32"]),
        ("from os import fork", "missing-name", ["win32"]),
        ("import os\nif hasattr(os, 'fork'):\n    os.fork()", None, []),
        ("import os, sys\nif sys.platform != 'win32':\n    os.getuid()", None, []),
        ("import os\nos.getuid = lambda: 0\nos.getuid()", None, []),
        (f"{START}{GUARD}mp.set_start_method('fork')", "not-portable", ["win32"]),
        (f"{START}if 'fork' in mp.get_all_start_methods():\n    mp.get_context('fork')", None, []),
        (f"{START}mp.Process(target=print).start()", "not-portable", ["win32", "darwin"]),
        (f"{START}def main():\n    mp.Pool(2)\nmain()", "not-portable", ["win32", "darwin"]),
        (f"{EXECUTOR}it.submit(print)", "not-portable", ["win32", "darwin"]),
        (f"{EXECUTOR}pass", None, []),
        (f"{START}{GUARD}mp.Pool(2)", None, []),
        (f"{START}if mp.parent_process() is None:\n    mp.Pool(2)", None, []),
    ],
)
@pytest.mark.parametrize("platform", ["linux", "win32", "darwin"])
def test_a_program_that_is_not_portable(env, pretend, tmp_path, source, rule, platforms, platform):
    pretend(platform=platform, version=(3, 11, 0))
    (script := tmp_path / "app.py").write_text(source)
    assert [each.rule for each in env.check(script=script).errors] == [rule] * (platform in platforms)


@pytest.mark.parametrize(
    ("test", "is_decided"),
    [("os.path.exists('/proc/self')", False), ("shutil.which('sh')", False), ("os.path.exists(__file__)", True)],
)
def test_the_files_of_this_machine_say_nothing_of_a_target(env, pretend, tmp_path, test, is_decided):
    pretend(platform="win32", version=(3, 11, 0), stands_in=True)
    (script := tmp_path / "app.py").write_text(f"import os, shutil\nif {test}:\n    os.getuid()")
    assert bool(env.check(script=script).errors) == is_decided


@pytest.mark.parametrize(
    ("move", "is_refused"),
    [
        ("torch.from_numpy(doubles).to('mps')", True),
        ("torch.tensor(doubles[1:] * 2, device='mps')", True),
        ("torch.from_numpy(doubles).float().to('mps')", False),
        ("torch.from_numpy(doubles).to('mps', torch.float32)", False),
        ("torch.from_numpy(doubles.astype('f4')).to('mps')", False),
        ("torch.tensor(doubles, device='mps', dtype=torch.float32)", False),
        ("torch.tensor(numpy.ones(4, 'f4'), device='mps')", False),
    ],
)
def test_wheels_that_were_installed_for_a_mac_are_judged_as_on_one(env, tmp_path, move, is_refused):
    macho(env.site / "numpy/_C.cpython-{}{}-darwin.so".format(*sys.version_info))
    env.install("numpy", files={"numpy/__init__.py": "import numpy._C\nones = eval('print')"})
    env.install("torch", files={"torch/__init__.py": "from_numpy, tensor, float32 = eval('[print] * 3')"})
    next(env.site.glob("numpy-*.dist-info")).joinpath("WHEEL").write_text("Tag: py3-none-macosx_11_0_arm64\n")
    (script := tmp_path / "app.py").write_text(f"import numpy, torch\ndoubles = numpy.ones(4)\n{move}")
    report = env.check(script=script, target="macos")
    assert verdict(report) == [("error", "gpu-feature")] * is_refused


def test_windows_finds_a_program_by_any_ending_of_pathext(tmp_path):
    (tmp_path / "npm.cmd").touch(0o755)
    system = System({"PATH": str(tmp_path), "PATHEXT": ".EXE;.CMD;"})
    system.platform = "win32"
    assert system.which("npm") == system.which("npm.cmd") == str(tmp_path / "npm.cmd") and not system.which("node")


def test_a_plain_check_on_macos_sees_an_intel_wheel(env, pretend, tmp_path):
    pretend(platform="darwin", suffixes=(".so",), executable=str(macho(tmp_path / "mac/python")))
    for arch, expected in (("aarch64", []), ("x86_64", [("error", "wrong-architecture")])):
        macho(env.site / "numpy/_core.so", arch=arch)
        env.install("numpy", files={"numpy/__init__.py": "import numpy._core", "numpy/_core.so": None})
        assert verdict(env.check()) == expected
    assert '"arch": "aarch64"' in envcheck.collect(python=env.python).to_json()


def test_intel_openmp_twice_on_windows(env):
    env.install("torch", files={"torch/lib/libiomp5md.dll": b"", "functorch/libiomp5md.dll": b""})
    env.install("scikit-learn", files={"sklearn/.libs/vcomp140.dll": b""})
    assert verdict(env.check()) == [("note", "duplicate-openmp")]
    env.install("ctranslate2", files={"ctranslate2/libiomp5md.dll": b""})
    assert verdict(env.check()) == [("warning", "duplicate-openmp")]


def test_windows_does_not_search_path_for_the_dlls_of_an_extension(env, pretend, tmp_path, monkeypatch):
    pe(env.site / "torch/_C.pyd", "", {"codec.dll": ["plain"]})
    env.install("torch", files={"torch/__init__.py": "import torch._C", "torch/_C.pyd": None})
    monkeypatch.setenv("PATH", str(pe(tmp_path / "tools/codec.dll", C10).parent))
    for version, expected in (((3, 11, 0), [("error", "missing-library")]), ((3, 7, 0), [])):
        pretend(platform="win32", suffixes=(".pyd",), version=version)
        assert verdict(env.check()) == expected


def test_windows_ignores_the_case_of_a_variable():
    system = System({"PROGRAMFILES": "C:/Programs"})
    system.platform = "win32"
    assert system.getenv("ProgramFiles") == "C:/Programs"


@pytest.mark.parametrize(("present", "version"), [((), None), (("/Applications/Xcode.app",), "16.0.0")])
def test_a_mac_without_developer_tools_starts_no_compiler(present, version):
    started = []

    class Mac(System):
        def which(self, name):
            return f"/usr/bin/{name}"

        def exists(self, path):
            return path in present

        def run(self, command, seconds):
            started.append(command)
            return "Apple clang version 16.0.0"

    system = Mac({})
    system.platform = "darwin"
    assert collect_toolchain(system, []).clang == version and bool(started) == bool(present)
