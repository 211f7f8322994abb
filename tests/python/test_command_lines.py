"""The options of click, typer, fire, absl and hydra decide a program's way. A real run is the oracle."""

import shlex
import sys

import pytest
from support import run

import envcheck

BODY = """
    if str(weights).endswith(".onnx"):
        import absent_runtime
    if size > 8 and not quiet:
        import absent_tiler
"""
CLICK = f"""
@click.option("--weights", "-w", default="best.pt", type=click.Path())
@click.option("--side", "size", default=4, show_default=True)
@click.option("--quiet/--loud", default=False)
@click.option("--tag", multiple=True)
@click.option("--list", is_flag=True, is_eager=True, expose_value=False, callback=lambda c, _, v: v and c.exit())
def main(weights, size, quiet, tag):{BODY}"""
TYPER = f"""
@app.command()
def main(
    weights: Annotated[Path, typer.Option("--weights", "-w")] = "best.pt",
    size: int = typer.Option(4, "--side"),
    quiet: bool = False,
):{BODY}"""
TYPER_APP = "import typer\nfrom pathlib import Path\nfrom typing import Annotated\napp = typer.Typer()"
FIRE = f"import fire\ndef main(weights='best.pt', side=4, quiet=False):\n    size = side{BODY}"
OPTIONS = ["", "--weights a.onnx", "--side 9", "--side=9 --quiet", "--weights a.onnx --help"]
COMMANDS = [*(f"main {each}" for each in OPTIONS), "other"]
PROGRAMS = {
    "click": (f"import click\n@click.command(){CLICK}main()", [*OPTIONS, "--tag a -w a.onnx", "-w a.onnx --list"]),
    "click group": (
        f"import click\n@click.group()\ndef top(): pass\n@top.command()\ndef other(): pass\n@top.command(){CLICK}top()",
        COMMANDS,
    ),
    "click argument": (
        f"import click\n@click.command()\n@click.argument('weights')\n@click.option('--quiet', is_flag=True)\n"
        f"@click.pass_context\ndef main(context, weights, quiet, size=9):{BODY}main()",
        ["a.onnx --quiet", "a.pt --quiet"],
    ),
    "typer": (f"{TYPER_APP}{TYPER}app()", [*OPTIONS, "-w a.onnx --no-quiet"]),
    "typer commands": (f"{TYPER_APP}{TYPER}@app.command()\ndef other(): pass\napp()", COMMANDS),
    "fire": (f"{FIRE}fire.Fire(main)", [*OPTIONS[:4], "a.onnx", "a.pt 9 --noquiet"]),
    "fire commands": (f"{FIRE}fire.Fire(dict(main=main, other=lambda: 0))", [*COMMANDS[:4], "other"]),
    "absl": (
        "from absl import app, flags\nflags.DEFINE_string('weights', 'best.pt', '')\n"
        "SIDE = flags.DEFINE_integer('side', 4, '')\nflags.DEFINE_bool('quiet', False, '')\ndef main(_):\n"
        f"    weights, size, quiet = flags.FLAGS.weights, SIDE.value, flags.FLAGS.quiet{BODY}app.run(main)",
        OPTIONS[:4],
    ),
    "hydra": (
        "import hydra\n@hydra.main(version_base=None, config_path='conf', config_name='config')\ndef main(config):\n"
        f"    weights, size, quiet = config.model.weights, config['side'], config.quiet{BODY}main()",
        ["", "model=fast", "model.weights=a.onnx", "side=9", "side=9 quiet=true", "model=fast --help"],
    ),
}
CONFIGS = {
    "config.yaml": "defaults:\n  - _self_\n  - model: plain\nside: 4\nquiet: false\n",
    "model/plain.yaml": "weights: best.pt\n",
    "model/fast.yaml": "weights: best.onnx\nrate: 1e-3\n",
    "model/global.yaml": "# @package _global_\nside: 5\n",
}


