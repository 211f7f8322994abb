"""Private packages and index settings, with real uv and pip, and indexes that are served on loopback."""

import base64
import http.server
import io
import json
import os
import re
import shlex
import ssl
import sys
import threading
import zipfile
from pathlib import Path

import pytest
from support import cli, run

import envcheck
from envcheck._repair.lock import NO_LOCK, run_installer
from envcheck._repair.state import examine
from envcheck._request import Request
from envcheck._resolve.settings import Settings, pip_settings, uv_settings
from envcheck._resolve.uv import find_uv

pytest.importorskip("uv")
NEEDS_GONE = "from hub import download"
PASSWORD = "s3cret-word"


def wheel(name, version, code="", requires=()):
    info, packed = f"{name}-{version}.dist-info", io.BytesIO()
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{name}/__init__.py": code,
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires)]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{each},,\n" for each in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-{version}-py3-none-any.whl", packed.getvalue()


class Index(http.server.ThreadingHTTPServer):
    def __init__(self, day=None, context=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.day, self.files, self.asked, self.refusal, self.missing = day, {}, [], None, 404
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http{'s' * bool(context)}://{self.host}/simple"
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, *arguments):
        self.files.update([wheel(*arguments)])


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        index, last = self.server, self.path.rstrip("/").rpartition("/")[2]
        index.asked.append(last)
        dated = {"upload-time": f"{index.day}T00:00:00Z"} if index.day else {}
        files = [{"filename": f, "url": f, "hashes": {}, **dated} for f in index.files if f.startswith(f"{last}-")]
        body = index.files.get(last) or json.dumps({"meta": {"api-version": "1.0"}, "files": files}).encode()
        is_known = base64.b64encode(f"me:{PASSWORD}".encode()).decode() in self.headers.get("Authorization", "")
        status = 200 if files or last in index.files else index.missing
        self.send_response(index.refusal if index.refusal and not is_known else status)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    started = []
    yield lambda *arguments, **options: started.append(Index(*arguments, **options)) or started[-1]
    for index in started:
        index.shutdown()
        index.server_close()


@pytest.fixture(autouse=True)
def public(serve, tmp_path, monkeypatch):
    """The default index of both tools."""
    index = serve("2020-01-01")
    for name in os.environ:
        if name.startswith(("UV_", "PIP_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    variables = {"UV_DEFAULT_INDEX": index.url, "PIP_INDEX_URL": index.url, "PIP_CONFIG_FILE": os.devnull}
    variables |= {"UV_CACHE_DIR": tmp_path / "uv", "XDG_CONFIG_HOME": tmp_path / "config", "UV_HTTP_RETRIES": 0}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    return index


@pytest.fixture
def private(serve):
    index = serve()
    index.add("corp", "1.0")
    return index


def check(text, name="requirements.txt", resolve=True, **arguments):
    Path(name).write_text(text)
    return envcheck.check(locks=name, resolve=resolve, **arguments)


def installs(report):
    return [word for finding in report.findings for fix in finding.fixes for word in fix.install]


def environment(*wheels, by_file=()):
    assert run(find_uv(), "venv", "-q", "--python", sys.executable, "env").returncode == 0
    Path("wheels").mkdir()
    for name, data in (*wheels, *by_file):
        Path("wheels", name).write_bytes(data)
    words = [*(name.partition("-")[0] for name, _ in wheels), *(f"wheels/{name}" for name, _ in by_file)]
    options = ["--python", "env", "--no-deps", "--no-index", "--find-links", "wheels", "--link-mode=copy"]
    assert run(find_uv(), "pip", "install", *options, *words).returncode == 0
    Path("app.py").write_text("import corp\n")
    return next(Path("env").glob("lib/*/site-packages")).absolute()


# Settings


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("PIP_EXTRA_INDEX_URL", "{}"),
        ("UV_INDEX", "corp={}"),
        ("UV_EXTRA_INDEX_URL", "{}"),
        ("PIP_FIND_LINKS", "links"),
        ("config/pip/pip.conf", "[install]\nextra_index_url =\n  {}"),
        ("config/uv/uv.toml", '[pip]\nextra-index-url = ["{}"]'),
        ("uv.toml", '[[index]]\nurl = "{}"'),
        ("uv.toml", '[[index]]\nurl = "links"\nformat = "flat"'),
        ("pyproject.toml", '[[tool.uv.index]]\nurl = "{}"'),
    ],
)
def test_each_way_to_name_an_index_holds(public, private, monkeypatch, place, text):
    public.add("hub", "1.0")
    Path("links").mkdir()
    Path("links", wheel("corp", "1.0")[0]).write_bytes(wheel("corp", "1.0")[1])
    if place.isupper():
        monkeypatch.setenv(place, text.format(private.url))
    else:
        Path(place).parent.mkdir(parents=True, exist_ok=True)
        Path(place).write_text(text.format(private.url))
    if place.endswith("pip.conf"):
        monkeypatch.delenv("PIP_CONFIG_FILE")
    assert check("corp==1.0\nhub\n").ok


