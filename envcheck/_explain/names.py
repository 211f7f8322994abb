"""Words Python's generic errors. They are environment faults only where one installed package uses another."""

from __future__ import annotations

import re
import sys
from dataclasses import replace

from envcheck._explain.frames import installed_in
from envcheck._explain.matches import LogMatch
from envcheck._explain.owners import distribution_of, is_published, owner_named, owner_of_callee
from envcheck._explain.shadowing import half_imported, hidden_by, imports_itself
from envcheck._explain.versions import listed, mismatch, pin_of
from envcheck._report import Finding, Fix
from envcheck._report.wording import some
from envcheck._rules.history import has_names, span_in

_NAMESPACES = ("google", "azure", "nvidia", "cuda", "ruamel", "zope", "mpl_toolkits", "backports", "jaraco")
_STANDARD_MODULES = getattr(sys, "stdlib_module_names", sys.builtin_module_names)  # The first came with Python 3.10.
_UNPICKLING = re.compile(r"in find_class|(?:pickle|unpickler|joblib|torch)\.load\(")


def missing_name(match: LogMatch) -> Finding | None:
    """`cannot import name` and `module has no attribute`."""
    name, frames = match.groups["name"], match.frames
    module = match.groups.get("module") or _imported_from(match)
    if not module or module == "__main__":
        return None
    provider = distribution_of(module)
    user = next((frame for frame in reversed(frames) if frame.package != provider), None)
    needer = user.package if user else None
    path = match.groups.get("path", "")
    is_own = path.endswith(".py") and not installed_in(path) and "/lib/" not in path.lower().replace("\\", "/")
    if path == "unknown location" and "." not in module and module not in _NAMESPACES:
        return _hollow(module, provider)
    if frames and imports_itself(frames[-1], module):
        return hidden_by(module, frames[-1].path)
    own = (each.path for each in frames if not each.package and re.search(rf"\b{module}\.py$", each.path))
    own_file = path if is_own else next(own, "")
    if own_file and (needer or is_published(provider)) and re.search(rf"(?:^|[/\\]){module}\.py$", own_file):
        return hidden_by(module, own_file)
    is_inside, is_attribute = bool(frames) and frames[-1].package == provider, "has no attribute" in match.text
    is_circular = "circular import" in match.line and not needer
    if is_circular and not frames and "." not in module:
        return half_imported(module, name)
    # The user's own file or order of imports. Inside the package, it is the package's own file that lacks the name.
    if own_file or (is_circular and not is_inside):
        return None
    if is_inside and frames[-1].at_top_level:
        lack = f"{provider} lacks its own {module}.{name}: its files are mixed, gone, or for another Python or platform"
        fix = _reinstall(provider, "delete what is left of its folder, ")
        return Finding("missing-files", "error", lack, (provider,), fixes=(fix,))
    # Packages hide and expose their private submodules from release to release, more often than the history samples.
    is_hidden = is_attribute and name.startswith("_") and has_names(f"{module}.{name}")
    is_datable = "circular import" not in match.line and not is_hidden
    if is_datable and (finding := listed("missing-name", module, name, needer)):
        return finding
    if user and "getattr(" in user.code:  # The name comes from the user's settings.
        return None
    if needer and module.partition(".")[0] in _STANDARD_MODULES:
        message = f"{needer} uses {module}.{name}, which this release of Python lacks on this system"
        fix = Fix(f"install a release of {needer} that is made for this Python and system, or the Python that it names")
        return Finding("missing-name", "error", message, (needer, "python"), fixes=(fix,))
    if needer:
        return mismatch("missing-name", needer, provider, f"uses {module}.{name}, which the installed {provider} lacks")
    if is_inside and frames[-1].imports:  # A notebook hid the frames below it.
        finding = mismatch("missing-name", "a package", provider, f"uses {module}.{name}, which {provider} lacks")
        return replace(finding, subjects=(provider,))
    return _unlisted_name(module, name, provider, is_attribute, path)


def _unlisted_name(module: str, name: str, provider: str, is_attribute: bool, path: str) -> Finding | None:
    causes, fixes = "the code was written for another release, or misspells the name", []
    if is_published(provider) or installed_in(path):
        fixes.append(Fix(f"install the {provider} that the code's requirements name, or that of the code's time"))
        fixes.append(Fix(f"if the code is recent and the name is spelled right, upgrade {provider}"))
    if "." not in module and is_attribute:
        causes += f", or a file of yours hides {module}"
        fixes.append(Fix(f"print {module}.__file__; if it is a file of yours that hides the package, rename it"))
    message = f"this {provider} has no {module}.{name}: {causes}"
    return Finding("missing-name", "warning", message, (provider,), fixes=tuple(fixes)) if fixes else None


def _hollow(module: str, provider: str) -> Finding:
    """Python takes a folder without __init__.py for a namespace package, which has no location."""
    message = f"{module} is only a folder without __init__.py: what is left of an installation, or a folder of yours"
    own = Fix(f"print {module}.__path__; if that folder is yours, rename it or put the right one on the path")
    return Finding("missing-files", "error", message, (provider,), fixes=(_reinstall(provider), own))


def _imported_from(match: LogMatch) -> str | None:
    """Before Python 3.7, only the failing statement names the module."""
    is_attribute = "has no attribute" in match.text
    form = rf"(?<![\w.])(\w+)\.{match.groups['name']}\b" if is_attribute else r"^from (\w[\w.]*) import"
    line_above = match.before.removesuffix(match.lead).rstrip("\n").rpartition("\n")[2]
    statement = re.search(form, match.frames[-1].code if match.frames else line_above)
    if statement and is_attribute and not (match.frames and imports_itself(match.frames[-1], statement[1])):
        return None  # It may be an alias.
    return statement[1] if statement else None


