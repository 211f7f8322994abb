"""The readers of Windows and macOS files, against pefile and macholib, and on damaged files."""

import random
import tracemalloc

import pefile
import pytest
from cross import macho, pe, universal
from macholib.MachO import MachO

from envcheck._formats.binary import BinaryFile, FormatError, TruncatedError
from envcheck._formats.macho import is_macho, read_macho
from envcheck._formats.pe import read_exports, read_pe, read_sections


def read(reader, path):
    with BinaryFile(str(path)) as file:
        return reader(file)


@pytest.fixture(scope="module")
def dlls(tmp_path_factory):
    chance, folder = random.Random(1), tmp_path_factory.mktemp("pe")

    def names():
        return [f"f{chance.getrandbits(chance.randint(40, 900)):x}" for _ in range(chance.randint(1, 30))]

    return {
        arch: pe(
            folder / arch / "a.dll",
            "".join(f"__declspec(dllexport) void {name}(int) {{}}" for name in names()),
            {"One.DLL": names(), "two.dll": names()},
            arch,
        )
        for arch in ("x86_64", "aarch64", "i686")
    }


@pytest.fixture(scope="module")
def fat(tmp_path_factory):
    folder, slices = tmp_path_factory.mktemp("macho"), []
    for arch, minimum in (("x86_64", "10.13"), ("aarch64", "14.2")):
        needed = macho(folder / arch / "libb.dylib", arch=arch)
        rpaths = ["@loader_path/../lib", "/opt/é"]
        slices.append(macho(folder / arch / "liba.dylib", needed, rpaths=rpaths, arch=arch, minimum=minimum))
    return universal(folder / "liba.dylib", *slices)


def test_pe_agrees_with_pefile(dlls):
    for arch, path in dlls.items():
        ours, oracle = read(read_pe, path), pefile.PE(data=path.read_bytes())
        imports = {e.dll.decode(): [each.name.decode() for each in e.imports] for e in oracle.DIRECTORY_ENTRY_IMPORT}
        assert (ours.arch, ours.is_program, ours.imports) == (arch, False, imports)
        assert read(read_exports, path) == {each.name.decode() for each in oracle.DIRECTORY_ENTRY_EXPORT.symbols}
        sections = {s.Name.strip(b"\0").decode(): (s.PointerToRawData, s.SizeOfRawData) for s in oracle.sections}
        assert read(read_sections, path) == sections


def test_macho_agrees_with_macholib(fat):
    slices = read(read_macho, fat)
    assert [(each.arch, each.minimum_os) for each in slices] == [("x86_64", "10.13"), ("aarch64", "14.2")]
    for ours, header in zip(slices, MachO(str(fat)).headers):
        rpaths = [data.rstrip(b"\0").decode() for load, _, data in header.commands if load.get_cmd_name() == "LC_RPATH"]
        assert ours.needed == [name for _, _, name in header.walkRelocatables()]
        assert (ours.rpaths, ours.install_name) == (rpaths, "@rpath/liba.dylib")
        assert "/opt/é" in rpaths


def test_a_java_class_is_no_universal_binary():
    assert not is_macho(b"\xca\xfe\xba\xbe\x00\x00\x00\x34")


def test_a_file_cut_short_is_truncated(dlls, fat, tmp_path):
    for reader, path in ((read_pe, dlls["x86_64"]), (read_macho, fat.parent / "aarch64/liba.dylib")):
        (tmp_path / "cut").write_bytes(path.read_bytes()[:-20])
        with pytest.raises(TruncatedError):
            read(reader, tmp_path / "cut")


@pytest.mark.parametrize("reader", [read_pe, read_exports, read_macho])
def test_damage_is_refused_or_read_in_little_memory(reader, dlls, fat, tmp_path):
    chance, refused = random.Random(2), 0
    original = (fat if reader is read_macho else dlls["x86_64"]).read_bytes()
    # Headers and tables, rather than padding and names.
    places = [at for at, byte in enumerate(original) if byte and not 48 <= byte <= 122]
    tracemalloc.start()
    try:
        for _ in range(300):
            data = bytearray(original)
            for at in chance.sample(places, 3):
                data[at : at + 4] = chance.choice([b"\xff" * 4, bytes(4), b"\xff\xff\xff\x7f", chance.randbytes(4)])
            (tmp_path / "damaged").write_bytes(data)
            try:
                read(reader, tmp_path / "damaged")
            except FormatError:
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    assert 0 < refused < 300