def write(folder, source):
    for name, text in CONFIGS.items():
        (path := folder / "conf" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (script := folder / "app.py").write_text(source)
    return script


@pytest.mark.parametrize(("name", "line"), [(name, line) for name, (_, lines) in PROGRAMS.items() for line in lines])
def test_the_arguments_decide_as_in_a_real_run(name, line, tmp_path):
    script, args = write(tmp_path, PROGRAMS[name][0]), shlex.split(line)
    done = run(sys.executable, script, *args, cwd=tmp_path)
    assert not done.returncode or "absent" in done.stderr
    report = envcheck.check(script=script, args=args, python=sys.executable)
    assert ["absent" in error.message for error in report.errors] == [True] * bool(done.returncode)
    assert line.endswith(("--help", "--list")) or not report.warnings


@pytest.mark.parametrize("name", ["click", "typer", "fire", "absl", "hydra"])
def test_a_back_end_that_the_defaults_avoid_is_a_note(name, tmp_path):
    report = envcheck.check(script=write(tmp_path, PROGRAMS[name][0]), python=sys.executable)
    assert [each.severity for each in report.findings if "absent" in each.message] == ["note", "note"]


@pytest.mark.parametrize("name", ["click", "typer", "fire", "absl"])
def test_a_failure_that_the_defaults_lead_to_names_the_option(name, tmp_path):
    script = write(tmp_path, PROGRAMS[name][0].replace("best.pt", "best.onnx"))
    (warning,) = envcheck.check(script=script, python=sys.executable).warnings
    assert "that depends on --weights" in warning.evidence


HYDRA = (
    "import hydra\nfrom omegaconf import DictConfig, OmegaConf\n"
    "@hydra.main(version_base=None, config_path='conf', config_name='config')\n"
    "def main(config):\n    {}\n    if {}:\n        import absent\nmain()"
).format
CLICKED = "import click\n@click.command()\n{}\ndef main(kind):\n    if {}:\n        import absent\n{}".format
OLD = "@click.option('--kind', default='old')"
FROM_FILE = "callback=lambda context, *_: setattr(context, 'default_map', dict(kind='new'))"
TYPED = "import typer\n{}\ndef main({}):\n    if {}:\n        import absent\ntyper.run(main)".format
ABSL = (
    "from absl import app, flags\nflags.DEFINE_string('kind', 'old', '')\n{}\n"
    "def main(_):\n    {}\n    if flags.FLAGS.kind == 'old':\n        import absent\napp.run(main)"
).format
LEAVE = "def leave(value):\n    if value:\n        raise typer.Exit()"


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (HYDRA("OmegaConf.update(config, 'model.weights', 'a')", "config.model.weights != 'a'"), ""),
        (HYDRA("config['side'] = 5", "config.side == 4"), ""),
        (HYDRA("config.model.merge_with(dict(weights='a'))", "config.model.weights != 'a'"), ""),
        (HYDRA("pass", "not isinstance(config, DictConfig)"), ""),
        (HYDRA("pass", "config.model.rate != 0.001"), "model=fast"),
        (HYDRA("pass", "config.side == 4"), "model=global"),
        (CLICKED(OLD, "kind == 'old'", "main(default_map=dict(kind='new'))"), ""),
        (CLICKED(OLD, "kind == 'old'", "main.params[0].default = 'new'\nmain()"), ""),
        (CLICKED(f"@click.option('-c', expose_value=False, {FROM_FILE})\n{OLD}", "kind == 'old'", "main()"), "-c a"),
        (CLICKED("@click.option('--kind/--no-kind', default=None)", "kind is not None", "main()"), ""),
        (CLICKED("@click.option('--kind', type=str, default=1)", "kind != '1'", "main()"), ""),
        (CLICKED("@click.argument('kind', nargs=-1)", "not isinstance(kind, tuple)", "main()"), "a"),
        (TYPED(LEAVE, "version: bool = typer.Option(False, callback=leave)", "True"), "--version"),
        (TYPED("", "side: int = typer.Option(9, max=4, clamp=True)", "side > 4"), ""),
        (CLICKED("@click.option('--kind', multiple=True)", "kind", "main()"), ""),
        (TYPED("", "kinds: list[str] = typer.Option([])", "kinds"), ""),
        (ABSL("flags.FLAGS.kind = 'new'", "pass"), ""),
        (ABSL("", "flags.FLAGS['kind'].value = 'new'"), ""),
        ("import fire\ndef main(code):\n    if code == 7:\n        import absent\nfire.Fire(main)", "007"),
        ("import fire\ndef main():\n    import absent\nfire.Fire(main)", "-- --help"),
    ],
)
def test_an_option_that_something_else_may_set_decides_nothing(source, line, tmp_path):
    script, args = write(tmp_path, source), shlex.split(line)
    assert not run(sys.executable, script, *args, cwd=tmp_path).returncode
    assert not envcheck.check(script=script, args=args, python=sys.executable).errors


