"""Files, and what the binaries among them need."""

from typing import Optional

from envcheck._record import Record


class File(Record):
    path: str
    package: Optional[str] = None  # The distribution that owns it.
    via: Optional[str] = None  # How it was found: LD_LIBRARY_PATH, RPATH, PYTHONPATH, ...


class Library(Record):
    """The needs of a binary that an import or an argument loads; they hold on any machine."""

    file: File
    arch: str
    system: str = "linux"
    soname: Optional[str] = None
    needed: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()  # The highest of each family that it asks of the system: GLIBC_2.28, CXXABI_1.3.9.
    page_size: Optional[int] = None  # The largest that its segments are laid out for.
    x86_level: Optional[int] = None
    executable_stack: bool = False
    minimum_os: Optional[str] = None
    loaded_by: tuple[str, ...] = ()  # Top-level modules of its own package's import, or a `--binary` argument.
    other_arches: tuple[str, ...] = ()  # Of a universal Mach-O file.
    in_program: bool = False  # It is a program, or is loaded as one starts.
