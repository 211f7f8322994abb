"""Words the loader's and the linker's errors: a symbol or a library, and who should have supplied it."""

import re
from dataclasses import replace
from functools import partial
from typing import Optional

from envcheck._checks.native.links import supplier_of
from envcheck._explain.frames import installed_in
from envcheck._explain.matches import LogMatch
from envcheck._explain.owners import Owner, owner_of_symbol, owner_of_text
from envcheck._explain.symptoms import file_name
from envcheck._formats.cxx_names import qualified_name, uses_new_string
from envcheck._report import Finding, Fix
from envcheck._rules.suppliers import system_package, system_part
from envcheck._rules.wordings import phrased

_FLAG = "_GLIBCXX_USE_CXX11_ABI"
_REFERENCED_FROM = re.compile(r"\s*Referenced from: (?:<[\w-]+> )?(\S+\.dylib)")
_SYSTEM_LIBRARY = re.compile(r"(?!.*-packages/)/(?:opt/rocm|usr/lib|lib)\S*/lib[^/]+$")


def missing_symbol(match: LogMatch) -> Optional[Finding]:
    linking = "linker" in match.groups
    symbol = re.sub(r"^(?=ZN?K?\d|ZT[IVS]N)", "_", match.groups["symbol"])  # Markdown takes `_..._` for italics.
    name = _name(symbol)
    owner, abi = owner_of_symbol(name.rpartition(" for ")[2]), _string_abi(symbol)
    if linking and not owner:  # Most often a function of the user's own that was never defined.
        return None if abi is None else phrased("unowned-symbol-at-link", name=name, other_abi=1 - abi)
    binary = match.binary and file_name(match.binary)
    providers = [owner.name] if owner else []
    if owner and owner.bundled:
        providers += filter(None, [owner_of_text(match.lead)])
    needer = _needer(match, owner)
    if (user := _REFERENCED_FROM.match(match.after)) and not installed_in(user[1]):
        needer = binary = file_name(user[1])  # macOS names the library that needs it, after the one that was opened.
    who = needer or ("the program" if linking else "an extension")
    subjects = tuple(dict.fromkeys(filter(None, [needer, *providers])))
    evidence = (f"{binary or who} needs {name}", *([f"that name is spelled for {_FLAG}={abi}"] * (abi is not None)))
    if owner is None:
        key = "symbol-of-system-library" if _SYSTEM_LIBRARY.match(match.binary or "") else "unowned-symbol"
        finding = phrased(key, who=who, name=name, binary=binary, path=match.binary)
        return replace(finding, subjects=subjects, evidence=evidence)
    finding = replace(_blame(who, name, owner, abi, linking), subjects=subjects, evidence=evidence)
    if installed_in(match.binary or "") == owner.name:
        clear = f"take other copies of the libraries of {owner.name} off LD_LIBRARY_PATH and out of /usr/local/lib"
        again = Fix(f"uninstall {owner.name} until none is left, and install it again")
        finding = replace(finding, fixes=(Fix(f"{clear}; ldd on {binary} shows which it gets"), again))
    return replace(finding, severity="warning") if linking and abi is None and not binary else finding


def _needer(match: LogMatch, owner: Optional[Owner]) -> Optional[str]:
    path = match.binary or ""
    package = installed_in(path) or owner_of_text(path)
    if owner and package == owner.name:  # One of its libraries got another installation's.
        return file_name(path)
    if not package and ".cpython-" in path:  # Built in a checkout, whose folders are its only name.
        return "/".join(path.split("/")[-4:])
    return match.needer([owner.name] if owner else []) or file_name(path) or None


def _blame(who: str, name: str, owner: Owner, abi: Optional[int], linking: bool) -> Finding:
    rebuild = owner.fix or f"install the build of {who} made for this {owner.name}, or compile it again against it"
    say = partial(phrased, who=who, name=name, owner=owner.name, rebuild=rebuild)
    if owner.runtime:
        return say("older-runtime")
    if abi is None:
        return say("other-build-at-link" if linking else "other-build")
    style = "C++11" if abi else "pre-C++11"
    return say("other-abi-at-link" if linking else "other-abi", style=style, abi=abi, other_abi=1 - abi)


def _name(symbol: str) -> str:
    """From a mangled name, or a declaration as a linker prints it."""
    if re.match(r"_?_Z", symbol):
        return qualified_name(symbol)
    head = re.sub(r"\[abi:\w+\]", "", symbol).partition("(")[0]
    while (shorter := re.sub(r"<[^<>]*>", "", head)) != head:
        head = shorter
    return head.strip() if " for " in head else (head.partition("<")[0].split() or [symbol])[-1]


def _string_abi(symbol: str) -> Optional[int]:
    if uses_new_string(symbol) or re.search(r"__cxx11|abi:cxx11", symbol):
        return 1
    return 0 if re.search(r"^_Z.*(?:[KRPNEI_]Ss|Ss$)|std::(?:basic_)?string\b", symbol) else None


def missing_library(match: LogMatch) -> Optional[Finding]:
    library, needer = file_name(match.groups["library"]), match.needer()
    if match.lead.endswith("/") and not needer:  # The program opened it by a path, and the path is wrong.
        return None
    supplier = supplier_of(library)
    origin = f", from {supplier.name}" if supplier else ""
    provide = Fix(supplier.fix, supplier.install) if supplier else Fix(f"install the package that provides {library}")
    if not supplier and (apt := system_package(library, "apt-get")):
        provide = Fix(f"on Debian or Ubuntu, apt install {apt}")
    if not supplier and needer and library.startswith(f"lib{needer}."):
        provide = Fix(f"{library} is part of {needer}: install {needer} again, from a prebuilt wheel if there is one")
    is_macos = "dlopen(" in match.line or library.endswith(".dylib")
    variable = "DYLD_LIBRARY_PATH" if is_macos else "LD_LIBRARY_PATH on Linux"
    part = None if supplier else system_part(library)
    fixes = part.fixes if part else [provide]
    return phrased("absent-library", *fixes, needer=needer, library=library, origin=origin, variable=variable)


def missing_header(match: LogMatch) -> Finding:
    """Or a library for the linker, which comes in the same development package."""
    needer, file = match.needer(), match.groups.get("header") or f"lib{match.groups['linked']}"
    part = system_part(file)
    origin = f" of {part.name}" if part else ""
    variable = "CPATH" if "header" in match.groups else "LIBRARY_PATH"
    fixes = part.fixes if part else [Fix(f"install the development package that has {file}, or use a prebuilt wheel")]
    return phrased("absent-header", *fixes, needer=needer, file=file, origin=origin, variable=variable)
