"""`--binary` on Linux. The real loader says what is true."""

import platform
import shutil

import pytest
from support import compile_extension, compile_library, run

import envcheck

NAMED = "#include <bits/stringfwd.h>\nnamespace c10 { int size(const std::string&)"


def verdict(report):
    return [(finding.severity, finding.rule) for finding in report.findings]


def compile_program(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    done = run("g++", "-w", "-Wl,--no-as-needed", "-o", path, "-x", "c++", "-", "-x", "none", *flags, input=source)
    assert done.returncode == 0, done.stderr
    return path


def abi(value):
    return f"-D_GLIBCXX_USE_CXX11_ABI={value}"


def libtorch(folder, version, source=""):
    core = compile_library(folder / "lib/libc10.so", source)
    compile_library(folder / "lib/libtorch.so", "", core, "-Wl,-rpath,$ORIGIN")
    (folder / "include").mkdir()
    (folder / "build-version").write_text(f"{version}\n")
    return folder


@pytest.mark.parametrize("built", [0, 1])
def test_a_program_of_the_other_string_abi(env, tmp_path, built):
    library = compile_library(tmp_path / "libc10.so", NAMED + "{ return 0; } }", abi(built), compiler="g++")
    source = NAMED + "; } int main() { return c10::size(*(std::string*)8); }"
    app = compile_program(tmp_path / "app", source, abi(built), library, "-Wl,-rpath,$ORIGIN")
    assert (run(app).returncode, verdict(env.check(binaries=app))) == (0, [])
    compile_library(library, NAMED + "{ return 0; } }", abi(1 - built), compiler="g++")
    (error,) = env.check(binaries=app).findings
    assert (error.severity, error.rule) == ("error", "cxx-abi")
    assert error.symptom in run(app).stderr
    assert error.fixes[0].summary == f"rebuild app with {abi(1 - built)}"


def test_an_extension_of_the_other_string_abi(env):
    library = compile_library(env.site / "libnames.so", NAMED + "{ return 0; } }", abi(1), compiler="g++")
    source = f"\n{NAMED}; }} int use(std::string& name) {{ return c10::size(name); }}"
    extension = compile_extension(env.site, "ops", source, abi(0), library, "-Wl,-rpath,$ORIGIN", compiler="g++")
    env.install("ops", files={extension.name: None})
    for report in (env.check(), env.check(binaries=extension)):
        (error,) = report.errors
        assert (error.rule, error.breaks) == ("cxx-abi", ("ops",))
        assert error.symptom in env.import_error("ops")


def test_a_function_that_is_bound_lazily_is_a_warning(env, tmp_path):
    library = compile_library(tmp_path / "liba.so", "void rare(void) {}")
    source = 'extern "C" void rare(); int main(int count, char**) { if (count > 1) rare(); }'
    lazy, now = (
        compile_program(tmp_path / mode, source, library, f"-Wl,-z,{mode},-rpath,$ORIGIN") for mode in ("lazy", "now")
    )
    compile_library(library, "")
    assert (run(lazy).returncode, verdict(env.check(binaries=lazy))) == (0, [("warning", "missing-symbol")])
    assert (run(now).returncode, verdict(env.check(binaries=now))) == (127, [("error", "missing-symbol")])


def test_protobuf_was_upgraded_under_a_program(env, tmp_path):
    old = compile_library(tmp_path / "libprotobuf.so.31", "")
    app = compile_program(tmp_path / "app", "int main() {}", old, "-Wl,-rpath,$ORIGIN")
    old.rename(tmp_path / "libprotobuf.so.32")
    (error,) = env.check(binaries=app).errors
    assert "protobuf 3.20" in error.message
    assert error.symptom in run(app).stderr


@pytest.mark.parametrize(
    ("soname", "message", "fires"), [(22, "NetDef", False), (32, "NetDef", True), (32, "Own", False)]
)
def test_protobuf_against_the_one_that_libtorch_was_built_with(env, tmp_path, soname, message, fires):
    function = f"_ZN6caffe2{len(message)}{message}5ClearEv"
    torch = libtorch(tmp_path / "libtorch", "1.6.0", f"void {function}(void) {{}}")
    (torch / "include/caffe2/proto").mkdir(parents=True)
    (torch / "include/caffe2/proto/caffe2.pb.h").write_text("#if PROTOBUF_VERSION < 3011000\n")
    protobuf = compile_library(torch / f"lib/libprotobuf.so.{soname}", "")
    source = f"void {function}(void); void use(void) {{ {function}(); }}"
    user = compile_library(
        tmp_path / "libuser.so", source, torch / "lib/libc10.so", protobuf, f"-Wl,-rpath,{torch}/lib"
    )
    assert verdict(env.check(binaries=user)) == [("warning", "protobuf-library")] * fires


def test_a_rule_about_torch_holds_for_an_archive(env, tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/old-torch.toml").write_text(
        """
        format = 1
        summary = "torch is old"
        severity = "warning"
        sources = ["this test"]
        when.packages.torch = { version = "<1.6", variant = "cpu" }
        fixes = [{ summary = "upgrade" }]
        examples = [
          { fires = true, packages.torch = { version = "1.5", variant = "cpu" } },
          { fires = false, packages.torch = "1.6" },
        ]
        """
    )
    for version, expected in (("1.5.1+cpu", [("warning", "old-torch")]), ("1.6.0+cpu", [])):
        assert verdict(env.check(binaries=libtorch(tmp_path / version, version), rules=tmp_path / "rules")) == expected


def test_an_archive_is_judged_by_its_main_library(env, tmp_path):
    torch = libtorch(tmp_path / "libtorch", "2.5.1+cpu")
    driver = compile_library(tmp_path / "libabsent.so", "")
    compile_library(torch / "lib/libplugin.so", "", driver)
    assert verdict(env.check(binaries=torch)) == [("note", "idle-plugin")]
    (torch / "lib/libc10.so").unlink()
    assert verdict(env.check(binaries=torch))[0] == ("error", "missing-library")


def test_a_folder_of_libraries(env, tmp_path):
    inner = compile_library(tmp_path / "lib/libinner.so", "")
    compile_library(tmp_path / "lib/libouter.so", "", inner)
    assert env.check(binaries=inner.parent, strict=True).ok
    inner.unlink()
    assert verdict(env.check(binaries=inner.parent)) == [("error", "missing-library")]


def test_a_program_behind_a_link_keeps_its_origin(env, tmp_path):
    library = compile_library(tmp_path / "real/liba.so", "")
    (tmp_path / "app").symlink_to(
        compile_program(tmp_path / "real/app", "int main() {}", library, "-Wl,-rpath,$ORIGIN")
    )
    assert (run(tmp_path / "app").returncode, verdict(env.check(binaries=tmp_path / "app"))) == (0, [])


def test_arguments_that_are_no_binaries(env, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "run.sh").write_text("#!/bin/sh\n")
    for name, words in (("absent", "cannot read"), ("empty", "holds no program"), ("run.sh", "is not a program")):
        with pytest.raises(envcheck.InputError, match=words):
            env.check(binaries=tmp_path / name)
    for name in ("a.so", "a.dll", "a.dylib"):
        report = env.check(binaries=shutil.copy(tmp_path / "run.sh", tmp_path / name))
        assert verdict(report) == [("error", "corrupt-library")]


@pytest.mark.parametrize(("second", "clashes"), [("libomp-1a2b.so", True), ("libgomp-1a2b.so.1", False)])
def test_two_openmp_runtimes(env, monkeypatch, second, clashes):
    for package, name in (("one", "libiomp5.so"), ("two", second)):
        runtime = compile_library(env.site / f"{package}.libs" / name, "")
        extension = compile_extension(env.site, package, "", runtime, f"-Wl,-rpath,{runtime.parent}")
        env.install(package, files={extension.name: None, runtime: None})
    assert verdict(env.check()) == [("warning", "duplicate-openmp")] * clashes
    monkeypatch.setenv("KMP_DUPLICATE_LIB_OK", "TRUE")
    assert verdict(env.check()) == [("note", "duplicate-openmp")] * clashes


@pytest.mark.skipif(platform.machine() != "x86_64", reason="gcc must make x86-64 code")
def test_needs_against_a_target(env, tmp_path):
    source = "#include <stdlib.h>\nvoid* grow(void* p) { return reallocarray(p, 2, 2); }"  # From glibc 2.26.
    library = compile_library(tmp_path / "liba.so", source, "-Wl,-z,x86-64-v3,-z,execstack,-z,max-page-size=4096")
    expected = {
        'os.glibc = "2.26"\ncpu = { flags = ["avx2"], page_size = 4096 }': [],
        'os.glibc = "2.17"': ["missing-version"],
        'os.glibc = "2.41"': ["executable-stack"],
        'os.libc = "musl"': ["wrong-libc"],
        'os.glibc = "2.31"\ncpu.flags = ["sse4_2", "avx"]': ["cpu-level"],
        'os.glibc = "2.31"\ncpu.page_size = 16384': ["page-size"],
        'cpu.arch = "armv7l"': ["wrong-architecture"],
    }
    snapshot = envcheck.collect(python=env.python, binaries=library)
    for text, rules in expected.items():
        (tmp_path / "target.toml").write_text(text)
        report = envcheck.check(snapshot=snapshot, target=tmp_path / "target.toml")
        assert [finding.rule for finding in report.errors] == rules, text
