"""Making a model from its settings. Only a model that needs torch loads it."""

from collections.abc import Callable
from typing import Any

from lobtui import resources
from lobtui.backtest.environment import AgentMarket
from lobtui.models.base import Model
from lobtui.study.agents import Ppo
from lobtui.study.models import Forecaster
from lobtui.study.networks import Network
from lobtui.study.schema import Study
from lobtui.training.progress import Callbacks


def device_name(asked: str) -> str:
    """Raises if a GPU is asked for and is not there. Only then does it load torch."""
    if asked in ("auto", "cpu"):
        return "cpu"
    from lobtui.training import devices

    return devices.describe(devices.named(asked))


def may_use_cuda(asked: str) -> bool:
    """Whether `train.device` allows a GPU that has memory of its own. This loads torch."""
    from lobtui.training import devices

    return any(gpu.id.startswith("cuda") and not gpu.problem for gpu in devices.matching(asked))


def create(
    study: Study, name: str, market: Callable[[], AgentMarket], callbacks: Callbacks | None = None
) -> Model[Any]:
    """`market` is asked for only by a model that learns by trading."""
    settings, callbacks = study.kept_models[name], callbacks or Callbacks(name)
    if settings.needs_torch:
        resources.preload("torch")
    match settings:
        case Network():
            return resources.load("lobtui.training.learner:Learner")(settings, study.train, study.seeds, callbacks)
        case Ppo():
            return resources.load(settings.implementation)(settings, study.train, study.seeds, callbacks, market())
        case Forecaster():
            from lobtui.training import devices

            return resources.load(settings.implementation)(settings, devices.named(study.train.device))
    model: Model[Any] = resources.load(settings.implementation)(settings)
    model.should_stop = callbacks.should_stop
    return model
