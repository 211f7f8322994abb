"""All that one check looked at, which is the fingerprint of its verdict."""

from dataclasses import dataclass, field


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