def test_pips_files_are_read_as_pip_reads_them(monkeypatch, tmp_path):
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "named.conf"))
    monkeypatch.setenv("PIP_NO_INDEX", "yes")
    Path("config/pip").mkdir(parents=True)
    Path("config/pip/pip.conf").write_text("[install]\nfind-links = hidden\n")
    Path("named.conf").write_text("[install]\nfind_links = a\n b\n[global]\nfind-links = c\n")
    done = run(sys.executable, "-m", "pip", "install", "--dry-run", "--disable-pip-version-check", "absent")
    settings = pip_settings(sys.prefix)
    assert settings.no_index and f"links: {', '.join(map(os.path.basename, settings.links))}\n" in done.stdout


def test_uvs_variables_come_before_a_projects_settings_and_those_before_the_users(public, monkeypatch):
    Path("config/uv").mkdir(parents=True)
    users = 'index-url = "file:///user"\nextra-index-url = ["file:///c"]\nprerelease = "allow"\noffline = true'
    Path("config/uv/uv.toml").write_text(users)
    Path("uv.toml").write_text('extra-index-url = ["file:///b"]\nprerelease = "disallow"\ncache-dir = "other"')
    monkeypatch.setenv("UV_INDEX", "file:///a")
    settings = uv_settings(".")
    assert settings.order() == ["file:///a", "file:///b", "file:///c", public.url]
    assert settings.variables == {"UV_PRERELEASE": "disallow", "UV_OFFLINE": "True"}


def test_the_files_own_index_takes_the_place_of_the_default_one(public, private):
    assert check(f"-i {private.url}\ncorp\n").ok and not public.asked


def test_pypi_as_an_extra_index_is_kept(public, private):
    public.add("hub", "1.0")
    assert check(f"-i {private.url}\n--extra-index-url {public.url}/pypi.org\ncorp\nhub\n").ok
    pypi = "https://pypi.org/simple"
    assert Settings(default=private.url, indexes=[pypi]).order() == [private.url, pypi]


def test_an_index_of_a_uv_project_comes_before_the_default_one_and_keeps_it(public, private):
    public.add("hub", "1.0")
    public.add("corp", "9.0", NEEDS_GONE)
    project = f'[project]\ndependencies = ["corp", "hub"]\n[[tool.uv.index]]\nname = "own"\nurl = "{private.url}"\n'
    assert check(project, "pyproject.toml").ok and "corp" not in public.asked
    assert check(project + 'explicit = true\n[tool.uv.sources]\ncorp = { index = "own" }', "pyproject.toml").ok


