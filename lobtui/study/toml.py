"""Reading and writing studies, with `--set`, and mistakes reported by key."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lobtui import files
from lobtui.errors import InputError, unknown
from lobtui.study.models import KINDS
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

_BUNDLED = Path(__file__).parent / "bundled"
_TEXT_KEYS = ("name", "description", "sql", "file", "symbols", "only", "held_out")  # 7203 is a symbol, not a number


def named(workspace: Workspace | None = None) -> dict[str, Path]:
    """The bundled studies, and the workspace's, which hide bundled ones of the same name."""
    folders = [_BUNDLED, workspace.studies] if workspace else [_BUNDLED]
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def locate(name: str, workspace: Workspace | None = None) -> Path:
    if Path(name).is_file():
        return Path(name)
    if name not in named(workspace):
        raise unknown("study or file", name, named(workspace))
    return named(workspace)[name]


def load(name: str, settings: Iterable[str] = (), workspace: Workspace | None = None) -> Study:
    path = locate(name, workspace)
    return parse(files.read_text(path), settings, name=path.stem)


def summary(path: Path) -> str:
    try:
        return load(str(path)).description
    except InputError as error:
        return " ".join(str(error).split())


def parse(text: str, settings: Iterable[str] = (), name: str = "study") -> Study:
    try:
        tables = {"name": name} | tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The study {name} is not valid TOML: {error}") from None
    for setting in settings:
        _apply(tables, setting)
    try:
        return Study.model_validate(tables)
    except ValidationError as error:
        mistakes = "\n  ".join(map(_describe, error.errors()))
        raise InputError(f"The study {name} has mistakes:\n  {mistakes}") from None


def dump(study: Study) -> str:
    """The study with every default filled in."""
    return tomli_w.dumps(study.model_dump(exclude_none=True), multiline_strings=True)


def dump_changes(study: Study) -> str:
    """Only what differs from the defaults."""
    tables = study.model_dump(exclude_defaults=True)
    for name, model in study.models.items():
        tables["models"][name] = ({} if name == model.kind else {"kind": model.kind}) | tables["models"][name]
    return tomli_w.dumps(tables, multiline_strings=True)


def flatten(study: Study) -> dict[str, Any]:
    """Every key that `--set` takes, with its value."""

    def leaves(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            yield from leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]

    return dict(leaves(study.model_dump(mode="json"), ""))


def settings_between(base: Study, other: Study) -> list[str]:
    """What to `--set` on one study to get the other."""
    kept = {
        name for name, model in other.models.items() if name in base.models and base.models[name].kind == model.kind
    }
    before, after = flatten(base), flatten(other)
    settings = [f"models.{name}=" for name in base.models if name not in kept]
    for key in before | after:
        section, _, rest = key.partition(".")
        name, _, leaf = rest.partition(".")
        if section == "models" and name not in kept:
            field = type(other.models[name]).model_fields.get(leaf) if key in after else None
            changed = key in after and (field is None or leaf == "kind" or after[key] != field.default)
        else:
            changed = before.get(key) != after.get(key)
        if changed:
            settings.append(f"{key}={as_setting(after.get(key))}")
    return settings


def as_setting(value: Any) -> str:
    """A value as `--set` takes it. Nothing unsets the key."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _apply(tables: dict[str, Any], setting: str) -> None:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals or not key:
        raise InputError(f"--set takes key=value, such as train.max_epochs=5. It got {setting!r}.")
    *parents, leaf = key.split(".")
    for parent in parents:
        tables = tables.setdefault(parent, {})
        if not isinstance(tables, dict):
            raise InputError(f"--set {key}: {parent} is a value, not a table.")
    try:
        value = tomllib.loads(f"v = {text}")["v"]
    except tomllib.TOMLDecodeError:
        value = [item.strip() for item in text[1:-1].split(",")] if text[:1] + text[-1:] == "[]" else text
    if leaf in _TEXT_KEYS and not isinstance(value, str | list):
        value = text
    if text or leaf == "groups":
        tables[leaf] = value
    else:
        tables.pop(leaf, None)


def _describe(error: ErrorDetails) -> str:
    place = [str(part) for part in error["loc"] if not str(part).startswith("function-")]
    section: Any = Study
    if place[:1] == ["models"] and len(place) > 2:
        section = KINDS[place.pop(2)]
    elif len(place) > 1:
        section = Study.model_fields[place[0]].annotation
    key = ".".join(place)
    match error["type"]:
        case "extra_forbidden":
            close = difflib.get_close_matches(place[-1], section.model_fields, n=1)
            guess = f" Did you mean {close[0]}?" if close else ""
            return f"{key}: no such key.{guess} Choose from: {', '.join(section.model_fields)}"
        case "union_tag_invalid":
            return f"{key}.kind: there is no kind {error['ctx']['tag']!r}. Choose from: {', '.join(KINDS)}"
        case "string_pattern_mismatch":
            return f"{key}: {error['input']!r} is not one of {section.model_fields[place[-1]].description}"
        case "missing":
            return f"{key}: this is required"
        case "value_error":
            return (f"{key}: " if key else "") + error["msg"].removeprefix("Value error, ")
    return f"{key}: {error['msg'].replace('Input should', 'must')}, not {error['input']!r}"
