"""Reads what Python, a loader, a linker or a shell does not find: a module, a name, a symbol, a library, a program."""

import re
import sys
from dataclasses import replace
from ntpath import basename
from typing import Optional

from envcheck._checks.faults import pin_of
from envcheck._checks.native.links import owner_of_symbol, string_abi, symbol_name
from envcheck._explain.matches import Frame, LogMatch, installed_in
from envcheck._explain.reading import Answer, Reading, package
from envcheck._report import Fix
from envcheck._rules import has_names, known_names, phrased, span_in
from envcheck._rules.suppliers import distribution_of, is_published, owner_by, owner_named, system_fixes, system_part
from envcheck._snapshot import File, faults, normalise
from envcheck._sources.logs.dumps import distribution_named

_STANDARD_MODULES = getattr(sys, "stdlib_module_names", sys.builtin_module_names)  # The first came with Python 3.10.
_UNPICKLING = re.compile(r"in find_class|(?:pickle|unpickler|joblib|torch)\.load\(")
_OWN_MISTAKE = "the text cannot rule out a misspelled name, or a file of yours that hides the package"


def missing_name(match: LogMatch) -> Answer:
    """`cannot import name` and `module has no attribute`."""
    name, frames, path = match.groups["name"], match.frames, match.groups.get("path", "")
    module = match.groups.get("module") or _imported_from(match)
    if not module or module == "__main__":
        return None
    provider = distribution_of(module)
    user = next((frame for frame in reversed(frames) if frame.package != provider), Frame())
    own_files = [path] if path.endswith(".py") and not re.search(r"(?i)-packages|[/\\]lib[/\\]", path) else []
    own_files += [frame.path for frame in frames if not frame.package and frame.module == module]
    if own_files:  # A script that uses a module of its own name meant another one.
        is_meant = user.package or is_published(provider) or (frames and frames[-1].uses_itself)
        is_hiding = is_meant and Frame(own_files[0]).module == module
        return phrased("hiding-file", module=module, path=own_files[0], provider=provider) if is_hiding else None
    is_inside, is_circular = bool(frames) and frames[-1].package == provider, "circular import" in match.line
    cause = faults.MissingName(user.file, None, f"{module}.{name}", package(provider), user.line)
    if is_inside and frames[-1].at_top_level:
        return Reading(replace(cause, needer=frames[-1].file, line=frames[-1].line))
    if is_circular and not (user.package or is_inside):  # The user's own order of imports.
        return None
    # Packages hide and expose their private submodules from release to release, more often than the history samples.
    if "has no attribute" in match.text and name.startswith("_") and has_names(cause.name):
        return phrased("hidden-submodule", needer=user.package, name=cause.name, provider=provider)
    if not is_circular and (listed := _listed_in(module, name)):
        return Reading(replace(cause, provider=package(listed)))
    if "getattr(" in user.code:  # The name comes from the user's settings.
        return None
    if module.partition(".")[0] in _STANDARD_MODULES:
        return phrased("standard-name", needer=user.package, name=cause.name) if user.package else None
    if user.package or (is_inside and frames[-1].imports):  # In the second case, a notebook hid the frames below it.
        return Reading(cause)
    if is_published(provider) or installed_in(path) or ("." not in module and "has no attribute" in match.text):
        return Reading(cause, "warning", _OWN_MISTAKE)
    return None


def _listed_in(module: str, name: str) -> Optional[str]:
    """The package of which, by a table, only some releases have that name."""
    row = known_names().get((module, name)) or span_in(module, name)
    return row.package if row else None


def _imported_from(match: LogMatch) -> Optional[str]:
    """Before Python 3.7, only the failing statement names the module. Of an attribute, it may show only an alias."""
    if "has no attribute" in match.text:
        return match.frames[-1].module if match.frames and match.frames[-1].uses_itself else None
    statement = re.match(r"from (\w[\w.]*) import", match.frames[-1].code if match.frames else match.line_above)
    return statement[1] if statement else None


def missing_module(match: LogMatch) -> Answer:
    module, user = match.groups["module"], match.frames[-1] if match.frames else Frame()
    provider, (parent, _, name) = distribution_of(module), module.rpartition(".")
    is_known = is_published(provider) or bool(owner_named(provider).repository and not parent)
    listed = _listed_in(parent, name) if user.package != provider else None
    # Programs try optional imports inside functions, print the failure and go on.
    was_tried = "Error: " not in match.lead or not user.at_top_level
    if not (user.at_top_level or listed or module in user.code):
        user = Frame()  # A loader of plug-ins or pickles, which was given the name.
    if _UNPICKLING.search(match.before[-400:]) and user.package != provider:
        if parent and is_known:
            known = [pin_of(span)] if (span := span_in(parent, name)) else []
            return phrased("pickled-submodule", *known, module=module, provider=provider)
        if not (user.package or is_known or listed):
            return phrased("pickled-module", module=module)
    lacking = package(listed or provider) if listed or parent or user.package == provider else None
    cause = faults.MissingModule(user.file, None, module, lacking, user.line)
    is_sure = listed or user.package or (is_known and not parent)
    doubt = _OWN_MISTAKE if parent and not is_sure else None
    return Reading(cause, "error" if is_sure else "warning", doubt, advisory=was_tried)


