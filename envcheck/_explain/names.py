"""Words Python's generic errors. They are environment faults only where one installed package uses another."""

from __future__ import annotations

import re
from dataclasses import replace

from envcheck._explain.frames import Frame, installed_in
from envcheck._explain.matches import LogMatch
from envcheck._explain.owners import distribution_of, is_published, namesake, owner_of_callee, program_of, removed_from
from envcheck._report import Finding, Fix
from envcheck._report.wording import some
from envcheck._rules.loading import Names, known_names
from envcheck._rules.mismatches import known_needs
from envcheck._rules.requirements import split_requirement

_NAMESPACES = ("google", "azure", "nvidia", "cuda", "ruamel", "zope", "mpl_toolkits", "backports", "jaraco")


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
    is_own = path.endswith(".py") and not installed_in(path) and "/lib/" not in path.lower().replace("\\", "/")
    if path == "unknown location" and "." not in module and module not in _NAMESPACES:
        return _hollow(module, provider)
    if frames and _imports_itself(frames[-1], module):
        return _shadowed(module, frames[-1].path)
    own = (each.path for each in frames if not each.package and re.search(rf"\b{module}\.py$", each.path))
    shadowed = path if is_own else next(own, "")
    if shadowed and is_published(provider) and re.search(rf"(?:^|[/\\]){module}\.py$", shadowed):
        return _shadowed(module, shadowed)
    is_circular = "has no attribute" in match.text and "circular import" in match.line and not needer
    if is_circular and not frames and "." not in module:
        return _half_imported(module, name)
    if is_circular and frames and re.search(rf"-packages[/\\]+{module}[/\\]+__init__", frames[-1].path):
        is_circular = False  # The package's own first file lacks the name.
    # The user's own file or order of imports, or a name from the user's settings.
    if shadowed or is_circular or (user and "getattr(" in user.code):
        return None
    if frames and frames[-1].package == provider and frames[-1].at_top_level:
        message = (
            f"{provider} lacks its own {module}.{name}: its files are mixed, gone, or for another Python or platform"
        )
        fix = _reinstall(provider, "delete what is left of its folder between the two steps")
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
    causes, fixes = "the name is misspelt, or belongs to another release", []
    if is_published(provider) or installed_in(path):
        fixes.append(Fix(f"check the spelling, then install the {provider} that the code was written for"))
    if "." not in module and "has no attribute" in match.text:
        causes += f", or a file of yours hides {module}"
        fixes.append(Fix(f"print {module}.__file__; if it is a file of yours that hides the package, rename it"))
    message = f"this {provider} has no {module}.{name}: {causes}"
    return Finding("missing-name", "warning", message, (provider,), fixes=tuple(fixes)) if fixes else None


def _half_imported(module: str, name: str) -> Finding:
    message = f"{module}.{name} is used before {module} is fully imported: a file of yours may hide {module}"
    fixes = (
        Fix(f"rename any {module}.py or folder {module} of yours that is not meant to be that module"),
        Fix(f"restart Python and import {module} alone, to see whether an earlier error left it half imported"),
    )
    return Finding("shadowed-package", "warning", message, (distribution_of(module),), fixes=fixes)


def _imports_itself(frame: Frame, module: str) -> bool:
    """A script that uses a module of its own name meant another one."""
    is_namesake = not frame.package and re.search(rf"(?:^|[/\\]){module}\.pyw?$", frame.path)
    return bool(is_namesake and re.search(rf"^from {module} import|(?<![\w.]){module}\.\w", frame.code))


def _hollow(module: str, provider: str) -> Finding:
    """Python takes a folder without __init__.py for a namespace package, which has no location."""
    message = f"{module} is only a folder without __init__.py: what is left of an installation, or a folder of yours"
    fixes = (
        _reinstall(provider),
        Fix(f"print {module}.__path__; if that folder is yours, rename it or put the right one on the path"),
    )
    return Finding("missing-files", "error", message, (provider,), fixes=fixes)


