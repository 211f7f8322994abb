"""Asks every node of a Ray cluster for its snapshot."""

import collections
import contextlib
import importlib.util
import io
import os
import site
import socket
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Optional
from urllib.parse import urlsplit

from envcheck._errors import InputError
from envcheck._fleet import task
from envcheck._fleet.nodes import Answer
from envcheck._rules import CONSTRAINTS

# A node runs the same version of Python, so it needs the backports just where they are installed here.
_SHIPPED = ("envcheck", "packaging", "pynvml", "tomli")
_SCALED_DOWN = 4  # AUTOSCALER_DRAIN_IDLE, in Ray's NodeDeathInfo.


def bundle(rules: Sequence[str]) -> bytes:
    """envcheck, its data, its pure-Python dependencies and the user's rules, as a zip file."""
    roots = {"envcheck/constraints": Path(CONSTRAINTS), **{f"rules-{n}": Path(path) for n, path in enumerate(rules)}}
    files = {}
    for name in _SHIPPED:
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            if spec.submodule_search_locations:
                roots[name] = Path(spec.origin).parent
            else:
                files[f"{name}.py"] = Path(spec.origin)
    for name, root in roots.items():
        paths = (path for path in root.rglob("*") if path.suffix.lower() in (".py", ".toml"))
        files.update({f"{name}/{path.relative_to(root).as_posix()}": path for path in paths})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in files.items():
            archive.writestr(name, path.read_bytes())
    return buffer.getvalue()


class Cluster:
    def __init__(self, ray: Any, home: Optional[str]) -> None:
        self._ray = ray
        self._home = home  # The real one, where Ray was started with another.
        self.nodes = [node for node in ray.nodes() if node["Alive"] or node.get("DeathReason") != _SCALED_DOWN]

    def ask(self, arguments: dict[str, object], rules: Sequence[str], seconds: float) -> Iterator[Answer]:
        """One answer a node, as they come. `arguments` are for `envcheck.collect`."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        ray, names = self._ray, _names(self.nodes)
        # Functions of a module that cannot be imported are pickled whole, so the node need not have it.
        scope: dict[str, Any] = {"__name__": "envcheck-task"}
        exec(Path(task.__file__).read_text(encoding="utf-8"), scope)
        remote = ray.remote(num_cpus=0, max_retries=0)(scope["take_snapshot"])  # A busy node answers too.
        shipped = ray.put(bundle(rules))
        pending = {}
        for node in self.nodes:
            if node["Alive"]:
                pinned = remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False))
                pending[pinned.remote(shipped, arguments, seconds, self._home)] = node["NodeID"]
            else:
                yield Answer(node["NodeID"], names[node["NodeID"]], problem="the node is dead")
        # The grace lets a slow node give up by itself, and so remove its files.
        deadline = time.monotonic() + seconds + min(seconds, 5)
        while pending and (ready := ray.wait(list(pending), timeout=max(deadline - time.monotonic(), 0))[0]):
            node_id = pending.pop(ready[0])
            try:
                text, problem = ray.get(ready[0], timeout=5)
            except ray.exceptions.RayError as error:
                text, problem = "", f"{type(error).__name__}: {str(error).strip().splitlines()[-1][:200]}"
            yield Answer(node_id, names[node_id], text, problem or None)
        for reference, node_id in pending.items():
            ray.cancel(reference)
            yield Answer(node_id, names[node_id], problem=f"no answer in {seconds:g} s")


def _names(nodes: Sequence[dict[str, Any]]) -> dict[str, str]:
    """The name given to `ray start`, or else the host's; with part of the id where that is not enough."""
    names = {}
    for node in nodes:
        is_unnamed = node["NodeName"] == node["NodeManagerAddress"]
        names[node["NodeID"]] = node["NodeManagerHostname" if is_unnamed else "NodeName"]
    uses = collections.Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name}/{key[:8]}" for key, name in names.items()}


@contextlib.contextmanager
def connected(address: Optional[str]) -> Iterator[Cluster]:
    """To the given cluster; else to the Ray that runs on this machine; else to one started for the purpose."""
    if importlib.util.find_spec("ray") is None:
        raise InputError("name a folder of snapshots, or, for a Ray cluster: pip install 'envcheck-ml[ray]'")
    raylets = _raylets()
    address = address or os.getenv("RAY_ADDRESS") or ("auto" if raylets else "local")
    if address not in ("auto", "local"):
        _knock(address)
    home, before = os.path.expanduser("~"), dict(os.environ)
    with contextlib.ExitStack() as stack:
        stack.callback(os.environ.update, before)
        stack.callback(os.environ.clear)
        # Under `uv run`, Ray would give the nodes a copy of this environment in place of their own.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
        on_loopback = any(word.startswith("--node_ip_address=127.") for command in raylets for word in command)
        if address == "local" or (on_loopback and address.startswith(("auto", "127.", "localhost:"))):
            # On every system, this keeps Ray from looking for an outer address.
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray")) if address == "local" else None
        settings = _private(folder) if folder else {}
        import ray

        try:
            ray.init(address, logging_level="error", log_to_driver=False, **settings)
        except Exception as error:  # A node that is slow to start raises just that.
            raise InputError(f"cannot use Ray at {address}: {error}") from None
        stack.callback(ray.shutdown)
        yield Cluster(ray, home if settings else None)


def _raylets() -> list[list[str]]:
    """The command line of each Ray node on this machine."""
    import psutil

    processes = (process.info for process in psutil.process_iter(["name", "cmdline"]))
    return [process["cmdline"] for process in processes if process["name"] == "raylet" and process["cmdline"]]


def _knock(address: str) -> None:
    """Ray itself would try for minutes."""
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if not (place.hostname and place.port):
            raise ValueError("it is not HOST:PORT, ray://HOST:PORT, auto or local")
        socket.create_connection((place.hostname, place.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach Ray at {address}: {error}") from None


def _private(folder: str) -> dict[str, Any]:
    """Prepare for a Ray that talks on loopback only, and keeps its files in the folder."""
    # Without this file in its home folder, Ray asks the cloud's metadata service, even with usage statistics off.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=folder, RAY_BACKEND_LOG_LEVEL="warning")
    return {
        "include_dashboard": False,
        "num_cpus": 1,
        "object_store_memory": 80 << 20,
        "resources": {"TPU": 0},  # Finding a TPU would lead to the metadata service too.
        "_node_ip_address": "127.0.0.1",
        "_temp_dir": folder,
    }
