"""Measures what torch.load takes, and writes constraints/tables/torch_load.toml anew.

Usage: python tools/torch_load.py PYTHON...   Each interpreter has safetensors, and another release of torch.
"""

import contextlib
import datetime
import importlib
import io
import json
import os
import pickletools
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

TABLE = Path(__file__).parent.parent / "constraints/tables/torch_load.toml"
REGISTERING = ("torch.nested", "torch._dynamo", "torch.distributed.tensor", "torch.distributed._serialization")


def works(load, **variables):
    os.environ.update(variables)
    try:
        load()
        return True
    except Exception:
        return False
    finally:
        for name in variables:
            del os.environ[name]


def has_opcode(unpickler, opcode):
    try:
        unpickler.load(io.BytesIO(opcode.code.encode("latin-1")))
    except Exception as error:
        return "Unsupported operand" not in str(error)
    return True


def measure():
    import torch
    from torch import _weights_only_unpickler as unpickler

    torch.save(1, "safe.pt")
    torch.save(range(1), "unsafe.pt")
    torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save("script.pt")
    Path("empty.safetensors").write_bytes(b"\2\0\0\0\0\0\0\0{}")
    is_default = not works(lambda: torch.load("unsafe.pt"))
    traits = {
        "is-default": is_default,
        "can-be-forced": not works(
            lambda: torch.load("unsafe.pt", weights_only=False), TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"
        ),
        "can-be-waived": is_default and works(lambda: torch.load("unsafe.pt"), TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"),
        "refuses-both-variables": not works(
            lambda: torch.load("safe.pt"),
            TORCH_FORCE_WEIGHTS_ONLY_LOAD="1",
            TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1",
        ),
        "refuses-torchscript": not works(lambda: torch.load("script.pt", weights_only=True)),
        "reads-safetensors": works(lambda: torch.load("empty.safetensors")),
    }
    for module in REGISTERING:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    return {
        "version": ".".join(torch.__version__.split(".")[:2]),
        "traits": [name for name, holds in traits.items() if holds],
        "opcodes": [opcode.name for opcode in pickletools.opcodes if has_opcode(unpickler, opcode)],
        "names": [*unpickler._get_allowed_globals(), *getattr(unpickler, "_get_user_allowed_globals", dict)()],
    }


def main(pythons):
    found = []
    for python in pythons:
        with tempfile.TemporaryDirectory() as folder:
            command = [os.path.abspath(python), "-W", "ignore", os.path.abspath(__file__)]
            found.append(json.loads(subprocess.check_output(command, cwd=folder)))
    text = f"format = 1\ndated = {datetime.date.today()}\n"
    text += 'sources = ["measured on each of these releases by tools/torch_load.py"]\n\n'
    text += (
        "# What torch.load does, above all under weights_only. Each row has what its release adds to the rows above.\n"
    )
    text += (
        "# The names include those that a module of torch allows when it is imported, and those that were dropped.\n"
    )
    seen = set()
    for release in sorted(found, key=lambda each: [*map(int, each["version"].split("."))]):
        text += f'\n[[release]]\nversion = "{release.pop("version")}"\n'
        for key, values in release.items():
            if added := sorted(set(values) - seen):
                lines = textwrap.wrap(json.dumps(added)[1:-1] + ",", 118, break_on_hyphens=False)
                text += f"{key} = [\n" + "".join(f"  {line}\n" for line in lines) + "]\n"
        seen.update(*release.values())
    TABLE.write_text(text)


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else print(json.dumps(measure()))
