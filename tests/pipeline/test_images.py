"""What an image would start, and whether that will load."""

import json
import re
import sys
import sysconfig
from pathlib import Path

import pytest
from image_makers import FOLDER, Link, save, tar
from support import cached_texts, cli, compile_extension, compile_library, run

import envcheck
from envcheck._formats.shell import step_label
from envcheck._images import open_image
from envcheck._images.launch import find_launch
from envcheck._pipeline.images import in_image
from envcheck._report import FORMATS, Claim, Finding

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the binaries in the images are compiled here")

NAME = f"python{sysconfig.get_python_version()}"
SITE = f"usr/lib/{NAME}/site-packages"
SETTINGS = {"SOABI": sysconfig.get_config_var("SOABI"), "VERSION": sysconfig.get_python_version()}
TOOLS = {
    "usr/bin/python3": "",
    "usr/bin/python": "",
    "usr/bin/uvicorn": "#!/usr/bin/python3",
    "usr/bin/gunicorn": "#!/usr/bin/env python3",
    "usr/bin/fastapi": "#!/usr/bin/python3",
    "usr/bin/flask": "#!/usr/bin/python3",
    "app/gunicorn.conf.py": "import os\nwsgi_app = 'served:make()'\nchdir = 'src'\nworkers = os.cpu_count()",
    "app/computed.py": "import os\nwsgi_app = 'a:app'\nif os.getenv('B'):\n    wsgi_app = 'b:app'",
    "app/wsgi.py": "",
    "app/web/__init__.py": "",
    "app/.venv/bin/python": Link("/usr/bin/python3"),
    "app/.venv/bin/serve": "#!/bin/sh\n'''exec' /app/.venv/bin/python \"$0\" \"$@\"\n' '''",
    "opt/conda/envs/ml/bin/python": "",
    "app/src": FOLDER,
    "app/settings.sh": "export MAIN=sourced.py",
}


def launch_of(tmp_path, script):
    files = {**TOOLS, "app/start.sh": f"#!/bin/bash\n{script}"}
    path = save(tmp_path / "image.tar", [tar(files)], Entrypoint=["/app/start.sh"], Cmd=["python", "given.py"])
    with open_image(path) as image:
        return find_launch(image.system, image.config.command)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('set -e\npython migrate.py\nexec "$@"', "python given.py /"),
        ('exec tini -- gosu app env A=b "${@}"\npython never.py', "python given.py /"),
        ('cd "$(dirname "$0")"\npython3 -u -X dev -m pkg.main --port 1', "python3 pkg.main /app"),
        ("bash -euo pipefail -c 'cd /app && python a.py'", "python a.py /app"),
        ("sh -c 'cd /app'\npython $OPTIONS ${MAIN:-a.py}", "python a.py /"),
        (". /app/settings.sh; python $MAIN", "python sourced.py /"),
        ("python a.py\ncd /app", "python a.py /"),
        ("python a.py\ncat <<EOF\npython b.py\nEOF", "python a.py /"),
        ('if [ $# -eq 0 ]; then\n  python usage.py\nfi\nshift\nexec python "$1"', "python given.py /"),
        ("uvicorn --app-dir=/app/src main:app --host 0.0.0.0", "python3 main:app /app/src"),
        ("gunicorn -b unix:app.sock -k uvicorn.workers.Worker --chdir app 'wsgi:make()'", "python3 wsgi:make /app"),
        ("cd /app; gunicorn", "python3 served:make /app/src"),
        ("cd /app; gunicorn --config=computed.py", "python3 /usr/bin/gunicorn /app"),
        ("cd /app; flask run", "python3 wsgi:__name__ /app"),
        ("flask --app '/app/web/views.py:create(1)' run", "python3 web.views:create /"),
        ("FLASK_APP=main python -m flask run", "python main:__name__ /"),
        ("fastapi run app/main.py", "python3 app.main /"),
        ("/app/.venv/bin/serve", "app/.venv/bin/python /app/.venv/bin/serve /"),
        ("source /app/.venv/bin/activate && python a.py", "app/.venv/bin/python a.py /"),
        ("cd /app; uv run --no-sync a.py", "app/.venv/bin/python a.py /app"),
        ("conda run --no-capture-output -n ml python a.py", "opt/conda/envs/ml/bin/python a.py /"),
        ("source activate ml; python a.py", "opt/conda/envs/ml/bin/python a.py /"),
        ("/opt/nvidia/nvidia_entrypoint.sh python a.py", "python a.py /"),
    ],
)
def test_the_command_is_followed(tmp_path, script, expected):
    launch = launch_of(tmp_path, script)
    python = launch.python.removeprefix("/usr/bin").lstrip("/")
    assert (f"{python} {launch.script or launch.module} {launch.folder}", launch.doubt) == (expected, None)


