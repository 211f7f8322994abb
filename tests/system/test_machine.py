"""The processor and memory as they are read here, and environments made for other machines."""

import json
import platform

import psutil
import pytest
from cross import zig
from support import EXTENSION_SUFFIX, run

import envcheck
from envcheck._rules import mapping
from envcheck._rules.cpu import x86_level
from envcheck._system import System, machine


@pytest.mark.skipif(platform.machine() != "x86_64", reason="levels are x86-64's")
def test_the_level_is_the_one_that_glibc_finds():
    usage = run("/lib64/ld-linux-x86-64.so.2", "--help").stdout
    if "x86-64-v2" not in usage:
        pytest.skip("glibc is older than 2.33")
    supported = [level for level in (2, 3, 4) if f"x86-64-v{level} (supported" in usage]
    cpu = machine.collect_cpu(System({}), "", mapping("cpu", "cpuid", tuple[int, ...]))
    assert x86_level(cpu) == max(supported, default=1)


def test_an_emulated_arm_takes_none_of_its_hosts_flags():
    assert machine.parse_cpuinfo("model name\t: Xeon\nflags\t\t: fpu sse2\n", "aarch64") == (None, None)
    assert machine.parse_cpuinfo("processor\t: 0\nFeatures\t: fp asimd\n", "aarch64") == (None, ("fp", "asimd"))


def test_memory_is_known_though_swap_is_not(monkeypatch):
    def refuse():
        raise RuntimeError("PdhAddEnglishCounterW failed. Performance counters may be disabled.")

    monkeypatch.setattr(psutil, "swap_memory", refuse)
    memory = machine.collect_memory(System({}))
    assert (memory.total, memory.swap) == (psutil.virtual_memory().total, None)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="aarch64 must be foreign")
def test_an_environment_that_was_made_for_a_board(env, tmp_path):
    name = "board/_core" + EXTENSION_SUFFIX.replace("x86_64", "aarch64")
    env.install("board", files={"board/__init__.py": "from . import _core", name: b""})
    zig(tmp_path, "clang", "--target=aarch64-linux-gnu", "-fPIC", "-xc", "-c", "-", "-o", "a.o", source="int a = 1;")
    zig(tmp_path, "ld.lld", "-shared", "-zmax-page-size=4096", "a.o", "-o", env.site / name)
    snapshot = envcheck.collect(python=env.python)
    assert [library["arch"] for library in json.loads(snapshot.to_json())["libraries"]] == ["aarch64"]
    expected = {"raspberry-pi-4": [], "raspberry-pi-5": ["page-size"], "raspberry-pi-4-32bit": ["wrong-architecture"]}
    for target, rules in expected.items():
        assert [error.rule for error in envcheck.check(snapshot=snapshot, target=target).errors] == rules
