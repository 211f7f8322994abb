"""A secret is planted in each input that envcheck reads. None may reach any output, or the cache."""

import contextlib
import json
import random
import warnings
from pathlib import Path

import pytest
from support import cached_texts

import envcheck
from envcheck._cli import main
from envcheck._report import FORMATS
from envcheck._secrets import excerpt, masked

SECRET = "Hunter2xQ7"
LOGIN, SIGNED = f"https://me:{SECRET}@index.example/simple", f"https://files.example/a.whl?X-Sig={SECRET}&n=1"
BROKEN = ["numpy==2.1.0", "pandas==2.0.3"]


@pytest.mark.parametrize(
    "text",
    [
        LOGIN,
        SIGNED,
        f"git+https://{SECRET}@code.example/a.git@v1",
        f"https://me:a@{SECRET}@index.example",
        f"https://me:a/{SECRET}@index.example/simple",
        f"'https://me:{SECRET}",
        f"https:/me:{SECRET}@index.example",
        f"--proxy me:{SECRET}@proxy.example:3128",
        f"https://conda.example/t/{SECRET}/channel",
        f"https://dl.cloudsmith.io/{SECRET}/team/repo",
        f"https://pypi.fury.io/{SECRET}/team/",
        f"https://files.example/a.whl?{SECRET}",
        f"PGPASSWORD=1.5{SECRET} MYSQL_PWD={SECRET} psql",
        f"DB_PASS='a {SECRET}'",
        f'OpenAI(api_key="{SECRET}")',
        f"token = '{SECRET}'",
        f'{{"client_secret": "{SECRET}"}}',
        f"login --hf-token {SECRET}",
        f"Authorization: Bearer {SECRET}",
        f"Invalid user token hf_{SECRET * 4}",
        f"key sk-proj-{SECRET * 4}.",
    ],
)
def test_a_credential_is_masked_wherever_the_text_is_cut(text):
    assert SECRET not in masked(text) and masked(masked(text)) == masked(text)
    assert all(SECRET[:3] not in excerpt(text, length) for length in range(len(text)))


@pytest.mark.parametrize(
    "text",
    [
        "tiktoken==0.7.0 tiktoken=0.7 google-auth>=2 google-auth=2.30.0 azure-keyvault-secrets<5",
        "git+https://code.example/a.git@v1 and git+ssh://git@code.example/a.git",
        "http://localhost:8080/simple, http://[::1]:80 and http://127.0.0.1:9.",
        "app:1.2@sha256:00ff needs std::locale::id@GLIBCXX_3.4 and ?show@@YAXPEAUstring@std@@@Z",
        "app.py passes use_auth_token= to hf_hub_download, with max_new_tokens=5",
        "/src/sk-learn-experiments-with-random-forests/max_token=512/model.onnx",
        "load(use_auth_token=True, pad_token=None, eos_token='</s>') from https://pypi.fury.io/team/",
        "did you mean https://index.example/simple?",
        "/opt/homebrew/opt/python@3.11/lib:/opt/homebrew/opt/openssl@3/lib",
    ],
)
def test_other_text_is_left_alone(text):
    assert masked(text) == text


def test_masking_twice_changes_nothing_more():
    generator = random.Random(0)
    parts = ["https://", "me", ":", "@", "/", "?", "=", " ", "'", "token", "--", "a.b", "80"]
    for _ in range(3000):
        once = masked("".join(generator.choices(parts, k=8)))
        assert masked(masked(once)) == masked(once)


