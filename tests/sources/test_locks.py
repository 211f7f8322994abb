"""Requirements and lock files of each format, judged without installing."""

import json
import random
import textwrap

import pytest
from support import cli, run

import envcheck
from envcheck._snapshot.packages import Location
from envcheck._sources.locks import lock_snapshots
from envcheck._sources.locks.markers import platform_for
from envcheck._sources.target import load_target

# In each, numpy 2 breaks pandas on Linux, and only the line marked below names that pandas.
SAMPLES = {
    "requirements.txt": """\
        # A comment
        --index-url https://example.org/simple
        NumPy==2.1.3 \\
            --hash=sha256:00
        pandas[excel]==2.0.3 ; sys_platform == "linux"  # here
        pandas==2.2.3 ; sys_platform != "linux"
        """,
    "pyproject.toml": """\
        [project]
        name = "app"
        dependencies = [
          "numpy>=2",
          "pandas~=2.0.0; sys_platform == 'linux'",  # here
        ]
        """,
    "poetry/pyproject.toml": """\
        [tool.poetry.dependencies]
        python = "^3.9"
        numpy = "^2.1"
        pandas = { version = "~2.0", platform = "linux" }  # here
        """,
    "uv.lock": """\
        version = 1
        requires-python = ">=3.9"

        [[package]]
        name = "app"
        version = "0.1"
        source = { virtual = "." }
        dependencies = [{ name = "numpy" }, { name = "pandas", marker = "sys_platform == 'linux'" }]

        [[package]]
        name = "numpy"
        version = "2.1.3"

        [[package]]
        name = "pandas"  # here
        version = "2.0.3"
        """,
    "poetry.lock": """\
        [[package]]
        name = "numpy"
        version = "2.1.3"

        [[package]]
        name = "pandas"  # here
        version = "2.0.3"
        groups = ["main"]
        markers = "sys_platform == \\"linux\\""

        [metadata]
        lock-version = "2.1"
        python-versions = ">=3.9"
        """,
    "pylock.toml": """\
        lock-version = "1.0"

        [[packages]]
        name = "numpy"
        version = "2.1.3"

        [[packages]]
        name = "pandas"  # here
        version = "2.0.3"
        marker = "sys_platform == 'linux'"
        """,
    "environment.yml": """\
        name: app
        dependencies:
          - python=3.11
          - conda-forge::numpy=2.1
          - pip:
            - pandas==2.0.3; sys_platform == "linux"  # here
        """,
}
SAMPLES = {name: textwrap.dedent(text) for name, text in SAMPLES.items()}


