"""Whether the model saves on a schedule, in simulated markets whose truth is known. `--markets N` runs N and N/2."""

import argparse
import time
from datetime import date

from benchmarks.harness import scratch
from lobtui import api
from lobtui.data.simulate import Market, write_days
from lobtui.jobs import process
from tests.helpers import spawn_inline

MINUTES = 120
# Two features keep a market cheap. The usual share would leave under five minutes to tune on, with hardly a move.
SETTINGS = {"only": "logistic", "backtest.strategy": "schedule", "split.validation": 0.4}


def saves(edge: str, number: int, drift: float = 0) -> bool:
    """Whether the saving's 95% interval is above zero: a logistic model's, on one short day."""
    market = Market(edge, MINUTES, levels=2, volatility_clusters=number % 2 == 1, drift=drift, seed=3000 + number)
    with scratch() as folder:
        write_days(folder / "day", market, ["SIM"], date(2024, 1, 2), 1)
        result = api.open(folder / "workspace").run("imbalance", SETTINGS, data=folder / "day")
        saving = result.summary["execution"]["logistic"]["saving_bps"]
        return bool(saving and saving["low"] > 0)


def main(markets: int = 40) -> None:
    process.spawn = spawn_inline  # a worker would take longer to start than a market to run
    without = sum(saves("none", k, (0, 0, 0, 0.2, -0.2)[k % 5]) for k in range(markets))
    print(f"No edge, some with drift: it saves in {without} of {markets} (goal: at most 2 of 40)", flush=True)
    planted = sum(saves("planted", markets + k) for k in range(markets // 2))
    print(f"A planted edge: it saves in {planted} of {markets // 2} (goal: at least 18 of 20)")
    print(f"{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=40)
    main(parser.parse_args().markets)
