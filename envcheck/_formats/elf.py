"""What the dynamic loader reads of an ELF file.

Layouts: the System V gABI (https://www.sco.com/developers/gabi/latest/contents.html), and glibc's elf/elf.h.
"""

import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple, Optional

from envcheck._formats.binary import BinaryFile, FormatError

MAGIC = b"\x7fELF"
_MACHINES = {3: "i686", 8: "mips", 20: "ppc", 21: "ppc64", 22: "s390x", 40: "armv7l", 62: "x86_64", 183: "aarch64"}
_MACHINES.update({243: "riscv64", 258: "loongarch64"})
ARCHITECTURES = (*_MACHINES.values(), "ppc64le")
# Padding skips the fields that we do not use, which leaves the same order in both widths but for a segment's flags.
_HEADER = {32: "HH8xII6xHHHHH", 64: "HH12xQQ6xHHHHH"}
_SEGMENT = {32: "III4xI4xII", 64: "IIQQ8xQ8xQ"}
_SECTION = {32: "II8xII16x", 64: "II16xQQ24x"}
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_NOTE, _PT_GNU_STACK = 1, 2, 3, 4, 0x6474E551
_NEEDED, _STRSZ, _SONAME, _RPATH, _BIND_NOW, _RUNPATH, _FLAGS = 1, 10, 14, 15, 24, 29, 30
_FLAGS_1, _VERDEF, _VERNEED = 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE
_ADDRESSES = {4: "hash", 5: "strings", 6: "symbols", 7: "rela", 17: "rel", 23: "plt", 0x6FFFFEF5: "gnu_hash"}
_ADDRESSES.update({0x6FFFFFF0: "versions", _VERDEF: "verdef", _VERNEED: "verneed"})
_SIZES = {2: "plt_size", 8: "rela_size", _STRSZ: "strings_size", 18: "rel_size", 20: "plt_kind"}
_MOST_RECORDS = 20_000


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    alignment: int


class Elf(NamedTuple):
    """Made of lists and dicts alone, so that it can be kept as JSON."""

    bits: int
    order: str
    arch: str
    is_program: bool
    interpreter: Optional[str]
    soname: Optional[str]
    needed: list[str]
    rpath: Optional[str]
    runpath: Optional[str]
    no_default_folders: bool
    binds_now: bool
    executable_stack: bool
    page_size: int
    x86_level: Optional[int]
    version_needs: dict[str, list[str]]  # By library; weak ones left out.
    version_definitions: list[str]
    version_names: dict[str, str]  # By the index that symbols use.
    tables: dict[str, int]  # File offsets and sizes.

    @property
    def is_musl(self) -> bool:
        return "musl" in (self.interpreter or "")


def _identify(file: BinaryFile) -> tuple[int, str, tuple[int, ...]]:
    if not MAGIC.startswith(file.peek(0, 16)[:4]):
        raise FormatError("it is not an ELF file")
    width, order = file.read(4, 2)
    if width not in (1, 2) or order not in (1, 2):
        raise FormatError("its ELF header is invalid")
    bits, sign = 32 * width, "<>"[order - 1]
    return bits, sign, file.unpack(sign + _HEADER[bits], 16)


