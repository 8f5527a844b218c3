"""A stream against the backtest on real days: each bundled book study, briefly trained, in batches of random sizes."""

from pathlib import Path
from typing import Any

from benchmarks.harness import real_data, real_days, scratch
from lobtui import api
from lobtui.data import catalog
from lobtui.jobs import process
from tests.helpers import spawn_inline
from tests.streaming.support import assert_as_backtest, batches, book_rows, played, start_of

LARGEST_BATCH = 20_000
BRIEF = {"train.max_steps": 10}
ONE_HOUR = {"data.hours": ["10:00:00", "11:00:00"]}  # for networks that take milliseconds for each window
STUDIES: dict[str, dict[str, Any]] = {
    "quickstart": BRIEF,
    "market-making": BRIEF | {"only": "lstm"},
    "execution": BRIEF | {"only": "lstm"},
    "imbalance": BRIEF | {"only": "lstm"},
    "imbalance-lstm": BRIEF | {"only": "conservative,risky"},
    "order-flow": BRIEF | {"only": "lstm,ridge"},
    "markov": {"only": "markov"},
    "universal": BRIEF | {"only": "lstm", "split.held_out": [], "split.per_symbol": False},
    "ppo": {"seeds": 1, "only": "ppo_mlp,ppo_lstm,ppo_dlinear"}
    | {f"models.ppo_{core}.steps": 10_000 for core in ("mlp", "lstm", "dlinear")},
    "deeplob": {"train.max_steps": 2, "only": "deeplob", "features.levels": 5} | ONE_HOUR,
    "lob-models": {"train.max_steps": 2} | ONE_HOUR,
}


def compare(lab: api.Lab, title: str, study: str) -> None:
    result = lab.run(study, STUDIES[study])
    pool = catalog.requested(lab.workspace, result.run.request().parts)
    for model in result.summary["models"]:
        stream = lab.stream(result, model, foresee=pool, **start_of(result, model))
        error, fills = assert_as_backtest(played(stream, batches(book_rows(pool), 0, LARGEST_BATCH)), result, model)
        print(f"| {title} | {study} | {model} | {error:.1e} | {fills:,} |", flush=True)


def markets() -> dict[str, tuple[Path, dict[str, str], list[str]]]:
    order_studies = ["quickstart", "market-making", "execution"]
    return {
        "AMZN": (real_days()["AMZN"], {}, list(STUDIES)),
        "A-share": (real_data() / "ashare" / "CN2.parquet", {"venue": "XSHG"}, order_studies),
        "ES": (real_data() / "mbo" / "esh4-glbx-mdp3-20231225.mbo.dbn.zst", {}, order_studies),
    }


def main() -> None:
    process.spawn = spawn_inline
    print("| Data | Study | Model | Largest difference of a score | Fills, all the same |")
    for title, (path, facts, studies) in markets().items():
        with scratch() as folder:
            lab = api.open(folder)
            lab.import_data(path, **facts)
            for study in studies:
                compare(lab, title, study)
