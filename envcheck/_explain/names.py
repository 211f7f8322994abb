"""Words Python's generic errors. They are environment faults only where one installed package uses another."""

from __future__ import annotations

import re
from dataclasses import replace

from envcheck._explain.frames import installed_in
from envcheck._explain.matches import LogMatch
from envcheck._explain.owners import distribution_of, is_published, owner_of_callee
from envcheck._report import Finding, Fix
from envcheck._report.wording import some
from envcheck._rules.loading import Names, known_names


def missing_name(match: LogMatch) -> Finding | None:
    """`cannot import name` and `module has no attribute`."""
    name, frames = match.groups["name"], match.frames
    module = match.groups.get("module") or _imported_from(match)
    if not module or module == "__main__":
        return None
    provider = distribution_of(module)
    user = next((frame for frame in reversed(frames) if frame.package != provider), None)
    needer = user.package if user else None
    if row := known_names().get((module, name)):
        return _from_table("missing-name", f"{module}.{name}", row, needer)
    path = match.groups.get("path", "")
    shadowed = path.endswith(".py") and not installed_in(path) and "/lib/" not in path.lower().replace("\\", "/")
    shadowed = shadowed or any(not each.package and re.search(rf"\b{module}\.py$", each.path) for each in frames)
    is_circular = "has no attribute" in match.text and "circular import" in match.line and not needer
    # The user's own file or order of imports, or a name from the user's settings.
    if shadowed or is_circular or (user and "getattr(" in user.code):
        return None
    if frames and frames[-1].package == provider and frames[-1].at_top_level:
        message = (
            f"{provider} lacks its own {module}.{name}: its files are mixed, gone, or for another Python or platform"
        )
        fix = Fix("delete what is left of its folder between the two steps", (provider,), (provider,))
        return Finding("missing-files", "error", message, (provider,), fixes=(fix,))
    if needer:
        return _mismatch(
            "missing-name", needer, provider, f"uses {module}.{name}, which the installed {provider} lacks"
        )
    if frames and frames[-1].package == provider and frames[-1].imports:  # A notebook hid the frames below it.
        return replace(
            _mismatch("missing-name", "a package", provider, f"uses {module}.{name}, which {provider} lacks"),
            subjects=(provider,),
        )
    if is_published(provider) or installed_in(path):
        message = f"this {provider} has no {module}.{name}: the name is misspelt, or belongs to another release"
        fix = Fix(f"check the spelling, then install the {provider} that the code was written for")
        return Finding("missing-name", "warning", message, (provider,), fixes=(fix,))
    return None


def _imported_from(match: LogMatch) -> str | None:
    """Before Python 3.7, only the failing statement names the module."""
    statement = re.match(r"from (\w[\w.]*) import", match.frames[-1].code) if match.frames else None
    return statement[1] if statement else None


def missing_module(match: LogMatch) -> Finding | None:
    module = match.groups["module"]
    provider = distribution_of(module)
    needer = match.frames[-1].package if match.frames else None
    parent, _, name = module.rpartition(".")
    if row := known_names().get((parent, name)):
        return _from_table("missing-module", module, row, needer)
    if needer and not match.frames[-1].at_top_level and module not in match.frames[-1].code:
        needer = None  # A loader of plug-ins or pickles, which was given the name.
    if needer == provider:
        message = f"{provider} lacks its own {module}: it is incomplete, or for another Python ABI or architecture"
        return Finding("missing-files", "error", message, (provider,), fixes=(Fix("", (provider,), (provider,)),))
    if needer and parent:
        return _mismatch("missing-module", needer, provider, f"imports {module}, which the installed {provider} lacks")
    if not (needer or is_published(provider)):
        return None
    state = f"the installed {provider} lacks" if parent else "is not installed for this Python"
    return Finding(
        "missing-module",
        "warning" if parent else "error",
        f"{needer or 'the program'} imports {module}, which {state}",
        tuple(filter(None, [needer, provider])),
        # A module's name need not be its distribution's, and a guess could install a stranger's package.
        fixes=(
            Fix(install=(provider,))
            if is_published(provider) and not parent
            else Fix(f"install what provides {module}"),
        ),
    )


def changed_call(match: LogMatch) -> Finding | None:
    """An argument or attribute that an installed package spells out itself, and that its counterpart lacks."""
    name, callee = match.groups["name"], match.groups["callee"].removesuffix(".__init__")
    short = callee.rpartition(".")[2]
    # Of a call that spans lines, a traceback shows only the first.
    uses = rf"\b{name} ?=|\b{short}\($" if "(" in match.text else rf"\.{name}\b"
    caller = next((frame for frame in reversed(match.frames[-3:]) if re.search(uses, frame.code)), None)
    if not (caller and caller.package):
        return None
    qualified = re.search(rf"\b(\w+)(?:\.\w+)*\.{short}\(", caller.code)
    provider = owner_of_callee(callee.partition(".")[0]) or (qualified and distribution_of(qualified[1]))
    if provider and provider != caller.package and is_published(provider):
        return _mismatch("missing-name", caller.package, provider, f"uses {name}, which {provider}'s {callee} lacks")
    if "(" not in match.text:  # Most often the program passed an object of the wrong type.
        return None
    message = f"{caller.package} passes {name}, which {callee} lacks: a package that it calls may have another version"
    fix = Fix(f"upgrade {caller.package}, or install the versions that it asks for (python -m pip check)")
    return Finding("missing-name", "warning", message, (caller.package,), fixes=(fix,))


def failed_import(match: LogMatch) -> Finding | None:
    """Any exception while an installed package is being imported, where none of the program's code has a part."""
    frames = match.frames
    starts = [index for index in range(1, len(frames)) if frames[index - 1].imports and frames[index].at_top_level]
    if not starts or not all(frame.package for frame in frames[starts[-1] :]):
        return None
    package, *called = dict.fromkeys(frame.package or "" for frame in frames[starts[-1] :])
    words = re.findall(r"\w+", f"{match.line} {frames[-1].code}")
    named = (owner_of_callee(word) or distribution_of(word) for word in words)
    others = [name for name in dict.fromkeys([*called, *filter(is_published, named)]) if name != package]
    message = f"{package} fails as it is imported: it does not fit the installed {some(others) or 'packages or Python'}"
    fixes = (
        Fix(f"install the versions that this {package} was released with (python -m pip check lists broken pins)"),
        Fix(f"upgrade {package}"),
    )
    return Finding("refused-import", "error", message, (package, *others), fixes=fixes)


def _mismatch(rule: str, needer: str, provider: str, detail: str) -> Finding:
    fixes = (
        Fix(f"upgrade whichever of {needer} and {provider} is the older"),
        Fix(f"install the {provider} that this {needer} was released with"),
    )
    return Finding(rule, "error", f"{needer} {detail}: their versions do not match", (needer, provider), fixes=fixes)


def _from_table(rule: str, name: str, row: Names, needer: str | None) -> Finding:
    wanted = f"{row.package}{row.exist_in}"
    keep = Fix(f"use {wanted}") if row.package == "python" else Fix(install=(wanted,))
    age = "too old" if row.exist_in.startswith(">") and "<" not in row.exist_in else "too new"
    message = f"{needer or 'the program'} uses {name}, which only {wanted} has: {row.package} is {age} for it"
    fixes = (keep, Fix(f"move to a release of {needer} that does without it" if needer else f"stop using {name}"))
    return Finding(rule, "error", message, tuple(filter(None, [needer, row.package])), fixes=fixes)
