"""Libraries that glibc's loader would refuse."""

import os
import re
from fnmatch import fnmatchcase
from typing import Optional, Union

from envcheck._checks.faults import Parties, declared, reinstall, upgrade, word
from envcheck._checks.versions import built_for, pairing_fixes, variant_mismatch
from envcheck._formats.cxx_names import qualified_name, readable, uses_new_string
from envcheck._record import Record
from envcheck._report import Claim, Fix, count, some
from envcheck._rules import owner_by, owner_named, phrased, rows, system_fixes
from envcheck._snapshot import File, faults


class Supplier(Record):
    """A row of constraints/tables/libraries.toml."""

    libraries: tuple[str, ...]
    name: str
    fix: str


def supplier_of(library: str) -> Optional[Supplier]:
    suppliers = rows("libraries", "supplier", Supplier)
    return next((row for row in suppliers if any(fnmatchcase(library, pattern) for pattern in row.libraries)), None)


@word.register(faults.MissingLibrary)
def _missing_library(cause: faults.MissingLibrary, parties: Parties) -> Claim:
    wanted, user = cause.wanted[0], parties.name(parties.fault.entry or cause.needer)
    evidence = [f"{parties.path(cause.needer)} needs {some(cause.wanted, 6).replace(' and ', ' or ')}"]
    if mismatch := variant_mismatch(parties.snapshot, parties.victim):
        message, fixes, host = mismatch
        return parties.claim(message, evidence, fixes, rule="build-mismatch", subjects=[host])
    supplier = supplier_of(wanted)
    what = f"{wanted} ({supplier.name})" if supplier else wanted
    other = cause.other_versions[0] if cause.other_versions else None
    fixes, is_seen = parties.declared_fix(parties.package(other)), parties.snapshot.origin != "log"
    if cause.provider:
        folder = os.path.dirname(cause.provider.path)
        message = f"{user} needs {what}, which {parties.provider or folder} has where the loader does not look"
        path = os.pathsep.join(filter(None, [folder, parties.snapshot.env.get("LD_LIBRARY_PATH")]))
        fixes.append(Fix(env={"LD_LIBRARY_PATH": path}))
        if not parties.needer:  # A RUNPATH is not inherited, so it is the needer that must have it.
            fixes.append(Fix(f"link {os.path.basename(cause.needer.path)} with -Wl,-rpath,{folder}"))
    elif other:
        message = f"{user} was built for {what}, but {_described(parties, other)} is there instead"
        evidence.append(f"found {parties.path(other)}")
    else:
        message = f"{user} needs {what}, which is not installed{'' if is_seen else ' where the loader looks'}"
    requirements = declared(parties.victim) if parties.victim else {}
    absent = tuple(name + spec for name, spec in requirements.items() if name not in parties.snapshot.by_name)
    fixes += [Fix(install=absent)] if absent else []
    fixes += [Fix(supplier.fix)] if supplier and not fixes else []
    fixes += [Fix(f"link {user} again for this system")] if os.path.isabs(wanted) else []
    if cause.needer.package and wanted.startswith(f"lib{cause.needer.package}.") and not fixes:
        fixes = [Fix(f"{wanted} is part of it: install {user} again, from a prebuilt wheel if there is one")]
    on_path = f"put its folder on {'DYLD' if wanted.endswith('.dylib') else 'LD'}_LIBRARY_PATH"
    fixes = fixes or system_fixes(wanted)
    fixes += [Fix(f"if it is installed, {on_path}")] if fixes and not is_seen else []
    fixes = fixes or [Fix(f"install the package that has {wanted}, or {on_path}")]
    fixes += [Fix(f"rebuild {user} against {os.path.basename(other.path)}")] if other and not parties.victim else []
    site = f"{parties.victim.folder}{os.sep}" if parties.victim and not parties.victim.via else ""
    evidence += [f"searched {some((folder.removeprefix(site) for folder in cause.searched), 5)}"] if is_seen else []
    subjects = [wanted, *([other.package] if other and other.package else [])]
    group = f"missing {supplier.name if supplier else wanted}"
    return parties.claim(message, evidence, fixes, group=group, subjects=subjects)


