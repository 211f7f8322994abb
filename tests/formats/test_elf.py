"""The readers of ELF files, ld.so.cache and C++ names, against pyelftools and c++filt, and on damaged input."""

import contextlib
import os
import platform
import random
import re
import shutil
import struct
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from support import ROOT, compile_library, run

from envcheck._formats.binary import BinaryFile, FormatError, TruncatedError
from envcheck._formats.cxx_names import qualified_name, readable
from envcheck._formats.elf import read_elf, read_sections
from envcheck._formats.elf_symbols import SymbolTable
from envcheck._formats.ld_cache import read_ld_cache

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the inputs come from a GNU toolchain")

TARGETS = {
    "x86_64": ("x86_64", 64, "<"),
    "i686": ("i686", 32, "<"),
    "aarch64": ("aarch64", 64, "<"),
    "arm": ("armv7l", 32, "<"),
    "powerpc": ("ppc", 32, ">"),
    "powerpc64": ("ppc64", 64, ">"),
    "powerpc64le": ("ppc64le", 64, "<"),
    "s390x": ("s390x", 64, ">"),
}
BASE = "int called(void) { return 1; } int datum = 2;"
USER = """
    extern int datum; int called(void), absent(void); __attribute__((weak)) int optional(void);
    int ask(void) { return called() + absent() + optional() + datum; } int count = 1;
"""


def zig(*arguments):
    done = run(sys.executable, "-m", "ziglang", *arguments)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """For each target, a library with versioned needs, a weak symbol and both kinds of relocation."""
    folder = tmp_path_factory.mktemp("elf")
    (folder / "versions").write_text("BASE_1 { global: *; };")
    for number, target in enumerate(TARGETS):
        needed = []
        for name, source in (("base", BASE), ("user", USER)):
            stem = folder / f"{name}-{target}"
            stem.with_suffix(".c").write_text(source)
            zig("clang", f"--target={target}-linux-gnu", "-fPIC", "-c", f"{stem}.c", "-o", f"{stem}.o")
            style = ["--hash-style=sysv", "--disable-new-dtags", "-znow"] if number % 3 == 1 else ["--hash-style=gnu"]
            options = [f"-soname=lib{name}.so.1", "-rpath=$ORIGIN/lib", f"--version-script={folder / 'versions'}"]
            zig("ld.lld", "-shared", *style, *options, f"{stem}.o", *needed, "-o", f"{stem}.so")
            needed = [f"{stem}.so"]
    return {target: folder / f"user-{target}.so" for target in TARGETS}


def of_the_system(name):
    return os.path.realpath(run("gcc", f"-print-file-name={name}").stdout.strip())


def assert_reads_as_pyelftools(path):
    with open(path, "rb") as stream, BinaryFile(str(path)) as file:
        oracle, elf = ELFFile(stream), read_elf(file)
        sections = {section.name: section for section in oracle.iter_sections()}
        tags = list(sections[".dynamic"].iter_tags())
        for name in ("soname", "rpath", "runpath"):
            assert getattr(elf, name) == next((getattr(tag, name) for tag in tags if hasattr(tag, name)), None)
        assert elf.needed == [tag.needed for tag in tags if hasattr(tag, "needed")]
        assert (elf.bits, elf.order == "<") == (oracle.elfclass, oracle.little_endian)
        assert read_sections(file) == {
            name: (s["sh_offset"], s["sh_size"]) for name, s in sections.items() if s["sh_type"] != "SHT_NOBITS"
        }

        needs = [(need.name, list(versions)) for need, versions in sections[".gnu.version_r"].iter_versions()]
        assert elf.version_needs == {name: [version.name for version in versions] for name, versions in needs}
        defined = {d["vd_ndx"]: next(names).name for d, names in sections[".gnu.version_d"].iter_versions()}
        assert elf.version_definitions == list(defined.values())
        names = {**defined, **{version["vna_other"]: version.name for _, versions in needs for version in versions}}

        undefined, exported = set(), set()
        for symbol, version in zip(sections[".dynsym"].iter_symbols(), sections[".gnu.version"].iter_symbols()):
            index = version["ndx"]
            entry = symbol.name.encode(), names[index & 0x7FFF] if isinstance(index, int) else None
            if symbol["st_shndx"] != "SHN_UNDEF" and symbol["st_info"]["bind"] != "STB_LOCAL":
                exported.add(entry)
            elif symbol["st_info"]["bind"] == "STB_GLOBAL":
                undefined.add(entry)
        table = SymbolTable(file, elf)
        assert set(table.undefined(file)) == undefined
        assert {name for name, _ in table.exports(file)} == {name for name, _ in exported}
        near_misses = {(name + b"_none", version) for name, version in exported}
        near_misses |= {(name, "NO_SUCH_VERSION") for name, version in exported if version}
        assert table.defined(file, table.candidates(exported | undefined | near_misses)) == exported
        return elf


