"""Whether a GPU can be used at all: what keeps a framework from it, and what that framework would tell a program."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Optional, Union

from envcheck._checks.gpu.builds import builds
from envcheck._checks.gpu.cards import amd_cards, label, lists_all_cards, nvidia_cards, severity, visible_cards
from envcheck._report import Claim, Finding, Fix, Skipped, count, some
from envcheck._rules import VISIBLE, members, phrased, release, rows, sources, starts_on
from envcheck._snapshot import Gpu, Snapshot

_GIVE_GPUS = "start the container with its GPUs: docker run --gpus all, or a limit of nvidia.com/gpu in Kubernetes"


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Union[Claim, Skipped]]:
    if "rocm" in require:
        yield from _no_amd_card(snapshot)
    cards = nvidia_cards(snapshot)
    if finding := _broken_driver(snapshot, require):
        # Without a requirement, it matters only where a card is lost to something that would use it.
        if "cuda" in require or snapshot.origin == "log" or (snapshot.gpu != () and any(builds(snapshot))):
            yield Claim(finding)
    elif "cuda" not in require:
        return
    elif cards:
        yield from [] if visible_cards(snapshot) else [Claim(_hidden(snapshot))]
    elif snapshot.gpu is not None or snapshot.driver.problem:
        yield Claim(_no_card(snapshot))
    elif snapshot.origin != "log":
        yield _unverified(snapshot, "CUDA")


def _unverified(snapshot: Snapshot, platform: str) -> Skipped:
    reasons = (each.why for each in snapshot.skipped if each.what == "gpu")
    return Skipped(platform, next(reasons, "no GPU is described; give a --target with one"), required=True)


def _no_card(snapshot: Snapshot) -> Finding:
    fixes = [Fix(_GIVE_GPUS)] if snapshot.os.container and not snapshot.target else []
    if not (problem := snapshot.driver.problem):
        return phrased("no-card-in-target" if snapshot.target else "no-card", *fixes, target=snapshot.target)
    fixes.append(Fix("install the NVIDIA driver on Windows" if snapshot.os.wsl else "install the NVIDIA driver"))
    return phrased("no-driver" if problem == "absent" else "no-libcuda", *fixes, version=str(snapshot.driver.version))


def _hidden(snapshot: Snapshot) -> Finding:
    cards, value = nvidia_cards(snapshot), snapshot.env.get(VISIBLE)
    there = f"{'is' if len(cards) == 1 else 'are'} {count(len(cards), 'card')}"
    if value is None or all(card.mig == () for card in cards):
        return phrased("no-instance", cards=some(map(label, cards)), there=there)
    hidden = "every GPU" if len(cards) > 1 else f"the {label(cards[0])}"
    return phrased("cards-hidden", Fix(env={VISIBLE: ""}), value=repr(value), hidden=hidden, there=there)


def _no_amd_card(snapshot: Snapshot) -> Iterator[Union[Claim, Skipped]]:
    if snapshot.gpu is None:
        yield from [] if snapshot.origin == "log" else [_unverified(snapshot, "ROCm")]
    elif snapshot.os.wsl and not snapshot.target and not any(card.gfx for card in snapshot.gpu):
        yield Skipped("ROCm", "WSL has no /dev/kfd, so its AMD cards cannot be listed", required=True)
    elif not any(card.gfx for card in snapshot.gpu):
        yield Claim(phrased("no-amd-card"))
    elif not amd_cards(snapshot):
        names = [name for name in snapshot.env if name.endswith("_VISIBLE_DEVICES")]
        finding = phrased("amd-cards-hidden", Fix(env=dict.fromkeys(names, "")), names=some(names))
        yield Claim(replace(finding, subjects=(*names, "gpu")))


def _broken_driver(snapshot: Snapshot, require: tuple[str, ...]) -> Optional[Finding]:
    driver = snapshot.driver
    refused, doubted = rows("gpus", "no_forward_compatibility", str)
    consumer = [card for card in visible_cards(snapshot) if re.search(f"{refused}|{doubted}", card.name or "", re.I)]
    grade = severity(require)
    fixes = _off_the_path(snapshot)
    if driver.problem == "stub":
        finding = phrased("driver-stub", *fixes)
    elif driver.problem == "mismatch":
        module = f"the loaded kernel module{f' ({driver.version})' if driver.version else ''}"
        libraries = driver.library_version and f"libcuda {driver.library_version}"
        fixes = fixes or [Fix("reboot, or reload the nvidia kernel modules, to finish the driver's upgrade")]
        finding = phrased("driver-mismatch", *fixes, libraries=libraries, module=module)
    elif driver.version and release(driver.library_version) > release(driver.version) and consumer:
        card = label(consumer[0])
        grade = grade if re.search(refused, card, re.I) else "warning"
        finding = phrased("driver-forward", *fixes, card=card, library=driver.library_version, module=driver.version)
    elif driver.problem == "no-access":
        fix = Fix(_GIVE_GPUS if snapshot.os.container else "give this user access to /dev/nvidia*")
        finding = phrased("driver-no-access", fix)
    elif driver.problem and driver.problem != "absent" and (driver.problem != "unmounted" or snapshot.gpu):
        finding = phrased(f"driver-{driver.problem}")
    else:
        return None
    finding = replace(finding, severity=grade)
    if finding.rule == "driver-mismatch" and driver.library:
        where = f"libcuda.so.1 is {driver.library.path}, from {driver.library.via}"
        return replace(finding, subjects=("driver", "libcuda.so.1"), evidence=(where,), sources=sources("cuda")[:1])
    return finding


def _off_the_path(snapshot: Snapshot) -> list[Fix]:
    """Where libcuda is a toolkit's copy, in front of the driver's own."""
    library = snapshot.driver.library
    folder = os.path.dirname(library.path) if library else ""
    name = os.path.basename(folder)
    if not library or not {"stubs", "compat"} & set(folder.split(os.sep)):
        return []
    # The path holds the folder under a name such as /usr/local/cuda, and the library's links are resolved.
    entries = snapshot.env.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    kept = [entry for entry in entries if not {"stubs", "compat"} & set(entry.split(os.sep))]
    if library.via == "LD_LIBRARY_PATH" and kept != entries:
        return [Fix(f"take the {name} folder off LD_LIBRARY_PATH", env={"LD_LIBRARY_PATH": os.pathsep.join(kept)})]
    return [Fix(f"remove the link or the entry in /etc/ld.so.conf.d that leads to {folder}, and run ldconfig")]


def offer(snapshot: Snapshot, framework: str) -> dict[str, Union[bool, int, str]]:
    """`is_idle` says that there is a card which the framework cannot use."""
    if framework == "mps":
        return {} if snapshot.os.name in (None, "macos") else {"available": False}
    packages = members(snapshot, framework)
    # A Mac's GPU and Intel's are not listed among the cards.
    if not is_known(snapshot) or len(packages) != 1 or (snapshot.os.name == "macos" and framework != "torch"):
        return {}
    (package,) = packages
    facts: dict[str, Union[bool, int, str]] = {"package": package.name, "build": package.variant or ""}
    cards = cards_for(snapshot, framework)
    is_broken = any(isinstance(each, Claim) for each in check(snapshot, (platform_of(snapshot, framework),)))
    is_too_old = starts_on(package.cuda or "", snapshot.driver, snapshot.os.name) is False
    if is_broken or is_too_old or package.variant in ("cpu", "xpu"):
        # torch counts the cards through NVML, which may see those that CUDA does not.
        counted = {} if cards and package.variant == "cuda" else {"count": 0}
        return {**facts, **counted, "available": False, "is_idle": bool(cards)}
    if not cards or not package.variant:
        return facts
    facts["available"] = True
    card, is_exact = cards[0], lists_all_cards(snapshot) and not any(each.mig for each in cards)
    if is_exact:
        facts["count"] = len(cards)
    if card.capability and all(each.capability == card.capability for each in cards):
        facts["major"], facts["minor"] = release(card.capability)
    if is_exact and card.name and all(each.name == card.name for each in cards):
        facts["name"] = card.name
    if lists_all_cards(snapshot) and card.memory and all(each.memory == card.memory for each in cards):
        facts["total_memory"] = card.memory
    return facts


def is_known(snapshot: Snapshot) -> bool:
    """Nothing is known of the hardware of an image or a lock file with no target."""
    return snapshot.gpu is not None or bool(snapshot.driver.problem or snapshot.driver.version)


def platform_of(snapshot: Snapshot, framework: str) -> str:
    return "rocm" if any(each.variant == "rocm" for each in members(snapshot, framework)) else "cuda"


def cards_for(snapshot: Snapshot, framework: str) -> list[Gpu]:
    return amd_cards(snapshot) if platform_of(snapshot, framework) == "rocm" else visible_cards(snapshot)
