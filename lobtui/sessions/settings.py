"""Each run's study keys, and those that it changed. Parsing a study is slow for a long list, so they are cached."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from lobtui import __version__, files
from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.sessions.folders import Run
from lobtui.study import toml
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

_NO_SETTING = ("format", "name", "description")


@dataclass(frozen=True)
class RunSettings:
    """A value is None where the key is unset. A list is text with commas, as `--set` takes it."""

    values: dict[str, Any] = field(default_factory=dict)
    changed: dict[str, Any] = field(default_factory=dict)


def read(workspace: Workspace, runs: Sequence[tuple[Run, RunState]], use_cache: bool = True) -> dict[Run, RunSettings]:
    """Read the settings of all the runs, which come oldest first. One with no readable study has none.

    Changes are from the bundled or saved study of the run's name, or without one, from the first run of that name.
    """
    cache_file, cached = workspace.cache / "run-settings.json", {}
    if use_cache:
        with suppress(OSError, InputError, TypeError, AttributeError):
            cached = {key: RunSettings(**own) for key, own in files.read_json(cache_file).items()}
    bases: dict[str, str] = {}
    settled_in: dict[str | None, list[str]] = {}
    found: dict[Run, RunSettings] = {}
    used: dict[str, RunSettings] = {}
    for run, state in runs:
        with suppress(OSError, InputError):
            text, request = files.read_text(run.study_file), run.request()
            # A paper run takes its study from its parent, with what the data settled there.
            settled = settled_in[run.id] = request.settled or settled_in.get(state.about.parent, [])
            name = state.about.study.rpartition(" #")[0] or state.about.study  # a trial's ends in its number
            if name not in bases:
                bases[name] = _named_study(workspace, name) or text
            key = hashlib.sha256(json.dumps([__version__, text, settled, bases[name]]).encode()).hexdigest()[:20]
            found[run] = used[key] = used.get(key) or cached.get(key) or _parse(text, settled, bases[name])
    if use_cache and used.keys() - cached.keys():
        with suppress(OSError):  # a read-only workspace still lists
            files.write_json(cache_file, {key: vars(own) for key, own in used.items()})
    return found


def _named_study(workspace: Workspace, name: str) -> str | None:
    with suppress(KeyError, OSError, InputError):
        text = files.read_text(toml.named(workspace)[name])
        _base_study(text)  # one with a mistake in it is no base
        return text
    return None


@lru_cache(maxsize=64)
def _base_study(text: str) -> Study:
    return toml.parse(text)


def of_run(run: Run) -> dict[str, Any]:
    """A run's study keys. A recording has none."""
    return _values(toml.parse(files.read_text(run.study_file))) if run.study_file.exists() else {}


def _values(study: Study) -> dict[str, Any]:
    """The keys of the models that were run, and of all else. `models` names those models."""
    idle = [f"models.{name}." for name in study.models if name not in study.kept_models]
    if not study.networks and not study.agents:
        idle += ["train.", "seeds"]
    values = {"models": list(study.kept_models)} | toml.flatten(study)
    values |= dict.fromkeys(study.auto)  # a sweep leaves them for each trial to settle
    return {
        key: toml.as_setting(value) if isinstance(value, list) else value
        for key, value in values.items()
        if key not in _NO_SETTING and not key.startswith(tuple(idle))
    }


def _parse(text: str, settled: list[str], base_text: str) -> RunSettings:
    study, base = toml.parse(text), _base_study(base_text)
    values = _values(study)
    keys = [setting.partition("=")[0] for setting in toml.settings_between(base, study) if setting not in settled]
    dropped = {f"models.{name}": None for name in base.models if name not in study.models}
    return RunSettings(values, dropped | {key: values[key] for key in keys if key in values and key not in study.auto})
