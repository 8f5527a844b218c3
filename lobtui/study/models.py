"""Each model's settings. They live here, apart from the models, so that screens can read them without torch."""

from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

from lobtui.study.section import Section


class ModelBase(Section):
    implementation: ClassVar[str]
    predicts: ClassVar[tuple[str, ...]] = ("classes", "returns")
    baseline: ClassVar[bool] = False


class Weighted(ModelBase):
    class_weights: bool = True
    """Weigh each class by the inverse of its share of the training rows."""


class Network(Weighted):
    """A torch model, trained by the `train` settings."""

    recurrent: ClassVar[bool] = False  # has an output at every step, so it can train on streams

    rate: float | None = Field(None, gt=0)
    """This model's learning rate, in place of `train.rate`."""
    reduction: Literal["mean", "sum"] = "mean"
    """Whether the loss is averaged or summed over the batch."""
    loss_scale: float = Field(1, gt=0)
    """A factor on the loss."""


class Recurrent(Network):
    recurrent = True
    hidden: int = Field(64, ge=1, le=2048)
    """Units in each recurrent layer."""
    layers: int = Field(1, ge=1, le=8)
    """Recurrent layers, stacked."""
    dense: int = Field(10, ge=1, le=4096)
    """Units in the dense layer before the output."""


class Lstm(Recurrent):
    implementation = "lobtui.models.networks.lstm:Lstm"
    kind: Literal["lstm"] = "lstm"
    batch_norm: bool = False
    """Normalise each feature by batch statistics. Needs window training, since on a stream they see later steps."""


class Gru(Recurrent):
    implementation = "lobtui.models.networks.gru:Gru"
    kind: Literal["gru"] = "gru"


class Mlp(Network):
    implementation = "lobtui.models.networks.mlp:Mlp"
    kind: Literal["mlp"] = "mlp"
    hidden: int = Field(64, ge=1, le=8192)
    """Units in each hidden layer."""
    layers: int = Field(2, ge=1, le=16)
    """Hidden layers."""
    lags: int = Field(10, ge=1)
    """How many of the window's last rows it reads."""


class DeepLob(Network):
    implementation = "lobtui.models.networks.deeplob:DeepLob"
    kind: Literal["deeplob"] = "deeplob"
    channels: int = Field(32, ge=1, le=256)
    """Channels of the convolution blocks. The branches and the LSTM have twice as many."""


class Transformer(Network):
    implementation = "lobtui.models.networks.transformer:Transformer"
    recurrent = True
    kind: Literal["transformer"] = "transformer"
    heads: int = Field(2, ge=1, le=32)
    """Attention heads."""
    head_size: int = Field(16, ge=1, le=256)
    """Width of each head."""
    layers: int = Field(1, ge=1, le=12)
    """Attention blocks."""


class Plugin(Network):
    implementation = "lobtui.models.networks.plugin:build"
    kind: Literal["plugin"] = "plugin"
    network: str
    """The name that a `--plugin` file registered."""
    options: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """Keyword arguments for the module."""


class Majority(ModelBase):
    implementation = "lobtui.models.baselines:Majority"
    predicts, baseline = ("classes",), True
    kind: Literal["majority"] = "majority"


class LastMove(ModelBase):
    implementation = "lobtui.models.baselines:LastMove"
    predicts, baseline = ("classes",), True
    kind: Literal["last_move"] = "last_move"


class PastMean(ModelBase):
    """The part of a `smoothed_past` or `given` label that is already known, as a signal."""

    implementation = "lobtui.models.signal:Signal"
    predicts, baseline = ("classes",), True
    kind: Literal["past_mean"] = "past_mean"


class Repeat(ModelBase):
    implementation = "lobtui.models.baselines:Repeat"
    predicts, baseline = ("returns",), True
    kind: Literal["repeat"] = "repeat"


class Tabular(ModelBase):
    lags: int = Field(1, ge=1)
    """How many of the window's last rows it reads."""
    max_rows: int = Field(200_000, ge=100)
    """It is fitted on at most this many training rows, evenly spaced."""


class Logistic(Tabular, Weighted):
    implementation = "lobtui.models.linear:Logistic"
    predicts, baseline = ("classes",), True
    kind: Literal["logistic"] = "logistic"
    penalty: float = Field(1, gt=0)
    """Strength of the L2 penalty."""


class Ridge(Tabular):
    implementation = "lobtui.models.linear:Ridge"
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
    """An expression over `book`: positive for a rise, negative for a fall."""
    file: str = ""
    """Or a Parquet file with `symbol, date, seq` and one column of outside predictions."""


_Kinds = (
    Lstm | Gru | Mlp | DeepLob | Transformer | Plugin
    | Majority | LastMove | PastMean | Repeat | Logistic | Ridge | Forest | Boosting | Markov | Signal
)  # fmt: skip
ModelSettings = Annotated[_Kinds, Field(discriminator="kind")]
KINDS: dict[str, Any] = {kind.model_fields["kind"].default: kind for kind in get_args(_Kinds)}
