"""Whether each build runs on each card: as findings, and as the grid at the head of a report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, Optional, Union

from envcheck._checks.gpu.builds import Build, builds, other_build
from envcheck._checks.gpu.cards import amd_cards, label, order_is_guessed, severity, visible_cards
from envcheck._grouping import grouped
from envcheck._report import Claim, Finding, Fix, Severity, Skipped, some
from envcheck._rules import family_of, gpus, is_release, mapping, phrased, pickers, release, satisfies, sources
from envcheck._rules.gpus import VISIBLE, driver_cuda, releases
from envcheck._snapshot import Gpu, Snapshot

Outcome = Literal["native", "JIT", "no code", "driver too old", "PTX too new", "unknown"]


def outcome(snapshot: Snapshot, build: Build, card: Gpu) -> Outcome:
    if card.gfx:
        targets = {target.partition(":")[0] for group in build.kernels for target in group.targets}
        if card.gfx in targets:
            return "native"
        return "no code" if targets and not any(target.endswith("generic") for target in targets) else "unknown"
    code = gpus.verdict(build.kernels, card.capability, build.cuda) if build.kernels and card.capability else None
    if code == "none":
        return "no code"
    if _driver_too_old(snapshot, build) or _cannot_unpack(snapshot, build):
        return "driver too old"
    if code == "jit":
        needed, offered = _ptx_toolkit(build, card), driver_cuda(snapshot.driver)
        return "PTX too new" if needed and offered and release(offered) < release(needed.cuda) else "JIT"
    return "native" if code else "unknown"


def _driver_too_old(snapshot: Snapshot, build: Build) -> bool:
    return gpus.starts_on(build.cuda or "", snapshot.driver, snapshot.os.name) is False


def _cannot_unpack(snapshot: Snapshot, build: Build) -> bool:
    return any(group.is_zstd for group in build.kernels[:1]) and () < release(driver_cuda(snapshot.driver)) < (12, 4)


def _ptx_toolkit(build: Build, card: Gpu) -> Optional[gpus.Toolkit]:
    """The toolkit that wrote most of the PTX that the card would be given."""
    fitting = (group for group in build.kernels if any(gpus.runs_on(t, card.capability or "") for t in group.targets))
    return gpus.toolkit_of(next((group.ptx for group in fitting if group.ptx), None))


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Union[Claim, Skipped]]:
    yield from _beyond_tables(snapshot, require)
    driver = snapshot.driver
    has_driver = snapshot.gpu is None and bool(driver.version or driver.cuda)
    if not (snapshot.gpu or has_driver):
        return
    # A merged finding is worded by its first claim, which should be the framework's.
    found = sorted(builds(snapshot), key=lambda build: not releases(build.name))
    only_optional = all(build.is_optional for build in found)
    for build in found:
        cards, platform = (amd_cards(snapshot), "rocm") if build.is_rocm else (visible_cards(snapshot), "cuda")
        if driver.problem and not build.is_rocm:
            continue  # Nothing runs, and the driver's own finding says why.
        # Beside a framework, it is the framework that a requirement speaks of.
        is_aside = build.is_optional and not (require and only_optional) and build.name not in require
        if (cards or has_driver) and _driver_too_old(snapshot, build):
            yield _old_driver(snapshot, build, cards, "note" if is_aside else severity(require, sure=build.sure))
        elif cards and _cannot_unpack(snapshot, build):
            packed = phrased("compressed-code", build=build, driver=_driver(snapshot))
            yield _claim(build, replace(packed, severity="note" if is_aside else severity(require)))
        by_outcome = grouped((outcome(snapshot, build, card), card) for card in cards)
        is_listed = not build.from_table or (build.package is not None and is_release(build.package.version))
        sure = build.sure and is_listed and not order_is_guessed(snapshot)
        grade: Severity = "note" if is_aside else severity(require, platform, sure)
        if "no code" in by_outcome:
            yield _no_code(snapshot, build, by_outcome["no code"], cards, grade)
        if "PTX too new" in by_outcome:
            yield _new_ptx(snapshot, build, by_outcome["PTX too new"], grade)
        if "JIT" in by_outcome:
            yield _jit(snapshot, build, by_outcome["JIT"], grade)
        if "unknown" in by_outcome and platform in require and snapshot.origin != "log":
            yield _unknown(build, by_outcome["unknown"])


def _beyond_tables(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Skipped]:
    """Without their files, frameworks are known only by the tables, and so only in the releases that those list."""
    judged = {build.name for build in builds(snapshot)} if snapshot.origin != "machine" else snapshot.by_name
    for package in snapshot.packages:
        listed = releases(package.name) or gpus.spans(package.name)
        if package.name in judged or package.variant not in (None, "cuda") or not listed:
            continue
        if not package.version and "cuda" in require:
            yield Skipped(f"{package} on the GPU", "no release is pinned; --resolve finds it", asked=True)
        elif package.version and gpus.is_newer_than_tables(package):
            why = "it is newer than envcheck's tables; --resolve reads its wheel"
            yield Skipped(f"{package} on the GPU", why, asked="cuda" in require)


def _unknown(build: Build, cards: list[Gpu]) -> Skipped:
    what = f"{build} on {some(map(label, cards))}"
    if not all(card.capability or card.gfx for card in cards):
        return Skipped(what, "the card's compute capability is unknown", required=True)
    # Other packages compile their kernels at run time, or leave them to a framework.
    is_framework = build.is_rocm or bool(releases(build.name))
    why = "the architectures of this build are unknown"
    return Skipped(what, why, required=is_framework and not build.elsewhere, asked=is_framework)


def _claim(build: Build, finding: Finding, cause: Optional[str] = None) -> Claim:
    """Add the parties and the sources, which follow from the finding's id."""
    party, cited = "gpu", sources("gpu_releases")[:2] if build.from_table else ()
    if finding.rule == "driver-too-old":
        party, cited = "driver", sources("cuda")[:1]
    finding = replace(finding, subjects=(build.name, party), sources=cited)
    return Claim(finding, build.name if build.package else None, cause, from_table=build.from_table)


