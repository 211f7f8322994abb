"""What each package asks of a GPU, from its binaries or else from a log or a table, and which build would fit."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Optional

from envcheck._checks.versions import built_for, pairing_fixes
from envcheck._grouping import grouped
from envcheck._record import Record
from envcheck._report import Claim, Finding, Fix, Severity
from envcheck._rules import Picker, dotted, family_of, gpus, is_release, members, pickers, release, rows
from envcheck._rules.gpus import default_cuda, indexes, labelled_cuda, published_kernels, releases, spans
from envcheck._rules.versions import package_satisfies
from envcheck._snapshot import Gpu, GpuCode, Kernels, Package, Snapshot


class Build(Record):
    name: str
    package: Optional[Package]  # None for a binary that no distribution owns.
    cuda: Optional[str]
    kernels: tuple[Kernels, ...]
    source: str  # Where the kernels are known from.
    from_table: bool = False
    sure: bool = True  # False where the table may describe another build than this one.
    elsewhere: bool = False  # It is for Windows or ARM, or from conda, of which the table lists few.

    def __str__(self) -> str:
        return str(self.package or self.name)

    @property
    def is_rocm(self) -> bool:
        return _is_amd(self.kernels) or bool(self.package and self.package.variant == "rocm")

    @property
    def is_optional(self) -> bool:
        """It has GPU code, but uses the CPU unless told otherwise."""
        return self.name in rows("gpu_libraries", "optional", str)


def builds(snapshot: Snapshot) -> Iterator[Build]:
    """A package's libraries are judged as one, since it may hold several and choose among them."""
    read = grouped((code.package or os.path.basename(code.path), code) for code in snapshot.gpu_code)
    for name, codes in read.items():
        if used := _used(snapshot, name, codes):
            yield _from_files(name, snapshot.by_name.get(name), used)
    for package in snapshot.packages:
        if package.name not in read and (build := _from_words(snapshot, package)):
            yield build


def flavour(code: GpuCode) -> Optional[str]:
    """cuda128 for libbitsandbytes_cuda128.so."""
    match = re.search(r"_((?:cuda|rocm)\d{2,3})\.\w+$", code.path)
    return match[1] if match else None


def wanted_flavour(snapshot: Snapshot, picker: Picker) -> Optional[str]:
    for host in members(snapshot, picker.host):
        if version := host.rocm or snapshot.env.get(picker.override) or host.cuda:
            wanted = ("rocm" if host.rocm else "cuda") + version.replace(".", "")
            package = snapshot.by_name.get(picker.package)
            if snapshot.env.get(picker.override) or not (package and package_satisfies(package, picker.falls_back)):
                return wanted
            shipped = (flavour(code) or "" for code in snapshot.gpu_code if code.package == picker.package)
            same_major = sorted(name for name in shipped if name[:-1] == wanted[:-1])
            return next((name for name in reversed(same_major) if name <= wanted), next(iter(same_major), wanted))
    return None


def _used(snapshot: Snapshot, name: str, codes: list[GpuCode]) -> list[GpuCode]:
    """Without the libraries that a package ships for other platforms than the one that it will run on."""
    for picker in pickers():
        if picker.package == name and any(map(flavour, codes)):
            wanted = wanted_flavour(snapshot, picker)
            return [code for code in codes if wanted and flavour(code) == wanted]
    on_rocm = any(package.variant == "rocm" for package in snapshot.packages)
    other = [code for code in codes if code.kernels and _is_amd(code.kernels) != on_rocm]
    rest = [code for code in codes if code not in other]
    return rest if any(code.kernels for code in rest) else codes


def _is_amd(kernels: Sequence[Kernels]) -> bool:
    return any(target.startswith("gfx") for group in kernels for target in group.targets)


def _from_files(name: str, package: Optional[Package], codes: list[GpuCode]) -> Build:
    counts: Counter[Kernels] = Counter()
    for group in (group for code in codes for group in code.kernels):
        counts[replace(group, count=1)] += group.count
    kernels = tuple(replace(group, count=count) for group, count in counts.most_common())
    cuda = min((code.cuda for code in codes if code.cuda), key=release, default=None)
    if package and package.cuda and release(cuda or package.cuda)[:1] == release(package.cuda)[:1]:
        cuda = package.cuda
    path = max(codes, key=lambda code: sum(group.count for group in code.kernels)).path
    return Build(name, package, cuda, kernels, path.removeprefix(f"{package.folder}{os.sep}") if package else path)


def _from_words(snapshot: Snapshot, package: Package) -> Optional[Build]:
    if package.variant in ("cpu", "xpu"):
        return None
    cuda = package.cuda or labelled_cuda(package)
    if package.gpu_targets:
        return Build(package.name, package, cuda, (Kernels(package.gpu_targets),), f"this build of {package.name}")
    if package.variant == "rocm":
        return Build(package.name, package, None, (), package.name)
    is_x86 = snapshot.cpu.arch in (None, "x86_64")
    from_pypi = snapshot.origin != "machine" and package.installer != "conda" and "+" not in (package.version or "")
    # PyPI's torch for ARM servers has the same CUDA, in those releases in which it has any.
    is_listed = is_x86 or (snapshot.cpu.arch == "aarch64" and snapshot.origin == "lock" and releases(package.name))
    assumed = not cuda and from_pypi and is_listed and snapshot.os.name in (None, "linux")
    cuda = default_cuda(package) if assumed else cuda
    if not cuda:
        return None
    is_conda = package.installer == "conda"  # Each channel has its own list, and adds PTX for later cards.
    kernels = published_kernels(package, cuda, snapshot.os.name) if is_x86 and not is_conda else ()
    # A lock file says where a package comes from; a list of versions in a log does not.
    sure = not (assumed and (snapshot.origin == "log" or not is_release(package.version)))
    elsewhere = is_conda or snapshot.os.name == "windows" or not is_x86
    source = f"the published CUDA {cuda} build of {package}"
    return Build(package.name, package, cuda, kernels, source, from_table=True, sure=sure, elsewhere=elsewhere)


