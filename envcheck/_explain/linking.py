"""Words the loader's and the linker's errors: a symbol or a library, and who should have supplied it."""

from __future__ import annotations

import re

from envcheck._checks.native.links import supplier_of
from envcheck._explain.frames import installed_in
from envcheck._explain.matches import LogMatch
from envcheck._explain.owners import Owner, owner_of_symbol, owner_of_text
from envcheck._explain.symptoms import file_name
from envcheck._formats.cxx_names import qualified_name, uses_new_string
from envcheck._report import Finding, Fix, Severity
from envcheck._rules.suppliers import system_package, system_part

_FLAG = "_GLIBCXX_USE_CXX11_ABI"
_REFERENCED_FROM = re.compile(r"\s*Referenced from: (?:<[\w-]+> )?(\S+\.dylib)")
_SYSTEM_LIBRARY = re.compile(r"(?!.*-packages/)/(?:opt/rocm|usr/lib|lib)\S*/lib[^/]+$")


def missing_symbol(match: LogMatch) -> Finding | None:
    linking = "linker" in match.groups
    symbol = re.sub(r"^(?=ZN?K?\d|ZT[IVS]N)", "_", match.groups["symbol"])  # Markdown takes `_..._` for italics.
    name = _name(symbol)
    owner, abi = owner_of_symbol(name.rpartition(" for ")[2]), _string_abi(symbol)
    if linking and not owner:  # Most often a function of the user's own that was never defined.
        return None if abi is None else _unknown_at_link(name, abi)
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
        message = f"{who} needs {name}, which the libraries that it got lack: it was built against other versions"
        again = f"build or install {who} again in this environment"
        if _SYSTEM_LIBRARY.match(match.binary or ""):
            message = f"the system's {match.binary} needs {name}, which the libraries that it got lack"
            again = f"install {binary} and the libraries that it loads from one release or build"
        steps = (Fix(again), Fix("check LD_LIBRARY_PATH for other copies of those libraries"))
        return Finding("missing-symbol", "error", message, subjects, evidence=evidence, fixes=steps)
    rule, message, fixes = _blame(who, name, owner, abi, linking)
    if installed_in(match.binary or "") == owner.name:
        fixes = [
            f"take other copies of the libraries of {owner.name} off LD_LIBRARY_PATH and out of /usr/local/lib; "
            f"ldd on {binary} shows which it gets",
            f"uninstall {owner.name} until none is left, and install it again",
        ]
    severity: Severity = "warning" if linking and abi is None and not binary else "error"
    return Finding(rule, severity, message, subjects, evidence=evidence, fixes=tuple(map(Fix, fixes)))


def _needer(match: LogMatch, owner: Owner | None) -> str | None:
    path = match.binary or ""
    package = installed_in(path) or owner_of_text(path)
    if owner and package == owner.name:  # One of its libraries got another installation's.
        return file_name(path)
    if not package and ".cpython-" in path:  # Built in a checkout, whose folders are its only name.
        return "/".join(path.split("/")[-4:])
    return match.needer([owner.name] if owner else []) or file_name(path) or None


def _blame(who: str, name: str, owner: Owner, abi: int | None, linking: bool) -> tuple[str, str, list[str]]:
    rebuild = owner.fix or f"install the build of {who} made for this {owner.name}, or compile it again against it"
    if owner.runtime:
        message = f"{who} got an older {owner.name} than it was built with, which lacks {name}"
        return "missing-symbol", f"{message}; another copy may shadow the right one", [rebuild]
    if abi is None:
        cause = "is not linked with the" if linking else "was built for another version or build of"
        message = f"{who} {cause} {owner.name} {'that it was compiled for' if linking else 'than the one loaded'}"
        return "missing-symbol", f"{message}: {name} is missing", [rebuild]
    style = f"the {'C++11' if abi else 'pre-C++11'} string ABI"
    same_flag = f"compile everything with the {_FLAG} of {owner.name}, probably -D{_FLAG}={1 - abi}"
    if linking:
        lack = f"{owner.name} has no {name} in that ABI: it was probably built with the other"
        other_build = f"use a build of {owner.name} made with {_FLAG}={abi}"
        return "cxx-abi", f"{who} uses {style}, but {lack}", [same_flag, other_build]
    message = f"{who} was built for another version or C++ ABI of {owner.name}: it needs {name} with {style}"
    return "missing-symbol", message, [rebuild, same_flag]


def _unknown_at_link(name: str, abi: int) -> Finding:
    message = f"nothing linked defines {name}; if a prebuilt library should, it may use the other C++11 string ABI"
    fix = Fix(f"check that it is defined and linked; if so, compile with -D{_FLAG}={1 - abi}")
    return Finding("cxx-abi", "warning", message, fixes=(fix,))


def _name(symbol: str) -> str:
    """From a mangled name, or a declaration as a linker prints it."""
    if re.match(r"_?_Z", symbol):
        return qualified_name(symbol)
    head = re.sub(r"\[abi:\w+\]", "", symbol).partition("(")[0]
    while (shorter := re.sub(r"<[^<>]*>", "", head)) != head:
        head = shorter
    return head.strip() if " for " in head else (head.partition("<")[0].split() or [symbol])[-1]


def _string_abi(symbol: str) -> int | None:
    if uses_new_string(symbol) or re.search(r"__cxx11|abi:cxx11", symbol):
        return 1
    return 0 if re.search(r"^_Z.*(?:[KRPNEI_]Ss|Ss$)|std::(?:basic_)?string\b", symbol) else None


def missing_library(match: LogMatch) -> Finding | None:
    library, needer = file_name(match.groups["library"]), match.needer()
    if match.lead.endswith("/") and not needer:  # The program opened it by a path, and the path is wrong.
        return None
    supplier = supplier_of(library)
    origin = f", from {supplier.name}," if supplier else ","
    message = f"{needer or 'the program'} needs {library}{origin} which is not on the loader's path"
    provide = Fix(supplier.fix, supplier.install) if supplier else Fix(f"install the package that provides {library}")
    if not supplier and (apt := system_package(library, "apt-get")):
        provide = Fix(f"on Debian or Ubuntu, apt install {apt}")
    if not supplier and needer and library.startswith(f"lib{needer}."):
        provide = Fix(f"{library} is part of {needer}: install {needer} again, from a prebuilt wheel if there is one")
    is_macos = "dlopen(" in match.line or library.endswith(".dylib")
    variable = "DYLD_LIBRARY_PATH" if is_macos else "LD_LIBRARY_PATH on Linux"
    part = None if supplier else system_part(library)
    path = Fix(f"if it is installed, add its folder to the loader's path ({variable})")
    fixes = (*(part.fixes if part else [provide]), path)
    return Finding("missing-library", "error", message, tuple(filter(None, [needer, library])), fixes=fixes)


def missing_header(match: LogMatch) -> Finding:
    """Or a library for the linker, which comes in the same development package."""
    needer, file = match.needer(), match.groups.get("header") or f"lib{match.groups['linked']}"
    part = system_part(file)
    origin = f" of {part.name}" if part else ""
    message = f"{needer or 'a package'} is being compiled, and the compiler does not find {file}{origin}"
    variable = "CPATH" if "header" in match.groups else "LIBRARY_PATH"
    provide = Fix(f"install the development package that has {file}, or use a prebuilt wheel")
    fixes = (*(part.fixes if part else [provide]), Fix(f"if it is installed, add its folder to {variable}"))
    return Finding("missing-program", "error", message, tuple(filter(None, [needer, file])), fixes=fixes)
