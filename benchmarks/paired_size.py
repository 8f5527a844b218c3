"""How often the paired test finds a difference between two scores that are equally good, on real labels.

Each score is a fitted model's, plus its own slow noise. No timings.
"""

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import real_days, scratch
from lobtui import api
from lobtui.metrics import bootstrap

PAIRS = 400


def main() -> None:
    random = np.random.default_rng(0)
    for horizon in (1, 20):
        with scratch() as folder:
            settings = {"only": "logistic", "label.horizon": horizon, "backtest.enabled": False}
            result = api.open(folder).run("quickstart", settings, data=real_days()["AMZN"])
            rows = result.predictions().filter(split="test").drop_nulls("label")
            starts = result.run.finished_result().details.block_starts_ns
        signs, score = rows["move_bps"].sign().to_numpy(), rows["score"].to_numpy()
        blocks, found = np.searchsorted(starts, rows["ts"].cast(int).to_numpy(), "right"), 0
        for _ in range(PAIRS):
            first, second = score + 0.2 * score.std() * lfilter([1], [1, -0.9], random.normal(size=(2, len(score))))
            lead = bootstrap.direction_auc(signs, first, blocks, second)
            found += not lead.low <= 0 <= lead.high
        print(f"AMZN, horizon {horizon}, {len(starts)} blocks: {found} of {PAIRS} differ (goal: about 5%)")
