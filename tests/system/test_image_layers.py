"""Archives and layers: what an image holds, and what is refused."""

import gzip
import io
import json
import os
import random
import shutil
import tarfile
import tempfile

import pytest
from image_makers import FOLDER, Hard, Link, save, tar

import envcheck
from envcheck._images import open_image
from envcheck._system import System
from envcheck._system.files import RootFolder


def contents(path, *names):
    with open_image(str(path)) as image:
        return [image.system.read(name) for name in names]


def remove(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def apply(entries, root):
    """As an engine does: whiteouts first, since they hide only what lies below."""
    for name in sorted(entries, key=len):
        path = root / name
        if entries[name] is FOLDER:
            if path.is_symlink() or not path.is_dir():
                remove(path)
                path.mkdir()
        elif path.name.startswith(".wh."):
            for hidden in list(path.parent.iterdir()) if "opq" in name else [path.with_name(path.name[4:])]:
                remove(hidden)
    for name, content in entries.items():
        path = root / name
        if content is FOLDER:
            path.mkdir(exist_ok=True)
        elif not path.name.startswith(".wh."):
            remove(path)
            if isinstance(content, Link):
                path.symlink_to(content)
            elif isinstance(content, Hard):
                os.link(root / content, path)
            else:
                path.write_text(content)


def random_layer(chance, prefix=""):
    entries = {}
    for name in chance.sample("abc", chance.randint(1, 3)):
        kind = chance.choice(["folder", "folder", "folder", "file", "link", "hard", "whiteout"])
        files = [each for each, content in entries.items() if type(content) is str and ".wh." not in each]
        if kind == "folder" and prefix.count("/") < 2:
            entries[prefix + name] = FOLDER
            inner = random_layer(chance, f"{prefix}{name}/")
            opaque = {f"{prefix}{name}/.wh..wh..opq": ""} if chance.random() < 0.3 else {}
            entries |= {**opaque, **inner} if chance.random() < 0.5 else {**inner, **opaque}
        elif kind == "link":
            entries[prefix + name] = Link(chance.choice(["", "/", "../"]) + "/".join(chance.choices("abc", k=2)))
        elif kind == "hard" and files:
            entries[prefix + name] = Hard(chance.choice(files))
        elif kind == "whiteout":
            entries[f"{prefix}.wh.{name}"] = ""
        else:
            entries[prefix + name] = str(chance.random())
    return entries


@pytest.mark.parametrize("seed", range(40))
def test_layers_give_what_applying_them_to_a_folder_gives(tmp_path, seed):
    chance, root = random.Random(seed), tmp_path / "root"
    root.mkdir()
    layers = [random_layer(chance) for _ in range(4)]
    for entries in layers:
        # A folder that an opaque whiteout has just removed is made again.
        opaque = sorted((name for name in entries if name.endswith("opq")), key=len)
        for name in opaque:
            apply({each: FOLDER for each in entries if name.startswith(f"{each}/")} | {name: ""}, root)
        apply({name: content for name, content in entries.items() if name not in opaque}, root)
    paths = ["/" + "/".join(chance.choices("abc", k=chance.randint(0, 4))) for _ in range(80)]

    def answers(system):
        questions = (system.is_dir, system.is_link, system.exists, system.list, system.read, system.realpath)
        return {path: [question(path) for question in questions] for path in paths}

    with open_image(save(tmp_path / "image.tar", map(tar, layers))) as image:
        assert answers(image.system) == answers(System({}, RootFolder(str(root))))


@pytest.mark.parametrize("form", ["docker", "oci"])
@pytest.mark.parametrize("packing", ["plain", "gzip", "zstd"])
def test_each_form_and_packing(tmp_path, form, packing):
    if packing == "zstd":
        pack = pytest.importorskip(
            "compression.zstd" if hasattr(tarfile.TarFile, "zstopen") else "backports.zstd"
        ).compress
    else:
        pack = gzip.compress if packing == "gzip" else bytes
    layers = [pack(tar({"./a": "1", "b": "1"})), pack(b""), pack(tar({"b": "2"}))]
    path = save(tmp_path / "image.tar", layers, form=form)
    shutil.unpack_archive(path, tmp_path / "folder")
    (tmp_path / "packed").write_bytes(pack((tmp_path / "image.tar").read_bytes()))
    for each in (path, tmp_path / "folder", tmp_path / "packed"):
        assert contents(each, "/a", "/b", "/c") == [b"1", b"2", None]


def test_a_hard_link_keeps_its_content_and_changes_nothing_else(tmp_path):
    second = {"d/b": Hard("a"), "d/.wh..wh..opq": "", "stray": Hard("a/x/y"), "d/circle": Hard("d")}
    path = save(tmp_path / "image.tar", map(tar, [{"a": "old", "c": "kept"}, second, {"e": Hard("c/x"), ".wh.a": ""}]))
    assert contents(path, "/a", "/d/b", "/c", "/d/circle/b") == [None, b"old", b"kept", None]


def test_links_never_reach_this_machine(tmp_path):
    (secret := tmp_path / "secret").write_text("outside")
    entries = {"whole": Link(secret), "up": Link("../" * 20 + str(secret)), "a": Link("b"), "b": Link("/a")}
    assert contents(save(tmp_path / "image.tar", [tar(entries)]), "/whole", "/up", "/a", "/a/x") == [None] * 4


def long_header():
    member = tarfile.TarInfo("a")
    member.pax_headers = {"comment": "x" * (9 << 20)}
    return gzip.compress(member.tobuf(tarfile.PAX_FORMAT), 1)


TWO = tar({"a": "x" * 600, "b": "y" * 600})
BAD_LAYERS = {
    "climbs out": lambda: [tar({"a/../../x": ""})],
    "climbs out of it": lambda: [tar({"a": Hard("../x")})],
    "cut short": lambda: [TWO[:1000]],
    "damaged or cut short": lambda: [TWO[:1600]],
    "it is damaged": lambda: [TWO[:1536] + b"?" * 512 + TWO[2048:]],
    "a layer is damaged": lambda: [gzip.compress(TWO)[:-20]],
    "not a whole tar": lambda: [b"text" * 200],
    "200 deep": lambda: [tar({"a/" * 300 + "b": ""})],
    "larger than 8 MB": lambda: [long_header()],
    "more than 1000 layers": lambda: [b""] * 1001,
    "unpacks to more than 20 MB": lambda: [gzip.compress(bytes((8 << 20) + each)) for each in range(3)],
}


@pytest.mark.parametrize("message", BAD_LAYERS)
def test_a_bad_layer_is_refused_and_leaves_nothing_behind(tmp_path, monkeypatch, message):
    monkeypatch.setattr("envcheck._images.layers._ALWAYS_ALLOWED", 20 << 20)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = save(tmp_path / "image.tar", BAD_LAYERS[message]())
    with pytest.raises(envcheck.InputError, match=message):
        envcheck.check(image=path)
    assert os.listdir(tmp_path) == ["image.tar"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"usr/bin/python3": ""}, "`docker export` does not"),
        ({"manifest.json": "{"}, "is not JSON"),
        ({"manifest.json": "[]"}, "not as the format demands"),
        ({"manifest.json": "[1, 2]"}, "holds 2 images"),
        ({"manifest.json": json.dumps([{"Config": "../c", "Layers": []}])}, "climbs out"),
        ({"manifest.json": json.dumps([{"Config": "c", "Layers": []}]), "c": '{"os": "windows"}'}, "only images for L"),
    ],
)
def test_what_is_no_image_is_refused(tmp_path, files, message):
    (path := tmp_path / "image.tar").write_bytes(tar(files))
    with pytest.raises(envcheck.InputError, match=message):
        envcheck.check(image=path)


