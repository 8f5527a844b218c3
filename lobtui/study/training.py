"""How networks are trained."""

from typing import Literal

from pydantic import Field

from lobtui.study.networks import Lstm, Network
from lobtui.study.section import ModelBase, Section


class Train(Section):
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """auto, cpu, mps, cuda or cuda:N. `auto` takes a GPU where that is faster."""
    path: Literal["auto", "plain", "fused", "graphed", "triton"] = "auto"
    """The code that computes a step. `auto` takes the fastest that agrees with plain PyTorch on your machine."""
    mode: Literal["stream", "window", "stateful"] = "stream"
    """Whether a recurrent model takes its loss at every step of a stretch, or only at a window's last. Under
    `stateful`, each row of the batch continues that row of the batch before, and its state is carried."""
    warmup: float = Field(0.2, ge=0, lt=1)
    """The share of a stretch that only builds up state."""
    scoring: Literal["continuous", "stretches"] = "continuous"
    """How a network that trained on streams scores a row. `continuous` carries the state through all earlier rows, or
    where there is none reads the row's own window. `stretches` is quicker, but depends on where the data starts."""
    optimiser: Literal["adam", "adamw", "sgd", "rmsprop"] = "adam"
    """SGD has momentum 0.9, and RMSprop a decay of 0.9. AdamW takes `l2` as a weight decay."""
    loss: Literal["mse", "mae"] = "mse"
    """The loss on returns: the squared or the absolute error. Classes always take cross-entropy."""
    rate: float = Field(0.01, gt=0)
    """The learning rate. `auto` takes less for more training rows."""
    schedule: Literal["constant", "one_cycle"] = "constant"
    """Under `one_cycle` the rate climbs for a tenth of the most steps, and falls to nothing by the last."""
    rate_decay: float = Field(1, gt=0, le=1)
    """The factor on the rate every `decay_epochs`."""
    decay_epochs: int = Field(10, ge=1)
    """Epochs between cuts of the rate."""
    l2: float = Field(0, ge=0)
    """The L2 penalty on weights. `auto` takes less for more training rows, and none but for AdamW."""
    batch: int = Field(16, ge=1, le=65_536)
    """Stretches or windows in a step."""
    max_epochs: int = Field(100, ge=1)
    """The most passes over the training rows."""
    max_steps: int | None = Field(None, ge=1)
    """The most steps. `auto` takes more for more training rows."""
    validate_every: int | None = Field(None, ge=1)
    """Steps between validations. Unset, 10, or more where validating would take longer than training, and at most
    five times in a cycle."""
    patience: int = Field(5, ge=1, lt=2**63)
    """Stop after this many validations without a new best loss."""

    def batch_of(self, model: ModelBase) -> int:
        return (model.batch if isinstance(model, Network) else None) or self.batch

    def conflicts(self, model: ModelBase) -> dict[str, bool]:
        """What could be wrong between these settings and a model's, and whether it is."""
        return {
            'batch_norm would look ahead on a stream, so set train.mode = "window"': (
                isinstance(model, Lstm) and model.batch_norm and self.mode != "window"
            ),
            'only an lstm or a gru carries its state, so set train.mode = "stream"': (
                self.mode == "stateful" and isinstance(model, Network) and model.recurrent and not model.carries_state
            ),
        }
