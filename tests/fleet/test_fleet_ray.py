"""A real Ray of three nodes in two environments, neither of which has envcheck. It has a network of its own."""

import contextlib
import importlib.util
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from support import ROOT, Environment, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux" or not importlib.util.find_spec("ray"), reason="needs Ray on Linux"),
]
HOST = "127.0.0.2"  # In a cluster, Ray swaps 127.0.0.1 for the machine's outer address.
ADDRESS = f"{HOST}:6379"
# Brings up the loopback device (SIOCSIFFLAGS), and lasts until its input is closed.
NETWORK = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
print("up", flush=True)
sys.stdin.read()
"""
RULE = """
format = 1
summary = "card 3 is unwell"
severity = "warning"
sources = ["this test"]
when = { env.CUDA_VISIBLE_DEVICES = "3" }
fixes = [{ summary = "use another card" }]
examples = [{ fires = true, env.CUDA_VISIBLE_DEVICES = "3" }, { fires = false, env.CUDA_VISIBLE_DEVICES = "2" }]
"""


class Cluster:
    def __init__(self, folder, network):
        self.folder = Path(folder)
        self.launchers = {}
        self.inside = ["nsenter", f"--target={network.pid}", "--user", "--net", "--preserve-credentials"]
        # Without this file Ray asks the cloud's metadata service, even with usage statistics off.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        (self.folder / "tmp").mkdir()
        self.environ = {
            "HOME": folder,
            "TMPDIR": str(self.folder / "tmp"),
            "RAY_TMPDIR": folder,
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_enable_worker_prestart": "0",
            "ENVCHECK_CACHE": str(self.folder / "cache"),
        }

    def start(self, name, env, **variables):
        role = ["--head", "--port=6379", "--include-dashboard=false", "--disable-usage-stats"]
        if self.launchers:
            role = [f"--address={ADDRESS}"]
        command = [*self.inside, env.python, "-m", "ray.scripts.scripts", "start", "--block", *role]
        command += [f"--node-name={name}", f"--node-ip-address={HOST}", "--num-cpus=0", '--resources={"TPU": 0}']
        command += [f"--object-store-memory={80 << 20}", "--min-worker-port=0", "--max-worker-port=0"]
        command += ["--dashboard-agent-listen-port=0"]
        with open(self.folder / f"{name}.log", "w") as log:
            environ = {**os.environ, **self.environ, "PYTHONUNBUFFERED": "1", **variables}
            self.launchers[name] = subprocess.Popen(
                command, env=environ, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        log, deadline = self.folder / f"{name}.log", time.monotonic() + 180
        while "Ray runtime started" not in log.read_text():
            assert self.launchers[name].poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)

    def raylet(self, name):
        return next(child for child in psutil.Process(self.launchers[name].pid).children() if child.name() == "raylet")

    def cli(self, *arguments, env):
        return run(*self.inside, sys.executable, "-m", "envcheck", *arguments, env=env, cwd=ROOT)

    def fleet(self, *arguments):
        done = self.cli("fleet", f"--address={ADDRESS}", "--format=json", *arguments, env=self.environ)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    def stop(self):
        # Each process that was started here inherits the folder's name, even one whose parent has gone.
        started = []
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("RAY_TMPDIR") == str(self.folder):
                with contextlib.suppress(psutil.NoSuchProcess):
                    started += [process, *process.children(recursive=True)]
        for process in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for launcher in self.launchers.values():
            launcher.wait()


@pytest.fixture
def cluster():
    """Ray probes for the machine's outer address and listens there, so it is given a network with loopback alone."""
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs unshare and nsenter")
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-c", NETWORK]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as network,
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as folder,  # Its socket paths must be short.
    ):
        if not network.stdout.readline():
            pytest.skip("network namespaces are not allowed here")
        cluster = Cluster(folder, network)
        try:
            yield cluster
        finally:
            cluster.stop()


def node_environment(prefix, core_version, core_source):
    env = Environment(prefix)
    # Python runs this line and so finds Ray; envcheck does not, and sees just the two packages.
    (env.site / "ray.pth").write_text(f"import sys; sys.path.append({sysconfig.get_path('purelib')!r})\n")
    env.install("core", core_version, {"core/__init__.py": core_source})
    env.install("addon", files={"addon/__init__.py": "from core import feature\n"}, requires=["core>=2"])
    return env


def test_cluster_with_an_odd_a_dead_and_a_frozen_node(cluster, tmp_path):
    good = node_environment(tmp_path / "good", "2.0", "feature = 1")
    old = node_environment(tmp_path / "old", "1.0", "other = 1")
    assert good.import_error("addon") is None and "feature" in old.import_error("addon")
    cluster.start("head", good)
    cluster.start("twin", good)
    cluster.start("odd", old, CUDA_VISIBLE_DEVICES="3")
    rules = tmp_path / "rules"
    rules.mkdir()
    (rules / "third-card.toml").write_text(RULE)

    status, fleet = cluster.fleet("--rules", rules)
    assert (status, fleet["unchecked"]) == (1, [])
    usual, odd = fleet["groups"]
    assert (usual["nodes"], usual["report"]["findings"], odd["nodes"]) == (["head", "twin"], [], ["odd"])
    assert odd["differences"][0] == {"fact": "packages.core", "a": "2.0", "b": "1.0", "findings": ["missing-name"]}
    assert {"fact": "env.CUDA_VISIBLE_DEVICES", "a": None, "b": "3", "findings": ["third-card"]} in odd["differences"]
    assert not (cluster.folder / "cache").exists() and not list(cluster.folder.glob("tmp/envcheck-*"))

    twin = cluster.raylet("twin")
    twin.terminate()
    cluster.raylet("odd").send_signal(signal.SIGSTOP)
    status, fleet = cluster.fleet("--timeout=10")
    assert status == 2
    assert [group["nodes"] for group in fleet["groups"]] == [["head"]]
    assert [entry["node"] for entry in fleet["unchecked"]] == ["odd", "twin"]


def test_a_ray_of_its_own_leaves_nothing_behind(cluster, env):
    env.install("lonely")
    environ = {"TMPDIR": cluster.folder, "RAY_TMPDIR": cluster.folder, "HOME": cluster.folder / "tmp"}
    before = set(cluster.folder.rglob("*"))
    done = cluster.cli("fleet", "--address=local", "--python", env.prefix, env=environ)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Group 1, 1 node") and f"{env.prefix}, 1 package" in done.stdout
    assert set(cluster.folder.rglob("*")) == before
