"""Imports that Python itself, or a package's own checks, would stop."""

from __future__ import annotations

from envcheck._checks.faults import SEARCH, Parties, declared, pin, upgrade, word
from envcheck._checks.python.calls import is_own_slip, typo
from envcheck._report import Claim, Fix, Severity, some
from envcheck._rules import Names, in_stack, known_names, lacking_on, phrased, satisfies, split_requirement
from envcheck._rules.pairings import fixes_for, known_needs
from envcheck._rules.suppliers import distribution_of, distributions_for, is_published, owner_named
from envcheck._snapshot import Package, Snapshot, normalise
from envcheck._snapshot.faults import Fault, InvalidSyntax, MissingModule, MissingName, OtherGeneration, RefusedImport


def _place(cause: MissingModule | MissingName | RefusedImport, parties: Parties) -> str:
    return parties.path(cause.needer) + (f":{cause.line}" if cause.line else "")


@word.register(MissingModule)
@word.register(MissingName)
def _missing(cause: MissingModule | MissingName, parties: Parties) -> Claim:
    wanted, user = cause.name, parties.name(cause.needer)
    module, _, name = wanted.rpartition(".")
    row = known_names().get((module, name))
    evidence = [f"{_place(cause, parties)} needs {wanted}{'' if parties.fault.calls else ' on import'}"]
    if isinstance(cause, MissingName) and (cause.nearest or is_own_slip(cause, parties)):
        return typo(cause, parties)
    if (system := parties.snapshot.os.name) and wanted in lacking_on(system) and not cause.provider:
        finding = phrased("other-system", who=user, name=wanted, system="Windows" if system == "windows" else "Unix")
        return parties.claim(finding.message, evidence, [*finding.fixes, *upgrade(parties.needer)])
    if row and not cause.provider:
        return _dropped(cause, parties, row, evidence)
    if cause.provider is None:
        return _not_installed(cause, parties, evidence)
    if parties.provider and parties.provider is parties.needer:
        # In words, since a bare name would take the newest release and the default build.
        again = Fix(f"uninstall {user}, delete what is left of its folder, and install it again from the same index")
        message = f"{user} imports {wanted}, which it does not contain"
        if parties.needer.version:
            return parties.claim(message, evidence, [*upgrade(parties.needer), again])
        return parties.claim(f"{message}: its files are mixed, gone, or for another Python", evidence, [again])
    top, installed = module.partition(".")[0], (name for each in parties.snapshot.packages for name in each.modules)
    if not parties.provider and parties.needer and (top in installed or normalise(top) in declared(parties.needer)):
        fixes = [Fix(f"rename or remove {cause.provider.path}")]
        message = f"{cause.provider.path} hides the {module} that {user} needs"
        return parties.claim(message, evidence, fixes, rule="shadowed-package")
    known = _listed_fixes(row, parties) if row and not parties.declared_fix(parties.provider) else []
    fixes = [*parties.unshadow(), *(known or parties.agreeing_versions())]
    fixes += [] if parties.needer and fixes else [Fix(f"stop using {wanted} in {_place(cause, parties)}")]
    message = f"{user} needs {wanted}, which {parties.provider_name} does not have"
    return parties.claim(message, evidence, fixes, group=f"no {wanted}")


def _dropped(cause: MissingModule | MissingName, parties: Parties, row: Names, evidence: list[str]) -> Claim:
    wanted, python, fixes = cause.name, parties.snapshot.python.version, _listed_fixes(row, parties)
    if row.package != "python":
        supplier = parties.snapshot.by_name.get(row.package)
        lacks = f"{supplier} does not have" if supplier else f"comes with {row.package}, and that is not installed"
    elif satisfies(python, row.exist_in):
        lacks, fixes = "this Python was built without", [Fix(f"install a Python that was built with {wanted}")]
    else:
        lacks, fixes = f"Python {python} does not have", fixes[::-1]
    message = f"{parties.name(cause.needer)} needs {wanted}, which {lacks}"
    return parties.claim(message, evidence, fixes, group=f"no {wanted}", subjects=[row.package])


def _listed_fixes(row: Names, parties: Parties) -> list[Fix]:
    return [pin(row.package, row.exist_in), *(upgrade(parties.needer) if "<" in row.exist_in else ())]


