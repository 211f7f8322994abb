"""Checks that each release range which a fix in constraints/ names has a release on the index. Needs uv."""

import os
import sys
from pathlib import Path

import tomllib

from envcheck._resolve.settings import uv_settings
from envcheck._resolve.uv import Unresolved, Uv

CONSTRAINTS = Path(__file__).parent.parent / "constraints"
PYTHONS = ("3.11", "3.8", "3.13")


def requirements(node, key=""):
    if isinstance(node, dict):
        if "right" in node and "fix" in node:  # That project is not on the index, and its fix says so.
            return
        for low, high in (("package", "works_in"), ("package", "exist_in"), ("other", "needs")):
            if isinstance(node.get(low), str) and node.get(high) and node[low] != "python":
                yield node[low] + node[high]
        for name, value in node.items():
            yield from requirements(value, name)
    elif isinstance(node, list):
        for item in node:
            yield from requirements(item, key)
    elif key in ("install", "right", "published") and "{" not in node:
        yield node


def exists(requirement):
    for python in PYTHONS:
        try:
            return bool(Uv([f"--python-version={python}"], uv_settings(os.getcwd())).pins([requirement], "--no-deps"))
        except Unresolved as error:
            if "no usable wheels" in str(error):
                return True
    return False


def main():
    named = {
        text: path for path in CONSTRAINTS.glob("*/*.toml") for text in requirements(tomllib.loads(path.read_text()))
    }
    absent = [text for text in sorted(named) if not exists(text)]
    for text in absent:
        print(f"{named[text].relative_to(CONSTRAINTS)}: no release is {text}")
    print(f"{len(named) - len(absent)} of {len(named)} ranges have a release")
    return bool(absent)


if __name__ == "__main__":
    sys.exit(main())
