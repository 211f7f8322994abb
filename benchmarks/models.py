"""Times --model on a sparse folder of 100 GB in 30 safetensors shards.

Usage: python benchmarks/models.py [VENV]. Name an environment with transformers to include the questions put to it.
Needs Linux. Exits with 1 if the folder adds a second or more, or gets no warning about memory.
"""

import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHARDS, TENSORS, SHAPE = 30, 25, [8192, 8192]
RUNS = 5


def write_folder(folder):
    size, weight_map = 2 * SHAPE[0] * SHAPE[1], {}
    for shard in range(1, SHARDS + 1):
        name = f"model-{shard:05}-of-{SHARDS:05}.safetensors"
        tensors = {
            f"layers.{shard}.{n}.weight": {"dtype": "BF16", "shape": SHAPE, "data_offsets": [n * size, (n + 1) * size]}
            for n in range(TENSORS)
        }
        header = json.dumps(tensors).encode()
        with open(folder / name, "wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            file.truncate(file.tell() + TENSORS * size)
        weight_map.update(dict.fromkeys(tensors, name))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"}))


def check(*arguments):
    """The seconds, the peak memory in MB and the report of one run with no cache."""
    python = sys.argv[1] if sys.argv[1:] else sys.executable
    command = [sys.executable, "-m", "envcheck", "check", "--no-cache", "--python", python, *arguments]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        report = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss // 1024, report


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder))
        runs = [(check(), check("--model", folder)) for _ in range(RUNS)]
    (alone, base_peak, _), (with_model, peak, report) = map(min, zip(*runs))
    warning = next((line for line in report.splitlines() if "model-too-large" in line), None)
    print(f"environment  {alone:.2f} s, {base_peak} MB")
    print(f"with model   {with_model:.2f} s, {peak} MB ({with_model - alone:+.2f} s, the best of {RUNS} runs each)")
    print(warning or "no warning about memory")
    return int(with_model - alone >= 1 or not warning)


if __name__ == "__main__":
    sys.exit(main())