UV_INDEXES = '[[tool.uv.index]]\nurl = "{private}"\n[[tool.uv.index]]\nurl = "{public}"\n'
PROJECT = '[project]\nname = "app"\nversion = "0"\ndependencies = ["corp", "hub"]\n'
SCRIPT = f'/// script\ndependencies = ["corp", "hub"]\n{UV_INDEXES}default = true\n///'
ORDERED = {
    "uv": ("pyproject.toml", PROJECT + UV_INDEXES + "default = true"),
    "uv without a default": ("pyproject.toml", PROJECT + UV_INDEXES),
    "uv's older keys": ("pyproject.toml", PROJECT + '[tool.uv]\nindex-url="{public}"\nextra-index-url=["{private}"]'),
    "script": ("run.py", "".join(f"# {line}\n" for line in SCRIPT.splitlines())),
    "poetry": (
        "pyproject.toml",
        PROJECT + '[[tool.poetry.source]]\nname = "a"\nurl = "{private}"\npriority = "primary"\n'
        '[[tool.poetry.source]]\nname = "b"\nurl = "{public}"\npriority = "supplemental"',
    ),
    "poetry without a priority": ("pyproject.toml", PROJECT + '[[tool.poetry.source]]\nname = "a"\nurl = "{private}"'),
    "pipenv": (
        "Pipfile",
        '[[source]]\nname = "a"\nurl = "{private}"\n[[source]]\nname = "b"\nurl = "{public}"\n'
        '[packages]\ncorp = "*"\nhub = "*"',
    ),
    "pixi": (
        "pixi.toml",
        '[pypi-options]\nindex-url = "{public}"\nextra-index-urls = ["{private}"]\n'
        '[pypi-dependencies]\ncorp = "*"\nhub = "*"',
    ),
}


@pytest.mark.parametrize("kind", ORDERED)
def test_a_projects_indexes_are_asked_in_its_tools_order(public, private, monkeypatch, kind):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    public.add("hub", "1.0")
    public.add("corp", "9.0", NEEDS_GONE, ["hub"])
    name, text = ORDERED[kind]
    if kind == "uv without a default":
        monkeypatch.setenv("UV_DEFAULT_INDEX", public.url)
    assert check(text.format(private=private.url, public=public.url), name).ok
    assert "corp-1.0-py3-none-any.whl" in private.asked and not [e for e in public.asked if e.startswith("corp-")]


@pytest.mark.parametrize(
    ("variable", "name", "text"),
    [
        ("UV_DEFAULT_INDEX", "pyproject.toml", '[project]\ndependencies = ["corp"]'),
        ("PIP_INDEX_URL", "environment.yml", "dependencies: [pip: [corp]]"),
    ],
)
def test_a_file_of_one_tool_gets_that_tools_index(public, private, monkeypatch, variable, name, text):
    public.add("corp", "9.0")
    monkeypatch.setenv(variable, private.url)
    Path("uv.lock").touch()
    assert check(text, name).ok and "corp" in private.asked and not public.asked


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX"])
def test_two_default_indexes_are_named_and_no_namesake_is_chosen(public, private, monkeypatch, variable):
    private.refusal = 401
    monkeypatch.setenv(variable, f"http://me:{PASSWORD}@{private.host}/simple")
    public.add("hub", "1.0")
    public.add("hub", "2.0")
    private.add("hub", "1.0")  # A mirror that lags has no other project.
    report = check("corp\nhub\n")
    assert report.ok and private.url in str(report) and public.url in str(report) and PASSWORD not in report.to_json()
    public.add("corp", "9.0")
    with pytest.raises(envcheck.InputError, match="different packages named corp") as error:
        check("corp\n")
    assert PASSWORD not in str(error.value)


@pytest.mark.parametrize("more", ["", 'explicit = true\n[tool.uv.sources]\ncorp = { index = "own" }\n'])
def test_the_password_in_a_projects_index_serves_its_lock(public, private, more):
    private.refusal = 401
    public.add("hub", "1.0")
    index = f'[[tool.uv.index]]\nname = "own"\nurl = "http://me:{PASSWORD}@{private.host}/simple"\n'
    Path("pyproject.toml").write_text(PROJECT + index + more)
    assert run(find_uv(), "lock", "--python", sys.executable).returncode == 0
    assert PASSWORD not in Path("uv.lock").read_text()
    for name in ("uv.lock", "pyproject.toml"):
        done = cli("check", "--lock", name, "--resolve", "--format", "json")
        assert done.returncode == 0 and PASSWORD not in done.stdout + done.stderr
    stored = [path for path in Path().rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]
    assert stored == [Path("pyproject.toml")]


