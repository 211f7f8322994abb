"""Runs a program that may hang, flood its output, or leave children behind."""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from subprocess import DEVNULL, PIPE
from typing import Optional

_KEPT_OUTPUT = 1 << 20


def is_frozen() -> bool:
    """PyInstaller, cx_Freeze and py2exe set sys.frozen. Nuitka gives each module that it compiles a `__compiled__`."""
    return bool(getattr(sys, "frozen", False) or getattr(globals().get("__compiled__"), "standalone", False))


def own_python() -> Optional[str]:
    """None in a frozen or embedding program, where sys.executable would start that program again."""
    is_python = os.path.basename(sys.executable or "").lower().startswith(("python", "pypy", "platform-python"))
    return sys.executable if is_python and not is_frozen() else None


def run_child(command: Sequence[str], seconds: float, environ: Mapping[str, str]) -> tuple[Optional[int], str, str]:
    """The exit status (None after a time-out), and the last megabyte of standard output and of standard error."""
    child = subprocess.Popen(command, env=environ, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True)
    status, output, errors = None, b"", b""
    try:
        # Windows cannot select on pipes.
        output, errors = child.communicate(timeout=seconds) if os.name == "nt" else _drain(child, seconds)
        status = child.wait(0.5)
    except subprocess.TimeoutExpired:
        pass
    finally:
        if status is None:
            _stop(child)
    return status, output.decode(errors="replace"), errors.decode(errors="replace")


def _drain(child: subprocess.Popen[bytes], seconds: float) -> tuple[bytes, bytes]:
    assert child.stdout and child.stderr
    deadline = time.monotonic() + seconds
    output, errors = bytearray(), bytearray()
    with child.stdout, child.stderr, selectors.DefaultSelector() as pipes:
        pipes.register(child.stdout, selectors.EVENT_READ, output)
        pipes.register(child.stderr, selectors.EVENT_READ, errors)
        while pipes.get_map() and (left := deadline - time.monotonic()) > 0:
            ready = pipes.select(min(left, 0.2))
            if not ready and child.poll() is not None:
                break  # A grandchild holds the pipes open.
            for pipe, _ in ready:
                if data := os.read(pipe.fd, 1 << 16):
                    pipe.data.extend(data)
                    del pipe.data[:-_KEPT_OUTPUT]
                else:
                    pipes.unregister(pipe.fileobj)
    child.wait(max(deadline - time.monotonic(), 0))
    return bytes(output), bytes(errors)


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Kill a child that was started in a session of its own, with all that it started."""
    # A process stuck in a driver call outlives SIGKILL, so the wait is bounded too.
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
        child.wait(1)