@pytest.mark.parametrize("target", TARGETS)
def test_each_width_and_byte_order(built, target):
    elf = assert_reads_as_pyelftools(built[target])
    assert (elf.arch, elf.bits, elf.order) == TARGETS[target]
    assert elf.binds_now == (elf.runpath is None)
    assert (elf.is_program, elf.executable_stack) == (False, False)
    with BinaryFile(str(built[target])) as file:
        table = SymbolTable(file, elf)
        names = {index: name for (name, _), index in table.undefined(file).items()}
        assert {names[index] for index in table.used(file, names, lazily=True)} == {b"called", b"absent"}
        assert {names[index] for index in table.used(file, names, lazily=False)} == {b"datum"}


@pytest.mark.parametrize("name", ["libm.so.6", "libgcc_s.so.1"])
def test_the_systems_libraries(name):
    assert assert_reads_as_pyelftools(of_the_system(name)).soname == name


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_a_program_is_told_from_a_library(tmp_path, flag):
    run("gcc", "-fPIC", flag, "-x", "c", "-", "-o", tmp_path / "main", input="int main(void) {}", check=True)
    with BinaryFile(str(tmp_path / "main")) as file:
        elf = read_elf(file)
    assert elf.is_program
    assert os.path.exists(elf.interpreter)


def test_a_library_that_exports_nothing_still_has_needs(tmp_path):
    source = "int needed(void); __attribute__((constructor)) static void start(void) { needed(); }"
    with BinaryFile(str(compile_library(tmp_path / "lib.so", source, "-Wl,--hash-style=gnu"))) as file:
        assert list(SymbolTable(file, read_elf(file)).undefined(file)) == [(b"needed", None)]


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        BinaryFile(str(tmp_path / "pipe"))


def test_a_file_that_shrinks_while_open_is_truncated(built, tmp_path):
    path = shutil.copy(built["x86_64"], tmp_path)
    with BinaryFile(path) as file, pytest.raises(TruncatedError):
        os.truncate(path, 100)
        read_elf(file)


# C++ names.

CXX = """
    #include <string>
    namespace outer { inline namespace v2 {
    struct Base { virtual ~Base(); }; struct Other { virtual void act(); };
    struct Thing : Base, Other {
        Thing(); ~Thing(); void act(); static int shared; std::string name() const &;
        Thing& operator=(Thing&&); Thing& operator+=(int); bool operator<=(int) const; int operator[](int);
        int* operator->(); bool operator!() const;
    };
    Base::~Base() {} void Other::act() {} Thing::Thing() {} Thing::~Thing() {} void Thing::act() {} int Thing::shared;
    std::string Thing::name() const & { return ""; }
    Thing& Thing::operator=(Thing&&) { return *this; } Thing& Thing::operator+=(int) { return *this; }
    bool Thing::operator<=(int) const { return 1; } int Thing::operator[](int) { return 1; }
    int* Thing::operator->() { return 0; } bool Thing::operator!() const { return 1; }
    enum class Kind { one, two };
    template <class T, int N, Kind K, class... More> struct Box { void open(T) {} };
    template struct Box<std::pair<std::string, std::allocator<int>>, -3, Kind::two, void (*)(int), int (&)[4]>;
    thread_local std::string local;
    }}
    void plain(int) {}
"""


def simplified(text):
    """Less template arguments, ABI tags, a thunk's parameters, and the basic_ that abbreviations leave out."""
    text = re.sub(r"\[abi:\w+\]|__cxx11::|(non-)?virtual thunk to |basic_", "", text)
    name, operator, rest = text.partition("operator")
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return name.removesuffix("()") + operator + re.sub(r"(?<=.) ?<[a-z_].*", "", rest)