def _imported_from(match: LogMatch) -> str | None:
    """Before Python 3.7, only the failing statement names the module."""
    is_attribute = "has no attribute" in match.text
    form = rf"(?<![\w.])(\w+)\.{match.groups['name']}\b" if is_attribute else r"^from (\w[\w.]*) import"
    statement = re.search(form, match.frames[-1].code) if match.frames else None
    if statement and is_attribute and not _imports_itself(match.frames[-1], statement[1]):
        return None  # It may be an alias.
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
        return Finding("missing-files", "error", message, (provider,), fixes=(_reinstall(provider),))
    if needer and parent:
        return _mismatch("missing-module", needer, provider, f"imports {module}, which the installed {provider} lacks")
    if not (needer or is_published(provider)):
        return _pickled_module(module) if "in find_class" in match.before[-300:] else None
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


def _pickled_module(module: str) -> Finding:
    message = f"the pickled model names the module {module}, which the program that saved it had and this one lacks"
    fix = Fix(f"put the saving project's {module} on PYTHONPATH, or install the packages that the project used")
    return Finding("model-not-portable", "error", message, ("model", module), fixes=(fix,))


def changed_call(match: LogMatch) -> Finding | None:
    """An argument or attribute that an installed package spells out itself, and that its counterpart lacks."""
    name, callee = match.groups["name"], match.groups["callee"].removesuffix(".__init__")
    short = callee.rpartition(".")[2]
    # Of a call that spans lines, a traceback shows only the first. The log reader drops `**` as Markdown, so
    # `f(options)` stands for `f(**options)`. That does not count for `kwargs`, which holds what the program passed.
    uses = rf"\b{name} ?=|\b{short}\((?:$|(?![\w.]*kw)[\w.]+\))" if "(" in match.text else rf"\.{name}\b"
    caller = next((frame for frame in reversed(match.frames[-3:]) if re.search(uses, frame.code)), None)
    if not caller:
        return None
    if not caller.package:
        return _changed_for_program(callee, name)
    qualified = re.search(rf"\b(\w+)(?:\.\w+)*\.{short}\(", caller.code)
    # A wrapper or a `__getattr__` of the callee's own package is often the last frame.
    inner = match.frames[-1].package if match.frames[-1] is not caller else None
    provider = owner_of_callee(callee.partition(".")[0]) or inner or (qualified and distribution_of(qualified[1]))
    if provider and provider != caller.package and is_published(provider):
        return _mismatch("missing-name", caller.package, provider, f"uses {name}, which {provider}'s {callee} lacks")
    if "(" not in match.text:  # Most often the program passed an object of the wrong type.
        return None
    message = f"{caller.package} passes {name}, which {callee} lacks: a package that it calls may have another version"
    fix = Fix(f"upgrade {caller.package}, or install the versions that it asks for (python -m pip check)")
    return Finding("missing-name", "warning", message, (caller.package,), fixes=(fix,))


def _changed_for_program(callee: str, name: str) -> Finding | None:
    """The program's own line fails. Only a table can tell a name that a release removed from a mistake."""
    provider = removed_from(f"{callee.rpartition('.')[2]}.{name}")
    if provider is None:
        return None
    package, wanted = split_requirement(provider)
    message = f"the program uses {callee}.{name}, which only {provider} has"
    return Finding(
        "missing-name",
        "error",
        message,
        (package,),
        fixes=(Fix(install=(package + wanted,)), Fix(f"stop using {name}")),
    )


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
    """Without versions, the text does not tell which is the older. The newest releases of both do fit."""
    both = Fix(f"upgrade both {needer} and {provider} to their newest releases, in one command")
    keep = Fix(f"to keep this {needer}, install the {provider} that was current when it came out")
    listed = (need for need in known_needs(needer, provider) if need.id == rule and need.needs.startswith("<"))
    known = [
        Fix(install=(provider + need.needs,))
        for need in listed
        if (need.symptom or "?").split()[-1].strip("'") in detail
    ]
    message = f"{needer} {detail}: their versions do not match"
    return Finding(rule, "error", message, (needer, provider), fixes=(*known[-1:], both, keep))


