import argparse
import os
import sys

from envcheck._cli import options as shared
from envcheck._errors import InputError
from envcheck._explain import explain
from envcheck._request import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE|-", help="a traceback, log or environment dump; - reads standard input")
    add("--python", metavar="EXE|VENV", help="join the error to this live environment")
    add("--program", dest="script", metavar="FILE", help="the program that failed, if the traceback does not name it")
    add("--model", dest="models", action="append", metavar="PATH", help="a model that it was loading")
    add("--ignore", action="append", default=[], metavar="ID[:PKG]", help="drop the findings of a rule")
    shared.add_rules_argument(parser)
    shared.add_output_arguments(parser)


def run(options: argparse.Namespace) -> int:
    # A pasted log is seldom from this project's environment, so of its settings only the rules apply.
    request = Request.of({**vars(options), "rules": [*shared.load_settings().rules, *(options.rules or ())]})
    own = sys.prefix if sys.prefix != sys.base_prefix else None
    active = os.getenv("VIRTUAL_ENV") or os.getenv("CONDA_PREFIX") or own
    try:
        with open(sys.stdin.fileno() if options.file == "-" else options.file, "rb") as stream:
            report = explain(stream, request, active)
    except OSError as error:
        raise InputError(f"cannot read {options.file}: {error.strerror}") from None
    return shared.print_report(report, options)
