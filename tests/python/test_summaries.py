"""Each summary against the library that it stands for, where that is installed."""

import importlib.util
import sys

import pytest
from support import run

import envcheck

MAIN = "def main(size=1):\n    import absent\n"
LEAVES = "def main(size=1):\n    if size:\n        {}\n    import absent\n"
MODULE = "import torch\nfrom torch import nn\nclass Bad(nn.Module):\n    def forward(self, x):\n        import absent\n"
NET = MODULE + "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n        self.part = {}\n"
HOLDER = MODULE + "net = nn.Sequential(Bad())\n{}\nnet(torch.ones(1))"
METHOD = "    def {}(self, x):\n        import absent\n"

PROGRAMS = [
    ("click", f"import click\n@click.command()\n@click.option('--size')\n{MAIN}main()"),
    ("click", "import click\n@click.command()\ndef main(): pass\nmain()\nimport absent"),
    ("click", "import click\n@click.command()\ndef main(): pass\nmain(standalone_mode=False)\nimport absent"),
    ("click", f"import click\n@click.group()\ndef top(): pass\n@top.command()\n{MAIN}top(['--help'])"),
    ("click", f"import click\n@click.command()\n{MAIN}main(['--help'])"),
    ("click", f"import click\nclass C(click.Command):\n    invoke = print\n@click.command(cls=C)\n{MAIN}main()"),
    ("click", f"import click\n@click.command()\n@click.pass_context\n{LEAVES.format('size.exit(0)')}main()"),
    ("typer", f"import typer\n{LEAVES.format('raise typer.Exit()')}typer.run(main)"),
    (
        "typer",
        f"import typer\napp = typer.Typer()\napp.callback(invoke_without_command=True)(lambda: 0)\n"
        f"@app.command()\n{MAIN}app()",
    ),
    ("torch", HOLDER.format("setattr(net, '0', nn.ReLU())")),
    (
        "torch",
        "from torch import nn, ones\nnet = nn.ReLU()\nnet.register_forward_pre_hook(lambda _, given: given[:1])\n"
        "net(ones(1), 2)",
    ),
    ("typer", f"import typer\n{MAIN}typer.run(main)"),
    ("typer", f"import typer\napp = typer.Typer()\n@app.command()\n{MAIN}app()"),
    ("typer", f"import typer\napp = typer.Typer()\n@app.command()\n{MAIN}@app.command()\ndef b(): pass\napp(['b'])"),
    ("typer", "import typer\ndef main(): pass\ntyper.run(main)\nimport absent"),
    ("fire", f"import fire\n{MAIN}fire.Fire(main)"),
    ("fire", f"import fire\n{MAIN}fire.Fire({{'a': main, 'b': int}}, 'b')"),
    ("absl", f"from absl import app\n{MAIN}app.run(main)"),
    ("absl", "from absl import app\napp.run(lambda argv: None)\nimport absent"),
    ("hydra", f"import hydra\n@hydra.main(version_base=None)\n{MAIN}main()"),
    ("torch", f"{MODULE}Bad().eval().to('cpu').float()(1)"),
    (
        "torch",
        NET.format("nn.Sequential(nn.ReLU(), Bad())") + "    def forward(self, x): self.part(x)\nNet()(torch.ones(1))",
    ),
    (
        "torch",
        NET.format("nn.ModuleList([Bad()])")
        + "    @torch.no_grad()\n    def forward(self, x): [p(x) for p in self.part]\nNet()(1)",
    ),
    ("torch", NET.format("Bad()") + "    def forward(self, x): self.training and self.part(x)\nNet().eval()(1)"),
    ("torch", HOLDER.format("net.load_state_dict(net.state_dict())")),
    ("torch", HOLDER.format("net[0] = nn.ReLU()")),
    ("torch", HOLDER.format("del net[0]")),
    ("torch", HOLDER.format("net.add_module('0', nn.ReLU())")),
    ("torch", HOLDER.format("net._modules['0'] = nn.ReLU()")),
    ("torch", HOLDER.format("for name, _ in net.named_children():\n    setattr(net, name, nn.ReLU())")),
    ("torch", HOLDER.format("for part in net.modules():\n    if isinstance(part, Bad):\n        part.forward = abs")),
    (
        "keras",
        f"import keras, numpy\nclass Bad(keras.Layer):\n{METHOD.format('call')}Bad()(numpy.ones(1), training=False)",
    ),
    ("flax", f"from flax import linen\nclass Bad(linen.Module):\n{METHOD.format('__call__')}Bad().apply({{}}, 1)"),
    ("flax", f"from flax import nnx\nclass Bad(nnx.Module):\n{METHOD.format('__call__')}Bad()(1)"),
]


@pytest.mark.parametrize(("library", "source"), PROGRAMS, ids=[f"{name}-{i}" for i, (name, _) in enumerate(PROGRAMS)])
def test_a_program_gets_an_error_if_it_fails(library, source, tmp_path, monkeypatch):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    (script := tmp_path / "app.py").write_text(source)
    done = run(sys.executable, script, cwd=tmp_path)
    assert not done.returncode or "absent" in done.stderr
    errors = envcheck.check(script=script, python=sys.executable).errors
    assert ["absent" in error.message for error in errors] == [True] * bool(done.returncode)
