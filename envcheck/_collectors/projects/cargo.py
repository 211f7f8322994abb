"""A Cargo project, from its files: starting cargo or rustup's rustc can download a toolchain.

https://doc.rust-lang.org/cargo/reference/config.html
https://rust-lang.github.io/rustup/overrides.html
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any, Optional

from envcheck._collectors.installation import Installation
from envcheck._collectors.native.libtorch import read_libtorch
from envcheck._errors import InputError
from envcheck._formats.text import parse_toml
from envcheck._rules import members, release
from envcheck._snapshot import Crate, Libtorch, Project, Skipped, Snapshot, decode
from envcheck._system import CommandError, System

Table = dict[str, Any]
_SECONDS = 2


def read_cargo(installation: Installation, path: str, folder: str, snapshot: Snapshot) -> Project:
    system, skipped = installation.system, installation.skipped
    root = _workspace_root(system, folder)
    config = _Config(system, folder)
    crates = _crates(system, folder, root, skipped)
    rustc, rustc_via = _rustc(system, folder)
    if rustc is None:
        skipped.append(Skipped("the version of rustc", rustc_via))
    manifest = _toml(system, root, "Cargo.toml")
    assertions = {profile: config.debug_assertions(profile, manifest) for profile in ("dev", "release")}
    via = rustc_via if rustc else None
    project = Project(path, crates=crates, rustc=rustc, rustc_via=via, debug_assertions=assertions)
    if "torch-sys" not in crates:
        return project
    libtorch = _libtorch(installation, config, snapshot)
    follows_python = libtorch and libtorch.via == "LIBTORCH_USE_PYTORCH"
    cxx11_abi = None if follows_python else config.variable("LIBTORCH_CXX11_ABI") != "0"
    skips_check = config.variable("LIBTORCH_BYPASS_VERSION_CHECK") is not None
    return replace(project, libtorch=libtorch, cxx11_abi=cxx11_abi, skips_libtorch_check=skips_check)


def _upwards(folder: str) -> list[str]:
    return [folder, *map(str, PurePath(folder).parents)]


def _toml(system: System, *parts: str) -> Table:
    path = os.path.join(*parts)
    text = system.text(path)
    if text is None and system.exists(path):
        raise InputError(f"cannot read {path}, or it is too large")
    return parse_toml(text, path) if text else {}


def _get(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _home(system: System, variable: str, name: str) -> str:
    home = system.getenv("USERPROFILE" if system.platform == "win32" else "HOME") or system.expanduser("~")
    return system.getenv(variable) or os.path.join(home, name)


def _workspace_root(system: System, folder: str) -> str:
    if isinstance(named := _get(_toml(system, folder, "Cargo.toml"), "package", "workspace"), str):
        return os.path.normpath(os.path.join(folder, named))
    for parent in _upwards(folder):
        workspace = _toml(system, parent, "Cargo.toml").get("workspace")
        excluded = _get(workspace, "exclude")
        outside = [os.path.join(parent, str(name)) for name in excluded] if isinstance(excluded, list) else []
        if workspace is not None and not set(map(os.path.normpath, outside)) & set(_upwards(folder)):
            return parent
    return folder


def _crates(system: System, folder: str, root: str, skipped: list[Skipped]) -> dict[str, Crate]:
    lock = os.path.join(root, "Cargo.lock")
    if not system.exists(lock):
        skipped.append(Skipped("the project's crates", f"there is no {lock}; run cargo generate-lockfile", True))
        return {}
    required = set(_required(system, folder))
    locked = system.memo("crates", lock, lambda: _locked(system, lock))
    return {name: decode(Crate, {**crate, "required": name in required}, lock) for name, crate in locked.items()}


def _required(system: System, folder: str) -> Iterator[str]:
    """The crates that a plain `cargo build` in this folder is certain to compile."""
    manifest = _toml(system, folder, "Cargo.toml")
    built = _get(manifest, "workspace", "default-members")
    if built is None and "package" not in manifest:
        built = _get(manifest, "workspace", "members")
    folders = [] if isinstance(built, list) else [folder]
    for member in built if isinstance(built, list) else ():
        parent, name = os.path.split(os.path.join(folder, str(member)))
        if name == "*" and not _get(manifest, "workspace", "exclude"):
            folders += [os.path.join(parent, each) for each in system.list(parent)]
        else:
            folders.append(os.path.join(parent, name))
    for each in folders:
        dependencies = _toml(system, each, "Cargo.toml").get("dependencies")
        for name, entry in dependencies.items() if isinstance(dependencies, dict) else ():
            if not _get(entry, "optional"):
                yield str(_get(entry, "package") or name)


def _locked(system: System, lock: str) -> Table:
    entries = _toml(system, lock).get("package")
    keys = ("name", "version")
    if not isinstance(entries, list) or not all(isinstance(_get(each, key), str) for each in entries for key in keys):
        raise InputError(f"{lock} is not a lock file of Cargo: it needs [[package]] entries with a name and a version")
    crates = {}
    for entry in sorted(entries, key=lambda entry: release(entry["version"]), reverse=True):
        source = "path" if "source" not in entry else "git" if str(entry["source"]).startswith("git+") else "registry"
        crates[entry["name"]] = {"version": entry["version"], "source": source}
    return dict(sorted(crates.items()))


class _Config:
    """Cargo's configuration files and variables, as a build in the project's folder has them."""

    def __init__(self, system: System, folder: str) -> None:
        self._system = system
        homes = [os.path.join(parent, ".cargo") for parent in _upwards(folder)]
        homes.append(_home(system, "CARGO_HOME", ".cargo"))
        # The nearest first, each with the folder that its relative paths start from.
        self._files = [
            (os.path.dirname(home), _toml(system, home, "config") or _toml(system, home, "config.toml"))
            for home in dict.fromkeys(homes)
        ]

    def _values(self, *keys: str) -> list[Any]:
        return [value for _, table in self._files if (value := _get(table, *keys)) is not None]

    def variable(self, name: str) -> Optional[str]:
        """As a build script sees it."""
        own = self._system.getenv(name)
        for base, table in self._files:
            entry = _get(table, "env", name)
            value = entry if isinstance(entry, str) else _get(entry, "value")
            if isinstance(value, str):
                if own is not None and not _get(entry, "force"):
                    return own
                return os.path.join(base, value) if _get(entry, "relative") else value
        return own

    def debug_assertions(self, profile: str, manifest: Table) -> bool:
        flags = re.findall(r"(?:-C ?|--codegen[ =])debug[-_]assertions(?:=(\w+))?", self._rustflags())
        if flags:
            return flags[-1] not in ("n", "no", "off", "false")
        keys = ("profile", profile, "debug-assertions")
        variable = self._system.getenv(f"CARGO_PROFILE_{profile.upper()}_DEBUG_ASSERTIONS")
        settings = [{"true": True, "false": False}.get(variable or ""), *self._values(*keys), _get(manifest, *keys)]
        return next((setting for setting in settings if isinstance(setting, bool)), profile == "dev")

    def _rustflags(self) -> str:
        for name in ("CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS"):
            if (flags := self._system.getenv(name)) is not None:
                return " ".join(flags.split())  # Python counts the encoded form's separator as white space.
        values = [*reversed(self._values("build", "rustflags")), self._system.getenv("CARGO_BUILD_RUSTFLAGS") or ""]
        return " ".join(str(flag) for value in values for flag in (value if isinstance(value, list) else [value]))


def _rustc(system: System, folder: str) -> tuple[Optional[str], str]:
    """Its version and what chose it; or None, and why it is unknown."""
    home = _home(system, "RUSTUP_HOME", ".rustup")
    settings = _toml(system, home, "settings.toml")
    channel, via = next(_pins(system, folder, settings), (None, ""))
    if not via:
        program = system.which("rustc")
        if program and not _is_rustup(system, program):
            return _ask(system, program)
        if "default_toolchain" not in settings:
            return None, "no rustc is installed or pinned"
        channel, via = settings["default_toolchain"], "rustup's default"
    if not isinstance(channel, str):
        return None, f"{via} names no release"
    if numbered := re.match(r"\d+\.\d+(\.\d+)?", channel):
        return numbered[0], via
    for name in system.list(os.path.join(home, "toolchains")):
        if re.fullmatch(re.escape(channel[:200]) + r"(-\D.*)?", name):
            manifest = os.path.join(home, "toolchains", name, "lib", "rustlib", "multirust-channel-manifest.toml")
            if found := re.search(r'\[pkg\.rustc\]\nversion = "(\d+\.\d+\.\d+)', system.text(manifest) or ""):
                return found[1], via
    return None, f"{via} names the toolchain {channel:.60}, of which no release is installed"


def _pins(system: System, folder: str, settings: Table) -> Iterator[tuple[object, str]]:
    if channel := system.getenv("RUSTUP_TOOLCHAIN"):
        yield channel, "RUSTUP_TOOLCHAIN"
    for parent in _upwards(folder):
        if override := _get(settings, "overrides", parent):
            yield override, f"rustup's override for {parent}"
        for name in ("rust-toolchain", "rust-toolchain.toml"):
            text = (system.text(os.path.join(parent, name)) or "").strip()
            if name == "rust-toolchain" and re.fullmatch(r"[\w.-]+", text):
                yield text, name
            elif text:
                yield _get(_toml(system, parent, name), "toolchain", "channel"), name


def _is_rustup(system: System, program: str) -> bool:
    """Its proxies are links to it, or copies of it, in its folder."""
    real = system.realpath(program)
    beside = (os.path.join(os.path.dirname(real), name) for name in ("rustup", "rustup.exe", "rustup-init"))
    return any(system.exists(rustup) and system.size(rustup) == system.size(real) for rustup in beside)


def _ask(system: System, program: str) -> tuple[Optional[str], str]:
    try:
        # A version manager's shim may still lead to rustup.
        output = system.run([program, "-V"], _SECONDS, {**system.environ, "RUSTUP_AUTO_INSTALL": "0"})
    except CommandError as error:
        return None, str(error)
    found = re.match(r"rustc (\d+\.\d+\.\d+)", output)
    return (found[1], program) if found else (None, f"{program} did not print its version")


def _libtorch(installation: Installation, config: _Config, snapshot: Snapshot) -> Optional[Libtorch]:
    """In the order of torch-sys's build script."""
    why = "neither LIBTORCH nor LIBTORCH_USE_PYTORCH is set, so the build downloads libtorch or fails"
    if config.variable("LIBTORCH_USE_PYTORCH") is not None:
        why = "LIBTORCH_USE_PYTORCH is set, but this Python has no torch; name the build's with --python"
        for torch in members(snapshot, "torch"):
            if torch.modules and torch.folder:
                found = read_libtorch(installation, os.path.join(torch.folder, "torch"), "LIBTORCH_USE_PYTORCH")
                return replace(found, present=True, version=torch.version, declares_version=True)
    elif folder := config.variable("LIBTORCH"):
        return read_libtorch(installation, folder, "LIBTORCH")
    elif installation.system.exists("/usr/lib/libtorch.so"):
        return read_libtorch(installation, "/usr", "the system")
    installation.skipped.append(Skipped("libtorch for torch-sys", why))
    return None
