"""Writes constraints/tables/releases.toml anew from the package index. Usage: python tools/release_dates.py [NAME...]

It keeps the packages that the table has, and adds those that are named.
"""

import datetime
import json
import re
import sys
import textwrap
import urllib.request
from pathlib import Path

import tomllib

TABLE = Path(__file__).parent.parent / "constraints/tables/releases.toml"
SINCE = "2020-01"
HEAD = """format = 1
dated = {today}
sources = ["upload times in PyPI's simple API, read by tools/release_dates.py"]

# The month in which each series of a package began. Of two packages that disagree, it tells which is the older.
# Words such as 2.1:2024-08, in the order of their versions.
[releases]
"""


def series_of(name):
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    with urllib.request.urlopen(urllib.request.Request(f"https://pypi.org/simple/{name}/", headers=accept)) as page:
        files = json.load(page)["files"]
    months = {}
    for file in files:
        found = re.search(r"-(\d+)\.(\d+)(\.\d+)*(\.post\d+)?(-|\.tar|\.zip)", file["filename"])
        if found and not file.get("yanked"):
            series, month = (int(found[1]), int(found[2])), file["upload-time"][:7]
            months[series] = min(month, months.get(series, month))
    # Of several series in one month, the first stands for all.
    firsts = {month: series for series, month in sorted(months.items(), reverse=True) if month >= SINCE}
    return [f"{major}.{minor}:{month}" for (major, minor), month in sorted(zip(firsts.values(), firsts))]


def main():
    listed = list(tomllib.loads(TABLE.read_text())["releases"]) if TABLE.exists() else []
    text = HEAD.format(today=datetime.date.today())
    for name in sorted({*listed, *sys.argv[1:]}):
        series = textwrap.fill(" ".join(series_of(name)), 118, break_on_hyphens=False)
        text += f'\n"{name}" = """\n{series}"""\n'
    TABLE.write_text(text)


if __name__ == "__main__":
    main()
