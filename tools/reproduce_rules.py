"""Confirm rules and bounds for real, by installing both sides of each in a temporary environment.

A rule's example that fires must fail with the rule's symptom, and a near miss must run. The oldest and the newest
release in a bound's range must fail with the nearest release outside what they need, and the newest must run with the
nearest inside. Needs uv, a package index and the interpreters that the rules name.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from envcheck._rules.evaluate import evaluate, example_snapshot
from envcheck._rules.files import load_rules
from envcheck._rules.pairings import bounds
from envcheck._rules.versions import opposite, split_requirement


class NotInstallable(Exception):
    pass


class Bench:
    """One folder for every trial, so that compiled bytecode is reused."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.python = self.folder / "env" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    def call(self, *command, **options):
        env = {**os.environ, "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode"), "PYTHONPATH": ""}
        words = [*map(str, command)]
        return subprocess.run(words, cwd=self.folder, env=env, capture_output=True, text=True, timeout=900, **options)

    def uv(self, *arguments, **options):
        done = self.call("uv", "--no-python-downloads", *arguments, **options)
        if done.returncode:
            raise NotInstallable(" ".join(done.stderr.split())[-300:])
        return done.stdout

    def pin(self, requirement, end, python):
        """The "lowest" or "highest" release in a range that has a wheel."""
        options = ["--no-deps", "--only-binary", ":all:", "--no-header", "--no-annotate", "--python-version", python]
        return self.uv("pip", "compile", "-", "--resolution", end, *options, input=requirement).strip()

    def failure(self, pins, code, python, before):
        """What `code` prints if it fails, or None."""
        (self.folder / "pins.txt").write_text("\n".join(pins))
        self.uv("venv", "--clear", "--python", python, "env")
        # As overrides, the pins hold even where the packages' metadata forbids them.
        exact = [f"--exclude-newer-package={split_requirement(pin)[0]}=2999-01-01" for pin in pins if "==" in pin]
        options = ["--python", self.python, "--exclude-newer", before, *exact, "--override", "pins.txt"]
        self.uv("pip", "install", *options, "-r", "pins.txt")
        done = self.call(self.python, "-c", code)
        return (done.stdout + done.stderr).strip() or f"exit {done.returncode}" if done.returncode else None


def verdict(output, must_fail, signs):
    """Whether the trial went as predicted, and how. A failure must show one of the regular expressions in `signs`."""
    if output is None:
        return not must_fail, "runs"
    shown = any(re.search(sign, output, re.I) for sign in signs)
    return must_fail and shown, f"fails{'' if shown else ' another way'}: {output.splitlines()[-1][:160]}"


def pattern_of(symptom):
    return ".*".join(re.escape(part.strip()) for part in re.sub(r"^\w+(Error|Warning): ", "", symptom).split("..."))


def try_rule(bench, rule):
    how = rule.file.reproduce
    for example in rule.file.examples:
        snapshot = example_snapshot(example, rule.id)
        pins = [f"{package.name}=={package.version}" for package in snapshot.packages]
        output = bench.failure([*pins, *how.beside], how.code, how.python, how.before)
        signs = [pattern_of(claim.finding.symptom or "") for claim in evaluate(rule, snapshot)]
        yield pins, *verdict(output, example["fires"], signs)


def try_need(bench, need):
    ends = ("lowest", "highest") if ">" in need.releases else ("highest",)
    releases = list(dict.fromkeys(bench.pin(need.package + need.releases, end, need.python) for end in ends))
    trials = []
    for clause in need.needs.split(","):
        nearest = bench.pin(need.other + opposite(clause), "lowest" if clause[0] == "<" else "highest", need.python)
        trials += [(release, nearest, True) for release in releases]
    inside = bench.pin(need.other + need.needs, "highest" if "<" in need.needs else "lowest", need.python)
    # The last line of a traceback differs from one package to the next, but it names the other package.
    signs = [pattern_of(need.symptom), need.other.replace("-", ".")]
    for release, other, must_fail in [*trials, (releases[-1], inside, False)]:
        output = bench.failure([release, other, *need.beside], need.run, need.python, need.before)
        yield [release, other], *verdict(output, must_fail, signs)


def chosen(bench, options):
    """Each name with its trials, which run when they are read."""

    def wanted(names, heavy):
        return (not options.names or names & {*options.names}) and (options.heavy or not heavy)

    for name, rule in load_rules(options.rules).items():
        if rule.file.reproduce and wanted({name}, rule.file.reproduce.heavy):
            yield name, try_rule(bench, rule)
    for need in bounds():
        if need.run and wanted({need.id, need.package, need.package + need.releases}, heavy=False):
            yield f"{need.id} [{need.package}{need.releases}]", try_need(bench, need)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ID|PACKAGE", help="by default, all that are not heavy")
    parser.add_argument("--heavy", action="store_true", help="also those that download more than 200 MB")
    parser.add_argument("--rules", action="append", default=[], metavar="DIR", help="a folder of your own rules")
    options = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for name, trials in chosen(Bench(folder), options):
            try:
                for pins, as_predicted, outcome in trials:
                    results.append(as_predicted)
                    print("ok  " if as_predicted else "FAIL", name, *pins, outcome, flush=True)
            except NotInstallable as error:
                results.append(False)
                print("FAIL", name, "could not install:", error, flush=True)
    if not results:
        parser.error("nothing of that name can be reproduced, or it needs --heavy")
    print(f"{sum(results)} of {len(results)} trials went as predicted")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
