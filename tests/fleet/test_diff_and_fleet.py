import copy
import json
import os
import random
import socket
import subprocess
import sys
import uuid

import pytest
from support import Environment, cli, compile_extension, compile_library, open_terminal

import envcheck
from envcheck._cli import main
from envcheck._fleet import diff

MACHINE = {
    "snapshot": 1,
    "python": {"version": "3.11.9", "prefix": "/opt/env"},
    "os": {"name": "linux", "version": "6.1", "glibc": "2.36"},
    "cpu": {"arch": "x86_64", "flags": ["sse2", "avx2"]},
    "driver": {"version": "550.54.14", "cuda": "12.4"},
    "gpu": [{"name": "Tesla T4", "capability": "7.5"}],
    "packages": [{"name": "torch", "version": "2.5.1", "variant": "cuda", "cuda": "12.4", "modules": ["torch"]}],
}
OLD_DRIVER = {"version": "470.256.02", "cuda": "11.4"}


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        status = main([*map(str, arguments)])
        output = capsys.readouterr()
        return status, json.loads(output.out) if output.out[:1] == "{" else output.out + output.err

    return command


def save(path, **changes):
    path.write_text(json.dumps({**MACHINE, **changes}))
    return path


def snapshot_of(env, path):
    path.write_text(envcheck.collect(python=env.python).to_json())
    return path


def rows(document):
    return [(row["fact"], row["a"], row["b"], row["findings"]) for row in document["differences"]]


def test_the_version_behind_a_finding_comes_first(command, tmp_path):
    files = []
    for name, version, source in (("works", "2.0", "feature = 1"), ("fails", "1.0", "other = 1")):
        env = Environment(tmp_path / name)
        env.install("bystander", version)
        env.install("core", version, {"core/__init__.py": source})
        env.install("addon", files={"addon/__init__.py": "from core import feature"}, requires=["core>=2"])
        files.append(snapshot_of(env, tmp_path / f"{name}.json"))
    status, document = command("diff", *files, "--format=json")
    assert (status, document["a"]["ok"], document["b"]["findings"][0]["rule"]) == (1, True, "missing-name")
    assert rows(document) == [
        ("packages.core", "2.0", "1.0", ["missing-name"]),
        ("python.prefix", str(tmp_path / "works"), str(tmp_path / "fails"), []),
        ("packages.bystander", "2.0", "1.0", []),
    ]
    text = command("diff", *files)[1]
    assert text.index("2.0 -> 1.0  [missing-name]") < text.index("bystander") < text.index("Only in B")
    assert command("diff", files[0], files[0])[0] == 0
    assert command("diff", files[1], files[1])[1].endswith("No differences.\n")


def test_a_variable_that_misleads_the_loader(command, env, tmp_path, monkeypatch):
    good = compile_library(env.site / "native/libhelp.so", "int help(void) { return 1; }")
    compile_library(tmp_path / "old/libhelp.so", "int other;")
    flags = f"-L{good.parent}", "-lhelp", "-Wl,-rpath,$ORIGIN,--enable-new-dtags"
    module = compile_extension(good.parent, "_core", "int help(void); int use(void) { return help(); }", *flags)
    files = {"native/__init__.py": "from . import _core", "native/libhelp.so": None, f"native/{module.name}": None}
    env.install("native", files=files)
    a = snapshot_of(env, tmp_path / "a.json")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "old"), prepend=os.pathsep)
    assert "undefined symbol" in env.import_error("native")
    b = tmp_path / "b.json"
    b.write_text(cli("snapshot", "--python", env.python).stdout)
    fact, _, _, findings = rows(command("diff", a, b, "--format=json")[1])[0]
    assert fact == "env.LD_LIBRARY_PATH" and findings


def test_only_the_facts_that_change_the_verdict_are_blamed(command, tmp_path):
    changes = {"os": {**MACHINE["os"], "version": "5.4"}, "cpu": {"arch": "x86_64", "flags": ["sse2", "sha_ni"]}}
    a, b = save(tmp_path / "a.json", host="a"), save(tmp_path / "b.json", host="b", driver=OLD_DRIVER, **changes)
    assert rows(command("diff", a, b, "--require=cuda", "--format=json")[1]) == [
        ("driver.cuda", "12.4", "11.4", ["driver-too-old"]),
        ("driver.version", "550.54.14", "470.256.02", ["driver-too-old"]),
        ("cpu.flags", "avx2", "sha_ni", []),
        ("os.version", "6.1", "5.4", []),
    ]