@word.register(faults.MissingSymbol)
@word.register(faults.OtherStringAbi)
def _missing_symbol(cause: Union[faults.MissingSymbol, faults.OtherStringAbi], parties: Parties) -> Claim:
    more = f" and {count(len(cause.wanted) - 1, 'more symbol')}" if len(cause.wanted) > 1 else ""
    lacking = f"{parties.path(cause.provider)} lacks" if cause.provider else "no library that it loads defines"
    evidence = [f"{parties.path(cause.needer)} needs {readable(cause.wanted[0])}{more}, which {lacking}"]
    user, provider = parties.name(cause.needer), parties.provider
    if re.match(r"_?Py", cause.wanted[0]) and not provider:
        message = f"{user} was built for another Python than {parties.snapshot.python.version or 'this one'}"
        return parties.claim(message, evidence, reinstall(parties.needer), rule="wrong-python", subjects=["python"])
    if cause.provider is None:
        return _unplaced_symbol(cause, parties, evidence)
    # An overlap's example is a library if any of its files is.
    if provider and (losers := [o.other for o in provider.overlaps if ".so" in o.example and o.lost < o.count]):
        loser, original = losers[0], parties.snapshot.by_name.get(losers[0])
        library = os.path.basename(cause.provider.path)
        message = f"{provider} overwrote the {library} of {original or loser}, which {user} needs"
        fixes, group = reinstall(original, provider.name), f"files of {loser}"
        return parties.claim(message, evidence, fixes, rule="overwritten-files", group=group, subjects=[loser])
    if provider and provider is parties.needer:
        return parties.claim(f"the files of {user} come from different builds", evidence, reinstall(provider))
    made_for = built_for(parties.needer, provider)
    if isinstance(cause, faults.OtherStringAbi) and not made_for:
        return _other_abi(cause, parties, evidence)
    if provider and not provider.via:
        message = f"{user} was built for {made_for or f'another {provider.name}'}, but {provider} is installed"
    else:
        message = f"{user} was built for another {_library(cause.provider)} than {_described(parties, cause.provider)}"
    fixes = _relink_fixes(parties, cause.provider, cause.hidden)
    return parties.claim(message, [*evidence, *_shadowing(parties, cause.hidden)], fixes, rule="missing-symbol")


def _unplaced_symbol(cause: faults.LinkCause, parties: Parties, evidence: list[str]) -> Claim:
    """No library was seen that should have it, so only its name tells whose it is."""
    user, name, abi = parties.name(cause.needer), symbol_name(cause.wanted[0]), string_abi(cause.wanted[0])
    owner = owner_named(owner_of_symbol(cause.wanted[0]) or "")
    if owner.name in ("", cause.needer.package):
        key = "own-symbol" if owner.name else "unowned-symbol"
    else:
        key = "older-runtime" if owner.runtime else "other-build" if abi is None else "other-abi"
    finding = phrased(key, who=user, name=name, owner=owner.name, other_abi=int(not abi))
    fixes = [Fix(owner.fix)] if owner.fix else [*(() if owner.name else upgrade(parties.needer)), *finding.fixes]
    return parties.claim(finding.message, evidence, fixes, subjects=[owner.name])


def owner_of_symbol(symbol: str) -> Optional[str]:
    return owner_by("symbols", symbol_name(symbol).rpartition(" for ")[2])


def symbol_name(symbol: str) -> str:
    """From a mangled name, or a declaration as a linker prints it."""
    if re.match(r"_?_Z", symbol):
        return qualified_name(symbol)
    head = re.sub(r"\[abi:\w+\]", "", symbol).partition("(")[0]
    while (shorter := re.sub(r"<[^<>]*>", "", head)) != head:
        head = shorter
    return head.strip() if " for " in head else (head.partition("<")[0].split() or [symbol])[-1]


def string_abi(symbol: str) -> Optional[int]:
    """The value of _GLIBCXX_USE_CXX11_ABI that the symbol is spelled for, if it involves a std::string."""
    if uses_new_string(symbol) or re.search(r"__cxx11|abi:cxx11", symbol):
        return 1
    return 0 if re.search(r"^_Z.*(?:[KRPNEI_]Ss|Ss$)|std::(?:basic_)?string\b", symbol) else None


