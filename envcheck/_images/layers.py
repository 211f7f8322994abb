"""An image's layers as one tree of files: https://github.com/opencontainers/image-spec/blob/main/layer.md"""

import contextlib
import errno
import functools
import importlib
import io
import os
import shutil
import stat
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import field
from typing import Any, NamedTuple, Optional

from envcheck._formats.binary import BinaryFile, FilePart, FormatError, UnreadError
from envcheck._formats.shell import step_label
from envcheck._formats.streams import FileStream
from envcheck._record import Record
from envcheck._system.files import Tree

_MODULES = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ": "lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
_PIECE = 1 << 20
_LARGEST_RATIO, _ALWAYS_ALLOWED = 50, 512 << 20
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MOST_ENTRIES = 1_000_000
_DEEPEST = 200
_FOLDER = stat.S_IFDIR | 0o755


class Unpacker:
    """It has one limit for a whole image, since a bomb may be nested or spread over many layers."""

    def __init__(self, scratch: str, stack: contextlib.ExitStack) -> None:
        self._scratch, self._stack = scratch, stack
        self._free = shutil.disk_usage(scratch).free * 9 // 10
        self._stored = self._written = 0
        self.plain = functools.cache(self._plain)

    def stored(self, file: BinaryFile) -> BinaryFile:
        """Take a file of the image as it lies on disk. Its size raises the limit."""
        self._stored += file.size
        return self._stack.enter_context(file)

    def _plain(self, file: BinaryFile) -> BinaryFile:
        """The file itself, unless it is compressed."""
        name = next((name for magic, name in _MODULES.items() if file.peek(0, len(magic)) == magic), None)
        if name is None:
            return file
        try:
            module = importlib.import_module(name)
        except ImportError:
            needed = "pip install 'envcheck-ml[image]'" if "zstd" in name else f"a Python that has {name}"
            raise FormatError(f"it is compressed with {name.rpartition('.')[2]}, which needs: {needed}") from None
        limit = max(self._stored * _LARGEST_RATIO, _ALWAYS_ALLOWED)
        descriptor, path = tempfile.mkstemp(dir=self._scratch)
        with os.fdopen(descriptor, "wb") as output, module.open(io.BufferedReader(FileStream(file), _PIECE)) as source:
            while piece := _read(source):
                self._written += len(piece)
                if self._written > limit:
                    raise FormatError(f"it unpacks to more than {limit >> 20:,} MB, the limit for its size")
                if self._written > self._free:
                    raise FormatError("the temporary folder has no room for its layers; name another in TMPDIR")
                output.write(piece)
        return self._stack.enter_context(BinaryFile(path))


def _read(source: Any) -> bytes:
    try:
        return bytes(source.read(_PIECE))
    except Exception as error:  # Each library has its own kinds.
        raise FormatError(f"a layer is damaged or cut short: {error}") from None


def members(file: BinaryFile) -> Iterator[tuple[tuple[str, ...], tarfile.TarInfo]]:
    """Each with the parts of its path."""
    if not file.peek(0, 512).strip(b"\0"):
        return
    try:
        with tarfile.TarFile(fileobj=FileStream(file)) as archive:
            while member := archive.next():
                vars(archive)["members"].clear()  # It would keep them all.
                if member.size < 0 or member.offset_data + (0 if member.issparse() else member.size) > file.size:
                    raise FormatError("it is cut short")
                yield parts_of(member.name), member
            # tarfile takes a damaged header for the end.
            if file.peek(archive.offset, 512).strip(b"\0"):
                raise FormatError("it is damaged or cut short")
    except (tarfile.TarError, UnreadError, ValueError, RecursionError) as error:
        raise FormatError(f"it is not a whole tar archive: {error}") from None


def parts_of(name: str) -> tuple[str, ...]:
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if ".." in parts:
        raise FormatError(f"the path {name!r:.100} climbs out of it")
    return parts


class Config(Record):
    digest: str = ""  # Empty for a root folder, which has no config.
    variables: dict[str, str] = field(default_factory=dict)
    folder: str = "/"
    command: tuple[str, ...] = ()
    layer_digests: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()  # The instruction that made each layer.
    user: str = ""


class _Node(NamedTuple):
    mode: int
    layer: int  # The last that names it.
    holder: int = 0  # The layer that has its content, which for a hard link may be a lower one.
    offset: int = 0
    size: int = 0
    target: str = ""
    children: Optional[dict[str, "_Node"]] = None


