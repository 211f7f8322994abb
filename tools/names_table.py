"""Prints the generated part of constraints/tables/names.toml: names that NumPy has in some releases only.

It installs each NumPy with uv and asks it. Usage: python tools/names_table.py PYTHON... (3.9 and 3.12)
"""

import json
import subprocess
import sys
import textwrap

NUMPY = {"3.9": "1.19 1.20 1.21 1.22 1.23 1.24 1.25 1.26 2.0", "3.12": "2.1 2.2 2.3 2.4 2.5"}
# Names that __getattr__ serves are not in dir().
EXTRA = "bool int float complex object str long unicode"
ASK = """
import json, sys, warnings
warnings.simplefilter("ignore")
import numpy
def has(name):
    try:
        return not isinstance(getattr(numpy, name), type(sys))
    except (AttributeError, RuntimeError):
        return False
print(json.dumps([name for name in {*sys.argv[1:], *dir(numpy)} if name[0] != "_" and has(name)]))
"""


def names_in(commands):
    def ask(command, names):
        return set(json.loads(subprocess.check_output([*command, "-c", ASK, *names])))

    everything = set(EXTRA.split()).union(*(ask(command, ()) for command in commands.values()))
    return {version: ask(command, everything) for version, command in commands.items()}


def print_rows(releases):
    versions, rows = list(releases), {}
    for name in sorted(set().union(*releases.values())):
        has = [index for index, version in enumerate(versions) if name in releases[version]]
        bounds = [f">={versions[has[0]]}"] if has[0] else []
        bounds += [f"!={versions[index]}.*" for index in range(has[0], has[-1]) if index not in has]
        bounds += [f"<{versions[has[-1] + 1]}"] if has[-1] + 1 < len(versions) else []
        if bounds:
            rows.setdefault(",".join(bounds), []).append(name)
    for bounds, names in rows.items():
        listed = textwrap.fill(json.dumps(names)[1:-1], 118, initial_indent="  ", subsequent_indent="  ")
        print(f'\n[[names]]\nmodule = "numpy"\npackage = "numpy"\nexist_in = "{bounds}"\nnames = [\n{listed},\n]')


def main():
    version_of = "import sys; print('%d.%d' % sys.version_info[:2])"
    pythons = {subprocess.check_output([path, "-c", version_of], text=True).strip(): [path] for path in sys.argv[1:]}
    uv = ["uv", "run", "--quiet", "--no-project", "--isolated"]
    numpys = {
        release: [*uv, "--python", pythons[python][0], "--with", f"numpy=={release}.*", "python"]
        for python, releases in NUMPY.items()
        for release in releases.split()
    }
    print_rows(names_in(numpys))


if __name__ == "__main__":
    main()