def failed_import(match: LogMatch) -> Answer:
    """Any exception while an installed package is being imported, where none of the program's code has a part."""
    frames = match.frames
    starts = [index for index in range(1, len(frames)) if frames[index - 1].imports and frames[index].at_top_level]
    if not starts or not all(frame.package for frame in frames[starts[-1] :]):
        return None
    needer, *called = (frame.package or "" for frame in frames[starts[-1] :])
    return _refusal(needer, [*called, *_packages_named(f"{match.line} {frames[-1].code}")])


def lazy_import(match: LogMatch) -> Answer:
    """A lazy module wraps the error of the import that it put off, and that error may name the other package."""
    needer, named = distribution_of(match.groups["module"]), _packages_named(match.groups["error"])
    return _refusal(needer, named) if set(named) - {needer} else None


def _packages_named(text: str) -> list[str]:
    names = (owner_by("defines", word) or distribution_of(word) for word in re.findall(r"\w+", text))
    return [*filter(is_published, names)]


def _refusal(needer: str, involved: list[str]) -> Reading:
    others = tuple(name for name in involved if name != needer)
    return Reading(faults.RefusedImport(package(needer), None, package(others[0]) if others else None), others=others)


def stated_need(match: LogMatch) -> Answer:
    """A library says in its own words which package it needs, and perhaps from which release on."""
    name, least = distribution_of(distribution_named(match.groups["name"])), match.groups.get("least")
    errors = re.findall(r"\w*(?:Error|Exception)\b", match.before[-600:] + match.text)
    wanted = name + match.groups.get("extra", "") + (f">={least}" if least else "")
    fixes = [Fix(install=(wanted,))] if is_published(name) else system_fixes(name)
    # Any other error may as well speak of an argument, as in "requires alpha >= 0.5".
    if not errors or not (fixes or name == "python" or re.search("Import|NotFound", errors[-1])):
        return None
    if not fixes or (least and not is_published(name)):
        fixes = [Fix(f"install or upgrade {wanted}, as the message asks, where the program runs")]
    key = "stated-release" if least else "stated-package"
    return phrased(key, *fixes, needer=match.needer([name]), name=name, wanted=wanted)


def import_name_asked(match: LogMatch) -> Answer:
    """pip was given the name of a module, and its distribution has another."""
    module, right = match.groups["module"], distribution_of(match.groups["module"])
    if right == normalise(module) or not is_published(right):
        return None
    fix = Fix(f"in place of {module}, also in the requirements", (right,))
    return phrased("import-name-asked", fix, module=module, right=right)


def missing_symbol(match: LogMatch) -> Answer:
    symbol = re.sub(r"^(?=ZN?K?\d|ZT[IVS]N)", "_", match.groups["symbol"])  # Markdown takes `_..._` for italics.
    owner, path = owner_named(owner_of_symbol(symbol) or ""), match.binary or ""
    is_linking, importer = "linker" in match.groups, match.needer([owner.name])
    if is_linking and not owner.name:  # Most often a function of the user's own that was never defined.
        return None
    holder = installed_in(path) or owner_by("marks", path)
    # A binary outside every package is the system's or a checkout's, and installing its importer again cannot mend it.
    needer = File(path, owner.name if holder == owner.name else None if "/" in path and not holder else importer)
    supplier = owner_by("marks", match.lead) if owner.bundled else owner.name or symbol_name(symbol)
    others = (importer, supplier, None if needer.package else path)
    if is_linking and string_abi(symbol) is not None and not owner.runtime:
        doubt = f"that is the likeliest cause; also check that {owner.name} is linked at all"
        cause = faults.OtherStringAbi(needer, None, (symbol,), package(owner.name), "")
        return Reading(cause, doubt=doubt, others=others)
    is_unsure = is_linking and string_abi(symbol) is None and not path
    return Reading(faults.MissingSymbol(needer, None, (symbol,)), "warning" if is_unsure else "error", others=others)


def missing_library(match: LogMatch) -> Answer:
    if match.lead.endswith("/") and not match.needer():  # The program opened it by a path, and the path is wrong.
        return None
    return Reading(faults.MissingLibrary(package(match.needer()), None, (basename(match.groups["library"]),)))


def missing_program(match: LogMatch) -> Answer:
    """A file that is not found is a program if it has a well-known name, or if a process was being started."""
    starts = match.frames and re.search(r"\b(?:run|Popen|call|check_output|check_call)\(", match.frames[-1].code)
    is_started = starts or re.search(r"subprocess\.py|_execute_child|CreateProcess", match.before[-2000:])
    if not (system_part(match.groups.get("program", "")) or ("FileNotFound" in match.text and is_started)):
        return None
    program = match.groups.get("program") or owner_named(match.needer() or "").starts
    return Reading(faults.MissingProgram(package(match.needer()), None, program or ""))
