"""The arguments, the settings of [tool.envcheck] and the output that commands share."""

import argparse
import os
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Optional

from envcheck._cli.environment import users_python
from envcheck._formats.text import parse_toml, read_text
from envcheck._record import Record
from envcheck._report import FORMATS, Report, text
from envcheck._request import Request
from envcheck._snapshot.codec import decode


def add_subject_arguments(parser: argparse.ArgumentParser) -> None:
    """What to collect facts about."""
    add = parser.add_argument
    add("script", nargs="?", metavar="PROGRAM", help="a Python file, a notebook, a project folder or MODULE:ATTRIBUTE")
    add("--module", "-m", metavar="MODULE", help="a program, as python -m would run it")
    add("--python", metavar="EXE|VENV", help="an interpreter, virtual environment or conda prefix")
    model_help = "a model that the program will load: a file, a folder, or a name in the Hugging Face cache"
    add("--model", dest="models", action="append", metavar="PATH", help=model_help)
    add("--binary", dest="binaries", action="append", metavar="PATH", help="an executable, a library or a folder")
    add("--project", metavar="DIR", help="a Cargo project or a CMake build folder")
    add("--image", metavar="PATH|NAME", help="a saved container image, an OCI layout or a root folder")
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write the cache")


def add_rules_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rules", action="append", metavar="DIR", help="a folder of your own rules")


def add_verdict_arguments(parser: argparse.ArgumentParser) -> None:
    """How to judge the facts."""
    add = parser.add_argument
    add("--require", action="append", metavar="cuda|rocm", help="make it an error if the GPU cannot be used")
    add("--only", action="append", metavar="PKG", help="judge just this package and what it imports")
    add("--ignore", action="append", metavar="ID[:PKG]", help="drop the findings of a rule")
    add("--strict", action="store_true", default=None, help="exit with 1 for warnings too")
    add_rules_argument(parser)


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="text", type=str.lower)
    parser.add_argument("--verbose", "-v", action="store_true", help="also show notes and sources")


def request_from(options: argparse.Namespace, elsewhere: bool = False) -> Request:
    """Flags over [tool.envcheck]; `ignore` and `rules` add up. `elsewhere`: the facts are not this machine's."""
    flags = {name: value for name, value in vars(options).items() if value is not None}
    settings = asdict(load_settings())
    elsewhere = elsewhere or bool(flags.get("snapshot") or flags.get("locks") or flags.get("image"))
    if elsewhere:
        settings.update(python=None, models=(), binaries=(), project=None)
    if not flags.get("locks"):
        settings["target"] = ()
    arguments: dict[str, Any] = {**settings, **flags}
    for name in ("ignore", "rules"):
        arguments[name] = [*settings[name], *flags.get(name, ())]
    if arguments["python"] is None and not elsewhere:
        arguments["python"] = users_python(os.environ)
    return Request.of(arguments)


def write(output: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    output = output if encoding.lower().startswith("utf") else output.replace("→", "->").replace("…", "...")
    sys.stdout.write(output.encode(encoding, "backslashreplace").decode(encoding))


def print_report(report: Report, options: argparse.Namespace) -> int:
    if options.format == "text":
        colour = sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"
        write(text.render(report, verbose=options.verbose, colour=colour))
    else:
        write(report.render(options.format, verbose=options.verbose))
    return report.exit_status


class Settings(Record):
    python: Optional[str] = None
    require: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    binaries: tuple[str, ...] = ()
    project: Optional[str] = None
    target: tuple[str, ...] = ()  # For lock files only: a live check is about this machine.
    only: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    strict: bool = False


def load_settings() -> Settings:
    here = Path.cwd()
    file = next((path for folder in (here, *here.parents) if os.path.isfile(path := folder / "pyproject.toml")), None)
    if file is None or "envcheck" not in (text := read_text(str(file))):
        return Settings()
    tools = parse_toml(text, str(file)).get("tool")
    table = tools.get("envcheck", {}) if isinstance(tools, dict) else {}
    if isinstance(table, dict):
        # One value stands for a list of one, and `targets` for `target`.
        table = {"target" if key == "targets" else key: value for key, value in table.items()}
        table = {k: [v] if isinstance(v, str) and getattr(Settings, k, None) == () else v for k, v in table.items()}
    settings = decode(Settings, table, f"[tool.envcheck] in {file}")

    def beside(path: str) -> str:
        return os.path.normpath(file.parent / path)

    def beside_or_name(name: str) -> str:
        return beside(name) if os.path.exists(beside(name)) else name

    def model(name: str) -> str:
        is_hub_name = re.fullmatch(r"[\w-]+/[\w.-]+", name) and not os.path.exists(beside(os.path.dirname(name)))
        return name if is_hub_name else beside(name)

    return replace(
        settings,
        python=settings.python and beside_or_name(settings.python),
        project=settings.project and beside(settings.project),
        models=tuple(map(model, settings.models)),
        binaries=tuple(map(beside, settings.binaries)),
        rules=tuple(map(beside, settings.rules)),
        target=tuple(map(beside_or_name, settings.target)),
    )