def _not_installed(cause: MissingModule | MissingName, parties: Parties, evidence: list[str]) -> Claim:
    snapshot, wanted = parties.snapshot, cause.name
    wants = declared(parties.needer) if parties.needer else {}
    absent = {name: spec for name, spec in wants.items() if name not in snapshot.by_name}
    owner = owner_named(distribution_of(wanted))
    suppliers = distributions_for(wanted) or ([owner.name] if is_published(owner.name) and "." not in wanted else [])
    known = [name for name in suppliers if name not in snapshot.by_name or snapshot.origin == "log"]
    # Never the module's own name: it is often not its distribution's, and could be a stranger's package.
    named = [name for name in absent if name in known or normalise(wanted.rpartition(".")[2]) in name]
    needer, supplier = parties.needer or Package(""), getattr(cause, "supplier", None)
    is_private = needer.index or needer.source or "+" in (needer.version or "")  # Then what it names may be so too.
    stated = [supplier] if supplier and supplier not in snapshot.by_name and not is_private else []
    likely = named or known or stated or list(absent)
    install = tuple(name + absent.get(name, "") for name in likely)
    hint = "" if parties.needer else "; if it is the project's own, put the folder above it on PYTHONPATH"
    hint = f", from {owner.repository}; the package index does not have it" if owner.repository else hint
    fix = Fix(install=install) if likely else Fix(f"install the package that provides {wanted}{hint}")
    severity: Severity | None = None
    mains = {module for package in snapshot.packages if in_stack(package.name) for module in package.modules[:1]}
    in_use = parties.fault.arguments or mains.intersection(parties.fault.breaks)
    is_add_on = isinstance(cause, MissingModule) and cause.is_add_on
    if not (absent or in_use) and (is_add_on or parties.severity != "error"):
        severity = "note"
    message = f"{parties.name(cause.needer)} needs the module {wanted}, which is not installed"
    subjects = [split_requirement(likely[0])[0]] if len(likely) == 1 else [wanted]
    own = [_own_need(fault) for fault in snapshot.faults if fault.certainty == parties.fault.certainty]
    if is_grouped := len(set(own) - {""}) > 2 and _own_need(parties.fault):
        who = "the program needs" if parties.fault.certainty == "certain" else "some of the program's paths need"
        message = f"{who} the modules {some(filter(None, own), 20)}, which are not installed"
    group = message if is_grouped else f"no {wanted}"
    return parties.claim(message, evidence, [fix], group=group, severity=severity, subjects=subjects)


def _own_need(fault: Fault) -> str:
    """The module, if the program's own code imports it and it is not installed."""
    is_own = fault.certainty in ("certain", "possible") and not (fault.provider or fault.needer.package or fault.breaks)
    return fault.cause.name if is_own and isinstance(fault.cause, MissingModule) else ""


@word.register(RefusedImport)
def _refused(cause: RefusedImport, parties: Parties) -> Claim:
    is_called = any(call.function for call in parties.fault.calls[-1:])
    user, evidence = parties.name(cause.needer), [f"{_place(cause, parties)} raises{'' if is_called else ' on import'}"]
    refuses = "refuses to run" if is_called else "refuses to be imported"
    if not (cause.provider and parties.provider):
        is_in_stack = parties.needer and in_stack(parties.needer.name)
        matters = is_in_stack or parties.fault.arguments or len(parties.fault.breaks) > 1
        fixes = upgrade(parties.needer) or [Fix(f"do not import {user} here")]
        fixes += [] if cause.line else [Fix(f"install what {user} was released with; pip check lists broken pins")]
        return parties.claim(f"{user} {refuses} here", evidence, fixes, severity=None if matters else "note")
    wanted = cause.works_with
    fitting = [pin(parties.provider.name, wanted), *upgrade(parties.needer)] if wanted else parties.agreeing_versions()
    fixes = [*parties.unshadow(), *fitting]
    needs = f"; it needs {parties.provider.name}{wanted}" if wanted else ""
    return parties.claim(f"{user} {refuses} with {parties.provider_name}{needs}", evidence, fixes)


@word.register(InvalidSyntax)
def _invalid_syntax(cause: InvalidSyntax, parties: Parties) -> Claim:
    path, package = parties.path(cause.needer), parties.needer
    older = [Fix(install=(f"{package.name}<{package.version}",))] if package and package.version else []
    advice = "use a newer Python" if package else f"correct {path}, or use the Python that it was written for"
    fixes = [*upgrade(package), Fix(f"use Python {cause.last_python}")] if cause.last_python else [*older, Fix(advice)]
    return parties.claim(f"Python refuses {f'{path} of {package}' if package else path}: {cause.reason}", [], fixes)


@word.register(OtherGeneration)
def _other_generation(cause: OtherGeneration, parties: Parties) -> Claim:
    user = parties.name(cause.needer)
    made = "has code generated for" if cause.needer.path.endswith(".py") else "was built for"
    fixes = [*parties.unshadow(), Fix(install=(f"{cause.provider.package}{cause.works_with}",))]
    if cause.works_with.startswith("<"):
        fixes += upgrade(parties.needer) or [Fix(f"make {user} again with the installed {cause.provider.package}")]
    elif (needer := parties.needer) and (provider := parties.provider):
        needs = (need for need in known_needs(needer.name, provider.name) if need.refuses(provider))
        fixes.append(next((fix for need in needs for fix in fixes_for(need, needer, provider)[1:]), SEARCH))
    message = f"{user} {made} {cause.made_for}, but gets {parties.provider_name}"
    # Including pybind11's header is enough to leave its marker, so it counts only in a package that uses NumPy.
    is_aside = parties.fault.deferred and not parties.fault.main_use
    is_idle = is_aside and parties.needer and not _uses(parties.snapshot, parties.needer, parties.provider)
    evidence = [f"{parties.path(cause.needer)} {made} {cause.made_for}"]
    group = f"{cause.provider.package}{cause.works_with[0]}{is_aside}"
    return parties.claim(message, evidence, fixes, rule=cause.rule, group=group, severity="note" if is_idle else None)


def _uses(snapshot: Snapshot, package: Package, other: Package | None) -> bool:
    imported = {name for module in package.modules for name in snapshot.imports.get(module, ())}
    has_requirements = bool(package.requires)
    return not other or not has_requirements or other.name in declared(package) or bool(imported & set(other.modules))