@pytest.mark.parametrize(
    "script",
    [
        "pip install -r requirements.txt && python a.py",
        "python -m pip install x; python a.py",
        "export LD_LIBRARY_PATH=`python -c 'print(1)'`\npython a.py",
        'eval "$(pyenv init -)"; python a.py',
        "source $(poetry env info --path)/bin/activate; python a.py",
        "poetry run python a.py",
        "bash -lc 'python a.py'",
        'case "$ROLE" in\n  web) exec python b.py;;\n  worker) exec python a.py;;\nesac',
        "python a.py || true",
    ],
)
def test_what_cannot_be_followed_leaves_a_doubt(tmp_path, script):
    launch = launch_of(tmp_path, script)
    assert launch.script == "a.py" and launch.doubt


@pytest.mark.parametrize(
    "script",
    ["/app/start.sh; /app/start.sh", ". /app/start.sh; . /app/start.sh", "A=x\n" + "A=$A$A$A\n" * 99, "exec nginx"],
    ids=range(4),
)
def test_a_script_that_leads_to_no_python_ends(tmp_path, script):
    assert launch_of(tmp_path, script) is None


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """As little as passes for a Debian with Python."""
    program = tmp_path_factory.mktemp("base") / "python"
    run("gcc", "-x", "c", "-", "-o", program, input="int main() {}", check=True)
    linked = re.findall(r"(/\S+) \(0x", run("ldd", program).stdout)
    return {
        **{path[1:]: Path(path).read_bytes() for path in linked},
        f"usr/bin/{NAME}": program.read_bytes(),
        "usr/bin/python3": Link(NAME),
        f"usr/lib/{NAME}/os.py": "",
        f"usr/lib/{NAME}/_sysconfigdata_.py": f"build_time_vars = {SETTINGS}",
        SITE: FOLDER,
        "etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh",
        "var/lib/dpkg": FOLDER,
    }


@pytest.fixture
def image(tmp_path, base):
    def image(*layers, **settings):
        return save(tmp_path / "image.tar", map(tar, [base, *layers]), **{"Cmd": ["python3", "/a.py"], **settings})

    return image


def found(path, **arguments):
    return [(each.severity, each.rule) for each in envcheck.check(image=path, **arguments).findings]


def needing(folder, library):
    needed = compile_library(folder / library, "", "-nostdlib")
    extension = compile_extension(folder, "fast", "#define PyModule_Create2(a, b) 0", needed, "-nostdlib")
    return {f"{SITE}/{extension.name}": extension.read_bytes(), f"usr/lib/{library}": needed.read_bytes()}


