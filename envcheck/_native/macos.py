"""The libraries that dyld would load for a program or a library, worked out on any host."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Optional

from envcheck._formats.binary import FormatError
from envcheck._formats.macho import MachO, read_macho
from envcheck._native.linked import Copies, Linked
from envcheck._native.loader import Loader
from envcheck._record import Record
from envcheck._rules.binaries import ship_together
from envcheck._snapshot import Library
from envcheck._snapshot.faults import AbsentLibrary, Cause, CorruptLibrary, Fault, MixedArchitectures

_IN_SHARED_CACHE = ("/usr/lib/", "/System/")  # These are no files.


class _Image(Record):
    path: str
    macho: MachO
    rpaths: tuple[tuple[str, str], ...]  # Its own and its loaders', each with the file that has it.


class MacLoader:
    def __init__(self, loader: Loader, copies: Copies, live_arch: Optional[str]) -> None:
        """`live_arch` is this machine's if it is a Mac, where absolute paths mean what the binary takes them for."""
        self._system, self._file, self._copies = loader.system, loader.file, copies
        self._live_arch = live_arch

    def read(self, path: str) -> dict[str, MachO]:
        """The slices, by architecture. Raises `OSError` or `FormatError`."""
        return {each.arch: each for each in map(MachO._make, self._system.parse(path, read_macho))}

    def link(self, root: str) -> Linked:
        """A universal file is judged by the slice that this Mac takes, or else by the one that fares best."""
        slices = self.read(root := self._system.realpath(root))
        tried = [slices[self._live_arch]] if self._live_arch in slices else slices.values()
        return min((self._link(root, each) for each in tried), key=lambda linked: len(linked.faults))

    def _link(self, path: str, first: MachO) -> Linked:
        linked = Linked()
        root = _Image(path, first, tuple((rpath, path) for rpath in first.rpaths))
        queue, paths, names = [root], {path}, set()
        for image in queue:
            macho = image.macho
            needs = Library(self._file(image.path), macho.arch, "macos", macho.install_name, tuple(macho.needed))
            others = tuple(arch for arch in self.read(image.path) if arch != macho.arch)
            needs = replace(needs, minimum_os=macho.minimum_os, other_arches=others, in_program=first.is_program)
            linked.libraries.append(needs)
            names.add(macho.install_name)
            for name in macho.needed:
                if name in names or name.startswith(_IN_SHARED_CACHE):
                    continue
                names.update(() if name.startswith("@loader_path") else [name])
                if (found := self._find(name, image, root, linked)) and found.path not in paths:
                    paths.add(found.path)
                    queue.append(found)
        return linked

    def _find(self, name: str, needer: _Image, root: _Image, linked: Linked) -> Optional[_Image]:
        leaf, arch, is_rpath = os.path.basename(name), root.macho.arch, name.startswith("@rpath/")
        places = list(_places(name, needer, root))
        # A library's host brings search paths of its own, and libraries that it has already loaded.
        host_may_help = not root.macho.is_program and not name.startswith("@loader_path")
        before, after = (self._on_path(f"DYLD_{kind}LIBRARY_PATH", leaf) for kind in ("", "FALLBACK_"))
        not_loaded = f"Library not loaded: {name}"
        unusable: list[Cause] = []
        for path in (*before, *(path for path, _ in places), *after, *(self._copies(leaf) if host_may_help else ())):
            if path.startswith("@") or not self._system.exists(path):
                continue
            path = self._system.realpath(path)
            try:
                slices = self.read(path)
            except (OSError, FormatError) as error:
                unusable.append(CorruptLibrary(self._file(path), not_loaded, str(error)))
                continue
            if arch in slices:
                own = ((rpath, path) for rpath in slices[arch].rpaths)
                return _Image(path, slices[arch], (*own, *needer.rpaths))
            symptom = "mach-o file, but is an incompatible architecture"
            user, found = self._file(needer.path), self._file(path)
            unusable.append(MixedArchitectures(user, symptom, found, arch, " and ".join(slices)))
        if any(path.startswith("/usr/lib/") for path, _ in places) and leaf.startswith(("libswift", "libc++", "libz.")):
            return None
        elsewhere = not self._live_arch and any(is_absolute for _, is_absolute in places)
        if elsewhere and not is_rpath and not unusable:
            linked.unseen.append(name)
            return None
        searched = tuple(dict.fromkeys(os.path.dirname(os.path.normpath(path)) for path, _ in places))
        unproven = (elsewhere or host_may_help) and not ship_together(needer.path, leaf)
        absent = AbsentLibrary(self._file(needer.path), not_loaded, (name,), "macos", searched, unproven)
        linked.faults.append(Fault(unusable[0] if unusable else absent))
        return None

    def _on_path(self, variable: str, leaf: str) -> list[str]:
        return [os.path.join(folder, leaf) for folder in (self._system.getenv(variable) or "").split(":") if folder]


def _places(name: str, needer: _Image, root: _Image) -> Iterator[tuple[str, bool]]:
    """Each path that an install name stands for, and whether it is a fixed place on the Mac."""
    spellings = [(name, needer.path)]
    if name.startswith("@rpath/"):
        spellings = [(rpath + name.removeprefix("@rpath"), holder) for rpath, holder in needer.rpaths]
    for spelling, holder in spellings:
        token, _, rest = spelling.partition("/")
        if token == "@loader_path" or (token == "@executable_path" and root.macho.is_program):
            yield f"{os.path.dirname(holder if token == '@loader_path' else root.path)}/{rest}", False
        else:
            yield spelling, not token.startswith("@")
