"""The other files in which people list dependencies, and the corners of the usual ones."""

import json
import random
import textwrap

import pytest

import envcheck
from envcheck._resolve.uv import platform_option
from envcheck._sources.locks import lock_snapshots, read_locks
from envcheck._sources.target import load_target

CPU = "https://download.pytorch.example/whl/cpu"
PIPFILE_LOCK = {
    "_meta": {"requires": {"python_version": "3.11"}, "sources": [{"name": "pypi", "url": "https://pypi.org/simple"}]},
    "default": {"numpy": {"version": "==2.1.3", "index": "pypi"}, "pandas": {"version": "==2.0.3"}},
    "develop": {},
}
# In each, numpy 2 breaks pandas, and the last line that names pandas is the one to blame.
SAMPLES = {
    "Pipfile": """\
        [[source]]
        name = "pypi"
        url = "https://pypi.org/simple"

        [packages]
        numpy = ">=2"
        requests = "*"
        app = { path = ".", editable = true }
        pandas = { version = "==2.0.3", extras = ["excel"], os_name = "== 'posix'" }
        """,
    "Pipfile.lock": json.dumps(PIPFILE_LOCK, indent=4),
    "setup.cfg": """\
        [options]
        python_requires = >=3.9
        install_requires =
            numpy>=2
            # A comment
            pandas==2.0.3  # Another

        [options.extras_require]
        test = pytest; tox
        all = %(test)s
        """,
    "setup.py": """\
        from setuptools import setup

        NEEDED = [
            "numpy>=2",
            "pandas==2.0.3",
        ]
        setup(name="app", install_requires=NEEDED, extras_require={":os_name == 'nt'": ["numpy<2"]})
        """,
    "pixi.toml": """\
        [workspace]
        platforms = ["linux-64"]

        [dependencies]
        python = "3.11.*"

        [pypi-dependencies]
        numpy = "<2"
        pandas = "==2.0.3"

        [target.linux-64.pypi-dependencies]
        numpy = ">=2"
        """,
    "cog.yaml": """\
        build:
          gpu: true
          python_version: 3.10
          python_packages:
            - "numpy==2.1.3"
            - pandas==2.0.3
        predict: "predict.py:Predictor"
        """,
    "script.py": """\
        #!/usr/bin/env -S uv run
        # /// script
        # requires-python = ">=3.9"
        # dependencies = [
        #   "numpy>=2",
        #   "pandas==2.0.3",
        # ]
        # ///
        print()
        """,
    "export.txt": """\
        # This file may be used to create an environment using:
        # $ conda create --name <env> --file <this file>
        _libgcc_mutex=0.1=main
        numpy=2.1.3=pypi_0
        pandas=2.0.3=pypi_0
        python=3.11.9=h955ad1f_0
        """,
    "Dockerfile": """\
        ARG PYTHON=3.11
        FROM python:${PYTHON}-slim AS build
        RUN pip install --no-cache-dir \\
            # A comment
            "numpy>=2" && echo done
        RUN python -m pip install pandas==2.0.3
        FROM python:${PYTHON}-slim
        RUN set -o pipefail
        COPY --from=build /usr/local /usr/local
        """,
}


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(textwrap.dedent(text).encode() if isinstance(text, str) else text)
        return str(tmp_path / name)

    return write


def rules(path, target="linux", **arguments):
    return [each.rule for each in envcheck.check(locks=path, target=target, **arguments).errors]


def listed(path):
    return list(read_locks([path], [load_target("linux")]))


