"""assert_ok(). For an unchanged environment it reads two small files, and imports nothing that Python has not."""

import os
import sys

from envcheck._cache.fingerprint import own_arguments, own_environ
from envcheck._cache.verdict import Verdicts
from envcheck._errors import EnvcheckWarning, InputError
from envcheck._incompatible import IncompatibleEnvironmentError
from envcheck._version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Optional

    from envcheck._report import Report

    _Caller = Optional[tuple[str, int, str, str, tuple[tuple[str, int], ...]]]


def guard(arguments: "dict[str, object]") -> None:
    mode = os.environ.get("ENVCHECK", "").strip().lower()
    if mode == "off":
        return
    try:
        plain = {name: _plain(value) for name, value in arguments.items()}
        warning, failure = _decide(plain, _caller(plain))
    except Exception as error:
        if isinstance(error, InputError) and mode != "warn" and not _is_own(error):
            raise
        from envcheck._secrets import masked

        warning, failure = masked(f"envcheck could not check this environment: {type(error).__name__}: {error}"), None
    if failure and mode != "warn":
        raise IncompatibleEnvironmentError(failure)
    if warning:
        import warnings

        warnings.warn(warning, EnvcheckWarning, stacklevel=3)


def _caller(arguments: "dict[str, object]") -> "_Caller":
    """The line that called assert_ok(), unless the arguments say what to judge."""
    if any(arguments[name] for name in ("script", "module", "python", "only")):
        return None
    frame = sys._getframe(3)
    path, names = frame.f_code.co_filename, frame.f_globals
    if path != names.get("__file__"):  # Code from a prompt, a notebook's cell or exec.
        return None
    outer, each = [], frame.f_back
    while each:
        outer += [(each.f_code.co_filename, each.f_lineno)] if each.f_code.co_filename != path else []
        each = each.f_back
    name, package = str(names.get("__name__")), str(names.get("__package__") or "")
    return os.path.abspath(path), frame.f_lineno, name, package, tuple(outer)


def _plain(value: object) -> object:
    """An iterator can be read only once, and its repr would not tell what it held."""
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, (str, bytes)) else value


def _is_own(error: InputError) -> bool:
    from envcheck._rules.tables import CONSTRAINTS

    return CONSTRAINTS in str(error)


def _decide(arguments: "dict[str, object]", caller: "_Caller") -> "tuple[str, Report | None]":
    """The text to warn with, and the report if it is one to raise."""
    if not arguments["cache"]:
        return _check(arguments, caller, None)
    verdicts = Verdicts(_key(arguments) + repr(caller), {**own_environ(), **own_arguments()})
    earlier = verdicts.read()
    if earlier and not earlier[1]:
        return earlier[0], None
    with verdicts.lock as has_waited:
        # A failure is raised only if it was worked out during this call, though perhaps by another rank.
        latest = verdicts.read()
        if latest and latest != earlier:
            return latest[0], _report_from(latest[1]) if latest[1] else None
        if not has_waited:
            return _check(arguments, caller, verdicts)
    # The first rank had other variables. It has left its facts in the cache, so the rest need not take turns.
    return _check(arguments, caller, verdicts)


def _key(arguments: "dict[str, object]") -> str:
    machine = os.uname() if hasattr(os, "uname") else os.environ.get("COMPUTERNAME")
    # The working folder matters only to relative paths.
    is_relative = not all(map(os.path.isabs, sys.path)) or any(v for v in arguments.values() if v is not True)
    folder = os.getcwd() if is_relative else ""
    return repr((__version__, __file__, machine, sys.executable, sys.path, folder, arguments))


def _check(
    arguments: "dict[str, object]", caller: "_Caller", verdicts: "Verdicts | None"
) -> "tuple[str, Report | None]":
    import json

    from envcheck import _pipeline
    from envcheck._pipeline.confirm import last_look
    from envcheck._pipeline.live import watched_system
    from envcheck._request import Caller, Request
    from envcheck._secrets import without_secrets
    from envcheck._snapshot.codec import encode

    request = Request.of({**arguments, "stack_only": True, "caller": caller and Caller(*caller)})
    system = watched_system(request)
    facts = _pipeline.snapshots(request, system)
    report = _pipeline.judge(facts, request)
    if report.errors and not (request.python or request.snapshot or request.locks or request.image):
        report = last_look(report, facts[0])
    warning = str(report) if report.warnings or not report.ok else ""
    failure = report if report.exit_status == 1 else None
    if verdicts and system.cacheable:
        unique = os.urandom(8).hex()  # Tells the waiting ranks that this failure is a new one.
        stored = json.dumps(without_secrets(encode(failure))) if failure else ""
        verdicts.write(system.watched, (warning, stored, unique))
    return warning, failure


def _report_from(text: str) -> "Report":
    import json

    from envcheck._report import Report
    from envcheck._snapshot.codec import decode

    return decode(Report, json.loads(text), "the cache")
