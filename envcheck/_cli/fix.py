import argparse
import signal
import sys

from envcheck._cli import check
from envcheck._cli import options as shared
from envcheck._formats.text import printable
from envcheck._repair import repair


def add_arguments(parser: argparse.ArgumentParser) -> None:
    check.add_arguments(parser)
    parser.add_argument("--yes", "-y", action="store_true", help="apply the plan without asking")


def run(options: argparse.Namespace) -> int:
    said: list[str] = []

    def say(*lines: str) -> None:
        said.extend(lines)
        text = "".join(printable(line) + "\n" for line in lines)
        (shared.write if options.format == "text" else sys.stderr.write)(text)
        sys.stdout.flush()

    # Left to themselves, these signals would end the process before it could restore the environment.
    for number in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    report = repair(check.request_from(options), say, lambda: options.yes or _ask())
    if options.format != "text":
        return shared.print_report(report, options)
    unchecked = [skipped for skipped in report.skipped if skipped.required or skipped.asked]
    if not said:
        say("There is nothing to fix in what could be checked." if unchecked else "There is nothing to fix.")
    say(*(line for line in map(str, unchecked) if line not in said))
    return report.exit_status


def _ask() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    print("Apply this plan? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