def _from_table(rule: str, name: str, row: Names, needer: str | None) -> Finding:
    wanted = f"{row.package}{row.exist_in}"
    keep = Fix(f"use {wanted}") if row.package == "python" else Fix(install=(wanted,))
    age = "too old" if row.exist_in.startswith(">") and "<" not in row.exist_in else "too new"
    message = f"{needer or 'the program'} uses {name}, which only {wanted} has: {row.package} is {age} for it"
    fixes = (keep, Fix(f"move to a release of {needer} that does without it" if needer else f"stop using {name}"))
    return Finding(rule, "error", message, tuple(filter(None, [needer, row.package])), fixes=fixes)


def lazy_import(match: LogMatch) -> Finding | None:
    """A lazy module wraps the error of the import that it put off. Where no other reader knows that error, this may."""
    package, error = distribution_of(match.groups["module"]), match.groups["error"]
    if re.search(r"No module named|cannot import name|^module |undefined symbol|cannot open|DLL load", error):
        return None
    named = (owner_of_callee(word) or distribution_of(word) for word in re.findall(r"\w+", error))
    other = next((name for name in named if name != package and is_published(name)), None)
    return _mismatch("missing-name", package, other, f"cannot import its {match.groups['module']}") if other else None


def missing_extra(match: LogMatch) -> Finding | None:
    """A library says in its own words which optional package it needs."""
    name, needer = distribution_of(match.groups["name"]), match.needer()
    if "Error: " not in match.before[-300:] and "Error:\n" not in match.before[-300:]:
        return None
    message = f"{needer or 'a library'} needs the optional package {name} for this, and it is not installed"
    return Finding("missing-module", "error", message, tuple(filter(None, [needer, name])), fixes=(_install(name),))


def missing_program(match: LogMatch) -> Finding | None:
    """A file that is not found while a process is being started is the program."""
    caller = match.frames[-1] if match.frames else None
    is_started = re.search(r"subprocess\.py|_execute_child|CreateProcess", match.before[-2000:])
    if not (is_started or (caller and re.search(r"\b(?:run|Popen|call|check_output|check_call)\(", caller.code))):
        return None
    package = caller.package if caller else None
    program = match.groups.get("program") or program_of(package) or "that it calls"
    fix = Fix(f"install the program {program} with the system's package manager or conda, and put its folder on PATH")
    message = f"{package or 'the program'} starts the program {program}, which is not on PATH"
    return Finding("missing-program", "error", message, tuple(filter(None, [package, program])), fixes=(fix,))


def wrong_distribution(match: LogMatch) -> Finding | None:
    """Another project on PyPI has the name that the wanted one is imported by."""
    sign = match.groups.get("file") or f"{match.groups['module']}.{match.groups['name']}"
    if not (row := namesake(sign)):
        return None
    message = f"the installed {row.wrong} is another project than {row.right}, which is imported by the same name"
    # Removing one deletes the files that both have, so the right one is installed again.
    fix = Fix(uninstall=(row.wrong, row.right), install=(row.right,))
    return Finding("missing-name", "error", message, (row.wrong, row.right), fixes=(fix,))


def _shadowed(module: str, path: str) -> Finding:
    message = f"your own file {path} hides the installed {module}"
    fix = Fix(f"rename {path}, and delete the __pycache__ folder beside it")
    return Finding("shadowed-package", "error", message, (distribution_of(module),), fixes=(fix,))


def _install(name: str) -> Fix:
    return Fix(install=(name,)) if is_published(name) else Fix(f"install the package that provides {name}")


def _reinstall(name: str, summary: str = "") -> Fix:
    return (
        Fix(summary, (name,), (name,)) if is_published(name) else Fix(f"install the package that provides {name} again")
    )