@pytest.fixture
def write(tmp_path):
    def write(text, name="requirements.txt"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(textwrap.dedent(text).encode() if isinstance(text, str) else text)
        return path

    return write


def errors(path, target="linux", **arguments):
    return [(each.rule, *each.subjects) for each in envcheck.check(locks=path, target=target, **arguments).errors]


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_gives_the_line_and_follows_markers(write, name):
    path = write(SAMPLES[name], name)
    (finding,) = envcheck.check(locks=path, target="linux").findings
    assert (finding.rule, finding.severity, finding.subjects) == ("numpy-abi", "error", ("pandas", "numpy"))
    assert finding.location.file == str(path)
    assert SAMPLES[name].splitlines()[finding.location.line - 1].endswith("# here")
    assert errors(path, "windows") == []


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(write, name, encoding):
    assert errors(write(SAMPLES[name].replace("\n", "\r\n").encode(encoding), name)) == [
        ("numpy-abi", "pandas", "numpy")
    ]


@pytest.mark.parametrize(
    ("lines", "fails"),
    [
        ("pandas<2.2\nnumpy>=2", True),
        ("pandas<2.3\nnumpy>=2", False),
        ("pandas==2.0.3\nnumpy>=1.26", False),
        ("pandas==2.0.3\nnumpy", False),
        ("pandas==2.0.3\nnumpy>=1\nnumpy>=2", True),
        ("torch>=2.5\ntorchvision>=0.15,<0.20", True),
        ("torch>=2.4\ntorchvision>=0.15,<0.20", False),
        ("torch==2.5.1\ntorchvision>=0.15", False),
        ("jax==0.4.25\njaxlib>=0.4.30", True),
        ("tensorflow-cpu==2.18.0\ntensorflow-text==2.19.0", True),
        ("tensorflow-cpu==2.18.0\ntensorflow-text==2.18.1", False),
        ("torch==2.5.1\ntorch-scatter==2.1.2+pt21cu118", True),
        ("torch==2.5.1+cpu\ntorchvision==0.20.1+cu121", True),
        ("torch==2.5.1+cu121\ntorchvision==0.20.1+cu121", False),
        ("pandas @ https://example.org/pandas-2.0.3-cp311-cp311-linux_x86_64.whl\nnumpy==2.1.3", True),
        ("pandas @ git+https://example.org/pandas\n-e .\nnumpy==2.1.3", False),
        # In a list by hand, what is not named may still be installed; in a freeze it is absent.
        ("tensorflow==2.18.0\ntensorflow-probability==0.25.0", False),
        ("tensorflow==2.18.0\ntensorflow-probability==0.25.0\ngast==0.6.0\nnamex==0.0.8", True),
    ],
)
def test_only_what_must_fail_is_an_error(write, lines, fails):
    assert bool(errors(write(lines))) == fails


def test_included_files_keep_their_own_lines(write):
    write("-r ../requirements.txt\npandas\n", "parts/base.txt")
    pins = write("\npandas==2.0.3\nh5py==3.9.0\n", "constraints.txt")
    (finding,) = envcheck.check(locks=write("-r parts/base.txt\n-c constraints.txt\nnumpy>=2")).findings
    assert (finding.subjects, finding.location.file, finding.location.line) == (("pandas", "numpy"), str(pins), 2)


def test_the_index_decides_the_build(write):
    index = "--index-url https://download.pytorch.org/whl/"
    assert errors(write(f"{index}cu126\ntorch==2.9.1"), "gtx-1080", require="cuda") == []
    assert errors(write(f"{index}cu128\ntorch==2.9.1"), "gtx-1080", require="cuda")[0][0] == "gpu-architecture"
    assert errors(write(f"{index}cpu\ntorch==2.9.1"), "t4", require="cuda")[0][0] == "cpu-only-build"


def test_which_variant_is_installed_last_is_unknown(write):
    assert errors(write("onnxruntime==1.22.0"), "t4", require="cuda") == [("cpu-only-build", "onnxruntime")]
    assert errors(write("onnxruntime==1.22.0\nonnxruntime-gpu==1.22.0"), "t4", require="cuda") == []


def test_extras_that_are_never_installed_together_do_not_meet(write):
    text = '[project]\nname = "app"\n[project.optional-dependencies]\nold = ["pandas==2.0.3"]\nnew = ["numpy>=2"]\n'
    assert errors(write(text, "pyproject.toml")) == []
    assert errors(write(text + 'all = ["app[old,new]"]', "pyproject.toml")) == [("numpy-abi", "pandas", "numpy")]


def test_conda_builds_its_own_binaries(write):
    assert errors(write("dependencies:\n- pandas=2.0.3\n- numpy=2.1", "environment.yml")) == []


def test_a_fix_is_the_requirement_to_write_and_each_file_gets_its_finding(write, tmp_path):
    for name in ("a.txt", "b.txt"):
        write("pandas==2.0.3\nh5py==3.9.0\nnumpy==2.1.3", name)
    done = cli("--lock", "a.txt", "b.txt", cwd=tmp_path)
    assert done.returncode == 1
    assert [done.stdout.count(text) for text in ("a.txt:", "b.txt:", "require numpy<2\n", "pip")] == [1, 1, 2, 0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("requirements.txt", "numpy\nnumpy=2", "txt:2: 'numpy=2' is not a requirement"),
        ("requirements.txt", "-r absent.txt", "txt:1: there is no file"),
        ("requirements.txt", "a" * 5000, "longer than the limit"),
        ("uv.lock", "version = 1\npackage = 3", "package must be a list"),
        ("pyproject.toml", "[project]\ndependencies = 'numpy'", "dependencies must be a list"),
        ("pyproject.toml", "a = " + "[" * 5000, "nested too deeply|not valid TOML"),
        ("Cargo.toml", "[workspace]", "is TOML, but not a pyproject.toml"),
        ("environment.yml", "dependencies:\n  numpy", "yml:2: 'numpy' is not a list item"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_names_the_place(write, name, text, message):
    with pytest.raises(envcheck.InputError, match=message):
        envcheck.check(locks=write(text, name))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_file_is_read_or_refused(write, name):
    generator, text = random.Random(name), SAMPLES[name]
    outcomes = set()
    for _ in range(120):
        start = generator.randrange(len(text))
        piece = generator.choice(["", "\0", "[", '"', "1", "=", "-", "\n", "{}", "9" * 5000, text[start // 2 :][:9]])
        path = write((text[:start] + piece + text[start + generator.randrange(6) :]).encode(), name)
        try:
            outcomes.add(bool(lock_snapshots([str(path)], [])))
        except envcheck.InputError as error:
            outcomes.add("refused")
            assert str(path.parent) in str(error)
    assert {True, "refused"} <= outcomes


@pytest.mark.slow
def test_what_uv_itself_writes_is_read_as_uv_resolves_it(write, tmp_path):
    project = """\
        [project]
        name = "app"
        version = "1"
        requires-python = ">=3.9"
        dependencies = ["flask==2.2.2", "werkzeug==3.0.6; os_name == 'posix'", "werkzeug<3; os_name != 'posix'"]
        """
    write(project, "pyproject.toml")
    write("3.11", ".python-version")
    for command in (["lock"], ["export", "-o", "pylock.toml"], ["export", "-o", "requirements.txt"]):
        assert (done := run("uv", *command, cwd=tmp_path)).returncode == 0, done.stderr
    for target in ("linux", "windows"):
        options = ["--python-platform", target, "--python-version", "3.11", "--no-header", "--no-annotate"]
        expected = run("uv", "pip", "compile", "requirements.txt", *options, cwd=tmp_path).stdout.split()
        for name in ("uv.lock", "pylock.toml", "requirements.txt"):
            (snapshot,) = lock_snapshots([str(tmp_path / name)], [load_target(target)])
            assert [f"{package.name}=={package.version}" for package in snapshot.packages] == expected
            report = json.loads(envcheck.check(locks=tmp_path / name, target=target).to_json())
            assert report["ok"] == (target == "windows")


def test_a_marker_is_answered_again_once_a_file_settles_the_python():
    platform, place, marker = platform_for(None, "pyproject.toml"), Location("a.txt", 1), "python_version < '3.8'"
    assert not platform.applies(marker, place)
    platform.settle("3.7")
    assert platform.applies(marker, place)
