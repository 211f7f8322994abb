"""A fix as commands to paste into a shell."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Optional

from envcheck._report.findings import Fix
from envcheck._snapshot import normalise

FILE = "file"  # In place of an installer: nothing is installed, so the fix is an edit to a requirements file.
RUN = "RUN "  # Before an installer, it asks for the lines of a Dockerfile.

# Names and versions come from package metadata. An installer reads other text as an option, a file or an address.
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w., -]*\])? ?([<>=!~][\w.*+!<>=~, -]*)?", re.ASCII)
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma|zst|conda)(\[|$)", re.IGNORECASE)


def is_requirement(word: str) -> bool:
    return bool(_REQUIREMENT.fullmatch(word)) and not _ARCHIVE.search(word)


def shell(command: Sequence[str]) -> str:
    if _dialect() == "posix":
        return shlex.join(command)
    words = [word if re.fullmatch(r"[\w.:/\\=+-]+", word) else _quoted(word) for word in command]
    return " ".join(["&", *words] if words[0].startswith("'") else words)


def _quoted(word: str) -> str:
    if _dialect() == "powershell":  # It also takes typographic quotes for plain ones.
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
    return '"' + word.replace('"', '""') + '"'


def _dialect() -> str:
    """Git's bash sets the first of these variables, and cmd.exe the second."""
    return "posix" if os.name != "nt" or "MSYSTEM" in os.environ else "cmd" if "PROMPT" in os.environ else "powershell"


def package_commands(fix: Fix, installer: str, python: str) -> list[list[str]]:
    """`installer` is pip, uv or conda. What is not a plain requirement is left out."""
    uninstall, install = (list(filter(is_requirement, words)) for words in (fix.uninstall, fix.install))
    if installer == "conda" and _needs_pip(fix):
        installer = "pip"
    commands = []
    if uninstall:
        commands.append([*installer_command("uninstall", installer, python), *uninstall])
    if install:
        index = index_option(fix.index, installer) if fix.index else []
        commands.append([*installer_command("install", installer, python), *install, *index])
    return commands


def installer_command(verb: str, installer: str, python: str) -> list[str]:
    """The words before the packages, where `verb` is install or uninstall."""
    if installer == "uv":
        return ["uv", "pip", verb, "--python", python]
    if installer == "conda":
        prefix = os.path.dirname(python).removesuffix("/bin")
        # Without --force, conda also removes all that depends on a package.
        action = ["install"] if verb == "install" else ["remove", "--force"]
        return ["conda", *action, *(["--prefix", prefix] if prefix else [])]
    return [python, "-m", "pip", verb, *(["-y"] if verb == "uninstall" else [])]


def index_option(index: str, installer: str) -> list[str]:
    # uv takes --index-url too, but a default index in the user's settings then wins.
    return ["--default-index" if installer == "uv" else "--index-url", index]


def shell_lines(fix: Fix, installer: str, python: str, conda_names: Optional[Mapping[str, str]] = None) -> list[str]:
    variables = {name: value for name, value in fix.env.items() if name.isidentifier()}
    if installer.startswith(RUN):
        commands = package_commands(fix, installer.removeprefix(RUN), python.replace(os.sep, "/"))
        return [*(RUN + shlex.join(each) for each in commands), *starmap(_dockerfile_line, variables.items())]
    settings = [["export", f"{name}={value}"] if value else ["unset", name] for name, value in variables.items()]
    if _dialect() == "cmd":
        settings = [["set", f"{name}={value}"] for name, value in variables.items()]
    if conda_names and not _needs_pip(fix):
        fix = replace(fix, install=_renamed(fix.install, conda_names), uninstall=_renamed(fix.uninstall, conda_names))
    edits = _edits(fix) if installer == FILE else map(shell, package_commands(fix, installer, python))
    if _dialect() == "powershell":
        return [*edits, *(f"$env:{name} = {_quoted(value)}" for name, value in variables.items())]
    return [*edits, *map(shell, settings)]


def _dockerfile_line(name: str, value: str) -> str:
    # A Dockerfile cannot unset a variable, and an empty CUDA_VISIBLE_DEVICES hides every card.
    if not value:
        return f"# remove the ENV line that sets {name}, or begin the image's command with: env -u {name}"
    return f"ENV {name}={shlex.quote(value)}"


def _needs_pip(fix: Fix) -> bool:
    """conda knows neither package indexes nor extras."""
    return bool(fix.index) or any("[" in word for word in fix.install)


def _renamed(words: Sequence[str], names: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(re.sub(r"^[\w.-]+", lambda name: names.get(normalise(name[0]), name[0]), word) for word in words)


def _edits(fix: Fix) -> Iterator[str]:
    wanted = {re.split(r"[^\w.-]", word)[0] for word in fix.install}
    if dropped := [name for name in fix.uninstall if name not in wanted]:
        yield f"remove {' and '.join(dropped)}"
    if fix.install:
        yield f"require {' and '.join(fix.install)}" + (f" from {fix.index}" if fix.index else "")
