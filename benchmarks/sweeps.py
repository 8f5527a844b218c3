"""A sweep of 32 trials on a real day, against the same 32 as separate `lobtui run` calls."""

from itertools import product

from benchmarks.harness import measured, ratio, real_days, scratch

GRID = {"train.rate": (0.002, 0.005, 0.01, 0.02), "train.l2": (0, 1e-5, 1e-4, 1e-3), "models.lstm.hidden": (32, 64)}


def main() -> None:
    with scratch() as workspace:
        measured(workspace, "run", "--data", real_days()["AMZN"])  # imports, and fills every cache for both
        table = [f"--set=sweep.{key}={list(values)}" for key, values in GRID.items()]
        ours, _, swept = measured(workspace, "sweep", *table)
        scores = {tuple(trial["values"][key] for key in GRID): trial["score"] for trial in swept["sweep"]["trials"]}
        peer = gap = 0.0
        for values in product(*GRID.values()):
            seconds, _, run = measured(workspace, "run", *(f"--set={k}={v}" for k, v in zip(GRID, values, strict=True)))
            peer, gap = (
                peer + seconds,
                max(gap, abs(run["models"]["lstm"]["validation"]["direction_auc"] - scores[values])),
            )
        ratio(f"{len(scores)} trials and the winner's run, on {swept['data']}", peer, ours, 5)
        print(f"The largest difference between a trial's score and its own run's: {gap:.2g}")
