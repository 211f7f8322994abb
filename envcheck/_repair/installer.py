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

_VARIABLES = {"--default-index": "UV_DEFAULT_INDEX", "--index-url": "PIP_INDEX_URL"}


def run_installer(command: Sequence[str], environ: Mapping[str, str], folder: str | None, lock: Lock) -> int:
    """Returns its exit status. Its output goes to standard error, without the credentials of any index."""
    # An address may hold a password, and every user of the machine can read a command line.
    words, environ = [word for word in command if not word.startswith("--find-links=")], dict(environ)
    if links := [word.partition("=")[2] for word in command if word not in words]:
        environ["UV_FIND_LINKS"] = ",".join(links)
    for option in _VARIABLES.keys() & words:
        environ[_VARIABLES[option]] = words.pop(words.index(option) + 1)
        words.remove(option)
    with contextlib.ExitStack() as stack:
        try:
            child = subprocess.Popen(
                [find_uv() if words[0] == "uv" else words[0], *words[1:]],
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
