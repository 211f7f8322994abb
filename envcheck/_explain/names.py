"""Words Python's generic errors. They are environment faults only where one installed package uses another."""

import re
import sys
from dataclasses import replace
from functools import partial
from typing import Optional

from envcheck._explain.frames import installed_in
from envcheck._explain.matches import LogMatch
from envcheck._explain.owners import distribution_of, is_published, owner_named, owner_of_callee
from envcheck._explain.shadowing import hidden_by, imports_itself
from envcheck._explain.versions import listed, mismatch, pin_of
from envcheck._report import Finding, Fix
from envcheck._report.wording import some
from envcheck._rules.history import has_names, span_in
from envcheck._rules.wordings import phrased

_NAMESPACES = ("google", "azure", "nvidia", "cuda", "ruamel", "zope", "mpl_toolkits", "backports", "jaraco")
_STANDARD_MODULES = getattr(sys, "stdlib_module_names", sys.builtin_module_names)  # The first came with Python 3.10.
_UNPICKLING = re.compile(r"in find_class|(?:pickle|unpickler|joblib|torch)\.load\(")


def missing_name(match: LogMatch) -> Optional[Finding]:
    """`cannot import name` and `module has no attribute`."""
    name, frames = match.groups["name"], match.frames
    module = match.groups.get("module") or _imported_from(match)
    if not module or module == "__main__":
        return None
    provider = distribution_of(module)
    user = next((frame for frame in reversed(frames) if frame.package != provider), None)
    needer = user.package if user else None
    say = partial(phrased, module=module, name=name, provider=provider, needer=needer)
    path = match.groups.get("path", "")
    is_own = path.endswith(".py") and not installed_in(path) and "/lib/" not in path.lower().replace("\\", "/")
    if path == "unknown location" and "." not in module and module not in _NAMESPACES:
        return say("hollow-package", _reinstall(provider))
    if frames and imports_itself(frames[-1], module):
        return hidden_by(module, frames[-1].path)
    own = (each.path for each in frames if not each.package and re.search(rf"\b{module}\.py$", each.path))
    own_file = path if is_own else next(own, "")
    if own_file and (needer or is_published(provider)) and re.search(rf"(?:^|[/\\]){module}\.py$", own_file):
        return hidden_by(module, own_file)
    is_inside, is_attribute = bool(frames) and frames[-1].package == provider, "has no attribute" in match.text
    is_circular = "circular import" in match.line and not needer
    if is_circular and not frames and "." not in module:
        return say("half-imported")
    # The user's own file or order of imports. Inside the package, it is the package's own file that lacks the name.
    if own_file or (is_circular and not is_inside):
        return None
    if is_inside and frames[-1].at_top_level:
        return say("own-name", _reinstall(provider, "delete what is left of its folder, "))
    # Packages hide and expose their private submodules from release to release, more often than the history samples.
    is_hidden = is_attribute and name.startswith("_") and has_names(f"{module}.{name}")
    is_datable = "circular import" not in match.line and not is_hidden
    if is_datable and (finding := listed("missing-name", module, name, needer)):
        return finding
    if user and "getattr(" in user.code:  # The name comes from the user's settings.
        return None
    if needer and module.partition(".")[0] in _STANDARD_MODULES:
        return say("standard-name")
    if needer:
        return mismatch("missing-name", needer, provider, f"uses {module}.{name}, which the installed {provider} lacks")
    if is_inside and frames[-1].imports:  # A notebook hid the frames below it.
        finding = mismatch("missing-name", "a package", provider, f"uses {module}.{name}, which {provider} lacks")
        return replace(finding, subjects=(provider,))
    return _unlisted_name(module, name, provider, is_attribute, path)


