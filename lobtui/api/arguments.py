"""The forms in which Python callers may give paths, names and settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Paths = Sequence[Path | str] | Path | str
Settings = Mapping[str, Any] | Sequence[str]


def as_paths(paths: Paths) -> list[Path]:
    return [Path(path).expanduser() for path in ([paths] if isinstance(paths, Path | str) else paths)]


def as_names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def as_settings(settings: Settings) -> list[str]:
    from lobtui.study.toml import as_setting

    return (
        [f"{key}={as_setting(value)}" for key, value in settings.items()]
        if isinstance(settings, Mapping)
        else list(settings)
    )
