"""Roughly how much memory fitting a model takes, from its settings alone, so that too much is refused beforehand.

benchmarks/footprints.py holds these estimates against measured peaks.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from lobtui import memory
from lobtui.study import models, networks
from lobtui.study.agents import Ppo
from lobtui.study.schema import Study
from lobtui.study.section import ModelBase

FLOAT, DOUBLE = 4, 8  # bytes
TRAINING_COPIES = 8  # of a weight: itself, its gradient, the optimiser's two, the best so far, and passing copies
_LEAF_ROWS, _NODE_BYTES = 20, 160


@dataclass(frozen=True)
class Sizes:
    """What the data decides. The defaults are the least possible, for a check before any data is read."""

    features: int = 1
    outputs: int = 1
    train_rows: int = 1


class Share(NamedTuple):
    bytes: float
    keys: str  # that lower it. `{}` stands for the model's table
    may_be_on_gpu: bool = False


def _mixer(model: networks.Mixer, features: int) -> tuple[float, float]:
    width, steps = model.hidden, model.lags
    heads = model.heads if isinstance(model, networks.Tlob) else 0
    blocks = (model.layers * (8 + 4 * heads + 4 * heads**2) - 4) * (width**2 + steps**2)
    head = (width * steps / 16) ** 2 * 4 / 15  # dense layers that each narrow by four
    return features * width + blocks + head, steps * (8 * features + model.layers * (24 + 24 * heads) * width)


def network_values(model: networks.Network, features: int, window: int, outputs: int) -> tuple[float, float]:
    """The weights of one member, and the values that a step keeps for each window. A plugin's are not known."""
    match model:
        case networks.Recurrent(hidden=hidden, layers=layers, dense=dense):
            gates = 3 if isinstance(model, networks.Gru) else 4
            weights = gates * hidden * (features + (2 * layers - 1) * hidden) + dense * hidden
            return weights + (dense or hidden) * outputs, window * ((8 * layers + 4) * hidden + 3 * (dense + outputs))
        case networks.Mlp():
            widths = [features * model.lags, *(model.widths or [model.hidden] * model.layers), outputs]
            return sum(a * b for a, b in pairwise(widths)), 2 * sum(widths)
        case networks.DeepLob(channels=channels):
            return (130 + features / 4) * channels**2, window * channels * (5 * features + 60)
        case networks.CausalDeepLob(channels=channels):
            return (170 + features) * channels**2, window * channels * (8 * features + 150)
        case networks.BinCtabl(hidden=hidden, lags=lags):
            return hidden * (features + 2 * hidden), lags * (12 * features + 4 * hidden) + 100 * hidden
        case networks.Mixer():
            return _mixer(model, features)
        case networks.Transformer(heads=heads, layers=layers):
            width = heads * model.head_size
            return (features + outputs) * width + 8 * layers * width**2, window * width * (14 * layers + 4)
    return 0, 0


def of_network(model: networks.Network, members: int, batch: int, window: int, sizes: Sizes) -> list[Share]:
    window = getattr(model, "lags", window)
    weights, kept = network_values(model, sizes.features, window, sizes.outputs)
    own = [key for key in ("hidden", "channels", "head_size", "layers", "widths") if getattr(model, key, None)]
    length = "{}.lags" if hasattr(model, "lags") else "features.window"
    shaping = [f"{{}}.{key}" for key in own] + ([length] if hasattr(model, "lags") else [])
    windows = members * min(batch, sizes.train_rows)
    masks = (members + 1) * model.heads + 4 if isinstance(model, networks.Transformer) else 0
    return [
        Share(FLOAT * TRAINING_COPIES * members * weights, ", ".join([*shaping, "seeds"])),
        Share(FLOAT * masks * window**2, "features.window, {}.heads, seeds"),
        Share(
            FLOAT * windows * (kept + 2 * window * sizes.features),
            f"{'{}' if model.batch else 'train'}.batch, {length}, seeds",
            may_be_on_gpu=True,
        ),
    ]


def _of_agent(model: Ppo, members: int, window: int, sizes: Sizes) -> list[Share]:
    read = (model.lags or (window if model.core == "dlinear" else 1)) * sizes.features
    remembered = model.memory * (model.core == "lstm")
    weights = read * {"mlp": 2 * model.hidden, "lstm": 4 * remembered, "dlinear": 0}[model.core] + 2 * model.hidden**2
    step = 3 * read + 8 * remembered + 2 * model.hidden + 60
    return [
        Share(FLOAT * TRAINING_COPIES * members * weights, "{}.lags, {}.hidden, seeds"),
        Share(
            FLOAT * members * model.environments * model.horizon * step,
            "{}.environments, {}.horizon, {}.lags, seeds",
            may_be_on_gpu=True,
        ),
    ]


def _of_tabular(model: models.Tabular, sizes: Sizes) -> list[Share]:
    rows, width = min(model.max_rows, sizes.train_rows), model.lags * sizes.features
    copies = 5 if isinstance(model, models.Logistic) and model.magnitudes else 2.5
    shares = [Share(FLOAT * copies * rows * width, "{}.max_rows, {}.lags")]
    if isinstance(model, models.Ridge):  # the products of its columns, and its targets once for each penalty
        shares.append(Share(FLOAT * 3 * min(rows, width) ** 2, "{}.lags"))
        shares.append(Share(FLOAT * 16 * rows * sizes.outputs, "{}.max_rows"))
    if isinstance(model, models.Forest):
        nodes = min(2 ** (model.depth + 1), 1 + rows / _LEAF_ROWS)
        size = model.trees * nodes * (_NODE_BYTES + 4 * DOUBLE * sizes.outputs)
        shares.append(Share(size, "{}.trees, {}.depth, {}.max_rows"))
    if isinstance(model, models.Boosting):  # a histogram of each column for each open leaf
        shares.append(Share(3 * DOUBLE * 255 * width * min(2**model.depth, 31), "{}.lags, {}.depth"))
    return shares


def shares(study: Study, model: ModelBase, sizes: Sizes) -> list[Share]:
    """What a fit holds, by cause."""
    window = study.features.window
    match model:
        case networks.Network():
            return of_network(model, study.seeds, study.train.batch_of(model), window, sizes)
        case Ppo():
            return _of_agent(model, study.seeds, window, sizes)
        case models.Tabular():
            return _of_tabular(model, sizes)
        case models.Forecaster():  # the products of every two places in a window and its horizon
            size = DOUBLE * (4 * (window + sizes.outputs) ** 2 + 8 * window**2)
            return [Share(size, "features.window, label.horizon")]
    return []


def total(found: list[Share]) -> float:
    return sum(share.bytes for share in found)


def require(name: str, found: list[Share], on_gpu: bool = False) -> float:
    """Refuse a fit that is over the limit, and name the keys behind most of it. Otherwise return its bytes."""
    found = [share for share in found if not (on_gpu and share.may_be_on_gpu)]
    if found:
        *others, last = max(found).keys.replace("{}", f"models.{name}").split(", ")
        keys = f"{', '.join(others)} or {last}" if others else last
        memory.require(total(found), f"Fitting {name}", f"Lower {keys}")
    return total(found)


def require_possible(study: Study, name: str, features: int = 1) -> None:
    """Refuse a model that is over the limit on any rows and any device."""
    require(name, shares(study, study.kept_models[name], Sizes(features)), on_gpu=True)
