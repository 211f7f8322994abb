"""The facts: frozen, typed, to and from JSON."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Optional

from envcheck._errors import InputError
from envcheck._formats.text import read_text
from envcheck._secrets import without_secrets
from envcheck._snapshot import codec
from envcheck._snapshot.codec import decode, field_kinds, suggestion
from envcheck._snapshot.faults import Call, Cause, Fault, MissingAttribute, MissingModule, MissingName, WrongCall
from envcheck._snapshot.gpu import Driver, DriverProblem, Gpu, GpuCode, Kernels, LateLibrary
from envcheck._snapshot.machine import Cpu, ImageFacts, Memory, Os, Python, Toolchain
from envcheck._snapshot.migration import from_format_1
from envcheck._snapshot.models import Convolution, Damage, Model, Obstacle, WeightFile
from envcheck._snapshot.packages import File, Library, Location, Overlap, Package, normalise
from envcheck._snapshot.projects import Coverage, Crate, Demand, Libtorch, Project, Protobuf, meets
from envcheck._version import __version__

FORMAT = 2


@dataclass(frozen=True)
class Skipped:
    """Something that was not checked.

    If it was `required`, the report is not ok. If the caller `asked` for it, the report can be ok. The last line of
    the report names both kinds.
    """

    what: str
    why: str
    required: bool = False
    asked: bool = False

    def __str__(self) -> str:
        return f"{'could not verify' if self.required else 'not checked'}: {self.what} ({self.why})"


@dataclass(frozen=True, repr=False)
class Snapshot:
    """What is known of an environment. Only its JSON form is public."""

    origin: Literal["machine", "lock", "log"] = "machine"
    all_packages: bool = True  # False where an unlisted package is unknown, not absent.
    host: Optional[str] = None
    target: Optional[str] = None  # The machine whose facts replaced the original ones.
    python: Python = field(default_factory=Python)
    os: Os = field(default_factory=Os)
    cpu: Cpu = field(default_factory=Cpu)
    memory: Memory = field(default_factory=Memory)
    toolchain: Toolchain = field(default_factory=Toolchain)
    driver: Driver = field(default_factory=Driver)
    gpu: Optional[tuple[Gpu, ...]] = None
    env: dict[str, str] = field(default_factory=dict)  # Only the variables that a check or rule reads.
    packages: tuple[Package, ...] = ()
    locked: tuple[Package, ...] = ()  # Those that are not installed, and that the project's lock ties to an index.
    # Each top-level module, and the script, with every top-level module that it cannot be imported without.
    imports: dict[str, tuple[str, ...]] = field(default_factory=dict)
    libraries: tuple[Library, ...] = ()
    gpu_code: tuple[GpuCode, ...] = ()
    faults: tuple[Fault, ...] = ()
    script: Optional[str] = None  # The program, as the caller named it.
    coverage: Optional[Coverage] = None
    binaries: tuple[str, ...] = ()
    models: tuple[Model, ...] = ()
    image: Optional[ImageFacts] = None
    project: Optional[Project] = None
    skipped: tuple[Skipped, ...] = ()
    # Where an import stops for want of NVIDIA's driver, or the program asks about the hardware: the facts as they would
    # be on a machine that has the driver, and whose cards are not known.
    with_driver: Optional["Snapshot"] = None

    @cached_property
    def by_name(self) -> dict[str, Package]:
        return {package.name: package for package in self.packages}

    def to_json(self) -> str:
        facts = without_secrets(codec.encode(self))
        return json.dumps({"snapshot": FORMAT, "envcheck": __version__, **facts}, indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str, where: str = "the snapshot") -> "Snapshot":
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where} is not valid JSON: {error}") from None
        if not isinstance(data, dict) or type(data.get("snapshot")) is not int:
            raise InputError(f"{where} is not a snapshot; make one with: envcheck snapshot")
        if (version := data.pop("snapshot")) not in (1, FORMAT):
            raise InputError(f"{where} has snapshot format {version}, not {FORMAT}; upgrade envcheck-ml")
        writer = data.pop("envcheck", __version__)
        try:
            return codec.decode(cls, from_format_1(data) if version == 1 else data, where)
        except InputError as error:
            hint = f" (envcheck {writer!s:.20} wrote it; upgrade envcheck-ml)" if writer != __version__ else ""
            raise InputError(f"{error}{hint}") from None


def load_snapshot(path: str) -> Snapshot:
    return Snapshot.from_json(read_text(path), path)