def lines(path):
    return [sorted(entry.name + entry.specifier for entry in each.install.entries) for each in listed(path)]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_each_format_gives_the_fault_and_its_line(write, name, encoding, end):
    text = textwrap.dedent(SAMPLES[name])
    (finding,) = envcheck.check(locks=write(name, text.replace("\n", end).encode(encoding)), target="linux").findings
    assert (finding.rule, finding.severity) == ("numpy-abi", "error")
    assert finding.location.line == text.count("\n", 0, text.rindex("pandas")) + 1


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_file_is_read_or_refused(write, name):
    chance, text, read = random.Random(name), textwrap.dedent(SAMPLES[name]), 0
    for _ in range(100):
        start = chance.randrange(len(text))
        piece = chance.choice(["", "\0", "[", '"', "1", "=", "-", "\n", "{}", ":", "$", "9" * 5000])
        path = write(name, (text[:start] + piece + text[start + chance.randrange(6) :]).encode())
        try:
            read += bool(listed(path))
        except envcheck.InputError as error:
            assert name in str(error)
    assert read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RUN pip install a==1\nRUN pip install a==2 b", ["a==2", "b"]),
        ("RUN pip install a==1\nRUN pip install -U a", ["a"]),
        ("RUN pip install a b && pip uninstall -y A", ["b"]),
        ("RUN pip install a > log 2>&1", ["a"]),
        ("RUN pip install *.whl dist/*.whl $(cat more) $MORE a==1.*", ["a==1.*"]),
        ('RUN ["pip", "install", "a==1"]', ["a==1"]),
        ("RUN --mount=type=cache,target=/c uv pip install --system --timeout 9 --group dev a", ["a"]),
        ("RUN <<EOF\nset -e\npip install a==1\nEOF\nRUN pip install b", ["a==1", "b"]),
        ("COPY <<EOF /x.py\nfrom os import path\nEOF\nRUN pip install a", ["a"]),
        ('ENV V 1\nARG ALL="b c"\nRUN pip install a==${V} $ALL d==${W:-4}', ["a==1", "b", "c", "d==4"]),
        ('RUN if [ "$GPU" ]; then pip install a==1; else pip install a==2; fi; pip install b', ["b"]),
        ("RUN pip install a==1 || pip install a==2", ["a==1"]),
        ("RUN echo pip install a", []),
        ("RUN (cd /src && pip install a==1) && ( pip install b )", ["a==1", "b"]),
        ('RUN [ -n "$GPU" ] && pip install a==1; pip install b', ["b"]),
        ("COPY base.txt /tmp/\nRUN pip install -qr /tmp/base.txt -r absent.txt", ["base==1"]),
    ],
)
def test_a_dockerfiles_pip_lines(write, text, expected):
    write("base.txt", "base==1")
    assert lines(write("Dockerfile", f"FROM python:3.11\n{text}\n")) == [expected]


def test_an_index_in_a_dockerfile_holds_for_its_own_run(write):
    def judge(text):
        return rules(write("Dockerfile", f"FROM python:3.11\n{text}"), "t4", require="cuda")

    assert judge(f"RUN pip install torch==2.6.0\nRUN pip install other --index-url {CPU}") == []
    assert judge(f"RUN pip install torch==2.6.0 -i {CPU}\nRUN pip install other -i https://example.org/simple")
    assert judge(f"ENV PIP_INDEX_URL={CPU}\nRUN pip install torch==2.6.0")


@pytest.mark.parametrize(
    "choice",
    [
        "RUN uv pip install --torch-backend cu128",
        "RUN uv pip install --default-index=https://download.pytorch.org/whl/cu128",
        "ENV UV_TORCH_BACKEND=cu128\nRUN uv pip install",
        "ENV UV_INDEX_URL=https://download.pytorch.org/whl/cu128\nRUN uv pip install",
    ],
)
def test_uv_chooses_torchs_build_in_a_dockerfile(write, choice):
    def judge(text):
        return rules(write("Dockerfile", f"FROM python:3.11\n{text} torch==2.7.1"), "rtx-5090", require="cuda")

    assert judge("RUN uv pip install") and not judge(choice)


def build_of(path):
    """The build of torch that a file is taken to install. Where it is unknown, a required GPU is left unverified."""
    report = envcheck.check(locks=path, target="rtx-5090", require="cuda")
    if any(each.what.startswith("the build of torch") for each in report.skipped):
        assert not report.findings and "No problems found" not in report.render("text")
        assert any(each.what.startswith("torch 2.") and (each.required or each.asked) for each in report.skipped)
        return "unknown"
    torch = lock_snapshots([path], [load_target("rtx-5090")])[0].by_name["torch"]
    return torch.cuda or torch.variant or "PyPI"


