"""A model's weights and its attention cache, against a card's memory."""

import ast
import json
import os
import shutil
from pathlib import Path

import pytest
from gpu_programs import with_torch
from gpu_support import found
from model_makers import write_sparse_safetensors
from support import ROOT

import envcheck

GIB = 1 << 30
TRANSFORMERS = """
    import torch
    class Loader(torch.nn.Linear):
        @classmethod
        def from_pretrained(cls, path, **options):
            return cls()
        def generate(self, **options): ...
    class AutoModelForCausalLM(Loader): ...
    class LlamaEncoderModel(Loader): ...
    class AutoTokenizer(Loader): ...
"""
VLLM = {
    "vllm/__init__.py": "from vllm.entrypoints.llm import LLM",
    "vllm/entrypoints/llm.py": "class LLM:\n    def __init__(self, model, **kwargs): ...",
    "vllm/model_executor/layers/quantization/__init__.py": """
        class Awq:
            @classmethod
            def get_min_capability(cls):
                return 75
        def get_quantization_config(name):
            return {"awq": Awq}[name]
    """,
}
LLAMA = {"model_type": "llama", "hidden_size": 4096, "num_attention_heads": 32, "num_hidden_layers": 32}
TOO_LARGE, MAY_BE_TOO_LARGE = [("model-too-large", "error")], [("model-too-large", "warning")]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    env = with_torch(tmp_path_factory.mktemp("stack"), "12.4")
    env.install("transformers", "4.57.1", {"transformers/__init__.py": TRANSFORMERS})
    return env


@pytest.fixture
def judge(stack, tmp_path, monkeypatch):
    """Judges a program, or else the model alone, whose weights are 6 GiB of bfloat16."""
    monkeypatch.chdir(tmp_path)

    def judge(source, gibibytes, machine="", card='name = "NVIDIA L4"', env=stack, **config):
        Path("net").mkdir(exist_ok=True)
        write_sparse_safetensors("net/model.safetensors", 3 << 28, name="layers.weight")
        Path("net/config.json").write_text(json.dumps({**LLAMA, "torch_dtype": "bfloat16", **config}))
        cards = f"gpu = [{{ {card}, memory = {int(gibibytes * GIB)} }}]"
        Path("rig.toml").write_text(f"memory.total = {1 << 40}\n{machine}\n{cards}")
        Path("app.py").write_text(f"import torch, transformers\nAuto = transformers.AutoModelForCausalLM\n{source}")
        named = {"script": "app.py"} if source else {"models": "net"}
        return env.check(**named, target="rig.toml", ignore="cuda-compiler")

    return judge


def graver(report):
    return [each for each in found(report) if each[1] != "note"]


@pytest.mark.parametrize(
    ("source", "needed"),
    [
        ("Auto.from_pretrained('net').to('cuda')", 12),
        ("Auto.from_pretrained('net', torch_dtype='auto').eval().cuda()", 6),
        ("Auto.from_pretrained('net', torch_dtype=torch.float16, device_map='cuda')", 6),
        ("model = Auto.from_pretrained('net')\nmodel.half()\nmodel.to('cuda:0')", 6),
        ("Auto.from_pretrained('net').to('cuda', dtype=torch.bfloat16)", 6),
        ("Auto.from_pretrained('net').to(torch.half).cuda()", 6),
    ],
)
def test_the_weights_must_fit_at_the_type_that_they_are_given(judge, source, needed):
    assert graver(judge(source, needed - 0.5)) == TOO_LARGE
    assert graver(judge(source, needed + 0.5)) == []


@pytest.mark.parametrize(
    "source",
    [
        "Auto.from_pretrained('net', device_map='auto')",
        "Auto.from_pretrained('net', quantization_config=input(), device_map='cuda')",
        "Auto.from_pretrained('net', torch_dtype=input()).cuda()",
        "model = Auto.from_pretrained('net')\neval(input())(model)\nmodel.cuda()",
        "model = Auto.from_pretrained('net')\nmodel.layers = None\nmodel.cuda()",
        "model = Auto.from_pretrained('net')\nif input():\n    model.cuda()",
        "Auto.from_pretrained('net').to(eval(input())).cuda()",
        "getattr(torch, 'set_default_dtype', print)(torch.half)\nAuto.from_pretrained('net').cuda()",
        "transformers.LlamaEncoderModel.from_pretrained('net').cuda()",
    ],
)
def test_a_model_that_may_not_go_whole_to_the_card_is_no_error(judge, source):
    assert not judge(source, 4).errors


@pytest.mark.parametrize(
    ("machine", "card"), [("os.wsl = true", 'name = "NVIDIA L4"'), ("", 'name = "NVIDIA GB10", capability = "9.0"')]
)
def test_a_card_that_can_borrow_memory_gets_a_warning(judge, machine, card):
    assert graver(judge("Auto.from_pretrained('net').cuda()", 4, machine, card)) == MAY_BE_TOO_LARGE


@pytest.mark.parametrize("option", ["load_in_4bit=True", "quantization_config=object()", "num_hidden_layers=2"])
def test_a_model_that_is_shrunk_as_it_loads_is_not_measured_by_its_files(judge, option):
    assert graver(judge(f"Auto.from_pretrained('net', {option}, device_map='cuda')", 4)) == []


