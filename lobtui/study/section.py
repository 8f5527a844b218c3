"""What the tables of a study have in common."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """A field's docstring is its help, in the study form and in docs/studies.md."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


def split_commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(split_commas)]  # so that `--set only=lstm,gru` works


class ModelBase(Section):
    implementation: ClassVar[str]
    predicts: ClassVar[tuple[str, ...]] = ("classes", "returns")
    baseline: ClassVar[bool] = False
    is_reference: ClassVar[bool] = False  # it is the guess that skill is measured against
    needs_torch: ClassVar[bool] = False
    exportable: ClassVar[bool] = False  # as a torch module, and as ONNX


class Reader(ModelBase):
    groups: Names = Field(default_factory=list)
    """The study's feature groups that this model reads, `sql` among them. It also reads any that no other model does,
    and all if it would have none."""


class Weighted(ModelBase):
    class_weights: bool = True
    """Weigh each class by the inverse of its share of the training rows."""