class Layers(Tree):
    root = "image"

    def __init__(self, blobs: list[BinaryFile], config: Config, unpacker: Unpacker) -> None:
        """Raises `FormatError`."""
        self._config = config
        self._archives: list[BinaryFile] = []
        self._top: dict[str, _Node] = {}
        self._tree = _Node(_FOLDER, 0, children=self._top)
        self._entries = 0
        self._removed: dict[str, tuple[int, _Node]] = {}  # By path, with the layer that removed it.
        self._find = functools.lru_cache(1 << 14)(self._walk)
        for layer, blob in enumerate(blobs):
            self._archives.append(archive := unpacker.plain(blob))
            for parts, member in members(archive):
                self._entries += 1
                if self._entries > _MOST_ENTRIES or len(parts) > _DEEPEST:
                    raise FormatError(f"it has more than {_MOST_ENTRIES:,} files, or folders {_DEEPEST} deep")
                if parts:
                    self._add(parts, member, layer)

    def _add(self, parts: tuple[str, ...], member: tarfile.TarInfo, layer: int) -> None:
        *folders, name = parts
        siblings, above = self._folder(folders, layer), "".join(f"/{each}" for each in folders)
        if name.startswith(_WHITEOUT):
            for hidden in list(siblings) if name == _OPAQUE else [name.removeprefix(_WHITEOUT)]:
                self._hide(siblings, hidden, above, layer)
        elif member.isdir():
            self._folder(parts, layer)
        elif member.islnk():
            # It keeps this content, whatever later layers do to the path that it names.
            original: Optional[_Node] = self._tree
            for part in parts_of(member.linkname):
                original = original and (original.children or {}).get(part)
            if original and original.children is None:
                siblings[name] = original._replace(layer=layer)
        else:
            kind = stat.S_IFLNK if member.issym() else stat.S_IFREG if member.isreg() else stat.S_IFIFO
            size = 0 if member.issparse() else member.size
            target = member.linkname if member.issym() else ""
            siblings[name] = _Node(kind | member.mode & 0o7777, layer, layer, member.offset_data, size, target)

    def _folder(self, parts: Sequence[str], layer: int) -> dict[str, _Node]:
        """A folder merges with a folder below it, and replaces anything else."""
        siblings = self._top
        for name in parts:
            old = siblings.get(name)
            self._entries += old is None
            children = old.children if old and old.children is not None else {}
            siblings[name] = _Node(_FOLDER, layer, children=children)
            siblings = children
        return siblings

    def _hide(self, siblings: dict[str, _Node], name: str, above: str, layer: int) -> None:
        """A whiteout acts only on lower layers, wherever it stands in its own."""
        if (node := siblings.get(name)) and node.layer < layer:
            self._removed[f"{above}/{name}"] = layer, siblings.pop(name)
        elif node and node.children:
            for child in list(node.children):
                self._hide(node.children, child, f"{above}/{name}", layer)

    def _walk(self, path: str) -> _Node:
        """For a path that holds no link."""
        if path in ("", "/"):
            return self._tree
        folder, _, name = path.rpartition("/")
        node = (self._find(folder).children or {}).get(name)
        if node is None:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return node

    def _entry(self, path: str) -> tuple[os.stat_result, str]:
        """A file is known by its layer's digest and its place there, so facts about it outlive a rebuild."""
        node = self._find(path)
        digests = self._config.layer_digests
        is_shared = node.children is None and len(digests) == len(self._archives)
        number = zlib.crc32((digests[node.holder] if is_shared else self._config.digest).encode(errors="replace"))
        place = node.offset if node.children is None else id(node.children)
        fields = (node.mode, number << 48 | place, 0, 1, 0, 0, node.size, 0, 0, 0)
        return os.stat_result(fields, {"st_mtime_ns": 0}), node.target

    def list(self, folder: str) -> Sequence[str]:
        children = self._find(self._resolve(folder)).children
        if children is None:
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), folder)
        return list(children)

    def open(self, path: str) -> BinaryFile:
        node = self._find(self._resolve(path))
        if not stat.S_ISREG(node.mode):
            raise OSError(0, "not a regular file", path)
        return FilePart(self._archives[node.holder], node.offset, node.size, path)

    def bringer(self, path: str) -> Optional[str]:
        """The layer that a file comes from, in words."""
        try:
            return self._described(self._find(self._resolve(path)).layer)
        except OSError:
            return None

    def remover(self, name: str) -> Optional[tuple[str, str]]:
        """A deleted file of that name or path, and the layer that deleted it."""
        pending = [(path, layer, node) for path, (layer, node) in self._removed.items()]
        for path, layer, node in pending:
            if path.endswith(f"/{name.lstrip('/')}"):
                return path, self._described(layer)
            pending += ((f"{path}/{child}", layer, inner) for child, inner in (node.children or {}).items())
        return None

    def _described(self, layer: int) -> str:
        step = self._config.steps[layer] if len(self._config.steps) == len(self._archives) else ""
        return f"layer {layer + 1}" + (f" ({label})" if (label := step_label(step)) else "")
