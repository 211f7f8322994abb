"""Writes the files that the programs of cases.toml load, as far as the installed packages allow."""

import contextlib
import json
import struct


def checkpoints():
    import torch

    tag = [None]
    torch.serialization.register_package(0, lambda storage: tag[0], lambda storage, location: None)
    for index in (0, 63):
        tag[0] = f"cuda:{index}"
        torch.save({"weight": torch.ones(2)}, f"card{index}.pt")


def tiny_language_model():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
    LlamaForCausalLM(LlamaConfig(vocab_size=8, **sizes)).save_pretrained("tiny")
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate("?<>abcde")}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"unk_token": "?", "pad_token": "?", "bos_token": "<", "eos_token": ">"}
    PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained("tiny")


def huge_language_model():
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16384, "intermediate_size": 53248, "num_hidden_layers": 64, "num_attention_heads": 128}
    with torch.device("meta"):
        model = LlamaForCausalLM(LlamaConfig(architectures=["LlamaForCausalLM"], dtype="float16", **sizes))
    model.config.save_pretrained("huge")
    # The kernel refuses to map one file that is larger than its memory, so each tensor has a shard of its own.
    shards = {name: f"model-{index}.safetensors" for index, name in enumerate(model.state_dict())}
    for name, tensor in model.state_dict().items():
        entry = {"dtype": "F16", "shape": list(tensor.shape), "data_offsets": [0, 2 * tensor.numel()]}
        header = json.dumps({"__metadata__": {"format": "pt"}, name: entry}).encode().ljust(256)
        with open(f"huge/{shards[name]}", "wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            file.truncate(file.tell() + 2 * tensor.numel())
    with open("huge/model.safetensors.index.json", "w") as file:
        json.dump({"metadata": {"total_size": 2 * model.num_parameters()}, "weight_map": shards}, file)


def onnx_model():
    import onnx
    from onnx import helper

    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), "relu.onnx")


def ctranslate2_model():
    from ctranslate2.converters import TransformersConverter

    TransformersConverter("tiny").convert("tiny-ct2")


if __name__ == "__main__":
    for make in (tiny_language_model, huge_language_model, onnx_model, ctranslate2_model, checkpoints):
        with contextlib.suppress(ImportError):
            make()
