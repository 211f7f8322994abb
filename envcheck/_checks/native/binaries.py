"""Faults that only `--binary` finds: those of Windows and macOS files, and of a folder's plug-ins."""

import os
from typing import Optional

from envcheck._checks.faults import Parties, word
from envcheck._checks.native.links import supplier_of
from envcheck._formats.cxx_names import readable
from envcheck._report import Claim, Fix, count, some
from envcheck._rules import phrased
from envcheck._snapshot import File, faults


def _name(file: File) -> str:
    """The file's name, and the product that it is a part of."""
    name = os.path.basename(file.path)
    supplier = supplier_of(name.lower())
    return f"{name} ({supplier.name})" if supplier else name


def _worded(key: str, parties: Parties, *fixes: Fix, group: Optional[str] = None, **values: object) -> Claim:
    """The row may also quote the cause's fields. Where it says error, the fault decides how grave it is."""
    cause, file = parties.fault.cause, parties.fault.provider
    needer = {"who": parties.name(cause.needer), "needer": cause.needer.path}
    provider = {"library": _name(file), "provider": file.path} if file else {}
    row = phrased(key, *fixes, **(vars(cause) | needer | provider | values))
    claim = parties.claim(row.message, row.evidence, row.fixes, rule=row.rule, group=group, subjects=row.subjects)
    return claim if row.severity == "error" else claim.changed(severity=row.severity)


@word.register(faults.AbsentLibrary)
def _absent_library(cause: faults.AbsentLibrary, parties: Parties) -> Claim:
    wanted = os.path.basename(cause.wanted[0])
    supplier = supplier_of(wanted.lower())
    fixes, group = [Fix(supplier.fix)] if supplier else [], f"missing {supplier.name if supplier else wanted}"
    state = "is not among its files; the machine that runs it must supply it" if cause.unproven else "is missing"
    names = {"who": os.path.basename(cause.needer.path), "library": _name(File(wanted)), "name": wanted}
    words = {"state": state, "link": cause.wanted[0], "folders": some(cause.searched, 5)}
    claim = _worded(f"absent-on-{cause.system}", parties, *fixes, group=group, **names, **words)
    return claim.changed(severity="warning") if cause.unproven else claim


@word.register(faults.AbsentExport)
def _absent_export(cause: faults.AbsentExport, parties: Parties) -> Claim:
    more = f" and {count(len(cause.wanted) - 1, 'more symbol')}" if len(cause.wanted) > 1 else ""
    group = f"symbols of {os.path.dirname(cause.provider.path)}"
    return _worded("absent-export", parties, group=group, symbols=cause.wanted[0] + more)


@word.register(faults.MixedArchitectures)
def _mixed_architectures(cause: faults.MixedArchitectures, parties: Parties) -> Claim:
    return _worded("mixed-architectures", parties, group=f"{cause.provider_arch} under {cause.needer.path}")


@word.register(faults.DebugRelease)
def _debug_release(cause: faults.DebugRelease, parties: Parties) -> Claim:
    passed = "C++ objects" if cause.unproven else "standard-library types, which the two lay out differently"
    key, group = f"{cause.needer_build}-needer", f"runtime of {cause.needer.path}"
    claim = _worded(key, parties, group=group, passed=passed, symbol=cause.wanted[0][:100])
    return claim.changed(severity="warning") if cause.unproven else claim


@word.register(faults.OtherProtobuf)
def _protobuf_library(cause: faults.OtherProtobuf, parties: Parties) -> Claim:
    return _worded("other-protobuf", parties)


@word.register(faults.IdlePlugin)
def _idle_plugin(cause: faults.IdlePlugin, parties: Parties) -> Claim:
    return _worded("idle-plugin", parties, need=readable(cause.lacks))
