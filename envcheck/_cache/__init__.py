"""Files that no other user can change, written whole or not at all. Each start runs it, so it imports only `os`."""

import os

from envcheck._cache.fingerprint import checksum

_MOST_FILES, _MOST_BYTES = 4000, 128 << 20
_LOCK_SECONDS = 60


def _folders() -> "list[str]":
    chosen = os.environ.get("ENVCHECK_CACHE")
    # A folder that was filled as an image was built may be read-only, and what is new then goes to the usual ones.
    if chosen and (os.access(chosen, os.W_OK) or not os.path.isdir(chosen)):
        return [chosen]
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    folders = [os.path.join(home, "envcheck")] if os.path.isabs(home) else []
    if hasattr(os, "geteuid"):
        folders.append(os.path.join(os.environ.get("TMPDIR") or "/tmp", f"envcheck-{os.geteuid()}"))
    return [*folders, chosen] if chosen else folders


def _is_private(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or (status.st_uid in (os.geteuid(), 0) and not status.st_mode & 0o022)


class Entry:
    """Whatever goes wrong, an entry reads as absent and a write is dropped: the cache only ever saves time."""

    def __init__(self, kind: str, key: str) -> None:
        self._key = key.encode(errors="backslashreplace").replace(b"\n", b"\\n") + b"\n"
        self._name = f"{kind}-{checksum(self._key)}"
        self._lock: "int | None" = None  # noqa: UP037

    def read(self) -> "bytes | None":
        for folder in _folders():
            try:
                descriptor = os.open(os.path.join(folder, self._name), os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
                with open(descriptor, "rb", buffering=0) as file:
                    status = os.fstat(descriptor)
                    data = file.read() if _is_private(status) and 0 < status.st_size <= _MOST_BYTES else b""
            except OSError:
                continue
            if data.startswith(self._key, 8) and data[:8] == checksum(data[8:]).encode():
                return data[8 + len(self._key) :]
        return None

    def write(self, data: bytes) -> None:
        if len(data) > _MOST_BYTES // 2 or (folder := _writable_folder()) is None:
            return
        path = os.path.join(folder, self._name)
        partial = f"{path}.{os.urandom(6).hex()}"
        try:
            # Only a folder that its owner has opened to others is shared, and only a record: the rest is the user's.
            is_shared = os.stat(folder).st_mode & 0o004 and folder == os.environ.get("ENVCHECK_CACHE")
            mode = 0o644 if is_shared and self._name.startswith("record") else 0o600
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.writelines([checksum(self._key + data).encode(), self._key, data])
            os.replace(partial, path)
        except OSError:
            _remove(partial)

    def __enter__(self) -> bool:
        """Wait, for a bounded time, until no other process is working out this entry. Returns whether one was."""
        import time

        try:
            import fcntl

            folder = _writable_folder()
            self._lock = os.open(f"{folder}/{self._name}.lock", os.O_RDWR | os.O_CREAT, 0o600) if folder else None
        except (ImportError, OSError):
            return False
        deadline, has_waited = time.monotonic() + _LOCK_SECONDS, False
        while self._lock is not None and time.monotonic() < deadline:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                has_waited = True
                time.sleep(0.03)
            except OSError:  # Some network file systems have no locks.
                break
        return has_waited

    def __exit__(self, *_: object) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _writable_folder() -> "str | None":
    for folder in _folders():
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            if _is_private(os.stat(folder)) and os.access(folder, os.W_OK):
                return folder
        except OSError:
            continue
    return None


def prune() -> None:
    """Keep the newest of our own files; the folder may be one that the user chose."""
    import re

    try:
        entries = os.scandir(_writable_folder() or "")
        ours = [it for it in entries if re.fullmatch(r"(verdict|record|facts)-[\da-f]{8}(\.\w+)?", it.name)]
        total = 0
        for count, entry in enumerate(sorted(ours, key=lambda entry: -entry.stat().st_mtime)):
            total += entry.stat().st_size
            if count >= _MOST_FILES or total > _MOST_BYTES:
                _remove(entry.path)
    except OSError:  # Another check is pruning too.
        return


def _remove(path: str) -> None:
    try:  # noqa: SIM105
        os.remove(path)
    except OSError:
        pass
