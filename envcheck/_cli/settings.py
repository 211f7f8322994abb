"""The command's settings: [tool.envcheck] in the nearest pyproject.toml."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Optional

from envcheck._formats.text import parse_toml, read_text
from envcheck._record import Record
from envcheck._snapshot.codec import decode


class Settings(Record):
    python: Optional[str] = None
    require: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    binaries: tuple[str, ...] = ()
    project: Optional[str] = None
    target: tuple[str, ...] = ()  # For lock files only: a live check is about this machine.
    only: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    strict: bool = False


def load_settings() -> Settings:
    here = Path.cwd()
    file = next((path for folder in (here, *here.parents) if os.path.isfile(path := folder / "pyproject.toml")), None)
    if file is None or "envcheck" not in (text := read_text(str(file))):
        return Settings()
    tools = parse_toml(text, str(file)).get("tool")
    table = tools.get("envcheck", {}) if isinstance(tools, dict) else {}
    if isinstance(table, dict):
        # One value stands for a list of one, and `targets` for `target`.
        table = {"target" if key == "targets" else key: value for key, value in table.items()}
        table = {k: [v] if isinstance(v, str) and getattr(Settings, k, None) == () else v for k, v in table.items()}
    settings = decode(Settings, table, f"[tool.envcheck] in {file}")

    def beside(path: str) -> str:
        return os.path.normpath(file.parent / path)

    def beside_or_name(name: str) -> str:
        return beside(name) if os.path.exists(beside(name)) else name

    def model(name: str) -> str:
        is_hub_name = re.fullmatch(r"[\w-]+/[\w.-]+", name) and not os.path.exists(beside(os.path.dirname(name)))
        return name if is_hub_name else beside(name)

    return replace(
        settings,
        python=settings.python and beside_or_name(settings.python),
        project=settings.project and beside(settings.project),
        models=tuple(map(model, settings.models)),
        binaries=tuple(map(beside, settings.binaries)),
        rules=tuple(map(beside, settings.rules)),
        target=tuple(map(beside_or_name, settings.target)),
    )
