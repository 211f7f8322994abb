"""The model of glibc's loader, one rule a test. The real loader is the oracle."""

import json
import os
import platform
import random
import re
import shutil
import struct
import sys
from pathlib import Path

import pytest
from support import EXTENSION_SUFFIX, as_user, compile_extension, compile_library, run

from envcheck._formats.ld_cache import read_ld_cache
from envcheck._native.loader import Loader, LoadError, Process
from envcheck._system import System

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the oracle is glibc's loader")

DEFINES, LACKS = "int answer(void) { return 42; }", "int other(void) { return 0; }"
CALLS = "int answer(void); int ask(void) { return answer(); }"
LDCONFIG = shutil.which("ldconfig", path=f"{os.defpath}:/sbin:/usr/sbin")


def rpath(*folders):
    return f"-Wl,--disable-new-dtags,-rpath,{':'.join(map(str, folders))}"


def runpath(*folders):
    return f"-Wl,--enable-new-dtags,-rpath,{':'.join(map(str, folders))}"


def versioned(path, source, script, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".map").write_text(script)
    return compile_library(path, source, f"-Wl,--version-script,{path.with_suffix('.map')}", *flags)


def register(env, name, init="", version="1.0", **options):
    """Make a distribution of whatever lies in the package's folder."""
    files = {str(path.relative_to(env.site)): None for path in (env.site / name).rglob("*") if path.is_file()}
    env.install(name, version, {**files, f"{name}/__init__.py": init}, **options)


def package(env, source, *flags, name="app", init="", compiler="gcc", **options):
    """A package whose import loads one extension."""
    extension = compile_extension(env.site / name, "_core", source, *flags, compiler=compiler)
    register(env, name, f"{init}\nfrom . import _core\n", **options)
    return extension


def patch(path, offset, layout, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, offset, *values)
    path.write_bytes(data)


def assert_loads(env, modules="app"):
    assert env.import_error(modules) is None
    assert env.check().findings == ()


def failure(env, rule, module="app", *, same_symptom=True):
    """The only finding, once a real import has failed as it says."""
    error = env.import_error(module)
    (finding,) = env.check().findings
    assert (finding.rule, finding.severity) == (rule, "error")
    assert module in finding.breaks
    assert finding.fixes
    assert error
    assert not same_symptom or finding.symptom in error
    return finding


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    compile_library(folder / "good/libdep.so.1", DEFINES)
    compile_library(folder / "bad/libdep.so.1", LACKS)
    return folder


@pytest.fixture
def good(copies):
    return copies / "good/libdep.so.1"


@pytest.fixture
def bad(copies):
    return copies / "bad/libdep.so.1"


def put(library, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(library, folder))


# The search.


def test_a_missing_library_is_reported_once_with_all_that_it_breaks(env, good):
    package(env, CALLS, good, runpath("$ORIGIN/lib"))
    env.install("user", files={"user.py": "import app"})
    finding = failure(env, "missing-library", "user")
    assert finding.message == "app 1.0 needs libdep.so.1, which is not installed"
    assert (finding.subjects, finding.breaks) == (("app", "libdep.so.1"), ("app", "user"))
    assert " app/lib (RUNPATH)" in finding.evidence[-1]


def test_another_soname_is_named(env, good):
    compile_library(env.site / "dep/libdep.so.2", DEFINES)
    register(env, "dep", version="2.0")
    package(env, CALLS, good, runpath("$ORIGIN/../dep"), requires=["dep<2"])
    finding = failure(env, "missing-library")
    assert finding.message == "app 1.0 was built for libdep.so.1, but libdep.so.2 of dep 2.0 is there instead"
    assert finding.fixes[0].install == ("dep<2",)


def test_a_library_off_the_path_gets_a_fix_that_works(env, good):
    put(good, env.site / "dep/lib")
    register(env, "dep")
    package(env, CALLS, good)
    finding = failure(env, "missing-library")
    assert finding.message == "app 1.0 needs libdep.so.1, which dep 1.0 has where the loader does not look"
    assert env.import_error("app", finding.fixes[0].env) is None


