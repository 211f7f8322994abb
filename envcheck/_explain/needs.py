"""Words what a text itself says is lacking: a package, a release of one, or a program."""

import re
from typing import Optional

from envcheck._explain.matches import LogMatch
from envcheck._explain.owners import distribution_of, is_published, owner_named
from envcheck._report import Finding, Fix
from envcheck._rules.suppliers import system_part
from envcheck._rules.wordings import phrased
from envcheck._snapshot.packages import normalise
from envcheck._sources.logs.packages import distribution_named


def stated_need(match: LogMatch) -> Optional[Finding]:
    """A library says in its own words which package it needs, and perhaps from which release on."""
    name, least = distribution_of(distribution_named(match.groups["name"])), match.groups.get("least")
    errors = re.findall(r"\w*(?:Error|Exception)\b", match.before[-600:] + match.text)
    needer, part = match.needer([name]), system_part(name)
    # Any other error may as well speak of an argument, as in "requires alpha >= 0.5".
    if not errors or not (is_published(name) or part or name == "python" or re.search("Import|NotFound", errors[-1])):
        return None
    wanted = name + match.groups.get("extra", "") + (f">={least}" if least else "")
    steps = (Fix(f"install or upgrade {wanted}, as the message asks, where the program runs"),)
    fixes = (Fix(install=(wanted,)),) if is_published(name) else part.fixes if part and not least else steps
    return phrased("stated-release" if least else "stated-package", *fixes, needer=needer, name=name, wanted=wanted)


def missing_program(match: LogMatch) -> Optional[Finding]:
    """A file that is not found is a program if it has a well-known name, or if a process was being started."""
    package = match.needer()
    program = match.groups.get("program") or owner_named(package or "").starts
    part = system_part(program or "")
    starts = match.frames and re.search(r"\b(?:run|Popen|call|check_output|check_call)\(", match.frames[-1].code)
    is_started = starts or re.search(r"subprocess\.py|_execute_child|CreateProcess", match.before[-2000:])
    if not ((part and "program" in match.groups) or ("FileNotFound" in match.text and is_started)):
        return None
    shown = f"the program {program}" if program else "a program"
    fix = Fix(f"install {shown} with the system's package manager or conda, and put its folder on PATH")
    return phrased("absent-program", *(part.fixes if part else [fix]), needer=package, program=program, shown=shown)


def import_name_asked(match: LogMatch) -> Optional[Finding]:
    """pip was given the name of a module, and its distribution has another."""
    module = match.groups["module"]
    right = distribution_of(module)
    if right == normalise(module) or not is_published(right):
        return None
    fix = Fix(f"in place of {module}, also in the requirements", (right,))
    return phrased("import-name-asked", fix, module=module, right=right)
