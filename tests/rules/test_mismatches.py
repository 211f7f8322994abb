"""Every source of "A needs B in this range" answers the same questions."""

import pytest

import envcheck
from envcheck._rules.mismatches import known_needs, pair_fixes, unmet_needs
from envcheck._snapshot import Snapshot
from envcheck._snapshot.machine import Os
from envcheck._snapshot.packages import Package


def package(text, **facts):
    return Package(*text.split(), **facts)


@pytest.mark.parametrize(
    ("user", "used", "source", "fixes"),
    [
        ("app 1.0", "dep 1.5", "unmet-requirement", ["dep>=2"]),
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
        ("onnx 1.19.0", "ml-dtypes 0.4.1", "onnx-old-ml-dtypes", ["ml-dtypes>=0.5", "onnx<1.19"]),
        ("transformers 5.1.0", "torch 2.3.1", "transformers-old-torch", ["torch>=2.4", "transformers<5.1"]),
    ],
)
def test_each_source_gives_the_need_and_a_move_of_each_package(user, used, source, fixes):
    pair = package(user, requires=("dep>=2",)), package(used), Snapshot()
    assert [need.id for need in unmet_needs(*pair)] == [source]
    assert [fix.install[0] for fix in pair_fixes(*pair)] == fixes


def test_a_pair_that_fits_or_is_unknown_has_no_fix():
    assert pair_fixes(package("flask 2.1.0"), package("werkzeug 2.3.0"), Snapshot()) == []
    assert pair_fixes(package("flask 2.1.0"), package("werkzeug"), Snapshot()) == []
    assert pair_fixes(package("flask"), package("werkzeug 3.0.0"), Snapshot()) == []


def test_without_versions_the_listed_needs_are_known():
    assert [*map(str, known_needs("flask", "werkzeug"))] == ["flask>=2,<2.2.4 needs werkzeug<3"]
    assert [need.needs for need in known_needs("tensorflow-cpu", "ml-dtypes")] == ["<0.3"]


@pytest.mark.parametrize(("system", "holds"), [("windows", True), ("linux", False), (None, False)])
def test_a_need_of_one_system_holds_only_there(system, holds):
    snapshot = Snapshot(os=Os(system))
    assert bool(unmet_needs(package("ctranslate2 4.4.0"), package("setuptools 82.0.0"), snapshot)) == holds
    assert bool(unmet_needs(package("torch 2.3.1"), package("numpy 2.0.2"), snapshot)) == holds


@pytest.mark.parametrize(("torch", "fails"), [("2.5.1", True), ("2.2.0", False)])
def test_a_range_of_a_companion_fails_only_if_all_its_releases_do(tmp_path, torch, fails):
    (path := tmp_path / "requirements.txt").write_text(f"torchvision>=0.16,<0.19\ntorch=={torch}\n")
    assert [finding.rule for finding in envcheck.check(locks=path).errors] == ["version-pairing"] * fails
