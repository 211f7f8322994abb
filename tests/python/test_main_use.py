"""A fault in a package's main use is an error for a named program only if the program gets to that use."""

import pytest

TRANSFORMERS = """
class BertConfig: pass
class AutoModel:
    @classmethod
    def from_config(cls, config): pass
class PreTrainedModel: pass
class BertModel(PreTrainedModel): pass
class TFBertModel: pass
class Trainer:
    def train(self): pass
def build(config): return AutoModel.from_config(config)
"""
TUNING = """
from transformers import Trainer
class Tuner(Trainer): pass
class WhisperModel: pass
def pipeline(): pass
"""


def severities(env, tmp_path, rule, source=None):
    (script := tmp_path / "app.py").write_text(source or "")
    return [each.severity for each in env.check(script=script if source else None).findings if each.rule == rule]


@pytest.mark.parametrize(
    ("source", "severity"),
    [
        (None, "error"),
        ("import transformers\ntransformers.BertConfig()", "warning"),
        ("import transformers\nclass MyModel: pass\nMyModel()", "warning"),
        ("import sys, transformers as t\nif sys.argv[1:]:\n    t.AutoModel.from_config(1)", "warning"),
        ("import transformers as t\nt.AutoModel.from_config(1)", "error"),
        ("import transformers as t\nt.build(1)", "error"),
        ("from transformers import BertModel as Encoder\nEncoder()", "error"),
        ("import transformers as t\nclass Mine(t.PreTrainedModel): pass\nMine()", "error"),
        ("import tuning\nprint(tuning.Tuner.train)", "error"),
        ("import tuning\nprint(tuning.Tuner.__name__)", "warning"),
        ("import transformers as t\nt.TFBertModel()", "warning"),
        ("import tuning\ntuning.WhisperModel()\ntuning.pipeline()", "warning"),
        ("import transformers as t\ntry:\n    t.BertModel()\nexcept ImportError:\n    print('no model')", "warning"),
    ],
)
def test_a_rule_is_met_by_a_call(env, tmp_path, source, severity):
    env.install("transformers", "5.1.0", {"transformers/__init__.py": TRANSFORMERS})
    env.install("torch", "2.2.2")
    env.install("tuning", files={"tuning.py": TUNING})
    assert severities(env, tmp_path, "transformers-old-torch", source) == [severity]


@pytest.mark.parametrize(("source", "severity"), [("import lib", "warning"), ("import lib.moves", "error")])
def test_a_rule_is_met_by_a_module_from_a_hook(env, tmp_path, monkeypatch, source, severity):
    env.install("lib", files={"lib.py": "import sys\n__path__ = []\nsys.meta_path.append(None)"})
    (rules := tmp_path / "rules").mkdir()
    (rules / "old-hook.toml").write_text(
        'format = 1\nsummary = "its hook is never called"\nseverity = "error"\nmet_by = ["lib.moves"]\n'
        'sources = ["this test"]\nwhen = { packages.lib.version = "<2" }\nfixes = [{ install = ["lib>=2"] }]\n'
        'examples = [{ fires = true, packages = { lib = "1" } }, { fires = false, packages = { lib = "2" } }]'
    )
    monkeypatch.setenv("ENVCHECK_RULES", str(rules))
    assert severities(env, tmp_path, "old-hook", source) == [severity]
