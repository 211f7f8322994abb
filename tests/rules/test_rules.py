"""The rule database: every example, the table of bounds, and what a broken rule file is told."""

import random
import re

import pytest
from packaging.specifiers import SpecifierSet
from support import ROOT, cli

import envcheck
from envcheck._checks import versions as bounds_check
from envcheck._rules.evaluate import evaluate, example_fires, example_snapshot
from envcheck._rules.files import check_ids, load_rule, load_rules
from envcheck._rules.pairings import PAIRED, bounds
from envcheck._rules.versions import package_satisfies, satisfies
from envcheck._snapshot import Snapshot
from envcheck._snapshot.machine import Os
from envcheck._snapshot.packages import Package, normalise

RULES = load_rules()
# The one that docs/rules.md shows.
OWN_RULE = re.search(r"```toml\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.S)[1]


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_examples(rule):
    for example in rule.file.examples:
        assert example_fires(rule, example) == example["fires"], example
        for claim in evaluate(rule, example_snapshot(example, rule.id), tuple(example.get("require", ()))):
            assert not re.search(r"\(unknown\)|\{\w", claim.finding.message)


@pytest.mark.parametrize("origin", ["machine", "lock", "log"])
def test_nothing_fires_where_nothing_is_known(origin):
    snapshot = Snapshot(origin, all_packages=False)
    assert [claim for rule in RULES.values() for claim in evaluate(rule, snapshot, ("cuda",))] == []


def near(*ranges):
    """Versions at and around each number in the ranges."""
    numbers = [[*map(int, text.split("."))] for text in re.findall(r"\d+(?:\.\d+)*", ",".join(ranges))]
    around = ([*n, *tail] for n in numbers for tail in ([], [99]))
    below = ([*n[:-1], n[-1] - 1, 99] for n in numbers if n[-1])
    return [".".join(map(str, version)) for version in (*around, *below)]


@pytest.mark.parametrize("need", bounds(), ids=str)
def test_a_bound_fires_just_outside_of_what_is_needed(need):
    assert need.id in check_ids()
    assert need.run or need.sources
    assert need.other == normalise(need.other)
    package = Package(
        need.package, next(version for version in near(need.releases) if satisfies(version, need.releases))
    )

    def findings(version, origin="log"):
        snapshot = Snapshot(origin, os=Os(need.os), packages=(package, Package(need.other, version)))
        claims = bounds_check.check(snapshot, ())
        return [claim.finding for claim in claims if claim.victim == package.name and claim.finding.rule != PAIRED]

    outside = [version for version in near(need.needs) if not satisfies(version, need.needs)]
    assert outside
    for version in outside:
        assert [finding.subjects for finding in findings(version)] == [(package.name, need.other)]
        assert findings(version, "machine") == []
    # The bounds on one pair must leave some release that satisfies them all.
    assert any(not findings(version) for version in near(*(n.needs for n in bounds() if n.other == need.other)))


def test_a_range_is_judged_as_all_of_its_versions_would_be():
    generator = random.Random(7)
    versions = [f"{major}.{minor}.{patch}" for major in range(5) for minor in range(5) for patch in range(3)]

    def some_range():
        bound = f"{generator.randint(1, 3)}.{generator.randint(0, 3)}"
        return generator.choice([f"<{bound}", f">={bound}", f"=={bound}.*", f"~={bound}", f"!={bound}.*", f">{bound}"])

    for _ in range(300):
        allowed, test = f"{some_range()},{some_range()}", some_range()
        answers = {version in SpecifierSet(test) for version in SpecifierSet(allowed).filter(versions)}
        expected = answers.pop() if len(answers) == 1 else None
        assert package_satisfies(Package("a", allowed=allowed), test) == expected, (allowed, test)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/scorer-new-numpy.toml").write_text(OWN_RULE)
    (tmp_path / "requirements.txt").write_text("scorer==1.4\nnumpy>=2.1\n")
    return tmp_path


def test_own_rules_come_from_an_argument_the_settings_or_a_variable(folder, monkeypatch):
    def found(**arguments):
        return [finding.rule for finding in envcheck.check(locks=folder / "requirements.txt", **arguments).errors]

    assert found() == []
    assert found(rules=folder / "rules") == ["scorer-new-numpy"]
    assert found(rules=folder / "rules", ignore="scorer-new-numpy") == []
    (folder / "pyproject.toml").write_text('[tool.envcheck]\nrules = "rules"\n')
    assert "error[scorer-new-numpy]" in cli("--lock", "requirements.txt", cwd=folder).stdout
    monkeypatch.setenv("ENVCHECK_RULES", str(folder / "rules"))
    assert found() == ["scorer-new-numpy"]


def test_an_own_rule_judges_an_installed_environment(folder, env):
    env.install("scorer", "1.4")
    env.install("numpy", "2.1.0")
    assert [finding.subjects for finding in env.check(rules=folder / "rules").errors] == [("scorer", "numpy")]


def test_the_rules_command_tries_the_examples_of_own_rules(folder):
    assert cli("rules", "scorer-new-numpy", "--rules", folder / "rules").returncode == 0
    (folder / "rules/scorer-new-numpy.toml").write_text(OWN_RULE.replace('"1.26.4"', '"2.0.0"'))
    done = cli("rules", "--rules", folder / "rules")
    assert done.returncode == 2
    assert "example 2 of scorer-new-numpy fires, but says fires = false" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("severity =", "severty =", "did you mean severity"),
        ('"error"', '"fatal"', "severity cannot be 'fatal'"),
        ("numpy.version =", "numpy.verison =", "did you mean version"),
        ('">=2"', '"2"', "must be a range such as"),
        ('">=2"', "2", "must be text in quotes"),
        ("numpy.version =", "numpy =", "is not a single fact"),
        ("fires = false", "fires = true", "one near miss"),
        ("format = 1", "format = 2", "format cannot be 2"),
        ("format = 1", "", "format is missing"),
        ("{packages.scorer.version}", "{pakages.scorer.version}", "did you mean packages"),
        ('"numpy<2"', '"numpy <<2"', "is not a requirement"),
        ("[when]", "[when", "not valid TOML"),
    ],
)
def test_a_broken_rule_file_is_told_what_is_wrong(tmp_path, old, new, message):
    assert old in OWN_RULE
    (path := tmp_path / "mine.toml").write_text(OWN_RULE.replace(old, new))
    with pytest.raises(envcheck.InputError, match=f"mine.toml.*{message}"):
        load_rule(str(path))


