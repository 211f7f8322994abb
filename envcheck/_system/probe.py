"""Describes the interpreter that runs it. As a script it runs under -S on any Python from 3.6."""

import sys


def describe() -> "dict[str, object]":
    import os
    from importlib.machinery import EXTENSION_SUFFIXES

    return {
        "version": list(sys.version_info[:3]),
        "implementation": sys.implementation.name,
        "platform": sys.platform,
        "bits": 64 if sys.maxsize > 2**32 else 32,
        "executable": sys.executable,
        "prefix": sys.prefix,
        "base_prefix": sys.base_prefix,
        "standard_library": os.path.dirname(os.__file__),
        "suffixes": EXTENSION_SUFFIXES,
        "built_in": list(sys.builtin_module_names),
        "path": [entry for entry in sys.path if isinstance(entry, str)],
    }


def main() -> None:
    del sys.path[0]  # The working folder.
    import site

    folders: "list[str]" = []  # noqa: UP037

    def note_folder(folder: str, known_paths: object = None, **_: object) -> object:
        folders.append(folder)
        return known_paths

    # site decides which folders apply, as this build would. Their .pth files are read elsewhere, and never run.
    vars(site).update(addsitedir=note_folder, execsitecustomize=lambda: None, execusercustomize=lambda: None)
    site.main()
    print("\n" + ascii({**describe(), "sites": folders, "user_site": site.USER_SITE}))


if __name__ == "__main__":
    main()
