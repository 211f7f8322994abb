"""The bases of envcheck's records."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**settings):
        """Only type checkers read it, and `typing` has it only from Python 3.11 on."""
        return lambda cls: cls


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Record:
    """Each subclass is a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or f"{cls.__name__}()"  # To make one from the signature would slow each start.
        dataclass(frozen=True)(cls)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Entity:
    """Each subclass is a dataclass that can change, and so equals only itself."""

    def __init_subclass__(cls) -> None:
        dataclass(eq=False)(cls)
