"""The keys of a study as a list, read from its schema. The form and the reference in docs/ are made from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from lobtui.study.schema import Study


@dataclass(frozen=True)
class Key:
    name: str
    value: Any
    default: Any
    help: str
    choices: tuple[Any, ...]  # empty where any value may be typed


def keys_of(section: BaseModel, prefix: str = "") -> Iterator[Key]:
    values = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from keys_of(value, f"{prefix}{name}.")
        elif isinstance(section, Study) and name == "models":
            for model, settings in value.items():
                yield from (key for key in keys_of(settings, f"models.{model}.") if not key.name.endswith(".kind"))
        elif name != "format" and not isinstance(value, dict):
            literal = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            text = " ".join((field.description or "").split())
            yield Key(
                prefix + name, values[name], default, text, (True, False) if field.annotation is bool else literal
            )
