"""Which Python and which program an image's command leads to, through shells, wrappers and servers."""

import ast
import os
import re
from collections.abc import Sequence
from typing import NamedTuple, Optional

from envcheck._formats.shell import UNKNOWN, commands, expanded
from envcheck._python.outline import last_name, parse
from envcheck._rules import rows
from envcheck._system import System

_PYTHON = re.compile(r"python[\d.]*t?")
_CONDAS = ("conda", "mamba", "micromamba")
_INSTALLS = re.compile(r"(\S*python\S* -m )?(pip[\d.]*|uv|poetry|pipenv|pdm|\w*conda|\w*mamba|apt|apt-get|apk|dnf) ")
_MOST_STEPS = 2000
_DEEPEST = 40
_APPLICATION = re.compile(r"(?!unix:|python:|file:)([^\W\d][\w.]*:[^\W\d][\w.]*)(\(.*\))?")


class Launch(NamedTuple):
    python: str
    variables: dict[str, str]
    folder: str
    script: Optional[str] = None
    module: Optional[str] = None
    args: Optional[tuple[str, ...]] = None
    settings: Optional[str] = None  # A Python file that the server runs before the program.
    named_by: Optional[str] = None  # The script whose #! line names the interpreter.
    doubt: Optional[str] = None  # What the command does that could not be followed, and may change the outcome.


def find_launch(system: System, command: Sequence[str]) -> Optional[Launch]:
    """It leaves the system with the variables and the working folder that Python would start with."""
    variables, folder = system.environ, system.working_folder()
    launch = _Launcher(system).follow(command)
    system.environ = launch.variables if launch else variables
    system.change_folder(launch.folder if launch else folder)
    return launch


