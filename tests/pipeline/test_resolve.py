"""`--resolve`, with real uv and a folder of small wheels for an index."""

import gzip
import os
import tempfile
import zipfile

import pytest
from image_makers import tar
from support import cli

import envcheck

pytest.importorskip("uv")


class Project:
    def __init__(self, folder):
        self.folder, self.mark = folder, folder / "code-was-run"
        self.trap = f"open({str(self.mark)!r}, 'w')\n"
        (folder / "wheels").mkdir()

    def wheel(self, name, version, code="", requires=(), tag="py3-none-any", files=()):
        info = f"{name}-{version}.dist-info"
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        files = {
            f"{name}/__init__.py": code,
            **dict(files),
            f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires)]),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{each},,\n" for each in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(self.folder / f"wheels/{name}-{version}-{tag}.whl", "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)

    def source(self, name, version):
        """An archive, and a folder, whose build would leave the mark."""
        backend = '[build-system]\nrequires = []\nbuild-backend = "trap"\nbackend-path = ["."]'
        files = {"pyproject.toml": backend, "trap.py": self.trap, "setup.py": self.trap}
        (self.folder / name).mkdir()
        for path, text in files.items():
            (self.folder / name / path).write_text(text)
        packed = gzip.compress(tar({f"{name}-{version}/{path}": text for path, text in files.items()}))
        (self.folder / f"wheels/{name}-{version}.tar.gz").write_bytes(packed)

    def check(self, text, name="requirements.txt", **arguments):
        (self.folder / name).write_text(text)
        return envcheck.check(locks=name, resolve=True, **arguments)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    project.wheel("hub", "1.0", "def download(): pass")
    project.wheel("hub", "2.0")
    project.wheel("models", "1.0", "from hub import download", ["hub"])
    (tmp_path / "config/uv").mkdir(parents=True)
    (tmp_path / "config/uv/uv.toml").write_text("no-index = true\n")
    variables = {"XDG_CONFIG_HOME": "config", "UV_CACHE_DIR": "uv-cache", "UV_FIND_LINKS": "wheels"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(tmp_path / value))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.chdir(tmp_path)
    return project


def test_a_fault_in_the_wheels_gets_its_line_and_a_fix_that_works(project):
    (finding,) = project.check("--no-index\n-f wheels\nmodels\n").errors
    assert (finding.rule, finding.location.line) == ("missing-name", 3)
    assert finding.fixes[0].install == ("hub==1.0",)
    assert not project.check("models\nhub==1.0\n").findings


def test_the_program_may_follow_the_files(project):
    (project.folder / "app.py").write_text("from hub import download\n")
    (project.folder / "setup.py").write_text(project.trap + "setup(install_requires=['hub==1.0'])")
    done = cli("check", "--resolve", "--lock", "setup.py", "app.py")
    assert done.returncode == 0 and "No problems found" in done.stdout, done.stdout + done.stderr
    assert not project.mark.exists()


def test_a_script_with_metadata_is_its_own_program(project):
    script = '# /// script\n# dependencies = ["hub==2.0"]\n# ///\nfrom hub import download\n'
    assert [each.location.line for each in project.check(script, "app.py").errors] == [4]


def test_no_solution_and_no_wheel_are_findings(project):
    project.wheel("strict", "1.0", requires=["hub<2"])
    project.wheel("old", "1.0", tag="cp36-cp36m-manylinux1_x86_64")
    (finding,) = project.check("strict\nhub==2.0\n").errors
    assert (finding.rule, finding.location.line) == ("conflicting-requirements", 2)
    assert finding.fixes[0].install == ("hub==1.0",)
    assert "has no wheel for Python" in project.check("old\n", target="linux").errors[0].message


@pytest.mark.parametrize(
    "line", ["-e ./built", "./built", "built", "--no-binary built\nbuilt", "built @ file://{}/built"]
)
def test_no_requirement_has_code_run(project, line):
    project.source("built", "1.0")
    project.wheel("hooked", "1.0", project.trap, files={"hooked.pth": f"import os; {project.trap}"})
    report = project.check(f"{line.format(project.folder)}\nhooked\n")
    assert not report.errors and not project.mark.exists()


def test_no_setting_of_uv_has_code_run(project, monkeypatch):
    project.source("built", "1.0")
    settings = 'no-index = true\n[pip]\nno-binary = ["built"]\n'
    (project.folder / "uv.toml").write_text(settings)
    monkeypatch.setattr(tempfile, "tempdir", str(project.folder))  # uv looks for settings in the folders above.
    monkeypatch.setenv("UV_NO_BINARY_PACKAGE", "built")
    report = project.check("built\nhub\n")
    assert not report.errors and "only a source archive" in report.render("text")
    (project.folder / "config/uv/uv.toml").write_text(settings)
    assert not project.check("built\n").errors and not project.mark.exists()


