"""Cargo projects and CMake build folders, with cargo and cmake as oracles where they are installed."""

import os
import random
import shutil

import pytest
from support import compile_library, run

import envcheck

REGISTRY = "registry+https://github.com/rust-lang/crates.io-index"
BURN = {"burn-core": "0.13.2", "burn-import": "0.13.2"}
DEV_OFF = "[profile.dev]\ndebug-assertions = false\n"
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")


@pytest.fixture(autouse=True)
def no_rust_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("CARGO_", "RUSTUP_TOOLCHAIN", "RUSTFLAGS", "LIBTORCH")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo-home"))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def cargo_project(folder, crates, rustc="1.79.0", manifest="", source=REGISTRY, files=None):
    needs = "".join(f'{name} = "{version}"\n' for name, version in crates.items())
    locked = (f'[[package]]\nname = "{name}"\nversion = "{crates[name]}"\nsource = "{source}"\n' for name in crates)
    pin = {"rust-toolchain.toml": f'[toolchain]\nchannel = "{rustc}"\n'} if rustc else {}
    own = {
        "Cargo.toml": f'[package]\nname = "app"\nversion = "0.1.0"\n[dependencies]\n{needs}{manifest}',
        "Cargo.lock": "version = 3\n" + "".join(locked),
    }
    return write(folder, {**own, **pin, **(files or {})})


def verdicts(env, project):
    return [(finding.rule, finding.severity) for finding in env.check(project=project).findings]


def facts(env, project):
    return envcheck.collect(python=env.python, project=project, cache=False).project


@pytest.mark.parametrize(
    ("change", "fires"),
    [
        ({}, True),
        ({"rustc": "1.78"}, True),
        ({"rustc": "1.83.0-x86_64-unknown-linux-gnu"}, True),
        ({"rustc": "1.84.0", "files": {"rust-toolchain": "1.80.1\n"}}, True),
        ({"rustc": "1.77.2"}, False),
        ({"rustc": "1.84.0"}, False),
        ({"rustc": "nightly-2001-01-01"}, False),
        ({"crates": dict.fromkeys(BURN, "0.14.0")}, False),
        ({"crates": {"burn-core": "0.13.2"}}, False),
        ({"source": "git+https://example.org/burn#0123"}, False),
        ({"manifest": DEV_OFF}, False),
    ],
)
def test_burn_against_rustc(env, tmp_path, change, fires):
    project = cargo_project(tmp_path / "app", **{"crates": BURN, **change})
    assert verdicts(env, project) == [("burn-debug-assertions", "warning")] * fires


def test_a_member_takes_the_lock_and_profile_of_its_workspace(env, tmp_path):
    root = cargo_project(tmp_path / "all", BURN, manifest='[workspace]\nmembers = ["one"]\n')
    member = write(root / "one", {"Cargo.toml": f'[package]\nname = "one"\n{DEV_OFF}'})
    assert verdicts(env, member) == [("burn-debug-assertions", "warning")]


def test_the_toolchain_follows_rustup_and_is_never_started(env, tmp_path, monkeypatch):
    project = cargo_project(tmp_path / "app", BURN, rustc=None)
    manifest = "toolchains/stable-x86_64-unknown-linux-gnu/lib/rustlib/multirust-channel-manifest.toml"
    proxy = f"#!/bin/sh\n: > {tmp_path}/started\n"
    home = {
        "settings.toml": 'default_toolchain = "stable"\n',
        manifest: '[pkg.rustc]\nversion = "1.81.0 (eeb90cda1)"\n',
    }
    write(tmp_path / "rustup", {**home, "bin/rustc": proxy, "bin/rustup": proxy})
    (tmp_path / "rustup/bin/rustc").chmod(0o755)
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path / "rustup"))
    monkeypatch.setenv("PATH", str(tmp_path / "rustup/bin"))
    assert facts(env, project).rustc == "1.81.0"
    write(project, {"rust-toolchain.toml": '[toolchain]\nchannel = "1.70.0"\n'})
    assert facts(env, project).rustc == "1.70.0"
    write(tmp_path / "rustup", {"settings.toml": f'[overrides]\n"{project}" = "1.71.0"\n'})
    assert facts(env, project).rustc == "1.71.0"
    monkeypatch.setenv("RUSTUP_TOOLCHAIN", "1.72.0")
    assert facts(env, project).rustc == "1.72.0"
    assert not (tmp_path / "started").exists()


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
@pytest.mark.parametrize(
    ("manifest", "config", "variables"),
    [
        ("[profile.dev]\nopt-level = 1\n", "", {}),
        (DEV_OFF, "", {}),
        (DEV_OFF, "[profile.dev]\ndebug-assertions = true\n", {}),
        ("", DEV_OFF, {"CARGO_PROFILE_DEV_DEBUG_ASSERTIONS": "true"}),
        ("", '[build]\nrustflags = ["-C", "debug-assertions=off"]\n', {}),
        (DEV_OFF, '[build]\nrustflags = "-Cdebug-assertions=no"\n', {"RUSTFLAGS": "-C debug-assertions"}),
    ],
)
def test_cargo_agrees_on_the_compiler_and_profile(env, tmp_path, monkeypatch, manifest, config, variables):
    for name, text in variables.items():
        monkeypatch.setenv(name, text)
    files = {"src/main.rs": 'fn main() { print!("{}", cfg!(debug_assertions)) }', ".cargo/config.toml": config}
    project = cargo_project(tmp_path / "app", {}, None, manifest, files=files)
    truth = run("cargo", "run", "--offline", cwd=project)
    found = facts(env, project)
    assert str(found.debug_assertions["dev"]).lower() == truth.stdout, truth.stderr
    assert found.rustc in run("rustc", "-V").stdout


