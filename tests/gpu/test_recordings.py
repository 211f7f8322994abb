"""The checks of GPUs against what real cards did. record.py makes the recordings."""

import json
from dataclasses import replace

import card
import pytest

import envcheck
from envcheck._checks.gpu.cards import visible_cards


@pytest.fixture(params=card.RECORDINGS)
def recording(request):
    return card.RECORDINGS[request.param]


@pytest.fixture
def machine(recording):
    return envcheck.Snapshot.from_json(json.dumps(recording["machine"]))


def test_the_cards_are_those_that_the_driver_offered(recording, machine):
    for selection, offered in recording["selections"].items():
        cards = visible_cards(replace(machine, env={"CUDA_VISIBLE_DEVICES": selection}))
        assert len(cards) == offered["cards"], selection


def test_the_frameworks_that_ran_on_the_card_pass(recording, machine):
    for framework, program in [
        ("torch", "torch-convolution"),
        ("jaxlib", "jax-product"),
        ("cupy-cuda13x", "cupy-kernel"),
    ]:
        assert recording["cases"][f"{program}/plain"]["outcome"]["status"] == 0
        report = envcheck.check(snapshot=machine, require="cuda")
        assert report.ok and any(row[0].startswith(framework) and row[1] == "native" for row in report._gpu_grid)


def test_no_program_that_ran_got_an_error(recording):
    for name, each in recording["cases"].items():
        if each["verdict"]["status"] == 1:
            assert card.has_failed(card.Case(*name.split("/")), each["outcome"]), name


@pytest.mark.slow
@pytest.mark.parametrize("program", [name for name in card.PROGRAMS if name.startswith("torch-")])
def test_a_demand_is_an_error_only_if_it_failed_on_the_card(recording, machine, program, tmp_path):
    if not card.Case(program, "plain").is_installed:
        pytest.skip("torch is not installed")
    (script := tmp_path / "app.py").write_text(card.PROGRAMS[program]["source"])
    facts = replace(envcheck.collect(script=script), gpu=machine.gpu, driver=machine.driver)
    for setting, env in (("plain", {}), ("hidden", {"CUDA_VISIBLE_DEVICES": ""})):
        if (case := recording["cases"].get(f"{program}/{setting}")) and not case["outcome"]["status"]:
            assert not envcheck.check(snapshot=replace(facts, env=env)).errors