@pytest.fixture(scope="module")
def mangled(tmp_path_factory):
    own = compile_library(tmp_path_factory.mktemp("cxx") / "lib.so", CXX, compiler="g++")
    names = set()
    for path in (own, of_the_system("libstdc++.so.6")):
        with BinaryFile(str(path)) as file:
            names |= {name.decode() for name, _ in SymbolTable(file, read_elf(file)).exports(file)}
    return sorted(name for name in names if name.startswith("_Z"))


def test_a_cxx_name_is_cxxfilts_or_is_left_alone(mangled):
    demangled = run("c++filt", "--no-params", "--no-verbose", input="\n".join(mangled)).stdout.splitlines()
    names = [(symbol, qualified_name(symbol), simplified(text)) for symbol, text in zip(mangled, demangled)]
    assert [(name, truth) for symbol, name, truth in names if name != symbol and simplified(name) != truth] == []
    left_alone = [symbol for symbol, name, _ in names if name == symbol]
    assert len(left_alone) < len(mangled) / 10
    assert [symbol for symbol in left_alone if "5outer" in symbol] == []


@pytest.mark.parametrize(
    ("symbol", "text"),
    [
        ("_ZNK3c106SymInt6sym_neERKS0_", "c10::SymInt::sym_ne(...)"),
        ("__ZN3c105ErrorD1Ev", "c10::Error::~Error(...)"),
        ("_ZN5outer5Thing6sharedE", "outer::Thing::shared"),
        ("_ZTVN3c105ErrorE", "vtable for c10::Error"),
        ("cudaMalloc", "cudaMalloc"),
        ("_ZN3c1099cut", "_ZN3c1099cut"),
    ],
)
def test_a_symbol_in_a_message(symbol, text):
    assert readable(symbol) == text


def test_a_damaged_cxx_name_gives_text(mangled):
    rng = random.Random(0)
    for symbol in rng.sample(mangled, 1000):
        cut = rng.randrange(len(symbol))
        assert readable(symbol[:cut] + rng.choice("INESL09_Z") + symbol[rng.randrange(cut, len(symbol)) :])


# Damaged files. They are read in a child, whose limits turn a hang or a huge allocation into a failure.


def mutate(rng, data, reach):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(reach - 8) // 2 * 2
        word = rng.choice([0, 1, 0x7FFFFFFF, 0xFFFFFFFF, rng.randrange(4096), rng.getrandbits(32)])
        new = rng.choice([struct.pack("<I", word), struct.pack(">I", word), b"\xff" * 8, rng.randbytes(1)])
        data[at : at + len(new)] = new
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def read_all(path):
    with BinaryFile(str(path)) as file:
        with contextlib.suppress(FormatError):
            read_sections(file)
        table = SymbolTable(file, read_elf(file))
        undefined = table.undefined(file)
        table.defined(file, table.candidates([*undefined, *((name, None) for name, _ in table.exports(file))]))
        table.used(file, undefined.values(), lazily=True)
        table.used(file, undefined.values(), lazily=False)


def read_mutants(scratch, *paths):
    import resource  # Windows has none.

    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    rng, refused = random.Random(0), 0
    for path in paths:
        data = Path(path).read_bytes()
        for _ in range(int(os.getenv("ENVCHECK_TEST_MUTANTS", "400"))):
            if not data.startswith(b"\x7fELF"):
                refused += not read_ld_cache(mutate(rng, data, rng.choice([32, 256])))
                continue
            Path(scratch).write_bytes(mutate(rng, data, len(data)))
            try:
                read_all(scratch)
            except FormatError:
                refused += 1
    print(refused)


@pytest.mark.parametrize("kind", ["elf", "ld.so.cache"])
def test_mutants_are_read_or_refused(built, tmp_path, kind):
    paths = list(built.values()) if kind == "elf" else ["/etc/ld.so.cache"]
    script = "import sys, test_elf; test_elf.read_mutants(*sys.argv[1:])"
    folders = f"{ROOT}:{ROOT}/tests:{ROOT}/tests/formats"
    done = run(sys.executable, "-c", script, tmp_path / "mutant", *paths, env={"PYTHONPATH": folders})
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 0
