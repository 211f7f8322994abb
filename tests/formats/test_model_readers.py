"""The readers of saved models, with each format's own library as the oracle."""

import bz2
import collections
import datetime
import decimal
import fractions
import io
import json
import lzma
import pathlib
import pickle
import random
import struct
import zipfile
import zlib

import gguf
import h5py
import joblib
import numpy
import pytest
import safetensors
import safetensors.numpy
from model_makers import write_checkpoint, write_keras

from envcheck._collectors.models.formats import read_facts
from envcheck._formats import pickles, streams
from envcheck._formats.binary import BinaryFile
from envcheck._formats.hdf5 import root_attributes

SEEDS = range(12)
DTYPES = ("f4", "f2", ">f8", "i8", "u1", "?", "U3", "S5", "M8[s]", "c8", "i4,f8", "O")
LEAVES = (
    None, True, -1, 2**70, 1.5, "__main__", "é\n" * 200, b"\x80\x04.", 1j, range(3), {1}, len, bytearray(3),
    decimal.Decimal(1), fractions.Fraction(1, 3), datetime.date(2020, 1, 1), pathlib.PurePosixPath("a"),
)  # fmt: skip


def facts(path):
    with BinaryFile(str(path)) as file:
        return json.loads(json.dumps(read_facts(file)))


def any_value(chance, depth=3):
    if not depth or chance.random() < 0.2:
        shape = [chance.randrange(4) for _ in range(chance.randrange(3))]
        return chance.choice([chance.choice(LEAVES), numpy.zeros(shape, chance.choice(DTYPES), chance.choice("CF"))])
    items = [any_value(chance, depth - 1) for _ in range(chance.randrange(1, 5))]
    named = {str(number): item for number, item in enumerate(items)}
    return chance.choice([items * 2, tuple(items), named, collections.OrderedDict(named), collections.deque(items)])


def resolved(names):
    return {pickle.Unpickler(io.BytesIO()).find_class(*name) for name in names}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_names_what_the_unpickler_looks_up(tmp_path, seed, protocol):
    data, looked_up = pickle.dumps([any_value(random.Random(seed))], protocol), set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            looked_up.add(found := super().find_class(module, name))
            return found

    Watcher(io.BytesIO(data)).load()
    (tmp_path / "m.pkl").write_bytes(data)
    assert resolved(facts(tmp_path / "m.pkl")["needs"]["names"]) == looked_up
    (tmp_path / "m.pkl").write_bytes(data[: random.Random(seed).randrange(4, len(data))])
    assert facts(tmp_path / "m.pkl")["damage"]["kind"] == "truncated"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("compression", [0, "zlib", "gzip", "bz2", "xz", "lzma"])
def test_a_joblib_file_is_read_past_its_arrays_under_any_name(tmp_path, seed, compression):
    value = [any_value(random.Random(seed)), numpy.zeros(3, DTYPES[seed]), datetime.timezone.utc]
    joblib.dump(value, tmp_path / "model", compress=compression and (compression, 1))
    found = facts(tmp_path / "model")
    assert ["datetime", "timezone"] in found["needs"]["names"] and not {"damage", "unread"} & set(found)


@pytest.mark.parametrize("seed", SEEDS)
def test_safetensors_is_damaged_when_its_library_refuses_it(tmp_path, seed):
    chance, path = random.Random(seed), tmp_path / "m.safetensors"
    shapes = [[chance.randrange(1, 5) for _ in range(chance.randrange(3))] for _ in range(3)]
    tensors = {f"t{n}": numpy.ones(shape, chance.choice(["f2", "f4", "i8", "?"])) for n, shape in enumerate(shapes)}
    data = safetensors.numpy.save(tensors)
    path.write_bytes(data)
    assert sum(facts(path)["sizes"].values()) == sum(tensor.nbytes for tensor in tensors.values())
    end = 8 + struct.unpack_from("<Q", data)[0]
    digits = [at for at in range(8, end) if chr(data[at]).isdigit() and data[at - 1] in b"[,"]
    changed = [data[:at] + b"%d" % chance.randrange(10) + data[at + 1 :] for at in digits]
    for mutant in (*changed, data + b"\0", data[: chance.randrange(len(data))]):
        path.write_bytes(mutant)
        if "damage" in facts(path):
            with pytest.raises(safetensors.SafetensorError):
                safetensors.deserialize(mutant)
        else:
            assert safetensors.deserialize(mutant)