TORCH = "torch==2.7.1"
CU128 = "https://download.pytorch.org/whl/cu128"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"RUN uv pip install --torch-backend auto {TORCH}", "unknown"),
        (f"RUN uv pip install --torch-backend=auto -i {CPU} {TORCH}", "unknown"),
        (f"RUN uv pip install --torch-backend=cu128 -i {CPU} {TORCH}", "12.8"),
        (f"RUN uv pip install --torch-backend=auto {TORCH}+cu128", "12.8"),
        (f"RUN uv pip install --index {CU128} {TORCH}", "12.8"),
        (f"ENV UV_TORCH_BACKEND=auto\nRUN uv pip install {TORCH}", "unknown"),
        (f"RUN UV_TORCH_BACKEND=auto uv pip install {TORCH}", "unknown"),
        (f"RUN export UV_TORCH_BACKEND=cu128 && uv pip install {TORCH}", "12.8"),
        (f"ENV UV_TORCH_BACKEND=cpu\nRUN pip install {TORCH}", "PyPI"),
        (f"ENV PIP_INDEX_URL={CPU}\nRUN uv pip install {TORCH}", "PyPI"),
        (f"RUN pip install {TORCH}\nENV PIP_INDEX_URL={CPU}", "PyPI"),
        (f"ARG CUDA\nRUN pip install {TORCH} -i https://download.pytorch.org/whl/${{CUDA}}", "unknown"),
        (f"RUN pip install {TORCH} -i https://${{TOKEN}}@example.org/simple", "PyPI"),
        (f"RUN pip config set global.index-url {CU128}\nRUN pip install {TORCH}", "12.8"),
        (f"RUN python -m pip config --user set global.extra-index-url {CU128} && pip install {TORCH}", "12.8"),
        (f"RUN pip config set global.index-url {CPU}\nRUN pip install {TORCH} -i {CU128}", "12.8"),
        (f"RUN pip config set global.index-url {CPU}\nRUN uv pip install {TORCH}", "PyPI"),
        (f"RUN if [ $A ]; then pip config set global.index-url {CPU}; fi\nRUN pip install {TORCH}", "unknown"),
        (f"RUN pip install {TORCH} -i {CPU}\nRUN pip install {TORCH} other", "cpu"),
        (f"RUN pip install {TORCH} -i {CPU}\nRUN pip install -U {TORCH}", "cpu"),
        (f"RUN pip install {TORCH} --extra-index-url {CPU}\nRUN pip install 'torch>=2' -i {CU128}", "cpu"),
        (f"RUN pip install {TORCH} -i {CPU}\nRUN pip install --force-reinstall {TORCH}", "PyPI"),
        (f"RUN pip install torch==2.6.0 -i {CPU}\nRUN pip install {TORCH}", "PyPI"),
        (f"RUN pip install {TORCH}\nRUN pip install torch other -i {CPU}", "PyPI"),
        (f"RUN pip install {TORCH}\nRUN pip install other --extra-index-url {CPU}", "PyPI"),
        (f"RUN pip install {TORCH} --extra-index-url {CPU} --extra-index-url {CU128}", "unknown"),
    ],
)
def test_the_build_that_a_dockerfile_installs(write, text, expected):
    assert build_of(write("Dockerfile", f"FROM python:3.11\n{text}\n")) == expected


@pytest.mark.parametrize(
    ("text", "are_apart"),
    [
        ("RUN /a/bin/pip install {0} && /b/bin/python -m pip install {1}", True),
        ("RUN . /a/bin/activate && pip install {0}\nRUN pip install {1}", True),
        ("ENV PATH=/a/bin:$PATH\nRUN pip install {0}\nENV PATH=/b/bin:$PATH\nRUN pip install {1}", True),
        ("RUN uv pip install --python /a/bin/python {0} && VIRTUAL_ENV=/b uv pip install {1}", True),
        ("WORKDIR /c\nRUN uv venv && uv pip install {0} && uv pip install --system {1}", True),
        ('ENV PATH="/usr/local/cuda/bin:/a/bin:$PATH"\nRUN pip install {0} && /a/bin/pip install {1}', False),
        ("WORKDIR /a\nRUN bin/pip install {0} && cd /b && ../a/bin/pip install {1}", False),
        ("RUN uv venv /c\nENV PATH=/c/bin:$PATH\nRUN uv pip install {0} && uv pip install -p /c {1}", False),
        ("RUN /usr/local/bin/pip install {0} && pip install {1}", False),
    ],
)
def test_each_virtual_environment_of_a_stage_is_judged_alone(write, text, are_apart):
    start = "FROM python:3.11\nRUN python -m venv /a && virtualenv /b\n"
    path = write("Dockerfile", start + text.format("numpy==2.1.3", "pandas==2.0.3"))
    assert rules(path) == ([] if are_apart else ["numpy-abi"])


