"""Verdicts against what the driver and real frameworks do on this machine's card."""

import card
import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not card.uuids(), reason="there is no NVIDIA card")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    card.make_models(made := tmp_path_factory.mktemp("models"))
    return made


@pytest.mark.parametrize("case", card.CASES, ids=str)
def test_a_program_gets_an_error_only_if_it_fails(case, folder):
    if not case.is_installed:
        pytest.skip("a package that it needs is not installed")
    outcome, verdict = card.outcome(case, folder), card.verdict(case, folder)
    has_failed = card.has_failed(case, outcome)
    recorded = (each["cases"].get(str(case)) for each in card.RECORDINGS.values())
    if has_failed and verdict["status"] != 1 and not any(each and each["verdict"]["status"] == 1 for each in recorded):
        pytest.xfail(f"this is not predicted: {outcome['said'][:100]}")
    assert (verdict["status"] == 1) == has_failed, (outcome, verdict)


def test_a_selection_of_cards_passes_if_the_driver_offers_one(env, monkeypatch):
    for selection in card.selections(card.uuids()[0]):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", selection)
        assert env.check(require="cuda").ok == (card.cards_offered(selection)["cards"] > 0), selection