def test_a_deleted_library_is_blamed_on_its_distribution(env, good):
    library = put(good, env.site / "dep")
    register(env, "dep")
    package(env, CALLS, good, runpath("$ORIGIN/../dep"))
    library.unlink()
    finding = failure(env, "missing-files")
    assert (finding.message, finding.subjects) == ("files of dep 1.0 have been deleted", ("app", "dep"))


def test_rpath_comes_before_the_library_path(env, good, bad, monkeypatch):
    package(env, CALLS, good, rpath(good.parent))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(bad.parent))
    assert_loads(env)


@pytest.mark.parametrize("spelling", ["/none:{}", "{}/:/none", "{}/../bad"])
def test_the_library_path_comes_before_runpath(env, good, bad, monkeypatch, spelling):
    package(env, CALLS, good, runpath(good.parent))
    monkeypatch.setenv("LD_LIBRARY_PATH", spelling.format(bad.parent))
    finding = failure(env, "missing-symbol")
    assert finding.message == f"app 1.0 was built for another libdep than {bad} (from LD_LIBRARY_PATH)"
    assert f"it hides {good}" in finding.evidence[-1]
    assert env.import_error("app", finding.fixes[0].env) is None


def test_an_empty_entry_is_the_working_folder(env, good, monkeypatch):
    put(good, env.prefix)
    package(env, CALLS, good)
    monkeypatch.chdir(env.prefix)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/none;")
    assert_loads(env)


def test_a_preload_comes_before_everything(env, good, bad, monkeypatch):
    package(env, CALLS, good, rpath(good.parent))
    monkeypatch.setenv("LD_PRELOAD", str(bad))
    finding = failure(env, "missing-symbol")
    assert f"{bad} (from LD_PRELOAD)" in finding.message
    assert env.import_error("app", finding.fixes[0].env) is None


def test_rpath_is_inherited(env, good):
    middle = compile_library(env.site / "app/libmiddle.so", CALLS, good)
    package(env, "", middle, rpath("$ORIGIN", good.parent))
    assert_loads(env)


def test_runpath_is_not_inherited(env, good):
    middle = compile_library(env.site / "app/libmiddle.so", CALLS, good)
    package(env, "", middle, runpath("$ORIGIN", good.parent))
    assert failure(env, "missing-library").evidence[0] == "app/libmiddle.so needs libdep.so.1"


def test_runpath_turns_off_the_inherited_rpath(env, good):
    middle = compile_library(env.site / "app/libmiddle.so", CALLS, good, runpath("/none"))
    package(env, "", middle, rpath("$ORIGIN", good.parent))
    failure(env, "missing-library")


def test_loading_is_breadth_first(env, good, bad):
    middle = compile_library(env.site / "app/libmiddle.so", CALLS, good, runpath(bad.parent))
    package(env, "", middle, good, runpath("${ORIGIN}", good.parent))
    assert_loads(env)


def test_origin_does_not_follow_a_link_to_the_file(env, good, tmp_path):
    middle = compile_library(tmp_path / "real/libmiddle.so", CALLS, good, runpath("$ORIGIN"))
    put(good, middle.parent)
    package(env, "", middle, runpath("$ORIGIN"))
    (env.site / "app/libmiddle.so").symlink_to(middle)
    failure(env, "missing-library")


def test_the_parent_of_origin_follows_a_link_to_the_folder(env, good, tmp_path):
    put(good, tmp_path / "store/libs")
    (tmp_path / "store/app").mkdir()
    (env.site / "app").symlink_to(tmp_path / "store/app")
    package(env, CALLS, good, runpath("$ORIGIN/../libs"))
    assert_loads(env)