def missing_module(match: LogMatch) -> Finding | None:
    module = match.groups["module"]
    if re.search(r"; '\w+' is not a package", match.line):  # A file hides the package.
        return None
    provider = distribution_of(module)
    needer = match.frames[-1].package if match.frames else None
    parent, _, name = module.rpartition(".")
    is_pickled = bool(_UNPICKLING.search(match.before[-400:]))
    if is_pickled and parent and is_published(provider) and needer != provider:
        return _pickled_part(provider, parent, name)
    if needer != provider and (finding := listed("missing-module", parent, name, needer, _first_import(match))):
        return finding
    if needer and not match.frames[-1].at_top_level and module not in match.frames[-1].code:
        needer = None  # A loader of plug-ins or pickles, which was given the name.
    if needer == provider:
        message = f"{provider} lacks its own {module}: it is incomplete, or for another Python ABI or architecture"
        return Finding("missing-files", "error", message, (provider,), fixes=(_reinstall(provider),))
    if needer and parent:
        return mismatch("missing-module", needer, provider, f"imports {module}, which the installed {provider} lacks")
    imports, subjects = f"{needer or 'the program'} imports {module}", tuple(filter(None, [needer, provider]))
    if (repository := owner_named(provider).repository) and not parent:
        message = f"{imports}, from {provider}, which is not installed for this Python"
        fix = Fix(f"install {provider} from its repository, {repository}; the package index does not have it")
        return Finding("missing-module", "error", message, subjects, fixes=(fix,))
    if not (needer or is_published(provider)):
        return _pickled_module(module) if is_pickled else _unlisted_module(module)
    if parent:
        message = f"{imports}, which the installed {provider} lacks"
        fix = Fix(f"install the {provider} that the code was written for, or the plug-in that adds {module} to it")
        return Finding("missing-module", "warning", message, subjects, fixes=(fix,))
    # A module's name need not be its distribution's, and a guess could install a stranger's package.
    fix = Fix(install=(provider,)) if is_published(provider) else Fix(f"install what provides {module}")
    message = f"{imports}, which is not installed for this Python"
    return Finding("missing-module", "error", message, subjects, fixes=(fix,))


def _first_import(match: LogMatch) -> str:
    """The first name that the failing statement takes from the missing module."""
    form = rf"from {re.escape(match.groups['module'])} import \(?(\w+)"
    statement = re.search(form, match.frames[-1].code) if match.frames else None
    return statement[1] if statement else ""


def _unlisted_module(module: str) -> Finding:
    if parent := module.rpartition(".")[0]:  # Python names the first part that it does not find.
        message = f"this Python finds {parent}, but no {module}: the code was written for another release of it"
        release = Fix(f"install the release of {parent} that the code asks for (python -m pip check lists broken pins)")
        own = Fix(f"print {parent}.__path__; if it is another folder than the one you meant, correct PYTHONPATH")
        return Finding("missing-module", "warning", message, (module,), fixes=(release, own))
    message = f"this Python does not find {module}: it is a package that is not installed, or a part of the project"
    install = "install the project's requirements with the Python that runs it"
    own = Fix(f"if {module} is the project's own, run from the folder above it, or put that folder on PYTHONPATH")
    fixes = (Fix(f"{install}; a package's name may differ from this one"), own)
    return Finding("missing-module", "warning", message, (module,), fixes=fixes)


def _pickled_part(provider: str, parent: str, name: str) -> Finding:
    message = f"the pickled model names {parent}.{name}, which the installed {provider} lacks: another release saved it"
    known = [pin_of(span)] if (span := span_in(parent, name)) else []
    fixes = (*known, Fix(f"install the {provider} that saved it, or make the model again"))
    return Finding("model-not-portable", "error", message, (provider, "model"), fixes=fixes)


def _pickled_module(module: str) -> Finding:
    message = f"the pickled model names the module {module}, which the program that saved it had and this one lacks"
    fix = Fix(f"put the saving project's {module} on PYTHONPATH, or install the packages that the project used")
    return Finding("model-not-portable", "error", message, ("model", module), fixes=(fix,))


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
    misfit = some(others) or "packages or Python"
    message = f"{package} fails as it is imported: it probably does not fit the installed {misfit}"
    keep = Fix(f"install the versions that this {package} was released with (python -m pip check lists broken pins)")
    return Finding("refused-import", "error", message, (package, *others), fixes=(keep, Fix(f"upgrade {package}")))


def lazy_import(match: LogMatch) -> Finding | None:
    """A lazy module wraps the error of the import that it put off. Where no other reader knows that error, this may."""
    package, error = distribution_of(match.groups["module"]), match.groups["error"]
    if re.search(r"No module named|cannot import name|^module |undefined symbol|cannot open|DLL load", error):
        return None
    named = (owner_of_callee(word) or distribution_of(word) for word in re.findall(r"\w+", error))
    other = next((name for name in named if name != package and is_published(name)), None)
    return mismatch("missing-name", package, other, f"cannot import its {match.groups['module']}") if other else None


def _reinstall(name: str, then: str = "") -> Fix:
    """In words, since a bare name would take the newest release and the default build."""
    what = name if is_published(name) else f"the package that provides {name}"
    return Fix(f"uninstall {what}, {then}and install the same release again from the same index")
