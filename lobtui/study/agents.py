"""The settings of agents, which learn positions from rewards in place of labels."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lobtui.study.section import Reader


class Ppo(Reader):
    implementation = "lobtui.training.ppo.agent:Agent"
    needs_torch = True
    predicts = ("classes",)
    kind: Literal["ppo"] = "ppo"
    core: Literal["mlp", "lstm", "dlinear"] = "mlp"
    """What reads the market's features, ahead of the policy's and the value's dense layers."""
    hidden: int = Field(64, ge=16, le=512, multiple_of=16)
    """Units in each of the two dense layers of the policy, and of the value."""
    memory: int = Field(32, ge=1, le=256)
    """Units in the `lstm` core."""
    lags: int = Field(0, ge=0)
    """How many of the window's last rows a step reads. 0 means all for `dlinear`, and otherwise 1."""
    steps: int = Field(500_000, ge=1)
    """Decisions that each seed trains on. `train.max_epochs` and `train.max_steps` may end it sooner."""
    environments: int = Field(64, ge=1, le=4096)
    """Episodes that each seed plays at once."""
    horizon: int = Field(64, ge=1, le=2048)
    """Steps in each of them between updates."""
    episode: int = Field(512, ge=1, le=10**9)
    """The most steps in an episode. It also ends with its day."""
    epochs: int = Field(4, ge=1, le=100)
    """Passes over the steps of an update."""
    minibatches: int = Field(4, ge=1)
    """Optimiser steps in a pass. It must divide `environments`."""
    rate: float = Field(1e-3, gt=0, le=1)
    """Adam's learning rate."""
    discount: float = Field(0.99, ge=0, le=1)
    """The factor on a reward for each step that it lies ahead."""
    gae: float = Field(0.8, ge=0, le=1)
    """λ of the advantage estimate. Lower trusts the value more, and has less noise."""
    clip: float = Field(0.2, gt=0, le=1)
    """How far an update may gain from changing an action's probability, as a share of it."""
    value_weight: float = Field(0.5, ge=0, le=100)
    """The weight of the value's squared error in the loss."""
    entropy_weight: float = Field(0.01, ge=0, le=10)
    """The reward for keeping actions uncertain."""
    gradient_norm: float = Field(0.5, gt=0)
    """A longer gradient is cut to this length."""

    @model_validator(mode="after")
    def _whole_minibatches(self) -> Self:
        if self.environments % self.minibatches:
            raise ValueError(f"minibatches ({self.minibatches}) must divide environments ({self.environments})")
        return self
