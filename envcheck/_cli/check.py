from __future__ import annotations

import argparse

from envcheck import _pipeline
from envcheck._cli import options as shared
from envcheck._cli.environment import with_unseen_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_subject_arguments(parser)
    add = parser.add_argument
    add("--lock", dest="locks", action="extend", nargs="+", metavar="FILE", help="judge requirements or lock files")
    add(
        "--target",
        action="append",
        metavar="FILE|NAME",
        help="judge for another machine: TOML, a snapshot, or a name (t4)",
    )
    add("--snapshot", metavar="FILE", help="judge saved facts")
    add("--confirm", action="store_true", help="really import each suspect, in a child process")
    shared.add_verdict_arguments(parser)
    shared.add_output_arguments(parser)


def run(options: argparse.Namespace) -> int:
    request = shared.request_from(options)
    report = _pipeline.check(request)
    return shared.print_report(report if options.python else with_unseen_project(report, request.python), options)