def test_a_locked_package_is_fetched_from_its_own_index_alone(private, serve):
    mirror = serve()
    mirror.add("hub", "0.1")
    mirror.add("corp", "0.1", NEEDS_GONE, ["hub"])
    private.add("corp", "0.1")
    lock(hub=mirror.url, corp=private.url)
    assert envcheck.check(locks="uv.lock", resolve=True).ok
    assert not [each for each in mirror.asked if each.startswith("corp")]


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("option", ["--index-url", "--extra-index-url"])
def test_a_refusal_is_no_verdict(public, private, status, option):
    public.add("corp", "9.0")
    private.refusal = status
    Path("requirements.txt").write_text(f"{option} http://me:wrong-word@{private.host}/simple\ncorp\n")
    done = cli("check", "--lock", "requirements.txt", "--resolve")
    assert done.returncode == 2 and str(status) in done.stderr and "wrong-word" not in done.stderr


def test_passwords_reach_the_index(private, monkeypatch):
    private.refusal = 401
    assert check(f"--extra-index-url http://me:{PASSWORD}@{private.host}/simple\ncorp\n").ok
    Path("uv.toml").write_text(f'[[index]]\nname = "own"\nurl = "{private.url}"')
    monkeypatch.setenv("UV_INDEX_OWN_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OWN_PASSWORD", PASSWORD)
    assert check("corp\n").ok


def test_a_bucket_that_answers_403_for_what_it_lacks_is_no_refusal(public, private):
    public.add("hub", "1.0")
    private.missing = 403
    assert check(f"--extra-index-url {private.url}\nhub\ncorp\n").ok