def test_a_mutated_archive_is_read_or_refused(tmp_path):
    path, chance, outcomes = tmp_path / "image.tar", random.Random(0), set()
    save(path, [TWO, gzip.compress(TWO)], Cmd=["x"], Env=["A=b"])
    whole = path.read_bytes()
    places = [index for index, byte in enumerate(whole) if byte]
    for _ in range(300):
        stream = io.BytesIO(whole)
        stream.seek(chance.choice(places))
        stream.truncate() if chance.random() < 0.2 else stream.write(chance.choice([b"\0", b"7", b'"', b"\xff"]))
        path.write_bytes(stream.getvalue())
        try:
            outcomes.add(len(contents(path, "/a")))
        except envcheck.InputError:
            outcomes.add("refused")
    assert outcomes == {1, "refused"}


def test_a_name_is_saved_by_the_engine_and_never_pulled(tmp_path, monkeypatch):
    saved, copy = save(tmp_path / "image.tar", [tar({"a": "1"})]), shutil.which("cp")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(envcheck.InputError, match="docker save --output"):
        contents("app:1")
    (engine := tmp_path / "podman").write_text(f'#!/bin/sh\n[ "$1 $4" = "save app:1" ] && {copy} {saved} "$3"\n')
    engine.chmod(0o755)
    assert contents("app:1", "/a") == [b"1"]
    with pytest.raises(envcheck.InputError, match="podman says"):
        contents("app:2")