def _unlisted_name(module: str, name: str, provider: str, is_attribute: bool, path: str) -> Optional[Finding]:
    causes, fixes = "the code was written for another release, or misspells the name", []
    if is_published(provider) or installed_in(path):
        fixes.append(Fix(f"install the {provider} that the code's requirements name, or that of the code's time"))
        fixes.append(Fix(f"if the code is recent and the name is spelled right, upgrade {provider}"))
    if "." not in module and is_attribute:
        causes += f", or a file of yours hides {module}"
        fixes.append(Fix(f"print {module}.__file__; if it is a file of yours that hides the package, rename it"))
    message = f"this {provider} has no {module}.{name}: {causes}"
    return Finding("missing-name", "warning", message, (provider,), fixes=tuple(fixes)) if fixes else None


def _imported_from(match: LogMatch) -> Optional[str]:
    """Before Python 3.7, only the failing statement names the module."""
    is_attribute = "has no attribute" in match.text
    form = rf"(?<![\w.])(\w+)\.{match.groups['name']}\b" if is_attribute else r"^from (\w[\w.]*) import"
    line_above = match.before.removesuffix(match.lead).rstrip("\n").rpartition("\n")[2]
    statement = re.search(form, match.frames[-1].code if match.frames else line_above)
    if statement and is_attribute and not (match.frames and imports_itself(match.frames[-1], statement[1])):
        return None  # It may be an alias.
    return statement[1] if statement else None


def missing_module(match: LogMatch) -> Optional[Finding]:
    module = match.groups["module"]
    if re.search(r"; '\w+' is not a package", match.line):  # A file hides the package.
        return None
    provider = distribution_of(module)
    needer = match.frames[-1].package if match.frames else None
    parent, _, name = module.rpartition(".")
    is_pickled = bool(_UNPICKLING.search(match.before[-400:]))
    if is_pickled and parent and is_published(provider) and needer != provider:
        known = [pin_of(span)] if (span := span_in(parent, name)) else []
        return phrased("pickled-submodule", *known, module=module, provider=provider)
    if needer != provider and (finding := listed("missing-module", parent, name, needer, _first_import(match))):
        return finding
    if needer and not match.frames[-1].at_top_level and module not in match.frames[-1].code:
        needer = None  # A loader of plug-ins or pickles, which was given the name.
    say = partial(phrased, module=module, parent=parent, provider=provider, needer=needer)
    if needer == provider:
        return say("own-module", _reinstall(provider))
    if needer and parent:
        return mismatch("missing-module", needer, provider, f"imports {module}, which the installed {provider} lacks")
    if (repository := owner_named(provider).repository) and not parent:
        return say("module-from-repository", repository=repository)
    if not (needer or is_published(provider)):
        return say("pickled-module" if is_pickled else "unlisted-submodule" if parent else "unlisted-module")
    if parent:
        return say("absent-submodule")
    # A module's name need not be its distribution's, and a guess could install a stranger's package.
    fix = Fix(install=(provider,)) if is_published(provider) else Fix(f"install what provides {module}")
    return say("absent-module", fix)


def _first_import(match: LogMatch) -> str:
    """The first name that the failing statement takes from the missing module."""
    form = rf"from {re.escape(match.groups['module'])} import \(?(\w+)"
    statement = re.search(form, match.frames[-1].code) if match.frames else None
    return statement[1] if statement else ""


def failed_import(match: LogMatch) -> Optional[Finding]:
    """Any exception while an installed package is being imported, where none of the program's code has a part."""
    frames = match.frames
    starts = [index for index in range(1, len(frames)) if frames[index - 1].imports and frames[index].at_top_level]
    if not starts or not all(frame.package for frame in frames[starts[-1] :]):
        return None
    package, *called = dict.fromkeys(frame.package or "" for frame in frames[starts[-1] :])
    words = re.findall(r"\w+", f"{match.line} {frames[-1].code}")
    named = (owner_of_callee(word) or distribution_of(word) for word in words)
    others = [name for name in dict.fromkeys([*called, *filter(is_published, named)]) if name != package]
    return replace(phrased("failed-import", package=package, others=some(others)), subjects=(package, *others))


def lazy_import(match: LogMatch) -> Optional[Finding]:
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