def libtorch(folder, version, abi=None, files=None):
    if abi is not None:
        source = "#include <string>\nnamespace c10 { struct Device { Device(const std::string&); }; "
        source += "Device::Device(const std::string&) {} }"
        compile_library(folder / "lib/libc10.so", source, f"-D_GLIBCXX_USE_CXX11_ABI={abi}", compiler="g++")
    config = 'find_library(C10_LIBRARY c10 PATHS "${CMAKE_CURRENT_LIST_DIR}/../../../lib")\n'
    return write(folder, {"build-version": version, "share/cmake/Torch/TorchConfig.cmake": config, **(files or {})})


@pytest.mark.parametrize(
    ("crate", "version", "variables", "severity"),
    [
        ("0.15.0", "2.2.0+cpu", {}, None),
        ("0.15.0", "2.5.1+cpu", {}, "error"),
        ("0.15.0", "2.2.1", {}, "error"),
        ("0.15.0", "2.2.1", {"LIBTORCH_BYPASS_VERSION_CHECK": "1"}, None),
        ("0.15.0", "2.5.1", {"LIBTORCH_BYPASS_VERSION_CHECK": "1"}, "warning"),
        ("0.10.1", "2.5.1", {}, "warning"),
        ("0.99.0", "2.5.1", {}, None),
    ],
)
def test_tch_against_libtorch(env, tmp_path, monkeypatch, crate, version, variables, severity):
    for name, text in {"LIBTORCH": str(libtorch(tmp_path / "libtorch", version)), **variables}.items():
        monkeypatch.setenv(name, text)
    project = cargo_project(tmp_path / "app", {"tch": crate, "torch-sys": crate})
    assert verdicts(env, project) == ([("version-pairing", severity)] if severity else [])


def test_tch_against_the_torch_of_python(env, tmp_path):
    env.install("torch", "2.5.1")
    config = {".cargo/config.toml": '[env]\nLIBTORCH_USE_PYTORCH = "1"\n'}
    [finding] = env.check(project=cargo_project(tmp_path / "app", {"torch-sys": "0.13.0"}, files=config)).findings
    assert (finding.severity, finding.fixes[0].install) == ("error", ("torch==2.0.0",))


@pytest.mark.parametrize(("more", "severity"), [("", "error"), ('default-members = ["crates/plain"]', "warning")])
def test_tch_in_a_member_of_the_workspace(env, tmp_path, monkeypatch, more, severity):
    monkeypatch.setenv("LIBTORCH", str(libtorch(tmp_path / "libtorch", "2.5.1")))
    files = {
        "Cargo.toml": f'[workspace]\nmembers = ["crates/*"]\n{more}',
        "crates/plain/Cargo.toml": "",
        "crates/net/Cargo.toml": "[dependencies]\ntch.workspace = true\n",
    }
    project = cargo_project(tmp_path / "app", {"tch": "0.15.0", "torch-sys": "0.15.0"}, files=files)
    assert verdicts(env, project) == [("version-pairing", severity)]


def test_tch_behind_a_feature_is_a_warning(env, tmp_path, monkeypatch):
    monkeypatch.setenv("LIBTORCH", str(libtorch(tmp_path / "libtorch", "2.5.1")))
    manifest = {"Cargo.toml": '[dependencies]\ntch = { version = "0.15", optional = true }\n'}
    project = cargo_project(tmp_path / "app", {"tch": "0.15.0", "torch-sys": "0.15.0"}, files=manifest)
    assert verdicts(env, project) == [("version-pairing", "warning")]


def test_tch_with_the_other_abi_or_no_libtorch(env, tmp_path, monkeypatch):
    project = cargo_project(tmp_path / "app", {"torch-sys": "0.15.0"})
    monkeypatch.setenv("LIBTORCH", str(tmp_path / "libtorch"))
    assert verdicts(env, project) == [("missing-library", "warning")]
    libtorch(tmp_path / "libtorch", "2.2.0", abi=0)
    assert verdicts(env, project) == [("cxx-abi", "warning")]
    monkeypatch.setenv("LIBTORCH_CXX11_ABI", "0")
    assert verdicts(env, project) == []