def _driver(snapshot: Snapshot) -> str:
    return f"driver {snapshot.driver.version}" if snapshot.driver.version else "the driver"


def _old_driver(snapshot: Snapshot, build: Build, cards: list[Gpu], grade: Severity) -> Claim:
    assert build.cuda
    major, driver, offered = release(build.cuda)[0], _driver(snapshot), driver_cuda(snapshot.driver)
    floor = gpus.driver_floor(build.cuda, snapshot.os.name)
    fixes = other_build(snapshot, build, cards)
    if not floor or all(_can_upgrade(card, release(floor)[0]) for card in cards):
        newer = f"{floor} or newer" if floor else f"one for CUDA {major}"
        fixes.insert(0, Fix(f"upgrade the NVIDIA driver to {newer}"))
    fixes = fixes or [Fix(f"install a build of {build.name} for CUDA {offered or 'of an older version'}")]
    needs = f"{build.cuda}, which needs driver {floor}" if floor else build.cuda
    words = {"build": build, "driver": driver, "cuda": major if major > 10 else build.cuda, "offered": offered}
    finding = phrased("old-driver", *fixes, **words, needs=needs)
    return _claim(build, replace(finding, severity=grade), f"{driver} for CUDA {major}")


def _can_upgrade(card: Gpu, branch: int) -> bool:
    retired = mapping("cuda", "retired", int)
    return branch <= next((last for cards, last in retired.items() if satisfies(card.capability, cards)), branch)


def _no_code(snapshot: Snapshot, build: Build, failing: list[Gpu], cards: list[Gpu], grade: Severity) -> Claim:
    fixes = _recompiled(snapshot, build, cards)
    working = [card.uuid for card in cards if card not in failing]
    if working and all(working):
        fixes.append(Fix("use the other cards only", env={VISIBLE: ",".join(filter(None, working))}))
    elif working:
        fixes.append(Fix(f"leave {some(map(label, failing))} out of {VISIBLE}"))
    words = {**_words(build, failing), "ambiguous": VISIBLE if order_is_guessed(snapshot) else None}
    finding = phrased("no-rocm-code" if build.is_rocm else "no-cuda-code", *fixes, **words)
    return _claim(build, replace(finding, severity=grade), f"code for {sorted(map(label, failing))}")


