"""What stops a program after its imports: an attribute, a call or an outside program."""

from __future__ import annotations

from envcheck._checks.faults import Parties, pin, word
from envcheck._report import Claim, Fix
from envcheck._rules import family_of, phrased, releases_with, split_requirement, system_fixes
from envcheck._snapshot import faults
from envcheck._snapshot.faults import MissingAttribute, MissingName, MissingProgram, WrongCall


def is_own_slip(cause: MissingName, parties: Parties) -> bool:
    """Whether both sides are the program's own files, so that no version is to blame."""
    calls = parties.fault.calls
    return bool(calls and calls[-1].is_own and cause.provider and not (parties.needer or parties.provider))


def _evidence(cause: MissingName | MissingProgram, parties: Parties) -> list[str]:
    """The line that fails, unless it is the program's own, which the finding's location already gives."""
    is_own = any(call.is_own and call.line == cause.line for call in parties.fault.calls[-1:])
    return [] if is_own or not cause.line else [f"{parties.path(cause.needer)}:{cause.line}"]


def typo(cause: MissingName, parties: Parties) -> Claim:
    user, evidence = parties.name(cause.needer), _evidence(cause, parties)
    if isinstance(cause, WrongCall):
        wrong = cause.keyword
        lack = f"passes {wrong}= to {cause.name}, which takes no such keyword" if wrong else _wrong_count(cause)
    else:
        owner, _, wrong = cause.name.rpartition(".")
        lack = f"uses {cause.name}, but {owner} has no {wrong}"
    hint = f"; it looks like a typing mistake for {cause.nearest}" if cause.nearest else ""
    fix = Fix(f"write {cause.nearest} for {wrong}" if cause.nearest else f"correct line {cause.line} of {user}")
    return parties.claim(f"{user} {lack}{hint}", evidence, [fix], rule="program-mistake", blames_provider=False)


def _wrong_count(cause: WrongCall) -> str:
    return f"calls {cause.name} with other arguments than it takes"


@word.register(MissingAttribute)
@word.register(WrongCall)
def _changed(cause: MissingAttribute | WrongCall, parties: Parties) -> Claim:
    if cause.nearest or is_own_slip(cause, parties) or cause.provider is None:
        return typo(cause, parties)
    user, provider = parties.name(cause.needer), parties.provider_name
    span = parties.needer and not parties.provider and releases_with(cause, parties.needer.name, None, True)
    if span and span.is_addition:  # A subclass lacks what its base class has gained.
        kind, name = cause.name.rpartition(".")[::2]
        passes = isinstance(cause, WrongCall) and f"passes {cause.keyword}= to {cause.name}"
        lack = passes or f"expects {name} of {kind}"
        fixes = [pin(span.package, f"<={span.before}"), Fix(f"update the code that defines {cause.name}")]
        return parties.claim(f"{user} {lack}, which was written for an older {span.package}", [], fixes)
    if isinstance(cause, MissingAttribute):
        used, message = cause.name, f"{user} uses {cause.name}, which {provider} does not have"
    elif cause.given:
        used, message = cause.given, f"{user} gives {cause.given}, which {provider} refuses in {cause.name}"
    elif cause.keyword:
        used = f"{cause.keyword}="
        message = f"{user} passes {used} to {cause.name}, and {provider} does not take it"
    else:
        used, message = "that call, perhaps to pass arguments by name,", f"{user} {_wrong_count(cause)} in {provider}"
    fixes = [*parties.unshadow(), *parties.agreeing_versions()]
    place = f"at line {cause.line} of {user}" if cause.line else f"in {user}"
    fixes += [] if parties.needer else [Fix(f"change {used} {place} to suit {parties.name(cause.provider)}")]
    return parties.claim(message, _evidence(cause, parties), fixes[::-1] if getattr(cause, "given", "") else fixes)


@word.register(faults.MissingImport)
def _not_imported(cause: faults.MissingImport, parties: Parties) -> Claim:
    message = f"{parties.name(cause.needer)} uses {cause.name}, but nothing was seen to import it"
    claim = parties.claim(message, [], [Fix(f"add the line: import {cause.name}")], rule="program-mistake")
    return claim.changed(evidence=())


@word.register(faults.FailingCall)
def _failing_call(cause: faults.FailingCall, parties: Parties) -> Claim:
    message = f"{cause.name} of {parties.name(cause.needer)} fails with {parties.name(cause.provider)}"
    # A table names a family, and the fix must name the member that is installed.
    members = {family_of(each.name): each.name for each in (parties.needer, parties.provider) if each}
    fixes = [Fix(install=(members.get(name, name) + wanted,)) for name, wanted in map(split_requirement, cause.install)]
    return parties.claim(message, [cause.because], fixes)


@word.register(MissingProgram)
def _missing_program(cause: MissingProgram, parties: Parties) -> Claim:
    program = f"the program {cause.name}" if cause.name else "a program"  # Windows does not say which.
    message = f"{parties.name(cause.needer)} starts {program}, which is not on PATH"
    anyhow = Fix(f"install {cause.name or 'it'} with the system's package manager, or put its folder on PATH")
    fixes = system_fixes(cause.name, parties.snapshot.os.name) or [anyhow]
    evidence = _evidence(cause, parties)
    return parties.claim(message, evidence, fixes, group=f"no program {cause.name}", subjects=[cause.name])


@word.register(faults.NotPortable)
def _not_portable(cause: faults.NotPortable, parties: Parties) -> Claim:
    finding = phrased(cause.what, who=parties.name(cause.needer))
    return parties.claim(finding.message, [], finding.fixes)
