"""Writes constraints/tables/standard_library.toml: the modules and names that only some versions of CPython have.

Each interpreter really imports every public standard module. Give the first and the newest release of each minor
version, and several builds if you can: a name on which two interpreters of one minor version disagree is left out.
Usage: python tools/standard_library.py PYTHON...
"""

import datetime
import json
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

TABLE = Path(__file__).parent.parent / "constraints/tables/standard_library.toml"
# These act when they are imported, are CPython's own tests and examples, or are left out by distributions.
NEVER_IMPORTED = "antigravity this idlelib turtledemo test tests ensurepip xxlimited xxlimited_35 xxsubtype"
# What these hold depends on the platform or the build. setuptools puts its own distutils in the standard one's place.
UNEVEN = """crypt ctypes curses dbm distutils encodings errno faulthandler fcntl grp hashlib lib2to3 locale mmap nis os
ossaudiodev posix pwd pyexpat readline resource select selectors signal socket spwd sqlite3 ssl stat syslog termios time
tkinter turtle xml.parsers.expat"""
# These look public, but have no documentation and mostly repeat one another's names.
INTERNAL = "genericpath sre_compile sre_constants sre_parse"
# Names of the uneven modules that a version added or removed on every platform.
BY_VERSION = """os.path.isjunction os.path.splitroot os.process_cpu_count ssl.RAND_pseudo_bytes ssl.match_hostname
ssl.wrap_socket time.clock time.monotonic_ns time.perf_counter_ns time.process_time_ns time.time_ns locale.format
locale.getencoding locale.resetlocale sqlite3.enable_shared_cache sqlite3.version sqlite3.version_info
hashlib.file_digest"""
# It runs in each interpreter, so it keeps to the syntax of the oldest. It answers on its last line.
ASK = """
import ast, importlib, json, pkgutil, sys, warnings
warnings.simplefilter("ignore")
never, asked = json.load(sys.stdin)
modules, broken = {}, []

def load(parent, children):
    for child in children:
        if child.startswith("_") or child in never or not child.isidentifier():
            continue
        name = parent + child
        try:
            modules[name] = importlib.import_module(name)
        except Exception:
            broken.append(name)
            continue
        load(name + ".", [each.name for each in pkgutil.iter_modules(getattr(modules[name], "__path__", []))])

def taken_by(module):
    path = getattr(module, "__file__", None) or ""
    nodes = ast.walk(ast.parse(open(path, "rb").read())) if path.endswith(".py") else ()
    return {each.asname or each.name for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names}

def is_own(module, name):
    value = getattr(module, name, None)
    if not callable(value):
        return name[0].isupper() and not hasattr(module, "__all__")
    home = str(getattr(value, "__module__", "")).lstrip("_")
    return (home + ".").startswith(module.__name__ + ".")

def public(module):
    own = (name for name in set(dir(module)) - taken_by(module) if is_own(module, name))
    return [name for name in (*getattr(module, "__all__", ()), *own) if not name.startswith("_")]

def has(dotted):
    module, _, name = dotted.rpartition(".")
    return dotted in modules or dotted in broken or (module in sys.modules and hasattr(sys.modules[module], name))

load("", [*sys.builtin_module_names, *(each.name for each in pkgutil.iter_modules())])
names = asked or [*modules, *(title + "." + name for title, module in modules.items() for name in public(module))]
print()
print(json.dumps({
    "implementation": sys.implementation.name, "version": sys.version_info[:3], "broken": broken,
    "names": [name for name in names if has(name)],
}))
"""


def ask(python, names=()):
    """Which of the names the interpreter has in any way; or without names, those that it offers as public."""
    question = json.dumps([NEVER_IMPORTED.split(), sorted(names)])
    answer = json.loads(
        subprocess.check_output([python, "-I", "-S", "-B", "-c", ASK], input=question, text=True).splitlines()[-1]
    )
    if answer["implementation"] != "cpython":
        sys.exit(f"{python} is not CPython")
    return answer


def bounds_of(name, minors):
    """`minors` holds the names of each interpreter, by minor version. Empty if the version does not decide."""
    module = name.rpartition(".")[0]
    answers = {minor: {name in names for names in builds} for minor, builds in minors.items()}
    with_module = [minor for minor, builds in minors.items() if not module or any(module in each for each in builds)]
    if {True, False} in answers.values() or all(True in answers[minor] for minor in with_module):
        return ""
    having = [minor for minor in minors if True in answers[minor]]
    first, last = min(having), max(having)
    bounds = [f">=3.{first}"] * (first > min(minors))
    bounds += [f"!=3.{minor}.*" for minor in range(first, last) if minor not in having]
    return ",".join(bounds + [f"<3.{last + 1}"] * (last < max(minors)))


def main():
    pythons = sys.argv[1:] or sys.exit(__doc__)
    offered = set(BY_VERSION.split()).union(*(ask(python)["names"] for python in pythons))
    answers = sorted((ask(python, offered) for python in pythons), key=lambda answer: answer["version"])
    minors = defaultdict(list)
    for answer in answers:
        minors[answer["version"][1]].append(set(answer["names"]))
    if skipped := sorted(set(range(min(minors), max(minors))) - set(minors)):
        sys.exit(f"give a Python 3.{skipped[0]} too")
    broken = {name for answer in answers for name in answer["broken"]}
    unsure = tuple(f"{module}." for module in (*UNEVEN.split(), *INTERNAL.split(), *broken))
    rows = defaultdict(list)
    for name in sorted(offered):
        if (name in BY_VERSION.split() or not name.startswith(unsure)) and (bounds := bounds_of(name, minors)):
            rows[bounds].append(name)
    versions = ", ".join(dict.fromkeys(".".join(map(str, answer["version"])) for answer in answers))
    text = f"""# tools/standard_library.py writes this file. Names share one string because a list is slow to parse.
format = 1
dated = {datetime.date.today()}
sources = ["imports on Linux under CPython {versions}"]
"""
    for bounds, names in sorted(rows.items()):
        text += f"\n[[names]]\nexist_in = \"{bounds}\"\nnames = '''\n{textwrap.fill(' '.join(names), 120)}\n'''\n"
    TABLE.write_text(text)


if __name__ == "__main__":
    main()