def _other_abi(cause: faults.OtherStringAbi, parties: Parties, evidence: list[str]) -> Claim:
    key = "new-string-abi" if string_abi(cause.wanted[0]) else "old-string-abi"
    fixes = pairing_fixes(parties.needer, parties.provider)
    row = phrased(key, *fixes, who=parties.name(cause.needer), provider=parties.name(cause.provider))
    proof = [f"it has that function in the other ABI's spelling: {cause.defined_as}"] if cause.defined_as else []
    claim = parties.claim(row.message, [*evidence, *proof], row.fixes)
    return claim.changed(severity="error") if parties.fault.arguments else claim


@word.register(faults.MissingVersion)
def _missing_version(cause: faults.MissingVersion, parties: Parties) -> Claim:
    wanted = max(cause.wanted, key=lambda version: [int(number) for number in re.findall(r"\d{1,9}", version)])
    library = _library(cause.provider)
    message = f"{parties.name(cause.needer)} needs a newer {library} than {_described(parties, cause.provider)}"
    offered = f"stops at {cause.newest}" if cause.newest else "lacks it"
    gap = f"{parties.path(cause.needer)} needs {wanted}; {parties.path(cause.provider)} {offered}"
    fixes = _relink_fixes(parties, cause.provider, cause.hidden)
    return parties.claim(message, [gap, *_shadowing(parties, cause.hidden)], fixes, group=f"old {cause.provider.path}")


def _relink_fixes(parties: Parties, provider: File, hidden: tuple[File, ...]) -> list[Fix]:
    fixes = parties.unshadow(hidden)
    fixes += pairing_fixes(parties.needer, parties.provider) or parties.declared_fix(parties.provider)
    if not parties.provider and not fixes and (supplier := supplier_of(os.path.basename(provider.path))):
        fixes.append(Fix(supplier.fix))
    rebuild = Fix(f"rebuild {parties.name(parties.fault.needer)} against this {_library(provider)}")
    return fixes or [*(upgrade(parties.needer) if parties.provider else ()), rebuild]


def _shadowing(parties: Parties, hidden: tuple[File, ...]) -> list[str]:
    return [f"it hides {parties.path(other)}, which comes later on the search path" for other in hidden]


def _described(parties: Parties, file: File) -> str:
    package = parties.package(file)
    if package and not package.via:
        return f"{os.path.basename(file.path)} of {package}"
    if file.via == "the system":
        return f"the system's {os.path.basename(file.path)}"
    return f"{file.path} (from {file.via})" if file.via else file.path


def _library(file: File) -> str:
    return os.path.basename(file.path).partition(".so")[0]


@word.register(faults.WrongPlatform)
def _wrong_platform(cause: faults.WrongPlatform, parties: Parties) -> Claim:
    has, needs = (_platform(cause, text) for text in (cause.built_for, cause.needed))
    what = {faults.WrongPython: "Python", faults.WrongLibc: "C library"}.get(type(cause), "architecture")
    message = f"{parties.name(cause.needer)} was built for another {what}: {has}, not {needs}"
    evidence = [f"{parties.path(cause.needer)} is for {has}"]
    return parties.claim(message, evidence, reinstall(parties.needer), group=f"{cause.kind} {has}")


def _platform(cause: faults.WrongPlatform, text: str) -> str:
    """In words, from an extension module's suffix."""
    match = re.fullmatch(r"\.(?:cpython-|cp)(\d)(\d+)(\w*)-(.+)\.\w+", text)
    if match and isinstance(cause, faults.WrongPython):
        return f"{match[1]}.{match[2]}{match[3]}"
    return match[4] if match else text


@word.register(faults.CorruptLibrary)
def _corrupt(cause: faults.CorruptLibrary, parties: Parties) -> Claim:
    owner = f" of {parties.needer}" if parties.needer else ""
    message = f"{os.path.basename(cause.needer.path)}{owner} cannot be loaded: {cause.reason}"
    return parties.claim(message, [cause.needer.path], reinstall(parties.needer))