def test_a_needed_path_is_expanded_for_each_requester(env):
    needed = "-Wl,-soname,$ORIGIN/libdep.so"
    first = compile_library(
        env.site / "app/a/libfirst.so", "", compile_library(env.site / "app/a/libdep.so", LACKS, needed)
    )
    second = compile_library(
        env.site / "app/b/libsecond.so", CALLS, compile_library(env.site / "app/b/libdep.so", DEFINES, needed)
    )
    package(env, "", first, second, runpath("$ORIGIN/a", "$ORIGIN/b"))
    assert_loads(env)


def test_one_file_under_two_names_is_loaded_once(env, tmp_path):
    """The second name alone would not find the file's own dependency."""
    beside = compile_library(env.site / "app/libdep.so", "", "-Wl,-soname,$ORIGIN/libdep.so")
    middle = compile_library(env.site / "app/libmiddle.so", "", beside)
    package(env, "", middle, compile_library(tmp_path / "libalias.so", ""), runpath("$ORIGIN", "$ORIGIN/links"))
    (env.site / "app/links").mkdir()
    (env.site / "app/links/libalias.so").symlink_to(middle)
    assert_loads(env)


def test_a_dangling_link_is_passed_over(env, good, tmp_path):
    (tmp_path / good.name).symlink_to("gone")
    package(env, CALLS, good, runpath(tmp_path, good.parent))
    assert_loads(env)


def test_a_forbidden_file_is_passed_over_and_an_unlistable_folder_is_searched(env, good, tmp_path):
    put(good, tmp_path / "forbidden").chmod(0)
    put(good, tmp_path / "unlistable").parent.chmod(0o111)
    package(env, CALLS, good, runpath(tmp_path / "forbidden", tmp_path / "unlistable"))
    check = as_user(sys.executable, "-m", "envcheck", "--python", env.python, "--format", "json", "--no-cache")
    assert run(*as_user(env.python, "-c", "import app")).returncode == 0
    assert json.loads(run(*check).stdout)["findings"] == []
    (tmp_path / "unlistable").chmod(0)
    error = run(*as_user(env.python, "-c", "import app")).stderr
    (finding,) = json.loads(run(*check).stdout)["findings"]
    (tmp_path / "unlistable").chmod(0o700)
    assert finding["message"] == "libdep.so.1 cannot be loaded: it cannot be read: Permission denied"
    assert finding["symptom"] in error


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the folders are x86-64's")
def test_a_build_for_this_cpu_comes_first(env, good, bad):
    put(bad, env.site / "app")
    put(good, env.site / "app/glibc-hwcaps/x86-64-v2")
    package(env, CALLS, good, runpath("$ORIGIN"))
    assert (env.import_error("app") is None) == env.check().ok


def test_nodefaultlib_keeps_the_system_out(env):
    package(env, "", "-lstdc++", "-Wl,-z,nodefaultlib")
    assert "libstdc++.so.6 (the C++ runtime)" in failure(env, "missing-library", same_symptom=False).message


@pytest.mark.skipif(not LDCONFIG, reason="no ldconfig")
@pytest.mark.parametrize("layout", ["the system's", "new", "compat"])
def test_the_cache_reads_as_ldconfig_prints_it(good, tmp_path, layout):
    cache = Path("/etc/ld.so.cache")
    if layout != "the system's":
        cache = tmp_path / "cache"
        # Under a root of its own, ldconfig leaves the system's files alone.
        for name in ("libone.so.1", "libtwo.so.2"):
            compile_library(tmp_path / "lib" / name, "")
        put(good, tmp_path / "lib")
        assert run(LDCONFIG, "-r", tmp_path, "-X", "-c", layout, "-C", "/cache", "/lib").returncode == 0
    printed = re.findall(r"^\t(\S+) \(.*\) => (.*)$", run(LDCONFIG, "-p", "-C", cache).stdout, re.M)
    read = [(name, path) for name, paths in read_ld_cache(cache.read_bytes()).items() for path in paths]
    assert printed
    assert sorted(read) == sorted(printed)


# What the process already holds.