@needs_cmake
def test_a_real_cmake_cache(env, tmp_path):
    headers = {
        "include/caffe2/proto/caffe2.pb.h": "#if PROTOBUF_VERSION < 3011000\n",
        "include/c10/util/C++17.h": "#if __GNUC__ < 5\n#error\n",
    }
    old = libtorch(tmp_path / "old", "1.6.0", abi=0, files=headers)
    new = libtorch(tmp_path / "new", "2.7.0", files={"include/c10/util/C++17.h": "#if __GNUC__ < 999\n#error\n"})
    common = "google/protobuf/stubs/common.h"
    write(tmp_path, {f"{minor}/{common}": f"#define GOOGLE_PROTOBUF_VERSION 30{minor}004\n" for minor in (11, 21)})
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(app CXX)\nfind_package(Torch REQUIRED)\n"
    source = write(tmp_path / "app", {"CMakeLists.txt": lists})

    def configure(*definitions):
        done = run("cmake", "-S", source, "-B", source / "build", *(f"-D{each}" for each in definitions))
        assert done.returncode == 0, done.stderr
        return [finding.rule for finding in env.check(project=source / "build").findings]

    first = (f"CMAKE_PREFIX_PATH={old}", "CMAKE_BUILD_TYPE=Debug", "CMAKE_CXX_COMPILER=g++")
    assert configure(*first, f"Protobuf_INCLUDE_DIR={tmp_path}/11") == []
    found = facts(env, source)
    assert (found.build_type, found.compiler, found.libtorch.version) == ("Debug", "GNU", "1.6.0")
    assert found.compiler_version == run("g++", "-dumpfullversion").stdout.strip()
    assert configure("CMAKE_CXX_FLAGS=-D_GLIBCXX_USE_CXX11_ABI=1") == ["cxx-abi"]
    assert configure("CMAKE_CXX_FLAGS=", f"Protobuf_INCLUDE_DIR={tmp_path}/21") == ["protobuf-library"]
    # The compiler is too old for the new headers, and the cache still holds the old library.
    assert configure(f"Torch_DIR={new}/share/cmake/Torch") == ["build-settings"] * 2


@pytest.mark.parametrize(("build_type", "fires"), [("Debug", True), ("RelWithDebInfo", False), ("", False)])
def test_msvc_debug_against_release_libtorch(env, tmp_path, monkeypatch, build_type, fires):
    monkeypatch.setattr("envcheck._collectors.native.libtorch._uses_debug_runtime", lambda system, path: False)
    entries = {
        "CMAKE_BUILD_TYPE": build_type,
        "Torch_DIR": libtorch(tmp_path / "libtorch", "2.5.1") / "share/cmake/Torch",
        **{f"CMAKE_CACHE_{part}_VERSION": 3 for part in ("MAJOR", "MINOR", "PATCH")},
    }
    files = {
        "CMakeCache.txt": "".join(f"{name}:STRING={text}\r\n" for name, text in entries.items()),
        "CMakeFiles/3.3.3-msvc1/CMakeCXXCompiler.cmake": 'set(CMAKE_CXX_COMPILER_ID "MSVC")\n',
    }
    assert verdicts(env, write(tmp_path / "build", files)) == [("debug-release", "warning")] * fires


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(env, tmp_path, encoding):
    project = cargo_project(tmp_path / "app", BURN)
    for path in project.iterdir():
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert verdicts(env, project) == [("burn-debug-assertions", "warning")]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "does not exist"),
        ({"CMakeLists.txt": ""}, "no Cargo.toml or CMakeCache.txt"),
        ({"CMakeCache.txt": "hello"}, "not a readable CMake cache"),
        ({"Cargo.toml": "", "Cargo.lock": "<<<<<<< HEAD"}, "not valid TOML"),
        ({"Cargo.toml": "", "Cargo.lock": "package = [1]"}, "not a lock file of Cargo"),
    ],
)
def test_unusable_projects(env, tmp_path, files, words):
    with pytest.raises(envcheck.InputError, match=words):
        env.check(project=write(tmp_path / "app", files))


def test_a_project_without_a_lock_is_not_passed(env, tmp_path):
    report = env.check(project=write(tmp_path / "app", {"Cargo.toml": ""}))
    assert not report.ok and not report.findings


def test_values_of_the_wrong_type(env, tmp_path):
    chance = random.Random(4)
    values = ["1", "true", '"x"', '""', "[1]", '["\\u0000"]', '"\\u0000"', "{}", "{ value = 1 }", "[{}]"]
    keys = {
        "Cargo.toml": [
            "package.workspace",
            "workspace.exclude",
            "workspace.default-members",
            "dependencies.tch",
            "profile.dev",
        ],
        ".cargo/config.toml": ["env.LIBTORCH", "build.rustflags", "profile.dev.debug-assertions"],
        "rust-toolchain.toml": ["toolchain.channel"],
    }
    for _ in range(25):
        files = {name: "".join(f"{key} = {chance.choice(values)}\n" for key in keys[name]) for name in keys}
        report = env.check(project=cargo_project(tmp_path / "app", {"torch-sys": "0.15.0"}, files=files))
        assert not any("Error" in skipped.why for skipped in report.skipped)
