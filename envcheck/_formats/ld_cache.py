"""/etc/ld.so.cache, in the layout of glibc's dl-cache.h."""

import struct

from envcheck._grouping import grouped


def read_ld_cache(data: bytes) -> dict[str, list[str]]:
    """The paths listed for each soname, of every architecture. Like the loader, it ignores a corrupt cache."""
    try:
        if data.startswith(b"ld.so-1.7.0"):
            data = data[(16 + 12 * struct.unpack_from("=I", data, 12)[0] + 7) // 8 * 8 :]
        if not data.startswith(b"glibc-ld.so.cache1.1"):
            return {}
        count = struct.unpack_from("=I", data, 20)[0]
        entries = list(struct.iter_unpack("=4xII4xQ", data[48 : 48 + 24 * count]))
    except struct.error:
        return {}

    def string(offset: int) -> str:
        return data[offset : max(data.find(0, offset, offset + 1024), offset)].decode(errors="surrogateescape")

    # Builds for a particular CPU come last: they have the same interface, and this CPU may not qualify.
    return grouped((string(name), string(path)) for name, path, _ in sorted(entries, key=lambda entry: bool(entry[2])))
