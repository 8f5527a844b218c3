import numpy as np

from lobtui.dataset.mirror import Mirror
from lobtui.models.base import Inputs, Task
from lobtui.study import toml
from lobtui.training import factory
from lobtui.training.backends import REFERENCE
from lobtui.training.learner import Learner

RETURNS = "label.kind = 'returns'\n"
# A study for each way in which a model looks back.
STEPPED = [
    "seeds = 2\n[models.lstm]\nhidden = 8\nlayers = 2\nskip = true",
    "train.mode = 'window'\n[models.lstm]\nhidden = 8\nbatch_norm = true",
    "train.scoring = 'stretches'\n[models.lstm]\nhidden = 8",
    RETURNS + "seeds = 2\ntrain.mode = 'stateful'\n[models.gru]\nhidden = 8\nlayers = 2\nskip = true",
    RETURNS + "seeds = 2\n[models.mlp]\nlags = 3",
    "[models.transformer]",
    "train.scoring = 'stretches'\n[models.transformer]",
    "[models.causal_deeplob]\nchannels = 2",
    "[models.deeplob]\nchannels = 2",
    "[models.binctabl]\nhidden = 4",
    "[models.mlplob]\nhidden = 16\nlayers = 1",
    "[models.tlob]\nhidden = 16\nlayers = 1",
    "[models.logistic]\nlags = 3",
    RETURNS + "[models.ridge]\nlags = 2",
    "[models.forest]\ntrees = 2\nlags = 2",
    "[models.markov]\nsmoothing = 5",
    "[models.last_move]",
    "[models.signal]\nsql = '1'",
]


def toy_task(classify=True, rows=1500, features=4, window=20, seed=0, lasting=1, mirrored=False):
    """The target follows the first feature, whose values last so many rows, and all else is noise."""
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, features)).astype(np.float32)
    x[:, 0] = x[::lasting, 0].repeat(lasting)
    drive = x[:, 0] + 0.3 * random.standard_normal(rows)
    y = np.digitize(drive, [-0.5, 0.5]).astype(np.int8) if classify else np.outer(drive, [0.5, 1]).astype(np.float32)
    series = {"mid": 100 + drive.cumsum(), "imbalance": np.tanh(x[:, 0]), "signal": x[:, 0]}
    series["before"] = series["mid"] - x[:, 0]
    mirror = (
        Mirror(np.r_[0, 2, 1, 3:features], np.r_[-1, np.ones(features - 1)].astype(np.float32)) if mirrored else None
    )
    inputs = Inputs(
        x, np.array([0]), window, 3 if classify else 2, classify, series, mirror, book=(0, features // 4 * 4)
    )
    return Task(inputs, y, np.arange(window - 1, rows * 2 // 3), np.arange(rows * 2 // 3, rows), seed)


def toy_model(text, classify=None, mirrored=True, features=4):
    """The study's one model, its state and its inputs. A network is given random weights, which is quick."""
    study = toml.parse(text)
    (name,) = study.models
    classify = study.label.predicts == "classes" if classify is None else classify
    task = toy_task(classify, 300, features, window=22, mirrored=mirrored and name in study.feature_models)
    model = factory.create(study, name, None)
    if not isinstance(model, Learner):
        return model, model.fit(task), task.inputs
    first, random = model.spec(task.inputs).network(0, REFERENCE).stacked(), np.random.default_rng(0)
    noise = {name: random.uniform(-0.1, 0.1, own.shape).astype(np.float32) for name, own in first.items()}
    return model, {name: own.numpy() + noise[name] for name, own in first.items()}, task.inputs


def stepped(stepper, inputs, sizes):
    """A stepper's outputs for the first rows, in steps of these sizes."""
    spans = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    steps = [stepper.step(inputs.x[own], {name: inputs.series[name][own] for name in stepper.series}) for own in spans]
    return np.concatenate(steps, axis=1)