def test_certificates_and_trusted_hosts(serve, monkeypatch):
    def certificate(name, *options):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        assert run("openssl", "req", "-x509", *key, *files, *options).returncode == 0
        Path(f"{name}.both").write_text(Path(f"{name}.pem").read_text() + Path(f"{name}.key").read_text())

    certificate("ca")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certificate("leaf", "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("leaf.both")
    context.load_verify_locations("ca.pem")
    index = serve(context=context)
    index.add("corp", "1.0")
    text = f"-i {index.url}\ncorp\n"
    with pytest.raises(envcheck.InputError, match="cannot be reached"):
        check(text)
    assert check(f"--trusted-host {index.host}\n{text}").ok
    monkeypatch.setenv("PIP_TRUSTED_HOST", index.host)
    assert check(text).ok
    monkeypatch.delenv("PIP_TRUSTED_HOST")
    monkeypatch.setenv("PIP_CERT", "ca.pem")
    assert check(text).ok
    context.verify_mode = ssl.CERT_REQUIRED
    with pytest.raises(envcheck.InputError):
        check(text)
    monkeypatch.setenv("PIP_CLIENT_CERT", "leaf.both")
    assert check(text).ok


def test_pips_proxy_is_used(public, private, monkeypatch):
    monkeypatch.setenv("PIP_PROXY", f"http://{private.host}")
    assert check("corp\n").ok and not public.asked


@pytest.mark.parametrize("variable", ["PIP_CONSTRAINT", "UV_CONSTRAINT"])
def test_constraints_hold(public, monkeypatch, variable):
    public.add("hub", "1.0", "def download(): pass")
    public.add("hub", "2.0")
    public.add("corp", "1.0", NEEDS_GONE, ["hub"])
    Path("limits.txt").write_text("hub<2\n")
    monkeypatch.setenv(variable, "limits.txt")
    assert check("corp\n").ok


def test_fix_plans_within_constraints_and_stops_at_a_refusal(public, monkeypatch):
    for version in ("0.8", "1.0"):
        public.add("hub", version, "def download(): pass")
    public.add("hub", "2.0")
    site = environment(wheel("hub", "2.0"), wheel("corp", "1.0", NEEDS_GONE, ["hub"]))
    Path("uv.toml").write_text('constraint-dependencies = ["hub!=1.0"]')
    assert "hub 2.0 to 0.8" in cli("fix", "--python", "env", "app.py").stdout
    # Where pip will install, its settings count and uv's do not.
    for installer in site.glob("*/INSTALLER"):
        installer.write_text("pip")
        installer.with_name("RECORD").touch()
    zipfile.ZipFile(io.BytesIO(wheel("pip", "24.0")[1])).extractall(site)
    assert "hub 2.0 to 1.0" in cli("fix", "--python", "env", "app.py").stdout
    Path("limits.txt").write_text("hub<1\n")
    monkeypatch.setenv("PIP_CONSTRAINT", "limits.txt")
    assert "hub 2.0 to 0.8" in cli("fix", "--python", "env", "app.py").stdout
    public.refusal = 401
    assert cli("fix", "--python", "env", "app.py").returncode == 2


# Packages that are not public


@pytest.mark.parametrize("line", ["corp==1.0", "corp"])
def test_files_without_dates_can_be_installed_as_of_a_day(public, private, line):
    public.add("corp", "0.1", "import absent_module")
    report = check(f"--extra-index-url {private.url}\n{line}\n", as_of="2024-01-01")
    assert not report.findings and "--as-of for corp" in str(report)


def test_the_day_still_holds_for_the_others(public, private, serve):
    later = serve("2025-01-01")
    later.add("hub", "2.0")
    public.add("hub", "1.0", "def download(): pass")
    private.add("corp", "2.0", NEEDS_GONE, ["hub"])
    assert check(f"--extra-index-url {private.url}\n--extra-index-url {later.url}\ncorp\n", as_of="2024-01-01").ok


@pytest.mark.parametrize("line", ["corp==2.0", "corp==3.0"])
def test_resolve_offers_no_namesake(public, private, line):
    public.add("hub", "2.0")
    public.add("corp", "9.0")
    private.add("corp", "2.0", NEEDS_GONE, ["hub"])
    report = check(f"--extra-index-url {private.url}\n{line}\n")
    assert report.errors and "corp==9.0" not in installs(report)


def test_a_project_in_a_folder_is_not_fetched_for_another_package(public):
    public.add("corp", "9.0", "import absent_module")
    public.add("plugin", "1.0", "", ["corp"])
    Path("lib").mkdir()
    Path("lib/pyproject.toml").write_text('[project]\nname = "corp"')
    assert not check("-e ./lib\nplugin\n").findings and "corp" not in public.asked


@pytest.mark.parametrize("how", ["file", "repository", "develop", "label"])
def test_no_command_sends_an_installed_package_to_the_index(public, how):
    public.add("corp", "9.0")
    public.add("hub", "2.0")
    broken = wheel("corp", "0.1+own" if how == "label" else "0.1", NEEDS_GONE, ["hub"])
    site = environment(wheel("hub", "2.0"), by_file=[broken])
    origin = next(site.glob("corp-*/direct_url.json"))
    if how == "repository":
        origin.write_text(json.dumps({"url": f"https://me:{PASSWORD}@git.example/corp", "vcs_info": {"vcs": "git"}}))
    elif how == "develop":
        Path("src/corp.egg-info").mkdir(parents=True)
        (origin.parent / "METADATA").rename("src/corp.egg-info/PKG-INFO")
        origin.parent.rename("gone")
        (site / "corp").rename("src/corp")
        (site / "easy-install.pth").write_text(os.path.abspath("src"))
    elif how == "label":
        origin.unlink()
    report = envcheck.check(script="app.py", python="env")
    assert report.errors and not [word for word in installs(report) if word.startswith("corp")]
    assert how == "develop" or "not from the public index" in str(report)
    Path("log").write_text("ImportError: cannot import name 'download' from 'hub'")
    for command in (["explain", "log", "--program", "app.py"], ["fix", "app.py", "--yes"], ["snapshot"]):
        output = cli(*command, "--python", "env").stdout
        assert "corp" in output and "'corp>" not in output and PASSWORD not in output
    assert "corp" not in public.asked


def test_fix_takes_no_namesake_for_a_package_whose_index_it_does_not_know(public, private, monkeypatch):
    public.add("corp", "9.0")
    environment(wheel("hub", "2.0"), wheel("corp", "0.1", NEEDS_GONE, ["hub"]))
    done = cli("fix", "--python", "env", "app.py")
    assert "Plan:" not in done.stdout and "may be a stranger's" in done.stdout
    monkeypatch.setenv("UV_INDEX", private.url)
    assert "corp 0.1 to 1.0" in cli("fix", "--python", "env", "app.py").stdout


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.lock", 'version = 1\n[[package]]\nname = "corp"\nversion = "0.1"\nsource = {{ registry = "{}" }}'),
        ("poetry.lock", '[metadata]\n[[package]]\nname = "corp"\n[package.source]\ntype = "legacy"\nurl = "{}"'),
    ],
)
def test_the_lock_beside_an_environment_tells_a_packages_index(public, private, name, text):
    public.add("corp", "9.0")
    environment(wheel("hub", "2.0"), wheel("corp", "0.1", NEEDS_GONE, ["hub"]))
    Path(name).write_text(text.format(private.url))
    assert f"'corp>0.1' --default-index {private.url}" in str(envcheck.check(script="app.py", python="env"))
    assert "corp 0.1 to 1.0" in cli("fix", "--python", "env", "app.py").stdout