def _words(build: Build, cards: list[Gpu]) -> dict[str, object]:
    """For the findings about a build that has no native code for these cards."""
    main, total = build.kernels[0], sum(group.count for group in build.kernels)
    share = f" ({main.count} of {total} containers of kernels)" if main.count < total else ""
    has = f"{build.source} is compiled for {', '.join(main.targets)}{share}"
    return {"build": build, "cards": some(map(label, cards)), "has": has}


def _recompiled(snapshot: Snapshot, build: Build, cards: Sequence[Gpu]) -> list[Fix]:
    if build.is_rocm:
        targets = ";".join(dict.fromkeys(card.gfx for card in cards if card.gfx))
        return [Fix(f"install or compile a build of {build.name} for {targets}")]
    if fixes := other_build(snapshot, build, cards):
        return fixes
    capabilities = sorted({card.capability for card in cards if card.capability}, key=release)
    for index in gpus.indexes():
        host = next((other for other in builds(snapshot) if family_of(other.name) == index.package), None)
        if host and build.name in index.companions and (fixes := other_build(snapshot, host, cards)):
            return fixes
        if host and _extends(snapshot, build, index.package):
            env = {index.rebuild_with: ";".join(capabilities)}
            return [Fix(f"compile {build.name} again from its source", env=env)]
    return [Fix(f"install or compile a build of {build.name} for compute capability {some(capabilities, 8)}")]


def _extends(snapshot: Snapshot, build: Build, framework: str) -> bool:
    """Whether it is likely to be compiled through the framework's own build tools."""
    if build.package is None or any(picker.package == build.name for picker in pickers()):
        return False
    imported = (name for module in build.package.modules for name in snapshot.imports.get(module, ()))
    return framework in imported or any(re.match(rf"{framework}(?![\w-])", line) for line in build.package.requires)


def _new_ptx(snapshot: Snapshot, build: Build, cards: list[Gpu], grade: Severity) -> Claim:
    toolkit = _ptx_toolkit(build, cards[0])
    assert toolkit
    fixes = (Fix(f"upgrade the NVIDIA driver to {toolkit.branch} or newer"), *_recompiled(snapshot, build, cards))
    words = {**_words(build, cards), "driver": _driver(snapshot), "most": driver_cuda(snapshot.driver)}
    finding = phrased("new-ptx", *fixes, **words, ptx=toolkit.ptx, cuda=toolkit.cuda)
    return _claim(build, replace(finding, severity=grade))


def _jit(snapshot: Snapshot, build: Build, cards: list[Gpu], grade: Severity) -> Claim:
    is_off = snapshot.env.get("CUDA_DISABLE_PTX_JIT") == "1"
    fixes = [Fix(env={"CUDA_DISABLE_PTX_JIT": ""})] * is_off + _recompiled(snapshot, build, cards)
    finding = phrased("jit-forbidden" if is_off else "jit", *fixes, **_words(build, cards))
    return _claim(build, replace(finding, severity=grade) if is_off else finding)


def gpu_grid(snapshot: Snapshot) -> tuple[tuple[str, ...], ...]:
    """Rows of cells, the heading first."""
    nvidia = [] if snapshot.driver.problem else visible_cards(snapshot)
    cards = {label(card): card for card in (*nvidia, *amd_cards(snapshot))}
    if not cards:
        return ()
    rows = []
    for build in builds(snapshot):
        cells = [outcome(snapshot, build, card) if bool(card.gfx) == build.is_rocm else "-" for card in cards.values()]
        if set(cells) - {"-", "unknown"}:
            rows.append((str(build), *cells))
    return (("GPU code", *cards), *rows) if rows else ()