def read_elf(file: BinaryFile) -> Elf:
    bits, order, (kind, machine, segments_at, _, entry_size, count, *_) = _identify(file)
    if kind not in (2, 3) or entry_size != struct.calcsize(order + _SEGMENT[bits]):
        raise FormatError("it is neither a program nor a shared library")
    rows = file.table(order + _SEGMENT[bits], segments_at, count)
    segments = [_Segment._make(row if bits == 64 else (row[0], row[4], *row[1:4], row[5])) for row in rows]
    loads = [segment for segment in segments if segment.kind == _PT_LOAD]
    file.require(max((segment.offset + segment.size for segment in loads), default=0))
    special = {segment.kind: segment for segment in segments}

    layout, dynamic = order + ("qQ" if bits == 64 else "iI"), special.get(_PT_DYNAMIC)
    entries = _dynamic_entries(file, layout, dynamic) if dynamic else []
    tags = dict(entries)
    tables = {name: _file_offset(tags[tag], loads) for tag, name in _ADDRESSES.items() if tags.get(tag)}
    tables.update({name: tags[tag] for tag, name in _SIZES.items() if tag in tags})

    def string(offset: int, limit: int = 256) -> str:
        if "strings" not in tables:
            raise FormatError("it has no string table")
        return file.string(tables["strings"] + offset, limit).decode(errors="surrogateescape")

    names: dict[str, str] = {}
    needs: dict[str, list[str]] = {}
    for library, flags, index, name in _version_needs(file, order, tables.get("verneed")):
        version = names[str(index & 0x7FFF)] = string(name)
        if not flags & 2:
            needs.setdefault(string(library), []).append(version)
    definitions = {str(index): string(name) for index, name in _version_definitions(file, order, tables.get("verdef"))}
    arch = _MACHINES.get(machine, f"machine {machine}") + ("le" if (machine, order) == (21, "<") else "")
    stack = special.get(_PT_GNU_STACK)
    return Elf(
        bits,
        order,
        arch,
        is_program=kind == 2 or bool(tags.get(_FLAGS_1, 0) & 0x8000000),
        interpreter=file.string(special[_PT_INTERP].offset).decode(errors="replace") if _PT_INTERP in special else None,
        soname=string(tags[_SONAME]) if _SONAME in tags else None,
        needed=[string(value, 1024) for tag, value in entries if tag == _NEEDED],
        rpath=string(tags[_RPATH], 1 << 16) if _RPATH in tags and _RUNPATH not in tags else None,
        runpath=string(tags[_RUNPATH], 1 << 16) if _RUNPATH in tags else None,
        no_default_folders=bool(tags.get(_FLAGS_1, 0) & 0x800),
        binds_now=_BIND_NOW in tags or bool(tags.get(_FLAGS, 0) & 8 or tags.get(_FLAGS_1, 0) & 1),
        executable_stack=bool(stack.flags & 1) if stack else arch in ("x86_64", "i686"),
        page_size=min((gap & -gap for load in loads if (gap := load.address - load.offset)), default=1 << 21),
        x86_level=_x86_level(file, segments) if arch == "x86_64" else None,
        version_needs=needs,
        version_definitions=list(definitions.values()),
        version_names={**names, **definitions},
        tables=tables,
    )


def read_sections(file: BinaryFile) -> dict[str, tuple[int, int]]:
    """The offset and size of each section that has bytes in the file."""
    bits, order, (_, _, _, sections_at, _, _, _, count, names_index) = _identify(file)
    rows = list(file.table(order + _SECTION[bits], sections_at, count))
    if names_index >= len(rows):
        return {}
    names = file.read(*rows[names_index][2:])
    named = ((names[row[0] : row[0] + 128].partition(b"\0")[0], row) for row in rows if row[1] != 8)
    return {name.decode(errors="replace"): (row[2], row[3]) for name, row in named}


def _dynamic_entries(file: BinaryFile, layout: str, segment: _Segment) -> list[tuple[int, int]]:
    """Each tag with its value. A tag of 0 ends the table."""
    count = min(segment.size // struct.calcsize(layout), _MOST_RECORDS)
    return list(itertools.takewhile(lambda entry: entry[0], file.table(layout, segment.offset, count)))


def _file_offset(address: int, loads: list[_Segment]) -> int:
    for load in loads:
        if load.address <= address <= load.address + load.size:
            return address - load.address + load.offset
    raise FormatError("its dynamic section points outside the file")


def _chain(file: BinaryFile, layout: str, offset: Optional[int]) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Records whose last field is the distance to the next."""
    for _ in range(_MOST_RECORDS):
        if offset is None:
            return
        record = file.unpack(layout, offset)
        yield offset, record
        offset = offset + record[-1] if record[-1] else None
    raise FormatError("its version table has no end")


def _version_needs(file: BinaryFile, order: str, start: Optional[int]) -> Iterator[tuple[int, int, int, int]]:
    seen = 0
    for offset, (library, first, _) in _chain(file, order + "4xIII", start):
        for _, (flags, index, name, _) in _chain(file, order + "4xHHII", offset + first):
            if (seen := seen + 1) > _MOST_RECORDS:
                raise FormatError("its version table has no end")
            yield library, flags, index, name


def _version_definitions(file: BinaryFile, order: str, start: Optional[int]) -> Iterator[tuple[int, int]]:
    for offset, (index, first, _) in _chain(file, order + "4xH6xII", start):
        yield index, file.unpack(order + "I", offset + first)[0]


def _x86_level(file: BinaryFile, segments: list[_Segment]) -> Optional[int]:
    """From the note GNU_PROPERTY_X86_ISA_1_NEEDED, whose bits 0 to 3 stand for levels 1 to 4."""
    for note in [segment for segment in segments if segment.kind == _PT_NOTE and segment.alignment == 8][:4]:
        _, found, rest = file.peek(note.offset, min(note.size, 4096)).partition(struct.pack("<II", 0xC0008002, 4))
        if found and rest:
            return (rest[0] & 15).bit_length() or None
    return None
