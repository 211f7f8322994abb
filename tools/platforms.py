"""Runs the tests on a Windows CPython under Wine, or on Debian's aarch64 Python under qemu.

    python tools/platforms.py windows FOLDER [--quick] [--all-packages] [--set-up-only] [PYTEST ARGUMENT ...]

The first run builds the system in FOLDER from packages, without root. Each run then copies the working tree into it,
so that no bytecode is shared with the host. The exit status is pytest's.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UV = os.getenv("UV", "uv")
# What tests/platforms/ copies into its environments, a folder each.
WHEELS = {"numpy": "numpy==2.2.6", "opencv": "opencv-python-headless==4.8.1.78"}

# Many tests check the environment that they run in, so under an emulator each package in it costs time.
# Newer releases of typer load an extension in Rust, which Wine 8 cannot.
FEW_PACKAGES = ("pytest", "absl-py", "click", "fire", "hydra-core", "typer<0.20", "uv")


def call(*command, **options):
    done = subprocess.run([*map(str, command)], stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


def host_variables(*names):
    """A guest gets only the variables that are named, since the host's paths and CPU settings mean nothing there."""
    return {"LC_ALL": "C.UTF-8", **{name: os.environ[name] for name in names if name in os.environ}}


class Windows:
    """conda-forge's CPython, laid out as python.org's installer does it, with Microsoft's own C++ runtime."""

    programs = ("wine", "wineserver", "micromamba")
    advice = "Debian's wine and wine64, and micromamba"
    selection = (
        *("tests/platforms", "tests/api/test_api.py", "tests/api/test_own_faults.py", "tests/cli"),
        *("tests/cache/test_cache.py", "tests/python/test_parts.py", "-k", "not 64_ranks"),
    )
    quick = ("tests/platforms",)
    version, wheel_platform = "3.11", "x86_64-pc-windows-msvc"
    python, venv_python, site = "C:/Python/python.exe", "Scripts/python.exe", "Lib/site-packages"
    # The Visual C++ redistributable. Wine has imitations of these, which would hide one that is missing.
    runtime = (
        *("vcruntime140", "vcruntime140_1", "vcomp140", "concrt140", "vccorlib140", "vcamp140"),
        *("msvcp140", "msvcp140_1", "msvcp140_2", "msvcp140_atomic_wait", "msvcp140_codecvt_ids"),
    )

    def __init__(self, folder):
        self.prefix = folder / "wine"
        self.root = self.prefix / "drive_c"

    def inside(self, path):
        return "C:\\" + str(path.relative_to(self.root)).replace("/", "\\")

    def variables(self, has_runtime=True):
        # Without these four, Wine offers to download .NET and a browser, writes menus, and debugs each crash.
        overrides = ["mscoree,mshtml,winemenubuilder.exe,winedbg.exe="]
        if has_runtime:
            overrides += ["ucrtbase=n,b", f"{','.join(self.runtime)}=n"]
        wine = {"WINEPREFIX": str(self.prefix), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": ";".join(overrides)}
        return {**host_variables("PATH", "HOME", "USER"), **wine, "WINEPATH": r"C:\Python"}

    @contextmanager
    def booted(self, has_runtime=True):
        """Starts Wine's services apart, or they would inherit the first program's pipes and never close them."""
        self.prefix.mkdir(parents=True, exist_ok=True)
        options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        options["env"] = self.variables(has_runtime)
        try:
            subprocess.run(["wineserver", "--persistent"], **options)
            subprocess.run(["wine", "wineboot"], check=True, **options)
            yield
        finally:  # Each prefix has a server of its own, so no other Wine is touched.
            subprocess.run(["wineserver", "--kill"], **options)
            subprocess.run(["wineserver", "--wait"], **options)

    def build(self):
        shutil.rmtree(self.prefix, ignore_errors=True)
        with self.booted(has_runtime=False):
            call("wine", "winecfg", "-v", "win10", env=self.variables(has_runtime=False))
        (self.prefix / "dosdevices/z:").unlink()  # Or Wine would find the host's files, such as /usr/local/cuda.
        home, system = self.root / "Python", self.root / "windows/system32"
        source = ["--platform=win-64", "--override-channels", "--channel=conda-forge", f"python={self.version}"]
        call("micromamba", "create", "--yes", "--always-copy", "--prefix", home, *source)
        # lib and bin are pip in Linux's layout, and to Windows lib is Lib. conda-meta would make this a conda prefix.
        for name in ("lib", "bin", "conda-meta"):
            shutil.rmtree(home / name, ignore_errors=True)
        for name in (f"{stem}.dll" for stem in ("ucrtbase", *self.runtime)):
            (system / name).unlink(missing_ok=True)
            shutil.copy(home / name, system)
            (home / "Library/bin" / name).unlink(missing_ok=True)
            if not name.startswith("vcruntime"):
                (home / name).unlink()
        for path in [*home.rglob("api-ms-*.dll"), *home.rglob("*.pdb"), *home.glob(".mambarc")]:
            path.unlink()

    def command(self, words, folder):
        return ["wine", *words]


class Aarch64:
    """Debian's arm64 packages, unpacked. PRoot puts qemu before each child process, so the kernel needs no setting."""

    programs = ("qemu-aarch64", "proot", "apt-get", "dpkg-deb")
    advice = "Debian, with its qemu-user and proot"
    selection = ("tests/platforms", "tests/api/test_api.py")
    quick = ("tests/platforms",)
    packages = ("base-files", "coreutils", "dash", "libc-bin", "libstdc++6", "python3", "python3-venv")
    python, venv_python = "/usr/bin/python3", "bin/python"
    booted = nullcontext

    def __init__(self, folder):
        self.root, self.downloads = folder / "root", folder / "apt"

    @property
    def version(self):
        return os.readlink(self.root / "usr/bin/python3").removeprefix("python")

    @property
    def site(self):
        return f"lib/python{self.version}/site-packages"

    @property
    def wheel_platform(self):
        libc = (self.root / "usr/lib/aarch64-linux-gnu/libc.so.6").read_bytes()
        return "aarch64-manylinux_2_" + re.search(rb"release version 2\.(\d+)", libc)[1].decode()

    def inside(self, path):
        return f"/{path.relative_to(self.root)}"

    def variables(self):
        cpu = os.getenv("QEMU_CPU", "cortex-a72")  # A Raspberry Pi 4's core.
        return {**host_variables(), "PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "QEMU_CPU": cpu}

    def build(self):
        shutil.rmtree(self.root, ignore_errors=True)
        for name in ("lists", "archives"):
            (self.downloads / name / "partial").mkdir(parents=True, exist_ok=True)
        (self.downloads / "status").touch()  # Nothing counts as installed, so apt fetches every dependency.
        settings = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "APT::Sandbox::User": "root",
            "Debug::NoLocking": "true",
            "Dir::Cache": self.downloads,
            "Dir::State::lists": self.downloads / "lists",
            "Dir::State::status": self.downloads / "status",
        }
        apt = ["apt-get", "--yes", *(f"-o{name}={value}" for name, value in settings.items())]
        call(*apt, "update")
        call(*apt, "install", "--download-only", "--no-install-recommends", *self.packages)
        for name in ("bin", "sbin", "lib"):
            (self.root / "usr" / name).mkdir(parents=True)
            (self.root / name).symlink_to(f"usr/{name}")
        for package in sorted(self.downloads.glob("archives/*.deb")):
            # dpkg-deb --extract would replace those links with folders.
            archive = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
            subprocess.run(["tar", "-x", "--keep-directory-symlink", "-C", self.root], input=archive, check=True)
        shutil.rmtree(self.downloads)
        call(*self.command(["/usr/sbin/ldconfig"], self.root / "tmp"), env=self.variables())
        precompile(self, self.root / f"usr/lib/python{self.version}")

    def command(self, words, folder):
        proot = [shutil.which("proot"), "-r", self.root, "-q", shutil.which("qemu-aarch64"), "-w", self.inside(folder)]
        # PRoot does not translate the path given to os.access(), so the tests' files keep their path in /tmp.
        return [*proot, "-b", "/dev", "-b", "/proc", "-b", "/sys", "-b", "/tmp", *words]


SYSTEMS = {"windows": Windows, "aarch64": Aarch64}


def obstacle(name):
    """Why this machine cannot run that system, or None."""
    system = SYSTEMS[name]
    if sys.platform != "linux" or (system is Windows and platform.machine() != "x86_64"):
        return f"the tests for {name} are emulated on x86-64 Linux only"
    if missing := [program for program in system.programs if not shutil.which(program)]:
        return f"{', '.join(missing)} not found; the tests for {name} need {system.advice}"
    return None


def precompile(system, folder):
    """Bytecode is the same on every platform, and the host writes it many times faster than an emulator."""
    if sys.version.startswith(f"{system.version}."):
        subprocess.run([sys.executable, "-m", "compileall", "-qq", folder])


def run(system, words, folder, **variables):
    """Runs a program of the guest. Its output goes through a pipe, since under Wine Python cannot take a Linux file."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    environ = {**system.variables(), "PYTHONUNBUFFERED": "1", **variables}
    with subprocess.Popen(system.command(words, folder), cwd=folder, env=environ, **streams) as process:
        while chunk := process.stdout.read1():
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    return process.returncode


def install(system, folder, *requirements):
    tags = ["--python-platform", system.wheel_platform, "--python-version", system.version]
    call(UV, "pip", "install", "--python", sys.executable, *tags, "--target", folder, *requirements, cwd=ROOT)


def set_up(system, work, venv, packages):
    """Gives `work` a virtual environment, the real wheels, and a fresh copy of the project."""
    project, site = work / "project", venv / system.site
    if not site.exists() and run(system, [system.python, "-m", "venv", "--without-pip", venv.name], work):
        sys.exit("the guest's Python could not make a virtual environment")
    install(system, site, "--requirements=pyproject.toml", *packages)
    (site / "project.pth").write_text(system.inside(project))
    for name, requirement in WHEELS.items():
        install(system, work / "wheels" / name, "--no-deps", requirement)
    shutil.rmtree(project, ignore_errors=True)
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, project / name)
    for folder in (project / "envcheck", *(site / name for name in ("_pytest", "packaging", "psutil", "filelock"))):
        precompile(system, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], allow_abbrev=False)
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("folder", type=Path, help="where the system is kept between runs")
    parser.add_argument("--quick", action="store_true", help="run a smaller selection")
    parser.add_argument("--all-packages", action="store_true", help="install what any test needs, such as onnx")
    parser.add_argument("--set-up-only", action="store_true", help="run no tests")
    options, arguments = parser.parse_known_args()
    if reason := obstacle(options.system):
        sys.exit(reason)
    system = SYSTEMS[options.system](options.folder.resolve())
    work = system.root / "work"
    if not work.exists():  # It is made last, so a build that was interrupted starts again.
        system.build()
        work.mkdir()
    venv, packages = (work / "all", ["--group=test"]) if options.all_packages else (work / "few", FEW_PACKAGES)
    with system.booted():
        set_up(system, work, venv, packages)
        if options.set_up_only:
            return 0
        tests = arguments or ["-m", "not slow", *(system.quick if options.quick else system.selection)]
        pytest = [system.inside(venv / system.venv_python), "-m", "pytest", "-rsfEx", *tests]
        return run(system, pytest, work / "project", ENVCHECK_TEST_WHEELS=system.inside(work / "wheels"))


if __name__ == "__main__":
    sys.exit(main())
