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
    "config.yaml": "defaults:\n  - model: plain\n  - _self_\nside: 4\nquiet: false\n",
    "model/plain.yaml": "weights: best.pt\n",
    "model/fast.yaml": "weights: best.onnx\n",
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