def save_node(folder, number, visible=0, **changes):
    cards = [{**MACHINE["gpu"][0], "uuid": f"GPU-{uuid.UUID(int=(2 * number + n) << 96)}"} for n in range(2)]
    own = {
        "host": f"node{number}.cluster",
        "gpu": cards,
        "memory": {"total": (64 << 30) - 4096 * number},
        "env": {"CUDA_VISIBLE_DEVICES": cards[visible]["uuid"], "PYTHONPATH": f"/scratch/node{number}/lib"},
    }
    return save(folder / f"node{number}.json", **own, **changes)


def test_like_nodes_are_judged_once_and_the_odd_one_is_shown(command, tmp_path, monkeypatch):
    for number in range(1000):
        save_node(tmp_path, number, **({"driver": OLD_DRIVER} if number == 0 else {}))
    judged, judge = [], diff.judge
    monkeypatch.setattr(diff, "judge", lambda *arguments: judged.append(1) or judge(*arguments))
    status, text = command("fleet", tmp_path, "--require=cuda")
    assert status == 1 and len(judged) < 10
    assert "Group 1, 999 nodes" in text and "Group 2, 1 node: node0\n" in text
    assert "550.54.14 -> 470.256.02  [driver-too-old]" in text
    assert text.endswith("1000 nodes in 2 groups: 999 ok, 1 not ok.\n")
    assert command("fleet", tmp_path, "--ignore=driver-too-old", "--strict")[0] == 0


def test_it_matters_which_card_is_visible(command, tmp_path):
    for number in range(3):
        save_node(tmp_path, number, visible=number // 2)
    groups = command("fleet", tmp_path, "--format=json")[1]["groups"]
    assert [group["nodes"] for group in groups] == [["node0", "node1"], ["node2"]]


def test_unreadable_nodes_are_reported_and_the_rest_checked(command, tmp_path):
    text = save(tmp_path / "plain.json").read_text()
    (tmp_path / "windows.JSON").write_text(json.dumps(MACHINE, indent=2).replace("\n", "\r\n"), encoding="utf-16")
    damaged = {"cut": text[:50], "deep": "[" * 10**5, "empty": "", "report": '{"format": 1}', "\x1b[2J": "[]"}
    for name, content in damaged.items():
        (tmp_path / f"{name}.json").write_text(content)
    os.mkfifo(tmp_path / "pipe.json")
    status, document = command("fleet", tmp_path, "--format=json")
    assert (status, document["ok"], [group["nodes"] for group in document["groups"]]) == (
        2,
        False,
        [["plain", "windows"]],
    )
    assert [entry["node"] for entry in document["unchecked"]] == sorted([*damaged, "pipe"])
    assert "\x1b" not in command("fleet", tmp_path)[1]


def test_bad_arguments_are_refused(command, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, text = command("fleet", f"--address=127.0.0.1:{closed.getsockname()[1]}")
    assert status == 2 and ("cannot reach Ray" in text or "envcheck-ml[ray]" in text)
    for arguments, words in [
        (["fleet", tmp_path], "has no .json file"),
        (["fleet", tmp_path / "absent"], "cannot read the folder"),
        (["fleet", tmp_path, "--address=auto"], "cannot go with --address"),
        (["fleet", tmp_path, "--timeout=nan"], "--timeout must be"),
        (["fleet", tmp_path, "--ignore=no-such"], "no such rule"),
        (["diff", tmp_path / "a", tmp_path / "b"], "cannot read"),
    ]:
        status, text = command(*arguments)
        assert status == 2 and words in text


def test_progress_is_drawn_on_a_terminal_only(tmp_path):
    save(tmp_path / "a.json")
    assert cli("fleet", tmp_path).stderr == ""
    screen, terminal = open_terminal()
    subprocess.run([sys.executable, "-m", "envcheck", "fleet", tmp_path], stderr=terminal, stdout=subprocess.DEVNULL)
    assert b"#] 1/1 nodes" in os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)


def test_damaged_snapshots_never_raise(command, env, tmp_path):
    env.install("addon", files={"addon/__init__.py": "import absent"}, requires=["absent"])
    real = {**json.loads(envcheck.collect(python=env.python).to_json()), "gpu": MACHINE["gpu"]}
    chance = random.Random(8)
    for number in range(200):
        place = data = copy.deepcopy(real)
        while True:
            key = chance.choice(list(place) if isinstance(place, dict) else range(len(place)))
            if not (isinstance(place[key], (dict, list)) and place[key]) or chance.random() < 0.2:
                break
            place = place[key]
        place[key] = chance.choice([None, "", "\\", '"', "/", "\udc80", "a/b", -1, 10**30, [], {}, [{}], [""], True])
        (tmp_path / f"{number}.json").write_text(json.dumps(data))
    document = command("fleet", tmp_path, "--format=json")[1]
    assert document["unchecked"] and len(document["groups"]) > 1
    assert len(document["unchecked"]) + sum(len(group["nodes"]) for group in document["groups"]) == 200
