"""Write a small workspace of simulated data into tests/stored/NAME.tar.xz, for every later release to open.

Run it once for each release that changes a stored format. Archives that are there already are never made again.
"""

import shutil
import sys
import tarfile
import tempfile
from datetime import date
from pathlib import Path

from lobtui import api
from lobtui.data.simulate import Market, timed, write_days
from lobtui.jobs import process

TINY = {"features.window": 10, "models.lstm.hidden": 4, "train.max_steps": 10}


def books(lab: api.Lab, folder: Path) -> None:
    write_days(folder, Market(minutes=6, levels=2, seed=1), ["SIM"], date(2024, 1, 2), 1)
    lab.import_data(folder)
    lab.run("quickstart", TINY | {"models.mlp.hidden": 4, "models.forest.trees": 2, "models.gru.hidden": 4})
    lab.run(
        "order-flow",
        TINY
        | {"samples.trim_minutes": 0, "samples.clock": "executions", "label.horizons": 2, "label.horizon_ms": 1000},
        dev=True,
    )
    going = lab.run(
        "quickstart", TINY | {"train.max_steps": 600, "train.max_epochs": 999, "train.patience": 999}, wait=False
    )
    process.follow(going.run, lambda state: state.fits and state.fits["lstm"].steps and going.run.stop_file.touch())


def orders(lab: api.Lab, folder: Path) -> None:
    """A quoter, a schedule and a paper run, with a note and a tag."""
    for number in (2, 3):
        write_days(folder / str(number), Market(minutes=6, levels=2, seed=number), ["ORD"], date(2024, 1, number), 1)
    small = {"only": "logistic", "features.window": 10, "features.groups": "imbalance"}
    quoter = lab.run("market-making", small, data=folder / "2")
    lab.run("execution", small, data=folder / "2")
    lab.paper(quoter, data=folder / "3")
    lab.note(quoter, "A quoter")
    lab.tag(quoter, "kept")


def bars(lab: api.Lab, folder: Path) -> None:
    timed.write_klines(folder, days=12)
    timed.write_panel(folder, 10, days=70, members=True, factors=True)
    timed.write_rate(folder, days=200)
    lab.import_data(folder)
    lab.run("crypto-forecast", TINY | {"features.groups": "returns", "only": "nlinear,lstm"})
    lab.run("rates-lstm", TINY, dev=True)
    lab.run("long-short", TINY | {"split.train_days": 40, "split.test_days": 15, "backtest.k": 2, "only": "dense"})
    lab.run("ppo", {"seeds": 1, "only": "ppo_mlp", "train.max_steps": 4, "features.groups": "returns"})
    lab.sweep("crypto-forecast", TINY | {"only": "nlinear", 'sweep."models.nlinear.penalty"': "[1, 2]"})


if __name__ == "__main__":
    target = Path(__file__).parents[1] / "tests" / "stored" / f"{sys.argv[1]}.tar.xz"
    with tempfile.TemporaryDirectory() as scratch:
        lab = api.open(Path(scratch) / "workspace")
        for fill in (books, orders, bars):
            fill(lab, Path(scratch) / fill.__name__)
        lab.holdout("2100-01-01")
        shutil.rmtree(lab.workspace.cache)
        shutil.rmtree(lab.workspace.scratch)
        with tarfile.open(target, "x:xz") as archive:
            archive.add(lab.workspace.root, ".")