def test_a_finding_names_its_layers_and_is_the_same_from_a_folder_a_snapshot_and_the_cache(image, base, tmp_path):
    files = {**needing(tmp_path, "libgomp.so.1"), "a.py": "import fast"}
    assert found(image(files)) == []
    path = image(files, {"usr/lib/.wh.libgomp.so.1": ""})
    (finding,) = envcheck.check(image=path).findings
    assert "layer 3 (RUN step) removed /usr/lib/libgomp.so.1; layer 2 (RUN step) brought" in finding.evidence[0]
    assert finding.fixes[0].summary.endswith("apt-get install -y --no-install-recommends libgomp1")
    assert envcheck.check(image=path).findings == (finding,)

    (saved := tmp_path / "saved.json").write_text(cli("snapshot", "--image", path).stdout)
    assert envcheck.check(snapshot=saved).findings == (finding,)

    del files["usr/lib/libgomp.so.1"]
    for name, content in {**base, **files}.items():
        (file := tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            file.symlink_to(content)
        elif content is not FOLDER:
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
            file.chmod(0o755)
    (other,) = envcheck.check(script="/a.py", image=tmp_path / "root").findings
    assert (other.message, other.location, other.evidence) == (finding.message, finding.location, finding.evidence[1:])


def test_the_drivers_libraries_come_from_the_host(image, tmp_path):
    for library, expected in {"libcuda.so.1": [], "libcudart.so.12": [("error", "missing-library")]}.items():
        files = {**needing(tmp_path, library), "a.py": "import fast"}
        assert found(image(files, {f"usr/lib/.wh.{library}": ""})) == expected


def test_the_user_has_the_packages_of_its_home(image):
    files = {"a.py": "import own", f"home/app/.local/lib/{NAME}/site-packages/own.py": ""}
    assert found(image(files, User="app")) == found(image(files, User="1000:1000")) == []
    assert found(image(files)) == [("error", "missing-module")]


def test_what_the_command_may_mend_is_a_warning(image):
    path = image({"a.py": "import absent"}, Cmd=["sh", "-c", "pip install absent && python3 a.py"])
    assert found(path) == [("warning", "missing-module")]


@pytest.mark.parametrize("command", [["python3", "/a.py"], ["python3", "-m", "app"], ["nginx"]])
def test_a_program_that_is_not_there_is_listed_as_not_checked(image, command):
    report = envcheck.check(image=image(Cmd=command))
    assert not report.findings and "the image's program" in [each.what for each in report.skipped]


@pytest.mark.parametrize("command", [["launch", "-A", "tasks"], ["python3", "-m", "launcher", "-A", "tasks"]])
def test_behind_an_installed_launcher_every_package_is_checked(image, command):
    files = {
        "usr/bin/launch": "#!/usr/bin/python3\nimport launcher",
        f"{SITE}/launcher.py": "__import__(input())",
        f"{SITE}/torch.py": "import absent",
        f"{SITE}/torch-1.0.dist-info/METADATA": "Name: torch\nVersion: 1.0",
        f"{SITE}/torch-1.0.dist-info/RECORD": "torch.py,,",
    }
    report = envcheck.check(image=image(files, Cmd=command))
    assert [each.breaks for each in report.errors] == [("torch",)]
    assert "not checked: the image's program" in str(report).splitlines()[-1]
    report = envcheck.check(
        image=image(files, {f"{SITE}/launcher.py": "import gone", f"{SITE}/torch.py": ""}, Cmd=command)
    )
    assert ["gone" in each.message for each in report.errors] == [True]


SERVERS = {f"usr/bin/{name}": "#!/usr/bin/python3" for name in ("gunicorn", "flask")}


@pytest.mark.parametrize(
    ("name", "options", "is_read"),
    [
        ("gunicorn.conf.py", [], True),
        ("other.py", ["-c", "other.py"], True),
        ("other.py", ["--config=file:other.py"], True),
        ("other.py", ["-c", "other.py", "--chdir", "src"], True),
        ("other.py", [], False),
    ],
)
def test_gunicorns_settings_file_is_followed(image, name, options, is_read):
    files = {**SERVERS, "srv/web.py": "app = 1", "srv/src/web.py": "app = 1", f"srv/{name}": "import absent"}
    report = envcheck.check(image=image(files, Cmd=["gunicorn", *options, "web:app"], WorkingDir="/srv"))
    assert [(each.rule, each.location.file) for each in report.findings] == [
        ("missing-module", f"/srv/{name}")
    ] * is_read


def test_gunicorns_settings_file_may_import_from_the_working_folder(image):
    files = {**SERVERS, "srv/web.py": "app = 1", "srv/conf/server.py": "import web"}
    assert found(image(files, Cmd=["gunicorn", "-c", "conf/server.py", "web:app"], WorkingDir="/srv")) == []


def test_flask_finds_a_package_named_app(image):
    files = {**SERVERS, "srv/app/__init__.py": "from . import views", "srv/app/views.py": "import absent"}
    (error,) = envcheck.check(image=image(files, Cmd=["flask", "run"], WorkingDir="/srv")).findings
    assert (error.rule, error.severity, error.location.file) == ("missing-module", "error", "/srv/app/views.py")


def test_a_symbol_is_missed_in_a_library_that_also_needs_the_driver(image, tmp_path):
    driver = compile_library(tmp_path / "libcuda.so.1", "void cuInit(void) {}", "-nostdlib")
    for calls, expected in {"cuInit();": [], "cuInit(); gone();": [("error", "missing-symbol")]}.items():
        source = f"#define PyModule_Create2(a, b) 0\nvoid cuInit(void), gone(void); void use(void) {{ {calls} }}"
        extension = compile_extension(tmp_path, "fast", source, driver, "-nostdlib")
        assert found(image({f"{SITE}/{extension.name}": extension.read_bytes(), "a.py": "import fast"})) == expected


@pytest.mark.parametrize(
    ("step", "label"),
    [
        (
            "RUN /bin/sh -c echo hunter2 | /usr/bin/docker login && mysql -phunter2 # buildkit",
            "RUN echo, docker, mysql",
        ),
        ("/bin/sh -c set -ex; KEY=hunter2 make; pip install x", "RUN pip"),
        ("RUN /bin/bash -o pipefail -c apt-get install git # buildkit", "RUN apt-get"),
        ("RUN /bin/sh -c cat <<END >key\nhunter2\nEND", "RUN cat"),
        ("RUN |1 KEY=hunter2 /bin/sh -c make # buildkit", ""),
        ("|1 KEY=hunter2 /bin/sh -c make", ""),
        ("hunter2", ""),
        ("/bin/sh -c #(nop) COPY dir:1a in /app ", "COPY dir:1a in /app"),
        ("ADD https://me:hunter2@files.example/a.tar /opt # buildkit", "ADD https://****@files.example/a.tar /opt"),
    ],
)
def test_a_step_is_named_without_the_arguments_of_its_commands(step, label):
    assert step_label(step) == label


def test_no_secret_of_the_images_history_command_or_variables_is_shown_or_cached(image, tmp_path):
    address = "https://me:hunter2@index.example"
    files = {**needing(tmp_path, "libgomp.so.1"), "a.py": "import fast"}
    settings = {"step": f"RUN pip install -i {address} x", "Env": [f"PIP_INDEX_URL={address}", "KEY=hunter2"]}
    for command in (["python3", "/a.py", "hunter2"], ["python3", address]):
        path = image(files, {"usr/lib/.wh.libgomp.so.1": ""}, Cmd=command, **settings)
        report = envcheck.check(image=path)
        outputs = [envcheck.collect(image=path).to_json(), *(report.render(each, verbose=True) for each in FORMATS)]
        outputs += cached_texts()
        assert "No problems" not in str(report) and not [each for each in outputs if "hunter2" in each]


def test_a_dead_interpreter(image):
    files = {"venv/bin/python": Link("/usr/local/bin/python3"), "venv/bin/serve": "#!/venv/bin/python"}
    (finding,) = envcheck.check(image=image(files, Cmd=["/venv/bin/serve"])).errors
    assert finding.symptom == "exec /venv/bin/serve: no such file or directory"


DEMAND = "NVIDIA_REQUIRE_CUDA=cuda>=12.8 brand=tesla,driver>=535,driver<536"


@pytest.mark.parametrize(
    ("variables", "card", "driver", "expected"),
    [
        ([DEMAND], "Tesla T4", "570.86.10", None),
        ([DEMAND], "Tesla T4", "535.183.01", None),
        ([DEMAND], "Tesla T4", "550.54.15", "driver-too-old"),
        ([DEMAND], "NVIDIA GeForce RTX 2080", "535.183.01", "driver-too-old"),
        ([DEMAND, "NVIDIA_DISABLE_REQUIRE=true"], "Tesla T4", "550.54.15", None),
        (["CUDA_VERSION=12.8.1"], "Tesla T4", "550.54.15", "driver-too-old"),
        (["NVIDIA_REQUIRE_ARCH=arch>=8.0"], "Tesla T4", "570.86.10", "gpu-architecture"),
    ],
)
def test_what_the_image_demands_of_its_host(image, tmp_path, variables, card, driver, expected):
    text = f'driver.version = "{driver}"\ngpu = [{{ name = {json.dumps(card)}, capability = "7.5" }}]'
    (target := tmp_path / "host.toml").write_text(text)
    path = image({"a.py": ""}, Env=variables)
    assert found(path, target=target) == ([("error", expected)] if expected else [])
    assert found(path) == []


def test_cuda_compat_may_make_up_for_the_driver_unless_the_container_is_refused(image):
    facts = envcheck.collect(image=image({"usr/local/cuda/compat/libcuda.so.570.86.10": ""})).image
    symptoms = ("CUDA driver version is insufficient", "nvidia-container-cli: requirement error")
    claims = (Claim(Finding("driver-too-old", "error", "too old", symptom=each)) for each in symptoms)
    assert [in_image(claim, facts).finding.severity for claim in claims] == ["warning", "error"]


def test_the_commands_arguments_decide_and_stay_secret(image):
    source = (
        "import sys\ntry:\n    import absent\nexcept ImportError:\n    pass\nif sys.argv[1] == 'old':\n"
        "    sys.exit(f'absent is needed for {sys.argv[2]}')"
    )
    assert found(image({"a.py": source}, Cmd=["python3", "/a.py", "new", "hunter2"])) == []
    report = envcheck.check(image=image({"a.py": source}, Cmd=["python3", "/a.py", "old", "hunter2"]))
    assert report.errors and "hunter2" not in report.render("json", verbose=True)
