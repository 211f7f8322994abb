"""Programs that are judged on a target, with a build of torch."""

import pytest
from gpu_programs import HEAD, with_torch
from gpu_support import target


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return {name: with_torch(tmp_path_factory.mktemp(name), cuda) for name, cuda in (("cuda", "12.4"), ("cpu", None))}


@pytest.fixture
def check(builds, tmp_path):
    def check(source, *cards, build="cuda", before="", **arguments):
        (script := tmp_path / "app.py").write_text(before + HEAD + source)
        arguments = {"target": target(tmp_path, *cards), **arguments}
        return builds[build].check(script=script, ignore="cuda-compiler", **arguments)

    return check