def test_the_value_of_a_secret_variable_is_masked_in_any_text(monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", SECRET * 2)
    monkeypatch.setenv("DB_PASSWORD", "transformers")
    assert masked(f"transformers from https://a.example/{SECRET * 2}/") == "transformers from https://a.example/****/"
    assert masked(folder := f"/srv/{SECRET * 2}/venv") == folder


@pytest.fixture
def shown(tmp_path, monkeypatch, capsys):
    """Runs a command in each format, asserts that the secret is nowhere, and returns all that was printed."""
    monkeypatch.chdir(tmp_path)

    def shown(*words, formats=FORMATS):
        for options in [["--verbose", "--format", each] for each in formats] or [[]]:
            with contextlib.suppress(SystemExit):
                main([*map(str, words), *options])
        output = "".join(capsys.readouterr())
        assert output and SECRET[:4] not in output
        assert not any(SECRET in text for text in cached_texts())
        return output

    return shown


def dependency_files(address):
    pins = json.dumps([*BROKEN, f"own @ {address}"])
    locked = "".join(
        f'[[package]]\nname = "{n}"\nversion = "{v}"\nSOURCE\n' for n, v in (p.split("==") for p in BROKEN)
    )
    lines = [
        f"--index-url {address}",
        f"--find-links {address}",
        f"-r {address}",
        f"-e git+{address}#egg=own",
        f"own @ {address}",
        address,
        f"own @@ {address}",
        f"{'long-' * 12}name ! {address}",
        f"--index_url {address}",
    ]
    return [
        *(("requirements.txt", "\n".join([line, *BROKEN])) for line in lines),
        ("pyproject.toml", f'[project]\ndependencies = {pins}\n[[tool.uv.index]]\nurl = "{address}"'),
        ("pyproject.toml", f'[project]\ndependencies = "{"long " * 6}{address}"'),
        ("uv.lock", "version = 1\n" + locked.replace("SOURCE", f'source = {{ registry = "{address}" }}')),
        ("poetry.lock", locked.replace("SOURCE", f'[package.source]\ntype = "legacy"\nurl = "{address}"')),
        ("Pipfile", f'[[source]]\nurl = "{address}"\n[packages]\nnumpy = "==2.1.0"\nown = {{ file = "{address}" }}'),
        ("environment.yml", f"channels: ['{address}']\ndependencies:\n- numpy=2.1.0\n- pip: {pins}"),
        ("environment.yml", f"dependencies: [numpy\nchannels: {address}"),
        (
            "Dockerfile",
            f"FROM python:3.11\nRUN pip install -i '{address}' -r '{address}' '{address}' {' '.join(BROKEN)}",
        ),
    ]


@pytest.mark.parametrize("address", [LOGIN, SIGNED], ids=["login", "signed"])
def test_dependency_files(shown, address):
    for name, text in dependency_files(address):
        Path(name).write_text(text)
        shown("--lock", name)


def test_an_environment_with_its_metadata_variables_and_rules(shown, env, monkeypatch):
    info = env.install("numpy", files={"numpy.py": f"raise ImportError('see {SIGNED}')"}, requires=[f"own @ {LOGIN}"])
    (info / "direct_url.json").write_text(json.dumps({"url": LOGIN, "archive_info": {}}))
    for name in ("PIP_FIND_LINKS", "PIP_INDEX_URL", "UV_INDEX", "HTTPS_PROXY"):
        monkeypatch.setenv(name, LOGIN)
    monkeypatch.setenv("HF_TOKEN", SECRET)
    Path("rules").mkdir()
    Path("rules/own.toml").write_text(RULE)
    assert "refused-import" in shown("--python", env.python, "--rules", "rules")
    assert "confirmed" in shown("--python", env.python, "--confirm", formats=["json"])
    Path("saved.json").write_text(shown("snapshot", "--python", env.python, "--rules", "rules", formats=()))
    assert "index.example" in shown("--snapshot", "saved.json", "--rules", "rules")
    with pytest.raises(envcheck.IncompatibleEnvironmentError) as raised:
        envcheck.assert_ok(python=env.python, rules="rules")
    assert SECRET not in f"{raised.value} {raised.value.report.findings}"
    shown("rules", "--rules", "rules", "own", formats=())


RULE = f"""
format = 1
summary = "the token is {{env.HF_TOKEN}}"
severity = "warning"
when = {{ env.HF_TOKEN = true }}
sources = ["{SIGNED}"]
fixes = [{{ install = ["own"], index = "{LOGIN}" }}]
examples = [{{ fires = true, env.HF_TOKEN = "a" }}, {{ fires = false }}]
"""


def test_a_program(shown, env):
    env.install("lib", files={"lib.py": "def connect(url):\n    import absent"})
    Path("app.py").write_text(f"import lib, subprocess\nsubprocess.run(['gone', '{LOGIN}'])\nlib.connect('{SIGNED}')")
    assert "missing-module" in shown("app.py", "--python", env.python)


def test_a_log(shown):
    Path("crash.log").write_text(
        f"$ pip install -i {LOGIN} torch\nTraceback (most recent call last):\n"
        f'  File "app.py", line 1, in <module>\n    load("{SIGNED}", token="{SECRET}")\n'
        f"ImportError: libGL.so.1: cannot open shared object file: No such file or directory (from {LOGIN})\n"
    )
    assert "libGL" in shown("explain", "crash.log")
    Path("crash.log").write_text(f"requests.exceptions.HTTPError: 401 Client Error: Unauthorized for url: {SIGNED}\n")
    shown("explain", "crash.log")


def test_snapshots_that_an_earlier_release_saved(shown):
    Path("nodes").mkdir()
    for name, variables in {"a": {}, "b": {"LD_LIBRARY_PATH": f"{'/long' * 17} {LOGIN}", "HF_TOKEN": SECRET}}.items():
        Path(f"nodes/{name}.json").write_text(json.dumps({"snapshot": 2, "host": name, "env": variables}))
    assert "LD_LIBRARY_PATH" in shown("diff", "nodes/a.json", "nodes/b.json", formats=["text", "json"])
    shown("diff", "nodes/a.json", "nodes/b.json", formats=())
    shown("fleet", "nodes", formats=["text", "json"])


@pytest.mark.parametrize("option", ["--lock", "--model", "--target", "--snapshot", "--python", "--unknown", "--format"])
def test_arguments(shown, env, option):
    shown("check", "--python", env.python, option, LOGIN, formats=())


def test_settings_and_targets(shown):
    Path("target.toml").write_text(f'memory = "{"long " * 8}{LOGIN}"')
    shown("--lock", "none.txt", "--target", "target.toml", formats=())
    Path("pyproject.toml").write_text(f'[tool.envcheck]\nstrict = "{SIGNED}"')
    shown("check", formats=())


def test_the_library(env, monkeypatch):
    with pytest.raises(envcheck.InputError) as raised:
        envcheck.check(locks=LOGIN)
    monkeypatch.setenv("ENVCHECK", "warn")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        envcheck.assert_ok(python=LOGIN)
    assert caught and SECRET not in f"{raised.value!r} {caught[0].message}"
