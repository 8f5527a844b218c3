"""Each model's settings. They live here, apart from the models, so that screens can read them without torch."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from lobtui.study.agents import Ppo
from lobtui.study.networks import BinCtabl, CausalDeepLob, DeepLob, Gru, Lstm, Mlp, MlpLob, Plugin, Tlob, Transformer
from lobtui.study.section import ModelBase, Names, Reader, Weighted


class Majority(ModelBase):
    implementation = "lobtui.models.baselines:Majority"
    predicts, baseline = ("classes",), True
    is_reference = True
    kind: Literal["majority"] = "majority"


class LastMove(ModelBase):
    implementation = "lobtui.models.baselines:LastMove"
    predicts, baseline = ("classes",), True
    kind: Literal["last_move"] = "last_move"


class PastMean(ModelBase):
    """The part of a `smoothed_past` or `given` label that is already known, as a signal."""

    implementation = "lobtui.models.signal:KnownPart"
    predicts, baseline = ("classes",), True
    kind: Literal["past_mean"] = "past_mean"


class Repeat(ModelBase):
    implementation = "lobtui.models.baselines:Repeat"
    predicts, baseline = ("returns",), True
    is_reference = True
    kind: Literal["repeat"] = "repeat"


class Forecaster(ModelBase):
    """A linear map from a series' last values to its next ones, shared by all series."""

    implementation = "lobtui.models.forecasters:Forecaster"
    needs_torch = True
    predicts = ("returns",)
    penalty: float | None = Field(None, ge=0)
    """Strength of the L2 penalty, as a share of the inputs' variance. Unset, it is chosen on validation rows."""


class Linear(Forecaster):
    kind: Literal["linear"] = "linear"


class NLinear(Forecaster):
    kind: Literal["nlinear"] = "nlinear"


class DLinear(Forecaster):
    kind: Literal["dlinear"] = "dlinear"


class NDLinear(Forecaster):
    kind: Literal["ndlinear"] = "ndlinear"


class Tabular(Reader):
    lags: int = Field(1, ge=1)
    """How many of the window's last rows it reads."""
    max_rows: int = Field(200_000, ge=100)
    """It is fitted on at most this many training rows, spread over all symbols and days."""


class Logistic(Tabular, Weighted):
    implementation = "lobtui.models.linear:Logistic"
    exportable = True
    predicts, baseline = ("classes",), True
    kind: Literal["logistic"] = "logistic"
    penalty: float = Field(1, gt=0)
    """Strength of the L2 penalty."""
    magnitudes: bool = True
    """Also read each feature's absolute value."""


class Ridge(Tabular):
    implementation = "lobtui.models.linear:Ridge"
    exportable = True
    predicts, baseline = ("returns",), True
    kind: Literal["ridge"] = "ridge"
    penalty: float | None = Field(None, gt=0)
    """Strength of the L2 penalty. Unset, it is chosen on validation rows."""


class Forest(Tabular, Weighted):
    implementation = "lobtui.models.trees:Forest"
    kind: Literal["forest"] = "forest"
    trees: int = Field(100, ge=1, le=5000)
    """Trees in the forest."""
    depth: int = Field(8, ge=1, le=40)
    """Greatest depth of a tree."""


class Boosting(Tabular, Weighted):
    implementation = "lobtui.models.trees:Boosting"
    kind: Literal["boosting"] = "boosting"
    trees: int = Field(100, ge=1, le=5000)
    """Most rounds of boosting. It stops early on validation rows."""
    depth: int = Field(4, ge=1, le=40)
    """Greatest depth of a tree."""
    rate: float = Field(0.1, gt=0, le=1)
    """Shrinkage."""


class Markov(ModelBase):
    implementation = "lobtui.models.markov:Markov"
    predicts = ("classes",)
    kind: Literal["markov"] = "markov"
    bins: int = Field(3, ge=2, le=50)
    """Bins of the smoothed imbalance."""
    smoothing: int = Field(20, ge=1)
    """Rows over which the imbalance is averaged and the past move is measured."""


class Signal(ModelBase):
    implementation = "lobtui.models.signal:Signal"
    kind: Literal["signal"] = "signal"
    sql: str = ""
    """An expression over `book`, or `bars`: positive for a rise, negative for a fall."""
    file: str = ""
    """Or a Parquet file with `symbol, date, seq` and one column of outside predictions."""


class Blend(Weighted):
    kind: Literal["blend"] = "blend"
    models: Names = Field(default_factory=list)
    """The models to weigh, which are then fitted whatever `only` says. Empty means all that learn from the data."""


_Kinds = (
    Lstm | Gru | Mlp | DeepLob | CausalDeepLob | BinCtabl | MlpLob | Tlob | Transformer | Plugin | Ppo
    | Majority | LastMove | PastMean | Repeat | Logistic | Ridge | Forest | Boosting | Markov | Signal | Blend
    | Linear | NLinear | DLinear | NDLinear
)  # fmt: skip
ModelSettings = Annotated[_Kinds, Field(discriminator="kind")]
KINDS: dict[str, Any] = {kind.model_fields["kind"].default: kind for kind in get_args(_Kinds)}