def test_a_library_that_an_earlier_import_loaded_needs_no_path(env, good):
    package(env, CALLS, good, runpath(good.parent), name="base")
    package(env, CALLS, good, init="import base")
    assert_loads(env)


def test_the_first_copy_of_a_soname_wins(env, good, bad):
    put(bad, env.site / "base")
    package(env, "", bad, runpath("$ORIGIN"), name="base")
    put(good, env.site / "app")
    package(env, CALLS, good, runpath("$ORIGIN"), init="import base")
    finding = failure(env, "missing-symbol")
    assert (finding.subjects, finding.breaks) == (("app", "base"), ("app",))


def test_a_local_library_outside_the_tree_supplies_no_symbol(env, good):
    package(env, CALLS, good, runpath(good.parent), name="base")
    package(env, CALLS, init="import base")
    assert failure(env, "missing-symbol").message == "app 1.0 needs a symbol that none of its libraries defines"


def rivals(env, old_defines, new_defines):
    for name, symbols in (("old", old_defines), ("new", new_defines)):
        source = "".join(f"int {symbol}(void) {{ return 0; }}" for symbol in symbols)
        library = compile_library(env.site / name / "libdep.so.1", source)
        call = f"int {symbols[-1]}(void); int ask(void) {{ return {symbols[-1]}(); }}"
        package(env, call, library, runpath("$ORIGIN"), name=name)


def test_a_clash_of_order_is_a_warning_that_names_the_good_order(env):
    rivals(env, ["one"], ["one", "two"])
    (finding,) = env.check().findings
    assert (finding.rule, finding.severity, finding.breaks) == ("import-order", "warning", ())
    assert finding.message == "import new fails after import old, whose copy of libdep.so.1 it then gets"
    assert finding.subjects == ("new", "old")
    assert finding.symptom in env.import_error("old, new")
    assert finding.fixes[0].summary == "import new before old"
    assert env.import_error("new, old") is None


def test_a_rival_that_is_installed_after_a_cached_check_is_noticed(env, tmp_path):
    rivals(env, ["one"], ["one", "two"])
    moved = {path: tmp_path / f"aside-{path.name}" for path in env.site.glob("new*")}
    for path, aside in moved.items():
        path.rename(aside)
    assert env.check(cache=True).findings == ()
    for path, aside in moved.items():
        aside.rename(path)
    assert [finding.rule for finding in env.check(cache=True).findings] == ["import-order"]


def test_a_package_that_imports_in_the_bad_order_is_broken(env):
    rivals(env, ["one"], ["one", "two"])
    env.install("lucky", files={"lucky.py": "import new, old"})
    env.install("app", files={"app.py": "import old, new"})
    assert failure(env, "import-order").breaks == ("app",)
    assert env.import_error("lucky") is None


def test_no_order_is_advised_where_none_works(env):
    rivals(env, ["one"], ["another"])
    assert env.import_error("old, new")
    assert env.import_error("new, old")
    (finding,) = env.check().findings
    assert (finding.rule, finding.severity) == ("import-order", "warning")
    assert finding.message == "new and old cannot be imported together: each needs its own copy of libdep.so.1"
    assert "before" not in str(finding.fixes)


# Symbols.


