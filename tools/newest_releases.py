"""Writes constraints/tables/releases.toml anew from the package index. Usage: python tools/newest_releases.py [NAME...]

It keeps the packages that the table has, and adds those that are named.
"""

import datetime
import json
import re
import sys
import urllib.request
from pathlib import Path

import tomllib

TABLE = Path(__file__).parent.parent / "constraints/tables/releases.toml"
HEAD = """format = 1
dated = {today}
sources = ["the files in PyPI's simple API, read by tools/newest_releases.py"]

# The newest series of each package. An upgrade from it is not printed as a command, since there may be none.
[releases]
"""


def newest_series(name):
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    with urllib.request.urlopen(urllib.request.Request(f"https://pypi.org/simple/{name}/", headers=accept)) as page:
        files = json.load(page)["files"]
    names = (file["filename"] for file in files if not file.get("yanked"))
    found = (re.search(r"-(\d+)\.(\d+)(\.\d+)*(\.post\d+)?(-|\.tar|\.zip)", name) for name in names)
    return "{}.{}".format(*max((int(each[1]), int(each[2])) for each in found if each))


def main():
    listed = list(tomllib.loads(TABLE.read_text())["releases"]) if TABLE.exists() else []
    text = HEAD.format(today=datetime.date.today())
    for name in sorted({*listed, *sys.argv[1:]}):
        text += f'"{name}" = "{newest_series(name)}"\n'
    TABLE.write_text(text)


if __name__ == "__main__":
    main()
