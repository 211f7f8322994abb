"""Runs a command that changes the environment or its project."""

from __future__ import annotations

import contextlib
import subprocess
import sys
from collections.abc import Mapping, Sequence

import psutil

from envcheck._repair.lock import Lock
from envcheck._resolve.uv import find_uv
from envcheck._secrets import masked


def run_installer(command: Sequence[str], environ: Mapping[str, str], folder: str | None, lock: Lock) -> int:
    """Returns its exit status. Its output goes to standard error, without the credentials of any index."""
    with contextlib.ExitStack() as stack:
        try:
            child = subprocess.Popen(
                [find_uv() if command[0] == "uv" else command[0], *command[1:]],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                env=environ,
                cwd=folder,
                pass_fds=lock.descriptors,
            )
            for line in stack.enter_context(child).stdout or ():
                print(masked(line), end="", file=sys.stderr)
            return child.wait()
        except BaseException:
            _stop_children()
            raise


def _stop_children() -> None:
    """Nothing may write while the files are put back. A signal can come before Popen has returned the child."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with contextlib.suppress(psutil.Error):
            child.kill()
    psutil.wait_procs(children, timeout=5)