def test_a_missing_symbol_names_both_packages_and_the_function(env, tmp_path):
    def source(method):
        return f"namespace dep {{ struct Number {{ int {method}(int) const; int size(); }}; }}"

    body = "int dep::Number::size() { return 1; } int dep::Number::plus(int) const { return 1; }"
    library = compile_library(env.site / "dep/libdep.so", source("plus") + body, compiler="g++")
    register(env, "dep", version="1.5")
    call = source("minus") + "int ask(dep::Number n) { return n.size() + n.minus(1); }"
    package(env, call, library, runpath("$ORIGIN/../dep"), compiler="g++", requires=["dep>=2"])
    finding = failure(env, "missing-symbol")
    assert finding.message == "app 1.0 was built for dep >=2, but dep 1.5 is installed"
    assert (finding.subjects, finding.breaks) == (("app", "dep"), ("app",))
    assert finding.evidence[0].endswith("needs dep::Number::minus(...), which dep/libdep.so lacks")
    assert finding.fixes[0].install == ("dep>=2",)


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_either_hash_table_is_read(env, style):
    library = compile_library(env.site / "app/libdep.so", DEFINES, f"-Wl,--hash-style={style}")
    package(env, CALLS, library, runpath("$ORIGIN"), f"-Wl,--hash-style={style}")
    assert_loads(env)
    compile_library(library, LACKS, f"-Wl,--hash-style={style}")
    assert failure(env, "missing-symbol").message == "the files of app 1.0 come from different builds"


def test_an_overwritten_library_is_blamed_on_the_overwriter(env, good, bad):
    for name, library in (("dep-gpu", good), ("dep-cpu", bad)):
        env.install(name, files={"dep/__init__.py": "", "dep/libdep.so.1": library.read_bytes()})
    package(env, CALLS, good, runpath("$ORIGIN/../dep"))
    finding = failure(env, "overwritten-files")
    assert finding.message.startswith("dep-cpu 1.0 overwrote the libdep.so.1 of dep-gpu 1.0, which app 1.0 needs")
    assert finding.fixes[0].install == ("dep-gpu==1.0",)


def test_sharing_some_other_file_is_not_the_cause(env, good, bad):
    env.install("bystander", files={"dep/util.py": "a = 1"})
    env.install("dep", files={"dep/__init__.py": "", "dep/util.py": "", "dep/libdep.so.1": bad.read_bytes()})
    package(env, CALLS, good, runpath("$ORIGIN/../dep"))
    (finding,) = env.check().errors
    assert (finding.rule, finding.subjects) == ("missing-symbol", ("app", "dep"))


def test_a_sibling_supplies_a_symbol(env, good):
    middle = compile_library(env.site / "app/libmiddle.so", CALLS)
    package(env, "", middle, good, runpath("$ORIGIN", good.parent))
    assert_loads(env)


def test_a_weak_symbol_may_be_absent(env):
    package(env, f"__attribute__((weak)) {CALLS}")
    assert_loads(env)


def test_a_symbol_that_nothing_uses_may_be_absent(env):
    package(env, "", "-Wl,--undefined=answer,--export-dynamic-symbol=answer")
    assert_loads(env)


def test_python_binds_at_once_what_was_linked_as_lazy(env):
    package(env, CALLS, "-Wl,-z,lazy")
    failure(env, "missing-symbol")


def test_the_other_string_abi_is_proven(env):
    declaration = "#include <bits/stringfwd.h>\nnamespace dep { int greet(const std::string&); }\n"
    body = declaration + "int dep::greet(const std::string&) { return 0; }"
    library = compile_library(env.site / "dep/libdep.so", body, "-D_GLIBCXX_USE_CXX11_ABI=0", compiler="g++")
    register(env, "dep")
    call = declaration + "int ask(const std::string& s) { return dep::greet(s); }"
    user = compile_library(env.site / "app/libuser.so", call, library, "-D_GLIBCXX_USE_CXX11_ABI=1", compiler="g++")
    package(env, "", user, rpath("$ORIGIN", "$ORIGIN/../dep"))
    finding = failure(env, "cxx-abi")
    assert finding.message == "app 1.0 was built with the C++11 string ABI, but dep 1.0 with the old one"
    assert (finding.subjects, finding.breaks) == (("app", "dep"), ("app",))
    assert finding.fixes[0].summary == "rebuild app 1.0 with -D_GLIBCXX_USE_CXX11_ABI=0"


# Symbol versions.

OLD, NEW = "DEP_1 { global: *; };", "DEP_1 { global: other; }; DEP_2 { global: answer; } DEP_1;"


