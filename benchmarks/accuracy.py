"""Time to train to the same test direction AUC on real days, against the published recipe in plain PyTorch."""

import time
from dataclasses import replace

import numpy as np

from benchmarks.harness import ratio, real_days, scratch
from benchmarks.peers import torch_peer
from lobtui import api
from lobtui.dataset import prepared, scaling
from lobtui.dataset.sources import loading
from lobtui.metrics import scores
from lobtui.models.base import Inputs, Task
from lobtui.study import toml
from lobtui.training.learner import Learner

SEEDS = 5


def main() -> None:
    streams = toml.load("imbalance")
    learner = Learner(streams.models["lstm"], streams.train.model_copy(update={"device": "cpu"}))

    def streamed(task: Task):
        weights = learner.fit(task)
        return lambda rows: learner.predict(weights, task.inputs, rows)[0]

    for symbol, path in real_days().items():
        with (
            scratch() as folder,
            loading.load((lab := api.open(folder)).workspace, lab.pool(path), toml.load("imbalance-lstm")) as found,
        ):
            data = prepared.prepare(found)
            fold, y = data.folds[0], data.target.values(data.labels, 0)
            x = scaling.fit(found.x, fold.train, 0)[0](found.x[:])
        task = Task(Inputs(x, found.starts, 100, 3, True, {}), y, fold.train, fold.validation, 0)
        streamed(task)  # loads the compiled kernel
        means = []
        for train in (torch_peer.published_recipe, streamed):
            trials = []
            for seed in range(SEEDS):
                started = time.perf_counter()
                predict = train(replace(task, seed=seed))
                trials.append(
                    (
                        time.perf_counter() - started,
                        scores.classification(y[fold.test], predict(fold.test)).direction_auc,
                    )
                )
            means.append(np.mean(trials, axis=0))
        (peer_s, peer_auc), (our_s, our_auc) = means
        reached = "" if our_auc >= peer_auc - 0.01 else ", AUC MISSED"
        ratio(f"{symbol}, mean of {SEEDS} seeds: AUC {peer_auc:.3f} and {our_auc:.3f}{reached}", peer_s, our_s, 30)
