"""Macro F1 on FI-2010's labels as given, beside a formula that learns nothing. Days 1 to 7 train, and 8 to 10 test.

Those labels mostly describe the past, so this tests the networks' implementation, and not any skill. The last 15% of
the training days' rows validate: they stop training, and the settings below were chosen on them.
"""

from pathlib import Path

import polars as pl
from sklearn.metrics import f1_score

from benchmarks.harness import real_data, scratch
from lobtui import api

HORIZONS = (10, 20, 50, 100)
THRESHOLD = 2e-5
MEAN_PRICE, PRICE_DEVIATION = 22.15, 9.8  # in euros, which turn z-scores back into prices to within a few percent
STUDY = """
[features]
groups = ["raw_book"]
window = 20
[label]
kind = "given"
[train]
schedule = "one_cycle"
[models.network]
class_weights = false
"""
NETWORKS = {
    "causal_deeplob": {
        "features.window": 100,
        "train.rate": 0.005,
        "train.max_steps": 1500,
    },
    "binctabl": {
        "train.batch": 128,
        "train.rate": 0.003,
        "train.max_steps": 14_000,
    },
    "deeplob": {
        "models.network.class_weights": True,
        "train.batch": 32,
        "train.rate": 0.002,
        "train.max_steps": 6000,
    },
}


def past_moves(horizon: int) -> str:
    """The last move of the mid, and the formula's: the mean of the last mids against the one before them."""
    rows = max(horizon // 10 - 1, 1)
    return f"""
        SELECT symbol, date, seq, mid - lag(mid) OVER w AS last_move,
               round(avg(mid) OVER (w ROWS {rows - 1} PRECEDING) - lag(mid, {rows}) OVER w, 9) AS past_move
        FROM book WINDOW w AS (PARTITION BY symbol, date ORDER BY seq)"""


def formula(lab: api.Lab, horizon: int, rows: pl.DataFrame | None = None) -> float:
    """Its score on the test days, or only on some of their rows."""
    table = lab.sql(f"""
        SELECT symbol, date, seq, label_{horizon} AS label,
               coalesce(past_move / (mid + {MEAN_PRICE / PRICE_DEVIATION}), 0) AS move
        FROM book JOIN ({past_moves(horizon)}) USING (symbol, date, seq)
        QUALIFY dense_rank() OVER (ORDER BY date) > 7""")
    table = table if rows is None else table.join(rows, ["symbol", "date", "seq"], how="semi")
    return 100 * f1_score(table["label"], table["move"].sign() * (table["move"].abs() > THRESHOLD), average="macro")


def compare(lab: api.Lab, study: Path, kind: str, horizon: int) -> None:
    settings = {"models.network.kind": kind, "label.horizon": horizon} | NETWORKS[kind]
    if kind == "causal_deeplob":  # a tick is a thousandth of a z-score, and it has no layer that would magnify one
        settings["features.sql"] = past_moves(horizon)
    run = lab.run(study, settings)
    scores, tested = run.summary["models"]["network"], run.predictions().filter(split="test").drop_nulls("label")
    print(
        f"{kind:<15} horizon {horizon:>3}: validation {100 * scores['validation']['f1']:.1f}, "
        f"test {100 * scores['test']['f1']:.1f}, the formula on the same rows {formula(lab, horizon, tested):.1f}",
        flush=True,
    )


def main() -> None:
    with scratch() as folder:
        lab, study = api.open(folder), folder / "given.toml"
        lab.import_data(real_data() / "fi2010")
        study.write_text(STUDY)
        print("the formula, on all test rows:", *(f"{formula(lab, horizon):.1f}" for horizon in HORIZONS), flush=True)
        for kind in NETWORKS:
            for horizon in HORIZONS:
                compare(lab, study, kind, horizon)