@pytest.mark.parametrize(
    ("settings", "beside", "expected"),
    [
        ('[tool.uv]\ntorch-backend = "cu128"', {}, "12.8"),
        ('[tool.uv.pip]\ntorch-backend = "cpu"', {}, "cpu"),
        ('[tool.uv]\ntorch-backend = "auto"', {}, "unknown"),
        ('[tool.uv]\ntorch-backend = "cpu"', {"uv.toml": 'torch-backend = "cu128"'}, "12.8"),
        ('[tool.uv]\ntorch-backend = "cpu"', {"uv.lock": ""}, "unknown"),
        (
            f'[tool.uv]\ntorch-backend = "auto"\nsources.torch.index = "a"\nindex = [{{ name = "a", url = "{CPU}" }}]',
            {},
            "cpu",
        ),
    ],
)
def test_uvs_setting_chooses_the_build(write, settings, beside, expected):
    for name, text in beside.items():
        write(name, text)
    assert build_of(write("pyproject.toml", f'[project]\ndependencies = ["{TORCH}"]\n{settings}')) == expected


def test_uvs_setting_may_not_hold_for_a_requirements_file(write):
    write("uv.toml", '[pip]\ntorch-backend = "cu128"')
    assert build_of(write("requirements.txt", TORCH)) == "unknown"
    write("uv.toml", "[broken")
    assert build_of(write("requirements.txt", TORCH)) == "PyPI"


@pytest.mark.parametrize(("index", "expected"), [("", "PyPI"), (', index = "cpu"', "cpu")])
def test_pipenv_asks_a_second_source_only_for_the_packages_that_name_it(write, index, expected):
    sources = f'source = [{{ name = "pypi", url = "https://pypi.org/simple" }}, {{ name = "cpu", url = "{CPU}" }}]'
    assert build_of(write("Pipfile", f'{sources}\npackages.torch = {{ version = "==2.7.1"{index} }}')) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("gpu: true, cuda: '12.8'", "12.8"),
        ("gpu: true, cuda: 11.8.0", "11.8"),
        ("gpu: true, cuda: '12.4'", "unknown"),
        ("gpu: true", "unknown"),
        ("gpu: false, cuda: '12.8'", "cpu"),
        ("python_version: '3.11'", "cpu"),
    ],
)
def test_cog_chooses_the_build(write, settings, expected):
    assert build_of(write("cog.yaml", f"build: {{ {settings}, python_packages: [{TORCH}] }}")) == expected


def test_a_list_that_setup_py_changes_is_not_taken_for_literal(write):
    text = 'a = ["numpy>=2", "pandas==2.0.3"]\nif old:\n    a[0] = "numpy<2"\nsetup(install_requires=a)'
    report = envcheck.check(locks=write("setup.py", text))
    assert not report.findings and "literal install_requires" in report.render("text")


def test_each_feature_of_pixi_has_its_own_python_and_may_stand_alone(write):
    text = """
        dependencies = { a = "*" }
        feature.old.dependencies = { python = "3.9.*", b = "*" }
        feature.lint.dependencies = { python = "3.12.*", c = "*" }
        environments.lint = { features = ["lint"], no-default-feature = true }
        """
    path = write("pixi.toml", text)
    assert lines(path) == [["a", "b"], ["c"]]
    assert [each.platform.python for each in listed(path)] == ["3.9", "3.12"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.lock", 'version = 1\n[[package]]\nname = "a"\nversion = "1"\nsource = { git = "https://example.org/a" }'),
        ("poetry.lock", '[metadata]\n[[package]]\nname = "a"\nversion = "1"\nsource = { type = "git", url = "x" }'),
        ("pdm.lock", '[metadata]\n[[package]]\nname = "a"\nversion = "1"\npath = "./a"'),
        ("pylock.toml", 'lock-version = "1.0"\n[[packages]]\nname = "a"\ndirectory = { path = "a" }'),
        ("a.py", '# /// script\n# dependencies = ["a"]\n# [tool.uv.sources]\n# a = { path = "a" }\n# ///\n'),
    ],
)
def test_a_package_from_a_repository_or_folder_is_not_one_of_the_index(write, name, text):
    assert [entry.is_direct for each in listed(write(name, text)) for entry in each.install.entries] == [True]