def other_build(snapshot: Snapshot, build: Build, cards: Sequence[Gpu]) -> list[Fix]:
    """The published build nearest to the installed one that suits the driver and every card."""
    if build.package is None or snapshot.cpu.arch not in (None, "x86_64"):
        return []
    installed = release(build.package.version)[:2]
    known = releases(build.name)
    newer = [row for row in reversed(known) if release(row.version) >= installed]
    for row in (*newer, *(row for row in known if row not in newer)):
        for cuda in (row.default, *row.others):
            is_same = release(row.version) == installed and cuda == build.cuda
            kernels = published_kernels(Package(row.package, row.version), cuda, "linux")
            capabilities = (card.capability for card in cards if card.capability)
            runs = kernels and all(gpus.verdict(kernels, each) == "native" for each in capabilities)
            if runs and not is_same and gpus.starts_on(cuda, snapshot.driver, snapshot.os.name) is not False:
                on_pypi = cuda == row.default and snapshot.os.name != "windows"
                return [_switch(snapshot, build.package, row.version, cuda, on_pypi)]
    span = next((row for row in spans(build.name) if gpus.starts_on(row.cuda, snapshot.driver, snapshot.os.name)), None)
    if span and release(span.cuda)[:1] < release(build.cuda)[:1]:
        return [Fix(f"install a CUDA {span.cuda} release", install=(f"{build.name}{span.versions}",))]
    return []


def _switch(snapshot: Snapshot, package: Package, version: str, cuda: str, on_pypi: bool) -> Fix:
    index = next(row for row in indexes() if row.package == family_of(package.name))
    same_release = release(package.version)[:2] == release(version)
    wanted = dotted(release(package.version)) if same_release else f"{version}.*"
    paired = companions(snapshot, Package(index.package, wanted.replace("*", "0")))
    summary = f"install the CUDA {cuda} build of {index.package} {wanted.removesuffix('.*')}"
    url = None if on_pypi else index.url.format(cuda=cuda.replace(".", ""))
    # An installer takes another build of the same version for the one that is asked for.
    return Fix(summary, (f"{index.package}=={wanted}", *paired.values()), uninstall=(package.name, *paired), index=url)


def companions(snapshot: Snapshot, host: Package) -> dict[str, str]:
    """The installed packages that must come from the same place as `host`, each with the release that goes with it."""
    names = (name for index in indexes() if index.package == family_of(host.name) for name in index.companions)
    wanted = {}
    for package in filter(None, map(snapshot.by_name.get, names)):
        version = dotted(release(package.version))
        present = f"{package.name}=={version}" if version and not built_for(package, host) else package.name
        others = (name for fix in pairing_fixes(package, host) for name in fix.install[:1])
        wanted[package.name] = next((name for name in others if name.startswith(package.name)), present)
    return wanted


class GpuBuild(Record):
    """A row of constraints/tables/builds.toml."""

    family: str
    variant: str
    install: str
    symptom: str
    summary: str = ""
    often_on_cpu: bool = False  # Many programs keep it on the CPU on purpose, beside a framework that uses the GPU.
    plugins: str = ""  # A shell pattern for the distributions that add the GPU to a CPU build.


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    """A GPU is required, and a framework was built without support for it."""
    for row in (row for row in rows("builds", "gpu_build", GpuBuild) if row.variant in require):
        wrong = [package for package in members(snapshot, row.family) if package.variant not in (None, row.variant)]
        if not wrong or fnmatch.filter(snapshot.by_name, row.plugins):
            continue
        package = max(wrong, key=lambda package: any(overlap.lost for overlap in package.overlaps))
        overwriter = next((overlap.other for overlap in package.overlaps if overlap.lost), None)
        build = "a CPU-only build" if package.variant == "cpu" else f"a {package.variant} build"
        state = f"{overwriter} overwrote {package} with {build}" if overwriter else f"{package} is {build}"
        others = (each for each in builds(snapshot) if not each.is_optional and each.is_rocm == (row.variant == "rocm"))
        variants = {each.variant for each in snapshot.packages if each.name != overwriter}
        is_alone = not (any(others) or row.variant in variants) or len(members(snapshot, row.family)) > 1
        grade: Severity = "warning" if row.often_on_cpu and not (is_alone or row.family in require) else "error"
        message = f"{'CUDA' if row.variant == 'cuda' else 'ROCm'} is required, but {state}"
        names, fix = tuple(each.name for each in wrong), _fix(snapshot, row, package)
        finding = Finding("cpu-only-build", grade, message, names, symptom=row.symptom, fixes=(fix,))
        yield Claim(finding, package.name, f"files of {package.name}")


def _fix(snapshot: Snapshot, row: GpuBuild, package: Package) -> Fix:
    if package.installer == "archive":
        return Fix(f"download the {row.variant} build of {package}")
    wanted = row.install.format(version=dotted(release(package.version)) or "*").replace("==*", "")
    paired = companions(snapshot, package)
    removed = (*(each.name for each in members(snapshot, row.family)), *paired)
    return Fix(row.summary, install=(wanted, *paired.values()), uninstall=removed)