class _Launcher:
    def __init__(self, system: System) -> None:
        self._system = system
        self._variables = system.environ = dict(system.environ)
        self._steps = self._depth = 0
        self._doubt: Optional[str] = None

    def follow(self, words: Sequence[str]) -> Optional[Launch]:
        self._steps += 1
        if not words or self._steps > _MOST_STEPS or self._depth > _DEEPEST:
            return None
        self._depth += 1
        launch = self._command(words[0], list(words[1:]))
        self._depth -= 1
        return launch

    def _command(self, first: str, rest: list[str]) -> Optional[Launch]:
        name = os.path.basename(first)
        if assigned := re.fullmatch(r"(\w+)=(.*)", first, re.S):
            self._variables[assigned[1]] = assigned[2]
            if assigned[1] in rows("launchers", "search_paths", str) and UNKNOWN in assigned[2]:
                self._doubt = f"computes {assigned[1]}"
            return self.follow(rest)
        if name in rows("launchers", "wrappers", str):
            return self.follow(_after_options(rest))
        if name in rows("launchers", "user_switchers", str):
            return self.follow(_after_options(rest[1:]))
        if name in rows("launchers", "shells", str):
            return self._shell(rest)
        if name in (*rows("launchers", "managers", str), *_CONDAS) and rest[:1] in (["run"], ["activate"]):
            return self._managed(name, rest)
        if _INSTALLS.match(" ".join([name, *rest])) and {"install", "sync", "add", "update"} & set(rest[:4]):
            self._doubt = "installs packages"
            return None
        if first in ("eval", "ldconfig"):
            self._doubt = f"runs {first}"
            return None
        path = self._system.abspath(first) if "/" in first else self._system.which(first)
        if _PYTHON.fullmatch(name):
            launch = Launch(path or first, dict(self._variables), self._system.working_folder(), doubt=self._doubt)
            return with_application(self._system, *_with_program(launch, rest))
        return self._script(path, rest) if path else None

    def _managed(self, tool: str, words: list[str]) -> Optional[Launch]:
        """`uv run`, `conda activate` and the like."""
        verb, *rest = words
        name = rest[-1] if verb == "activate" and rest else "base"
        for index, option in enumerate(rest[: len(rest) - len(_after_options(rest))]):
            if option in ("-n", "--name", "-p", "--prefix") and tool in _CONDAS and rest[index + 1 :]:
                name, rest = rest[index + 1], rest[index + 2 :]
                break
        if tool in _CONDAS:
            root = os.path.dirname(os.path.dirname(self._system.realpath(self._system.which(tool) or "/")))
            roots = (self._variables.get("MAMBA_ROOT_PREFIX", root), "/opt/conda")
            prefixes = [each if name == "base" else os.path.join(each, "envs", name) for each in roots]
        else:
            prefixes = [self._variables.get(key, "") for key in ("UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV")]
            prefixes.insert(1, ".venv")
        if prefix := next((each for each in prefixes if each and self._has_python(each)), None):
            self._activate(prefix)
        else:
            self._doubt = f"lets {tool} choose the environment"
        if "--with" in rest:
            self._doubt = "installs packages"
        rest = _after_options(rest) if verb == "run" else []
        return self.follow(["python", *rest] if rest and rest[0].endswith(".py") else rest)

    def _has_python(self, prefix: str) -> bool:
        path = self._system.abspath(f"{prefix}/bin/python")
        return self._system.is_link(path) or self._system.exists(path)

    def _activate(self, prefix: str) -> None:
        self._variables["PATH"] = f"{self._system.abspath(prefix)}/bin:{self._variables['PATH']}"

    def _script(self, path: str, arguments: list[str]) -> Optional[Launch]:
        try:
            with self._system.open(path) as file:
                head = file.peek(0, 512).decode(errors="replace")
        except OSError:
            return None
        # pip starts a script by way of sh where the interpreter's path is long.
        line = re.match(r"""#!/bin/sh\n'''exec' ['"]?([^'"\s]+)""", head) or re.match(r"#!(.*)", head)
        launch = self.follow([*line[1].split(), path, *arguments]) if line else None
        return launch and launch._replace(named_by=launch.named_by or path)

    def _shell(self, words: list[str]) -> Optional[Launch]:
        words = [word for word in words if word != "pipefail"]
        if not (rest := _after_options(words)):
            return None
        options = words[: -len(rest)]
        if any(re.fullmatch(r"--login|-[a-z]*[li][a-z]*", word) for word in options):
            self._doubt = "reads a shell's profile"
        variables, folder = dict(self._variables), self._system.working_folder()
        if any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in options):
            launch = self._lines(rest[0], folder, rest[2:])
        else:
            launch = self._file(rest[0], rest[1:])
        # What a shell sets ends with it.
        self._variables = self._system.environ = variables
        self._system.change_folder(folder)
        return launch

    def _file(self, name: str, arguments: list[str]) -> Optional[Launch]:
        path = self._system.abspath(name)
        self._depth += 1
        text = self._system.text(path) if self._depth <= _DEEPEST else None
        launch = self._lines(text or "", os.path.dirname(path), arguments)
        self._depth -= 1
        return launch

    def _lines(self, text: str, folder: str, arguments: list[str]) -> Optional[Launch]:
        """The last command that starts Python is taken for the program. Those before it usually prepare for it."""
        found = None
        for given, always_runs, is_caught in commands(text, folder):
            is_certain = always_runs and not is_caught
            self._steps += 1
            if self._steps > _MOST_STEPS:
                return None
            words = self._expand(given, arguments)
            if words[:1] == ["shift"]:
                arguments = arguments[1:]
            elif launch := self._line(words, arguments):
                doubt = launch.doubt or (None if is_certain else "starts that program only under a condition")
                found = launch._replace(doubt=doubt) if launch.script or launch.module or not found else found
            if is_certain and given[0] in ("exec", "exit") and not re.match(r"\d?[<>]", "".join(given[1:])):
                break
        return found

    def _expand(self, words: list[str], arguments: list[str]) -> list[str]:
        numbered = {str(number): word for number, word in enumerate(arguments[:9], 1)}
        variables = {**self._variables, **numbered, "PWD": self._system.working_folder()}
        result: list[str] = []
        for word in words:
            if word in ("$@", "${@}", "$*"):
                result += arguments
            else:
                # A variable that stands alone often holds several options, or none.
                result += expanded(word, variables).split() if word[:1] == "$" else [expanded(word, variables)]
            if len(result) > _MOST_STEPS:
                return []
        return result

    def _line(self, words: list[str], arguments: list[str]) -> Optional[Launch]:
        if len(words) < 2 or words[0] not in ("cd", ".", "source"):
            return self.follow(words)
        verb, path, *rest = words
        if UNKNOWN in path:
            self._doubt = f"runs `{verb}` on a computed path"
        elif verb == "cd":
            self._system.change_folder(path if self._system.is_dir(self._system.abspath(path)) else ".")
        elif os.path.basename(path) == "activate" and (rest or path == "activate"):
            return self._managed("conda", ["activate", *rest])
        elif path.endswith("bin/activate"):
            self._activate(os.path.dirname(os.path.dirname(path)) or ".")
        elif not path.endswith("/conda.sh"):  # That only defines the command.
            return self._file(self._system.expanduser(path), rest or arguments)
        return None


