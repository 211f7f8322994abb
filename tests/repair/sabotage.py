"""Runs a module, and kills it or fails one write: sabotage.py kill|fail NUMBER FOLDER... -- MODULE ARGUMENT..."""

import errno
import itertools
import os
import runpy
import signal
import sys

WRITES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "os.symlink", "os.chmod", "os.chown"}


def sabotage(how, number, folders):
    """Strike at that write under one of the folders, counted from 0. Returns the counter."""
    writes = itertools.count()

    def hook(event, arguments):
        if event in WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            is_ours = any(str(each).startswith(tuple(map(str, folders))) for each in arguments[:2])
            if is_ours and next(writes) == number:
                if how == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(hook)
    return writes


if __name__ == "__main__":
    end = sys.argv.index("--")
    counter = sabotage(sys.argv[1], int(sys.argv[2]), sys.argv[3:end])
    sys.argv = sys.argv[end + 1 :]
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    finally:
        print(f"\nwrites: {next(counter)}", file=sys.stderr)