@pytest.mark.parametrize("line", ["a==${PIN}", "-r ${FILE}", "a==1 -C x=y", "a==1 -Cx=y", "a==1 --config-settings x=y"])
def test_variables_and_build_settings(write, monkeypatch, line):
    monkeypatch.setenv("PIN", "1")
    monkeypatch.setenv("FILE", write("base.txt", "a==1"))
    assert lines(write("requirements.txt", f"{line}\nb")) == [["a==1", "b"]]


def test_a_variable_that_is_not_set_costs_only_its_line(write):
    report = envcheck.check(locks=write("requirements.txt", "a==${NOT_SET}\nnumpy==2.1.3\npandas==2.0.3"))
    assert [each.rule for each in report.errors] == ["numpy-abi"]
    assert "a variable that is not set" in report.render("text")


@pytest.mark.parametrize(
    ("settings", "is_cpu"),
    [
        ("", False),
        (f'[[tool.uv.index]]\nurl = "{CPU}"', True),
        (f'[[tool.uv.index]]\nurl = "{CPU}"\nexplicit = true', False),
        (f'[tool.uv]\nindex-url = "{CPU}"', True),
        (f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{CPU}"', True),
    ],
)
def test_an_index_for_the_whole_project_decides_the_build(write, settings, is_cpu):
    path = write("pyproject.toml", f'[project]\ndependencies = ["torch==2.6.0"]\n{settings}')
    assert bool(rules(path, "t4", require="cuda")) == is_cpu


def test_a_page_of_wheels_for_a_torch_is_not_that_torchs_index(write):
    path = write("requirements.txt", "-f https://data.pyg.example/whl/torch-2.6.0+cpu.html\ntorch==2.6.0")
    assert rules(path, "t4", require="cuda") == []


@pytest.mark.parametrize("name", ["requirements.txt", "uv.lock", "poetry.lock", "Pipfile", "setup.cfg", "cog.yaml"])
def test_an_empty_file_is_not_passed_as_checked(write, name):
    text = envcheck.check(locks=write(name, "")).render("text")
    assert "lists no packages" in text and "no problems found" not in text


def test_pins_that_conflict_name_both_lines(write):
    report = envcheck.check(locks=write("requirements.txt", "numpy==1.26.4\nrequests\nnumpy>=2"))
    assert [each.location.line for each in report.errors] == [1]
    assert "requirements.txt:3" in report.render("text")


def test_a_package_that_is_locked_twice_keeps_its_build(write):
    torch = '[[package]]\nname = "torch"\nversion = "2.9.1+cu126"\n'
    path = write("pdm.lock", f'[metadata]\n{torch}{torch}extras = ["opt-einsum"]')
    assert (rules(path, "rtx-5090", require="cuda"), rules(path, "gtx-1080", require="cuda")) == (
        ["gpu-architecture"],
        [],
    )


def test_dependencies_that_a_build_would_tell_are_read_or_named(write):
    write("base.txt", "a==1")
    head = '[project]\ndynamic = ["dependencies"]\n'
    hook = '[tool.hatch.metadata.hooks.requirements_txt]\nfiles = ["base.txt"]'
    assert lines(write("pyproject.toml", head + hook)) == [["a==1"]]
    assert "only a build would tell" in envcheck.check(locks=write("pyproject.toml", head)).render("text")
    assert lines(write("uv.lock", 'version = 1\n[[distribution]]\nname = "a"\nversion = "1"')) == [["a==1"]]


@pytest.mark.parametrize(
    ("image", "target", "option"),
    [
        ("", "windows", "x86_64-pc-windows-msvc"),
        ("", "macos", "aarch64-apple-darwin"),
        ("", "alpine", "x86_64-unknown-linux-musl"),
        ("", "raspberry-pi-4", "aarch64-manylinux_2_36"),
        ("python:3.11-alpine", "linux", "x86_64-unknown-linux-musl"),
        ("python:3.11-slim", "macos", "aarch64-manylinux_2_36"),
    ],
)
def test_wheels_are_chosen_for_the_target_or_the_image(tmp_path, image, target, option):
    path = tmp_path / ("Dockerfile" if image else "requirements.txt")
    path.write_text(f"FROM {image}\nRUN pip install six" if image else "six")
    (listed,) = read_locks([str(path)], [load_target(target)])
    assert platform_option(listed.platform.os, listed.platform.cpu.arch) == [f"--python-platform={option}"]
