"""Writes constraints/tables/platform_names.toml: what the standard library has on Linux and lacks on Windows.

Give several versions of each, as a name counts only if every Linux has it or lacks its module, and no Windows has it.
A Python for Windows may be a script that starts it under Wine, as tools/platforms.py makes.
Usage: python tools/platform_names.py LINUX_PYTHON... -- WINDOWS_PYTHON...
"""

import datetime
import json
import subprocess
import sys
import textwrap

from standard_library import TABLE, ask

# Windows drops the constants of sockets and errors by its release, and these others depend on the build.
UNEVEN = (
    "socket.",
    "errno.",
    "ssl.",
    "hashlib.",
    "tkinter.",
    "turtle.",
    "sqlite3.",
    "dbm.",
    "encodings.",
    "distutils.",
)
COMPILED = """
import json, os, sys
folders = [each for each in sys.path if os.path.basename(each) in ("lib-dynload", "DLLs")]
files = [name for each in folders for name in os.listdir(each) if name.endswith((".so", ".pyd"))]
print(json.dumps([*sys.builtin_module_names, *(name.partition(".")[0] for name in files)]))
"""


def compiled_in(pythons):
    outputs = (subprocess.check_output([each, "-I", "-c", COMPILED], input=b"") for each in pythons)
    return {name for output in outputs for name in json.loads(output) if "test" not in name and "xx" not in name}


def main():
    if "--" not in sys.argv:
        sys.exit(__doc__)
    linux, windows = sys.argv[1 : sys.argv.index("--")], sys.argv[sys.argv.index("--") + 1 :]
    offered = {"socket.AF_UNIX"}.union(*(ask(python)["names"] for python in linux))
    answers = [ask(python, offered) for python in windows]
    broken = tuple(f"{name}." for answer in answers for name in answer["broken"])
    had = {name for answer in answers for name in answer["names"]}
    # A name that only some versions have may just be missing from those that were asked.
    steady = set.intersection(*(set(ask(python, offered)["names"]) for python in linux))
    lacking = (name for name in steady - had if name.rpartition(".")[0] in had and not name.startswith(broken))
    on_linux, on_windows = compiled_in(linux), compiled_in(windows)
    lists = {
        "lacking_on_windows": (name for name in lacking if name == "socket.AF_UNIX" or not name.startswith(UNEVEN)),
        "compiled_for_unix": on_linux - on_windows,
        "compiled_for_windows": on_windows - on_linux,
    }
    versions = ", ".join(".".join(map(str, answer["version"])) for answer in answers)
    text = f"""# tools/platform_names.py writes this file.
format = 1
dated = {datetime.date.today()}
sources = ["imports under CPython {versions} for Windows, run by Wine, and under the same series on Linux"]

[names]
"""
    text += "".join(
        f"{key} = '''\n{textwrap.fill(' '.join(sorted(names)), 120)}\n'''\n" for key, names in lists.items()
    )
    TABLE.with_name("platform_names.toml").write_text(text)


if __name__ == "__main__":
    main()