def test_an_old_library_in_front_of_the_new_one(env, tmp_path, monkeypatch):
    old = versioned(tmp_path / "old/libdep.so.1", DEFINES + LACKS, OLD)
    new = versioned(tmp_path / "new/libdep.so.1", DEFINES + LACKS, NEW)
    package(env, CALLS, new, runpath(new.parent))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old.parent))
    finding = failure(env, "missing-version")
    assert finding.message == f"app 1.0 needs a newer libdep than {old} (from LD_LIBRARY_PATH)"
    assert (finding.subjects, finding.breaks) == (("app", "libdep.so.1"), ("app",))
    assert finding.evidence[0].endswith(f"needs DEP_2; {old} stops at DEP_1")
    assert env.import_error("app", finding.fixes[0].env) is None


def test_a_symbol_of_another_version_does_not_bind(env):
    library = versioned(env.site / "app/libdep.so", DEFINES + LACKS, NEW)
    package(env, CALLS, library, runpath("$ORIGIN"))
    versioned(library, DEFINES + LACKS, "DEP_1 { global: answer; }; DEP_2 { global: other; };")
    failure(env, "missing-symbol")


def test_a_versioned_symbol_may_move_to_another_library(env):
    library = versioned(env.site / "app/libdep.so", DEFINES + LACKS, NEW)
    package(env, CALLS, library, rpath("$ORIGIN"))
    versioned(library, LACKS, NEW, versioned(env.site / "app/libcore.so", DEFINES, NEW))
    assert_loads(env)


def test_a_library_without_versions_serves_a_versioned_need(env):
    library = versioned(env.site / "app/libdep.so", DEFINES, OLD)
    package(env, CALLS, library, runpath("$ORIGIN"))
    compile_library(library, "int getpid(void); int answer(void) { return getpid(); }")
    assert_loads(env)


def test_a_retired_version_serves_only_those_that_ask_for_it(env):
    library = compile_library(env.site / "app/libdep.so", DEFINES)
    package(env, CALLS, library, runpath("$ORIGIN"))
    versioned(library, LACKS + 'asm(".symver other, answer@DEP_2");', NEW)
    failure(env, "missing-symbol")


# Files for another machine, and damaged ones.


def foreign(library):
    patch(library, 18, "=H", 243)  # e_machine: RISC-V


def test_a_library_for_another_architecture_is_passed_over(env, good):
    foreign(put(good, env.site / "app"))
    package(env, CALLS, good, runpath("$ORIGIN", good.parent))
    assert_loads(env)


def test_an_extension_for_another_architecture(env):
    foreign(package(env, ""))
    finding = failure(env, "wrong-architecture")
    assert finding.message == f"app 1.0 was built for another architecture: riscv64, not {platform.machine()}"
    assert (finding.subjects, finding.breaks) == (("app",), ("app",))


@pytest.mark.parametrize(
    ("rule", "ours", "theirs", "words"),
    [
        ("wrong-python", r"-3\d+", "-35m", f"Python: 3.5m, not 3.{sys.version_info[1]}"),
        ("wrong-libc", "gnu", "musl", f"C library: {platform.machine()}-linux-musl, not"),
        ("wrong-architecture", platform.machine(), "riscv64", "architecture: riscv64-linux-gnu, not"),
    ],
)
def test_an_extension_named_for_another_platform(env, rule, ours, theirs, words):
    extension = compile_extension(env.site / "app", "_core")
    extension.rename(extension.with_name("_core" + re.sub(ours, theirs, EXTENSION_SUFFIX)))
    register(env, "app", "from app._core import *")
    finding = failure(env, rule)
    assert finding.message.startswith(f"app 1.0 was built for another {words}")
    assert (finding.subjects, finding.breaks, finding.fixes[0].install) == (("app",), ("app",), ("app==1.0",))


def test_an_extension_that_needs_another_pythons_function(env):
    package(env, "int _PyLong_Gone(void); int ask(void) { return _PyLong_Gone(); }")
    finding = failure(env, "wrong-python")
    assert finding.message == f"app 1.0 was built for another Python than {platform.python_version()}"