def test_only_names_and_versions_reach_uv(project):
    project.source("built", "1.0")
    lock = f'version = 1\n[[package]]\nname = "hub"\nversion = "1.0\\n-e {project.folder}/built"'
    with pytest.raises(envcheck.InputError, match="is not a package's name and version"):
        project.check(lock, "uv.lock")
    assert not project.mark.exists()
    assert not project.check("dependencies: [_libgcc_mutex=0.1=main, pip: [hub]]", "environment.yml").findings


def test_a_list_of_pins_still_gets_its_dependencies(project):
    project.wheel("user", "1.0", "import hub", ["hub"])
    assert not project.check("user==1.0 --hash=sha256:00\n").findings


def test_what_a_lock_takes_from_a_repository_is_not_asked_of_the_index(project):
    package = '[[package]]\nname = "{}"\nversion = "1.0"\nsource = {{ {} = "https://pypi.org/simple" }}\n'
    report = project.check(
        "version = 1\n" + package.format("hub", "registry") + package.format("own", "git"), "uv.lock"
    )
    assert not report.errors and "comes from no index" in report.render("text")


def test_a_dockerfile_installs_in_steps(project):
    project.wheel("loose", "1.0", requires=["absent"])
    text = "FROM python\nRUN pip install models\nRUN pip install hub==1.0 && pip install --no-deps loose\n"
    assert not project.check(text, "Dockerfile").errors


def test_extras_are_resolved_apart(project):
    text = '[project]\ndependencies = ["models"]\noptional-dependencies = { old = ["hub<2"], new = ["hub>=2"] }'
    assert not project.check(text, "pyproject.toml", extras="old").errors


def test_a_file_that_lists_nothing(project):
    assert "lists no packages" in project.check("").render("text")


def test_an_archive_that_must_be_compiled_names_the_nearest_wheel_and_the_pythons(project):
    project.source("fast", "1.0")
    project.wheel("fast", "1.0", tag="cp38-none-any")
    project.wheel("fast", "1.5")
    project.wheel("fast", "2.0")
    (finding,) = project.check("fast==1.0\n").findings
    assert (finding.rule, finding.severity, finding.fixes[1].install) == ("source-archive", "warning", ("fast==1.5",))
    assert "wheels for Python 3.8" in finding.message and not project.mark.exists()


def test_an_archive_with_no_wheel_for_any_python_is_only_not_checked(project):
    project.source("plain", "1.0")
    report = project.check("plain==1.0\n")
    assert not report.findings and [each.what for each in report.skipped] == ["plain"]


def test_a_placeholder_that_only_fails_is_an_error(project):
    project.source("tensorflow_gpu", "2.12.0")
    assert [each.rule for each in project.check("tensorflow-gpu==2.12.0\n").errors] == ["tensorflow-gpu-withdrawn"]


def test_the_pythons_that_are_named_are_those_that_the_project_allows(project):
    for tag in ("cp37", "cp38"):
        project.wheel("old", "1.0", tag=f"{tag}-none-any")
    assert project.check("old\n").errors[0].message.endswith("for Python 3.7 and 3.8")
    text = '[project]\nrequires-python = ">=3.8"\ndependencies = ["old"]'
    assert project.check(text, "pyproject.toml").errors[0].message.endswith("for Python 3.8")
    (project.folder / ".python-version").write_text("3.8\n")
    assert project.check("old\n").ok


def test_fix_prints_the_edit_that_was_seen_to_work_and_takes_the_programs_arguments(project):
    (project.folder / "requirements.txt").write_text("models\n")
    (project.folder / "app.py").write_text("import sys\nif sys.argv[1:] == ['go']:\n    import models")
    arguments = ("fix", "--yes", "--resolve", "--lock", "requirements.txt", "app.py", "--")
    done = cli(*arguments, "go")
    assert done.returncode == 1 and "require hub==1.0" in done.stdout, done.stdout + done.stderr
    assert cli(*arguments).returncode == 0 and (project.folder / "requirements.txt").read_text() == "models\n"


def test_a_python_is_named_only_if_it_has_that_packages_wheel(project):
    for name, tag in (("aa", "cp38"), ("bb", "cp39"), ("cc", "cp39")):
        project.source(name, "1.0")
        project.wheel(name, "1.0", tag=f"{tag}-none-any")
    messages = {each.subjects[0]: each.message for each in project.check("aa==1.0\nbb==1.0\ncc==1.0\n").warnings}
    assert messages["aa"].endswith("Python 3.8") and messages["bb"].endswith("Python 3.9")


def test_the_program_may_follow_two_dashes(project):
    (project.folder / "requirements.txt").write_text("hub\n")
    (project.folder / "app.py").write_text("from hub import download\n")
    assert cli("check", "--lock", "requirements.txt", "--resolve", "--", "app.py").returncode == 1
