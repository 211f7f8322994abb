"""The tables of pairings and of bounds answer the same questions."""

import pytest

import envcheck
from envcheck._checks.versions import check
from envcheck._rules.pairings import bound_for, known_needs
from envcheck._snapshot import Snapshot
from envcheck._snapshot.machine import Os
from envcheck._snapshot.packages import Package


def findings(*packages, system=None):
    snapshot = Snapshot("lock", os=Os(system), packages=tuple(Package(*text.split()) for text in packages))
    return [claim.finding for claim in check(snapshot, ())]


@pytest.mark.parametrize(
    ("user", "used", "source", "fixes"),
    [
        ("torchvision 0.20.1", "torch 2.4.0", "version-pairing", ["torchvision==0.19.*", "torch==2.5.*"]),
        ("jax 0.4.23", "jaxlib 0.4.30", "version-pairing", ["jax==0.4.30", "jaxlib<=0.4.23"]),
        (
            "tensorflow-text 2.17.0",
            "tensorflow-cpu 2.18.1",
            "version-pairing",
            ["tensorflow-text==2.18.*", "tensorflow-cpu==2.17.*"],
        ),
        ("flask 2.1.0", "werkzeug 3.0.0", "missing-name", ["werkzeug<3", "flask>=2.2.4"]),
        ("peft 0.14.0", "transformers 4.41.2", "missing-name", ["transformers>=4.43", "peft<0.14"]),
    ],
)
def test_each_source_gives_the_need_and_a_move_of_each_package(user, used, source, fixes):
    (finding,) = findings(user, used)
    assert finding.rule == source
    assert [fix.install[0] for fix in finding.fixes] == fixes


def test_a_pair_that_fits_or_is_unknown_has_no_finding():
    assert not findings("flask 2.1.0", "werkzeug 2.3.0")
    assert not findings("flask 2.1.0", "werkzeug")
    assert not findings("flask", "werkzeug 3.0.0")


def test_a_bound_is_known_by_the_name_that_is_lacking():
    assert bound_for("flask", "werkzeug", "url_quote") == "<3"
    assert bound_for("flask", "werkzeug", "quote") is None


def test_without_versions_the_listed_needs_are_known():
    assert [*map(str, known_needs("flask", "werkzeug"))] == ["flask>=2,<2.2.4 needs werkzeug<3"]
    assert known_needs("tensorflow-cpu", "numpy") == known_needs("tensorflow", "numpy") != []


@pytest.mark.parametrize(("system", "holds"), [("windows", True), ("linux", False), (None, False)])
def test_a_need_of_one_system_holds_only_there(system, holds):
    assert bool(findings("ctranslate2 4.4.0", "setuptools 82.0.0", system=system)) == holds


@pytest.mark.parametrize(("torch", "fails"), [("2.5.1", True), ("2.2.0", False)])
def test_a_range_of_a_companion_fails_only_if_all_its_releases_do(tmp_path, torch, fails):
    (path := tmp_path / "requirements.txt").write_text(f"torchvision>=0.16,<0.19\ntorch=={torch}\n")
    assert [finding.rule for finding in envcheck.check(locks=path).errors] == ["version-pairing"] * fails
