import argparse
import os
from collections.abc import Iterable, Iterator

from envcheck._cli import options as shared
from envcheck._errors import InputError
from envcheck._fleet.cluster import connected
from envcheck._fleet.groups import fleet_json, fleet_text, survey
from envcheck._fleet.nodes import Answer, read_files, snapshot_files
from envcheck._pipeline import judge
from envcheck._pipeline.progress import draw, drawn
from envcheck._snapshot import Snapshot

_BAR = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", metavar="DIR", help="a folder of snapshots, in place of a Ray cluster")
    add("--address", metavar="HOST:PORT", help="the Ray cluster; by default, a Ray on this machine")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="how long a node may take (default: 60)")
    add("--python", dest="node_python", metavar="EXE|VENV", help="on each node, an environment other than Ray's")
    add("--model", dest="node_models", action="append", default=[], metavar="FILE", help="a model on each node")
    add("--binary", dest="node_binaries", action="append", default=[], metavar="PATH", help="a binary on each node")
    shared.add_verdict_arguments(parser)
    add("--format", choices=("text", "json"), default="text", type=str.lower)
    add("--verbose", "-v", action="store_true", help="show every node, difference and note")


def run(options: argparse.Namespace) -> int:
    request = shared.request_from(options, elsewhere=True)
    judge([Snapshot()], request)  # A bad --ignore or --rules is refused before any node is asked.
    python = options.node_python
    arguments = {
        "python": os.path.abspath(python) if python and os.path.exists(python) else python,
        "models": [*map(os.path.abspath, options.node_models)],
        "binaries": [*map(os.path.abspath, options.node_binaries)],
    }
    if not 0 < options.timeout <= 86400:
        raise InputError("--timeout must be above 0 and at most 86400 seconds")
    if options.folder is not None:
        if options.address or any(arguments.values()):
            raise InputError("a folder of snapshots cannot go with --address, --python, --model or --binary")
        paths = snapshot_files(options.folder)
        fleet = survey(_with_progress(read_files(paths), len(paths)), request)
    else:
        with connected(options.address) as cluster:
            answers = cluster.ask(arguments, request.rules, options.timeout)
            fleet = survey(_with_progress(answers, len(cluster.nodes)), request)
    shared.write(fleet_json(fleet) if options.format == "json" else fleet_text(fleet, options.verbose))
    return fleet.exit_status


def _with_progress(answers: Iterable[Answer], total: int) -> Iterator[Answer]:
    def bar(done: int) -> str:
        return f"[{'#' * (_BAR * done // max(total, 1)):<{_BAR}}] {done}/{total} nodes"

    with drawn(bar(0)):
        for done, answer in enumerate(answers, 1):
            yield answer
            draw(bar(done))