def lock(**indexes):
    entry = '[[package]]\nname = "{}"\nversion = "0.1"\nsource = {{ registry = "{}" }}\n'
    Path("uv.lock").write_text("version = 1\n" + "".join(entry.format(*each) for each in indexes.items()))


def fix(*arguments):
    return cli("fix", "--yes", "--python", "env", *arguments)


def versions(site):
    return dict(path.stem.split("-") for path in site.glob("*.dist-info"))


def rule(install, index=None):
    Path("rules").mkdir()
    Path("rules/old.toml").write_text(
        'format = 1\nsummary = "old"\nseverity = "error"\nsymptom = "Error"\nsources = ["https://example.org"]\n'
        '[when]\npackages.corp.version = "<1"\n[[examples]]\nfires = true\npackages = { corp = "0.1" }\n'
        f"[[examples]]\nfires = false\n[[fixes]]\ninstall = {install}\n" + (f'index = "{index}"' if index else "")
    )
    return "--rules", "rules"


def test_a_private_package_does_not_move_to_make_room(public, private):
    public.add("hub", "1.0", "download = 1")
    public.add("hub", "2.0")
    for version in ("0.1", "1.0"):
        public.add("corp", version, "", ["stranger"])
    public.add("stranger", "1.0")
    user = wheel("user", "1.0", NEEDS_GONE, ["hub<2"])
    site = environment(wheel("hub", "2.0"), wheel("corp", "0.1", "", ["hub>=2"]), user)
    Path("app.py").write_text("import user\n")
    lock(corp=private.url)
    assert fix("app.py").returncode == 1 and not {"corp", "stranger"} & set(public.asked)
    assert versions(site) == {"hub": "2.0", "corp": "0.1", "user": "1.0"}


def test_a_private_package_and_its_parts_come_from_their_index_and_go_back_to_it(public, private):
    for name, version in (("corp", "0.1"), ("corp", "9.0"), ("part", "1.0"), ("part", "9.0")):
        public.add(name, version, "stranger = 1")
    public.add("helper", "1.0")
    private.add("corp", "0.1", NEEDS_GONE, ["hub"])
    private.add("corp", "1.0", "", ["part", "helper"])
    private.add("part", "1.0")
    site = environment(wheel("hub", "2.0"), wheel("corp", "0.1", NEEDS_GONE, ["hub"]))
    lock(corp=private.url)
    done = fix("app.py")
    assert versions(site) == {"hub": "2.0", "corp": "1.0", "part": "1.0", "helper": "1.0"}, done.stdout
    assert "# corp==0.1 comes from" in Path("env/envcheck-before-1.txt").read_text()
    for line in done.stdout.partition("To go back:\n")[2].splitlines():
        assert run(find_uv(), *shlex.split(line)[1:]).returncode == 0
    assert versions(site) == {"hub": "2.0", "corp": "0.1"} and not {"corp", "part"} & set(public.asked)


@pytest.mark.parametrize(("password", "status"), [(PASSWORD, 0), ("wrong-word", 2)])
def test_the_password_of_a_rules_index_is_used_and_not_shown(public, private, password, status):
    private.refusal = 401
    public.add("corp", "0.1")
    public.add("corp", "1.0", "stranger = 1")
    site = environment(wheel("corp", "0.1"))
    done = fix(*rule(["corp>=1"], f"http://me:{password}@{private.host}/simple"))
    assert done.returncode == status and password not in done.stdout + done.stderr
    assert not (site / "corp/__init__.py").read_text()