@pytest.mark.parametrize("seed", SEEDS)
def test_gguf_ends_where_its_library_says(tmp_path, seed):
    chance, path = random.Random(seed), tmp_path / "m.gguf"
    writer = gguf.GGUFWriter(path, f"kind{seed}")
    writer.add_custom_alignment(chance.choice([8, 32, 128]))
    writer.add_token_list(["a" * chance.randrange(1, 9) for _ in range(chance.randrange(1, 50))])
    writer.add_token_scores([0.5] * chance.randrange(1, 9))
    writer.add_block_count(1)
    kinds = chance.sample([kind for kind in gguf.GGMLQuantizationType if kind.name != "Q8_1" and kind < 40], 4)
    for kind in kinds:
        block = numpy.zeros((chance.randrange(1, 4), gguf.GGML_QUANT_SIZES[kind][1]), "u1")
        writer.add_tensor(kind.name, block, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    end, data = max(int(each.data_offset + each.n_bytes) for each in gguf.GGUFReader(path).tensors), path.read_bytes()
    path.write_bytes(data[:end])
    header = facts(path)["needs"]["gguf"]
    assert header["general.architecture"] == f"kind{seed}" and header["types"] == sorted(kinds) and header["has_blocks"]
    path.write_bytes(data[: end - 1])
    assert facts(path)["damage"]["kind"] == "truncated"


@pytest.mark.parametrize("seed", SEEDS)
def test_hdf5_attributes_are_those_that_h5py_wrote(tmp_path, seed):
    chance = random.Random(seed)
    texts = {f"name{n}": "é" * chance.choice([1, 50, 3000, 20_000]) for n in range(chance.randrange(1, 12))}
    with h5py.File(tmp_path / "m.h5", "w") as file:
        for name, text in texts.items():
            file.attrs[name] = chance.choice([text, text.encode(), numpy.bytes_(text.encode())])
            file[name] = numpy.ones(chance.randrange(99))
    with BinaryFile(str(tmp_path / "m.h5")) as file:
        assert root_attributes(file, texts) == {name: text.encode() for name, text in texts.items()}


@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
def test_keras_layers_are_found_at_any_depth(tmp_path, name):
    wrapper = {"class_name": "Bidirectional", "config": {"layer": {"class_name": "LSTM", "config": {"units": 1}}}}
    found = facts(write_keras(tmp_path / name, wrapper, wrapper))
    assert [layer["class_name"] for layer in found["needs"]["layers"]] == ["Sequential", "Bidirectional", "LSTM"]
    assert found["saved_by"] == {"keras": "3.1.0"}


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_checkpoint_gives_its_storages(tmp_path, is_zip):
    found = facts(write_checkpoint(tmp_path / "m.pt", "cuda:1", is_zip=is_zip))
    assert found["devices"] == ["cuda:1"] and found["sizes"] == {"F16": 24}
    assert found["embeddings"] == {"embed_tokens.weight": [3, 4]}


@pytest.mark.parametrize("name", ["m.joblib", "m.pt", "m.keras", "m.h5"])
def test_no_mutation_raises(tmp_path, name):
    chance, path = random.Random(name), tmp_path / name
    if name == "m.joblib":
        joblib.dump([numpy.zeros(2, dtype) for dtype in DTYPES], path)
    elif name == "m.pt":
        write_checkpoint(path, is_zip=False)
    else:
        write_keras(path)
    data = path.read_bytes()
    for _ in range(150):
        mutant = bytearray(data)
        for _ in range(chance.randrange(1, 4)):
            mutant[chance.randrange(min(len(data), 2500))] = chance.choice([0, 255, chance.choice(data)])
        path.write_bytes(mutant)
        assert {"needs", "damage", "unread", "operators"} & set(facts(path))


def test_a_pickle_is_never_run(tmp_path):
    (tmp_path / "m.pkl").write_bytes(b"cos\nmkdir\n(V%s\ntR." % bytes(tmp_path / "ran"))
    assert facts(tmp_path / "m.pkl")["needs"]["called"] == ["os.mkdir"] and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "outcome"),
    [
        (b"(" * 20_000, "unread"),
        (b"".join(b"cm%d\nx\n" % number for number in range(2001)), "unread"),
        (b"cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81Nb.", "unread"),
        (b"\x8e" + b"\xff" * 8 + b".", "damage"),
        (b"h\x07.", "damage"),
        (b"})" + b"2\x86" * 2000 + b"Ns.", None),  # A key that would take for ever to hash.
    ],
    ids=["marks", "names", "array", "length", "memo", "doubling"],
)
def test_a_hostile_pickle_is_refused(tmp_path, monkeypatch, content, outcome):
    monkeypatch.setattr(pickles, "MOST_OPCODES", 10_000)
    (tmp_path / "m.pkl").write_bytes(b"\x80\x04" + content)
    assert next((key for key in ("unread", "damage") if key in facts(tmp_path / "m.pkl")), None) == outcome


@pytest.mark.parametrize("library", [zlib, bz2, lzma])
def test_a_compression_bomb_is_left_unread(tmp_path, monkeypatch, library):
    monkeypatch.setitem(streams._MOST_UNPACKED, library.__name__, 1 << 20)
    (tmp_path / "m.joblib").write_bytes(library.compress(b"\x80\x04\x8e" + struct.pack("<Q", 1 << 40) + bytes(2 << 20)))
    assert "unpacks to more than" in facts(tmp_path / "m.joblib")["unread"]


@pytest.mark.parametrize("config", ["[" * 100_000, "[" + "0," * 2_000_000], ids=["deep", "wide"])
def test_a_bomb_of_json_is_left_unread(tmp_path, config):
    with zipfile.ZipFile(tmp_path / "m.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metadata.json", "{}")
        archive.writestr("config.json", config)
    assert "JSON" in facts(tmp_path / "m.keras")["unread"]


@pytest.mark.parametrize(
    "content", [b"GGUF" + struct.pack("<IQQ", 3, 1 << 60, 1 << 60), struct.pack("<Q", 99_999_999) + b'{"a"']
)
def test_a_header_that_lies_about_its_length(tmp_path, content):
    (tmp_path / "model").write_bytes(content)
    assert facts(tmp_path / "model")["damage"]["kind"] == "truncated"
