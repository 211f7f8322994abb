"""A folder that stands for another machine's root."""

import os
import random
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import compile_extension, compile_library, run

from envcheck import _pipeline
from envcheck._request import Request
from envcheck._snapshot.gpu import Driver
from envcheck._snapshot.machine import Cpu, Memory
from envcheck._system import CommandError, System
from envcheck._system.files import RootFolder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a root holds a Linux")


def answers(system, path):
    kinds = (system.is_dir, system.is_file, system.is_link, system.exists, system.list, system.read)
    return [question(path) for question in kinds]


@pytest.mark.parametrize("seed", range(20))
def test_paths_resolve_as_in_the_kernel(tmp_path, seed):
    """The tree is made in place, where the kernel follows its absolute links, and then moved under a root."""
    chance, top = random.Random(seed), tmp_path / "top"

    def some_path():
        return "/".join(chance.choices(["a", "b", "c", "d", ".", "..", "a", "b"], k=chance.randint(1, 3)))

    folders = [top.joinpath(*["deep"] * 12)]  # No path climbs out of so many folders into ones that others write to.
    base = folders[0]
    base.mkdir(parents=True)
    for folder in folders:
        for entry in (folder / name for name in "abc"):
            kind = chance.choice(["folder", "file", "relative", "absolute"])
            if kind == "folder" and len(folders) < 6:
                entry.mkdir()
                folders.append(entry)
            elif kind == "file":
                entry.write_text(str(entry))
            else:
                entry.symlink_to(some_path() if kind == "relative" else f"{base}/{some_path()}")
    paths = [f"{base}/{some_path()}{chance.choice(['', '', '/'])}" for _ in range(100)]
    live = System({})
    expected = {path: answers(live, path) for path in paths}
    real = {path: os.path.realpath(path) for path in paths if os.path.exists(path)}
    os.renames(top, f"{tmp_path}/root{top}")
    rooted = System({}, RootFolder(f"{tmp_path}/root"))
    assert {path: answers(rooted, path) for path in paths} == expected
    assert {path: rooted.realpath(path) for path in real} == real


def test_no_path_leaves_the_root(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    (tmp_path / "file").write_text("outside")
    (root / "file").write_text("inside")
    for name, target in {"up": "../file", "absolute": tmp_path / "file", "top": "/..", "loop": "/loop"}.items():
        (root / name).symlink_to(target)
    system = System({}, RootFolder(str(root)))
    for path in ("/../file", "../file", "/up", "/top/file", "/top/../../file"):
        assert (system.read(path), system.realpath(path)) == (b"inside", "/file")
    for path in ("/absolute", "/loop", "/loop/file", "/absent/../../file", "/file/../../file", "", "/a\0"):
        assert not system.exists(path) and system.read(path) is None
    assert system.glob("/top", "f*") == ["/top/file"]
    with pytest.raises(CommandError, match="not run"):
        system.run([sys.executable, "-V"], 1)


def copy_under(root, path):
    """One file, with each link on the way to it."""
    for part in (*reversed(Path(path).parents), Path(path)):
        source = Path(os.path.realpath(part.parent), part.name)
        copy = Path(f"{root}{source}")
        if source.is_symlink():
            copy_under(root, os.path.normpath(source.parent / os.readlink(source)))
        if source.is_dir() and not source.is_symlink():
            copy.mkdir(exist_ok=True)
        elif not os.path.lexists(copy):
            shutil.copy(source, copy, follow_symlinks=False)


def copy_python_under(root):
    library = Path(sysconfig.get_path("stdlib"))
    modules = [*library.glob("*.py"), *library.glob("*/__init__.py")]
    linked = re.findall(r"(/\S+) \(0x", run("ldd", os.path.realpath(sys.executable)).stdout)
    root.mkdir()
    for path in filter(os.path.exists, (*modules, *linked, "/etc/os-release", "/etc/ld.so.cache")):
        copy_under(root, path)


def test_an_environment_under_another_root_has_the_same_findings(env, tmp_path, monkeypatch):
    opt = tmp_path / "opt"
    for name, defined in {"good": "good", "old": "old", "gone": "gone"}.items():
        library = compile_library(opt / f"store/lib{name}.so", f"int {defined}() {{ return 1; }}")
        (opt / library.name).symlink_to(library)
        source = f"int {name}(); int use() {{ return {name}(); }}"
        extension = compile_extension(env.site / name, "_C", source, library, f"-Wl,-rpath,{opt}")
        env.install(name, files={f"{name}/__init__.py": "import os\nfrom . import _C", extension: None})
    compile_library(opt / "store/libold.so", "int older() { return 1; }")
    (opt / "store/libgone.so").unlink()
    env.install("app", files={"app/__init__.py": "from good import absent"}, requires=["good>=2"])
    request = Request.of({"python": env.python, "binaries": env.site / "good", "cache": False})
    live = _pipeline.collect(request, System({}))
    expected = _pipeline.judge([live], request).findings
    assert {"missing-library", "missing-symbol", "missing-name"} <= {finding.rule for finding in expected}

    root = tmp_path / "root"
    copy_python_under(root)
    copy_under(root, env.python)
    shutil.rmtree(f"{root}{env.prefix}")
    for folder in (env.prefix, opt):
        os.rename(folder, f"{root}{folder}")
    # Where the link that dangles under the root would lead on this machine, there now is a library.
    compile_library(opt / "store/libgone.so", "int gone() { return 1; }")
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a program was started"))
    rooted = _pipeline.collect(request, System({}, RootFolder(str(root))))
    assert _pipeline.judge([rooted], request).findings == expected
    assert (rooted.python, rooted.packages, rooted.libraries) == (live.python, live.packages, live.libraries)
    assert (rooted.os.distribution, rooted.os.glibc) == (live.os.distribution, os.confstr("CS_GNU_LIBC_VERSION")[6:])
    assert (rooted.cpu, rooted.memory) == (Cpu(live.cpu.arch, bits=live.cpu.bits), Memory())
    assert (rooted.host, rooted.gpu, rooted.driver, rooted.os.version) == (None, None, Driver(), None)
