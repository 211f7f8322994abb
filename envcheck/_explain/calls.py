"""Reads a call that a function refuses, and an attribute that an object lacks."""

import re
from dataclasses import replace
from typing import Optional

from envcheck._checks.faults import pin
from envcheck._explain.matches import Frame, LogMatch
from envcheck._explain.reading import Answer, Reading, package
from envcheck._rules import Span, distribution_of, is_published, owner_by, owner_named, phrased, rows, spans_of
from envcheck._snapshot.faults import MissingAttribute, MissingName, WrongCall
from envcheck._sources.logs.search import any_of

_COMPOUND = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]|[a-z]_[a-z]")
_PROGRAM = package(None)


def refused_keyword(match: LogMatch) -> Answer:
    name, frames = match.groups["name"], match.frames
    # A wrapper that binds the arguments with `inspect` names no function, but the line that passes the keyword does.
    calls = (re.search(rf"\b(\w+)\((?:[^()]|\([^()]*\))*\b{name} ?=", frame.code) for frame in reversed(frames))
    if not (callee := match.groups.get("callee") or next((call[1] for call in calls if call), "")):
        return None
    owner, _, method = re.sub(r"\binit$", "__init__", callee).rpartition(".")
    cause = WrongCall(_PROGRAM, None, callee, _PROGRAM, keyword=name)
    is_common = method in rows("logs", "common_methods", str)
    # Before Python 3.10 the message does not name the class, but the failing line may.
    called = [word for frame in frames[-3:] for word in re.findall(r"\b([A-Z]\w*)\(", frame.code)]
    classes = re.escape(owner) if owner else "|".join(called) if is_common else r"\w+"
    scope = rf"(?:(?:{classes})\.){'' if owner else '?'}{method}\(\)"
    span = _only(spans_of(scope, name), match, f"{owner} {name}")
    caller = next((frame for frame in reversed(frames) if "**" not in frame.code), None)
    is_own_call = bool(span and frames and caller is frames[-1] and frames[-1].package == span.package)
    if span and not (is_own_call and span.is_addition and not owner and not is_common):
        return _out_of_span(replace(cause, name=span.scope.removesuffix("()")), span, match, frames)
    span = _only([] if is_common else spans_of(rf"\w+\.{method}\(\)", name), match, name)
    if span and span.is_addition and (not frames or frames[-1].package == span.package):
        return Reading(replace(cause, needer=package(span.package)))
    short = owner if method == "__init__" and owner else method
    # Of a call that spans lines, a traceback shows only the first. `kwargs` holds what the program passed.
    uses = rf"\b{name} ?=|\b{short}\((?:$|.*\*\*(?![\w.]*kw))"
    return _between_packages(cause, match, owner or method, short, uses)


def refused_position(match: LogMatch) -> Answer:
    """Libraries make arguments keyword-only as they mature, and older code still passes them by position."""
    user = match.frames[-1] if match.frames else Frame()
    call = re.search(rf"(?<![\w.])(\w+)(?:\.\w+)*\.{match.groups['name']}(?=\()", user.code)
    if not call or not is_published(provider := distribution_of(call[1])) or provider == user.package:
        return None
    cause = WrongCall(user.file, None, call[0], package(provider), user.line)
    return Reading(cause, "error" if user.package else "warning")


def missing_attribute(match: LogMatch) -> Answer:
    name, kind = match.groups["name"], match.groups["callee"]
    cause = MissingAttribute(_PROGRAM, None, f"{kind}.{name}", _PROGRAM)
    frames = [frame for frame in match.frames if not frame.function.startswith("__getattr")]
    own = spans_of(rf"{kind}\.", name)
    is_telling = _COMPOUND.search(name) and not re.fullmatch(any_of("wrong_objects"), kind)
    inherited = [span for span in spans_of(r"\*\.", name) if is_telling and _may_inherit(kind, span.package, frames)]
    if span := _only(own or inherited, match, f"{kind} {name}"):
        is_inside = bool(frames) and frames[-1].package == span.package
        # A field that ends in an underscore is also absent from an estimator that was never fitted.
        is_stored = span.is_field and span.is_addition and not name.endswith("_")
        if is_stored and own and owner_named(span.package).is_pickled and (is_inside or not frames):
            older = pin(span.package, f"<={span.before}")
            return phrased("pickled-field", older, kind=kind, name=name, provider=span.package)
        if is_inside and span.is_addition and not own:
            return Reading(replace(cause, needer=package(span.package)))
        if not is_inside and (not span.is_addition or ((own or frames) and not name.endswith("_"))):
            return _out_of_span(cause, span, match, frames)
    return _between_packages(cause, match, kind, kind, rf"\.{name}\b")


def _may_inherit(kind: str, name: str, frames: list[Frame]) -> bool:
    """Any class may lack an attribute of a given name, so its own name or the failing frame must show the package."""
    heirs = owner_named(name).heirs
    return bool(heirs and re.fullmatch(heirs, kind)) or name in (frame.package for frame in frames[-1:])


def _only(spans: list[Span], match: LogMatch, names: str) -> Optional[Span]:
    """The span of the package that the traceback shows. Only an unusual name can do without that."""
    shown = _shown_packages(match)
    likely = [span for span in spans if span.package in shown] or (spans if _COMPOUND.search(names) else [])
    return likely[0] if len({(span.package, span.wanted) for span in likely}) == 1 else None


def _shown_packages(match: LogMatch) -> set[Optional[str]]:
    words = (word for frame in match.frames[-3:] for word in re.findall(r"\b(\w+)\.", frame.code))
    return {*(frame.package for frame in match.frames), *map(distribution_of, words)}


def _out_of_span(cause: MissingName, span: Span, match: LogMatch, frames: list[Frame]) -> Reading:
    user = next((each for each in frames[::-1] if each.package != span.package and "**kw" not in each.code), Frame())
    doubt = f"only the names point to {span.package}; this does not hold if {cause.name} comes from other code"
    cause = replace(cause, needer=user.file, line=user.line, provider=package(span.package))
    return Reading(cause, doubt=None if span.package in _shown_packages(match) else doubt)


def _between_packages(cause: MissingName, match: LogMatch, callee: str, short: str, uses: str) -> Answer:
    """An argument or attribute that an installed package spells out itself, and that its counterpart lacks."""
    caller = next((frame for frame in reversed(match.frames[-3:]) if re.search(uses, frame.code)), None)
    if not (caller and caller.package):
        return None
    qualified = re.search(rf"\b(\w+)(?:\.\w+)*\.{short}\(", caller.code)
    # A wrapper or a `__getattr__` of the callee's own package is often the last frame.
    inner = match.frames[-1].package if match.frames[-1] is not caller else None
    provider = owner_by("defines", callee) or inner or (qualified and distribution_of(qualified[1]))
    if provider and provider != caller.package and is_published(provider):
        return Reading(replace(cause, needer=caller.file, line=caller.line, provider=package(provider)))
    if not isinstance(cause, WrongCall):  # Most often the program passed an object of the wrong type.
        return None
    return phrased("unowned-keyword", needer=caller.package, name=cause.keyword, callee=callee)
