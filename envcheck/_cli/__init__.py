"""The command line: one module a command, each with `add_arguments(parser)` and `run(options)`."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn, Optional

from envcheck._errors import InputError
from envcheck._formats.text import printable
from envcheck._snapshot.codec import suggestion
from envcheck._version import __version__

COMMANDS = {
    "check": "say whether the environment will fail, why, and how to fix it (the default)",
    "explain": "diagnose a pasted error or environment dump",
    "fix": "plan, and with --yes apply, the smallest change that clears the findings",
    "snapshot": "save the facts of the environment as JSON",
    "diff": "show what differs between two snapshots",
    "rules": "list the rules and built-in checks, or explain one",
    "fleet": "check every node of a Ray cluster, or a folder of snapshots",
}
_EXIT_STATUS = "Exit status: 0 no error, 1 errors, 2 could not check."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # The message quotes the arguments.


def start() -> int:
    """The program. A check keeps nearly all that it makes, so looking for garbage would only cost time."""
    if sys.implementation.name != "cpython":
        return main()
    gc.set_threshold(10_000_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Optional[Sequence[str]] = None) -> int:
    try:
        status = _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
        return status
    except InputError as error:
        problem = str(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails again.
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # Left to Python, it would give status 1, which says that the environment has errors.
        if os.getenv("ENVCHECK_DEBUG"):
            raise
        problem = f"could not finish: {error!r} (ENVCHECK_DEBUG=1 shows where)"
    print("envcheck:", "\n".join(map(printable, problem.splitlines())), file=sys.stderr)
    return 2


def _run(words: list[str]) -> int:
    if not words or (words[0] not in ("-h", "--help", "--version") and _is_for_check(words[0])):
        words.insert(0, "check")
    description = "Says whether an ML environment will fail, before it runs."
    parser = _Parser(prog="envcheck", description=description, epilog=_EXIT_STATUS)
    parser.add_argument("--version", action="version", version=f"envcheck {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, epilog=_EXIT_STATUS, allow_abbrev=False)
        if name == words[0]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
    if words[0] not in COMMANDS and not words[0].startswith("-"):
        parser.error(f"{words[0]} is neither a command nor a file{suggestion(words[0], COMMANDS)}")
    # What follows -- belongs to the program, if one comes before it. Otherwise it only ends envcheck's own options.
    end = words.index("--") if "--" in words and words[0] in ("check", "fix") else len(words)
    options = parser.parse_args(words[:end])
    is_among_locks = words[end:] and any(word.endswith((".py", ".ipynb")) for word in (options.locks or ())[1:])
    if words[end:] and (options.script or options.module or is_among_locks) and options.locks != []:
        options.args = words[end + 1 :]
    elif words[end:]:
        options = parser.parse_args(words)
    status: int = module.run(options)
    return status


def _is_for_check(word: str) -> bool:
    return word not in COMMANDS and (word.startswith("-") or word.endswith(".py") or os.path.isfile(word))
