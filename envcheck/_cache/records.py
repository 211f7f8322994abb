"""What one check leaves for the cache: all that it looked at, and the facts that it worked out of single files."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Watched:
    """The state in which the check found each thing. A cached result holds while all of them are still so."""

    stamps: dict[str, str] = field(default_factory=dict)  # By path.
    contents: dict[str, str] = field(default_factory=dict)  # Of kernel files, whose stamps never change.
    variables: dict[str, str] = field(default_factory=dict)  # Checksums, as a value may be a secret.
    # Programs write to some folders on sys.path. In those, only the entries that have an imported name are compared.
    busy_folders: list[str] = field(default_factory=list)
    loaded_modules: set[str] = field(default_factory=set)  # The program has them, though no file supplies them.
    imported_names: set[str] = field(default_factory=set)


@dataclass
class Memos:
    """A memo is a file's stamp and a fact about that file, under a key of the fact's topic and the file's path."""

    used: dict[str, Any] = field(default_factory=dict)  # By this check.
    stored: dict[str, Any] = field(default_factory=dict)  # By earlier checks.
    code_key: str = ""  # It changes with envcheck itself, and is empty where nothing is to be kept.
