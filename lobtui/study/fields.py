"""The keys of a study as a list, read from its schema. The form and the reference in docs/ are made from it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from lobtui.study.groups import AUTO
from lobtui.study.schema import AUTO_KEYS, Study


@dataclass(frozen=True)
class Key:
    name: str
    value: Any
    default: Any
    help: str
    choices: tuple[Any, ...]  # empty where any value may be typed


def keys_of(section: BaseModel, prefix: str = "") -> Iterator[Key]:
    automatic = section.auto if isinstance(section, Study) else []
    for key in _keys(section, prefix):
        choices = (AUTO, *key.choices) if key.choices and re.fullmatch(AUTO_KEYS, key.name) else key.choices
        yield replace(key, value=AUTO if key.name in automatic else key.value, choices=choices)


def _keys(section: BaseModel, prefix: str) -> Iterator[Key]:
    values = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from _keys(value, f"{prefix}{name}.")
        elif isinstance(section, Study) and name == "models":
            for model, settings in value.items():
                yield from (key for key in _keys(settings, f"models.{model}.") if not key.name.endswith(".kind"))
        elif name not in ("format", "auto") and not isinstance(value, dict):
            literal = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            text = " ".join((field.description or "").split())
            yield Key(
                prefix + name, values[name], default, text, (True, False) if field.annotation is bool else literal
            )