def test_a_function_of_another_package_that_starts_with_py(env):
    library = compile_library(env.site / "dep/libdep.so", "int PyDep_Old(void) { return 0; }")
    register(env, "dep")
    calls = "int PyDep_Old(void), PyDep_New(void); int ask(void) { return PyDep_Old() + PyDep_New(); }"
    package(env, calls, library, runpath("$ORIGIN/../dep"))
    assert failure(env, "missing-symbol").subjects == ("app", "dep")


def test_an_extension_linked_to_musl(env, tmp_path):
    package(env, "", compile_library(tmp_path / "libc.musl-test.so.1", ""))
    assert failure(env, "wrong-libc").message == "app 1.0 was built for another C library: musl, not glibc"


@pytest.mark.parametrize(
    ("damage", "words", "symptom"),
    [
        (lambda data: data[:5000], "it is truncated: it has 5,000 bytes of at least", "exit -7"),
        (lambda data: b"", "it has only 0 bytes", None),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n" * 3, "it is not an ELF file", None),
    ],
)
def test_a_damaged_library_stops_the_search(env, good, damage, words, symptom):
    env.install("dep", files={"dep/__init__.py": "", "dep/libdep.so.1": damage(good.read_bytes())})
    package(env, CALLS, good, runpath("$ORIGIN/../dep", good.parent))
    finding = failure(env, "corrupt-library", same_symptom=not symptom)
    assert finding.message.startswith(f"libdep.so.1 of dep 1.0 cannot be loaded: {words}")
    assert (finding.subjects, finding.breaks, finding.fixes[0].install) == (("app", "dep"), ("app",), ("dep==1.0",))
    assert not symptom or (env.import_error("app"), finding.symptom) == (symptom, "Bus error")


@pytest.mark.parametrize("kept", [0, 5000])
def test_only_a_bus_error_escapes_a_try(env, kept):
    extension = compile_extension(env.site / "app", "_core")
    os.truncate(extension, kept)
    register(env, "app", "try:\n    from . import _core\nexcept ImportError:\n    pass\n")
    assert env.check().ok == (env.import_error("app") is None) == (kept == 0)


def test_an_executable_stack_fails_from_glibc_2_41(env, tmp_path):
    package(env, "", "-Wl,-z,execstack")
    assert env.check().ok == (env.import_error("app") is None)
    for glibc in ("2.40", "2.41"):
        (tmp_path / glibc).write_text(f'os.glibc = "{glibc}"')
    assert env.check(target=tmp_path / "2.40").findings == ()
    (finding,) = env.check(target=tmp_path / "2.41").findings
    assert (finding.rule, finding.subjects, finding.breaks) == ("executable-stack", ("app", "glibc"), ("app",))
    assert finding.message.startswith("app 1.0 asks for an executable stack")
    assert finding.symptom.startswith("cannot enable executable stack")


# What is opened, and what is not.


@pytest.mark.parametrize(
    "init", ["", "try:\n    from . import _core\nexcept ImportError:\n    pass", "def use():\n    from . import _core"]
)
def test_an_optional_plug_in_is_no_error(env, good, init):
    compile_extension(env.site / "app", "_core", CALLS, good)
    compile_library(env.site / "app/libplugin.so", CALLS, good)
    register(env, "app", init)
    assert_loads(env)


def preloading(path, mode):
    return f"import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), {path!r}), ctypes.{mode})\n"


def test_a_preload_from_the_table_is_followed(env, good):
    compile_library(env.site / "torch/lib/libtorch_global_deps.so", "", good, runpath("$ORIGIN"))
    compile_extension(env.site / "torch", "_C", CALLS)
    init = preloading("lib/libtorch_global_deps.so", "RTLD_GLOBAL") + "from torch._C import *\n"
    register(env, "torch", init, version="2.5.1")
    assert failure(env, "missing-library", "torch").evidence[0].startswith("torch/lib/libtorch_global_deps.so needs")
    put(good, env.site / "torch/lib")
    package(env, CALLS, init="import torch")
    assert_loads(env)


