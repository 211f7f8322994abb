"""The summaries of transformers against the library itself, where it is installed. A real run is the oracle."""

import importlib.util
import sys

import pytest
from support import run

import envcheck

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("torch", "transformers"))), reason="torch or transformers is not installed"
)
HEAD = """
import torch, transformers
class Bad(transformers.GPT2LMHeadModel):
    def forward(self, input_ids=None, **others):
        import absent
class Choosing(transformers.GPT2LMHeadModel):
    def __init__(self, config, kind='fused'):
        super().__init__(config)
        if kind == 'fused':
            import absent
ids = torch.ones(1, 2, dtype=int)
"""
AUTO = "transformers.AutoModelForCausalLM.from_pretrained"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    config = "t.GPT2Config(n_layer=2, n_embd=8, n_head=2)"
    make = f"import transformers as t\nt.GPT2LMHeadModel({config}).save_pretrained('net')"
    assert not run(sys.executable, "-c", make, cwd=folder).returncode
    return folder


@pytest.mark.parametrize(
    "source",
    [
        f"{AUTO}('net').eval().to('cpu').generate(ids, max_new_tokens=1)",
        f"{AUTO}('net', device_map='auto')(ids)",
        f"model, _ = {AUTO}('net', output_loading_info=True)\nmodel(ids, return_dict=False)",
        "if transformers.AutoConfig.from_pretrained('net').n_layer == 2:\n    import absent",
        f"net = {AUTO}('net')\nnet.resize_token_embeddings(9)\nif net.config.vocab_size > 9:\n    import absent",
        f"if {AUTO}('net', n_layer=1).config.num_hidden_layers == 2:\n    import absent",
        f"{AUTO}('net', use_cache=False, attn_implementation='eager', local_files_only=True)(ids)",
        "Choosing.from_pretrained('net', kind='plain')",
        "Bad.from_pretrained('net')(ids)",
        "Bad.from_pretrained('net').generate(ids)",
    ],
)
def test_a_program_gets_an_error_if_it_fails(project, source, monkeypatch):
    monkeypatch.chdir(project)
    (project / "app.py").write_text(HEAD + source)
    report = envcheck.check(script="app.py", python=sys.executable)
    assert bool(report.errors) == bool(run(sys.executable, "app.py", cwd=project).returncode)
    assert "main path" not in str(report) or "loading_info" in source
