"""The settings of torch networks."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from lobtui.study.section import Reader, Weighted


def _listed(value: Any) -> Any:
    """Read widths as a list, so that `--set models.mlp.widths=31,10,5` works, and one width alone."""
    return value.split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value


UNSHAPING = {"rate", "class_weights", "loss_scale", "dropout", "groups"}  # may differ within a population
Widths = Annotated[list[Annotated[int, Field(ge=1, le=8192)]], BeforeValidator(_listed)]


class Network(Weighted, Reader):
    """A torch model, trained by the `train` settings."""

    exportable = needs_torch = True
    recurrent: ClassVar[bool] = False  # has an output at every step, so it can train on streams
    carries_state: ClassVar[bool] = False  # from one batch to the next, in scoring and in `stateful` training
    reach: ClassVar[int | None] = None  # the most rows that an output on a stream depends on, if there is a most
    tuned_stepper: ClassVar[str] = ""  # a faster `Stepper` for its carried state, if it has one

    rate: float | None = Field(None, gt=0)
    """This model's learning rate, in place of `train.rate`."""
    batch: int | None = Field(None, ge=1, le=65_536)
    """This model's batch, in place of `train.batch`."""
    reduction: Literal["mean", "sum"] = "mean"
    """Whether the loss is averaged or summed over the batch."""
    loss_scale: float = Field(1, gt=0)
    """A factor on the loss."""

    def kernel_width(self, device_type: str) -> int | None:
        """The units of its layers that a fused kernel can compute on such a device, if it has such layers."""
        return None


class Recurrent(Network):
    recurrent = carries_state = True
    hidden: int = Field(64, ge=1, le=2048)
    """Units in each recurrent layer. `auto` takes more for more training rows."""
    layers: int = Field(1, ge=1, le=8)
    """Recurrent layers, stacked."""
    dense: int = Field(10, ge=0, le=4096)
    """Units in the dense layer before the output, or 0 for no such layer. `auto` is as for `hidden`."""
    skip: bool = False
    """Give the newest row a short way: the head reads it beside the state, and a linear map adds it to the output."""


class Lstm(Recurrent):
    implementation = "lobtui.models.networks.lstm:Lstm"
    tuned_stepper = "lobtui.training.kernels.lstm_step:LstmStepper"
    kind: Literal["lstm"] = "lstm"
    batch_norm: bool = False
    """Normalise each feature by batch statistics. Needs window training, since on a stream they see later steps."""
    dropout: float = Field(0, ge=0, le=0.95)
    """The share of each layer's inputs and recurrent connections dropped in training, with one mask per sequence.
    `auto` takes less for more training rows."""

    def kernel_width(self, device_type: str) -> int:
        return self.hidden


class Gru(Recurrent):
    implementation = "lobtui.models.networks.gru:Gru"
    kind: Literal["gru"] = "gru"

    def kernel_width(self, device_type: str) -> int | None:
        return self.hidden if device_type == "cpu" else None


class Mlp(Network):
    implementation = "lobtui.models.networks.mlp:Mlp"
    kind: Literal["mlp"] = "mlp"
    hidden: int = Field(64, ge=1, le=8192)
    """Units in each hidden layer."""
    layers: int = Field(2, ge=1, le=16)
    """Hidden layers."""
    widths: Widths = Field(default_factory=list, max_length=16)
    """Units in each hidden layer, such as [31, 10, 5], in place of `hidden` and `layers`."""
    dropout: float = Field(0, ge=0, le=0.95)
    """The share of hidden units dropped in training."""
    lags: int = Field(10, ge=1)
    """How many of the window's last rows it reads."""


class DeepLob(Network):
    implementation = "lobtui.models.networks.deeplob:DeepLob"
    kind: Literal["deeplob"] = "deeplob"
    channels: int = Field(32, ge=1, le=256)
    """Channels of the convolution blocks. The branches and the LSTM have twice as many."""


class CausalDeepLob(Network):
    implementation = "lobtui.models.networks.causal_deeplob:CausalDeepLob"
    recurrent, reach = True, 20
    kind: Literal["causal_deeplob"] = "causal_deeplob"
    channels: int = Field(8, ge=1, le=256)
    """Channels of the convolutions within a level. Those that follow have four times as many."""
    dropout: float = Field(0, ge=0, le=0.95)
    """The share of the last layer's channels dropped in training."""


class BinCtabl(Network):
    implementation = "lobtui.models.networks.binctabl:BinCtabl"
    kind: Literal["binctabl"] = "binctabl"
    lags: int = Field(10, ge=2)
    """How many of the window's last rows it reads."""
    hidden: int = Field(60, ge=1, le=2048)
    """Features after the first bilinear layer. The second has twice as many."""
    dropout: float = Field(0.1, ge=0, le=0.95)
    """The share of hidden units dropped in training."""


class Mixer(Network):
    lags: int = Field(16, ge=16, le=1024)
    """How many of the window's last rows it reads."""
    hidden: int = Field(32, ge=16, le=512)
    """The width that each row is projected to."""
    layers: int = Field(2, ge=1, le=12)
    """Blocks, each with a layer over the features and one over time."""


class MlpLob(Mixer):
    implementation = "lobtui.models.networks.mlplob:MlpLob"
    kind: Literal["mlplob"] = "mlplob"


class Tlob(Mixer):
    implementation = "lobtui.models.networks.tlob:Tlob"
    kind: Literal["tlob"] = "tlob"
    heads: int = Field(1, ge=1, le=8)
    """Attention heads."""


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