def _after_options(words: list[str]) -> list[str]:
    return words[next((index for index, word in enumerate(words) if word[:1] != "-"), len(words)) :]


def _with_program(launch: Launch, arguments: list[str]) -> tuple[Launch, list[str]]:
    """Python's own arguments, and those that are left for the program."""
    pending = iter(arguments)
    for word in pending:
        if word in ("-X", "-W"):
            next(pending, None)
        elif re.fullmatch(r"-|-[a-zA-Z]*c|\d?[<>].*", word):
            break
        elif module := re.fullmatch(r"-[BEIOPSbqsuv]*m(.*)", word):
            launch = launch._replace(module=module[1] or next(pending, None))
            break
        elif not word.startswith("-"):
            launch = launch._replace(script=word)
            break
    rest = tuple(pending)
    launch = launch._replace(args=None if re.search(f"[{UNKNOWN}<>*]", "".join(rest)) else rest)
    return launch, [part for word in rest for part in (word.split("=", 1) if word.startswith("--") else [word])]


def with_application(system: System, launch: Launch, arguments: list[str]) -> Launch:
    """Where the launch starts a server or a runner, the application takes that tool's place."""
    tool, options = launch.module or os.path.basename(launch.script or ""), dict(zip(arguments, arguments[1:]))
    if tool == "flask":
        return _flask(system, launch, options.get("--app") or options.get("-A") or system.getenv("FLASK_APP"))
    if tool in rows("launchers", "servers", str):
        option = options.get("-c") or options.get("--config") or "gunicorn.conf.py"
        given = system.abspath(option.removeprefix("file:"))
        path = given if tool == "gunicorn" and system.exists(given) else None
        settings = _gunicorn_settings(system.text(path) or "") if path else {}
        named = next(filter(None, map(_APPLICATION.fullmatch, [*arguments, settings.get("wsgi_app", "")])), None)
        folder = options.get("--app-dir") or options.get("--chdir") or settings.get("chdir", "")
        added = (options.get("--pythonpath") or settings.get("pythonpath", "")).split(",")
        added += [system.working_folder()] if path else []  # gunicorn adds it before it runs its settings.
        inside = launch._replace(folder=os.path.normpath(os.path.join(launch.folder, folder)), settings=path)
        return _running(inside, named[1], None, *filter(None, added)) if named else launch
    file = next((word for word in arguments if word.endswith(".py")), None)
    if file and tool in rows("launchers", "runners", str):
        # fastapi imports the file as a part of its package.
        if tool == "fastapi" and re.fullmatch(r"(\w+/)+\w+\.py", file):
            module = file.removesuffix(".py").replace("/", ".")
            return _running(launch, None, module, os.path.dirname(file))
        return _running(launch, file, None)
    return launch


def _running(launch: Launch, script: Optional[str], module: Optional[str], *search_path: str) -> Launch:
    """`script` is a file or module:attribute. The server puts the folders of `search_path` on sys.path."""
    if search_path:
        launch.variables["PYTHONPATH"] = ":".join([*search_path, launch.variables.get("PYTHONPATH", "")])
    return launch._replace(script=script, module=module, args=None)


def _flask(system: System, launch: Launch, given: Optional[str]) -> Launch:
    """As `prepare_import` and `ScriptInfo.load_app` in flask/cli.py. Without an attribute, the module is imported."""
    path, _, attribute = (given or "").partition(":")
    if not path and not system.exists(system.abspath(".flaskenv")):  # That file may name another application.
        usual = ("wsgi.py", "app.py", "app/__init__.py")
        path = next((each for each in usual if system.exists(system.abspath(each))), "")
    folder, module = os.path.split(system.abspath(path).removesuffix(".py").removesuffix(f"{os.sep}__init__"))
    while folder != os.sep and system.exists(os.path.join(folder, "__init__.py")):
        folder, module = os.path.dirname(folder), f"{os.path.basename(folder)}.{module}"
    named = _APPLICATION.fullmatch(f"{module}:{attribute or '__name__'}") if path else None
    return _running(launch, named[1], None, folder) if named else launch


def _gunicorn_settings(source: str) -> dict[str, str]:
    """The texts that its settings file gives a name once and for all."""
    statements = parse(source) or []
    nodes = (node for statement in statements for node in ast.walk(statement))
    bound = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    assigned = (each for each in statements if isinstance(each, ast.Assign))
    values = {last_name(target): getattr(each.value, "value", None) for each in assigned for target in each.targets}
    once = (name for name in rows("launchers", "gunicorn_settings", str) if bound.count(name) == 1)
    return {name: value for name in once if isinstance(value := values.get(name), str)}
