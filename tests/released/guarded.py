"""Programs that use the guard as the docs of a release told them to, and a way to really run them."""

import re

from support import ROOT, Environment, run

GUARD = "import envcheck\nenvcheck.assert_ok()\n"
SOUND = {"torch/__init__.py": "def zeros(size): return [0] * size"}
BROKEN = {"torch/__init__.py": "import nowhere"}
# Each has the files of an installed package of the ML stack, a program, and the variables that it starts with.
PROGRAMS = {
    "sound": (SOUND, f"{GUARD}import torch\ntorch.zeros(1)", {}),
    "broken": (BROKEN, GUARD, {}),
    "broken_with_warn": (BROKEN, GUARD, {"ENVCHECK": "warn"}),
    "broken_with_off": (BROKEN, GUARD, {"ENVCHECK": "off"}),
    "ignored": (BROKEN, "import envcheck\nenvcheck.assert_ok(ignore=['missing-module:torch'], cache=False)", {}),
    "only_another": (BROKEN, "import envcheck\nenvcheck.assert_ok(only='lib')", {}),
    "strict": ({**SOUND, "torch/cuda.py": ""}, "import envcheck\nenvcheck.assert_ok(strict=True)", {}),
    "caught": (
        BROKEN,
        "import envcheck\ntry:\n    envcheck.assert_ok()\nexcept envcheck.IncompatibleEnvironmentError as error:\n"
        "    (finding,) = error.report.errors\n    print(finding.rule, finding.breaks, error.report.ok)",
        {},
    ),
    "bad_argument": (SOUND, "import envcheck\nenvcheck.assert_ok(require='quantum')", {}),
    "report": (BROKEN, "import envcheck\nprint([each.rule for each in envcheck.check().errors])", {}),
    "snapshot": (BROKEN, "import envcheck\nprint(envcheck.check(snapshot=envcheck.collect()).ok)", {}),
    "own_script": (SOUND, "import envcheck\nenvcheck.assert_ok(script=__file__)\nimport torch", {}),
    "optional_import": (SOUND, f"{GUARD}try:\n    import nowhere\nexcept ImportError:\n    pass", {}),
    "branch_not_taken": (SOUND, f"{GUARD}import sys, torch\nif len(sys.argv) > 1:\n    torch.gone()", {}),
    "shim_before": (BROKEN, f"import sys, types\nsys.modules['nowhere'] = types.ModuleType('nowhere')\n{GUARD}", {}),
    "fails_after_the_guard": (SOUND, f"{GUARD}import lib\nlib.gone()", {}),
}


def ending(name, python, folder):
    """How the program ends with the envcheck that `python` imports. The second start is answered from the cache."""
    files, source, variables = PROGRAMS[name]
    env = Environment(folder / "env", python)
    env.install("torch", "2.5.1", files)
    env.install("lib")
    # This lets the program import envcheck and its dependencies, while only the two packages above are installed.
    places = run(python, "-c", _PLACES, cwd=folder, check=True).stdout.split("\n")
    for place in filter(None, places):
        (env.site / place.rpartition("/")[2]).symlink_to(place)
    (env.site / "constraints").symlink_to(ROOT / "constraints")  # In a checkout, they lie beside the package.
    (folder / "app.py").write_text(f"{source}\nprint('finished')\n")
    variables = {"ENVCHECK_CACHE": folder / "cache", "PYTHONPATH": "", **variables}
    first, second = (_summary(run(env.python, "app.py", env=variables, cwd=folder)) for _ in range(2))
    assert first == second
    return first


_PLACES = """
from importlib.util import find_spec
names = "envcheck packaging psutil yaml distro pynvml tomli importlib_metadata zipp".split()
for spec in filter(None, map(find_spec, names)):
    print((spec.submodule_search_locations or [spec.origin])[0])
"""


def _summary(done):
    return {
        "status": done.returncode,
        "output": done.stdout,
        "raised_or_warned": sorted(set(re.findall(r"(\w+(?:Error|Warning)): ", done.stderr)) - {"ModuleNotFoundError"}),
        "rules": re.findall(r"^(?:error|warning)\[([\w-]+)\]", done.stderr, re.M),
    }
