"""Where the loader of glibc (elf/dl-load.c) or of musl looks for a library, in its order."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Optional

from envcheck._formats.elf import Elf, read_elf
from envcheck._formats.ld_cache import read_ld_cache
from envcheck._system import System

_TRIPLETS = {"armv7l": "arm-linux-gnueabihf", "i686": "i386-linux-gnu", "ppc64le": "powerpc64le-linux-gnu"}
_TOKEN = re.compile(r"\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)\b)")
_IN_MUSL = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\.")  # Its loader is all of these.
LD_CACHE = "/etc/ld.so.cache"


@dataclass(eq=False)
class Loaded:
    """A binary in a process."""

    path: str  # As it was opened: $ORIGIN does not follow symbolic links.
    elf: Elf
    via: Optional[str] = None
    parent: Optional["Loaded"] = None
    dependencies: dict[str, "Loaded"] = field(default_factory=dict)


class LibrarySearch:
    def __init__(self, system: System, x86_level: int) -> None:
        self.system = system
        self._hwcaps = [f"glibc-hwcaps/x86-64-v{level}" for level in range(x86_level, 1, -1)]
        # Listing folders, not probing files, lets one stamp notice any new library that would shadow another.
        self._listing = cache(lambda folder: frozenset(system.list(folder)))

    def read(self, path: str) -> Elf:
        """Raises `OSError` or `FormatError`."""
        return Elf._make(self.system.parse(path, read_elf))

    def candidates(self, name: str, requester: Loaded, program: Loaded) -> Iterator[tuple[str, str]]:
        """Each file of that name, in the order tried, with how it was found."""
        name = str(program.elf.interpreter) if program.elf.is_musl and _IN_MUSL.match(name) else name
        if os.path.dirname(name):
            path = self.expand(name, requester)
            yield from [(path, "its path")] if self.system.exists(path) else []
            return
        for folder, via in self.folders(requester, program):
            if folder == LD_CACHE:
                yield from ((path, via) for path in self._ld_cache.get(name, ()) if self.system.exists(path))
                continue
            subfolders = self._hwcaps if "glibc-hwcaps" in self._listing(folder) else ()
            for place in (*(f"{folder}/{subfolder}" for subfolder in subfolders), folder):
                if self._holds(place, name):
                    yield f"{place}/{name}", via

    def folders(self, requester: Loaded, program: Loaded) -> Iterator[tuple[str, str]]:
        if program.elf.is_musl:
            yield from self._folders_of_musl(requester, program)
            return
        elf = requester.elf
        if elf.runpath is None:
            ancestor: Optional[Loaded] = requester
            while ancestor:
                yield from ((folder, "RPATH") for folder in self._split(ancestor.elf.rpath, ancestor))
                ancestor = ancestor.parent or (program if ancestor is not program else None)
        library_path = (self.system.getenv("LD_LIBRARY_PATH") or "").replace(";", ":")
        yield from ((folder, "LD_LIBRARY_PATH") for folder in self._split(library_path, program))
        yield from ((folder, "RUNPATH") for folder in self._split(elf.runpath, requester))
        if not elf.no_default_folders:
            yield LD_CACHE, "the system"
            # Debian's folders and Red Hat's; a library of the wrong width is skipped wherever it lies.
            for name in (f"lib/{_triplet(elf)}", *(["lib64"] if elf.bits == 64 else []), "lib"):
                yield from ((f"{root}/{name}", "the system") for root in ("", "/usr"))

    def _folders_of_musl(self, requester: Loaded, program: Loaded) -> Iterator[tuple[str, str]]:
        """As load_library in its ldso/dynlink.c. The variable comes first, and a RUNPATH is inherited too."""
        yield from ((each, "LD_LIBRARY_PATH") for each in self._split(self.system.getenv("LD_LIBRARY_PATH"), program))
        ancestor: Optional[Loaded] = requester
        while ancestor:
            yield from ((each, "RPATH") for each in self._split(ancestor.elf.runpath or ancestor.elf.rpath, ancestor))
            ancestor = ancestor.parent or (program if ancestor is not program else None)
        prefix, _, name = str(program.elf.interpreter).rpartition("/")
        listed = self.system.text(f"{os.path.dirname(prefix).rstrip('/')}/etc/{name.removesuffix('.so.1')}.path")
        yield from ((each, "the system") for each in re.findall(r"[^:\n]+", listed or "/lib:/usr/local/lib:/usr/lib"))

    def other_versions(self, name: str, requester: Loaded, program: Loaded) -> list[tuple[str, str]]:
        """Files on the search path that differ from `name` in the soname's number alone."""
        stem = name.partition(".so")[0] + ".so."
        found: dict[str, tuple[str, str]] = {}
        for folder, via in self.folders(requester, program):
            names = self._ld_cache if folder == LD_CACHE else self._listing(folder)
            for other in sorted(each for each in names if each.startswith(stem) and each not in (name, *found)):
                if not other.startswith(tuple(f"{known}." for known in (name, *found) if f"{known}." != stem)):
                    found[other] = self._ld_cache[other][0] if folder == LD_CACHE else f"{folder}/{other}", via
        return list(found.values())

    def _split(self, path_list: Optional[str], owner: Loaded) -> list[str]:
        folders = path_list.split(":") if path_list else []
        return [self.expand(folder.rstrip("/") or folder, owner) or "." for folder in folders]

    def expand(self, text: str, owner: Loaded) -> str:
        """Fill in $ORIGIN, $LIB and $PLATFORM."""
        if "$" not in text:
            return text
        lib = f"lib/{_triplet(owner.elf)}"
        if "LIB" in text and not self.system.is_dir(f"/usr/{lib}"):
            lib = "lib64" if owner.elf.bits == 64 else "lib"
        tokens = {"ORIGIN": os.path.dirname(owner.path), "LIB": lib, "PLATFORM": owner.elf.arch}
        return _TOKEN.sub(lambda found: tokens[found[1] or found[2]], text)

    def _holds(self, folder: str, name: str) -> bool:
        if listing := self._listing(folder):
            return name in listing
        return self.system.exists(folder) and self.system.exists(f"{folder}/{name}")  # It may only forbid listing.

    @cached_property
    def _ld_cache(self) -> dict[str, list[str]]:
        self.system.watch(LD_CACHE)
        return read_ld_cache(self.system.read(LD_CACHE) or b"")


def _triplet(elf: Elf) -> str:
    return _TRIPLETS.get(elf.arch, f"{elf.arch}-linux-gnu")
