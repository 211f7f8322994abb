"""What would stop a load or an import: one record for each kind of cause, and a `Fault` for what that cause stops.

A new kind is a record here, and a function in `_checks/` that words it.
"""

from typing import Literal, Optional

from envcheck._record import Record
from envcheck._snapshot.codec import Tagged
from envcheck._snapshot.packages import File


class Cause(Tagged, is_family=True):
    """What went wrong, whoever runs into it. Its `kind` is also the id of its finding, unless the check names one."""

    needer: File
    symptom: Optional[str]  # The error that the user would see.


class Call(Record):
    """A line of the traceback that a program would print."""

    file: File
    line: int
    function: str = ""
    is_own: bool = False  # It is the program's, and not a library's.


# Whether every run reaches a failure, only some may, or it lies in a function that nothing was seen to call.
# An unproven one is reached, but is of a name that was only not seen.
Certainty = Literal["certain", "possible", "default", "optional", "uncalled", "unproven"]


class Fault(Record):
    """A cause, and all that it stops."""

    cause: Cause
    entry: Optional[File] = None  # The file that was opened, where the needer is one of its dependencies.
    breaks: tuple[str, ...] = ()  # Top-level modules whose plain import fails.
    submodules: tuple[str, ...] = ()  # Other modules whose import fails.
    arguments: tuple[str, ...] = ()  # The script or binaries that fail.
    deferred: bool = False  # The load succeeds, and the failure comes on use.
    main_use: bool = False  # That use is what the package is for.
    met_by: tuple[str, ...] = ()  # The calls by which a program gets to that use.
    after: Optional[str] = None  # It fails only when this module was imported first.
    calls: tuple[Call, ...] = ()  # How a program gets there, outermost first.
    certainty: Certainty = "certain"
    options: tuple[str, ...] = ()  # Those of the program that decide whether it is reached.
    needs_item: bool = False  # It lies in a loop over data that was not read.

    @property
    def needer(self) -> File:
        return self.cause.needer

    @property
    def provider(self) -> Optional[File]:
        """The file that should have met the need, for the kinds of cause that name one."""
        return getattr(self.cause, "provider", None)


# Python code


class MissingModule(Cause):
    name: str
    provider: Optional[File] = None  # The parent package, if there is one.
    line: Optional[int] = None
    is_add_on: bool = False  # The needer extends that module, so whoever uses it installs the module too.
    supplier: Optional[str] = None  # What the needer's error, or one of its extras, says to install for it.


class MissingName(Cause):
    name: str  # With its module: numpy.float.
    provider: Optional[File] = None  # None for a module of the standard library.
    line: Optional[int] = None
    nearest: Optional[str] = None  # What the program's author meant, if it is a typing mistake.


class MissingAttribute(MissingName):
    """Its name is that of a class and the attribute: DataFrame.append."""


class MissingImport(MissingName):
    """A program reads a submodule as an attribute of its package, and nothing imports it."""


class WrongCall(MissingName):
    """The provider's function of that name does not take the arguments that the needer gives it."""

    keyword: str = ""  # One that it does not know.
    given: str = ""  # An argument, as the needer spells it, that the provider's own validation refuses.


class FailingCall(Cause):
    """A table says that the needer's function of that name fails beside the provider."""

    name: str
    provider: File
    because: str
    install: tuple[str, ...] = ()  # Each is a fix on its own.


class OverwrittenPart(Cause):
    """The name was in the needer's compiled module, whose place the provider's has taken."""

    kind = "overwritten-files"
    name: str
    provider: File


class MissingProgram(Cause):
    name: str
    line: Optional[int] = None


class NotPortable(Cause):
    what: Literal["no-fork", "no-main-guard"]  # The key of its wording.
    line: Optional[int] = None


class InvalidSyntax(Cause):
    reason: str
    line: Optional[int] = None
    last_python: str = ""  # The newest that takes the code, if that is too old and not too new.


class RefusedImport(Cause):
    """A package's own check raises as it is imported."""

    provider: Optional[File] = None  # The package that the check looked at.
    works_with: str = ""  # The versions of the provider that the needer accepts.
    line: Optional[int] = None


class RefusedHardware(Cause):
    """The needer raises or leaves, because of what that framework has told it of the hardware."""

    framework: str  # Or mps.
    line: Optional[int] = None


class OtherGeneration(Cause):
    """The file was compiled or generated for other versions of the provider, as its contents show."""

    rule: str  # numpy-abi or protobuf-gencode
    provider: File
    made_for: str
    works_with: str


# A file that cannot be used at all


class MissingFile(Cause):
    """The needer itself is gone, though its distribution lists it."""

    kind = "missing-files"


class MissingInterpreter(Cause):
    target: str  # Where the needer's links lead.


class CorruptLibrary(Cause):
    reason: str
    is_truncated: bool = False  # The loader maps such a file, and the process then dies of SIGBUS.


class WrongPlatform(Cause, is_family=True):
    """Each side is a name, such as aarch64 or musl, or the suffix of an extension module."""

    built_for: str
    needed: str


class WrongArchitecture(WrongPlatform):
    kind = "wrong-architecture"


class WrongPython(WrongPlatform):
    kind = "wrong-python"


class WrongLibc(WrongPlatform):
    kind = "wrong-libc"


# What glibc's loader refuses


class LinkCause(Cause, is_family=True):
    """A cause about libraries, symbols or symbol versions that a binary asks for by name."""

    wanted: tuple[str, ...]


class MissingLibrary(LinkCause):
    """Any one of the wanted libraries would do."""

    searched: tuple[str, ...] = ()
    provider: Optional[File] = None  # A copy that lies off the search path.
    other_versions: tuple[File, ...] = ()  # The same library under other sonames.


class MissingSymbol(LinkCause):
    provider: Optional[File] = None
    hidden: tuple[File, ...] = ()  # A copy of the provider that comes later on the search path.


class OtherStringAbi(LinkCause):
    """The provider has the first wanted symbol, but compiled with the other std::string of libstdc++."""

    kind = "cxx-abi"
    provider: File
    defined_as: str
    hidden: tuple[File, ...] = ()


class MissingVersion(LinkCause):
    provider: File
    newest: Optional[str] = None  # The provider's highest version of that family.
    hidden: tuple[File, ...] = ()


# What the loaders of Windows and macOS refuse


class AbsentLibrary(LinkCause):
    system: Literal["windows", "macos"]
    searched: tuple[str, ...] = ()
    unproven: bool = False  # The machine or the program that loads the needer may supply it.


class AbsentExport(LinkCause):
    provider: File


class DebugRelease(LinkCause):
    """One side uses MSVC's debug runtime and the other its release runtime, and they share the wanted C++ symbols."""

    provider: File
    needer_build: Literal["debug", "release"]
    unproven: bool = False  # None of the symbols passes a type of the standard library.


class MixedArchitectures(Cause):
    provider: File
    needer_arch: str
    provider_arch: str


# What only `--binary` finds


class OtherProtobuf(Cause):
    """The needer handles libtorch's protobuf messages with another release of protobuf than generated them."""

    kind = "protobuf-library"
    provider: File
    linked: str
    needed: str


class IdlePlugin(Cause):
    """A file of a folder that would not load alone, and that nothing in the folder links to."""

    lacks: str
