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
        "standard_library": os.path.dirname(getattr(os, "__file__", "")),
        "suffixes": EXTENSION_SUFFIXES,
        "built_in": list(sys.builtin_module_names),
        "path": [entry for entry in sys.path if isinstance(entry, str)],
    }


def main() -> None:
    del sys.path[0]  # The working folder.
    import os
    import site

    folders: "list[str]" = []  # noqa: UP037

    def note_folder(folder: str) -> "list[str]":
        folders.append(folder)
        return []

    # site decides which folders apply, as this build would. It lists each one to find the .pth and .start files that
    # it runs, so an empty listing keeps it from running any, whichever of its functions does that in this release.
    path = sys.path[:]
    vars(os).update(listdir=note_folder)
    vars(site).update(execsitecustomize=lambda: None, execusercustomize=lambda: None)
    site.main()
    sys.path[:] = path
    print("\n" + ascii({**describe(), "sites": folders, "user_site": site.USER_SITE}))


if __name__ == "__main__":
    main()