def test_a_locked_private_package_that_is_absent_comes_from_its_index(public, private):
    public.add("part", "9.0")
    private.add("part", "1.0")
    site = environment(wheel("corp", "0.1", "import part", ["part"]))
    lock(part=private.url)
    done = fix("app.py")
    assert versions(site) == {"corp": "0.1", "part": "1.0"} and "part" not in public.asked, done.stdout


def test_the_command_for_an_absent_private_package_names_its_index(private):
    environment(wheel("corp", "0.1", "import part", ["part"]))
    lock(part=private.url)
    fixes = [fix for finding in envcheck.check(script="app.py", python="env").findings for fix in finding.fixes]
    assert {fix.index for fix in fixes if "part" in fix.install} == {private.url}


def test_an_absent_package_is_fetched_with_the_password_of_the_default_index(private, monkeypatch):
    private.add("part", "1.0")
    private.add("corp", "0.1")
    private.refusal = 401
    site = environment(wheel("corp", "0.1", "import part", ["part"]))
    lock(part=private.url)
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://me:{PASSWORD}@{private.host}/simple")
    done = fix("app.py")
    assert versions(site) == {"corp": "0.1", "part": "1.0"} and PASSWORD not in done.stdout + done.stderr


def fix_from_a_project_elsewhere(monkeypatch, **indexes):
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", str(env := Path("env").absolute()))
    Path("project").mkdir()
    monkeypatch.chdir("project")
    Path("pyproject.toml").write_text('[project]\nname = "app"\nversion = "0"')
    lock(**indexes)
    return cli("fix", "--yes", "--python", env, "../app.py")


def test_the_lock_of_a_project_whose_environment_is_elsewhere_counts(public, private, monkeypatch):
    public.add("part", "9.0")
    private.add("part", "1.0")
    site = environment(wheel("corp", "0.1", "import part", ["part"]))
    done = fix_from_a_project_elsewhere(monkeypatch, part=private.url)
    assert versions(site) == {"corp": "0.1", "part": "1.0"} and "part" not in public.asked, done.stdout


def test_the_way_back_names_the_index_of_a_project_whose_environment_is_elsewhere(public, private, monkeypatch):
    public.add("corp", "0.1", "stranger = 1")
    private.add("corp", "0.1", NEEDS_GONE, ["hub"])
    site = environment(wheel("hub", "2.0"), wheel("corp", "0.1", NEEDS_GONE, ["hub"]))
    done = fix_from_a_project_elsewhere(monkeypatch, corp=private.url)
    assert versions(site)["corp"] == "1.0", done.stdout
    for line in re.findall(r"^  uv (.*)", done.stdout.partition("To go back:")[2], re.MULTILINE):
        assert run(find_uv(), *shlex.split(line)).returncode == 0
    assert (site / "corp/__init__.py").read_text() == NEEDS_GONE and "corp" not in public.asked


@pytest.mark.parametrize(
    ("options", "variable"),
    [
        ("--index-url {}", "PIP_INDEX_URL"),
        ("--default-index {}", "UV_DEFAULT_INDEX"),
        ("--find-links={}", "UV_FIND_LINKS"),
    ],
)
def test_no_password_is_on_an_installers_command_line(options, variable):
    address = f"http://me:{PASSWORD}@127.0.0.1/simple"
    code = f"import os, sys; open('seen', 'w').write(' '.join([*sys.argv[1:], os.environ['{variable}']]))"
    run_installer([sys.executable, "-c", code, *options.format(address).split(), "corp"], os.environ, None, NO_LOCK)
    assert Path("seen").read_text() == f"corp {address}"


def test_a_finding_with_masked_text_keeps_its_broken_modules():
    environment(wheel("hub", "2.0"), wheel("corp", "0.1", NEEDS_GONE, ["hub"]))
    lock(corp="https://corp.example/t/0123456789/simple")
    state = examine(Request.of({"python": "env", "script": "app.py"}))
    assert state.findings != list(state.report.errors) and "corp" in state.broken


