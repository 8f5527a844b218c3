"""`quickstart`'s LSTM against LightGBM on the same features and mirror: test direction AUC, and the time to reach it.

Both run on one core, so that their times are processor times.
"""

import os
import time
from collections.abc import Iterator

import lightgbm
import numpy as np

from benchmarks.harness import ratio, real_data, real_days, scratch
from lobtui import api
from lobtui.dataset import prepared
from lobtui.dataset.sources import loading
from lobtui.metrics import scores
from lobtui.models.base import Inputs, Model, State, Task
from lobtui.study import toml
from lobtui.study.schema import Study
from lobtui.training.learner import Learner

POOLED = "CN2,CN4,CN7"
GOALS = {"AMZN": 0.865, "GOOG": 0.855, POOLED: 0.77}


class LightGbm(Model[None]):
    """With its default settings and the LSTM's class weights, stopped on the validation rows."""

    def fit(self, task: Task) -> State:
        tables = (task.table(rows, 1, 2 * len(rows)) for rows in (task.train, task.validation))
        train, validation = (lightgbm.Dataset(x, y, weight=task.class_weights()[y]) for x, y in tables)
        settings = {"objective": "multiclass", "num_class": 3, "num_threads": 1, "verbose": -1}
        stopping = lightgbm.early_stopping(10, verbose=False)
        self._booster = lightgbm.train(settings, train, 2000, [validation], callbacks=[stopping])
        return {}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([self._booster.predict(x, num_threads=1) for x in inputs.lagged(rows, 1)])


def loaded(lab: api.Lab, symbols: str) -> tuple[Study, Task, np.ndarray]:
    """The settled study, its task with the scaled features in memory, and its test rows."""
    study = toml.load("quickstart", [f"data.symbols={symbols}", "train.device=cpu"])
    with loading.load(lab.workspace, lab.pool(), study) as source:
        data = prepared.prepare(source)
        fold = data.folds[0]
        x = source.fit_scaler(fold.train)[0](source.x[:])
    inputs = Inputs(x, source.starts, study.features.window, 3, True, {}, source.mirror(source.names))
    return source.study, Task(inputs, data.target.values(data.labels, 0), fold.train, fold.validation, 0), fold.test


def direction_auc(model: Model, state: State, task: Task, rows: np.ndarray) -> float:
    by_seed = model.score(state, task.inputs, rows).reshape(-1, len(rows), 3)
    signal = scores.direction(by_seed.mean(axis=0))
    return scores.direction_auc(scores.signs(task.y[rows], 3), signal)


def timed(model: Model, task: Task) -> tuple[State, float]:
    started = time.process_time()
    return model.fit(task), time.process_time() - started


def shorter(study: Study) -> Iterator[Learner]:
    """The LSTM with an eighth, a quarter, a half and all of its steps."""
    for share in (8, 4, 2, 1):
        train = study.train.model_copy(update={"max_steps": study.train.max_steps // share})
        yield Learner(study.models["lstm"], train, study.seeds)


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with scratch() as folder:
        lab = api.open(folder)
        lab.import_data(list(real_days().values()))
        lab.import_data(real_data() / "ashare", venue="XSHG")
        for symbols in ("AMZN", "GOOG", "CN2", "CN3", "CN4", "CN7", POOLED):
            compare(*loaded(lab, symbols), symbols)


def compare(study: Study, task: Task, test: np.ndarray, symbols: str) -> None:
    peer, lstm = LightGbm(None), Learner(study.models["lstm"], study.train, study.seeds)
    models = {"lstm": lstm, "LightGBM": peer}
    fits = {name: timed(model, task) for name, model in models.items()}
    found = {name: direction_auc(models[name], state, task, test) for name, (state, _) in fits.items()}
    goal = GOALS.get(symbols, found["LightGBM"])
    each = ", ".join(f"{name} {auc:.4f} in {fits[name][1]:.1f} s" for name, auc in found.items())
    print(f"{symbols}: {each}  goal {goal:.4f}: {'met' if found['lstm'] >= goal else 'MISSED'}", flush=True)
    if symbols != POOLED:
        return
    # The budget is the least that matches LightGBM on the validation rows.
    to_match = direction_auc(peer, {}, task, task.validation)
    for lstm in shorter(study):
        state, seconds = timed(lstm, task)
        if direction_auc(lstm, state, task, task.validation) >= to_match:
            break
    auc = direction_auc(lstm, state, task, test)
    missed = "" if auc >= found["LightGBM"] else ", AUC MISSED"
    ratio(f"to LightGBM's AUC, in {lstm.facts.steps} steps: {auc:.4f}{missed}", fits["LightGBM"][1], seconds, 2)