def test_a_taken_id_and_a_missing_folder_are_refused(tmp_path):
    (tmp_path / "numpy-abi.toml").write_text(OWN_RULE)
    with pytest.raises(envcheck.InputError, match="is taken"):
        load_rules([tmp_path])
    with pytest.raises(envcheck.InputError, match="does not exist"):
        load_rules([tmp_path / "absent"])


def test_a_mutated_rule_file_is_refused_or_works(tmp_path):
    generator, words = random.Random(1), re.findall(r'"[^"\n]*"|\w+|.|\n', OWN_RULE)
    for _ in range(400):
        mutated = list(words)
        mutated[generator.randrange(len(words))] = generator.choice([*words, "[]", "{}", "1", "true", '""'])
        (path := tmp_path / "mine.toml").write_text("".join(mutated))
        try:
            rule = load_rule(str(path))
            assert {example_fires(rule, example) for example in rule.file.examples} <= {True, False}
        except envcheck.InputError as error:
            assert "mine" in str(error)


def test_the_rules_command_says_what_each_rests_on():
    listing = cli("rules").stdout
    assert {line.split()[0] for line in listing.splitlines()} == {*RULES, *check_ids()}
    assert re.search(r"basis +reproduced", cli("rules", "onnx-old-ml-dtypes").stdout)
    assert re.search(r"basis +only reported", cli("rules", "tensorrt-old-gpu").stdout)
    assert "pandas<2.2.2 needs numpy<2 (reproduced)" in cli("rules", "numpy-abi").stdout
    assert "did you mean numpy-abi?" in cli("rules", "numpy-api").stderr