@pytest.mark.parametrize("linked", [True, False])
def test_a_preload_that_no_table_lists_is_no_false_alarm(env, good, linked):
    put(good, env.site / "app/lib")
    mode = "RTLD_LOCAL" if linked else "RTLD_GLOBAL"
    package(env, CALLS, *[good] * linked, init=preloading("lib/libdep.so.1", mode))
    assert_loads(env)


# Random graphs.

OPEN_EACH = """
import ctypes, json, sys
for path, is_global in json.loads(sys.argv[1]):
    try:
        ctypes.CDLL(path, ctypes.RTLD_GLOBAL if is_global else ctypes.RTLD_LOCAL)
        error = None
    except OSError as failure:
        error = str(failure)
    print(json.dumps([error, sorted({line.split()[-1] for line in open("/proc/self/maps") if "/libn" in line})]))
"""
SYMPTOMS = {"missing-library": "cannot open", "missing-symbol": "undefined symbol", "missing-version": "' not found"}


def random_graph(rng, root):
    """Libraries that need earlier ones, in copies that differ in folder, paths, symbols and versions."""
    built = []
    for number in range(5):
        earlier = list({path.name: path for path in rng.sample(built, len(built))}.values())
        for folder in rng.sample("abc", rng.choice([1, 1, 2])):
            needed = rng.sample(earlier, min(len(earlier), rng.randint(0, 3)))
            callable_ = needed + rng.sample(earlier, min(len(earlier), rng.random() < 0.2))
            calls = sorted({f"{path.stem}_{rng.choice('xxy')}" for path in callable_})
            source = "".join(f"{'__attribute__((weak))' * (rng.random() < 0.2)} int {name}(void);" for name in calls)
            for name in rng.choice(["x", "xy", "xy"]):
                source += f"int libn{number}_{name}(void) {{ return {' + '.join(f'{c}()' for c in calls) or 0}; }}"
            folders = [f"$ORIGIN/../{name}" for name in rng.sample("abc", rng.randint(1, 3))]
            paths = rng.choice([[], [rpath(*folders)], [rpath(*folders)], [runpath(*folders)]])
            script = f"V{rng.choice('1112')} {{ global: *; }};"
            built.append(versioned(root / folder / f"libn{number}.so", source, script, "-nostdlib", *needed, *paths))
    return built


@pytest.mark.parametrize("seed", range(int(os.getenv("ENVCHECK_TEST_GRAPHS", "12"))))
def test_random_graphs_load_as_the_real_loader_loads_them(tmp_path, seed):
    rng, root = random.Random(seed), tmp_path.resolve()
    libraries = random_graph(rng, root)
    for _ in range(3):
        environ = {
            **os.environ,
            "LD_LIBRARY_PATH": ":".join(str(root / f) for f in rng.sample("abc", rng.randint(0, 2))),
        }
        opens = [(str(path), rng.random() < 0.3) for path in rng.sample(libraries, 5)]
        truth = run(sys.executable, "-S", "-c", OPEN_EACH, json.dumps(opens), env=environ).stdout.splitlines()
        assert len(truth) == len(opens)
        loader = Loader(System(environ), x86_level=1, owner=lambda path: None)
        process = Process(loader, loader.map(os.path.realpath(sys.executable)))
        process.start(bind=False)
        for (path, is_global), (error, mapped) in zip(opens, map(json.loads, truth)):
            try:
                process.dlopen(path, is_global=is_global)
            except LoadError as predicted:
                assert SYMPTOMS[predicted.fault.cause.kind] in (error or "it loads")
            else:
                assert error is None
            held = {library.path for library in process.loaded.values()}
            assert {p for p in held if p.startswith(str(root))} == {p for p in mapped if p.startswith(str(root))}