@pytest.mark.parametrize("is_configured", [True, False])
def test_a_mirror_in_the_lock_is_the_default_index(public, private, monkeypatch, is_configured):
    private.add("pyyaml", "1.0")
    private.add("corp", "0.1")
    private.add("hub", "0.1")
    private.add("hub", "1.0")
    site = environment(wheel("corp", "0.1"), wheel("pyyaml", "0.1", "", ["hub"]), wheel("hub", "0.1"))
    lock(corp=private.url, pyyaml=private.url, hub=private.url)
    private.add("corp", "1.0", "", ["hub>=1"])
    if is_configured:
        private.refusal = 401
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://me:{PASSWORD}@{private.host}/simple")
    rules = rule(["corp>=1", "pyyaml>=1"])
    assert f"'corp>=1' 'pyyaml>=1' --default-index {private.url}" in cli("check", "--python", "env", *rules).stdout
    done = fix(*rules)
    assert versions(site) == {"corp": "1.0", "pyyaml": "1.0", "hub": "1.0"}, done.stdout
    assert not {"corp", "hub"} & set(public.asked)


@pytest.mark.parametrize("status", [401, 403])
def test_fix_stops_at_a_refusal_by_the_last_index(public, private, monkeypatch, status):
    public.refusal = status
    monkeypatch.setenv("UV_INDEX", private.url)
    environment(wheel("hub", "2.0"), by_file=[wheel("corp", "0.1", NEEDS_GONE, ["hub<2"])])
    done = fix("app.py")
    assert done.returncode == 2 and f"refuses access ({status}" in done.stderr


def test_what_a_private_package_lacks_is_not_asked_of_the_public_index():
    requires = ["corp-core", "tool @ git+https://git.example/tool", "numpy"]
    environment(by_file=[wheel("corp", "0.1", "", requires)])
    report = envcheck.check(python="env", only="corp")
    assert "take corp-core from the makers of corp" in report.to_json()
    assert not {"corp-core", "tool"} & set(installs(report))


UV_LOCK = """version = 1
[[package]]
name = "numpy"
version = "2.1.0"
source = {{ registry = "https://pypi.org/simple" }}
[[package]]
name = "pandas"
version = "2.0.3"
source = {{ {} }}
"""


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("uv.lock", UV_LOCK.format('git = "https://git.example/pandas?rev=1"'), "https://git.example/pandas"),
        ("uv.lock", UV_LOCK.format('directory = "libs/pandas"'), "libs/pandas"),
        ("requirements.txt", "numpy==2.1.0\n./pandas-2.0.3-py3-none-any.whl", "./pandas-2.0.3-py3-none-any.whl"),
    ],
)
def test_a_locked_package_is_taken_from_its_own_source(name, text, place):
    report = check(text, name, resolve=False)
    assert installs(report) == ["numpy<2"] and f"take pandas>=2.2.2 from {place}," in str(report)


def test_a_locked_package_stays_on_its_private_index():
    lock = UV_LOCK.format(f'registry = "https://me:{PASSWORD}@corp.example/simple"')
    fixes = check(lock, "uv.lock", resolve=False).errors[0].fixes
    assert {fix.install[0]: fix.index for fix in fixes} == {
        "numpy<2": None,
        "pandas>=2.2.2": "https://corp.example/simple",
    }


def test_a_build_from_pytorchs_index_keeps_its_advice():
    address = "https://download.pytorch.org/whl/cpu/torch-2.1.0%2Bcpu-cp311-cp311-linux_x86_64.whl"
    assert any(word.startswith("torch") for word in installs(check(f"{address}\nnumpy==2.1.0", resolve=False)))


def test_conda_is_given_the_name_in_its_own_records():
    site = environment(wheel("hub", "2.0"), by_file=[wheel("corp", "0.1", NEEDS_GONE, ["hub"])])
    for installer in site.glob("*/INSTALLER"):
        installer.write_text("conda")
    Path("env/conda-meta").mkdir()
    for name, files in (("libcorp", []), ("python-corp", ["site-packages/corp-0.1.dist-info/METADATA"])):
        Path(f"env/conda-meta/{name}-0.1-0.json").write_text(json.dumps({"name": name, "files": files}))
    report = envcheck.check(script="app.py", python="env")
    assert "'python-corp>0.1'" in str(report) and "corp>0.1" in installs(report)
    report = check("dependencies: [pytorch=2.1.0, pip: [torchvision==0.20.0]]", "env.yml", resolve=False)
    assert "require pytorch==2.5" in str(report)