def test_the_cache_must_hold_the_text_that_is_asked_for(judge):
    source = "Auto.from_pretrained('net', torch_dtype='auto').cuda().generate(max_new_tokens={})"
    (note,) = judge(source.format(2000), 7, max_position_embeddings=1 << 17).findings
    assert note.severity == "note" and "at most 2,047 tokens" in note.message
    assert found(judge(source.format(3000), 7)) == [("attention-cache", "warning")]
    assert found(judge("", 7, max_position_embeddings=1 << 17)) == [("attention-cache", "warning")]


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("llama", {}),
        ("mistral", {"num_key_value_heads": 8}),
        ("gemma2", {"num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256}),
        ("gpt2", {**dict.fromkeys(LLAMA.keys() - {"model_type"}), "n_layer": 12, "n_head": 12, "n_embd": 768}),
    ],
)
def test_a_tokens_cache_is_as_large_as_on_a_real_card(judge, stack, kind, config):
    recording = json.loads((ROOT / "tests/gpu/recordings/h100.json").read_text())
    measured = ast.literal_eval(recording["cases"]["weights-and-attention-cache/plain"]["outcome"]["printed"])
    judge("", 80, **config)
    (model,) = envcheck.collect(python=stack.python, models="net").models
    assert model.token_size == measured[kind]["cache of a token"]


@pytest.mark.parametrize("config", [{"sliding_window": 4096}, {"kv_lora_rank": 512}, {"num_attention_heads": "many"}])
def test_another_kind_of_attention_gets_no_figure(judge, config):
    assert found(judge("", 7, max_position_embeddings=1 << 17, **config)) == []


@pytest.mark.parametrize(("version", "refuses"), [("0.6.6", True), ("0.9.0", False)])
def test_vllm_judges_a_config_against_the_card(judge, tmp_path, version, refuses):
    env = with_torch(tmp_path, "12.4")
    env.install("vllm", version, VLLM)
    env.install("transformers", "4.57.1", {"transformers/__init__.py": TRANSFORMERS})
    volta, refusal = {"card": 'name = "Tesla V100"', "env": env}, [("gpu-feature", "error")]
    assert graver(judge("", 32, **volta)) == [("gpu-feature", "warning")] * refuses
    assert graver(judge("import vllm\nvllm.LLM('net')", 32, **volta)) == refusal * refuses
    assert graver(judge("import vllm\nvllm.LLM('net', dtype='half')", 32, **volta)) == []
    assert graver(judge("import vllm\nvllm.LLM('net', dtype='bfloat16')", 32, **volta)) == refusal
    quantised = {"torch_dtype": "float16", "quantization_config": {"quant_method": "awq"}}
    assert graver(judge("", 32, **volta, **quantised)) == refusal
    assert graver(judge("", 32, env=env, **quantised)) == []


def test_a_built_in_card_has_its_size_but_not_this_machines_memory(judge, stack):
    judge("Auto.from_pretrained('net').cuda()", 1)
    write_sparse_safetensors("net/model.safetensors", 16 << 28, name="layers.weight")
    (finding,) = (each for each in stack.check(script="app.py", target="t4").findings if each.severity != "note")
    assert finding.severity == "error" and "Tesla T4 (sm_75) (16.00 GiB)" in finding.message
    assert not any("torch_dtype" in each.summary for each in finding.fixes)
    assert stack.check(script="app.py", target="a100").ok


@pytest.mark.parametrize(("halve", "findings"), [("pass", TOO_LARGE), ("self.half()", []), ("super().half()", [])])
def test_a_model_may_be_halved_through_the_module_that_holds_it(judge, halve, findings):
    source = "class Whole(torch.nn.Module):\n    def __init__(self):\n        self.part = Auto.from_pretrained('net')\n"
    report = judge(f"{source}        {halve}\n        self.part.cuda()\nWhole()", 8)
    assert [each for each in graver(report) if each[1] == "error"] == findings


@pytest.mark.parametrize(("options", "warnings"), [("", 1), ("device_map='auto'", 0)])
def test_weights_that_go_straight_to_a_card_need_not_fit_in_main_memory(judge, stack, options, warnings):
    judge(f"Auto.from_pretrained('net', {options})", 24)
    Path("rig.toml").write_text(Path("rig.toml").read_text().replace(str(1 << 40), str(GIB)))
    assert (
        graver(stack.check(script="app.py", target="rig.toml", ignore="cuda-compiler")) == MAY_BE_TOO_LARGE * warnings
    )


def test_each_load_of_one_line_is_judged_alone(judge):
    tokenizer = "transformers.AutoTokenizer.from_pretrained('net')"
    assert graver(judge(f"{tokenizer}, Auto.from_pretrained('net').cuda()", 8)) == TOO_LARGE
    shutil.copytree("net", "other", copy_function=os.link)
    in_turn = "def run(path):\n    Auto.from_pretrained(path).cuda()\nrun('net')\nrun('other')"
    assert graver(judge(in_turn, 20)) == []


def test_a_card_of_unknown_size_is_listed_as_not_checked(judge, stack):
    judge("Auto.from_pretrained('net').cuda()", 8)
    for target, is_listed in [("a100", True), ("l4", False)]:
        skipped = stack.check(script="app.py", target=target).skipped
        assert any(each.what == "the memory of the GPU" for each in skipped) == is_listed
