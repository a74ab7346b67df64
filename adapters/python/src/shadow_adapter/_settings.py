"""The settings in force: those given in code, then the environment, then `.env`."""

import os
import sys
from dataclasses import fields
from pathlib import Path

from dotenv import dotenv_values

from .config import ShadowConfig

_given_in_code: dict[str, str] = {}


def apply(config: ShadowConfig) -> None:
    """For the whole process, since the host makes adapters of its own and passes them nothing of ours."""
    for field in fields(ShadowConfig):
        if (value := getattr(config, field.name, None)) is not None:
            _given_in_code[f"SHADOW_{field.name.upper()}"] = str(value)


def environment() -> dict[str, str]:
    # The rest of `.env` is the host's, such as its model keys, which the server's steps must not inherit.
    from_file = {
        name: value
        for name, value in dotenv_values(".env", encoding="utf-8-sig").items()
        if value is not None and name.startswith(("SHADOW_", "ENGINE_"))
    }
    return {**from_file, **os.environ, **_given_in_code}


def get(name: str, default: str = "") -> str:
    """An empty setting counts as unset, as it does for `engine`."""
    return environment().get(name, "").strip() or default


def port() -> int:
    return int(get("SHADOW_API_PORT", "8800"))


def upload_folder() -> Path:
    return Path(get("SHADOW_UPLOAD_DIR", "shadow_uploads")).absolute()


def home() -> Path:
    """The same folder that `engine` chooses."""
    return Path(get("ENGINE_HOME") or _data_folder() / "shadow-engine").absolute()


def _data_folder() -> Path:
    if sys.platform == "win32":
        return Path(get("LOCALAPPDATA") or Path.home() / "AppData/Local")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    named = Path(get("XDG_DATA_HOME"))
    return named if named.is_absolute() else Path.home() / ".local/share"
