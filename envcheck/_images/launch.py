"""Which Python and which program an image's command leads to, through shells, wrappers and servers."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envcheck._system import System

_PYTHON = re.compile(r"python[\d.]*t?")
_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
# Each runs the rest of its words, after this many of its own that are no options.
_WRAPPERS = {"exec": 0, "env": 0, "tini": 0, "dumb-init": 0, "nohup": 0, "gosu": 1, "su-exec": 1, "uv": 1, "poetry": 1}
_SERVERS = ("uvicorn", "gunicorn", "hypercorn", "daphne", "granian")
_APPLICATION = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*(\(.*\))?")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*)|:\+([^}]*))?\})")
_MOST_STEPS = 200
_LONGEST_SCRIPT = 100_000


class Launch(NamedTuple):
    python: str
    script: str | None = None
    module: str | None = None
    named_by: str | None = None  # The script whose #! line names the interpreter.


class Launcher:
    """It changes the system's variables and working folder, as the scripts on the way would."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._variables = system.environ = dict(system.environ)
        self._steps = 0

    def follow(self, words: Sequence[str]) -> Launch | None:
        self._steps += 1
        if not words or self._steps > _MOST_STEPS:
            return None
        first, *rest = words
        name = os.path.basename(first)
        if assigned := re.fullmatch(r"(\w+)=(.*)", first, re.S):
            self._variables[assigned[1]] = assigned[2]
            return self.follow(rest)
        if name in _WRAPPERS:
            if name in ("uv", "poetry") and self._system.is_dir(own := self._system.abspath(".venv/bin")):
                self._variables["PATH"] = f"{own}:{self._variables['PATH']}"
            plain = next((index for index, word in enumerate(rest[_WRAPPERS[name] :]) if word[:1] != "-"), len(rest))
            return self.follow(rest[_WRAPPERS[name] + plain :])
        if name in _SHELLS:
            return self._shell(rest)
        path = self._system.abspath(first) if "/" in first else self._system.which(first)
        if _PYTHON.fullmatch(name):
            return self._python(Launch(path or first), rest)
        return self._script(path, rest) if path else None

    def _script(self, path: str, arguments: list[str]) -> Launch | None:
        try:
            with self._system.open(path) as file:
                head = file.peek(0, 512).decode(errors="replace")
        except OSError:
            return None
        # pip starts a script by way of sh where the interpreter's path is long.
        line = re.match(r"""#!/bin/sh\n'''exec' ['"]?([^'"\s]+)""", head) or re.match(r"#!(.*)", head)
        launch = self.follow([*line[1].split(), path, *arguments]) if line else None
        return launch and launch._replace(named_by=launch.named_by or path)

    def _python(self, launch: Launch, arguments: list[str]) -> Launch:
        pending = iter(arguments)
        for word in pending:
            if word in ("-X", "-W"):
                next(pending, None)
            elif re.fullmatch(r"-[a-zA-Z]*c", word):
                break
            elif re.fullmatch(r"-[a-zA-Z]*m", word):
                launch = launch._replace(module=next(pending, None))
                break
            elif not word.startswith("-"):
                launch = launch._replace(script=word)
                break
        rest, tool = list(pending), launch.module or os.path.basename(launch.script or "")
        # A worker's class is written like an application, but with dots alone.
        if tool in _SERVERS and (application := next(filter(_APPLICATION.fullmatch, rest), None)):
            for option, value in zip(rest, rest[1:]):
                if option in ("--app-dir", "--chdir"):
                    self._system.change_folder(value)
            return launch._replace(script=application, module=None)
        if tool in ("streamlit", "fastapi") and (file := next((w for w in rest if w.endswith(".py")), None)):
            return launch._replace(script=file, module=None)
        return launch

    def _shell(self, words: list[str]) -> Launch | None:
        options = next((index for index, word in enumerate(words) if word[:1] != "-"), len(words))
        if not (rest := words[options:]):
            return None
        if any(re.fullmatch(r"-[a-z]*c", word) for word in words[:options]):
            return self._lines(rest[0], rest[2:])
        return self._lines(self._system.text(self._system.abspath(rest[0])) or "", rest[1:])

    def _lines(self, text: str, arguments: list[str]) -> Launch | None:
        """The last command that starts Python is taken for the program. Those before it usually prepare for it."""
        found = None
        for first, *rest in _commands(text[:_LONGEST_SCRIPT]):
            words = [
                each for word in (first, *rest) for each in (arguments if word == "$@" else [self._expanded(word)])
            ]
            if first == "cd" and rest:
                self._system.change_folder(words[-1])
            elif first in (".", "source") and words[-1].endswith("bin/activate"):
                folder = os.path.dirname(self._system.abspath(words[-1]))
                self._variables["PATH"] = f"{folder}:{self._variables['PATH']}"
            elif launch := self.follow(words[first == "export" :]):
                found = launch if launch.script or launch.module or not found else found
        return found

    def _expanded(self, word: str) -> str:
        def value(match: re.Match[str]) -> str:
            known = self._variables.get(match[1] or match[2], "")
            return (known and self._expanded(match[4])) if match[4] else known or match[3] or ""

        return _VARIABLE.sub(value, word)[:_LONGEST_SCRIPT]


def _commands(text: str) -> Iterator[list[str]]:
    for line in text.replace("\\\n", " ").split("\n"):
        lexer = shlex.shlex(line, posix=True, punctuation_chars="&|;")
        lexer.whitespace_split = True
        try:
            words = [*lexer, ";"]
        except ValueError:  # A quotation that goes on in the next line.
            continue
        ends = [index for index, word in enumerate(words) if word and not word.strip("&|;")]
        for start, end in zip([-1, *ends], ends):
            if command := [word for word in words[start + 1 : end] if word not in ("then", "else", "do")]:
                yield command
