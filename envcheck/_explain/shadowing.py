"""Words an import that got another module than was meant: a file of the user's, or a project of the same name."""

import re
from typing import Optional

from envcheck._explain.frames import Frame
from envcheck._explain.matches import LogMatch
from envcheck._explain.owners import distribution_of, namesake
from envcheck._report import Finding, Fix
from envcheck._rules.wordings import phrased

# A frame of a library that imports a module, and then a frame of the user's file of that name.
_DETOUR = re.compile(
    r"""^File\ "[^"\n]*[/\\]lib(?:64)?[/\\][^\n]*\n(?:import|from)\ (?P<module>\w+)[^\n]*\n
    File\ "(?![^"\n]*(?:[/\\]lib(?:64)?|-packages)[/\\])(?P<path>[^"\n]*[/\\](?P=module)\.py)\"""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def hiding_file(match: LogMatch) -> Optional[Finding]:
    """Python names such a file itself from 3.13 on. Before that, only the way of the imports shows it."""
    detour = _DETOUR.search(match.before.rpartition("Traceback (most recent call")[2])
    path = detour["path"] if detour else match.groups.get("path")
    return hidden_by(re.split(r"[/\\]", path)[-1].removesuffix(".py"), path) if path else None


def wrong_distribution(match: LogMatch) -> Optional[Finding]:
    """Another project on PyPI has the name that the wanted one is imported by."""
    sign = match.groups.get("file") or f"{match.groups['module']}.{match.groups['name']}"
    if not (row := namesake(sign)):
        return None
    # Removing one deletes the files that both have, so the right one is installed again.
    fix = Fix(row.fix, uninstall=(row.wrong,)) if row.fix else Fix("", (row.right,), (row.wrong, row.right))
    return phrased("namesake", fix, wrong=row.wrong, right=row.right)


def imports_itself(frame: Frame, module: str) -> bool:
    """A script that uses a module of its own name meant another one."""
    is_namesake = not frame.package and re.search(rf"(?:^|[/\\]){module}\.pyw?$", frame.path)
    return bool(is_namesake and re.search(rf"^from {module} import|(?<![\w.]){module}\.\w", frame.code))


def hidden_by(module: str, path: str) -> Finding:
    return phrased("hiding-file", module=module, path=path, provider=distribution_of(module))