NETS = """
class Tiler:
    def __init__(self, side):
        if side > 8:
            import absent_tiler
class Net:
    def __init__(self, weights, tiler=None):
        self.weights = weights
    @classmethod
    def load(cls, weights, tiler):
        return cls(weights)
    def predict(self):
        if self.weights.endswith(".onnx"):
            import absent_runtime
"""
TARGETS = """# @package _global_
defaults: [_self_, {model: null}]
net: {_target_: nets.Net, weights: a.pt, tiler: {_target_: nets.Tiler, side: 4}}
"""


@pytest.mark.parametrize(
    "line", ["", "net.weights=a.onnx", "net.tiler.side=9", "net._target_=nets.Net.load", "net._target_=absent.Net"]
)
def test_hydra_builds_the_class_that_the_config_names(line, tmp_path):
    script = write(tmp_path, HYDRA("hydra.utils.instantiate(config.net).predict()", "False"))
    (tmp_path / "conf/config.yaml").write_text(TARGETS)
    (tmp_path / "nets.py").write_text(NETS)
    done = run(sys.executable, script, *line.split(), cwd=tmp_path)
    report = envcheck.check(script=script, args=line.split(), python=sys.executable)
    assert ["absent" in each.message for each in (*report.errors, *report.warnings)] == [True] * bool(done.returncode)
    assert bool(report.errors) == bool(done.returncode)


@pytest.mark.parametrize(
    "change",
    ["", "config.side = 5", "config = OmegaConf.merge(config, dict(side=5))", "OmegaConf.update(config, 'side', 5)"],
)
def test_a_config_that_omegaconf_loads_decides(change, tmp_path):
    load = f"from omegaconf import OmegaConf\nconfig = OmegaConf.load({str(tmp_path / 'conf/config.yaml')!r})"
    script = write(tmp_path, f"{load}\n{change}\nif config.get('side') == 4:\n    import absent")
    fails = bool(run(sys.executable, script).returncode)
    assert bool(envcheck.check(script=script, python=sys.executable).errors) == fails == (not change)


@pytest.mark.parametrize(
    "change", ["config.net._recursive_ = False; build(config.net)", "build(config.net, tiler={'side': 4})"]
)
def test_hydra_builds_no_part_that_the_program_has_replaced(change, tmp_path):
    head = "config, build = OmegaConf.load('conf/config.yaml'), hydra.utils.instantiate"
    script = write(tmp_path, HYDRA(f"{head}; {change}", "False"))
    (tmp_path / "conf/config.yaml").write_text(
        "net: {_target_: nets.Net, weights: a, tiler: {_target_: nets.Tiler, side: 9}}"
    )
    (tmp_path / "nets.py").write_text(NETS)
    assert not run(sys.executable, script, cwd=tmp_path).returncode
    assert not envcheck.check(script=script, args=[], python=sys.executable).errors


@pytest.mark.parametrize(
    "change",
    [
        "config.merge_with_dotlist(['net.tiler.side=4'])",
        "OmegaConf.update(config, 'net.tiler.side', 4)",
        "for part in config.values(): part.tiler.side = 4",
        "for key in config: config[key].tiler.side = 4",
        "tiler.side = 4 if config.get('update') is None else 9",
    ],
)
def test_a_part_of_a_config_changes_with_the_whole(change, tmp_path):
    script = write(tmp_path, HYDRA(f"tiler = config.net.tiler\n    {change}", "tiler.side == 9"))
    (tmp_path / "conf/config.yaml").write_text("net: {tiler: {side: 9}}")
    assert not run(sys.executable, script, cwd=tmp_path).returncode
    assert not envcheck.check(script=script, args=[], python=sys.executable).errors
